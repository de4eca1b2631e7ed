//! What is known of an input once its format has been recognised.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::csv::header::CsvHeader;

/// All that is needed to decode any part of an input. It is stored with positions and in journals.
#[derive(Serialize, Deserialize)]
pub enum Layout {
    /// One JSON value on each line.
    Json,
    /// One value on each line, as text.
    Text,
    /// Rows of cells. It is stored as `Table`.
    #[serde(rename = "Table")]
    Csv(CsvHeader),
    /// A typed or a registered format.
    Custom {
        /// The format's `NAME`.
        name: String,
        /// The bytes before the input's first record.
        head: Bytes,
    },
    /// Blocks of so many bytes, which are not decoded.
    Blocks(usize),
}

impl Layout {
    pub(super) fn custom(name: &str, head: &[u8]) -> Self {
        Self::Custom {
            name: name.to_owned(),
            head: Bytes::copy_from_slice(head),
        }
    }

    /// The name of the format, as [`FramingRules::format_name`](super::FramingRules::format_name)
    /// gives it.
    pub(super) fn format_name(&self) -> &str {
        match self {
            Self::Json => "json",
            Self::Text => "text",
            Self::Csv(_) => "csv",
            Self::Custom { name, .. } => name,
            Self::Blocks(_) => "bytes",
        }
    }

    /// Whether every record is known to end at a line end.
    pub(super) fn has_lines(&self) -> bool {
        matches!(self, Self::Json | Self::Text | Self::Csv(_))
    }
}
