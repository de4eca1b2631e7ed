//! The stored form of a source's state. Checkpoints hold it, so it may only gain optional fields.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{hybrid::SavedHistory, partitions::SavedPartitions};
use crate::{base::NO_TIME, metrics::InputProgress};

/// What a checkpoint holds for a source.
#[derive(Serialize, Deserialize)]
pub(super) struct SavedSource {
    pub(super) position: Bytes,
    pub(super) progress: Option<InputProgress>,
    /// The partition that the next records belong to.
    pub(super) current: String,
    pub(super) watermark: i64,
    pub(super) partitions: SavedPartitions,
    #[serde(default, skip_serializing_if = "SavedHistory::is_absent")]
    pub(super) history: SavedHistory,
}

impl SavedSource {
    /// Keeps the position, and forgets how far event time had come.
    pub(super) fn forget_event_time(&mut self) {
        self.watermark = NO_TIME;
        for (_, newest) in self.partitions.values_mut() {
            *newest = NO_TIME;
        }
    }
}
