//! One channel's credits and counters, and the two ends that spend and return the credits.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{
            AtomicU32, AtomicU64,
            Ordering::{AcqRel, Acquire, Relaxed},
        },
    },
};

use futures_util::task::AtomicWaker;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{ChannelMessage, in_flight::InFlightPermit, tap::Taps};

/// Names a channel in the same way on every node.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct ChannelId {
    /// The edge's number in the plan.
    pub(crate) edge: usize,
    /// The channel's number among those of the edge.
    pub(crate) index: usize,
}

/// What both ends of a channel, and observers, share.
pub(crate) struct Channel {
    pub(crate) credits: u32,
    in_flight: AtomicU32,
    pub(crate) records: AtomicU64,
    pub(crate) batches: AtomicU64,
    /// Those that went to another node.
    pub(crate) bytes: AtomicU64,
    pub(crate) taps: Taps,
    sender: AtomicWaker,
    /// Those of the packets that are on another node, in order.
    remote_permits: Mutex<VecDeque<Option<InFlightPermit>>>,
}

impl Channel {
    pub(crate) fn new(credits: u32) -> Self {
        Self {
            credits,
            in_flight: 0.into(),
            records: 0.into(),
            batches: 0.into(),
            bytes: 0.into(),
            taps: Taps::default(),
            sender: AtomicWaker::new(),
            remote_permits: Mutex::default(),
        }
    }

    /// Packets that were sent and are not yet fully processed.
    pub(crate) fn depth(&self) -> u32 {
        self.in_flight.load(Acquire)
    }

    /// For the copy that a pipeline's leader keeps.
    pub(crate) fn set_depth(&self, depth: u32) {
        self.in_flight.store(depth, Relaxed);
    }

    /// A packet that needs credit is going to another node. A permit cannot go with it, so the
    /// channel keeps that until the credit comes back.
    pub(crate) fn hold_remote_permit(&self, permit: Option<InFlightPermit>) {
        self.remote_permits.lock().push_back(permit);
    }

    /// Another node has processed the oldest packet.
    pub(crate) fn give_remote_credit(&self) {
        self.remote_permits.lock().pop_front();
        self.give_credit();
    }

    fn give_credit(&self) {
        self.in_flight.fetch_sub(1, AcqRel);
        self.sender.wake();
    }
}

/// The right to have one packet in a channel. Dropping it gives it back to the sender.
pub(crate) enum Credit {
    Local(Arc<Channel>, Option<InFlightPermit>),
    Remote(Arc<dyn CreditReturn>),
}

/// The way back for the credits of a channel whose sender is on another node.
pub(crate) trait CreditReturn: Send + Sync {
    fn return_credit(&self);
}

impl Credit {
    /// That of the read which the packet was made from.
    pub(crate) fn take_permit(&mut self) -> Option<InFlightPermit> {
        match self {
            Self::Local(_, permit) => permit.take(),
            Self::Remote(_) => None,
        }
    }
}

impl Drop for Credit {
    fn drop(&mut self) {
        match self {
            Self::Local(channel, _) => channel.give_credit(),
            Self::Remote(sender) => sender.return_credit(),
        }
    }
}

/// Carries a channel's messages to its receiver, in order. It never waits, because credits bound
/// what is under way.
pub(crate) trait ChannelSender: Send {
    /// If the message needs a credit, one has been taken from `channel`. The implementation sees to
    /// it that the credit is given back, and `permit` dropped, once the message is processed.
    fn send(&self, channel: &Arc<Channel>, message: ChannelMessage, permit: Option<InFlightPermit>);

    /// Whether the receiver is in this process.
    fn is_local(&self) -> bool;
}

/// The sender's end of a channel. It spends the credits and keeps the counters.
pub(crate) struct ChannelWriter {
    pub(crate) channel: Arc<Channel>,
    sender: Box<dyn ChannelSender>,
    /// What `sender` says, kept here because balancing asks it of every channel for each batch.
    is_local: bool,
}

impl ChannelWriter {
    pub(crate) fn new(channel: Arc<Channel>, sender: Box<dyn ChannelSender>) -> Self {
        Self {
            channel,
            is_local: sender.is_local(),
            sender,
        }
    }

    pub(super) fn free_credits(&self) -> u32 {
        self.channel.credits.saturating_sub(self.channel.depth())
    }

    pub(super) fn wake_on_credit(&self, waker: &std::task::Waker) {
        self.channel.sender.register(waker);
    }

    /// The caller has checked that there is credit, if the message needs any.
    pub(crate) fn send(&self, message: ChannelMessage, permit: Option<InFlightPermit>) {
        if message.needs_credit() {
            self.channel.in_flight.fetch_add(1, AcqRel);
        }
        if let ChannelMessage::Packet(packet) = &message
            && let Some(batch) = &packet.batch
        {
            self.channel.records.fetch_add(batch.count(), Relaxed);
            self.channel.batches.fetch_add(1, Relaxed);
            self.channel.taps.offer(batch);
        }
        self.sender.send(&self.channel, message, permit);
    }

    pub(crate) fn is_local(&self) -> bool {
        self.is_local
    }
}
