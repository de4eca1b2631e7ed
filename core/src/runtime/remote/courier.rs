//! The two ends of a channel between nodes. Batches are encoded and decoded on their actors'
//! threads.
//!
//! A batch is a [`Heading`], its stamps, and its records. A stamp is three numbers, each given as a
//! variable-length difference from the stamp before, which is mostly one byte. Each node numbers
//! places itself, so a batch names its own.
//!
//! A batch is bounded only by an estimate, and one record can be huge. One that is too long for a
//! message goes in fragments.

use std::{
    cell::{Cell, RefCell},
    sync::Arc,
};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{
    MAX_MESSAGE, Party,
    protocol::{Cargo, ChannelId, Message as Wire, encoded, malformed},
};
use crate::{
    Error, Result,
    batch::{AnyBatch, Decoder, PLACES, Stamp},
    channel::{Credit, Message, Packet},
    dead_letter::Places,
    runtime::{Event, Mail, Mailbox, catch_panic, cell::Reporter},
};

/// A longer message is sent in fragments of this size.
const FRAGMENT_BYTES: usize = MAX_MESSAGE / 16;

#[derive(Serialize, Deserialize)]
struct Heading {
    stamps: usize,
    packed: Option<u64>,
    /// The sender's number for each, its source and its partition.
    places: Vec<(u32, (String, String))>,
}

fn pack(batch: &AnyBatch, places: &Places, out: &mut Vec<u8>) -> Result {
    let mut used = Vec::new();
    for (place, _) in batch.stamps().iter().filter_map(|stamp| stamp.origin()) {
        if used.last() != Some(&place) {
            used.push(place);
        }
    }
    used.sort_unstable();
    used.dedup();
    let places = used
        .into_iter()
        .filter_map(|place| Some((place, places.name(place)?)))
        .collect();
    out.extend(encoded(&Heading {
        stamps: batch.stamps().len(),
        packed: batch.is_packed().then(|| batch.count()),
        places,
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

fn unpack(mut bytes: &[u8], decoder: Decoder, own: &Places) -> Result<AnyBatch> {
    let Heading {
        stamps: count,
        packed,
        places,
    } = rmp_serde::from_read(&mut bytes).map_err(malformed)?;
    let places: Vec<_> = places
        .iter()
        .map(|(theirs, (source, file))| (*theirs, own.number(source, file)))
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
            places
                .binary_search_by_key(&theirs, |pair| pair.0)
                .map_or(PLACES, |at| places[at].1)
        };
        stamps.push(
            stamp
                .origin()
                .map(ours)
                .map_or(stamp, |place| stamp.in_place(place)),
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
pub fn read_message<T: crate::Data>(bytes: &Bytes) -> Result {
    unpack(
        &Wire::read(bytes)?.1,
        AnyBatch::decode::<T>,
        &Places::default(),
    )
    .map(drop)
}

/// The sender's end.
pub(crate) struct Courier {
    id: ChannelId,
    to: Party,
    places: Arc<Places>,
    reporter: Reporter,
    /// The size of the last batch, as a guess for the next. `None` once one could not be sent, so
    /// that no barrier follows it.
    expected: Cell<Option<usize>>,
}

impl Courier {
    pub(in crate::runtime) fn new(
        id: ChannelId,
        to: Party,
        places: Arc<Places>,
        reporter: Reporter,
    ) -> Self {
        Self {
            id,
            to,
            places,
            reporter,
            expected: Some(0).into(),
        }
    }

    /// Says how many bytes it sent.
    pub(crate) fn carry(&self, message: Message) -> usize {
        let Some(expected) = self.expected.get() else {
            return 0;
        };
        let (cargo, batch) = match message {
            Message::Packet(Packet {
                batch,
                turn,
                watermark,
            }) => (Cargo::Packet { turn, watermark }, batch),
            Message::Barrier(barrier) => (Cargo::Barrier(barrier), None),
            Message::End => (Cargo::End, None),
        };
        let mut bytes = encoded(&Wire::Channel(self.id, cargo));
        let head = bytes.len();
        if let Some(batch) = batch {
            bytes.reserve(expected + expected / 8);
            let packed = pack(&batch, &self.places, &mut bytes);
            self.expected
                .set(packed.is_ok().then_some(bytes.len().min(FRAGMENT_BYTES)));
            if let Err(error) = packed {
                self.reporter.report(Event::Failed(
                    error.at("a batch cannot go to another node").into(),
                ));
                return 0;
            }
        }
        let size = bytes.len();
        if size > FRAGMENT_BYTES {
            for fragment in bytes[head..].chunks(FRAGMENT_BYTES) {
                self.to
                    .line()
                    .send([&encoded(&Wire::Fragment(self.id)), fragment].concat());
            }
            bytes = bytes[..head].to_vec();
        }
        self.to.line().send(bytes);
        size
    }
}

/// Gives a credit back to a sender on another node.
pub(crate) struct Receipt(ChannelId, Party);

impl Receipt {
    pub(crate) fn send(&self) {
        Wire::Credit(self.0).send(self.1.line());
    }
}

/// The receiver's end.
pub(crate) struct Dock {
    receipt: Arc<Receipt>,
    mailbox: Mailbox,
    slot: usize,
    decoder: Decoder,
    /// The fragments that have come of the next batch.
    fragments: RefCell<Vec<u8>>,
}

impl Dock {
    pub(in crate::runtime) fn new(
        id: ChannelId,
        from: Party,
        mailbox: Mailbox,
        slot: usize,
        decoder: Decoder,
    ) -> Self {
        Self {
            receipt: Arc::new(Receipt(id, from)),
            mailbox,
            slot,
            decoder,
            fragments: RefCell::default(),
        }
    }

    pub(super) fn add_fragment(&self, fragment: &[u8]) {
        self.fragments.borrow_mut().extend_from_slice(fragment);
    }

    pub(super) fn land(&self, cargo: Cargo, batch: Bytes, places: Arc<Places>) {
        let batch = if batch.is_empty() {
            self.fragments.take().into()
        } else {
            batch
        };
        let receipt = self.receipt.clone();
        let slot = self.slot;
        let decoder = self.decoder;
        self.mailbox.post(Mail::Sealed(Box::new(Sealed {
            cargo,
            batch,
            receipt,
            slot,
            decoder,
            places,
        })));
    }
}

/// A message from another node, not yet decoded.
pub(crate) struct Sealed {
    cargo: Cargo,
    batch: Bytes,
    receipt: Arc<Receipt>,
    slot: usize,
    decoder: Decoder,
    places: Arc<Places>,
}

impl Sealed {
    pub(in crate::runtime) fn open(self) -> Result<Mail> {
        let (message, needs_credit) = match self.cargo {
            Cargo::Packet { turn, watermark } => {
                let batch = (!self.batch.is_empty())
                    .then(|| unpack(&self.batch, self.decoder, &self.places))
                    .transpose()?;
                let packet = Packet {
                    batch,
                    turn,
                    watermark,
                };
                let needs_credit = packet.needs_credit();
                (Message::Packet(packet), needs_credit)
            }
            Cargo::Barrier(barrier) => (Message::Barrier(barrier), false),
            Cargo::End => (Message::End, false),
        };
        Ok(Mail::Channel {
            slot: self.slot,
            message,
            credit: needs_credit.then(|| Credit::Remote(self.receipt)),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::batch::Batch;

    #[test]
    fn a_batch_keeps_its_records_times_and_origins_and_damage_is_an_error() {
        let theirs = Places::default();
        let ours = Places::default();
        ours.number("in", "other");
        let read = |file, line| Stamp::read_at(7, theirs.number("in", file), line);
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
        let told = |stamps: &[Stamp], places: &Places| -> Vec<_> {
            stamps
                .iter()
                .map(|stamp| (<(i64, i64, i64)>::from(*stamp), places.position(*stamp)))
                .collect()
        };
        assert_eq!(
            (told(&got.stamps, &ours), got.records),
            (told(&stamps, &theirs), records)
        );
        assert!(
            (0..bytes.len())
                .all(|end| unpack(&bytes[..end], AnyBatch::decode::<Value>, &ours).is_err())
        );
    }
}
