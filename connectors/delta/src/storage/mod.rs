//! A table's files, in a folder or on S3: where they are, and how one is written and read.
//!
//! Nothing here knows whether the table has a log. Whatever touches the store blocks its thread.

mod data_file;
mod errors;
mod location;
mod reader;
mod statistics;
mod writer;

pub(crate) use data_file::{DataFile, OWN_FILE_PREFIX, is_own_file, unique_id};
pub(crate) use location::{LOG_FOLDER, TableLocation};
pub(crate) use reader::ParquetReader;
pub(crate) use writer::ParquetWriter;

/// The most rows in an Arrow batch that is written or read.
pub(crate) const BATCH_ROWS: usize = 2048;
