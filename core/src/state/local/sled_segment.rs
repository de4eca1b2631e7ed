//! One segment of a journal: a sled database, in a folder that is named by its first entry.
//!
//! sled's `flush` calls `sync_file_range`, which makes neither a file's length nor the drive's
//! cache durable, and it does not sync large values (*blobs*) at all. So a segment syncs sled's
//! files itself.
//!
//! # Invariants
//!
//! - A segment counts only once it has its `format` file, which is written after its first entry.

use std::{
    collections::{BTreeMap, HashSet},
    fs, io,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use sled::IVec;

use crate::base::{Error, Result, disk};

const FORMAT_FILE: &str = "format";
const FORMAT: &str = "tejo-journal 1\n";

/// A segment is full at this size or at this age.
const MAX_SEGMENT_BYTES: usize = 16 << 20;
const MAX_SEGMENT_AGE: Duration = Duration::from_secs(600);

/// sled rewrites a leaf's values as it grows, which triples the writing. Beginning a new tree after
/// this many bytes avoids that.
const MAX_TREE_BYTES: usize = 64 << 10;

/// How much is read from a segment each time that it is opened.
const READ_AHEAD_BYTES: usize = 4 << 20;

/// sled's background threads hold its lock for a moment after the last handle is dropped. Opening
/// waits this long for the lock.
const OPEN_TIMEOUT: Duration = Duration::from_secs(5);
const OPEN_RETRY_DELAY: Duration = Duration::from_millis(5);

/// An open segment.
pub(super) struct Segment {
    /// The number of the segment's first entry.
    pub(super) first: u64,
    path: PathBuf,
    db: sled::Db,
    /// The sled trees that hold the entries, in order.
    trees: Vec<EntryTree>,
}

struct EntryTree {
    /// The number of the tree's first entry, which is also its name.
    first: u64,
    entries: sled::Tree,
}

/// The segment that is being written.
pub(super) struct SegmentWriter {
    pub(super) segment: Segment,
    began: Instant,
    segment_bytes: usize,
    /// The size of the entries in the last tree.
    tree_bytes: usize,
    /// The names of the blobs that are durable.
    synced_blobs: HashSet<String>,
}

impl Segment {
    fn open(journal: &Path, first: u64) -> Result<Self> {
        let path = segment_path(journal, first);
        remove_unfinished_snapshots(&path)?;
        let db = open_database(&path).map_err(sled_error(&path))?;

        let mut trees = Vec::new();
        for name in db.tree_names() {
            if let Some(first) = entry_number(&name) {
                let entries = db.open_tree(name).map_err(sled_error(&path))?;
                trees.push(EntryTree { first, entries });
            }
        }
        trees.sort_by_key(|tree| tree.first);
        Ok(Self {
            first,
            path,
            db,
            trees,
        })
    }

    /// Opens a segment that is not being written, for the time of `read`. A process has only one
    /// such segment open at a time, to bound its memory.
    pub(super) fn with_open<R>(
        journal: &Path,
        first: u64,
        read: impl FnOnce(&Self) -> Result<R>,
    ) -> Result<R> {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

        let _guard = ONE_AT_A_TIME.lock();
        let segment = Self::open(journal, first)?;
        read(&segment)
    }

    /// The entries from `from` on, up to [`READ_AHEAD_BYTES`] of them.
    pub(super) fn read_ahead(&self, from: u64) -> Result<BTreeMap<u64, IVec>> {
        let mut entries = BTreeMap::new();
        let mut bytes = 0;
        let mut entry = from;
        while bytes < READ_AHEAD_BYTES
            && let Some(value) = self.get(entry)?
        {
            bytes += value.len();
            entries.insert(entry, value);
            entry += 1;
        }
        Ok(entries)
    }

    pub(super) fn get(&self, entry: u64) -> Result<Option<IVec>> {
        let Some(tree) = self.trees.iter().rfind(|tree| tree.first <= entry) else {
            return Ok(None);
        };
        tree.entries
            .get(entry.to_be_bytes())
            .map_err(sled_error(&self.path))
    }

    /// The number after the segment's last entry.
    pub(super) fn end(&self) -> Result<u64> {
        for tree in self.trees.iter().rev() {
            let last = tree.entries.last().map_err(sled_error(&self.path))?;
            if let Some((key, _)) = last
                && let Some(entry) = entry_number(&key)
            {
                return Ok(entry + 1);
            }
        }
        Err(Error::permanent(format!(
            "the journal {path} is damaged: it has lost its entries",
            path = self.path.display()
        )))
    }

    /// Begins a tree for the entries from `first` on.
    fn begin_tree(&mut self, first: u64) -> Result {
        let opened = self.db.open_tree(first.to_be_bytes());
        let entries = opened.map_err(sled_error(&self.path))?;
        self.trees.push(EntryTree { first, entries });
        Ok(())
    }

    /// Adds an entry to the last tree. The entry is not durable until sled's files are synced.
    fn insert(&self, entry: u64, bytes: &[u8]) -> Result {
        let tree = self.trees.last().expect("a tree is begun before an insert");
        tree.entries
            .insert(entry.to_be_bytes(), bytes)
            .map_err(sled_error(&self.path))?;
        self.db.flush().map_err(sled_error(&self.path))?;
        Ok(())
    }
}

impl SegmentWriter {
    /// Opens a new segment, which does not count until it is [published](Self::publish).
    pub(super) fn create(journal: &Path, first: u64) -> Result<Self> {
        Ok(Self {
            segment: Segment::open(journal, first)?,
            began: Instant::now(),
            segment_bytes: 0,
            tree_bytes: 0,
            synced_blobs: HashSet::new(),
        })
    }

    /// Makes the segment count, by giving it its `format` file. It must have its first entry.
    pub(super) fn publish(&self, journal: &Path) -> Result {
        let path = &self.segment.path;
        let scratch = path.join("format.tmp");
        disk::sync(&path.join("conf"))?;
        disk::write(&scratch, [FORMAT.as_bytes()])?;
        disk::sync(path)?;
        disk::rename(&scratch, &path.join(FORMAT_FILE))?;
        disk::sync(journal)
    }

    pub(super) fn is_full(&self) -> bool {
        self.segment_bytes >= MAX_SEGMENT_BYTES || self.began.elapsed() >= MAX_SEGMENT_AGE
    }

    /// Adds an entry, and returns when it is on disk.
    pub(super) fn append(&mut self, entry: u64, bytes: &[u8]) -> Result {
        if self.segment.trees.is_empty() || self.tree_bytes >= MAX_TREE_BYTES {
            self.segment.begin_tree(entry)?;
            self.tree_bytes = 0;
        }

        self.segment.insert(entry, bytes)?;
        self.tree_bytes += bytes.len();
        self.segment_bytes += bytes.len();

        self.sync_new_blobs()?;
        disk::sync(&self.segment.path.join("db"))
    }

    fn sync_new_blobs(&mut self) -> Result {
        let folder = self.segment.path.join("blobs");
        let mut has_new_blobs = false;
        for (name, blob) in disk::list(&folder)? {
            if self.synced_blobs.insert(name) {
                sync_blob(&blob)?;
                has_new_blobs = true;
            }
        }
        if has_new_blobs {
            disk::sync(&folder)?;
        }
        Ok(())
    }
}

/// The first entry of each segment that counts, in order. This changes nothing, so it needs no
/// lock on the state folder.
pub(super) fn list_segments(journal: &Path) -> Result<Vec<u64>> {
    let folders = disk::numbered(journal)?.into_iter();
    let published = folders.filter(|(_, path)| path.join(FORMAT_FILE).exists());
    Ok(published.map(|(first, _)| first).collect())
}

/// As [`list_segments`], but this checks their format, and removes the segments that do not count.
pub(super) fn recover_segments(journal: &Path) -> Result<Vec<u64>> {
    let mut segments = Vec::new();
    for (first, path) in disk::numbered(journal)? {
        match fs::read_to_string(path.join(FORMAT_FILE)) {
            Ok(format) if format == FORMAT => segments.push(first),
            Ok(format) => {
                return Err(Error::permanent(format!(
                    "the journal {path} has the unknown format {format:?}; use a newer program",
                    path = path.display(),
                    format = format.trim()
                )));
            }
            // The segment was never published, so nothing in it was acknowledged.
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => disk::remove_folder(&path)?,
            Err(cause) => return Err(Error::file("read", &path, &cause)),
        }
    }
    Ok(segments)
}

/// Makes all that a segment holds durable.
pub(super) fn sync_segment(journal: &Path, first: u64) -> Result {
    let path = segment_path(journal, first);
    let blobs = path.join("blobs");
    for (_, blob) in disk::list(&blobs)? {
        sync_blob(&blob)?;
    }
    disk::sync(&blobs)?;
    disk::sync(&path.join("db"))
}

/// The time since a segment was published, if the file system can tell.
pub(super) fn segment_age(journal: &Path, first: u64) -> Option<Duration> {
    let format_file = segment_path(journal, first).join(FORMAT_FILE);
    let published = fs::metadata(format_file).ok()?.modified().ok()?;
    Some(published.elapsed().unwrap_or_default())
}

pub(super) fn segment_path(journal: &Path, first: u64) -> PathBuf {
    journal.join(format!("{first:020}"))
}

/// sled writes a snapshot of its page table as it opens a database. If the process is killed then,
/// sled 0.34 takes the unfinished file for its latest snapshot, and reports corruption for good.
/// Without that file it recovers from its log.
fn remove_unfinished_snapshots(segment: &Path) -> Result {
    for (name, path) in disk::list(segment)? {
        if name.starts_with("snap.") && name.ends_with(".generating") {
            fs::remove_file(&path).map_err(disk::failed("remove", &path))?;
        }
    }
    Ok(())
}

fn open_database(path: &Path) -> sled::Result<sled::Db> {
    let config = sled::Config::new()
        .path(path)
        .cache_capacity(1 << 20)
        .flush_every_ms(None);
    let deadline = Instant::now() + OPEN_TIMEOUT;
    loop {
        match config.open() {
            // This is how sled reports that its lock is held.
            Err(sled::Error::Io(cause))
                if cause.kind() == io::ErrorKind::Other && Instant::now() < deadline =>
            {
                std::thread::sleep(OPEN_RETRY_DELAY);
            }
            opened => return opened,
        }
    }
}

fn sync_blob(blob: &Path) -> Result {
    match disk::sync(blob) {
        // sled removes the blobs that it has rewritten, from another thread.
        Err(_) if !blob.exists() => Ok(()),
        synced => synced,
    }
}

/// The entry number in a key, or in a tree's name.
fn entry_number(key: &[u8]) -> Option<u64> {
    key.try_into().ok().map(u64::from_be_bytes)
}

fn sled_error(path: &Path) -> impl Fn(sled::Error) -> Error {
    move |cause| match cause {
        sled::Error::Io(cause) => Error::file("use the journal", path, &cause),
        cause => {
            let path = path.display();
            Error::permanent(format!("the journal {path} is damaged: {cause}")).with_source(cause)
        }
    }
}
