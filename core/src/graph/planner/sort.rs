//! Sorts a graph's operators so that each comes after its inputs, or names the cycle that prevents
//! it.

use crate::{
    base::{Error, Result},
    graph::EdgeDef,
};

/// The indices of the operators, each after its inputs. Where there is a choice, the operator that
/// was added first comes first. `ids` has one id for each operator.
pub(super) fn topological_order(edges: &[EdgeDef], ids: &[String]) -> Result<Vec<usize>> {
    let mut order = Vec::with_capacity(ids.len());
    let mut is_placed = vec![false; ids.len()];
    while let Some(operator) = next_to_place(edges, &is_placed) {
        is_placed[operator] = true;
        order.push(operator);
    }

    let Some(unplaced) = is_placed.iter().position(|is_placed| !is_placed) else {
        return Ok(order);
    };
    let names: Vec<_> = find_cycle(edges, &is_placed, unplaced)
        .into_iter()
        .map(|operator| format!("`{id}`", id = ids[operator]))
        .collect();
    Err(Error::usage(format!(
        "the graph has a cycle: {path}; remove one of its connections",
        path = names.join(" → ")
    )))
}

fn next_to_place(edges: &[EdgeDef], is_placed: &[bool]) -> Option<usize> {
    let mut unplaced = (0..is_placed.len()).filter(|&operator| !is_placed[operator]);
    unplaced.find(|&operator| unplaced_sender(edges, is_placed, operator).is_none())
}

fn unplaced_sender(edges: &[EdgeDef], is_placed: &[bool], receiver: usize) -> Option<usize> {
    let inputs = edges.iter().filter(|edge| edge.to == receiver);
    inputs
        .map(|edge| edge.from)
        .find(|&sender| !is_placed[sender])
}

/// A cycle in the direction of its edges, with its first operator again at the end.
///
/// Each operator that could not be placed has such a sender, so a walk upstream from `start` must
/// come back to an operator that it has visited.
fn find_cycle(edges: &[EdgeDef], is_placed: &[bool], start: usize) -> Vec<usize> {
    let mut visited = Vec::new();
    let mut operator = start;
    while !visited.contains(&operator) {
        visited.push(operator);
        operator = unplaced_sender(edges, is_placed, operator).unwrap_or(operator);
    }

    let mut cycle: Vec<_> = visited
        .into_iter()
        .skip_while(|&step| step != operator)
        .collect();
    cycle.push(operator);
    cycle.reverse();
    cycle
}
