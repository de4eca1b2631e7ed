//! Cuts a stream of bytes into chunks of whole records.

pub(crate) mod chunker;
pub(crate) mod csv;
pub(crate) mod preprocess;
pub(crate) mod rules;
pub(crate) mod splitter;
