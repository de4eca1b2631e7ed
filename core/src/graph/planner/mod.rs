//! Turns a graph into a plan.
//!
//! The planner works in four steps, and refuses the graph at its first mistake:
//!
//! 1. It gives each operator an id, and checks settings and connections ([`checks`]).
//! 2. It connects the operators to the dead letters' operator, and sorts them ([`sort`]).
//! 3. In that order, it decides each operator's parallelism and each edge's [`Sequencing`]. Both
//!    depend only on the operators upstream.
//! 4. It ties each `event_time` operator to its source ([`event_time`]).
//!
//! The same graph and settings always give the same plan. The nodes of a cluster rely on that,
//! because each plans the job for itself.

mod event_time;
mod sort;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use super::{EdgeDef, Graph, OperatorFactory, checks};
use crate::{
    base::{Error, Result},
    data::{AnyBatch, DeadLetterEntry},
    plan::{
        DEAD_LETTER_PORT, OperatorDef, OperatorRole, Plan, PlannedEdge, PlannedOperator, Route,
        RouteKind, Sequencing,
    },
};

/// A plan with the means to run it.
pub(crate) struct ExecutablePlan {
    pub(crate) plan: Plan,
    /// One factory for each operator of the plan. They are kept apart from the plan, so that users'
    /// closures and connectors are dropped when the run ends.
    pub(crate) factories: Arc<[OperatorFactory]>,
}

impl ExecutablePlan {
    pub(crate) fn of(mut graph: Graph) -> Result<Self> {
        if let Some(build_error) = graph.build_error.take() {
            return Err(build_error);
        }
        let ids = checks::assign_ids(&graph)?;
        checks::check_settings(&graph, &ids)?;
        checks::check_connections(&graph, &ids)?;

        let after_dead_letters = add_dead_letter_edges(&mut graph);
        let order = sort::topological_order(&graph.edges, &ids)?;

        // An operator has an index in the graph, and a number in the plan.
        let mut number_of = vec![0; order.len()];
        for (number, &index) in order.iter().enumerate() {
            number_of[index] = number;
        }
        let unsorted = graph.operators.into_iter().zip(graph.factories);
        let mut operators: Vec<_> = unsorted.enumerate().collect();
        operators.sort_by_key(|(index, _)| number_of[*index]);

        let mut plan = Plan {
            name: graph.name,
            settings: graph.settings,
            metrics: graph.metrics,
            operators: Vec::new(),
            edges: Vec::new(),
        };
        let mut factories = Vec::new();
        for (index, (def, factory)) in operators {
            let mut inputs: Vec<_> = graph
                .edges
                .extract_if(.., |edge| edge.to == index)
                .collect();
            for edge in &mut inputs {
                edge.from = number_of[edge.from];
                edge.to = number_of[edge.to];
            }
            plan.add_operator(def, ids[index].clone(), inputs, after_dead_letters[index])?;
            factories.push(factory);
        }
        plan.resolve_event_time()?;

        Ok(Self {
            plan,
            factories: factories.into(),
        })
    }
}

impl Plan {
    /// Appends an operator and its incoming edges. All its senders are in the plan already.
    fn add_operator(
        &mut self,
        def: OperatorDef,
        id: String,
        inputs: Vec<EdgeDef>,
        after_dead_letters: bool,
    ) -> Result {
        let followed = self.followed_operator(&def, &inputs);
        let instances = match def.spec.parallelism {
            Some(instances) => instances,
            None if after_dead_letters => 1,
            None => self.default_parallelism(&inputs, followed),
        };

        let edges: Vec<_> = inputs
            .into_iter()
            .map(|edge| self.plan_edge(edge, instances, followed.is_some()))
            .collect();
        if def.spec.needs_event_time
            && let Some(untimed) = edges.iter().rfind(|edge| !edge.has_event_time)
        {
            return Err(Error::usage(format!(
                "operator `{id}` works by event time, but its input from `{sender}` has none; \
                 call `event_time` after the source",
                sender = self.operators[untimed.from].id
            )));
        }

        let is_sequenced = matches!(def.spec.role, OperatorRole::Source { .. })
            || edges
                .iter()
                .any(|edge| passes_sequences_on(edge.sequencing));
        self.operators.push(PlannedOperator {
            id,
            def,
            instances,
            is_sequenced,
            timed_inputs: timed_inputs(&edges),
            watermark_lag: 0,
            time: None,
            after_dead_letters,
        });
        self.edges.extend(edges);
        Ok(())
    }

    /// The sender whose order an operator can keep. There is one if the operator emits in its
    /// input's order, and its only incoming edge has forward routing.
    fn followed_operator(&self, def: &OperatorDef, inputs: &[EdgeDef]) -> Option<&PlannedOperator> {
        let [only] = inputs else {
            return None;
        };
        let follows = def.spec.in_order && matches!(only.route.kind, RouteKind::Forward);
        follows.then(|| &self.operators[only.from])
    }

    /// The parallelism of an operator that was given none.
    fn default_parallelism(&self, inputs: &[EdgeDef], followed: Option<&PlannedOperator>) -> usize {
        let is_global = |edge: &EdgeDef| matches!(edge.route.kind, RouteKind::Global);
        if !inputs.is_empty() && inputs.iter().all(is_global) {
            return 1;
        }

        // With its sender's parallelism, an operator gets its records on the sender's thread. A
        // parallelism of 1 is not inherited, or nothing after a source would use more cores.
        match followed {
            Some(sender) if sender.instances > 1 => sender.instances,
            _ => self.settings.parallelism,
        }
    }

    /// Plans an edge into an operator that has `receivers` instances.
    fn plan_edge(&self, edge: EdgeDef, receivers: usize, receiver_follows: bool) -> PlannedEdge {
        let sender = &self.operators[edge.from];
        let sequencing = choose_sequencing(&edge, sender, receivers, receiver_follows);

        // The dead letters' port is not among the sender's ports, and has no event time.
        let port = sender.def.ports.get(edge.port);
        let is_port_timed = port.is_some_and(|port| !port.untimed);
        let timed = sender.emits_event_time() && is_port_timed && !edge.route.untimed;

        PlannedEdge {
            from: edge.from,
            port: edge.port,
            to: edge.to,
            input: edge.input,
            route: edge.route,
            sequencing,
            has_event_time: timed,
            decoder: edge.decoder,
            shape: edge.shape,
        }
    }
}

/// Decides what an edge does with sequence numbers. `receiver_follows` says whether the receiver
/// can keep the sender's order.
fn choose_sequencing(
    edge: &EdgeDef,
    sender: &PlannedOperator,
    receivers: usize,
    receiver_follows: bool,
) -> Sequencing {
    if edge.port == DEAD_LETTER_PORT {
        return Sequencing::Unsequenced;
    }
    if edge.route.keep_order {
        return Sequencing::Dispatch { renumber: true };
    }
    if receiver_follows && sender.instances == 1 && receivers > 1 {
        return Sequencing::Dispatch {
            renumber: !sender.is_sequenced,
        };
    }
    if !sender.is_sequenced {
        return Sequencing::Unsequenced;
    }

    if receiver_follows && sender.instances == receivers {
        Sequencing::PassThrough
    } else if receiver_follows {
        Sequencing::Rescale
    } else if sender.instances > 1 {
        Sequencing::Merge
    } else {
        // The packets of a single sender arrive in order without a merge.
        Sequencing::Unsequenced
    }
}

/// Whether the receiver of such an edge gives its results the sequence numbers of their input.
fn passes_sequences_on(sequencing: Sequencing) -> bool {
    !matches!(sequencing, Sequencing::Unsequenced | Sequencing::Merge)
}

/// The inputs that have event time. A union has it only if all its edges do.
fn timed_inputs(edges: &[PlannedEdge]) -> Vec<usize> {
    let has_untimed_edge = |input| {
        edges
            .iter()
            .any(|edge| edge.input == input && !edge.has_event_time)
    };
    let inputs = edges.iter().map(|edge| edge.input);
    inputs.filter(|&input| !has_untimed_edge(input)).collect()
}

/// Connects every operator to the dead letters' operator, except those downstream of it, for which
/// that would make a cycle. Returns for each operator whether it is that one or downstream of it.
fn add_dead_letter_edges(graph: &mut Graph) -> Vec<bool> {
    let mut after_dead_letters: Vec<_> = graph
        .operators
        .iter()
        .map(|operator| operator.spec.role == OperatorRole::DeadLetters)
        .collect();
    let Some(collector) = after_dead_letters
        .iter()
        .position(|&is_collector| is_collector)
    else {
        return after_dead_letters;
    };

    while let Some(edge) = graph
        .edges
        .iter()
        .find(|edge| after_dead_letters[edge.from] && !after_dead_letters[edge.to])
    {
        after_dead_letters[edge.to] = true;
    }

    let senders = (0..graph.operators.len()).filter(|&index| !after_dead_letters[index]);
    for sender in senders {
        graph.edges.push(EdgeDef {
            from: sender,
            port: DEAD_LETTER_PORT,
            to: collector,
            input: 0,
            route: Route::default(),
            decoder: AnyBatch::decode::<DeadLetterEntry>,
            shape: String::new,
        });
    }
    after_dead_letters
}
