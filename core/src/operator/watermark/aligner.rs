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

use super::partition_times::PartitionTimes;
use crate::base::{END_OF_TIME, NO_TIME};

/// The event-time progress of one group of sources.
#[derive(Default)]
pub(crate) struct WatermarkAligner(Mutex<Vec<SourceState>>);

/// One source's share of a [`WatermarkAligner`].
#[derive(Clone)]
pub(crate) struct SourceProgress {
    aligner: Arc<WatermarkAligner>,
    source: usize,
}

struct SourceState {
    delay: i64,
    watermark: i64,
    /// Until its source has opened, a lane may still gain partitions and holds the others back.
    opened: bool,
    partitions: PartitionTimes,
    sequences: BTreeMap<u64, PendingSequence>,
    next_to_resolve: u64,
    waiting: Vec<Waker>,
    paused_reader: Option<Waker>,
    /// For a source on another node, the latest that it told. For one here, the latest that it has
    /// told the others.
    shared_progress: WatermarkProgress,
    is_remote: bool,
    broadcaster: Option<ProgressBroadcaster>,
}

/// How far a source has come, as far as the sources that it meets need to know.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct WatermarkProgress {
    slowest: Option<i64>,
    extrapolated: Option<i64>,
}

/// Tells the nodes that have other sources of the group.
pub(crate) type ProgressBroadcaster = Box<dyn Fn(WatermarkProgress) + Send>;

/// What a turn is.
pub(crate) enum SourceEvent {
    Records {
        partition: u32,
        bytes: usize,
    },
    Closed {
        partition: u32,
    },
    /// These partitions have been silent for the idle timeout.
    Idle(Vec<IdlePartition>),
}

pub(crate) struct IdlePartition {
    pub(crate) partition: u32,
    pub(crate) silent_millis: i64,
}

/// How far a source has come in event time, for a checkpoint.
pub(crate) struct EventTimeSnapshot {
    pub(crate) watermark: i64,
    /// By partition, its newest time.
    pub(crate) newest: BTreeMap<u32, i64>,
}

struct PendingSequence {
    event: SourceEvent,
    report: Option<i64>,
    before: Option<SequenceStart>,
    watermark_after: Option<i64>,
    /// It is forgotten when it has settled and these have their answers.
    waiters: usize,
}

/// What an `event_time` instance learns about one sequence number.
#[derive(Serialize, Deserialize)]
pub(crate) struct SequenceWatermarks {
    pub(crate) start: SequenceStart,
    /// The watermark after it. `None` unless the instance has reported the whole of it.
    pub(crate) watermark_after: Option<i64>,
}

/// What was known when a turn began.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct SequenceStart {
    /// The newest time in the turn's partition.
    pub(crate) newest: i64,
    pub(crate) watermark: i64,
}

impl WatermarkAligner {
    pub(crate) fn add_source(
        self: &Arc<Self>,
        delay: i64,
        is_remote: bool,
        broadcaster: Option<ProgressBroadcaster>,
    ) -> SourceProgress {
        let mut sources = self.0.lock();
        sources.push(SourceState {
            delay,
            watermark: NO_TIME,
            opened: false,
            partitions: PartitionTimes::default(),
            sequences: BTreeMap::new(),
            next_to_resolve: 0,
            waiting: Vec::new(),
            paused_reader: None,
            shared_progress: WatermarkProgress {
                slowest: Some(NO_TIME),
                extrapolated: None,
            },
            is_remote,
            broadcaster,
        });
        SourceProgress {
            aligner: self.clone(),
            source: sources.len() - 1,
        }
    }
}

impl SourceState {
    /// The lowest watermark among partitions that are not idle.
    fn slowest(&self) -> Option<i64> {
        if self.is_remote {
            return self.shared_progress.slowest;
        }
        let slowest = self
            .partitions
            .slowest_time()
            .map(|newest| newest.saturating_sub(self.delay));
        if self.opened { slowest } else { Some(NO_TIME) }
    }

    /// Where the idle partitions would be if their event time had gone on with the clock.
    fn extrapolated(&self) -> Option<i64> {
        if self.is_remote {
            return self.shared_progress.extrapolated;
        }
        self.partitions
            .extrapolated_time()
            .map(|time| time - self.delay)
    }

    fn broadcast(&mut self) {
        let Some(broadcaster) = &self.broadcaster else {
            return;
        };
        let progress = WatermarkProgress {
            slowest: self.slowest(),
            extrapolated: self.extrapolated(),
        };
        if std::mem::replace(&mut self.shared_progress, progress) != progress {
            broadcaster(progress);
        }
    }
}

fn slowest(sources: &[SourceState]) -> Option<i64> {
    sources.iter().filter_map(SourceState::slowest).min()
}

/// Settles the turns of one lane as far as reports allow.
fn resolve(sources: &mut [SourceState], index: usize) {
    loop {
        let source = &mut sources[index];
        let Some(entry) = source.sequences.get_mut(&source.next_to_resolve) else {
            break;
        };
        let newest = match entry.event {
            SourceEvent::Records { partition, .. } => source.partitions.newest_of(partition),
            _ => NO_TIME,
        };
        entry.before = Some(SequenceStart {
            newest,
            watermark: source.watermark,
        });
        let Some(report) = entry.report else { break };
        match &entry.event {
            SourceEvent::Records { partition, bytes } => {
                source
                    .partitions
                    .advance(*partition, report, source.delay, *bytes)
            }
            SourceEvent::Closed { partition } => source.partitions.remove(*partition),
            SourceEvent::Idle(silent) => {
                for idle in silent {
                    source
                        .partitions
                        .set_idle(idle.partition, idle.silent_millis);
                }
            }
        }
        // A source whose partitions are all idle follows the others, or else the clock.
        let idle = !source.partitions.is_empty();
        let reached = source.slowest().or_else(|| {
            idle.then(|| {
                slowest(sources)
                    .or_else(|| sources.iter().filter_map(SourceState::extrapolated).max())
            })
            .flatten()
        });
        let source = &mut sources[index];
        source.watermark = source.watermark.max(reached.unwrap_or(NO_TIME));
        source
            .sequences
            .entry(source.next_to_resolve)
            .and_modify(|entry| entry.watermark_after = Some(source.watermark));
        source.next_to_resolve += 1;
    }
    sources[index].waiting.drain(..).for_each(Waker::wake);
    sources[index].broadcast();
    release_paused(sources);
}

/// Forgets what the slowest partition has caught up with, and wakes the readers that may now go on.
fn release_paused(sources: &mut [SourceState]) {
    let slowest = slowest(sources).unwrap_or(END_OF_TIME);
    for source in sources {
        source.partitions.catch_up(slowest);
        if let Some(reader) = source
            .paused_reader
            .take_if(|_| !source.partitions.are_all_paused())
        {
            reader.wake();
        }
    }
}

impl SourceProgress {
    fn with<R>(&self, change: impl FnOnce(&mut SourceState) -> R) -> R {
        change(&mut self.aligner.0.lock()[self.source])
    }

    async fn wait<R>(&self, ready: impl Fn(&mut SourceState) -> Option<R>) -> R {
        poll_fn(|cx| {
            self.with(|source| {
                ready(source).map(Poll::Ready).unwrap_or_else(|| {
                    source.waiting.push(cx.waker().clone());
                    Poll::Pending
                })
            })
        })
        .await
    }

    pub(crate) fn add_partition(&self, partition: u32, newest: i64) {
        self.with(|source| source.partitions.add(partition, newest));
    }

    /// The source has named its first partitions.
    pub(crate) fn open(&self, watermark: i64) {
        let mut sources = self.aligner.0.lock();
        sources[self.source].opened = true;
        sources[self.source].watermark = watermark;
        sources[self.source].broadcast();
        release_paused(&mut sources);
    }

    /// The source is on another node, and has come this far.
    pub(crate) fn receive_remote(&self, progress: WatermarkProgress) {
        let mut sources = self.aligner.0.lock();
        sources[self.source].shared_progress = progress;
        release_paused(&mut sources);
    }

    pub(crate) fn announce(&self, sequence: u64, event: SourceEvent) {
        let mut sources = self.aligner.0.lock();
        if let SourceEvent::Closed { partition } = event {
            sources[self.source].partitions.set_closing(partition);
        }
        sources[self.source].sequences.insert(
            sequence,
            PendingSequence {
                event,
                report: None,
                before: None,
                watermark_after: None,
                waiters: 0,
            },
        );
        if sources[self.source].next_to_resolve == sequence {
            resolve(&mut sources, self.source);
        }
    }

    /// Reports a whole turn's newest time at once, if that is given. The answer comes when all
    /// earlier turns are reported.
    pub(crate) fn watermarks(
        &self,
        sequence: u64,
        newest: Option<i64>,
    ) -> impl Future<Output = SequenceWatermarks> + use<> {
        {
            let mut sources = self.aligner.0.lock();
            sources[self.source]
                .sequences
                .entry(sequence)
                .and_modify(|entry| (entry.report, entry.waiters) = (newest, entry.waiters + 1));
            if newest.is_some() {
                resolve(&mut sources, self.source);
            }
        }
        let answer = move |source: &mut SourceState| {
            let entry = source.sequences.get_mut(&sequence)?;
            let watermarks = SequenceWatermarks {
                start: entry.before?,
                watermark_after: match newest {
                    Some(_) => Some(entry.watermark_after?),
                    None => None,
                },
            };
            entry.waiters -= 1;
            if entry.waiters == 0 && entry.watermark_after.is_some() {
                source.sequences.remove(&sequence);
            }
            Some(watermarks)
        };
        let source_progress = self.clone();
        async move { source_progress.wait(answer).await }
    }

    /// Waits until `sequences` turns have settled, and gives the watermark and each partition's
    /// newest time.
    pub(crate) async fn snapshot_after(&self, sequences: u64) -> EventTimeSnapshot {
        self.wait(|source| {
            (source.next_to_resolve >= sequences).then(|| EventTimeSnapshot {
                watermark: source.watermark,
                newest: source.partitions.newest_of_each(),
            })
        })
        .await
    }

    /// The partition with the oldest newest record, among those that are not idle.
    pub(crate) fn slowest(&self) -> Option<u32> {
        self.with(|source| source.partitions.slowest())
    }

    /// The partitions that have run ahead and should not be read for now, in order.
    pub(crate) fn paused(&self) -> Vec<u32> {
        self.with(|source| source.partitions.paused().collect())
    }

    /// Ready unless every partition of the source is paused.
    pub(crate) fn poll_may_read(&self, cx: &Context<'_>) -> Poll<()> {
        self.with(|source| {
            source.paused_reader = source
                .partitions
                .are_all_paused()
                .then(|| cx.waker().clone());
            if source.paused_reader.is_some() {
                Poll::Pending
            } else {
                Poll::Ready(())
            }
        })
    }
}
