//! What a cluster stores: large state in an object store, and small metadata in etcd.
//!
//! The object store accepts writes from any node, however stale. What makes an object count is the
//! metadata, and [`metadata`] explains how stale nodes are fenced from that. The layout of
//! checkpoints and journals is `tejo_core`'s, in its `CheckpointStore`.

mod metadata;
mod objects;

use std::sync::Arc;

pub(crate) use metadata::{FencedMetadata, not_leader};
pub(crate) use objects::ObjectStoreClient;
use tejo_core::cluster::{ClusterStorage, ObjectStorage};

use crate::{etcd::KvStore, membership::Member};

/// Gives out access to the cluster's storage, with the rights of a worker or of a leader.
#[derive(Clone)]
pub(crate) struct StorageProvider {
    objects: Arc<dyn ObjectStorage>,
    kv: Arc<dyn KvStore>,
}

impl StorageProvider {
    pub(crate) fn new(objects: Arc<dyn ObjectStorage>, kv: Arc<dyn KvStore>) -> Self {
        Self { objects, kv }
    }

    pub(crate) fn objects(&self) -> &dyn ObjectStorage {
        &*self.objects
    }

    /// Storage whose metadata can be read but not changed.
    pub(crate) fn for_worker(&self) -> ClusterStorage {
        self.with_metadata(FencedMetadata::read_only(self.kv.clone()))
    }

    /// Storage whose metadata can be changed for as long as `leader` is a member.
    pub(crate) fn for_leader(&self, leader: &Member) -> ClusterStorage {
        self.with_metadata(self.metadata_for_leader(leader))
    }

    /// The metadata of [`for_leader`](Self::for_leader), which includes pipelines' definitions.
    pub(crate) fn metadata_for_leader(&self, leader: &Member) -> FencedMetadata {
        FencedMetadata::for_leader(self.kv.clone(), leader)
    }

    fn with_metadata(&self, metadata: FencedMetadata) -> ClusterStorage {
        ClusterStorage {
            objects: self.objects.clone(),
            metadata: Arc::new(metadata),
        }
    }
}
