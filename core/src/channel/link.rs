//! One channel's credits and counters, and the sender's end of it.

use std::sync::{
    Arc,
    atomic::{
        AtomicU32, AtomicU64,
        Ordering::{AcqRel, Acquire, Relaxed},
    },
};

use futures_util::task::AtomicWaker;

use super::{Message, tap::Taps};
use crate::runtime::{Mail, Mailbox};

/// What both ends of a channel, and observers, share.
pub(crate) struct Channel {
    pub(crate) credits: u32,
    in_flight: AtomicU32,
    pub(crate) records: AtomicU64,
    pub(crate) batches: AtomicU64,
    pub(crate) taps: Taps,
    sender: AtomicWaker,
}

impl Channel {
    pub(crate) fn new(credits: u32) -> Self {
        Self {
            credits,
            in_flight: 0.into(),
            records: 0.into(),
            batches: 0.into(),
            taps: Taps::default(),
            sender: AtomicWaker::new(),
        }
    }

    /// Packets that were sent and are not yet fully processed.
    pub(crate) fn depth(&self) -> u32 {
        self.in_flight.load(Acquire)
    }
}

/// The right to have one packet in a channel. Dropping it gives it back to the sender.
pub(crate) struct Credit(Arc<Channel>);

impl Drop for Credit {
    fn drop(&mut self) {
        self.0.in_flight.fetch_sub(1, AcqRel);
        self.0.sender.wake();
    }
}

/// The sender's end of a channel.
pub(crate) struct Link {
    pub(crate) channel: Arc<Channel>,
    pub(crate) mailbox: Mailbox,
    /// The channel's number at the receiver's gate.
    pub(crate) slot: usize,
}

impl Link {
    pub(super) fn free_credits(&self) -> u32 {
        self.channel.credits.saturating_sub(self.channel.depth())
    }

    pub(super) fn wake_on_credit(&self, waker: &std::task::Waker) {
        self.channel.sender.register(waker);
    }

    /// The caller has checked that there is credit, if the message needs any.
    pub(super) fn send(&self, message: Message) {
        let mut credit = None;
        if let Message::Packet(packet) = &message {
            if packet.needs_credit() {
                self.channel.in_flight.fetch_add(1, AcqRel);
                credit = Some(Credit(self.channel.clone()));
            }
            if let Some(batch) = &packet.batch {
                self.channel.records.fetch_add(batch.count(), Relaxed);
                self.channel.batches.fetch_add(1, Relaxed);
                self.channel.taps.offer(batch);
            }
        }
        self.mailbox.post(Mail::Channel { slot: self.slot, message, credit });
    }
}
