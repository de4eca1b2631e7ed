//! The `plan` command, which prints an app's graph as text, Mermaid, DOT or JSON.

use clap::{ArgMatches, Command};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tejo_core::{Blueprint, BlueprintEdge, BlueprintOperator, Pipeline, Result};

use crate::{
    catalogue::RegisteredApp,
    flags::{self, Flags},
    output::{print, table},
};

#[derive(Deserialize, JsonSchema)]
struct PlanOptions {
    /// How to print it
    #[serde(default, rename = "as")]
    format: PlanFormat,
    /// Instances of each operator [default: the number of cores]
    parallelism: Option<usize>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum PlanFormat {
    #[default]
    Text,
    Mermaid,
    Dot,
    Json,
}

/// The subcommand of `plan` for one app. None of the app's flags is required, because a graph can
/// be drawn without its endpoints.
pub(crate) fn app_command(app: &RegisteredApp) -> Command {
    let app_args = app.flags.args().into_iter().map(|arg| arg.required(false));
    Command::new(app.name)
        .about(app.flags.summary())
        .args(app_args)
        .args(Flags::of::<PlanOptions>().args())
}

pub(crate) fn run(app: &RegisteredApp, matches: &ArgMatches) -> Result {
    let options: PlanOptions = flags::from_matches(matches)?;
    let mut pipeline = Pipeline::new(app.name);
    if let Some(parallelism) = options.parallelism {
        pipeline = pipeline.parallelism(parallelism);
    }

    let mut params = app.flags.values(matches)?;
    app.flags.fill_in_endpoints(&mut params);
    app.build(params, &pipeline)?;

    let blueprint = pipeline.plan()?;
    print(&match options.format {
        PlanFormat::Text => as_text(&blueprint),
        PlanFormat::Mermaid => as_mermaid(&blueprint),
        PlanFormat::Dot => as_dot(&blueprint),
        PlanFormat::Json => serde_json::to_string_pretty(&blueprint).unwrap_or_default() + "\n",
    })
}

fn operator_label(operator: &BlueprintOperator) -> String {
    format!(
        "{kind} ×{instances}",
        kind = operator.kind,
        instances = operator.parallelism
    )
}

/// The port and routing of an edge, where they are not the usual ones.
fn edge_label(edge: &BlueprintEdge) -> String {
    // A port's name is any text, and must not break the syntax of Mermaid or DOT.
    let is_safe = |character: char| character.is_alphanumeric() || "-_. ".contains(character);
    let port = edge.port.replace(|character| !is_safe(character), "_");

    let mut parts = Vec::new();
    if port != "out" {
        parts.push(port.as_str());
    }
    if edge.routing != "forward" {
        parts.push(&edge.routing);
    }
    parts.join(", ")
}

fn as_text(blueprint: &Blueprint) -> String {
    let mut rows = vec![["operator", "kind", "state", "inputs"].map(String::from)];
    for operator in &blueprint.operators {
        let edges = blueprint.edges.iter().filter(|edge| edge.to == operator.id);
        let inputs: Vec<_> = edges.map(input_as_text).collect();
        let state = if operator.stateful { "yes" } else { "" };
        rows.push([
            operator.id.clone(),
            operator_label(operator),
            state.to_owned(),
            inputs.join(", "),
        ]);
    }
    table(&rows)
}

fn input_as_text(edge: &BlueprintEdge) -> String {
    match edge_label(edge).as_str() {
        "" => edge.from.clone(),
        label => format!("{from} ({label})", from = edge.from),
    }
}

/// Operators are numbered, because Mermaid would read an id such as `end` as a keyword.
fn as_mermaid(blueprint: &Blueprint) -> String {
    let operators = &blueprint.operators;
    let number_of = |id: &str| {
        let index = operators.iter().position(|operator| operator.id == id);
        index.unwrap_or(0)
    };

    let mut text = "flowchart LR\n".to_owned();
    for (number, operator) in operators.iter().enumerate() {
        let id = &operator.id;
        let label = operator_label(operator);
        text += &format!("    n{number}[\"{id}<br/>{label}\"]\n");
    }
    for edge in &blueprint.edges {
        let from = number_of(&edge.from);
        let to = number_of(&edge.to);
        text += &match edge_label(edge).as_str() {
            "" => format!("    n{from} --> n{to}\n"),
            label => format!("    n{from} -->|\"{label}\"| n{to}\n"),
        };
    }
    text
}

fn as_dot(blueprint: &Blueprint) -> String {
    let name = &blueprint.name;
    let mut text = format!("digraph \"{name}\" {{\n    rankdir=LR;\n    node [shape=box];\n");
    for operator in &blueprint.operators {
        let id = &operator.id;
        let label = operator_label(operator);
        text += &format!("    \"{id}\" [label=\"{id}\\n{label}\"];\n");
    }
    for edge in &blueprint.edges {
        let BlueprintEdge { from, to, .. } = edge;
        let label = edge_label(edge);
        text += &format!("    \"{from}\" -> \"{to}\" [label=\"{label}\"];\n");
    }
    text + "}\n"
}
