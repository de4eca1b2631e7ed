//! Creates and deletes a pipeline's objects, so that a leader which was frozen cannot delete those
//! of a later pipeline.
//!
//! An object store deletes whatever it is asked to, however late the request comes. Some names,
//! such as those of journal entries, are used again by the next pipeline of the same name. So a
//! leader deletes such objects in these steps:
//!
//! 1. It chooses the objects, and writes a notice `deleting-…` beside them.
//! 2. It swaps the checkpoint pointer, which fails unless it is still the leader.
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
    CheckpointPointer, CheckpointStore, ClusterStorage, FORMAT, ObjectStorage,
    pointer::read_pointer,
};
use crate::base::{Result, Timestamp};

/// This object exists from a pipeline's creation to its deletion. It tells the pipeline's state
/// from the objects that a late writer has left.
const IN_USE_MARKER: &str = "in-use";
const NOTICE_PREFIX: &str = "deleting-";
const GENERATION_PREFIX: &str = "generation-";

/// The object store, with each name below the pipeline's folder moved into the folder of the
/// pipeline's current generation.
pub(super) struct GenerationStorage {
    storage: ClusterStorage,
    pipeline: String,
    /// The generation. Unless it is known from the start, it is read from the checkpoint pointer at
    /// the first use.
    number: OnceCell<u64>,
}

fn pipeline_folder(pipeline: &str) -> String {
    format!("pipelines/{pipeline}")
}

/// Splits a name below the pipeline's folder into its generation, and its name within that.
fn split_generation(name: &str) -> (u64, &str) {
    if let Some(numbered) = name.strip_prefix(GENERATION_PREFIX)
        && let Some((number, rest)) = numbered.split_once('/')
        && let Ok(generation) = number.parse()
    {
        return (generation, rest);
    }
    (0, name)
}

fn generation_of(name: &str) -> u64 {
    let (generation, _) = split_generation(name);
    generation
}

fn is_in_use_marker(name: &str) -> bool {
    matches!(split_generation(name), (_, IN_USE_MARKER))
}

fn is_notice(name: &str) -> bool {
    name.starts_with(NOTICE_PREFIX)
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
            let pointer = read_pointer(&self.storage, &self.pipeline).await?;
            Ok(pointer.map_or(0, |pointer| pointer.generation))
        };
        self.number.get_or_try_init(read).await.copied()
    }

    /// The name under which an object or a folder is stored in this generation.
    async fn stored_name(&self, name: &str) -> Result<String> {
        let generation = self.number().await?;
        if generation == 0 {
            return Ok(name.to_owned());
        }
        let folder = pipeline_folder(&self.pipeline);
        let generation_folder = format!("{folder}/{GENERATION_PREFIX}{generation}");
        Ok(name.replacen(&folder, &generation_folder, 1))
    }
}

#[async_trait]
impl ObjectStorage for GenerationStorage {
    async fn put(&self, name: &str, pieces: Vec<Bytes>) -> Result {
        let name = self.stored_name(name).await?;
        self.storage.objects.put(&name, pieces).await
    }

    async fn create(&self, name: &str, bytes: Bytes) -> Result<bool> {
        let name = self.stored_name(name).await?;
        self.storage.objects.create(&name, bytes).await
    }

    async fn get(&self, name: &str, range: Option<Range<usize>>) -> Result<Option<Bytes>> {
        let name = self.stored_name(name).await?;
        self.storage.objects.get(&name, range).await
    }

    async fn written_at(&self, name: &str) -> Result<Option<Timestamp>> {
        let name = self.stored_name(name).await?;
        self.storage.objects.written_at(&name).await
    }

    async fn list(&self, folder: &str) -> Result<Vec<String>> {
        let folder = self.stored_name(folder).await?;
        self.storage.objects.list(&folder).await
    }

    async fn delete(&self, names: Vec<String>) -> Result {
        let mut stored_names = Vec::with_capacity(names.len());
        for name in names {
            stored_names.push(self.stored_name(&name).await?);
        }
        self.storage.objects.delete(stored_names).await
    }
}

impl CheckpointStore {
    /// Prepares the store for a pipeline that is being created. If the object store still has the
    /// state of a pipeline that the metadata store has forgotten, the new pipeline takes it over.
    pub async fn open(&self) -> Result {
        let names = self.list_all_generations().await?;
        let in_use = names.iter().filter(|name| is_in_use_marker(name));
        let generation = match in_use.map(|name| generation_of(name)).max() {
            Some(generation) => generation,
            None if names.is_empty() => 0,
            None => self.erase_leftovers(&names).await?,
        };

        let pointer = CheckpointPointer::default();
        let opened = Self::in_generation(&self.storage, &self.pipeline, pointer, Some(generation));
        opened.begin_epoch().await?;
        opened.mark_in_use().await
    }

    /// Erases the objects that an earlier pipeline has left, and returns the generation in which a
    /// new pipeline is safe from late deletions.
    async fn erase_leftovers(&self, names: &[String]) -> Result<u64> {
        self.erase().await?;
        let may_be_deleting = names.iter().any(|name| is_notice(name));
        if may_be_deleting {
            self.unused_generation(names).await
        } else {
            Ok(0)
        }
    }

    /// Deletes all the pipeline's objects. This fails unless the caller is the leader, and leaves
    /// no pointer that names a deleted checkpoint.
    ///
    /// If the deletion is cut short, the pipeline can still be started, with no state. So the
    /// pointer moves on to a new generation.
    pub async fn erase(&self) -> Result {
        let names = self.list_all_generations().await?;
        let generation = self.unused_generation(&names).await?;
        let entry = self.storage.metadata.read(&self.pipeline).await?;
        let empty = CheckpointPointer {
            format: FORMAT,
            epoch: entry.clock + 1,
            generation,
            ..CheckpointPointer::default()
        };
        self.reset_cache(empty, entry.version);

        let notice = self.write_deletion_notice().await?;
        // This stores the empty pointer, and fails unless the caller is still the leader.
        self.swap_pointer(|_| {}).await?;

        // Another leader's notice stays, because that leader may wake at any time. The markers go
        // first, so that half-deleted state is never taken over.
        let (markers, rest): (Vec<_>, Vec<_>) = names
            .iter()
            .filter(|name| !is_notice(name))
            .partition(|name| is_in_use_marker(name));
        for group in [markers, rest] {
            if !group.is_empty() {
                let paths = group.into_iter().map(|name| self.path(name)).collect();
                self.storage.objects.delete(paths).await?;
            }
        }
        self.storage.objects.delete(vec![notice]).await
    }

    /// Tells later leaders that deletions may still come, and returns the notice's full name.
    async fn write_deletion_notice(&self) -> Result<String> {
        // Only one swap of the pointer succeeds from each version, so no two deletions that take
        // place share a notice.
        let version = self.cached.lock().leader.pointer_version;
        let epoch = self.epoch();
        let notice = self.path(format_args!("{NOTICE_PREFIX}{epoch}-{version}"));
        self.storage
            .objects
            .put(&notice, vec![Bytes::from_static(b"\n")])
            .await?;
        Ok(notice)
    }

    pub(super) async fn mark_in_use(&self) -> Result {
        let content = Bytes::from(format!("tejo-archive {FORMAT}\n"));
        self.objects()
            .put(&self.path(IN_USE_MARKER), vec![content])
            .await
    }

    /// The objects of all generations, and the notices.
    async fn list_all_generations(&self) -> Result<Vec<String>> {
        let folder = pipeline_folder(&self.pipeline);
        self.storage.objects.list(&folder).await
    }

    /// A generation that none of these objects is in, and that no pipeline of this name has had.
    async fn unused_generation(&self, names: &[String]) -> Result<u64> {
        let clock = self.storage.metadata.read(&self.pipeline).await?.clock;
        let highest = names.iter().map(|name| generation_of(name)).max();
        Ok(highest.unwrap_or(0).max(clock) + 1)
    }
}
