//! Finds the record that makes an operator panic, and steps over it on the next replay.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Context, Failure, Operator, panic::catch_async};
use crate::{ErrorKind, Position, batch::AnyBatch, channel::Sequence};

/// A record, as it is recognised in a replay.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Suspect {
    position: Option<Position>,
    time: i64,
    record: Value,
    panic: String,
}

impl PartialEq for Suspect {
    fn eq(&self, other: &Self) -> bool {
        (&self.position, self.time, &self.record) == (&other.position, other.time, &other.record)
    }
}

/// The supervisor's watch on one operator. It lasts across deployments.
#[derive(Default)]
pub(super) struct Watch {
    careful: AtomicBool,
    list: Mutex<List>,
}

#[derive(Default)]
struct List {
    /// Guilty records whose dead letter is not yet in a checkpoint.
    guilty: Vec<Suspect>,
    /// Those of them that this deployment has not met yet.
    ahead: Vec<Suspect>,
    calm_checkpoints: u32,
    /// Whether the record that caused the latest panic is unknown.
    is_unexplained: bool,
}

impl Watch {
    /// The operator panicked, on this record if that is known.
    pub(super) fn panicked(&self, guilty: Option<Suspect>) {
        self.careful.store(true, Relaxed);
        let mut list = self.list.lock();
        list.is_unexplained = guilty.is_none();
        list.guilty.extend(guilty);
        list.calm_checkpoints = 0;
    }

    pub(super) fn has_unexplained_panic(&self) -> bool {
        self.list.lock().is_unexplained
    }

    /// How many records have made it panic since the latest checkpoint.
    pub(super) fn guilty_count(&self) -> usize {
        self.list.lock().guilty.len()
    }

    pub(super) fn rewind(&self) {
        let list = &mut *self.list.lock();
        list.ahead.clone_from(&list.guilty);
    }

    /// A checkpoint now holds the dead letters of these records. Full speed returns after two with
    /// none left.
    pub(super) fn checkpointed(&self, skipped: &[Suspect]) {
        let mut list = self.list.lock();
        for suspect in skipped.iter() {
            drop(take(&mut list.guilty, suspect));
        }
        list.calm_checkpoints = if list.guilty.is_empty() {
            list.calm_checkpoints.saturating_add(1)
        } else {
            0
        };
        if list.calm_checkpoints > 2 {
            self.careful.store(false, Relaxed);
        }
    }

    /// For the other nodes of a cluster: the guilty records, if care is to be taken.
    pub(super) fn orders(&self) -> Option<Vec<Suspect>> {
        self.is_careful().then(|| self.list.lock().guilty.clone())
    }

    pub(super) fn follow(&self, orders: Option<Vec<Suspect>>) {
        self.careful.store(orders.is_some(), Relaxed);
        self.list.lock().guilty = orders.unwrap_or_default();
    }

    pub(super) fn is_careful(&self) -> bool {
        self.careful.load(Relaxed)
    }
}

fn take(list: &mut Vec<Suspect>, suspect: &Suspect) -> Option<Suspect> {
    list.iter()
        .position(|listed| listed == suspect)
        .map(|index| list.swap_remove(index))
}

/// One instance's side of a [`Watch`].
pub(super) struct Care<'a> {
    pub(super) watch: &'a Watch,
    /// Whether a panic is passed over on the spot, with no rollback.
    pub(super) skip: bool,
    pub(super) skipped: &'a mut Vec<Suspect>,
}

impl Care<'_> {
    /// Gives the operator one record at a time, keeping a copy of each.
    pub(super) async fn feed(
        self,
        operator: &mut dyn Operator,
        input: usize,
        batch: AnyBatch,
        cx: &Context,
    ) -> Result<(), Failure> {
        cx.set_sequence(cx.sequence().map(|turn| Sequence {
            last: false,
            ..turn
        }));
        for single in batch.chop(1) {
            let Some((record, stamp)) = single.first() else {
                continue;
            };
            let suspect = Suspect {
                position: cx.position(stamp),
                time: stamp.time,
                record,
                panic: String::new(),
            };
            let known = take(&mut self.watch.list.lock().ahead, &suspect);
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
                Err(panic) if self.skip => cx.dead_letter(&suspect.record, stamp, panic).await?,
                Err(error) => {
                    let guilty = Some(Box::new(Suspect {
                        panic: error.to_string(),
                        ..suspect
                    }));
                    return Err(Failure { error, guilty });
                }
            }
            cx.ready().await;
        }
        Ok(())
    }
}
