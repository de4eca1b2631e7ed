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

#[derive(Clone, Default)]
pub(crate) struct Route {
    pub(crate) kind: RouteKind,
    pub(crate) priority: i8,
    pub(crate) keep_order: bool,
    pub(crate) untimed: bool,
    pub(crate) batch_size: Option<usize>,
}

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
