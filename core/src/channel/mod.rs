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

mod credit;
mod in_flight;
mod input_gate;
mod output;
mod router;
mod tap;
mod task_context;

pub(crate) use credit::{Channel, ChannelId, ChannelSender, ChannelWriter, Credit, CreditReturn};
pub(crate) use in_flight::{InFlightLimit, InFlightPermit};
pub(crate) use input_gate::{InputEvent, InputGate};
pub use output::Output;
pub(crate) use output::{BATCH_BYTES, OutputPort};
pub(crate) use router::{EdgeWriter, OutputRouter};
use serde::{Deserialize, Serialize};
pub(crate) use tap::Tap;
pub(crate) use task_context::TaskContext;

use crate::data::AnyBatch;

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

impl ChannelMessage {
    pub(crate) fn needs_credit(&self) -> bool {
        matches!(self, Self::Packet(packet) if packet.needs_credit())
    }
}
