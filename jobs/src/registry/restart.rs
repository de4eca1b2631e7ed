//! The ways in which a stored job is started again: as it was, at another parallelism, without some
//! of its state, or to take a dead letter.
//!
//! The new pipeline is built and checked before the running one is stopped, so a request that is
//! refused leaves the job as it was.

use std::sync::Arc;

use serde_json::Value;
use tejo_core::{
    Pipeline, Timestamp,
    engine::{GraphBuilder, Resend},
};

use super::{JobRegistry, OverlapRule};
use crate::{
    definition::JobDefinition,
    error::{JobError, JobResult},
    job::{Job, JobStatus},
    managed::{JobRun, ManagedJob},
};

const DROP_STATE: &str = "drop_state";
const RESET_STATE: &str = "reset_state";

/// The saved state that a start gives up.
#[derive(Default)]
pub struct StateChanges {
    /// The operators whose state is given up if it no longer fits or is damaged. If this is given,
    /// it replaces the job's `drop_state` parameter.
    pub drop: Option<Vec<String>>,
    /// The operators whose state is given up at this start, even if it fits.
    pub reset: Vec<String>,
}

impl JobRegistry {
    /// Starts a job that is not running. Without `parallelism`, the job keeps the one it had.
    pub async fn start(
        self: &Arc<Self>,
        job: &Arc<ManagedJob>,
        parallelism: Option<usize>,
        changes: StateChanges,
    ) -> JobResult {
        let _guard = job.lock_for_change().await?;
        let mut updated = job.require_definition()?.job;
        updated.parallelism = parallelism.or(updated.parallelism);
        self.apply_state_changes(&mut updated, changes)?;

        let prepared = self.prepare(&mut updated).await?;
        job.require_not_running()?;
        self.check_outputs(prepared.blueprint, OverlapRule::SameFile)
            .await?;
        job.log.note("asked to start");
        self.relaunch(job, updated, prepared.pipeline).await
    }

    /// Has a running job go on at another parallelism, which by default is the number of cores.
    pub async fn rescale(
        self: &Arc<Self>,
        job: &Arc<ManagedJob>,
        parallelism: Option<usize>,
    ) -> JobResult {
        let _guard = job.lock_for_change().await?;
        let mut updated = job.require_definition()?.job;
        updated.parallelism = parallelism;

        let prepared = self.prepare(&mut updated).await?;
        job.require_running()?;
        job.note_rescale(&prepared.blueprint);
        self.relaunch(job, updated, prepared.pipeline).await
    }

    /// Starts a job again so that a source whose input has ended can take a dead letter. Such a
    /// source takes no more records in its run. In the new run it gives this one first.
    pub(crate) async fn restart_with_resend(
        self: &Arc<Self>,
        job: &Arc<ManagedJob>,
        resend: Resend,
    ) -> JobResult<JobRun> {
        let _guard = job.lock_for_change().await?;
        let mut updated = job.require_definition()?.job;
        if !job.has_source_ended(&resend.source) {
            return Err(JobError::conflict(
                "the pipeline has just been started or set back; send the letter again",
            ));
        }
        // This start asks for no reset, so that of an earlier start is taken out of the job.
        self.apply_state_changes(&mut updated, StateChanges::default())?;

        let prepared = self.prepare(&mut updated).await?;
        self.check_outputs(prepared.blueprint, OverlapRule::SameFile)
            .await?;
        GraphBuilder::of(&prepared.pipeline).resend_at_start(resend);
        self.relaunch(job, updated, prepared.pipeline).await?;

        job.latest_run()
            .ok_or_else(|| JobError::conflict("the pipeline did not start; see its status"))
    }

    /// Writes the changes into the job's parameters.
    fn apply_state_changes(&self, job: &mut Job, changes: StateChanges) -> JobResult {
        let factory = &self.require_backend()?.factory;

        if let Some(ids) = changes.drop {
            if ids.is_empty() {
                job.params.remove(DROP_STATE);
            } else {
                job.params.insert(DROP_STATE.to_owned(), ids.into());
            }
        }

        if factory.has_own_param(&job.app, RESET_STATE) {
            if changes.reset.is_empty() {
                return Ok(());
            }
            return Err(JobError::invalid(
                RESET_STATE,
                "the app has a parameter of its own with this name; rename that in the program",
            ));
        }

        // A reset belongs to the start that asked for it. Left in the job, it would discard state
        // again after a savepoint is restored.
        job.params.remove(RESET_STATE);
        if !changes.reset.is_empty() {
            // A checkpoint remembers the resets that have happened, so each request needs a tag of
            // its own.
            let tag = Timestamp::now().millis();
            let tagged_ids = changes.reset.iter().map(|id| format!("{id}@{tag}"));
            let tagged_ids = Value::from_iter(tagged_ids);
            job.params.insert(RESET_STATE.to_owned(), tagged_ids);
        }
        Ok(())
    }

    /// Stores the job as running, stops the run under way if there is one, and starts the new one.
    async fn relaunch(
        self: &Arc<Self>,
        job: &Arc<ManagedJob>,
        updated: Job,
        pipeline: Pipeline,
    ) -> JobResult {
        let running = JobDefinition::new(updated, JobStatus::Running, None);
        self.save_definition(job, running).await?;

        if let Some(run) = job.active_run() {
            run.handle.stop();
            self.notify_change();
            // If the old run fails as it stops, the new one resumes from the checkpoint before.
            let _ = run.handle.await;
        }
        self.launch(job, pipeline)
    }
}
