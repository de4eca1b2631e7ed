//! What a pipeline asks of a cluster's nodes.

use crate::{
    base::Result,
    graph::Pipeline,
    plan::{DEAD_LETTER_PORT, Plan, PlannedOperator},
};

/// A pipeline's operators, grouped into the chains that a scheduler places.
pub struct ResourceRequest {
    /// The chains. Each operator is in exactly one.
    pub chains: Vec<OperatorChain>,
    /// By operator, the index of its chain.
    pub(super) chain_of: Vec<usize>,
}

/// Operators that one-to-one edges join. Instance *i* of each is on the same node, so that nothing
/// between them is serialised.
#[derive(Clone)]
pub struct OperatorChain {
    /// The number of operators in the chain.
    pub length: usize,
    /// The number of those that the graph shows, which leaves out the operators of dead letters.
    pub shown_length: usize,
    /// The number of instances of each operator.
    pub parallelism: usize,
    /// The id of an operator in the chain that is pinned, and the label that it is pinned to.
    pub pin: Option<(String, String)>,
}

impl ResourceRequest {
    /// The request of a pipeline that is not going to run.
    pub fn of_pipeline(pipeline: Pipeline) -> Result<Self> {
        Ok(Self::of(&pipeline.into_plan()?.plan))
    }

    pub(super) fn of(plan: &Plan) -> Self {
        let pin_of = |operator: &PlannedOperator| {
            let label = plan.settings.pins.get(&operator.id)?;
            Some((operator.id.clone(), label.clone()))
        };

        // Each operator begins as a chain of its own. A chain is known by one of its operators, its
        // head, and `pins` has the chain's pin at the head's index.
        let mut pins: Vec<_> = plan.operators.iter().map(pin_of).collect();
        let mut head_of: Vec<_> = (0..plan.operators.len()).collect();
        for edge in &plan.edges {
            if !plan.is_one_to_one(edge) || edge.port == DEAD_LETTER_PORT {
                continue;
            }
            let kept = head_of[edge.from];
            let joined = head_of[edge.to];
            if let Some((_, kept_label)) = &pins[kept]
                && let Some((_, joined_label)) = &pins[joined]
                && kept_label != joined_label
            {
                continue;
            }

            if pins[kept].is_none() {
                pins[kept] = pins[joined].clone();
            }
            for head in head_of.iter_mut().filter(|head| **head == joined) {
                *head = kept;
            }
        }

        let heads: Vec<_> = (0..head_of.len())
            .filter(|operator| head_of[*operator] == *operator)
            .collect();
        let members = |head: usize| {
            let operators = plan.operators.iter().zip(&head_of);
            operators.filter_map(move |(operator, own)| (*own == head).then_some(operator))
        };
        let is_shown = |operator: &&PlannedOperator| !operator.after_dead_letters;
        let chain = |&head: &usize| OperatorChain {
            length: members(head).count(),
            shown_length: members(head).filter(is_shown).count(),
            parallelism: plan.operators[head].instances,
            pin: pins[head].clone(),
        };
        let index_of = |head: &usize| heads.partition_point(|earlier| earlier < head);
        Self {
            chains: heads.iter().map(chain).collect(),
            chain_of: head_of.iter().map(index_of).collect(),
        }
    }
}

/// A line for each operator, with all that must be the same on every node.
pub(super) fn graph_signature(plan: &Plan) -> Vec<String> {
    (0..plan.operators.len())
        .map(|index| operator_signature(plan, index))
        .collect()
}

fn operator_signature(plan: &Plan, index: usize) -> String {
    let operator = &plan.operators[index];
    let spec = &operator.def.spec;
    let mut parts = vec![format!(
        "`{id}`: {instances} × {kind}",
        id = operator.id,
        instances = operator.instances,
        kind = spec.kind
    )];

    if !operator.after_dead_letters {
        for edge in plan.inputs(index) {
            parts.push(format!(
                "{from} by {route} of {shape}",
                from = plan.operators[edge.from].id,
                route = edge.route.name(),
                shape = (edge.shape)()
            ));
        }
    }
    for (name, value) in &spec.fingerprint {
        parts.push(format!("{name} {value}"));
    }
    parts.join(", ")
}
