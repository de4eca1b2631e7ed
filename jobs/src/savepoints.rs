//! Lists, creates, deletes and restores a job's savepoints.
//!
//! A savepoint is a copy of a checkpoint under a name, and stays until it is deleted. [`create`],
//! [`delete`] and [`restore`] change the job, so their futures must be polled to their end.

use tejo_core::{CheckpointInfo, Timestamp, engine::check_name};

use crate::{
    error::{JobError, JobResult},
    managed::ManagedJob,
    registry::JobRegistry,
};

/// The checkpoint format that does not record which dead letters were resent.
const FORMAT_WITHOUT_RESENT_LETTERS: u32 = 1;

/// A savepoint that exists.
pub struct Savepoint {
    /// The name that it was given.
    pub name: String,
    /// The number of the checkpoint that it is a copy of.
    pub checkpoint: u64,
    /// When that checkpoint was taken.
    pub taken: Timestamp,
    /// The size of all operators' state.
    pub bytes: u64,
    /// What is wrong with the savepoint, if it is damaged.
    pub damage: Option<String>,
    /// The version of the checkpoint's stored format.
    format: u32,
}

impl Savepoint {
    fn from_checkpoint(info: CheckpointInfo) -> Option<Self> {
        Some(Self {
            name: info.savepoint?,
            checkpoint: info.id,
            taken: info.taken,
            bytes: info.operators.values().sum(),
            damage: info.damage,
            format: info.format,
        })
    }
}

/// Lists a job's savepoints.
pub async fn list(job: &ManagedJob) -> JobResult<Vec<Savepoint>> {
    let checkpoints = job.saved_state().savepoints().await?;
    Ok(checkpoints
        .into_iter()
        .filter_map(Savepoint::from_checkpoint)
        .collect())
}

/// Finds a job's savepoint by its name.
pub async fn find(job: &ManagedJob, name: &str) -> JobResult<Savepoint> {
    let mut savepoints = list(job).await?.into_iter();
    let found = savepoints.find(|savepoint| savepoint.name == name);
    found.ok_or_else(|| job.no_such_savepoint(name))
}

/// Creates a savepoint: of a new checkpoint if the job is running, and otherwise of its latest.
pub async fn create(job: &ManagedJob, name: &str) -> JobResult<Savepoint> {
    check_name("a savepoint's name", name).map_err(|error| JobError::invalid("name", error))?;

    if let Err(error) = job.take_savepoint(name).await {
        // Whoever asked may have stopped waiting long ago.
        job.log
            .note(format_args!("savepoint `{name}` is not taken: {error}"));
        return Err(error);
    }
    job.log.note(format_args!("savepoint `{name}` is taken"));
    find(job, name).await
}

/// Deletes a savepoint. The job may be running.
pub async fn delete(registry: &JobRegistry, job: &ManagedJob, savepoint: &Savepoint) -> JobResult {
    // An update that is under way may need the savepoint to go back to.
    let _guard = job.lock_for_change().await?;
    let name = &savepoint.name;
    job.saved_state().delete_savepoint(name).await?;
    job.log.note(format_args!("savepoint `{name}` is deleted"));
    registry.forget_savepoint(job, name).await
}

/// Has a job that is not running resume from a savepoint at its next start.
pub async fn restore(registry: &JobRegistry, job: &ManagedJob, savepoint: &Savepoint) -> JobResult {
    let _guard = job.lock_for_change().await?;
    job.require_not_running()?;

    let state = job.saved_state();
    state.restore_savepoint(&savepoint.name).await?;
    job.log
        .note(format_args!("set back to savepoint `{}`", savepoint.name));
    // Such a savepoint cannot tell which letters were resent after it, so all may be resent again.
    if savepoint.format == FORMAT_WITHOUT_RESENT_LETTERS {
        state.clear_legacy_resent_list().await?;
    }
    registry.mark_restored(job).await
}
