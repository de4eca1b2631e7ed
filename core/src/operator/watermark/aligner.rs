//! Where watermarks are aligned, across the partitions of a source and across a group of sources.
//!
//! - [`SourceGroup::resolve_sequences`] applies the reports in the order of their sequence numbers.
//! - [`SourceGroup::aligned_watermark`] gives a source the watermark of its slowest partition.
//! - [`SourceGroup::release_paused_partitions`] lets a partition that ran ahead be read again, once
//!   the slowest partition of the group has caught up. If that partition is slow, pausing would not
//!   help it to, so a source with other work may read further ahead.
//!
//! # Invariants
//!
//! - A source's sequence numbers are resolved in order, each only after its report.
//! - A source's watermark never goes back, and no record behind it is let through.
//! - The partition that is furthest behind is never paused.

use std::{collections::BTreeMap, task::Waker};

use super::{
    messages::{
        AlignmentRules, ProgressBroadcaster, SequenceStart, SequenceWatermarks, SourceEvent,
        WatermarkProgress,
    },
    partition_times::PartitionTimes,
};
use crate::base::{END_OF_TIME, NO_TIME};

/// The event time of the sources that meet in a window or join.
#[derive(Default)]
pub(super) struct SourceGroup {
    pub(super) sources: Vec<SourceState>,
}

/// The event time of one source of a group.
pub(super) struct SourceState {
    /// How many milliseconds a partition's watermark is behind its newest time.
    delay: i64,
    pub(super) rules: AlignmentRules,
    /// See [`WatermarkProgress::is_slow`].
    is_slow: bool,
    is_loading: bool,
    pub(super) watermark: i64,
    /// A source that has not opened may still gain partitions, so it holds the others back.
    is_open: bool,
    pub(super) partitions: PartitionTimes,
    /// The sequence numbers that are unresolved, or whose answer has not been taken.
    pending: BTreeMap<u64, PendingSequence>,
    pub(super) next_to_resolve: u64,
    /// The tasks that wait for a sequence number to be resolved.
    pub(super) wakers: Vec<Waker>,
    /// The source's task, while all its partitions are paused.
    pub(super) paused_reader: Option<Waker>,
    /// For a source on another node, the latest progress received. For a source on this node, the
    /// latest progress sent.
    shared_progress: WatermarkProgress,
    is_remote: bool,
    broadcaster: Option<ProgressBroadcaster>,
}

/// An announced sequence number. It is forgotten once it is resolved and has no waiters.
struct PendingSequence {
    event: SourceEvent,
    /// The newest time under this number, once that is reported.
    reported_newest: Option<i64>,
    /// This is known once all earlier numbers are resolved.
    start: Option<SequenceStart>,
    /// This is known once this number is resolved too.
    watermark_after: Option<i64>,
    /// The number of requests that have not taken their answer.
    waiters: usize,
}

impl SourceGroup {
    /// A source has named its first partitions, and goes on from `watermark`.
    pub(super) fn open(&mut self, index: usize, watermark: i64) {
        let source = &mut self.sources[index];
        source.is_open = true;
        source.watermark = watermark;
        source.broadcast_progress();
        self.release_paused_partitions();
    }

    pub(super) fn receive_remote(&mut self, index: usize, progress: WatermarkProgress) {
        self.sources[index].shared_progress = progress;
        self.release_paused_partitions();
    }

    pub(super) fn set_slow(&mut self, index: usize, is_slow: bool) {
        let source = &mut self.sources[index];
        source.is_slow = is_slow;
        source.broadcast_progress();
        self.release_paused_partitions();
    }

    pub(super) fn set_loading(&mut self, index: usize, is_loading: bool) {
        self.sources[index].is_loading = is_loading;
        self.release_paused_partitions();
    }

    pub(super) fn announce(&mut self, index: usize, sequence: u64, event: SourceEvent) {
        let source = &mut self.sources[index];
        if let SourceEvent::Closed { partition } = event {
            source.partitions.set_closing(partition);
        }

        let pending = PendingSequence {
            event,
            reported_newest: None,
            start: None,
            watermark_after: None,
            waiters: 0,
        };
        source.pending.insert(sequence, pending);
        if source.next_to_resolve == sequence {
            self.resolve_sequences(index);
        }
    }

    /// Registers a request for the watermarks of a sequence number, with its report if it has one.
    pub(super) fn request(&mut self, index: usize, sequence: u64, newest: Option<i64>) {
        if let Some(pending) = self.sources[index].pending.get_mut(&sequence) {
            pending.reported_newest = newest;
            pending.waiters += 1;
        }
        if newest.is_some() {
            self.resolve_sequences(index);
        }
    }

    /// Resolves a source's sequence numbers in order, up to the first that has no report.
    fn resolve_sequences(&mut self, index: usize) {
        while self.sources[index].apply_next_report() {
            let aligned = self.aligned_watermark(index);
            self.sources[index].finish_sequence(aligned.unwrap_or(NO_TIME));
        }

        let source = &mut self.sources[index];
        for waker in source.wakers.drain(..) {
            waker.wake();
        }
        source.broadcast_progress();
        self.release_paused_partitions();
    }

    /// The watermark that a source may advance to: that of its slowest partition.
    ///
    /// A source whose partitions are all idle follows the slowest source of the group. If the whole
    /// group is idle, it follows the wall clock, unless it is to keep its time. A source with no
    /// partitions stays where it is.
    fn aligned_watermark(&self, index: usize) -> Option<i64> {
        let source = &self.sources[index];
        if let Some(watermark) = source.slowest_watermark() {
            return Some(watermark);
        }
        if source.partitions.is_empty() {
            return None;
        }
        match self.slowest_watermark() {
            None if !source.rules.idle_keeps_time => self.extrapolated_watermark(),
            slowest => slowest,
        }
    }

    /// Stops counting the batches that the slowest partition of the group has caught up with, and
    /// wakes the sources that have a partition to read again.
    fn release_paused_partitions(&mut self) {
        let slowest = self.slowest_watermark().unwrap_or(END_OF_TIME);
        let waits_for_slow_input = self
            .sources
            .iter()
            .any(|source| source.is_slow() && source.slowest_watermark() == Some(slowest));
        for source in &mut self.sources {
            source.partitions.catch_up(slowest);
            source.partitions.allowance = match source.rules.read_ahead {
                _ if source.is_loading => usize::MAX,
                Some(bytes) if waits_for_slow_input => bytes,
                _ => 0,
            };
            if !source.partitions.are_all_paused()
                && let Some(reader) = source.paused_reader.take()
            {
                reader.wake();
            }
        }
    }

    fn slowest_watermark(&self) -> Option<i64> {
        let sources = self.sources.iter();
        sources.filter_map(SourceState::slowest_watermark).min()
    }

    fn extrapolated_watermark(&self) -> Option<i64> {
        let sources = self.sources.iter();
        sources
            .filter_map(SourceState::extrapolated_watermark)
            .max()
    }
}

impl SourceState {
    pub(super) fn new(
        delay: i64,
        is_remote: bool,
        broadcaster: Option<ProgressBroadcaster>,
    ) -> Self {
        Self {
            delay,
            rules: AlignmentRules::default(),
            is_slow: false,
            is_loading: false,
            watermark: NO_TIME,
            is_open: false,
            partitions: PartitionTimes::default(),
            pending: BTreeMap::new(),
            next_to_resolve: 0,
            wakers: Vec::new(),
            paused_reader: None,
            shared_progress: WatermarkProgress {
                slowest: Some(NO_TIME),
                extrapolated: None,
                is_slow: false,
            },
            is_remote,
            broadcaster,
        }
    }

    /// Notes the start of the next sequence number, and applies its event to the partitions.
    /// Returns false if that number is not yet announced, or not yet reported.
    fn apply_next_report(&mut self) -> bool {
        let Some(pending) = self.pending.get_mut(&self.next_to_resolve) else {
            return false;
        };
        let newest_before = match pending.event {
            SourceEvent::Records { partition, .. } => self.partitions.newest_of(partition),
            SourceEvent::Closed { .. } | SourceEvent::Idle(_) => NO_TIME,
        };
        pending.start = Some(SequenceStart {
            newest: newest_before,
            watermark: self.watermark,
        });

        let Some(newest) = pending.reported_newest else {
            return false;
        };
        match &pending.event {
            SourceEvent::Records { partition, bytes } => {
                self.partitions
                    .advance(*partition, newest, self.delay, *bytes);
            }
            SourceEvent::Closed { partition } => self.partitions.remove(*partition),
            SourceEvent::Idle(partitions) => {
                for idle in partitions {
                    self.partitions.set_idle(idle.partition, idle.silent_millis);
                }
            }
        }
        true
    }

    /// Ends the sequence number whose report was just applied, and advances the watermark.
    fn finish_sequence(&mut self, aligned_watermark: i64) {
        self.watermark = self.watermark.max(aligned_watermark);
        if let Some(pending) = self.pending.get_mut(&self.next_to_resolve) {
            pending.watermark_after = Some(self.watermark);
        }
        self.next_to_resolve += 1;
    }

    /// Takes the answer to one request, if it is ready. A request that came without a report does
    /// not wait for the watermark after its sequence number.
    pub(super) fn take_answer(
        &mut self,
        sequence: u64,
        has_reported: bool,
    ) -> Option<SequenceWatermarks> {
        let pending = self.pending.get_mut(&sequence)?;
        let start = pending.start?;
        let watermark_after = if has_reported {
            Some(pending.watermark_after?)
        } else {
            None
        };

        pending.waiters -= 1;
        if pending.waiters == 0 && pending.watermark_after.is_some() {
            self.pending.remove(&sequence);
        }
        Some(SequenceWatermarks {
            start,
            watermark_after,
        })
    }

    /// The lowest watermark among the partitions that are not idle.
    fn slowest_watermark(&self) -> Option<i64> {
        if self.is_remote {
            return self.shared_progress.slowest;
        }
        if !self.is_open {
            return Some(NO_TIME);
        }
        let newest = self.partitions.slowest_time()?;
        Some(newest.saturating_sub(self.delay))
    }

    /// The highest watermark that an idle partition would have if its event time had gone on with
    /// the wall clock.
    fn extrapolated_watermark(&self) -> Option<i64> {
        if self.is_remote {
            return self.shared_progress.extrapolated;
        }
        Some(self.partitions.extrapolated_time()? - self.delay)
    }

    fn is_slow(&self) -> bool {
        if self.is_remote {
            self.shared_progress.is_slow
        } else {
            self.is_slow
        }
    }

    /// Sends the source's progress to the other nodes, if it has changed.
    fn broadcast_progress(&mut self) {
        let Some(broadcaster) = &self.broadcaster else {
            return;
        };
        let progress = WatermarkProgress {
            slowest: self.slowest_watermark(),
            extrapolated: self.extrapolated_watermark(),
            is_slow: self.is_slow,
        };
        if progress != self.shared_progress {
            self.shared_progress = progress;
            broadcaster(progress);
        }
    }
}
