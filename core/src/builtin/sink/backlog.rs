//! The records that a sink's actor has taken from its channels and not yet given to the sink.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::{
    base::Result,
    channel::BATCH_BYTES,
    data::{Batch, Data, Stamp, sample_stamps, size_of_encoded},
    state::Snapshot,
};

/// A queue of writes, oldest first.
pub(super) struct Backlog<T> {
    queue: VecDeque<Unwritten<T>>,
    /// The most records for one write.
    batch_size: u64,
    /// The number of records in the queue.
    count: u64,
    /// Their estimated size.
    bytes: usize,
}

/// Records for one write. A checkpoint holds these after the sink's own state.
#[derive(Serialize, Deserialize)]
pub(super) struct Unwritten<T> {
    pub(super) records: Vec<T>,
    /// The number of records that these stand for, which is larger if they are packed.
    pub(super) count: u64,
    /// A few of their stamps, from which latencies are measured.
    pub(super) sample: Vec<Stamp>,
    /// The records' estimated size.
    bytes: usize,
    /// Whether they come from a checkpoint, so that no source will give them again.
    #[serde(skip)]
    pub(super) is_restored: bool,
}

impl<T: Data> Backlog<T> {
    pub(super) fn new(batch_size: usize) -> Self {
        Self {
            queue: VecDeque::new(),
            batch_size: batch_size as u64,
            count: 0,
            bytes: 0,
        }
    }

    pub(super) fn restore(&mut self, saved: Vec<Unwritten<T>>) {
        for unwritten in saved {
            self.enqueue(Unwritten {
                is_restored: true,
                ..unwritten
            });
        }
    }

    pub(super) fn save(&self, snapshot: &mut Snapshot) -> Result {
        for unwritten in &self.queue {
            snapshot.put(unwritten)?;
        }
        Ok(())
    }

    pub(super) fn push(&mut self, batch: Batch<T>) {
        let Some(first) = batch.records.first() else {
            return;
        };
        let record_bytes = size_of_encoded(first, usize::MAX).max(size_of::<T>());
        let bytes = record_bytes * batch.records.len();
        let count = batch.count();
        self.enqueue(Unwritten {
            sample: sample_stamps(&batch.stamps),
            records: batch.records,
            count,
            bytes,
            is_restored: false,
        });
    }

    /// Small batches are joined, because a destination's cost is often for each write and not for
    /// each record.
    fn enqueue(&mut self, mut new: Unwritten<T>) {
        self.count += new.count;
        self.bytes += new.bytes;

        if let Some(last) = self.queue.back_mut()
            && last.count + new.count <= self.batch_size
            && last.bytes + new.bytes <= BATCH_BYTES
            && last.is_restored == new.is_restored
        {
            last.records.append(&mut new.records);
            last.sample.append(&mut new.sample);
            last.count += new.count;
            last.bytes += new.bytes;
        } else {
            self.queue.push_back(new);
        }
    }

    pub(super) fn pop(&mut self) -> Option<Unwritten<T>> {
        let unwritten = self.queue.pop_front()?;
        self.count -= unwritten.count;
        self.bytes -= unwritten.bytes;
        Some(unwritten)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    /// Whether there are enough records for a write, so that waiting for more gains nothing.
    pub(super) fn has_batch(&self) -> bool {
        self.queue.len() > 1 || 2 * self.count > self.batch_size || 2 * self.bytes > BATCH_BYTES
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }
}
