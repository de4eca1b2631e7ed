//! The commands that talk to a server.

use std::{
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use indicatif::{HumanBytes, HumanCount};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tejo_core::{Error, ErrorKind, Result};
use tejo_jobs::JobStatus;
use tejo_web::{Client, PipelineView};

use crate::{
    flags::{self, Flags},
    job, print,
    report::{printable, table},
    serve::token,
};

/// How long to wait for a pipeline to get past starting, so that a wrong path or password shows
/// here.
const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Deserialize, JsonSchema)]
struct Remote {
    /// The server [default: the variable TEJO_SERVER, or http://127.0.0.1:7878]
    #[schemars(extend("format" = "url"))]
    server: Option<String>,
    /// Holds the server's token [default: the variable TEJO_TOKEN]
    #[schemars(extend("format" = "file"))]
    token_file: Option<PathBuf>,
    /// The authority that signed the server's certificate, in PEM
    #[schemars(extend("format" = "file"))]
    ca: Option<PathBuf>,
    /// Prints the server's answer as JSON
    #[serde(default)]
    json: bool,
}

pub(crate) fn commands() -> [Command; 8] {
    let command = |name, about| {
        Command::new(name)
            .about(about)
            .args(Flags::of::<Remote>().args(true))
    };
    let named = |name, about| {
        command(name, about).arg(
            Arg::new("target")
                .value_name("NAME")
                .required(true)
                .help("The pipeline"),
        )
    };
    let job = Arg::new("target")
        .value_name("JOB")
        .required(true)
        .help("A TOML file");
    let parallelism = Arg::new("parallelism")
        .long("parallelism")
        .value_name("N")
        .value_parser(value_parser!(usize));
    let ids = |name| {
        Arg::new(name)
            .long(name)
            .value_name("ID")
            .action(ArgAction::Append)
            .value_delimiter(',')
    };
    [
        command("submit", "Has a server run a job").arg(job),
        command("list", "Lists a server's pipelines"),
        named("status", "Shows one of them"),
        named("stop", "Stops one at a checkpoint"),
        named("start", "Resumes one")
            .arg(
                parallelism
                    .clone()
                    .help("Instances of each operator [default: as before]"),
            )
            .arg(ids("drop-state").help(
                "Resumes without the saved state of these operators, where it no longer \
                         fits or is damaged",
            ))
            .arg(
                ids("reset-state")
                    .help("Resumes without the saved state of these operators even if it fits"),
            ),
        named(
            "rescale",
            "Has one that is running go on at another parallelism",
        )
        .arg(
            parallelism
                .help("Instances of each operator [default: the number of cores, of all nodes]"),
        ),
        named("delete", "Deletes one that is not running, with its state"),
        command("nodes", "Lists the nodes of a server's cluster"),
    ]
}

fn state(view: &PipelineView) -> String {
    format!("{:?}", view.state).to_lowercase()
}

fn listing(views: &[PipelineView]) -> String {
    let row = |view: &PipelineView| {
        let counts = [
            view.records_in,
            view.records_out,
            view.rate_in as u64,
            view.late + view.dead,
            view.restarts,
        ];
        let [read, written, rate, dead, restarts] =
            counts.map(|count| HumanCount(count).to_string());
        [
            printable(&view.name),
            printable(view.app.as_deref().unwrap_or("-")),
            state(view),
            read,
            written,
            rate,
            dead,
            restarts,
        ]
    };
    let header = [
        "name",
        "app",
        "state",
        "in",
        "out",
        "in a second",
        "dead letters",
        "restarts",
    ]
    .map(String::from);
    match views {
        [] => "no pipelines; start one with `submit JOB.toml`\n".to_owned(),
        _ => table(
            &std::iter::once(header)
                .chain(views.iter().map(row))
                .collect::<Vec<_>>(),
        ),
    }
}

fn nodes(all: &Value) -> String {
    let text = |value: &Value| printable(value.as_str().unwrap_or("-"));
    let row = |node: &Value| {
        let role = [("draining", "draining"), ("leads", "leader")]
            .into_iter()
            .find(|(field, _)| node[field] == true);
        [
            text(&node["id"]),
            role.map_or("worker", |(_, role)| role).to_owned(),
            text(&node["address"]),
            node["labels"]
                .as_array()
                .into_iter()
                .flatten()
                .map(text)
                .collect::<Vec<_>>()
                .join(","),
            node["actors"].to_string(),
            format!(
                "{:.1} of {}",
                node["cpu"].as_f64().unwrap_or(0.0),
                node["cores"]
            ),
            HumanBytes(node["memory"].as_u64().unwrap_or(0)).to_string(),
            text(&node["problem"]),
        ]
    };
    let header = [
        "name", "role", "address", "labels", "actors", "cores", "memory", "problem",
    ]
    .map(String::from);
    table(
        &std::iter::once(header)
            .chain(all.as_array().into_iter().flatten().map(row))
            .collect::<Vec<_>>(),
    )
}

fn status(view: &PipelineView, server: &str) -> String {
    let [read, written, late, dead] =
        [view.records_in, view.records_out, view.late, view.dead].map(HumanCount);
    let params = view.params.iter().map(|(name, value)| {
        (
            &**name,
            Some(
                value
                    .as_str()
                    .map_or_else(|| value.to_string(), String::from),
            ),
        )
    });
    let rows = [
        ("error", view.error.clone()),
        ("waiting", view.waiting_for.clone()),
        (
            "records",
            Some(format!(
                "{read} in, {written} out, {late} late, {dead} dead"
            )),
        ),
        (
            "records a second",
            Some(format!(
                "{} in, {} out",
                HumanCount(view.rate_in as u64),
                HumanCount(view.rate_out as u64)
            )),
        ),
        (
            "progress",
            view.progress.map(|share| format!("{:.0} %", 100.0 * share)),
        ),
        ("bottleneck", view.bottleneck.clone()),
        (
            "latest checkpoint",
            view.checkpoint.map(|id| id.to_string()),
        ),
        (
            "restarts",
            (view.restarts > 0).then(|| view.restarts.to_string()),
        ),
        (
            "live graph",
            Some(format!("{server}/#/pipelines/{}", view.name)),
        ),
        ("app", view.app.clone()),
        (
            "parallelism",
            view.parallelism.map(|instances| instances.to_string()),
        ),
    ];
    let rows = rows
        .into_iter()
        .chain(params)
        .filter_map(|(label, value)| Some([String::new(), printable(label), printable(&value?)]));
    format!(
        "{} is {}\n{}",
        printable(&view.name),
        state(view),
        table(&rows.collect::<Vec<_>>())
    )
}

/// It has only the fields that were asked for, so that an older server takes it.
fn start_request(matches: &ArgMatches) -> Value {
    let mut request = json!({ "parallelism": matches.get_one::<usize>("parallelism") });
    for (flag, field) in [("drop-state", "drop_state"), ("reset-state", "reset_state")] {
        if let Some(ids) = matches.get_many::<String>(flag) {
            request[field] = Value::from_iter(ids.cloned());
        }
    }
    request
}

pub(crate) fn run(command: &str, matches: &ArgMatches) -> Result {
    let Remote {
        server,
        token_file,
        ca,
        json,
    } = flags::given(matches)?;
    let server = server
        .or_else(|| std::env::var("TEJO_SERVER").ok())
        .unwrap_or("http://127.0.0.1:7878".into());
    let client = Client::new(
        &server,
        token(token_file.as_deref(), "TEJO_TOKEN")?,
        ca.as_deref(),
    )?;
    let call = |method, path: &[&str], body: Option<Value>| {
        client.call::<Value>(method, &[&["pipelines"], path].concat(), body.as_ref())
    };
    let target = || {
        matches
            .get_one::<String>("target")
            .map_or("", String::as_str)
    };
    let mut answer = match command {
        "list" => call("GET", &[], None)?,
        "status" => call("GET", &[target()], None)?,
        "stop" => call("POST", &[target(), "stop"], None)?,
        "nodes" => {
            let all: Value = client.call("GET", &["nodes"], None::<&Value>)?;
            return print(&if json {
                format!("{all:#}\n")
            } else {
                nodes(&all)
            });
        }
        "start" => call("POST", &[target(), "start"], Some(start_request(matches)))?,
        "rescale" => call(
            "POST",
            &[target(), "rescale"],
            Some(json!({ "parallelism": matches.get_one::<usize>("parallelism") })),
        )?,
        "delete" => return call("DELETE", &[target()], None).map(drop),
        _ => {
            let in_job = |error: Error| {
                if error.kind() == ErrorKind::Usage {
                    error.at(target())
                } else {
                    error
                }
            };
            call("POST", &[], Some(json!(job::read(Path::new(target()))?))).map_err(in_job)?
        }
    };
    let starts = ["submit", "start", "rescale"].contains(&command);
    let deadline = Instant::now() + PATIENCE;
    while starts && answer["state"] == "starting" && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(20));
        answer = call("GET", &[answer["name"].as_str().unwrap_or_default()], None)?;
    }
    let strange = |cause| {
        Error::permanent(format!(
            "{} gave an answer that this program cannot read: {cause}",
            client.url()
        ))
    };
    if command == "list" {
        return print(&if json {
            format!("{answer:#}\n")
        } else {
            listing(&Vec::deserialize(&answer).map_err(strange)?)
        });
    }
    let view = PipelineView::deserialize(&answer).map_err(strange)?;
    match view
        .error
        .as_ref()
        .filter(|_| starts && view.state == JobStatus::Failed)
    {
        Some(error) => Err(Error::permanent(format!(
            "{} failed as it started: {error}",
            view.name
        ))),
        None => print(&if json {
            format!("{answer:#}\n")
        } else {
            status(&view, client.url())
        }),
    }
}
