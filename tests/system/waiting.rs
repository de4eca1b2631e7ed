//! Waiting is not failing: servers that stay away, a store that takes nothing, and input that
//! begins badly.

use std::time::Duration;

use serde_json::json;
use tejo::{Restarts, observe::State, prelude::*};

use crate::{nodes::*, served::*, servers::*, support::*};

#[test]
fn a_pipeline_outlasts_more_failed_connections_to_redis_than_it_may_have_rollbacks() {
    let mut redis = Redis::start();
    let scratch = Scratch::new();
    let quick = Restarts::default().backoff(ms(1), ms(2));
    let pipeline = Pipeline::new("patient")
        .state_dir(scratch.path("state"))
        .checkpoint_interval(ms(20))
        .restarts(quick);
    let numbers_in = pipeline.source(
        "in",
        read::<serde_json::Value>(format!("{}?list=in", redis.url)).unwrap(),
    );
    numbers_in.sink("out", write(format!("{}?list=out", redis.url)).unwrap());
    let handle = pipeline.start().unwrap();
    scratch.feed(&format!("{}?list=in", redis.url), 0..100);
    wait_until("rows come", || !redis.lines("out").is_empty());
    redis.be_away_during(|| {
        wait_until("it has tried 200 times", || {
            let seen = handle.observe();
            assert_ne!(
                seen.state,
                State::Failed,
                "{:?}",
                handle.clone().wait().err()
            );
            seen.actors.iter().any(|actor| actor.restarts >= 200)
        });
        assert_says(handle.observe().waiting_for.unwrap(), &["is reconnecting"]);
    });
    scratch.feed(&format!("{}?list=in", redis.url), 100..200);
    wait_until("all rows come", || redis.lines("out") == numbers(0..200));
    handle.stop();
    handle.wait().unwrap();
}

#[test]
#[ignore = "takes ten minutes"]
fn the_program_goes_on_after_ten_minutes_without_redis() {
    let mut redis = Redis::start();
    let scratch = Scratch::new();
    let url = redis.url.clone();
    scratch.feed(&format!("{url}?list=in"), 0..1000);
    let process = scratch.spawn_logged(&format!(
        "run parity --in {url}?list=in --even {url}?list=even --odd odd.jsonl --state-dir state \
         --rate 200"
    ));
    wait_until("rows come", || !redis.lines("even").is_empty());
    redis.be_away_during(|| std::thread::sleep(Duration::from_secs(600)));
    scratch.feed(&format!("{url}?list=in"), 1000..2000);
    wait_until("all rows come", || {
        redis.lines("even") == parity_side(0..2000, 0)
    });
    process.stop();
    assert!(scratch.text("odd.jsonl") == parity_side(0..2000, 1));
}

#[test]
fn a_cluster_that_cannot_journal_takes_no_delivery_and_says_why() {
    let rabbit = Rabbit::start(1_800_000);
    let mut cluster = Cluster::with(Service::etcd("127.0.0.1", false), None, &["127.0.0.1"]);
    cluster.start_all();
    let url = rabbit.declare("numbers", "quorum", &[("x-delivery-limit", 2)]);
    cluster.feed(&url, 0..1000);
    // A dangling link in the place of the journals' folder fails each write, as a full store does.
    std::fs::create_dir_all(cluster.path("store/pipelines/p")).unwrap();
    std::os::unix::fs::symlink("nowhere/at/all", cluster.path("store/pipelines/p/journals"))
        .unwrap();
    cluster.submit(
        "p",
        "parity",
        1,
        json!({ "in": url, "even": "even.jsonl", "odd": "odd.jsonl" }),
    );
    let failing = cluster.await_at(0, "/pipelines/p", "it has failed over", |p| {
        p["restarts"].as_u64() >= Some(5)
    });
    assert_says(&failing["waiting_for"], &["failing over", "journals"]);
    assert_eq!(rabbit.counts("numbers"), (1000, 0));
    let restarts = cluster.nodes[0].get("/pipelines/p/restarts");
    let times = sorted(
        restarts
            .as_array()
            .unwrap()
            .iter()
            .map(|restart| restart["at"].as_i64().unwrap()),
    );
    assert!(
        times[4] - times[3] >= 2000,
        "failovers must back off: {times:?}"
    );

    std::fs::remove_file(cluster.path("store/pipelines/p/journals")).unwrap();
    cluster.await_at(0, "/pipelines/p", "all rows come", |_| {
        cluster.text("even.jsonl") == parity_side(0..1000, 0)
    });
}

#[test]
fn good_records_behind_many_bad_ones_are_not_stranded_in_a_journal() {
    let redis = Redis::start();
    let mut served = Served::start();
    let bad = "{\"other\":1}\n".repeat(150);
    served.write("bad.jsonl", &bad);
    let list = format!("{}?list=in", redis.url);
    served.run(&format!("feed --from bad.jsonl --to {list}"), 0);
    served.create(
        "redis",
        "parity",
        json!({ "in": list, "even": "redis.jsonl", "odd": "redis-odd.jsonl" }),
    );
    served.create(
        "api",
        "parity",
        json!({ "in": "api://", "even": "api.jsonl", "odd": "api-odd.jsonl" }),
    );
    served.await_state("api", "running");
    assert_eq!(
        served
            .send("POST /pipelines/api/sources/numbers", &[], bad.as_bytes())
            .status,
        200
    );
    for name in ["redis", "api"] {
        served.await_that(name, "has set them aside", |pipeline| {
            pipeline["dead"] == 150
        });
    }
    assert_says(
        served.text("log"),
        &["goes on", "the first 100 records all failed"],
    );

    served.kill_and_restart();
    served.await_state("api", "running");
    served.feed(&list, 0..10);
    assert_eq!(
        served
            .send(
                "POST /pipelines/api/sources/numbers",
                &[],
                numbers(0..10).as_bytes()
            )
            .status,
        200
    );
    for name in ["redis", "api"] {
        served.await_that(name, "gives rows", |_| {
            served.text(&format!("{name}.jsonl")) == parity_side(0..10, 0)
        });
    }
}
