//! Records that could not be processed, and where they came from.

use std::fmt;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::batch::{MAX_PARTITION_IDS, Stamp};

/// A record that an operator set aside.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DeadLetter {
    /// The id of the operator that could not process it.
    pub operator: String,
    /// Why not.
    pub reason: String,
    /// Where it was read. A record made from several, such as a window's result, has no position.
    pub position: Option<Position>,
    /// The record as the operator got it: text if it could not be decoded, and JSON otherwise.
    pub record: Value,
}

impl DeadLetter {
    /// The file in a state folder that the command line and the server put them in.
    #[doc(hidden)]
    pub const FILE: &str = "dead-letters.jsonl";
}

/// A dead letter's record that goes in again at a source.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Resend {
    /// The source's id.
    pub source: String,
    /// The record, as the source reads them in JSON.
    pub record: Value,
    /// What the letter is known by. The checkpoint that covers the record lists it, and so do all
    /// that follow from that one.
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

/// Numbers the partitions of a run, so that a stamp can name one in a few bits.
#[derive(Default)]
pub(crate) struct PartitionIds(Mutex<PartitionTable>);

#[derive(Default)]
struct PartitionTable {
    names: Vec<(String, String)>,
    numbers: foldhash::HashMap<(String, String), u32>,
}

impl PartitionIds {
    pub(crate) fn number(&self, source: &str, partition: &str) -> u32 {
        let name = (source.to_owned(), partition.to_owned());
        let mut table = self.0.lock();
        if let Some(&number) = table.numbers.get(&name) {
            return number;
        }
        let number = table.names.len() as u32;
        if number < MAX_PARTITION_IDS {
            table.names.push(name.clone());
            table.numbers.insert(name, number);
        }
        number
    }

    pub(crate) fn position(&self, stamp: Stamp) -> Option<Position> {
        let (partition_id, line) = stamp.origin()?;
        let (source, file) = self.name(partition_id)?;
        Some(Position { source, file, line })
    }

    pub(crate) fn name(&self, partition_id: u32) -> Option<(String, String)> {
        self.0.lock().names.get(partition_id as usize).cloned()
    }
}
