//! What the coordinator and the actors say to each other.
//!
//! In a cluster these messages cross the network. Variants are sent by name, and so keep their
//! released names through `serde(rename)`.

use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::UnboundedSender;

use crate::{
    base::Error,
    channel::Barrier,
    job::PoisonRecord,
    metrics::Totals,
    plan::{Plan, PlannedOperator},
    state::{PreCommitAction, TaskSnapshot},
};

/// The operators that a control message is for.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Recipients {
    All,
    Sources,
    Sinks,
}

impl Recipients {
    pub(super) fn in_plan(self, plan: &Plan) -> impl Iterator<Item = &PlannedOperator> {
        plan.operators
            .iter()
            .filter(move |operator| self.includes(operator))
    }

    pub(super) fn includes(self, operator: &PlannedOperator) -> bool {
        match self {
            Self::All => true,
            Self::Sources => operator.def.spec.role.is_source(),
            Self::Sinks => operator.def.spec.role.is_sink(),
        }
    }
}

/// From the coordinator to an actor. It needs no credit, and is taken before any waiting records.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum ControlMessage {
    /// Restore state and open connections. A sink gets this twice, and the first time only checks
    /// that it could.
    Open,
    /// All actors are open, so records may flow.
    Go,
    /// To sources: send this barrier.
    Checkpoint(Barrier),
    /// To sinks: the barrier of the checkpoint with this number is on its way.
    Announce(u64),
    /// To sources: act as if the input had ended.
    Drain,
    /// The latest checkpoint is published.
    Commit,
    /// The last checkpoint is committed: close the operator and exit.
    Close,
    /// To sinks: see [`Sink::input_proved`](crate::Sink::input_proved).
    #[serde(rename = "InputProved")]
    InputValidated,
    /// To sources: all instances of the join with this number have their tables.
    JoinLoaded(usize),
}

/// From an actor to the coordinator.
#[derive(Serialize, Deserialize)]
pub(crate) struct TaskReport {
    pub(crate) operator: usize,
    pub(crate) instance: usize,
    pub(crate) event: TaskEvent,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum TaskEvent {
    /// The answer to [`ControlMessage::Open`].
    Opened,
    /// A source has no more input, or a sink has written all of its.
    Ended,
    /// The next checkpoint should not wait for its time.
    WantsCheckpoint,
    /// From a cluster: the actors should stop at a checkpoint, to go on from it on other nodes.
    #[serde(rename = "WantsMove")]
    WantsRebalance,
    /// An instance of a join has the initial contents of its tables.
    TablesLoaded,
    /// The actor has taken its snapshot for the checkpoint under way.
    Saved(Box<CheckpointAck>),
    /// The answer to [`ControlMessage::Commit`].
    Committed,
    Failed(TaskFailure),
    /// The actor's operator has been dropped.
    Exited,
}

/// One actor's answer to a barrier.
#[derive(Serialize, Deserialize)]
pub(crate) struct CheckpointAck {
    pub(crate) state: TaskSnapshot,
    /// The work that must succeed before the checkpoint is published. It runs on the actor's own
    /// node.
    #[serde(skip)]
    pub(crate) pre_commit_actions: Vec<PreCommitAction>,
    /// The actor's part of the job's totals at the barrier.
    pub(crate) totals: Totals,
    /// From the actor that keeps dead letters for the summary: the number that it has kept.
    pub(super) kept_dead_letters: usize,
    /// The records that were made dead letters since the last checkpoint, because they had caused a
    /// panic.
    pub(crate) skipped: Vec<PoisonRecord>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct TaskFailure {
    pub(crate) error: Error,
    /// The record that caused a panic, if the operator was taking them one at a time.
    pub(super) poison_record: Option<Box<PoisonRecord>>,
}

impl From<Error> for TaskFailure {
    fn from(error: Error) -> Self {
        Self {
            error,
            poison_record: None,
        }
    }
}

/// Sends one actor's reports to its coordinator.
#[derive(Clone)]
pub(crate) struct Reporter {
    pub(crate) operator: usize,
    pub(crate) instance: usize,
    pub(crate) reports: UnboundedSender<TaskReport>,
}

impl Reporter {
    pub(crate) fn report(&self, event: TaskEvent) {
        let _ = self.reports.send(TaskReport {
            operator: self.operator,
            instance: self.instance,
            event,
        });
    }
}
