//! Sums, extremes and the top N, of windows and of keys, against plain models.

use std::{cmp::Reverse, collections::HashMap};

use fastrand::Rng;
use tejo::{prelude::*, testkit::TestKit};

use crate::{support::*, windows::Kind};

/// A sort key that many events share.
fn score(event: &Event) -> u32 {
    event.2 * 7 % 11
}

/// A sort key that no two events share.
fn unique_score(event: &Event) -> (u32, u32) {
    (score(event), event.2)
}

fn top_of(events: &[Event], n: usize) -> Vec<Event> {
    let mut ranked = events.to_vec();
    ranked.sort_by_key(|event| Reverse(unique_score(event)));
    ranked.truncate(n);
    ranked
}

fn any_kind(rng: &mut Rng) -> Kind {
    if rng.u8(..4) > 0 {
        return Kind::by_time(rng);
    }
    Kind::Count {
        size: rng.i64(1..9),
        slide: rng.i64(1..9),
    }
}

/// The key, start and end of a window.
type WindowId = (u8, i64, i64);

#[track_caller]
fn assert_windows<V: Ord + std::fmt::Debug>(
    results: Vec<Windowed<u8, V>>,
    model: &[(WindowId, Vec<Event>)],
    value_of: impl Fn(&[Event]) -> V,
    seed: u64,
) {
    let got = sorted(results.into_iter().map(|result| {
        let (start, end) = (result.start_time(), result.end_time());
        ((result.key, start.millis(), end.millis()), result.value)
    }));
    let want: Vec<_> = model
        .iter()
        .map(|(window, events)| (*window, value_of(events)))
        .collect();
    assert_same(&got, &want, seed);
}

#[test]
fn every_aggregation_of_every_window_agrees_with_the_model() {
    for_seeds(40, |seed, rng, pipeline| {
        let kind = any_kind(rng);
        let n = rng.usize(1..6);
        let input = events(rng, 30);
        let windows = pipeline
            .source("in", items(input.clone()))
            .event_time(|event| event.1, ms(30))
            .key_by(|event| event.0)
            .window(kind.window());
        let sum = windows.clone().sum("sum", score).collect("sums");
        let min = windows.clone().min("min", score).collect("minima");
        let max = windows.clone().max("max", score).collect("maxima");
        let min_by = windows.clone().min_by("min_by", unique_score);
        let min_by = min_by.collect("least");
        let max_by = windows.clone().max_by("max_by", unique_score);
        let max_by = max_by.collect("greatest");
        let top = windows.top_n("top", n, unique_score).collect("tops");
        pipeline.run().unwrap();

        let events_of = |numbers: Vec<u32>| numbers.iter().map(|n| input[*n as usize]).collect();
        let model: Vec<(WindowId, Vec<Event>)> = kind
            .model(&input)
            .into_iter()
            .map(|(window, numbers)| (window, events_of(numbers)))
            .collect();
        let scores = |events: &[Event]| sorted(events.iter().map(score));
        let least = |events: &[Event]| *top_of(events, usize::MAX).last().unwrap();
        assert_windows(sum.take(), &model, |all| scores(all).iter().sum(), seed);
        assert_windows(min.take(), &model, |all| scores(all)[0], seed);
        assert_windows(max.take(), &model, |all| scores(all)[all.len() - 1], seed);
        assert_windows(min_by.take(), &model, least, seed);
        assert_windows(max_by.take(), &model, |all| top_of(all, 1)[0], seed);
        assert_windows(top.take(), &model, |all| top_of(all, n), seed);
    });
}

#[test]
fn ties_are_ranked_alike_in_any_order_of_arrival() {
    for_seeds(15, |seed, rng, pipeline| {
        let kind = Kind::by_time(rng);
        let mut input = events(rng, 0);
        let mut rankings = |id: &str| {
            rng.shuffle(&mut input);
            let windows = pipeline
                .source(id, items(input.clone()))
                .event_time(|event| event.1, ms(1_000_000))
                .key_by(|event| event.0)
                .window(kind.window());
            let top = windows.clone().top_n(&format!("{id}_top"), 3, score);
            let max = windows.max_by(&format!("{id}_max"), score);
            let max = max.map(|window| window.map(|event| vec![event]));
            let top = top.collect(&format!("{id}_tops"));
            (top, max.collect(&format!("{id}_maxima")))
        };
        let (top, max) = rankings("one");
        let (other_top, other_max) = rankings("other");
        pipeline.run().unwrap();

        let top = top.sorted();
        assert_same(&other_top.sorted(), &top, seed);
        let firsts = top.into_iter().map(|window| window.map(|top| vec![top[0]]));
        let firsts: Vec<_> = firsts.collect();
        assert!(!firsts.is_empty());
        assert_same(&max.sorted(), &firsts, seed);
        assert_same(&other_max.sorted(), &firsts, seed);
    });
}

#[test]
fn nan_loses_to_every_number_in_both_directions() {
    let test = TestKit::default();
    let (input, numbers) = test.input::<f64>("in");
    let windows = numbers.window(Count::tumbling(4));
    let results = [
        (windows.clone().min("min", |n| *n), "1.0"),
        (windows.clone().max("max", |n| *n), "2.0"),
        (windows.clone().min_by("min_by", |n| *n), "1.0"),
        (windows.clone().max_by("max_by", |n| *n), "2.0"),
    ];
    let mut outputs = Vec::new();
    let mut expect = |texts: Stream<String>, want: &'static str| {
        let id = format!("out{number}", number = outputs.len());
        outputs.push((test.output(&id, texts), want));
    };
    for (stream, want) in results {
        expect(stream.map(|window| format!("{:?}", window.value)), want);
    }
    let as_text = |window: Windowed<(), Vec<f64>>| format!("{:?}", window.value);
    let top = windows.clone().top_n("top", 3, |n| *n);
    expect(top.map(as_text), "[2.0, 1.0, NaN]");
    let bottom = windows.top_n("bottom", 3, |n| Reverse(*n));
    expect(bottom.map(as_text), "[1.0, 2.0, NaN]");

    input.send_all([f64::NAN, 1.0, 2.0, f64::NAN]);
    for (output, want) in outputs {
        assert_eq!(output.take(), [want]);
    }
}

#[test]
fn a_rolling_top_n_emits_each_change_of_the_models() {
    for_seeds(20, |seed, rng, pipeline| {
        let n = rng.usize(1..6);
        let input = events(rng, 0);
        let out = pipeline
            .source("in", items(input.clone()))
            .key_by(|event| event.0)
            .top_n("top", n, unique_score)
            .collect("out");
        pipeline.run().unwrap();

        let mut seen = HashMap::<u8, Vec<Event>>::new();
        let mut want = Vec::new();
        for event in input {
            let own = seen.entry(event.0).or_default();
            own.push(event);
            let top = top_of(own, n);
            if top.contains(&event) {
                want.push((event.0, top));
            }
        }
        // The sort is stable, so each key's results stay in their order.
        let mut got = out.take();
        got.sort_by_key(|(key, _)| *key);
        want.sort_by_key(|(key, _)| *key);
        assert_same(&got, &want, seed);
    });
}

#[test]
fn a_windows_top_n_saves_only_n_records() {
    let scratch = Scratch::new();
    let test = TestKit::new(Pipeline::new("top").state_dir(scratch.path("state")));
    let (input, numbers) = test.input::<u32>("in");
    let top = numbers.window(Count::tumbling(1_000_000));
    let _out = test.output("out", top.top_n("top", 3, |n| *n));
    input.send_all(0..20_000);
    test.advance(ms(60_000));

    let actors = test.observe().actors;
    let top = actors.iter().find(|actor| actor.operator == "top").unwrap();
    assert_eq!(top.records_in, 20_000);
    assert!((1..200).contains(&top.state_bytes), "{top:?}");
}
