//! A server's jobs change: updates and their dry runs, versions, copies, and savepoint commands.

mod remedies;
mod shop;

use std::ops::Range;

use serde_json::{Value, json};

use crate::{
    nodes::Service,
    served::*,
    servers::{Redis, free_port},
    support::*,
};

/// One text field of each item of a list.
fn fields<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    let items = list.as_array().unwrap().iter();
    items.map(|item| item[field].as_str().unwrap()).collect()
}

fn outcome_of<'a>(report: &'a Value, operator: &str) -> &'a str {
    let mut all = report["state"].as_array().unwrap().iter();
    let found = all.find(|state| state["operator"] == operator);
    found.map_or("", |state| state["outcome"].as_str().unwrap())
}

/// Runs a test on a server alone, and on a cluster of one node.
fn on_both(test: impl Fn(&mut Served)) {
    test(&mut Served::start());
    let etcd = Service::etcd("127.0.0.1", false);
    let flags = format!("--cluster {} --store store", etcd.url);
    test(&mut Served::with(Scratch::new(), &flags));
}

/// A job of `solar` that counts posted readings in windows of 10 s, with some parameters changed.
fn solar(changes: Value) -> Value {
    let mut params =
        json!({ "in": "api://", "out": "out.jsonl", "window": "10s", "max_delay": "0s" });
    let changes = changes.as_object().unwrap().clone();
    params.as_object_mut().unwrap().extend(changes);
    json!({ "name": "p", "app": "solar", "params": params })
}

fn with(mut body: Value, field: &str, value: Value) -> Value {
    body[field] = value;
    body
}

fn start_solar(served: &Served) {
    served.call("POST /pipelines", solar(json!({})), 201);
    served.await_state("p", "running");
}

/// A reading of 100 for each second.
fn readings(seconds: Range<i64>) -> String {
    let reading = |second: i64| json!({ "sensor": "a", "time": second * 1000, "value": 100 });
    seconds
        .map(|second| format!("{}\n", reading(second)))
        .collect()
}

#[track_caller]
fn post(served: &Served, pipeline: &str, seconds: Range<i64>) {
    let line = format!("POST /pipelines/{pipeline}/sources/readings");
    let answer = served.send(&line, &[], readings(seconds).as_bytes());
    assert_eq!(answer.status, 200, "{}", answer.text);
}

/// Waits until the file has just these windows, each as its count and its faults.
#[track_caller]
fn await_windows(served: &Served, file: &str, expected: &[[u64; 2]]) {
    wait_until(&format!("{file} has {expected:?}"), || {
        served.text(file).matches('\n').count() >= expected.len()
    });
    let counts = |row: &Value| ["count", "faults"].map(|field| row[field].as_u64().unwrap());
    let found: Vec<_> = served.json(file).iter().map(counts).collect();
    assert_eq!(found, expected);
}

fn tejo(served: &Served, arguments: &str, status: i32) -> String {
    served.run(&format!("{arguments} --server {}", served.url), status)
}

fn savepoints(served: &Served) -> Vec<String> {
    let list = served.get("/pipelines/p/savepoints");
    sorted(fields(&list, "name").into_iter().map(String::from))
}

#[test]
fn an_update_that_does_not_fit_or_cannot_start_leaves_the_old_version_running() {
    on_both(|served| {
        start_solar(served);
        post(served, "p", 0..15);
        await_windows(served, "out.jsonl", &[[10, 0]]);
        served.call(
            "POST /pipelines/p/savepoints",
            json!({ "name": "own" }),
            201,
        );

        let wider = solar(json!({ "window": "20s" }));
        let report = served.call("PUT /pipelines/p?dry_run=true", wider.clone(), 200);
        assert_eq!(report["fits"], false);
        assert_eq!(outcome_of(&report, "quality"), "does_not_fit");
        assert_eq!(outcome_of(&report, "readings"), "kept");
        let change = json!({ "field": "params.window", "from": "10s", "to": "20s" });
        assert_eq!(report["changes"], json!([change]));

        let drop_sink =
            |out: &str| with(solar(json!({ "out": out })), "drop_state", json!(["out"]));
        served.write("file", "");
        let nobody = format!("127.0.0.1:{}", free_port());
        // Without its state the sink has nothing to check, and so fails only as the sinks open.
        let fails_to_open = with(
            solar(json!({ "out": "file/out.jsonl" })),
            "reset_state",
            json!(["out"]),
        );
        let mut second = 15;
        for (update, says) in [
            (wider, "--drop-state quality"),
            (solar(json!({ "out": "other.jsonl" })), "--drop-state out"),
            (drop_sink(&format!("tcp://{nobody}")), &*nobody),
            (drop_sink(&format!("redis://{nobody}?stream=s")), &*nobody),
            (fails_to_open, "cannot create"),
        ] {
            let refusal = served.call("PUT /pipelines/p", update, 409);
            let detail = refusal["detail"].as_str().unwrap();
            assert_says(detail, &["version 1 goes on", says]);
            assert!(!detail.contains("`start p"), "{detail}");
            post(served, "p", second..second + 2);
            second += 2;
        }
        await_windows(served, "out.jsonl", &[[10, 0], [10, 0]]);
        assert_eq!(served.await_state("p", "running")["version"], 1);
        assert_eq!(savepoints(served), ["own"]);
    });
}

#[test]
fn state_is_given_up_only_by_the_update_that_asks_for_it() {
    on_both(|served| {
        start_solar(served);
        post(served, "p", 0..15);
        await_windows(served, "out.jsonl", &[[10, 0]]);

        // The same drop can be asked for again, and is never implied.
        for (number, out) in [(1, "b.jsonl"), (2, "c.jsonl")] {
            let update = solar(json!({ "out": out }));
            served.call("PUT /pipelines/p", update.clone(), 409);
            let update = with(update, "drop_state", json!(["out"]));
            let report = served.call("PUT /pipelines/p", update, 200);
            assert!(report["pipeline"]["params"]["drop_state"].is_null());
            post(served, "p", number * 10 + 5..number * 10 + 15);
            await_windows(served, out, &[[10, 0]]);
        }

        let standing = solar(json!({ "out": "c.jsonl", "drop_state": ["quality"] }));
        let refusal = served.call("PUT /pipelines/p", standing, 422);
        assert_eq!(refusal["field"], "params.drop_state");

        // A stopped job gives the state up at its next start, and not at the one after.
        served.call("POST /pipelines/p/stop", Value::Null, 200);
        let reset = with(
            solar(json!({ "out": "c.jsonl" })),
            "reset_state",
            json!(["quality"]),
        );
        let report = served.call("PUT /pipelines/p", reset, 200);
        assert_eq!(outcome_of(&report, "quality"), "dropped");
        assert_eq!(report["pipeline"]["state"], "stopped");
        // Another update before that start does not forget it.
        let later = solar(json!({ "out": "c.jsonl", "max": 2000 }));
        served.call("PUT /pipelines/p", later, 200);
        for seconds in [35..38, 38..41] {
            served.call("POST /pipelines/p/start", Value::Null, 200);
            served.await_state("p", "running");
            post(served, "p", seconds.clone());
            served.await_that("p", "has read them", |job| job["records_in"] == 3);
            served.call("POST /pipelines/p/stop", Value::Null, 200);
        }
        await_windows(served, "c.jsonl", &[[10, 0], [5, 0]]);
    });
}

#[test]
fn a_failed_update_leaves_a_journaled_source_its_position() {
    let served = Served::start();
    let acks = served.path("acks");
    let params = json!({ "count": 1_000_000, "acks": acks, "out": "out.jsonl", "rate": 100 });
    served.create("p", "queue", params.clone());
    wait_until("a message is acknowledged", || {
        !served.text("acks").is_empty()
    });

    // This source cannot open without its position.
    let update = json!({ "app": "queue", "params": params, "reset_state": ["queue"] });
    let refusal = served.call("PUT /pipelines/p", update, 409);
    assert_says(&refusal["detail"], &["version 1 goes on", "are lost"]);
    served.await_that("p", "reads on", |job| job["records_in"] != 0);
}

#[test]
fn a_copy_does_not_read_a_history_again() {
    let served = Served::start();
    served.write("old.jsonl", readings(0..15));
    let job = solar(json!({ "in": "api://?history=old.jsonl", "epoch": "ms" }));
    served.call("POST /pipelines", job, 201);
    await_windows(&served, "out.jsonl", &[[10, 0]]);

    let copy = "copy p q --set out=q.jsonl";
    assert_says(tejo(&served, copy, 1), &["without the option `history`"]);
    tejo(&served, &format!("{copy} --set in=api://"), 0);
    post(&served, "q", 15..21);
    await_windows(&served, "q.jsonl", &[[10, 0]]);
}

#[test]
fn a_failed_job_is_mended_and_a_finished_one_goes_on() {
    let served = Served::start();
    let job = |input: &str| json!({ "name": "p", "app": "trouble", "params": { "in": input, "out": "out.jsonl" } });
    let refusal = served.call("POST /pipelines?dry_run=true", job("missing.jsonl"), 422);
    assert_eq!(refusal["field"], "params.in");
    served.write("in.jsonl", notes("a", 2));
    served.call("POST /pipelines?dry_run=true", job("in.jsonl"), 204);
    assert_eq!(served.get("/pipelines"), json!([]));

    served.call("POST /pipelines", job("missing.jsonl"), 201);
    served.await_state("p", "failed");
    let report = served.call("PUT /pipelines/p", job("in.jsonl"), 200);
    assert!(report["savepoint"].is_null());
    served.await_state("p", "finished");

    served.append("in.jsonl", notes("b", 1));
    let report = served.call(
        "PUT /pipelines/p",
        with(job("in.jsonl"), "parallelism", json!(1)),
        200,
    );
    assert_eq!(report["savepoint"], "before-v3");
    served.await_state("p", "finished");
    assert_eq!(served.text("out.jsonl"), notes("a", 2) + &notes("b", 1));
}

#[test]
fn a_refused_value_is_traced_to_its_parameter() {
    let served = Served::start();
    for (param, value) in [
        ("window", json!("0s")),
        ("rate", json!(0)),
        ("min", json!(2000)),
        ("time_zone", json!("Europe/Atlantis")),
        ("pin", json!(["nothing=edge"])),
        ("checkpoint_interval", json!("0s")),
    ] {
        let job = solar(json!({ param: value }));
        let refusal = served.call("POST /pipelines?dry_run=true", job, 422);
        assert_eq!(refusal["field"], format!("params.{param}"), "{refusal}");
    }
}

#[test]
fn a_hidden_login_is_kept_only_for_the_same_server() {
    let redis = Redis::start();
    let served = Served::start();
    let out = format!("{}?stream=out", redis.url);
    assert!(out.contains(PASSWORD));
    served.call("POST /pipelines", solar(json!({ "out": out })), 201);
    let shown = served.await_state("p", "running")["params"]["out"].clone();
    let shown = shown.as_str().unwrap();

    // The new version starts only if it can log in.
    let update = solar(json!({ "out": shown, "max": 50 }));
    let report = served.call("PUT /pipelines/p", update, 200);
    assert_eq!(fields(&report["changes"], "field"), ["params.max"]);

    let elsewhere = format!("redis://…@127.0.0.1:{}?stream=out", free_port());
    for (param, url) in [("out", &*elsewhere), ("dead_letters", shown)] {
        let refusal = served.call("PUT /pipelines/p", solar(json!({ param: url })), 422);
        assert_eq!(refusal["field"], format!("params.{param}"));
        assert_says(&refusal["detail"], &["write the user and the password"]);
    }
    let copy = json!({ "name": "q", "params": { "out": elsewhere } });
    served.call("POST /pipelines/p/copy", copy, 422);

    let versions = served.get("/pipelines/p/versions");
    let all_shown = format!("{versions}{report}{}", served.text("log"));
    assert!(!all_shown.contains("s3cret"), "{all_shown}");
}

#[test]
fn versions_and_their_savepoints_are_bounded_and_guard_against_lost_updates() {
    let mut served = Served::start();
    start_solar(&served);
    served.call(
        "POST /pipelines/p/savepoints",
        json!({ "name": "before-v2" }),
        201,
    );
    let update = |version: u64| {
        with(
            solar(json!({ "max": 1000 + version })),
            "expected_version",
            json!(version - 1),
        )
    };
    for version in 2..=22 {
        let report = served.call("PUT /pipelines/p", update(version), 200);
        assert_eq!(report["version"], version);
    }
    let stale = served.call("PUT /pipelines/p", update(22), 409);
    assert_eq!(stale["field"], "expected_version");
    let same = with(update(22), "expected_version", json!(22));
    assert_eq!(served.call("PUT /pipelines/p", same, 200)["version"], 22);

    let versions = served.get("/pipelines/p/versions");
    assert_eq!(versions.as_array().unwrap().len(), 20);
    assert_eq!(versions[0]["current"], true);
    assert_eq!(versions[1]["savepoint"], "before-v22");
    assert_eq!(
        savepoints(&served),
        ["before-v2", "before-v20", "before-v21", "before-v22"]
    );
    served.call("POST /pipelines/p/versions/2/restore", Value::Null, 404);
    let to_savepoint = json!({ "to_savepoint": true });
    served.call("POST /pipelines/p/versions/9/restore", to_savepoint, 409);

    // The server comes back after a long time.
    served.process = None;
    let path = "state/pipelines/p/pipeline.json";
    let mut stored: Value = serde_json::from_str(&served.text(path)).unwrap();
    stored["versions"]["savepoints"][0]["at"] = 0.into();
    served.write(path, stored.to_string());
    served.kill_and_restart();
    wait_until("the old savepoint is deleted", || {
        savepoints(&served) == ["before-v2", "before-v21", "before-v22"]
    });
}

#[test]
fn a_job_goes_back_with_its_present_state_or_to_the_savepoint() {
    on_both(|served| {
        start_solar(served);
        post(served, "p", 0..15);
        await_windows(served, "out.jsonl", &[[10, 0]]);
        // Version 2 takes every reading for a fault.
        served.call("PUT /pipelines/p", solar(json!({ "max": 50 })), 200);
        post(served, "p", 15..25);
        await_windows(served, "out.jsonl", &[[10, 0], [10, 5]]);

        assert_says(
            tejo(served, "rollback p", 0),
            &["is at version 3", "max: 50 -> not set"],
        );
        post(served, "p", 25..35);
        await_windows(served, "out.jsonl", &[[10, 0], [10, 5], [10, 5]]);

        tejo(served, "rollback p --to 1 --to-savepoint", 0);
        post(served, "p", 35..45);
        await_windows(served, "out.jsonl", &[[10, 0]; 4]);
        assert_says(
            tejo(served, "versions p", 0),
            &["4 (current)", "back to version 1", "before-v2"],
        );
    });
}

#[test]
fn going_back_to_a_savepoint_cuts_no_file_if_that_version_cannot_start() {
    on_both(|served| {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let letters = format!("tcp://{}", listener.local_addr().unwrap());
        served.call(
            "POST /pipelines",
            solar(json!({ "dead_letters": letters })),
            201,
        );
        served.await_state("p", "running");
        post(served, "p", 0..15);
        await_windows(served, "out.jsonl", &[[10, 0]]);
        let update = with(
            solar(json!({ "max": 50 })),
            "drop_state",
            json!(["dead_letters"]),
        );
        served.call("PUT /pipelines/p", update, 200);
        post(served, "p", 15..25);
        await_windows(served, "out.jsonl", &[[10, 0], [10, 5]]);

        drop(listener);
        let refusal = tejo(served, "rollback p --to-savepoint", 1);
        assert_says(refusal, &["version 2 goes on", "cannot start"]);
        post(served, "p", 25..35);
        await_windows(served, "out.jsonl", &[[10, 0], [10, 5], [10, 10]]);
    });
}

#[test]
fn a_copy_starts_with_the_originals_state_and_an_output_of_its_own() {
    on_both(|served| {
        let job = solar(json!({ "state_on_disk": true }));
        served.call("POST /pipelines", job, 201);
        served.await_state("p", "running");
        post(served, "p", 0..15);
        await_windows(served, "out.jsonl", &[[10, 0]]);
        tejo(served, "savepoint create p early", 0);
        post(served, "p", 15..28);
        await_windows(served, "out.jsonl", &[[10, 0], [10, 0]]);

        assert_says(tejo(served, "copy p q", 1), &["choose another output"]);
        let unreachable = format!("copy p q --set out=tcp://127.0.0.1:{}", free_port());
        assert_says(tejo(served, &unreachable, 1), &["no copy was made"]);
        let copy = "copy p q --savepoint early --set out=q.jsonl --set max=50";
        assert_says(
            tejo(served, &format!("{copy} --dry-run"), 0),
            &["would be at"],
        );
        served.call("GET /pipelines/q", Value::Null, 404);

        tejo(served, copy, 0);
        tejo(served, "copy p r --set out=r.jsonl", 0);
        for pipeline in ["p", "q", "r"] {
            post(served, pipeline, 29..31);
        }
        await_windows(served, "out.jsonl", &[[10, 0], [10, 0], [9, 0]]);
        await_windows(served, "q.jsonl", &[[5, 0], [1, 1]]);
        await_windows(served, "r.jsonl", &[[9, 0]]);
        assert_eq!(savepoints(served), ["early"]);
    });
}

#[test]
fn the_commands_update_a_job_and_manage_its_savepoints() {
    let served = Served::start();
    let write_job = |window: &str| {
        let params =
            format!("in = 'api://'\nout = 'out.jsonl'\nmax_delay = '0s'\nwindow = '{window}'");
        served.write("p.toml", format!("app = 'solar'\n[params]\n{params}"));
    };
    write_job("10s");
    assert_says(
        tejo(&served, "submit p.toml --dry-run", 0),
        &["can be submitted"],
    );
    tejo(&served, "submit p.toml", 0);
    post(&served, "p", 0..15);
    await_windows(&served, "out.jsonl", &[[10, 0]]);
    assert_says(tejo(&served, "savepoint create p first", 0), &["first"]);

    write_job("5s");
    assert_says(tejo(&served, "submit p.toml", 1), &["`submit --update`"]);
    let dry_run = tejo(&served, "submit p.toml --update --dry-run", 1);
    assert_says(
        dry_run,
        &["window: 10s -> 5s", "does not fit", "--drop-state quality"],
    );
    let update = "submit p.toml --update --drop-state quality --expect-version 1";
    assert_says(tejo(&served, update, 0), &["is at version 2", "dropped"]);
    post(&served, "p", 15..21);
    await_windows(&served, "out.jsonl", &[[10, 0], [5, 0]]);

    assert_says(
        tejo(&served, "savepoint list p", 0),
        &["first", "before-v2"],
    );
    tejo(&served, "savepoint delete p before-v2", 0);
    assert!(served.get("/pipelines/p/versions")[1]["savepoint"].is_null());
    assert_says(
        tejo(&served, "savepoint restore p first", 1),
        &["stop it first"],
    );
    tejo(&served, "stop p", 0);
    assert_says(
        tejo(&served, "savepoint restore p frist", 1),
        &["`savepoint list p`"],
    );
    tejo(&served, "savepoint restore p first", 0);
    tejo(&served, "rollback p", 0);
    tejo(&served, "start p", 0);
    wait_until("the window is whole", || {
        served.text("out.jsonl").matches("\"count\":10").count() == 2
    });
    await_windows(&served, "out.jsonl", &[[10, 0], [10, 0]]);
}
