//! Runs jobs on the test's own thread and on its runtime's paused clock.

use std::sync::Arc;

use crate::base::{Clock, Executor, StartFn, with_executor};

/// Starts everything on the caller's `LocalSet`. Work that went to another thread would escape the
/// paused clock, and could end in a different order each time.
pub(super) struct SameThreadExecutor {
    /// The clock for all jobs. Without one, each job's clock reads zero when the job starts.
    pub(super) clock: Option<Clock>,
}

impl Executor for SameThreadExecutor {
    fn clock(&self) -> Clock {
        self.clock.unwrap_or_else(Clock::from_zero)
    }

    fn start_supervisor(&self, start: StartFn) {
        start();
    }

    fn start_actor(&self, _: usize, start: StartFn) {
        start();
    }

    fn is_single_threaded(&self) -> bool {
        true
    }
}

/// While `work` runs, pipelines that start on this thread run on its current `LocalSet` and its
/// runtime's clock.
#[doc(hidden)]
pub fn simulate<R>(work: impl FnOnce() -> R) -> R {
    with_executor(Arc::new(SameThreadExecutor { clock: None }), work)
}
