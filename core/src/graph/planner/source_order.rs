//! Keeps a source's order through the keyed steps between it and its `event_time`.
//!
//! Whether a record is late depends on the records before it in its partition. Spreading records by
//! key loses that order. A step such as `dedup` keeps it if it has one instance, which takes the
//! source's sequence numbers in order and passes them on. The steps around it still use all cores.

use crate::{
    graph::Graph,
    plan::{OperatorRole, RouteKind},
};

/// Gives one instance, and its input in order, to each step before an `event_time` that can keep
/// the order in that way. The graph must have no cycle.
pub(super) fn keep_order_for_event_time(graph: &mut Graph) {
    for index in 0..graph.operators.len() {
        if matches!(graph.operators[index].spec.role, OperatorRole::EventTime(_)) {
            keep_order_before(graph, index);
        }
    }
}

fn keep_order_before(graph: &mut Graph, mut operator: usize) {
    loop {
        let mut inputs = graph.edges.iter_mut().filter(|edge| edge.to == operator);
        let Some(input) = inputs.next() else {
            return;
        };
        if inputs.next().is_some() {
            return;
        }

        let spec = &mut graph.operators[operator].spec;
        if spec.in_order_if_single && matches!(spec.parallelism, None | Some(1)) {
            spec.in_order = true;
            spec.parallelism = Some(1);
            input.route.kind = RouteKind::Forward;
        }
        if !spec.in_order {
            return;
        }
        operator = input.from;
    }
}
