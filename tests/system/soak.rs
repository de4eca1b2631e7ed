//! Half an hour of kills and broker restarts: `tests/run --test system -- --ignored --nocapture`.
//! `TEJO_SOAK=5m` sets another length.
//!
//! Gira goes from RabbitMQ to Redis three times over: on a cluster whose workers are killed, in a
//! process that is killed, and in one that is not. That one and the cluster's leader live
//! throughout, so a leak would show in them.

use std::{path::Path, time::Instant};

use serde_json::{Value, json};
use tejo_apps::synthetic::Synthetic;

use crate::{nodes::*, reference::check_gira, served::Served, servers::*, support::*};

const RATE: f64 = 150.0;
const INPUTS: [(&str, &str); 3] = [
    ("travels", "date_start"),
    ("jams", "pub_millis"),
    ("irregularities", "detection_date_millis"),
];
const NAMES: [&str; 3] = ["spread", "killed", "spared"];
const MEASURES: [&str; 8] = [
    "leader's kB",
    "leader's files",
    "store's kB",
    "spared kB",
    "spared files",
    "spared disk kB",
    "killed files",
    "killed disk kB",
];

fn kilobytes_in(folder: &Path) -> u64 {
    let printed = std::process::Command::new("du")
        .arg("-sk")
        .arg(folder)
        .output()
        .unwrap()
        .stdout;
    String::from_utf8_lossy(&printed)
        .split_whitespace()
        .next()
        .unwrap()
        .parse()
        .unwrap()
}

/// Kilobytes of memory, and open files.
fn held_by(served: &mut Served) -> [u64; 2] {
    let process = format!("/proc/{}", served.process.as_mut().unwrap().child().id());
    let status = std::fs::read_to_string(format!("{process}/status")).unwrap();
    let memory = status
        .split_once("RssAnon:")
        .unwrap()
        .1
        .split_whitespace()
        .next()
        .unwrap()
        .parse()
        .unwrap();
    [
        memory,
        std::fs::read_dir(format!("{process}/fd")).unwrap().count() as u64,
    ]
}

#[test]
#[ignore = "it takes half an hour"]
fn output_is_exact_and_memory_disk_and_open_files_are_flat() {
    let length: tejo::Span = std::env::var("TEJO_SOAK")
        .unwrap_or("30m".into())
        .parse()
        .unwrap();
    let mut rabbit = Rabbit::start(1_800_000);
    let mut redis = Redis::start();
    let mut cluster = Cluster::of_three(true);
    let mut killed = Served::start();
    let mut spared = Served::start();
    let leader = cluster.leader();
    Synthetic {
        rate: 600.0,
        ..Synthetic::new((RATE * length.0.as_secs_f64()) as u64)
    }
    .gira(cluster.root())
    .unwrap();
    cluster.run(
        &format!("load-weather --from weather --to {}", redis.url),
        0,
    );
    let queues = |name: &str| {
        INPUTS.map(|(input, _)| (input, format!("{}?queue={name}-{input}", rabbit.url)))
    };
    let queues = NAMES.map(queues);
    let mut feeds = Vec::new();
    for ((name, queues), served) in
        NAMES
            .into_iter()
            .zip(&queues)
            .zip([&cluster.nodes[leader], &killed, &spared])
    {
        let mut params = json!({ "weather": redis.url, "out": format!("{}?list={name}", redis.url), "max_restarts": 1000 });
        for (input, queue) in queues.iter() {
            params[input] = json!(queue);
        }
        served.create("gira", "gira", params);
        served.await_state("gira", "running");
        let flags = queues
            .each_ref()
            .map(|(input, queue)| format!("--{input} {queue}"))
            .join(" ");
        // Its warnings of each restart would fill a pipe, and stop it.
        let log = std::fs::File::create(cluster.path(&format!("feed-{name}.log"))).unwrap();
        feeds.push(Program::of(
            cluster
                .command(&format!("feed --from . {flags} --rate {RATE}"))
                .stderr(log),
        ));
    }

    let began = Instant::now();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut samples = Vec::new();
    let mut taken = None;
    for round in 0.. {
        // This wait is the time between faults.
        std::thread::sleep(ms(rng.i64(15_000..25_000)));
        let [memory, files] = held_by(&mut cluster.nodes[leader]);
        let [own_memory, own_files] = held_by(&mut spared);
        let store = cluster
            .s3
            .as_ref()
            .map_or(cluster.path("store"), |s3| s3.folder.path("data/bucket"));
        let [store, own_disk, other_disk] =
            [store, spared.path("state"), killed.path("state")].map(|path| kilobytes_in(&path));
        samples.push([
            memory,
            files,
            store,
            own_memory,
            own_files,
            own_disk,
            held_by(&mut killed)[1],
            other_disk,
        ]);
        println!("{:>5} s {:>7?}", began.elapsed().as_secs(), samples[round]);
        if round % 6 == 0 {
            let now = spared.get("/pipelines/gira")["records_in"].as_u64();
            assert!(
                now > std::mem::replace(&mut taken, now),
                "nothing came in, and an idle process is bound to be flat"
            );
        }
        if began.elapsed() >= length.0 {
            break;
        }
        match round % 6 {
            2 => rabbit.restart(),
            5 => redis.restart(),
            0 | 3 => killed.kill_and_restart(),
            _ => {
                cluster.kill(others(leader)[rng.usize(..2)]);
                cluster.start_all();
            }
        }
    }

    for feed in feeds {
        drop(feed.finish(0));
    }
    for ((name, queues), served) in
        NAMES
            .into_iter()
            .zip(&queues)
            .zip([&cluster.nodes[leader], &killed, &spared])
    {
        for ((_, queue), (_, time)) in queues.iter().zip(INPUTS) {
            // It has no place, and only closes the last windows.
            cluster.write(
                "last.jsonl",
                json!({ "id": 0, time: 1_700_000_000_000_i64 }).to_string(),
            );
            cluster.run(&format!("feed --from last.jsonl --to {queue}"), 0);
        }
        let is_open = |actor: &Value| {
            actor["operator"] == "out.encode"
                && actor["watermark"].as_i64() < Some(1_690_000_000_000)
        };
        wait_until("all windows close", || {
            !served.get("/pipelines/gira/graph")["actors"]
                .as_array()
                .unwrap()
                .iter()
                .any(is_open)
        });
        assert_eq!(
            served.call("POST /pipelines/gira/stop", Value::Null, 200)["state"],
            "stopped"
        );
        cluster.write("out.jsonl", redis.lines(name));
        check_gira(&cluster, 5, 1000);
        println!(
            "{name}: {} rows, exact",
            cluster.text("out.jsonl").lines().count()
        );
    }
    // Journals grow and shrink by whole segments, so this compares the peak of the last third with
    // those before.
    let peaks = |third: usize, measure: usize| {
        samples[samples.len() * third / 3..samples.len() * (third + 1) / 3]
            .iter()
            .map(|sample| sample[measure])
            .max()
            .unwrap()
    };
    let all = [0, 1, 2, 3, 4, 5, 6, 7].map(|measure| {
        (
            MEASURES[measure],
            [0, 1, 2].map(|third| peaks(third, measure)),
        )
    });
    println!("{all:?}");
    assert!(
        all.iter()
            .all(|(_, [first, second, last])| *last <= first.max(second) * 5 / 4)
    );
}
