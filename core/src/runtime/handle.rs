//! A running pipeline, as its owner sees it.

use std::{
    ops::Deref,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Wake},
    thread::{self, Thread},
};

use futures_util::future::BoxFuture;
use tokio::sync::{mpsc, oneshot, watch};

use super::{
    coordinator::JobCommand,
    supervisor::{Stage, supervise},
    thread_pool::Executor,
};
use crate::{
    base::{Clock, Error, ErrorKind, Result, catch_async},
    data::{DeadLetter, IngestQueue},
    distributed::Scheduler,
    graph::{Plan, check_name},
    job::Run,
    metrics::{Observation, State},
};

/// Watches and steers a running pipeline. Dropping it leaves the pipeline running.
///
/// Await it, or call [`wait`](Self::wait), for the pipeline's end.
#[derive(Clone)]
#[must_use = "without its handle, a pipeline's failure goes unseen"]
pub struct Handle {
    pub(crate) run: Arc<Run>,
    commands: mpsc::UnboundedSender<JobCommand>,
    outcome: watch::Receiver<Option<Result<Summary>>>,
}

/// How a run went. It dereferences to the last [`Observation`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summary {
    observation: Observation,
    /// The first 1,000 dead letters, unless
    /// [`Pipeline::dead_letters`](crate::Pipeline::dead_letters) took them.
    pub dead_letters: Vec<DeadLetter>,
    /// Whether the pipeline stopped because the reader of its output left.
    pub output_closed: bool,
}

impl Deref for Summary {
    type Target = Observation;

    fn deref(&self) -> &Observation {
        &self.observation
    }
}

impl Handle {
    /// With a fleet, this process leads the pipeline, and its actors are on the fleet's nodes.
    pub(crate) fn start(plan: Plan, scheduler: Option<Arc<dyn Scheduler>>) -> Result<Self> {
        let executor = Executor::shared()?;
        Self::start_with(plan, executor.clone(), executor.clock(), scheduler)
    }

    pub(crate) fn start_with(
        mut plan: Plan,
        executor: Executor,
        clock: Clock,
        scheduler: Option<Arc<dyn Scheduler>>,
    ) -> Result<Self> {
        plan.check_files()?;
        let factories = plan.take_factories();
        let is_leader = scheduler.is_some();
        let run = Arc::new(Run {
            is_leader,
            ..Run::new(plan, executor, clock)
        });
        let stage = scheduler.map_or(Stage::Here(factories), Stage::Fleet);
        let (commands, received) = mpsc::unbounded_channel();
        let (announce, outcome) = watch::channel(None);
        let handle = Self {
            run: run.clone(),
            commands,
            outcome,
        };
        handle.run.executor.on_thread(None, move || {
            tokio::task::spawn_local(async move {
                let ended = catch_async(supervise(run.clone(), stage, received))
                    .await
                    .flatten();
                run.plan
                    .settings
                    .ingest_queues
                    .values()
                    .for_each(IngestQueue::close);
                let output_closed = ended
                    .as_ref()
                    .is_err_and(|error| error.kind() == ErrorKind::OutputClosed);
                let ended = if output_closed {
                    Ok(State::Stopped)
                } else {
                    ended
                };
                run.status.lock().failure = ended.clone().err();
                run.set_state(*ended.as_ref().unwrap_or(&State::Failed));
                let dead_letters = run.status.lock().dead_letters.clone();
                announce.send_replace(Some(ended.map(|_| Summary {
                    observation: run.observe(),
                    dead_letters,
                    output_closed,
                })));
            });
        });
        Ok(handle)
    }

    /// The pipeline's counters and history as they are now.
    pub fn observe(&self) -> Observation {
        self.run.observe()
    }

    /// Asks the pipeline to stop, and returns at once.
    ///
    /// With a state folder it stops at a checkpoint, from which the next run goes on. Without one,
    /// the sources end where they are and all that was read is processed, which closes the open
    /// windows early.
    ///
    /// If that takes longer than [`Pipeline::stop_timeout`](crate::Pipeline::stop_timeout), the
    /// pipeline ends where it is. With a state folder the last checkpoint then stands. Without one,
    /// records are lost, so the outcome is an error.
    pub fn stop(&self) {
        self.run.set_state(State::Stopping);
        self.run.limit_stop(self.run.plan.settings.stop_timeout);
        let _ = self.commands.send(JobCommand::Stop);
    }

    /// Takes a checkpoint now and keeps it under `name` until it is deleted. This needs a state
    /// folder.
    pub fn savepoint(&self, name: &str) -> Pending<Result> {
        let (done, answer) = oneshot::channel();
        let asked = check_name("a savepoint's name", name).and_then(|()| {
            let needed = || Error::usage("a savepoint needs a state folder; set one");
            self.run
                .plan
                .settings
                .is_durable()
                .then_some(())
                .ok_or_else(needed)?;
            let _ = self.commands.send(JobCommand::Savepoint {
                name: name.to_owned(),
                done,
            });
            Ok(())
        });
        Pending(Box::pin(async {
            asked?;
            answer.await.map_err(|_| {
                Error::permanent("the pipeline ended before the savepoint was taken")
            })?
        }))
    }

    /// How the pipeline ended, or `None` while it runs.
    pub fn outcome(&self) -> Option<Result<Summary>> {
        self.outcome.borrow().clone()
    }

    /// Blocks this thread until the pipeline has ended.
    pub fn wait(self) -> Result<Summary> {
        self.into_future().wait()
    }
}

impl IntoFuture for Handle {
    type Output = Result<Summary>;
    type IntoFuture = Pending<Result<Summary>>;

    fn into_future(mut self) -> Self::IntoFuture {
        Pending(Box::pin(async move {
            let outcome = self
                .outcome
                .wait_for(Option::is_some)
                .await
                .ok()
                .and_then(|outcome| outcome.clone());
            outcome.unwrap_or_else(|| Err(Error::permanent("the pipeline's supervisor is gone")))
        }))
    }
}

/// An answer that is on its way. Await it in any runtime, or [`wait`](Self::wait) for it.
#[must_use = "await it or call `wait` to learn the result"]
pub struct Pending<T>(BoxFuture<'static, T>);

impl<T> Pending<T> {
    /// Blocks this thread until the answer has come.
    pub fn wait(mut self) -> T {
        struct Unpark(Thread);
        impl Wake for Unpark {
            fn wake(self: Arc<Self>) {
                self.0.unpark();
            }
        }
        let waker = Arc::new(Unpark(thread::current())).into();
        // Inside a tokio task, the task's budget would run out and defer the wake to a runtime that
        // is blocked.
        let mut answer = std::pin::pin!(tokio::task::coop::unconstrained(self.0.as_mut()));
        loop {
            match answer.as_mut().poll(&mut Context::from_waker(&waker)) {
                Poll::Ready(answer) => return answer,
                Poll::Pending => thread::park(),
            }
        }
    }
}

impl<T> Future for Pending<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        self.0.as_mut().poll(cx)
    }
}
