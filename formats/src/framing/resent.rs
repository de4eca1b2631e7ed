//! Carries an input's layout out in a dead letter, and back in with the letter's corrected text.

use serde::Deserialize;
use serde_json::{Value, json};
use tejo_core::engine::{FormattedText, TextFormat};

use super::{
    ChunkContent, Layout,
    csv::{header::CsvHeader, rows::row_length},
};
use crate::text::{line_length, number::DecimalStyle};

impl Layout {
    /// The format that a dead letter of this input is corrected in, or `None` if that is JSON.
    pub(crate) fn text_format(&self) -> Option<TextFormat> {
        let plain = TextFormat {
            name: self.format_name().to_owned(),
            columns: Vec::new(),
            delimiter: None,
            decimal: Value::Null,
        };
        match self {
            Self::Text => Some(plain),
            Self::Csv(header) => Some(TextFormat {
                columns: header.columns.clone(),
                delimiter: Some(char::from(header.delimiter).into()),
                decimal: json!(header.decimal),
                ..plain
            }),
            Self::Json | Self::Custom { .. } | Self::Blocks(_) => None,
        }
    }

    /// The inverse of [`text_format`](Self::text_format).
    fn of_text_format(format: TextFormat) -> Option<Self> {
        let delimiter = format.delimiter.unwrap_or_default();
        match (format.name.as_str(), delimiter.as_bytes()) {
            ("text", _) => Some(Self::Text),
            ("csv", &[delimiter]) => Some(Self::Csv(CsvHeader {
                delimiter,
                columns: format.columns,
                decimal: DecimalStyle::deserialize(format.decimal).ok()?,
            })),
            _ => None,
        }
    }
}

impl ChunkContent {
    /// The chunk for a record that is sent in again. That is text with its format, or else one line
    /// of JSON, given as text or as its value.
    pub(super) fn of_resent(record: Value) -> Result<Self, &'static str> {
        if let Ok(formatted) = FormattedText::deserialize(&record) {
            return Self::of_formatted(formatted);
        }
        let line = match record {
            Value::String(text) => text.replace(['\r', '\n'], " "),
            value => value.to_string(),
        };
        Ok(Self::Records(Layout::Json.into(), line.into()))
    }

    fn of_formatted(FormattedText { text, format }: FormattedText) -> Result<Self, &'static str> {
        let layout = Layout::of_text_format(format)
            .ok_or("this program does not know the letter's format; give a `record` in JSON")?;
        let bytes = text.trim_end_matches(['\r', '\n']).as_bytes();
        if bytes.trim_ascii().is_empty() {
            return Err("the text is blank; give one record");
        }

        let first_length = match &layout {
            Layout::Csv(header) => row_length(bytes, header.delimiter, true),
            _ => line_length(bytes),
        };
        if first_length.is_some_and(|length| length < bytes.len()) {
            return Err("the text has several lines; give one record, without a header");
        }
        Ok(Self::Records(layout.into(), bytes.to_vec().into()))
    }
}
