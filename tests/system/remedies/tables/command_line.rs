//! The remedies of flags, jobs and `bench`.

use serde_json::json;

use super::{Case, Trial};
use crate::{served::*, support::*};

const PARITY: &str = "run parity --in in.jsonl --even even.jsonl --odd odd.jsonl";
const JOB: &str =
    "app = 'parity'\n[params]\nin = 'in.jsonl'\neven = 'even.jsonl'\nodd = 'odd.jsonl'\n";

#[track_caller]
fn command(trial: &Trial, wrong: &str, says: &str, right: &str) {
    trial.write("in.jsonl", numbers(0..10));
    trial.fails(wrong, &[says]);
    trial.run(right, 0);
    trial.exact(trial.text("even.jsonl"), parity_side(0..10, 0));
}

#[track_caller]
fn job(trial: &Trial, wrong: &str, says: &str) {
    trial.write("wrong.toml", wrong);
    trial.write("right.toml", JOB);
    command(trial, "run wrong.toml", says, "run right.toml");
}

/// A server refuses the job with this parameter, and runs it with the `right` one.
#[track_caller]
fn parameter(trial: &Trial, name: &str, wrong: &str, says: &str, right: Option<&str>) {
    let served = Served::start();
    served.create(
        "first",
        "trouble",
        json!({ "in": "api://", "out": "first.jsonl", "journal_retention": "1h" }),
    );
    served.await_state("first", "running");
    served.note("first", "a");
    served.call("POST /pipelines/first/stop", serde_json::Value::Null, 200);
    served.write("in.jsonl", notes("a", 1));
    let input = if right.is_some() {
        "api://"
    } else {
        "in.jsonl"
    };
    let params = json!({ "in": input, "out": "out.jsonl", name: wrong });
    trial.advised(
        served.call(
            "POST /pipelines",
            json!({ "name": "p", "app": "trouble", "params": params }),
            422,
        ),
        &[says],
    );
    let mut params = json!({ "in": input, "out": "out.jsonl" });
    if let Some(right) = right {
        params[name] = right.into();
    }
    served.create("p", "trouble", params);
    served.await_state("p", "finished");
    trial.exact(served.text("out.jsonl"), notes("a", 1));
}

pub const CASES: &[Case] = &[
    ("command line: a misspelt app", |trial| {
        command(trial, "run parety", "did you mean `parity`", PARITY)
    }),
    ("command line: a pin with no label", |trial| {
        trial.fails(
            &format!("{PARITY} --pin numbers"),
            &["write an operator's id and a label"],
        );
        let node = Served::with(
            Scratch::new(),
            &format!(
                "--cluster {} --store store --label edge",
                super::new_cluster(trial)
            ),
        );
        node.write("in.jsonl", notes("a", 3));
        node.create(
            "p",
            "trouble",
            json!({ "in": "in.jsonl", "out": "out.jsonl", "pin": "notes=edge" }),
        );
        node.await_state("p", "finished");
        trial.exact(node.text("out.jsonl"), notes("a", 3));
    }),
    ("command line: a job that is not there", |trial| {
        trial.write("right.toml", JOB);
        command(trial, "run wrong.toml", "check the path", "run right.toml");
    }),
    ("command line: a job's misspelt app", |trial| {
        job(
            trial,
            &JOB.replace("parity", "parety"),
            "did you mean `parity`",
        )
    }),
    ("command line: a job's misspelt parameter", |trial| {
        job(trial, &JOB.replace("odd =", "od ="), "did you mean `odd`")
    }),
    ("command line: a job's missing parameter", |trial| {
        job(
            trial,
            &JOB.replace("odd =", "# "),
            "params.odd: it is missing",
        )
    }),
    ("command line: a token's file that is not there", |trial| {
        trial.fails(
            "serve --listen 127.0.0.1:0 --token-file token",
            &["check the path"],
        );
        trial.write("token", crate::nodes::TOKEN);
        let served = Served::with(
            Scratch::new(),
            &format!("--token-file {}", trial.path("token").display()),
        );
        trial.exact(
            trial
                .run(
                    &format!("list --json --server {} --token-file token", served.url),
                    0,
                )
                .trim(),
            "[]",
        );
    }),
    (
        "command line: a parameter that the server decides",
        |trial| parameter(trial, "state_dir", "x", "remove it", None),
    ),
    ("command line: a replay of itself", |trial| {
        parameter(
            trial,
            "replay",
            "p",
            "give the name of another pipeline",
            Some("first"),
        )
    }),
    // A search takes many seconds, so one command has all the mistakes, and they are mended one by
    // one.
    ("command line: the mistakes of bench", |trial| {
        trial.write("in.jsonl", "");
        let mut command =
            "bench trouble --in - --out /dev/null --delay-ms 1 --trial 1ms --state-dir . --rate \
             1 --restamp at --report r"
                .to_owned();
        let mut mend = |says: &str, wrong: &str, right: &str| {
            trial.fails(&command, &[says]);
            command = command.replace(wrong, right);
        };
        mend("give from 300ms to 1h", "1ms", "300ms");
        mend("give a new path", "dir .", "dir new");
        mend("leave them out", "--rate 1", "");
        mend(
            "give a file of JSON Lines for each input",
            "--in -",
            "--in in.jsonl",
        );
        mend("give a file with some", "", "");
        trial.write("in.jsonl", "text\na\n");
        mend("give JSON Lines", "", "");
        trial.write("in.jsonl", "{\"text\":\"a\",\"time\":0}\n");
        mend(
            "none of the fields of --restamp; correct them",
            "--restamp at",
            "--restamp time",
        );
        trial.run(&command, 0);
        let report: serde_json::Value = serde_json::from_str(&trial.text("r.json")).unwrap();
        let held = report["search"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|trial| trial["holds"] == true);
        trial.exact(
            held.filter_map(|trial| trial["rate"].as_f64())
                .reduce(f64::max),
            report["sustainable_rate"].as_f64(),
        );
    }),
];
