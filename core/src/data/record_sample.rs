//! A record as JSON, for someone who watches a channel.

use std::io;

use serde::{Deserialize, Serialize};

use crate::base::catch_panic;

/// A record is shown up to this many bytes of JSON.
const MAX_BYTES: usize = 16 << 10;

/// A record that passed a tap.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecordSample {
    /// The record's JSON, or the beginning of it.
    pub json: String,
    /// Whether `json` is complete.
    pub is_whole: bool,
}

impl RecordSample {
    /// Samples a record. One that is too long, or fails or panics while it is serialised, gives
    /// what was written until then. Watching a channel thus never fails a job.
    pub fn of(record: &impl Serialize) -> Self {
        let mut buffer = io::Cursor::new([0; MAX_BYTES]);
        let outcome = catch_panic(|| serde_json::to_writer(&mut buffer, record));

        let written = &buffer.get_ref()[..buffer.position() as usize];
        Self {
            json: String::from_utf8_lossy(written).into_owned(),
            is_whole: matches!(outcome, Ok(Ok(()))),
        }
    }
}
