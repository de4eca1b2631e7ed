//! Tables that are loaded first, and sources that read ahead of a join that waits.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use serde_json::json;
use tejo::{
    HybridSource, Restarts, Size,
    prelude::*,
    testkit::{TestKit, TestOutput},
};

use crate::{
    kafka::{cluster::Kafka, topic::Topic},
    nodes::Cluster,
    served::Served,
    servers::{Rabbit, Redis},
    support::*,
};

/// A record's key and number, and the number of the row that it got.
type Row = (u8, u32, Option<u32>);

fn is_deletion(change: &Event) -> bool {
    change.2.is_multiple_of(7)
}

fn join(id: &str, records: Stream<Event>, changes: Stream<Event>) -> Stream<Row> {
    let table = changes.key_by(|change| change.0).table();
    records.key_by(|record| record.0).join_table(
        id,
        table.deleted_when(is_deletion).load_first(),
        |record, row| (record.0, record.2, row.map(|row| row.2)),
    )
}

/// The rows of each key in turn.
fn model(records: &[Event], changes: &[Event]) -> Vec<Row> {
    let latest: BTreeMap<_, _> = changes.iter().map(|change| (change.0, change)).collect();
    let row = |record: &Event| {
        let change = latest.get(&record.0).filter(|change| !is_deletion(change));
        (record.0, record.2, change.map(|change| change.2))
    };
    by_key(records.iter().map(row).collect())
}

/// Keeps the order within each key.
fn by_key(mut rows: Vec<Row>) -> Vec<Row> {
    rows.sort_by_key(|row| row.0);
    rows
}

#[test]
fn every_record_gets_the_whole_table_and_keeps_its_time() {
    for_seeds(60, |seed, rng, pipeline| {
        let records = events(rng, 0);
        let changes = events(rng, 0);
        let mut stream = pipeline.source("records", items(records.clone()));
        let mut table = pipeline.source("changes", items(changes.clone()));
        let is_timed = rng.bool();
        if is_timed {
            stream = stream.event_time(|record| record.1, ms(0));
        }
        if rng.bool() {
            table = table.event_time(|change| change.1, ms(0));
        }
        if rng.bool() {
            table = table.map(|change| change).parallelism(rng.usize(1..=4));
        }
        // With another branch the stream is read at once, and waits in the join.
        let copy = rng.bool().then(|| stream.clone().collect("copy"));

        let rows = join("join", stream, table);
        let counts = is_timed.then(|| {
            let windows = rows.clone().window(Tumbling::of(ms(50))).count("count");
            windows
                .map(|window| (window.start, window.value))
                .collect("counts")
        });
        let out = rows.collect("out");
        pipeline.run().unwrap();

        assert_same(&by_key(out.take()), &model(&records, &changes), seed);
        if let Some(copy) = copy {
            assert_same(&copy.take(), &records, seed);
        }
        if let Some(counts) = counts {
            let mut wanted = BTreeMap::new();
            for record in &records {
                *wanted.entry(record.1.div_euclid(50) * 50).or_insert(0) += 1;
            }
            assert_same(&counts.take(), &Vec::from_iter(wanted), seed);
        }
    });
}

#[test]
fn sources_that_feed_each_others_tables_do_not_wait_for_ever() {
    for_seeds(15, |seed, rng, pipeline| {
        let left = events(rng, 0);
        let right = events(rng, 0);
        let a = pipeline.source("a", items(left.clone()));
        let b = pipeline.source("b", items(right.clone()));
        let own = join("own", a.clone(), a.clone()).collect("own-out");
        let there = join("there", a.clone(), b.clone()).collect("there-out");
        let back = join("back", b, a).collect("back-out");
        pipeline.run().unwrap();

        assert_same(&by_key(own.take()), &model(&left, &left), seed);
        assert_same(&by_key(there.take()), &model(&left, &right), seed);
        assert_same(&by_key(back.take()), &model(&right, &left), seed);
    });
}

#[test]
fn a_table_is_not_paused_for_the_stream_that_waits_for_it() {
    let pipeline = Pipeline::new("met").parallelism(2).read_ahead(Size(0));
    let wide = |id, count| {
        let records = (0..count).map(|time: i64| (time, "x".repeat(1000)));
        let source = pipeline.source(id, items(records));
        source
            .event_time(|record| record.0, ms(0))
            .map(|record| (0, record.0, 1))
    };
    let records = wide("records", 10);
    let changes = wide("changes", 10_000);
    let both = records.clone().union(changes.clone());
    both.window(Tumbling::of(ms(100)))
        .count("both")
        .discard("counts");
    let out = join("join", records, changes).collect("out");
    pipeline.run().unwrap();
    assert_eq!(out.take(), [(0, 1, Some(1)); 10]);
}

#[test]
fn a_rollback_while_the_table_loads_changes_no_row() {
    for_seeds(15, |seed, rng, pipeline| {
        let scratch = Scratch::new();
        let pipeline = pipeline
            .state_dir(scratch.path("state"))
            .restarts(Restarts::default().backoff(ms(1), ms(1)))
            .rate(4000.0);
        let records = events(rng, 0);
        let changes = events(rng, 0);
        let fatal = rng.u32(100..200);
        let has_panicked = AtomicBool::new(false);
        let table = pipeline
            .source("changes", items(changes.clone()))
            .inspect(move |change| {
                assert!(
                    change.2 != fatal || has_panicked.swap(true, Relaxed),
                    "once"
                );
            });
        let stream = pipeline.source("records", items(records.clone()));
        if rng.bool() {
            stream.clone().discard("copy");
        }
        let out = scratch.path("out.jsonl").display().to_string();
        join("join", stream, table).sink("out", write(out).unwrap());
        pipeline.run().unwrap();

        let rows = scratch.json("out.jsonl").into_iter();
        let rows = rows.map(|row| serde_json::from_value(row).unwrap());
        assert_same(&by_key(rows.collect()), &model(&records, &changes), seed);
    });
}

#[test]
fn a_stop_while_the_table_loads_keeps_what_waits_for_a_rescaled_run() {
    for_seeds(15, |seed, rng, first| {
        let scratch = Scratch::new();
        let records = events(rng, 0);
        let changes = events(rng, 0);
        let reads_ahead = rng.bool();
        let start = |pipeline: Pipeline| {
            let pipeline = pipeline.checkpoint_interval(Duration::MAX);
            let test = TestKit::new(pipeline.state_dir(scratch.path("state")));
            let (table, changes) = test.input::<Event>("changes");
            let stream = test.source("records", items(records.clone()));
            if reads_ahead {
                stream.clone().discard("copy");
            }
            let out = test.output("out", join("join", stream, changes));
            (test, table, out)
        };

        let (test, table, out) = start(first);
        table.send_all(changes[..100].to_vec());
        let read = test.stop().unwrap().totals.records_in;
        assert_eq!(read, if reads_ahead { 300 } else { 100 }, "{seed}");
        assert_eq!(out.take(), []);

        let (test, table, out) = start(Pipeline::new("case").parallelism(rng.usize(1..=5)));
        table.send_all(changes[100..].to_vec());
        test.finish().unwrap();
        assert_same(&by_key(out.take()), &model(&records, &changes), seed);
    });
}

#[test]
fn a_live_table_is_updated_later_and_its_silence_stalls_nothing() {
    let test = TestKit::default();
    let (table, changes) = test.input::<Event>("changes");
    let (input, records) = test.input::<Event>("records");
    let timed = |stream: Stream<Event>| stream.event_time(|event| event.1, ms(0));
    let rows = join("join", timed(records), timed(changes));
    let counts = rows.clone().window(Tumbling::of(ms(1000))).count("count");
    let counts = test.output("counts", counts.map(|window| window.value));
    let out = test.output("out", rows);

    input.send((0, 10, 1));
    for number in 1..=3 {
        test.advance(ms(600));
        table.send((0, 0, number));
    }
    assert_eq!(out.take(), []);
    test.advance(ms(1100));
    assert_eq!(out.take(), [(0, 1, Some(3))]);

    table.send((0, 0, 4));
    input.send((0, 5000, 2));
    assert_eq!(out.take(), [(0, 2, Some(4))]);
    assert_eq!(counts.take(), [1]);
}

#[test]
fn a_stop_without_state_joins_nothing_to_half_a_table() {
    let test = TestKit::default();
    let (table, changes) = test.input::<Event>("changes");
    let records = test.source("records", items([(0, 0, 1)]));
    records.clone().discard("copy");
    let out = test.output("out", join("join", records, changes.map(|change| change)));
    table.send((0, 0, 1));
    let letters = test.stop().unwrap().dead_letters;
    assert_eq!((out.take(), letters.len()), (vec![], 1));
    assert_says(
        &letters[0],
        &["before the table was loaded", "state folder"],
    );
}

#[test]
fn a_stalled_join_by_event_time_can_go_on_as_one_that_loads_first() {
    let scratch = Scratch::new();
    let start = |loads_first| {
        let test = TestKit::new(Pipeline::new("case").state_dir(scratch.path("state")));
        let (table, changes) = test.input::<Event>("changes");
        let (input, records) = test.input::<Event>("records");
        let keyed = |stream: Stream<Event>| {
            stream
                .event_time(|event| event.1, ms(0))
                .key_by(|event| event.0)
        };
        let mut changes = keyed(changes).table();
        if loads_first {
            changes = changes.load_first();
        }
        let rows = keyed(records).join_table("join", changes, |_, row| row.map(|row| row.2));
        let out = test.output("out", rows);
        (test, table, input, out)
    };

    let (test, table, input, out) = start(false);
    table.send((0, 10, 5));
    input.send((0, 20, 1));
    test.stop().unwrap();
    assert_eq!(out.take(), []);

    let (test, _table, _input, out) = start(true);
    test.finish().unwrap();
    assert_eq!(out.take(), [Some(5)]);
}

/// Records of about 1 KB, one for each millisecond.
fn backlog(test: &TestKit, count: i64) -> Stream<(i64, String)> {
    let records = (0..count).map(|time| (time, "x".repeat(1000)));
    let source = test.source("backlog", items(records));
    source.event_time(|record| record.0, ms(0))
}

fn copy(test: &TestKit, stream: &Stream<(i64, String)>) -> TestOutput<i64> {
    test.output("copy", stream.clone().map(|record| record.0))
}

#[test]
fn another_branch_runs_on_within_the_budget_while_a_join_waits() {
    for_seeds(10, |seed, rng, pipeline| {
        let loads_first = seed % 2 == 0;
        let megabytes = rng.usize(3..=4);
        let pipeline = pipeline
            .checkpoint_interval(Duration::MAX)
            .batch_size(rng.usize(20..100))
            .state_memory(Size::megabytes(256))
            .read_ahead(Size(megabytes as u64 * 1_000_000));
        let test = TestKit::new(pipeline);
        let stream = backlog(&test, 6000);
        let copied = copy(&test, &stream);
        let (input, changes) = test.input::<i64>("changes");
        let changes = changes.event_time(|time| *time, ms(0));
        let mut table = changes.key_by(|_| ()).table();
        if loads_first {
            table = table.load_first();
        }
        let rows = stream
            .key_by(|_| ())
            .join_table("join", table, |record, row| (record.0, row.copied()));
        let out = test.output("out", rows);

        input.send(0);
        test.advance(ms(500));
        let ahead = copied.take().len();
        let within_budget = megabytes * 900..megabytes * 1000 + 1500;
        assert!(within_budget.contains(&ahead), "{seed}: {ahead}");
        assert!(ahead < 6000 && out.take().is_empty(), "{seed}");

        test.finish().unwrap();
        assert_eq!(ahead + copied.take().len(), 6000);
        let wanted: Vec<_> = (0..6000).map(|time| (time, Some(0))).collect();
        assert_same(&out.take(), &wanted, seed);
    });
}

#[test]
fn no_source_reads_ahead_of_a_backlog_or_for_the_join_alone() {
    for has_copy in [false, true] {
        let test = TestKit::new(Pipeline::new("paced").parallelism(2).batch_size(50));
        let stream = backlog(&test, 6000);
        let _copied = has_copy.then(|| copy(&test, &stream));
        let (input, other) = test.input::<(i64, String)>("other");
        let both = stream.union(other.event_time(|record| record.0, ms(0)));
        both.window(Tumbling::of(ms(1000)))
            .count("count")
            .discard("out");

        for _ in 0..10 {
            if has_copy {
                input.send((0, "x".repeat(100_000)));
            }
            test.advance(ms(100));
        }
        let actors = test.observe().actors;
        let source = actors.iter().find(|actor| actor.operator == "backlog");
        let read = source.unwrap().records_out;
        assert!(read < 2000, "{has_copy}: {read}");
    }
}

/// Input for `convert`, with ten keys.
fn entries(values: std::ops::Range<u32>) -> String {
    let line = |value| format!("{}\n", json!({ "key": value % 10, "value": value }));
    values.map(line).collect()
}

/// Waits for the rows of `orders` orders, and checks that each has the last of `rates` rates.
#[track_caller]
fn await_converted(scratch: &Scratch, orders: u32, rates: u32) {
    wait_until("all orders are converted", || {
        scratch.text("out.jsonl").matches('\n').count() >= orders as usize
    });
    let rows = scratch.json("out.jsonl").into_iter();
    let rows = sorted(rows.map(|row| serde_json::from_value::<(u32, Option<u32>)>(row).unwrap()));
    let wanted = (0..orders).map(|value| (value, Some(rates - 10 + value % 10)));
    assert_same(&rows, &Vec::from_iter(wanted), scratch.text("log"));
}

/// Converts with a live table that holds 5,000 rates.
fn convert_with_live(scratch: &Scratch, rates: &str, flags: &str) {
    scratch.write("orders.jsonl", entries(0..100));
    let program = scratch.spawn_logged(&format!(
        "run convert --orders orders.jsonl --rates {rates} --out out.jsonl \
         --checkpoint-interval 20ms {flags}"
    ));
    await_converted(scratch, 100, 5000);
    program.stop();
}

fn feed_and_convert(url: &str, flags: &str) {
    let scratch = Scratch::new();
    scratch.write("rates.jsonl", entries(0..5000));
    scratch.run(&format!("feed --from rates.jsonl --to {url}"), 0);
    convert_with_live(&scratch, url, flags);
}

#[test]
fn a_followed_file_and_a_history_are_loaded_to_their_end() {
    for rates in ["rates.jsonl?follow=true", "folder?follow=true"] {
        let scratch = Scratch::new();
        scratch.write("rates.jsonl", entries(0..5000));
        std::fs::create_dir(scratch.path("folder")).unwrap();
        scratch.write("folder/a.jsonl", entries(0..2500));
        scratch.write("folder/b.jsonl", entries(2500..5000));
        convert_with_live(&scratch, rates, "");
    }

    let scratch = Scratch::new();
    scratch.write("old.jsonl", entries(0..2500));
    scratch.write("new.jsonl", entries(2500..5000));
    convert_with_live(&scratch, "new.jsonl?follow=true&history=old.jsonl", "");
}

#[test]
fn redis_is_loaded_with_and_without_a_journal() {
    let redis = Redis::start();
    for kind in ["list", "stream"] {
        let url = format!("{}?{kind}={kind}", redis.url);
        feed_and_convert(&format!("{url}-plain"), "");
        feed_and_convert(&format!("{url}-journaled"), "--state-dir state");
    }
}

#[test]
fn a_journaled_table_is_loaded_again_after_a_rollback() {
    let redis = Redis::start();
    redis.ask::<()>("RPUSH changes [0,0,1] [0,0,2]");
    let scratch = Scratch::new();
    let pipeline = Pipeline::new("case").state_dir(scratch.path("state"));
    let url = format!("{}?list=changes", redis.url);
    let changes = pipeline.source("changes", read::<Event>(url).unwrap());
    let has_panicked = AtomicBool::new(false);
    let rows = join(
        "join",
        pipeline.source("records", items([(0, 0, 9)])),
        changes,
    )
    .inspect(move |_| assert!(has_panicked.swap(true, Relaxed), "once"));
    let out = scratch.path("out.jsonl").display().to_string();
    rows.sink("out", write(out).unwrap());

    let handle = pipeline.start().unwrap();
    wait_until("the record is joined", || {
        scratch.text("out.jsonl").ends_with('\n')
    });
    handle.stop();
    handle.wait().unwrap();
    assert_eq!(scratch.text("out.jsonl"), "[0,9,2]\n");
}

#[test]
fn a_table_with_a_history_gets_its_later_changes_again_after_a_rollback() {
    let scratch = Scratch::new();
    let pipeline = Pipeline::new("case")
        .state_dir(scratch.path("state"))
        .checkpoint_interval(Duration::from_secs(3600));
    let (change, changes) = tokio::sync::mpsc::channel::<Event>(1);
    let (record, records) = tokio::sync::mpsc::channel::<Event>(1);
    let changes = pipeline.source("changes", HybridSource::new(items([(0, 0, 1)]), changes));
    let has_panicked = AtomicBool::new(false);
    let out = scratch.path("out.jsonl").display().to_string();
    join("join", pipeline.source("records", records), changes)
        .inspect(move |(_, number, _)| assert!(*number == 1 || has_panicked.swap(true, Relaxed)))
        .sink("out", write(out).unwrap());
    let handle = pipeline.start().unwrap();
    let await_rows = |count| {
        wait_until("the record is joined", || {
            scratch.text("out.jsonl").matches('\n').count() == count
        })
    };

    record.blocking_send((0, 0, 1)).unwrap();
    await_rows(1);
    handle.savepoint("switched").wait().unwrap();
    // Each change gets an entry of its own in the journal.
    for sent in 1..=20 {
        change.blocking_send((0, 0, sent * 10 + 1)).unwrap();
        wait_until("the change is read", || {
            handle.observe().totals.records_in == u64::from(sent) + 2
        });
    }
    record.blocking_send((0, 0, 2)).unwrap();
    await_rows(2);
    handle.stop();
    handle.wait().unwrap();
    assert_eq!(scratch.text("out.jsonl"), "[0,1,1]\n[0,2,201]\n");
}

#[test]
fn the_status_names_the_table_that_is_loading() {
    let served = Served::start();
    served.write("orders.jsonl", entries(0..10));
    served.write("rates.jsonl", entries(0..5000));
    let params =
        json!({ "orders": "orders.jsonl", "rates": "rates.jsonl", "out": "out.jsonl", "rate": 20 });
    served.create("p", "convert", params);
    let pipeline = served.await_that("p", "says why", |pipeline| {
        pipeline["waiting"]["cause"] == "loading"
    });
    assert_says(
        &pipeline["waiting"]["message"],
        &["convert waits for rates to load"],
    );
    assert_eq!(served.text("out.jsonl"), "");
}

#[test]
fn rabbitmq_is_loaded_from_each_type_of_queue() {
    let rabbit = Rabbit::start(1_800_000);
    for queue_type in ["classic", "quorum", "stream"] {
        let url = rabbit.declare(queue_type, queue_type, &[]);
        feed_and_convert(&url, "--state-dir state");
    }
}

#[test]
fn kafka_is_loaded_although_a_partition_is_empty() {
    let topic = Topic::new(&Kafka::shared(), 2, &[]);
    topic.produce(0, &entries(0..5000));
    convert_with_live(&Scratch::new(), &topic.url(), "");
}

#[test]
fn a_table_is_loaded_across_nodes_and_through_the_loss_of_one() {
    let mut cluster = Cluster::of_three(false);
    cluster.write("orders.jsonl", entries(0..1000));
    cluster.write("rates.jsonl", entries(0..4000));
    let [host, victim] = crate::nodes::others(cluster.leader());
    let params = json!({
        "orders": "orders.jsonl", "rates": "rates.jsonl?follow=true", "out": "out.jsonl",
        "copy": "copy.jsonl", "read_ahead": "5KB", "rate": 1000, "checkpoint_interval": "50ms",
        "pin": [format!("orders=n{}", cluster.leader()), format!("rates=n{host}")],
    });
    cluster.submit("p", "convert", 3, params);
    wait_until("orders wait in a checkpoint", || {
        !cluster.text("copy.jsonl").is_empty()
    });
    cluster.kill(victim);
    await_converted(&cluster, 1000, 4000);
}
