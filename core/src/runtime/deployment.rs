//! One generation of a pipeline's actors in this process: made, wired and started together, and
//! dropped together.

use std::{cell::RefCell, collections::HashMap, rc::Rc, sync::Arc};

use async_trait::async_trait;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::{
    ControlMessage, Deployment, Recipients, TaskEvent, TaskFailure, TaskReport,
    task::{Driver, Inbox, Mail, Mailbox, Reporter},
    wiring::{TaskParts, progress_by_operator, wire},
};
use crate::{
    base::{Result, catch_async},
    channel::{InputGate, TaskContext},
    distributed::RemoteReceiver,
    graph::OperatorFactory,
    job::Run,
    operator::{Context, OperatorCoordinatorState, Setup, SourceProgress},
    state::{Checkpoint, Restored, Store},
};

pub(crate) struct LocalDeployment {
    run: Arc<Run>,
    reports: UnboundedReceiver<TaskReport>,
    pub(crate) alive: usize,
    /// By node.
    pub(crate) progress_by_operator: Vec<Option<SourceProgress>>,
    pub(crate) coordinator_state: Vec<Arc<OperatorCoordinatorState>>,
    pub(crate) receivers: HashMap<(usize, usize), RemoteReceiver>,
}

/// What the actors of one operator have in common.
struct Shared {
    run: Arc<Run>,
    factories: Arc<[OperatorFactory]>,
    coordinator_state: Arc<OperatorCoordinatorState>,
    source_progress: Option<SourceProgress>,
    store: Option<Store>,
}

impl LocalDeployment {
    pub(crate) fn spawn(
        run: &Arc<Run>,
        factories: &Arc<[OperatorFactory]>,
        checkpoint: Option<&Checkpoint>,
        store: Option<&Store>,
    ) -> Self {
        let mesh = run.mesh.lock().clone();
        let (sender, reports) = unbounded_channel();
        let parts = |operator, instance| {
            let (mailbox, unstarted) = Mailbox::new();
            let reporter = Reporter {
                operator,
                instance,
                reports: sender.clone(),
            };
            let parts = TaskParts {
                mailbox,
                unstarted,
                reporter,
                gate: InputGate::default(),
                routers: HashMap::new(),
            };
            mesh.as_ref()
                .is_none_or(|mesh| mesh.elsewhere(operator, instance).is_none())
                .then_some(parts)
        };
        let operators = run.plan.operators.iter().enumerate();
        let mut all_parts: Vec<Vec<_>> = operators
            .map(|(operator, planned)| {
                (0..planned.instances)
                    .map(|instance| parts(operator, instance))
                    .collect()
            })
            .collect();
        let receivers = wire(run, mesh.as_ref(), &mut all_parts);
        let progress_by_operator = progress_by_operator(&run.plan.operators, mesh.as_ref());
        let coordinator_state: Vec<Arc<OperatorCoordinatorState>> =
            all_parts.iter().map(|_| Arc::default()).collect();

        let alive = all_parts.iter().flatten().flatten().count();
        *run.mailboxes.lock() = all_parts
            .iter()
            .map(|all_parts| {
                all_parts
                    .iter()
                    .flatten()
                    .map(|parts| parts.mailbox.clone())
                    .collect()
            })
            .collect();
        let recovery_options = run.recovery_options.lock().clone();
        for (operator, all_parts) in all_parts.into_iter().enumerate() {
            run.poison_trackers[operator].rewind();
            for (rank, parts) in all_parts.into_iter().flatten().enumerate() {
                let restored = Restored::of(
                    checkpoint,
                    &run.plan,
                    operator,
                    parts.reporter.instance,
                    &recovery_options,
                );
                let shared = Shared {
                    run: run.clone(),
                    factories: factories.clone(),
                    coordinator_state: coordinator_state[operator].clone(),
                    source_progress: progress_by_operator[operator].clone(),
                    store: store.cloned(),
                };
                run.executor
                    .on_thread(Some(rank), move || start(parts, restored, shared));
            }
        }
        Self {
            run: run.clone(),
            reports,
            alive,
            progress_by_operator,
            coordinator_state,
            receivers,
        }
    }

    fn post_abort(&self) {
        let mailboxes = std::mem::take(&mut *self.run.mailboxes.lock());
        for mailbox in mailboxes.iter().flatten() {
            mailbox.post(Mail::Abort);
        }
    }

    /// `None` once all actors are gone.
    pub(crate) async fn recv(&mut self) -> Option<TaskReport> {
        if self.alive == 0 {
            return None;
        }
        let report = self.reports.recv().await?;
        self.alive -= usize::from(matches!(report.event, TaskEvent::Exited));
        Some(report)
    }
}

#[async_trait(?Send)]
impl Deployment for LocalDeployment {
    fn tell(&mut self, control: ControlMessage, recipients: Recipients) {
        let mailboxes = self.run.mailboxes.lock();
        let chosen = self
            .run
            .plan
            .operators
            .iter()
            .zip(&*mailboxes)
            .filter(|(operator, _)| recipients.includes(operator));
        for mailbox in chosen.flat_map(|(_, mailboxes)| mailboxes) {
            mailbox.post(Mail::Control(control));
        }
    }

    async fn next_report(&mut self) -> Result<Option<TaskReport>> {
        Ok(self.recv().await)
    }

    /// Returns when they are gone.
    async fn abort(&mut self) {
        self.post_abort();
        while self.recv().await.is_some() {}
    }
}

/// A deployment that is given up does not wait for its actors.
impl Drop for LocalDeployment {
    fn drop(&mut self) {
        self.post_abort();
    }
}

/// Runs on the actor's own thread.
fn start(parts: TaskParts, restored: Restored, shared: Shared) {
    let Shared {
        run,
        factories,
        coordinator_state,
        source_progress,
        store,
    } = shared;
    let reporter @ Reporter {
        operator, instance, ..
    } = parts.reporter;
    let task_context = Rc::new(TaskContext::new(
        run.actors[operator][instance].clone(),
        run.plan.operators[operator].is_sequenced,
        run.clock,
    ));
    let inbox = Rc::new(RefCell::new(Inbox {
        gate: parts.gate,
        ..Inbox::default()
    }));
    let routers = parts.routers.into();
    let ports = RefCell::default();
    let setup = Setup {
        run: run.clone(),
        operator,
        instance,
        task_context: task_context.clone(),
        routers,
        ports,
        coordinator_state,
        source_progress,
        store,
    };
    let name = setup.actor_name();
    let life = {
        let inbox = inbox.clone();
        let reporter = reporter.clone();
        async move {
            let operator = factories[operator](&setup)?;
            Driver::new(operator, Context::new(setup), run, inbox, reporter)
                .run(restored)
                .await
        }
    };
    let failure_reporter = reporter.clone();
    parts
        .unstarted
        .start(inbox, reporter, task_context, async move {
            if let Err(failure) = name
                .watched(catch_async(life))
                .await
                .unwrap_or_else(|panic| Err(TaskFailure::from(panic)))
            {
                failure_reporter.report(TaskEvent::Failed(failure));
            }
        });
}
