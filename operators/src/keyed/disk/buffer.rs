//! Encoded entries on their way from an actor to the thread that reads or writes the tree.
//!
//! All entries share one buffer, so that encoding one allocates nothing.

use serde::Serialize;
use tejo_core::{Result, engine::END_OF_TIME};

use super::entry::{self, Timer};
use crate::keyed::time::{DueTimes, TimeDomain};

/// Entries in the order in which they were added.
#[derive(Default)]
pub(crate) struct EntryBuffer {
    bytes: Vec<u8>,
    spans: Vec<EntrySpan>,
    /// Every stored entry whose key begins with one of these is deleted first.
    pub(super) cleared_prefixes: Vec<Vec<u8>>,
    /// About how many bytes of maps and lists the tombstones hide.
    pub(super) deleted_bytes: u64,
}

/// Where an entry's key and value lie in the buffer. The value follows the key.
struct EntrySpan {
    key_start: usize,
    value_start: usize,
    end: usize,
}

impl EntryBuffer {
    /// Adds the key of a state's entry, with no value. Returns `false`, and adds no entry, if the
    /// key is too long to be stored.
    pub(super) fn push_key(&mut self, key: &impl Serialize) -> Result<bool> {
        self.push_state(key, None::<&()>, DueTimes::NEVER)
    }

    /// Adds the entry of a key's state, and an entry for each of its timers. With no state, the
    /// entry is a tombstone. Returns `false`, and adds no entry, if the key is too long to be
    /// stored.
    pub(super) fn push_state(
        &mut self,
        key: &impl Serialize,
        state: Option<&impl Serialize>,
        timers: DueTimes,
    ) -> Result<bool> {
        let key_start = self.bytes.len();
        entry::encode_key(&mut self.bytes, key)?;
        let value_start = self.bytes.len();
        if value_start - key_start > entry::MAX_KEY_BYTES {
            return Ok(false);
        }

        if let Some(state) = state {
            entry::encode_value(&mut self.bytes, timers, state)?;
        }
        self.end_entry(key_start, value_start);

        for domain in TimeDomain::ALL {
            let time = timers[domain];
            if time != END_OF_TIME {
                let timer_start = self.bytes.len();
                let group_and_key = key_start + entry::TAG_BYTES..value_start;
                self.bytes.extend(Timer { domain, time }.key_prefix());
                self.bytes.extend_from_within(group_and_key);
                self.end_entry(timer_start, self.bytes.len());
            }
        }
        Ok(true)
    }

    /// Adds an entry of a map or list. With an empty value, the entry is a tombstone.
    pub(crate) fn push_entry(&mut self, prefix: &[u8], key: &[u8], value: &[u8]) {
        let key_start = self.bytes.len();
        self.bytes.extend_from_slice(prefix);
        self.bytes.extend_from_slice(key);
        let value_start = self.bytes.len();
        self.bytes.extend_from_slice(value);
        self.end_entry(key_start, value_start);
    }

    /// Deletes all stored entries with this prefix, but not those in the buffer. No prefix may
    /// begin with another.
    pub(crate) fn clear_prefix(&mut self, prefix: &[u8]) {
        self.cleared_prefixes.push(prefix.to_vec());
    }

    #[inline]
    fn end_entry(&mut self, key_start: usize, value_start: usize) {
        self.spans.push(EntrySpan {
            key_start,
            value_start,
            end: self.bytes.len(),
        });
    }

    pub(super) fn len(&self) -> usize {
        self.spans.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    fn key(&self, span: &EntrySpan) -> &[u8] {
        &self.bytes[span.key_start..span.value_start]
    }

    fn value(&self, span: &EntrySpan) -> &[u8] {
        &self.bytes[span.value_start..span.end]
    }

    /// The entries' keys, in the order in which they were added.
    pub(super) fn keys(&self) -> impl Iterator<Item = &[u8]> {
        self.spans.iter().map(|span| self.key(span))
    }

    /// The entries' keys and values, in order of key.
    pub(super) fn sorted(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        // Most comparisons are decided by the keys' first bytes, without a look into the buffer.
        let mut order: Vec<_> = self
            .spans
            .iter()
            .map(|span| (leading_bytes(self.key(span)), span))
            .collect();
        order.sort_unstable_by(|(left_bytes, left), (right_bytes, right)| {
            let whole_keys = || self.key(left).cmp(self.key(right));
            left_bytes.cmp(right_bytes).then_with(whole_keys)
        });

        order
            .into_iter()
            .map(|(_, span)| (self.key(span), self.value(span)))
    }
}

/// A key's first 16 bytes, padded with zeros, as a number that sorts as they do.
fn leading_bytes(key: &[u8]) -> u128 {
    let bytes = std::array::from_fn(|index| key.get(index).copied().unwrap_or(0));
    u128::from_be_bytes(bytes)
}
