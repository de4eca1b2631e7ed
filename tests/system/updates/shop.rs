//! The app `shop` goes through its versions while input flows, and through kills. Its output equals
//! that of a plain model.

use std::{
    collections::BTreeMap,
    ops::Range,
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{nodes::Cluster, served::*, support::*};

const UPDATES: Range<u64> = 2..6;
const BATCH: u32 = 7;

fn user_of(number: u32) -> u8 {
    fastrand::Rng::with_seed(number.into()).u8(..4)
}

fn time_of(number: u32) -> i64 {
    i64::from(number) * 5
}

fn job(version: u64) -> Value {
    let mut params = json!({
        "version": version,
        "visits": "visits.jsonl",
        "pairs": "pairs.jsonl",
        "totals": "totals.jsonl",
    });
    if version >= 4 {
        params["rename_state"] = json!(["sessions=visits"]);
    }
    json!({ "name": "shop", "app": "shop", "params": params, "parallelism": 2 + version % 2 })
}

/// A request to a server that may die. `None` if there was no answer.
fn try_send(served: &Served, method: &str, path: &str, key: &str, body: &str) -> Option<Answer> {
    let url = format!("{}/api/v1/pipelines/shop{path}", served.url);
    let bearer = format!("Bearer {}", served.token);
    let headers = [("authorization", &*bearer), ("idempotency-key", key)];
    request(method, &url, &headers, body.as_bytes()).ok()
}

fn try_post(served: &Served, source: &str, numbers: Range<u32>) -> Option<Answer> {
    let line = |number| {
        let click = json!({ "number": number, "user": user_of(number), "time": time_of(number) });
        format!("{click}\n")
    };
    let key = numbers.start.to_string();
    let lines: String = numbers.map(line).collect();
    try_send(served, "POST", &format!("/sources/{source}"), &key, &lines)
}

fn post(served: &Served, source: &str, numbers: Range<u32>) {
    let answer = try_post(served, source, numbers).unwrap();
    assert_eq!(answer.status, 200, "{}", answer.text);
}

fn await_rows(served: &Served, name: &str, count: usize) {
    wait_until(&format!("{name} has {count} rows"), || {
        served.text(name).matches('\n').count() >= count
    });
}

fn rows<T: DeserializeOwned + Ord>(served: &Served, name: &str, count: usize) -> Vec<T> {
    await_rows(served, name, count);
    let rows = served.json(name).into_iter();
    sorted(rows.map(|row| serde_json::from_value(row).unwrap()))
}

fn model_visits(clicks: u32) -> Vec<(u8, i64, u64)> {
    let mut visits = Vec::new();
    for user in 0..4 {
        let numbers = (0..clicks).filter(|number| user_of(*number) == user);
        let times: Vec<_> = numbers.map(time_of).collect();
        for visit in times.chunk_by(|earlier, later| later - earlier < 32) {
            visits.push((user, visit[0], visit.len() as u64));
        }
    }
    visits
}

fn model_pairs(clicks: u32) -> Vec<(u32, u32)> {
    let group = |number| (user_of(number), time_of(number) / 200);
    let mut pairs = Vec::new();
    for even in (0..clicks).step_by(2) {
        let near = even.saturating_sub(40)..clicks.min(even + 40);
        let partners = near.filter(|odd| odd % 2 == 1 && group(*odd) == group(even));
        pairs.extend(partners.map(|odd| (even, odd)));
    }
    pairs
}

/// Closes all windows, gives the new source some input, and compares all output with the model.
fn finish_and_check(served: &Served, clicks: u32) {
    let closing = clicks + 1000;
    post(served, "clicks", closing..closing + 1);
    await_rows(served, "totals.jsonl", clicks as usize + 1);
    post(served, "orders", closing + 1..closing + 9);

    let visits = model_visits(clicks);
    let pairs = model_pairs(clicks);
    let numbers: Vec<_> = (0..clicks).chain(closing..closing + 9).collect();
    await_rows(served, "visits.jsonl", visits.len());
    await_rows(served, "pairs.jsonl", pairs.len());
    await_rows(served, "totals.jsonl", numbers.len());
    served.call("POST /pipelines/shop/stop", Value::Null, 200);
    assert_same(&rows(served, "visits.jsonl", 0), &visits, "visits");
    assert_same(&rows(served, "pairs.jsonl", 0), &pairs, "pairs");

    // Which version handled a click depends on timing, so the model takes that from the output.
    let totals: Vec<(u32, u8, u64, u32)> = rows(served, "totals.jsonl", 0);
    let mut tallies = BTreeMap::new();
    let mut expected = Vec::new();
    for (number, (_, version, ..)) in numbers.iter().zip(&totals) {
        let (cents, counted) = tallies.entry(user_of(*number)).or_insert((0, 0));
        *cents += u64::from(*number) * 100;
        *counted += u32::from(*version >= 2);
        expected.push((*number, *version, *cents, *counted));
    }
    assert_same(&totals, &expected, "totals");
    assert!(totals.is_sorted_by_key(|(_, version, ..)| *version));
}

/// The longest time for which a file has not grown, once it has begun to.
fn longest_pause(served: &Served, is_done: &AtomicBool) -> Duration {
    await_rows(served, "totals.jsonl", 1);
    let mut length = 0;
    let mut grown_at = Instant::now();
    let mut longest = Duration::ZERO;
    wait_until("the updates are done", || {
        let now = served.path("totals.jsonl").metadata().unwrap().len();
        if now > length {
            longest = longest.max(grown_at.elapsed());
            length = now;
            grown_at = Instant::now();
        }
        is_done.load(SeqCst)
    });
    longest
}

fn update_while_input_flows(served: &Served, on_disk: bool) {
    let job = |version| {
        let mut job = job(version);
        job["params"]["state_on_disk"] = on_disk.into();
        job
    };
    served.call("POST /pipelines", job(1), 201);
    served.await_state("shop", "running");
    let await_version = |version: u64| {
        wait_until("the version has handled clicks", || {
            let totals = served.text("totals.jsonl");
            let is_of_version = |row: &&str| row.split(',').nth(1) == Some(&version.to_string());
            totals.lines().filter(is_of_version).count() >= 50
        });
    };

    let is_done = AtomicBool::new(false);
    let clicks = std::thread::scope(|scope| {
        // No post is repeated, so each must succeed.
        let posting = scope.spawn(|| {
            let mut clicks = 0;
            wait_until("the updates are done", || {
                post(served, "clicks", clicks..clicks + BATCH);
                clicks += BATCH;
                is_done.load(SeqCst)
            });
            clicks
        });
        let watching = scope.spawn(|| longest_pause(served, &is_done));
        let updating = scope.spawn(|| {
            let outcomes = [
                ("spent", "evolved"),
                ("spent", "migrated"),
                ("visits", "renamed"),
                ("orders", "added"),
            ];
            for (version, (operator, outcome)) in UPDATES.zip(outcomes) {
                await_version(version - 1);
                let report = served.call("PUT /pipelines/shop", job(version), 200);
                assert_eq!(report["version"], version);
                assert_eq!(super::outcome_of(&report, operator), outcome, "{report}");
            }
            await_version(5);
        });
        let updated = updating.join();
        is_done.store(true, SeqCst);
        updated.unwrap();
        println!("output paused for {:?}", watching.join().unwrap());
        posting.join().unwrap()
    });
    finish_and_check(served, clicks);
}

#[test]
fn four_updates_while_input_flows_give_the_models_output() {
    for on_disk in [false, true] {
        update_while_input_flows(&Served::start(), on_disk);
    }
}

#[test]
fn four_updates_on_three_nodes_give_the_models_output() {
    let cluster = Cluster::of_three(true);
    let follower = (cluster.leader() + 1) % 3;
    update_while_input_flows(&cluster.nodes[follower], false);
}

#[test]
fn a_node_that_is_killed_during_an_update_leaves_one_version_running() {
    let mut cluster = Cluster::of_three(false);
    cluster.nodes[0].call("POST /pipelines", job(1), 201);
    let await_running = |cluster: &Cluster| {
        cluster.await_at(0, "/pipelines/shop", "it runs", |shop| {
            shop["state"] == "running"
        })
    };
    let mut clicks = 0;
    let mut post_more = |cluster: &Cluster| {
        // A node that has come back is given actors, and a post may fall into that move.
        wait_until("a post is taken", || {
            let answer = try_post(&cluster.nodes[0], "clicks", clicks..clicks + 50);
            answer.unwrap().status == 200
        });
        clicks += 50;
    };

    for version in UPDATES {
        await_running(&cluster);
        post_more(&cluster);
        let leader = cluster.leader();
        // The leader dies as the old version stops, after the savepoint, and after the new version
        // is stored. In the last update a worker dies.
        let victim = if version < 5 {
            leader
        } else {
            (leader + 1) % 3
        };
        let mut process = cluster.nodes[victim].process.take();
        let node = &cluster.nodes[leader];
        let savepoint = format!("store/pipelines/shop/savepoints/before-v{version}/manifest");
        let answered = OnceLock::new();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                if let Some(answer) = try_send(node, "PUT", "", "", &job(version).to_string()) {
                    answered.set(answer.text).unwrap();
                }
            });
            wait_until("the update has reached its step", || {
                let answer = answered.get();
                let shop = node.get("/pipelines/shop");
                assert!(answer.is_none() || shop["version"] == version, "{answer:?}");
                let is_reached = match version {
                    2 => shop["state"] == "restarting",
                    4 => false,
                    _ => node.path(&savepoint).exists(),
                };
                is_reached || shop["version"] == version
            });
            drop(process.take());
        });
        cluster.start_all();

        let shop = await_running(&cluster);
        assert_eq!(shop["params"]["version"], shop["version"]);
        post_more(&cluster);
        let report = cluster.nodes[0].call("PUT /pipelines/shop", job(version), 200);
        assert_eq!(report["version"], version);
    }
    cluster.await_spread("shop", &[0, 1, 2]);
    await_running(&cluster);
    finish_and_check(&cluster.nodes[0], clicks);
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod at_each_step {
    use std::{collections::BTreeSet, fs::File, sync::Arc};

    use super::*;
    use crate::{crashes::at_each_step::PRELOAD, servers::free_port};

    /// A change to a file, and which of its occurrences since the server started.
    #[derive(Clone, Debug)]
    struct Step {
        name: String,
        occurrence: usize,
    }

    enum Fault<'a> {
        None,
        /// The server prints its steps.
        Trace,
        KillAt(&'a Step),
    }

    fn restart(served: &mut Served, fault: &Fault<'_>) {
        served.process = None;
        let address = &served.url["http://".len()..];
        let mut command = served.command(&format!("serve --listen {address} --state-dir state"));
        if !matches!(fault, Fault::None) {
            command.env("LD_PRELOAD", &*PRELOAD);
            command.env("FAULT_UNDER", served.root());
        }
        if let Fault::KillAt(step) = fault {
            command.env("FAULT_STEP", &step.name);
            command.env("FAULT_AT", step.occurrence.to_string());
        }
        let mut process = Program::of(command.stderr(File::create(served.path("log")).unwrap()));
        wait_until("the server listens", || {
            served.text("log").contains("listening on") || process.has_ended()
        });
        served.process = Some(process);
    }

    /// The first occurrence of each step after `offset` in a trace, and all of the renames. A sync
    /// changes nothing that a killed process would leave behind.
    fn steps_after(trace: &str, offset: usize) -> Vec<Step> {
        let names = |text: &str| -> Vec<String> {
            let names = text.lines().filter_map(|line| line.strip_prefix("step: "));
            names.map(String::from).collect()
        };
        let all = names(trace);
        let mut steps: Vec<Step> = Vec::new();
        for (index, name) in all.iter().enumerate().skip(names(&trace[..offset]).len()) {
            let is_new = steps.iter().all(|step| step.name != *name);
            if name.starts_with("rename") || (is_new && !name.contains("sync ")) {
                let occurrence = all[..=index].iter().filter(|same| *same == name).count();
                let name = name.clone();
                steps.push(Step { name, occurrence });
            }
        }
        steps
    }

    /// What one update has come to.
    struct Outcome {
        steps: Vec<Step>,
        /// If the server was killed, whether it came back with the new version.
        is_updated: Option<bool>,
    }

    /// Runs all updates, each in a server process of its own with its own fault.
    fn update_with(faults: [Fault<'_>; 4]) -> Vec<Outcome> {
        // With no checkpoint by the clock, the steps are the same each time.
        let job = |version| {
            let mut job = job(version);
            job["params"]["checkpoint_interval"] = "1h".into();
            job
        };
        let address = format!("127.0.0.1:{}", free_port());
        let mut served = Served::at(Arc::new(Scratch::new()), &address);
        restart(&mut served, &Fault::None);
        served.call("POST /pipelines", job(1), 201);

        let mut clicks = 0;
        let mut outcomes = Vec::new();
        for (version, fault) in UPDATES.zip(faults) {
            served.await_state("shop", "running");
            served.process.take().unwrap().stop();
            restart(&mut served, &fault);
            try_post(&served, "clicks", clicks..clicks + 30);
            let offset = served.text("log").len();
            try_send(&served, "PUT", "", "", &job(version).to_string());
            let log = served.text("log");

            restart(&mut served, &Fault::None);
            let shop = served.await_state("shop", "running");
            assert_eq!(shop["params"]["version"], shop["version"], "{log}");
            let is_killed = log.contains("fault injected");
            assert!(is_killed || shop["version"] == version, "{log}");
            outcomes.push(Outcome {
                steps: steps_after(&log, offset),
                is_updated: is_killed.then_some(shop["version"] == version),
            });

            post(&served, "clicks", clicks..clicks + 30);
            post(&served, "clicks", clicks + 30..clicks + 50);
            clicks += 50;
            let report = served.call("PUT /pipelines/shop", job(version), 200);
            assert_eq!(report["version"], version);
        }
        finish_and_check(&served, clicks);
        wait_until("only the latest savepoints are left", || {
            let savepoints = served.get("/pipelines/shop/savepoints");
            super::super::fields(&savepoints, "name") == ["before-v3", "before-v4", "before-v5"]
        });
        outcomes
    }

    #[test]
    fn a_kill_leaves_the_old_or_the_new_version_with_exact_output() {
        let traced = update_with([(); 4].map(|()| Fault::Trace));
        let most_steps = traced.iter().map(|update| update.steps.len()).max();

        // Each run strikes four steps, one in each update.
        let mut endings = BTreeSet::new();
        let mut kills = 0;
        for first in (0..most_steps.unwrap()).step_by(4) {
            let fault = |update: usize| {
                let steps = &traced[update].steps;
                Fault::KillAt(&steps[(first + update).min(steps.len() - 1)])
            };
            for outcome in update_with(std::array::from_fn(fault)) {
                kills += usize::from(outcome.is_updated.is_some());
                endings.extend(outcome.is_updated);
            }
        }
        // The write that decides is struck in each update, and so is a step after it.
        for offset in [0, 1] {
            let fault = |update: usize| {
                let steps = &traced[update].steps;
                let is_store = |step: &Step| step.name.ends_with("pipeline.tmp");
                let stores = steps.iter().filter(|step| is_store(step));
                let renames = stores.filter(|step| step.name.starts_with("rename"));
                let renames: Vec<_> = renames.collect();
                Fault::KillAt(renames[(1 + offset).min(renames.len() - 1)])
            };
            for outcome in update_with(std::array::from_fn(fault)) {
                endings.extend(outcome.is_updated);
            }
        }
        println!("{kills} kills in {most_steps:?} steps");
        assert_eq!(Vec::from_iter(endings), [false, true]);
    }
}
