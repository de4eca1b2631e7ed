//! Where a job is in its life, and its recent checkpoints and restarts.
//!
//! # Invariants
//!
//! - A job that is stopping stays so until it has ended, and one that has ended never runs again.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::watch;

use super::restart::RestartHistory;
use crate::{
    base::Error,
    data::DeadLetter,
    metrics::{CheckpointStats, Restart, State, Totals},
};

/// The number of recent checkpoints, and of recent restarts, that are listed.
const MAX_RECENT: usize = 100;

/// A job's state and history, and the signals that end it early.
pub(crate) struct JobStatus {
    pub(crate) started: Instant,
    current: Mutex<CurrentStatus>,
    /// Once a stop has been asked for, how long it may take.
    stop_timeout: watch::Sender<Option<Duration>>,
    /// The watchdog's error, once one of the job's actors has been hung for too long.
    hang: watch::Sender<Option<Error>>,
}

/// The part of a [`JobStatus`] that is read and changed under one lock.
pub(crate) struct CurrentStatus {
    /// The job's state. Change it only through [`JobStatus::set_state`].
    pub(crate) state: State,
    /// How long the job ran. It is `None` until the job has ended.
    pub(super) ran_for: Option<Duration>,
    /// The error that ended the job.
    pub(crate) failure: Option<Error>,
    /// In a cluster, why the job fails over or cannot be deployed.
    pub(crate) waiting_for: Option<String>,
    pub(crate) checkpoints: CheckpointLog,
    pub(crate) restarts: RestartLog,
    /// The sources of the current deployment whose input has ended.
    pub(crate) ended_sources: Vec<usize>,
    /// The counts of the records that were rolled back.
    pub(crate) undone: Totals,
    /// What earlier runs have counted. It is `None` until a deployment has read the checkpoint.
    pub(crate) earlier_totals: Option<Totals>,
    /// The first dead letters, if they have no sink.
    pub(crate) dead_letters: Vec<DeadLetter>,
}

#[derive(Default)]
pub(crate) struct CheckpointLog {
    /// The checkpoint that the job's first deployment went on from.
    pub(crate) resumed_from: Option<u64>,
    pub(crate) recent: VecDeque<CheckpointStats>,
    /// The number of checkpoints that the job has written.
    pub(crate) count: u64,
    /// The number of the latest checkpoint that all sinks have committed in this run, or 0.
    pub(crate) committed: u64,
    /// The id of the operator that a slow checkpoint is waiting for.
    pub(crate) held_by: Option<String>,
}

pub(crate) struct RestartLog {
    pub(crate) recent: VecDeque<Restart>,
    /// The number of restarts that each operator has caused.
    pub(crate) counts: Vec<u64>,
    /// How often a cluster has gone back to a checkpoint because it had lost something.
    pub(crate) failovers: u64,
    /// Each operator's reconnections, and its rollbacks if it has a restart limit of its own.
    pub(super) operator_histories: Vec<RestartHistory>,
    /// All other rollbacks.
    pub(super) pipeline_history: RestartHistory,
}

fn push_recent<T>(list: &mut VecDeque<T>, item: T) {
    if list.len() == MAX_RECENT {
        list.pop_front();
    }
    list.push_back(item);
}

impl CheckpointLog {
    pub(crate) fn record(&mut self, checkpoint: CheckpointStats) {
        push_recent(&mut self.recent, checkpoint);
        self.count += 1;
    }
}

impl RestartLog {
    /// Lists a restart, and counts it for the operator that caused it, if one did.
    pub(crate) fn record(&mut self, restart: Restart, operator: Option<usize>) {
        push_recent(&mut self.recent, restart);
        if let Some(operator) = operator {
            self.counts[operator] += 1;
        }
    }
}

impl JobStatus {
    /// The status of a job that is starting now, with this number of operators.
    pub(crate) fn new(operators: usize) -> Self {
        let restarts = RestartLog {
            recent: VecDeque::new(),
            counts: vec![0; operators],
            failovers: 0,
            operator_histories: (0..operators).map(|_| RestartHistory::default()).collect(),
            pipeline_history: RestartHistory::default(),
        };
        let current = CurrentStatus {
            state: State::Starting,
            ran_for: None,
            failure: None,
            waiting_for: None,
            checkpoints: CheckpointLog::default(),
            restarts,
            ended_sources: Vec::new(),
            undone: Totals::default(),
            earlier_totals: None,
            dead_letters: Vec::new(),
        };
        Self {
            started: Instant::now(),
            current: Mutex::new(current),
            stop_timeout: watch::Sender::new(None),
            hang: watch::Sender::new(None),
        }
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, CurrentStatus> {
        self.current.lock()
    }

    /// Whether no deployment has reached the point of running yet, and no stop was asked for.
    pub(crate) fn is_starting(&self) -> bool {
        self.lock().state == State::Starting
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.lock().ran_for.is_some()
    }

    /// Changes the state. A job that is stopping or has ended accepts only a final state.
    pub(crate) fn set_state(&self, state: State) {
        let mut current = self.lock();
        if matches!(state, State::Stopped | State::Finished | State::Failed) {
            current.state = state;
            current.ran_for = Some(self.started.elapsed());
        } else if current.state != State::Stopping && current.ran_for.is_none() {
            current.state = state;
        }
    }

    /// Limits how long a stop may take. Of several limits, the tightest holds.
    pub(crate) fn limit_stop(&self, limit: Duration) {
        self.stop_timeout.send_modify(|timeout| {
            *timeout = Some(timeout.map_or(limit, |earlier| earlier.min(limit)));
        });
    }

    /// Follows the limit on a stop, which is `None` until one is asked for.
    pub(crate) fn watch_stop_timeout(&self) -> watch::Receiver<Option<Duration>> {
        self.stop_timeout.subscribe()
    }

    /// For the watchdog: ends the job with this error.
    pub(super) fn give_up_as_hung(&self, error: Error) {
        self.hang.send_replace(Some(error));
    }

    pub(crate) fn is_given_up_as_hung(&self) -> bool {
        self.hang.borrow().is_some()
    }

    /// Waits until the watchdog gives the job up.
    pub(crate) async fn wait_for_hang(&self) -> Error {
        let mut hang = self.hang.subscribe();
        loop {
            if let Some(error) = hang.borrow_and_update().clone() {
                return error;
            }
            let _ = hang.changed().await;
        }
    }
}
