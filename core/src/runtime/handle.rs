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
    coordinator_state::{JobCommand, SavepointRequest},
    gateway::JobGateway,
    supervisor::supervise,
    target::{ExecutionTarget, LocalTarget},
    thread_pool::default_executor,
};
use crate::{
    base::{Error, ErrorKind, Executor, Result, catch_async, check_name, log::LogOrigin},
    data::DeadLetter,
    graph::{ExecutablePlan, Pipeline},
    job::Job,
    metrics::{Observation, State},
    plan::Plan,
    state::Fence,
};

/// Watches and steers a running pipeline. Dropping it leaves the pipeline running.
///
/// Await it, or call [`wait`](Self::wait), for the pipeline's end.
#[derive(Clone)]
#[must_use = "without its handle, a pipeline's failure goes unseen"]
pub struct Handle {
    pub(crate) job: Arc<Job>,
    pub(crate) gateway: Arc<dyn JobGateway>,
    commands: mpsc::UnboundedSender<JobCommand>,
    outcome: watch::Receiver<Option<Result<Summary>>>,
}

/// How a run went. It dereferences to the last [`Observation`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summary {
    observation: Observation,
    /// The first 1,000 dead letters, unless [`Pipeline::dead_letters`] took them.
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

impl Pipeline {
    /// Starts the pipeline on Tejo's own threads and returns at once. It may be called inside an
    /// async runtime.
    pub fn start(self) -> Result<Handle> {
        let executable = self.into_plan()?;
        Handle::start_local(executable, default_executor()?)
    }

    /// Runs the pipeline until its input ends, blocking this thread.
    pub fn run(self) -> Result<Summary> {
        self.start()?.wait()
    }
}

/// Puts the supervisor's outcome in the job's status, and sums the job up.
fn conclude(job: &Job, gateway: &dyn JobGateway, outcome: Result<State>) -> Result<Summary> {
    job.plan().close_ingest_queues();
    let output_closed = outcome
        .as_ref()
        .is_err_and(|error| error.kind() == ErrorKind::OutputClosed);
    let state = match outcome {
        Ok(state) => state,
        Err(_) if output_closed => State::Stopped,
        Err(error) => {
            job.status.lock().failure = Some(error.clone());
            job.status.set_state(State::Failed);
            return Err(error);
        }
    };
    job.status.set_state(state);

    let dead_letters = job.status.lock().dead_letters.clone();
    Ok(Summary {
        observation: job.observe(|operator, instance| gateway.node_of(operator, instance)),
        dead_letters,
        output_closed,
    })
}

impl Handle {
    /// Starts a job whose actors all run in this process.
    pub(crate) fn start_local(
        executable: ExecutablePlan,
        executor: Arc<dyn Executor>,
    ) -> Result<Self> {
        let ExecutablePlan { plan, factories } = executable;
        Self::start(plan, &*executor, |job| {
            LocalTarget::new(job, executor.clone(), factories)
        })
    }

    /// Starts a job's supervisor, which deploys to the target that `make_target` makes.
    pub(crate) fn start<T: ExecutionTarget + 'static>(
        plan: Plan,
        executor: &dyn Executor,
        make_target: impl FnOnce(Arc<Job>) -> T,
    ) -> Result<Self> {
        plan.check_files()?;
        let job = Job::new(plan, executor.clock(), Fence::default());
        let target = Box::new(make_target(job.clone()));
        let gateway = target.gateway();

        let (commands, received_commands) = mpsc::unbounded_channel();
        let (announce, outcome) = watch::channel(None);
        let handle = Self {
            job: job.clone(),
            gateway: gateway.clone(),
            commands,
            outcome,
        };

        executor.start_supervisor(Box::new(move || {
            tokio::task::spawn_local(async move {
                let supervisor = supervise(job.clone(), target, received_commands);
                let origin = LogOrigin {
                    pipeline: job.plan().name.clone(),
                    actor: None,
                };
                let outcome = origin.around(catch_async(supervisor)).await.flatten();
                announce.send_replace(Some(conclude(&job, &*gateway, outcome)));
            });
        }));
        Ok(handle)
    }

    /// The pipeline's counters and history as they are now.
    pub fn observe(&self) -> Observation {
        self.job
            .observe(|operator, instance| self.gateway.node_of(operator, instance))
    }

    /// Asks the pipeline to stop, and returns at once.
    ///
    /// With a state folder it stops at a checkpoint, from which the next run goes on. Without one,
    /// the sources end where they are and all that was read is processed, which closes the open
    /// windows early.
    ///
    /// If that takes longer than [`Pipeline::stop_timeout`], the pipeline ends where it is. With a
    /// state folder the last checkpoint then stands. Without one, records are lost, so the outcome
    /// is an error.
    pub fn stop(&self) {
        let timeout = self.job.plan().settings.stop_timeout;
        self.job.status.set_state(State::Stopping);
        self.job.status.limit_stop(timeout);
        let _ = self.commands.send(JobCommand::Stop);
    }

    /// Takes a checkpoint now and keeps it under `name` until it is deleted. This needs a state
    /// folder.
    pub fn savepoint(&self, name: &str) -> Pending<Result> {
        let requested = self.request_savepoint(name);
        Pending(Box::pin(async {
            let ended = |_| Error::permanent("the pipeline ended before the savepoint was taken");
            requested?.await.map_err(ended)?
        }))
    }

    /// Asks the coordinator for a savepoint, and returns where its answer will come.
    fn request_savepoint(&self, name: &str) -> Result<oneshot::Receiver<Result>> {
        check_name("a savepoint's name", name)?;
        if !self.job.plan().settings.is_durable() {
            return Err(Error::usage("a savepoint needs a state folder; set one"));
        }

        let (done, answer) = oneshot::channel();
        let request = SavepointRequest {
            name: Some(name.to_owned()),
            done,
        };
        let _ = self.commands.send(JobCommand::Savepoint(request));
        Ok(answer)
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

/// Has a pipeline with a state folder take a checkpoint now. It returns when that is published, or
/// when the pipeline has ended.
pub async fn checkpoint_now(handle: &Handle) {
    let (done, answer) = oneshot::channel();
    let request = SavepointRequest { name: None, done };
    let _ = handle.commands.send(JobCommand::Savepoint(request));
    let _ = answer.await;
}

impl IntoFuture for Handle {
    type Output = Result<Summary>;
    type IntoFuture = Pending<Result<Summary>>;

    fn into_future(mut self) -> Self::IntoFuture {
        Pending(Box::pin(async move {
            let ended = self.outcome.wait_for(Option::is_some).await;
            let outcome = ended.ok().and_then(|outcome| outcome.clone());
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
