//! Checkpoints in an object store: `checkpoints/NUMBER-EPOCH.manifest`, `.state`, and `.PARTY` for
//! each node that has much.

use std::{collections::BTreeMap, path::Path, time::Duration};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, future::try_join, stream};
use tokio::time::Instant;

use super::{CheckpointPointer, CheckpointStore, FORMAT};
use crate::{
    base::{Error, Result, unblock},
    plan::Plan,
    state::{
        backend::Recovery,
        compatibility::{RecoveryOptions, reconcile},
        manifest::{Checkpoint, Manifest, StatePart, damaged},
        pending::{PendingCheckpoint, SealedCheckpoint, StateContent},
        snapshot::overlapping_instances,
    },
};

const FOLDER: &str = "checkpoints/";

/// A node with no more state than this sends it to the leader, which writes all such state as one
/// object.
const MAX_INLINE_BYTES: usize = 256 << 10;

/// Listing and deleting cost requests, so they are not done after every checkpoint.
const CLEAN_UP_INTERVAL: Duration = Duration::from_secs(10);

/// What the names of a checkpoint's objects begin with.
pub(super) fn prefix((id, epoch): (u64, u64)) -> String {
    format!("{FOLDER}{id:012}-{epoch}.")
}

fn numbers(name: &str) -> Option<(u64, u64)> {
    let (id, epoch) = name.split_once('.')?.0.split_once('-')?;
    id.parse().ok().zip(epoch.parse().ok())
}

impl CheckpointStore {
    /// The head of a pipeline that has none. Only if the register has lost its data are there
    /// checkpoints then.
    pub(super) async fn find_pointer(&self) -> Result<CheckpointPointer> {
        let names = self.list(FOLDER).await?;
        let is_whole = |name: &&String| {
            name.strip_suffix("manifest")
                .is_some_and(|prefix| names.contains(&format!("{prefix}state")))
        };
        let checkpoint = names
            .iter()
            .filter(is_whole)
            .filter_map(|name| numbers(name))
            .max_by_key(|(id, epoch)| (*epoch, *id));
        if let Some((id, _)) = checkpoint {
            tracing::warn!(
                pipeline = self.pipeline,
                "the store has its state, which etcd did not know; going on from checkpoint {id}"
            );
        }
        let epoch = names
            .iter()
            .filter_map(|name| Some(numbers(name)?.1))
            .max()
            .unwrap_or(0);
        Ok(CheckpointPointer {
            format: FORMAT,
            epoch,
            checkpoint,
            ..CheckpointPointer::default()
        })
    }

    pub(super) async fn manifest(&self, prefix: &str) -> Result<Manifest> {
        let name = self.path(format_args!("{prefix}manifest"));
        let missing = || {
            damaged(
                Path::new(&name),
                "it is not in the store; go back to a savepoint, or delete the pipeline",
            )
        };
        Manifest::parse(
            &self.objects().get(&name, None).await?.ok_or_else(missing)?,
            Path::new(&name),
        )
    }

    pub(super) async fn write(
        &self,
        prefix: &str,
        manifest: &Manifest,
        state: Vec<Bytes>,
    ) -> Result {
        let [own, of_state] =
            ["manifest", "state"].map(|ending| self.path(format_args!("{prefix}{ending}")));
        try_join(
            self.objects().put(&own, vec![manifest.text()?.into()]),
            self.objects().put(&of_state, state),
        )
        .await
        .map(drop)
    }

    /// Reads the parts that are needed, by operator and instance, with one request for each object.
    pub(super) async fn fetch(
        &self,
        prefix: &str,
        manifest: Manifest,
        is_needed: impl Fn(&str, usize) -> bool,
    ) -> Result<Checkpoint> {
        let object = |part: &StatePart| {
            self.path(
                part.object
                    .clone()
                    .unwrap_or_else(|| format!("{prefix}state")),
            )
        };
        let needed = |id: &str, (instance, part): (usize, &StatePart)| {
            part.length > 0 && is_needed(id, instance)
        };
        let mut ranges = BTreeMap::new();
        for (id, saved) in &manifest.operators {
            for (_, part) in saved
                .parts
                .iter()
                .enumerate()
                .filter(|part| needed(id, *part))
            {
                let range = ranges.entry(object(part)).or_insert(part.offset..0);
                *range = range.start.min(part.offset)
                    ..range.end.max(part.offset.saturating_add(part.length));
            }
        }
        let get = async |(name, range): (String, std::ops::Range<usize>)| {
            let bytes = self.objects().get(&name, Some(range.clone())).await?;
            Ok::<_, Error>((name, (bytes.unwrap_or_default(), range.start)))
        };
        let files: BTreeMap<_, _> = stream::iter(ranges)
            .map(get)
            .buffered(8)
            .try_collect()
            .await?;
        let mut parts = BTreeMap::new();
        for (id, saved) in &manifest.operators {
            let take = |(instance, part): (usize, &StatePart)| match files
                .get_key_value(&object(part))
                .filter(|_| needed(id, (instance, part)))
            {
                Some((name, (bytes, start))) => part.take(bytes, *start, id, Path::new(name)),
                None => Ok(Bytes::new()),
            };
            parts.insert(
                id.clone(),
                saved
                    .parts
                    .iter()
                    .enumerate()
                    .map(take)
                    .collect::<Result<_>>()?,
            );
        }
        Ok(Checkpoint {
            manifest,
            committed: self.pointer().committed,
            parts,
        })
    }

    /// For the leader: begins an epoch, and checks that the plan fits the latest checkpoint.
    pub(crate) async fn recover(&self, plan: &Plan, options: &RecoveryOptions) -> Result<Recovery> {
        self.begin_epoch().await?;
        let Some(checkpoint) = self.pointer().checkpoint else {
            return Ok(Recovery::first_start(plan));
        };
        let manifest = self.manifest(&prefix(checkpoint)).await?;
        let info = reconcile(&mut manifest.clone(), plan, options)?;
        let next_checkpoint = manifest.id + 1;
        self.cached.lock().latest = Some(manifest);
        Ok(Recovery {
            info,
            checkpoint: None,
            next_checkpoint,
        })
    }

    /// For someone who looks from outside. `None` if there is no checkpoint.
    pub(super) async fn latest_manifest(&self) -> Result<Option<Manifest>> {
        match self
            .read_pointer()
            .await?
            .0
            .and_then(|pointer| pointer.checkpoint)
        {
            Some(checkpoint) => self.manifest(&prefix(checkpoint)).await.map(Some),
            None => Ok(None),
        }
    }

    /// For a share: as much of the checkpoint as its actors need.
    pub(crate) async fn load(
        &self,
        plan: &Plan,
        recovery_options: &RecoveryOptions,
        is_here: impl Fn(usize, usize) -> bool,
    ) -> Result<Option<Checkpoint>> {
        let Some(prefix) = self.pointer().checkpoint.map(prefix) else {
            return Ok(None);
        };
        let mut manifest = self.manifest(&prefix).await?;
        reconcile(&mut manifest, plan, recovery_options)?;
        let mut needed = BTreeMap::new();
        for (index, operator) in plan.operators.iter().enumerate() {
            let before = manifest
                .operators
                .get(&operator.id)
                .map_or(0, |saved| saved.parts.len());
            let wanted = needed.entry(&*operator.id).or_insert(vec![false; before]);
            for instance in (0..operator.instances).filter(|instance| is_here(index, *instance)) {
                let own = if operator.def.spec.keyed {
                    overlapping_instances(instance, operator.instances, before)
                } else {
                    vec![true; before]
                };
                for (wanted, own) in wanted.iter_mut().zip(own) {
                    *wanted |= own;
                }
            }
        }
        let is_needed =
            |id: &str, instance: usize| needed.get(id).is_some_and(|wanted| wanted[instance]);
        let mut files = Vec::new();
        for (id, saved) in &manifest.operators {
            let parts = saved
                .parts
                .iter()
                .enumerate()
                .filter(|(instance, _)| is_needed(id, *instance));
            files.extend(parts.flat_map(|(_, part)| part.files.clone()));
        }
        self.fetch_files(files).await?;
        self.fetch(&prefix, manifest, is_needed).await.map(Some)
    }

    /// For a share: the checkpoint with this number is under way.
    pub(crate) fn begin_checkpoint(&self, id: u64) {
        self.cached.lock().checkpoint = id;
    }

    /// For a share: puts its actors' state in the store, unless it is small or is there from the
    /// checkpoint before.
    pub(crate) async fn upload(&self, worker: usize, contents: Vec<&mut StateContent>) -> Result {
        let held = |content: &&mut StateContent| {
            if let StateContent::Inline(bytes) = content {
                bytes.clone()
            } else {
                Bytes::new()
            }
        };
        let pieces: Vec<_> = contents.iter().map(held).collect();
        let before = std::mem::take(&mut self.cached.lock().uploaded);
        if pieces.iter().map(Bytes::len).sum::<usize>() <= MAX_INLINE_BYTES {
            return Ok(());
        }
        let (pieces, mut parts) = unblock(move || {
            let mut offset = 0;
            let parts: Vec<_> = pieces
                .iter()
                .map(|bytes| StatePart::next(bytes, &mut offset))
                .collect();
            (pieces, parts)
        })
        .await;
        if parts.len() == before.len()
            && parts
                .iter()
                .zip(&before)
                .all(|(now, before)| now.has_same_bytes(before))
        {
            parts = before;
        } else {
            let id = self.cached.lock().checkpoint;
            let name = format!("{}{worker}", prefix((id, self.pointer().epoch)));
            self.objects().put(&self.path(&name), pieces).await?;
            for part in parts.iter_mut() {
                part.object = Some(name.clone());
            }
        }
        for (content, part) in contents.into_iter().zip(&parts) {
            *content = StateContent::Stored(part.clone());
        }
        self.cached.lock().uploaded = parts;
        Ok(())
    }

    pub(crate) async fn publish(&self, pending: PendingCheckpoint) -> Result<Option<u64>> {
        // The workers have run the pre-commit actions of their own sinks.
        let SealedCheckpoint {
            manifest, state, ..
        } = unblock(|| pending.seal()).await;
        if self
            .cached
            .lock()
            .latest
            .as_ref()
            .is_some_and(|latest| manifest.repeats(latest))
        {
            return Ok(None);
        }
        let checkpoint = (manifest.id, self.pointer().epoch);
        self.write(&prefix(checkpoint), &manifest, state).await?;
        self.update_pointer(|pointer| {
            (pointer.checkpoint, pointer.committed) = (Some(checkpoint), false)
        })
        .await?;
        let cached = &mut *self.cached.lock();
        let bytes = manifest.bytes_after(cached.latest.as_ref());
        cached.latest = Some(manifest);
        cached
            .clean_at
            .get_or_insert_with(|| Instant::now() + CLEAN_UP_INTERVAL);
        Ok(Some(bytes))
    }

    pub(crate) async fn clean_up(&self, retention: Duration, is_last: bool) -> Result {
        if is_last && !self.pointer().committed {
            self.update_pointer(|pointer| pointer.committed = true)
                .await?;
        }
        let is_due = self
            .cached
            .lock()
            .clean_at
            .take_if(|at| is_last || *at <= Instant::now())
            .is_some();
        let Some(latest) = self.cached.lock().latest.clone().filter(|_| is_due) else {
            return Ok(());
        };
        // A later epoch may have begun, and its objects are not this one's to judge.
        let pointer = self.pointer();
        let parts = latest.operators.values().flat_map(|saved| &saved.parts);
        let used: Vec<_> = parts
            .filter_map(|part| part.object.as_deref()?.strip_prefix(FOLDER))
            .collect();
        let is_old = |name: &String| {
            numbers(name)
                .is_some_and(|own| own.1 <= pointer.epoch && Some(own) != pointer.checkpoint)
                && !used.contains(&&**name)
        };
        self.delete(FOLDER, self.list(FOLDER).await?.into_iter().filter(is_old))
            .await?;
        self.delete_files_not_in(&latest).await?;
        self.trim_journals(&latest, retention).await
    }
}
