//! Savepoints, dead letters and resent letters go back together.

use serde_json::{Value, json};

use crate::{nodes::*, served::*, support::*};

fn bad_lines(range: std::ops::Range<u64>) -> String {
    range
        .map(|number| format!("{{\"NUMBER\":\"no {number}\"}}\n"))
        .collect()
}

/// Oldest first.
pub fn letters(served: &Served) -> Vec<Value> {
    let page = served.get("/pipelines/p/dead-letters?count=500");
    page["letters"]
        .as_array()
        .unwrap()
        .iter()
        .rev()
        .cloned()
        .collect()
}

fn save(served: &Served, name: &str) {
    served.call("POST /pipelines/p/savepoints", json!({ "name": name }), 201);
}

fn go_back(served: &Served, name: &str) {
    served.call("POST /pipelines/p/stop", Value::Null, 200);
    served.call(
        &format!("POST /pipelines/p/savepoints/{name}/restore"),
        Value::Null,
        200,
    );
    served.call("POST /pipelines/p/start", Value::Null, 200);
    served.await_state("p", "running");
}

/// Runs the steps on one server, and on a cluster's node.
fn on_server_and_cluster(steps: impl Fn(&Served)) {
    steps(&Served::start());
    let mut cluster = Cluster::with(Service::etcd("127.0.0.1", false), None, &["127.0.0.1"]);
    cluster.start_all();
    steps(&cluster.nodes[0]);
}

#[test]
fn after_going_back_a_letter_that_was_resent_since_can_be_sent_again() {
    on_server_and_cluster(|served| {
        served.write("in.jsonl", numbers(0..2) + &bad_lines(2..3));
        served.create(
            "p",
            "parity",
            json!({ "in": "in.jsonl", "even": "even.jsonl", "odd": "odd.jsonl", "follow": true }),
        );
        served.await_that("p", "has a dead letter", |pipeline| pipeline["dead"] == 1);
        save(served, "before");
        let resend = format!(
            "POST /pipelines/p/dead-letters/{}/resend",
            letters(served)[0]["id"]
        );
        let corrected = json!({ "record": { "NUMBER": "2" } });
        served.call(&resend, corrected.clone(), 204);
        served.call(&resend, corrected.clone(), 409);

        go_back(served, "before");
        assert_eq!(
            (served.text("even.jsonl"), &letters(served)[0]["resent"]),
            (parity_side(0..2, 0), &json!(false))
        );
        served.call(&resend, corrected, 204);
        assert_eq!(
            (served.text("even.jsonl"), &letters(served)[0]["resent"]),
            (parity_side(0..3, 0), &json!(true))
        );
    });
}

#[test]
fn a_finished_pipeline_takes_a_corrected_letter_once() {
    on_server_and_cluster(|served| {
        served.write("in.jsonl", numbers(0..2) + &bad_lines(2..3));
        served.create(
            "p",
            "parity",
            json!({ "in": "in.jsonl", "even": "even.jsonl", "odd": "odd.jsonl" }),
        );
        served.await_state("p", "finished");
        let resend = format!(
            "POST /pipelines/p/dead-letters/{}/resend",
            letters(served)[0]["id"]
        );
        let corrected = json!({ "record": { "NUMBER": "2" } });
        served.call(&resend, corrected.clone(), 204);
        served.await_state("p", "finished");
        served.call(&resend, corrected, 409);
        assert_eq!(
            [served.text("even.jsonl"), served.text("odd.jsonl")],
            [0, 1].map(|side| parity_side(0..3, side))
        );
    });
}

#[test]
fn going_to_a_later_savepoint_after_an_earlier_one_keeps_each_dead_letter_once() {
    on_server_and_cluster(|served| {
        let first = numbers(0..1) + &bad_lines(0..100);
        served.write("in.jsonl", &first);
        served.create(
            "p",
            "parity",
            json!({ "in": "in.jsonl", "even": "even", "odd": "odd", "follow": true }),
        );
        served.await_that("p", "has the first letters", |pipeline| {
            pipeline["dead"] == 100
        });
        save(served, "a");
        served.append("in.jsonl", bad_lines(100..300));
        served.await_that("p", "has all letters", |pipeline| pipeline["dead"] == 300);
        save(served, "b");

        // The run in between gets only part of the way.
        served.call("POST /pipelines/p/stop", Value::Null, 200);
        served.write("in.jsonl", first + &bad_lines(100..150));
        served.call("POST /pipelines/p/savepoints/a/restore", Value::Null, 200);
        served.call("POST /pipelines/p/start", Value::Null, 200);
        served.await_that("p", "has some letters again", |pipeline| {
            pipeline["dead"] == 50
        });
        served.call("POST /pipelines/p/stop", Value::Null, 200);
        served.append("in.jsonl", bad_lines(150..301));
        served.call("POST /pipelines/p/savepoints/b/restore", Value::Null, 200);
        served.call("POST /pipelines/p/start", Value::Null, 200);
        served.await_that("p", "has the one new letter", |pipeline| {
            pipeline["dead"] == 1
        });
        served.call("POST /pipelines/p/stop", Value::Null, 200);
        let lines = sorted(
            letters(served)
                .iter()
                .map(|letter| letter["position"]["line"].as_u64().unwrap()),
        );
        assert_same(&lines, &Vec::from_iter(2..=302), "the lines of the letters");
    });
}

#[test]
fn a_restore_that_the_output_no_longer_fits_is_refused_and_changes_nothing() {
    on_server_and_cluster(|served| {
        served.write("in.jsonl", numbers(0..10));
        served.create(
            "p",
            "parity",
            json!({ "in": "in.jsonl", "even": "even.jsonl", "odd": "odd.jsonl", "follow": true }),
        );
        served.await_that("p", "has read", |pipeline| pipeline["records_out"] == 10);
        save(served, "a");
        served.append("in.jsonl", numbers(10..20));
        served.await_that("p", "has read on", |pipeline| pipeline["records_out"] == 20);
        save(served, "b");
        served.call("POST /pipelines/p/stop", Value::Null, 200);
        served.write("in.jsonl", numbers(0..10));
        served.call("POST /pipelines/p/savepoints/a/restore", Value::Null, 200);
        served.call("POST /pipelines/p/start", Value::Null, 200);
        served.await_state("p", "running");
        served.call("POST /pipelines/p/stop", Value::Null, 200);

        let refusal = served.call("POST /pipelines/p/savepoints/b/restore", Value::Null, 409);
        assert_says(
            refusal,
            &["even.jsonl no longer begins with", "Nothing was changed"],
        );
        served.append("in.jsonl", numbers(10..30));
        served.call("POST /pipelines/p/start", Value::Null, 200);
        served.await_that("p", "goes on", |_| {
            served.text("even.jsonl") == parity_side(0..30, 0)
        });
    });
}
