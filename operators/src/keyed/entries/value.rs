//! The stored form of the entries of maps and lists.
//!
//! | Entry | Key | Value |
//! |---|---|---|
//! | Of a map | The key's [sort key](super::sort_key) | Expiry, payload |
//! | Of a list | Its position, as 8 big-endian bytes | Expiry, payload |
//! | Of a map's expiry index | The time with its sign bit flipped, the sort key | The entry's size |
//!
//! An expiry is the byte 0, or the byte 1 and a time. Checkpoints hold this form, so it must not
//! change.

use tejo_core::{Error, Result};

use super::bytes::{Entry, EntryKey, EntryValue};

const TIME_BYTES: usize = size_of::<i64>();

#[inline]
pub(super) fn entry_value(expiry: Option<i64>, payload: &[u8]) -> EntryValue {
    let expiry_bytes = expiry.map_or(0, |_| TIME_BYTES);
    let mut value = EntryValue::with_capacity(1 + expiry_bytes + payload.len());
    value.push(u8::from(expiry.is_some()));
    if let Some(time) = expiry {
        value.extend_from_slice(&time.to_be_bytes());
    }
    value.extend_from_slice(payload);
    value
}

#[inline]
pub(super) fn expiry_of(value: &[u8]) -> Option<i64> {
    let time = value.strip_prefix(&[1])?.first_chunk()?;
    Some(i64::from_be_bytes(*time))
}

/// What the user has stored in an entry's value.
#[inline]
pub(super) fn payload_of(value: &[u8]) -> &[u8] {
    let expiry_bytes = expiry_of(value).map_or(0, |_| TIME_BYTES);
    value.get(1 + expiry_bytes..).unwrap_or_default()
}

pub(super) fn index_key(expiry: i64, key: &EntryKey) -> EntryKey {
    EntryKey::joined(&(expiry ^ i64::MIN).to_be_bytes(), key.as_bytes())
}

pub(super) fn position_key(position: u64) -> EntryKey {
    EntryKey::new(&position.to_be_bytes())
}

/// An entry of the expiry index, read back.
pub(super) struct Indexed {
    pub(super) expiry: i64,
    pub(super) key: EntryKey,
    pub(super) value_bytes: usize,
}

impl Indexed {
    /// The size of an index entry's value.
    pub(super) const VALUE_BYTES: usize = size_of::<u32>();

    pub(super) fn value(value_bytes: usize) -> EntryValue {
        let size = u32::try_from(value_bytes).unwrap_or(u32::MAX);
        EntryValue::from_slice(&size.to_be_bytes())
    }

    pub(super) fn read(entry: &Entry) -> Result<Self> {
        let damaged =
            || Error::state_mismatch("a map's expiry index is damaged; restore it from a backup");
        let (time, key) = entry
            .key
            .as_bytes()
            .split_first_chunk()
            .ok_or_else(damaged)?;
        let size = entry.value.first_chunk().ok_or_else(damaged)?;
        Ok(Self {
            expiry: i64::from_be_bytes(*time) ^ i64::MIN,
            key: EntryKey::new(key),
            value_bytes: u32::from_be_bytes(*size) as usize,
        })
    }
}
