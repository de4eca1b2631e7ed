//! The two ends of a channel between nodes. Batches are encoded and decoded on their actors'
//! threads.
//!
//! A batch is bounded only by an estimate, and one record can be huge. A batch that is too long for
//! a message goes in fragments.
//!
//! # Invariants
//!
//! - Nothing follows a batch that could not be sent. A barrier after it would complete a checkpoint
//!   that has lost those records.

use std::{
    cell::{Cell, RefCell},
    sync::{Arc, atomic::Ordering::Relaxed},
};

use bytes::Bytes;

use super::{
    batch_codec::{decode_batch, encode_batch},
    mesh::Peer,
    protocol::{Payload, WorkerMessage, encoded},
    scheduler::MAX_MESSAGE_BYTES,
};
use crate::{
    base::Result,
    channel::{
        Channel, ChannelId, ChannelMessage, ChannelSender, Credit, CreditReturn, InFlightPermit,
        Packet,
    },
    data::{AnyBatch, BatchDecoder, PartitionIds},
    runtime::{EncodedMail, Mail, Mailbox, Reporter, TaskEvent},
};

/// A longer message is sent in fragments of this size.
const FRAGMENT_BYTES: usize = MAX_MESSAGE_BYTES / 16;

/// Parts a channel's message from its batch.
fn split_off_batch(message: ChannelMessage) -> (Payload, Option<AnyBatch>) {
    match message {
        ChannelMessage::Packet(packet) => {
            let payload = Payload::Packet {
                sequence: packet.sequence,
                watermark: packet.watermark,
            };
            (payload, packet.batch)
        }
        ChannelMessage::Barrier(barrier) => (Payload::Barrier(barrier), None),
        ChannelMessage::Loaded(load) => (Payload::Loaded(load), None),
        ChannelMessage::End => (Payload::End, None),
    }
}

/// The sender's end of a channel to another node.
pub(super) struct RemoteSender {
    id: ChannelId,
    to: Peer,
    partition_ids: Arc<PartitionIds>,
    reporter: Reporter,
    /// The encoded size of the last batch, as a guess for the next.
    expected_bytes: Cell<usize>,
    /// Whether a batch could not be sent.
    has_failed: Cell<bool>,
}

impl RemoteSender {
    pub(super) fn new(
        id: ChannelId,
        to: Peer,
        partition_ids: Arc<PartitionIds>,
        reporter: Reporter,
    ) -> Self {
        Self {
            id,
            to,
            partition_ids,
            reporter,
            expected_bytes: Cell::new(0),
            has_failed: Cell::new(false),
        }
    }

    /// Sends a message, and returns its size in bytes.
    fn transmit(&self, message: ChannelMessage) -> usize {
        if self.has_failed.get() {
            return 0;
        }
        let (payload, batch) = split_off_batch(message);
        let mut bytes = encoded(&WorkerMessage::Channel(self.id, payload));
        let batch_start = bytes.len();

        if let Some(batch) = batch {
            let expected = self.expected_bytes.get();
            bytes.reserve(expected + expected / 8);
            if let Err(error) = encode_batch(&batch, &self.partition_ids, &mut bytes) {
                self.has_failed.set(true);
                let error = error.at("a batch cannot go to another node");
                self.reporter.report(TaskEvent::Failed(error.into()));
                return 0;
            }
            self.expected_bytes.set(bytes.len().min(FRAGMENT_BYTES));
        }

        let size = bytes.len();
        if size > FRAGMENT_BYTES {
            self.send_fragments(&bytes[batch_start..]);
            bytes = bytes[..batch_start].to_vec();
        }
        self.to.connection().send(bytes);
        size
    }

    fn send_fragments(&self, batch: &[u8]) {
        let header = encoded(&WorkerMessage::Fragment(self.id));
        for fragment in batch.chunks(FRAGMENT_BYTES) {
            self.to.connection().send([&header, fragment].concat());
        }
    }
}

impl ChannelSender for RemoteSender {
    fn send(
        &self,
        channel: &Arc<Channel>,
        message: ChannelMessage,
        permit: Option<InFlightPermit>,
    ) {
        if message.needs_credit() {
            channel.hold_remote_permit(permit);
        }
        let bytes = self.transmit(message);
        channel.bytes.fetch_add(bytes as u64, Relaxed);
    }

    fn is_local(&self) -> bool {
        false
    }
}

/// Gives a channel's credits back to its sender on another node.
struct RemoteCredit {
    channel: ChannelId,
    sender: Peer,
}

impl CreditReturn for RemoteCredit {
    fn return_credit(&self) {
        WorkerMessage::Credit(self.channel).send(self.sender.connection());
    }
}

/// The receiver's end of a channel from another node.
pub(super) struct RemoteReceiver {
    remote_credit: Arc<RemoteCredit>,
    mailbox: Mailbox,
    /// The channel's number at the receiver's input gate.
    slot: usize,
    decoder: BatchDecoder,
    /// The fragments that have come of the next batch.
    fragments: RefCell<Vec<u8>>,
}

impl RemoteReceiver {
    pub(super) fn new(
        id: ChannelId,
        from: Peer,
        mailbox: Mailbox,
        slot: usize,
        decoder: BatchDecoder,
    ) -> Self {
        Self {
            remote_credit: Arc::new(RemoteCredit {
                channel: id,
                sender: from,
            }),
            mailbox,
            slot,
            decoder,
            fragments: RefCell::default(),
        }
    }

    pub(super) fn add_fragment(&self, fragment: &[u8]) {
        self.fragments.borrow_mut().extend_from_slice(fragment);
    }

    /// Posts a message to the receiving actor. If `batch` is empty, the fragments that came before
    /// are the message's batch.
    pub(super) fn deliver(&self, payload: Payload, batch: Bytes, partition_ids: Arc<PartitionIds>) {
        let batch = if batch.is_empty() {
            self.fragments.take().into()
        } else {
            batch
        };
        self.mailbox.post(Mail::Encoded(Box::new(EncodedMessage {
            payload,
            batch,
            remote_credit: self.remote_credit.clone(),
            slot: self.slot,
            decoder: self.decoder,
            partition_ids,
        })));
    }
}

/// A message from another node, not yet decoded.
struct EncodedMessage {
    payload: Payload,
    batch: Bytes,
    remote_credit: Arc<RemoteCredit>,
    slot: usize,
    decoder: BatchDecoder,
    partition_ids: Arc<PartitionIds>,
}

impl EncodedMail for EncodedMessage {
    fn decode(self: Box<Self>) -> Result<Mail> {
        let message = match self.payload {
            Payload::Packet {
                sequence,
                watermark,
            } => {
                let batch = if self.batch.is_empty() {
                    None
                } else {
                    Some(decode_batch(
                        &self.batch,
                        self.decoder,
                        &self.partition_ids,
                    )?)
                };
                ChannelMessage::Packet(Packet {
                    batch,
                    sequence,
                    watermark,
                })
            }
            Payload::Barrier(barrier) => ChannelMessage::Barrier(barrier),
            Payload::Loaded(load) => ChannelMessage::Loaded(load),
            Payload::End => ChannelMessage::End,
        };
        let remote_credit = self.remote_credit;
        let credit = message
            .needs_credit()
            .then(|| Credit::Remote(remote_credit));
        Ok(Mail::Channel {
            slot: self.slot,
            message,
            credit,
        })
    }
}
