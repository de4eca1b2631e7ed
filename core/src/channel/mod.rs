//! The channels between actors.
//!
//! # Invariants
//!
//! - A channel holds at most its credits' worth of packets. A sender without credit waits.
//! - Messages on a channel arrive in the order sent, so a barrier or watermark never overtakes a
//!   record.
//! - Barriers, bare watermarks and the end of input need no credit, and cannot pile up: there is
//!   one barrier at a time, and a bare watermark replaces the one queued just before it.
//!
//! # Turns
//!
//! A single sender that feeds several instances deals its batches out in numbered *turns*.
//! Stateless steps pass the numbers on, and the first receiver that regroups records takes the
//! turns in order. So work is spread over all cores, and each key and each sink still sees a
//! source's records in the source's order.

mod gate;
mod in_flight;
mod link;
mod outlet;
mod output;
mod tap;

pub(crate) use gate::{InputEvent, InputGate};
pub(crate) use in_flight::{InFlightLimit, InFlightPermit};
pub(crate) use link::{Channel, ChannelTarget, ChannelWriter, Credit};
pub(crate) use outlet::{EdgeWriter, OutputRouter};
pub use output::Output;
pub(crate) use output::{BATCH_BYTES, OutputPort};
pub use tap::RecordSample;
pub(crate) use tap::Tap;

use serde::{Deserialize, Serialize};

use crate::batch::AnyBatch;

/// A batch's place in the order of its dealer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sequence {
    /// Counts from zero in each deployment, with no gaps.
    pub number: u64,
    /// Whether nothing more belongs to this turn.
    pub last: bool,
}

/// Divides a stream into what a checkpoint covers and what comes after.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Barrier {
    /// The checkpoint's number.
    pub id: u64,
    /// Whether the pipeline ends here, finished or stopped.
    pub last: bool,
}

pub(crate) struct Packet {
    pub(crate) batch: Option<AnyBatch>,
    pub(crate) sequence: Option<Sequence>,
    /// Holds once the batch is processed.
    pub(crate) watermark: i64,
}

impl Packet {
    pub(crate) fn needs_credit(&self) -> bool {
        self.batch.is_some() || self.sequence.is_some()
    }
}

pub(crate) enum ChannelMessage {
    Packet(Packet),
    Barrier(Barrier),
    /// No more records will come. Barriers still do.
    End,
}
