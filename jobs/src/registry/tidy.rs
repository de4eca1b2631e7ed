//! Removes what updates leave behind: their savepoints, and their requests to give up state.
//!
//! The definition lists both, so what a crash keeps from being removed is removed by the next run.

use std::sync::Arc;

use tejo_core::{Handle, engine::Monitor};

use super::JobRegistry;
use crate::{definition::StateToGiveUp, error::JobResult, managed::ManagedJob};

/// What a job's definition lists of its updates.
struct Leftovers {
    gives_up_state: bool,
    has_savepoints: bool,
    /// Whether one of those savepoints is to be deleted now.
    has_obsolete: bool,
}

impl Leftovers {
    fn of(job: &ManagedJob) -> Option<Self> {
        let record = job.record();
        let definition = record.definition.as_ref()?;
        Some(Self {
            gives_up_state: !definition.giving_up.is_empty(),
            has_savepoints: definition.versions.has_savepoints(),
            has_obsolete: !definition.versions.obsolete_savepoints().is_empty(),
        })
    }
}

impl JobRegistry {
    /// Tidies whenever there is something to tidy, until the run ends or nothing is left.
    pub(super) async fn tidy_during_run(self: Arc<Self>, job: Arc<ManagedJob>, handle: Handle) {
        let monitor = Monitor::of(&handle);
        let mut changes = self.changes.subscribe();
        let mut may_delete = true;
        loop {
            let has_ended = monitor.has_ended();
            let Some(Leftovers {
                gives_up_state,
                has_savepoints,
                has_obsolete,
            }) = Leftovers::of(&job)
            else {
                return;
            };
            let has_given_up = gives_up_state && !handle.observe().checkpoints.is_empty();

            if has_given_up || (has_obsolete && may_delete) {
                let Ok(_guard) = job.lock_for_change().await else {
                    return;
                };
                if self.is_closed() || !job.record().is_latest_run(&monitor) {
                    return;
                }
                if has_given_up && let Err(error) = self.forget_given_up_state(&job).await {
                    tracing::warn!(pipeline = job.name(), "{error}");
                }
                // A deletion that fails is left to the next run, so that it is logged only once.
                may_delete = self.delete_obsolete_savepoints(&job).await;
            }

            // The manager signals a change each second, and when a run ends.
            let is_done = has_ended || !(gives_up_state || (has_savepoints && may_delete));
            if is_done || changes.changed().await.is_err() {
                return;
            }
        }
    }

    /// A checkpoint now lacks the state that an update gave up, so no later start may give up more.
    async fn forget_given_up_state(&self, job: &ManagedJob) -> JobResult {
        let mut definition = job.require_definition()?;
        definition.giving_up = StateToGiveUp::default();
        self.save_definition(job, definition).await
    }

    /// Deletes the savepoints of updates that are past their limits or did not happen, and returns
    /// whether that worked. The caller holds the job's change lock.
    pub(super) async fn delete_obsolete_savepoints(&self, job: &ManagedJob) -> bool {
        let Some(definition) = job.definition() else {
            return true;
        };
        for name in definition.versions.obsolete_savepoints() {
            if definition.restore_first.as_ref() == Some(&name) {
                continue;
            }
            if let Err(error) = self.delete_listed_savepoint(job, &name).await {
                tracing::warn!(
                    pipeline = job.name(),
                    "cannot delete savepoint `{name}`: {error}"
                );
                return false;
            }
        }
        true
    }

    /// Deletes the savepoint of an update of the current version that did not happen.
    pub(super) async fn delete_unused_savepoint(&self, job: &ManagedJob) -> JobResult {
        match job.require_definition()?.versions.unused_savepoint() {
            Some(name) => self.delete_listed_savepoint(job, name).await,
            None => Ok(()),
        }
    }

    /// A crash may have come before the savepoint was taken, or after it was deleted.
    async fn delete_listed_savepoint(&self, job: &ManagedJob, name: &str) -> JobResult {
        let existing = job.savepoint_names().await?;
        if existing.iter().any(|existing| existing == name) {
            job.saved_state().delete_savepoint(name).await?;
        }
        self.forget_savepoint(job, name).await
    }

    /// Takes a savepoint that has been deleted out of the job's history, if an update took it. The
    /// caller holds the job's change lock.
    pub(crate) async fn forget_savepoint(&self, job: &ManagedJob, name: &str) -> JobResult {
        if let Some(mut definition) = job.definition()
            && definition.versions.remove_savepoint(name)
        {
            self.save_definition(job, definition).await?;
        }
        Ok(())
    }
}
