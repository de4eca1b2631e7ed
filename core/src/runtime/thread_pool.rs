//! The threads that pipelines run on: one arbiter per core, shared by all pipelines of the process,
//! and one more thread for their supervisors, so that control never waits behind data.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicUsize, Ordering::Relaxed},
    mpsc,
};

use actix_rt::{Arbiter, ArbiterHandle, System};

use crate::{
    base::{Clock, Error, Result, catch_panic, resume_panic},
    job::{ThreadActivity, run_watchdog},
    plan::cores,
    testkit::is_driving,
};

#[derive(Clone)]
pub(crate) enum Executor {
    /// `first` is the arbiter of this pipeline's instances number 0.
    Arbiters { pool: Arc<Pool>, first: usize },
    /// Everything runs on the caller's `LocalSet`.
    #[cfg(feature = "testkit")]
    Local,
}

pub(crate) struct Pool {
    control: ArbiterHandle,
    workers: Vec<Worker>,
    pipelines: AtomicUsize,
}

struct Worker {
    arbiter: ArbiterHandle,
    activity: Arc<ThreadActivity>,
}

impl Worker {
    fn start(index: usize) -> std::io::Result<Self> {
        let arbiter = Arbiter::builder()
            .name(move |_, _| format!("tejo-{index}"))
            .try_build()?
            .handle();
        let activity = Arc::<ThreadActivity>::default();
        let own = activity.clone();
        arbiter.spawn_fn(|| own.watch_this_thread());
        Ok(Self { arbiter, activity })
    }
}

impl Pool {
    fn start() -> std::io::Result<Self> {
        let (ready, started) = mpsc::channel();
        std::thread::Builder::new()
            .name("tejo-control".into())
            .spawn(move || {
                let runner = System::new();
                let workers: std::io::Result<_> = (0..cores()).map(Worker::start).collect();
                let control = System::current().arbiter().clone();
                control.spawn(run_watchdog());
                let _ = ready.send(workers.map(|workers| Self {
                    control,
                    workers,
                    pipelines: 0.into(),
                }));
                runner.run()
            })?;
        started.recv().map_err(std::io::Error::other)?
    }

    /// The worker with this number, or the next one that is not hung.
    fn worker(&self, number: usize) -> &ArbiterHandle {
        let at = |offset: usize| &self.workers[(number + offset) % self.workers.len()];
        let sound = (0..self.workers.len())
            .map(at)
            .find(|worker| !worker.activity.is_hung());
        &sound.unwrap_or(at(0)).arbiter
    }
}

impl Executor {
    pub(crate) fn shared() -> Result<Self> {
        #[cfg(feature = "testkit")]
        if is_driving() {
            return Ok(Self::Local);
        }
        static POOL: OnceLock<Result<Arc<Pool>>> = OnceLock::new();
        let start = || {
            Pool::start()
                .map(Arc::new)
                .map_err(|cause| Error::permanent(format!("cannot start threads: {cause}")))
        };
        let pool = POOL.get_or_init(start).clone()?;
        Ok(Self::Arbiters {
            first: pool.pipelines.fetch_add(1, Relaxed),
            pool,
        })
    }

    pub(crate) fn clock(&self) -> Clock {
        match self {
            Self::Arbiters { .. } => Clock::SYSTEM,
            #[cfg(feature = "testkit")]
            Self::Local => Clock::from_zero(),
        }
    }

    /// Calls `start` on the thread of the actors with this number among their operator's on this
    /// node, or on the control thread.
    pub(crate) fn on_thread(&self, instance: Option<usize>, start: impl FnOnce() + Send + 'static) {
        match self {
            Self::Arbiters { pool, first } => {
                instance
                    .map_or(&pool.control, |instance| pool.worker(first + instance))
                    .spawn_fn(start);
            }
            #[cfg(feature = "testkit")]
            Self::Local => start(),
        }
    }
}

/// Runs blocking or long work on a pool of threads, so that the other actors of this thread go on.
///
/// Call it from an actor, a source or a sink. A panic in `work` is a panic of the caller.
pub async fn unblock<R: Send + 'static>(work: impl FnOnce() -> R + Send + 'static) -> R {
    #[cfg(feature = "testkit")]
    if is_driving() {
        return work();
    }
    match tokio::task::spawn_blocking(|| catch_panic(work)).await {
        Ok(Ok(result)) => result,
        Ok(Err(caught)) => resume_panic(caught),
        // The runtime is shutting down, and this task with it.
        Err(_) => std::future::pending().await,
    }
}
