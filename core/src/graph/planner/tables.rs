//! Plans the tables that are loaded first: which edges carry word that a table is loaded, and which
//! sources wait for it.
//!
//! # Invariants
//!
//! - A source waits only for joins that come, in the plan's order, before every join whose table it
//!   feeds. So no join can wait for a source that waits for it, however joins are chained.

use crate::plan::{Plan, TableRole};

impl Plan {
    /// Marks the edges that lead to tables, and gives each source the joins that it waits for.
    pub(super) fn resolve_tables(&mut self) {
        let count = self.operators.len();
        let mut feeds_table = vec![false; count];
        // Edges are in the order of their receivers, so one pass backwards follows every path.
        for edge in self.edges.iter_mut().rev() {
            if edge.table_role == TableRole::None && feeds_table[edge.to] {
                edge.table_role = TableRole::Upstream;
            }
            feeds_table[edge.from] |= edge.table_role != TableRole::None;
        }

        for source in 0..count {
            if self.operators[source].def.spec.role.is_source() {
                let joins = self.joins_to_await(source);
                let waits = |operator| joins.contains(&operator);
                self.operators[source].reads_ahead_of_tables = self.has_branch_past(source, waits);
                self.operators[source].awaited_joins = joins;
            }
        }
    }

    /// The joins whose stream the source feeds, up to the first whose table it feeds.
    fn joins_to_await(&self, source: usize) -> Vec<usize> {
        let mut is_reached = vec![false; self.operators.len()];
        is_reached[source] = true;
        let mut joins = Vec::new();
        for operator in source + 1..self.operators.len() {
            let mut has_table = false;
            for edge in self.inputs(operator) {
                let is_table = edge.table_role == TableRole::Table;
                if is_table && is_reached[edge.from] {
                    return joins;
                }
                has_table |= is_table;
                is_reached[operator] |= is_reached[edge.from];
            }
            if has_table && is_reached[operator] {
                joins.push(operator);
            }
        }
        joins
    }
}
