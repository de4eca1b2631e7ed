//! Takes a job's savepoints, whether or not it is running, for users and for the registry.

use std::time::Duration;

use tejo_core::engine::checkpoint_now;

use crate::{
    error::{JobError, JobResult},
    managed::ManagedJob,
};

/// A job whose sink is away takes no checkpoint, and it must still be possible to update it.
const FIRST_CHECKPOINT_TIMEOUT: Duration = Duration::from_secs(5);

impl ManagedJob {
    /// Has a running job take a checkpoint, unless its run has taken one. Until then the latest
    /// checkpoint is missing or of an earlier version, and a check against it would mislead.
    pub(crate) async fn ensure_checkpoint_of_run(&self) {
        if let Some(run) = self.active_run()
            && run.handle.observe().checkpoints.is_empty()
        {
            let taking = checkpoint_now(&run.handle);
            let _ = tokio::time::timeout(FIRST_CHECKPOINT_TIMEOUT, taking).await;
        }
    }

    /// Takes a savepoint: of a new checkpoint if the job is running, and otherwise of its latest.
    pub(crate) async fn take_savepoint(&self, name: &str) -> JobResult {
        let guard = self.lock_for_change().await?;
        let Some(run) = self.active_run() else {
            return self.saved_state().create_savepoint(name).await;
        };
        // The checkpoint may take long, and must not keep the job from being stopped.
        drop(guard);
        let saved = run.handle.savepoint(name).await;
        saved.map_err(JobError::from_savepoint)
    }

    /// The names of the job's savepoints.
    pub(crate) async fn savepoint_names(&self) -> JobResult<Vec<String>> {
        let savepoints = self.saved_state().savepoints().await?;
        let names = savepoints.into_iter().filter_map(|info| info.savepoint);
        Ok(names.collect())
    }

    pub(crate) fn no_such_savepoint(&self, name: &str) -> JobError {
        JobError::not_found(format_args!(
            "pipeline `{pipeline}` has no savepoint `{name:.100}`; `savepoint list {pipeline}` \
             shows those that it has",
            pipeline = self.name()
        ))
    }
}
