//! Finds the header and the rows of CSV.

pub(crate) mod header;
pub(crate) mod rows;
