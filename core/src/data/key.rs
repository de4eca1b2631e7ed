//! Keys, their groups, and the instance that owns each group.

use std::{hash::Hash, ops::Range};

use serde::Serialize;

use super::{Data, codec::encode};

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
pub(crate) fn key_groups_of(instance: usize, instances: usize) -> Range<u16> {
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
}
