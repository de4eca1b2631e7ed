//! Records that could not be processed, and where they came from.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A record that an operator set aside.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DeadLetter {
    /// The id of the operator that could not process it.
    pub operator: String,
    /// The reason why the operator could not.
    pub reason: String,
    /// Where the record was read. A record made from several, such as a window's result, has no
    /// position.
    pub position: Option<Position>,
    /// The record as the operator got it: text if it could not be decoded, and JSON otherwise.
    pub record: Value,
}

impl DeadLetter {
    /// The file in a state folder to which the command line and the server write dead letters.
    #[doc(hidden)]
    pub const FILE: &str = "dead-letters.jsonl";
}

/// A dead letter's record that goes in again at a source.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Resend {
    /// The source's id.
    pub source: String,
    /// The record, as the source reads them in JSON, or a [`FormattedText`](super::FormattedText).
    pub record: Value,
    /// The dead letter's id. The checkpoint that covers the record lists this id, and so do all
    /// checkpoints that follow from that one.
    pub letter: String,
}

/// A place in a source's input.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Position {
    /// The id of the source.
    pub source: String,
    /// The file, queue or partition.
    pub file: String,
    /// The line, counted from 1, or the offset that the source gave the record.
    pub line: u64,
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{file}:{line}", file = self.file, line = self.line)
    }
}

impl fmt::Display for DeadLetter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(position) = &self.position {
            write!(f, "{position}: ")?;
        }
        write!(
            f,
            "{reason} (operator `{operator}`)",
            reason = self.reason,
            operator = self.operator
        )
    }
}

/// A record as JSON, or a note that says why it has no such form.
pub(crate) fn to_json(record: &impl Serialize) -> Value {
    serde_json::to_value(record)
        .unwrap_or_else(|cause| format!("(a record with no JSON form: {cause})").into())
}
