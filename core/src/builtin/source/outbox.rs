//! Where a source puts what it has read.

use std::sync::Arc;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::seen_ids::SeenIds;
use crate::metrics::{InputProgress, Lag};

/// Room for this many records in one read counts as no limit.
const AMPLE_ROOM: usize = 1 << 16;

/// Collects the records of one [`Source::read`](super::Source::read).
///
/// Lateness is judged within a *partition*, and dead letters name it. A source that names none has
/// one.
pub struct Outbox<T> {
    pub(super) items: Vec<OutboxItem<T>>,
    /// The number of records that the items stand for.
    pub(super) count: u64,
    pub(super) progress: Option<InputProgress>,
    pub(super) lag: Option<Lag>,
    /// The partitions that watermark alignment holds back.
    pub(super) paused: HashSet<Arc<str>>,
    /// The partitions of the latest call of [`behind`](Self::behind), until the operator takes
    /// them.
    pub(super) behind: Option<Vec<String>>,
    pub(super) slowest: Option<Arc<str>>,
    pub(super) limits: ReadLimits,
    pub(super) seen: SeenIds,
    pub(super) awaits_commit: bool,
}

/// The limits on the number of records in one read.
#[derive(Clone, Copy)]
pub(super) struct ReadLimits {
    /// The pipeline's batch size.
    pub(super) batch: usize,
    /// The pipeline's rate, in records a second.
    pub(super) per_second: Option<f64>,
    /// What that rate allows for one read.
    pub(super) rate: Option<usize>,
    /// What the limit on records in flight allows for one read.
    pub(super) room: usize,
}

/// One step of what a source has read. Journals store these, with the names of variants and fields.
#[derive(Serialize, Deserialize)]
pub(super) enum OutboxItem<T> {
    /// What follows belongs to this partition.
    Partition(String),
    /// What follows is numbered from here.
    Offset(u64),
    /// What follows was read at this time, in epoch microseconds, and not just now.
    ReadAt(i64),
    Records(Vec<T>),
    /// One value that stands for `count` records: see [`push_packed`].
    Packed {
        value: T,
        count: u64,
        bytes: usize,
    },
    /// This partition has ended.
    Closed(String),
}

impl<T> Outbox<T> {
    pub(super) fn new(limits: ReadLimits) -> Self {
        Self {
            items: Vec::new(),
            count: 0,
            progress: None,
            lag: None,
            paused: HashSet::default(),
            behind: None,
            slowest: None,
            limits,
            seen: SeenIds::default(),
            awaits_commit: false,
        }
    }

    /// Adds a record to the current partition.
    pub fn push(&mut self, record: T) {
        self.count += 1;
        match self.items.last_mut() {
            Some(OutboxItem::Records(records)) => records.push(record),
            _ => self.items.push(OutboxItem::Records(vec![record])),
        }
    }

    /// For a source that does not rewind: remembers an id, made of these parts, and says whether it
    /// differs from the latest 100,000. They are journaled with the records, so a message that
    /// comes again after a crash is known.
    pub fn is_new(&mut self, id: &[&[u8]]) -> bool {
        let mut hash = 0;
        for part in id {
            hash = xxhash_rust::xxh3::xxh3_64_with_seed(part, hash);
        }
        self.seen.insert(hash)
    }

    /// For a source that does not rewind: it will soon get no more unless it acknowledges what it
    /// has given. Without a state folder that waits for the sinks' next commit, which is now
    /// brought forward.
    pub fn await_commit(&mut self) {
        self.awaits_commit = true;
    }

    /// Whether it holds a batch, or as much as [`rate_limit`](Self::rate_limit) allows.
    pub fn is_full(&self) -> bool {
        let allowed = self.rate_limit().unwrap_or(usize::MAX);
        self.count >= self.limits.batch.min(allowed) as u64
    }

    /// The most records that one read should give, if that is limited: by the pipeline's rate, or
    /// because it is slow or has only just started. Small reads keep checkpoints from waiting
    /// behind many records.
    pub fn rate_limit(&self) -> Option<usize> {
        let room = self.limits.room;
        if room >= AMPLE_ROOM {
            return self.limits.rate;
        }
        Some(self.limits.rate.map_or(room, |rate| rate.min(room)))
    }

    /// Makes `name` the current partition, which it stays in later reads. A new name adds a
    /// partition.
    pub fn partition(&mut self, name: &str) {
        self.items.push(OutboxItem::Partition(name.to_owned()));
    }

    /// Numbers the current partition's records from `offset` on. By default they count up from 1.
    pub fn offset(&mut self, offset: u64) {
        self.items.push(OutboxItem::Offset(offset));
    }

    /// Ends a partition, so that it no longer holds back the watermark.
    pub fn close_partition(&mut self, name: &str) {
        self.items.push(OutboxItem::Closed(name.to_owned()));
    }

    /// Names the partitions that may hold records which the source has yet to get, say from a
    /// broker that does not answer. Their silence does not count towards the idle timeout, until a
    /// later call leaves them out.
    pub fn behind(&mut self, partitions: Vec<String>) {
        self.behind = Some(partitions);
    }

    /// Whether the partition is far ahead of the others in event time, so that the source should
    /// read another.
    pub fn is_ahead(&self, name: &str) -> bool {
        self.paused.contains(name)
    }

    /// The partition that holds back the watermark, as far as is known yet. `None` if there is no
    /// event time.
    pub fn slowest(&self) -> Option<&str> {
        self.slowest.as_deref()
    }

    /// Says how much of its input the source has read, in any unit.
    pub fn progress(&mut self, done: u64, total: u64) {
        self.progress = Some(InputProgress { done, total });
    }

    /// Says how much the source has yet to read after this read. A source whose input grows while
    /// it is not read should have a [`lag_probe`](super::Source::lag_probe) instead.
    pub fn lag(&mut self, lag: Lag) {
        self.lag = Some(lag);
    }
}

/// Adds one value that stands for `count` records and takes `bytes`, such as a chunk of lines for a
/// later step to decode. Offsets, rates and metrics count it as `count`.
pub fn push_packed<T>(out: &mut Outbox<T>, value: T, count: u64, bytes: usize) {
    out.count += count;
    out.items.push(OutboxItem::Packed {
        value,
        count,
        bytes,
    });
}
