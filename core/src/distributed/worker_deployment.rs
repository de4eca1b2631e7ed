//! One node's part in one deployment. It runs that node's actors, and relays between them and the
//! other nodes.
//!
//! # Invariants
//!
//! - The leader is told that an actor has answered a barrier only after that actor's pre-commit
//!   actions have succeeded, and its files and any large state are in the store.

use std::{collections::HashMap, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use serde::Serialize;
use tokio::{sync::mpsc::UnboundedReceiver, time::MissedTickBehavior};

use super::{
    mesh::Mesh,
    metrics_delta::LastReported,
    network::WorkerNetwork,
    protocol::{Assignment, RemoteCall, WorkerMessage, encoded, malformed},
    remote_channel::RemoteReceiver,
    scheduler::Connection,
    worker::WorkerAssignment,
};
use crate::{
    base::{
        Error, Result,
        log::{self, LogBuffer},
        unblock,
    },
    channel::ChannelId,
    graph::ExecutablePlan,
    job::Job,
    metrics::State,
    operator::{OperatorCoordinatorState, SourceProgress},
    plan::Plan,
    runtime::{
        ChannelEnd, ControlMessage, Deployment, DeploymentEnvironment, JobGateway, LocalDeployment,
        LocalGateway, Recipients, TaskEvent, TaskReport, default_executor,
    },
    state::{CheckpointStore, ClusterStateBackend, Fence, run_pre_commit_actions},
};

/// The leader samples its counters once a second, and so always sees four reports between samples.
const METRICS_INTERVAL: Duration = Duration::from_millis(250);

fn unknown_subject() -> Error {
    malformed("it names a channel, operator or worker that this node does not have")
}

/// The encoded answer to a call, once it is there.
type PendingAnswer = LocalBoxFuture<'static, Vec<u8>>;

fn encode_answer<A: Serialize>(answer: impl Future<Output = Result<A>> + 'static) -> PendingAnswer {
    Box::pin(answer.map(|answer| encoded(&answer)))
}

pub(super) struct WorkerDeployment {
    /// This worker's number.
    worker: usize,
    job: Arc<Job>,
    mesh: Arc<Mesh>,
    leader: Arc<dyn Connection>,
    store: Arc<CheckpointStore>,
    deployment: LocalDeployment,
    gateway: Arc<dyn JobGateway>,
    /// The ends of the channels that come from other workers.
    receivers: HashMap<ChannelId, RemoteReceiver>,
    last_reported: LastReported,
    /// What the actors have logged, until it is sent to the leader.
    log: Arc<LogBuffer>,
    /// How many actors this worker has started.
    actors: usize,
    /// The actors' answers to the barrier under way, until all have answered.
    acks: Vec<TaskReport>,
    /// Answers to calls, and uploads. Each gives the reports that may go on once it is done.
    pending_tasks: FuturesUnordered<LocalBoxFuture<'static, Result<Vec<TaskReport>>>>,
}

impl WorkerDeployment {
    /// Loads this worker's state, starts its actors, and serves them until the inbox closes.
    pub(super) async fn run(
        executable: ExecutablePlan,
        assignment: Assignment,
        node: WorkerAssignment,
    ) -> Result {
        let ExecutablePlan {
            mut plan,
            factories,
        } = executable;
        let WorkerAssignment {
            worker,
            connections,
            leader,
            mut inbox,
            storage,
        } = node;
        let options = assignment.recovery_options;
        let mesh = Mesh::new(
            Some(worker),
            assignment.names,
            assignment.placement,
            connections,
        );
        let store = CheckpointStore::join(&storage, &plan.name, assignment.pointer);

        let is_local = |operator, instance| mesh.is_local(operator, instance);
        let checkpoint = tokio::select! {
            biased;
            loaded = store.load(&plan, &options, is_local) => loaded?,
            () = async { while inbox.recv().await.is_some() {} } => return Ok(()),
        };

        let executor = default_executor()?;
        plan.settings.retry_at_start = assignment.retries_connectors;
        let job = Job::new(plan, executor.clock(), Fence::of(&store));
        for (tracker, records) in job.poison_trackers.iter().zip(assignment.poison_records) {
            tracker.import(records);
        }

        let log = log::open_relay(&job.plan().name);
        let environment = DeploymentEnvironment {
            job: job.clone(),
            executor,
            factories,
            backend: Some(Arc::new(ClusterStateBackend::new(store.clone()))),
            network: Arc::new(WorkerNetwork {
                mesh: mesh.clone(),
                partition_ids: job.info.partition_ids.clone(),
            }),
        };
        let mut deployment = LocalDeployment::spawn(&environment, checkpoint.as_ref(), &options);
        // From here on only the actors hold the users' closures and the restored state.
        drop(environment);
        drop(checkpoint);

        let gateway = Arc::new(LocalGateway::new(job.clone()));
        gateway.attach(&deployment);
        let mut this = Self {
            receivers: remote_receivers(&job, &mesh, std::mem::take(&mut deployment.inbound)),
            actors: deployment.alive,
            last_reported: LastReported::default(),
            log,
            acks: Vec::new(),
            pending_tasks: FuturesUnordered::new(),
            worker,
            job,
            mesh,
            leader,
            store,
            deployment,
            gateway,
        };
        WorkerMessage::Ready.send(&*this.leader);
        let outcome = this.serve(&mut inbox).await;
        this.shut_down().await;
        outcome
    }

    /// Handles the actors' reports and the other nodes' messages, until the inbox closes.
    async fn serve(&mut self, inbox: &mut UnboundedReceiver<Bytes>) -> Result {
        let mut ticks = tokio::time::interval(METRICS_INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let job = self.job.clone();
        loop {
            tokio::select! {
                biased;
                hang = job.status.wait_for_hang() => return Err(hang),
                _ = ticks.tick() => self.send_metrics(),
                Some(reports) = self.pending_tasks.next() => self.send_reports(reports?),
                Some(report) = self.deployment.recv() => self.handle_report(report),
                bytes = inbox.recv() => match bytes {
                    Some(bytes) => self.handle_message(&bytes)?,
                    None => return Ok(()),
                },
            }
        }
    }

    async fn shut_down(&mut self) {
        self.store.end_deployment();
        // A hung actor would never be gone.
        if !self.job.status.is_given_up_as_hung() {
            self.deployment.abort().await;
        }
        self.mesh.close();
        self.job.plan().close_ingest_queues();
    }

    fn send_metrics(&mut self) {
        let delta = self.last_reported.take_delta(&self.job, &self.mesh);
        WorkerMessage::Metrics(delta).send(&*self.leader);
        self.send_log();
    }

    fn send_log(&self) {
        let mut lines = Vec::from(self.log.take());
        if lines.is_empty() {
            return;
        }
        for line in &mut lines {
            line.node = self.mesh.names.get(self.worker).cloned();
        }
        WorkerMessage::Log(lines).send(&*self.leader);
    }

    fn send_reports(&mut self, reports: Vec<TaskReport>) {
        // The leader's counters must not be behind a checkpoint, a failure or the end.
        let needs_metrics = |report: &TaskReport| {
            matches!(report.event, TaskEvent::Saved(_) | TaskEvent::Failed(_))
                || self.deployment.alive == 0
        };
        if reports.iter().any(needs_metrics) {
            self.send_metrics();
        }
        for report in reports {
            WorkerMessage::Report(report).send(&*self.leader);
        }
    }

    fn handle_report(&mut self, mut report: TaskReport) {
        match &mut report.event {
            TaskEvent::Saved(_) => return self.collect_ack(report),
            TaskEvent::Failed(failure) => {
                suggest_pin(self.job.plan(), report.operator, &mut failure.error)
            }
            _ => {}
        }
        self.send_reports(vec![report]);
    }

    /// Once all local actors have answered the barrier, begins to store their state.
    fn collect_ack(&mut self, ack: TaskReport) {
        self.acks.push(ack);
        if self.acks.len() == self.actors {
            let acks = std::mem::take(&mut self.acks);
            let upload = upload_state(self.store.clone(), self.worker, acks);
            self.pending_tasks.push(Box::pin(upload));
        }
    }

    fn receiver(&self, id: ChannelId) -> Result<&RemoteReceiver> {
        self.receivers.get(&id).ok_or_else(unknown_subject)
    }

    fn source_progress(&self, source: usize) -> Result<&SourceProgress> {
        let progress = self.deployment.source_progress.get(source);
        progress
            .and_then(Option::as_ref)
            .ok_or_else(unknown_subject)
    }

    fn coordinator_state(&self, operator: usize) -> Result<&Arc<OperatorCoordinatorState>> {
        self.deployment
            .coordinator_states
            .get(operator)
            .ok_or_else(unknown_subject)
    }

    fn handle_message(&mut self, bytes: &Bytes) -> Result {
        let (message, rest) = WorkerMessage::read(bytes)?;
        match message {
            WorkerMessage::Channel(id, payload) => {
                let partition_ids = self.job.info.partition_ids.clone();
                self.receiver(id)?.deliver(payload, rest, partition_ids);
            }
            WorkerMessage::Fragment(id) => self.receiver(id)?.add_fragment(&rest),
            WorkerMessage::Credit(id) => {
                let channel = self.job.metrics.channel(id).ok_or_else(unknown_subject)?;
                channel.give_remote_credit();
            }
            WorkerMessage::Control {
                control,
                recipients,
                isolating,
            } => self.handle_control(control, recipients, &isolating),
            WorkerMessage::Progress { source, progress } => {
                self.source_progress(source)?.receive_remote(progress)
            }
            WorkerMessage::LogLevel(change) => log::adopt_level(change),
            WorkerMessage::Reply { id, result } => self.mesh.receive_reply(id, result),
            WorkerMessage::Call { from, id, call } => self.handle_call(from, id, call)?,
            _ => return Err(malformed("it is not for a worker")),
        }
        Ok(())
    }

    /// `isolating` lists the operators that must still take one record at a time.
    fn handle_control(
        &mut self,
        control: ControlMessage,
        recipients: Recipients,
        isolating: &[usize],
    ) {
        match control {
            ControlMessage::Go => self.job.status.set_state(State::Running),
            ControlMessage::Checkpoint(barrier) => self.store.begin_checkpoint(barrier.id),
            _ => {}
        }
        for (operator, tracker) in self.job.poison_trackers.iter().enumerate() {
            if !isolating.contains(&operator) {
                tracker.import(None);
            }
        }
        self.deployment.broadcast(control, recipients);
    }

    /// `from` is the calling worker, or `None` for the leader.
    fn handle_call(&mut self, from: Option<usize>, id: u64, call: RemoteCall) -> Result {
        let caller = match from {
            Some(worker) => self.mesh.connections.get(worker),
            None => Some(&self.leader),
        };
        let caller = caller.ok_or_else(unknown_subject)?.clone();
        let answer = self.answer(call)?;
        self.pending_tasks.push(Box::pin(async move {
            let result = answer.await.into();
            WorkerMessage::Reply { id, result }.send(&*caller);
            Ok(Vec::new())
        }));
        Ok(())
    }

    /// The calls between actors take effect before this returns, and so in the order in which they
    /// came.
    fn answer(&self, call: RemoteCall) -> Result<PendingAnswer> {
        let gateway = self.gateway.clone();
        Ok(match call {
            RemoteCall::Watermarks {
                source,
                sequence,
                newest,
            } => {
                let watermarks = self.source_progress(source)?.watermarks(sequence, newest);
                encode_answer(watermarks.map(Ok))
            }
            RemoteCall::Validate { operator, report } => {
                let has_passed = self.coordinator_state(operator)?.validate(report);
                encode_answer(async { has_passed })
            }
            RemoteCall::Agree { operator, proposal } => {
                let agreed = self.coordinator_state(operator)?.agree(proposal);
                encode_answer(async { Ok(agreed) })
            }
            RemoteCall::State { operator, key } => {
                encode_answer(async move { gateway.state(&operator, &key).await })
            }
            RemoteCall::Resend(resend) => {
                encode_answer(async move { gateway.resend(resend).await })
            }
            RemoteCall::Post { source, bytes, id } => {
                encode_answer(async move { gateway.post(&source, bytes, id).await })
            }
            RemoteCall::Tap(request) => {
                encode_answer(async move { Ok(gateway.tap(request).await) })
            }
            RemoteCall::Keys { operator, query } => {
                encode_answer(async move { gateway.keys(&operator, query).await })
            }
        })
    }
}

/// Makes a receiver for each channel that comes from another worker.
fn remote_receivers(
    job: &Job,
    mesh: &Arc<Mesh>,
    inbound: Vec<(ChannelId, ChannelEnd)>,
) -> HashMap<ChannelId, RemoteReceiver> {
    let mut receivers = HashMap::new();
    for (id, end) in inbound {
        let edge = &job.plan().edges[id.edge];
        let sender = job.metrics.channels[id.edge][id.index].sender;
        if let Some(peer) = mesh.peer_of(edge.from, sender) {
            let receiver = RemoteReceiver::new(id, peer, end.mailbox, end.slot, edge.decoder);
            receivers.insert(id, receiver);
        }
    }
    receivers
}

/// A file that an operator misses here may be on another node. If the operator is not pinned, this
/// adds that remedy. It is done on the worker, because an error's cause does not cross the network.
fn suggest_pin(plan: &Plan, operator: usize, error: &mut Error) {
    let id = &plan.operators[operator].id;
    let is_pinned = plan.settings.pins.contains_key(id);
    if error.is_missing_file() && !error.is_state_mismatch() && !is_pinned {
        let message = format!(
            "{error}, and if it is only on some nodes, pin the operator to those with \
             `pin = [\"{id}=LABEL\"]`"
        );
        *error = Error::new(error.kind(), message);
    }
}

/// Runs the pre-commit actions of a worker's actors and stores their state. Returns their answers
/// to the barrier, in which a reference stands for the state that was stored.
async fn upload_state(
    store: Arc<CheckpointStore>,
    worker: usize,
    mut acks: Vec<TaskReport>,
) -> Result<Vec<TaskReport>> {
    acks.sort_by_key(|report| (report.operator, report.instance));
    let mut actions = Vec::new();
    let mut files = Vec::new();
    let mut contents = Vec::new();
    for report in &mut acks {
        if let TaskEvent::Saved(ack) = &mut report.event {
            actions.append(&mut ack.pre_commit_actions);
            files.extend_from_slice(&ack.state.files);
            contents.push(&mut ack.state.content);
        }
    }

    unblock(|| run_pre_commit_actions(actions)).await?;
    store.upload_files(files).await?;
    store.upload(worker, contents).await?;
    Ok(acks)
}
