//! The contract between the engine and an operator instance.
//!
//! An instance is made from a [`Setup`], implements [`Operator`], and asks the engine for things
//! through its [`Context`]. This layer knows neither the actors that call it nor the network.
//!
//! [`Operator`] documents the order in which its hooks are called, and which of them are only for
//! sources or sinks. `watermark` is where watermarks are aligned across partitions and sources.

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
    AlignmentRules, EventTimeSnapshot, IdlePartition, ProgressBroadcaster, SequenceStart,
    SequenceWatermarks, SourceEvent, SourceProgress, WatermarkAligner, WatermarkClient,
    WatermarkProgress,
};

use crate::{
    base::{END_OF_TIME, Result},
    channel::{Barrier, TableLoad},
    data::AnyBatch,
    state::{Restored, Snapshot},
};

/// One instance of an operator. Its hooks run on its actor's thread, one at a time, and may wait.
///
/// An error or a panic goes to the supervisor, and the instance is dropped without a further call.
/// The same happens when another instance fails. The next deployment makes new instances.
///
/// # The order of the hooks
///
/// 1. **Start.**
///    1. Sinks get [`check`](Self::check), while all other operators get [`start`](Self::start).
///    2. Once all of those have succeeded, sinks get `start`. So a job that is refused has touched
///       no output.
///    3. Every operator gets [`on_running`](Self::on_running), and may emit from then on.
/// 2. **Run**, in any order and any number of times.
///    - Input brings [`on_batch`](Self::on_batch), then [`on_watermark`](Self::on_watermark) if
///      the watermark has advanced, then [`on_sequence_end`](Self::on_sequence_end) if the
///      sequence number is complete.
///    - [`on_request`](Self::on_request), [`on_wake`](Self::on_wake) and
///      [`on_deadline`](Self::on_deadline) go ahead of waiting input, in that order.
///    - [`on_idle`](Self::on_idle) is called before the actor sleeps.
/// 3. **Checkpoint**, any number of times, both before and after the end of input. Hooks of the
///    run may come between these steps.
///    1. Sinks get [`on_checkpoint_announced`](Self::on_checkpoint_announced).
///    2. When the barrier has come on all inputs, the operator gets
///       [`finish_pending`](Self::finish_pending). The engine passes the barrier on, and calls
///       [`on_barrier`](Self::on_barrier) and then [`snapshot`](Self::snapshot).
///    3. At most once in a deployment, sinks get [`on_input_validated`](Self::on_input_validated).
///    4. When the checkpoint is published, sources and sinks get [`on_commit`](Self::on_commit).
/// 4. **End of input**, once all inputs have ended and [`is_drained`](Self::is_drained) holds:
///    `finish_pending`, `on_watermark` with [`END_OF_TIME`], and [`on_end`](Self::on_end). No
///    `on_wake` or `on_deadline` follows. A job that stops at a checkpoint skips this step.
/// 5. [`close`](Self::close), after the deployment's last checkpoint is committed.
///
/// An operator whose input had ended in the restored checkpoint is *dormant*, unless it is a
/// source. Its `on_running` is put off until a new record comes. Until then it gets no
/// `on_deadline` or `on_end`, and the engine passes watermarks on in its place, except for
/// `event_time`.
///
/// # Sources and sinks
///
/// | Hook | Is called for |
/// |---|---|
/// | `check`, `on_checkpoint_announced`, `on_input_validated` | Sinks only |
/// | `on_commit` | Sources and sinks only |
/// | `on_batch`, `on_sequence_end` | All but sources |
///
/// A source has no input. It reads in [`poll_wake`](Self::poll_wake), emits in `on_wake`, and gets
/// its barriers from the checkpoint coordinator.
#[async_trait(?Send)]
#[allow(unused_variables)]
pub trait Operator: 'static {
    /// Only for sinks: fails if the sink could not start. It must change nothing.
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

    /// A batch of records has come on the input with this number.
    async fn on_batch(&mut self, input: usize, batch: AnyBatch, cx: &Context) -> Result;

    /// No more records will come under this sequence number.
    async fn on_sequence_end(&mut self, sequence: u64, cx: &Context) -> Result {
        Ok(())
    }

    /// No record older than `watermark` will come. The operator passes the watermark on once it has
    /// emitted all results before it.
    async fn on_watermark(&mut self, watermark: i64, cx: &Context) -> Result {
        cx.advance_watermark(watermark);
        Ok(())
    }

    /// The tables that the operator waits for are loaded: its own, or for a source those of the
    /// joins after it. This comes once in a deployment, and for a join before any watermark.
    async fn on_tables_loaded(&mut self, load: TableLoad, cx: &Context) -> Result {
        Ok(())
    }

    /// When [`on_deadline`](Self::on_deadline) is next wanted, in epoch milliseconds of the wall
    /// clock.
    fn deadline(&self) -> i64 {
        END_OF_TIME
    }

    /// The wall clock has reached [`deadline`](Self::deadline).
    async fn on_deadline(&mut self, now: i64, cx: &Context) -> Result {
        Ok(())
    }

    /// Drives work that goes on between calls, and is ready when [`on_wake`](Self::on_wake) has
    /// something to do.
    fn poll_wake(&mut self, task: &mut task::Context<'_>, cx: &Context) -> Poll<()> {
        Poll::Pending
    }

    /// Handles the work that [`poll_wake`](Self::poll_wake) has found ready.
    async fn on_wake(&mut self, cx: &Context) -> Result {
        Ok(())
    }

    /// Handles a request from outside the pipeline.
    async fn on_request(&mut self, request: Request, cx: &Context) -> Result {
        Ok(())
    }

    /// Nothing is waiting to be handled, so the actor is about to flush its outputs and sleep.
    async fn on_idle(&mut self, cx: &Context) -> Result {
        Ok(())
    }

    /// Finishes the work under way, so that every record taken so far has had its whole effect.
    async fn finish_pending(&mut self, cx: &Context) -> Result {
        Ok(())
    }

    /// Whether the operator takes records now. While it does not, they wait in its channels, and so
    /// does a barrier behind them.
    fn takes_input(&self) -> bool {
        true
    }

    /// Whether the operator waits for later operators, and not for input. Its waiting time then
    /// counts as blocked instead of idle.
    fn is_held_back(&self) -> bool {
        false
    }

    /// Whether the operator has processed all that it has taken, so that it may end when its input
    /// does.
    fn is_drained(&self) -> bool {
        true
    }

    /// Only for sinks: the barrier of this checkpoint is on its way, unless it has come already.
    fn on_checkpoint_announced(&mut self, checkpoint: u64) {}

    /// The barrier has come on all inputs and has been passed on. This is called whether or not the
    /// job stores state.
    async fn on_barrier(&mut self, barrier: Barrier, cx: &Context) -> Result {
        Ok(())
    }

    /// Saves the state as of that barrier. This is called only if the job stores state.
    async fn snapshot(&mut self, snapshot: &mut Snapshot, cx: &Context) -> Result {
        Ok(())
    }

    /// Only for sinks: see [`Sink::input_proved`](crate::Sink::input_proved).
    async fn on_input_validated(&mut self) -> Result {
        Ok(())
    }

    /// Only for sources and sinks: the checkpoint of the latest barrier is published.
    async fn on_commit(&mut self, cx: &Context) -> Result {
        Ok(())
    }

    /// All inputs have ended. This is the last chance to emit, and is repeated only if a later run
    /// brings new input.
    async fn on_end(&mut self, cx: &Context) -> Result {
        Ok(())
    }

    /// The deployment has ended in good order, and its last checkpoint is committed.
    async fn close(&mut self, cx: &Context) -> Result {
        Ok(())
    }
}
