//! What a watermark aligner is told, and what it answers. All times are in epoch milliseconds.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// How the alignment treats one source.
#[derive(Clone, Copy, Default)]
pub(crate) struct AlignmentRules {
    /// Whether its watermark stays where it is when its whole group is idle.
    pub(crate) idle_keeps_time: bool,
    /// The bytes that it may be ahead, in all, while the slowest source of its group is slow.
    pub(crate) read_ahead: Option<usize>,
}

/// What a source has sent under one sequence number.
pub(crate) enum SourceEvent {
    /// A batch of a partition, and its size.
    Records { partition: u32, bytes: usize },
    /// The partition has ended, and no longer holds the watermark back.
    Closed { partition: u32 },
    /// These partitions have been silent for the idle timeout.
    Idle(Vec<IdlePartition>),
}

/// A partition that does not hold the watermark back until its next record.
pub(crate) struct IdlePartition {
    pub(crate) partition: u32,
    /// How long the partition has been silent, by the wall clock.
    pub(crate) silent_millis: i64,
}

/// What an `event_time` instance learns about one sequence number.
#[derive(Serialize, Deserialize)]
pub(crate) struct SequenceWatermarks {
    pub(crate) start: SequenceStart,
    /// The source's watermark after the sequence number. It is `None` unless the instance has
    /// reported the newest time of all the records under that number.
    pub(crate) watermark_after: Option<i64>,
}

/// The event time of a source just before one sequence number.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct SequenceStart {
    /// The newest time so far in the partition that the sequence number belongs to.
    pub(crate) newest: i64,
    /// The source's watermark.
    pub(crate) watermark: i64,
}

/// How far a source has come in event time, for a checkpoint.
pub(crate) struct EventTimeSnapshot {
    pub(crate) watermark: i64,
    /// The newest time of each open partition.
    pub(crate) newest: BTreeMap<u32, i64>,
}

/// What the other sources of a group need to know of a source's event time.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct WatermarkProgress {
    /// The lowest watermark among the source's partitions that are not idle.
    pub(super) slowest: Option<i64>,
    /// The highest watermark that an idle partition would have if its event time had gone on with
    /// the wall clock.
    pub(super) extrapolated: Option<i64>,
    /// Whether the slowest partition is silent or trickles, so that it has no backlog to catch up
    /// with.
    pub(super) is_slow: bool,
}

/// Sends a source's progress to the nodes that have other sources of its group. It is called under
/// the aligner's lock, so it must not block.
pub(crate) type ProgressBroadcaster = Box<dyn Fn(WatermarkProgress) + Send>;
