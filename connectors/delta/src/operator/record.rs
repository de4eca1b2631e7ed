//! What schema inference sends to deduplication and to the sink.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tejo_formats::Document;

use crate::{key::RowKey, schema::ColumnType};

/// An input of a table's sink.
pub(crate) enum TableRecord {
    Row(Row),
    /// A new version of the schema. It bypasses deduplication, so it may reach the sink after some
    /// rows that need it, but never after their checkpoint's barrier.
    Schema {
        schema: ColumnType,
        version: u32,
    },
}

/// A record that is known to fit the table.
pub(crate) struct Row {
    pub(crate) document: Document,
    /// The key for deduplication. It is empty if the table has none.
    pub(crate) key: RowKey,
    /// The row's partition, in days since 1970.
    pub(crate) day: i32,
    /// The version of the schema that the record was validated against.
    pub(crate) schema_version: u32,
}

/// The serialised form of a [`TableRecord`], with either references or values.
///
/// Its shape is recorded in checkpoints, so its names and the order of its values must not change.
#[derive(Serialize, Deserialize)]
#[serde(rename = "Entry")]
enum SerializedRecord<D, K, S> {
    Row(D, K, i32, u32),
    Schema(S, u32),
}

impl TableRecord {
    /// A row's key. A schema never reaches deduplication, and has an empty one.
    pub(crate) fn key(&self) -> RowKey {
        match self {
            Self::Row(row) => row.key.clone(),
            Self::Schema { .. } => RowKey::default(),
        }
    }

    /// The record that a row was made from.
    pub(crate) fn into_document(self) -> Option<Document> {
        match self {
            Self::Row(row) => Some(row.document),
            Self::Schema { .. } => None,
        }
    }
}

impl Serialize for TableRecord {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let serialized = match self {
            // People who look at a row, as in a sample of a channel, want to see their record.
            Self::Row(row) if serializer.is_human_readable() => {
                return Serialize::serialize(&row.document, serializer);
            }
            Self::Row(row) => {
                SerializedRecord::Row(&row.document, &row.key, row.day, row.schema_version)
            }
            Self::Schema { schema, version } => SerializedRecord::Schema(schema, *version),
        };
        serialized.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for TableRecord {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(match SerializedRecord::deserialize(deserializer)? {
            SerializedRecord::Row(document, key, day, schema_version) => Self::Row(Row {
                document,
                key,
                day,
                schema_version,
            }),
            SerializedRecord::Schema(schema, version) => Self::Schema { schema, version },
        })
    }
}
