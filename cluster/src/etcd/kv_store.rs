//! What a cluster uses of etcd: leases, linearizable reads, and changes under conditions.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use tejo_core::{ErrorKind, Result};
use tokio::time::Instant;

/// Each call is one attempt, and is bounded in time. After an interruption a change may yet take
/// effect.
#[async_trait]
pub(crate) trait Directory: Send + Sync {
    async fn grant(&self, lease: Duration) -> Result<u64>;

    /// Says whether the lease still exists.
    async fn renew(&self, lease: u64) -> Result<bool>;

    async fn revoke(&self, lease: u64) -> Result;

    async fn get(&self, key: &str, scope: Scope) -> Result<Found>;

    /// Gives the revision after the changes, or `None` if a condition did not hold.
    async fn change(&self, conditions: &[Condition], changes: &[Change]) -> Result<Option<u64>>;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    One,
    /// All keys that begin so.
    All,
    /// The one of those that was created last.
    Newest,
}

pub(crate) struct Found {
    pub(crate) entries: Vec<Entry>,
    /// How many keys match, given or not.
    pub(crate) count: u64,
    pub(crate) revision: u64,
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) key: String,
    pub(crate) value: Bytes,
    /// The revisions at which it was created and last changed.
    pub(crate) created: u64,
    pub(crate) changed: u64,
    pub(crate) lease: u64,
}

/// A key that does not exist has the revisions zero.
#[derive(Clone)]
pub(crate) enum Condition {
    Created(String, u64),
    Changed(String, u64),
    Holds(String, Bytes),
}

#[derive(Clone)]
pub(crate) enum Change {
    /// With its lease, or zero.
    Put(String, Bytes, u64),
    Delete(String),
}

/// Long enough for etcd to elect a leader or restart, which then costs no rollback.
const PATIENCE: Duration = Duration::from_secs(4);

/// Repeats a call for as long as it is interrupted, up to a limit.
pub(crate) async fn persist<T, F: Future<Output = Result<T>>>(call: impl Fn() -> F) -> Result<T> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match call().await {
            Err(cause) if cause.kind() == ErrorKind::Interrupted && Instant::now() < deadline => {
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
            outcome => return outcome,
        }
    }
}
