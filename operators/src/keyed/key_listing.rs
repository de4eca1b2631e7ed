//! Lists a page of the keys that have state, whether that is in memory or on disk.
//!
//! Keys are ordered as on disk: by key group, and then by their encoded bytes. So a page reads only
//! its own part of the disk. The table has no order, and each page goes through all of it.
//!
//! # Invariants
//!
//! - Listing changes no state, and holds no more keys than a page and one read of the disk.
//! - A key that has state for the whole time in which pages are asked for is on exactly one.

use std::collections::BTreeMap;

use tejo_core::{
    Key, Result,
    engine::{Context, KeyQuery, ListedKey, RecordSample, encode, key_group},
};
use xxhash_rust::xxh3::xxh3_64;

use super::{YIELD_EVERY, disk::DiskState, logic::KeyedLogic, state_table::StateTable};

/// A position travels in a URL. So it has only this many of a key's bytes, and a hash of the rest.
const MAX_PREFIX_BYTES: usize = 256;

/// The part of a position that sorts as the disk does.
fn prefix_of(position: &[u8]) -> &[u8] {
    &position[..position.len().min(MAX_PREFIX_BYTES)]
}

/// The first keys after the query's position, of those that were offered so far.
struct KeyPage<'a, K> {
    query: &'a KeyQuery,
    keys: BTreeMap<Vec<u8>, K>,
    /// The position of the key that is being offered. Its memory is used again.
    position: Vec<u8>,
}

impl<K: Key> KeyPage<'_, K> {
    /// The position of the last key, once the page is full.
    fn end(&self) -> Option<&[u8]> {
        let (last, _) = self.keys.last_key_value()?;
        (self.keys.len() >= self.query.count).then_some(last.as_slice())
    }

    fn locate(&mut self, key: &K) -> Result {
        const GROUP_BYTES: usize = size_of::<u16>();
        let position = &mut self.position;
        position.clear();
        position.resize(GROUP_BYTES, 0);
        encode(position, key)?;
        let group = key_group(&position[GROUP_BYTES..]);
        position[..GROUP_BYTES].copy_from_slice(&group.to_be_bytes());

        if position.len() > MAX_PREFIX_BYTES {
            let hash = xxh3_64(position);
            position.truncate(MAX_PREFIX_BYTES);
            position.extend(hash.to_be_bytes());
        }
        Ok(())
    }

    fn offer(&mut self, key: &K) -> Result {
        self.locate(key)?;
        let is_past_end = self.end().is_some_and(|end| self.position[..] > *end);
        if self.position > self.query.after && !is_past_end {
            self.keys.insert(self.position.clone(), key.clone());
            if self.keys.len() > self.query.count {
                self.keys.pop_last();
            }
        }
        Ok(())
    }
}

/// Answers a query for one instance.
pub(super) async fn list_keys<L: KeyedLogic>(
    query: &KeyQuery,
    logic: &L,
    table: &StateTable<L::Key, L::State>,
    disk: &DiskState<L>,
    cx: &Context,
) -> Result<Vec<ListedKey>> {
    let mut page = KeyPage {
        query,
        keys: BTreeMap::new(),
        position: Vec::new(),
    };
    for (count, (key, entry)) in table.entries.iter().enumerate() {
        if !logic.is_empty(&entry.state) {
            page.offer(key)?;
        }
        if count % YIELD_EVERY == 0 {
            cx.ready().await;
        }
    }

    let mut next = Some(prefix_of(&query.after).to_vec());
    while let Some(from) = next
        && page.end().is_none_or(|end| prefix_of(&from) <= end)
    {
        let stored = disk.keys_from(&from).await?;
        // The table has the newer state of any key that it holds.
        for key in &stored.keys {
            if !table.entries.contains_key(key) {
                page.offer(key)?;
            }
        }
        next = stored.next;
    }

    let listed = page.keys.into_iter().map(|(position, key)| ListedKey {
        position,
        key: RecordSample::of(&key),
    });
    Ok(listed.collect())
}
