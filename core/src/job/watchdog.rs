//! Notices an actor that holds its thread and does not let go, such as one whose closure never
//! returns.
//!
//! Nothing can take a thread back, and all actors on it stand still. So the hang is made known: in
//! the log, in the status of the pipelines that it holds up, and to the health check and the
//! cluster's lease, which have the process replaced. New deployments keep off the thread.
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

const TICK: Duration = Duration::from_millis(250);

/// In one process, a pipeline is given up after so many times its `hang_timeout`, because a slow
/// closure may still return.
const GIVE_UP_FACTOR: u32 = 20;

/// Who an actor is.
pub(crate) struct ActorName {
    job: Weak<Job>,
    operator: usize,
    instance: usize,
}

/// What one worker thread is doing.
#[derive(Default)]
pub(crate) struct ThreadActivity(Mutex<Option<RunningActor>>);

struct RunningActor {
    actor: Arc<ActorName>,
    ticks: u32,
    hang: Option<Hang>,
}

#[derive(Clone)]
struct Hang {
    noticed: Instant,
    description: String,
}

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

    /// Runs a future of this actor under the watchdog's eye.
    pub(crate) async fn watched<F: Future>(self: Arc<Self>, future: F) -> F::Output {
        let mut future = pin!(future);
        let Some(thread) = THIS_THREAD.with(|own| own.get().cloned()) else {
            return future.await;
        };
        poll_fn(|task| {
            *thread.0.lock() = Some(RunningActor {
                actor: self.clone(),
                ticks: 0,
                hang: None,
            });
            let polled = future.as_mut().poll(task);
            *thread.0.lock() = None;
            polled
        })
        .await
    }
}

impl ThreadActivity {
    /// Has the calling thread watched.
    pub(crate) fn watch_this_thread(self: Arc<Self>) {
        THREADS.lock().push(self.clone());
        THIS_THREAD.with(|own| _ = own.set(self));
    }

    fn hang(&self) -> Option<Hang> {
        self.0.lock().as_ref()?.hang.clone()
    }

    pub(crate) fn is_hung(&self) -> bool {
        self.hang().is_some()
    }

    fn tick(&self) {
        let mut running = self.0.lock();
        let Some(running) = &mut *running else {
            return;
        };
        let Some(job) = running.actor.job.upgrade() else {
            return;
        };
        // The actor had only just begun at its first tick.
        let held = TICK * running.ticks;
        running.ticks = running.ticks.saturating_add(1);
        let settings = &job.plan().settings;
        if held < settings.hang_timeout.max(TICK) {
            return;
        }
        let hang = running.hang.get_or_insert_with(|| {
            let description = format!(
                "actor `{actor}` of pipeline `{pipeline}` is hung: it has held its thread for \
                 over {limit}",
                actor = job
                    .plan()
                    .actor_id(running.actor.operator, running.actor.instance),
                pipeline = job.plan().name,
                limit = Span(settings.hang_timeout)
            );
            tracing::error!(pipeline = job.plan().name, "{description}");
            Hang {
                noticed: Instant::now(),
                description,
            }
        });
        // This node is about to lose its lease, and a failover would hang the next one on the same
        // record.
        let gives_up =
            settings.clustered || held >= settings.hang_timeout.saturating_mul(GIVE_UP_FACTOR);
        if gives_up && !job.status.is_given_up_as_hung() {
            job.status.give_up_as_hung(Error::permanent(format!(
                "{description}; have its code return, move slow work to `parallel_map` or \
                 `unblock`, or raise {setting}",
                description = hang.description,
                setting = job.plan().how_to_set("hang_timeout")
            )));
        }
    }
}

/// Runs on a thread that has no actors.
pub(crate) async fn run_watchdog() {
    loop {
        tokio::time::sleep(TICK).await;
        let threads = THREADS.lock().clone();
        for thread in threads.iter() {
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

/// As [`hung_actor`], for a pipeline that started then. It has kept off the threads that were hung
/// before.
pub(super) fn hang_since(started: Instant) -> Option<String> {
    hangs()
        .into_iter()
        .find(|hang| hang.noticed > started)
        .map(|hang| hang.description)
}
