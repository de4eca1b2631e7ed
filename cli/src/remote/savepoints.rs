//! The `savepoint` command, which manages the savepoints of a server's pipeline.

use clap::{Arg, ArgMatches, Command};
use indicatif::HumanBytes;
use serde::Deserialize;
use serde_json::{Value, json};
use tejo_core::{Result, Timestamp};

use super::{RemoteServer, TARGET_ARG, pipeline_command};
use crate::{
    flags,
    output::{print, print_json, printable, table},
};

pub(super) const COMMAND: &str = "savepoint";

const NAME_ARG: &str = "savepoint";

/// A savepoint in a server's answer.
#[derive(Deserialize)]
struct Savepoint {
    name: String,
    checkpoint: u64,
    at: i64,
    bytes: u64,
    damage: Option<String>,
}

pub(super) fn command() -> Command {
    let name = Arg::new(NAME_ARG)
        .value_name("SAVEPOINT")
        .required(true)
        .help("The savepoint's name");
    let with_name = |command, about| pipeline_command(command, about).arg(name.clone());

    Command::new(COMMAND)
        .about("Manages the savepoints of a server's pipeline")
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommands([
            with_name(
                "create",
                "Keeps a pipeline's state as it is now, under a name",
            ),
            pipeline_command("list", "Lists its savepoints"),
            with_name("delete", "Deletes one"),
            with_name(
                "restore",
                "Has a pipeline that is stopped go on from one at its next start",
            ),
        ])
}

pub(super) fn run(matches: &ArgMatches) -> Result {
    let Some((action, matches)) = matches.subcommand() else {
        return Ok(());
    };
    let server = RemoteServer::new(flags::from_matches(matches)?)?;
    let argument = |name| matches.get_one::<String>(name).map_or("", String::as_str);
    let pipeline = argument(TARGET_ARG);
    let all = ["pipelines", pipeline, "savepoints"];
    if action == "list" {
        let answer = server.get(&all)?;
        return show(&server, &answer, &answer);
    }

    let name = argument(NAME_ARG);
    match action {
        "create" => {
            let answer = server.post(&all, Some(&json!({ "name": name })))?;
            show(&server, &answer, &json!([answer]))
        }
        "delete" => server.delete(&["pipelines", pipeline, "savepoints", name]),
        _ => {
            let path = ["pipelines", pipeline, "savepoints", name, "restore"];
            server.show(&server.post(&path, None)?)
        }
    }
}

/// Prints the server's `answer` as JSON, or the `list` of its savepoints as a table.
fn show(server: &RemoteServer, answer: &Value, list: &Value) -> Result {
    if server.prints_json {
        return print_json(answer);
    }
    let savepoints: Vec<Savepoint> = server.decode(list)?;
    if savepoints.is_empty() {
        return print("no savepoints; take one with `savepoint create`\n");
    }

    let mut rows = vec![["name", "checkpoint", "taken", "size", "damage"].map(String::from)];
    for savepoint in savepoints {
        rows.push([
            printable(&savepoint.name),
            savepoint.checkpoint.to_string(),
            Timestamp::from_millis(savepoint.at).to_string(),
            HumanBytes(savepoint.bytes).to_string(),
            printable(savepoint.damage.as_deref().unwrap_or("-")),
        ]);
    }
    print(&table(&rows))
}
