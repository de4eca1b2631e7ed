//! The graph of operators: how it is built, checked and laid out as actors and channels.

mod builder;
mod checks;
mod gather;
mod pipeline;
mod planner;
mod routing;
mod stream;

use std::sync::Arc;

pub use builder::{GraphBuilder, OperatorBuilder, StreamExt, route_by_stamped_key};
pub use checks::check_name;
pub(crate) use checks::overlap;
use parking_lot::Mutex;
pub use pipeline::Pipeline;
pub(crate) use planner::{DEAD_LETTER_PORT, Plan, PlannedEdge, PlannedOperator, Sequencing};
pub use routing::{Balance, Routing};
pub(crate) use routing::{BatchCopier, Route, RouteKind};
pub use stream::Stream;

use crate::{
    base::{Error, Result},
    data::BatchDecoder,
    metrics::UserMetrics,
    operator::{Operator, Setup},
    plan::{OperatorSpec, Restarts, Settings},
};

/// Makes one instance of an operator.
pub(crate) type OperatorFactory = Box<dyn Fn(&Setup) -> Result<Box<dyn Operator>> + Send + Sync>;

/// A pipeline and its streams all add to one of these.
type SharedGraph = Arc<Mutex<Graph>>;

#[derive(Default)]
pub(crate) struct Graph {
    name: String,
    settings: Settings,
    metrics: UserMetrics,
    operators: Vec<OperatorDef>,
    edges: Vec<EdgeDef>,
    /// Building never fails halfway. The first mistake is kept, and reported when the pipeline
    /// starts.
    build_error: Option<Error>,
    started: bool,
}

pub(crate) struct OperatorDef {
    pub(crate) spec: OperatorSpec,
    /// Taken by the supervisor, so that users' closures and connectors are dropped when the run
    /// ends.
    pub(crate) factory: Option<OperatorFactory>,
    pub(crate) ports: Vec<PortDef>,
    pub(crate) restarts: Option<Restarts>,
    pub(crate) skip_on_panic: bool,
    pub(crate) exposed: bool,
}

pub(crate) struct PortDef {
    pub(crate) name: String,
    pub(crate) copier: Option<BatchCopier>,
    untimed: bool,
}

struct EdgeDef {
    from: usize,
    port: usize,
    to: usize,
    input: usize,
    route: Route,
    decoder: BatchDecoder,
    /// Describes its records' type.
    shape: fn() -> String,
}

impl Graph {
    fn refuse(&mut self, build_error: Error) {
        self.build_error.get_or_insert(build_error);
    }
}
