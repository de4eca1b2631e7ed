//! Reads the keys that have state on disk, in order and without decoding their states.

use tejo_core::Result;

use super::{DiskState, entry};
use crate::keyed::logic::KeyedLogic;

/// The most keys that one read gives.
const KEYS_PER_READ: usize = 256;

/// Consecutive keys on disk.
pub(in crate::keyed) struct StoredKeys<K> {
    pub(in crate::keyed) keys: Vec<K>,
    /// Where the next read begins, or `None` if there are no more keys.
    pub(in crate::keyed) next: Option<Vec<u8>>,
}

impl<L: KeyedLogic> DiskState<L> {
    /// Reads keys from a place on. A place is a key group, followed by a key's encoded bytes.
    pub(in crate::keyed) async fn keys_from(&self, place: &[u8]) -> Result<StoredKeys<L::Key>> {
        let from = [entry::FIRST_STATE_KEY, place].concat();
        let scan = self.tree.scan(from, KEYS_PER_READ, entry::is_state_key);
        let page = scan.await?;

        let entries = page.entries.iter();
        let keys = entries.map(|stored| entry::decode_key(&stored.key.user_key));
        let next_key = page.next_key.filter(|key| entry::is_state_key(key));
        Ok(StoredKeys {
            keys: keys.collect::<Result<_>>()?,
            next: next_key.map(|key| key[entry::TAG_BYTES..].to_vec()),
        })
    }
}
