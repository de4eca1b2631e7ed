//! What an operator instance is made from.

use std::{cell::RefCell, collections::HashMap, ops::Range, rc::Rc, sync::Arc};

use super::{
    ActorName, OperatorCoordinator, Party, Presence, Restarter, commons::OperatorCoordinatorState,
    run::Run,
};
use crate::{
    Data, Fence,
    channel::{Outlet, Output, Port},
    graph::{DEAD_LETTER_PORT, PlannedNode},
    metrics::ActorMetrics,
    settings::Settings,
    state::{StateDirectory, StateFiles, Store},
    time::{Clerk, timeline::Ledger},
};

/// Given to an operator's factory, once for each instance in each deployment.
pub struct Setup {
    pub(super) run: Arc<Run>,
    pub(super) node: usize,
    pub(super) instance: usize,
    pub(super) presence: Rc<Presence>,
    pub(super) outlets: RefCell<HashMap<usize, Outlet>>,
    pub(super) ports: RefCell<Vec<Rc<dyn Port>>>,
    pub(super) minutes: Arc<OperatorCoordinatorState>,
    pub(super) ledger: Option<Ledger>,
    pub(crate) store: Option<Store>,
}

impl Setup {
    fn planned(&self) -> &PlannedNode {
        &self.run.plan.nodes[self.node]
    }

    /// Takes the output with this number. Every output of the operator must be taken, once.
    pub fn output<T: Data>(&self, port: usize) -> Output<T> {
        let outlet = self.outlets.borrow_mut().remove(&port).unwrap_or_default();
        let output = Output::new(
            outlet,
            self.presence.clone(),
            self.settings().batch_size,
            port != DEAD_LETTER_PORT,
        );
        self.ports.borrow_mut().push(output.port());
        output
    }

    /// Whether the output with this number exists and is not yet taken.
    pub fn is_connected(&self, port: usize) -> bool {
        self.outlets.borrow().contains_key(&port)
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
                .is_some_and(|mesh| mesh.elsewhere(self.node, lower).is_some())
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
        crate::data::key_groups(self.instance, self.instances())
    }

    /// Where its files of keyed state are.
    pub fn state_files(&self) -> StateFiles {
        let stock = self
            .store
            .as_ref()
            .map_or_else(StateDirectory::passing, Store::stock);
        StateFiles {
            stock,
            epoch: self.run.fence.epoch().unwrap_or(0),
        }
    }

    /// If its keyed state is on disk, its part of the memory that all such instances in this
    /// process share.
    pub fn state_memory(&self) -> Option<usize> {
        let settings = self.settings();
        let mesh = self.run.mesh.lock();
        let is_on_disk = |node: &PlannedNode| {
            node.def.spec.is_keyed() && (node.def.spec.on_disk || settings.state_on_disk)
        };
        let here = |(index, node): (usize, &PlannedNode)| {
            let is_here = |instance: &usize| {
                mesh.as_ref()
                    .is_none_or(|mesh| mesh.elsewhere(index, *instance).is_none())
            };
            (0..node.instances).filter(is_here).count()
        };
        let sharers: usize = self
            .run
            .plan
            .nodes
            .iter()
            .enumerate()
            .filter(|(_, node)| is_on_disk(node))
            .map(here)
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
            here: self.minutes.clone(),
            instances: self.instances(),
            node: self.node,
            home: self.elsewhere(self.node),
        }
    }

    /// The node of an operator's first instance, unless that is this one.
    fn elsewhere(&self, node: usize) -> Option<Party> {
        self.run.mesh.lock().as_ref()?.elsewhere(node, 0)
    }

    pub(crate) fn clerk(&self) -> Option<Clerk> {
        let source = self.planned().time?.source;
        match self.elsewhere(source) {
            Some(home) => Some(Clerk::Remote(home, source)),
            None => self.ledger().map(Clerk::Local),
        }
    }

    pub(crate) fn fence(&self) -> Fence {
        self.run.fence.clone()
    }

    pub(crate) fn actor_name(&self) -> Arc<ActorName> {
        ActorName::new(&self.run, self.node, self.instance)
    }

    pub(crate) fn pipeline_name(&self) -> &str {
        &self.run.plan.name
    }

    /// The source at the start of this operator's first input.
    pub(crate) fn first_source(&self) -> &PlannedNode {
        self.run.plan.first_source(self.node)
    }

    pub(crate) fn takes_turns(&self) -> bool {
        self.planned().takes_turns
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.run.plan.settings
    }

    pub(crate) fn ledger(&self) -> Option<Ledger> {
        self.ledger.clone()
    }

    pub(crate) fn idle_timeout(&self) -> Option<std::time::Duration> {
        self.planned().time?.timing.idle_timeout
    }

    pub(crate) fn metrics(&self) -> Arc<ActorMetrics> {
        self.presence.metrics.clone()
    }

    pub(crate) fn restarter(&self) -> Restarter {
        Restarter::new(self.run.clone(), self.node)
    }
}
