//! One simulated process: a real node, and a small server that leads the one pipeline.
//!
//! All of a process's tasks are in one [`LocalSet`]. To freeze the process is not to poll that, and
//! to kill the process is to drop it.

use std::{cell::RefCell, pin::Pin, sync::Arc, task::Context, time::Duration};

use bytes::Bytes;
use tejo_core::{
    Error, Handle, State,
    cluster::{BuildPipeline, CheckpointStore, Cluster, LeaderTerm},
    engine::GraphBuilder,
};
use tokio::{
    sync::oneshot,
    task::{JoinHandle, LocalSet},
    time::timeout,
};

use super::{
    environment::Environment,
    etcd::SimulatedEtcd,
    job::{Job, PIPELINE_NAME},
    network::SimulatedNetwork,
    objects::SimulatedStore,
};
use crate::{membership::NodeConfig, node::NodeHandle, threads::Spawner};

const LEASE_TTL: Duration = Duration::from_secs(5);

/// How long a terminated process tries to hand over its work before it leaves.
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(20);

pub(super) struct Process {
    tasks: LocalSet,
    server: JoinHandle<()>,
    /// Dropping this asks the server to stop.
    stop_signal: Option<oneshot::Sender<()>>,
}

impl Process {
    pub(super) fn start(environment: Environment, job: Job) -> Self {
        let index = environment.node;
        let config = NodeConfig {
            name: format!("n{index}"),
            address: index.to_string(),
            labels: Vec::new(),
            cores: 1,
            lease_ttl: LEASE_TTL,
        };
        let (spawner, task_queue) = Spawner::new();
        let node = NodeHandle::new(
            config,
            Arc::new(SimulatedEtcd(environment.clone())),
            Arc::new(SimulatedStore(environment.clone())),
            Arc::new(SimulatedNetwork::listen(environment.clone())),
            spawner,
        );
        let server = Server {
            node,
            environment,
            job,
            running: RefCell::new(None),
        };

        let (stop_signal, stop_requested) = oneshot::channel();
        let tasks = LocalSet::new();
        tasks.spawn_local(task_queue.run());
        let server = tasks.spawn_local(server.run(stop_requested));
        Self {
            tasks,
            server,
            stop_signal: Some(stop_signal),
        }
    }

    /// Runs the tasks that are ready.
    pub(super) fn poll(&mut self, context: &mut Context<'_>) {
        let _ = Pin::new(&mut self.tasks).poll(context);
    }

    /// Asks the process to hand over its work and exit, as SIGTERM does.
    pub(super) fn terminate(&mut self) {
        self.stop_signal = None;
    }

    pub(super) fn has_exited(&self) -> bool {
        self.server.is_finished()
    }

    /// Cleans up after the process has exited, and passes on its server's panic if it had one.
    pub(super) async fn reap(self) {
        if let Err(failure) = self.server.await {
            std::panic::resume_unwind(failure.into_panic());
        }
    }
}

struct Server {
    node: NodeHandle,
    environment: Environment,
    job: Job,
    /// The pipeline that this node started in its latest term.
    running: RefCell<Option<Handle>>,
}

impl Server {
    async fn run(self, stop_requested: oneshot::Receiver<()>) {
        let job = self.job;
        let environment = self.environment.clone();
        let build: BuildPipeline = Arc::new(move |_| Ok(job.pipeline(&environment)));
        while self.node.join(build.clone()).await.is_err() {}

        let lead_every_term = async {
            loop {
                let term = self.node.next_term().await;
                self.lead(&*term).await;
            }
        };
        tokio::select! {
            biased;
            _ = stop_requested => {}
            () = lead_every_term => {}
        }

        let _ = timeout(HANDOVER_TIMEOUT, self.hand_over()).await;
        self.node.leave().await;
    }

    /// Runs the pipeline until it finishes or the term ends.
    async fn lead(&self, term: &dyn LeaderTerm) {
        let pipeline = self.job.pipeline(&self.environment);
        self.environment.log("leads");
        GraphBuilder::of(&pipeline).retry_at_start();
        let handle = term.scheduler(Bytes::new()).start(pipeline).unwrap();
        self.running.replace(Some(handle.clone()));

        match handle.await {
            Ok(summary) if summary.state == State::Finished => self.record_finish(term).await,
            Ok(_) => {}
            Err(error) => assert!(is_end_of_term(&error), "the pipeline failed: {error}"),
        }
    }

    async fn record_finish(&self, term: &dyn LeaderTerm) {
        let checkpoints = CheckpointStore::of(&term.storage(), PIPELINE_NAME);
        let found = checkpoints.dead_letters_before(u64::MAX).await;

        let mut world = self.environment.world.lock();
        if let Ok((letters, _)) = found {
            let records = letters.into_iter().map(|(_, letter)| letter.record);
            world.dead_letters = Some(records.collect());
        }
        world.has_finished = true;
    }

    async fn hand_over(&self) {
        if let Some(handle) = self.running.take() {
            handle.stop();
            let _ = handle.await;
        }
        self.node.drain().await;
    }
}

/// Whether an error is the only one that may end the pipeline. Its kind is that of any permanent
/// failure, so only its text tells it from those that the test must not overlook.
fn is_end_of_term(error: &Error) -> bool {
    error.to_string().contains("no longer leads")
}
