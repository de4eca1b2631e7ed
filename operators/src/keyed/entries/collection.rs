//! A map or a list of one key: ordered entries with a length and an expiry.
//!
//! # Invariants
//!
//! - Each entry of a map that expires has exactly one entry in the expiry index.
//! - A list's entries expire from the front, so a list needs no index.
//! - No entry expires before `next_expiry`, and none after `last_expiry`.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use tejo_core::{
    Result,
    engine::{END_OF_TIME, NO_TIME},
};

use super::{
    bytes::{Entry, EntryKey, EntryValue},
    ordered::OrderedEntries,
    spec::CollectionKind,
    value::{Indexed, entry_value, expiry_of, index_key, payload_of, position_key},
};
use crate::keyed::{
    disk::{KeyOnDisk, Section},
    stored::stored_as_tuple,
};

pub(crate) const ENTRIES_SECTION: u8 = 0;
const INDEX_SECTION: u8 = 1;

/// A map or a list. The stored field names are short because every key repeats them.
#[derive(Serialize, Deserialize)]
pub(crate) struct Collection {
    #[serde(rename = "n")]
    name: Cow<'static, str>,
    #[serde(rename = "h")]
    header: Header,
    #[serde(rename = "e")]
    entries: OrderedEntries,
    #[serde(
        rename = "x",
        default,
        skip_serializing_if = "OrderedEntries::is_unused"
    )]
    expiry_index: OrderedEntries,
    /// The header as it was at [`begin`](Self::begin).
    #[serde(skip)]
    header_before: Option<Header>,
}

#[derive(Clone, Copy)]
struct Header {
    len: u64,
    /// For a list: the position of its first entry.
    front: u64,
    next_expiry: i64,
    last_expiry: i64,
}

stored_as_tuple!(Header {
    len,
    front,
    next_expiry,
    last_expiry
});

impl Header {
    const EMPTY: Self = Self {
        len: 0,
        front: 0,
        next_expiry: END_OF_TIME,
        last_expiry: NO_TIME,
    };

    fn note_expiry(&mut self, time: i64) {
        self.next_expiry = self.next_expiry.min(time);
        self.last_expiry = self.last_expiry.max(time);
    }

    fn count_removal(&mut self) {
        self.len -= 1;
        if self.len == 0 {
            self.next_expiry = END_OF_TIME;
            self.last_expiry = NO_TIME;
        }
    }
}

/// What maps and lists have in common.
impl Collection {
    pub(super) fn new(name: &'static str) -> Self {
        Self {
            name: name.into(),
            header: Header::EMPTY,
            entries: OrderedEntries::default(),
            expiry_index: OrderedEntries::default(),
            header_before: None,
        }
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn len(&self) -> u64 {
        self.header.len
    }

    /// When [`expire`](Self::expire) must next be called, or `END_OF_TIME`.
    pub(crate) fn next_expiry(&self) -> i64 {
        self.header.next_expiry
    }

    /// The first entry whose key is not below `from`.
    pub(crate) fn first_from(&mut self, from: &EntryKey, disk: KeyOnDisk) -> Result<Option<Entry>> {
        if self.header.len == 0 {
            return Ok(None);
        }
        let section = disk.section(&self.name, ENTRIES_SECTION);
        self.entries.first_from(from, &section)
    }

    pub(crate) fn clear(&mut self, disk: KeyOnDisk) {
        // A list's positions go on, so that an iterator does not take new entries for old ones.
        self.header = Header {
            front: self.header.front + self.header.len,
            ..Header::EMPTY
        };
        for (entries, section) in self.sections(disk) {
            entries.clear(&section);
        }
    }

    /// Removes the entries that have expired by `now`.
    #[inline]
    pub(crate) fn expire(&mut self, kind: CollectionKind, now: i64, disk: KeyOnDisk) -> Result {
        if now < self.header.next_expiry {
            return Ok(());
        }
        // A single entry is cheaper to delete by its key than by a scan at the next flush.
        if now >= self.header.last_expiry && self.header.len > 1 {
            self.clear(disk);
            return Ok(());
        }
        self.header.next_expiry = match kind {
            CollectionKind::Map => self.expire_by_index(now, disk)?,
            CollectionKind::List => self.expire_from_front(now, disk)?,
        };
        Ok(())
    }

    /// The entries and the expiry index, each with its place on disk.
    pub(super) fn sections<'a>(
        &'a mut self,
        disk: KeyOnDisk<'a>,
    ) -> [(&'a mut OrderedEntries, Section<'a>); 2] {
        [
            (&mut self.entries, disk.section(&self.name, ENTRIES_SECTION)),
            (
                &mut self.expiry_index,
                disk.section(&self.name, INDEX_SECTION),
            ),
        ]
    }

    /// Whether there is no entry, and no deletion that has yet to be written.
    pub(super) fn is_gone(&self) -> bool {
        self.header.len == 0 && !self.entries.has_changes() && !self.expiry_index.has_changes()
    }

    /// About how many bytes the entries in memory take. It goes through all of them.
    pub(super) fn memory(&self) -> usize {
        self.entries.memory() + self.expiry_index.memory()
    }

    /// Gives `visit` the collection's name and the value of each entry in memory, in order. There
    /// must be no deletion.
    pub(super) fn for_each_in_memory(
        &mut self,
        visit: &mut impl FnMut(&str, &mut EntryValue) -> Result,
    ) -> Result {
        let mut values = self.entries.changed_values();
        values.try_for_each(|value| visit(&self.name, value))
    }

    pub(super) fn begin(&mut self) {
        self.header_before = Some(self.header);
        self.entries.begin();
        self.expiry_index.begin();
    }

    pub(super) fn commit(&mut self) {
        self.header_before = None;
        self.entries.commit();
        self.expiry_index.commit();
    }

    /// Undoes all changes since [`begin`](Self::begin). Returns `false` if the collection did not
    /// exist then.
    pub(super) fn roll_back(&mut self) -> bool {
        let Some(header) = self.header_before.take() else {
            return false;
        };
        self.header = header;
        self.entries.roll_back();
        self.expiry_index.roll_back();
        true
    }
}

/// A collection that is a map.
impl Collection {
    /// The payload of a key's entry.
    #[inline]
    pub(crate) fn get(&mut self, key: &EntryKey, disk: KeyOnDisk) -> Result<Option<&[u8]>> {
        let section = disk.section(&self.name, ENTRIES_SECTION);
        Ok(self.entries.get(key, &section)?.map(payload_of))
    }

    /// Sets a key's entry. Its expiry never moves back, which a record out of order could ask for.
    #[inline]
    pub(crate) fn insert(
        &mut self,
        key: &EntryKey,
        payload: &[u8],
        expiry: Option<i64>,
        disk: KeyOnDisk,
    ) -> Result {
        let section = disk.section(&self.name, ENTRIES_SECTION);
        let value = entry_value(expiry, payload);
        let value_bytes = value.len();
        let before = self.entries.replace(key, value, &section)?;
        self.header.len += u64::from(before.is_none());
        let Some(expiry) = expiry else {
            return Ok(());
        };

        let index = disk.section(&self.name, INDEX_SECTION);
        match before.as_deref().and_then(expiry_of) {
            Some(earlier) if earlier == expiry => return Ok(()),
            Some(later) if later > expiry => {
                let value = entry_value(Some(later), payload);
                self.entries.replace(key, value, &section)?;
                return Ok(());
            }
            Some(earlier) => {
                let stale = index_key(earlier, key);
                self.expiry_index
                    .delete_present(stale, Indexed::VALUE_BYTES, &index);
            }
            None => {}
        }
        self.expiry_index.insert_absent(
            index_key(expiry, key),
            Indexed::value(value_bytes),
            &index,
        );
        self.header.note_expiry(expiry);
        Ok(())
    }

    /// Removes a key's entry, and returns its value.
    pub(crate) fn remove(&mut self, key: EntryKey, disk: KeyOnDisk) -> Result<Option<EntryValue>> {
        let section = disk.section(&self.name, ENTRIES_SECTION);
        let Some(value) = self.entries.get(&key, &section)? else {
            return Ok(None);
        };
        let value = EntryValue::from_slice(value);

        if let Some(expiry) = expiry_of(&value) {
            let index = disk.section(&self.name, INDEX_SECTION);
            self.expiry_index
                .delete_present(index_key(expiry, &key), Indexed::VALUE_BYTES, &index);
        }
        self.entries.delete_present(key, value.len(), &section);
        self.header.count_removal();
        Ok(Some(value))
    }

    /// Returns the expiry of the first entry that is left.
    fn expire_by_index(&mut self, now: i64, disk: KeyOnDisk) -> Result<i64> {
        let section = disk.section(&self.name, ENTRIES_SECTION);
        let index = disk.section(&self.name, INDEX_SECTION);
        while self.header.len > 0
            && let Some(first) = self.expiry_index.first_from(&EntryKey::default(), &index)?
        {
            let indexed = Indexed::read(&first)?;
            if indexed.expiry > now {
                return Ok(indexed.expiry);
            }
            self.expiry_index
                .delete_present(first.key, Indexed::VALUE_BYTES, &index);
            self.entries
                .delete_present(indexed.key, indexed.value_bytes, &section);
            self.header.count_removal();
        }
        Ok(END_OF_TIME)
    }
}

/// A collection that is a list.
impl Collection {
    /// Appends an entry, which expires no earlier than those before it.
    pub(crate) fn push(&mut self, payload: &[u8], expiry: Option<i64>, disk: KeyOnDisk) {
        let expiry = expiry.map(|time| time.max(self.header.last_expiry));
        if let Some(time) = expiry {
            self.header.note_expiry(time);
        }

        let key = position_key(self.header.front + self.header.len);
        let section = disk.section(&self.name, ENTRIES_SECTION);
        self.entries
            .insert_absent(key, entry_value(expiry, payload), &section);
        self.header.len += 1;
    }

    /// The payload of the entry that has `index` others before it.
    pub(crate) fn at(&mut self, index: u64, disk: KeyOnDisk) -> Result<Option<&[u8]>> {
        if index >= self.header.len {
            return Ok(None);
        }
        self.get(&position_key(self.header.front + index), disk)
    }

    /// Removes the first entry, and returns its value.
    pub(crate) fn pop_front(&mut self, disk: KeyOnDisk) -> Result<Option<EntryValue>> {
        let Some(Entry { key, value }) = self.front(disk)? else {
            return Ok(None);
        };
        self.delete_front(key, value.len(), disk);
        Ok(Some(value))
    }

    /// This scans where a lookup would do, because a scan reads the next entries too.
    fn front(&mut self, disk: KeyOnDisk) -> Result<Option<Entry>> {
        self.first_from(&EntryKey::default(), disk)
    }

    fn delete_front(&mut self, key: EntryKey, value_bytes: usize, disk: KeyOnDisk) {
        let section = disk.section(&self.name, ENTRIES_SECTION);
        self.entries.delete_present(key, value_bytes, &section);
        self.header.front += 1;
        self.header.count_removal();
    }

    /// Returns the expiry of the first entry that is left.
    fn expire_from_front(&mut self, now: i64, disk: KeyOnDisk) -> Result<i64> {
        while let Some(Entry { key, value }) = self.front(disk)? {
            let expiry = expiry_of(&value).unwrap_or(END_OF_TIME);
            if expiry > now {
                return Ok(expiry);
            }
            self.delete_front(key, value.len(), disk);
        }
        Ok(END_OF_TIME)
    }
}
