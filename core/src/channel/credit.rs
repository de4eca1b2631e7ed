//! One channel's credits and counters, and the two ends that spend and return the credits.
//!
//! A [`ChannelWriter`] spends a credit by raising the channel's depth. The receiver holds it as a
//! [`Credit`], which returns itself when dropped, so no path through the receiver can leak one.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{
            AtomicU32, AtomicU64,
            Ordering::{AcqRel, Acquire, Relaxed},
        },
    },
    task::Waker,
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

/// The state of a channel that its two ends and observers share.
pub(crate) struct Channel {
    /// The number of packets that the channel may hold.
    pub(crate) credits: u32,
    /// The number of credits that are spent.
    depth: AtomicU32,
    pub(crate) records: AtomicU64,
    pub(crate) batches: AtomicU64,
    /// The bytes that were sent to another node.
    pub(crate) bytes: AtomicU64,
    pub(crate) taps: Taps,
    /// Wakes the sending actor when a credit comes back.
    sender_waker: AtomicWaker,
    /// The permits of the packets that are on another node, oldest first.
    remote_permits: Mutex<VecDeque<Option<InFlightPermit>>>,
}

impl Channel {
    pub(crate) fn new(credits: u32) -> Self {
        Self {
            credits,
            depth: 0.into(),
            records: 0.into(),
            batches: 0.into(),
            bytes: 0.into(),
            taps: Taps::default(),
            sender_waker: AtomicWaker::new(),
            remote_permits: Mutex::default(),
        }
    }

    /// The number of packets that were sent and are not yet fully processed.
    pub(crate) fn depth(&self) -> u32 {
        self.depth.load(Acquire)
    }

    /// Sets the depth that a worker has reported, in the leader's copy of the channel.
    pub(crate) fn set_depth(&self, depth: u32) {
        self.depth.store(depth, Relaxed);
    }

    /// Notes that a packet that needs credit is going to another node. Its permit cannot go with
    /// it, so the channel keeps the permit until the credit comes back.
    pub(crate) fn hold_remote_permit(&self, permit: Option<InFlightPermit>) {
        self.remote_permits.lock().push_back(permit);
    }

    /// Returns the credit of the oldest packet, which another node has processed.
    pub(crate) fn give_remote_credit(&self) {
        self.remote_permits.lock().pop_front();
        self.give_credit();
    }

    fn give_credit(&self) {
        self.depth.fetch_sub(1, AcqRel);
        self.sender_waker.wake();
    }
}

/// The right to have one packet in a channel. Dropping it gives it back to the sender.
pub(crate) enum Credit {
    /// The sender is in this process. The packet's permit travels with the credit.
    Local(Arc<Channel>, Option<InFlightPermit>),
    /// The sender is on another node, and keeps the packet's permit there.
    Remote(Arc<dyn CreditReturn>),
}

/// The way back for the credits of a channel whose sender is on another node.
pub(crate) trait CreditReturn: Send + Sync {
    fn return_credit(&self);
}

impl Credit {
    /// Takes the permit of the source read that the packet was made from.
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
    /// A copy of [`ChannelSender::is_local`], which balancing asks of every channel for each batch.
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

    pub(super) fn wake_on_credit(&self, waker: &Waker) {
        self.channel.sender_waker.register(waker);
    }

    /// Sends a message. The caller has checked that there is credit, if the message needs any.
    pub(crate) fn send(&self, message: ChannelMessage, permit: Option<InFlightPermit>) {
        if message.needs_credit() {
            self.channel.depth.fetch_add(1, AcqRel);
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
