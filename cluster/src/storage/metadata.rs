//! Pipelines' metadata in etcd, and the fencing of stale nodes.
//!
//! Each pipeline has a *definition*, and a *checkpoint pointer* that holds its current epoch and
//! names its latest checkpoint. Both are opaque bytes here.
//!
//! # Fencing
//!
//! A node that was frozen or cut off can go on working after the cluster has replaced it. No clock
//! is trusted to stop it. Two mechanisms make its work harmless.
//!
//! **Writes to etcd are conditional.** Every write goes through
//! [`FencedMetadata::transact_as_leader`], where etcd checks two things in the same transaction:
//!
//! 1. The writer's member key still exists, with the revision that created it. A member that led
//!    has no older rival while its key exists, so this rejects every former leader whose lease has
//!    ended, even one that has joined again under the same name.
//! 2. The key to be written is as the writer last saw it. This rejects an earlier deployment of the
//!    same leader, and a request that the network delayed past a later write.
//!
//! A checkpoint is published by writing the pointer, so a stale node cannot publish one.
//!
//! **Writes elsewhere use write-then-check.** The object store cannot test a condition in etcd. So
//! a node first makes its write, then reads the pointer again, and treats the write as done only if
//! the epoch is still its own. A new deployment raises the epoch before it reads anything, so it
//! sees every write that passed this check. For example, a source appends a batch to its journal,
//! checks the epoch, and only then acknowledges the batch to the broker. In the other order, it
//! could be frozen after the check, and acknowledge a batch that its successor never replays.
//!
//! The check itself is `tejo_core`'s `Fence::confirm`, which reads through this module. **That read
//! must be linearizable, and must never be cached**, or acknowledged records could be lost.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use tejo_core::{
    Error, Result,
    cluster::{MetadataEntry, MetadataStore},
};

use crate::{
    etcd::{Condition, KeyRange, KvStore, NO_LEASE, Operation, Revision, with_retries},
    membership::Member,
};

/// The prefixes of the keys in etcd. The rest of each key is the pipeline's name.
const DEFINITIONS_PREFIX: &str = "pipelines/";
const POINTERS_PREFIX: &str = "heads/";

/// The metadata as one node may use it. Anyone can read, and only the leader can write.
pub(crate) struct FencedMetadata {
    kv: Arc<dyn KvStore>,
    /// The fencing token: a condition that holds only while the writer is still a member.
    is_still_leader: Condition,
}

/// The error of a write that was fenced.
pub(crate) fn not_leader() -> Error {
    Error::interrupted("another node has taken the lead")
}

fn definition_key(pipeline: &str) -> String {
    format!("{DEFINITIONS_PREFIX}{pipeline}")
}

fn pointer_key(pipeline: &str) -> String {
    format!("{POINTERS_PREFIX}{pipeline}")
}

impl FencedMetadata {
    /// The caller must have seen `leader` as the oldest member.
    pub(super) fn for_leader(kv: Arc<dyn KvStore>, leader: &Member) -> Self {
        let is_still_leader = Condition::CreatedAt {
            key: leader.key(),
            // With revision zero, the condition would hold for a key that does not exist.
            revision: leader.id.max(1),
        };
        Self {
            kv,
            is_still_leader,
        }
    }

    /// Its writes are made in the name of a member that cannot exist, so etcd rejects them all.
    pub(super) fn read_only(kv: Arc<dyn KvStore>) -> Self {
        Self::for_leader(kv, &Member::default())
    }

    /// Returns the name and the definition of every pipeline.
    pub(crate) async fn definitions(&self) -> Result<Vec<(String, Bytes)>> {
        let found = with_retries(|| self.kv.range(DEFINITIONS_PREFIX, KeyRange::Prefix)).await?;
        let mut definitions = Vec::new();
        for entry in found.entries {
            let pipeline = entry.key.replacen(DEFINITIONS_PREFIX, "", 1);
            definitions.push((pipeline, entry.value));
        }
        Ok(definitions)
    }

    pub(crate) async fn store_definition(&self, pipeline: &str, definition: Bytes) -> Result {
        let key = definition_key(pipeline);
        let version = self.read_key(&key).await?.version;
        self.compare_and_swap(key, version, definition).await?;
        Ok(())
    }

    /// Deletes a pipeline's definition and its checkpoint pointer, in one transaction.
    pub(crate) async fn delete_definition(&self, pipeline: &str) -> Result {
        let key = definition_key(pipeline);
        let is_unchanged = Condition::ModifiedAt {
            key: key.clone(),
            revision: self.read_key(&key).await?.version,
        };
        let deletions = [key.clone(), pointer_key(pipeline)].map(|key| Operation::Delete { key });
        let deleted_at = self.transact_as_leader(is_unchanged, &deletions).await?;
        if deleted_at.is_some() {
            return Ok(());
        }

        // An attempt whose answer was lost may have deleted the keys.
        match self.transact_as_leader(Condition::absent(key), &[]).await? {
            Some(_) => Ok(()),
            None => Err(not_leader()),
        }
    }

    async fn read_key(&self, key: &str) -> Result<MetadataEntry> {
        let mut found = with_retries(|| self.kv.range(key, KeyRange::Exact)).await?;
        let entry = found.entries.pop();
        Ok(MetadataEntry {
            version: entry.as_ref().map_or(0, |entry| entry.mod_revision),
            value: entry.map(|entry| entry.value),
            clock: found.revision,
        })
    }

    /// Writes a key if it still has the given version, and returns its new version. The version
    /// keeps an attempt that arrives late from undoing a later write.
    async fn compare_and_swap(
        &self,
        key: String,
        version: Revision,
        value: Bytes,
    ) -> Result<Revision> {
        let put = [Operation::Put {
            key: key.clone(),
            value: value.clone(),
            lease: NO_LEASE,
        }];
        let is_unchanged = Condition::ModifiedAt {
            key: key.clone(),
            revision: version,
        };
        if let Some(new_version) = self.transact_as_leader(is_unchanged, &put).await? {
            return Ok(new_version);
        }

        // An attempt whose answer was lost may have written the value. Writing it again then does
        // no harm, and gives a version to go on from.
        let is_written = Condition::HasValue { key, value };
        let new_version = self.transact_as_leader(is_written, &put).await?;
        new_version.ok_or_else(not_leader)
    }

    /// Applies the operations if the writer still leads and `condition` holds. Returns `None`
    /// otherwise. **This is where a stale leader is fenced.**
    async fn transact_as_leader(
        &self,
        condition: Condition,
        operations: &[Operation],
    ) -> Result<Option<Revision>> {
        let conditions = [self.is_still_leader.clone(), condition];
        with_retries(|| self.kv.transact(&conditions, operations)).await
    }
}

#[async_trait]
impl MetadataStore for FencedMetadata {
    async fn read(&self, pipeline: &str) -> Result<MetadataEntry> {
        self.read_key(&pointer_key(pipeline)).await
    }

    async fn compare_and_swap(&self, pipeline: &str, version: u64, value: Bytes) -> Result<u64> {
        self.compare_and_swap(pointer_key(pipeline), version, value)
            .await
    }
}
