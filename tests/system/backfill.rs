//! One source that reads a history and then a live input.

use std::{collections::BTreeMap, fs, ops::Range};

use serde_json::json;
use tejo::{HybridSource, prelude::*};

use crate::{
    crashes::kill_repeatedly,
    ends::{counts, readings},
    served::Served,
    servers::Redis,
    support::*,
};

const SOLAR: &str = "run solar --out out.jsonl --window 10s --epoch ms";

/// As [`readings`], in CSV without a header.
fn rows(seconds: Range<i64>) -> String {
    seconds
        .map(|second| format!("a,{},1\n", second * 1000))
        .collect()
}

fn whole_windows(until_second: i64) -> Vec<(i64, u64)> {
    (0..until_second).step_by(10).map(|at| (at, 10)).collect()
}

#[test]
fn windows_are_whole_wherever_the_switch_falls() {
    for_seeds(30, |seed, rng, pipeline| {
        let events = events(rng, 5);
        let (history, live) = events.split_at(rng.usize(..=events.len()));
        let source = HybridSource::new(items(history.to_vec()), items(live.to_vec()));
        let windows = pipeline
            .source("in", source)
            .event_time(|(_, time, _)| *time, ms(3))
            .key_by(|(key, _, _)| *key)
            .window(Tumbling::of(ms(20)))
            .count("count")
            .map(|window| ((window.key, window.start), window.value))
            .collect("out");
        pipeline.run().unwrap();

        let mut expected = BTreeMap::new();
        for (key, time, _) in on_time(&events, 3).0 {
            *expected
                .entry((key, time - time.rem_euclid(20)))
                .or_default() += 1;
        }
        assert_same(&windows.sorted(), &Vec::from_iter(expected), seed);
    });
}

#[test]
fn a_folder_and_then_a_broker_are_read_exactly_once_through_kills() {
    let redis = Redis::start();
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("old")).unwrap();
    scratch.write("old/1.csv", format!("sensor,time,value\n{}", rows(0..503)));
    scratch.write("old/2.jsonl", readings(503..1005));
    scratch.write("live.jsonl", readings(1005..6000));
    let stream = format!("{}?stream=live", redis.url);
    scratch.run(&format!("feed --from live.jsonl --to {stream}"), 0);

    let command = format!("{SOLAR} --in {stream}&until=empty&history=old");
    kill_repeatedly(&scratch, &command, 3000);
    assert_eq!(counts(&scratch.json("out.jsonl")), whole_windows(6000));
    assert_eq!(scratch.text("state/dead-letters.jsonl"), "");
}

#[test]
fn a_history_must_stay_until_it_is_read_and_can_go_afterwards() {
    let scratch = Scratch::new();
    scratch.write("old.jsonl", readings(0..1005));
    scratch.write("live.jsonl", readings(1005..1015));
    let without = format!("{SOLAR} --state-dir state --checkpoint-interval 10ms --in live.jsonl");
    let with = format!("{without}?history=old.jsonl");

    let slow = scratch.spawn(&format!("{with} --follow --rate 5"));
    wait_until("a checkpoint is taken", || scratch.checkpoint() > 1);
    slow.stop();
    assert_says(
        scratch.run(&without, 1),
        &["`readings`", "give it that history again"],
    );

    let live = scratch.spawn_logged(&format!("{with} --follow"));
    wait_until("the window across the switch is written", || {
        scratch.text("out.jsonl").lines().count() == 101
    });
    live.stop();

    fs::remove_file(scratch.path("old.jsonl")).unwrap();
    scratch.append("live.jsonl", readings(1015..1020));
    scratch.run(&without, 0);
    scratch.append("live.jsonl", readings(1020..1030));
    scratch.run(&with, 0);
    assert_eq!(counts(&scratch.json("out.jsonl")), whole_windows(1030));
}

#[test]
fn a_history_is_not_added_to_a_source_that_has_begun() {
    let scratch = Scratch::new();
    scratch.write("old.jsonl", readings(0..5));
    scratch.write("live.jsonl", readings(5..10));
    let without = format!("{SOLAR} --state-dir state --in live.jsonl");
    scratch.run(&without, 0);
    assert_says(
        scratch.run(&format!("{without}?history=old.jsonl"), 1),
        &["`readings`", "take the history out"],
    );
    scratch.run(&without, 0);
    assert_eq!(counts(&scratch.json("out.jsonl")), [(0, 5)]);
}

#[test]
fn the_history_has_a_format_of_its_own() {
    let scratch = Scratch::new();
    scratch.write("old", rows(0..15));
    scratch.write("live", readings(15..20));
    let input = "live?format=json&history=old&history_columns=sensor,time,value";
    scratch.run(&format!("{SOLAR} --in {input}"), 0);
    assert_eq!(counts(&scratch.json("out.jsonl")), whole_windows(20));
}

#[test]
fn mistakes_show_before_any_of_the_history_is_read() {
    let scratch = Scratch::new();
    scratch.write("old.jsonl", readings(0..25));
    scratch.write("live.jsonl", readings(25..30));
    let cases = [
        ("missing.jsonl?history=old.jsonl", 1, "missing.jsonl"),
        ("live.jsonl?history=missing", 1, "missing"),
        ("live.jsonl?history=-", 2, "save it in a file"),
        ("live.jsonl?history_format=csv", 2, "`&history=PATH`"),
        (
            "live.jsonl?history=old.jsonl&history_format=xml",
            2,
            "the history of live.jsonl",
        ),
    ];
    for (input, status, says) in cases {
        let printed = scratch.run(&format!("{SOLAR} --in {input}"), status);
        assert_says(printed, &[says]);
        assert_eq!(scratch.text("out.jsonl"), "");
    }
}

#[test]
fn a_server_keeps_the_history_inside_its_root() {
    let served = Served::start();
    let params = json!({ "in": "api://?history=../elsewhere", "out": "out.jsonl" });
    let job = json!({ "name": "p", "app": "solar", "params": params });
    let problem = served.call("POST /pipelines", job, 422);
    assert_eq!(problem["field"], "params.in", "{problem}");
}
