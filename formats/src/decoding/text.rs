//! Decodes a line of text, which is one value or the only field of a record.

use serde::de::DeserializeOwned;
use tejo_core::engine::TimeParseOptions;

use super::{
    lenient::{self, UntypedValue},
    mode::ReadMode,
};
use crate::text::number::DecimalStyle;

/// `None` for a blank line.
pub(super) fn decode<T: DeserializeOwned>(
    bytes: &[u8],
    mode: ReadMode,
) -> Result<Option<T>, String> {
    let text = mode.text(bytes)?;
    let line = text.trim_end_matches(['\r', '\n']);
    if line.trim().is_empty() {
        return Ok(None);
    }
    lenient::read(UntypedValue::Text(line), mode).map(Some)
}

/// For a [`Format`](crate::Format) of text: reads one value as a cell of CSV is read, with the
/// usual spellings of numbers and of null. In a source that is `strict`, it is strict too.
///
/// ```
/// assert_eq!(tejo::io::parse_cell("−1 234,5"), Ok(Some(-1234.5)));
/// assert_eq!(tejo::io::parse_cell("n/a"), Ok(None::<f64>));
/// ```
pub fn parse_cell<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    let mode = ReadMode {
        is_strict: TimeParseOptions::is_strict_now(),
        decimal: DecimalStyle::Unknown,
    };
    mode.run(|mode| lenient::read(UntypedValue::Text(text.trim()), mode))
}
