//! What the coordinators of one job hand on to each other, from one deployment to the next.

use std::{collections::BTreeSet, sync::Arc};

use tokio::sync::{mpsc::UnboundedReceiver, oneshot};

use crate::{
    base::Result,
    job::Job,
    metrics::{State, Totals},
    state::{Lineage, RecoveryInfo, RecoveryOptions, StateBackend},
};

/// From a handle to its job.
pub(super) enum JobCommand {
    Stop,
    Savepoint(SavepointRequest),
}

pub(super) struct SavepointRequest {
    /// The name to keep the checkpoint under. With none, only the checkpoint is taken.
    pub(super) name: Option<String>,
    pub(super) done: oneshot::Sender<Result>,
}

/// The counts that a rollback returns to.
#[derive(Clone, Copy, Default)]
pub(super) struct RollbackBaseline {
    pub(super) gross_totals: Totals,
    /// How many dead letters the job's status held.
    pub(super) kept_dead_letters: usize,
}

/// The supervisor owns it, and lends it to the coordinator of each deployment.
pub(super) struct CoordinatorState {
    pub(super) job: Arc<Job>,
    /// The state backend of the latest deployment. `None` if the job keeps no state.
    pub(super) backend: Option<Arc<dyn StateBackend>>,
    pub(super) commands: UnboundedReceiver<JobCommand>,
    pub(super) is_stopping: bool,
    /// The savepoints that wait for a checkpoint, oldest first.
    pub(super) savepoints: Vec<SavepointRequest>,
    pub(super) next_checkpoint: u64,
    /// What the next checkpoint takes over from the latest.
    pub(super) lineage: Lineage,
    pub(super) recovery_options: RecoveryOptions,
    pub(super) baseline: RollbackBaseline,
    /// The failovers since the last checkpoint that was completed.
    pub(super) failovers_in_a_row: u32,
    /// The ids that `drop_state` named already before this run.
    pub(super) standing_drops: BTreeSet<String>,
    /// The warnings of recovery that are in the log, so that another attempt does not repeat them.
    logged_warnings: BTreeSet<String>,
}

impl CoordinatorState {
    pub(super) fn new(job: Arc<Job>, commands: UnboundedReceiver<JobCommand>) -> Self {
        Self {
            recovery_options: RecoveryOptions::at_start(job.plan()),
            job,
            backend: None,
            commands,
            is_stopping: false,
            savepoints: Vec::new(),
            next_checkpoint: 1,
            lineage: Lineage::default(),
            baseline: RollbackBaseline::default(),
            failovers_in_a_row: 0,
            standing_drops: BTreeSet::new(),
            logged_warnings: BTreeSet::new(),
        }
    }

    /// Whether checkpoints are stored, so that there is something to roll back to.
    pub(super) fn is_durable(&self) -> bool {
        self.backend.is_some()
    }

    /// A deployment is about to go on from a checkpoint. No published checkpoint has had the number
    /// `next_checkpoint`.
    pub(super) fn resume(&mut self, info: RecoveryInfo, next_checkpoint: u64) {
        self.next_checkpoint = self.next_checkpoint.max(next_checkpoint);
        self.lineage = info.lineage;
        self.recovery_options.dropped.extend(info.dropped);

        let mut status = self.job.status.lock();
        let gross = self.baseline.gross_totals;
        let of_this_run = gross.combine(status.undone, u64::wrapping_sub);
        status.earlier_totals = Some(self.lineage.totals.combine(of_this_run, u64::wrapping_sub));
        if status.state != State::Starting {
            return;
        }
        status.checkpoints.resumed_from = info.checkpoint;
        self.standing_drops = info.standing_drops;
        for note in info.notes {
            if self.logged_warnings.insert(note.clone()) {
                tracing::info!(pipeline = self.job.plan().name, "{note}");
            }
        }
        for warning in info.warnings {
            if self.logged_warnings.insert(warning.clone()) {
                tracing::warn!(pipeline = self.job.plan().name, "{warning}");
            }
        }
    }

    /// The lineage for the next checkpoint, at whose barrier the job's gross totals were `gross`.
    pub(super) fn lineage_at(&self, gross: Totals) -> Lineage {
        let since_latest = gross.combine(self.baseline.gross_totals, u64::wrapping_sub);
        let mut lineage = self.lineage.clone();
        lineage.totals = lineage.totals.combine(since_latest, u64::wrapping_add);
        lineage
    }

    pub(super) fn accept(&mut self, command: JobCommand) {
        match command {
            JobCommand::Stop => self.is_stopping = true,
            JobCommand::Savepoint(request) => self.savepoints.push(request),
        }
    }

    /// After a deployment has ended early, takes what will be replayed out of the job's status.
    pub(super) fn roll_back_status(&mut self) {
        let gross = self.job.metrics.gross_totals();
        let since_checkpoint = gross.combine(self.baseline.gross_totals, u64::wrapping_sub);
        self.baseline.gross_totals = gross;

        let mut status = self.job.status.lock();
        status.undone = status.undone.combine(since_checkpoint, u64::wrapping_add);
        status
            .dead_letters
            .truncate(self.baseline.kept_dead_letters);
        status.checkpoints.held_by = None;
        status.ended_sources.clear();
    }
}
