//! Creates and deletes a pipeline's objects, so that a leader which was frozen cannot delete those
//! of a later pipeline.
//!
//! A store deletes whatever it is asked to, however late the request comes. Some names, such as
//! those of journal entries, are used again by the next pipeline of the same name. So a leader
//! deletes such objects in these steps:
//!
//! 1. It chooses the objects, and writes a notice `deleting-…` beside them.
//! 2. It changes the head, which fails unless it still leads.
//! 3. It deletes the objects, and then its notice.
//!
//! A later leader that finds a notice knows that deletions may still come. It gives a new pipeline
//! a *generation* of its own, whose objects are below `generation-N/` and so have new names.
//! Generation 0, the usual one, has no such folder.

use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;
use tokio::sync::OnceCell;

use super::{
    CachedState, CheckpointPointer, CheckpointStore, ClusterStorage, FORMAT, MetadataEntry,
    ObjectStorage, read_pointer,
};
use crate::base::{Result, Timestamp};

/// It is there from a pipeline's creation to its deletion, and tells its state from what a late
/// writer has left.
const IN_USE: &str = "in-use";
const NOTICE: &str = "deleting-";
const GENERATION: &str = "generation-";

/// The store, with each name below the pipeline's folder moved into the folder of its current
/// generation.
pub(super) struct GenerationStorage {
    storage: ClusterStorage,
    pipeline: String,
    /// Unless it is known from the start, it is read from the head at the first use.
    number: OnceCell<u64>,
}

fn root(pipeline: &str) -> String {
    format!("pipelines/{pipeline}")
}

/// The generation of an object below the pipeline's folder, and its name within that generation.
fn split(name: &str) -> (u64, &str) {
    let numbered = name
        .strip_prefix(GENERATION)
        .and_then(|rest| rest.split_once('/'));
    numbered
        .and_then(|(number, rest)| Some((number.parse().ok()?, rest)))
        .unwrap_or((0, name))
}

impl GenerationStorage {
    pub(super) fn new(storage: &ClusterStorage, pipeline: &str, number: Option<u64>) -> Self {
        Self {
            storage: storage.clone(),
            pipeline: pipeline.to_owned(),
            number: OnceCell::new_with(number),
        }
    }

    pub(super) async fn number(&self) -> Result<u64> {
        let read = || async {
            let (pointer, _) = read_pointer(&self.storage, &self.pipeline).await?;
            Ok(pointer.map_or(0, |pointer| pointer.generation))
        };
        self.number.get_or_try_init(read).await.copied()
    }

    async fn place(&self, name: &str) -> Result<String> {
        let root = root(&self.pipeline);
        Ok(match self.number().await? {
            0 => name.to_owned(),
            number => name.replacen(&root, &format!("{root}/{GENERATION}{number}"), 1),
        })
    }
}

#[async_trait]
impl ObjectStorage for GenerationStorage {
    async fn put(&self, name: &str, pieces: Vec<Bytes>) -> Result {
        self.storage
            .objects
            .put(&self.place(name).await?, pieces)
            .await
    }

    async fn create(&self, name: &str, bytes: Bytes) -> Result<bool> {
        self.storage
            .objects
            .create(&self.place(name).await?, bytes)
            .await
    }

    async fn get(&self, name: &str, range: Option<Range<usize>>) -> Result<Option<Bytes>> {
        self.storage
            .objects
            .get(&self.place(name).await?, range)
            .await
    }

    async fn written(&self, name: &str) -> Result<Option<Timestamp>> {
        self.storage.objects.written(&self.place(name).await?).await
    }

    async fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.storage.objects.list(&self.place(folder).await?).await
    }

    async fn delete(&self, names: Vec<String>) -> Result {
        let mut placed = Vec::with_capacity(names.len());
        for name in names {
            placed.push(self.place(&name).await?);
        }
        self.storage.objects.delete(placed).await
    }
}

impl CheckpointStore {
    /// Changes the head and then runs `deletion`, with a notice in the store until that has ended.
    /// The objects to delete must have been chosen before.
    pub(super) async fn delete_as_leader(
        &self,
        change: impl FnOnce(&mut CheckpointPointer),
        deletion: impl Future<Output = Result>,
    ) -> Result {
        // Only one change of the head succeeds from each version, so no two deletions that take
        // place share a notice.
        let version = self.cached.lock().version;
        let notice = self.path(format_args!("{NOTICE}{}-{version}", self.pointer().epoch));
        self.storage
            .objects
            .put(&notice, vec![Bytes::from_static(b"\n")])
            .await?;
        self.update_pointer(change).await?;
        deletion.await?;
        self.storage.objects.delete(vec![notice]).await
    }

    pub(super) async fn mark_in_use(&self) -> Result {
        self.objects()
            .put(
                &self.path(IN_USE),
                vec![Bytes::from(format!("tejo-archive {FORMAT}\n"))],
            )
            .await
    }

    /// The objects of all generations, and the notices.
    async fn list_all(&self) -> Result<Vec<String>> {
        self.storage.objects.list(&root(&self.pipeline)).await
    }

    /// A generation that none of these objects is in, and that no pipeline of this name has had.
    async fn unused_generation(&self, names: &[String]) -> Result<u64> {
        let MetadataEntry { clock, .. } = self.storage.metadata.read(&self.pipeline).await?;
        Ok(names.iter().map(|name| split(name).0).fold(clock, u64::max) + 1)
    }

    /// Makes it ready for a pipeline that is being created. State that the register has forgotten
    /// is kept for it.
    pub async fn open(&self) -> Result {
        let names = self.list_all().await?;
        let in_use = names
            .iter()
            .map(|name| split(name))
            .filter(|(_, name)| *name == IN_USE);
        let generation = match in_use.map(|(generation, _)| generation).max() {
            Some(kept) => kept,
            None if names.is_empty() => 0,
            None => {
                self.erase().await?;
                let may_be_deleting = names.iter().any(|name| name.starts_with(NOTICE));
                if may_be_deleting {
                    self.unused_generation(&names).await?
                } else {
                    0
                }
            }
        };
        let opened = Self::in_generation(
            &self.storage,
            &self.pipeline,
            CheckpointPointer::default(),
            Some(generation),
        );
        opened.begin_epoch().await?;
        opened.mark_in_use().await
    }

    /// Deletes all its objects. This fails unless the caller leads, and leaves no head that names a
    /// deleted checkpoint.
    ///
    /// If it is cut short, the pipeline can still be started, with no state. So the head moves on
    /// to a new generation.
    pub async fn erase(&self) -> Result {
        let names = self.list_all().await?;
        let generation = self.unused_generation(&names).await?;
        let MetadataEntry { version, clock, .. } =
            self.storage.metadata.read(&self.pipeline).await?;
        let nothing = CheckpointPointer {
            format: FORMAT,
            epoch: clock + 1,
            generation,
            ..CheckpointPointer::default()
        };
        *self.cached.lock() = CachedState {
            pointer: nothing,
            version,
            ..Default::default()
        };
        // Another leader's notice stays, because that leader may wake at any time.
        let (markers, rest): (Vec<_>, Vec<_>) = names
            .iter()
            .filter(|name| !name.starts_with(NOTICE))
            .partition(|name| split(name).1 == IN_USE);
        let deletion = async {
            for group in [markers, rest]
                .into_iter()
                .filter(|group| !group.is_empty())
            {
                self.storage
                    .objects
                    .delete(group.into_iter().map(|name| self.path(name)).collect())
                    .await?;
            }
            Ok(())
        };
        self.delete_as_leader(|_| {}, deletion).await
    }
}
