//! How a worker loads its actors' part of a checkpoint, and uploads their part of the next.
//!
//! A worker only writes objects. They count once the leader publishes a manifest that lists them.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::{CheckpointStore, pointer::CheckpointId};
use crate::{
    base::{Result, unblock},
    plan::Plan,
    state::{
        checkpoint::Checkpoint,
        compatibility::reconcile,
        manifest::{Manifest, StatePart},
        pending::StateContent,
        recovery::RecoveryOptions,
        restored::overlapping_instances,
    },
};

/// A worker with no more state than this sends it to the leader, which writes all such state as one
/// object.
const MAX_INLINE_BYTES: usize = 256 << 10;

impl CheckpointStore {
    /// Loads as much of the latest checkpoint as this worker's actors need. `is_here` says whether
    /// an operator's instance runs on this worker.
    pub(crate) async fn load(
        &self,
        plan: &Plan,
        options: &RecoveryOptions,
        is_here: impl Fn(usize, usize) -> bool,
    ) -> Result<Option<Checkpoint>> {
        let Some(checkpoint) = self.pointer().checkpoint else {
            return Ok(None);
        };
        let prefix = checkpoint.prefix();
        let mut manifest = self.read_manifest(&prefix).await?;
        reconcile(&mut manifest, plan, options)?;
        self.cached.lock().worker.lineage = manifest.lineage.clone();

        let needed = needed_parts(&manifest, plan, is_here);
        let is_needed =
            |id: &str, instance: usize| needed.get(id).is_some_and(|parts| parts[instance]);

        let mut files = Vec::new();
        for (id, saved) in &manifest.operators {
            for (instance, part) in saved.parts.iter().enumerate() {
                if is_needed(id, instance) {
                    files.extend_from_slice(&part.files);
                }
            }
        }
        self.fetch_files(files).await?;

        Ok(Some(self.read_parts(&prefix, manifest, is_needed).await?))
    }

    /// Notes that the checkpoint with this number is under way.
    pub(crate) fn begin_checkpoint(&self, id: u64) {
        self.cached.lock().worker.checkpoint = id;
    }

    /// Uploads the state of this worker's actors as one object, and replaces each of `contents` by
    /// its place in that object.
    ///
    /// Small state stays inline. State that has not changed refers to the object of the checkpoint
    /// before.
    pub(crate) async fn upload(&self, worker: usize, contents: Vec<&mut StateContent>) -> Result {
        let pieces: Vec<_> = contents
            .iter()
            .map(|content| inline_bytes(content))
            .collect();
        let previous = std::mem::take(&mut self.cached.lock().worker.uploaded_parts);
        let size: usize = pieces.iter().map(Bytes::len).sum();
        if size <= MAX_INLINE_BYTES {
            return Ok(());
        }

        let to_checksum = pieces.clone();
        let mut parts = unblock(move || lay_out(&to_checksum)).await;
        if have_same_bytes(&parts, &previous) {
            parts = previous;
        } else {
            let name = self.worker_object_name(worker);
            self.objects().put(&self.path(&name), pieces).await?;
            for part in &mut parts {
                part.object = Some(name.clone());
            }
        }

        for (content, part) in contents.into_iter().zip(&parts) {
            *content = StateContent::Stored(part.clone());
        }
        self.cached.lock().worker.uploaded_parts = parts;
        Ok(())
    }

    /// The name of a worker's object in the checkpoint that is under way.
    fn worker_object_name(&self, worker: usize) -> String {
        let cached = self.cached.lock();
        let checkpoint = CheckpointId {
            number: cached.worker.checkpoint,
            epoch: cached.pointer.epoch,
        };
        format!("{prefix}{worker}", prefix = checkpoint.prefix())
    }
}

/// For each operator and each of its saved parts, whether an instance on this worker reads the
/// part. A keyed instance reads the parts that had its key groups, and any other reads all.
fn needed_parts<'a>(
    manifest: &Manifest,
    plan: &'a Plan,
    is_here: impl Fn(usize, usize) -> bool,
) -> BTreeMap<&'a str, Vec<bool>> {
    let mut by_operator = BTreeMap::new();
    for (index, operator) in plan.operators.iter().enumerate() {
        let Some(saved) = manifest.operators.get(&operator.id) else {
            continue;
        };

        let mut needed = vec![false; saved.parts.len()];
        for instance in (0..operator.instances).filter(|instance| is_here(index, *instance)) {
            if !operator.def.spec.keyed {
                needed.fill(true);
                continue;
            }
            let overlaps = overlapping_instances(instance, operator.instances, needed.len());
            for (is_needed, overlaps) in needed.iter_mut().zip(overlaps) {
                *is_needed |= overlaps;
            }
        }
        by_operator.insert(operator.id.as_str(), needed);
    }
    by_operator
}

fn inline_bytes(content: &StateContent) -> Bytes {
    match content {
        StateContent::Inline(bytes) => bytes.clone(),
        StateContent::Stored(_) => Bytes::new(),
    }
}

/// Places the pieces one after another in an object, and checksums them.
fn lay_out(pieces: &[Bytes]) -> Vec<StatePart> {
    let mut offset = 0;
    pieces
        .iter()
        .map(|bytes| StatePart::place(bytes, &mut offset))
        .collect()
}

fn have_same_bytes(parts: &[StatePart], previous: &[StatePart]) -> bool {
    let mut pairs = parts.iter().zip(previous);
    parts.len() == previous.len() && pairs.all(|(part, previous)| part.has_same_bytes(previous))
}
