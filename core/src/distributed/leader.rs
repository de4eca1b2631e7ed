//! A job's deployments on a cluster, as its leader sees them.

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::mpsc::UnboundedReceiver;

use super::{
    gateway::LeaderGateway,
    mesh::Mesh,
    protocol::{Assignment, WorkerMessage, malformed},
    resources::{ResourceRequest, graph_signature},
    scheduler::{Allocation, ClusterEvent, Release, Scheduler},
};
use crate::{
    base::{
        Error, Result,
        log::{self, LevelChange},
    },
    graph::Pipeline,
    job::{Job, PoisonTracker},
    metrics::Totals,
    runtime::{
        ControlMessage, Deployment, ExecutionTarget, Handle, JobGateway, Recipients, TaskEvent,
        TaskReport, default_executor,
    },
    state::{Checkpoint, CheckpointStore, ClusterStateBackend, RecoveryOptions, StateBackend},
};

impl dyn Scheduler {
    /// Starts a pipeline that this node leads.
    pub fn start(self: Arc<Self>, pipeline: Pipeline) -> Result<Handle> {
        // The leader makes no operators, because each worker builds the pipeline anew.
        let plan = pipeline.into_plan()?.plan;
        Handle::start(plan, &*default_executor()?, |job| {
            ClusterTarget::new(job, self)
        })
    }
}

/// Runs a job's actors on the workers that a scheduler finds, with their state in the cluster's
/// store.
struct ClusterTarget {
    job: Arc<Job>,
    scheduler: Arc<dyn Scheduler>,
    request: ResourceRequest,
    gateway: Arc<LeaderGateway>,
    /// The store of the deployment that was prepared last. Each deployment has its own, for its own
    /// epoch.
    store: Option<Arc<CheckpointStore>>,
}

impl ClusterTarget {
    fn new(job: Arc<Job>, scheduler: Arc<dyn Scheduler>) -> Self {
        Self {
            request: ResourceRequest::of(job.plan()),
            gateway: Arc::new(LeaderGateway::new(job.info.plan.clone())),
            store: None,
            job,
            scheduler,
        }
    }
}

#[async_trait(?Send)]
impl ExecutionTarget for ClusterTarget {
    fn gateway(&self) -> Arc<dyn JobGateway> {
        self.gateway.clone()
    }

    fn can_fail_over(&self) -> bool {
        true
    }

    fn prepare(&mut self) -> Result<Option<Arc<dyn StateBackend>>> {
        self.scheduler.check(&self.request)?;
        let store = CheckpointStore::of(&self.scheduler.storage(), &self.job.plan().name);
        self.store = Some(store.clone());
        Ok(Some(Arc::new(ClusterStateBackend::new(store))))
    }

    fn deploy(
        &mut self,
        _: Option<Checkpoint>,
        options: &RecoveryOptions,
    ) -> Result<Box<dyn Deployment>> {
        let store = self.store.take().expect("`prepare` comes first");
        let allocation = self.scheduler.allocate(&self.request)?;
        let job = &self.job;
        let placement_of = |chain: &usize| allocation.placement[*chain].clone();
        let assignment = Assignment {
            graph: graph_signature(job.plan()),
            names: allocation.names.clone(),
            placement: self.request.chain_of.iter().map(placement_of).collect(),
            pointer: store.pointer(),
            recovery_options: options.clone(),
            poison_records: job
                .poison_trackers
                .iter()
                .map(PoisonTracker::export)
                .collect(),
            retries_connectors: job.retries_connectors(),
        };

        let deployment = DistributedDeployment::start(job.clone(), allocation, assignment);
        self.gateway.attach(deployment.mesh.clone());
        Ok(Box::new(deployment))
    }
}

/// One deployment across workers. Dropping it releases them.
struct DistributedDeployment {
    job: Arc<Job>,
    mesh: Arc<Mesh>,
    events: UnboundedReceiver<ClusterEvent>,
    /// It is taken when the deployment is dropped.
    release: Option<Release>,
    /// A worker that cannot run this job, and why.
    faulty_worker: Option<(usize, String)>,
    /// How many workers cannot take messages yet.
    unready_workers: usize,
    /// Control messages wait here until all workers are ready, because an actor that has one may
    /// send to any of them.
    held: Vec<WorkerMessage>,
    /// How many actors have not exited yet.
    alive: usize,
    /// The change of the log level that the workers were last told of.
    sent_log_level: Option<LevelChange>,
}

impl DistributedDeployment {
    /// Sends the assignment to each worker.
    fn start(job: Arc<Job>, allocation: Allocation, assignment: Assignment) -> Self {
        let placement = assignment.placement.clone();
        let mesh = Mesh::new(None, allocation.names, placement, allocation.connections);
        let message = WorkerMessage::Assign(Box::new(assignment));
        for connection in &mesh.connections {
            message.send(&**connection);
        }
        Self {
            job,
            events: allocation.events,
            release: Some(allocation.release),
            faulty_worker: None,
            unready_workers: mesh.connections.len(),
            held: Vec::new(),
            sent_log_level: None,
            alive: mesh.placement.iter().map(Vec::len).sum(),
            mesh,
        }
    }

    fn send_held(&mut self) {
        if self.unready_workers > 0 {
            return;
        }
        for message in self.held.drain(..) {
            for connection in &self.mesh.connections {
                message.send(&**connection);
            }
        }
    }

    /// Tells the workers if the log level has been set since they were last told.
    fn pass_on_log_level(&mut self) {
        if let Some(change) = log::latest_level_change()
            && self.sent_log_level.replace(change) != Some(change)
        {
            self.held.push(WorkerMessage::LogLevel(change));
            self.send_held();
        }
    }

    /// Handles a worker's message, and returns it if it is a report for the coordinator.
    fn handle_message(&mut self, message: WorkerMessage) -> Result<Option<TaskReport>> {
        match message {
            WorkerMessage::Ready => {
                self.unready_workers = self.unready_workers.saturating_sub(1);
                self.send_held();
            }
            WorkerMessage::Refused {
                worker,
                error,
                is_node_fault,
            } => {
                return Err(self.handle_refusal(worker, error, is_node_fault));
            }
            WorkerMessage::Metrics(delta) => delta.add_to(&self.job),
            WorkerMessage::Log(lines) => {
                for line in lines {
                    log::append(&self.job.plan().name, line);
                }
            }
            WorkerMessage::Reply { id, result } => self.mesh.receive_reply(id, result),
            WorkerMessage::Report(report) if self.has_actor(report.operator, report.instance) => {
                return Ok(Some(self.handle_report(report)));
            }
            _ => return Err(malformed("it is not for a leader")),
        }
        Ok(None)
    }

    /// Returns the error that ends the deployment. If the fault is the node's, that is an
    /// interruption, so that the job goes on without the node.
    fn handle_refusal(&mut self, worker: usize, error: Error, is_node_fault: bool) -> Error {
        let node = self.mesh.names.get(worker).map_or("", String::as_str);
        let error = error.at(format_args!("node `{node}`"));
        if !is_node_fault {
            return error;
        }
        self.faulty_worker = Some((worker, error.to_string()));
        Error::interrupted(error)
    }

    fn has_actor(&self, operator: usize, instance: usize) -> bool {
        self.mesh
            .placement
            .get(operator)
            .is_some_and(|workers| instance < workers.len())
    }

    fn handle_report(&mut self, mut report: TaskReport) -> TaskReport {
        match &mut report.event {
            TaskEvent::Exited => self.alive -= 1,
            TaskEvent::Failed(failure) => {
                let node = self.mesh.node_of(report.operator, report.instance);
                failure.error = failure.error.clone().at(format_args!("on node `{node}`"));
            }
            _ => {}
        }
        report
    }
}

#[async_trait(?Send)]
impl Deployment for DistributedDeployment {
    fn broadcast(&mut self, control: ControlMessage, recipients: Recipients) {
        let trackers = &self.job.poison_trackers;
        let isolating = (0..trackers.len())
            .filter(|operator| trackers[*operator].is_isolating())
            .collect();
        self.held.push(WorkerMessage::Control {
            control,
            recipients,
            isolating,
        });
        self.send_held();
    }

    async fn next_report(&mut self) -> Result<Option<TaskReport>> {
        while self.alive > 0 {
            // Workers report several times a second, so this comes round soon after a change.
            self.pass_on_log_level();
            match self.events.recv().await {
                Some(ClusterEvent::Message(bytes)) => {
                    let (message, _) = WorkerMessage::read(&bytes)?;
                    if let Some(report) = self.handle_message(message)? {
                        return Ok(Some(report));
                    }
                }
                Some(ClusterEvent::Rebalance) => {
                    return Ok(Some(TaskReport {
                        operator: 0,
                        instance: 0,
                        event: TaskEvent::WantsRebalance,
                    }));
                }
                Some(ClusterEvent::Lost(what)) => return Err(Error::interrupted(what)),
                None => return Err(Error::interrupted("this node no longer leads")),
            }
        }
        Ok(None)
    }

    /// This does not wait for the workers to end, because a frozen one would not. The next epoch
    /// fences them off.
    async fn abort(&mut self) {}

    /// Workers count from zero in each deployment. Their counts reach the job only through
    /// [`next_report`](Self::next_report), so this must be asked before that.
    fn counted_before(&self) -> Totals {
        self.job.metrics.gross_totals()
    }
}

impl Drop for DistributedDeployment {
    fn drop(&mut self) {
        for between in self.job.metrics.channels.iter().flatten() {
            between.channel.set_depth(0);
        }
        self.mesh.close();
        if let Some(release) = self.release.take() {
            release(self.faulty_worker.take());
        }
    }
}
