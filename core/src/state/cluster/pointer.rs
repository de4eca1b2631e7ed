//! The checkpoint pointer: the one value that says which checkpoint of a pipeline is the latest,
//! and which deployment may write.
//!
//! Every change is a compare-and-swap, which fails if the pointer has changed since this deployment
//! last wrote it, or if the caller is no longer the leader. Two changes matter most:
//!
//! - [`CheckpointStore::begin_epoch`] starts a deployment, and so fences all earlier ones.
//! - [`CheckpointStore::publish_by_swap`] is the one atomic step that publishes a checkpoint.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{CachedState, CheckpointStore, ClusterStorage, FORMAT};
use crate::base::{Error, Result};

/// A pipeline's value in the metadata store, which holds it as JSON.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct CheckpointPointer {
    pub(super) format: u32,
    /// The epoch of the latest deployment.
    pub(super) epoch: u64,
    /// The latest checkpoint.
    pub(super) checkpoint: Option<CheckpointId>,
    /// Whether all sinks are known to have committed the latest checkpoint.
    pub(super) committed: bool,
    /// The oldest entry of each journal that has been trimmed, by source.
    pub(super) journals: BTreeMap<String, u64>,
    /// The generation that the pipeline's objects are in.
    #[serde(default)]
    pub(super) generation: u64,
}

/// Names a checkpoint's objects. A stale deployment may write a checkpoint with the same number as
/// its successor's, so the epoch is part of the name. It is stored as the pair `[number, epoch]`.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(from = "(u64, u64)", into = "(u64, u64)")]
pub(super) struct CheckpointId {
    pub(super) number: u64,
    pub(super) epoch: u64,
}

impl From<(u64, u64)> for CheckpointId {
    fn from((number, epoch): (u64, u64)) -> Self {
        Self { number, epoch }
    }
}

impl From<CheckpointId> for (u64, u64) {
    fn from(id: CheckpointId) -> Self {
        (id.number, id.epoch)
    }
}

/// Reads a pipeline's current pointer from the metadata store, if it has one.
pub(super) async fn read_pointer(
    storage: &ClusterStorage,
    pipeline: &str,
) -> Result<Option<CheckpointPointer>> {
    let entry = storage.metadata.read(pipeline).await?;
    entry
        .value
        .map(|value| parse_pointer(&value, pipeline))
        .transpose()
}

fn parse_pointer(value: &[u8], pipeline: &str) -> Result<CheckpointPointer> {
    match serde_json::from_slice::<CheckpointPointer>(value) {
        Ok(pointer) if pointer.format == FORMAT => Ok(pointer),
        _ => Err(Error::permanent(format!(
            "the checkpoint pointer of pipeline `{pipeline}` has an unknown format; use a newer \
             program"
        ))),
    }
}

impl CheckpointStore {
    /// The pointer as this deployment knows it. A later deployment may have changed it since.
    pub(crate) fn pointer(&self) -> CheckpointPointer {
        self.cached.lock().pointer.clone()
    }

    /// The epoch of this deployment.
    pub(super) fn epoch(&self) -> u64 {
        self.cached.lock().pointer.epoch
    }

    /// Reads the current pointer from the metadata store, if the pipeline has one.
    pub(super) async fn read_pointer(&self) -> Result<Option<CheckpointPointer>> {
        read_pointer(&self.storage, &self.pipeline).await
    }

    /// Reads from the metadata store which checkpoint is the latest now.
    pub(super) async fn read_latest_checkpoint(&self) -> Result<Option<CheckpointId>> {
        let pointer = self.read_pointer().await?;
        Ok(pointer.and_then(|pointer| pointer.checkpoint))
    }

    /// Raises the epoch. Once this has returned, no earlier deployment can publish a checkpoint or
    /// pass its fence.
    pub(super) async fn begin_epoch(&self) -> Result {
        let entry = self.storage.metadata.read(&self.pipeline).await?;
        let mut pointer = match &entry.value {
            Some(value) => parse_pointer(value, &self.pipeline)?,
            None => self.rebuild_pointer().await?,
        };
        let generation = self.generation.number().await?;
        pointer.generation = generation;
        self.reset_cache(pointer, entry.version);

        // The store's clock puts the epoch above those of any earlier pipeline of this name.
        let raise = |pointer: &mut CheckpointPointer| {
            pointer.epoch = pointer.epoch.max(entry.clock) + 1;
        };
        self.swap_pointer(raise).await?;

        // A pipeline whose deletion was cut short is in a generation that was never opened.
        if generation != 0 && self.pointer().checkpoint.is_none() {
            self.mark_in_use().await?;
        }
        Ok(())
    }

    /// Publishes a checkpoint, whose objects must all be written. This is the one atomic step:
    /// recovery goes on from the checkpoint before until it succeeds, and from this one afterwards.
    /// It fails if a later deployment has begun.
    pub(super) async fn publish_by_swap(&self, checkpoint: CheckpointId) -> Result {
        self.swap_pointer(|pointer| {
            pointer.checkpoint = Some(checkpoint);
            pointer.committed = false;
        })
        .await
    }

    /// Changes the pointer by compare-and-swap, from the version that this store last saw.
    pub(super) async fn swap_pointer(&self, change: impl FnOnce(&mut CheckpointPointer)) -> Result {
        let mut pointer = self.pointer();
        let old_version = self.cached.lock().leader.pointer_version;
        change(&mut pointer);
        let value = serde_json::to_vec(&pointer).map_err(Error::permanent)?;

        let metadata = &self.storage.metadata;
        let new_version = metadata
            .compare_and_swap(&self.pipeline, old_version, value.into())
            .await?;

        let mut cached = self.cached.lock();
        cached.pointer = pointer;
        cached.leader.pointer_version = new_version;
        Ok(())
    }

    /// Forgets all that is cached, and has the next swap start from this pointer and version.
    pub(super) fn reset_cache(&self, pointer: CheckpointPointer, version: u64) {
        let mut cached = CachedState {
            pointer,
            ..CachedState::default()
        };
        cached.leader.pointer_version = version;
        *self.cached.lock() = cached;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pointer_keeps_its_released_form() {
        let stored = r#"{"format":1,"epoch":9,"checkpoint":[4,7],"committed":true,"#.to_owned()
            + r#""journals":{"in":64},"generation":0}"#;
        let pointer = parse_pointer(stored.as_bytes(), "test").unwrap();
        assert!(
            pointer.checkpoint
                == Some(CheckpointId {
                    number: 4,
                    epoch: 7
                })
        );
        assert_eq!(serde_json::to_string(&pointer).unwrap(), stored);
    }
}
