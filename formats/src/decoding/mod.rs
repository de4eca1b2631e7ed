//! Turns chunks into records.

pub(crate) mod csv;
pub(crate) mod json;
pub(crate) mod lenient;
pub(crate) mod operator;
