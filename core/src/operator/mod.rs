//! The contract between the engine and an operator instance.
//!
//! An instance is made from a [`Setup`], implements [`Operator`], and asks the engine for things
//! through its [`Context`]. This layer knows neither the actors that call it nor the network.

mod context;
mod coordinator;
mod input_validator;
mod placement;
mod request;
mod setup;
mod watermark;

use std::task::{self, Poll};

use async_trait::async_trait;
pub use context::Context;
pub use coordinator::OperatorCoordinator;
pub(crate) use coordinator::OperatorCoordinatorState;
pub use input_validator::InputValidator;
pub(crate) use input_validator::ValidationReport;
pub(crate) use placement::{Placement, RemoteCoordinator};
pub use request::Request;
pub use setup::Setup;
pub(crate) use watermark::{
    EventTimeSnapshot, IdlePartition, ProgressBroadcaster, SequenceStart, SequenceWatermarks,
    SourceEvent, SourceProgress, WatermarkAligner, WatermarkClient, WatermarkProgress,
};

use crate::{
    base::{END_OF_TIME, Result},
    channel::Barrier,
    data::AnyBatch,
    state::{Restored, Snapshot},
};

/// One instance of an operator. Its methods run on its actor's thread, one at a time, and may wait.
///
/// An error or a panic goes to the supervisor, and the instance is dropped.
#[async_trait(?Send)]
#[allow(unused_variables)]
pub trait Operator: 'static {
    /// For a sink: fails if it could not start, and changes nothing. All sinks do this before any
    /// starts.
    async fn check(&mut self, restored: &Restored) -> Result {
        Ok(())
    }

    /// Restores state and opens connections. All other operators do this before any sink does.
    async fn start(&mut self, restored: Restored, cx: &Context) -> Result {
        Ok(())
    }

    /// Every operator has started, and this one may emit.
    async fn on_running(&mut self, cx: &Context) -> Result {
        Ok(())
    }

    /// Records have come on the input with this number.
    async fn on_batch(&mut self, input: usize, batch: AnyBatch, cx: &Context) -> Result;

    /// Nothing more belongs to this turn.
    async fn on_sequence_end(&mut self, sequence: u64, cx: &Context) -> Result {
        Ok(())
    }

    /// No record older than `watermark` will come. The operator passes it on once it has emitted
    /// all before it.
    async fn on_watermark(&mut self, watermark: i64, cx: &Context) -> Result {
        cx.advance_watermark(watermark);
        Ok(())
    }

    /// When [`on_deadline`](Self::on_deadline) is next wanted, in epoch milliseconds of the wall
    /// clock.
    fn deadline(&self) -> i64 {
        END_OF_TIME
    }

    /// The deadline has come.
    async fn on_deadline(&mut self, now: i64, cx: &Context) -> Result {
        Ok(())
    }

    /// Drives work that goes on between calls, and is ready when [`on_wake`](Self::on_wake) has
    /// something to do.
    fn poll_wake(&mut self, task: &mut task::Context<'_>, cx: &Context) -> Poll<()> {
        Poll::Pending
    }

    /// See [`poll_wake`](Self::poll_wake).
    async fn on_wake(&mut self, cx: &Context) -> Result {
        Ok(())
    }

    /// Someone outside the pipeline asks for something.
    async fn on_request(&mut self, request: Request, cx: &Context) -> Result {
        Ok(())
    }

    /// No input is waiting.
    async fn on_idle(&mut self, cx: &Context) -> Result {
        Ok(())
    }

    /// Finishes the work under way, so that every record taken so far has had its whole effect.
    async fn finish_pending(&mut self, cx: &Context) -> Result {
        Ok(())
    }

    /// Whether it takes records now. While it does not, they wait in its channels, and so does a
    /// barrier behind them.
    fn takes_input(&self) -> bool {
        true
    }

    /// Whether it waits for later operators, and not for input.
    fn is_held_back(&self) -> bool {
        false
    }

    /// Whether it has worked off what it has taken, so that the end of its input is its own end
    /// too.
    fn is_drained(&self) -> bool {
        true
    }

    /// For sinks: the barrier of the checkpoint with this number is on its way, unless it has come
    /// already.
    fn on_checkpoint_announced(&mut self, checkpoint: u64) {}

    /// The barrier has come on all inputs and has been passed on. This is called with or without a
    /// state folder.
    async fn on_barrier(&mut self, barrier: Barrier, cx: &Context) -> Result {
        Ok(())
    }

    /// Saves the state at that barrier. This is called only with a state folder.
    async fn snapshot(&mut self, snapshot: &mut Snapshot, cx: &Context) -> Result {
        Ok(())
    }

    /// For sinks: see [`Sink::input_proved`](crate::Sink::input_proved).
    async fn on_input_validated(&mut self) -> Result {
        Ok(())
    }

    /// For sources and sinks: that checkpoint is published.
    async fn on_commit(&mut self, cx: &Context) -> Result {
        Ok(())
    }

    /// All inputs have ended. This is the last chance to emit, and is repeated only if a later run
    /// brings new input.
    async fn on_end(&mut self, cx: &Context) -> Result {
        Ok(())
    }

    /// The pipeline has finished or stopped, and everything is committed.
    async fn close(&mut self, cx: &Context) -> Result {
        Ok(())
    }
}
