//! One operator instance at work: its actix actor, and the loop that calls the operator.

mod actor;
mod alarm;
mod driver;
mod isolation;

use std::{cell::RefCell, collections::HashMap, rc::Rc, sync::Arc};

pub(crate) use actor::{EncodedMail, Mail, Mailbox};
use actor::{Inbox, UnstartedActor};
use driver::Driver;
use tokio::sync::mpsc::UnboundedSender;

use super::messages::{Reporter, TaskEvent, TaskFailure, TaskReport};
use crate::{
    base::{catch_async, log::LogOrigin},
    channel::{InputGate, OutputRouter, TaskContext},
    graph::OperatorFactory,
    job::Job,
    operator::{Context, OperatorCoordinatorState, Placement, Setup, SourceProgress},
    state::{Restored, StateBackend},
};

/// What belongs to one actor alone. It is gathered before the actor moves to its thread.
pub(super) struct TaskParts {
    pub(super) mailbox: Mailbox,
    unstarted: UnstartedActor,
    pub(super) reporter: Reporter,
    pub(super) gate: InputGate,
    /// By the number of the output.
    pub(super) routers: HashMap<usize, OutputRouter>,
}

/// What the actors of one operator share in one deployment.
#[derive(Clone)]
pub(super) struct OperatorParts {
    pub(super) job: Arc<Job>,
    /// The factories of all operators.
    pub(super) factories: Arc<[OperatorFactory]>,
    pub(super) coordinator_state: Arc<OperatorCoordinatorState>,
    pub(super) source_progress: Option<SourceProgress>,
    pub(super) placement: Arc<dyn Placement>,
    pub(super) backend: Option<Arc<dyn StateBackend>>,
}

impl TaskParts {
    /// The parts of an actor that has no channels yet.
    pub(super) fn new(
        operator: usize,
        instance: usize,
        reports: UnboundedSender<TaskReport>,
    ) -> Self {
        let (mailbox, unstarted) = Mailbox::new();
        Self {
            mailbox,
            unstarted,
            reporter: Reporter {
                operator,
                instance,
                reports,
            },
            gate: InputGate::default(),
            routers: HashMap::new(),
        }
    }

    /// Starts the actor on the calling thread. An error or a panic of its operator is reported to
    /// the coordinator.
    pub(super) fn start(self, shared: OperatorParts, restored: Restored) {
        let OperatorParts {
            job,
            factories,
            coordinator_state,
            source_progress,
            placement,
            backend,
        } = shared;
        let reporter = self.reporter;
        let Reporter {
            operator, instance, ..
        } = reporter;

        let task_context = Rc::new(TaskContext::new(
            job.metrics.actors[operator][instance].clone(),
            job.plan().operators[operator].is_sequenced,
            job.info.clock,
        ));
        let inbox = Rc::new(RefCell::new(Inbox {
            gate: self.gate,
            ..Inbox::default()
        }));
        let setup = Setup {
            job: job.clone(),
            operator,
            instance,
            task_context: task_context.clone(),
            routers: RefCell::new(self.routers),
            ports: RefCell::default(),
            coordinator_state,
            source_progress,
            placement,
            backend,
        };

        let name = setup.actor_name();
        let origin = LogOrigin {
            pipeline: job.plan().name.clone(),
            actor: Some(job.plan().actor_id(operator, instance)),
        };
        let run_operator = {
            let inbox = inbox.clone();
            let reporter = reporter.clone();
            async move {
                let operator = factories[operator](&setup)?;
                let driver = Driver::new(operator, Context::new(setup), job, inbox, reporter);
                driver.run(restored).await
            }
        };
        let failure_reporter = reporter.clone();
        let run_and_report = async move {
            let failure = match name.watched(catch_async(run_operator)).await {
                Ok(Ok(())) => return,
                Ok(Err(failure)) => failure,
                Err(panic) => TaskFailure::from(panic),
            };
            failure_reporter.report(TaskEvent::Failed(failure));
        };
        self.unstarted
            .start(inbox, reporter, task_context, origin.around(run_and_report));
    }
}
