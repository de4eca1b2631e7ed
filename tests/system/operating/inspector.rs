//! The keys of an operator, a tap that stays open, and telling a replay from a live pipeline.

use super::*;

/// Short keys, and long ones that differ only at their ends.
fn texts(range: std::ops::Range<usize>) -> Vec<String> {
    let text = |n: usize| format!("{}{n}", "k".repeat(if n % 2 == 1 { 400 } else { 1 }));
    range.map(text).collect()
}

fn count(served: &Served, texts: &[String], total: usize) {
    let input: String = texts.iter().map(|text| notes(text, 1)).collect();
    feed(served, "notes", &input);
    served.await_that("p", "has counted", |p| p["records_out"] == total);
}

fn all_keys(served: &Served) -> Vec<String> {
    let mut keys = Vec::new();
    let mut after = Some(String::new());
    while let Some(cursor) = after {
        let page = served.get(&format!(
            "/pipelines/p/state/counts?count=37&after={cursor}"
        ));
        let listed = page["keys"].as_array().unwrap();
        keys.extend(
            listed
                .iter()
                .map(|own| own["key"].as_str().unwrap().to_owned()),
        );
        after = page["after"].as_str().map(String::from);
        assert!(after.is_none() || listed.len() == 37);
    }
    keys
}

#[test]
fn each_key_is_listed_once_and_in_one_order_from_memory_and_from_disk() {
    let mut orders = Vec::new();
    for (parallelism, is_on_disk) in [(3, false), (1, true), (2, true)] {
        let served = Served::with(Scratch::new(), "--log-level warn");
        let params = json!({
            "in": "api://",
            "parallelism": parallelism,
            "state_on_disk": is_on_disk,
            "checkpoint_interval": "1h",
        });
        served.create("p", "chatter", params);
        served.await_state("p", "running");
        assert!(all_keys(&served).is_empty());
        count(&served, &texts(0..700), 700);
        post(&served, "stop", Value::Null);
        served.call("GET /pipelines/p/state/counts", Value::Null, 409);

        // Some keys are then only on disk, some only in the table, and some in both.
        post(&served, "start", Value::Null);
        served.await_state("p", "running");
        count(&served, &texts(600..800), 200);
        let keys = all_keys(&served);
        assert_same(&sorted(keys.clone()), &sorted(texts(0..800)), is_on_disk);
        served.get(&format!("/pipelines/p/state/counts/{}", keys[0]));
        orders.push(keys);

        for (route, status) in [
            ("counts?after=xyz", 422),
            ("counts?after=%C3%A9a", 422),
            ("counts?count=201", 422),
            ("pool", 404),
        ] {
            let line = format!("GET /pipelines/p/state/{route}");
            served.call(&line, Value::Null, status);
        }
    }
    assert!(orders.iter().all(|order| *order == orders[0]));
}

/// Sends notes only while no request for them is under way.
fn tap_between_requests(served: &Served) {
    let tap = |watcher: &str| {
        let query = format!("from=pool&to=counts&count=3&wait_ms=0{watcher}");
        let caught = served.get(&format!("/pipelines/p/tap?{query}"));
        let caught = caught.as_array().unwrap().iter();
        sorted(caught.map(|own| own["record"]["text"].as_str().unwrap().to_owned()))
    };
    served.await_state("p", "running");
    assert!(tap("&watcher=w").is_empty());

    count(served, &texts(0..2), 2);
    assert!(tap("").is_empty() && tap("&watcher=other").is_empty());
    assert_eq!(tap("&watcher=w"), sorted(texts(0..2)));
    count(served, &texts(2..20), 20);
    assert_eq!(tap("&watcher=w").len(), 3);
    count(served, &texts(20..21), 21);
    assert_eq!(tap("&watcher=w"), texts(20..21));
}

#[test]
fn a_watchers_tap_misses_nothing_of_a_slow_stream() {
    let served = Served::start();
    served.create("p", "chatter", json!({ "in": "api://" }));
    tap_between_requests(&served);
}

#[test]
fn taps_and_keys_come_from_all_nodes() {
    let cluster = cluster_of_two();
    cluster.submit("p", "chatter", 2, json!({ "in": "api://" }));
    tap_between_requests(&cluster.nodes[1]);
    assert_eq!(sorted(all_keys(&cluster.nodes[1])), sorted(texts(0..21)));
}

#[test]
fn old_input_is_a_replay_until_live_input_follows() {
    let served = Served::start();
    served.create(
        "p",
        "aside",
        json!({ "in": "api://", "late": "late.jsonl" }),
    );
    assert_eq!(served.await_state("p", "running")["replay"], false);

    let feed_until_sampled = |time: &dyn Fn() -> i64, is_replay: bool| {
        wait_until("a sample tells", || {
            feed(&served, "in", &format!("{}\n", time()));
            let history = served.get("/pipelines/p/history");
            let latest = history["samples"].as_array().unwrap().last();
            latest
                .is_some_and(|at| at["event_time_latency"].is_object() && at["replay"] == is_replay)
        });
    };
    feed_until_sampled(&|| 1_500_000_000_000, true);
    assert_eq!(served.get("/pipelines/p")["replay"], true);
    feed_until_sampled(&|| tejo::Timestamp::now().millis(), false);
}
