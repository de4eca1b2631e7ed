//! The remedies of flags, jobs and `bench`.

use serde_json::json;

use super::{Case, Scenario};
use crate::{served::*, support::*};

const PARITY: &str = "run parity --in in.jsonl --even even.jsonl --odd odd.jsonl";
const JOB: &str =
    "app = 'parity'\n[params]\nin = 'in.jsonl'\neven = 'even.jsonl'\nodd = 'odd.jsonl'\n";

#[track_caller]
fn command(scenario: &Scenario, wrong: &str, says: &str, right: &str) {
    scenario.write("in.jsonl", numbers(0..10));
    scenario.fails(wrong, &[says]);
    scenario.run(right, 0);
    scenario.exact(scenario.text("even.jsonl"), parity_side(0..10, 0));
}

#[track_caller]
fn job(scenario: &Scenario, wrong: &str, says: &str) {
    scenario.write("wrong.toml", wrong);
    scenario.write("right.toml", JOB);
    command(scenario, "run wrong.toml", says, "run right.toml");
}

/// A server refuses the job with this parameter, and runs it with the `right` one.
#[track_caller]
fn parameter(scenario: &Scenario, name: &str, wrong: &str, says: &str, right: Option<&str>) {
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
    scenario.advised(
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
    scenario.exact(served.text("out.jsonl"), notes("a", 1));
}

pub const CASES: &[Case] = &[
    ("command line: a misspelt app", |scenario| {
        command(scenario, "run parety", "did you mean `parity`", PARITY)
    }),
    ("command line: a pin with no label", |scenario| {
        scenario.fails(
            &format!("{PARITY} --pin numbers"),
            &["write an operator's id and a label"],
        );
        let node = Served::with(
            Scratch::new(),
            &format!(
                "--cluster {} --store store --label edge",
                super::new_cluster(scenario)
            ),
        );
        node.write("in.jsonl", notes("a", 3));
        node.create(
            "p",
            "trouble",
            json!({ "in": "in.jsonl", "out": "out.jsonl", "pin": "notes=edge" }),
        );
        node.await_state("p", "finished");
        scenario.exact(node.text("out.jsonl"), notes("a", 3));
    }),
    ("command line: a job that is not there", |scenario| {
        scenario.write("right.toml", JOB);
        command(
            scenario,
            "run wrong.toml",
            "check the path",
            "run right.toml",
        );
    }),
    ("command line: a job's misspelt app", |scenario| {
        job(
            scenario,
            &JOB.replace("parity", "parety"),
            "did you mean `parity`",
        )
    }),
    ("command line: a job's misspelt parameter", |scenario| {
        job(
            scenario,
            &JOB.replace("odd =", "od ="),
            "did you mean `odd`",
        )
    }),
    ("command line: a job's missing parameter", |scenario| {
        job(
            scenario,
            &JOB.replace("odd =", "# "),
            "params.odd: it is missing",
        )
    }),
    (
        "command line: a token's file that is not there",
        |scenario| {
            scenario.fails(
                "serve --listen 127.0.0.1:0 --token-file token",
                &["check the path"],
            );
            scenario.write("token", crate::nodes::TOKEN);
            let served = Served::with(
                Scratch::new(),
                &format!("--token-file {}", scenario.path("token").display()),
            );
            scenario.exact(
                scenario
                    .run(
                        &format!("list --json --server {} --token-file token", served.url),
                        0,
                    )
                    .trim(),
                "[]",
            );
        },
    ),
    (
        "command line: a parameter that the server decides",
        |scenario| parameter(scenario, "state_dir", "x", "remove it", None),
    ),
    ("command line: a replay of itself", |scenario| {
        parameter(
            scenario,
            "replay",
            "p",
            "give the name of another pipeline",
            Some("first"),
        )
    }),
    // A search takes many seconds, so one command has all the mistakes, and they are mended one by
    // one.
    ("command line: the mistakes of bench", |scenario| {
        scenario.write("in.jsonl", "");
        let mut command =
            "bench trouble --in - --out /dev/null --delay-ms 1 --trial 1ms --state-dir . --rate \
             1 --restamp at --report r"
                .to_owned();
        let mut mend = |says: &str, wrong: &str, right: &str| {
            scenario.fails(&command, &[says]);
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
        scenario.write("in.jsonl", "text\na\n");
        mend("give JSON Lines", "", "");
        scenario.write("in.jsonl", "{\"text\":\"a\",\"time\":0}\n");
        mend(
            "none of the fields of --restamp; correct them",
            "--restamp at",
            "--restamp time",
        );
        scenario.run(&command, 0);
        let report: serde_json::Value = serde_json::from_str(&scenario.text("r.json")).unwrap();
        let held = report["search"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|scenario| scenario["holds"] == true);
        scenario.exact(
            held.filter_map(|scenario| scenario["rate"].as_f64())
                .reduce(f64::max),
            report["sustainable_rate"].as_f64(),
        );
    }),
];
