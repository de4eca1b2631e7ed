//! What can travel through a pipeline, and its binary form.
//!
//! The form is MessagePack with field names. Being self-describing, it round-trips
//! `serde_json::Value`, untagged enums, `flatten` and `skip_serializing_if`, which positional
//! formats write happily and then cannot read.

mod batch;
mod dead_letter;
mod ingest_queue;
mod shape;
mod wire_codec;

use std::{hash::Hash, io, ops::Range};

pub use batch::{AnyBatch, Batch, Stamp, sample};
pub(crate) use batch::{BatchDecoder, MAX_PARTITION_IDS};
pub use dead_letter::{DeadLetter, Position, Resend};
pub(crate) use dead_letter::{PartitionIds, to_json};
pub use ingest_queue::{IngestQueue, IngestRequest};
use serde::{Serialize, de::DeserializeOwned};
pub use shape::added_field;
pub(crate) use shape::shape_of;

use crate::base::{Error, Result};

/// A record or a piece of state: anything that can cross threads and be stored.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a Tejo record or state",
    note = "add `#[derive(Serialize, Deserialize)]`, and own the data (`String`, not `&str`; \
         `Arc`, not `Rc`)"
)]
pub trait Data: Serialize + DeserializeOwned + Send + 'static {}

impl<T: Serialize + DeserializeOwned + Send + 'static> Data for T {}

/// What records are grouped by. Equal keys must serialise to equal bytes.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a key",
    note = "a key needs `Serialize`, `Deserialize`, `Clone`, `Eq` and `Hash`"
)]
pub trait Key: Data + Clone + Eq + Hash {}

impl<T: Data + Clone + Eq + Hash> Key for T {}

/// Keys fall into this many groups, and a group moves whole when parallelism changes.
pub(crate) const KEY_GROUPS: usize = 1024;

/// The group of the key with this binary form: its XXH3-64, modulo the number of groups.
#[inline]
pub fn key_group(encoded: &[u8]) -> u16 {
    (xxhash_rust::xxh3::xxh3_64(encoded) % KEY_GROUPS as u64) as u16
}

/// The groups that an instance owns.
pub(crate) fn key_groups(instance: usize, instances: usize) -> Range<u16> {
    let first = |instance: usize| (instance * KEY_GROUPS).div_ceil(instances) as u16;
    first(instance)..first(instance + 1)
}

/// Finds the instance that owns a key. Each has an equal range of groups.
#[derive(Default)]
pub(crate) struct KeyRouter {
    encoded: Vec<u8>,
}

impl KeyRouter {
    #[inline]
    fn group(&mut self, key: &impl Serialize) -> usize {
        self.encoded.clear();
        // A key that fails to serialise fails at the same byte every time, so it still has one
        // owner.
        let _ = encode(&mut self.encoded, key);
        key_group(&self.encoded).into()
    }

    #[inline]
    pub(crate) fn owner(&mut self, key: &impl Serialize, instances: usize) -> usize {
        self.group(key) * instances / KEY_GROUPS
    }

    /// Appends the owner of each key. Hashing bytes that have only just been written stalls the
    /// processor, so all come first.
    #[inline]
    pub(crate) fn owners(
        &mut self,
        keys: impl Iterator<Item = impl Serialize>,
        instances: usize,
        owners: &mut Vec<u32>,
    ) {
        self.encoded.clear();
        self.encoded.reserve(16 * keys.size_hint().0);
        let end_of = |key| {
            let _ = encode(&mut self.encoded, &key);
            self.encoded.len()
        };
        let ends: Vec<_> = keys.map(end_of).collect();
        let mut start = 0;
        let owner = |end| {
            usize::from(key_group(
                &self.encoded[std::mem::replace(&mut start, end)..end],
            )) * instances
                / KEY_GROUPS
        };
        owners.extend(ends.into_iter().map(owner).map(|owner| owner as u32));
    }
}

/// Appends a value's binary form.
#[inline]
pub fn encode(out: &mut impl io::Write, value: &impl Serialize) -> Result {
    rmp_serde::encode::write_named(out, value)
        .map_err(|cause| Error::permanent(format!("cannot serialise: {cause}")))
}

/// Takes one value off the front of `bytes`.
pub fn decode<T: DeserializeOwned>(bytes: &mut &[u8]) -> Result<T> {
    rmp_serde::from_read(bytes).map_err(Error::permanent)
}

/// The size of a value's binary form. Counting stops at `limit`, which bounds the cost.
pub fn size_of_encoded(value: &impl Serialize, limit: usize) -> usize {
    struct Counter {
        seen: usize,
        limit: usize,
    }
    impl io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.seen += bytes.len();
            if self.seen < self.limit {
                Ok(bytes.len())
            } else {
                Err(io::ErrorKind::StorageFull.into())
            }
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut counter = Counter { seen: 0, limit };
    let _ = rmp_serde::encode::write(&mut counter, value);
    counter.seen
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Stored state depends on these numbers.
    #[test]
    fn key_groups_are_stable() {
        let mut router = KeyRouter::default();
        assert_eq!(
            [
                router.group(&"panel-7"),
                router.group(&7_u8),
                router.group(&("a", -1))
            ],
            [235, 287, 889]
        );
        assert_eq!(router.group(&7_u8), router.group(&7_i64));
    }

    #[test]
    fn sizing_stops_at_the_limit() {
        assert_eq!(size_of_encoded(&"abc", 100), 4);
        assert_eq!(size_of_encoded(&vec![1_u8; 100_000], 100), 100);
    }
}
