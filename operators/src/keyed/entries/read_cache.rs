//! What one key's ordered entries have last read from disk.
//!
//! The cache says what the disk holds, whatever has changed in memory since. So it is valid until
//! those changes are flushed.

use tejo_core::Result;

use super::bytes::{Entry, EntryKey, EntryValue};
use crate::keyed::disk::Section;

/// A page is this long after a jump. It doubles while a scan goes on, up to the maximum.
const FIRST_PAGE_ENTRIES: usize = 8;
const MAX_PAGE_ENTRIES: usize = 1024;

#[derive(Default)]
pub(super) struct ReadCache {
    page: Option<Page>,
    /// A write mostly follows a read of the same key, and needs the old value too.
    last_lookup: Option<Lookup>,
}

/// All entries that the disk holds in a range of keys.
pub(super) struct Page {
    from: EntryKey,
    /// The first key after the range, or `None` if the range is open.
    pub(super) until: Option<EntryKey>,
    entries: Vec<Entry>,
    /// The number of entries that was asked for.
    limit: usize,
    /// The memory that the page takes.
    bytes: usize,
}

struct Lookup {
    key: EntryKey,
    value: Option<EntryValue>,
}

impl Page {
    fn read(from: &EntryKey, limit: usize, section: &Section) -> Result<Self> {
        let mut entries = Vec::new();
        let mut bytes = 0;
        let until = section.scan(from.as_bytes(), limit, |key, value| {
            bytes += size_of::<Entry>() + key.len() + value.len();
            entries.push(Entry {
                key: EntryKey::new(key),
                value: EntryValue::from_slice(value),
            });
        })?;
        Ok(Self {
            from: from.clone(),
            until: until.map(|key| EntryKey::new(&key)),
            entries,
            limit,
            bytes,
        })
    }

    fn covers(&self, key: &EntryKey) -> bool {
        self.from <= *key && self.until.as_ref().is_none_or(|until| key < until)
    }

    pub(super) fn entries_from(&self, key: &EntryKey) -> &[Entry] {
        &self.entries[self.entries.partition_point(|entry| entry.key < *key)..]
    }
}

impl ReadCache {
    /// The value that the disk holds for a key.
    pub(super) fn get(&mut self, key: &EntryKey, section: &Section) -> Result<Option<&[u8]>> {
        if let Some(page) = self.page.as_ref().filter(|page| page.covers(key)) {
            let first = page.entries_from(key).first();
            let found = first.filter(|entry| entry.key == *key);
            return Ok(found.map(|entry| entry.value.as_slice()));
        }

        let lookup = match self.last_lookup.take() {
            Some(lookup) if lookup.key == *key => lookup,
            earlier => {
                let value = section.get(key.as_bytes())?;
                let lookup = Lookup {
                    key: key.clone(),
                    value: value.map(|value| EntryValue::from_slice(&value)),
                };
                section
                    .usage()
                    .release(earlier.map_or(0, |old| old.bytes()));
                section.usage().hold(lookup.bytes());
                lookup
            }
        };
        Ok(self.last_lookup.insert(lookup).value.as_deref())
    }

    /// A page whose range holds this key.
    pub(super) fn page_at(&mut self, key: &EntryKey, section: &Section) -> Result<&Page> {
        let page = match self.page.take() {
            Some(page) if page.covers(key) => page,
            earlier => {
                let limit = match &earlier {
                    Some(page) if page.until.as_ref() == Some(key) => page.limit * 2,
                    _ => FIRST_PAGE_ENTRIES,
                };
                let page = Page::read(key, limit.min(MAX_PAGE_ENTRIES), section)?;
                section.usage().release(earlier.map_or(0, |old| old.bytes));
                section.usage().hold(page.bytes);
                page
            }
        };
        Ok(self.page.insert(page))
    }
}

impl Lookup {
    fn bytes(&self) -> usize {
        size_of::<ReadCache>() + self.value.as_ref().map_or(0, EntryValue::len)
    }
}
