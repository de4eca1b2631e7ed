//! What a running job needs of the place where its state is kept.

use std::{path::Path, sync::Arc, time::Duration};

use async_trait::async_trait;

use super::{
    checkpoint::Checkpoint,
    files::StateDirectory,
    journal::Journal,
    pending::PendingCheckpoint,
    recovery::{RecoveryInfo, RecoveryOptions},
};
use crate::{base::Result, plan::Plan};

/// Keeps one pipeline's checkpoints, savepoints and journals.
///
/// # Invariants
///
/// - A checkpoint becomes the latest in one atomic step, after all its parts are durable.
/// - Nothing is deleted that the latest checkpoint or a savepoint needs.
/// - No method blocks the thread that calls it.
#[async_trait(?Send)]
pub(crate) trait StateBackend: Send + Sync {
    /// Finds the checkpoint that the next deployment goes on from, and fails if the plan does not
    /// fit it. Once this returns, no earlier deployment can publish a checkpoint.
    async fn recover(&self, plan: &Arc<Plan>, options: &RecoveryOptions) -> Result<Recovery>;

    /// Makes a checkpoint the latest, and returns its size. If it would say the same as the one
    /// before, nothing is written and the result is `None`.
    async fn publish(&self, checkpoint: PendingCheckpoint) -> Result<Option<u64>>;

    /// Copies the latest checkpoint to a savepoint.
    async fn create_savepoint(&self, name: String) -> Result;

    /// Deletes what only earlier checkpoints need, except journal entries that are younger than
    /// `retention`. Call it only after all sinks have committed the latest checkpoint.
    ///
    /// If that checkpoint is the last of its deployment, this also stores that it was committed.
    async fn clean_up(&self, retention: Duration, is_last: bool) -> Result;

    /// Opens the journal of a source. The journal is known to reach at least to the entry `from`.
    async fn journal(&self, source: &str, from: Option<u64>) -> Result<Arc<dyn Journal>>;

    /// Opens another pipeline's journal to replay it, or returns `None` if that has none for this
    /// source. `origin` is that pipeline's state folder, or in a cluster its name.
    async fn journal_to_replay(
        &self,
        origin: &Path,
        source: &str,
    ) -> Result<Option<Arc<dyn Journal>>>;

    /// The folder on this machine in which operators keep their files of keyed state.
    fn state_directory(&self) -> Arc<StateDirectory>;

    /// The job has ended, so another may now use this state.
    async fn close(&self) {}
}

/// Where a deployment goes on from.
pub(crate) struct Recovery {
    pub(crate) info: RecoveryInfo,
    /// The operators' state. It is `None` on a first start, and in a cluster, where each worker
    /// loads its own part.
    pub(crate) checkpoint: Option<Checkpoint>,
    /// A number that no published checkpoint has had.
    pub(crate) next_checkpoint: u64,
}

impl Recovery {
    /// For a job that has no checkpoint.
    pub(crate) fn first_start(plan: &Plan) -> Self {
        Self {
            info: RecoveryInfo::first_start(plan),
            checkpoint: None,
            next_checkpoint: 1,
        }
    }
}
