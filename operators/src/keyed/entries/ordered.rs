//! Ordered entries under one key, in memory or on disk.
//!
//! The entries are the changes in memory, laid over what the key's [`Section`] of the disk holds.
//! With state in memory that section is always empty, and the changes are all there is.
//!
//! # Invariants
//!
//! - There is a floor exactly if the disk may hold entries that count. No entry is below it.
//! - A deletion is kept only while it hides an entry on disk. So without a floor there is none.
//! - The entries are serialised only while there is no deletion: in memory, or just after a flush.

use std::{
    collections::{BTreeMap, btree_map},
    mem,
    ops::Bound,
};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tejo_core::Result;

use super::{
    bytes::{Entry, EntryKey, EntryValue},
    read_cache::{Page, ReadCache},
};
use crate::keyed::disk::{EntryBuffer, Section};

/// About what a change takes in a B-tree, whose nodes are half to two thirds full.
const BYTES_PER_CHANGE: usize = 2 * (size_of::<EntryKey>() + size_of::<Change>());

/// What a B-tree's first node takes.
const BYTES_OF_ROOT: usize = 6 * BYTES_PER_CHANGE;

/// The number of entries that are read at a time when all are moved into memory.
const LOAD_PAGE_ENTRIES: usize = 4096;

type Changes = BTreeMap<EntryKey, Change>;

/// The stored field names are short because every key repeats them.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct OrderedEntries {
    #[serde(rename = "m", default, skip_serializing_if = "BTreeMap::is_empty")]
    changes: Changes,
    /// Where a scan from the start begins. It rises as the first entries are deleted, so that a
    /// queue does not step over the same tombstones again and again.
    #[serde(rename = "f", default, skip_serializing_if = "Option::is_none")]
    floor: Option<EntryKey>,
    /// Whether the next flush must delete all that the disk holds.
    #[serde(skip)]
    is_cleared: bool,
    #[serde(skip)]
    cache: Option<Box<ReadCache>>,
    #[serde(skip)]
    undo: Option<Box<UndoLog>>,
}

#[derive(Clone)]
struct Change {
    /// Empty for a deletion.
    value: EntryValue,
    /// Whether the disk holds an entry of this key.
    hides_stored: bool,
}

/// What [`OrderedEntries::roll_back`] needs.
struct UndoLog {
    floor: Option<EntryKey>,
    is_cleared: bool,
    steps: Vec<UndoStep>,
}

enum UndoStep {
    Changed {
        key: EntryKey,
        before: Option<Change>,
    },
    Cleared(Changes),
}

impl Change {
    #[inline]
    fn value(&self) -> Option<&[u8]> {
        (!self.value.is_empty()).then_some(self.value.as_slice())
    }

    fn bytes(&self, key: &EntryKey) -> usize {
        BYTES_PER_CHANGE + key.as_bytes().len() + self.value.len()
    }
}

impl Serialize for Change {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.value)
    }
}

impl<'de> Deserialize<'de> for Change {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self {
            value: EntryValue::from_slice(&::bytes::Bytes::deserialize(deserializer)?),
            hides_stored: false,
        })
    }
}

impl OrderedEntries {
    #[inline]
    pub(crate) fn get(&mut self, key: &EntryKey, section: &Section) -> Result<Option<&[u8]>> {
        if let Some(change) = self.changes.get(key) {
            return Ok(change.value());
        }
        if self.floor.is_none() {
            return Ok(None);
        }
        self.cache.get_or_insert_default().get(key, section)
    }

    /// Sets a key's value, and returns the value that it had.
    #[inline]
    pub(crate) fn replace(
        &mut self,
        key: &EntryKey,
        value: EntryValue,
        section: &Section,
    ) -> Result<Option<EntryValue>> {
        if self.undo.is_none()
            && let Some(change) = self.changes.get_mut(key)
            && change.value().is_some()
        {
            section.usage().release(change.value.len());
            section.usage().hold(value.len());
            return Ok(Some(mem::replace(&mut change.value, value)));
        }

        let before = self.get(key, section)?.map(EntryValue::from_slice);
        self.change(key.clone(), value, before.is_some(), section);
        Ok(before)
    }

    /// Adds an entry without reading the disk. The key must be absent.
    pub(crate) fn insert_absent(&mut self, key: EntryKey, value: EntryValue, section: &Section) {
        self.change(key, value, false, section);
    }

    /// Deletes an entry without reading the disk. The key must be present, with a value of
    /// `value_bytes`.
    pub(crate) fn delete_present(&mut self, key: EntryKey, value_bytes: usize, section: &Section) {
        let key_bytes = key.as_bytes().len();
        if self.change(key, EntryValue::new(), true, section) {
            section.usage().count_deleted(key_bytes + value_bytes);
        }
    }

    /// Sets a key's value, or with an empty one deletes the key. Returns whether the disk holds an
    /// entry of the key.
    fn change(
        &mut self,
        key: EntryKey,
        value: EntryValue,
        was_present: bool,
        section: &Section,
    ) -> bool {
        if let Some(undo) = &mut self.undo {
            let before = self.changes.get(&key).cloned();
            let key = key.clone();
            undo.steps.push(UndoStep::Changed { key, before });
        }
        if let Some(floor) = &mut self.floor
            && key < *floor
        {
            floor.clone_from(&key);
        }

        let usage = section.usage();
        if self.changes.is_empty() {
            usage.hold(BYTES_OF_ROOT);
        }
        match self.changes.entry(key) {
            btree_map::Entry::Vacant(vacant) => {
                let change = Change {
                    value,
                    hides_stored: was_present,
                };
                usage.hold(change.bytes(vacant.key()));
                vacant.insert(change).hides_stored
            }
            btree_map::Entry::Occupied(old) if value.is_empty() && !old.get().hides_stored => {
                usage.release(old.get().bytes(old.key()));
                old.remove();
                if self.changes.is_empty() {
                    self.changes = Changes::new();
                    usage.release(BYTES_OF_ROOT);
                }
                false
            }
            btree_map::Entry::Occupied(old) => {
                let change = old.into_mut();
                usage.release(change.value.len());
                usage.hold(value.len());
                change.value = value;
                change.hides_stored
            }
        }
    }

    /// The first entry whose key is not below `from`.
    pub(crate) fn first_from(
        &mut self,
        from: &EntryKey,
        section: &Section,
    ) -> Result<Option<Entry>> {
        let Some(floor) = &mut self.floor else {
            return Ok(first_changed(&self.changes, from, Bound::Unbounded));
        };
        let starts_at_floor = *from <= *floor;
        let mut from = from.max(&*floor).clone();

        let cache = self.cache.get_or_insert_default();
        loop {
            let page = cache.page_at(&from, section)?;
            if let Some(found) = first_in_page(&self.changes, page, &from) {
                if starts_at_floor {
                    floor.clone_from(&found.key);
                }
                return Ok(Some(found));
            }
            match &page.until {
                Some(until) => from.clone_from(until),
                None => return Ok(None),
            }
        }
    }

    /// Deletes all entries. Those on disk get their tombstones at the next flush.
    pub(crate) fn clear(&mut self, section: &Section) {
        section.usage().release(self.memory());
        self.is_cleared |= self.floor.take().is_some();

        let changes = mem::take(&mut self.changes);
        if let Some(undo) = &mut self.undo {
            undo.steps.push(UndoStep::Cleared(changes));
        }
    }

    /// About how many bytes the changes take. It goes through all of them.
    pub(crate) fn memory(&self) -> usize {
        if self.changes.is_empty() {
            return 0;
        }
        let sizes = self.changes.iter().map(|(key, change)| change.bytes(key));
        BYTES_OF_ROOT + sizes.sum::<usize>()
    }

    /// The values in memory, in order of key.
    pub(crate) fn changed_values(&mut self) -> impl Iterator<Item = &mut EntryValue> {
        self.changes.values_mut().map(|change| &mut change.value)
    }

    /// Whether a flush would have anything to write.
    pub(crate) fn has_changes(&self) -> bool {
        self.is_cleared || !self.changes.is_empty()
    }

    /// Whether there is nothing to store.
    pub(crate) fn is_unused(&self) -> bool {
        self.floor.is_none() && !self.has_changes()
    }

    /// Moves the changes into a buffer, which must be written before the entries are used again.
    pub(crate) fn flush(&mut self, section: &Section, buffer: &mut EntryBuffer) {
        self.cache = None;
        if !self.has_changes() {
            return;
        }

        let prefix = section.prefix();
        if mem::take(&mut self.is_cleared) {
            buffer.clear_prefix(&prefix);
        }
        if self.floor.is_none() {
            self.floor = self.changes.keys().next().cloned();
        }
        for (key, change) in mem::take(&mut self.changes) {
            buffer.push_entry(&prefix, key.as_bytes(), &change.value);
        }
    }

    /// Moves all entries from the disk into memory. There must be no changes.
    pub(crate) fn load(&mut self, section: &Section) -> Result {
        let mut next_key = self.floor.take().map(|floor| floor.as_bytes().to_vec());
        while let Some(from) = next_key {
            next_key = section.scan(&from, LOAD_PAGE_ENTRIES, |key, value| {
                let change = Change {
                    value: EntryValue::from_slice(value),
                    hides_stored: false,
                };
                self.changes.insert(EntryKey::new(key), change);
            })?;
        }
        Ok(())
    }

    /// Starts to note changes, so that they can be rolled back. No flush may come until they are,
    /// or are committed.
    pub(crate) fn begin(&mut self) {
        self.undo = Some(Box::new(UndoLog {
            floor: self.floor.clone(),
            is_cleared: self.is_cleared,
            steps: Vec::new(),
        }));
    }

    pub(crate) fn commit(&mut self) {
        self.undo = None;
    }

    /// Undoes all changes since [`begin`](Self::begin).
    pub(crate) fn roll_back(&mut self) {
        let Some(undo) = self.undo.take() else {
            return;
        };
        self.floor = undo.floor;
        self.is_cleared = undo.is_cleared;
        for step in undo.steps.into_iter().rev() {
            match step {
                UndoStep::Cleared(changes) => self.changes = changes,
                UndoStep::Changed { key, before } => {
                    match before {
                        Some(change) => self.changes.insert(key, change),
                        None => self.changes.remove(&key),
                    };
                }
            }
        }
    }
}

/// The first change in a range that is not a deletion.
fn first_changed(changes: &Changes, from: &EntryKey, until: Bound<&EntryKey>) -> Option<Entry> {
    let mut in_range = changes.range::<EntryKey, _>((Bound::Included(from), until));
    let (key, change) = in_range.find(|(_, change)| change.value().is_some())?;
    Some(Entry {
        key: key.clone(),
        value: change.value.clone(),
    })
}

/// The first entry from a key on, within the range of a page that holds the key.
fn first_in_page(changes: &Changes, page: &Page, from: &EntryKey) -> Option<Entry> {
    let is_deleted = |key: &EntryKey| changes.get(key).is_some_and(|new| new.value().is_none());
    let mut stored = page.entries_from(from).iter();
    let stored = stored.find(|entry| !is_deleted(&entry.key));

    // A change of the stored entry's own key replaces that entry.
    let until = match (stored, &page.until) {
        (Some(entry), _) => Bound::Included(&entry.key),
        (None, Some(until)) => Bound::Excluded(until),
        (None, None) => Bound::Unbounded,
    };
    first_changed(changes, from, until).or_else(|| stored.cloned())
}
