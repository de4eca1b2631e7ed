//! The two stores that a cluster keeps its state in, as traits that the `cluster` crate implements.

use std::{ops::Range, sync::Arc};

use async_trait::async_trait;
use bytes::Bytes;

use crate::base::{Result, Timestamp};

/// An object store, such as S3. A failure that may pass by itself is an
/// [interruption](crate::ErrorKind::Interrupted).
#[async_trait]
pub trait ObjectStorage: Send + Sync {
    /// Writes an object durably and in one step.
    async fn put(&self, name: &str, pieces: Vec<Bytes>) -> Result;

    /// As [`put`](Self::put), unless the object exists. Returns whether it now has these bytes.
    async fn create(&self, name: &str, bytes: Bytes) -> Result<bool>;

    /// An object or a part of it, or `None` if there is no such object.
    async fn get(&self, name: &str, range: Option<Range<usize>>) -> Result<Option<Bytes>>;

    /// When an object was written, or `None` if there is no such object.
    async fn written_at(&self, name: &str) -> Result<Option<Timestamp>>;

    /// The names of all objects below a folder, relative to it and in any order.
    async fn list(&self, folder: &str) -> Result<Vec<String>>;

    /// Deletes objects. A missing object is no error.
    async fn delete(&self, names: Vec<String>) -> Result;
}

/// A linearizable store, such as etcd, with one value for each pipeline. A failure that may pass by
/// itself is an [interruption](crate::ErrorKind::Interrupted).
#[async_trait]
pub trait MetadataStore: Send + Sync {
    /// Reads a pipeline's value. The read sees every swap that has returned.
    async fn read(&self, pipeline: &str) -> Result<MetadataEntry>;

    /// Replaces the value if it still has this version and the caller is still the leader, and
    /// returns the new version. It fails otherwise.
    async fn compare_and_swap(&self, pipeline: &str, version: u64, value: Bytes) -> Result<u64>;
}

/// What a [`MetadataStore`] holds for a pipeline.
pub struct MetadataEntry {
    /// The value, which is `None` until the first swap.
    pub value: Option<Bytes>,
    /// The value's version, which is zero until the first swap.
    pub version: u64,
    /// The store's logical clock. It rises with every change to any value, deletions too.
    pub clock: u64,
}

/// All that a cluster keeps.
#[derive(Clone)]
pub struct ClusterStorage {
    /// The store of checkpoints, journals and dead letters.
    pub objects: Arc<dyn ObjectStorage>,
    /// The store of each pipeline's checkpoint pointer.
    pub metadata: Arc<dyn MetadataStore>,
}
