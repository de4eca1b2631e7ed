//! Notices an actor that holds its thread and does not let go, such as one whose closure never
//! returns.
//!
//! Nothing can take a thread back, and all actors on it stand still. So the watchdog reports the
//! hang in the log and in the status of the pipelines that it holds up. It also fails the health
//! check and the cluster's lease, so that the process is replaced. New deployments avoid the
//! thread.
//!
//! The watchdog counts its own ticks and reads no clock. A process that was suspended thus does not
//! wake up hung.

use std::{
    cell::OnceCell,
    future::poll_fn,
    pin::pin,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::Job;
use crate::base::{Error, Span};

/// How often the watchdog looks at each thread.
const TICK: Duration = Duration::from_millis(250);

/// Outside a cluster, a job is given up only after this many times its `hang_timeout`, because a
/// slow closure may still return.
const GIVE_UP_FACTOR: u32 = 20;

/// Identifies an actor in the watchdog's reports.
pub(crate) struct ActorName {
    job: Weak<Job>,
    operator: usize,
    instance: usize,
}

/// What one of the actors' threads is doing.
#[derive(Default)]
pub(crate) struct ThreadActivity {
    /// The actor that is being polled, if one is.
    running: Mutex<Option<RunningActor>>,
}

struct RunningActor {
    actor: Arc<ActorName>,
    /// The number of ticks since the current poll began.
    ticks: u32,
    hang: Option<Hang>,
}

#[derive(Clone)]
struct Hang {
    noticed: Instant,
    description: String,
}

/// All watched threads of this process.
static THREADS: Mutex<Vec<Arc<ThreadActivity>>> = Mutex::new(Vec::new());

thread_local! {
    static THIS_THREAD: OnceCell<Arc<ThreadActivity>> = const { OnceCell::new() };
}

impl ActorName {
    pub(crate) fn new(job: &Arc<Job>, operator: usize, instance: usize) -> Arc<Self> {
        Arc::new(Self {
            job: Arc::downgrade(job),
            operator,
            instance,
        })
    }

    /// Runs a future of this actor, and lets the watchdog time each of its polls.
    pub(crate) async fn watched<F: Future>(self: Arc<Self>, future: F) -> F::Output {
        let mut future = pin!(future);
        let Some(thread) = THIS_THREAD.with(|activity| activity.get().cloned()) else {
            return future.await;
        };
        poll_fn(|task| {
            *thread.running.lock() = Some(RunningActor {
                actor: self.clone(),
                ticks: 0,
                hang: None,
            });
            let polled = future.as_mut().poll(task);
            *thread.running.lock() = None;
            polled
        })
        .await
    }
}

impl ThreadActivity {
    /// Registers the calling thread with the watchdog.
    pub(crate) fn watch_this_thread(self: Arc<Self>) {
        THREADS.lock().push(self.clone());
        THIS_THREAD.with(|activity| {
            let _ = activity.set(self);
        });
    }

    fn hang(&self) -> Option<Hang> {
        self.running.lock().as_ref()?.hang.clone()
    }

    pub(crate) fn is_hung(&self) -> bool {
        self.hang().is_some()
    }

    fn tick(&self) {
        if let Some(running) = &mut *self.running.lock() {
            running.tick();
        }
    }
}

impl RunningActor {
    /// Counts a tick. If the actor has held its thread for too long, this reports the hang, and in
    /// the end gives up the job.
    fn tick(&mut self) {
        let Some(job) = self.actor.job.upgrade() else {
            return;
        };
        // The first tick counts for nothing, because the poll may only just have begun.
        let held = TICK * self.ticks;
        self.ticks = self.ticks.saturating_add(1);
        let settings = &job.plan().settings;
        if held < settings.hang_timeout.max(TICK) {
            return;
        }

        let hang = self
            .hang
            .get_or_insert_with(|| Hang::report(&job, &self.actor));

        // A cluster gives up at once. This node is about to lose its lease, and a failover would
        // hang the next node on the same record.
        let gives_up =
            settings.clustered || held >= settings.hang_timeout.saturating_mul(GIVE_UP_FACTOR);
        if gives_up && !job.status.is_given_up_as_hung() {
            job.status.give_up_as_hung(hang.error(&job));
        }
    }
}

impl Hang {
    /// Logs a hang that has just been noticed.
    fn report(job: &Job, actor: &ActorName) -> Self {
        let plan = job.plan();
        let description = format!(
            "actor `{actor}` of pipeline `{pipeline}` is hung: it has held its thread for over \
             {limit}",
            actor = plan.actor_id(actor.operator, actor.instance),
            pipeline = plan.name,
            limit = Span(plan.settings.hang_timeout)
        );
        tracing::error!(pipeline = plan.name, "{description}");
        Self {
            noticed: Instant::now(),
            description,
        }
    }

    /// The error with which the job is given up.
    fn error(&self, job: &Job) -> Error {
        Error::permanent(format!(
            "{description}; have its code return, move slow work to `parallel_map` or `unblock`, \
             or raise {setting}",
            description = self.description,
            setting = job.plan().how_to_set("hang_timeout")
        ))
    }
}

/// Ticks for ever. It must run on a thread that has no actors.
pub(crate) async fn run_watchdog() {
    loop {
        tokio::time::sleep(TICK).await;
        let threads = THREADS.lock().clone();
        for thread in threads {
            thread.tick();
        }
    }
}

fn hangs() -> Vec<Hang> {
    THREADS
        .lock()
        .iter()
        .filter_map(|thread| thread.hang())
        .collect()
}

/// Describes an actor of this process that is hung, if one is.
pub fn hung_actor() -> Option<String> {
    hangs().pop().map(|hang| hang.description)
}

/// As [`hung_actor`], but only for a hang that was noticed after `started`. A job avoids the
/// threads that were hung before it started.
pub(super) fn hang_since(started: Instant) -> Option<String> {
    hangs()
        .into_iter()
        .find(|hang| hang.noticed > started)
        .map(|hang| hang.description)
}
