//! Remembers the *poison records* of an operator, which make it panic, across deployments.
//!
//! After a panic the operator is *isolating*: it gets one record at a time, so the next panic shows
//! which record is the cause. The replay after that makes the record a dead letter.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::data::Position;

/// A record, as it is recognised in a replay.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PoisonRecord {
    pub(crate) position: Option<Position>,
    pub(crate) time: i64,
    pub(crate) record: Value,
    pub(crate) panic: String,
}

impl PartialEq for PoisonRecord {
    fn eq(&self, other: &Self) -> bool {
        (&self.position, self.time, &self.record) == (&other.position, other.time, &other.record)
    }
}

/// The supervisor's watch on one operator. It lasts across deployments.
#[derive(Default)]
pub(crate) struct PoisonTracker {
    isolating: AtomicBool,
    records: Mutex<PoisonRecords>,
}

#[derive(Default)]
struct PoisonRecords {
    /// Guilty records whose dead letter is not yet in a checkpoint.
    known: Vec<PoisonRecord>,
    /// Those of them that this deployment has not met yet.
    ahead: Vec<PoisonRecord>,
    clean_checkpoints: u32,
    /// Whether the record that caused the latest panic is unknown.
    is_unexplained: bool,
}

impl PoisonTracker {
    /// The operator panicked, on this record if that is known.
    pub(crate) fn panicked(&self, record: Option<PoisonRecord>) {
        self.isolating.store(true, Relaxed);
        let mut records = self.records.lock();
        records.is_unexplained = record.is_none();
        records.known.extend(record);
        records.clean_checkpoints = 0;
    }

    pub(crate) fn has_unexplained_panic(&self) -> bool {
        self.records.lock().is_unexplained
    }

    /// How many records have made it panic since the latest checkpoint.
    pub(crate) fn poison_record_count(&self) -> usize {
        self.records.lock().known.len()
    }

    pub(crate) fn rewind(&self) {
        let records = &mut *self.records.lock();
        records.ahead.clone_from(&records.known);
    }

    /// A checkpoint now holds the dead letters of these records. Full speed returns after two with
    /// none left.
    pub(crate) fn checkpointed(&self, skipped: &[PoisonRecord]) {
        let mut records = self.records.lock();
        for candidate in skipped.iter() {
            drop(take(&mut records.known, candidate));
        }
        records.clean_checkpoints = if records.known.is_empty() {
            records.clean_checkpoints.saturating_add(1)
        } else {
            0
        };
        if records.clean_checkpoints > 2 {
            self.isolating.store(false, Relaxed);
        }
    }

    /// For the other nodes of a cluster: the guilty records, if care is to be taken.
    pub(crate) fn export(&self) -> Option<Vec<PoisonRecord>> {
        self.is_isolating()
            .then(|| self.records.lock().known.clone())
    }

    pub(crate) fn import(&self, exported: Option<Vec<PoisonRecord>>) {
        self.isolating.store(exported.is_some(), Relaxed);
        self.records.lock().known = exported.unwrap_or_default();
    }

    /// The poison record that equals `candidate`, if this deployment has yet to meet one.
    pub(crate) fn take_known(&self, candidate: &PoisonRecord) -> Option<PoisonRecord> {
        take(&mut self.records.lock().ahead, candidate)
    }

    pub(crate) fn is_isolating(&self) -> bool {
        self.isolating.load(Relaxed)
    }
}

fn take(records: &mut Vec<PoisonRecord>, candidate: &PoisonRecord) -> Option<PoisonRecord> {
    records
        .iter()
        .position(|listed| listed == candidate)
        .map(|index| records.swap_remove(index))
}
