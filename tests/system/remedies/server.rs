//! The remedies of the server, its client, and a cluster's store.

use std::fs;

use serde_json::{Value, json};

use super::{Case, Scenario};
use crate::{ends::*, nodes::*, served::*, servers::*, sockets::listener, support::*};

/// Has the server copy a note, with a client that is given these flags.
#[track_caller]
fn copy_note(scenario: &Scenario, served: &Served, flags: &str) {
    served.write("in.jsonl", notes("a", 1));
    scenario.write(
        "p.toml",
        "app = 'trouble'\n[params]\nin = 'in.jsonl'\nout = 'out.jsonl'\n",
    );
    scenario.run(&format!("submit p.toml --server {} {flags}", served.url), 0);
    wait_until("the note is copied", || {
        !served.text("out.jsonl").is_empty()
    });
    scenario.exact(served.text("out.jsonl"), notes("a", 1));
}

/// A server that has stopped `solar` with an open window and a savepoint. Its input has grown
/// since.
fn stop_solar(served: &Served, on_disk: bool) {
    served.write("in.jsonl", readings(0..13));
    let params = json!({ "in": "in.jsonl", "out": "out.jsonl", "window": "10s", "follow": true, "state_on_disk": on_disk });
    served.create("p", "solar", params);
    served.await_that("p", "closes a window", |pipeline| {
        pipeline["records_out"] == 1
    });
    served.call("POST /pipelines/p/stop", Value::Null, 200);
    served.call(
        "POST /pipelines/p/savepoints",
        json!({ "name": "good" }),
        201,
    );
    served.append("in.jsonl", readings(13..25));
}

#[track_caller]
fn start_fails(scenario: &Scenario, served: &Served, says: &str) {
    served.call("POST /pipelines/p/start", Value::Null, 200);
    scenario.advised(&served.await_state("p", "failed")["error"], &[says]);
}

#[track_caller]
fn goes_on(scenario: &Scenario, served: &Served, flags: &str, second_count: u64) {
    scenario.run(
        &format!("start p --server {} --token-file token {flags}", served.url),
        0,
    );
    served.await_that("p", "closes another window", |_| {
        served.text("out.jsonl").lines().count() == 2
    });
    scenario.exact(
        counts(&served.json("out.jsonl")),
        vec![(0, 10), (10, second_count)],
    );
}

/// A cluster of one node, whose store is the folder `store`.
fn node(scenario: &Scenario) -> Cluster {
    scenario.write("token", TOKEN);
    let mut cluster = Cluster::with(Service::etcd("127.0.0.1", false), None, &["127.0.0.1"]);
    cluster.start_all();
    cluster
}

pub const CASES: &[Case] = &[
    ("server: no address", |scenario| {
        scenario.fails("serve --listen nowhere", &["write it as 127.0.0.1:7878"]);
        copy_note(scenario, &Served::start(), "");
    }),
    ("server: its port is taken", |scenario| {
        let (_taken, url) = listener();
        scenario.fails(
            &format!("serve --listen {}", &url["tcp://".len()..]),
            &["choose another address"],
        );
        copy_note(scenario, &Served::start(), "");
    }),
    ("server: its state folder is in use", |scenario| {
        let mut served = Served::start();
        scenario.advised(
            served.run("serve --listen 127.0.0.1:0 --state-dir state", 1),
            &["stop that one"],
        );
        served.kill_and_restart();
        copy_note(scenario, &served, "");
    }),
    ("server: tokens", |scenario| {
        scenario.fails("serve --listen 0.0.0.0:0", &["give `--token-file`"]);
        scenario.write("token", "short");
        scenario.fails(
            "serve --listen 127.0.0.1:0 --token-file token",
            &["16 or more"],
        );
        scenario.write("token", TOKEN);
        scenario.fails(
            "serve --listen 127.0.0.1:0 --token-file token --read-token-file token",
            &["choose another"],
        );
        let served = Served::with(
            Scratch::new(),
            &format!("--token-file {}", scenario.path("token").display()),
        );
        scenario.fails(
            &format!("list --server {}", served.url),
            &["give `--token-file`"],
        );
        scenario.fails(
            &format!("list --server {}", served.url.replace("//", "//me:word@")),
            &["give `--token-file`"],
        );
        copy_note(scenario, &served, "--token-file token");
    }),
    ("server: it is not there", |scenario| {
        scenario.fails(
            &format!("list --server http://127.0.0.1:{}", free_port()),
            &["check `--server`"],
        );
        copy_note(scenario, &Served::start(), "");
    }),
    ("server: a host name", |scenario| {
        let ask = |served: &Served| {
            served
                .send("GET /pipelines", &[("host", "tejo.example")], b"")
                .text
        };
        scenario.advised(ask(&Served::start()), &["start it with `--host-name`"]);
        scenario.exact(
            ask(&Served::with(Scratch::new(), "--host-name tejo.example")).as_str(),
            "[]",
        );
    }),
    ("server: a misspelt field and route", |scenario| {
        let served = Served::start();
        scenario.advised(
            served.call("POST /pipelines", json!({ "nme": "p" }), 422),
            &["did you mean `name`"],
        );
        scenario.advised(
            served.call("GET /jobs", Value::Null, 404),
            &["/openapi.json lists them"],
        );
        assert_says(served.get("/openapi.json"), &["/pipelines"]);
        copy_note(scenario, &served, "");
    }),
    ("server: a key that is no JSON", |scenario| {
        let served = Served::start();
        served.write("in.jsonl", "7\n7\n");
        served.create(
            "p",
            "hoard",
            json!({ "in": "in.jsonl", "size": 1, "follow": true }),
        );
        served.await_that("p", "has counted", |pipeline| pipeline["records_out"] == 2);
        scenario.advised(
            served
                .send("GET /pipelines/p/state/heap/seven", &[], b"")
                .text,
            &["write it as JSON"],
        );
        scenario.exact(
            served
                .get("/pipelines/p/state/heap/7")
                .to_string()
                .contains(r#"[2,"x"]"#),
            true,
        );
    }),
    (
        "server: a letter of a stopped pipeline, with no source",
        |scenario| {
            let served = Served::start();
            served.write("in.jsonl", notes("a", 1) + "{}\n");
            served.create(
                "p",
                "trouble",
                json!({ "in": "in.jsonl", "out": "out.jsonl", "follow": true }),
            );
            served.await_that("p", "has a letter", |pipeline| pipeline["dead"] == 1);
            served.call("POST /pipelines/p/stop", Value::Null, 200);
            let resend = "POST /pipelines/p/dead-letters/0/resend";
            let record = json!({ "text": "b" });
            scenario.advised(
                served.call(resend, json!({ "record": record, "source": "out" }), 422),
                &["name the source"],
            );
            scenario.advised(
                served.call(resend, json!({ "record": record, "source": "notes" }), 409),
                &["start it first"],
            );
            served.call("POST /pipelines/p/start", Value::Null, 200);
            served.await_state("p", "running");
            served.call(resend, json!({ "record": record, "source": "notes" }), 204);
            scenario.exact(served.text("out.jsonl"), notes("a", 1) + &notes("b", 1));
        },
    ),
    ("server: a damaged definition", |scenario| {
        let mut served = Served::start();
        scenario.write("token", TOKEN);
        stop_solar(&served, false);
        let path = "state/pipelines/p/pipeline.json";
        let backup = served.text("state/pipelines/p/pipeline.json");
        served.write(path, "{");
        served.kill_and_restart();
        scenario.advised(
            &served.get("/pipelines/p")["error"],
            &["restore it from a backup, or delete the pipeline"],
        );
        served.write(path, backup);
        served.kill_and_restart();
        goes_on(scenario, &served, "", 10);
    }),
    ("server: damaged state is dropped", |scenario| {
        let served = Served::start();
        scenario.write("token", TOKEN);
        stop_solar(&served, true);
        let folder = "state/pipelines/p/state/keyed";
        for name in served.names(folder) {
            let mut bytes = fs::read(served.path(&format!("{folder}/{name}"))).unwrap();
            bytes[40] ^= 0xff;
            served.write(&format!("{folder}/{name}"), bytes);
        }
        start_fails(scenario, &served, "`start p --drop-state quality`");
        goes_on(scenario, &served, "--drop-state quality", 7);
    }),
    ("server: a cluster's checkpoint is lost", |scenario| {
        let cluster = node(scenario);
        stop_solar(&cluster.nodes[0], false);
        fs::remove_dir_all(cluster.path("store/pipelines/p/checkpoints")).unwrap();
        start_fails(scenario, &cluster.nodes[0], "go back to a savepoint");
        cluster.nodes[0].call(
            "POST /pipelines/p/savepoints/good/restore",
            Value::Null,
            200,
        );
        goes_on(scenario, &cluster.nodes[0], "", 10);
    }),
    ("server: a cluster's input is replaced", |scenario| {
        let cluster = node(scenario);
        stop_solar(&cluster.nodes[0], false);
        // Another file of that name would pass for a rotation.
        fs::remove_file(cluster.path("in.jsonl")).unwrap();
        fs::create_dir(cluster.path("in.jsonl")).unwrap();
        cluster.write("in.jsonl/a.jsonl", readings(14..25));
        start_fails(
            scenario,
            &cluster.nodes[0],
            "`start p --drop-state readings`",
        );
        goes_on(scenario, &cluster.nodes[0], "--drop-state readings", 9);
    }),
];
