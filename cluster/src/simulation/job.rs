//! The simulated pipeline, and the check of its results.
//!
//! A queue and a log each give a run of numbers. They meet in a window, whose sums are committed to
//! a table in two phases. Whatever the faults, the table must end with each sum exactly once.

use std::collections::BTreeMap;

use bytes::Bytes;
use fastrand::Rng;
use serde::{Deserialize, Serialize};
use tejo::{Outbox, Result, Sink, SinkContext, Source, SourceStatus, prelude::*};
use tejo_core::engine::GraphBuilder;

use super::{
    environment::Environment,
    faults::Action,
    ms,
    world::{OutputRow, World},
};

pub(super) const PIPELINE_NAME: &str = "job";

/// The queue gives the numbers below this, and the log as many from this on.
const NUMBERS_PER_SOURCE: u64 = 40;

/// The time from one number of a source to the next, both on the clock and in event time.
const INTERVAL_MILLIS: u64 = 350;

const WINDOW_MILLIS: u64 = 2000;
const KEY_COUNT: u64 = 5;

/// A size of state that a worker uploads to the store by itself, and does not send to the leader.
const LARGE_STATE_BYTES: usize = 270_000;

/// The variant of the pipeline that one run uses.
#[derive(Clone, Copy, Debug)]
pub(super) struct Job {
    parallelism: usize,
    /// A number on which an operator panics.
    poison: Option<u64>,
    /// Whether an operator keeps [`LARGE_STATE_BYTES`] of state.
    has_large_state: bool,
}

/// Every thirteenth number of a source comes too late for its window.
fn is_late(number: u64) -> bool {
    number % NUMBERS_PER_SOURCE % 13 == 12
}

fn event_time(number: u64) -> i64 {
    let on_time = (number % NUMBERS_PER_SOURCE * INTERVAL_MILLIS) as i64;
    if is_late(number) {
        on_time - 3000
    } else {
        on_time
    }
}

impl Job {
    pub(super) fn random(rng: &mut Rng) -> Self {
        let has_poison = rng.u8(..8) == 0;
        let poison = has_poison.then(|| rng.u64(..2 * NUMBERS_PER_SOURCE));
        Self {
            parallelism: rng.usize(2..=3),
            // A late number never reaches the operator that panics.
            poison: poison.filter(|number| !is_late(*number)),
            has_large_state: rng.u8(..25) == 0,
        }
    }

    pub(super) fn pipeline(self, environment: &Environment) -> Pipeline {
        let pipeline = Pipeline::new(PIPELINE_NAME).parallelism(self.parallelism);
        GraphBuilder::of(&pipeline).set_clustered();

        let queue = pipeline.source("queue", NumberSource::new(environment, SourceKind::Queue));
        let log = pipeline.source("log", NumberSource::new(environment, SourceKind::Log));
        let mut numbers = queue
            .union(log)
            .event_time(|number| event_time(*number), ms(100));

        if let Some(poison) = self.poison {
            numbers = numbers.map(move |number| {
                assert!(number != poison, "poison");
                number
            });
        }
        if self.has_large_state {
            numbers
                .clone()
                .filter(|number| number % 8 == 0)
                .key_by(|_| ())
                .fold("large", Bytes::new(), |state, number| {
                    *state = vec![number as u8; LARGE_STATE_BYTES].into();
                })
                .map(drop)
                .discard("none");
        }

        numbers
            .key_by(|number| number % KEY_COUNT)
            .window(Tumbling::of(ms(WINDOW_MILLIS)))
            .reduce("sum", |sum, number| sum + number)
            .sink("out", TableSink::new(environment));
        pipeline
    }

    /// Panics unless the run broke no invariant, and gave exactly the right rows and dead letters.
    pub(super) fn check_outcome(self, world: &World) {
        assert_eq!(world.violations, [""; 0]);

        let is_rejected = |number: &u64| is_late(*number) || self.poison == Some(*number);
        let (rejected, accepted): (Vec<_>, Vec<_>) =
            (0..2 * NUMBERS_PER_SOURCE).partition(is_rejected);

        let mut output = world.output.clone();
        output.sort_unstable();
        assert_eq!(output, expected_rows(&accepted));

        if let Some(records) = &world.dead_letters {
            let mut numbers: Vec<_> = records.iter().filter_map(|r| r.as_u64()).collect();
            numbers.sort_unstable();
            assert_eq!(numbers, rejected);
        }
    }
}

/// Sums the numbers by window and key, in that order.
fn expected_rows(numbers: &[u64]) -> Vec<OutputRow> {
    let window = WINDOW_MILLIS as i64;
    let mut rows = BTreeMap::new();
    for number in numbers {
        let window_start = event_time(*number) / window * window;
        let key = number % KEY_COUNT;
        let row = rows.entry((window_start, key)).or_insert(OutputRow {
            window_start,
            key,
            sum: 0,
        });
        row.sum += number;
    }
    rows.into_values().collect()
}

#[derive(Clone, Copy, PartialEq)]
enum SourceKind {
    /// Gives what is not acknowledged to whoever asks, and has lost the rest. It needs a journal.
    Queue,
    /// Can be read again from any position.
    Log,
}

struct NumberSource {
    environment: Environment,
    kind: SourceKind,
    /// The offset of the next number to read.
    next: u64,
}

impl NumberSource {
    fn new(environment: &Environment, kind: SourceKind) -> Self {
        Self {
            environment: environment.clone(),
            kind,
            next: 0,
        }
    }
}

impl Source for NumberSource {
    type Record = u64;
    type Position = u64;

    async fn open(&mut self, resume: Option<u64>) -> Result {
        self.next = match self.kind {
            SourceKind::Queue => 0,
            SourceKind::Log => resume.unwrap_or(0),
        };
        Ok(())
    }

    async fn read(&mut self, out: &mut Outbox<u64>) -> Result<SourceStatus> {
        let began_at = self.environment.world.lock().began_at;
        tokio::time::sleep_until(began_at + ms(self.next * INTERVAL_MILLIS)).await;
        if self.kind == SourceKind::Queue {
            let acknowledged = self.environment.world.lock().acknowledged;
            self.next = self.next.max(acknowledged);
        }

        let has_arrived = |offset: &u64| ms(offset * INTERVAL_MILLIS) <= began_at.elapsed();
        let arrived = (self.next..NUMBERS_PER_SOURCE).take_while(has_arrived);
        for offset in arrived.take(3) {
            self.next = offset + 1;
            match self.kind {
                SourceKind::Log => out.push(NUMBERS_PER_SOURCE + offset),
                SourceKind::Queue => {
                    // A message that is in the journal comes again if it was not acknowledged.
                    if out.is_new(&[&offset.to_be_bytes()]) {
                        out.push(offset);
                    }
                }
            }
        }

        if self.next < NUMBERS_PER_SOURCE {
            Ok(SourceStatus::More)
        } else {
            Ok(SourceStatus::End)
        }
    }

    fn position(&self) -> u64 {
        self.next
    }

    async fn commit(&mut self, position: u64) -> Result {
        if self.kind == SourceKind::Queue {
            self.environment.before_action(Action::Acknowledge).await;
            let mut world = self.environment.world.lock();
            world.acknowledged = world.acknowledged.max(position);
        }
        Ok(())
    }

    fn rewinds(&self) -> bool {
        self.kind == SourceKind::Log
    }
}

/// Appends to the world's output. It can take nothing back, so it would show if two deployments
/// both published a checkpoint.
struct TableSink {
    environment: Environment,
    /// The number of rows in all checkpoints so far.
    prepared_count: usize,
    /// The rows since the last checkpoint.
    buffered: Vec<OutputRow>,
}

/// The rows of one checkpoint.
#[derive(Default, Serialize, Deserialize)]
struct PendingRows {
    /// The number of rows that come before these in the output.
    offset: usize,
    rows: Vec<OutputRow>,
}

impl TableSink {
    fn new(environment: &Environment) -> Self {
        Self {
            environment: environment.clone(),
            prepared_count: 0,
            buffered: Vec::new(),
        }
    }
}

impl Sink for TableSink {
    type Record = Windowed<u64, u64>;
    type State = PendingRows;

    async fn open(&mut self, resume: Option<&PendingRows>, _: &SinkContext) -> Result {
        self.prepared_count = resume.map_or(0, |pending| pending.offset + pending.rows.len());
        Ok(())
    }

    async fn write(&mut self, windows: &mut Vec<Self::Record>) -> Result {
        for window in windows.drain(..) {
            self.buffered.push(OutputRow {
                window_start: window.start,
                key: window.key,
                sum: window.value,
            });
        }
        Ok(())
    }

    async fn prepare(&mut self, _: &mut SinkContext) -> Result<PendingRows> {
        let pending = PendingRows {
            offset: self.prepared_count,
            rows: std::mem::take(&mut self.buffered),
        };
        self.prepared_count += pending.rows.len();
        Ok(pending)
    }

    async fn commit(&mut self, pending: &PendingRows) -> Result {
        let rows = &pending.rows;
        if rows.is_empty() {
            return Ok(());
        }
        self.environment.before_action(Action::Commit).await;

        let node = self.environment.node;
        let start = pending.offset;
        let end = start + rows.len();
        let mut world = self.environment.world.lock();
        if world.output.len() == start {
            world.log(format_args!("n{node} commits rows {start} to {end}"));
            world.output.extend(rows);
        } else if world.output.get(start..end) == Some(rows) {
            world.log(format_args!("n{node} commits rows {start} to {end} again"));
        } else {
            let violation = format!(
                "n{node} committed {rows:?} at {start}, which does not fit {output:?}",
                output = world.output
            );
            world.violations.push(violation);
        }
        Ok(())
    }
}
