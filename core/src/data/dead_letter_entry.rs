//! A dead letter together with the format of its text, so that the text can be corrected and sent
//! in again as it was written.
//!
//! [`DeadLetter`] itself has no field for that, because its fields are the columns of the tables
//! and CSV files that users write letters to. Only Tejo's own files of letters hold entries.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::dead_letter::{DeadLetter, Position};

/// The partition in which a source gives the records that are sent in again.
pub(crate) const RESENT_PARTITION: &str = "(sent again)";

/// A [`DeadLetter`] with its format. As JSON, each of the two types reads what the other wrote.
#[derive(Clone, Serialize, Deserialize)]
pub struct DeadLetterEntry {
    /// See [`DeadLetter::operator`].
    pub operator: String,
    /// See [`DeadLetter::reason`].
    pub reason: String,
    /// See [`DeadLetter::position`].
    pub position: Option<Position>,
    /// See [`DeadLetter::record`].
    pub record: Value,
    /// The format of `record`, if that is text which could not be decoded and is not JSON.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub format: Option<TextFormat>,
}

/// All that is needed to decode one record's text apart from its input.
#[derive(Clone, Serialize, Deserialize)]
pub struct TextFormat {
    /// The format's name, such as `csv`.
    pub name: String,
    /// The names of the cells, if the format has cells.
    pub columns: Vec<String>,
    /// What separates those cells.
    pub delimiter: Option<String>,
    /// What the decoder knew of the input's decimal mark, in a form of its own.
    pub decimal: Value,
}

/// The form in which text with a format is the [`record`](super::Resend::record) of a resend. The
/// names of its fields tell it from a record of JSON.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FormattedText {
    /// One record.
    #[serde(rename = "$tejo.text")]
    pub text: String,
    /// How to decode it.
    #[serde(rename = "$tejo.format")]
    pub format: TextFormat,
}

impl DeadLetterEntry {
    /// Whether the letter's record had been sent in again at the source with this id.
    pub fn was_resent_at(&self, source: &str) -> bool {
        let position = self.position.as_ref();
        position.is_some_and(|at| at.source == source && at.file == RESENT_PARTITION)
    }
}

impl From<DeadLetter> for DeadLetterEntry {
    fn from(letter: DeadLetter) -> Self {
        Self {
            operator: letter.operator,
            reason: letter.reason,
            position: letter.position,
            record: letter.record,
            format: None,
        }
    }
}

impl From<DeadLetterEntry> for DeadLetter {
    fn from(entry: DeadLetterEntry) -> Self {
        Self {
            operator: entry.operator,
            reason: entry.reason,
            position: entry.position,
            record: entry.record,
        }
    }
}
