//! What users do with a cluster that is well, and what it refuses.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use serde_json::{Value, json};
use tejo_apps::synthetic::Synthetic;

use crate::{nodes::*, reference::*, served::*, servers::*, support::*};

const NOTHING: Value = Value::Null;

#[test]
fn any_node_serves_the_whole_api() {
    let mut cluster = Cluster::of_three(true);
    the_apps_give_what_they_do_in_one_process(&cluster);
    strays_are_dropped_and_a_held_up_pipeline_holds_up_no_other(&cluster);
    records_letters_taps_and_state_reach_the_node_that_has_them(&cluster);
    a_savepoint_is_gone_back_to_and_journals_are_replayed(&mut cluster);
    large_state_is_rescaled_and_outlives_the_loss_of_etcds_data(&mut cluster);
}

fn finish(cluster: &Cluster, name: &str) -> Value {
    cluster.await_at(
        1,
        &format!("/pipelines/{name}"),
        "it finishes",
        |pipeline| pipeline["state"] == "finished",
    )
}

fn the_apps_give_what_they_do_in_one_process(cluster: &Cluster) {
    Synthetic::new(9000).gira(cluster.root()).unwrap();
    let inputs = json!({ "travels": "travels.jsonl", "jams": "jams.jsonl", "irregularities": "irregularities.jsonl", "weather": "weather", "out": "out.jsonl" });
    cluster.nodes[1].create("gira", "gira", inputs);
    let gira = finish(cluster, "gira");
    let cores = std::thread::available_parallelism().unwrap().get();
    check_gira(cluster, 5, 1000);
    assert_eq!(
        [
            &gira["records_in"],
            &gira["records_out"],
            &gira["parallelism"]
        ],
        [9000, cluster.json("out.jsonl").len(), (3 * cores).min(128)]
    );

    cluster.write("in.bin", prose(3 << 20));
    cluster.submit(
        "bzip2",
        "bzip2",
        3,
        json!({ "in": "in.bin", "out": "out.bz2" }),
    );
    finish(cluster, "bzip2");
    check_bzip2(cluster);

    // Order, one header, and the place of a bad line, though the lines are decoded on all nodes.
    cluster.write(
        "numbers.jsonl",
        numbers(0..150_000) + "oops\n" + &numbers(150_000..200_000),
    );
    cluster.submit(
        "parity",
        "parity",
        6,
        json!({ "in": "numbers.jsonl", "even": "even.jsonl", "odd": "odd.csv" }),
    );
    finish(cluster, "parity");
    assert!(cluster.text("even.jsonl") == parity_side(0..200_000, 0));
    assert!(
        cluster.text("odd.csv").lines().eq(["number".to_owned()]
            .into_iter()
            .chain((1..200_000).step_by(2).map(|odd| odd.to_string())))
    );
    let position =
        &cluster.nodes[2].get("/pipelines/parity/dead-letters")["letters"][0]["position"];
    assert!(
        position["line"] == 150_001
            && position["file"]
                .as_str()
                .unwrap()
                .ends_with("numbers.jsonl"),
        "{position}"
    );

    cluster.submit(
        "wrong",
        "solar",
        3,
        json!({ "in": "numbers.jsonl", "out": "none.jsonl" }),
    );
    cluster.submit(
        "absent",
        "solar",
        3,
        json!({ "in": "absent.jsonl", "out": "neither.jsonl" }),
    );
    for (name, says) in [
        ("wrong", "the first 100 records all failed"),
        ("absent", "pin the operator"),
    ] {
        let failed = cluster.await_at(0, &format!("/pipelines/{name}"), "it fails", |pipeline| {
            pipeline["state"] == "failed"
        });
        assert_says(&failed["error"], &[says, "on node `n"]);
    }
}

fn strays_are_dropped_and_a_held_up_pipeline_holds_up_no_other(cluster: &Cluster) {
    cluster.write("slow.jsonl", notes("a", 100_000));
    cluster.submit(
        "slow",
        "trouble",
        3,
        json!({ "in": "slow.jsonl", "out": "slow-out.jsonl", "delay_ms": 50, "checkpoint_interval": "1h" }),
    );
    let is_stuck = |way: &Value| way["remote"] == true && way["fill"] == 1.0;
    cluster.await_at(
        0,
        "/pipelines/slow/graph",
        "a remote channel is full",
        |graph| graph["channels"].as_array().unwrap().iter().any(is_stuck),
    );

    let hello = |body: &[u8]| [&[3, 0, 0, 0, 0, body.len() as u8], &[0; 8][..], body].concat();
    let wrong_secret = hello(&[&[0x92, 1, 0xc4, 16], &[7; 16][..]].concat());
    let huge = [[3, 0].as_slice(), &[0xff; 12]].concat();
    let noise = std::iter::repeat_with(|| fastrand::u8(4..))
        .take(5000)
        .collect();
    for node in cluster.nodes[0].get("/nodes").as_array().unwrap() {
        for bytes in [
            &b"GET / HTTP/1.1\r\n\r\n".to_vec(),
            &hello(b"?"),
            &wrong_secret,
            &huge,
            &noise,
        ] {
            let mut stray = TcpStream::connect(node["address"].as_str().unwrap()).unwrap();
            let mut answer = Vec::new();
            stray.write_all(bytes).unwrap();
            // It ends with the connection, whether that is closed or reset.
            let _ = stray.read_to_end(&mut answer);
            assert_eq!(
                String::from_utf8_lossy(&answer).contains("another node answers"),
                *bytes == wrong_secret
            );
        }
    }
    cluster.submit(
        "brisk",
        "parity",
        3,
        json!({ "in": "numbers.jsonl", "even": "even2.jsonl", "odd": "odd2.jsonl" }),
    );
    finish(cluster, "brisk");
    assert!(cluster.text("even2.jsonl") == parity_side(0..200_000, 0));
    let slow = cluster.nodes[0].get("/pipelines/slow");
    assert!(
        slow["state"] == "running" && slow["restarts"] == 0,
        "{slow}"
    );
}

fn records_letters_taps_and_state_reach_the_node_that_has_them(cluster: &Cluster) {
    cluster.submit(
        "notes",
        "trouble",
        3,
        json!({ "in": "api://", "out": "notes.jsonl", "pin": ["notes=n1", "check=n2"], "journal_retention": "1h" }),
    );
    cluster.await_at(0, "/pipelines/notes", "it runs", |notes| {
        notes["state"] == "running"
    });
    assert_eq!(
        [
            cluster.host("notes", "notes/0"),
            cluster.host("notes", "check/1")
        ],
        [1, 2]
    );
    for node in 0..3 {
        cluster.nodes[node].note("notes", "first");
    }
    cluster.nodes[2].note("notes", "panic");
    let letter = cluster.await_at(
        1,
        "/pipelines/notes/dead-letters",
        "it is set aside",
        |page| page["letters"][0].is_object(),
    )["letters"][0]
        .clone();
    assert_says(&letter["reason"], &["a note asked for it"]);
    let resend = format!("POST /pipelines/notes/dead-letters/{}/resend", letter["id"]);
    cluster.nodes[2].call(&resend, json!({ "record": { "text": "calm" } }), 204);
    cluster.nodes[0].call(&resend, NOTHING, 409);
    assert_eq!(
        cluster.text("notes.jsonl"),
        notes("first", 3) + &notes("calm", 1)
    );
    let counted = cluster.await_at(2, "/pipelines/notes", "all is counted", |notes| {
        notes["records_out"] == 4
    });
    assert!(
        counted["dead"] == 1
            && counted["records_in"] == 5
            && counted["metrics"]["notes"].as_u64() >= Some(4),
        "{counted}"
    );

    let tapped = cluster.await_at(
        1,
        "/pipelines/slow/tap?from=slow&to=out.encode&count=1&wait_ms=2000",
        "a record passes",
        |caught| caught[0].is_object(),
    );
    assert_eq!(tapped[0]["record"], json!({ "text": "a" }));
    let scrapes = cluster.nodes.iter().map(|node| {
        request(
            "GET",
            &format!("{}/metrics", node.url),
            &[("authorization", &format!("Bearer {TOKEN}"))],
            b"",
        )
    });
    let scrapes: String = scrapes.map(|answer| answer.unwrap().text).collect();
    let count = |start: &str| {
        scrapes
            .lines()
            .filter(|line| line.starts_with(start))
            .count()
    };
    assert_eq!(
        [
            "tejo_node_has_leader{",
            "tejo_cluster_node_actors{",
            "tejo_pipeline_records_in_total{pipeline=\"notes\""
        ]
        .map(count),
        [3, 3, 1]
    );
}

fn a_savepoint_is_gone_back_to_and_journals_are_replayed(cluster: &mut Cluster) {
    let node = &cluster.nodes[2];
    node.call(
        "POST /pipelines/notes/savepoints",
        json!({ "name": "early" }),
        201,
    );
    for _ in 0..70 {
        node.note("notes", "later");
    }
    wait_until("all are written", || {
        cluster.json("notes.jsonl").len() == 74
    });
    node.call("POST /pipelines/notes/stop", NOTHING, 200);
    let whole = cluster.text("notes.jsonl");
    node.call(
        "POST /pipelines/notes/savepoints/early/restore",
        NOTHING,
        200,
    );
    node.call(
        "POST /pipelines/notes/start",
        json!({ "parallelism": 2 }),
        200,
    );
    cluster.await_at(
        0,
        "/pipelines/notes",
        "the later ones are read again",
        |notes| notes["records_out"] == 70,
    );
    node.call("POST /pipelines/notes/stop", NOTHING, 200);
    assert_eq!(cluster.text("notes.jsonl"), whole);

    cluster.submit(
        "again",
        "trouble",
        2,
        json!({ "in": "api://", "out": "again.jsonl", "replay": "notes" }),
    );
    assert_eq!(finish(cluster, "again")["dead"], 1);
    assert_eq!(
        cluster.text("again.jsonl"),
        notes("first", 3) + &notes("later", 70)
    );

    node.call("DELETE /pipelines/notes", NOTHING, 204);
    cluster.submit(
        "notes",
        "trouble",
        2,
        json!({ "in": "api://", "out": "notes.jsonl" }),
    );
    cluster.await_at(0, "/pipelines/notes", "it runs", |notes| {
        notes["state"] == "running"
    });
    assert_eq!(
        [
            node.get("/pipelines/notes/savepoints"),
            node.get("/pipelines/notes/dead-letters")["letters"].clone()
        ],
        [json!([]), json!([])]
    );
    node.note("notes", "anew");
    wait_until("the first row has replaced the file", || {
        cluster.text("notes.jsonl") == notes("anew", 1)
    });
}

/// Each node has more than goes in one request to the store.
fn large_state_is_rescaled_and_outlives_the_loss_of_etcds_data(cluster: &mut Cluster) {
    let params = json!({ "in": "api://", "size": 1 << 20 });
    let key = |key| format!("/pipelines/hoard/state/heap/{key}");
    let add = |cluster: &Cluster, keys: std::ops::Range<u64>| {
        cluster.await_at(0, "/pipelines/hoard", "it runs", |hoard| {
            hoard["state"] == "running"
        });
        let body: String = keys.clone().map(|key| format!("{key}\n")).collect();
        assert_eq!(
            cluster.nodes[1]
                .send("POST /pipelines/hoard/sources/in", &[], body.as_bytes())
                .status,
            200
        );
        cluster.await_at(0, "/pipelines/hoard", "they are counted", |hoard| {
            hoard["records_out"].as_u64() >= Some(keys.end - keys.start)
        });
    };
    cluster.submit("hoard", "hoard", 2, params.clone());
    add(cluster, 0..24);
    cluster.nodes[0].call(
        "POST /pipelines/hoard/rescale",
        json!({ "parallelism": 5 }),
        200,
    );
    add(cluster, 0..12);
    cluster.nodes[0].call("POST /pipelines/hoard/stop", NOTHING, 200);

    for node in 0..3 {
        cluster.kill(node);
    }
    cluster.etcd = Service::etcd("127.0.0.1", false);
    cluster.start_all();
    assert_eq!(cluster.nodes[1].get("/pipelines"), json!([]));
    cluster.submit("hoard", "hoard", 3, params);
    add(cluster, 0..6);
    assert_eq!(
        [0, 7, 23].map(|number| cluster.nodes[2].get(&key(number))[0][0].clone()),
        [3, 2, 1]
    );
    cluster.nodes[2].call(&format!("GET {}", key(24)), NOTHING, 404);
}

#[test]
fn what_does_not_fit_is_refused_with_the_reason() {
    let mut cluster = Cluster::with(Service::etcd("127.0.0.1", false), None, &["127.0.0.1"; 3]);
    for (flags, says) in [
        ("--node a", "add --cluster"),
        ("--cluster etcd://127.0.0.1:1", "add --store"),
        (
            &format!("--cluster http://me:{PASSWORD}@127.0.0.1:1 --store s"),
            "etcd://USER:PASSWORD@HOST:PORT",
        ),
        (
            &format!("--cluster etcd://127.0.0.1:1 --store s3://me:{PASSWORD}@bucket"),
            "takes no credentials",
        ),
        (
            "--cluster etcd://127.0.0.1:1 --store s3://bucket?endpoint=http://127.0.0.1:1",
            "needs credentials",
        ),
        (
            "--cluster etcd://127.0.0.1:1 --store s --node-listen 0.0.0.0:0",
            "nodes need TLS",
        ),
        (
            "--cluster etcd://127.0.0.1:1 --store s --node-certs none",
            "ca.pem",
        ),
        (
            "--cluster etcd://127.0.0.1:1 --store s --lease 1s",
            "from 2s",
        ),
    ] {
        let mut command = cluster.command(&format!("serve --listen 127.0.0.1:0 {flags}"));
        let printed = Program::of(
            command
                .env_remove("AWS_ACCESS_KEY_ID")
                .env_remove("AWS_WEB_IDENTITY_TOKEN_FILE"),
        )
        .finish(2);
        assert!(
            printed.contains(says) && !printed.contains("s3cret"),
            "{printed}"
        );
    }

    cluster.ways[1].1 += " --label edge";
    cluster.ways[2].0 = "env HOARD_IS_NEWER=1".into();
    cluster.start_all();
    let stranger = format!(
        "serve --listen 127.0.0.1:0 --cluster {} --node x --store",
        cluster.etcd.url
    );
    assert_says(
        cluster.run(&format!("{stranger} elsewhere"), 1),
        &["its store is not that of node `n0`"],
    );
    cluster
        .etcd
        .control(r#"put /tejo/members/future {"protocol":9,"version":"9.0.0"}"#);
    assert_says(
        cluster.run(&format!("{stranger} store"), 1),
        &["protocol 3", "`future`, of version 9.0.0, speaks 9"],
    );
    cluster.await_at(1, "/nodes", "it is listed", |nodes| {
        nodes[3]["problem"]
            .as_str()
            .is_some_and(|why| why.contains("protocol 9"))
    });
    cluster.etcd.control("del /tejo/members/future");

    let job = |params: Value| json!({ "name": "p", "app": "trouble", "params": params });
    for (pin, says) in [
        ("notes=gpu", "`n0`, `n1` (edge), `n2`"),
        ("nodes=edge", "no operator `nodes` to pin"),
        ("edge", "as in readings=edge"),
    ] {
        let refusal = cluster.nodes[2].call(
            "POST /pipelines",
            job(json!({ "in": "api://", "out": "out.jsonl", "pin": pin })),
            422,
        );
        assert_says(&refusal["detail"], &[says]);
    }
    let refusal = cluster.nodes[1].call(
        "POST /pipelines",
        job(json!({ "in": "store/store-id", "out": "out.jsonl" })),
        422,
    );
    assert_says(&refusal["detail"], &["another of its own"]);

    cluster.submit(
        "hoard",
        "hoard",
        3,
        json!({ "in": "api://", "size": 1, "pin": "in=edge" }),
    );
    cluster.await_spread("hoard", &[0, 1]);
    assert_says(
        &cluster.nodes[0].get("/nodes")[2]["problem"],
        &["node `n2`: its graph has `newer`", "run the same program"],
    );

    // With no node for it, it waits and says why, and goes on when one comes.
    cluster.kill(1);
    cluster.await_at(
        0,
        "/pipelines/hoard",
        "it says that it waits for a node",
        |hoard| {
            hoard["waiting_for"]
                .as_str()
                .is_some_and(|cause| cause.contains("`in` is pinned to `edge`"))
        },
    );
    cluster.start(1);
    cluster.await_spread("hoard", &[0, 1]);
}

#[test]
fn a_trial_cluster_runs_a_job_and_ends_with_all_that_it_started() {
    let scratch = Scratch::new();
    let ports = std::iter::repeat_with(|| [(); 3].map(|()| free_port()))
        .find(|[first, second, third]| [first + 1, first + 2] == [*second, *third])
        .unwrap();
    scratch.write("in.jsonl", numbers(0..1000));
    scratch.write(
        "job.toml",
        "app = 'parity'\n[params]\nin = 'in.jsonl'\neven = 'even.jsonl'\nodd = \
         'odd.jsonl'\nfollow = true\n",
    );
    for (round, command) in ["submit job.toml", "rescale job"].into_iter().enumerate() {
        let trial = scratch.spawn_logged(&format!("cluster local --nodes 3 --port {}", ports[0]));
        scratch.await_log("The cluster is ready");
        let server = format!("--server 127.0.0.1:{}", ports[2]);
        assert_says(
            scratch.run(&format!("{command} {server}"), 0),
            &["job is running"],
        );
        assert_says(
            scratch.run(&format!("nodes {server}"), 0),
            &["n1", "leader", "n3", "worker"],
        );
        let end = 1000 * (round as u64 + 2);
        scratch.append("in.jsonl", numbers(end - 1000..end));
        wait_until("all is written", || {
            scratch.text("even.jsonl") == parity_side(0..end, 0)
        });
        trial.stop();
        assert!(
            ports
                .iter()
                .all(|port| TcpStream::connect(("127.0.0.1", *port)).is_err())
        );
    }
    let mut without_etcd = scratch.command("cluster local");
    assert_says(
        Program::of(without_etcd.env("PATH", "")).finish(1),
        &["cannot start etcd", "apt install etcd-server"],
    );
}

#[test]
fn a_batch_of_any_size_crosses_between_nodes() {
    let mut cluster = Cluster::with(Service::etcd("127.0.0.1", false), None, &["127.0.0.1"; 2]);
    cluster.start_all();
    cluster.write("in.jsonl", "20\n");
    let params =
        json!({ "in": "in.jsonl", "out": "out.jsonl", "size": 14 << 20, "pin": "make=n0,size=n1" });
    cluster.submit("p", "bulky", 1, params);
    cluster.await_at(0, "/pipelines/p", "it finishes", |pipeline| {
        pipeline["state"] == "finished"
    });
    assert_eq!(
        cluster.text("out.jsonl"),
        format!("1\n{}", format!("{}\n", 14 << 20).repeat(20))
    );
}
