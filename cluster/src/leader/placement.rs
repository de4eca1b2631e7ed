//! Which node gets each instance of each chain of operators.
//!
//! Chains of the same width and label are placed together, instance by instance, each on the node
//! that then has the fewest actors for its cores. The pinned go first, because they have the least
//! choice, and then the widest.

use std::{cmp::Reverse, collections::BTreeMap};

use tejo_core::spread::OperatorChain;

use crate::membership::Member;

pub(crate) struct Candidate<'a> {
    pub(crate) member: &'a Member,
    /// Those of other pipelines.
    pub(crate) actors: usize,
    /// Whether it gets only what no other node can take.
    pub(crate) is_last_resort: bool,
}

fn has(member: &Member, label: &str) -> bool {
    member.name == label || member.labels.iter().any(|own| own == label)
}

fn unplaceable(chain: &OperatorChain, candidates: &[Candidate<'_>]) -> String {
    let Some((operator, label)) = &chain.pin else {
        return "no node can take actors".to_owned();
    };
    let describe = |Candidate { member, .. }: &Candidate<'_>| match &member.labels[..] {
        [] => format!("`{}`", member.name),
        labels => format!("`{}` ({})", member.name, labels.join(", ")),
    };
    format!(
        "operator `{operator}` is pinned to `{label}`, and no node that can take actors has \
         that label or name; start one with `--label {label}`, or choose among: {}",
        candidates
            .iter()
            .map(describe)
            .collect::<Vec<_>>()
            .join(", ")
    )
}

pub(crate) fn place<'a>(
    chains: &[OperatorChain],
    candidates: &[Candidate<'a>],
) -> Result<Vec<Vec<&'a Member>>, String> {
    // Single actors, such as sources and sinks, go apart, unless there are no others: then nothing
    // need cross the network.
    let is_wide = chains.iter().any(|chain| chain.width > 1);
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (index, chain) in chains.iter().enumerate() {
        let label = chain.pin.as_ref().map(|(_, label)| label);
        let apart = (chain.width == 1 && is_wide).then_some(index);
        groups
            .entry((label.is_none(), Reverse(chain.width), label, apart))
            .or_default()
            .push(index);
    }
    let mut actors: Vec<_> = candidates
        .iter()
        .map(|candidate| candidate.actors)
        .collect();
    let mut placed = vec![Vec::new(); chains.len()];
    for ((_, Reverse(width), label, _), group) in groups {
        let length: usize = group.iter().map(|index| chains[*index].length).sum();
        for _ in 0..width {
            let allowed = (0..candidates.len())
                .filter(|node| label.is_none_or(|label| has(candidates[*node].member, label)));
            let burden = |node: &usize| {
                (
                    candidates[*node].is_last_resort,
                    (actors[*node] + length) * 5040 / candidates[*node].member.cores.max(1),
                )
            };
            let node = allowed
                .min_by_key(burden)
                .ok_or_else(|| unplaceable(&chains[group[0]], candidates))?;
            actors[node] += length;
            for index in group.iter() {
                placed[*index].push(candidates[node].member);
            }
        }
    }
    // A node has a run of instances, and so of key groups.
    for members in placed.iter_mut() {
        members.sort_by(|a, b| a.name.cmp(&b.name));
    }
    Ok(placed)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each node is its name, its cores, and the actors that it has. The one named `c` has the
    /// label `disk`.
    fn names(
        chains: &[(usize, Option<&str>)],
        nodes: &[(&str, usize, usize)],
    ) -> Result<Vec<String>, String> {
        let chain = |&(width, label): &(usize, Option<&str>)| OperatorChain {
            length: 2,
            width,
            pin: label.map(|label| ("in".into(), label.into())),
        };
        let member = |&(name, cores, _): &(&str, usize, usize)| Member {
            name: name.into(),
            cores,
            labels: (name == "c").then(|| "disk".into()).into_iter().collect(),
            ..Member::default()
        };
        let members: Vec<_> = nodes.iter().map(member).collect();
        let candidates: Vec<_> = members
            .iter()
            .zip(nodes)
            .map(|(member, node)| Candidate {
                member,
                actors: node.2,
                is_last_resort: false,
            })
            .collect();
        let placed = place(&chains.iter().map(chain).collect::<Vec<_>>(), &candidates)?;
        Ok(placed
            .iter()
            .map(|members| members.iter().map(|member| &*member.name).collect())
            .collect())
    }

    #[test]
    fn actors_follow_cores_load_and_pins() {
        let even = [("a", 1, 0), ("b", 1, 0), ("c", 1, 0)];
        assert_eq!(
            names(&[(1, None), (3, None), (3, None), (1, None)], &even).unwrap(),
            ["a", "abc", "abc", "b"]
        );
        assert_eq!(
            names(&[(4, None)], &[("a", 1, 0), ("b", 3, 0)]).unwrap(),
            ["abbb"]
        );
        assert_eq!(
            names(&[(2, None)], &[("a", 1, 9), ("b", 1, 0), ("c", 1, 0)]).unwrap(),
            ["bc"]
        );
        assert_eq!(names(&[(1, None), (1, None)], &even).unwrap(), ["a", "a"]);
        assert_eq!(
            names(&[(2, Some("disk")), (1, Some("b"))], &even).unwrap(),
            ["cc", "b"]
        );
        let refusal = names(&[(1, Some("gpu"))], &even).unwrap_err();
        assert!(
            refusal.contains("`in` is pinned to `gpu`") && refusal.contains("`a`, `b`, `c` (disk)"),
            "{refusal}"
        );
    }
}
