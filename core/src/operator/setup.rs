//! What an operator instance is made from.

use std::{cell::RefCell, collections::HashMap, ops::Range, rc::Rc, sync::Arc};

use super::{
    coordinator::{OperatorCoordinator, OperatorCoordinatorState},
    watermark::{SourceProgress, WatermarkClient},
};
use crate::{
    channel::{Output, OutputPort, OutputRouter, TaskContext},
    data::{Data, key_groups},
    distributed::Peer,
    graph::{DEAD_LETTER_PORT, PlannedOperator},
    job::{ActorName, Restarter, Run},
    metrics::ActorMetrics,
    plan::Settings,
    state::{Fence, StateDirectory, StateFiles, Store},
};

/// Given to an operator's factory, once for each instance in each deployment.
pub struct Setup {
    pub(crate) run: Arc<Run>,
    pub(crate) operator: usize,
    pub(crate) instance: usize,
    pub(crate) task_context: Rc<TaskContext>,
    pub(crate) routers: RefCell<HashMap<usize, OutputRouter>>,
    pub(crate) ports: RefCell<Vec<Rc<dyn OutputPort>>>,
    pub(crate) coordinator_state: Arc<OperatorCoordinatorState>,
    pub(crate) source_progress: Option<SourceProgress>,
    pub(crate) store: Option<Store>,
}

impl Setup {
    fn planned(&self) -> &PlannedOperator {
        &self.run.plan.operators[self.operator]
    }

    /// Takes the output with this number. Every output of the operator must be taken, once.
    pub fn output<T: Data>(&self, port: usize) -> Output<T> {
        let router = self.routers.borrow_mut().remove(&port).unwrap_or_default();
        let output = Output::new(
            router,
            self.task_context.clone(),
            self.settings().batch_size,
            port != DEAD_LETTER_PORT,
        );
        self.ports.borrow_mut().push(output.port());
        output
    }

    /// Whether the output with this number exists and is not yet taken.
    pub fn is_connected(&self, port: usize) -> bool {
        self.routers.borrow().contains_key(&port)
    }

    /// Whether the input with this number has event time.
    pub fn has_event_time(&self, input: usize) -> bool {
        self.planned().timed_inputs.contains(&input)
    }

    /// Whether no instance with a lower number is in this process. That one prepares what they all
    /// share.
    pub fn is_first_here(&self) -> bool {
        let mesh = self.run.mesh.lock();
        (0..self.instance).all(|lower| {
            mesh.as_ref()
                .is_some_and(|mesh| mesh.elsewhere(self.operator, lower).is_some())
        })
    }

    /// Which instance this is, from 0.
    pub(crate) fn instance(&self) -> usize {
        self.instance
    }

    /// How many instances the operator has.
    pub(crate) fn instances(&self) -> usize {
        self.planned().instances
    }

    /// The key groups that this instance owns.
    pub fn key_groups(&self) -> Range<u16> {
        key_groups(self.instance, self.instances())
    }

    /// Where its files of keyed state are.
    pub fn state_files(&self) -> StateFiles {
        let directory = self
            .store
            .as_ref()
            .map_or_else(StateDirectory::temporary, Store::directory);
        StateFiles {
            directory,
            epoch: self.run.fence.epoch().unwrap_or(0),
        }
    }

    /// If its keyed state is on disk, its part of the memory that all such instances in this
    /// process share.
    pub fn state_memory(&self) -> Option<usize> {
        let settings = self.settings();
        let mesh = self.run.mesh.lock();
        let is_on_disk = |operator: &PlannedOperator| {
            operator.def.spec.is_keyed() && (operator.def.spec.on_disk || settings.state_on_disk)
        };
        let state = |(index, operator): (usize, &PlannedOperator)| {
            let is_here = |instance: &usize| {
                mesh.as_ref()
                    .is_none_or(|mesh| mesh.elsewhere(index, *instance).is_none())
            };
            (0..operator.instances).filter(is_here).count()
        };
        let sharers: usize = self
            .run
            .plan
            .operators
            .iter()
            .enumerate()
            .filter(|(_, operator)| is_on_disk(operator))
            .map(state)
            .sum();
        is_on_disk(self.planned()).then(|| settings.state_memory.0 as usize / sharers)
    }

    /// How many milliseconds the watermark is held back to let in records for windows that allow
    /// lateness.
    pub fn grace(&self) -> i64 {
        self.planned().grace
    }

    /// What all instances of this operator decide together.
    pub fn coordinator(&self) -> OperatorCoordinator {
        OperatorCoordinator {
            state: self.coordinator_state.clone(),
            instances: self.instances(),
            operator: self.operator,
            remote: self.elsewhere(self.operator),
        }
    }

    /// The node of an operator's first instance, unless that is this one.
    fn elsewhere(&self, operator: usize) -> Option<Peer> {
        self.run.mesh.lock().as_ref()?.elsewhere(operator, 0)
    }

    pub(crate) fn watermark_client(&self) -> Option<WatermarkClient> {
        let source = self.planned().time?.source;
        match self.elsewhere(source) {
            Some(remote) => Some(WatermarkClient::Remote(remote, source)),
            None => self.source_progress().map(WatermarkClient::Local),
        }
    }

    pub(crate) fn fence(&self) -> Fence {
        self.run.fence.clone()
    }

    pub(crate) fn actor_name(&self) -> Arc<ActorName> {
        ActorName::new(&self.run, self.operator, self.instance)
    }

    pub(crate) fn pipeline_name(&self) -> &str {
        &self.run.plan.name
    }

    /// The source at the start of this operator's first input.
    pub(crate) fn first_source(&self) -> &PlannedOperator {
        self.run.plan.first_source(self.operator)
    }

    pub(crate) fn is_sequenced(&self) -> bool {
        self.planned().is_sequenced
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.run.plan.settings
    }

    pub(crate) fn source_progress(&self) -> Option<SourceProgress> {
        self.source_progress.clone()
    }

    pub(crate) fn idle_timeout(&self) -> Option<std::time::Duration> {
        self.planned().time?.timing.idle_timeout
    }

    pub(crate) fn metrics(&self) -> Arc<ActorMetrics> {
        self.task_context.metrics.clone()
    }

    pub(crate) fn restarter(&self) -> Restarter {
        Restarter::new(self.run.clone(), self.operator)
    }
}
