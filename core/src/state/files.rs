//! The folder of files that hold keyed state on disk.
//!
//! # Invariants
//!
//! - A file never changes once it is written, and no other file ever has its name. So a checkpoint
//!   only lists the files that it needs, and shares them with the checkpoint before.
//! - A file stays for as long as a [`FileRef`] to it exists or a checkpoint lists it.

use std::{
    collections::{HashMap, HashSet},
    fs::{self, DirBuilder, File},
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock, Weak},
};

use lsm_tree::{Cache, Checksum, Table};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::base::{Error, Result, Timestamp, disk};

/// The folder's name in a state folder, in a savepoint and in a cluster's store.
pub(super) const KEYED_FOLDER: &str = "keyed";
const TEMP_FOLDER_PREFIX: &str = "tejo-state-";
const FILE_ENDING: &str = ".sst";
const LOCK_FILE: &str = "lock";

/// A file as a checkpoint lists it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct FileMeta {
    /// `EPOCH-RANDOM.sst`. Outside a cluster the epoch is 0.
    pub(crate) name: String,
    pub(crate) bytes: u64,
}

/// The epoch in which a file was written, or `None` if this is not the name of a state file.
pub(super) fn epoch_of(name: &str) -> Option<u64> {
    let (epoch, random) = name.strip_suffix(FILE_ENDING)?.split_once('-')?;
    if !random.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        return None;
    }
    epoch.parse().ok()
}

#[derive(Clone, Copy, PartialEq)]
enum DirectoryKind {
    /// The folder is in a state folder, and outlives the process.
    Durable,
    /// The folder holds a node's copies of files in the cluster's store.
    Cache,
    /// The folder is of a job that stores no checkpoints. A file goes with its [`FileRef`].
    Temporary,
}

/// A folder of state files on this machine. Unless it is durable, dropping this removes it.
pub(crate) struct StateDirectory {
    pub(crate) folder: PathBuf,
    kind: DirectoryKind,
    /// The outcome of creating the folder, which happens when it is first needed. It holds the lock
    /// of a folder that is not durable.
    created: OnceLock<Result<Option<File>>>,
    /// The files that are in use, by name.
    file_refs: Mutex<HashMap<String, Weak<FileRef>>>,
}

/// Where an operator instance keeps its files of keyed state.
#[derive(Clone)]
pub struct StateFiles {
    pub(crate) directory: Arc<StateDirectory>,
    /// The deployment's epoch, with which the names of new files begin.
    pub(crate) epoch: u64,
}

/// A state file that is in use, and so is not removed.
pub struct FileRef {
    directory: Arc<StateDirectory>,
    name: String,
}

impl StateDirectory {
    fn new(folder: PathBuf, kind: DirectoryKind) -> Arc<Self> {
        Arc::new(Self {
            folder,
            kind,
            created: OnceLock::new(),
            file_refs: Mutex::default(),
        })
    }

    fn in_temp_dir(kind: DirectoryKind) -> Arc<Self> {
        let name = format!("{TEMP_FOLDER_PREFIX}{:016x}", fastrand::u64(..));
        Self::new(std::env::temp_dir().join(name), kind)
    }

    pub(super) fn durable_in(root: &Path) -> Arc<Self> {
        Self::new(root.join(KEYED_FOLDER), DirectoryKind::Durable)
    }

    pub(super) fn cache() -> Arc<Self> {
        Self::in_temp_dir(DirectoryKind::Cache)
    }

    pub(crate) fn temporary() -> Arc<Self> {
        Self::in_temp_dir(DirectoryKind::Temporary)
    }

    /// Whether any file has needed the folder yet.
    pub(super) fn is_used(&self) -> bool {
        self.created.get().is_some()
    }

    /// Creates the folder at the first call. It blocks.
    pub(super) fn ensure_created(&self) -> Result {
        match self.created.get_or_init(|| self.create()) {
            Ok(_) => Ok(()),
            Err(cause) => Err(cause.clone()),
        }
    }

    /// Creates the folder, and returns its lock unless it is durable.
    fn create(&self) -> Result<Option<File>> {
        if self.kind == DirectoryKind::Durable {
            disk::create_folder(&self.folder)?;
            return Ok(None);
        }
        remove_abandoned(&std::env::temp_dir());
        let lock = create_locked(&self.folder).map_err(disk::failed("create", &self.folder))?;
        Ok(Some(lock))
    }

    /// Marks the file with this name as in use. The file need not exist yet.
    pub(super) fn file_ref(self: &Arc<Self>, name: &str) -> Arc<FileRef> {
        let mut file_refs = self.file_refs.lock();
        if let Some(file_ref) = file_refs.get(name).and_then(Weak::upgrade) {
            return file_ref;
        }

        let file_ref = Arc::new(FileRef {
            directory: self.clone(),
            name: name.to_owned(),
        });
        // Nothing cleans up a temporary folder, so its map would only grow.
        if self.kind != DirectoryKind::Temporary {
            file_refs.insert(name.to_owned(), Arc::downgrade(&file_ref));
        }
        file_ref
    }

    /// Removes the files that are neither in use nor `listed`. It blocks.
    pub(super) fn remove_unused<'a>(&self, listed: impl Iterator<Item = &'a FileMeta>) -> Result {
        let listed: HashSet<_> = listed.map(|file| &file.name).collect();
        let files = disk::list(&self.folder)?;
        self.file_refs
            .lock()
            .retain(|_, file_ref| file_ref.strong_count() > 0);

        for (name, path) in &files {
            if !name.ends_with(FILE_ENDING) || listed.contains(name) {
                continue;
            }
            // The lock is held over the removal, so that the file cannot come into use meanwhile.
            let file_refs = self.file_refs.lock();
            if !file_refs.contains_key(name) {
                fs::remove_file(path).map_err(disk::failed("remove", path))?;
            }
        }
        Ok(())
    }
}

/// Creates a private folder, and returns the lock that shows other processes that it is in use.
fn create_locked(folder: &Path) -> io::Result<File> {
    DirBuilder::new().mode(0o700).create(folder)?;

    // The file gets its name only once it is locked, or the folder could be taken for abandoned.
    let unlocked = folder.join("unlocked");
    let lock = File::create(&unlocked)?;
    lock.lock()?;
    fs::rename(unlocked, folder.join(LOCK_FILE))?;
    Ok(lock)
}

/// Removes the temporary folders of processes that were killed.
fn remove_abandoned(parent: &Path) {
    for (name, folder) in disk::list(parent).unwrap_or_default() {
        if !name.starts_with(TEMP_FOLDER_PREFIX) || folder.is_symlink() {
            continue;
        }
        let is_abandoned =
            File::open(folder.join(LOCK_FILE)).is_ok_and(|lock| lock.try_lock().is_ok());
        if is_abandoned {
            let _ = fs::remove_dir_all(folder);
        }
    }
}

impl Drop for StateDirectory {
    fn drop(&mut self) {
        if let Some(Ok(Some(_lock))) = self.created.get() {
            let _ = fs::remove_dir_all(&self.folder);
        }
    }
}

impl StateFiles {
    /// Chooses the name of a new file. The caller writes the file, and must sync it before a
    /// snapshot lists it. It blocks.
    pub fn create(&self) -> Result<Arc<FileRef>> {
        self.directory.ensure_created()?;

        // The clock is mixed in because two processes can begin with the same seed.
        let name = format!(
            "{epoch}-{millis:011x}{random:016x}{FILE_ENDING}",
            epoch = self.epoch,
            millis = Timestamp::now().millis(),
            random = fastrand::u64(..)
        );
        Ok(self.directory.file_ref(&name))
    }

    /// A file of the checkpoint that is being resumed.
    pub fn open(&self, name: &str) -> Arc<FileRef> {
        self.directory.file_ref(name)
    }
}

impl FileRef {
    /// The file's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The file's path on this machine.
    pub fn path(&self) -> PathBuf {
        self.directory.folder.join(&self.name)
    }
}

impl Drop for FileRef {
    fn drop(&mut self) {
        if self.directory.kind == DirectoryKind::Temporary {
            let _ = fs::remove_file(self.path());
        }
    }
}

/// Puts files of the folder `from` into the folder `to`, as hard links if the file system allows
/// that. It blocks.
pub(super) fn link_or_copy<'a>(
    files: impl Iterator<Item = &'a FileMeta>,
    from: &Path,
    to: &Path,
) -> Result {
    let mut files = files.peekable();
    if files.peek().is_none() {
        return Ok(());
    }

    disk::create_folder(to)?;
    for file in files {
        let original = from.join(&file.name);
        let copy = to.join(&file.name);
        if copy.exists() || fs::hard_link(&original, &copy).is_ok() {
            continue;
        }
        let scratch = copy.with_extension(format!("part{FILE_ENDING}"));
        fs::copy(&original, &scratch).map_err(disk::failed("copy", &original))?;
        disk::sync(&scratch)?;
        disk::rename(&scratch, &copy)?;
    }
    disk::sync(to)
}

/// Reads a state file through, which checks each block against its checksum. It blocks.
pub(super) fn verify(path: &Path) -> Result {
    scan_table(path).map_err(|cause| {
        let path = path.display();
        Error::permanent(format!("{path} is damaged ({cause:.80})")).with_source(cause)
    })
}

fn scan_table(path: &Path) -> lsm_tree::Result<()> {
    let cache = Arc::new(Cache::with_capacity_bytes(0));
    let checksum = Checksum::from_raw(0);
    let table = Table::recover(path.to_owned(), checksum, 0, 0, cache, None, true, true)?;
    for entry in table.scan()? {
        entry?;
    }
    Ok(())
}
