//! The two ends of a channel between nodes. Batches are encoded and decoded on their actors'
//! threads.
//!
//! A batch is a [`BatchHeader`], its stamps, and its records. A stamp is three numbers, each given
//! as a variable-length difference from the stamp before, which is mostly one byte. Each node
//! numbers places itself, so a batch names its own.
//!
//! A batch is bounded only by an estimate, and one record can be huge. One that is too long for a
//! message goes in fragments.

use std::{
    cell::{Cell, RefCell},
    sync::{Arc, atomic::Ordering::Relaxed},
};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{
    mesh::Peer,
    protocol::{Payload, WorkerMessage, encoded, malformed},
    scheduler::MAX_MESSAGE,
};
use crate::{
    base::{Error, Result, catch_panic},
    channel::{
        Channel, ChannelId, ChannelMessage, ChannelSender, Credit, CreditReturn, InFlightPermit,
        Packet,
    },
    data::{AnyBatch, BatchDecoder, MAX_PARTITION_IDS, PartitionIds, PartitionName, Stamp},
    runtime::{EncodedMail, Mail, Mailbox, Reporter, TaskEvent},
};

/// A longer message is sent in fragments of this size.
const FRAGMENT_BYTES: usize = MAX_MESSAGE / 16;

#[derive(Serialize, Deserialize)]
struct BatchHeader {
    stamps: usize,
    packed: Option<u64>,
    /// The sender's number for each, its source and its partition.
    partition_ids: Vec<(u32, PartitionName)>,
}

fn pack(batch: &AnyBatch, partition_ids: &PartitionIds, out: &mut Vec<u8>) -> Result {
    let mut used = Vec::new();
    for (partition_id, _) in batch.stamps().iter().filter_map(|stamp| stamp.origin()) {
        if used.last() != Some(&partition_id) {
            used.push(partition_id);
        }
    }
    used.sort_unstable();
    used.dedup();
    let partition_ids = used
        .into_iter()
        .filter_map(|partition_id| Some((partition_id, partition_ids.name(partition_id)?)))
        .collect();
    out.extend(encoded(&BatchHeader {
        stamps: batch.stamps().len(),
        packed: batch.is_packed().then(|| batch.count()),
        partition_ids,
    }));
    let mut before = [0_i64; 3];
    for words in batch.stamps().iter().map(|stamp| stamp.to_words()) {
        for (word, before) in words.into_iter().zip(&mut before) {
            let step = word.wrapping_sub(std::mem::replace(before, word));
            let mut rest = (step << 1 ^ step >> 63) as u64;
            while rest >= 0x80 {
                out.push(rest as u8 | 0x80);
                rest >>= 7;
            }
            out.push(rest as u8);
        }
    }
    batch.encode(out)
}

fn take_step(bytes: &mut &[u8]) -> Option<i64> {
    let mut number = 0_u64;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some((number >> 1) as i64 ^ -((number & 1) as i64));
        }
    }
    None
}

fn unpack(mut bytes: &[u8], decoder: BatchDecoder, own: &PartitionIds) -> Result<AnyBatch> {
    let BatchHeader {
        stamps: count,
        packed,
        partition_ids,
    } = rmp_serde::from_read(&mut bytes).map_err(malformed)?;
    let partition_ids: Vec<_> = partition_ids
        .iter()
        .map(|(theirs, name)| (*theirs, own.id_of(&name.source, &name.partition)))
        .collect();
    let mut stamps = Vec::with_capacity(count.min(bytes.len()));
    let mut words = [0_i64; 3];
    for _ in 0..count {
        for word in &mut words {
            *word = word.wrapping_add(
                take_step(&mut bytes).ok_or_else(|| malformed("a stamp is cut short"))?,
            );
        }
        let stamp = Stamp::from_words(words);
        let ours = |(theirs, _)| {
            partition_ids
                .binary_search_by_key(&theirs, |pair| pair.0)
                .map_or(MAX_PARTITION_IDS, |at| partition_ids[at].1)
        };
        stamps.push(
            stamp
                .origin()
                .map(ours)
                .map_or(stamp, |partition_id| stamp.in_partition(partition_id)),
        );
    }
    catch_panic(|| decoder(bytes, stamps, packed))
        .flatten()
        .map_err(|cause| {
            Error::permanent(format!(
                "a record from another node cannot be read: {cause}; its type's `Deserialize` must \
             read what its `Serialize` writes"
            ))
        })
}

/// Reads a message from another node and the batch after it, for the fuzzer.
#[cfg(feature = "testkit")]
pub fn read_message<T: crate::data::Data>(bytes: &Bytes) -> Result {
    unpack(
        &WorkerMessage::read(bytes)?.1,
        AnyBatch::decode::<T>,
        &PartitionIds::default(),
    )
    .map(drop)
}

/// The sender's end.
pub(super) struct RemoteSender {
    id: ChannelId,
    to: Peer,
    partition_ids: Arc<PartitionIds>,
    reporter: Reporter,
    /// The size of the last batch, as a guess for the next. `None` once one could not be sent, so
    /// that no barrier follows it.
    expected: Cell<Option<usize>>,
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
            expected: Some(0).into(),
        }
    }

    /// Says how many bytes it sent.
    fn transmit(&self, message: ChannelMessage) -> usize {
        let Some(expected) = self.expected.get() else {
            return 0;
        };
        let (payload, batch) = match message {
            ChannelMessage::Packet(Packet {
                batch,
                sequence,
                watermark,
            }) => (
                Payload::Packet {
                    sequence,
                    watermark,
                },
                batch,
            ),
            ChannelMessage::Barrier(barrier) => (Payload::Barrier(barrier), None),
            ChannelMessage::End => (Payload::End, None),
        };
        let mut bytes = encoded(&WorkerMessage::Channel(self.id, payload));
        let head = bytes.len();
        if let Some(batch) = batch {
            bytes.reserve(expected + expected / 8);
            let packed = pack(&batch, &self.partition_ids, &mut bytes);
            self.expected
                .set(packed.is_ok().then_some(bytes.len().min(FRAGMENT_BYTES)));
            if let Err(error) = packed {
                self.reporter.report(TaskEvent::Failed(
                    error.at("a batch cannot go to another node").into(),
                ));
                return 0;
            }
        }
        let size = bytes.len();
        if size > FRAGMENT_BYTES {
            for fragment in bytes[head..].chunks(FRAGMENT_BYTES) {
                self.to
                    .connection()
                    .send([&encoded(&WorkerMessage::Fragment(self.id)), fragment].concat());
            }
            bytes = bytes[..head].to_vec();
        }
        self.to.connection().send(bytes);
        size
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

/// The receiver's end.
pub(super) struct RemoteReceiver {
    remote_credit: Arc<RemoteCredit>,
    mailbox: Mailbox,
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

    pub(super) fn deliver(&self, payload: Payload, batch: Bytes, partition_ids: Arc<PartitionIds>) {
        let batch = if batch.is_empty() {
            self.fragments.take().into()
        } else {
            batch
        };
        let remote_credit = self.remote_credit.clone();
        let slot = self.slot;
        let decoder = self.decoder;
        self.mailbox.post(Mail::Encoded(Box::new(EncodedMessage {
            payload,
            batch,
            remote_credit,
            slot,
            decoder,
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
                    Some(unpack(&self.batch, self.decoder, &self.partition_ids)?)
                };
                ChannelMessage::Packet(Packet {
                    batch,
                    sequence,
                    watermark,
                })
            }
            Payload::Barrier(barrier) => ChannelMessage::Barrier(barrier),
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

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::data::Batch;

    #[test]
    fn a_batch_keeps_its_records_times_and_origins_and_damage_is_an_error() {
        let theirs = PartitionIds::default();
        let ours = PartitionIds::default();
        ours.id_of("in", "other");
        let read = |file, line| Stamp::read_at(7, theirs.id_of("in", file), line);
        let stamps = vec![
            read("b", 9),
            read("a", 1),
            Stamp::NONE,
            read("b", 10).at(i64::MAX),
            read("b", 11),
        ];
        let records = vec![
            json!({ "a": [1, -2.5] }),
            json!(null),
            json!("é"),
            json!(u64::MAX),
            json!([]),
        ];
        let mut bytes = Vec::new();
        pack(
            &Batch::new(records.clone(), stamps.clone()).into(),
            &theirs,
            &mut bytes,
        )
        .unwrap();

        let got = unpack(&bytes, AnyBatch::decode::<Value>, &ours)
            .unwrap()
            .into_typed::<Value>();
        let origins = |stamps: &[Stamp], partition_ids: &PartitionIds| -> Vec<_> {
            stamps
                .iter()
                .map(|stamp| {
                    (
                        <(i64, i64, i64)>::from(*stamp),
                        partition_ids.position(*stamp),
                    )
                })
                .collect()
        };
        assert_eq!(
            (origins(&got.stamps, &ours), got.records),
            (origins(&stamps, &theirs), records)
        );
        assert!(
            (0..bytes.len())
                .all(|end| unpack(&bytes[..end], AnyBatch::decode::<Value>, &ours).is_err())
        );
    }
}
