//! Creates a job: checks it, reserves its name and outputs, stores it and starts it.
//!
//! A job that cannot be stored or started is taken out of the registry again, so its name is free
//! for the next attempt.

use std::sync::Arc;

use serde_json::Value;
use tejo_core::{Pipeline, engine::check_name};

use super::{JobRegistry, OverlapRule};
use crate::{
    definition::JobDefinition,
    error::{JobError, JobResult},
    job::{Job, JobStatus},
    managed::{JobRecord, ManagedJob},
    store::JobStore,
};

const MAX_JOBS: usize = 1000;

impl JobRegistry {
    /// Stores a new job and starts it.
    pub async fn create(self: &Arc<Self>, mut submitted: Job) -> JobResult<Arc<ManagedJob>> {
        let store = &*self.require_backend()?.store;
        check_name("a pipeline's name", &submitted.name)
            .map_err(|error| JobError::invalid("name", error))?;
        take_parallelism_from_params(&mut submitted)?;
        if self.jobs.lock().contains_key(&submitted.name) {
            return Err(name_taken(&submitted.name));
        }
        let prepared = self.prepare(&mut submitted).await?;

        let admission = self.admission_lock.lock().await;
        self.check_outputs(prepared.blueprint.clone(), OverlapRule::Any)
            .await?;
        let record = JobRecord {
            blueprint: Some(prepared.blueprint),
            ..JobRecord::default()
        };
        let job = ManagedJob::stored(&submitted.name, store, record);
        // The lock is taken before others can find the job, so that they wait until it has started.
        let mut guard = job.lock_for_change().await?;
        self.insert_new(&job)?;
        drop(admission);

        let started = self.first_start(store, &job, submitted, prepared.pipeline);
        if let Err(error) = started.await {
            // A cluster that could not be reached may have stored the definition after all, and may
            // hold state from before. So nothing is deleted there unless the definition is known to
            // have been stored.
            if !store.is_clustered() || job.definition().is_some() {
                let _ = self.remove(&job, &mut guard).await;
            }
            guard.is_deleted = true;
            self.jobs.lock().remove(job.name());
            return Err(error);
        }

        drop(guard);
        Ok(job)
    }

    /// Adds a job. The name is checked again, because it may have been taken during the build.
    fn insert_new(&self, job: &Arc<ManagedJob>) -> JobResult {
        let mut jobs = self.jobs.lock();
        if jobs.len() >= MAX_JOBS {
            return Err(JobError::conflict(format_args!(
                "this server has its limit of {MAX_JOBS} pipelines; delete some"
            )));
        }
        if jobs.contains_key(job.name()) {
            return Err(name_taken(job.name()));
        }
        jobs.insert(job.name().to_owned(), job.clone());
        Ok(())
    }

    async fn first_start(
        self: &Arc<Self>,
        store: &dyn JobStore,
        job: &Arc<ManagedJob>,
        submitted: Job,
        pipeline: Pipeline,
    ) -> JobResult {
        store.initialize(job.name()).await?;
        job.log
            .note(format_args!("submitted, with app `{}`", submitted.app));
        let running = JobDefinition::new(submitted, JobStatus::Running, None);
        self.save_definition(job, running).await?;
        self.launch(job, pipeline)
    }
}

fn name_taken(name: &str) -> JobError {
    let message =
        format!("there is a pipeline `{name}` already; delete it, or choose another name");
    JobError::conflict_in("name", message)
}

/// `--parallelism` is a flag of `run`, so a job may have it among its parameters. This moves it to
/// the job's own field, where a rescale can change it.
fn take_parallelism_from_params(job: &mut Job) -> JobResult {
    let number = match job.params.remove("parallelism") {
        None | Some(Value::Null) => return Ok(()),
        Some(Value::String(text)) => text.parse::<u64>().ok(),
        Some(other) => other.as_u64(),
    };

    match number {
        Some(number) if job.parallelism.is_none() => {
            job.parallelism = Some(number as usize);
            Ok(())
        }
        _ => Err(JobError::invalid(
            "params.parallelism",
            "give one whole number, here or beside `params`",
        )),
    }
}
