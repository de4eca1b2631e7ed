//! How far each partition has come in event time, shared by the sources that meet in a window or
//! join.
//!
//! A source announces each turn it deals out. Whichever `event_time` instance gets the turn reports
//! the newest time in it, and learns the newest time before it. A maximum does not depend on the
//! order in which it is taken, so turns are judged on all cores and the verdicts are still those of
//! one reader going through the partition.
//!
//! In a cluster each node has a timeline for the sources on it, and hears how far the others have
//! come. What it has heard may be old, which only pauses a source for longer.
//!
//! # Invariants
//!
//! - A source's turns settle in order, each only after its report.
//! - A source's watermark never goes back, and no record behind it is let through.
//! - The partition that is furthest behind is never paused.

use std::{
    collections::BTreeMap,
    future::poll_fn,
    sync::Arc,
    task::{Context, Poll, Waker},
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{END_OF_TIME, NO_TIME, partitions::Partitions};

/// The event-time progress of one group of sources.
#[derive(Default)]
pub(crate) struct Timeline(Mutex<Vec<Lane>>);

/// One source's share of a [`Timeline`].
#[derive(Clone)]
pub(crate) struct Ledger {
    timeline: Arc<Timeline>,
    lane: usize,
}

struct Lane {
    delay: i64,
    watermark: i64,
    /// Until its source has opened, a lane may still gain partitions and holds the others back.
    opened: bool,
    partitions: Partitions,
    turns: BTreeMap<u64, Entry>,
    next_to_settle: u64,
    waiting: Vec<Waker>,
    paused_reader: Option<Waker>,
    /// For a source on another node, the latest that it told. For one here, the latest that it has
    /// told the others.
    told: Reach,
    is_foreign: bool,
    herald: Option<Herald>,
}

/// How far a source has come, as far as the sources that it meets need to know.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Reach {
    slowest: Option<i64>,
    extrapolated: Option<i64>,
}

/// Tells the nodes that have other sources of the group.
pub(crate) type Herald = Box<dyn Fn(Reach) + Send>;

/// What a turn is.
pub(crate) enum Happening {
    Records {
        partition: u32,
        bytes: usize,
    },
    Closed {
        partition: u32,
    },
    /// These partitions have been silent for so many milliseconds.
    Idle(Vec<(u32, i64)>),
}

struct Entry {
    happening: Happening,
    report: Option<i64>,
    before: Option<Before>,
    watermark_after: Option<i64>,
    /// It is forgotten when it has settled and these have their answers.
    askers: usize,
}

/// What was known when a turn began, and the watermark after it if the asker reported it.
pub(crate) type Ruling = (Before, Option<i64>);

/// What was known when a turn began.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Before {
    /// The newest time in the turn's partition.
    pub(crate) newest: i64,
    pub(crate) watermark: i64,
}

impl Timeline {
    pub(crate) fn add_source(
        self: &Arc<Self>,
        delay: i64,
        is_foreign: bool,
        herald: Option<Herald>,
    ) -> Ledger {
        let mut lanes = self.0.lock();
        lanes.push(Lane {
            delay,
            watermark: NO_TIME,
            opened: false,
            partitions: Partitions::default(),
            turns: BTreeMap::new(),
            next_to_settle: 0,
            waiting: Vec::new(),
            paused_reader: None,
            told: Reach {
                slowest: Some(NO_TIME),
                extrapolated: None,
            },
            is_foreign,
            herald,
        });
        Ledger {
            timeline: self.clone(),
            lane: lanes.len() - 1,
        }
    }
}

impl Lane {
    /// The lowest watermark among partitions that are not idle.
    fn slowest(&self) -> Option<i64> {
        if self.is_foreign {
            return self.told.slowest;
        }
        let slowest = self
            .partitions
            .slowest_time()
            .map(|newest| newest.saturating_sub(self.delay));
        if self.opened { slowest } else { Some(NO_TIME) }
    }

    /// Where the idle partitions would be if their event time had gone on with the clock.
    fn extrapolated(&self) -> Option<i64> {
        if self.is_foreign {
            return self.told.extrapolated;
        }
        self.partitions
            .extrapolated_time()
            .map(|time| time - self.delay)
    }

    fn tell(&mut self) {
        let Some(herald) = &self.herald else { return };
        let reach = Reach {
            slowest: self.slowest(),
            extrapolated: self.extrapolated(),
        };
        if std::mem::replace(&mut self.told, reach) != reach {
            herald(reach);
        }
    }
}

fn slowest(lanes: &[Lane]) -> Option<i64> {
    lanes.iter().filter_map(Lane::slowest).min()
}

/// Settles the turns of one lane as far as reports allow.
fn settle(lanes: &mut [Lane], index: usize) {
    loop {
        let lane = &mut lanes[index];
        let Some(entry) = lane.turns.get_mut(&lane.next_to_settle) else {
            break;
        };
        let newest = match entry.happening {
            Happening::Records { partition, .. } => lane.partitions.newest_of(partition),
            _ => NO_TIME,
        };
        entry.before = Some(Before {
            newest,
            watermark: lane.watermark,
        });
        let Some(report) = entry.report else { break };
        match &entry.happening {
            Happening::Records { partition, bytes } => lane
                .partitions
                .advance(*partition, report, lane.delay, *bytes),
            Happening::Closed { partition } => lane.partitions.remove(*partition),
            Happening::Idle(silent) => {
                for (partition, millis) in silent {
                    lane.partitions.set_idle(*partition, *millis);
                }
            }
        }
        // A source whose partitions are all idle follows the others, or else the clock.
        let idle = !lane.partitions.is_empty();
        let reached = lane.slowest().or_else(|| {
            idle.then(|| {
                slowest(lanes).or_else(|| lanes.iter().filter_map(Lane::extrapolated).max())
            })
            .flatten()
        });
        let lane = &mut lanes[index];
        lane.watermark = lane.watermark.max(reached.unwrap_or(NO_TIME));
        lane.turns
            .entry(lane.next_to_settle)
            .and_modify(|entry| entry.watermark_after = Some(lane.watermark));
        lane.next_to_settle += 1;
    }
    lanes[index].waiting.drain(..).for_each(Waker::wake);
    lanes[index].tell();
    release_paused(lanes);
}

/// Forgets what the slowest partition has caught up with, and wakes the readers that may now go on.
fn release_paused(lanes: &mut [Lane]) {
    let slowest = slowest(lanes).unwrap_or(END_OF_TIME);
    for lane in lanes {
        lane.partitions.catch_up(slowest);
        if let Some(reader) = lane
            .paused_reader
            .take_if(|_| !lane.partitions.are_all_paused())
        {
            reader.wake();
        }
    }
}

impl Ledger {
    fn with<R>(&self, change: impl FnOnce(&mut Lane) -> R) -> R {
        change(&mut self.timeline.0.lock()[self.lane])
    }

    async fn wait<R>(&self, ready: impl Fn(&mut Lane) -> Option<R>) -> R {
        poll_fn(|cx| {
            self.with(|lane| {
                ready(lane).map(Poll::Ready).unwrap_or_else(|| {
                    lane.waiting.push(cx.waker().clone());
                    Poll::Pending
                })
            })
        })
        .await
    }

    pub(crate) fn add_partition(&self, partition: u32, newest: i64) {
        self.with(|lane| lane.partitions.add(partition, newest));
    }

    /// The source has named its first partitions.
    pub(crate) fn open(&self, watermark: i64) {
        let mut lanes = self.timeline.0.lock();
        lanes[self.lane].opened = true;
        lanes[self.lane].watermark = watermark;
        lanes[self.lane].tell();
        release_paused(&mut lanes);
    }

    /// The source is on another node, and has come this far.
    pub(crate) fn hear(&self, reach: Reach) {
        let mut lanes = self.timeline.0.lock();
        lanes[self.lane].told = reach;
        release_paused(&mut lanes);
    }

    pub(crate) fn announce(&self, turn: u64, happening: Happening) {
        let mut lanes = self.timeline.0.lock();
        if let Happening::Closed { partition } = happening {
            lanes[self.lane].partitions.set_closing(partition);
        }
        lanes[self.lane].turns.insert(
            turn,
            Entry {
                happening,
                report: None,
                before: None,
                watermark_after: None,
                askers: 0,
            },
        );
        if lanes[self.lane].next_to_settle == turn {
            settle(&mut lanes, self.lane);
        }
    }

    /// Reports a whole turn's newest time at once, if that is given. The answer comes when all
    /// earlier turns are reported.
    pub(crate) fn ask(
        &self,
        turn: u64,
        newest: Option<i64>,
    ) -> impl Future<Output = Ruling> + use<> {
        {
            let mut lanes = self.timeline.0.lock();
            lanes[self.lane]
                .turns
                .entry(turn)
                .and_modify(|entry| (entry.report, entry.askers) = (newest, entry.askers + 1));
            if newest.is_some() {
                settle(&mut lanes, self.lane);
            }
        }
        let answer = move |lane: &mut Lane| {
            let entry = lane.turns.get_mut(&turn)?;
            let ruling = (
                entry.before?,
                if newest.is_some() {
                    Some(entry.watermark_after?)
                } else {
                    None
                },
            );
            entry.askers -= 1;
            if entry.askers == 0 && entry.watermark_after.is_some() {
                lane.turns.remove(&turn);
            }
            Some(ruling)
        };
        let ledger = self.clone();
        async move { ledger.wait(answer).await }
    }

    /// Waits until `turns` turns have settled, and gives the watermark and each partition's newest
    /// time.
    pub(crate) async fn after(&self, turns: u64) -> (i64, BTreeMap<u32, i64>) {
        self.wait(|lane| {
            (lane.next_to_settle >= turns)
                .then(|| (lane.watermark, lane.partitions.newest_of_each()))
        })
        .await
    }

    /// The partition with the oldest newest record, among those that are not idle.
    pub(crate) fn slowest(&self) -> Option<u32> {
        self.with(|lane| lane.partitions.slowest())
    }

    /// The partitions that have run ahead and should not be read for now, in order.
    pub(crate) fn paused(&self) -> Vec<u32> {
        self.with(|lane| lane.partitions.paused().collect())
    }

    /// Ready unless every partition of the source is paused.
    pub(crate) fn poll_may_read(&self, cx: &Context<'_>) -> Poll<()> {
        self.with(|lane| {
            lane.paused_reader = lane.partitions.are_all_paused().then(|| cx.waker().clone());
            if lane.paused_reader.is_some() {
                Poll::Pending
            } else {
                Poll::Ready(())
            }
        })
    }
}
