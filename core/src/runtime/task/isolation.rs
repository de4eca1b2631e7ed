//! Finds the record that makes an operator panic, and steps over it on the next replay.

use crate::{
    base::{Error, ErrorKind, Result, catch_async},
    channel::Sequence,
    data::AnyBatch,
    job::{PoisonRecord, PoisonTracker},
    operator::{Context, Operator},
    runtime::messages::TaskFailure,
};

/// Runs an operator instance one record at a time, for its operator's [`PoisonTracker`].
pub(super) struct RecordIsolation<'a> {
    pub(super) tracker: &'a PoisonTracker,
    /// Whether a record that panics becomes a dead letter at once, with no rollback.
    pub(super) skip_on_panic: bool,
    /// Collects the known poison records that were made dead letters.
    pub(super) skipped: &'a mut Vec<PoisonRecord>,
}

impl RecordIsolation<'_> {
    /// Gives the operator one record at a time, keeping a copy of each.
    pub(super) async fn process_batch(
        self,
        operator: &mut dyn Operator,
        input: usize,
        batch: AnyBatch,
        cx: &Context,
    ) -> Result<(), TaskFailure> {
        // More records of the same sequence number follow each single one.
        let unfinished = cx.sequence().map(|sequence| Sequence {
            last: false,
            ..sequence
        });
        cx.set_sequence(unfinished);

        for single in batch.into_chunks(1) {
            let Some((record, stamp)) = single.first_as_json() else {
                continue;
            };
            let candidate = PoisonRecord {
                position: cx.position(stamp),
                time: stamp.time,
                record,
                panic: String::new(),
            };
            let known = self.tracker.take_known(&candidate);
            if let Some(known) = known {
                cx.dead_letter(&known.record, stamp, &known.panic).await?;
                self.skipped.push(known);
                continue;
            }

            // Flushing runs the consumers' key functions, whose panics are this record's too.
            let work = async {
                operator.on_batch(input, single, cx).await?;
                operator.finish_pending(cx).await?;
                cx.flush();
                Ok::<_, Error>(())
            };
            match catch_async(work).await.flatten() {
                Ok(()) => {}
                Err(error) if error.kind() != ErrorKind::Panic => return Err(error.into()),
                Err(panic) if self.skip_on_panic => {
                    cx.dead_letter(&candidate.record, stamp, panic).await?
                }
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
