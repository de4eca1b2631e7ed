//! Watermark alignment: the event-time progress that a source shares with the instances of its
//! `event_time` operator, and with the sources that it meets in a window or join.
//!
//! A source gives each batch a *sequence number*, and dispatches it to any `event_time` instance.
//! Whether a record is late depends on the newest time before it in its partition, and the batch
//! before it may be on another core. The instances therefore work through an aligner:
//!
//! 1. The source *announces* a sequence number, and says which partition it belongs to.
//! 2. The instance that gets it *reports* the newest event time in it.
//! 3. The aligner *resolves* sequence numbers in order. It answers the instance with the newest
//!    time before that sequence number, and with the watermark after it.
//!
//! A maximum does not depend on the order in which it is taken. So batches are checked for lateness
//! on all cores, and the results are still those of one reader going through the partition.
//!
//! In a cluster each node has an aligner for the sources on it, and receives the progress of the
//! others. That progress may be out of date, which only pauses a source for longer.
//!
//! | File | Holds |
//! |---|---|
//! | `aligner` | The alignment itself: resolving, computing the watermark and pausing partitions |
//! | `partition_times` | The event time of each partition of one source |
//! | `source_progress` | The handle through which a source and its instances use the aligner |
//! | `client` | An instance's way to that handle, which may be on another node |
//! | `messages` | What the aligner is told, and what it answers |

mod aligner;
mod client;
mod messages;
mod partition_times;
mod source_progress;
#[cfg(test)]
mod tests;

pub(crate) use client::WatermarkClient;
pub(crate) use messages::{
    AlignmentRules, EventTimeSnapshot, IdlePartition, ProgressBroadcaster, SequenceStart,
    SequenceWatermarks, SourceEvent, WatermarkProgress,
};
pub(crate) use source_progress::{SourceProgress, WatermarkAligner};
