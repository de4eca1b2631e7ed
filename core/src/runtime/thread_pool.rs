//! The threads that pipelines run on: one arbiter for each core, shared by all pipelines of the
//! process, and one more thread for their supervisors, so that control never waits behind data.
//!
//! An actor that blocks gets a further arbiter to itself. Those are started when they are needed,
//! and are used again by later deployments.

use std::{
    io,
    sync::{
        Arc, OnceLock, Weak,
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc,
    },
};

use actix_rt::{Arbiter, ArbiterHandle, System};
use parking_lot::Mutex;

use crate::{
    base::{Clock, Error, Executor, Result, StartFn, installed_executor},
    job::{ThreadActivity, run_watchdog},
    plan::cores,
};

/// The executor for a job that starts on this thread: the one that is installed for the thread, or
/// else the process's pool, which is started at its first use.
pub(crate) fn default_executor() -> Result<Arc<dyn Executor>> {
    static POOL: OnceLock<Result<ThreadPool>> = OnceLock::new();

    if let Some(executor) = installed_executor() {
        return Ok(executor);
    }
    let started = POOL.get_or_init(|| {
        ThreadPool::start().map_err(|cause| {
            Error::permanent(format!("cannot start threads: {cause}")).with_source(cause)
        })
    });
    let pool = started.as_ref().map_err(Error::clone)?;
    Ok(Arc::new(PoolExecutor {
        pool,
        first_thread: pool.jobs.fetch_add(1, Relaxed),
    }))
}

/// One job's use of the pool.
struct PoolExecutor {
    pool: &'static ThreadPool,
    /// The thread of the job's actors of rank 0. It differs from job to job, so that jobs with one
    /// instance of each operator spread over the cores.
    first_thread: usize,
}

impl Executor for PoolExecutor {
    fn clock(&self) -> Clock {
        Clock::SYSTEM
    }

    fn start_supervisor(&self, start: StartFn) {
        self.pool.control.spawn_fn(start);
    }

    fn start_actor(&self, rank: usize, start: StartFn) {
        self.pool.arbiter(self.first_thread + rank).spawn_fn(start);
    }

    fn start_blocking_actor(&self, rank: usize, deployment: Weak<dyn Send + Sync>, start: StartFn) {
        let pool = self.pool;
        let shared = self.first_thread + rank;
        // Only a thread of the actix system can start an arbiter.
        pool.control.spawn_fn(move || {
            let arbiter = pool.reserve_arbiter(deployment).unwrap_or_else(|cause| {
                tracing::warn!(
                    "cannot start a thread for an actor that reads the disk ({cause}); it shares \
                     one, and may hold up other actors"
                );
                pool.arbiter(shared).clone()
            });
            arbiter.spawn_fn(start);
        });
    }

    fn is_single_threaded(&self) -> bool {
        false
    }
}

struct ThreadPool {
    /// The thread of the supervisors and the watchdog.
    control: ArbiterHandle,
    threads: Vec<ActorThread>,
    /// How many jobs have been given the pool.
    jobs: AtomicUsize,
    reserved: Mutex<Vec<ReservedThread>>,
}

/// A thread that runs one actor that blocks.
struct ReservedThread {
    thread: ActorThread,
    /// The thread is free again when this is gone.
    deployment: Weak<dyn Send + Sync>,
}

struct ActorThread {
    arbiter: ArbiterHandle,
    activity: Arc<ThreadActivity>,
}

impl ActorThread {
    fn start(index: usize) -> io::Result<Self> {
        let arbiter = Arbiter::builder()
            .name(move |_, _| format!("tejo-{index}"))
            .try_build()?
            .handle();
        let activity = Arc::<ThreadActivity>::default();
        let watched = activity.clone();
        arbiter.spawn_fn(|| watched.watch_this_thread());
        Ok(Self { arbiter, activity })
    }
}

impl ThreadPool {
    fn start() -> io::Result<Self> {
        let (ready, started) = mpsc::channel();
        let run_control_thread = move || {
            let runner = System::new();
            let threads: io::Result<_> = (0..cores()).map(ActorThread::start).collect();
            let control = System::current().arbiter().clone();
            control.spawn(run_watchdog());
            let _ = ready.send(threads.map(|threads| Self {
                control,
                threads,
                jobs: 0.into(),
                reserved: Mutex::default(),
            }));
            runner.run()
        };
        std::thread::Builder::new()
            .name("tejo-control".into())
            .spawn(run_control_thread)?;
        started.recv().map_err(io::Error::other)?
    }

    /// An arbiter that no other actor gets for as long as `deployment` lives.
    fn reserve_arbiter(&self, deployment: Weak<dyn Send + Sync>) -> io::Result<ArbiterHandle> {
        let mut reserved = self.reserved.lock();
        let free = reserved.iter_mut().find(|reserved| {
            reserved.deployment.strong_count() == 0 && !reserved.thread.activity.is_hung()
        });
        if let Some(free) = free {
            free.deployment = deployment;
            return Ok(free.thread.arbiter.clone());
        }

        let thread = ActorThread::start(self.threads.len() + reserved.len())?;
        let arbiter = thread.arbiter.clone();
        reserved.push(ReservedThread { thread, deployment });
        Ok(arbiter)
    }

    /// The arbiter of the thread with this number, or of the next one that is not hung.
    fn arbiter(&self, number: usize) -> &ArbiterHandle {
        let thread_at = |offset: usize| &self.threads[(number + offset) % self.threads.len()];
        let healthy = (0..self.threads.len())
            .map(thread_at)
            .find(|thread| !thread.activity.is_hung());
        &healthy.unwrap_or(thread_at(0)).arbiter
    }
}
