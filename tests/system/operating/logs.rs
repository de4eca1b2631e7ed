//! A pipeline's log, and the log level.

use super::*;

fn lines(served: &Served, query: &str) -> Vec<Value> {
    let page = served.get(&format!("/pipelines/p/log?count=1000{query}"));
    page["lines"].as_array().unwrap().clone()
}

fn message(line: &Value) -> &str {
    line["message"].as_str().unwrap()
}

/// The lines that have a text, once there is one.
#[track_caller]
fn await_lines(served: &Served, part: &str) -> Vec<Value> {
    let mut found = Vec::new();
    wait_until(&format!("the pipeline's log says {part:?}"), || {
        found = lines(served, "");
        found.retain(|line| message(line).contains(part));
        !found.is_empty()
    });
    found
}

fn start_chatter(served: &Served, name: &str) {
    served.create(name, "chatter", json!({ "in": "api://" }));
    served.await_state(name, "running");
}

#[test]
fn what_is_done_to_a_pipeline_is_logged_at_any_level_and_outlasts_the_server() {
    let mut served = Served::with(Scratch::new(), "--log-level error");
    start_chatter(&served, "p");
    served.note("p", "unlogged");
    served.call("POST /pipelines/p/savepoints", json!({ "name": "s" }), 201);
    post(&served, "stop", Value::Null);
    await_lines(&served, "stopped");
    post(&served, "savepoints/s/restore", Value::Null);
    served.call("DELETE /pipelines/p/savepoints/s", Value::Null, 204);
    post(&served, "start", Value::Null);
    post(&served, "rescale", json!({ "parallelism": 3 }));
    served.process.take().unwrap().stop();
    served.kill_and_restart();

    let log = command(&served, "logs p");
    let mut rest = log.as_str();
    for part in [
        "INFO submitted, with app `chatter`",
        "savepoint `s` is taken",
        "asked to stop",
        "stopped; this run read 1",
        "set back to savepoint `s`",
        "savepoint `s` is deleted",
        "asked to start",
        "asked to rescale to parallelism 3",
        "the server is shutting down",
    ] {
        let found = rest.split_once(part);
        (_, rest) = found.unwrap_or_else(|| panic!("{part:?} is missing or early in {log}"));
    }
    assert!(!log.contains("unlogged"), "{log}");
    assert_eq!(command(&served, "logs p --level warn"), "");

    command(&served, "log-level info");
    post(&served, "stop", Value::Null);
    served.call("DELETE /pipelines/p", Value::Null, 204);
    served.await_log("INFO deleted, with its state pipeline=\"p\"");
    start_chatter(&served, "p");
    assert!(!command(&served, "logs p").contains("savepoint"));
}

#[test]
fn the_log_tells_why_a_pipeline_failed_after_the_server_was_killed() {
    let mut served = Served::start();
    served.create("p", "chatter", json!({ "in": "missing.jsonl" }));
    wait_until("the failure is stored", || {
        let definition = served.text("state/pipelines/p/pipeline.json");
        definition.contains("failed")
    });

    for is_copy_lost in [false, true] {
        served.process = None;
        if is_copy_lost {
            served.write("state/pipelines/p/log.jsonl", b"\xff{\n");
        }
        served.kill_and_restart();
        let log = command(&served, "logs p --level error");
        assert_says(&log, &["ERROR failed: ", "missing.jsonl"]);
        assert_eq!(log.lines().count(), 1, "{log}");
    }
}

#[test]
fn the_log_tells_that_a_pipeline_finished_even_if_the_server_was_killed_before_storing_it() {
    let mut served = Served::start();
    served.write("in.jsonl", notes("a", 1));
    served.create("p", "chatter", json!({ "in": "in.jsonl" }));
    wait_until("the end is stored", || {
        let definition = served.text("state/pipelines/p/pipeline.json");
        definition.contains("finished")
    });

    served.process = None;
    served.write("state/pipelines/p/log.jsonl", "{\"format\":1}\n");
    served.kill_and_restart();
    assert_says(command(&served, "logs p"), &["INFO finished"]);
}

#[test]
fn a_closures_events_are_its_pipelines_and_can_neither_forge_lines_nor_show_passwords() {
    let served = Served::start();
    start_chatter(&served, "p");
    start_chatter(&served, "other");
    served.note("other", "elsewhere");
    served.await_log("heard elsewhere");
    let forged = format!("a\nERROR forged \u{1b}[2J amqp://me:{PASSWORD}@host/x");
    served.note("p", &forged);

    let heard = await_lines(&served, "heard");
    assert_eq!(heard.len(), 1);
    assert_says(&heard[0]["actor"], &["counts/"]);
    let shown = r#"heard a\nERROR forged \u{1b}[2J amqp://…@host/x count=0 password="…""#;
    assert_eq!(message(&heard[0]), shown);
    served.await_log(&format!(" INFO {shown} pipeline=\"p\"\n"));
}

#[test]
fn the_level_is_set_on_a_running_server_and_a_follower_sees_each_line_once() {
    let served = Served::start();
    start_chatter(&served, "p");
    let follow = format!("logs p --follow --json --server {}", served.url);
    let followed = std::fs::File::create(served.path("followed")).unwrap();
    let _follower = Program::of(served.command(&follow).stdout(followed));

    assert_eq!(command(&served, "log-level"), "info\n");
    served.note("p", "one");
    wait_until("the follower has a line", || {
        served.text("followed").contains("heard one")
    });
    assert_eq!(command(&served, "log-level debug"), "debug\n");
    served.note("p", "two");
    wait_until("the follower has the next", || {
        served.text("followed").contains("heard two")
    });

    let followed = served.text("followed");
    let parts = ["heard one", "on the pool: one", "on the pool: two"];
    assert_eq!(parts.map(|part| followed.matches(part).count()), [1, 0, 1]);
    assert_says(&await_lines(&served, "pool")[0]["actor"], &["pool/"]);
    let graver = lines(&served, "&level=info");
    assert!(graver.iter().all(|line| line["level"] != "debug"));

    served.call("PUT /log-level", json!({ "level": "loud" }), 422);
    served.call("GET /pipelines/p/log?level=loud", Value::Null, 400);
    served.call("GET /pipelines/p/log?count=1001", Value::Null, 422);
}

#[test]
fn a_flood_of_lines_leaves_the_newest_and_tells_a_reader_who_is_behind() {
    let served = Served::start();
    start_chatter(&served, "p");
    let after = served.get("/pipelines/p/log")["after"].clone();
    feed(&served, "notes", &notes("flood", 1500));
    await_lines(&served, "count=1499");

    let page = served.get(&format!("/pipelines/p/log?after={after}&count=1"));
    assert_eq!(page["missed"], true);
    assert_eq!(lines(&served, "").len(), 1000);
    assert!(!command(&served, "logs p").contains("count=499 "));
    let newest = command(&served, "logs p --lines 1");
    assert_eq!(newest.lines().count(), 1);
}

#[test]
fn the_flag_comes_before_the_variable_and_gives_way_to_an_apps_own() {
    let scratch = Scratch::new();
    scratch.write("in.jsonl", notes("a", 1));
    let run = |variable: &str, flags: &str, status| {
        let mut command = scratch.command(&format!("run chatter --in in.jsonl {flags}"));
        Program::of(command.env("TEJO_LOG_LEVEL", variable)).finish(status)
    };
    assert!(!run("", "", 0).contains("heard"));
    assert_says(run("loud", "", 2), &["TEJO_LOG_LEVEL", "warn, info"]);
    assert_says(run("info", "", 0), &["heard a"]);
    assert!(!run("info", "--log-level warn", 0).contains("heard"));

    scratch.write("times.jsonl", "5000\n1000\n");
    let own = "--log-level info run aside --in times.jsonl --late - --log-level 7";
    assert_says(scratch.run(own, 0), &["1007\n", "INFO running"]);
}

#[test]
fn a_workers_lines_reach_the_log_once_at_the_clusters_level_and_outlast_the_leader() {
    let mut cluster = cluster_of_two();
    cluster.submit("p", "chatter", 2, json!({ "in": "api://" }));
    let node = &cluster.nodes[1];
    node.await_state("p", "running");
    let texts: String = (0..20).map(|n| notes(&format!("<{n}>"), 1)).collect();
    feed(node, "notes", &texts);

    wait_until("all are heard", || await_lines(node, "heard").len() >= 20);
    let heard = await_lines(node, "heard");
    let mut nodes = sorted(heard.iter().map(|line| line["node"].as_str().unwrap()));
    nodes.dedup();
    assert_eq!((heard.len(), nodes), (20, vec!["n0", "n1"]));

    node.call("PUT /log-level", json!({ "level": "debug" }), 200);
    wait_until("the worker logs at that level", || {
        node.note("p", "again");
        let is_workers = |line: &Value| line["level"] == "debug" && line["node"] == "n1";
        lines(node, "").iter().any(is_workers)
    });

    node.note("p", "last");
    wait_until("the log is stored", || {
        let stored = cluster.text("store/pipelines/p/log.jsonl");
        stored.contains("heard last")
    });
    cluster.kill(0);
    cluster.await_at(1, "/pipelines/p/log", "the log goes on", |page| {
        let text = page.to_string();
        text.contains("heard last") && text.contains("has taken the lead")
    });
}
