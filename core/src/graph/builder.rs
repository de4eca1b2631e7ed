//! How operators add themselves to a graph.

use std::sync::Arc;

use super::{
    EdgeDef, OperatorFactory, SharedGraph,
    gather::Gather,
    pipeline::Pipeline,
    routing::Routing,
    stream::{Stream, StreamBranch},
};
use crate::{
    base::{Error, Result, Sandbox},
    data::{AnyBatch, Data, IngestQueue, Key, Resend, Stamp, shape_of},
    operator::{Operator, Setup},
    plan::{Frontend, OperatorDef, OperatorSpec, PortDef, Route},
};

/// A graph that is being built.
#[derive(Clone)]
pub struct GraphBuilder(SharedGraph);

impl GraphBuilder {
    /// The graph of a pipeline.
    pub fn of(pipeline: &Pipeline) -> Self {
        Self(pipeline.graph.clone())
    }

    /// The pipeline's name.
    pub fn name(&self) -> String {
        self.0.lock().name.clone()
    }

    /// The inlet of the source with this id, which it has from now on.
    pub fn ingest_queue(&self, source: &str) -> IngestQueue {
        self.0
            .lock()
            .settings
            .ingest_queues
            .entry(source.to_owned())
            .or_default()
            .clone()
    }

    /// Has connectors be tried again even at the first start, for a pipeline that nobody is there
    /// to start again.
    pub fn retry_at_start(&self) {
        self.0.lock().settings.retry_at_start = true;
    }

    /// Has errors word their remedies for this place.
    pub fn set_frontend(&self, frontend: Frontend) {
        self.0.lock().settings.frontend = frontend;
    }

    /// Has a dead letter go in again before any source can end.
    pub fn resend_at_start(&self, resend: Resend) {
        self.0.lock().settings.resends.push(resend);
    }

    /// Makes it a pipeline of a cluster. This comes before any operator is added.
    pub fn set_clustered(&self) {
        self.0.lock().settings.clustered = true;
    }

    /// Whether it is one, so that a connector may take over from a process that is frozen and not
    /// dead.
    pub fn is_clustered(&self) -> bool {
        self.0.lock().settings.clustered
    }

    /// What the pipeline's endpoints are held to, if a server has built it.
    pub fn sandbox(&self) -> Option<Arc<Sandbox>> {
        self.0.lock().settings.sandbox.clone()
    }

    /// Has checkpoints be at least this far apart, unless the user has set their interval.
    pub fn prefer_interval(&self, interval: std::time::Duration) {
        let usual = &mut self.0.lock().settings.default_checkpoint_interval;
        *usual = interval.max(*usual);
    }

    /// The files and folders that its sources read.
    pub fn files_of_sources(&self) -> Vec<std::path::PathBuf> {
        let graph = self.0.lock();
        graph
            .operators
            .iter()
            .filter(|operator| operator.spec.role.is_source())
            .flat_map(|operator| operator.spec.reads.clone())
            .collect()
    }

    /// The pipeline, for its metrics.
    pub fn pipeline(&self) -> Pipeline {
        Pipeline {
            graph: self.0.clone(),
        }
    }

    /// What was given to [`Pipeline::input_option`].
    pub fn input_options(&self) -> Vec<(String, String)> {
        self.0.lock().settings.input_options.clone()
    }

    /// Adds an operator with no inputs yet. `factory` makes each instance, in each deployment.
    pub fn add<O: Operator>(
        &self,
        spec: OperatorSpec,
        factory: impl Fn(&Setup) -> Result<O> + Send + Sync + 'static,
    ) -> OperatorBuilder {
        self.insert(spec, Box::new(move |setup| Ok(Box::new(factory(setup)?))))
    }

    fn insert(&self, spec: OperatorSpec, factory: OperatorFactory) -> OperatorBuilder {
        let mut graph = self.0.lock();
        assert!(
            !graph.started,
            "a stream was used after its pipeline had started"
        );
        graph.factories.push(factory);
        graph.operators.push(OperatorDef {
            spec,
            ports: Vec::new(),
            restarts: None,
            skip_on_panic: false,
            exposed: false,
        });
        OperatorBuilder {
            graph: self.0.clone(),
            index: graph.operators.len() - 1,
        }
    }

    /// The value, or nothing after noting the error that will keep the pipeline from starting.
    pub fn check<V>(&self, checked: Result<V>) -> Option<V> {
        checked
            .map_err(|build_error| self.0.lock().refuse(build_error))
            .ok()
    }
}

/// An operator in a graph that is being built.
#[derive(Clone)]
pub struct OperatorBuilder {
    graph: SharedGraph,
    index: usize,
}

impl OperatorBuilder {
    pub(crate) fn add<O: Operator>(
        pipeline: &Pipeline,
        spec: OperatorSpec,
        factory: impl Fn(&Setup) -> Result<O> + Send + Sync + 'static,
    ) -> Self {
        GraphBuilder::of(pipeline).add(spec, factory)
    }

    /// Feeds `stream` to the input with this number.
    pub fn connect<T: Data>(&self, input: usize, stream: Stream<T>) {
        if !Arc::ptr_eq(&self.graph, &stream.graph) {
            return self.refuse(Error::usage(
                "a stream of one pipeline is connected to an operator of another",
            ));
        }
        let one_sender = match &stream.branches[..] {
            [branch] => self.graph.lock().operators[branch.operator].spec.single,
            _ => false,
        };
        let branches = match stream
            .branches
            .iter()
            .find(|branch| branch.route.needs_one_sender())
        {
            Some(branch) if !one_sender => {
                let route = branch.route.clone();
                let gathered = stream
                    .route(Routing::forward())
                    .then(OperatorSpec::new("gather").single(), Gather::<T>::new);
                gathered
                    .output::<T>("out")
                    .branches
                    .into_iter()
                    .map(|branch| StreamBranch {
                        route: route.clone(),
                        ..branch
                    })
                    .collect()
            }
            _ => stream.branches,
        };
        let edges = branches.into_iter().map(
            |StreamBranch {
                 operator,
                 port,
                 route,
             }| EdgeDef {
                from: operator,
                port,
                to: self.index,
                input,
                route,
                decoder: AnyBatch::decode::<T>,
                shape: shape_of::<T>,
            },
        );
        self.graph.lock().edges.extend(edges);
    }

    /// As [`connect`](Self::connect), for an input whose watermark should not hold the operator
    /// back.
    pub fn connect_without_time<T: Data>(&self, input: usize, mut stream: Stream<T>) {
        for branch in &mut stream.branches {
            branch.route.untimed = true;
        }
        self.connect(input, stream);
    }

    /// The output with this name. Outputs are numbered in the order in which they are first named.
    pub fn output<T: Data>(&self, name: &str) -> Stream<T> {
        let ports = &mut self.graph.lock().operators[self.index].ports;
        let port = ports
            .iter()
            .position(|port| port.name == name)
            .unwrap_or_else(|| {
                ports.push(PortDef {
                    name: name.to_owned(),
                    copier: None,
                    untimed: false,
                });
                ports.len() - 1
            });
        Stream::new(
            self.graph.clone(),
            vec![StreamBranch {
                operator: self.index,
                port,
                route: Route::default(),
            }],
        )
    }

    /// Keeps the pipeline from starting, with this error.
    pub fn refuse(&self, build_error: Error) {
        self.graph.lock().refuse(build_error);
    }

    pub(crate) fn configure(&self, change: impl FnOnce(&mut OperatorDef)) {
        change(&mut self.graph.lock().operators[self.index]);
    }
}

/// What operators do with a [`Stream`], and users do not.
pub trait StreamExt: Sized {
    /// Adds an operator whose input 0 is this stream. `factory` makes each instance, in each
    /// deployment.
    fn then<O: Operator>(
        self,
        spec: OperatorSpec,
        factory: impl Fn(&Setup) -> Result<O> + Send + Sync + 'static,
    ) -> OperatorBuilder;

    /// The graph that the stream belongs to.
    fn graph(&self) -> GraphBuilder;
}

#[doc(hidden)]
impl<T: Data> StreamExt for Stream<T> {
    fn then<O: Operator>(
        self,
        spec: OperatorSpec,
        factory: impl Fn(&Setup) -> Result<O> + Send + Sync + 'static,
    ) -> OperatorBuilder {
        let operator = self.graph().add(spec, factory);
        operator.connect(0, self);
        operator
    }

    fn graph(&self) -> GraphBuilder {
        GraphBuilder(self.graph.clone())
    }
}

/// Routes by a key that may depend on the record's time. The stream's priority is kept.
pub fn route_by_stamped_key<T: Data, K: Key>(
    mut stream: Stream<T>,
    key: impl Fn(&T, Stamp) -> K + Send + Sync + 'static,
) -> Stream<T> {
    let route = Routing::by_stamped_key(key).route;
    for branch in &mut stream.branches {
        branch.route = Route {
            priority: branch.route.priority,
            ..route.clone()
        };
    }
    stream
}
