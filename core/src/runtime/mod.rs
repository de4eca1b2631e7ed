//! Runs a plan: actors on arbiters, a coordinator for each deployment, and a supervisor above it.

mod coordinator;
mod deployment;
mod handle;
mod monitor;
mod supervisor;
mod task;
mod thread_pool;
mod wiring;

use async_trait::async_trait;
pub(crate) use deployment::LocalDeployment;
pub use handle::{Handle, Pending, Summary};
pub use monitor::Monitor;
pub(crate) use monitor::unanswered;
use serde::{Deserialize, Serialize};
pub(crate) use task::{Mail, Mailbox, Reporter};
pub(crate) use thread_pool::Executor;
pub use thread_pool::unblock;

use crate::{
    base::{Error, Result},
    channel::Barrier,
    graph::PlannedOperator,
    job::PoisonRecord,
    metrics::Totals,
    state::{PreCommitAction, TaskSnapshot},
};

/// The actors of one deployment, as their coordinator sees them: in this process, or spread over
/// nodes.
#[async_trait(?Send)]
pub(crate) trait Deployment {
    fn tell(&mut self, control: ControlMessage, recipients: Recipients);

    /// `None` once all actors are gone. Dropping the future loses nothing.
    async fn next_report(&mut self) -> Result<Option<TaskReport>>;

    /// Stops the actors that are left.
    async fn abort(&mut self);
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Recipients {
    All,
    Sources,
    Sinks,
}

impl Recipients {
    pub(crate) fn includes(self, operator: &PlannedOperator) -> bool {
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
    /// All actors are open.
    Go,
    /// To sources: send this barrier.
    Checkpoint(Barrier),
    /// To sinks: the barrier of the checkpoint with this number is on its way.
    Announce(u64),
    /// To sources: act as if the input had ended.
    Drain,
    /// The latest checkpoint is published.
    Commit,
    Close,
    /// To sinks: see [`Sink::input_proved`](crate::Sink::input_proved).
    #[serde(rename = "InputProved")]
    InputValidated,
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
    Opened,
    /// A source has no more input, or a sink has written all of its.
    Ended,
    WantsCheckpoint,
    /// From a cluster: the actors should stop at a checkpoint, to go on from it on other nodes.
    #[serde(rename = "WantsMove")]
    WantsRebalance,
    Saved(Box<CheckpointAck>),
    Committed,
    Failed(TaskFailure),
    Exited,
}

/// One actor's share of a checkpoint.
#[derive(Serialize, Deserialize)]
pub(crate) struct CheckpointAck {
    pub(crate) state: TaskSnapshot,
    /// They are run on the actor's own node.
    #[serde(skip)]
    pub(crate) pre_commit_actions: Vec<PreCommitAction>,
    pub(crate) totals: Totals,
    /// From the actor that keeps dead letters for the summary: how many it has.
    pub(crate) kept_dead_letters: usize,
    /// The records that were made dead letters since the last checkpoint, because they had caused a
    /// panic.
    pub(crate) skipped: Vec<PoisonRecord>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct TaskFailure {
    pub(crate) error: Error,
    /// The record that caused a panic, if the operator was taking them one at a time.
    pub(crate) poison_record: Option<Box<PoisonRecord>>,
}

impl From<Error> for TaskFailure {
    fn from(error: Error) -> Self {
        Self {
            error,
            poison_record: None,
        }
    }
}
