//! The keys and values of entries. Short ones need no allocation.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::SmallVec;

/// The key of an entry. Keys sort as their bytes do.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct EntryKey {
    /// The first eight bytes, padded with zeros. They decide most comparisons in one instruction.
    leading: u64,
    bytes: SmallVec<[u8; 16]>,
}

/// The value of an entry. It is never empty, because an empty value on disk is a tombstone.
pub(crate) type EntryValue = SmallVec<[u8; 24]>;

/// A key with its value.
#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) key: EntryKey,
    pub(crate) value: EntryValue,
}

impl EntryKey {
    #[inline]
    pub(crate) fn new(bytes: &[u8]) -> Self {
        Self::from_bytes(SmallVec::from_slice(bytes))
    }

    /// The key whose bytes are those of `first` and then those of `second`.
    #[inline]
    pub(crate) fn joined(first: &[u8], second: &[u8]) -> Self {
        let mut bytes = SmallVec::with_capacity(first.len() + second.len());
        bytes.extend_from_slice(first);
        bytes.extend_from_slice(second);
        Self::from_bytes(bytes)
    }

    #[inline]
    fn from_bytes(bytes: SmallVec<[u8; 16]>) -> Self {
        let leading = std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(0));
        Self {
            leading: u64::from_be_bytes(leading),
            bytes,
        }
    }

    #[inline]
    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The least key that is greater than this one.
    pub(crate) fn successor(&self) -> Self {
        Self::joined(&self.bytes, &[0])
    }
}

impl Serialize for EntryKey {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.bytes)
    }
}

impl<'de> Deserialize<'de> for EntryKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        ::bytes::Bytes::deserialize(deserializer).map(|bytes| Self::new(&bytes))
    }
}
