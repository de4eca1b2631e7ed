//! The folder of files that hold keyed state on disk.
//!
//! A file never changes once it is written, and no other ever has its name. So a checkpoint only
//! lists the files that it needs, and shares them with the one before. A file stays for as long as
//! it is leased or a checkpoint lists it.

use std::{
    collections::{HashMap, HashSet},
    fs::{self, DirBuilder, File},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock, Weak},
};

use lsm_tree::{Cache, Checksum, Table};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::base::{Error, Result, Timestamp, disk};

/// Its name in a state folder, a savepoint and a cluster's store.
pub(super) const KEYED: &str = "keyed";
const TEMPORARY: &str = "tejo-state-";
const ENDING: &str = ".sst";

/// A file as a checkpoint lists it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct FileMeta {
    /// `EPOCH-RANDOM.sst`. Outside a cluster the epoch is 0.
    pub(crate) name: String,
    pub(crate) bytes: u64,
}

pub(super) fn epoch_of(name: &str) -> Option<u64> {
    let (epoch, random) = name.strip_suffix(ENDING)?.split_once('-')?;
    epoch
        .parse()
        .ok()
        .filter(|_| random.bytes().all(|digit| digit.is_ascii_hexdigit()))
}

#[derive(Clone, Copy, PartialEq)]
enum DirectoryKind {
    /// In a state folder.
    Durable,
    /// A node's copies of what is in the cluster's store.
    Cache,
    /// Of a pipeline that takes no checkpoints.
    Temporary,
}

pub(crate) struct StateDirectory {
    pub(crate) folder: PathBuf,
    kind: DirectoryKind,
    /// The folder is made when it is first needed. A temporary one is locked while it is in use.
    made: OnceLock<Result<Option<File>>>,
    file_refs: Mutex<HashMap<String, Weak<FileRef>>>,
}

/// Where an operator instance keeps its files.
#[derive(Clone)]
pub struct StateFiles {
    pub(crate) directory: Arc<StateDirectory>,
    pub(crate) epoch: u64,
}

/// Keeps a file from being removed.
pub struct FileRef {
    directory: Arc<StateDirectory>,
    name: String,
}

impl StateDirectory {
    fn new(folder: PathBuf, kind: DirectoryKind) -> Arc<Self> {
        Arc::new(Self {
            folder,
            kind,
            made: OnceLock::new(),
            file_refs: Mutex::default(),
        })
    }

    fn in_temp_dir(kind: DirectoryKind) -> Arc<Self> {
        Self::new(
            std::env::temp_dir().join(format!("{TEMPORARY}{:016x}", fastrand::u64(..))),
            kind,
        )
    }

    pub(super) fn durable_in(root: &Path) -> Arc<Self> {
        Self::new(root.join(KEYED), DirectoryKind::Durable)
    }

    pub(super) fn cache() -> Arc<Self> {
        Self::in_temp_dir(DirectoryKind::Cache)
    }

    pub(crate) fn temporary() -> Arc<Self> {
        Self::in_temp_dir(DirectoryKind::Temporary)
    }

    pub(super) fn is_used(&self) -> bool {
        self.made.get().is_some()
    }

    /// It blocks.
    pub(crate) fn make(&self) -> Result {
        let made = self.made.get_or_init(|| {
            if self.kind == DirectoryKind::Durable {
                return disk::create_folder(&self.folder).map(|()| None);
            }
            remove_abandoned(&std::env::temp_dir());
            let made = DirBuilder::new()
                .mode(0o700)
                .create(&self.folder)
                .and_then(|()| {
                    let early = self.folder.join("unlocked");
                    let lock = self.folder.join("lock");
                    let file = File::create(&early)?;
                    file.lock()
                        .and_then(|()| fs::rename(early, lock))
                        .map(|()| Some(file))
                });
            made.map_err(disk::failed("create", &self.folder))
        });
        made.as_ref().map(drop).map_err(Clone::clone)
    }

    pub(super) fn file_ref(self: &Arc<Self>, name: &str) -> Arc<FileRef> {
        let mut file_refs = self.file_refs.lock();
        file_refs
            .get(name)
            .and_then(Weak::upgrade)
            .unwrap_or_else(|| {
                let file_ref = Arc::new(FileRef {
                    directory: self.clone(),
                    name: name.to_owned(),
                });
                if self.kind != DirectoryKind::Temporary {
                    file_refs.insert(name.to_owned(), Arc::downgrade(&file_ref));
                }
                file_ref
            })
    }

    /// Removes the files that are neither leased nor `listed`. It blocks.
    pub(super) fn remove_unused<'a>(&self, listed: impl Iterator<Item = &'a FileMeta>) -> Result {
        let listed: HashSet<_> = listed.map(|file| &file.name).collect();
        let files = disk::list(&self.folder)?;
        self.file_refs
            .lock()
            .retain(|_, file_ref| file_ref.strong_count() > 0);
        for (name, path) in files
            .iter()
            .filter(|(name, _)| name.ends_with(ENDING) && !listed.contains(name))
        {
            let file_refs = self.file_refs.lock();
            if !file_refs.contains_key(name) {
                fs::remove_file(path).map_err(disk::failed("remove", path))?;
            }
        }
        Ok(())
    }
}

/// Removes the temporary folders of processes that were killed.
fn remove_abandoned(parent: &Path) {
    for (_, folder) in disk::list(parent)
        .into_iter()
        .flatten()
        .filter(|(name, _)| name.starts_with(TEMPORARY))
    {
        if !folder.is_symlink()
            && File::open(folder.join("lock")).is_ok_and(|lock| lock.try_lock().is_ok())
        {
            let _ = fs::remove_dir_all(folder);
        }
    }
}

impl Drop for StateDirectory {
    fn drop(&mut self) {
        if let Some(Ok(Some(_))) = self.made.get() {
            let _ = fs::remove_dir_all(&self.folder);
        }
    }
}

impl StateFiles {
    /// A name for a new file, which must be synced before a snapshot lists it. It blocks.
    pub fn create(&self) -> Result<Arc<FileRef>> {
        self.directory.make()?;
        // The clock is mixed in because two processes can begin with the same seed.
        let unique = (Timestamp::now().millis(), fastrand::u64(..));
        Ok(self.directory.file_ref(&format!(
            "{}-{:011x}{:016x}{ENDING}",
            self.epoch, unique.0, unique.1
        )))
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

    /// Where it is.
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

/// Has `to` hold these files too, by a link if the file system allows that.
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
    for (from, to) in files.map(|file| (from.join(&file.name), to.join(&file.name))) {
        if !to.exists() && fs::hard_link(&from, &to).is_err() {
            let scratch = to.with_extension(format!("part{ENDING}"));
            fs::copy(&from, &scratch).map_err(disk::failed("copy", &from))?;
            disk::sync(&scratch).and_then(|()| disk::rename(&scratch, &to))?;
        }
    }
    disk::sync(to)
}

/// Reads a file through, which checks each block against its checksum. It blocks.
pub(super) fn verify(path: &Path) -> Result {
    let cache = Arc::new(Cache::with_capacity_bytes(0));
    let table = Table::recover(
        path.to_owned(),
        Checksum::from_raw(0),
        0,
        0,
        cache,
        None,
        true,
        true,
    );
    let read = table.and_then(|table| table.scan()?.try_for_each(|entry| entry.map(drop)));
    read.map_err(|cause| {
        Error::permanent(format!(
            "{path} is damaged ({cause:.80})",
            path = path.display()
        ))
    })
}
