//! A pipeline's state in a cluster: objects in a store, and one small *head* in a linearizable
//! register.
//!
//! # Invariants
//!
//! - The head names the current epoch and the latest checkpoint. Only the cluster's leader changes
//!   it, and only from the version that it last saw. So a checkpoint of an earlier epoch cannot be
//!   published.
//! - Each deployment begins by raising the epoch, before it reads anything.
//! - A checkpoint's objects have its epoch in their names, and are all written before the head
//!   names it.
//! - A deletion that a deposed leader still makes cannot hit a later pipeline of the same name: see
//!   `generations`.

mod backend;
mod checkpoints;
mod dead_letters;
mod fence;
mod generations;
mod journal;
mod keyed_files;
mod savepoints;

use std::{
    collections::{BTreeMap, HashSet},
    ops::Range,
    sync::{Arc, OnceLock},
};

use async_trait::async_trait;
pub(crate) use backend::ClusterStateBackend;
use bytes::Bytes;
pub use fence::Fence;
use generations::GenerationStorage;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::{
    files::{FileRef, StateDirectory},
    manifest::{Manifest, StatePart},
};
use crate::base::{Error, Result, Timestamp};

const FORMAT: u32 = 1;

/// An object store. What may pass by itself is an [interruption](crate::ErrorKind::Interrupted).
#[async_trait]
pub trait ObjectStorage: Send + Sync {
    /// Writes an object durably and in one step.
    async fn put(&self, name: &str, pieces: Vec<Bytes>) -> Result;

    /// As [`put`](Self::put), unless it exists. Says whether the object now has these bytes.
    async fn create(&self, name: &str, bytes: Bytes) -> Result<bool>;

    /// An object or a part of it, or `None` if there is no such object.
    async fn get(&self, name: &str, range: Option<Range<usize>>) -> Result<Option<Bytes>>;

    /// When it was written, if it exists.
    async fn written(&self, name: &str) -> Result<Option<Timestamp>>;

    /// The rest of the name of each object below a folder, in any order.
    async fn list(&self, folder: &str) -> Result<Vec<String>>;

    /// Those that are missing are passed over.
    async fn delete(&self, names: Vec<String>) -> Result;
}

/// One value for each pipeline. What may pass by itself is an
/// [interruption](crate::ErrorKind::Interrupted).
#[async_trait]
pub trait MetadataStore: Send + Sync {
    /// It sees every change that has returned.
    async fn read(&self, pipeline: &str) -> Result<MetadataEntry>;

    /// Replaces the value if it still has this version and the caller still leads, and gives the
    /// new version.
    async fn swap(&self, pipeline: &str, version: u64, value: Bytes) -> Result<u64>;
}

/// What a [`MetadataStore`] holds for a pipeline.
pub struct MetadataEntry {
    /// `None` until the first swap.
    pub value: Option<Bytes>,
    /// Zero until then.
    pub version: u64,
    /// It rises with every change to any value, deletions too.
    pub clock: u64,
}

/// All that a cluster keeps.
#[derive(Clone)]
pub struct ClusterStorage {
    /// Checkpoints, journals and dead letters.
    pub objects: Arc<dyn ObjectStorage>,
    /// Heads.
    pub metadata: Arc<dyn MetadataStore>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct CheckpointPointer {
    format: u32,
    epoch: u64,
    /// The number and the epoch of the latest checkpoint.
    checkpoint: Option<(u64, u64)>,
    /// Whether all sinks are known to have committed it.
    committed: bool,
    /// The oldest entry of each journal that has been trimmed.
    journals: BTreeMap<String, u64>,
    /// Which folder the pipeline's objects are in.
    #[serde(default)]
    generation: u64,
}

async fn read_pointer(
    storage: &ClusterStorage,
    pipeline: &str,
) -> Result<(Option<CheckpointPointer>, MetadataEntry)> {
    let reading = storage.metadata.read(pipeline).await?;
    let unknown = || {
        Error::permanent(format!(
            "the head of pipeline `{pipeline}` has an unknown format; use a newer program"
        ))
    };
    let parse = |bytes: &Bytes| {
        serde_json::from_slice::<CheckpointPointer>(bytes)
            .ok()
            .filter(|pointer| pointer.format == FORMAT)
            .ok_or_else(unknown)
    };
    Ok((reading.value.as_ref().map(parse).transpose()?, reading))
}

/// One pipeline's part of a [`ClusterStorage`], as one deployment sees it, or someone who looks
/// from outside.
pub struct CheckpointStore {
    storage: ClusterStorage,
    pipeline: String,
    generation: GenerationStorage,
    cached: Mutex<CachedState>,
    directory: OnceLock<Arc<StateDirectory>>,
}

#[derive(Default)]
struct CachedState {
    pointer: CheckpointPointer,
    /// The leader's: the head's version, the latest manifest, and when it should next clean up.
    version: u64,
    latest: Option<Manifest>,
    clean_at: Option<Instant>,
    /// A share's: the checkpoint under way, where it last put its state, and whether its deployment
    /// has ended.
    checkpoint: u64,
    uploaded: Vec<StatePart>,
    has_ended: bool,
    /// Its files that are in the store, and those that it has fetched for actors that may not have
    /// opened them yet.
    stored: HashSet<String>,
    file_refs: Vec<Arc<FileRef>>,
}

impl CheckpointStore {
    /// That of the pipeline with this name.
    pub fn of(storage: &ClusterStorage, pipeline: &str) -> Arc<Self> {
        Self::in_generation(storage, pipeline, CheckpointPointer::default(), None)
    }

    /// For a share of the deployment that wrote this head.
    pub(crate) fn join(
        storage: &ClusterStorage,
        pipeline: &str,
        pointer: CheckpointPointer,
    ) -> Arc<Self> {
        let generation = pointer.generation;
        Self::in_generation(storage, pipeline, pointer, Some(generation))
    }

    fn in_generation(
        storage: &ClusterStorage,
        pipeline: &str,
        pointer: CheckpointPointer,
        generation: Option<u64>,
    ) -> Arc<Self> {
        Arc::new(Self {
            generation: GenerationStorage::new(storage, pipeline, generation),
            storage: storage.clone(),
            pipeline: pipeline.to_owned(),
            cached: CachedState {
                pointer,
                ..CachedState::default()
            }
            .into(),
            directory: OnceLock::new(),
        })
    }

    pub(crate) fn pointer(&self) -> CheckpointPointer {
        self.cached.lock().pointer.clone()
    }

    pub(crate) fn end_deployment(&self) {
        self.cached.lock().has_ended = true;
        self.retain_cached_files();
    }

    fn path(&self, name: impl std::fmt::Display) -> String {
        format!("pipelines/{}/{name}", self.pipeline)
    }

    fn objects(&self) -> &dyn ObjectStorage {
        &self.generation
    }

    async fn list(&self, folder: &str) -> Result<Vec<String>> {
        let mut names = self
            .objects()
            .list(self.path(folder).trim_end_matches('/'))
            .await?;
        names.sort();
        Ok(names)
    }

    async fn delete(&self, folder: &str, names: impl IntoIterator<Item = String>) -> Result {
        let names: Vec<_> = names
            .into_iter()
            .map(|name| self.path(format_args!("{folder}{name}")))
            .collect();
        if names.is_empty() {
            Ok(())
        } else {
            self.objects().delete(names).await
        }
    }

    async fn read_pointer(&self) -> Result<(Option<CheckpointPointer>, MetadataEntry)> {
        read_pointer(&self.storage, &self.pipeline).await
    }

    async fn update_pointer(&self, change: impl FnOnce(&mut CheckpointPointer)) -> Result {
        let mut pointer = self.pointer();
        let version = self.cached.lock().version;
        change(&mut pointer);
        let value = serde_json::to_vec(&pointer).map_err(Error::permanent)?;
        let version = self
            .storage
            .metadata
            .swap(&self.pipeline, version, value.into())
            .await?;
        let cached = &mut *self.cached.lock();
        cached.pointer = pointer;
        cached.version = version;
        Ok(())
    }

    /// Begins an epoch. It is also higher than those of any earlier pipeline of this name.
    async fn begin_epoch(&self) -> Result {
        let (pointer, MetadataEntry { version, clock, .. }) = self.read_pointer().await?;
        let pointer = match pointer {
            Some(pointer) => pointer,
            None => self.find_pointer().await?,
        };
        let generation = self.generation.number().await?;
        *self.cached.lock() = CachedState {
            pointer: CheckpointPointer {
                generation,
                ..pointer
            },
            version,
            ..CachedState::default()
        };
        self.update_pointer(|pointer| pointer.epoch = pointer.epoch.max(clock) + 1)
            .await?;
        // A pipeline whose deletion was cut short is in a generation that was never opened.
        if generation != 0 && self.pointer().checkpoint.is_none() {
            self.mark_in_use().await
        } else {
            Ok(())
        }
    }
}
