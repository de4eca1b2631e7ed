//! What releases promise, against the copies in `tests/promises`. `TEJO_RECORD=1` writes those
//! anew; see CONTRIBUTING.md.

use std::path::{Path, PathBuf};

use crate::{served::*, support::*};

pub fn promises() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("promises")
}

pub fn is_recording() -> bool {
    std::env::var_os("TEJO_RECORD").is_some()
}

#[track_caller]
pub fn assert_promised(name: &str, today: &str) {
    if is_recording() {
        std::fs::write(promises().join(name), today).unwrap();
    }
    let promised = std::fs::read_to_string(promises().join(name)).unwrap();
    let case = format!(
        "tests/promises/{name} differs; if nothing promised is gone, record it with TEJO_RECORD=1"
    );
    assert_same(
        &Vec::from_iter(today.lines()),
        &Vec::from_iter(promised.lines()),
        case,
    );
}

/// A line for the command and for each of its flags, and then those of its subcommands.
fn flags(scratch: &Scratch, command: &str) -> String {
    let help = Program::of(
        scratch
            .command(&format!("{command} -h"))
            .env("COLUMNS", "1000"),
    )
    .finish(0);
    let mut section = "";
    let mut own = format!("tejo{command}\n");
    let mut below = String::new();
    for line in help.lines() {
        let indent = line.len() - line.trim_start().len();
        let first = line.trim().split("  ").next().unwrap();
        match section {
            _ if indent == 0 => section = line,
            "Commands:" | "Apps:"
                if indent == 2
                    && ![
                        "help",
                        "queue",
                        "trouble",
                        "hoard",
                        "chatter",
                        "aside",
                        "elsewhere",
                        "bulky",
                        "namesake",
                        "convert",
                        "ledger",
                        "shop",
                        "unique",
                        "visits",
                    ]
                    .contains(&first) =>
            {
                below += &flags(scratch, &format!("{command} {first}"));
            }
            _ if indent <= 6 && first.starts_with(['-', '<', '[']) && !first.starts_with("-h") => {
                let default = line
                    .split_once("[default: ")
                    .map_or("", |(_, rest)| rest.split(']').next().unwrap());
                own += format!("    {first} {default}").trim_end();
                own += "\n";
            }
            _ => {}
        }
    }
    own + &below
}

#[test]
fn commands_flags_and_defaults_are_as_promised() {
    assert_promised("flags.txt", &flags(&Scratch::new(), ""));
}

#[test]
fn the_openapi_document_is_as_promised() {
    let mut document = Served::start().get("/openapi.json");
    document["info"]["version"].take();
    assert_promised("openapi.json", &format!("{document:#}\n"));
}

#[test]
fn an_apps_own_parameter_keeps_a_name_that_a_later_flag_of_all_apps_has() {
    let served = Served::start();
    assert_says(
        served.run("run namesake --reset-state --stop-timeout 7 --out -", 0),
        &["[true,7]"],
    );
    served.create(
        "p",
        "namesake",
        serde_json::json!({ "reset_state": true, "stop_timeout": 7, "out": "out.jsonl" }),
    );
    served.await_state("p", "finished");
    let started = served.call("POST /pipelines/p/start", serde_json::Value::Null, 200);
    assert_eq!(
        (
            served.text("out.jsonl").as_str(),
            &started["params"]["reset_state"]
        ),
        ("[true,7]\n", &true.into())
    );
}
