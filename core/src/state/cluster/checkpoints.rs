//! Checkpoints in an object store, and how the leader recovers, publishes and cleans them up.
//!
//! | Object below `checkpoints/` | Holds |
//! |---|---|
//! | `NUMBER-EPOCH.manifest` | The manifest |
//! | `NUMBER-EPOCH.state` | The state that workers have sent to the leader |
//! | `NUMBER-EPOCH.WORKER` | The state of a worker that had too much to send |
//!
//! Writing these objects publishes nothing. [`CheckpointStore::publish`] writes them first, and
//! then has the checkpoint pointer name them, in [`CheckpointStore::publish_by_swap`].

use std::{collections::BTreeMap, ops::Range, path::Path, time::Duration};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, future::try_join, stream};
use tokio::time::Instant;

use super::{CheckpointPointer, CheckpointStore, FORMAT, pointer::CheckpointId};
use crate::{
    base::{Error, Result, unblock},
    plan::Plan,
    state::{
        backend::Recovery,
        checkpoint::Checkpoint,
        manifest::{Manifest, StatePart, damaged},
        pending::{PendingCheckpoint, SealedCheckpoint},
        recovery::RecoveryOptions,
    },
};

const FOLDER: &str = "checkpoints/";

/// Listing and deleting cost requests, so they are not done after every checkpoint.
const CLEAN_UP_INTERVAL: Duration = Duration::from_secs(10);

/// The number of objects that are read at once for one checkpoint.
const CONCURRENT_READS: usize = 8;

impl CheckpointId {
    /// What the names of the checkpoint's objects begin with.
    pub(super) fn prefix(self) -> String {
        let Self { number, epoch } = self;
        format!("{FOLDER}{number:012}-{epoch}.")
    }

    /// The checkpoint that an object belongs to, by its name within the folder of checkpoints.
    fn of_object(name: &str) -> Option<Self> {
        let (id, _ending) = name.split_once('.')?;
        let (number, epoch) = id.split_once('-')?;
        Some(Self {
            number: number.parse().ok()?,
            epoch: epoch.parse().ok()?,
        })
    }
}

/// The bytes of an object from `offset` on.
struct ObjectSlice {
    offset: usize,
    bytes: Bytes,
}

impl CheckpointStore {
    /// For the leader: begins an epoch, and checks that the plan fits the latest checkpoint.
    pub(crate) async fn recover(&self, plan: &Plan, options: &RecoveryOptions) -> Result<Recovery> {
        self.begin_epoch().await?;
        let Some(checkpoint) = self.pointer().checkpoint else {
            return Ok(Recovery::first_start(plan));
        };

        let manifest = self.read_manifest(&checkpoint.prefix()).await?;
        let info = self
            .fit(&checkpoint.prefix(), &manifest, plan, options)
            .await?;
        let next_checkpoint = manifest.id + 1;
        self.cached.lock().leader.latest_manifest = Some(manifest);
        Ok(Recovery {
            info,
            checkpoint: None,
            next_checkpoint,
        })
    }

    /// For the leader: publishes a checkpoint and returns its size, unless it would say the same as
    /// the one before.
    pub(crate) async fn publish(&self, pending: PendingCheckpoint) -> Result<Option<u64>> {
        // The workers have run the pre-commit actions of their own sinks.
        let SealedCheckpoint {
            manifest, state, ..
        } = unblock(|| pending.seal()).await;
        if let Some(latest) = &self.cached.lock().leader.latest_manifest
            && manifest.repeats(latest)
        {
            return Ok(None);
        }

        self.write_and_publish(&manifest, state).await?;

        let leader = &mut self.cached.lock().leader;
        let size = manifest.incremental_size(leader.latest_manifest.as_ref());
        leader.latest_manifest = Some(manifest);
        if leader.clean_up_at.is_none() {
            leader.clean_up_at = Some(Instant::now() + CLEAN_UP_INTERVAL);
        }
        Ok(Some(size))
    }

    /// Writes a checkpoint's manifest and state under the current epoch, and then publishes it.
    pub(super) async fn write_and_publish(&self, manifest: &Manifest, state: Vec<Bytes>) -> Result {
        let checkpoint = CheckpointId {
            number: manifest.id,
            epoch: self.epoch(),
        };
        let prefix = checkpoint.prefix();
        let manifest_path = self.manifest_path(&prefix);
        let state_path = self.state_path(&prefix);

        let put_manifest = self
            .objects()
            .put(&manifest_path, vec![manifest.to_text()?.into()]);
        let put_state = self.objects().put(&state_path, state);
        try_join(put_manifest, put_state).await?;

        self.publish_by_swap(checkpoint).await
    }

    /// For the leader: deletes what only earlier checkpoints need, if a clean-up is due. After a
    /// deployment's last checkpoint it does not wait for that, and stores that the sinks have
    /// committed.
    pub(crate) async fn clean_up(&self, retention: Duration, is_last: bool) -> Result {
        if is_last && !self.pointer().committed {
            self.swap_pointer(|pointer| pointer.committed = true)
                .await?;
        }

        let Some(latest) = self.take_due_clean_up(is_last) else {
            return Ok(());
        };
        self.delete_old_checkpoints(&latest).await?;
        self.delete_files_not_in(&latest).await?;
        self.trim_journals(&latest, retention).await
    }

    /// If a clean-up is due, unschedules it and returns the latest manifest.
    fn take_due_clean_up(&self, is_last: bool) -> Option<Manifest> {
        let leader = &mut self.cached.lock().leader;
        leader
            .clean_up_at
            .take_if(|at| is_last || *at <= Instant::now())?;
        leader.latest_manifest.clone()
    }

    async fn delete_old_checkpoints(&self, latest: &Manifest) -> Result {
        let pointer = self.pointer();
        // A worker whose state has not changed refers to its object of an earlier checkpoint.
        let reused: Vec<_> = latest
            .parts()
            .filter_map(|part| part.object.as_deref()?.strip_prefix(FOLDER))
            .collect();
        let is_old = |name: &String| {
            let Some(checkpoint) = CheckpointId::of_object(name) else {
                return false;
            };
            // A later epoch may have begun, and this one must not delete its objects.
            checkpoint.epoch <= pointer.epoch
                && Some(checkpoint) != pointer.checkpoint
                && !reused.contains(&name.as_str())
        };

        let names = self.list(FOLDER).await?;
        self.delete(FOLDER, names.into_iter().filter(is_old)).await
    }

    /// Makes the pointer of a pipeline that has none. There are checkpoints for it to name only if
    /// the metadata store has lost its data.
    pub(super) async fn rebuild_pointer(&self) -> Result<CheckpointPointer> {
        let names = self.list(FOLDER).await?;
        let is_manifest_with_state = |name: &&String| {
            name.strip_suffix("manifest")
                .is_some_and(|prefix| names.contains(&format!("{prefix}state")))
        };
        let latest = names
            .iter()
            .filter(is_manifest_with_state)
            .filter_map(|name| CheckpointId::of_object(name))
            .max_by_key(|checkpoint| (checkpoint.epoch, checkpoint.number));
        if let Some(CheckpointId { number, .. }) = latest {
            tracing::warn!(
                pipeline = self.pipeline,
                "the store has its state, which etcd did not know; going on from checkpoint \
                 {number}"
            );
        }

        let highest_epoch = names
            .iter()
            .filter_map(|name| CheckpointId::of_object(name))
            .map(|checkpoint| checkpoint.epoch)
            .max();
        Ok(CheckpointPointer {
            format: FORMAT,
            epoch: highest_epoch.unwrap_or(0),
            checkpoint: latest,
            ..CheckpointPointer::default()
        })
    }

    /// The full name of the manifest of the checkpoint or savepoint with this prefix.
    pub(super) fn manifest_path(&self, prefix: &str) -> String {
        self.path(format_args!("{prefix}manifest"))
    }

    /// The full name of the state object of the checkpoint or savepoint with this prefix.
    pub(super) fn state_path(&self, prefix: &str) -> String {
        self.path(format_args!("{prefix}state"))
    }

    pub(super) async fn read_manifest(&self, prefix: &str) -> Result<Manifest> {
        let path = self.manifest_path(prefix);
        match self.objects().get(&path, None).await? {
            Some(bytes) => Manifest::parse(&bytes, Path::new(&path)),
            None => Err(damaged(
                Path::new(&path),
                "it is not in the store; go back to a savepoint, or delete the pipeline",
            )),
        }
    }

    /// For use outside a deployment: the manifest of the checkpoint that is the latest now.
    pub(super) async fn read_latest_manifest(&self) -> Result<Option<Manifest>> {
        match self.read_latest_checkpoint().await? {
            Some(checkpoint) => Ok(Some(self.read_manifest(&checkpoint.prefix()).await?)),
            None => Ok(None),
        }
    }

    /// Reads the parts that are needed, by operator and instance, with one request for each object.
    /// The other parts are left empty.
    pub(super) async fn read_parts(
        &self,
        prefix: &str,
        manifest: Manifest,
        is_needed: impl Fn(&str, usize) -> bool,
    ) -> Result<Checkpoint> {
        // The object to read a part from, or `None` if the part is empty or not needed.
        let object_to_read = |operator: &str, instance: usize, part: &StatePart| {
            if part.length == 0 || !is_needed(operator, instance) {
                return None;
            }
            Some(match &part.object {
                Some(object) => self.path(object),
                None => self.state_path(prefix),
            })
        };

        let mut ranges: BTreeMap<String, Range<usize>> = BTreeMap::new();
        for (id, saved) in &manifest.operators {
            for (instance, part) in saved.parts.iter().enumerate() {
                if let Some(path) = object_to_read(id, instance, part) {
                    let end = part.offset.saturating_add(part.length);
                    let range = ranges.entry(path).or_insert(part.offset..end);
                    range.start = range.start.min(part.offset);
                    range.end = range.end.max(end);
                }
            }
        }
        let slices = self.read_ranges(ranges).await?;

        let mut parts = BTreeMap::new();
        for (id, saved) in &manifest.operators {
            let mut instances = vec![Bytes::new(); saved.parts.len()];
            for (instance, part) in saved.parts.iter().enumerate() {
                if let Some(path) = object_to_read(id, instance, part) {
                    let ObjectSlice { offset, bytes } = &slices[&path];
                    instances[instance] = part.extract(bytes, *offset, id, Path::new(&path))?;
                }
            }
            parts.insert(id.clone(), instances);
        }
        Ok(Checkpoint {
            manifest,
            committed: self.pointer().committed,
            parts,
        })
    }

    /// Reads a range of each object. A missing object reads as empty, and so fails its checksums.
    async fn read_ranges(
        &self,
        ranges: BTreeMap<String, Range<usize>>,
    ) -> Result<BTreeMap<String, ObjectSlice>> {
        let read = async |(path, range): (String, Range<usize>)| {
            let offset = range.start;
            let bytes = self
                .objects()
                .get(&path, Some(range))
                .await?
                .unwrap_or_default();
            Ok::<_, Error>((path, ObjectSlice { offset, bytes }))
        };
        stream::iter(ranges)
            .map(read)
            .buffered(CONCURRENT_READS)
            .try_collect()
            .await
    }
}
