//! Takes in the stored jobs when a server starts, or when its node becomes the leader.
//!
//! A job that cannot be read or started is listed as failed, and the others go on.

use std::sync::Arc;

use tejo_core::{Result, engine::GraphBuilder};

use super::{Backend, JobRegistry};
use crate::{
    error::JobResult,
    job::JobStatus,
    managed::{JobRecord, ManagedJob},
    store::StoredJob,
};

impl JobRegistry {
    /// Loads the stored jobs, and starts those that were running. If a failover is the reason,
    /// `failover_cause` is listed among the restarts of each job that is started.
    pub(crate) async fn resume(self: &Arc<Self>, failover_cause: Option<&str>) -> Result {
        let Some(backend) = &self.backend else {
            return Ok(());
        };

        for stored in backend.store.load_all().await? {
            let job = load(backend, stored);
            self.jobs.lock().insert(job.name().to_owned(), job.clone());

            if let Some(definition) = job.definition()
                && definition.status == JobStatus::Running
            {
                job.log.note(match failover_cause {
                    Some(_) => "resuming, because this node has become the leader",
                    None => "resuming, because the server has started",
                });
                if let Err(error) = self.resume_job(&job, failover_cause).await {
                    job.record().resume_error = Some(error.to_string());
                }
            }
            if let Some(error) = &job.record().resume_error {
                tracing::error!(pipeline = job.name(), "{error}");
            }
        }
        Ok(())
    }

    /// Starts a job as it is stored, with nobody there to start it again if it fails.
    pub(super) async fn resume_job(
        self: &Arc<Self>,
        job: &Arc<ManagedJob>,
        failover_cause: Option<&str>,
    ) -> JobResult {
        self.undo_rewind(job).await?;
        let to_run = job.require_definition()?.job_to_run();
        let pipeline = self.require_backend()?.factory.build(&to_run)?;
        // After a power cut, the job's brokers may take longer to come up than the server.
        GraphBuilder::of(&pipeline).retry_at_start();
        self.launch(job, pipeline)?;

        if let Some(cause) = failover_cause
            && let Some(run) = job.latest_run()
        {
            run.monitor.note_failover(cause);
        }
        Ok(())
    }
}

fn load(backend: &Backend, stored: StoredJob) -> Arc<ManagedJob> {
    let mut record = JobRecord::default();
    match stored.definition {
        Ok(mut definition) => {
            // The job's state is filed under the store's name for it, so that name counts.
            definition.job.name.clone_from(&stored.name);
            record.blueprint = backend.factory.plan(&definition.job).ok().map(Arc::new);
            record.definition = Some(definition);
        }
        Err(error) => record.resume_error = Some(error.to_string()),
    }
    ManagedJob::stored(&stored.name, &*backend.store, record)
}
