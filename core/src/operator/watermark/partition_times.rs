//! The event time of one source's partitions, indexed so that a turn costs the logarithm of their
//! number.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::base::NO_TIME;

/// A partition pauses once it has sent this many bytes that lie ahead of the slowest partition's
/// watermark.
const MAX_BYTES_AHEAD: usize = 512 << 10;

/// Each index holds exactly the partitions that [`PartitionTime::index_keys`] puts there.
#[derive(Default)]
pub(super) struct PartitionTimes {
    all: BTreeMap<u32, PartitionTime>,
    /// Those that are not idle, by newest time.
    active: TimeIndex,
    /// Those that are idle and have had a record, by where their event time would be if it had gone
    /// on with the clock.
    idle: TimeIndex,
    /// Those that have sent something ahead of the slowest, by the oldest such watermark.
    ahead: TimeIndex,
    paused: TimeIndex,
}

type TimeIndex = BTreeSet<(i64, u32)>;

struct PartitionTime {
    newest: i64,
    /// While idle, how long it has been silent, in milliseconds.
    idle_for: Option<i64>,
    /// The watermark after each turn that the slowest partition has not caught up with, and that
    /// turn's bytes.
    ahead: VecDeque<(i64, usize)>,
    bytes_ahead: usize,
    /// Whether its source has closed it, in a turn that has not settled yet.
    closing: bool,
}

impl PartitionTime {
    /// Its key in `active`, `idle`, `ahead` and `paused`, where it belongs there.
    fn index_keys(&self) -> [Option<i64>; 4] {
        [
            self.idle_for.is_none().then_some(self.newest),
            self.idle_for
                .filter(|_| self.newest != NO_TIME)
                .map(|silence| self.newest + silence),
            self.ahead.front().map(|(watermark, _)| *watermark),
            (self.bytes_ahead > MAX_BYTES_AHEAD).then_some(0),
        ]
    }
}

impl PartitionTimes {
    fn reindex(&mut self, number: u32, before: [Option<i64>; 4], after: [Option<i64>; 4]) {
        let indexes = [
            &mut self.active,
            &mut self.idle,
            &mut self.ahead,
            &mut self.paused,
        ];
        for ((index, before), after) in indexes.into_iter().zip(before).zip(after) {
            if before == after {
                continue;
            }
            if let Some(key) = before {
                index.remove(&(key, number));
            }
            index.extend(after.map(|key| (key, number)));
        }
    }

    fn change(&mut self, number: u32, change: impl FnOnce(&mut PartitionTime)) {
        let Some(partition) = self.all.get_mut(&number) else {
            return;
        };
        let before = partition.index_keys();
        change(partition);
        let after = partition.index_keys();
        self.reindex(number, before, after);
    }

    /// A partition that is there already stays as it is.
    pub(super) fn add(&mut self, number: u32, newest: i64) {
        if !self.all.contains_key(&number) {
            let partition = PartitionTime {
                newest,
                idle_for: None,
                ahead: VecDeque::new(),
                bytes_ahead: 0,
                closing: false,
            };
            self.reindex(number, [None; 4], partition.index_keys());
            self.all.insert(number, partition);
        }
    }

    pub(super) fn remove(&mut self, number: u32) {
        if let Some(partition) = self.all.remove(&number) {
            self.reindex(number, partition.index_keys(), [None; 4]);
        }
    }

    /// A turn of so many bytes has come, with `newest` as its newest time. The watermark is `delay`
    /// behind that.
    pub(super) fn advance(&mut self, number: u32, newest: i64, delay: i64, bytes: usize) {
        self.change(number, |partition| {
            partition.newest = partition.newest.max(newest);
            partition.idle_for = None;
            partition
                .ahead
                .push_back((partition.newest.saturating_sub(delay), bytes));
            partition.bytes_ahead += bytes;
        });
    }

    pub(super) fn set_idle(&mut self, number: u32, millis: i64) {
        self.change(number, |partition| partition.idle_for = Some(millis));
    }

    pub(super) fn set_closing(&mut self, number: u32) {
        self.change(number, |partition| partition.closing = true);
    }

    /// Forgets the turns that this watermark has caught up with.
    pub(super) fn catch_up(&mut self, watermark: i64) {
        while let Some(&(_, number)) = self
            .ahead
            .first()
            .filter(|(oldest, _)| *oldest <= watermark)
        {
            self.change(number, |partition| {
                while let Some((_, bytes)) = partition
                    .ahead
                    .pop_front_if(|(ahead, _)| *ahead <= watermark)
                {
                    partition.bytes_ahead -= bytes;
                }
            });
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub(super) fn newest_of(&self, number: u32) -> i64 {
        self.all
            .get(&number)
            .map_or(NO_TIME, |partition| partition.newest)
    }

    pub(super) fn newest_of_each(&self) -> BTreeMap<u32, i64> {
        self.all
            .iter()
            .map(|(number, partition)| (*number, partition.newest))
            .collect()
    }

    /// The least newest time among those that are not idle.
    pub(super) fn slowest_time(&self) -> Option<i64> {
        self.active.first().map(|(newest, _)| *newest)
    }

    /// The partition with the least newest time, among those that are neither idle nor closing.
    pub(super) fn slowest(&self) -> Option<u32> {
        self.active
            .iter()
            .map(|(_, number)| *number)
            .find(|number| !self.all[number].closing)
    }

    /// The furthest that an idle partition would be if its event time had gone on with the clock.
    pub(super) fn extrapolated_time(&self) -> Option<i64> {
        self.idle.last().map(|(time, _)| *time)
    }

    pub(super) fn paused(&self) -> impl Iterator<Item = u32> {
        self.paused.iter().map(|(_, number)| *number)
    }

    pub(super) fn are_all_paused(&self) -> bool {
        !self.is_empty() && self.paused.len() == self.all.len()
    }
}
