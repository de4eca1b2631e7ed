//! A run: entries in order of their keys, in files that never change. All of this blocks.

use std::{
    ops::Range,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use lsm_tree::{
    Cache, Checksum, DescriptorTable, InternalValue, SeqNo, Slice, Table,
    merge::Merger,
    table::{Writer, filter::standard_bloom},
};
use serde::{Deserialize, Serialize};
use tejo_core::{
    Error, Result,
    engine::{FileRef, StateFiles},
};

use super::entry;

const FILE_BYTES: usize = 32 << 20;

/// The open files of all pipelines.
static DESCRIPTORS: LazyLock<Arc<DescriptorTable>> =
    LazyLock::new(|| Arc::new(DescriptorTable::new(256)));

/// Where one instance's files are, and its cache of their blocks.
#[derive(Clone)]
pub(super) struct Shelf {
    pub(super) depot: StateFiles,
    pub(super) cache: Arc<Cache>,
}

pub(super) struct File {
    table: Table,
    /// Tells it from all others in the caches.
    number: u64,
    pub(super) lease: Arc<FileRef>,
    pub(super) bytes: u64,
}

/// A run as a checkpoint holds it.
#[derive(Serialize, Deserialize)]
pub(super) struct Listing {
    files: Vec<String>,
    groups: Range<u16>,
    born: Option<(i64, i64)>,
}

pub(super) struct Run {
    pub(super) files: Vec<File>,
    /// After a rescale, its files also hold other groups, which are no longer its own.
    groups: Range<u16>,
    /// The first and the last birth among entries that can expire.
    pub(super) born: Option<(i64, i64)>,
}

fn failed(action: &str, lease: &FileRef, cause: lsm_tree::Error) -> Error {
    match cause {
        // Damage can also show as an error of reading that the system did not cause.
        lsm_tree::Error::Io(cause) if action != "read" || cause.raw_os_error().is_some() => {
            Error::file(action, &lease.path(), &cause)
        }
        cause => Error::state_mismatch(format!(
            "{path} is damaged ({cause:.80}); restore it from a backup",
            path = lease.path().display()
        )),
    }
}

impl File {
    /// Its filter and its index stay in memory, unless they were written in pieces.
    fn open(lease: Arc<FileRef>, shelf: &Shelf) -> Result<Self> {
        static OPENED: AtomicU64 = AtomicU64::new(0);
        let number = OPENED.fetch_add(1, Relaxed);
        let cache = shelf.cache.clone();
        let descriptors = DESCRIPTORS.clone();
        let table = Table::recover(
            lease.path(),
            Checksum::from_raw(0),
            0,
            number,
            cache,
            Some(descriptors),
            true,
            true,
        );
        let opened = table.and_then(|table| Ok((table, lease.path().metadata()?.len())));
        let (table, bytes) = opened.map_err(|cause| failed("read", &lease, cause))?;
        Ok(Self {
            table,
            number,
            lease,
            bytes,
        })
    }

    fn last_key(&self) -> &[u8] {
        self.table.metadata.key_range.max()
    }

    fn resident(&self) -> usize {
        self.table.pinned_filter_size() + self.table.pinned_block_index_size()
    }

    fn may_hold(&self, groups: &Range<u16>) -> bool {
        let first = self.table.metadata.key_range.min();
        let last = self.last_key();
        entry::timer(last).is_some()
            || (entry::group(first) < groups.end && entry::group(last) >= groups.start)
    }
}

impl Drop for File {
    fn drop(&mut self) {
        DESCRIPTORS.remove_for_table(&(self.number, self.table.id()).into());
    }
}

pub(super) fn hash(key: &[u8]) -> u64 {
    standard_bloom::Builder::get_hash(key)
}

type Entries<'a> = Box<dyn Iterator<Item = lsm_tree::Result<InternalValue>> + 'a>;

impl Run {
    /// As much of it as lies in `groups`.
    pub(super) fn open(
        listing: Listing,
        groups: &Range<u16>,
        shelf: &Shelf,
    ) -> Result<Option<Self>> {
        let groups = listing.groups.start.max(groups.start)..listing.groups.end.min(groups.end);
        let mut files = Vec::new();
        for name in listing.files.iter().filter(|_| !groups.is_empty()) {
            files.extend(
                Some(File::open(shelf.depot.open(name), shelf)?)
                    .filter(|file| file.may_hold(&groups)),
            );
        }
        Ok((!files.is_empty()).then_some(Self {
            files,
            groups,
            born: listing.born,
        }))
    }

    pub(super) fn listing(&self) -> Listing {
        let files = self
            .files
            .iter()
            .map(|file| file.lease.name().to_owned())
            .collect();
        Listing {
            files,
            groups: self.groups.clone(),
            born: self.born,
        }
    }

    pub(super) fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.bytes).sum()
    }

    /// The memory that its filters and indexes take.
    pub(super) fn resident(&self) -> usize {
        self.files.iter().map(File::resident).sum()
    }

    /// A filter only ever spares the read of a key that is not there.
    pub(super) fn get(&self, key: &[u8], hash: u64) -> Result<Option<InternalValue>> {
        let file = self
            .files
            .get(self.files.partition_point(|file| file.last_key() < key));
        let Some(file) = file.filter(|_| self.groups.contains(&entry::group(key))) else {
            return Ok(None);
        };
        file.table
            .get(key, SeqNo::MAX, hash)
            .map_err(|cause| failed("read", &file.lease, cause))
    }

    /// Its entries from a key on, or all of them without going through the cache. `age` orders them
    /// among other runs'.
    fn entries<'a>(&'a self, from: Option<&'a [u8]>, age: SeqNo) -> Entries<'a> {
        let files = self
            .files
            .iter()
            .filter(move |file| from.is_none_or(|from| file.last_key() >= from));
        let entries = files.flat_map(move |file| {
            let entries: Entries<'a> = match (from, from.is_none().then(|| file.table.scan())) {
                (_, Some(Ok(all))) => Box::new(all),
                (_, Some(Err(cause))) => Box::new(std::iter::once(Err(cause))),
                (from, None) => Box::new(file.table.range(Slice::from(from.unwrap_or_default())..)),
            };
            // The merger passes on only the crate's own errors.
            entries.map(|entry| {
                entry.map_err(|cause| {
                    lsm_tree::Error::Io(std::io::Error::other(failed("read", &file.lease, cause)))
                })
            })
        });
        let own = entries.filter(|entry| {
            entry.as_ref().map_or(true, |it| {
                self.groups.contains(&entry::group(&it.key.user_key))
            })
        });
        Box::new(own.map(move |entry| {
            let mut entry = entry?;
            entry.key.seqno = age;
            Ok(entry)
        }))
    }
}

/// The newest entry of each key, in order, tombstones too. `runs` has the oldest first.
pub(super) fn newest<'a>(
    runs: &'a [Arc<Run>],
    from: Option<&'a [u8]>,
) -> impl Iterator<Item = Result<InternalValue>> {
    let mut last: Option<Slice> = None;
    let merged = Merger::new(
        runs.iter()
            .zip(0..)
            .map(|(run, age)| run.entries(from, age))
            .collect(),
    );
    merged.filter_map(move |entry| match entry {
        Ok(entry) if last.as_ref() == Some(&entry.key.user_key) => None,
        Ok(entry) => {
            last = Some(entry.key.user_key.clone());
            Some(Ok(entry))
        }
        Err(lsm_tree::Error::Io(cause)) => Some(Err(Error::permanent(cause))),
        Err(cause) => Some(Err(Error::permanent(cause))),
    })
}

/// Writes a run.
pub(super) struct RunWriter<'a> {
    run: Run,
    shelf: &'a Shelf,
    /// Once its filters and indexes take this much memory, those of further files are written in
    /// pieces.
    memory: usize,
    open: Option<(Writer, Arc<FileRef>, usize)>,
}

impl<'a> RunWriter<'a> {
    pub(super) fn new(groups: Range<u16>, memory: usize, shelf: &'a Shelf) -> Self {
        Self {
            run: Run {
                files: Vec::new(),
                groups,
                born: None,
            },
            shelf,
            memory,
            open: None,
        }
    }

    pub(super) fn push(&mut self, mut entry: InternalValue, born: Option<i64>) -> Result {
        let (writer, lease, bytes) = match &mut self.open {
            Some(open) => open,
            None => {
                let lease = self.shelf.depot.create()?;
                let writer = Writer::new(lease.path(), 0, 0)
                    .map_err(|cause| failed("create", &lease, cause))?;
                let in_pieces = self.run.resident() >= self.memory;
                let writer = if in_pieces {
                    writer.use_partitioned_filter().use_partitioned_index()
                } else {
                    writer
                };
                self.open.insert((writer, lease, 0))
            }
        };
        if let Some(born) = born {
            self.run.born = Some(self.run.born.map_or((born, born), |(first, last)| {
                (first.min(born), last.max(born))
            }));
        }
        entry.key.seqno = 0;
        *bytes = *bytes + entry.key.user_key.len() + entry.value.len();
        writer
            .write(entry)
            .map_err(|cause| failed("write", lease, cause))?;
        if *bytes >= FILE_BYTES {
            self.close_file()
        } else {
            Ok(())
        }
    }

    fn close_file(&mut self) -> Result {
        if let Some((writer, lease, _)) = self.open.take() {
            writer
                .finish()
                .map_err(|cause| failed("write", &lease, cause))?;
            self.run.files.push(File::open(lease, self.shelf)?);
        }
        Ok(())
    }

    /// It is synced. There is none if nothing was pushed.
    pub(super) fn finish(mut self) -> Result<Option<Arc<Run>>> {
        self.close_file()?;
        Ok((!self.run.files.is_empty()).then(|| Arc::new(self.run)))
    }
}
