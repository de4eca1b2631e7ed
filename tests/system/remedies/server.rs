//! The remedies of the server, its client, and a cluster's store.

use std::fs;

use serde_json::{Value, json};

use super::{Case, Trial};
use crate::{ends::*, nodes::*, served::*, servers::*, sockets::listener, support::*};

/// Has the server copy a note, with a client that is given these flags.
#[track_caller]
fn copy_note(trial: &Trial, served: &Served, flags: &str) {
    served.write("in.jsonl", notes("a", 1));
    trial.write(
        "p.toml",
        "app = 'trouble'\n[params]\nin = 'in.jsonl'\nout = 'out.jsonl'\n",
    );
    trial.run(&format!("submit p.toml --server {} {flags}", served.url), 0);
    wait_until("the note is copied", || {
        !served.text("out.jsonl").is_empty()
    });
    trial.exact(served.text("out.jsonl"), notes("a", 1));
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
fn start_fails(trial: &Trial, served: &Served, says: &str) {
    served.call("POST /pipelines/p/start", Value::Null, 200);
    trial.advised(&served.await_state("p", "failed")["error"], &[says]);
}

#[track_caller]
fn goes_on(trial: &Trial, served: &Served, flags: &str, second_count: u64) {
    trial.run(
        &format!("start p --server {} --token-file token {flags}", served.url),
        0,
    );
    served.await_that("p", "closes another window", |_| {
        served.text("out.jsonl").lines().count() == 2
    });
    trial.exact(
        counts(&served.json("out.jsonl")),
        vec![(0, 10), (10, second_count)],
    );
}

/// A cluster of one node, whose store is the folder `store`.
fn node(trial: &Trial) -> Cluster {
    trial.write("token", TOKEN);
    let mut cluster = Cluster::with(Service::etcd("127.0.0.1", false), None, &["127.0.0.1"]);
    cluster.start_all();
    cluster
}

pub const CASES: &[Case] = &[
    ("server: no address", |trial| {
        trial.fails("serve --listen nowhere", &["write it as 127.0.0.1:7878"]);
        copy_note(trial, &Served::start(), "");
    }),
    ("server: its port is taken", |trial| {
        let (_taken, url) = listener();
        trial.fails(
            &format!("serve --listen {}", &url["tcp://".len()..]),
            &["choose another address"],
        );
        copy_note(trial, &Served::start(), "");
    }),
    ("server: its state folder is in use", |trial| {
        let mut served = Served::start();
        trial.advised(
            served.run("serve --listen 127.0.0.1:0 --state-dir state", 1),
            &["stop that one"],
        );
        served.kill_and_restart();
        copy_note(trial, &served, "");
    }),
    ("server: tokens", |trial| {
        trial.fails("serve --listen 0.0.0.0:0", &["give `--token-file`"]);
        trial.write("token", "short");
        trial.fails(
            "serve --listen 127.0.0.1:0 --token-file token",
            &["16 or more"],
        );
        trial.write("token", TOKEN);
        trial.fails(
            "serve --listen 127.0.0.1:0 --token-file token --read-token-file token",
            &["choose another"],
        );
        let served = Served::with(
            Scratch::new(),
            &format!("--token-file {}", trial.path("token").display()),
        );
        trial.fails(
            &format!("list --server {}", served.url),
            &["give `--token-file`"],
        );
        trial.fails(
            &format!("list --server {}", served.url.replace("//", "//me:word@")),
            &["give `--token-file`"],
        );
        copy_note(trial, &served, "--token-file token");
    }),
    ("server: it is not there", |trial| {
        trial.fails(
            &format!("list --server http://127.0.0.1:{}", free_port()),
            &["check `--server`"],
        );
        copy_note(trial, &Served::start(), "");
    }),
    ("server: a host name", |trial| {
        let ask = |served: &Served| {
            served
                .send("GET /pipelines", &[("host", "tejo.example")], b"")
                .text
        };
        trial.advised(ask(&Served::start()), &["start it with `--host-name`"]);
        trial.exact(
            ask(&Served::with(Scratch::new(), "--host-name tejo.example")).as_str(),
            "[]",
        );
    }),
    ("server: a misspelt field and route", |trial| {
        let served = Served::start();
        trial.advised(
            served.call("POST /pipelines", json!({ "nme": "p" }), 422),
            &["did you mean `name`"],
        );
        trial.advised(
            served.call("GET /jobs", Value::Null, 404),
            &["/openapi.json lists them"],
        );
        assert_says(served.get("/openapi.json"), &["/pipelines"]);
        copy_note(trial, &served, "");
    }),
    ("server: a key that is no JSON", |trial| {
        let served = Served::start();
        served.write("in.jsonl", "7\n7\n");
        served.create(
            "p",
            "hoard",
            json!({ "in": "in.jsonl", "size": 1, "follow": true }),
        );
        served.await_that("p", "has counted", |pipeline| pipeline["records_out"] == 2);
        trial.advised(
            served
                .send("GET /pipelines/p/state/heap/seven", &[], b"")
                .text,
            &["write it as JSON"],
        );
        trial.exact(
            served
                .get("/pipelines/p/state/heap/7")
                .to_string()
                .contains(r#"[2,"x"]"#),
            true,
        );
    }),
    (
        "server: a letter of a stopped pipeline, with no source",
        |trial| {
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
            trial.advised(
                served.call(resend, json!({ "record": record, "source": "out" }), 422),
                &["name the source"],
            );
            trial.advised(
                served.call(resend, json!({ "record": record, "source": "notes" }), 409),
                &["start it first"],
            );
            served.call("POST /pipelines/p/start", Value::Null, 200);
            served.await_state("p", "running");
            served.call(resend, json!({ "record": record, "source": "notes" }), 204);
            trial.exact(served.text("out.jsonl"), notes("a", 1) + &notes("b", 1));
        },
    ),
    ("server: a damaged definition", |trial| {
        let mut served = Served::start();
        trial.write("token", TOKEN);
        stop_solar(&served, false);
        let path = "state/pipelines/p/pipeline.json";
        let backup = served.text("state/pipelines/p/pipeline.json");
        served.write(path, "{");
        served.kill_and_restart();
        trial.advised(
            &served.get("/pipelines/p")["error"],
            &["restore it from a backup, or delete the pipeline"],
        );
        served.write(path, backup);
        served.kill_and_restart();
        goes_on(trial, &served, "", 10);
    }),
    ("server: damaged state is dropped", |trial| {
        let served = Served::start();
        trial.write("token", TOKEN);
        stop_solar(&served, true);
        let folder = "state/pipelines/p/state/keyed";
        for name in served.names(folder) {
            let mut bytes = fs::read(served.path(&format!("{folder}/{name}"))).unwrap();
            bytes[40] ^= 0xff;
            served.write(&format!("{folder}/{name}"), bytes);
        }
        start_fails(trial, &served, "`start p --drop-state quality`");
        goes_on(trial, &served, "--drop-state quality", 7);
    }),
    ("server: a cluster's checkpoint is lost", |trial| {
        let cluster = node(trial);
        stop_solar(&cluster.nodes[0], false);
        fs::remove_dir_all(cluster.path("store/pipelines/p/checkpoints")).unwrap();
        start_fails(trial, &cluster.nodes[0], "go back to a savepoint");
        cluster.nodes[0].call(
            "POST /pipelines/p/savepoints/good/restore",
            Value::Null,
            200,
        );
        goes_on(trial, &cluster.nodes[0], "", 10);
    }),
    ("server: a cluster's input is replaced", |trial| {
        let cluster = node(trial);
        stop_solar(&cluster.nodes[0], false);
        // Another file of that name would pass for a rotation.
        fs::remove_file(cluster.path("in.jsonl")).unwrap();
        fs::create_dir(cluster.path("in.jsonl")).unwrap();
        cluster.write("in.jsonl/a.jsonl", readings(14..25));
        start_fails(trial, &cluster.nodes[0], "`start p --drop-state readings`");
        goes_on(trial, &cluster.nodes[0], "--drop-state readings", 9);
    }),
];
