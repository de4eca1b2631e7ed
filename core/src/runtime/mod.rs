//! Runs a plan: actors on arbiters, a coordinator for each deployment, and a supervisor above it.

mod backoff;
mod careful;
mod cell;
mod commons;
mod context;
mod coordinator;
mod deployment;
mod driver;
mod executor;
mod handle;
mod monitor;
mod operator;
mod panic;
mod presence;
mod remote;
mod request;
mod run;
mod setup;
mod supervisor;
mod watchdog;
mod wires;

pub(crate) use backoff::Restarter;
pub(crate) use cell::{Mail, Mailbox};
pub use commons::OperatorCoordinator;
pub use context::Context;
pub(crate) use context::DeadLetterCollector;
pub(crate) use executor::Executor;
pub use executor::unblock;
pub use handle::{Handle, Pending, Summary};
pub use monitor::Monitor;
pub use operator::Operator;
pub use panic::{catch_async, catch_panic};
pub(crate) use presence::TaskContext;
#[cfg(feature = "testkit")]
pub use remote::read_message;
pub use remote::{
    Allocation, ClusterEvent, Connection, MAX_MESSAGE, OperatorChain, ResourceRequest, Scheduler,
    WorkerAssignment, run_worker,
};
pub(crate) use remote::{Peer, RemoteCall, RemoteCredit, RemoteSender};
pub use request::Request;
pub use setup::Setup;
pub(crate) use watchdog::ActorName;
pub use watchdog::hung_actor;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{
    Error, Result, Totals,
    channel::Barrier,
    graph::PlannedOperator,
    state::{PreCommitAction, TaskSnapshot},
};

/// The actors of one deployment, as their coordinator sees them: in this process, or spread over
/// nodes.
#[async_trait(?Send)]
trait Deployment {
    fn tell(&mut self, control: ControlMessage, recipients: Recipients);

    /// `None` once all actors are gone. Dropping the future loses nothing.
    async fn next_report(&mut self) -> Result<Option<TaskReport>>;

    /// Stops the actors that are left.
    async fn abort(&mut self);
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Recipients {
    All,
    Sources,
    Sinks,
}

impl Recipients {
    fn includes(self, operator: &PlannedOperator) -> bool {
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
    operator: usize,
    instance: usize,
    event: TaskEvent,
}

#[derive(Serialize, Deserialize)]
enum TaskEvent {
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
struct CheckpointAck {
    state: TaskSnapshot,
    /// They are run on the actor's own node.
    #[serde(skip)]
    pre_commit_actions: Vec<PreCommitAction>,
    totals: Totals,
    /// From the actor that keeps dead letters for the summary: how many it has.
    kept_dead_letters: usize,
    /// The records that were made dead letters since the last checkpoint, because they had caused a
    /// panic.
    skipped: Vec<careful::PoisonRecord>,
}

#[derive(Serialize, Deserialize)]
struct TaskFailure {
    error: Error,
    /// The record that caused a panic, if the operator was taking them one at a time.
    poison_record: Option<Box<careful::PoisonRecord>>,
}

impl From<Error> for TaskFailure {
    fn from(error: Error) -> Self {
        Self {
            error,
            poison_record: None,
        }
    }
}
