//! A journal in sled.
//!
//! # Invariants
//!
//! - Entries are numbered from 0 with no gaps, and [`SledJournal::append`] returns only when its
//!   entry is on disk.
//! - A segment is one sled database, named by its first entry, and is deleted whole. sled does not
//!   give space back and its memory follows the size of a database more than its cache setting, so
//!   both are bounded this way.
//! - A segment counts only once it has its `format` file, written after its first entry.
//! - The last entry is never deleted, because it holds the source's own position.
//! - Only the segment that is being written stays open. Any other is opened for a moment to read
//!   ahead in it, and in one process only one at a time. An open database has 6 MB of page tables,
//!   which an allocator that reuses memory must clear and so makes resident.
//!
//! sled's `flush` calls `sync_file_range`, which makes neither a file's length nor the drive's
//! cache durable, and it does not sync large values at all. So the journal syncs sled's files
//! itself.

use std::{
    collections::{BTreeMap, HashSet},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use sled::IVec;

use crate::base::{Error, Result, disk};

const FORMAT: &str = "tejo-journal 1\n";
const SEGMENT_BYTES: usize = 16 << 20;
const SEGMENT_AGE: Duration = Duration::from_secs(600);

/// sled rewrites a leaf's values as it grows, which triples the writing. A new tree every so often
/// avoids that.
const TREE_BYTES: usize = 64 << 10;

/// How much is read from a segment each time that it is opened.
const READ_AHEAD_BYTES: usize = 4 << 20;

pub(super) struct SledJournal {
    folder: PathBuf,
    state: Mutex<JournalState>,
}

#[derive(Default)]
struct JournalState {
    /// The first entry of each segment.
    segments: Vec<u64>,
    next: u64,
    writing: Option<SegmentWriter>,
    /// Entries that were read ahead, until they are asked for.
    ahead: BTreeMap<u64, IVec>,
    closed: bool,
}

struct Segment {
    first: u64,
    path: PathBuf,
    db: sled::Db,
    /// Each is named by its first entry.
    trees: Vec<(u64, sled::Tree)>,
}

struct SegmentWriter {
    segment: Segment,
    began: Instant,
    bytes: usize,
    tree_bytes: usize,
    synced_blobs: HashSet<String>,
}

fn segment_path(folder: &Path, first: u64) -> PathBuf {
    folder.join(format!("{first:020}"))
}

fn sled_error(path: &Path) -> impl Fn(sled::Error) -> Error {
    move |cause| match cause {
        sled::Error::Io(cause) => Error::file("use the journal", path, &cause),
        cause => Error::permanent(format!(
            "the journal {path} is damaged: {cause}",
            path = path.display()
        )),
    }
}

fn number(key: &[u8]) -> Option<u64> {
    key.try_into().ok().map(u64::from_be_bytes)
}

impl Segment {
    fn open(folder: &Path, first: u64) -> Result<Self> {
        let path = segment_path(folder, first);
        let config = sled::Config::new()
            .path(&path)
            .cache_capacity(1 << 20)
            .flush_every_ms(None);
        // sled's background threads hold its lock for a moment after the last handle is dropped.
        let deadline = Instant::now() + Duration::from_secs(5);
        let db = loop {
            match config.open() {
                Err(sled::Error::Io(cause))
                    if cause.kind() == std::io::ErrorKind::Other && Instant::now() < deadline =>
                {
                    std::thread::sleep(Duration::from_millis(5));
                }
                opened => break opened.map_err(sled_error(&path))?,
            }
        };
        let names = db
            .tree_names()
            .into_iter()
            .filter_map(|name| Some((number(&name)?, name)));
        let trees: sled::Result<Vec<_>> = names
            .map(|(first, name)| Ok((first, db.open_tree(name)?)))
            .collect();
        let mut trees = trees.map_err(sled_error(&path))?;
        trees.sort_by_key(|(first, _)| *first);
        Ok(Self {
            first,
            path,
            db,
            trees,
        })
    }

    /// Opens a segment that is not being written, for the time of `look`.
    fn visit<R>(folder: &Path, first: u64, look: impl FnOnce(&Self) -> Result<R>) -> Result<R> {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _guard = ONE_AT_A_TIME.lock();
        let segment = Self::open(folder, first)?;
        look(&segment)
    }

    /// The entries from `from` on, up to [`READ_AHEAD_BYTES`] of them.
    fn read_ahead(&self, from: u64) -> Result<BTreeMap<u64, IVec>> {
        let mut entries = BTreeMap::new();
        let mut bytes = 0;
        for entry in from.. {
            let Some(value) = self.get(entry)? else { break };
            bytes += value.len();
            entries.insert(entry, value);
            if bytes >= READ_AHEAD_BYTES {
                break;
            }
        }
        Ok(entries)
    }

    fn get(&self, entry: u64) -> Result<Option<IVec>> {
        let Some((_, tree)) = self.trees.iter().rfind(|(first, _)| *first <= entry) else {
            return Ok(None);
        };
        tree.get(entry.to_be_bytes())
            .map_err(sled_error(&self.path))
    }

    /// The number after its last entry.
    fn end(&self) -> Result<u64> {
        for (_, tree) in self.trees.iter().rev() {
            if let Some(last) = tree
                .last()
                .map_err(sled_error(&self.path))?
                .and_then(|(key, _)| number(&key))
            {
                return Ok(last + 1);
            }
        }
        Err(Error::permanent(format!(
            "the journal {path} is damaged: it has lost its entries",
            path = self.path.display()
        )))
    }
}

/// sled removes the blobs that it has rewritten, from another thread.
fn sync_blob(blob: &Path) -> Result {
    disk::sync(blob).or_else(|cause| if blob.exists() { Err(cause) } else { Ok(()) })
}

impl SegmentWriter {
    fn append(&mut self, entry: u64, bytes: &[u8]) -> Result {
        let Segment {
            path, db, trees, ..
        } = &mut self.segment;
        if trees.is_empty() || self.tree_bytes >= TREE_BYTES {
            trees.push((
                entry,
                db.open_tree(entry.to_be_bytes())
                    .map_err(sled_error(path))?,
            ));
            self.tree_bytes = 0;
        }
        trees[trees.len() - 1]
            .1
            .insert(entry.to_be_bytes(), bytes)
            .map_err(sled_error(path))?;
        db.flush().map_err(sled_error(path))?;
        self.bytes += bytes.len();
        self.tree_bytes += bytes.len();

        let blobs = disk::list(&path.join("blobs"))?.into_iter();
        let fresh: Vec<_> = blobs
            .filter(|(name, _)| self.synced_blobs.insert(name.clone()))
            .collect();
        fresh.iter().try_for_each(|(_, blob)| sync_blob(blob))?;
        if !fresh.is_empty() {
            disk::sync(&path.join("blobs"))?;
        }
        disk::sync(&path.join("db"))
    }
}

/// The whole segments in a journal's folder, by first entry.
pub(crate) fn segments(folder: &Path) -> Result<Vec<(u64, PathBuf)>> {
    Ok(disk::numbered(folder)?
        .into_iter()
        .filter(|(_, path)| path.join("format").exists())
        .collect())
}

impl SledJournal {
    pub(super) fn open(folder: &Path) -> Result<Self> {
        disk::create_folder(folder)?;
        disk::sweep(folder)?;
        let mut state = JournalState::default();
        for (first, path) in disk::numbered(folder)? {
            match std::fs::read_to_string(path.join("format")) {
                Ok(format) if format == FORMAT => state.segments.push(first),
                Ok(format) => {
                    let path = path.display();
                    let format = format.trim();
                    return Err(Error::permanent(format!(
                        "the journal {path} has the unknown format {format:?}; use a newer program"
                    )));
                }
                // Nothing in it was ever acknowledged.
                Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => {
                    disk::remove_folder(&path)?
                }
                Err(cause) => return Err(Error::file("read", &path, &cause)),
            }
        }
        if let Some(&first) = state.segments.last() {
            state.next = Segment::visit(folder, first, Segment::end)?;
            // An entry that the last process wrote but did not sync is about to be relied on.
            let path = segment_path(folder, first);
            for (_, blob) in disk::list(&path.join("blobs"))? {
                sync_blob(&blob)?;
            }
            disk::sync(&path.join("blobs")).and_then(|()| disk::sync(&path.join("db")))?;
        }
        Ok(Self {
            folder: folder.to_owned(),
            state: state.into(),
        })
    }

    /// The entries that it holds.
    pub(super) fn extent(&self) -> std::ops::Range<u64> {
        let state = self.state.lock();
        state.segments.first().copied().unwrap_or(state.next)..state.next
    }

    fn lock(&self) -> Result<parking_lot::MutexGuard<'_, JournalState>> {
        Some(self.state.lock())
            .filter(|state| !state.closed)
            .ok_or_else(|| Error::permanent("the journal is closed"))
    }

    /// The entries of the segment that was written last.
    pub(super) fn last_segment(&self) -> std::ops::Range<u64> {
        let state = self.state.lock();
        state.segments.last().copied().unwrap_or(state.next)..state.next
    }

    /// Adds an entry durably, and says how many segments there are. `bytes` is told whether it is
    /// the first of a segment. Each process begins a segment of its own.
    pub(super) fn append(&self, bytes: impl FnOnce(bool) -> Result<Vec<u8>>) -> Result<usize> {
        let state = &mut *self.lock()?;
        let entry = state.next;
        let full = |writer: &SegmentWriter| {
            writer.bytes >= SEGMENT_BYTES || writer.began.elapsed() >= SEGMENT_AGE
        };
        match &mut state.writing {
            Some(writer) if !full(writer) => writer.append(entry, &bytes(false)?)?,
            writing => {
                *writing = None;
                // Reads that overtook each other at the start may have left entries behind.
                state.ahead.clear();
                let segment = Segment::open(&self.folder, entry)?;
                let began = Instant::now();
                let mut writer = SegmentWriter {
                    segment,
                    began,
                    bytes: 0,
                    tree_bytes: 0,
                    synced_blobs: HashSet::new(),
                };
                writer.append(entry, &bytes(true)?)?;
                let path = &writer.segment.path;
                disk::sync(&path.join("conf"))?;
                disk::write(&path.join("format.tmp"), [FORMAT.as_bytes()])?;
                disk::sync(path)?;
                disk::rename(&path.join("format.tmp"), &path.join("format"))?;
                disk::sync(&self.folder)?;
                state.segments.push(entry);
                *writing = Some(writer);
            }
        }
        state.next += 1;
        Ok(state.segments.len())
    }

    pub(super) fn read(&self, entry: u64) -> Result<IVec> {
        let state = &mut *self.lock()?;
        let missing = || {
            let folder = self.folder.display();
            Error::permanent(format!(
                "the journal {folder} has lost entry {entry}; restore the state folder from a \
                 backup"
            ))
        };
        let first = *state
            .segments
            .iter()
            .rfind(|&&first| first <= entry)
            .ok_or_else(missing)?;
        if let Some(writer) = state
            .writing
            .as_ref()
            .filter(|writer| writer.segment.first == first)
        {
            return writer.segment.get(entry)?.ok_or_else(missing);
        }
        if !state.ahead.contains_key(&entry) {
            state.ahead = Segment::visit(&self.folder, first, |segment| segment.read_ahead(entry))?;
        }
        state.ahead.remove(&entry).ok_or_else(missing)
    }

    /// Deletes the segments that end before `first_needed` and were last written more than
    /// `retention` ago.
    pub(super) fn trim(&self, first_needed: u64, retention: Duration) -> Result {
        loop {
            let mut state = self.lock()?;
            let [first, next, ..] = state.segments[..] else {
                return Ok(());
            };
            // Opening a segment changes its files, but the next segment's `format` tells when this
            // one was left.
            let left = std::fs::metadata(segment_path(&self.folder, next).join("format"))
                .and_then(|file| file.modified());
            if next > first_needed
                || left.is_ok_and(|left| left.elapsed().unwrap_or_default() < retention)
            {
                return Ok(());
            }
            state.segments.remove(0);
            drop(state);
            disk::remove_folder(&segment_path(&self.folder, first))?;
        }
    }

    pub(super) fn close(&self) {
        let mut state = self.state.lock();
        state.writing = None;
        state.ahead.clear();
        state.closed = true;
    }
}
