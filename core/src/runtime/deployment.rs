//! One generation of a job's actors. They are made, connected and started together, and dropped
//! together.

use std::sync::{Arc, Weak};

use async_trait::async_trait;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::{
    messages::{ControlMessage, Recipients, TaskEvent, TaskReport},
    task::{Mail, Mailbox, OperatorParts, TaskParts},
    wiring::{ChannelEnd, LocalTasks, Network, connect_channels, connect_watermarks},
};
use crate::{
    base::{Executor, Result},
    channel::ChannelId,
    graph::OperatorFactory,
    job::Job,
    metrics::Totals,
    operator::{OperatorCoordinatorState, SourceProgress},
    plan::Plan,
    state::{Checkpoint, RecoveryOptions, Restored, StateBackend},
};

/// The actors of one deployment as their coordinator sees them, whether they are in this process or
/// on a cluster's nodes.
#[async_trait(?Send)]
pub(crate) trait Deployment {
    /// Sends a control message to all instances of these operators.
    fn broadcast(&mut self, control: ControlMessage, recipients: Recipients);

    /// The next report of an actor, or `None` once all actors are gone. Dropping the future loses
    /// no report.
    async fn next_report(&mut self) -> Result<Option<TaskReport>>;

    /// Stops the actors that are left.
    async fn abort(&mut self);

    /// What the job had counted before this deployment, and the totals that its actors report
    /// therefore leave out.
    fn counted_before(&self) -> Totals;
}

/// By operator, the mailboxes of its instances in this process.
pub(super) type Mailboxes = Vec<Vec<Mailbox>>;

/// What a process runs its part of a job's deployments with.
pub(crate) struct DeploymentEnvironment {
    pub(crate) job: Arc<Job>,
    pub(crate) executor: Arc<dyn Executor>,
    /// The factory of each operator.
    pub(crate) factories: Arc<[OperatorFactory]>,
    /// `None` if the job keeps no state.
    pub(crate) backend: Option<Arc<dyn StateBackend>>,
    pub(crate) network: Arc<dyn Network>,
}

/// Those actors of a deployment that are in this process.
pub(crate) struct LocalDeployment {
    plan: Arc<Plan>,
    /// The actors' mailboxes. This is empty once the actors have been told to abort.
    mailboxes: Arc<Mailboxes>,
    reports: UnboundedReceiver<TaskReport>,
    /// How many actors have not exited yet.
    pub(crate) alive: usize,
    /// By operator, the progress that a source shares with its `event_time` operator.
    pub(crate) source_progress: Vec<Option<SourceProgress>>,
    /// By operator, what its instances decide together.
    pub(crate) coordinator_states: Vec<Arc<OperatorCoordinatorState>>,
    /// The ends of the channels that come from other processes, until a worker takes them.
    pub(crate) inbound: Vec<(ChannelId, ChannelEnd)>,
}

impl LocalDeployment {
    /// Starts actors that go on from `checkpoint`. They do nothing until they are told to open.
    pub(crate) fn spawn(
        environment: &DeploymentEnvironment,
        checkpoint: Option<&Checkpoint>,
        options: &RecoveryOptions,
    ) -> Self {
        let job = &environment.job;
        let network = &*environment.network;
        let plan = job.plan();

        let (sender, reports) = unbounded_channel();
        let mut tasks = LocalTasks::new();
        for (operator, planned) in plan.operators.iter().enumerate() {
            let task_if_local = |instance| {
                let is_local = network.is_local(operator, instance);
                is_local.then(|| TaskParts::new(operator, instance, sender.clone()))
            };
            tasks.push((0..planned.instances).map(task_if_local).collect());
        }
        let inbound = connect_channels(job, network, &mut tasks);
        let source_progress = connect_watermarks(plan, network);

        let mut mailboxes = Mailboxes::new();
        let mut coordinator_states = Vec::new();
        for (operator, tasks) in tasks.into_iter().enumerate() {
            let tasks: Vec<_> = tasks.into_iter().flatten().collect();
            let shared = OperatorParts {
                job: job.clone(),
                factories: environment.factories.clone(),
                coordinator_state: Arc::default(),
                source_progress: source_progress[operator].clone(),
                placement: environment.network.clone(),
                backend: environment.backend.clone(),
            };
            mailboxes.push(tasks.iter().map(|task| task.mailbox.clone()).collect());
            coordinator_states.push(shared.coordinator_state.clone());

            let spec = &plan.operators[operator].def.spec;
            let blocks = spec.blocks_on_disk && (spec.on_disk || plan.settings.state_on_disk);

            job.poison_trackers[operator].begin_replay();
            for (rank, task) in tasks.into_iter().enumerate() {
                let instance = task.reporter.instance;
                let restored = Restored::of(checkpoint, plan, operator, instance, options);
                let deployment = Arc::downgrade(&shared.coordinator_state);
                let shared = shared.clone();
                let start = Box::new(move || task.start(shared, restored));
                let executor = &environment.executor;
                if blocks {
                    executor.start_blocking_actor(rank, deployment, start);
                } else {
                    executor.start_actor(rank, start);
                }
            }
        }

        Self {
            plan: job.info.plan.clone(),
            alive: mailboxes.iter().map(Vec::len).sum(),
            mailboxes: Arc::new(mailboxes),
            reports,
            source_progress,
            coordinator_states,
            inbound,
        }
    }

    /// The actors' mailboxes, for as long as the actors have not been told to abort.
    pub(super) fn mailboxes(&self) -> Weak<Mailboxes> {
        Arc::downgrade(&self.mailboxes)
    }

    /// The next report of an actor, or `None` once all actors are gone.
    pub(crate) async fn recv(&mut self) -> Option<TaskReport> {
        if self.alive == 0 {
            return None;
        }
        let report = self.reports.recv().await?;
        if matches!(report.event, TaskEvent::Exited) {
            self.alive -= 1;
        }
        Some(report)
    }

    fn post_abort(&mut self) {
        let mailboxes = std::mem::take(&mut self.mailboxes);
        for mailbox in mailboxes.iter().flatten() {
            mailbox.post(Mail::Abort);
        }
    }
}

#[async_trait(?Send)]
impl Deployment for LocalDeployment {
    fn broadcast(&mut self, control: ControlMessage, recipients: Recipients) {
        for (operator, mailboxes) in self.plan.operators.iter().zip(self.mailboxes.iter()) {
            if recipients.includes(operator) {
                for mailbox in mailboxes {
                    mailbox.post(Mail::Control(control));
                }
            }
        }
    }

    async fn next_report(&mut self) -> Result<Option<TaskReport>> {
        Ok(self.recv().await)
    }

    /// Returns when the actors are gone.
    async fn abort(&mut self) {
        self.post_abort();
        while self.recv().await.is_some() {}
    }

    /// The actors count on in the job's own counters, so their totals leave nothing out.
    fn counted_before(&self) -> Totals {
        Totals::default()
    }
}

/// A deployment that is given up does not wait for its actors.
impl Drop for LocalDeployment {
    fn drop(&mut self) {
        self.post_abort();
    }
}
