//! What a node makes of its store, of etcd's refusals, and of a leader that wakes in the middle of
//! a deletion.

use std::sync::{Mutex, mpsc};

use super::*;

#[test]
fn a_store_can_be_given_as_a_file_url_and_is_kept_from_endpoints() {
    let etcd = Service::etcd("127.0.0.1", false);
    let scratch = Scratch::new();
    let flags = format!(
        "--cluster {} --store file://{}",
        etcd.url,
        scratch.path("kept").display()
    );
    let node = Served::with(scratch, &flags);
    node.write("in.jsonl", numbers(0..10));
    node.create(
        "p",
        "parity",
        json!({ "in": "in.jsonl", "even": "even.jsonl", "odd": "odd.jsonl" }),
    );
    node.await_state("p", "finished");
    assert!(!node.names("kept/pipelines/p/checkpoints").is_empty());
    let job = json!({ "name": "q", "app": "trouble", "params": { "in": "in.jsonl", "out": "kept/out.jsonl" } });
    node.call("POST /pipelines", job, 422);
}

#[test]
fn etcds_refusal_of_a_certificate_with_a_common_name_is_explained() {
    let mut etcd = Service::etcd("127.0.0.1", true);
    etcd.require_client_certificates();
    let scratch = Scratch::new();
    let mut node = scratch.spawn_logged(&format!(
        "serve --listen 127.0.0.1:0 --store store --cluster {}",
        etcd.url
    ));
    wait_until("it says why it cannot join", || {
        scratch.text("log").contains("400") || node.has_ended()
    });
    assert_says(
        scratch.text("log"),
        &["CommonName", "a certificate with no common name"],
    );
    node.finish(1);
}

#[test]
fn a_leader_that_wakes_in_a_deletion_spares_the_next_pipeline_of_that_name() {
    let Some(mut s3) = Service::s3("127.0.0.1", false) else {
        return;
    };
    let is_armed = Arc::new(AtomicBool::new(false));
    let (tell_held, held) = mpsc::channel();
    let (release, released) = mpsc::channel::<()>();
    let released = Mutex::new(released);
    let armed = is_armed.clone();
    let port = relay(s3.port, move |request| {
        if request.starts_with(b"POST /bucket?delete") && armed.swap(false, SeqCst) {
            tell_held.send(()).unwrap();
            let _ = released.lock().unwrap().recv();
        }
        true
    });
    s3.url = s3.url.replace(&s3.port.to_string(), &port.to_string());
    let mut cluster = Cluster::with(
        Service::etcd("127.0.0.1", false),
        Some(s3),
        &["127.0.0.1"; 2],
    );
    cluster.start_all();
    assert_eq!(cluster.leader(), 0);
    let live_a_life = |node: &Served, text: &str| {
        node.create(
            "notes",
            "trouble",
            json!({ "in": "api://", "out": format!("{text}.jsonl") }),
        );
        node.await_state("notes", "running");
        node.call(
            "POST /pipelines/notes/savepoints",
            json!({ "name": "empty" }),
            201,
        );
        node.note("notes", text);
        node.call("POST /pipelines/notes/stop", Value::Null, 200);
    };
    live_a_life(&cluster.nodes[0], "first");

    is_armed.store(true, SeqCst);
    let url = format!("{}/api/v1/pipelines/notes", cluster.nodes[0].url);
    let deletion = std::thread::spawn(move || {
        request(
            "DELETE",
            &url,
            &[("authorization", &format!("Bearer {TOKEN}"))],
            b"",
        )
    });
    held.recv().unwrap();
    cluster.signal(0, "STOP");
    wait_until("the other node leads", || {
        let metrics = request(
            "GET",
            &format!("{}/metrics", cluster.nodes[1].url),
            &[("authorization", &format!("Bearer {TOKEN}"))],
            b"",
        );
        metrics
            .unwrap()
            .text
            .contains("tejo_node_leads{node=\"n1\"} 1")
    });
    cluster.await_at(1, "/pipelines/notes", "it has the pipeline", |notes| {
        notes["state"] == "stopped"
    });
    cluster.nodes[1].call("DELETE /pipelines/notes", Value::Null, 204);
    live_a_life(&cluster.nodes[1], "second");
    drop(release);
    cluster.signal(0, "CONT");
    let _ = deletion.join().unwrap();

    // This needs the savepoint and the journal, whose names the first pipeline had too.
    let node = &cluster.nodes[1];
    node.call(
        "POST /pipelines/notes/savepoints/empty/restore",
        Value::Null,
        200,
    );
    node.call("POST /pipelines/notes/start", Value::Null, 200);
    cluster.await_at(1, "/pipelines/notes", "the journal is replayed", |notes| {
        notes["records_out"] == 1
    });
    node.call("POST /pipelines/notes/stop", Value::Null, 200);
    assert_eq!(cluster.text("second.jsonl"), notes("second", 1));
    node.call("DELETE /pipelines/notes", Value::Null, 204);
    let left = cluster
        .s3
        .as_ref()
        .unwrap()
        .folder
        .names("data/bucket/cluster/pipelines/notes");
    assert!(
        left.iter().all(|name| name.starts_with("deleting-")),
        "{left:?}"
    );
}
