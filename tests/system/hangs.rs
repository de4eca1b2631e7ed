//! Nothing hangs unseen: stops that cannot complete, and actors that never return.

use serde_json::{Value, json};

use crate::{nodes::*, served::*, sockets::listener, support::*};

/// Starts a pipeline that writes to a peer who never reads, and waits until that has blocked it.
fn create_stuck(served: &Served, url: &str, stop_timeout: Option<&str>) {
    served.write("in.jsonl", notes(&"x".repeat(100_000), 400));
    let mut params = json!({ "in": "in.jsonl", "out": url });
    if let Some(limit) = stop_timeout {
        params["stop_timeout"] = limit.into();
    }
    served.create("stuck", "trouble", params);
    served.await_that("stuck", "is blocked", |pipeline| {
        pipeline["records_out"] != 0 && pipeline["rate_out"] == 0.0
    });
}

#[test]
fn a_pipeline_whose_peer_never_reads_can_be_stopped_and_deleted() {
    let served = Served::start();
    let (_peer, url) = listener();
    create_stuck(&served, &url, None);
    assert_eq!(
        served.call("POST /pipelines/stuck/stop", Value::Null, 200)["state"],
        "stopped"
    );
    assert_says(
        served.text("log"),
        &[
            "the stop has taken 30s, and operator `out` holds it up",
            "last checkpoint",
        ],
    );
    served.call("DELETE /pipelines/stuck", Value::Null, 204);
}

#[test]
fn a_leader_hands_over_without_waiting_for_a_pipeline_that_cannot_stop() {
    let (_peer, url) = listener();
    let mut cluster = Cluster::with(Service::etcd("127.0.0.1", false), None, &["127.0.0.1"; 2]);
    cluster.start_all();
    create_stuck(&cluster.nodes[0], &url, Some("1h"));
    cluster.submit(
        "healthy",
        "trouble",
        1,
        json!({ "in": "api://", "out": "out.jsonl" }),
    );
    let leader = cluster.leader();
    cluster.nodes[leader].process.take().unwrap().stop();
    assert_says(cluster.log(leader), &["the stop has taken 5s"]);
    cluster.await_spread("healthy", &[1 - leader]);
}

fn health(served: &Served) -> Answer {
    request("GET", &format!("{}/healthz", served.url), &[], b"").unwrap()
}

#[test]
fn a_hung_actor_is_named_and_fails_the_health_check_until_it_returns() {
    let served = Served::start();
    served.write("hang", "");
    served.write("in.jsonl", notes("hang", 1));
    served.create(
        "p",
        "trouble",
        json!({ "in": "in.jsonl", "out": "out.jsonl", "hang_timeout": "2s" }),
    );
    wait_until("the health check fails", || health(&served).status == 503);
    served.await_that("p", "names the actor", |pipeline| {
        pipeline["waiting_for"].to_string().contains("`check/")
    });
    assert_says(served.text("log"), &["of pipeline `p` is hung"]);

    // A new pipeline keeps off that thread.
    served.write("other.jsonl", notes("a", 10));
    served.create(
        "other",
        "trouble",
        json!({ "in": "other.jsonl", "out": "other-out.jsonl" }),
    );
    served.await_state("other", "finished");

    std::fs::remove_file(served.path("hang")).unwrap();
    served.await_state("p", "finished");
    assert_eq!(
        (health(&served).status, served.text("out.jsonl")),
        (200, notes("hang", 1))
    );
}

#[test]
fn a_node_with_a_hung_actor_loses_its_lease_and_the_others_take_its_work() {
    let mut cluster = Cluster::with(Service::etcd("127.0.0.1", false), None, &["127.0.0.1"; 2]);
    cluster.start_all();
    let leader = cluster.leader();
    let worker = 1 - cluster.leader();
    cluster.submit(
        "healthy",
        "trouble",
        2,
        json!({ "in": "api://", "out": "healthy.jsonl" }),
    );
    cluster.await_spread("healthy", &[leader, worker]);
    cluster.write("hang", "");
    cluster.write("in.jsonl", notes("hang", 1));
    let params = json!({ "in": "in.jsonl", "out": "out.jsonl", "hang_timeout": "1s", "pin": format!("check=n{worker}") });
    cluster.submit("p", "trouble", 1, params);
    let failed = cluster.await_at(leader, "/pipelines/p", "it is given up", |pipeline| {
        pipeline["state"] == "failed"
    });
    assert_says(&failed["error"], &["`check/0`", "is hung"]);
    cluster.await_at(leader, "/nodes", "the node is gone", |nodes| {
        nodes.as_array().unwrap().len() == 1
    });
    assert_eq!(health(&cluster.nodes[worker]).status, 503);
    cluster.await_spread("healthy", &[leader]);
    cluster.nodes[leader].note("healthy", "a");
    wait_until("it goes on", || {
        cluster.text("healthy.jsonl") == notes("a", 1)
    });
}
