//! The threads and the clock that a job runs on, and the way off them for blocking work.
//!
//! A job is given its [`Executor`] when it starts. [`unblock`] is a free function that connectors
//! call without a context, so an executor can also be installed for a thread, as a tokio runtime
//! is. Jobs that start on that thread then use it too.

use std::{cell::RefCell, sync::Arc};

use super::{
    log::LogOrigin,
    panic::{catch_panic, resume_panic},
    time::Clock,
};

/// Sets up something that is not `Send`, on the thread where it will run.
pub(crate) type StartFn = Box<dyn FnOnce() + Send>;

/// Decides on which threads the actors and the supervisor of one job run.
pub(crate) trait Executor: Send + Sync {
    /// The wall clock of the job.
    fn clock(&self) -> Clock;

    /// Calls `start` on the thread of the job's supervisor.
    fn start_supervisor(&self, start: StartFn);

    /// Calls `start` on the thread of an actor. `rank` is the actor's number among its operator's
    /// instances in this process. Actors of equal rank share a thread.
    fn start_actor(&self, rank: usize, start: StartFn);

    /// Whether all work must stay on the current thread, blocking work included.
    fn is_single_threaded(&self) -> bool;
}

thread_local! {
    static INSTALLED: RefCell<Option<Arc<dyn Executor>>> = const { RefCell::new(None) };
}

/// Installs `executor` for this thread while `work` runs.
#[cfg(feature = "testkit")]
pub(crate) fn with_executor<R>(executor: Arc<dyn Executor>, work: impl FnOnce() -> R) -> R {
    struct RestoreExecutor {
        outer: Option<Arc<dyn Executor>>,
    }

    impl Drop for RestoreExecutor {
        fn drop(&mut self) {
            INSTALLED.set(self.outer.take());
        }
    }

    let _restore = RestoreExecutor {
        outer: INSTALLED.replace(Some(executor)),
    };
    work()
}

/// The executor that is installed for this thread, if there is one.
pub(crate) fn installed_executor() -> Option<Arc<dyn Executor>> {
    INSTALLED.with_borrow(Clone::clone)
}

/// Runs blocking or long work on a pool of threads, so that the other actors of this thread go on.
///
/// Call it from an actor, a source or a sink. A panic in `work` is a panic of the caller.
pub async fn unblock<R: Send + 'static>(work: impl FnOnce() -> R + Send + 'static) -> R {
    if installed_executor().is_some_and(|executor| executor.is_single_threaded()) {
        return work();
    }
    let work = LogOrigin::carry_into(work);
    match tokio::task::spawn_blocking(|| catch_panic(work)).await {
        Ok(Ok(result)) => result,
        Ok(Err(caught)) => resume_panic(caught),
        // The runtime is shutting down, and this task with it.
        Err(_) => std::future::pending().await,
    }
}
