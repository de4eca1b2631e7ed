//! The mistakes for which a graph is refused.

use std::collections::HashSet;

use super::Graph;
use crate::{
    base::{Error, Result, check_name},
    data::KEY_GROUPS,
    plan::{OperatorRole, RouteKind},
};

/// Gives each operator its id: the user's, or its kind with a number where that repeats.
pub(super) fn assign_ids(graph: &Graph) -> Result<Vec<String>> {
    let mut taken = HashSet::new();
    for id in graph
        .operators
        .iter()
        .filter_map(|operator| operator.spec.id.as_ref())
    {
        check_name("an operator's id", id)?;
        if !taken.insert(id.clone()) {
            return Err(Error::usage(format!(
                "two operators have the id `{id}`; give each its own"
            )));
        }
    }
    let ids = graph.operators.iter().map(|operator| {
        operator.spec.id.clone().unwrap_or_else(|| {
            let stem = operator.spec.label.as_deref().unwrap_or(operator.spec.kind);
            let mut candidates =
                std::iter::once(stem.to_owned()).chain((2..).map(|n| format!("{stem}-{n}")));
            candidates
                .find(|id| taken.insert(id.clone()))
                .unwrap_or_default()
        })
    });
    Ok(ids.collect())
}

pub(super) fn check_settings(graph: &Graph, ids: &[String]) -> Result {
    check_name("a pipeline's name", &graph.name)?;
    let settings = &graph.settings;
    let own = graph
        .operators
        .iter()
        .zip(ids)
        .filter_map(|(operator, id)| {
            Some((format!("operator `{id}`"), operator.spec.parallelism?))
        });
    for (who, asked) in own.chain([("the pipeline".to_owned(), settings.parallelism)]) {
        if !(1..=KEY_GROUPS).contains(&asked) {
            return Err(Error::usage(format!(
                "{who} has parallelism {asked}; choose from 1 to {KEY_GROUPS}"
            )));
        }
    }
    if let Some((_, id)) = graph
        .operators
        .iter()
        .zip(ids)
        .find(|(operator, _)| operator.spec.single && operator.spec.parallelism != Some(1))
    {
        return Err(Error::usage(format!(
            "operator `{id}` always has one instance; set parallelism on a step after it"
        )));
    }
    if let Some(rate) = settings.rate.filter(|rate| !(0.001..=1e12).contains(rate)) {
        return Err(Error::usage(format!(
            "the rate is {rate} records a second; give at least 0.001, or no rate"
        )));
    }
    if let Some(id) = settings.pins.keys().find(|id| !ids.contains(id)) {
        return Err(Error::usage(format!(
            "there is no operator `{id}` to pin; there are: {}",
            ids.join(", ")
        )));
    }
    if settings
        .checkpoint_interval
        .is_some_and(|interval| interval.is_zero())
    {
        return Err(Error::usage(
            "the checkpoint interval is zero; give a positive one, such as 1s",
        ));
    }
    Ok(())
}

pub(super) fn check_connections(graph: &Graph, ids: &[String]) -> Result {
    if !graph
        .operators
        .iter()
        .any(|operator| operator.spec.role.is_source())
    {
        return Err(Error::usage(format!(
            "pipeline `{name}` has no source; add one",
            name = graph.name
        )));
    }
    if graph
        .operators
        .iter()
        .filter(|operator| operator.spec.role == OperatorRole::DeadLetters)
        .count()
        > 1
    {
        return Err(Error::usage(
            "`dead_letters` was called twice; call it once and clone the stream",
        ));
    }
    for (index, (operator, id)) in graph.operators.iter().zip(ids).enumerate() {
        if operator.exposed && !operator.spec.keyed {
            return Err(Error::usage(format!(
                "operator `{id}` has no state by key; call `expose_state` right after a keyed step"
            )));
        }
        let inputs: Vec<_> = graph.edges.iter().filter(|edge| edge.to == index).collect();
        if inputs.is_empty()
            && !operator.spec.role.is_source()
            && operator.spec.role != OperatorRole::DeadLetters
        {
            return Err(Error::usage(format!(
                "operator `{id}` has no input; connect a stream to it"
            )));
        }
        for route in inputs.iter().map(|edge| &edge.route) {
            if (route.keep_order || route.batch_size.is_some())
                && !matches!(route.kind, RouteKind::Balanced(_))
            {
                return Err(Error::usage(format!(
                    "the input of operator `{id}` has `keep_order` or `batch_size` on {kind} \
                     routing; they go with `Routing::balanced` and `Routing::shuffle`",
                    kind = route.name()
                )));
            }
            if route.keep_order && inputs.len() > 1 {
                return Err(Error::usage(format!(
                    "operator `{id}` has several inputs, so it cannot keep the order of one"
                )));
            }
        }
        for (number, port) in operator.ports.iter().enumerate() {
            let consumers = graph
                .edges
                .iter()
                .filter(|edge| (edge.from, edge.port) == (index, number))
                .count();
            let problem = match consumers {
                0 => "leads nowhere; send it to a sink, or call `discard` on it",
                2.. if port.copier.is_none() => {
                    "was taken twice; take it once and clone the stream"
                }
                _ => continue,
            };
            return Err(Error::usage(format!(
                "output `{name}` of operator `{id}` {problem}",
                name = port.name
            )));
        }
    }
    Ok(())
}

/// Operators in an order in which each comes after its inputs.
pub(crate) fn sort(count: usize, edges: &[(usize, usize)], ids: &[String]) -> Result<Vec<usize>> {
    let mut order = Vec::with_capacity(count);
    let mut placed = vec![false; count];
    let unplaced_input = |operator, placed: &[bool]| {
        edges
            .iter()
            .find(|(from, to)| *to == operator && !placed[*from])
            .map(|edge| edge.0)
    };
    while let Some(next) = (0..count)
        .find(|&operator| !placed[operator] && unplaced_input(operator, &placed).is_none())
    {
        placed[next] = true;
        order.push(next);
    }
    let Some(mut operator) = placed.iter().position(|placed| !placed) else {
        return Ok(order);
    };
    let mut path = Vec::new();
    while !path.contains(&operator) {
        path.push(operator);
        operator = unplaced_input(operator, &placed).unwrap_or(operator);
    }
    let cycle = path
        .iter()
        .skip_while(|&&step| step != operator)
        .chain([&operator])
        .collect::<Vec<_>>();
    let names: Vec<_> = cycle
        .into_iter()
        .rev()
        .map(|&operator| format!("`{}`", ids[operator]))
        .collect();
    Err(Error::usage(format!(
        "the graph has a cycle: {path}; remove one of its connections",
        path = names.join(" → ")
    )))
}
