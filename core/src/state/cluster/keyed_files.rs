//! Files of keyed state in an object store, under `keyed/`. A node works on copies, and puts each
//! new file there once.

use std::{
    collections::{BTreeMap, HashSet},
    path::Path,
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

/// Copies outlast their deployment by this long, so that after a failover only the keys that moved
/// are fetched.
const CACHE_RETENTION: Duration = Duration::from_secs(120);

/// By the address of a node's store, and pipeline.
static DIRECTORIES: Mutex<BTreeMap<(usize, String), Weak<StateDirectory>>> =
    Mutex::new(BTreeMap::new());

impl CheckpointStore {
    pub(crate) fn directory(&self) -> Arc<StateDirectory> {
        let find = || {
            let mut directories = DIRECTORIES.lock();
            let own = (
                Arc::as_ptr(&self.storage.objects).addr(),
                self.pipeline.clone(),
            );
            directories.retain(|_, directory| directory.strong_count() > 0);
            directories
                .get(&own)
                .and_then(Weak::upgrade)
                .unwrap_or_else(|| {
                    let directory = StateDirectory::cache();
                    directories.insert(own, Arc::downgrade(&directory));
                    directory
                })
        };
        self.directory.get_or_init(find).clone()
    }

    pub(super) fn retain_cached_files(&self) {
        if let Some(directory) = self
            .directory
            .get()
            .filter(|directory| directory.is_used())
            .cloned()
        {
            tokio::spawn(async move {
                tokio::time::sleep(CACHE_RETENTION).await;
                unblock(|| drop(directory)).await;
            });
        }
    }

    /// `prefix` is empty for the files of checkpoints.
    async fn get_file(&self, prefix: &str, FileMeta { name, bytes }: &FileMeta) -> Result<Bytes> {
        let name = self.path(format_args!("{prefix}{FOLDER}{name}"));
        let found = self
            .objects()
            .get(&name, Some(0..*bytes as usize))
            .await?
            .filter(|found| found.len() as u64 == *bytes);
        found.ok_or_else(|| {
            damaged(
                Path::new(&name),
                "it is missing or cut short; go back to a savepoint",
            )
        })
    }

    async fn put_file(&self, prefix: &str, file: &FileMeta, bytes: Bytes) -> Result {
        self.objects()
            .put(
                &self.path(format_args!("{prefix}{FOLDER}{}", file.name)),
                vec![bytes],
            )
            .await
    }

    pub(super) async fn copy_files(&self, manifest: &Manifest, from: &str, to: &str) -> Result {
        let mut copied = HashSet::new();
        for file in manifest.files() {
            if copied.insert(&file.name) {
                self.put_file(to, file, self.get_file(from, file).await?)
                    .await?;
            }
        }
        Ok(())
    }

    /// Fetches those that this node has no copy of.
    pub(super) async fn fetch_files(&self, mut files: Vec<FileMeta>) -> Result {
        files.sort_by(|a, b| a.name.cmp(&b.name));
        files.dedup();
        let directory = self.directory();
        let file_refs: Vec<_> = files
            .iter()
            .map(|file| directory.file_ref(&file.name))
            .collect();
        let fetch = async |(file, path): (&FileMeta, std::path::PathBuf)| {
            let directory = directory.clone();
            let probe = path.clone();
            let length = file.bytes;
            if unblock(move || {
                directory
                    .make()
                    .map(|()| probe.metadata().is_ok_and(|copy| copy.len() == length))
            })
            .await?
            {
                return Ok(());
            }
            let bytes = self.get_file("", file).await?;
            unblock(move || std::fs::write(&path, bytes).map_err(disk::failed("write", &path)))
                .await
        };
        let wanted = stream::iter(
            files
                .iter()
                .zip(file_refs.iter().map(|file_ref| file_ref.path())),
        );
        wanted.map(fetch).buffered(2).try_collect::<()>().await?;
        let cached = &mut *self.cached.lock();
        cached.stored = files.into_iter().map(|file| file.name).collect();
        cached.file_refs = file_refs;
        Ok(())
    }

    /// For a share: puts those of a checkpoint's files in the store that are not there, and removes
    /// the copies of others.
    pub(crate) async fn upload_files(&self, files: Vec<FileMeta>) -> Result {
        let directory = self.directory();
        if !directory.is_used() {
            return Ok(());
        }
        let mut stored = std::mem::take(&mut self.cached.lock().stored);
        for file in files.iter().filter(|file| stored.insert(file.name.clone())) {
            let path = directory.folder.join(&file.name);
            let bytes =
                unblock(move || std::fs::read(&path).map_err(disk::failed("read", &path))).await?;
            self.put_file("", file, bytes.into()).await?;
        }
        self.cached.lock().stored = files.iter().map(|file| file.name.clone()).collect();
        self.cached.lock().file_refs.clear();
        unblock(move || directory.remove_unused(files.iter())).await
    }

    /// For the leader. A later epoch may have begun, and its files are not this one's to judge.
    pub(super) async fn delete_files_not_in(&self, latest: &Manifest) -> Result {
        let listed: HashSet<_> = latest.files().map(|file| &file.name).collect();
        let epoch = self.pointer().epoch;
        let is_old = |name: &String| {
            epoch_of(name).is_some_and(|own| own <= epoch) && !listed.contains(name)
        };
        self.delete(FOLDER, self.list(FOLDER).await?.into_iter().filter(is_old))
            .await
    }
}
