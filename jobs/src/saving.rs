//! Takes a job's savepoints, whether or not it is running, for users and for the registry.

use crate::{
    error::{JobError, JobResult},
    managed::ManagedJob,
};

impl ManagedJob {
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
