//! The way of maps and lists to their entries on disk.
//!
//! A handler cannot wait, so these reads block. Their operator has a thread of its own.
//!
//! # Invariants
//!
//! - The runs that an [`EntryDisk`] reads hold every entry that has been flushed.

use std::{
    cell::{Cell, RefCell},
    sync::Arc,
};

use lsm_tree::Slice;
use serde::Serialize;
use smallvec::SmallVec;
use tejo_core::Result;

use super::{
    entry, file,
    run::{self, SortedRun},
};

/// A scan ends once its values have more bytes than this.
const MAX_SCAN_BYTES: usize = 256 << 10;

/// About what a file adds to the key and the value of each entry.
pub(super) const ENTRY_OVERHEAD_BYTES: usize = 8;

/// A whole key in the tree, or the start of one.
type TreeKey = SmallVec<[u8; 64]>;

/// What an operator instance's maps and lists share with its state on disk.
#[derive(Default)]
pub(crate) struct EntryDisk {
    runs: RefCell<Vec<Arc<SortedRun>>>,
    /// What all entries of the selected key begin with.
    selected: RefCell<Vec<u8>>,
    pub(super) usage: Usage,
}

/// What maps and lists have done since the last flush.
#[derive(Default)]
pub(crate) struct Usage {
    /// About how many bytes they hold in memory.
    held: Cell<usize>,
    /// About how many bytes on disk they have deleted.
    deleted: Cell<u64>,
}

/// Where the maps and lists of one key lie on disk.
#[derive(Clone, Copy)]
pub(crate) struct KeyOnDisk<'a> {
    pub(super) runs: &'a [Arc<SortedRun>],
    /// What all entries of the key begin with.
    pub(super) owner: &'a [u8],
    pub(super) usage: &'a Usage,
}

/// One range of a key's entries on disk: those of a map or list, or of its expiry index.
pub(crate) struct Section<'a> {
    key: KeyOnDisk<'a>,
    name: &'a str,
    number: u8,
}

impl Usage {
    #[inline]
    pub(crate) fn hold(&self, bytes: usize) {
        self.held.set(self.held.get().saturating_add(bytes));
    }

    #[inline]
    pub(crate) fn release(&self, bytes: usize) {
        self.held.set(self.held.get().saturating_sub(bytes));
    }

    /// Counts the deletion of an entry on disk whose key and value have this size.
    pub(crate) fn count_deleted(&self, bytes: usize) {
        let on_disk = (bytes + ENTRY_OVERHEAD_BYTES) as u64;
        self.deleted.set(self.deleted.get() + on_disk);
    }

    pub(super) fn held(&self) -> usize {
        self.held.get()
    }

    /// Starts anew after a flush, and returns the bytes that were deleted.
    pub(super) fn reset(&self) -> u64 {
        self.held.set(0);
        self.deleted.take()
    }
}

impl EntryDisk {
    pub(super) fn set_runs(&self, runs: &[Arc<SortedRun>]) {
        self.runs.replace(runs.to_vec());
    }

    /// Chooses the key whose entries are read from now on.
    #[inline]
    pub(crate) fn select(&self, key: &impl Serialize) -> Result {
        // With no runs nothing is ever read, which spares state in memory this work.
        if self.runs.borrow().is_empty() {
            return Ok(());
        }
        entry::encode_owner(&mut self.selected.borrow_mut(), key)
    }

    #[inline]
    pub(crate) fn with_selected<T>(&self, work: impl FnOnce(KeyOnDisk) -> T) -> T {
        work(KeyOnDisk {
            runs: &self.runs.borrow(),
            owner: &self.selected.borrow(),
            usage: &self.usage,
        })
    }
}

impl<'a> KeyOnDisk<'a> {
    /// A section of the map or list with this name, which has at most 255 bytes.
    #[inline]
    pub(crate) fn section(self, name: &'a str, number: u8) -> Section<'a> {
        Section {
            key: self,
            name,
            number,
        }
    }
}

impl Section<'_> {
    #[inline]
    pub(crate) fn usage(&self) -> &Usage {
        self.key.usage
    }

    /// What the keys of all the section's entries begin with in the tree.
    pub(crate) fn prefix(&self) -> TreeKey {
        let mut prefix = TreeKey::from_slice(self.key.owner);
        prefix.push(self.name.len() as u8);
        prefix.extend_from_slice(self.name.as_bytes());
        prefix.push(self.number);
        prefix
    }

    pub(crate) fn get(&self, key: &[u8]) -> Result<Option<Slice>> {
        let mut tree_key = self.prefix();
        tree_key.extend_from_slice(key);

        let hash = file::bloom_hash(&tree_key);
        for run in self.key.runs.iter().rev() {
            if let Some(found) = run.get(&tree_key, hash)? {
                return Ok((!found.is_tombstone()).then_some(found.value));
            }
        }
        Ok(None)
    }

    /// Gives `take` the key and value of up to `limit` entries from a key on. Returns the key at
    /// which to go on, unless the section has ended.
    ///
    /// Tombstones count towards the limit, so that a scan costs the same however many follow.
    pub(crate) fn scan(
        &self,
        from: &[u8],
        limit: usize,
        mut take: impl FnMut(&[u8], &[u8]),
    ) -> Result<Option<Vec<u8>>> {
        let prefix = self.prefix();
        let from = [prefix.as_slice(), from].concat();

        let mut value_bytes = 0;
        for (count, entry) in run::newest_under(self.key.runs, &prefix, &from).enumerate() {
            let entry = entry?;
            let key = &entry.key.user_key[prefix.len()..];
            if count == limit || value_bytes > MAX_SCAN_BYTES {
                return Ok(Some(key.to_vec()));
            }
            if !entry.is_tombstone() {
                value_bytes += entry.value.len();
                take(key, &entry.value);
            }
        }
        Ok(None)
    }
}
