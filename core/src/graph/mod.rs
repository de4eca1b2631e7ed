//! The graph of operators: how it is built, checked and turned into a plan.

mod builder;
mod checks;
mod gather;
mod pipeline;
mod planner;
mod routing;
mod stream;
mod user_metrics;

use std::sync::Arc;

pub use builder::{GraphBuilder, OperatorBuilder, StreamExt, route_by_stamped_key};
use parking_lot::Mutex;
pub use pipeline::Pipeline;
pub(crate) use planner::ExecutablePlan;
pub use routing::Routing;
pub use stream::Stream;

use crate::{
    base::{Error, Result},
    data::BatchDecoder,
    metrics::UserMetrics,
    operator::{Operator, Setup},
    plan::{OperatorDef, Route, Settings},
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
    /// One for each of `operators`.
    factories: Vec<OperatorFactory>,
    edges: Vec<EdgeDef>,
    /// Building never fails halfway. The first mistake is kept, and reported when the pipeline
    /// starts.
    build_error: Option<Error>,
    started: bool,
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
