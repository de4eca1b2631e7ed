//! Prints a graph as text, Mermaid, DOT or JSON.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tejo_core::{Blueprint, BlueprintEdge, BlueprintOperator, Pipeline};

#[derive(Deserialize, JsonSchema)]
pub(crate) struct PlanOptions {
    /// How to print it
    #[serde(default, rename = "as")]
    form: Form,
    /// Instances of each operator [default: the number of cores]
    parallelism: Option<usize>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Form {
    #[default]
    Text,
    Mermaid,
    Dot,
    Json,
}

impl PlanOptions {
    pub(crate) fn pipeline(&self, name: &str) -> Pipeline {
        self.parallelism
            .into_iter()
            .fold(Pipeline::new(name), Pipeline::parallelism)
    }

    pub(crate) fn render(&self, plan: &Blueprint) -> String {
        match self.form {
            Form::Text => text(plan),
            Form::Mermaid => mermaid(plan),
            Form::Dot => dot(plan),
            Form::Json => serde_json::to_string_pretty(plan).unwrap_or_default() + "\n",
        }
    }
}

fn about(operator: &BlueprintOperator) -> String {
    format!(
        "{kind} ×{instances}",
        kind = operator.kind,
        instances = operator.parallelism
    )
}

/// The port and routing of an edge, where they are not the usual ones. A port's name is any text,
/// so it is tamed.
fn label(edge: &BlueprintEdge) -> String {
    let port = edge
        .port
        .replace(|c: char| !c.is_alphanumeric() && !"-_. ".contains(c), "_");
    let parts = [(port.as_str(), "out"), (&edge.routing, "forward")];
    parts
        .iter()
        .filter(|(part, usual)| part != usual)
        .map(|(part, _)| *part)
        .collect::<Vec<_>>()
        .join(", ")
}

fn text(plan: &Blueprint) -> String {
    let mut rows = vec![["operator", "kind", "state", "inputs"].map(String::from)];
    rows.extend(plan.operators.iter().map(|operator| {
        let inputs =
            plan.edges
                .iter()
                .filter(|edge| edge.to == operator.id)
                .map(|edge| match label(edge).as_str() {
                    "" => edge.from.clone(),
                    label => format!("{from} ({label})", from = edge.from),
                });
        let state = if operator.stateful { "yes" } else { "" };
        [
            operator.id.clone(),
            about(operator),
            state.to_owned(),
            inputs.collect::<Vec<_>>().join(", "),
        ]
    }));
    super::report::table(&rows)
}

/// Nodes are numbered, because an id such as `end` would be read as a keyword.
fn mermaid(plan: &Blueprint) -> String {
    let number = |id: &str| {
        plan.operators
            .iter()
            .position(|operator| operator.id == id)
            .unwrap_or(0)
    };
    let nodes =
        plan.operators.iter().enumerate().map(|(n, operator)| {
            format!("    n{n}[\"{}<br/>{}\"]\n", operator.id, about(operator))
        });
    let edges = plan.edges.iter().map(|edge| {
        let label = Some(label(edge))
            .filter(|label| !label.is_empty())
            .map(|label| format!("|\"{label}\"|"));
        format!(
            "    n{} -->{} n{}\n",
            number(&edge.from),
            label.unwrap_or_default(),
            number(&edge.to)
        )
    });
    format!("flowchart LR\n{}", nodes.chain(edges).collect::<String>())
}

fn dot(plan: &Blueprint) -> String {
    let nodes = plan.operators.iter().map(|operator| {
        format!(
            "    \"{id}\" [label=\"{id}\\n{}\"];\n",
            about(operator),
            id = operator.id
        )
    });
    let edges = plan.edges.iter().map(|edge| {
        format!(
            "    \"{}\" -> \"{}\" [label=\"{}\"];\n",
            edge.from,
            edge.to,
            label(edge)
        )
    });
    format!(
        "digraph \"{}\" {{\n    rankdir=LR;\n    node [shape=box];\n{}}}\n",
        plan.name,
        nodes.chain(edges).collect::<String>()
    )
}
