//! The mistakes for which a graph is refused before it is sorted. Each error names the operator or
//! the setting, and the remedy.

use std::collections::HashSet;

use super::Graph;
use crate::{
    base::{Error, Result, check_name},
    data::KEY_GROUPS,
    plan::{OperatorRole, RouteKind},
};

/// Gives each operator its id: the user's, or else its label or kind, with a number where that
/// repeats.
pub(super) fn assign_ids(graph: &Graph) -> Result<Vec<String>> {
    // Users' ids come first, so that a generated id never takes one of them.
    let mut taken = HashSet::new();
    for operator in &graph.operators {
        let Some(id) = &operator.spec.id else {
            continue;
        };
        check_name("an operator's id", id)?;
        if !taken.insert(id.clone()) {
            return Err(Error::usage(format!(
                "two operators have the id `{id}`; give each its own"
            )));
        }
    }

    let mut ids = Vec::new();
    for operator in &graph.operators {
        let spec = &operator.spec;
        ids.push(match &spec.id {
            Some(id) => id.clone(),
            None => generate_id(spec.label.as_deref().unwrap_or(spec.kind), &mut taken),
        });
    }
    Ok(ids)
}

/// Takes the first of `prefix`, `prefix-2`, `prefix-3` and so on that is free.
fn generate_id(prefix: &str, taken: &mut HashSet<String>) -> String {
    let mut id = prefix.to_owned();
    let mut number = 1;
    while !taken.insert(id.clone()) {
        number += 1;
        id = format!("{prefix}-{number}");
    }
    id
}

/// Checks the pipeline's name and settings, and the parallelism of each operator.
pub(super) fn check_settings(graph: &Graph, ids: &[String]) -> Result {
    check_name("a pipeline's name", &graph.name)?;
    check_parallelism(graph, ids)?;

    let settings = &graph.settings;
    if let Some(rate) = settings.rate
        && !(0.001..=1e12).contains(&rate)
    {
        return Err(Error::usage(format!(
            "the rate is {rate} records a second; give at least 0.001, or no rate"
        )));
    }
    if let Some(id) = settings.pins.keys().find(|id| !ids.contains(id)) {
        return Err(Error::usage(format!(
            "there is no operator `{id}` to pin; there are: {known}",
            known = ids.join(", ")
        )));
    }
    if let Some(interval) = settings.checkpoint_interval
        && interval.is_zero()
    {
        return Err(Error::usage(
            "the checkpoint interval is zero; give a positive one, such as 1s",
        ));
    }
    Ok(())
}

fn check_parallelism(graph: &Graph, ids: &[String]) -> Result {
    for (operator, id) in graph.operators.iter().zip(ids) {
        if let Some(parallelism) = operator.spec.parallelism {
            check_parallelism_range(&format!("operator `{id}`"), parallelism)?;
        }
    }
    check_parallelism_range("the pipeline", graph.settings.parallelism)?;

    for (operator, id) in graph.operators.iter().zip(ids) {
        if operator.spec.single && operator.spec.parallelism != Some(1) {
            return Err(Error::usage(format!(
                "operator `{id}` always has one instance; set parallelism on a step after it"
            )));
        }
    }
    Ok(())
}

/// Each instance must own at least one key group.
fn check_parallelism_range(subject: &str, parallelism: usize) -> Result {
    if (1..=KEY_GROUPS).contains(&parallelism) {
        return Ok(());
    }
    Err(Error::usage(format!(
        "{subject} has parallelism {parallelism}; choose from 1 to {KEY_GROUPS}"
    )))
}

/// Checks that the graph has a source, and that every input and output is properly connected.
pub(super) fn check_connections(graph: &Graph, ids: &[String]) -> Result {
    let roles = || graph.operators.iter().map(|operator| operator.spec.role);
    if !roles().any(OperatorRole::is_source) {
        return Err(Error::usage(format!(
            "pipeline `{name}` has no source; add one",
            name = graph.name
        )));
    }
    let collectors = roles().filter(|role| *role == OperatorRole::DeadLetters);
    if collectors.count() > 1 {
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
        check_inputs(graph, index, id)?;
        check_outputs(graph, index, id)?;
    }
    Ok(())
}

fn check_inputs(graph: &Graph, operator: usize, id: &str) -> Result {
    let inputs: Vec<_> = graph
        .edges
        .iter()
        .filter(|edge| edge.to == operator)
        .collect();

    // The planner connects the dead letters' operator itself.
    let role = graph.operators[operator].spec.role;
    let needs_input = !role.is_source() && role != OperatorRole::DeadLetters;
    if needs_input && inputs.is_empty() {
        return Err(Error::usage(format!(
            "operator `{id}` has no input; connect a stream to it"
        )));
    }

    for route in inputs.iter().map(|edge| &edge.route) {
        let must_be_balanced = route.keep_order || route.batch_size.is_some();
        if must_be_balanced && !matches!(route.kind, RouteKind::Balanced(_)) {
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
    Ok(())
}

fn check_outputs(graph: &Graph, operator: usize, id: &str) -> Result {
    for (number, port) in graph.operators[operator].ports.iter().enumerate() {
        let consumers = graph
            .edges
            .iter()
            .filter(|edge| edge.from == operator && edge.port == number)
            .count();
        let problem = match consumers {
            0 => "leads nowhere; send it to a sink, or call `discard` on it",
            2.. if port.copier.is_none() => "was taken twice; take it once and clone the stream",
            _ => continue,
        };
        return Err(Error::usage(format!(
            "output `{name}` of operator `{id}` {problem}",
            name = port.name
        )));
    }
    Ok(())
}
