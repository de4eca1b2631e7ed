//! Each source says what it has yet to read, also while the pipeline takes nothing from it.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use serde_json::{Value, json};
use tejo::{
    Error, Handle, HybridSource, LagProbe, Outbox, Result, Sink, Source, SourceStatus,
    observe::{Lag, LagUnit},
    prelude::*,
};
use tokio::sync::watch;

use crate::{
    kafka::{cluster::Kafka, topic::Topic},
    monitoring::scrape,
    served::*,
    servers::*,
    support::*,
};

/// Takes nothing until it is opened.
struct Gate(watch::Receiver<bool>);

impl Sink for Gate {
    type Record = Value;
    type State = ();

    async fn write(&mut self, records: &mut Vec<Value>) -> Result {
        let _ = self.0.wait_for(|is_open| *is_open).await;
        records.clear();
        Ok(())
    }
}

/// A pipeline from one source into a [`Gate`].
struct Gated {
    handle: Handle,
    gate: watch::Sender<bool>,
}

impl Gated {
    fn start(pipeline: Pipeline, source: impl tejo::IntoSource<Value>) -> Self {
        let pipeline = pipeline.parallelism(1).batch_size(10);
        let (gate, is_open) = watch::channel(false);
        pipeline.source("in", source).sink("out", Gate(is_open));
        let handle = pipeline.start().unwrap();
        Self { handle, gate }
    }

    #[track_caller]
    fn await_lag(&self, what: &str, holds: impl Fn(Lag) -> bool) -> Lag {
        let mut lag = None;
        wait_until(what, || {
            assert!(self.handle.outcome().is_none());
            lag = self.handle.observe().sources[0].lag;
            lag.is_some_and(&holds)
        });
        lag.unwrap()
    }

    /// Waits until the pipeline has said for some seconds that its source is held back.
    fn await_standstill(&self) {
        wait_until("the source is held back", || {
            let message = self.handle.observe().waiting_for.unwrap_or_default();
            message.contains("in is held back by it")
        });
    }

    fn finish(self, unit: LagUnit) {
        self.gate.send_replace(true);
        self.await_lag("all is read", |lag| lag.amount == 0 && lag.unit == unit);
        self.handle.stop();
        self.handle.wait().unwrap();
    }
}

/// Gives the endpoint more than the pipeline takes, and then some more, which the lag must show
/// exactly. `add` appends those lines to the input.
fn assert_lag_grows_while_blocked(endpoint: &str, unit: LagUnit, add: impl Fn(&str)) {
    add(&numbers(0..40_000));
    let gated = Gated::start(Pipeline::new("lag"), read::<Value>(endpoint).unwrap());
    gated.await_standstill();
    let before = gated.await_lag("it is behind", |lag| lag.amount > 0);
    assert_eq!(before.unit, unit);

    let more = numbers(0..500);
    add(&more);
    let growth = match unit {
        LagUnit::Bytes => more.len() as u64,
        _ => 500,
    };
    gated.await_lag("it has grown", |lag| lag.amount == before.amount + growth);
    gated.finish(unit);
}

/// Gives lines to a broker's endpoint.
fn feed(endpoint: &str, lines: &str) {
    let scratch = Scratch::new();
    scratch.write("lines.jsonl", lines);
    scratch.run(&format!("feed --from lines.jsonl --to {endpoint}"), 0);
}

#[test]
fn a_followed_file_is_behind_by_bytes() {
    let scratch = Scratch::new();
    let endpoint = format!("{}?follow=true", scratch.path("in.jsonl").display());
    assert_lag_grows_while_blocked(&endpoint, LagUnit::Bytes, |lines| {
        scratch.append("in.jsonl", lines)
    });
}

#[test]
fn a_followed_folder_is_behind_by_its_rotated_and_new_files() {
    let scratch = Scratch::new();
    let endpoint = format!("{}?follow=true", scratch.root().display());
    assert_lag_grows_while_blocked(&endpoint, LagUnit::Bytes, |lines| {
        if !scratch.path("a.log").exists() {
            return scratch.write("a.log", lines);
        }
        let (rotated, new) = lines.split_at(numbers(0..100).len());
        scratch.rename("a.log", "a.log.1");
        scratch.write("a.log", rotated);
        scratch.write("b.log", new);
    });
}

#[test]
fn a_redis_list_and_a_stream_are_behind_by_messages() {
    let redis = Redis::start();
    std::thread::scope(|scope| {
        for key in ["list=items", "stream=entries"] {
            let endpoint = format!("{}?{key}", redis.url);
            scope.spawn(move || {
                let add = |lines: &str| feed(&endpoint, lines);
                assert_lag_grows_while_blocked(&endpoint, LagUnit::Messages, add);
            });
        }
    });
}

#[test]
fn a_rabbitmq_queue_is_behind_by_messages() {
    let rabbit = Rabbit::start(1_800_000);
    let endpoint = rabbit.declare("numbers", "classic", &[]);
    let add = |lines: &str| feed(&endpoint, lines);
    assert_lag_grows_while_blocked(&endpoint, LagUnit::Messages, add);
}

#[test]
fn a_kafka_topic_is_behind_by_messages() {
    let topic = Topic::new(&Kafka::shared(), 2, &[]);
    assert_lag_grows_while_blocked(&topic.url(), LagUnit::Messages, |lines| {
        let (first, second) = lines.split_at(numbers(0..100).len());
        topic.produce(0, first);
        topic.produce(1, second);
    });
}

/// Never runs out of records, and cannot rewind.
#[derive(Default)]
struct Tap {
    /// What its probe reports, if it has one. Zero stands for a failure.
    backlog: Option<Arc<AtomicU64>>,
}

impl Source for Tap {
    type Record = Value;
    type Position = ();

    async fn read(&mut self, out: &mut Outbox<Value>) -> Result<SourceStatus> {
        while !out.is_full() {
            out.push(json!(1));
        }
        Ok(SourceStatus::More)
    }

    fn position(&self) {}

    fn rewinds(&self) -> bool {
        false
    }

    fn lag_probe(&self) -> Option<LagProbe> {
        let backlog = self.backlog.clone()?;
        Some(LagProbe::new(async move || match backlog.load(Relaxed) {
            0 => Err(Error::permanent("no answer")),
            amount => Ok(Lag::messages(amount)),
        }))
    }
}

#[test]
fn a_source_that_measures_nothing_is_behind_by_its_journal() {
    let scratch = Scratch::new();
    let pipeline = Pipeline::new("lag").state_dir(scratch.path("state"));
    let gated = Gated::start(pipeline, Tap::default());
    gated.await_standstill();
    let lag = gated.await_lag("entries wait", |lag| lag.amount > 0);
    assert_eq!(lag.unit, LagUnit::JournalEntries);
    gated.gate.send_replace(true);
    gated.handle.stop();
    gated.handle.wait().unwrap();
}

#[test]
fn a_history_shows_its_lag_until_the_switch_and_a_probe_that_fails_costs_only_the_figure() {
    let backlog = Arc::new(AtomicU64::new(7));
    let live = Tap {
        backlog: Some(backlog.clone()),
    };
    let history = items(vec![json!(0); 50_000]);
    let gated = Gated::start(Pipeline::new("lag"), HybridSource::new(history, live));
    gated.await_lag("the history is behind", |lag| {
        lag.unit == LagUnit::Records && lag.amount > 0
    });
    gated.gate.send_replace(true);
    gated.await_lag("it has switched", |lag| lag == Lag::messages(7));

    backlog.store(0, Relaxed);
    wait_until("the lag is unknown", || {
        gated.handle.observe().sources[0].lag.is_none()
    });
    gated.handle.stop();
    gated.handle.wait().unwrap();
    wait_until("the probe is gone", || Arc::strong_count(&backlog) == 1);
}

#[test]
fn the_api_the_status_and_the_metrics_show_the_lag() {
    let served = Served::start();
    let input = notes("slowly", 100_000);
    served.write("in.jsonl", &input);
    let params = json!({ "in": "in.jsonl", "out": "out.jsonl", "rate": 100 });
    served.create("notes", "trouble", params);
    let pipeline = served.await_that("notes", "has read some", |pipeline| {
        let amount = pipeline["sources"][0]["lag"]["amount"].as_u64();
        amount.is_some_and(|amount| (1..input.len() as u64).contains(&amount))
    });
    assert_eq!(pipeline["waiting"], Value::Null);

    let status = served.run(&format!("status notes --server {}", served.url), 0);
    assert_says(status, &["source notes", "MiB to read"]);
    let series = "tejo_source_lag{pipeline=\"notes\",source=\"notes\",unit=\"bytes\"} 1";
    assert_says(scrape(&served), &[series]);
}
