//! Runs a plan: actors on arbiters, a coordinator for each deployment, and a supervisor above it.

mod backoff;
mod careful;
mod cell;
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
mod request;
mod run;
mod setup;
mod supervisor;

pub(crate) use backoff::Restarter;
pub(crate) use cell::{Mail, Mailbox};
pub use context::Context;
pub(crate) use context::KeepDeadLetters;
pub(crate) use executor::Executor;
pub use executor::unblock;
pub use handle::{Handle, Pending, Summary};
pub use monitor::Monitor;
pub use operator::Operator;
pub use panic::{catch_async, catch_panic};
pub(crate) use presence::Presence;
pub use request::Request;
pub use setup::Setup;

use crate::{Error, Totals, channel::Barrier, state::Snapshot};

/// From the coordinator to an actor. It needs no credit, and is taken before any waiting records.
#[derive(Clone, Copy)]
pub(crate) enum Control {
    /// Restore state and open connections. A sink gets this twice, and the first time only checks that it could.
    Open,
    /// All actors are open.
    Go,
    /// To sources: send this barrier.
    Checkpoint(Barrier),
    /// To sources: act as if the input had ended.
    Drain,
    /// The latest checkpoint is published.
    Commit,
    Close,
}

/// From an actor to the coordinator.
pub(crate) struct Report {
    node: usize,
    instance: usize,
    event: Event,
}

enum Event {
    Opened,
    /// A source has no more input.
    Ended,
    WantsCheckpoint,
    Saved(Saved),
    Committed,
    Failed(Failure),
    Exited,
}

/// One actor's share of a checkpoint.
struct Saved {
    snapshot: Snapshot,
    ended: bool,
    totals: Totals,
    /// From the actor that keeps dead letters for the summary: how many it has.
    kept_dead_letters: usize,
    /// The records that were made dead letters since the last checkpoint, because they had caused a panic.
    skipped: Vec<careful::Suspect>,
}

struct Failure {
    error: Error,
    /// The record that caused a panic, if the operator was taking them one at a time.
    guilty: Option<Box<careful::Suspect>>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, guilty: None }
    }
}
