//! Remembers the *poison records* of an operator, which make it panic, across deployments.
//!
//! After a panic the operator is *isolating*: it gets one record at a time, so the next panic shows
//! which record is the cause. The replay after that makes the record a dead letter.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::data::Position;

/// Isolation ends once more than this many checkpoints in a row have left no poison record.
const CLEAN_CHECKPOINTS: u32 = 2;

/// A record that made an operator panic. A replay recognises it by its position, time and content.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PoisonRecord {
    pub(crate) position: Option<Position>,
    pub(crate) time: i64,
    pub(crate) record: Value,
    /// The panic's message, which takes no part in comparisons.
    pub(crate) panic: String,
}

impl PartialEq for PoisonRecord {
    fn eq(&self, other: &Self) -> bool {
        self.position == other.position && self.time == other.time && self.record == other.record
    }
}

/// The poison records of one operator, and whether it is isolating. It lasts across deployments.
#[derive(Default)]
pub(crate) struct PoisonTracker {
    isolating: AtomicBool,
    records: Mutex<PoisonRecords>,
}

#[derive(Default)]
struct PoisonRecords {
    /// The poison records whose dead letter is not yet in a checkpoint.
    known: Vec<PoisonRecord>,
    /// The known records that this deployment has not met yet.
    ahead: Vec<PoisonRecord>,
    /// The number of checkpoints in a row after which no known record was left.
    clean_checkpoints: u32,
    /// Whether the record that caused the latest panic is unknown.
    is_unexplained: bool,
}

impl PoisonTracker {
    /// Notes a panic of the operator, with the record that caused it if that is known.
    pub(crate) fn panicked(&self, record: Option<PoisonRecord>) {
        self.isolating.store(true, Relaxed);
        let mut records = self.records.lock();
        records.is_unexplained = record.is_none();
        if let Some(record) = record {
            records.known.push(record);
        }
        records.clean_checkpoints = 0;
    }

    pub(crate) fn has_unexplained_panic(&self) -> bool {
        self.records.lock().is_unexplained
    }

    /// The number of records that have made the operator panic since the latest checkpoint.
    pub(crate) fn poison_record_count(&self) -> usize {
        self.records.lock().known.len()
    }

    /// Begins a deployment, whose replay will meet all known records again.
    pub(crate) fn begin_replay(&self) {
        let records = &mut *self.records.lock();
        records.ahead.clone_from(&records.known);
    }

    /// Forgets the records whose dead letters a checkpoint now holds, and ends the isolation after
    /// enough clean checkpoints.
    pub(crate) fn checkpointed(&self, skipped: &[PoisonRecord]) {
        let mut records = self.records.lock();
        for record in skipped {
            remove_equal(&mut records.known, record);
        }

        records.clean_checkpoints = if records.known.is_empty() {
            records.clean_checkpoints.saturating_add(1)
        } else {
            0
        };
        if records.clean_checkpoints > CLEAN_CHECKPOINTS {
            self.isolating.store(false, Relaxed);
        }
    }

    /// For the leader: the known records to send to the workers, or `None` if the operator is not
    /// isolating.
    pub(crate) fn export(&self) -> Option<Vec<PoisonRecord>> {
        self.is_isolating()
            .then(|| self.records.lock().known.clone())
    }

    /// For a worker: takes over what the leader has [exported](Self::export).
    pub(crate) fn import(&self, exported: Option<Vec<PoisonRecord>>) {
        self.isolating.store(exported.is_some(), Relaxed);
        self.records.lock().known = exported.unwrap_or_default();
    }

    /// The poison record that equals `candidate`, if this deployment has yet to meet one.
    pub(crate) fn take_known(&self, candidate: &PoisonRecord) -> Option<PoisonRecord> {
        remove_equal(&mut self.records.lock().ahead, candidate)
    }

    pub(crate) fn is_isolating(&self) -> bool {
        self.isolating.load(Relaxed)
    }
}

fn remove_equal(records: &mut Vec<PoisonRecord>, wanted: &PoisonRecord) -> Option<PoisonRecord> {
    let index = records.iter().position(|record| record == wanted)?;
    Some(records.swap_remove(index))
}
