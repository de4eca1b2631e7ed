//! What an operator instance is made from.

use std::{
    any::{Any, TypeId},
    cell::RefCell,
    collections::HashMap,
    rc::Rc,
    sync::Arc,
};

use parking_lot::Mutex;

use super::{Presence, Restarter, run::Run};
use crate::{
    Data,
    channel::{Outlet, Output, Port},
    graph::{DEAD_LETTER_PORT, PlannedNode},
    metrics::ActorMetrics,
    settings::Settings,
    state::Store,
    time::timeline::Ledger,
};

/// Values that the instances of one operator share for one deployment.
pub(super) type Shelf = Arc<Mutex<HashMap<TypeId, Arc<dyn Any + Send + Sync>>>>;

/// Given to an operator's factory, once for each instance in each deployment.
pub struct Setup {
    pub(super) run: Arc<Run>,
    pub(super) node: usize,
    pub(super) instance: usize,
    pub(super) presence: Rc<Presence>,
    pub(super) outlets: RefCell<HashMap<usize, Outlet>>,
    pub(super) ports: RefCell<Vec<Rc<dyn Port>>>,
    pub(super) shelf: Shelf,
    pub(super) ledger: Option<Ledger>,
    pub(crate) store: Option<Arc<Store>>,
}

impl Setup {
    fn planned(&self) -> &PlannedNode {
        &self.run.plan.nodes[self.node]
    }

    /// Takes the output with this number. Every output of the operator must be taken, once.
    pub fn output<T: Data>(&self, port: usize) -> Output<T> {
        let outlet = self.outlets.borrow_mut().remove(&port).unwrap_or_default();
        let output = Output::new(outlet, self.presence.clone(), self.settings().batch_size, port != DEAD_LETTER_PORT);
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

    /// Which instance this is, from 0.
    pub fn instance(&self) -> usize {
        self.instance
    }

    /// How many instances the operator has.
    pub fn instances(&self) -> usize {
        self.planned().instances
    }

    /// How many milliseconds the watermark is held back to let in records for windows that allow lateness.
    pub fn grace(&self) -> i64 {
        self.planned().grace
    }

    /// The one `S` that all instances of this operator share until the next restart.
    pub fn shared<S: Default + Send + Sync + 'static>(&self) -> Arc<S> {
        let any = self.shelf.lock().entry(TypeId::of::<S>()).or_insert_with(|| Arc::new(S::default())).clone();
        any.downcast().unwrap_or_default()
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
