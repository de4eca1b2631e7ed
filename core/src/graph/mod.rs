//! The graph of operators: how it is built, checked and laid out as actors and channels.

mod advice;
mod blueprint;
mod checks;
mod gather;
mod pipeline;
mod plan;
mod routing;
mod spec;
mod stream;
mod wiring;

pub use blueprint::{Blueprint, BlueprintEdge, BlueprintOperator};
pub use checks::check_name;
pub use pipeline::Pipeline;
pub(crate) use plan::{DEAD_LETTER_PORT, Plan, PlannedEdge, PlannedOperator, Sequencing};
pub use routing::{Balance, Routing};
pub(crate) use routing::{BatchCopier, Route, RouteKind};
pub use spec::OperatorSpec;
pub(crate) use spec::{EventTimeSettings, OperatorRole};
pub use stream::Stream;
pub use wiring::{GraphBuilder, OperatorBuilder, StreamExt, route_by_stamped_key};

use std::sync::Arc;

use parking_lot::Mutex;

use crate::{
    Error, Result,
    batch::BatchDecoder,
    metrics::UserMetrics,
    runtime::{Operator, Setup},
    settings::{Restarts, Settings},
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
