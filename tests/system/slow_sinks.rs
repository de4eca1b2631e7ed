//! Checkpoints, stops and memory behind a sink that is slow.

use std::{
    io::{BufRead, BufReader, Read},
    sync::{Arc, Mutex},
    time::Duration,
};

use tejo::{Result, Sink, SinkContext, observe::State, prelude::*, testkit::TestKit};
use tokio::time::{Instant, sleep};

use crate::support::*;

#[test]
fn checkpoints_complete_and_a_stop_is_exact_while_output_is_read_at_100_rows_a_second() {
    let scratch = Scratch::new();
    scratch.write("in.jsonl", numbers(0..1_000_000));
    let command = "run parity --in in.jsonl --even - --odd /dev/null --state-dir state";
    let mut process = scratch.spawn_logged(command);
    let mut reader = BufReader::with_capacity(16, process.child().stdout.take().unwrap());
    // The rows that were read serve as the clock: 3,000 are 30 s.
    let mut rows = String::new();
    let mut read_until = |what: &str, done: &mut dyn FnMut() -> bool| {
        for _ in 0..3000 {
            if done() {
                return;
            }
            std::thread::sleep(ms(10));
            reader.read_line(&mut rows).unwrap();
        }
        panic!("30 s have passed before {what}: {}", scratch.text("log"));
    };
    read_until("the first checkpoint", &mut || scratch.checkpoint() >= 1);
    read_until("the second checkpoint", &mut || scratch.checkpoint() >= 2);
    process.signal("TERM");
    read_until("the stop", &mut || process.has_ended());
    reader.read_to_string(&mut rows).unwrap();
    assert!(process.output().status.success());

    rows += &String::from_utf8(scratch.spawn(command).output().stdout).unwrap();
    assert!(
        rows == parity_side(0..1_000_000, 0),
        "{}",
        scratch.text("log")
    );
}

/// Takes `pace` for each record, and keeps what is committed.
#[derive(Clone, Default)]
struct SlowSink {
    pace: Duration,
    pending: Vec<u64>,
    committed: Arc<Mutex<Vec<u64>>>,
}

impl Sink for SlowSink {
    type Record = u64;
    type State = Vec<u64>;

    async fn write(&mut self, records: &mut Vec<u64>) -> Result {
        sleep(self.pace * records.len() as u32).await;
        self.pending.append(records);
        Ok(())
    }

    async fn prepare(&mut self, _: &mut SinkContext) -> Result<Vec<u64>> {
        Ok(std::mem::take(&mut self.pending))
    }

    async fn commit(&mut self, records: &Vec<u64>) -> Result {
        let mut committed = self.committed.lock().unwrap();
        if !committed.ends_with(records) {
            committed.extend(records);
        }
        Ok(())
    }
}

#[test]
fn a_barrier_overtakes_the_rows_that_a_few_records_were_multiplied_into() {
    let scratch = Scratch::new();
    let sink = SlowSink::default();
    let start = |pace| {
        let test = TestKit::new(
            Pipeline::new("fan")
                .parallelism(1)
                .batch_size(100)
                .state_dir(scratch.path("state")),
        );
        let rows = test
            .source("in", items(0..10_u64))
            .flat_map(|number| number * 20_000..(number + 1) * 20_000);
        rows.sink(
            "out",
            SlowSink {
                pace,
                ..sink.clone()
            },
        );
        test
    };
    let test = start(ms(10));
    test.advance(ms(30_000));
    assert!(test.observe().checkpoint_count >= 2);
    assert_eq!(test.stop().unwrap().state, State::Stopped);
    assert!(sink.committed.lock().unwrap().len() < 10_000);
    start(Duration::ZERO).finish().unwrap();
    assert_same(
        &sink.committed.lock().unwrap(),
        &Vec::from_iter(0..200_000),
        "rows",
    );
}

/// Holds its records back until a checkpoint, as an exactly-once sink of a broker does.
struct Holding {
    held: usize,
    most: Arc<Mutex<usize>>,
}

impl Sink for Holding {
    type Record = u64;
    type State = ();

    async fn write(&mut self, records: &mut Vec<u64>) -> Result {
        self.held += std::mem::take(records).len();
        let mut most = self.most.lock().unwrap();
        *most = self.held.max(*most);
        Ok(())
    }

    async fn prepare(&mut self, _: &mut SinkContext) -> Result {
        self.held = 0;
        Ok(())
    }

    fn wants_checkpoint(&self) -> bool {
        self.held >= 1000
    }
}

/// Takes this long to commit, and notes when each commit begins.
struct SlowCommit(Duration, Arc<Mutex<Vec<Instant>>>);

impl Sink for SlowCommit {
    type Record = u64;
    type State = ();

    async fn write(&mut self, records: &mut Vec<u64>) -> Result {
        records.clear();
        Ok(())
    }

    async fn commit(&mut self, _: &()) -> Result {
        self.1.lock().unwrap().push(Instant::now());
        sleep(self.0).await;
        Ok(())
    }
}

#[test]
fn a_full_sink_takes_no_more_while_the_coordinator_is_busy_elsewhere() {
    let scratch = Scratch::new();
    let most = Arc::default();
    let test = TestKit::new(
        Pipeline::new("full")
            .batch_size(100)
            .rate(10_000.0)
            .state_dir(scratch.path("state")),
    );
    test.source("in", items(0_u64..)).sink(
        "holding",
        Holding {
            held: 0,
            most: Arc::clone(&most),
        },
    );
    test.source("other", items([0]))
        .sink("slow", SlowCommit(ms(10_000), Arc::default()));
    test.advance(ms(25_000));
    let most = *most.lock().unwrap();
    assert!((1000..5000).contains(&most), "it held {most} records");
}

#[test]
fn a_checkpoint_that_outlasts_its_interval_is_followed_by_a_pause() {
    let scratch = Scratch::new();
    let commits = Arc::default();
    let pipeline = Pipeline::new("pausing")
        .rate(10.0)
        .checkpoint_interval(ms(100))
        .state_dir(scratch.path("state"));
    let test = TestKit::new(pipeline);
    test.source("in", items(0_u64..))
        .sink("out", SlowCommit(ms(1000), Arc::clone(&commits)));
    test.advance(ms(10_000));
    let commits = commits.lock().unwrap().clone();
    let gaps = Vec::from_iter(commits.windows(2).map(|pair| pair[1] - pair[0]));
    assert!(
        gaps.len() >= 3 && gaps.iter().all(|gap| *gap >= ms(2000)),
        "{gaps:?}"
    );
}
