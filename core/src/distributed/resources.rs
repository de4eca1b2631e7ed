//! What a pipeline asks of a cluster's nodes.

use crate::{
    base::Result,
    graph::Pipeline,
    plan::{DEAD_LETTER_PORT, Plan, PlannedOperator},
};

/// A pipeline's operators, in the groups that are placed.
pub struct ResourceRequest {
    /// Each operator is in one.
    pub chains: Vec<OperatorChain>,
    /// By operator.
    pub(super) chain_of: Vec<usize>,
}

/// Forward neighbours. Instance *i* of each is on the same node, so that nothing between them is
/// serialised.
#[derive(Clone)]
pub struct OperatorChain {
    /// How many operators they are.
    pub length: usize,
    /// How many instances each has.
    pub width: usize,
    /// An operator that is pinned, and its label.
    pub pin: Option<(String, String)>,
}

impl ResourceRequest {
    /// That of a pipeline which is not going to run.
    pub fn of_pipeline(pipeline: Pipeline) -> Result<Self> {
        Ok(Self::of(&pipeline.into_plan()?.plan))
    }

    pub(crate) fn of(plan: &Plan) -> Self {
        let pin = |id| {
            plan.settings
                .pins
                .get_key_value(id)
                .map(|(id, label)| (id.clone(), label.clone()))
        };
        let mut pins: Vec<_> = plan
            .operators
            .iter()
            .map(|operator| pin(&operator.id))
            .collect();
        let mut firsts: Vec<_> = (0..plan.operators.len()).collect();
        for edge in plan
            .edges
            .iter()
            .filter(|edge| plan.is_one_to_one(edge) && edge.port != DEAD_LETTER_PORT)
        {
            let kept = firsts[edge.from];
            let joined = firsts[edge.to];
            if pins[kept]
                .as_ref()
                .zip(pins[joined].as_ref())
                .is_none_or(|(a, b)| a.1 == b.1)
            {
                pins[kept] = pins[kept].clone().or(pins[joined].clone());
                for first in firsts.iter_mut().filter(|first| **first == joined) {
                    *first = kept;
                }
            }
        }
        let heads: Vec<_> = (0..firsts.len())
            .filter(|operator| firsts[*operator] == *operator)
            .collect();
        let chain = |&head: &usize| OperatorChain {
            length: firsts.iter().filter(|first| **first == head).count(),
            width: plan.operators[head].instances,
            pin: pins[head].clone(),
        };
        let chain_of = firsts
            .iter()
            .map(|first| heads.partition_point(|head| head < first))
            .collect();
        Self {
            chains: heads.iter().map(chain).collect(),
            chain_of,
        }
    }
}

/// A line for each operator, with all that must be the same on every node.
pub(super) fn graph_signature(plan: &Plan) -> Vec<String> {
    let line = |(index, operator): (usize, &PlannedOperator)| {
        let spec = &operator.def.spec;
        let id = &operator.id;
        let instances = operator.instances;
        let inputs = plan.inputs(index).filter(|_| !operator.after_dead_letters);
        let inputs = inputs.map(|edge| {
            format!(
                ", {} by {} of {}",
                plan.operators[edge.from].id,
                edge.route.name(),
                (edge.shape)()
            )
        });
        let fingerprint = spec
            .fingerprint
            .iter()
            .map(|(name, value)| format!(", {name} {value}"));
        format!(
            "`{id}`: {instances} × {}{}",
            spec.kind,
            inputs.chain(fingerprint).collect::<String>()
        )
    };
    plan.operators.iter().enumerate().map(line).collect()
}
