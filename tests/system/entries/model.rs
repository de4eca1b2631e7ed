//! Random operations on two maps and a list, compared with plain collections.

use std::{
    collections::{BTreeMap, VecDeque},
    process::Command,
};

use fastrand::Rng;
use serde::{Deserialize, Serialize};
use tejo::{Restarts, prelude::*};

use super::start_fed;
use crate::{promises::*, support::*};

const TTL: i64 = 120;
const MAX_DELAY: i64 = 20;

const LASTING: MapState<i16, u32> = MapState::new("lasting");
const FLEETING: MapState<i16, u32> =
    MapState::new("fleeting").time_to_live(TimeDomain::Event, Duration::from_millis(TTL as u64));
const QUEUE: ListState<u32> =
    ListState::new("queue").time_to_live(TimeDomain::Event, Duration::from_millis(TTL as u64));

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Step {
    number: u32,
    key: u8,
    time: i64,
    /// Which of the two maps the action is on.
    is_fleeting: bool,
    action: Action,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Action {
    /// Inserts a range of keys.
    Insert(i16, i16),
    Update(i16),
    Get(i16),
    Remove(i16),
    Range(i16, i16),
    /// Removes the first entries while it iterates.
    RemoveFirst(usize),
    ClearMap,
    Push(u32),
    Pop(usize),
    At(usize),
    ClearList,
    Everything,
    /// Changes all three, and then panics.
    Panic,
}

fn random_steps(rng: &mut Rng, count: u32) -> Vec<Step> {
    let keys = rng.u8(1..=4);
    let mut clock = -100;
    let step = |number| {
        clock += if rng.u8(..60) == 0 {
            rng.i64(0..200)
        } else {
            rng.i64(0..3)
        };
        let entry = rng.i16(-60..60);
        let action = match rng.u8(..40) {
            0..8 => Action::Insert(entry, entry + rng.i16(1..25)),
            8..12 => Action::Update(entry),
            12..15 => Action::Get(entry),
            15..19 => Action::Remove(entry),
            19..22 => Action::Range(entry, entry + rng.i16(0..40)),
            22..25 => Action::RemoveFirst(rng.usize(..15)),
            25 => Action::ClearMap,
            26..32 => Action::Push(rng.u32(1..12)),
            32..35 => Action::Pop(rng.usize(..12)),
            35 => Action::At(rng.usize(..20)),
            36 => Action::ClearList,
            _ => Action::Everything,
        };
        Step {
            number,
            key: rng.u8(..keys),
            time: clock - rng.i64(0..=MAX_DELAY),
            is_fleeting: rng.bool(),
            action,
        }
    };
    (0..count).map(step).collect()
}

/// A step's number, and what it saw.
type Seen = (u32, String);

struct Apply;

impl Process<u8, Step> for Apply {
    type State = ();
    type Output = Seen;

    fn on_record(&self, step: Step, cx: &mut ProcessContext<'_, u8, (), Seen>) {
        let map = cx.map(if step.is_fleeting { FLEETING } else { LASTING });
        let list = cx.list(QUEUE);
        let mut pairs = Vec::new();
        let mut values = Vec::new();
        match step.action {
            Action::Insert(from, to) => (from..to).for_each(|key| map.insert(&key, &step.number)),
            Action::Update(key) => values.push(map.update(&key, |value| *value += 1)),
            Action::Get(key) => {
                values.extend(map.get(&key));
                assert_eq!(map.contains_key(&key), !values.is_empty());
            }
            Action::Remove(key) => values.extend(map.remove(&key)),
            Action::Range(from, to) => pairs.extend(map.range(from..to).chain(map.range(..=from))),
            Action::RemoveFirst(count) => {
                for (key, _) in map.iter().take(count) {
                    values.extend(map.remove(&key));
                }
            }
            Action::ClearMap => map.clear(),
            Action::Push(count) => (0..count).for_each(|item| list.push(&(step.number + item))),
            Action::Pop(count) => values.extend((0..count).filter_map(|_| list.pop_front())),
            Action::At(index) => values.extend(list.get(index)),
            Action::ClearList => list.clear(),
            Action::Everything => {
                pairs.extend(map.iter());
                values.extend(list.iter());
            }
            Action::Panic => {
                map.insert(&-99, &0);
                cx.map(LASTING).remove(&0);
                cx.map(FLEETING).clear();
                list.pop_front();
                list.push(&0);
                panic!("a step asked for it");
            }
        }
        let seen = (pairs, values, map.len(), list.len());
        cx.emit((step.number, format!("{seen:?}")));
    }
}

#[derive(Clone, Copy)]
struct Expiring {
    value: u32,
    expiry: i64,
}

/// One key's state in the model.
#[derive(Default)]
struct Plain {
    maps: [BTreeMap<i16, Expiring>; 2],
    list: VecDeque<Expiring>,
}

impl Plain {
    fn apply(&mut self, step: Step) -> Seen {
        for map in &mut self.maps {
            map.retain(|_, entry| entry.expiry > step.time);
        }
        self.list.retain(|item| item.expiry > step.time);

        let map = &mut self.maps[usize::from(step.is_fleeting)];
        let list = &mut self.list;
        let insert = |map: &mut BTreeMap<i16, Expiring>, key, value| {
            let expiry = if step.is_fleeting {
                step.time + TTL
            } else {
                i64::MAX
            };
            let expiry = map.get(&key).map_or(expiry, |old| old.expiry.max(expiry));
            map.insert(key, Expiring { value, expiry });
        };
        let pair = |(key, entry): (&i16, &Expiring)| (*key, entry.value);

        let mut pairs = Vec::new();
        let mut found: Vec<Expiring> = Vec::new();
        match step.action {
            Action::Insert(from, to) => (from..to).for_each(|key| insert(map, key, step.number)),
            Action::Update(key) => {
                let value = map.get(&key).map_or(0, |old| old.value);
                insert(map, key, value + 1);
                found.push(map[&key]);
            }
            Action::Get(key) => found.extend(map.get(&key)),
            Action::Remove(key) => found.extend(map.remove(&key)),
            Action::Range(from, to) => {
                pairs.extend(map.range(from..to).chain(map.range(..=from)).map(pair))
            }
            Action::RemoveFirst(count) => {
                found.extend((0..count).filter_map(|_| Some(map.pop_first()?.1)))
            }
            Action::ClearMap => map.clear(),
            Action::Push(count) => {
                let expiry = step.time + TTL;
                let expiry = list.back().map_or(expiry, |last| last.expiry.max(expiry));
                let values = step.number..step.number + count;
                list.extend(values.map(|value| Expiring { value, expiry }));
            }
            Action::Pop(count) => found.extend((0..count).filter_map(|_| list.pop_front())),
            Action::At(index) => found.extend(list.get(index)),
            Action::ClearList => list.clear(),
            Action::Everything => {
                pairs.extend(map.iter().map(pair));
                found.extend(list.iter());
            }
            Action::Panic => unreachable!("it is as if the step had never come"),
        }
        let values: Vec<_> = found.iter().map(|entry| entry.value).collect();
        let seen = (pairs, values, map.len(), list.len());
        (step.number, format!("{seen:?}"))
    }
}

fn model(steps: &[Step], is_in_time_order: bool) -> Vec<Seen> {
    let mut steps = steps.to_vec();
    steps.retain(|step| step.action != Action::Panic);
    if is_in_time_order {
        steps.sort_by_key(|step| step.time);
    }
    let mut keys = BTreeMap::<u8, Plain>::new();
    let apply = |step: Step| keys.entry(step.key).or_default().apply(step);
    sorted(steps.into_iter().map(apply))
}

fn apply_all(steps: Stream<Step>, is_in_time_order: bool) -> tejo::Collected<Seen> {
    let keyed = steps
        .event_time(|step| step.time, ms(MAX_DELAY))
        .key_by(|step| step.key)
        .with_map(LASTING)
        .with_map(FLEETING)
        .with_list(QUEUE);
    let seen = match is_in_time_order {
        true => keyed.process_in_time_order("apply", Apply),
        false => keyed.process("apply", Apply),
    };
    seen.collect("out")
}

/// Goes on through `steps`, and stops at a checkpoint.
fn run_part(pipeline: Pipeline, steps: &[Step], is_in_time_order: bool) -> Vec<Seen> {
    let mut out = None;
    let handle = start_fed(pipeline, steps, |steps| {
        out = Some(apply_all(steps, is_in_time_order))
    });
    handle.stop();
    handle.wait().unwrap();
    out.unwrap().take()
}

/// Goes on through `steps`, and ends the input. Both sources have a number as their position.
fn run_rest(pipeline: Pipeline, steps: &[Step], is_in_time_order: bool) -> Vec<Seen> {
    let out = apply_all(
        pipeline.source("in", items(steps.to_vec())),
        is_in_time_order,
    );
    pipeline.run().unwrap();
    out.take()
}

fn random_pipeline(rng: &mut Rng, scratch: &Scratch) -> Pipeline {
    let pipeline = Pipeline::new("model")
        .state_dir(scratch.path("state"))
        .parallelism(rng.usize(1..=4))
        .batch_size([3, 17, 2048][rng.usize(..3)])
        .checkpoint_interval(ms(5))
        .restarts(Restarts::at_most(100, ms(60_000)));
    match rng.u8(..4) {
        0 => pipeline,
        1 => pipeline.state_on_disk(),
        // So little memory sends all entries to disk after each batch.
        2 => pipeline.state_on_disk().state_memory(Size(1)),
        _ => pipeline.state_on_disk().state_memory(Size(200_000)),
    }
}

fn check_seed(seed: u64, panics: usize) {
    let rng = &mut Rng::with_seed(seed);
    let is_in_time_order = seed % 2 == 1;
    let mut steps = random_steps(rng, 600);
    for _ in 0..panics {
        steps[rng.usize(..600)].action = Action::Panic;
    }

    let scratch = Scratch::new();
    let mut seen = Vec::new();
    for end in sorted((0..4).map(|_| rng.usize(1..600))) {
        let pipeline = random_pipeline(rng, &scratch);
        seen.extend(run_part(pipeline, &steps[..end], is_in_time_order));
    }
    seen.extend(run_rest(
        random_pipeline(rng, &scratch),
        &steps,
        is_in_time_order,
    ));
    seen.sort();
    if panics > 0 {
        // A run that is stopped before it has rolled back leaves results that the next one repeats.
        seen.dedup();
    }
    assert_same(&seen, &model(&steps, is_in_time_order), seed);
}

#[test]
fn maps_and_lists_match_a_model_through_restarts_rescaling_and_moves_to_and_from_disk() {
    for seed in 0..16 {
        check_seed(seed, 0);
    }
}

#[test]
fn a_record_that_panics_leaves_maps_and_lists_as_if_it_had_never_come() {
    for seed in 100..106 {
        check_seed(seed, 3);
    }
}

/// As in `stored.rs`, `TEJO_RECORD=1` makes the archive only if it is missing.
#[test]
fn stored_entries_resume_from_memory_and_from_disk() {
    let archive = promises().join("stored/2/entries.tar.gz");
    let tar = |scratch: &Scratch, mode: &str, rest: &[&str]| {
        let mut tar = Command::new("tar");
        tar.arg(mode).arg(&archive).args(rest);
        assert!(tar.current_dir(scratch.root()).status().unwrap().success());
    };
    let pipeline = |scratch: &Scratch, place: &str, parallelism| {
        let pipeline = Pipeline::new("model")
            .state_dir(scratch.path(place))
            .parallelism(parallelism);
        if place == "on-disk" {
            pipeline.state_on_disk()
        } else {
            pipeline
        }
    };
    const PLACES: [&str; 2] = ["in-memory", "on-disk"];
    const STORED_STEPS: usize = 150;

    if is_recording() && !archive.exists() {
        let scratch = Scratch::new();
        let steps = random_steps(&mut Rng::with_seed(7), 300);
        scratch.write("steps.json", serde_json::to_string(&steps).unwrap());
        for place in PLACES {
            for end in [STORED_STEPS - 20, STORED_STEPS] {
                run_part(pipeline(&scratch, place, 2), &steps[..end], false);
            }
        }
        tar(
            &scratch,
            "-czf",
            &["--owner=0", "--group=0", "--numeric-owner", "."],
        );
    }

    let scratch = Scratch::new();
    tar(&scratch, "-xzf", &[]);
    let steps: Vec<Step> = serde_json::from_str(&scratch.text("steps.json")).unwrap();
    for place in PLACES {
        let seen = sorted(run_rest(pipeline(&scratch, place, 3), &steps, false));
        assert_same(&seen, &model(&steps, false)[STORED_STEPS..], place);
    }
}
