//! Turns records into bytes.

pub(crate) mod cells;
pub(crate) mod operator;
