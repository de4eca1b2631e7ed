//! The simulated pipeline: a queue and a log meet in a window, and the counts are committed in two
//! phases.

use std::collections::BTreeMap;

use bytes::Bytes;
use fastrand::Rng;
use tejo::{Outbox, Result, Sink, SinkContext, Source, SourceStatus, prelude::*};
use tejo_core::engine::GraphBuilder;

use super::world::{Access, Step, World, ms};

pub(super) const NAME: &str = "job";

/// Each source has this many numbers, and the next comes after this many milliseconds.
const COUNT: u64 = 40;
const PACE: u64 = 350;
const WINDOW: u64 = 2000;

/// A window's start, a key, and the sum of their numbers.
pub(super) type Row = (i64, u64, u64);

#[derive(Clone, Copy, Debug)]
pub(super) struct Job {
    parallelism: usize,
    /// A number on which a step panics.
    poison: Option<u64>,
    /// Whether there is enough state for nodes to put theirs in the store themselves.
    has_ballast: bool,
}

/// Every thirteenth is late.
fn time_of(number: u64) -> i64 {
    (number % COUNT * PACE) as i64 - if is_late(number) { 3000 } else { 0 }
}

fn is_late(number: u64) -> bool {
    number % COUNT % 13 == 12
}

impl Job {
    pub(super) fn new(rng: &mut Rng) -> Self {
        let poison = (rng.u8(..8) == 0)
            .then(|| rng.u64(..2 * COUNT))
            .filter(|number| !is_late(*number));
        Self {
            parallelism: rng.usize(2..=3),
            poison,
            has_ballast: rng.u8(..25) == 0,
        }
    }

    pub(super) fn pipeline(self, access: &Access) -> Pipeline {
        let pipeline = Pipeline::new(NAME).parallelism(self.parallelism);
        GraphBuilder::of(&pipeline).set_clustered();
        let source = |id, is_queue| {
            pipeline.source(
                id,
                Numbers {
                    access: access.clone(),
                    is_queue,
                    next: 0,
                },
            )
        };
        let mut numbers = source("queue", true)
            .union(source("log", false))
            .event_time(|number| time_of(*number), ms(100));
        if let Some(poison) = self.poison {
            numbers = numbers.map(move |number| {
                if number == poison {
                    panic!("poison")
                } else {
                    number
                }
            });
        }
        if self.has_ballast {
            let keyed = numbers
                .clone()
                .filter(|number| number % 8 == 0)
                .key_by(|_| ());
            keyed
                .fold("ballast", Bytes::new(), |state, number| {
                    *state = vec![number as u8; 270_000].into()
                })
                .map(drop)
                .discard("none");
        }
        let windows = numbers
            .key_by(|number| number % 5)
            .window(Tumbling::of(ms(WINDOW)))
            .reduce("sum", |sum, number| sum + number);
        windows.sink(
            "out",
            Table {
                access: access.clone(),
                count: 0,
                held: Vec::new(),
            },
        );
        pipeline
    }

    pub(super) fn check(self, world: &World) {
        assert_eq!(world.violations, [""; 0]);
        let (dead, good): (Vec<_>, Vec<_>) =
            (0..2 * COUNT).partition(|number| is_late(*number) || self.poison == Some(*number));
        let mut sums = BTreeMap::new();
        for number in good {
            *sums
                .entry((time_of(number) / WINDOW as i64 * WINDOW as i64, number % 5))
                .or_default() += number;
        }
        let mut output = world.output.clone();
        output.sort_unstable();
        assert_eq!(
            output,
            sums.into_iter()
                .map(|((start, key), sum)| (start, key, sum))
                .collect::<Vec<_>>()
        );
        if let Some(letters) = &world.letters {
            let mut letters: Vec<_> = letters
                .iter()
                .filter_map(|record| record.as_u64())
                .collect();
            letters.sort_unstable();
            assert_eq!(letters, dead);
        }
    }
}

/// A log can be read again. A queue gives what is not acknowledged to whoever asks, and loses the
/// rest.
struct Numbers {
    access: Access,
    is_queue: bool,
    next: u64,
}

impl Source for Numbers {
    type Record = u64;
    type Position = u64;

    async fn open(&mut self, resume: Option<u64>) -> Result {
        self.next = resume.filter(|_| !self.is_queue).unwrap_or(0);
        Ok(())
    }

    async fn read(&mut self, out: &mut Outbox<u64>) -> Result<SourceStatus> {
        let began = self.access.world.lock().began;
        tokio::time::sleep_until(began + ms(self.next * PACE)).await;
        if self.is_queue {
            self.next = self.next.max(self.access.world.lock().acknowledged);
        }
        for number in (self.next..COUNT)
            .take_while(|number| ms(number * PACE) <= began.elapsed())
            .take(3)
        {
            self.next = number + 1;
            if !self.is_queue || out.is_new(&[&number.to_be_bytes()]) {
                out.push(number + if self.is_queue { 0 } else { COUNT });
            }
        }
        Ok(if self.next < COUNT {
            SourceStatus::More
        } else {
            SourceStatus::End
        })
    }

    fn position(&self) -> u64 {
        self.next
    }

    async fn commit(&mut self, position: u64) -> Result {
        if self.is_queue {
            self.access.approach(Step::Acknowledge).await;
            let world = &mut *self.access.world.lock();
            world.acknowledged = world.acknowledged.max(position);
        }
        Ok(())
    }

    fn rewinds(&self) -> bool {
        !self.is_queue
    }
}

/// It takes nothing back, so two deployments that both published a checkpoint would show.
struct Table {
    access: Access,
    count: usize,
    held: Vec<Row>,
}

impl Sink for Table {
    type Record = Windowed<u64, u64>;
    /// How many rows come before, and the rows.
    type State = (usize, Vec<Row>);

    async fn open(&mut self, resume: Option<&Self::State>, _: &SinkContext) -> Result {
        self.count = resume.map_or(0, |(before, rows)| before + rows.len());
        Ok(())
    }

    async fn write(&mut self, windows: &mut Vec<Self::Record>) -> Result {
        self.held.extend(
            windows
                .drain(..)
                .map(|window| (window.start, window.key, window.value)),
        );
        Ok(())
    }

    async fn prepare(&mut self, _: &mut SinkContext) -> Result<Self::State> {
        self.count += self.held.len();
        Ok((self.count - self.held.len(), std::mem::take(&mut self.held)))
    }

    async fn commit(&mut self, (before, rows): &Self::State) -> Result {
        if rows.is_empty() {
            return Ok(());
        }
        self.access.approach(Step::Commit).await;
        let world = &mut *self.access.world.lock();
        let node = self.access.node;
        let end = before + rows.len();
        if world.output.len() == *before {
            world.note(format_args!("n{node} commits rows {before} to {end}"));
            world.output.extend(rows);
        } else if world.output.get(*before..end) == Some(rows) {
            world.note(format_args!("n{node} commits rows {before} to {end} again"));
        } else {
            world.violations.push(format!(
                "n{node} committed {rows:?} at {before}, which does not fit {:?}",
                world.output
            ));
        }
        Ok(())
    }
}
