//! A Redis that is full, read-only or out of connections, and a reader that has been replaced.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpStream},
    sync::mpsc,
};

use serde_json::json;
use tejo::{ErrorKind, io::RedisKeys, prelude::*};

use crate::{nodes::*, served::*, servers::*, sockets::listener, support::*};

#[test]
fn a_full_server_is_drained() {
    let redis = Redis::start();
    for kind in ["list", "stream"] {
        let scratch = Scratch::new();
        let url = format!("{}?{kind}={kind}", redis.url);
        scratch.feed(&url, 0..5000);
        redis.ask::<()>("CONFIG SET maxmemory 1");
        let mut process = scratch.spawn_logged(&format!(
            "run parity --in {url} --even even.jsonl --odd /dev/null --state-dir state \
             --max-restarts 0"
        ));
        // One more checkpoint shows that it also waits on a full server.
        wait_until("all is read", || {
            process.has_ended() || scratch.text("even.jsonl") == parity_side(0..5000, 0)
        });
        assert!(!process.has_ended(), "{}", scratch.text("log"));
        process.stop();
        redis.ask::<()>("CONFIG SET maxmemory 0");
    }
    assert_eq!(redis.ask::<u32>("EXISTS list list:tejo:held"), 0);
}

#[test]
fn sources_and_sinks_wait_for_a_server_that_refuses_them_for_now() {
    let redis = Redis::start();
    let (_primary, primary_url) = listener();
    let follow = format!(
        "REPLICAOF 127.0.0.1 {}",
        primary_url.rsplit_once(':').unwrap().1
    );
    for (refuse, cause, mend) in [
        (
            "CONFIG SET maxclients 1",
            "max number of clients",
            "CONFIG SET maxclients 100",
        ),
        (&follow, "read only replica", "REPLICAOF NO ONE"),
        (
            "CONFIG SET min-replicas-to-write 1",
            "good replicas",
            "CONFIG SET min-replicas-to-write 0",
        ),
        (
            "CONFIG SET maxmemory 1",
            "maxmemory",
            "CONFIG SET maxmemory 0",
        ),
    ] {
        let scratch = Scratch::new();
        let url = &redis.url;
        let mut admin = redis.connection().unwrap();
        redis.ask::<()>("FLUSHALL");
        scratch.feed(&format!("{url}?list=in"), 0..1000);
        let mut process = scratch.spawn_logged(&format!(
            "run parity --in {url}?list=in&until=empty --even {url}?list=even --odd /dev/null \
             --state-dir state --rate 500 --checkpoint-interval 50ms"
        ));
        wait_until("rows come", || !redis.lines("even").is_empty());
        for command in [refuse, "CLIENT KILL TYPE normal"] {
            ask_on::<()>(&mut admin, command).unwrap();
        }
        wait_until(cause, || {
            process.has_ended() || scratch.text("log").contains(cause)
        });
        ask_on::<()>(&mut admin, mend).unwrap();
        assert!(process.output().status.success(), "{}", scratch.text("log"));
        assert!(redis.lines("even") == parity_side(0..1000, 0), "{cause}");
    }
}

#[tokio::test]
async fn a_lookup_waits_for_a_server_that_is_out_of_connections() {
    let redis = Redis::start();
    let mut admin = redis.connection().unwrap();
    let keys = RedisKeys::<u32>::new(&redis.url).unwrap();
    for command in ["SET key 7", "CONFIG SET maxclients 1"] {
        ask_on::<()>(&mut admin, command).unwrap();
    }
    for _ in 0..20 {
        let refusal = keys.get(&"key".into()).await.unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::Retryable, "{refusal}");
    }
    ask_on::<()>(&mut admin, "CONFIG SET maxclients 100").unwrap();
    assert_eq!(keys.get(&"key".into()).await.unwrap(), Some(7));
}

#[test]
fn records_with_no_key_are_dead_letters_and_a_sink_with_no_key_is_refused() {
    let redis = Redis::start();
    let scratch = Scratch::new();
    scratch.write(
        "in.jsonl",
        "{\"id\":\"a\"}\n{\"id\":null}\n{\"other\":1}\n{\"id\":\"\"}\n{\"id\":\"b\"}\n",
    );
    let printed = scratch.run(
        &format!("feed --from in.jsonl --to {}?prefix=p:&key=id", redis.url),
        0,
    );
    assert_eq!(sorted(redis.ask::<Vec<String>>("KEYS p:*")), ["p:a", "p:b"]);
    assert_says(printed, &["3 dead"]);

    scratch.write("in.jsonl", notes("a", 1) + &notes("", 1) + &notes("b", 1));
    let command = format!(
        "run trouble --in in.jsonl --state-dir state --out {}?prefix=q:",
        redis.url
    );
    assert_says(scratch.run(&command, 2), &["add `&key=FIELD`"]);
    scratch.run(&format!("{command}&key=text --dead-letters dead.jsonl"), 0);
    assert_eq!(sorted(redis.ask::<Vec<String>>("KEYS q:*")), ["q:a", "q:b"]);
    assert_says(
        scratch.text("dead.jsonl"),
        &["its key is null, missing or empty", "in.jsonl"],
    );
}

#[test]
fn a_resumed_pipeline_keeps_no_old_segment_of_its_journal_open() {
    let redis = Redis::start();
    let mut served = Served::start();
    let url = format!("{}?list=in", redis.url);
    served.create(
        "p",
        "parity",
        json!({ "in": url, "even": "even.jsonl", "odd": "odd.jsonl", "journal_retention": "1h" }),
    );
    served.feed(&url, 0..10);
    wait_until("they are read", || {
        served.text("odd.jsonl") == parity_side(0..10, 1)
    });
    let open_databases = |served: &mut Served| -> Vec<_> {
        let descriptors = format!("/proc/{}/fd", served.process.as_mut().unwrap().child().id());
        let files = std::fs::read_dir(descriptors)
            .unwrap()
            .filter_map(|entry| entry.ok()?.path().read_link().ok());
        files.filter(|file| file.ends_with("db")).collect()
    };
    let written = open_databases(&mut served);
    assert_eq!(written.len(), 1);
    served.kill_and_restart();
    served.await_state("p", "running");
    served.feed(&url, 10..20);
    wait_until("it goes on", || {
        served.text("odd.jsonl") == parity_side(0..20, 1)
    });
    assert!(!open_databases(&mut served).contains(&written[0]));
}

/// Passes connections on to Redis, but holds back the first one's first write command.
struct Delay {
    url: String,
    is_holding: mpsc::Receiver<()>,
    release: mpsc::Sender<()>,
}

impl Delay {
    fn before(redis: &Redis) -> Self {
        let (listener, own_url) = listener();
        let address = redis.address();
        let url = redis.url.replace(&address, &own_url["tcp://".len()..]);
        let (holding, is_holding) = mpsc::channel();
        let (release, released) = mpsc::channel();
        let mut hold = Some((holding, released));
        std::thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let Ok(mut server) = TcpStream::connect(&address) else {
                    return;
                };
                let mut replies = server.try_clone().unwrap();
                let mut to_client = client.try_clone().unwrap();
                std::thread::spawn(move || std::io::copy(&mut replies, &mut to_client));
                let mut hold = hold.take();
                std::thread::spawn(move || {
                    let mut buffer = [0; 8192];
                    while let Ok(count @ 1..) = client.read(&mut buffer) {
                        let text = String::from_utf8_lossy(&buffer[..count]);
                        let is_write = text.contains("MULTI") || text.contains("EVALSHA");
                        let held = hold.take_if(|_| is_write);
                        if let Some((holding, released)) = &held {
                            holding.send(()).unwrap();
                            released.recv().unwrap();
                        }
                        server.write_all(&buffer[..count]).unwrap();
                        if let Some((holding, _)) = held {
                            holding.send(()).unwrap();
                        }
                    }
                    server.shutdown(Shutdown::Both)
                });
            }
        });
        Self {
            url,
            is_holding,
            release,
        }
    }
}

#[test]
fn a_node_that_froze_while_it_opened_a_list_does_not_take_it_from_its_successor() {
    let redis = Redis::start();
    let delay = Delay::before(&redis);
    let mut cluster = Cluster::with(Service::etcd("127.0.0.1", false), None, &["127.0.0.1"; 2]);
    cluster.start(0);
    let params = json!({ "in": format!("{}?list=in&timeout=5m", delay.url), "even": format!("{}?list=even", redis.url), "odd": "odd" });
    let job = json!({ "name": "p", "app": "parity", "params": params, "parallelism": 1 });
    cluster.nodes[0].call("POST /pipelines", job, 201);
    delay.is_holding.recv().unwrap();
    cluster.signal(0, "STOP");
    cluster.start(1);
    cluster.await_spread("p", &[1]);
    let successor: String = redis.ask("HGET in:tejo:ledger owner");

    delay.release.send(()).unwrap();
    delay.is_holding.recv().unwrap();
    cluster.feed(&format!("{}?list=in", redis.url), 0..10);
    assert_eq!(redis.ask::<String>("HGET in:tejo:ledger owner"), successor);
    cluster.signal(0, "CONT");
    cluster.feed(&format!("{}?list=in", redis.url), 10..20);
    cluster.await_at(1, "/pipelines/p", "all rows come", |_| {
        redis.lines("even") == parity_side(0..20, 0)
    });
}
