//! A table's schema: the types of its columns, how they are given or inferred, and which values
//! they take.
//!
//! # Invariants
//!
//! - Columns are only ever added, at the end of their parent, and all of them take nulls. So an
//!   older file is valid under every later schema.
//! - A column's type can widen only until the schema is sent to the sink.
//! - No value is rounded to make it fit, except in a column of 32-bit floats.
//!
//! # Why there is a type system beside Arrow's and the kernel's
//!
//! - [`ColumnType`] is stored. A checkpoint holds the schema of its pending files in this type's
//!   JSON, so the type would have to stay in order to read existing checkpoints.
//! - Inference adds and widens nested columns in place. Arrow's `Fields` and the kernel's
//!   `StructType` are immutable, so each change would rebuild all the parents of a column.
//! - It has only the types that a record's values can be converted to, and one variant for all the
//!   others. Every match on the libraries' types would have to make that distinction again.
//!
//! The names of the types, and their mapping to Arrow's, are the kernel's.

mod delta;
mod field_path;
mod file;
mod inference;
mod names;
mod time;
mod types;
mod validation;
mod value;

pub(crate) use field_path::FieldPath;
pub(crate) use file::read_schema_file;
pub(crate) use names::{PARTITION_COLUMN, find_column, is_same_name};
pub(crate) use time::{MICROS_PER_DAY, epoch_micros};
pub(crate) use types::{Column, ColumnType};
pub(crate) use validation::SchemaMismatch;
pub(crate) use value::{ColumnValue, is_null};
