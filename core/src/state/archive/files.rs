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
    Result,
    state::{
        FileMeta, StateDirectory,
        depot::epoch_of,
        disk,
        manifest::{Manifest, damaged},
    },
    unblock,
};

const FOLDER: &str = "keyed/";

/// Copies outlast their deployment by this long, so that after a failover only the keys that moved
/// are fetched.
const LINGER: Duration = Duration::from_secs(120);

/// By the address of a node's store, and pipeline.
static STOCKS: Mutex<BTreeMap<(usize, String), Weak<StateDirectory>>> = Mutex::new(BTreeMap::new());

impl CheckpointStore {
    pub(crate) fn stock(&self) -> Arc<StateDirectory> {
        let find = || {
            let mut stocks = STOCKS.lock();
            let own = (
                Arc::as_ptr(&self.vault.objects).addr(),
                self.pipeline.clone(),
            );
            stocks.retain(|_, stock| stock.strong_count() > 0);
            stocks.get(&own).and_then(Weak::upgrade).unwrap_or_else(|| {
                let stock = StateDirectory::copies();
                stocks.insert(own, Arc::downgrade(&stock));
                stock
            })
        };
        self.stock.get_or_init(find).clone()
    }

    pub(super) fn let_copies_linger(&self) {
        if let Some(stock) = self.stock.get().filter(|stock| stock.is_used()).cloned() {
            tokio::spawn(async move {
                tokio::time::sleep(LINGER).await;
                unblock(|| drop(stock)).await;
            });
        }
    }

    /// `stem` is empty for the files of checkpoints.
    async fn get_file(&self, stem: &str, FileMeta { name, bytes }: &FileMeta) -> Result<Bytes> {
        let name = self.path(format_args!("{stem}{FOLDER}{name}"));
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

    async fn put_file(&self, stem: &str, file: &FileMeta, bytes: Bytes) -> Result {
        self.objects()
            .put(
                &self.path(format_args!("{stem}{FOLDER}{}", file.name)),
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
        let stock = self.stock();
        let leases: Vec<_> = files.iter().map(|file| stock.lease(&file.name)).collect();
        let fetch = async |(file, path): (&FileMeta, std::path::PathBuf)| {
            let stock = stock.clone();
            let probe = path.clone();
            let length = file.bytes;
            if unblock(move || {
                stock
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
        let wanted = stream::iter(files.iter().zip(leases.iter().map(|lease| lease.path())));
        wanted.map(fetch).buffered(2).try_collect::<()>().await?;
        let known = &mut *self.known.lock();
        known.stored = files.into_iter().map(|file| file.name).collect();
        known.leases = leases;
        Ok(())
    }

    /// For a share: puts those of a checkpoint's files in the store that are not there, and removes
    /// the copies of others.
    pub(crate) async fn stash_files(&self, files: Vec<FileMeta>) -> Result {
        let stock = self.stock();
        if !stock.is_used() {
            return Ok(());
        }
        let mut stored = std::mem::take(&mut self.known.lock().stored);
        for file in files.iter().filter(|file| stored.insert(file.name.clone())) {
            let path = stock.folder.join(&file.name);
            let bytes =
                unblock(move || std::fs::read(&path).map_err(disk::failed("read", &path))).await?;
            self.put_file("", file, bytes.into()).await?;
        }
        self.known.lock().stored = files.iter().map(|file| file.name.clone()).collect();
        self.known.lock().leases.clear();
        unblock(move || stock.sweep(files.iter())).await
    }

    /// For the leader. A later epoch may have begun, and its files are not this one's to judge.
    pub(super) async fn delete_files_not_in(&self, latest: &Manifest) -> Result {
        let listed: HashSet<_> = latest.files().map(|file| &file.name).collect();
        let epoch = self.head().epoch;
        let is_old = |name: &String| {
            epoch_of(name).is_some_and(|own| own <= epoch) && !listed.contains(name)
        };
        self.delete(FOLDER, self.list(FOLDER).await?.into_iter().filter(is_old))
            .await
    }
}
