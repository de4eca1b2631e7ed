//! Finds the record that makes an operator panic, and steps over it on the next replay.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    base::{ErrorKind, Result, catch_async},
    channel::Sequence,
    data::{AnyBatch, Position},
    operator::{Context, Operator},
    runtime::TaskFailure,
};

/// A record, as it is recognised in a replay.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PoisonRecord {
    position: Option<Position>,
    time: i64,
    record: Value,
    panic: String,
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
    poison_records: Vec<PoisonRecord>,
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
        records.poison_records.extend(record);
        records.clean_checkpoints = 0;
    }

    pub(crate) fn has_unexplained_panic(&self) -> bool {
        self.records.lock().is_unexplained
    }

    /// How many records have made it panic since the latest checkpoint.
    pub(crate) fn poison_record_count(&self) -> usize {
        self.records.lock().poison_records.len()
    }

    pub(crate) fn rewind(&self) {
        let records = &mut *self.records.lock();
        records.ahead.clone_from(&records.poison_records);
    }

    /// A checkpoint now holds the dead letters of these records. Full speed returns after two with
    /// none left.
    pub(crate) fn checkpointed(&self, skipped: &[PoisonRecord]) {
        let mut records = self.records.lock();
        for candidate in skipped.iter() {
            drop(take(&mut records.poison_records, candidate));
        }
        records.clean_checkpoints = if records.poison_records.is_empty() {
            records.clean_checkpoints.saturating_add(1)
        } else {
            0
        };
        if records.clean_checkpoints > 2 {
            self.isolating.store(false, Relaxed);
        }
    }

    /// For the other nodes of a cluster: the guilty records, if care is to be taken.
    pub(crate) fn exported(&self) -> Option<Vec<PoisonRecord>> {
        self.is_isolating()
            .then(|| self.records.lock().poison_records.clone())
    }

    pub(crate) fn follow(&self, exported: Option<Vec<PoisonRecord>>) {
        self.isolating.store(exported.is_some(), Relaxed);
        self.records.lock().poison_records = exported.unwrap_or_default();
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

/// One instance's side of a [`PoisonTracker`].
pub(crate) struct RecordIsolation<'a> {
    pub(crate) tracker: &'a PoisonTracker,
    /// Whether a panic is passed over on the spot, with no rollback.
    pub(crate) skip: bool,
    pub(crate) skipped: &'a mut Vec<PoisonRecord>,
}

impl RecordIsolation<'_> {
    /// Gives the operator one record at a time, keeping a copy of each.
    pub(crate) async fn process_batch(
        self,
        operator: &mut dyn Operator,
        input: usize,
        batch: AnyBatch,
        cx: &Context,
    ) -> Result<(), TaskFailure> {
        cx.set_sequence(cx.sequence().map(|sequence| Sequence {
            last: false,
            ..sequence
        }));
        for single in batch.chop(1) {
            let Some((record, stamp)) = single.first() else {
                continue;
            };
            let candidate = PoisonRecord {
                position: cx.position(stamp),
                time: stamp.time,
                record,
                panic: String::new(),
            };
            let known = take(&mut self.tracker.records.lock().ahead, &candidate);
            if let Some(known) = known {
                cx.dead_letter(&known.record, stamp, &known.panic).await?;
                self.skipped.push(known);
                continue;
            }
            // Flushing runs the consumers' key functions, whose panics are this record's too.
            let work = async {
                operator.on_batch(input, single, cx).await?;
                operator.finish_pending(cx).await.map(|()| cx.flush())
            };
            match catch_async(work).await.flatten() {
                Ok(()) => {}
                Err(error) if error.kind() != ErrorKind::Panic => return Err(error.into()),
                Err(panic) if self.skip => cx.dead_letter(&candidate.record, stamp, panic).await?,
                Err(error) => {
                    let poison_record = Some(Box::new(PoisonRecord {
                        panic: error.to_string(),
                        ..candidate
                    }));
                    return Err(TaskFailure {
                        error,
                        poison_record,
                    });
                }
            }
            cx.ready().await;
        }
        Ok(())
    }
}
