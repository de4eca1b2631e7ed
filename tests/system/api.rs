//! Pipelines live and die through the API, and outlive the server.

use std::process::Stdio;

use serde_json::{Value, json};
use tejo::prelude::*;
use tejo_apps::synthetic::Synthetic;

use crate::{reference::check_solar, served::*, support::*};

const NOTHING: Value = Value::Null;

#[test]
fn solar_is_exact_through_a_stop_a_rescale_and_kills_of_the_server() {
    let mut served = Served::start();
    Synthetic {
        rate: 100.0,
        ..Synthetic::new(20_000)
    }
    .solar(served.root(), 40)
    .unwrap();
    let params = json!({ "in": "readings.jsonl", "out": "out.jsonl", "window": "7s", "slide": "3s", "checkpoint_interval": "20ms", "rate": 4000 });
    served.call(
        "POST /pipelines",
        json!({ "name": "solar", "app": "solar", "params": params, "parallelism": 2 }),
        201,
    );
    let advance = |served: &Served| {
        served.await_that("solar", "reads", |solar| {
            solar["records_in"].as_u64() > Some(500)
        })
    };
    advance(&served);
    assert_eq!(
        served.call("POST /pipelines/solar/stop", NOTHING, 200)["state"],
        "stopped"
    );

    served.kill_and_restart();
    assert_eq!(served.get("/pipelines")[0]["state"], "stopped");
    assert_eq!(
        served.call(
            "POST /pipelines/solar/start",
            json!({ "parallelism": 5 }),
            200
        )["parallelism"],
        5
    );
    advance(&served);
    served.kill_and_restart();
    assert_eq!(advance(&served)["parallelism"], 5);
    served.call(
        "POST /pipelines/solar/rescale",
        json!({ "parallelism": 3.0 }),
        200,
    );
    advance(&served);

    // A server that is stopped in good order takes its pipelines up again too.
    served.process.take().unwrap().stop();
    served.kill_and_restart();
    assert_eq!(served.await_state("solar", "finished")["parallelism"], 3);
    check_solar(&served, 7000, 3000);
    wait_until("its end is stored", || {
        served
            .text("state/pipelines/solar/pipeline.json")
            .contains("finished")
    });
    served.kill_and_restart();
    assert_eq!(served.get("/pipelines/solar")["state"], "finished");
    assert_eq!(
        served.get("/pipelines/solar/graph")["actors"][0]["id"],
        "readings/0"
    );

    served.call("DELETE /pipelines/solar", NOTHING, 204);
    assert_eq!(
        (served.get("/pipelines"), served.names("state/pipelines")),
        (json!([]), vec![])
    );
}

#[test]
fn a_failure_and_a_damaged_definition_are_shown_and_harm_no_other() {
    let mut served = Served::start();
    for name in ["lost", "damaged", "newer"] {
        served.create(
            name,
            "trouble",
            json!({ "in": "missing.jsonl", "out": format!("{name}.jsonl") }),
        );
    }
    wait_until("all are stored as failed", || {
        ["lost", "damaged", "newer"].iter().all(|name| {
            served
                .text(&format!("state/pipelines/{name}/pipeline.json"))
                .contains("failed")
        })
    });
    served.write("state/pipelines/damaged/pipeline.json", "{");
    served.write("state/pipelines/newer/pipeline.json", r#"{"format":2}"#);
    served.write("missing.jsonl", notes("a", 1));
    served.process = None;
    served.process = Some(served.spawn_logged(&format!(
        "serve --state-dir state --listen {}",
        &served.url[7..]
    )));
    wait_until("it listens", || served.text("log").contains("listening on"));
    for (name, says) in [
        ("lost", "missing.jsonl"),
        ("damaged", "is damaged"),
        ("newer", "format 2"),
    ] {
        assert_says(&served.await_state(name, "failed")["error"], &[says]);
    }
    served.call("POST /pipelines/damaged/start", NOTHING, 409);
    served.call("DELETE /pipelines/damaged", NOTHING, 204);
    served.call("POST /pipelines/lost/start", NOTHING, 200);
    assert_eq!(served.await_state("lost", "finished")["error"], NOTHING);
    assert_says(
        served.run("serve --state-dir state --listen 127.0.0.1:0", 1),
        &["in use by another server"],
    );
}

#[test]
fn a_refusal_has_its_status_and_names_the_field() {
    let served = Served::start();
    served.create(
        "taken",
        "trouble",
        json!({ "in": "api://", "out": "out.jsonl" }),
    );
    let job = |change: Value| {
        let mut job =
            json!({ "name": "a", "app": "solar", "params": { "in": "a.jsonl", "out": "b.jsonl" } });
        for (path, value) in change.as_object().unwrap().iter() {
            *path.split('.').fold(&mut job, |part, name| &mut part[name]) = value.clone()
        }
        job
    };
    for (change, status, field, says) in [
        (json!({ "name": "taken" }), 409, "name", "already"),
        (json!({ "name": "../up" }), 422, "name", "cannot be"),
        (json!({ "name": "estação" }), 422, "name", "ASCII"),
        (json!({ "name": 7 }), 422, "name", "expected a string"),
        (json!({ "app": "solr" }), 422, "app", "did you mean `solar`"),
        (json!({ "parallelism": 0 }), 422, "parallelism", "from 1 to"),
        (
            json!({ "paralelism": 2 }),
            422,
            "paralelism",
            "did you mean `parallelism`",
        ),
        (
            json!({ "params.windw": "1s" }),
            422,
            "params.windw",
            "did you mean `window`",
        ),
        (
            json!({ "params.checkpoint-interval": "1s" }),
            422,
            "params.checkpoint-interval",
            "`checkpoint_interval`",
        ),
        (
            json!({ "params.window": "5" }),
            422,
            "params.window",
            "not a duration",
        ),
        (
            json!({ "params.min": "low" }),
            422,
            "params.min",
            "not a number",
        ),
        (
            json!({ "params.dates": "american" }),
            422,
            "params.dates",
            "day-first",
        ),
        (json!({ "params.out": null }), 422, "params.out", "missing"),
        (
            json!({ "params.state_dir": "elsewhere" }),
            422,
            "params.state_dir",
            "the server decides",
        ),
        (
            json!({ "params.in": "a.jsonl?format=zzz" }),
            422,
            "params.in",
            "no format",
        ),
        (
            json!({ "params.out": "b.jsonl?follow" }),
            422,
            "params.out",
            "does not apply",
        ),
        (
            json!({ "params.window": "0s" }),
            422,
            "params.window",
            "is zero",
        ),
        (
            json!({ "params.out": "a.jsonl" }),
            422,
            "params",
            "choose another output",
        ),
    ] {
        let problem = served.call("POST /pipelines", job(change), status);
        assert_eq!(
            (&problem["field"], &problem["status"]),
            (&json!(field), &json!(status)),
            "{problem}"
        );
        assert_says(&problem["detail"], &[says]);
    }
    assert_eq!(served.names("state/pipelines"), ["taken"]);
    for (line, status) in [
        ("POST /pipelines/taken/start", 409),
        ("DELETE /pipelines/taken", 409),
        ("GET /pipelines/none", 404),
        ("POST /pipelines/none/stop", 404),
        ("PUT /pipelines", 405),
        ("GET /pipelines?colour=red", 400),
        ("GET /nowhere", 404),
    ] {
        served.call(line, NOTHING, status);
    }
    assert_eq!(
        served.call("GET /events?count=many", Value::Null, 400)["field"],
        "count"
    );
    assert_eq!(
        served.send("POST /pipelines", &[], b"{\"name\":").status,
        400
    );
    assert_eq!(
        served
            .send("POST /pipelines", &[], "[".repeat(100_000).as_bytes())
            .status,
        400
    );
    assert_eq!(
        served
            .send("POST /pipelines", &[], &vec![b' '; (1 << 20) + 1])
            .status,
        413
    );
    served.call("POST /pipelines/taken/stop", NOTHING, 200);
    served.call("POST /pipelines/taken/stop", NOTHING, 409);
}

#[test]
fn posted_records_are_safe_once_answered_and_refused_under_backpressure() {
    let mut served = Served::start();
    served.create(
        "p",
        "parity",
        json!({ "in": "api://", "even": "even.jsonl", "odd": "odd.jsonl", "checkpoint_interval": "1h" }),
    );
    let post = |served: &Served, key: &str, body: &str| {
        served.send(
            "POST /pipelines/p/sources/numbers",
            &[("idempotency-key", key)],
            body.as_bytes(),
        )
    };
    assert_eq!(
        post(&served, "a", &numbers(0..100)).text,
        r#"{"records":100}"#
    );
    served.kill_and_restart();
    assert_eq!(post(&served, "a", &numbers(0..100)).status, 200);
    assert_eq!(
        post(&served, "b", "number\n100\n101\n").text,
        r#"{"records":2}"#
    );
    assert_eq!(
        post(&served, "c", r#"[{"NUMBER":102},{"NUMBER":103}]"#).text,
        r#"{"records":2}"#
    );
    assert_eq!(post(&served, "d", r#"[{"NUMBER":104},"#).status, 422);
    served.await_that("p", "has them", |pipeline| pipeline["records_out"] == 104);
    served.call("POST /pipelines/p/stop", NOTHING, 200);
    assert_eq!(
        (served.text("even.jsonl"), post(&served, "e", "{}").status),
        (parity_side(0..104, 0), 409)
    );

    served.create(
        "slow",
        "trouble",
        json!({ "in": "api://", "out": "out.jsonl", "delay_ms": 600_000 }),
    );
    let answers = std::iter::repeat_with(|| {
        served.send(
            "POST /pipelines/slow/sources/notes",
            &[],
            notes("a", 50).as_bytes(),
        )
    });
    let refusal = answers
        .take(1000)
        .find(|answer| answer.status != 200)
        .unwrap();
    assert_eq!(
        (
            refusal.status,
            refusal.headers["retry-after"].to_str().unwrap()
        ),
        (429, "1")
    );
    served.call("POST /pipelines/slow/sources/out", json!({}), 404);
}

#[test]
fn a_savepoint_takes_a_pipeline_back() {
    let served = Served::start();
    served.write("in.jsonl", notes("a", 1));
    served.create(
        "p",
        "trouble",
        json!({ "in": "in.jsonl", "out": "out.jsonl", "follow": true }),
    );
    wait_until("the first is out", || served.json("out.jsonl").len() == 1);
    served.call(
        "POST /pipelines/p/savepoints",
        json!({ "name": "one" }),
        201,
    );
    served.call(
        "POST /pipelines/p/savepoints",
        json!({ "name": "one" }),
        409,
    );
    served.call(
        "POST /pipelines/p/savepoints",
        json!({ "name": "../two" }),
        422,
    );
    served.append("in.jsonl", notes("b", 1));
    wait_until("the second is out", || served.json("out.jsonl").len() == 2);
    served.call("POST /pipelines/p/savepoints/one/restore", NOTHING, 409);
    served.call("POST /pipelines/p/stop", NOTHING, 200);
    assert!(
        served
            .get("/pipelines/p/checkpoints")
            .as_array()
            .unwrap()
            .len()
            >= 2
    );

    served.write("in.jsonl", notes("a", 1) + &notes("c", 1));
    served.call("POST /pipelines/p/savepoints/one/restore", NOTHING, 200);
    served.call("POST /pipelines/p/start", NOTHING, 200);
    wait_until("it has gone on from there", || {
        served.text("out.jsonl") == notes("a", 1) + &notes("c", 1)
    });
    served.call("DELETE /pipelines/p/savepoints/one", NOTHING, 204);
    assert_eq!(served.get("/pipelines/p/savepoints"), json!([]));
}

#[test]
fn a_job_runs_here_or_on_a_server() {
    let served = Served::start();
    served.write("in.jsonl", numbers(0..10));
    served.write(
        "sort.toml",
        "\u{feff}app = 'parity'\r\nparallelism = 2\r\n[params]\r\nin = 'in.jsonl'\r\neven = \
         'even.jsonl'\r\nodd = 'odd.jsonl'\r\n",
    );
    assert_says(
        served.run("run sort.toml --state-dir own", 0),
        &["sort finished", "10 in", "latest checkpoint"],
    );
    assert_eq!(served.text("odd.jsonl"), parity_side(0..10, 1));

    let remote =
        |command: &str, status| served.run(&format!("{command} --server {}", served.url), status);
    served.append("sort.toml", "follow = true\n");
    assert_says(
        remote("submit sort.toml", 0),
        &["sort is running", "live graph"],
    );
    assert_says(remote("submit sort.toml", 1), &["already"]);
    assert_says(remote("list", 0), &["name", "sort", "parity", "running"]);
    assert_says(remote("stop sort", 0), &["sort is stopped"]);
    assert_says(
        remote("start sort --parallelism 3 --json", 0),
        &["\"parallelism\": 3"],
    );
    assert_says(remote("status none", 1), &["no pipeline `none`"]);
    remote("stop sort", 0);
    remote("delete sort", 0);

    served.write(
        "sort.toml",
        served
            .text("sort.toml")
            .replace("in.jsonl", "missing.jsonl"),
    );
    assert_says(
        remote("submit sort.toml", 1),
        &["failed as it started", "missing.jsonl"],
    );
    served.write(
        "typo.toml",
        served.text("sort.toml").replace("odd =", "od ="),
    );
    for printed in [
        remote("submit typo.toml", 2),
        served.run("run typo.toml", 2),
    ]
    .iter()
    {
        assert_says(printed, &["typo.toml: params.od:", "did you mean `odd`"]);
    }
    served.write(
        "broken.toml",
        "app = 'parity'\n[params]\nin = amqp://me:secret@host\n",
    );
    let printed = served.run("run broken.toml", 2);
    assert!(
        printed.contains("broken.toml:3") && !printed.contains("secret"),
        "{printed}"
    );
    assert_says(served.run("run solr", 2), &["did you mean `solar`"]);
}

#[test]
fn an_embedded_pipeline_and_run_ui_have_the_same_pages() {
    let pipeline = Pipeline::new("embedded").rate(100.0);
    pipeline
        .source("in", items(0_u64..))
        .try_map(|number| {
            if *number == 1 {
                Err("one")
            } else {
                Ok(*number)
            }
        })
        .discard("out");
    let handle = pipeline.start().unwrap();
    let server = tejo::web::Server::new()
        .listen("127.0.0.1:0")
        .start()
        .unwrap();
    server.show(&handle);
    let ask = |method, path: &str| {
        request(
            method,
            &format!("{}/api/v1/pipelines/embedded{path}", server.url()),
            &[],
            b"",
        )
        .unwrap()
    };
    wait_until("its dead letter shows", || {
        ask("GET", "/dead-letters")
            .text
            .contains("\"reason\":\"one\"")
    });
    assert_says(ask("POST", "/stop").text, &["\"stopped\""]);
    assert_eq!(
        (handle.wait().is_ok(), ask("POST", "/start").status),
        (true, 409)
    );
    server.stop().unwrap();

    let scratch = Scratch::new();
    let mut command = scratch.command("run parity --in - --even - --odd - --ui-listen 127.0.0.1:0");
    let mut process = Program::of(
        command
            .stdin(Stdio::piped())
            .stderr(std::fs::File::create(scratch.path("log")).unwrap()),
    );
    scratch.await_log("/#/pipelines/parity\n");
    let url = scratch
        .text("log")
        .split([' ', '#'])
        .find(|word| word.starts_with("http"))
        .unwrap()
        .to_owned();
    assert_says(
        request("GET", &url, &[], b"").unwrap().text,
        &["<title>Tejo"],
    );
    assert_says(
        request("GET", &format!("{url}metrics"), &[], b"")
            .unwrap()
            .text,
        &["pipeline=\"parity\""],
    );
    drop(process.child().stdin.take());
    process.finish(0);
}
