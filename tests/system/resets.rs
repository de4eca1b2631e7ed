//! Giving up state on purpose: `--drop-state` and `--reset-state`.

use serde_json::{Value, json};

use crate::{ends::*, served::*, support::*};

const SOLAR: &str = "run solar --in in.jsonl --out out.jsonl --window 10s --state-dir state \
     --checkpoint-interval 10ms";

/// Adds readings, follows them until they are read, and stops. Gives the log.
fn follow(scratch: &Scratch, flags: &str, seconds: impl IntoIterator<Item = i64>) -> String {
    let before = scratch.checkpoint();
    let added = readings(seconds);
    scratch.append("in.jsonl", &added);
    let port = crate::servers::free_port();
    let process = scratch.spawn_logged(&format!(
        "{SOLAR} --follow --ui-listen 127.0.0.1:{port} {flags}"
    ));
    wait_until("the readings are read", || {
        let answer = request(
            "GET",
            &format!("http://127.0.0.1:{port}/api/v1/pipelines/solar"),
            &[],
            b"",
        );
        let pipeline: Value = answer
            .ok()
            .and_then(|answer| serde_json::from_str(&answer.text).ok())
            .unwrap_or_default();
        assert!(
            !scratch.text("log").contains("error: "),
            "{}",
            scratch.text("log")
        );
        pipeline["records_in"] == added.lines().count() && scratch.checkpoint() > before
    });
    process.stop();
    scratch.text("log")
}

#[test]
fn a_pipeline_gets_past_a_record_that_was_dated_hours_ahead() {
    let scratch = Scratch::new();
    follow(&scratch, "", [1, 2, 9 * 3600, 11]);
    let reason = scratch.json("state/dead-letters.jsonl")[0]["reason"].to_string();
    let flags = "--reset-state event_time --reset-state quality";
    assert_says(reason, &["--reset-state event_time"]);
    follow(&scratch, flags, [12, 13, 21]);
    // The flags may stay, because a reset happens once.
    assert_says(
        follow(&scratch, flags, [22, 31]),
        &["was reset before, and is kept", "--reset-state quality@2"],
    );
    assert_eq!(
        counts(&scratch.json("out.jsonl")),
        [(0, 2), (10, 2), (20, 2)]
    );
}

#[test]
fn dropping_takes_only_state_that_does_not_fit_and_a_tag_resets_again() {
    let scratch = Scratch::new();
    follow(&scratch, "", [1]);
    follow(&scratch, "--drop-state quality", [2, 11]);
    follow(&scratch, "--reset-state quality", [12, 21]);
    follow(&scratch, "--reset-state quality@2", [22, 23, 31]);
    assert_eq!(
        counts(&scratch.json("out.jsonl")),
        [(0, 2), (10, 1), (20, 2)]
    );
}

#[test]
fn a_swap_that_is_forced_through_fails_on_its_records_and_changes_nothing() {
    let scratch = Scratch::new();
    scratch.write("in.jsonl", readings(0..25));
    scratch.run(SOLAR, 0);
    let swapped = "run solar --in out.jsonl --out in.jsonl --window 10s --state-dir state \
         --checkpoint-interval 1h";
    assert_says(
        scratch.run(&format!("{swapped} --drop-state readings,out"), 1),
        &["probably the wrong input"],
    );
    scratch.append("in.jsonl", readings(30..35));
    scratch.run(SOLAR, 0);
    assert_eq!(
        counts(&scratch.json("out.jsonl")),
        [(0, 10), (10, 10), (20, 5), (30, 5)]
    );
}

#[test]
fn a_misspelt_id_gets_a_warning_that_lists_the_right_ones() {
    let scratch = Scratch::new();
    scratch.write("in.jsonl", readings(0..3));
    scratch.run(SOLAR, 0);
    for verb in ["drop", "reset"] {
        let printed = scratch.run(&format!("{SOLAR} --{verb}-state qualty"), 0);
        assert_says(
            printed,
            &[&format!("there is no state `qualty` to {verb}"), "quality"],
        );
    }
}

#[test]
fn damaged_state_on_disk_is_reported_and_can_be_dropped() {
    let scratch = Scratch::new();
    follow(&scratch, "--state-on-disk", [1, 2]);
    for name in scratch.names("state/keyed") {
        let path = format!("state/keyed/{name}");
        let mut bytes = std::fs::read(scratch.path(&path)).unwrap();
        bytes[40] ^= 0xff;
        scratch.write(&path, bytes);
    }
    assert_says(scratch.run("state state", 1), &["DAMAGED", ".sst"]);
    scratch.append("in.jsonl", readings([3, 11]));
    let command = format!("{SOLAR} --state-on-disk");
    assert_says(
        scratch.run(&command, 1),
        &["is damaged", "--drop-state quality"],
    );
    scratch.run(&format!("{command} --drop-state quality"), 0);
    assert_eq!(counts(&scratch.json("out.jsonl")), [(0, 1), (10, 1)]);
}

#[test]
fn a_server_resets_state_at_each_start_that_asks_and_not_after_going_back() {
    let mut served = Served::start();
    served.create(
        "p",
        "solar",
        json!({ "in": "api://", "out": "out.jsonl", "window": "10s" }),
    );
    let post = |served: &Served, seconds: &[i64]| {
        served.await_state("p", "running");
        let body = readings(seconds.iter().copied());
        assert_eq!(
            served
                .send("POST /pipelines/p/sources/readings", &[], body.as_bytes())
                .status,
            200
        );
        served.await_that("p", "has read them", |pipeline| {
            pipeline["records_in"].as_u64() >= Some(seconds.len() as u64)
        });
    };
    let tejo = |served: &Served, command: &str| {
        served.run(&format!("{command} --server {}", served.url), 0)
    };
    post(&served, &[1, 2]);
    served.call(
        "POST /pipelines/p/savepoints",
        json!({ "name": "two" }),
        201,
    );
    for second in [3, 4] {
        tejo(&served, "stop p");
        tejo(&served, "start p --reset-state quality");
        post(&served, &[second]);
    }
    served.call(
        "POST /pipelines/p/savepoints",
        json!({ "name": "later" }),
        201,
    );
    served.kill_and_restart();
    post(&served, &[11]);
    served.await_that("p", "gives a row", |_| !served.text("out.jsonl").is_empty());
    assert_eq!(counts(&served.json("out.jsonl")), [(0, 1)]);

    tejo(&served, "stop p");
    served.call("POST /pipelines/p/savepoints/two/restore", Value::Null, 200);
    tejo(&served, "start p");
    served.await_that("p", "has replayed its journal", |pipeline| {
        pipeline["records_out"] == 1
    });
    tejo(&served, "stop p");
    assert_eq!(counts(&served.json("out.jsonl")), [(0, 4)]);
}
