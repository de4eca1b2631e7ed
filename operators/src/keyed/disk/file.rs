//! The files of the tree: sorted string tables (SSTs) in the format of the `lsm-tree` crate.
//!
//! A file never changes once it is written, so checkpoints can share it. Everything here blocks.

use std::{
    ops::Range,
    path::{Path, PathBuf},
    sync::{
        Arc, LazyLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use lsm_tree::{
    Cache, Checksum, DescriptorTable, InternalValue, SeqNo, Slice, Table,
    table::{Writer, filter::standard_bloom},
};
use tejo_core::{
    Error, Result,
    engine::{FileRef, Snapshot, StateFiles},
};

use super::entry::{self, Timer};

/// The file descriptors that are open for state, over all pipelines of the process.
static DESCRIPTORS: LazyLock<Arc<DescriptorTable>> =
    LazyLock::new(|| Arc::new(DescriptorTable::new(256)));

/// Where a tree's files come from: the pipeline's [`StateFiles`], or a plain folder in tests.
pub(super) trait FileStore: Send + Sync {
    /// Names a new file.
    fn create(&self) -> Result<FileHandle>;

    /// Finds a file that a manifest lists.
    fn open(&self, name: &str) -> FileHandle;
}

/// The name and path of a file.
pub(super) struct FileHandle {
    pub(super) name: String,
    pub(super) path: PathBuf,
    /// Keeps the pipeline from removing the file. Every file of a pipeline has one.
    pub(super) file_ref: Option<Arc<FileRef>>,
}

impl From<Arc<FileRef>> for FileHandle {
    fn from(file_ref: Arc<FileRef>) -> Self {
        Self {
            name: file_ref.name().to_owned(),
            path: file_ref.path(),
            file_ref: Some(file_ref),
        }
    }
}

impl FileStore for StateFiles {
    fn create(&self) -> Result<FileHandle> {
        StateFiles::create(self).map(FileHandle::from)
    }

    fn open(&self, name: &str) -> FileHandle {
        StateFiles::open(self, name).into()
    }
}

/// One operator instance's files, and its cache of their blocks.
#[derive(Clone)]
pub(super) struct Storage {
    pub(super) files: Arc<dyn FileStore>,
    pub(super) block_cache: Arc<Cache>,
}

/// The entries of a file or a run, in the form that `lsm-tree` can merge.
pub(super) type EntryIter<'a> = Box<dyn Iterator<Item = lsm_tree::Result<InternalValue>> + 'a>;

/// A key's hash for the Bloom filters. One hash serves for all files.
pub(super) fn bloom_hash(key: &[u8]) -> u64 {
    standard_bloom::Builder::get_hash(key)
}

/// A file that is open for reading.
pub(super) struct SstFile {
    table: Table,
    /// Tells this file from all others in the block cache and the table of descriptors.
    cache_id: u64,
    handle: FileHandle,
    bytes: u64,
}

impl SstFile {
    /// Opens a file. Its Bloom filter and its index stay in memory, unless they are partitioned.
    pub(super) fn open(handle: FileHandle, storage: &Storage) -> Result<Self> {
        const PIN_FILTER: bool = true;
        const PIN_INDEX: bool = true;
        static NEXT_CACHE_ID: AtomicU64 = AtomicU64::new(0);

        let cache_id = NEXT_CACHE_ID.fetch_add(1, Relaxed);
        let table = Table::recover(
            handle.path.clone(),
            Checksum::from_raw(0),
            0,
            cache_id,
            storage.block_cache.clone(),
            Some(DESCRIPTORS.clone()),
            PIN_FILTER,
            PIN_INDEX,
        );
        let table = table.map_err(|cause| read_error(&handle.path, cause))?;
        let metadata = handle.path.metadata();
        let metadata = metadata.map_err(|cause| read_error(&handle.path, cause.into()))?;

        Ok(Self {
            table,
            cache_id,
            handle,
            bytes: metadata.len(),
        })
    }

    pub(super) fn name(&self) -> &str {
        &self.handle.name
    }

    pub(super) fn bytes(&self) -> u64 {
        self.bytes
    }

    /// The memory that the file's Bloom filter and index take.
    pub(super) fn index_memory(&self) -> usize {
        self.table.pinned_filter_size() + self.table.pinned_block_index_size()
    }

    pub(super) fn last_key(&self) -> &[u8] {
        self.table.metadata.key_range.max()
    }

    /// Whether the file may have entries of these key groups.
    pub(super) fn may_hold(&self, groups: &Range<u16>) -> bool {
        let first_key = self.table.metadata.key_range.min();
        let last_key = self.last_key();

        // Timers sort by time, and each tag goes through the key groups anew. So a file with any
        // timer, or with two tags, may have any key group.
        let has_timers = Timer::of_key(last_key).is_some();
        has_timers
            || first_key.first() != last_key.first()
            || (entry::group_of(first_key) < groups.end
                && entry::group_of(last_key) >= groups.start)
    }

    /// Lists the file in a checkpoint.
    pub(super) fn add_to(&self, snapshot: &mut Snapshot) {
        if let Some(file_ref) = &self.handle.file_ref {
            snapshot.add_file(file_ref, self.bytes);
        }
    }

    /// The key's entry, which may be a tombstone. The Bloom filter only ever spares the read of a
    /// key that is absent, so the answer is exact.
    pub(super) fn get(&self, key: &[u8], bloom_hash: u64) -> Result<Option<InternalValue>> {
        self.table
            .get(key, SeqNo::MAX, bloom_hash)
            .map_err(|cause| read_error(&self.handle.path, cause))
    }

    /// The entries from a key on. With no key, all entries, read past the block cache.
    pub(super) fn entries<'a>(
        &'a self,
        from: Option<&[u8]>,
    ) -> impl Iterator<Item = lsm_tree::Result<InternalValue>> + use<'a> {
        let entries: EntryIter<'a> = match from {
            Some(from) => Box::new(self.table.range(Slice::from(from)..)),
            None => match self.table.scan() {
                Ok(all) => Box::new(all),
                Err(cause) => Box::new(std::iter::once(Err(cause))),
            },
        };

        // A merge passes on only `lsm-tree`'s errors, so ours, which names the file, goes inside
        // one.
        let name_the_file = |cause| {
            let error = read_error(&self.handle.path, cause);
            lsm_tree::Error::Io(std::io::Error::other(error))
        };
        entries.map(move |entry| entry.map_err(name_the_file))
    }
}

impl Drop for SstFile {
    fn drop(&mut self) {
        DESCRIPTORS.remove_for_table(&(self.cache_id, self.table.id()).into());
    }
}

/// A file that is being written.
pub(super) struct SstWriter {
    writer: Writer,
    handle: FileHandle,
    /// The bytes of the keys and values so far.
    entry_bytes: usize,
}

impl SstWriter {
    pub(super) fn create(storage: &Storage) -> Result<Self> {
        let handle = storage.files.create()?;
        let writer = Writer::new(handle.path.clone(), 0, 0)
            .map_err(|cause| write_error("create", &handle.path, cause))?;
        Ok(Self {
            writer,
            handle,
            entry_bytes: 0,
        })
    }

    /// Writes the Bloom filter and the index in partitions. Those are read through the block cache,
    /// and so take no memory of their own.
    pub(super) fn partitioned(self) -> Self {
        Self {
            writer: self.writer.use_partitioned_filter().use_partitioned_index(),
            ..self
        }
    }

    pub(super) fn entry_bytes(&self) -> usize {
        self.entry_bytes
    }

    /// Appends an entry, whose key must be greater than all before it.
    pub(super) fn push(&mut self, mut entry: InternalValue) -> Result {
        // A run's place in the tree gives the age of its entries, so the file need not.
        entry.key.seqno = 0;
        self.entry_bytes += entry.key.user_key.len() + entry.value.len();
        self.writer
            .write(entry)
            .map_err(|cause| write_error("write", &self.handle.path, cause))
    }

    /// Syncs the file, and opens it for reading.
    pub(super) fn finish(self, storage: &Storage) -> Result<SstFile> {
        self.writer
            .finish()
            .map_err(|cause| write_error("write", &self.handle.path, cause))?;
        SstFile::open(self.handle, storage)
    }
}

fn read_error(path: &Path, cause: lsm_tree::Error) -> Error {
    match cause {
        // Damage can also show as an I/O error, but then one that the system did not report.
        lsm_tree::Error::Io(cause) if cause.raw_os_error().is_some() => {
            Error::file("read", path, &cause)
        }
        cause => damage_error(path, cause),
    }
}

fn write_error(action: &str, path: &Path, cause: lsm_tree::Error) -> Error {
    match cause {
        lsm_tree::Error::Io(cause) => Error::file(action, path, &cause),
        cause => damage_error(path, cause),
    }
}

fn damage_error(path: &Path, cause: lsm_tree::Error) -> Error {
    let path = path.display();
    let message = format!("{path} is damaged ({cause:.80}); restore it from a backup");
    Error::state_mismatch(message).with_source(cause)
}
