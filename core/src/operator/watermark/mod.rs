//! The event-time progress that a source shares with the instances of its `event_time` operator.

mod aligner;
mod client;
mod partition_times;

pub(crate) use aligner::{
    EventTimeSnapshot, IdlePartition, ProgressBroadcaster, SequenceStart, SequenceWatermarks,
    SourceEvent, SourceProgress, WatermarkAligner, WatermarkProgress,
};
pub(crate) use client::WatermarkClient;
