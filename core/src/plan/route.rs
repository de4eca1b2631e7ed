//! How an edge routes its records, without their type.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::data::AnyBatch;

/// Copies a batch, for an edge whose records are `Clone`.
pub(crate) type BatchCopier = fn(&AnyBatch) -> AnyBatch;

/// Fills an empty list with the instance for each record of a batch, given how many instances there
/// are.
pub(super) type Partitioner = Arc<dyn Fn(&AnyBatch, usize, &mut Vec<u32>) + Send + Sync>;

/// How work is shared among instances when any of them could do it.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Balance {
    /// An instance gets its next batch when it has finished the one before. Best for uneven or costly work.
    Demand,
    /// Each instance gets the same number of batches, so the slowest sets the pace.
    RoundRobin,
    /// The instance with the shortest queue gets the next batch, so none waits between batches.
    #[default]
    Credit,
}

/// A [`Routing`](crate::Routing) without the type of its records.
#[derive(Clone, Default)]
pub(crate) struct Route {
    pub(crate) kind: RouteKind,
    /// The receiver reads the waiting input with the highest priority first.
    pub(crate) priority: i8,
    /// Whether the receiver's results must go on in the order of its input.
    pub(crate) keep_order: bool,
    /// Whether the receiver ignores the event time of this input.
    pub(crate) untimed: bool,
    /// The most records that a balanced route hands out at a time.
    pub(crate) batch_size: Option<usize>,
}

/// One variant for each constructor of [`Routing`](crate::Routing).
#[derive(Clone, Default)]
pub(crate) enum RouteKind {
    #[default]
    Forward,
    Balanced(Balance),
    Key(Partitioner),
    Broadcast(BatchCopier),
    Global,
    Direct,
    Custom(Partitioner),
}

impl Route {
    /// The route's name in graph descriptions and errors.
    pub(crate) fn name(&self) -> &'static str {
        match self.kind {
            RouteKind::Forward => "forward",
            RouteKind::Balanced(Balance::RoundRobin) => "shuffle",
            RouteKind::Balanced(Balance::Demand) => "demand",
            RouteKind::Balanced(Balance::Credit) => "credit",
            RouteKind::Key(_) => "key",
            RouteKind::Broadcast(_) => "broadcast",
            RouteKind::Global => "global",
            RouteKind::Direct => "direct",
            RouteKind::Custom(_) => "custom",
        }
    }

    /// Whether one actor must see all the records, to know who is free or to number them.
    pub(crate) fn needs_one_sender(&self) -> bool {
        self.keep_order
            || matches!(
                self.kind,
                RouteKind::Balanced(Balance::Demand | Balance::Credit)
            )
    }
}
