//! What state on disk does for the maps and lists in a key's state.

use std::{mem, sync::Arc};

use lsm_tree::InternalValue;
use tejo_core::{Error, Result, engine::size_of_encoded, unblock};

use super::{
    DiskState, KEY_TOO_LONG,
    buffer::EntryBuffer,
    entry,
    reader::{ENTRY_OVERHEAD_BYTES, KeyOnDisk, Usage},
    run::{self, RunWriter, SortedRun},
};
use crate::keyed::{entries::Collections, logic::KeyedLogic};

/// A key's collections on their way to the thread that reads their entries.
struct Unloaded {
    owner: Vec<u8>,
    collections: Collections,
}

/// The size of a key and its state, without the entries of maps and lists. Those are counted as
/// they change, because a sample would miss the one key that has most of them.
pub(super) fn size_without_entries<L: KeyedLogic>(
    key: &L::Key,
    state: &mut L::State,
    limit: usize,
) -> usize {
    let collections = L::collections(state).map(mem::take).unwrap_or_default();
    let bytes = size_of_encoded(&(key, &*state), limit) + collections.own_memory();
    if let Some(place) = L::collections(state) {
        *place = collections;
    }
    bytes
}

/// Writes a run with a tombstone for each entry whose key begins with one of the prefixes. It takes
/// no memory for each entry, so a map of any size can be cleared. It blocks.
pub(super) fn write_tombstones(
    mut prefixes: Vec<Vec<u8>>,
    runs: &[Arc<SortedRun>],
    mut writer: RunWriter,
) -> Result<Option<Arc<SortedRun>>> {
    prefixes.sort_unstable();
    for prefix in &prefixes {
        for entry in run::newest_under(runs, prefix, prefix) {
            let entry = entry?;
            if entry.is_tombstone() {
                continue;
            }
            let own_key_bytes = entry.key.user_key.len() - prefix.len();
            writer.count_deleted((own_key_bytes + entry.value.len() + ENTRY_OVERHEAD_BYTES) as u64);
            writer.push(InternalValue::new_tombstone(entry.key.user_key, 0), None)?;
        }
    }
    writer.finish()
}

impl<L: KeyedLogic> DiskState<L> {
    /// About how many bytes the maps and lists hold in memory.
    pub(super) fn entry_memory(&self) -> usize {
        self.entries.as_ref().map_or(0, |disk| disk.usage.held())
    }

    /// Whether the maps and lists alone have outgrown the table's memory.
    pub(in crate::keyed) fn has_too_many_entries(&self) -> bool {
        self.entry_memory() > self.table_budget
    }

    /// Counts the entries that a state brings along from a checkpoint of state in memory.
    pub(in crate::keyed) fn count_restored(&self, state: &mut L::State) {
        if let Some(disk) = &self.entries
            && let Some(collections) = L::collections(state)
        {
            disk.usage.hold(collections.entry_memory());
        }
    }

    /// Lets the maps and lists read the tree as it is now. It must follow each change of the runs.
    pub(super) fn share_runs(&self) {
        if let Some(disk) = &self.entries {
            disk.set_runs(self.tree.runs());
        }
    }

    /// Moves the changes of a key's maps and lists into a buffer. `owner` is only lent memory.
    pub(super) fn flush_entries(
        &self,
        key: &L::Key,
        state: &mut L::State,
        owner: &mut Vec<u8>,
        buffer: &mut EntryBuffer,
    ) -> Result {
        let (Some(disk), Some(collections)) = (&self.entries, L::collections(state)) else {
            return Ok(());
        };
        entry::encode_owner(owner, key)?;
        if owner.len() > entry::MAX_KEY_BYTES {
            return Err(Error::permanent(KEY_TOO_LONG).at("saved state"));
        }

        let on_disk = KeyOnDisk {
            runs: self.tree.runs(),
            owner,
            usage: &disk.usage,
        };
        collections.flush(on_disk, buffer);
        Ok(())
    }

    /// Moves all entries of these keys' maps and lists from the disk into their states.
    pub(super) async fn load_entries(&self, states: &mut [(L::Key, L::State)]) -> Result {
        if self.entries.is_none() {
            return Ok(());
        }
        let mut unloaded = Vec::new();
        for (key, state) in &mut *states {
            let mut owner = Vec::new();
            entry::encode_owner(&mut owner, &*key)?;
            let collections = L::collections(state).map(mem::take).unwrap_or_default();
            unloaded.push(Unloaded { owner, collections });
        }

        let runs = self.tree.runs().to_vec();
        let load = move || -> Result<Vec<Collections>> {
            let usage = Usage::default();
            let load_one = |mut key: Unloaded| {
                key.collections.load(KeyOnDisk {
                    runs: &runs,
                    owner: &key.owner,
                    usage: &usage,
                })?;
                Ok(key.collections)
            };
            unloaded.into_iter().map(load_one).collect()
        };

        for ((_, state), loaded) in states.iter_mut().zip(unblock(load).await?) {
            if let Some(place) = L::collections(state) {
                *place = loaded;
            }
        }
        Ok(())
    }
}
