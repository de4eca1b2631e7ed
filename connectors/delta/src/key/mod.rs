//! The key by which a table's rows are deduplicated.
//!
//! # Invariants
//!
//! - A row has the same key whether that is made from its record or read back from the table. Both
//!   encode the [`ColumnValue`]s that the table holds, and not the record's text.
//! - The encoding never changes, because deduplication's state is stored under these bytes.

mod existing;

use std::fmt::{self, Write};

pub(crate) use existing::existing_keys;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::SmallVec;

use crate::schema::ColumnValue;

pub(crate) const MAX_KEY_BYTES: usize = 4096;

/// The encoded values of a row's key columns.
///
/// Each value has a mark for its type, and a terminator or a length, so that no two lists of values
/// give the same key. Only a last value that is text has neither.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct RowKey(SmallVec<[u8; 48]>);

impl RowKey {
    /// Appends a value, and returns whether it can be part of a key. Null and empty text cannot,
    /// since they would make unrelated records copies of each other.
    #[inline]
    pub(crate) fn push(&mut self, value: ColumnValue<'_>, is_last: bool) -> bool {
        let written = match value {
            ColumnValue::Null | ColumnValue::Text("") => return false,
            ColumnValue::Text(text) if is_last => {
                self.0.push(b'\'');
                self.write_str(text)
            }
            ColumnValue::Text(text) => write!(self, "{}'{text}", text.len()),
            ColumnValue::Bool(value) => write!(self, "?{value};"),
            ColumnValue::Int(number) => write!(self, "#{number};"),
            // Adding zero turns -0 into 0.
            ColumnValue::Float(number) => write!(self, "#{};", number + 0.0),
        };
        written.is_ok()
    }

    pub(crate) fn is_too_long(&self) -> bool {
        self.0.len() > MAX_KEY_BYTES
    }
}

impl Write for RowKey {
    #[inline]
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.extend_from_slice(text.as_bytes());
        Ok(())
    }
}

/// A key is stored as bytes, and shown to people as text.
impl Serialize for RowKey {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.serialize_str(&String::from_utf8_lossy(&self.0))
        } else {
            serializer.serialize_bytes(&self.0)
        }
    }
}

impl<'de> Deserialize<'de> for RowKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = bytes::Bytes::deserialize(deserializer)?;
        Ok(Self(bytes[..].into()))
    }
}
