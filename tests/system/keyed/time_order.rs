//! `process_in_time_order` against a plain model that sorts each key's records and goes through
//! them one by one.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde::{Deserialize, Serialize};
use tejo::{prelude::*, testkit::TestKit};

use crate::support::*;

const DELAY: i64 = 12;
const LIFETIME: i64 = 40;

#[derive(Default, Serialize, Deserialize)]
struct KeyTotals {
    calls: u32,
    timeout: Option<i64>,
}

/// A key, the time that the handler was told, a record's number or else the timer's time, and the
/// key's calls so far.
type Call = (u8, i64, Result<u32, i64>, u32);

/// The timers to cancel and to set. A record moves its key's timeout, and some set timers for now
/// or for the past.
fn after_record(totals: &mut KeyTotals, (_, time, number): Event) -> (Option<i64>, Vec<i64>) {
    totals.calls += 1;
    let extra = [(7, time - 5), (11, time), (13, time + 1)]
        .into_iter()
        .filter(|(every, _)| number % every == 0);
    (
        totals.timeout.replace(time + 6),
        extra.map(|(_, at)| at).chain([time + 6]).collect(),
    )
}

/// A timeout sets a second timer, and those of key 0 repeat for ever.
fn after_timer(totals: &mut KeyTotals, key: u8, time: i64) -> Option<i64> {
    totals.calls += 1;
    let is_timeout = totals.timeout.take_if(|timeout| *timeout == time).is_some();
    (is_timeout || (key == 0 && time % 3 == 0)).then_some(time + 9)
}

struct Script;

impl Process<u8, Event> for Script {
    type State = KeyTotals;
    type Output = Call;

    fn on_record(&self, event: Event, cx: &mut ProcessContext<'_, u8, KeyTotals, Call>) {
        let (cancelled, timers) = after_record(cx.state(), event);
        if let Some(time) = cancelled {
            cx.cancel_timer(TimeDomain::Event, time.into());
        }
        for time in timers {
            cx.set_timer(TimeDomain::Event, time.into());
        }
        let calls = cx.state().calls;
        cx.emit((event.0, cx.time().millis(), Ok(event.2), calls));
    }

    fn on_timer(
        &self,
        _: TimeDomain,
        time: Timestamp,
        cx: &mut ProcessContext<'_, u8, KeyTotals, Call>,
    ) {
        let key = *cx.key();
        if let Some(next) = after_timer(cx.state(), key, time.millis()) {
            cx.set_timer(TimeDomain::Event, next.into());
        }
        let calls = cx.state().calls;
        cx.emit((key, cx.time().millis(), Err(time.millis()), calls));
    }

    fn time_to_live(&self) -> Option<TimeToLive> {
        Some(TimeToLive(TimeDomain::Event, ms(LIFETIME)))
    }
}

fn model_of_key(key: u8, mut records: VecDeque<Event>, last_watermark: i64) -> Vec<Call> {
    let mut calls = Vec::new();
    let mut totals = KeyTotals::default();
    let mut timers = BTreeSet::new();
    let mut expires = None;
    let mut now = i64::MIN;
    let mut has_ended = false;
    loop {
        let next_record = records.front().map_or(i64::MAX, |record| record.1);
        if let Some(time) = timers.first().copied().filter(|time| *time <= next_record) {
            timers.remove(&time);
            now = now.max(time);
            has_ended |= time > last_watermark;
            if expires.take_if(|expires| *expires < time).is_some() {
                totals = KeyTotals::default();
            }
            let may_set = !has_ended || !records.is_empty();
            timers.extend(after_timer(&mut totals, key, time).filter(|_| may_set));
            calls.push((key, now, Err(time), totals.calls));
        } else if let Some(record) = records.pop_front() {
            now = record.1;
            has_ended |= now >= last_watermark;
            if expires
                .replace(now + LIFETIME)
                .is_some_and(|expires| expires <= now)
            {
                totals = KeyTotals::default();
            }
            let (cancelled, set) = after_record(&mut totals, record);
            timers.retain(|time| Some(*time) != cancelled);
            timers.extend(set);
            calls.push((key, now, Ok(record.2), totals.calls));
        } else {
            return calls;
        }
    }
}

fn model(events: &[Event]) -> Vec<Call> {
    let (mut events, _) = on_time(events, DELAY);
    events.sort_by_key(|event| event.1);
    let last_watermark = events.last().unwrap().1 - DELAY;
    let mut by_key = BTreeMap::<_, VecDeque<_>>::new();
    for event in events {
        by_key.entry(event.0).or_default().push_back(event);
    }
    by_key
        .into_iter()
        .flat_map(|(key, records)| model_of_key(key, records, last_watermark))
        .collect()
}

fn scripted(events: Stream<Event>) -> Stream<Call> {
    let keyed = events
        .event_time(|event| event.1, ms(DELAY))
        .key_by(|event| event.0);
    if std::env::var_os("BEFORE").is_some() {
        return keyed.process("script", Script);
    }
    keyed.process_in_time_order("script", Script)
}

/// Each key's calls stay in their order.
fn by_key(mut calls: Vec<Call>) -> Vec<Call> {
    calls.sort_by_key(|call| call.0);
    calls
}

#[test]
fn records_and_timers_match_the_model_at_any_speed_batch_size_and_parallelism() {
    for_seeds(60, |seed, rng, pipeline| {
        let events = events(rng, 15);
        let pipeline = if seed % 6 == 0 {
            pipeline.rate(5000.0)
        } else {
            pipeline
        };
        let calls = scripted(pipeline.source("in", items(events.clone()))).collect("out");
        pipeline.run().unwrap();
        assert_same(&by_key(calls.take()), &model(&events), seed);
    });
}

#[test]
fn waiting_records_and_timers_survive_restarts_rescaling_and_moves_to_disk() {
    for_seeds(12, |seed, rng, _| {
        let scratch = Scratch::new();
        let events = events(rng, 15);
        let mut calls = Vec::new();
        for (run, part) in events.chunks(40).enumerate() {
            let pipeline = Pipeline::new("case")
                .parallelism(rng.usize(1..=5))
                .state_dir(scratch.path("state"));
            let test = TestKit::new(if rng.bool() {
                pipeline.state_on_disk().state_memory(Size(1))
            } else {
                pipeline
            });
            let (input, stream) = test.input::<Event>("in");
            let out = test.output("out", scripted(stream));
            for batch in part.chunks(rng.usize(1..=40)) {
                input.send_all(batch.to_vec());
            }
            if (run + 1) * 40 < events.len() {
                test.stop()
            } else {
                test.finish()
            }
            .unwrap();
            calls.extend(out.take());
        }
        assert_same(&by_key(calls), &model(&events), seed);
    });
}

/// Tells of each record with all that its key has had so far. It panics at a record with the number
/// 13.
struct Trail;

impl Trail {
    fn add(event: Event, cx: &mut ProcessContext<'_, u8, Vec<u32>, (u8, Vec<u32>)>) {
        cx.state().push(event.2);
        let trail = cx.state().clone();
        cx.emit((event.0, trail));
    }
}

impl CoProcess<u8, Event, Event> for Trail {
    type State = Vec<u32>;
    type Output = (u8, Vec<u32>);

    fn on_left(&self, event: Event, cx: &mut ProcessContext<'_, u8, Vec<u32>, Self::Output>) {
        Self::add(event, cx);
    }

    fn on_right(&self, event: Event, cx: &mut ProcessContext<'_, u8, Vec<u32>, Self::Output>) {
        Self::add(event, cx);
        assert!(event.2 != 13, "an unlucky number");
    }
}

fn trails(pipeline: Pipeline, sides: [Vec<Event>; 2]) -> (Vec<(u8, Vec<u32>)>, tejo::Summary) {
    let side = |id, events: &Vec<Event>| {
        pipeline
            .source(id, items(events.clone()))
            .event_time(|event| event.1, ms(DELAY))
            .key_by(|event| event.0)
    };
    let both = side("left", &sides[0]).connect(side("right", &sides[1]));
    let out = both.co_process_in_time_order("trail", Trail).collect("out");
    let summary = pipeline.run().unwrap();
    (out.sorted(), summary)
}

#[test]
fn ties_between_two_sources_are_broken_alike_in_every_run() {
    let side =
        |first: u32| Vec::from_iter((0..60).map(|n| ((n % 2) as u8, i64::from(n / 6), first + n)));
    let (expected, _) = trails(Pipeline::new("case").parallelism(1), [side(100), side(200)]);
    let whole = &expected.last().unwrap().1;
    assert!(whole.len() == 60 && whole.is_sorted_by_key(|number| number % 100 / 6));
    assert!(whole.iter().filter(|number| **number < 200).is_sorted());
    for_seeds(20, |seed, _, pipeline| {
        assert_same(&trails(pipeline, [side(100), side(200)]).0, &expected, seed)
    });
}

#[test]
fn a_record_that_panics_after_its_wait_is_a_dead_letter_and_leaves_no_trace() {
    let scratch = Scratch::new();
    let right = vec![(0, 1, 12), (0, 2, 13), (0, 3, 14), (0, 500, 15)];
    let (out, summary) = trails(
        Pipeline::new("case").state_dir(scratch.path("state")),
        [Vec::new(), right],
    );
    assert_eq!(
        out,
        [(0, vec![12]), (0, vec![12, 14]), (0, vec![12, 14, 15])]
    );
    assert_eq!(summary.dead_letters.len(), 1);
    assert_says(&summary.dead_letters[0], &["an unlucky number", "`trail`"]);
}
