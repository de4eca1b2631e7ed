//! Follows the paths that results take through a plan, leaving out those of records that are set
//! aside.

use crate::plan::{Plan, PlannedEdge};

impl Plan {
    /// Whether an edge carries results, and not dead letters or late records.
    pub(super) fn carries_results(&self, edge: &PlannedEdge) -> bool {
        let port = self.operators[edge.from].def.ports.get(edge.port);
        port.is_some_and(|port| !port.untimed)
    }

    /// The edges by which an operator's results leave.
    pub(super) fn result_edges(&self, operator: usize) -> impl Iterator<Item = &PlannedEdge> {
        self.edges
            .iter()
            .filter(move |edge| edge.from == operator && self.carries_results(edge))
    }

    /// Whether results of the source reach a sink without passing an operator that `waits`.
    pub(super) fn has_branch_past(&self, source: usize, waits: impl Fn(usize) -> bool) -> bool {
        let mut is_reached = vec![false; self.operators.len()];
        is_reached[source] = true;
        // Edges are in the order of their receivers, so one pass follows every path.
        for edge in self.edges.iter().filter(|edge| self.carries_results(edge)) {
            is_reached[edge.to] |= is_reached[edge.from] && !waits(edge.to);
        }
        self.operators
            .iter()
            .zip(is_reached)
            .any(|(operator, is_reached)| is_reached && operator.def.spec.role.is_sink())
    }
}
