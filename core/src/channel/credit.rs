//! One channel's credits and counters, and the sender's end of it.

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

use super::{ChannelMessage, Packet, in_flight::InFlightPermit, tap::Taps};
use crate::{
    distributed::{RemoteCredit, RemoteSender},
    runtime::{Mail, Mailbox},
};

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
    Remote(Arc<RemoteCredit>),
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
            Self::Remote(remote_credit) => remote_credit.send(),
        }
    }
}

/// The sender's end of a channel.
pub(crate) struct ChannelWriter {
    pub(crate) channel: Arc<Channel>,
    pub(crate) target: ChannelTarget,
}

/// Its other end.
pub(crate) enum ChannelTarget {
    /// The receiver, and the channel's number at its gate.
    Local(Mailbox, usize),
    Remote(RemoteSender),
}

impl ChannelWriter {
    pub(crate) fn free_credits(&self) -> u32 {
        self.channel.credits.saturating_sub(self.channel.depth())
    }

    pub(crate) fn wake_on_credit(&self, waker: &std::task::Waker) {
        self.channel.sender.register(waker);
    }

    /// The caller has checked that there is credit, if the message needs any.
    pub(crate) fn send(&self, message: ChannelMessage, permit: Option<InFlightPermit>) {
        let needs_credit =
            matches!(&message, ChannelMessage::Packet(packet) if packet.needs_credit());
        if needs_credit {
            self.channel.in_flight.fetch_add(1, AcqRel);
        }
        if let ChannelMessage::Packet(Packet {
            batch: Some(batch), ..
        }) = &message
        {
            self.channel.records.fetch_add(batch.count(), Relaxed);
            self.channel.batches.fetch_add(1, Relaxed);
            self.channel.taps.offer(batch);
        }
        match &self.target {
            ChannelTarget::Local(mailbox, slot) => {
                let credit = needs_credit.then(|| Credit::Local(self.channel.clone(), permit));
                mailbox.post(Mail::Channel {
                    slot: *slot,
                    message,
                    credit,
                });
            }
            ChannelTarget::Remote(sender) => {
                self.channel
                    .remote_permits
                    .lock()
                    .extend(needs_credit.then_some(permit));
                self.channel
                    .bytes
                    .fetch_add(sender.transmit(message) as u64, Relaxed);
            }
        }
    }

    pub(crate) fn is_local(&self) -> bool {
        matches!(self.target, ChannelTarget::Local(..))
    }
}
