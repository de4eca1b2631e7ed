//! Output stays exact through what can happen to a cluster.

use std::time::Instant;

use serde_json::{Value, json};
use tejo::{
    io::{Message, write_messages},
    prelude::*,
};
use tejo_apps::synthetic::Synthetic;

use crate::{nodes::*, reference::check_gira, servers::*, support::*};

const ALL: [usize; 3] = [0, 1, 2];

#[test]
fn solar_is_exact_through_kills_a_freeze_and_outages_of_etcd_and_the_store() {
    let mut cluster = Cluster::of_three(true);
    let mut solar = Solar::start(&cluster, 8, "rows.jsonl");
    solar.go_on(&cluster);
    cluster.await_traffic_on_all("solar");

    for victim in [others(cluster.leader())[0], cluster.leader()] {
        solar.go_on(&cluster);
        cluster.kill(victim);
        cluster.await_spread("solar", &others(victim));
        assert_says(
            &cluster.nodes[others(victim)[0]].get("/pipelines/solar/restarts")[0]["cause"],
            &["node `n"],
        );
        cluster.start_all();
        cluster.await_spread("solar", &ALL);
    }

    // It still holds the output open when the others take over, and has rows to write when it
    // wakes.
    solar.go_on(&cluster);
    let writer = cluster.host("solar", "out/0");
    cluster.signal(writer, "STOP");
    cluster.await_spread("solar", &others(writer));
    cluster.await_at(
        others(writer)[0],
        "/nodes",
        "its lease has ended",
        |nodes| nodes.as_array().unwrap().len() == 2,
    );
    cluster.signal(writer, "CONT");
    cluster.await_spread("solar", &ALL);
    assert_says(cluster.log(writer), &["taken for dead"]);

    solar.go_on(&cluster);
    cluster.etcd.kill();
    cluster.etcd.start();
    cluster.await_spread("solar", &ALL);

    solar.go_on(&cluster);
    if let Some(s3) = &mut cluster.s3 {
        s3.kill();
        let back = Instant::now() + ms(20_000);
        let waiting = cluster.await_at(1, "/pipelines/solar", "it waits", |solar| {
            solar["waiting"]["severity"] == "outage"
        });
        assert_says(
            &waiting["waiting_for"],
            &["the store s3://bucket/cluster failed"],
        );
        // This wait is the fault.
        std::thread::sleep(back.saturating_duration_since(Instant::now()));
        cluster.s3.as_mut().unwrap().start();
        cluster.await_spread("solar", &ALL);
    }

    solar.go_on(&cluster);
    for node in ALL {
        cluster.kill(node);
    }
    cluster.start_all();
    cluster.await_spread("solar", &ALL);
    solar.finish(&cluster, "rows.jsonl");
    assert!(
        !cluster.path(".rows.jsonl.pending").exists()
            && !ALL
                .map(|node| cluster.log(node))
                .concat()
                .contains("s3cret")
    );
}

#[test]
fn a_folder_of_parts_is_exact_through_a_frozen_leader_drains_and_a_rescale() {
    let mut cluster = Cluster::of_three(false);
    let mut solar = Solar::start(&cluster, 5, "parts/?roll_size=60000");
    for victim in [
        |cluster: &Cluster| cluster.host("solar", "out/0"),
        Cluster::leader,
    ] {
        solar.go_on(&cluster);
        let frozen = victim(&cluster);
        cluster.signal(frozen, "STOP");
        cluster.await_spread("solar", &others(frozen));
        cluster.await_at(
            others(frozen)[0],
            "/nodes",
            "its lease has ended",
            |nodes| nodes.as_array().unwrap().len() == 2,
        );
        cluster.signal(frozen, "CONT");
        cluster.await_spread("solar", &ALL);
    }

    // A worker that is drained costs no failover, and nothing is read twice.
    let worker = others(cluster.leader())[0];
    let failovers = cluster.nodes[0].get("/pipelines/solar")["failovers"].clone();
    for victim in [worker, cluster.leader()] {
        solar.go_on(&cluster);
        cluster.nodes[victim].process.take().unwrap().stop();
        let nodes = cluster.await_at(others(victim)[0], "/nodes", "it has left", |nodes| {
            nodes.as_array().unwrap().len() == 2
        });
        cluster.await_spread("solar", &others(victim));
        let solar = cluster.nodes[others(victim)[0]].get("/pipelines/solar");
        assert!(
            victim != worker || solar["failovers"] == failovers,
            "{solar} on {nodes}"
        );
        cluster.start_all();
        cluster.await_spread("solar", &ALL);
    }

    solar.go_on(&cluster);
    assert_eq!(
        cluster.nodes[2].call(
            "POST /pipelines/solar/rescale",
            json!({ "parallelism": 7 }),
            200
        )["parallelism"],
        7
    );
    cluster.await_spread("solar", &ALL);
    solar.finish(&cluster, "parts");
    assert!(
        cluster.names("parts").len() > 5
            && cluster
                .names("parts")
                .iter()
                .all(|name| name.starts_with("part-"))
    );
    let kept = cluster.names("store/pipelines/solar/checkpoints");
    assert!(
        kept.len() == 2,
        "only the latest checkpoint stays: {kept:?}"
    );
}

#[test]
fn gira_from_rabbitmq_is_exact_through_the_loss_of_two_nodes_with_their_disks_and_a_frozen_reader_and_writer()
 {
    const INPUTS: [(&str, &str); 3] = [
        ("travels", "date_start"),
        ("jams", "pub_millis"),
        ("irregularities", "detection_date_millis"),
    ];
    let rabbit = Rabbit::start(1_800_000);
    let redis = Redis::start();
    let mut cluster = Cluster::of_three(true);
    // A slice spans more than `max_delay`, so a message that came back after later ones would be
    // late.
    Synthetic {
        rate: 600.0,
        ..Synthetic::new(9000)
    }
    .gira(cluster.root())
    .unwrap();
    let queue = |name: &str| format!("{}?queue={name}", rabbit.url);
    let inputs = INPUTS.map(|(name, time)| {
        let mut records = cluster.json(&format!("{name}.jsonl"));
        // It has no place, and only closes the last windows.
        records.push(json!({ "id": 0, time: 1_700_000_000_000_i64 }));
        (name, records)
    });
    let publish = |slice: usize| {
        let pipeline = Pipeline::new("publish");
        for (name, records) in &inputs {
            let numbered = records
                .iter()
                .enumerate()
                .skip(slice * records.len().div_ceil(5))
                .take(records.len().div_ceil(5));
            let messages: Vec<_> = numbered
                .map(|(number, record)| Message::new(record.clone()).with_id(number.to_string()))
                .collect();
            pipeline
                .source(name, items(messages))
                .sink(&format!("to-{name}"), write_messages(queue(name)).unwrap());
        }
        pipeline.run().unwrap();
    };
    let go_on = |slice, cluster: &Cluster| {
        let before = cluster.nodes[0].get("/pipelines/gira")["records_out"].clone();
        publish(slice);
        cluster.await_at(0, "/pipelines/gira", "rows come", |gira| {
            gira["records_out"] != before
        });
    };
    let mut params = json!({ "weather": "weather", "out": format!("{}?list=rows", redis.url), "window": "10ms", "max_delay": "100ms", "rate": 250 });
    for (name, _) in INPUTS.iter() {
        params[name] = (queue(name) + "&prefetch=100").into();
    }
    cluster.submit("gira", "gira", 3, params);
    go_on(0, &cluster);
    cluster.await_traffic_on_all("gira");

    go_on(1, &cluster);
    let leader = cluster.leader();
    let [worker, survivor] = others(cluster.leader());
    for node in [leader, worker] {
        cluster.kill(node);
        std::fs::remove_dir_all(cluster.path(&format!("state{node}"))).unwrap();
    }
    cluster.await_spread("gira", &[survivor]);
    cluster.start_all();
    cluster.await_spread("gira", &ALL);

    for (slice, actor) in [(2, "jams/0"), (3, "out/0")] {
        go_on(slice, &cluster);
        let frozen = cluster.host("gira", actor);
        cluster.signal(frozen, "STOP");
        cluster.await_spread("gira", &others(frozen));
        cluster.await_at(
            others(frozen)[0],
            "/nodes",
            "its lease has ended",
            |nodes| nodes.as_array().unwrap().len() == 2,
        );
        cluster.signal(frozen, "CONT");
        cluster.await_spread("gira", &ALL);
    }

    publish(4);
    let has_closed = |actor: &Value| {
        actor["operator"] != "out.encode" || actor["watermark"].as_i64() > Some(1_690_000_000_000)
    };
    cluster.await_at(0, "/pipelines/gira/graph", "all windows close", |graph| {
        graph["actors"].as_array().unwrap().iter().all(has_closed)
    });
    assert_eq!(
        cluster.nodes[1].call("POST /pipelines/gira/stop", Value::Null, 200)["state"],
        "stopped"
    );
    cluster.write("out.jsonl", redis.lines("rows"));
    check_gira(&cluster, 10, 100);
    assert_eq!(INPUTS.map(|(name, _)| rabbit.counts(name)), [(0, 0); 3]);
}
