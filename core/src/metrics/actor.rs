//! One actor's counters. They last for the whole run, across restarts, and are updated once a
//! batch.

use std::{
    sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{latency::Latencies, observation::JournalStats, source::SourceGauges};
use crate::base::NO_TIME;

/// What an actor's time is going to.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Activity {
    /// Working, or waiting for work of its own such as a write.
    Busy,
    /// Waiting for credit.
    Blocked,
    /// Waiting for input, or for the thread.
    Idle,
}

/// How much of its input a source has read, in a unit of the source's choice.
///
/// Checkpoints store it as a pair.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(from = "(u64, u64)", into = "(u64, u64)")]
pub(crate) struct InputProgress {
    pub(crate) done: u64,
    pub(crate) total: u64,
}

impl From<(u64, u64)> for InputProgress {
    fn from((done, total): (u64, u64)) -> Self {
        Self { done, total }
    }
}

impl From<InputProgress> for (u64, u64) {
    fn from(progress: InputProgress) -> Self {
        (progress.done, progress.total)
    }
}

/// The counters of one operator instance.
pub(crate) struct ActorMetrics {
    pub(crate) records_in: AtomicU64,
    pub(crate) records_out: AtomicU64,
    /// Lines that a source counted as records and a decoder found to be none, such as blank ones.
    pub(crate) ignored: AtomicU64,
    /// The number of records that were found late.
    pub(crate) late: AtomicU64,
    /// The number of records that became dead letters for any other reason.
    pub(crate) dead: AtomicU64,
    pub(crate) watermark: AtomicI64,
    /// The size of the actor's state in the latest checkpoint.
    pub(crate) state_bytes: AtomicU64,
    /// For a connector: the error after which it is reconnecting.
    pub(crate) outage: Mutex<Option<String>>,
    /// For a source that knows its input's size: how much of that it has read.
    pub(crate) progress: Mutex<Option<InputProgress>>,
    /// For a journaled source: what it has written to its journal.
    pub(crate) journal: Mutex<Option<JournalStats>>,
    /// For a sink: how long records took to reach it.
    pub(crate) latencies: Mutex<Option<Latencies>>,
    /// For a source: its lag, and what the diagnosis needs of it.
    pub(crate) source: SourceGauges,
    /// The number of the input whose table the actor waits for.
    pub(crate) loading: Mutex<Option<usize>>,
    time: Mutex<TimeSpent>,
}

struct TimeSpent {
    /// What the actor is doing.
    activity: Activity,
    /// When the current activity began. It is `None` in the leader's copy, where time passes only
    /// as workers report it.
    since: Option<Instant>,
    /// The time spent before the current activity, indexed by [`Activity`].
    total: [Duration; 3],
}

impl Default for ActorMetrics {
    fn default() -> Self {
        Self {
            records_in: 0.into(),
            records_out: 0.into(),
            outage: None.into(),
            journal: Mutex::default(),
            ignored: 0.into(),
            late: 0.into(),
            dead: 0.into(),
            watermark: NO_TIME.into(),
            state_bytes: 0.into(),
            progress: None.into(),
            latencies: None.into(),
            source: SourceGauges::default(),
            loading: None.into(),
            time: Mutex::new(TimeSpent {
                activity: Activity::Idle,
                since: Some(Instant::now()),
                total: Default::default(),
            }),
        }
    }
}

impl ActorMetrics {
    /// Counts records that the actor has sent.
    pub(crate) fn add_records_out(&self, records: u64) {
        self.records_out.fetch_add(records, Relaxed);
    }

    /// Starts counting time towards `activity`, and returns the activity before.
    pub(crate) fn begin(&self, activity: Activity) -> Activity {
        let time = &mut *self.time.lock();
        let now = Instant::now();
        if let Some(since) = time.since {
            time.total[time.activity as usize] += now - since;
        }
        time.since = Some(now);
        std::mem::replace(&mut time.activity, activity)
    }

    /// Adds the busy, blocked and idle time that the actor has spent on another node, and notes
    /// what it is doing there.
    pub(crate) fn add_time(&self, spent: [Duration; 3], activity: Activity) {
        let time = &mut *self.time.lock();
        for (total, spent) in time.total.iter_mut().zip(spent) {
            *total += spent;
        }
        time.activity = activity;
        time.since = None;
    }

    /// The counters that only rise, in the order in which workers report them.
    pub(crate) fn counters(&self) -> [&AtomicU64; 5] {
        [
            &self.records_in,
            &self.records_out,
            &self.ignored,
            &self.late,
            &self.dead,
        ]
    }

    pub(crate) fn activity(&self) -> Activity {
        self.time.lock().activity
    }

    /// Busy, blocked and idle time, up to this moment.
    pub(crate) fn time_spent(&self) -> [Duration; 3] {
        let time = self.time.lock();
        let mut total = time.total;
        if let Some(since) = time.since {
            total[time.activity as usize] += since.elapsed();
        }
        total
    }
}
