//! A record as JSON, for someone who watches a channel.

use std::io;

use serde::{Deserialize, Serialize};

use crate::base::catch_panic;

/// A record is shown up to this many bytes of JSON.
const MAX_BYTES: usize = 16 << 10;

/// A record that passed a tap.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecordSample {
    /// Its JSON, or the beginning of that.
    pub json: String,
    /// Whether that is all of it.
    pub is_whole: bool,
}

impl RecordSample {
    pub(crate) fn of(record: &impl Serialize) -> Self {
        let mut room = io::Cursor::new([0; MAX_BYTES]);
        let is_whole = matches!(
            catch_panic(|| serde_json::to_writer(&mut room, record)),
            Ok(Ok(()))
        );
        Self {
            json: String::from_utf8_lossy(&room.get_ref()[..room.position() as usize]).into_owned(),
            is_whole,
        }
    }
}
