//! A consistent reading of one job.

use parking_lot::MutexGuard;
use tejo_core::{Blueprint, Observation, Totals};

use crate::{
    history::History,
    job::{Job, JobStatus},
    managed::{JobRecord, JobRun, ManagedJob},
};

/// A job together with what its latest run shows now.
///
/// The view keeps the job locked, so that its graph, counters and rates are all of the same run.
/// Drop it before any `await`, and before any other use of the job but its name and
/// [`is_clustered`](ManagedJob::is_clustered).
pub struct JobView<'a> {
    job: &'a ManagedJob,
    record: MutexGuard<'a, JobRecord>,
    observation: Option<Observation>,
}

impl<'a> JobView<'a> {
    /// Locks a job and observes its latest run.
    pub fn of(job: &'a ManagedJob) -> Self {
        let record = job.record();
        let observation = record.run.as_ref().map(|run| run.handle.observe());
        Self {
            job,
            record,
            observation,
        }
    }

    /// The job's name.
    pub fn name(&self) -> &str {
        self.job.name()
    }

    /// Whether a cluster places the job's actors.
    pub fn is_clustered(&self) -> bool {
        self.job.is_clustered()
    }

    /// The job as it is stored, with the credentials in its parameters. It is `None` for an
    /// embedded pipeline, and if the definition is damaged.
    pub fn stored_job(&self) -> Option<&Job> {
        let definition = self.record.definition.as_ref()?;
        Some(&definition.job)
    }

    /// The number of the job's version, if it has a stored job.
    pub fn version(&self) -> Option<u64> {
        let definition = self.record.definition.as_ref()?;
        Some(definition.versions.current())
    }

    /// The graph of the job's pipeline, or `None` if it cannot be built.
    pub fn blueprint(&self) -> Option<&Blueprint> {
        self.record.blueprint.as_deref()
    }

    /// The latest run since the server started. It may have ended.
    pub fn latest_run(&self) -> Option<&JobRun> {
        self.record.run.as_ref()
    }

    /// The counters of the latest run.
    pub fn observation(&self) -> Option<&Observation> {
        self.observation.as_ref()
    }

    /// The records of all the job's runs.
    pub fn lifetime_totals(&self) -> Totals {
        let observed = self.observation().and_then(|run| run.lifetime_totals);
        observed.or(self.record.saved_totals).unwrap_or_default()
    }

    /// The job's recent rates, whether or not it is still running.
    pub fn history(&self) -> &History {
        &self.record.history
    }

    /// The job's recent rates, but only while the latest of them are those of the last second.
    pub fn current_history(&self) -> Option<&History> {
        let history = self.history();
        let is_processing = matches!(self.status(), JobStatus::Running | JobStatus::Stopping);
        (is_processing && !history.actor_samples.is_empty()).then_some(history)
    }

    /// The job's status. Before its first run on this server, that is the stored one.
    pub fn status(&self) -> JobStatus {
        if self.record.resume_error.is_some() {
            return JobStatus::Failed;
        }
        if self.record.next_blueprint.is_some() && self.job.intake.is_paused() {
            return JobStatus::Restarting;
        }
        if let Some(observation) = &self.observation {
            return observation.state.into();
        }
        match &self.record.definition {
            Some(definition) if definition.status != JobStatus::Running => definition.status,
            _ => JobStatus::Starting,
        }
    }

    /// Why the job failed.
    pub fn error(&self) -> Option<String> {
        if let Some(error) = &self.record.resume_error {
            return Some(error.clone());
        }
        match &self.record.run {
            Some(run) => run.monitor.failure().map(|error| error.to_string()),
            None => self.record.definition.as_ref()?.error.clone(),
        }
    }

    /// Unlocks the job, and returns the counters of its latest run with totals that never fall
    /// within that run. Prometheus takes a counter that falls for one that began again at zero.
    pub fn into_monotonic_observation(mut self) -> Option<Observation> {
        let mut observation = self.observation?;
        observation.totals = self.record.history.monotonic_totals(observation.totals);
        Some(observation)
    }
}
