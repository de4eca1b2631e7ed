//! Chooses the worker for each instance of each chain of operators.
//!
//! Chains of the same parallelism and label form a group, like a slot sharing group in Flink. A
//! group is placed instance by instance, each on the worker that then has the fewest actors for its
//! cores. Pinned groups go first, because they have the least choice, and then the widest.

use std::{cmp::Reverse, collections::BTreeMap};

use tejo_core::cluster::OperatorChain;

use crate::membership::Member;

/// Scales actors per core to a whole number. Every count of cores up to 10 divides it exactly.
const LOAD_SCALE: usize = 5040;

/// A worker that may get actors.
pub(super) struct Candidate<'a> {
    pub(super) member: &'a Member,
    /// The number of other deployments' actors on the worker.
    pub(super) actors: usize,
    /// Whether the worker gets only what no other can take.
    pub(super) is_last_resort: bool,
}

/// The worker of each instance of each chain.
pub(super) type Placement<'a> = Vec<Vec<&'a Member>>;

/// What the chains of one group have in common. Groups are placed in the order of these keys.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct GroupKey<'a> {
    is_unpinned: bool,
    parallelism: Reverse<usize>,
    label: Option<&'a str>,
    /// The index of a chain that is a group by itself.
    lone_chain: Option<usize>,
}

/// Places all chains, or says why one cannot be placed.
pub(super) fn place<'a>(
    chains: &[OperatorChain],
    candidates: &[Candidate<'a>],
) -> Result<Placement<'a>, String> {
    let mut actor_counts: Vec<_> = candidates
        .iter()
        .map(|candidate| candidate.actors)
        .collect();
    let mut placement = vec![Vec::new(); chains.len()];

    for (key, group) in group_chains(chains) {
        let Reverse(parallelism) = key.parallelism;
        let new_actors: usize = group.iter().map(|chain| chains[*chain].length).sum();
        for _ in 0..parallelism {
            let Some(chosen) = least_loaded(candidates, &actor_counts, new_actors, key.label)
            else {
                return Err(explain_failure(&chains[group[0]], candidates));
            };
            actor_counts[chosen] += new_actors;
            for chain in &group {
                placement[*chain].push(candidates[chosen].member);
            }
        }
    }

    // This gives each worker consecutive instances, and so one range of key groups.
    for members in &mut placement {
        members.sort_by(|a, b| a.name.cmp(&b.name));
    }
    Ok(placement)
}

/// Returns the indices of the chains in each group.
fn group_chains(chains: &[OperatorChain]) -> BTreeMap<GroupKey<'_>, Vec<usize>> {
    // Chains of one instance, such as sources and sinks, are spread over the workers. If there are
    // no others they stay together, because then nothing need cross the network.
    let has_parallel_chain = chains.iter().any(|chain| chain.parallelism > 1);

    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (index, chain) in chains.iter().enumerate() {
        let label = chain.pin.as_ref().map(|(_, label)| label.as_str());
        let key = GroupKey {
            is_unpinned: label.is_none(),
            parallelism: Reverse(chain.parallelism),
            label,
            lone_chain: (chain.parallelism == 1 && has_parallel_chain).then_some(index),
        };
        groups.entry(key).or_default().push(index);
    }
    groups
}

/// Returns the index of the candidate with the label that would have the least load with
/// `new_actors` more. Of equal ones, it is the first.
fn least_loaded(
    candidates: &[Candidate<'_>],
    actor_counts: &[usize],
    new_actors: usize,
    label: Option<&str>,
) -> Option<usize> {
    let is_allowed =
        |index: &usize| label.is_none_or(|label| has_label(candidates[*index].member, label));
    let cost = |index: &usize| {
        let candidate = &candidates[*index];
        let actors = actor_counts[*index] + new_actors;
        let load = actors * LOAD_SCALE / candidate.member.cores.max(1);
        (candidate.is_last_resort, load)
    };
    (0..candidates.len()).filter(is_allowed).min_by_key(cost)
}

/// A node's name counts as one of its labels.
fn has_label(member: &Member, label: &str) -> bool {
    member.name == label || member.labels.iter().any(|own| own == label)
}

fn explain_failure(chain: &OperatorChain, candidates: &[Candidate<'_>]) -> String {
    let Some((operator, label)) = &chain.pin else {
        return "no node can take actors".to_owned();
    };

    let choices: Vec<_> = candidates
        .iter()
        .map(|candidate| name_with_labels(candidate.member))
        .collect();
    format!(
        "operator `{operator}` is pinned to `{label}`, and no node that can take actors has \
         that label or name; start one with `--label {label}`, or choose among: {choices}",
        choices = choices.join(", ")
    )
}

fn name_with_labels(member: &Member) -> String {
    let name = &member.name;
    if member.labels.is_empty() {
        format!("`{name}`")
    } else {
        format!("`{name}` ({labels})", labels = member.labels.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct TestNode {
        member: Member,
        actors: usize,
    }

    fn node(name: &str, cores: usize) -> TestNode {
        let member = Member {
            name: name.into(),
            cores,
            ..Member::default()
        };
        TestNode { member, actors: 0 }
    }

    /// Three idle nodes of one core each, of which `c` has the label `disk`.
    fn three_nodes() -> [TestNode; 3] {
        let mut nodes = [node("a", 1), node("b", 1), node("c", 1)];
        nodes[2].member.labels.push("disk".into());
        nodes
    }

    fn chain(width: usize) -> OperatorChain {
        OperatorChain {
            length: 2,
            shown_length: 2,
            parallelism: width,
            pin: None,
        }
    }

    fn pinned(width: usize, label: &str) -> OperatorChain {
        OperatorChain {
            pin: Some(("in".into(), label.into())),
            ..chain(width)
        }
    }

    /// For each chain, the names of its instances' nodes in a row.
    fn names(chains: &[OperatorChain], nodes: &[TestNode]) -> Result<Vec<String>, String> {
        let candidates: Vec<_> = nodes
            .iter()
            .map(|node| Candidate {
                member: &node.member,
                actors: node.actors,
                is_last_resort: false,
            })
            .collect();
        let placement = place(chains, &candidates)?;
        Ok(placement
            .iter()
            .map(|members| members.iter().map(|member| &*member.name).collect())
            .collect())
    }

    #[test]
    fn parallel_chains_share_nodes_and_single_actors_are_spread() {
        let chains = [chain(1), chain(3), chain(3), chain(1)];
        let placed = names(&chains, &three_nodes()).unwrap();
        assert_eq!(placed, ["a", "abc", "abc", "b"]);
    }

    #[test]
    fn a_pipeline_without_parallelism_stays_on_one_node() {
        let placed = names(&[chain(1), chain(1)], &three_nodes()).unwrap();
        assert_eq!(placed, ["a", "a"]);
    }

    #[test]
    fn actors_follow_cores_and_load() {
        let unequal = [node("a", 1), node("b", 3)];
        assert_eq!(names(&[chain(4)], &unequal).unwrap(), ["abbb"]);

        let mut one_busy = three_nodes();
        one_busy[0].actors = 9;
        assert_eq!(names(&[chain(2)], &one_busy).unwrap(), ["bc"]);
    }

    #[test]
    fn a_pin_names_a_label_or_a_node() {
        let chains = [pinned(2, "disk"), pinned(1, "b")];
        assert_eq!(names(&chains, &three_nodes()).unwrap(), ["cc", "b"]);

        let refusal = names(&[pinned(1, "gpu")], &three_nodes()).unwrap_err();
        assert!(refusal.contains("`in` is pinned to `gpu`"), "{refusal}");
        assert!(refusal.contains("`a`, `b`, `c` (disk)"), "{refusal}");
    }
}
