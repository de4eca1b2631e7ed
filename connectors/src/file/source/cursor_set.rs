//! All files of one source, indexed so that no read has to go through them.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    path::PathBuf,
    sync::Arc,
};

use tejo_core::{Outbox, Result};
use tejo_formats::{BuiltinFormat, Chunk, Splitter};

use super::{
    cursor::Cursor,
    fetch::{Access, Mode},
    listing::path_of,
    position::{Place, Places},
};

/// Each open file holds a descriptor and a buffer.
const MAX_OPEN: usize = 32;

/// Files are known by their names in the listing. A cursor changes only through this type, which
/// keeps the indexes true.
pub(super) struct Cursors {
    pub(super) root: PathBuf,
    pub(super) access: Arc<Access>,
    /// Each file gets one like it.
    splitter: Splitter,
    all: BTreeMap<String, Entry>,
    /// The files that may have something to read.
    ready: BTreeSet<String>,
    /// Those of them that have not been begun.
    untouched: BTreeSet<String>,
    /// The files that are open, the least recently read first.
    open: VecDeque<String>,
    places: Places,
    bytes_done: u64,
    bytes_in_all: u64,
}

struct Entry {
    cursor: Cursor,
    /// Its share of `bytes_done`.
    done: u64,
}

/// The file to read next.
pub(super) struct FormatChoice {
    pub(super) name: String,
    /// Whether one record is enough, to learn where the file stands in event time.
    is_glance: bool,
}

impl Cursors {
    pub(super) fn new(root: PathBuf, access: Arc<Access>, splitter: Splitter) -> Self {
        Self {
            root,
            access,
            splitter,
            all: BTreeMap::new(),
            ready: BTreeSet::new(),
            untouched: BTreeSet::new(),
            open: VecDeque::new(),
            places: Places::new_sync(),
            bytes_done: 0,
            bytes_in_all: 0,
        }
    }

    pub(super) fn add(&mut self, name: String, length: u64, place: Place) {
        let path = path_of(&self.root, &name);
        let splitter = self.splitter.another(BuiltinFormat::of_file(&path));
        let cursor = Cursor::new(path, length, place, self.access.clone(), splitter);
        self.bytes_in_all += length;
        self.all.insert(name.clone(), Entry { cursor, done: 0 });
        self.index(&name);
    }

    pub(super) fn remove(&mut self, name: &str) -> Option<Cursor> {
        let Entry { cursor, done } = self.all.remove(name)?;
        self.ready.remove(name);
        self.untouched.remove(name);
        self.places.remove_mut(name);
        self.bytes_done -= done;
        self.bytes_in_all -= cursor.length;
        Some(cursor)
    }

    pub(super) fn change(&mut self, name: &str, change: impl FnOnce(&mut Cursor)) {
        if let Some(entry) = self.all.get_mut(name) {
            change(&mut entry.cursor);
            self.index(name);
        }
    }

    fn index(&mut self, name: &str) {
        let Some(Entry { cursor, done }) = self.all.get_mut(name) else {
            return;
        };
        let is_untouched = !cursor.waiting && !cursor.is_begun();
        for (set, belongs) in [
            (&mut self.ready, !cursor.waiting),
            (&mut self.untouched, is_untouched),
        ] {
            if belongs {
                set.insert(name.to_owned());
            } else {
                set.remove(name);
            }
        }
        if cursor.is_begun() || self.access.mode != Mode::Once {
            self.places.insert_mut(name.to_owned(), cursor.place());
        }
        self.bytes_done = self.bytes_done - *done + cursor.done();
        *done = cursor.done();
    }

    pub(super) fn get(&self, name: &str) -> Option<&Cursor> {
        self.all.get(name).map(|entry| &entry.cursor)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&String, &Cursor)> {
        self.all.iter().map(|(name, entry)| (name, &entry.cursor))
    }

    pub(super) fn untouched(&self) -> impl Iterator<Item = &Cursor> {
        self.untouched.iter().filter_map(|name| self.get(name))
    }

    /// Whether a file that has not finished may have something to read.
    pub(super) fn has_backlog(&self) -> bool {
        self.ready
            .iter()
            .filter_map(|name| self.get(name))
            .any(|cursor| !cursor.finished)
    }

    pub(super) fn places(&self) -> Places {
        self.places.clone()
    }

    /// The name in the listing of the file that is this partition.
    fn name_of(&self, partition: &str) -> Option<String> {
        let below = partition.strip_prefix(&*self.root.to_string_lossy())?;
        Some(format!("/{}", below.trim_start_matches('/')))
    }

    /// Without event time, files are read in order of name. With it, each is glanced at, and then
    /// the slowest is read.
    pub(super) fn choose(&self, out: &Outbox<Chunk>) -> Option<FormatChoice> {
        let whole = |name: &String| FormatChoice {
            name: name.clone(),
            is_glance: false,
        };
        let Some(slowest) = out.slowest().filter(|_| self.all.len() > 1) else {
            return self.ready.first().map(whole);
        };
        if let Some(name) = self.untouched.first() {
            return Some(FormatChoice {
                name: name.clone(),
                is_glance: true,
            });
        }
        let may_be_read = |name: &&String| {
            self.access.mode == Mode::Once
                || self
                    .get(name)
                    .is_some_and(|cursor| !out.is_ahead(&cursor.name()))
        };
        let behind = self.name_of(slowest).and_then(|name| self.ready.get(&name));
        behind
            .or_else(|| self.ready.iter().find(may_be_read))
            .map(whole)
    }

    pub(super) async fn give(
        &mut self,
        FormatChoice { name, is_glance }: &FormatChoice,
        out: &mut Outbox<Chunk>,
    ) -> Result {
        self.open.retain(|open| open != name);
        self.open.push_back(name.clone());
        if self.open.len() > MAX_OPEN
            && let Some(oldest) = self.open.pop_front()
        {
            self.change(&oldest, Cursor::rest);
        }
        if let Some(entry) = self.all.get_mut(name) {
            let limit = if *is_glance {
                Some(1)
            } else {
                out.rate_limit()
            };
            entry.cursor.give(out, limit).await?;
            self.index(name);
        }
        if self.access.mode == Mode::Once {
            out.progress(self.bytes_done, self.bytes_in_all);
        }
        Ok(())
    }
}
