//! The part of etcd's API that a cluster uses: leases, linearizable reads and transactions.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use tejo_core::{ErrorKind, Result};
use tokio::time::{Instant, sleep};

/// How long [`with_retries`] goes on. It is long enough for etcd to elect a leader or to restart,
/// which then costs the pipelines no rollback.
const RETRY_TIMEOUT: Duration = Duration::from_secs(4);

const RETRY_DELAY: Duration = Duration::from_millis(200);

/// etcd's logical clock. It rises with each transaction that changes any key.
pub(crate) type Revision = u64;

pub(crate) type LeaseId = u64;

/// The lease of a key that never expires.
pub(crate) const NO_LEASE: LeaseId = 0;

/// A linearizable key-value store with leases.
///
/// Each call is one attempt, and is bounded in time. A call that fails with
/// [`ErrorKind::Interrupted`] may have taken effect, or may still take effect later.
#[async_trait]
pub(crate) trait KvStore: Send + Sync {
    /// Creates a lease, which expires unless it is renewed within `ttl`.
    async fn grant_lease(&self, ttl: Duration) -> Result<LeaseId>;

    /// Renews a lease, and returns whether it still exists.
    async fn renew_lease(&self, lease: LeaseId) -> Result<bool>;

    /// Ends a lease and deletes its keys. It is no error if the lease has ended already.
    async fn revoke_lease(&self, lease: LeaseId) -> Result;

    /// Reads one key, or keys that begin with `key`.
    async fn range(&self, key: &str, range: KeyRange) -> Result<RangeResponse>;

    /// Applies all operations atomically if all conditions hold. Returns the revision after them,
    /// or `None` if a condition did not hold.
    async fn transact(
        &self,
        conditions: &[Condition],
        operations: &[Operation],
    ) -> Result<Option<Revision>>;
}

/// The keys that a read returns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum KeyRange {
    /// The given key alone.
    Exact,
    /// All keys that begin with the given one.
    Prefix,
    /// Of the keys that begin with the given one, the one that was created last.
    NewestWithPrefix,
}

pub(crate) struct RangeResponse {
    pub(crate) entries: Vec<KeyValue>,
    /// The number of keys that match, including those that `entries` leaves out.
    pub(crate) count: u64,
    /// The store's revision at the time of the read.
    pub(crate) revision: Revision,
}

#[derive(Clone)]
pub(crate) struct KeyValue {
    pub(crate) key: String,
    pub(crate) value: Bytes,
    /// The revision at which the key was created.
    pub(crate) create_revision: Revision,
    /// The revision at which the key was last written.
    pub(crate) mod_revision: Revision,
    pub(crate) lease: LeaseId,
}

/// A test of one key in a transaction. Both revisions of a key that does not exist are zero.
#[derive(Clone)]
pub(crate) enum Condition {
    CreatedAt { key: String, revision: Revision },
    ModifiedAt { key: String, revision: Revision },
    HasValue { key: String, value: Bytes },
}

impl Condition {
    /// The condition that a key does not exist.
    pub(crate) fn absent(key: String) -> Self {
        Self::CreatedAt { key, revision: 0 }
    }
}

/// A write in a transaction.
#[derive(Clone)]
pub(crate) enum Operation {
    Put {
        key: String,
        value: Bytes,
        lease: LeaseId,
    },
    Delete {
        key: String,
    },
}

/// Repeats a call for as long as it is interrupted, up to [`RETRY_TIMEOUT`].
pub(crate) async fn with_retries<T, F>(call: impl Fn() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let deadline = Instant::now() + RETRY_TIMEOUT;
    loop {
        match call().await {
            Err(cause) if cause.kind() == ErrorKind::Interrupted && Instant::now() < deadline => {
                sleep(RETRY_DELAY).await;
            }
            outcome => return outcome,
        }
    }
}
