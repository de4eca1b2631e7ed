//! The form in which a batch travels between nodes.
//!
//! A batch is a [`BatchHeader`], its stamps, and its records. A stamp is three numbers. Each is
//! written as its difference from the same number of the stamp before, as a zigzag varint, which is
//! mostly one byte.
//!
//! Each node numbers partitions itself. So the header names the partitions of the batch, and the
//! receiver puts its own ids into the stamps.

use serde::{Deserialize, Serialize};

use super::protocol::{encoded, malformed};
use crate::{
    base::{Error, Result, catch_panic},
    data::{AnyBatch, BatchDecoder, MAX_PARTITION_IDS, PartitionIds, PartitionName, Stamp},
};

#[derive(Serialize, Deserialize)]
struct BatchHeader {
    /// The number of stamps that follow.
    stamps: usize,
    /// For a packed batch, the number of records that it stands for.
    packed: Option<u64>,
    /// The sender's id and the name of each partition in the batch, in order of id.
    partitions: Vec<(u32, PartitionName)>,
}

/// One partition's id on the sending node and on this one.
struct IdMapping {
    remote: u32,
    local: u32,
}

/// Appends a batch to `out`.
pub(super) fn encode_batch(
    batch: &AnyBatch,
    partition_ids: &PartitionIds,
    out: &mut Vec<u8>,
) -> Result {
    out.extend(encoded(&BatchHeader {
        stamps: batch.stamps().len(),
        packed: batch.is_packed().then(|| batch.count()),
        partitions: partitions_of(batch.stamps(), partition_ids),
    }));

    let mut previous = [0_i64; 3];
    for stamp in batch.stamps() {
        let words = stamp.to_words();
        for (word, before) in words.into_iter().zip(previous) {
            put_varint(word.wrapping_sub(before), out);
        }
        previous = words;
    }
    batch.encode(out)
}

/// The ids and names of the partitions that these stamps come from, in order of id.
fn partitions_of(stamps: &[Stamp], partition_ids: &PartitionIds) -> Vec<(u32, PartitionName)> {
    let mut used = Vec::new();
    for (id, _offset) in stamps.iter().filter_map(|stamp| stamp.origin()) {
        // Neighbours are mostly of one partition, so this leaves little to sort.
        if used.last() != Some(&id) {
            used.push(id);
        }
    }
    used.sort_unstable();
    used.dedup();

    let with_name = |id| Some((id, partition_ids.name(id)?));
    used.into_iter().filter_map(with_name).collect()
}

/// Reads a batch, and gives its stamps this node's partition ids.
pub(super) fn decode_batch(
    mut bytes: &[u8],
    decoder: BatchDecoder,
    partition_ids: &PartitionIds,
) -> Result<AnyBatch> {
    let header: BatchHeader = rmp_serde::from_read(&mut bytes).map_err(malformed)?;
    let mapping_of = |(remote, name): &(u32, PartitionName)| IdMapping {
        remote: *remote,
        local: partition_ids.id_of(&name.source, &name.partition),
    };
    let mappings: Vec<_> = header.partitions.iter().map(mapping_of).collect();

    // A damaged header must not decide how much is allocated.
    let mut stamps = Vec::with_capacity(header.stamps.min(bytes.len()));
    let mut words = [0_i64; 3];
    for _ in 0..header.stamps {
        for word in &mut words {
            let step = take_varint(&mut bytes).ok_or_else(|| malformed("a stamp is cut short"))?;
            *word = word.wrapping_add(step);
        }
        stamps.push(with_local_id(Stamp::from_words(words), &mappings));
    }

    let batch = catch_panic(|| decoder(bytes, stamps, header.packed)).flatten();
    batch.map_err(|cause| {
        Error::permanent(format!(
            "a record from another node cannot be read: {cause}; its type's `Deserialize` must \
             read what its `Serialize` writes"
        ))
    })
}

/// Replaces the sender's partition id in a stamp. `mappings` is in order of the sender's ids.
#[inline]
fn with_local_id(stamp: Stamp, mappings: &[IdMapping]) -> Stamp {
    let Some((remote, _offset)) = stamp.origin() else {
        return stamp;
    };
    let found = mappings.binary_search_by_key(&remote, |mapping| mapping.remote);
    stamp.in_partition(found.map_or(MAX_PARTITION_IDS, |index| mappings[index].local))
}

/// Writes a number with its sign in the lowest bit, and seven bits to a byte.
#[inline]
fn put_varint(number: i64, out: &mut Vec<u8>) {
    let mut rest = ((number << 1) ^ (number >> 63)) as u64;
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

/// Reads what [`put_varint`] wrote. `None` if the number is cut short or too long.
fn take_varint(bytes: &mut &[u8]) -> Option<i64> {
    let mut zigzag = 0_u64;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        zigzag |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
        }
    }
    None
}

/// Reads a message from another node and the batch after it, for the fuzzer.
#[cfg(feature = "testkit")]
pub fn read_message<T: crate::data::Data>(bytes: &bytes::Bytes) -> Result {
    let (_message, batch) = super::protocol::WorkerMessage::read(bytes)?;
    decode_batch(&batch, AnyBatch::decode::<T>, &PartitionIds::default())?;
    Ok(())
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
        let batch = Batch::new(records.clone(), stamps.clone());
        let mut bytes = Vec::new();
        encode_batch(&batch.into(), &theirs, &mut bytes).unwrap();

        let decode = |bytes: &[u8]| decode_batch(bytes, AnyBatch::decode::<Value>, &ours);
        let got = decode(&bytes).unwrap().into_typed::<Value>();
        assert_eq!(got.records, records);
        assert_eq!(got.stamps.len(), stamps.len());
        for (got, sent) in got.stamps.into_iter().zip(stamps) {
            assert_eq!(<(i64, i64, i64)>::from(got), <(i64, i64, i64)>::from(sent));
            assert_eq!(ours.position(got), theirs.position(sent));
        }

        assert!((0..bytes.len()).all(|end| decode(&bytes[..end]).is_err()));
    }
}
