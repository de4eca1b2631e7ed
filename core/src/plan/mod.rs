//! The description of a job: its settings, and its checked graph with each operator's parallelism
//! and each edge's channels decided.
//!
//! A plan is only data. It holds no operator and no connector, so every later layer can read it,
//! and it can outlive the run without keeping a connection open.

mod description;
mod paths;
mod remedies;
mod route;
mod settings;
mod spec;

pub use description::{
    Blueprint, BlueprintEdge, BlueprintOperator, EdgeDescription, GraphDescription,
    OperatorDescription,
};
pub use route::Balance;
pub(crate) use route::{BatchCopier, Route, RouteKind};
pub use settings::{Frontend, Restarts};
pub(crate) use settings::{Settings, cores};
pub use spec::OperatorSpec;
pub(crate) use spec::{EventTimeSettings, KEY_TYPE_SETTING, OperatorRole, POSITION_TYPE_SETTING};

use crate::{data::BatchDecoder, metrics::UserMetrics};

/// The port of every operator by which its dead letters leave.
pub(crate) const DEAD_LETTER_PORT: usize = usize::MAX;

/// Packets that a channel holds. Enough to ride out uneven batches, and few enough to stay in
/// cache.
const CREDITS: u32 = 4;

/// Those of an edge that may cross nodes, whose credits take a round trip and two wake-ups to come
/// back.
const NETWORK_CREDITS: u32 = 16;

pub(crate) struct Plan {
    pub(crate) name: String,
    pub(crate) settings: Settings,
    pub(crate) metrics: UserMetrics,
    /// Each comes after its inputs.
    pub(crate) operators: Vec<PlannedOperator>,
    pub(crate) edges: Vec<PlannedEdge>,
}

pub(crate) struct PlannedOperator {
    pub(crate) id: String,
    pub(crate) def: OperatorDef,
    pub(crate) instances: usize,
    pub(crate) is_sequenced: bool,
    /// Which of its inputs have event time.
    pub(crate) timed_inputs: Vec<usize>,
    /// How far the watermark lags, in milliseconds, to let in records for windows that allow
    /// lateness.
    pub(crate) grace: i64,
    /// For a source whose records get event time, and for the operator that gives it.
    pub(crate) time: Option<SourceTime>,
    /// Whether it handles dead letters rather than results.
    pub(crate) after_dead_letters: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct SourceTime {
    pub(crate) source: usize,
    /// Sources of one group keep pace with each other.
    pub(crate) group: usize,
    pub(crate) timing: EventTimeSettings,
}

pub(crate) struct PlannedEdge {
    pub(crate) from: usize,
    pub(crate) port: usize,
    pub(crate) to: usize,
    pub(crate) input: usize,
    pub(crate) route: Route,
    pub(crate) sequencing: Sequencing,
    pub(crate) timed: bool,
    pub(crate) decoder: BatchDecoder,
    pub(crate) shape: fn() -> String,
}

/// What an edge does with turns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sequencing {
    /// There are none, or only one sender has them, so they are already in order.
    Unsequenced,
    /// One sender deals turns out: those it was given, or new ones.
    Dispatch { renumber: bool },
    /// Instance *i* passes its turns to instance *i*.
    PassThrough,
    /// Between different widths: turn *k* goes on to instance *k* modulo their number, which takes
    /// its turns in order.
    Rescale,
    /// Each receiver takes the senders' turns in order.
    Merge,
}

/// An operator as the user has configured it.
pub(crate) struct OperatorDef {
    pub(crate) spec: OperatorSpec,

    pub(crate) ports: Vec<PortDef>,
    pub(crate) restarts: Option<Restarts>,
    pub(crate) skip_on_panic: bool,
    pub(crate) exposed: bool,
}

/// An output of an operator.
pub(crate) struct PortDef {
    pub(crate) name: String,
    pub(crate) copier: Option<BatchCopier>,
    pub(crate) untimed: bool,
}

impl Plan {
    pub(crate) fn credits(&self, edge: &PlannedEdge) -> u32 {
        match edge.route.kind {
            RouteKind::Balanced(Balance::Demand) => 1,
            _ if self.settings.clustered
                && (edge.sequencing == Sequencing::Merge || !self.is_one_to_one(edge)) =>
            {
                NETWORK_CREDITS
            }
            _ => CREDITS,
        }
    }

    pub(crate) fn inputs(&self, operator: usize) -> impl Iterator<Item = &PlannedEdge> {
        self.edges.iter().filter(move |edge| edge.to == operator)
    }

    /// The operators that event time reaches from this one.
    pub(crate) fn timed_downstream(
        &self,
        operator: usize,
    ) -> impl Iterator<Item = &PlannedOperator> {
        let mut is_reached = vec![false; self.operators.len()];
        // Edges are in the order of their receivers, so one pass follows every path.
        for edge in self.edges.iter().filter(|edge| edge.timed) {
            is_reached[edge.to] |= edge.from == operator || is_reached[edge.from];
        }
        self.operators
            .iter()
            .zip(is_reached)
            .filter_map(|(operator, is_reached)| is_reached.then_some(operator))
    }

    /// The source at the start of this operator's first input.
    pub(crate) fn first_source(&self, mut operator: usize) -> &PlannedOperator {
        while let Some(edge) = self.inputs(operator).next() {
            operator = edge.from;
        }
        &self.operators[operator]
    }

    /// The pairs of sending and receiving instance that an edge has channels for.
    pub(crate) fn pairs(&self, edge: &PlannedEdge) -> Vec<(usize, usize)> {
        let senders = self.operators[edge.from].instances;
        let receivers = self.operators[edge.to].instances;
        if edge.sequencing != Sequencing::Merge && self.is_one_to_one(edge) {
            return (0..senders).map(|instance| (instance, instance)).collect();
        }
        (0..senders)
            .flat_map(|sender| (0..receivers).map(move |receiver| (sender, receiver)))
            .collect()
    }

    /// Whether each sending instance keeps its records for the receiving instance of the same
    /// number.
    pub(crate) fn is_one_to_one(&self, edge: &PlannedEdge) -> bool {
        matches!(edge.route.kind, RouteKind::Forward)
            && self.operators[edge.from].instances == self.operators[edge.to].instances
    }

    /// The number of the operator with this id.
    pub(crate) fn operator_number(&self, id: &str) -> Option<usize> {
        self.operators.iter().position(|operator| operator.id == id)
    }

    /// The id of an operator instance: `operator/instance`.
    pub(crate) fn actor_id(&self, operator: usize, instance: usize) -> String {
        format!("{id}/{instance}", id = self.operators[operator].id)
    }

    /// Refuses the requests that wait in its ingest queues.
    pub(crate) fn close_ingest_queues(&self) {
        for queue in self.settings.ingest_queues.values() {
            queue.close();
        }
    }
}
