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
pub(crate) use context::KeepDeadLetters;
pub(crate) use executor::Executor;
pub use executor::unblock;
pub use handle::{Handle, Pending, Summary};
pub use monitor::Monitor;
pub use operator::Operator;
pub use panic::{catch_async, catch_panic};
pub(crate) use presence::Presence;
#[cfg(feature = "testkit")]
pub use remote::read_message;
pub use remote::{
    Allocation, ClusterEvent, Connection, MAX_MESSAGE, OperatorChain, ResourceRequest, Scheduler,
    WorkerAssignment, run_worker,
};
pub(crate) use remote::{Call, Courier, Party, Receipt};
pub use request::Request;
pub use setup::Setup;
pub(crate) use watchdog::ActorName;
pub use watchdog::hung_actor;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{
    Error, Result, Totals,
    channel::Barrier,
    graph::PlannedNode,
    state::{Chore, Contribution},
};

/// The actors of one deployment, as their coordinator sees them: in this process, or spread over
/// nodes.
#[async_trait(?Send)]
trait Troupe {
    fn tell(&mut self, control: Control, whom: Whom);

    /// `None` once all actors are gone. Dropping the future loses nothing.
    async fn next_report(&mut self) -> Result<Option<Report>>;

    /// Stops the actors that are left.
    async fn abort(&mut self);
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Whom {
    All,
    Sources,
    Sinks,
}

impl Whom {
    fn includes(self, node: &PlannedNode) -> bool {
        match self {
            Self::All => true,
            Self::Sources => node.def.spec.role.is_source(),
            Self::Sinks => node.def.spec.role.is_sink(),
        }
    }
}

/// From the coordinator to an actor. It needs no credit, and is taken before any waiting records.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Control {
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
    InputProved,
}

/// From an actor to the coordinator.
#[derive(Serialize, Deserialize)]
pub(crate) struct Report {
    node: usize,
    instance: usize,
    event: Event,
}

#[derive(Serialize, Deserialize)]
enum Event {
    Opened,
    /// A source has no more input, or a sink has written all of its.
    Ended,
    WantsCheckpoint,
    /// From a cluster: the actors should stop at a checkpoint, to go on from it on other nodes.
    WantsMove,
    Saved(Box<Saved>),
    Committed,
    Failed(Failure),
    Exited,
}

/// One actor's share of a checkpoint.
#[derive(Serialize, Deserialize)]
struct Saved {
    state: Contribution,
    /// They are run on the actor's own node.
    #[serde(skip)]
    chores: Vec<Chore>,
    totals: Totals,
    /// From the actor that keeps dead letters for the summary: how many it has.
    kept_dead_letters: usize,
    /// The records that were made dead letters since the last checkpoint, because they had caused a
    /// panic.
    skipped: Vec<careful::Suspect>,
}

#[derive(Serialize, Deserialize)]
struct Failure {
    error: Error,
    /// The record that caused a panic, if the operator was taking them one at a time.
    guilty: Option<Box<careful::Suspect>>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self {
            error,
            guilty: None,
        }
    }
}
