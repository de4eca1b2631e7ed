//! The event time of one source's partitions.
//!
//! The partitions are indexed, so that resolving a sequence number costs only the logarithm of
//! their number.
//!
//! # Invariants
//!
//! - Each index holds exactly the partitions that [`PartitionTime::index_keys`] puts there. So a
//!   partition is changed only through [`PartitionTimes::update`].

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::base::NO_TIME;

/// A partition is paused once it has sent more than this many bytes that lie ahead of the slowest
/// partition's watermark.
pub(super) const MAX_BYTES_AHEAD: usize = 512 << 10;

#[derive(Default)]
pub(super) struct PartitionTimes {
    by_id: BTreeMap<u32, PartitionTime>,
    /// The partitions that are not idle, by newest time.
    active: TimeIndex,
    /// The idle partitions that have had a record, by where their event time would be if it had
    /// gone on with the wall clock.
    idle: TimeIndex,
    /// The partitions that have batches ahead of the slowest, by the watermark of the oldest batch.
    ahead: TimeIndex,
    /// The partitions that are too far ahead to be read.
    paused: BTreeSet<u32>,
    /// The bytes that all partitions are ahead, together.
    total_bytes_ahead: usize,
    /// While that total is below this, no partition is paused, however far ahead it is.
    pub(super) allowance: usize,
}

struct PartitionTime {
    newest: i64,
    /// While the partition is idle, how long it has been silent.
    silent_millis: Option<i64>,
    /// The batches that the slowest partition has not caught up with, oldest first.
    batches_ahead: VecDeque<BatchAhead>,
    /// The total size of those batches.
    bytes_ahead: usize,
    /// Whether the source has closed the partition, under a sequence number that is unresolved.
    is_closing: bool,
}

struct BatchAhead {
    /// The partition's watermark after the batch.
    watermark: i64,
    bytes: usize,
}

/// Where a partition stands in each index of [`PartitionTimes`]. The default is in none.
#[derive(Default)]
struct IndexKeys {
    active: Option<i64>,
    idle: Option<i64>,
    ahead: Option<i64>,
    is_paused: bool,
    bytes_ahead: usize,
}

/// Partitions, ordered by a time.
#[derive(Default)]
struct TimeIndex(BTreeSet<IndexEntry>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct IndexEntry {
    time: i64,
    partition: u32,
}

impl TimeIndex {
    /// Moves a partition from one time to another. `None` stands for not being in the index.
    fn rekey(&mut self, partition: u32, before: Option<i64>, after: Option<i64>) {
        if before == after {
            return;
        }
        if let Some(time) = before {
            self.0.remove(&IndexEntry { time, partition });
        }
        if let Some(time) = after {
            self.0.insert(IndexEntry { time, partition });
        }
    }

    fn oldest_first(&self) -> impl Iterator<Item = IndexEntry> {
        self.0.iter().copied()
    }

    fn oldest(&self) -> Option<IndexEntry> {
        self.0.first().copied()
    }

    fn newest(&self) -> Option<IndexEntry> {
        self.0.last().copied()
    }
}

impl PartitionTime {
    fn index_keys(&self) -> IndexKeys {
        let extrapolated = match self.silent_millis {
            Some(silence) if self.newest != NO_TIME => Some(self.newest + silence),
            _ => None,
        };
        IndexKeys {
            active: self.silent_millis.is_none().then_some(self.newest),
            idle: extrapolated,
            ahead: self.batches_ahead.front().map(|batch| batch.watermark),
            is_paused: self.bytes_ahead > MAX_BYTES_AHEAD,
            bytes_ahead: self.bytes_ahead,
        }
    }

    fn catch_up(&mut self, watermark: i64) {
        let is_reached = |batch: &mut BatchAhead| batch.watermark <= watermark;
        while let Some(batch) = self.batches_ahead.pop_front_if(is_reached) {
            self.bytes_ahead -= batch.bytes;
        }
    }
}

impl PartitionTimes {
    /// Adds a partition. One that is there already stays as it is.
    pub(super) fn add(&mut self, id: u32, newest: i64) {
        if self.by_id.contains_key(&id) {
            return;
        }
        let partition = PartitionTime {
            newest,
            silent_millis: None,
            batches_ahead: VecDeque::new(),
            bytes_ahead: 0,
            is_closing: false,
        };
        self.reindex(id, IndexKeys::default(), partition.index_keys());
        self.by_id.insert(id, partition);
    }

    pub(super) fn remove(&mut self, id: u32) {
        if let Some(partition) = self.by_id.remove(&id) {
            self.reindex(id, partition.index_keys(), IndexKeys::default());
        }
    }

    /// Counts a batch of `bytes` whose newest time is `newest`, which also ends any idleness. The
    /// partition's watermark is `delay` behind its newest time.
    pub(super) fn advance(&mut self, id: u32, newest: i64, delay: i64, bytes: usize) {
        self.update(id, |partition| {
            partition.newest = partition.newest.max(newest);
            partition.silent_millis = None;

            let watermark = partition.newest.saturating_sub(delay);
            partition
                .batches_ahead
                .push_back(BatchAhead { watermark, bytes });
            partition.bytes_ahead += bytes;
        });
    }

    pub(super) fn set_idle(&mut self, id: u32, silent_millis: i64) {
        self.update(id, |partition| {
            partition.silent_millis = Some(silent_millis)
        });
    }

    pub(super) fn set_closing(&mut self, id: u32) {
        self.update(id, |partition| partition.is_closing = true);
    }

    /// Stops counting the batches that are not ahead of `watermark`.
    pub(super) fn catch_up(&mut self, watermark: i64) {
        while let Some(oldest) = self.ahead.oldest()
            && oldest.time <= watermark
        {
            self.update(oldest.partition, |partition| partition.catch_up(watermark));
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    pub(super) fn newest_of(&self, id: u32) -> i64 {
        self.by_id
            .get(&id)
            .map_or(NO_TIME, |partition| partition.newest)
    }

    pub(super) fn newest_of_each(&self) -> BTreeMap<u32, i64> {
        self.by_id
            .iter()
            .map(|(id, partition)| (*id, partition.newest))
            .collect()
    }

    /// The newest time of the partition that is furthest behind, among those that are not idle.
    pub(super) fn slowest_time(&self) -> Option<i64> {
        Some(self.active.oldest()?.time)
    }

    /// The partition that is furthest behind, among those that are neither idle nor closing.
    pub(super) fn slowest_partition(&self) -> Option<u32> {
        self.active
            .oldest_first()
            .map(|entry| entry.partition)
            .find(|id| !self.by_id[id].is_closing)
    }

    /// The furthest that an idle partition would be if its event time had gone on with the wall
    /// clock.
    pub(super) fn extrapolated_time(&self) -> Option<i64> {
        Some(self.idle.newest()?.time)
    }

    pub(super) fn paused(&self) -> impl Iterator<Item = u32> {
        let paused = self.has_used_allowance().then_some(&self.paused);
        paused.into_iter().flatten().copied()
    }

    pub(super) fn are_all_paused(&self) -> bool {
        !self.is_empty() && self.paused.len() == self.by_id.len() && self.has_used_allowance()
    }

    fn has_used_allowance(&self) -> bool {
        self.total_bytes_ahead >= self.allowance
    }

    /// Changes a partition, if the source has it, and brings the indexes up to date.
    fn update(&mut self, id: u32, change: impl FnOnce(&mut PartitionTime)) {
        let Some(partition) = self.by_id.get_mut(&id) else {
            return;
        };
        let before = partition.index_keys();
        change(partition);
        let after = partition.index_keys();
        self.reindex(id, before, after);
    }

    fn reindex(&mut self, id: u32, before: IndexKeys, after: IndexKeys) {
        self.active.rekey(id, before.active, after.active);
        self.idle.rekey(id, before.idle, after.idle);
        self.ahead.rekey(id, before.ahead, after.ahead);
        self.total_bytes_ahead = self.total_bytes_ahead + after.bytes_ahead - before.bytes_ahead;
        if after.is_paused && !before.is_paused {
            self.paused.insert(id);
        } else if before.is_paused && !after.is_paused {
            self.paused.remove(&id);
        }
    }
}
