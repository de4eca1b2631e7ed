//! Files of keyed state in an object store, under `keyed/`.
//!
//! A worker's actors use copies on the node's disk. The worker uploads each new file once, for the
//! first checkpoint that lists it.

use std::{
    collections::{BTreeMap, HashSet},
    fs,
    path::{Path, PathBuf},
    sync::{Arc, Weak},
    time::Duration,
};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::CheckpointStore;
use crate::{
    base::{Result, disk, unblock},
    state::{
        files::{FileMeta, StateDirectory, epoch_of},
        manifest::{Manifest, damaged},
    },
};

const FOLDER: &str = "keyed/";

/// A node's copies outlast their deployment by this long, so that after a failover only the keys
/// that moved are fetched.
const CACHE_RETENTION: Duration = Duration::from_secs(120);

/// The number of files that a worker fetches at once.
const CONCURRENT_FETCHES: usize = 2;

/// The folders of copies in this process, which successive deployments of a pipeline share.
static DIRECTORIES: Mutex<BTreeMap<DirectoryKey, Weak<StateDirectory>>> =
    Mutex::new(BTreeMap::new());

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct DirectoryKey {
    /// The address in memory of the node's object store, which tells the nodes of one process
    /// apart.
    node: usize,
    pipeline: String,
}

impl CheckpointStore {
    /// The folder of this node's copies.
    pub(crate) fn directory(&self) -> Arc<StateDirectory> {
        self.directory
            .get_or_init(|| self.shared_directory())
            .clone()
    }

    /// The folder that an earlier deployment has left on this node, or else a new one.
    fn shared_directory(&self) -> Arc<StateDirectory> {
        let key = DirectoryKey {
            node: Arc::as_ptr(&self.storage.objects).addr(),
            pipeline: self.pipeline.clone(),
        };
        let mut directories = DIRECTORIES.lock();
        directories.retain(|_, directory| directory.strong_count() > 0);
        if let Some(directory) = directories.get(&key).and_then(Weak::upgrade) {
            return directory;
        }

        let directory = StateDirectory::cache();
        directories.insert(key, Arc::downgrade(&directory));
        directory
    }

    /// Keeps this node's copies for [`CACHE_RETENTION`] from now.
    pub(super) fn retain_cached_files(&self) {
        if let Some(directory) = self.directory.get()
            && directory.is_used()
        {
            let directory = directory.clone();
            tokio::spawn(async move {
                tokio::time::sleep(CACHE_RETENTION).await;
                unblock(|| drop(directory)).await;
            });
        }
    }

    /// The full name of a file's object. `prefix` is a savepoint's, or empty for the files of
    /// checkpoints.
    fn file_path(&self, prefix: &str, file: &FileMeta) -> String {
        self.path(format_args!("{prefix}{FOLDER}{name}", name = file.name))
    }

    pub(super) async fn get_file(&self, prefix: &str, file: &FileMeta) -> Result<Bytes> {
        let path = self.file_path(prefix, file);
        let whole = 0..file.bytes as usize;
        match self.objects().get(&path, Some(whole)).await? {
            Some(bytes) if bytes.len() as u64 == file.bytes => Ok(bytes),
            _ => Err(damaged(
                Path::new(&path),
                "it is missing or cut short; go back to a savepoint",
            )),
        }
    }

    pub(super) async fn put_file(&self, prefix: &str, file: &FileMeta, bytes: Bytes) -> Result {
        let path = self.file_path(prefix, file);
        self.objects().put(&path, vec![bytes]).await
    }

    /// Copies the files that a manifest lists from one prefix to another.
    pub(super) async fn copy_files(&self, manifest: &Manifest, from: &str, to: &str) -> Result {
        let mut copied = HashSet::new();
        for file in manifest.files() {
            if copied.insert(&file.name) {
                let bytes = self.get_file(from, file).await?;
                self.put_file(to, file, bytes).await?;
            }
        }
        Ok(())
    }

    /// For a worker: makes sure that this node has a copy of each file.
    pub(super) async fn fetch_files(&self, mut files: Vec<FileMeta>) -> Result {
        files.sort_by(|a, b| a.name.cmp(&b.name));
        files.dedup();
        let directory = self.directory();
        let file_refs: Vec<_> = files
            .iter()
            .map(|file| directory.file_ref(&file.name))
            .collect();

        stream::iter(&files)
            .map(|file| self.fetch_file(file, &directory))
            .buffered(CONCURRENT_FETCHES)
            .try_collect::<()>()
            .await?;

        let worker = &mut self.cached.lock().worker;
        worker.stored_files = files.into_iter().map(|file| file.name).collect();
        worker.fetched_files = file_refs;
        Ok(())
    }

    /// Downloads a file, unless the folder has a whole copy of it.
    async fn fetch_file(&self, file: &FileMeta, directory: &Arc<StateDirectory>) -> Result {
        let path = directory.folder.join(&file.name);
        if has_copy(directory.clone(), path.clone(), file.bytes).await? {
            return Ok(());
        }
        let bytes = self.get_file("", file).await?;
        unblock(move || fs::write(&path, bytes).map_err(disk::failed("write", &path))).await
    }

    /// For a worker: uploads those of a checkpoint's files that the object store lacks, and removes
    /// the local copies that are no longer needed.
    pub(crate) async fn upload_files(&self, files: Vec<FileMeta>) -> Result {
        let directory = self.directory();
        if !directory.is_used() {
            return Ok(());
        }

        let mut stored = std::mem::take(&mut self.cached.lock().worker.stored_files);
        for file in &files {
            if stored.insert(file.name.clone()) {
                let path = directory.folder.join(&file.name);
                let read = move || fs::read(&path).map_err(disk::failed("read", &path));
                let bytes = unblock(read).await?;
                self.put_file("", file, bytes.into()).await?;
            }
        }

        // The leader deletes the files that this checkpoint does not list, so those are forgotten.
        let listed = files.iter().map(|file| file.name.clone()).collect();
        self.cached.lock().worker.stored_files = listed;
        self.cached.lock().worker.fetched_files.clear();
        unblock(move || directory.remove_unused(files.iter())).await
    }

    /// For the leader: deletes the files that the latest checkpoint does not list.
    pub(super) async fn delete_files_not_in(&self, latest: &Manifest) -> Result {
        let listed: HashSet<_> = latest.files().map(|file| &file.name).collect();
        let own_epoch = self.epoch();
        // A later epoch may have begun, and this one must not delete its files.
        let is_old = |name: &String| {
            epoch_of(name).is_some_and(|epoch| epoch <= own_epoch) && !listed.contains(name)
        };

        let names = self.list(FOLDER).await?;
        self.delete(FOLDER, names.into_iter().filter(is_old)).await
    }
}

/// Whether the file at `path` has this length. The folder is created if it is missing.
async fn has_copy(directory: Arc<StateDirectory>, path: PathBuf, length: u64) -> Result<bool> {
    unblock(move || {
        directory.ensure_created()?;
        Ok(path.metadata().is_ok_and(|copy| copy.len() == length))
    })
    .await
}
