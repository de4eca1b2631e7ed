//! Who gets late records: allowed lateness, idleness that keeps time, and event time after `dedup`.

use std::collections::HashSet;

use fastrand::Rng;
use tejo::{
    EventTime,
    prelude::*,
    testkit::{TestInput, TestKit, TestOutput},
};

use crate::{
    support::*,
    windows::{Groups, Kind},
};

/// A window's key and bounds, and the numbers of its records.
type WindowResult = ((u8, i64, i64), Vec<u32>);

fn numbers(stream: Stream<Event>, id: &str, kind: Kind, lateness: i64) -> Stream<WindowResult> {
    let windows = stream.key_by(|event| event.0).window(kind.window());
    windows
        .allowed_lateness(ms(lateness))
        .process(id, |window| {
            let numbers = sorted(window.value.iter().map(|event| event.2));
            [((window.key, window.start, window.end), numbers)]
        })
}

/// Leaves out each result that a later one replaces.
fn last_results(results: Vec<WindowResult>, kind: Kind) -> Vec<WindowResult> {
    let mut latest = Groups::new();
    for ((key, start, end), numbers) in results {
        if let Kind::Session { .. } = kind {
            latest.retain(|old, _| old.0 != key || old.2 <= start || old.1 >= end);
        }
        latest.insert((key, start, end), numbers);
    }
    latest.into_iter().collect()
}

/// One stream that leads to a sink, a strict window and two lenient ones.
struct Mixed {
    input: Vec<Event>,
    max_delay: i64,
    kinds: [Kind; 3],
    latenesses: [i64; 3],
    /// Whether the stream divides after a stateless step, and not right at `event_time`.
    divides_later: bool,
}

impl Mixed {
    fn new(rng: &mut Rng) -> Self {
        Self {
            input: events(rng, 60),
            max_delay: rng.i64(0..10),
            kinds: std::array::from_fn(|_| Kind::by_time(rng)),
            latenesses: [0, rng.i64(1..20), rng.i64(15..45)],
            divides_later: rng.bool(),
        }
    }

    /// Returns the late records, those on time, and the results of each window.
    fn build(&self, source: Stream<Event>) -> ([Stream<Event>; 2], [Stream<WindowResult>; 3]) {
        let mut stream = source.event_time(|event| event.1, ms(self.max_delay));
        let late = stream.late_records();
        if self.divides_later {
            stream = stream.map(|event| event).parallelism(3);
        }
        let windows = std::array::from_fn(|index| {
            let id = format!("window-{index}");
            numbers(
                stream.clone(),
                &id,
                self.kinds[index],
                self.latenesses[index],
            )
        });
        ([late, stream], windows)
    }

    fn check(&self, [late, kept]: [Vec<Event>; 2], windows: [Vec<WindowResult>; 3], seed: u64) {
        let (wanted_kept, wanted_late) = on_time(&self.input, self.max_delay);
        assert_same(&late, &wanted_late, seed);
        assert_same(&kept, &wanted_kept, seed);

        for ((results, kind), lateness) in windows.into_iter().zip(self.kinds).zip(self.latenesses)
        {
            let (taken, _) = on_time(&self.input, self.max_delay + lateness);
            let results = match lateness {
                0 => sorted(results),
                _ => last_results(results, kind),
            };
            let wanted = Vec::from_iter(kind.model(&taken));
            assert_same(&results, &wanted, (seed, kind, lateness));
        }
    }
}

#[test]
fn each_window_takes_its_own_lateness_and_other_steps_take_none() {
    for_seeds(40, |seed, rng, pipeline| {
        let case = Mixed::new(rng);
        let (records, windows) = case.build(pipeline.source("in", items(case.input.clone())));
        let mut ids = (0..).map(|number| format!("out-{number}"));
        let records = records.map(|stream| stream.collect(&ids.next().unwrap()));
        let windows = windows.map(|stream| stream.collect(&ids.next().unwrap()));
        pipeline.run().unwrap();
        case.check(
            records.map(|out| out.take()),
            windows.map(|out| out.take()),
            seed,
        );
    });
}

#[test]
fn each_window_takes_the_same_records_through_stops_and_rescales() {
    for_seeds(10, |seed, rng, first| {
        let scratch = Scratch::new();
        let case = Mixed::new(rng);
        let mut all_records: [Vec<Event>; 2] = Default::default();
        let mut all_windows: [Vec<WindowResult>; 3] = Default::default();

        let mut pipeline = first;
        for (run, part) in case.input.chunks(50).enumerate() {
            let stored = pipeline.state_dir(scratch.path("state"));
            let test = TestKit::new(stored.checkpoint_interval(Duration::MAX));
            let (input, source) = test.input::<Event>("in");
            let (records, windows) = case.build(source);
            let mut ids = (0..).map(|number| format!("out-{number}"));
            let records = records.map(|stream| test.output(&ids.next().unwrap(), stream));
            let windows = windows.map(|stream| test.output(&ids.next().unwrap(), stream));
            for read in part.chunks(rng.usize(1..20)) {
                input.send_all(read.to_vec());
            }
            if run == 3 { test.finish() } else { test.stop() }.unwrap();

            for (all, out) in all_records.iter_mut().zip(records) {
                all.extend(out.take());
            }
            for (all, out) in all_windows.iter_mut().zip(windows) {
                all.extend(out.take());
            }
            pipeline = Pipeline::new("case").parallelism(rng.usize(1..=4));
        }
        case.check(all_records, all_windows, seed);
    });
}

type Counts = TestOutput<(i64, u64)>;

fn counts(test: &TestKit, stream: Stream<i64>, id: &str, lateness: i64) -> Counts {
    let windows = stream.window(Tumbling::of(ms(1000)));
    let counts = windows.allowed_lateness(ms(lateness)).count(id);
    test.output(
        &format!("{id}-out"),
        counts.map(|window| (window.start, window.value)),
    )
}

fn strict_and_lenient(test: &TestKit, lateness: i64) -> (TestInput<i64>, Counts, Counts) {
    let (input, stream) = test.input::<i64>("in");
    let stream = stream.event_time(|time| *time, ms(0));
    let strict = counts(test, stream.clone(), "strict", 0);
    (input, strict, counts(test, stream, "lenient", lateness))
}

#[test]
fn a_strict_window_does_not_wait_and_what_it_misses_is_a_dead_letter() {
    let test = TestKit::default();
    let (input, strict, lenient) = strict_and_lenient(&test, 5000);
    input.send_all([100, 1100]);
    assert_eq!(
        (strict.take(), lenient.take()),
        (vec![(0, 1)], vec![(0, 1)])
    );
    input.send(200);
    assert_eq!((strict.take(), lenient.take()), (vec![], vec![(0, 2)]));

    let summary = test.finish().unwrap();
    assert_eq!(summary.totals.late, 1);
    assert_says(
        &summary.dead_letters[0],
        &["in:3", "Only windows that allow lateness took it"],
    );
}

#[test]
fn a_timed_test_input_keeps_lateness_to_its_window_too() {
    let test = TestKit::default();
    let (input, stream) = test.timed_input::<i64>("in");
    let strict = counts(&test, stream.clone(), "strict", 0);
    let lenient = counts(&test, stream, "lenient", 500);
    input.send(100, 0);
    input.watermark(1000);
    input.send(500, 0);
    input.send(499, 0);
    assert_eq!(strict.take(), [(0, 1)]);
    assert_eq!(lenient.take(), [(0, 1), (0, 2)]);
    assert_eq!(test.finish().unwrap().totals.late, 2);
}

#[test]
fn lateness_that_a_later_run_adds_moves_no_other_window() {
    let scratch = Scratch::new();
    let start = || TestKit::new(Pipeline::new("case").state_dir(scratch.path("state")));
    let test = start();
    strict_and_lenient(&test, 0).0.send_all([100, 1100]);
    test.stop().unwrap();

    let test = start();
    let (input, strict, lenient) = strict_and_lenient(&test, 5000);
    // The first is in a window that has given its result and is gone.
    input.send_all([200, 1200, 1050]);
    assert_eq!(strict.take(), []);
    test.finish().unwrap();
    assert_eq!(
        (strict.take(), lenient.take()),
        (vec![(1000, 2)], vec![(1000, 3)])
    );
}

#[test]
fn a_step_with_state_takes_only_what_all_windows_after_it_allow() {
    for (other_lateness, wanted) in [(0, 1), (5000, 2)] {
        let test = TestKit::default();
        let (input, stream) = test.input::<i64>("in");
        let timed = stream.event_time(|time| *time, ms(0));
        let firsts = timed.key_by(|time| *time).dedup("seen").firsts();
        let other = counts(&test, firsts.clone(), "other", other_lateness);
        let lenient = counts(&test, firsts, "lenient", 5000);
        input.send_all([100, 1100]);
        input.send(200);
        assert_eq!(other.take().last(), Some(&(0, wanted)));
        assert_eq!(lenient.take().last(), Some(&(0, wanted)));
    }
}

#[test]
fn a_sixteenth_allowed_lateness_is_refused_until_two_are_the_same() {
    let run = |last| {
        let test = TestKit::default();
        let stream = test.source("in", items([0_i64]));
        let stream = stream.event_time(|time| *time, ms(0));
        for (number, lateness) in (1..=15).chain([last]).enumerate() {
            counts(&test, stream.clone(), &format!("w{number}"), lateness);
        }
        test.finish()
    };
    assert_says(
        run(16).unwrap_err(),
        &["16 different", "give some of them the same"],
    );
    assert_eq!(run(15).unwrap().totals.records_out, 16);
}

#[test]
fn with_idleness_that_keeps_time_no_pause_makes_a_record_late() {
    for_seeds(20, |seed, rng, pipeline| {
        let pipeline = pipeline
            .checkpoint_interval(Duration::MAX)
            .idle_timeout(ms(1000));
        let is_for_all = rng.bool();
        let test = TestKit::new(if is_for_all {
            pipeline.idle_keeps_time()
        } else {
            pipeline
        });
        let kind = Kind::by_time(rng);
        let input = events(rng, 20);
        let timed = |stream: Stream<Event>| {
            let rule = EventTime::new(|event: &Event| event.1, ms(10));
            stream.event_time_with(if is_for_all {
                rule
            } else {
                rule.idle_keeps_time()
            })
        };
        let (busy, first) = test.input::<Event>("busy");
        let (_silent, second) = test.input::<Event>("silent");
        let both = timed(first).union(timed(second));
        let out = test.output("out", numbers(both, "window", kind, 0));

        for part in input.chunks(50) {
            busy.send_all(part.to_vec());
            test.advance(ms(rng.i64(1200..3000)));
        }
        let (kept, late) = on_time(&input, 10);
        let watermark = kept.iter().map(|event| event.1).max().unwrap() - 10;
        let windows = kind.model(&kept).into_iter();
        let (closed, open): (Vec<_>, Vec<_>) =
            windows.partition(|((.., end), _)| *end <= watermark);
        assert_same(&sorted(out.take()), &closed, seed);
        assert_eq!(test.finish().unwrap().totals.late, late.len() as u64);
        assert_same(&sorted(out.take()), &open, seed);
    });
}

#[test]
fn keeping_time_is_refused_until_there_is_an_idle_timeout() {
    let scratch = Scratch::new();
    scratch.write("in.jsonl", "{\"sensor\":\"a\",\"time\":0,\"value\":1}\n");
    let command = "run solar --in in.jsonl --out out.jsonl --idle-keeps-time";
    assert_says(scratch.run(command, 2), &["set `--idle-timeout` too"]);
    scratch.run(&format!("{command} --idle-timeout 1s"), 0);
    assert_eq!(scratch.json("out.jsonl").len(), 1);

    let test = TestKit::default();
    let rule = EventTime::new(|time: &i64| *time, ms(0)).idle_keeps_time();
    test.source("in", items([0_i64]))
        .event_time_with(rule)
        .discard("out");
    assert_says(
        test.finish().unwrap_err(),
        &["source `in`", "`idle_timeout`"],
    );
}

#[test]
fn after_dedup_lateness_is_that_of_one_reader_of_the_first_records() {
    for_seeds(40, |seed, rng, pipeline| {
        // A copy has the number of an earlier record, and may have any time.
        let mut input = events(rng, 40);
        for _ in 0..60 {
            let original = rng.usize(..input.len());
            let (key, time, number) = input[original];
            let place = rng.usize(original + 1..=input.len());
            input.insert(place, (key, time + rng.i64(0..2) * 10_000, number));
        }
        let max_delay = rng.i64(0..30);
        let kind = Kind::by_time(rng);

        let mut stream = pipeline.source("in", items(input.clone()));
        if rng.bool() {
            stream = stream.map(|event| event).parallelism(rng.usize(1..=4));
        }
        let (mut firsts, copies) = stream.key_by(|event| event.2).dedup("seen").split();
        if rng.bool() {
            firsts = firsts.map(|event| event);
        }
        let timed = firsts.event_time(|event| event.1, ms(max_delay));
        let copies = copies.collect("copies");
        let late = timed.late_records().collect("late");
        let windows = numbers(timed.clone(), "window", kind, 0).collect("windows");
        let kept = timed.collect("kept");
        pipeline.run().unwrap();

        let mut seen = HashSet::new();
        input.retain(|event| seen.insert(event.2));
        let (wanted_kept, wanted_late) = on_time(&input, max_delay);
        assert_same(&kept.take(), &wanted_kept, seed);
        assert_same(&late.take(), &wanted_late, seed);
        assert_same(
            &windows.sorted(),
            &Vec::from_iter(kind.model(&wanted_kept)),
            seed,
        );
        assert_eq!(copies.take().len(), 60);
    });
}

#[test]
fn dedup_before_event_time_is_refused_until_its_parallelism_is_taken_away() {
    let run = |parallelism: Option<usize>| {
        let test = TestKit::new(Pipeline::new("case").parallelism(3));
        let keyed = test.source("in", items([5_i64, 9, 5])).key_by(|time| *time);
        let mut firsts = keyed.dedup("seen").firsts();
        if let Some(instances) = parallelism {
            firsts = firsts.parallelism(instances);
        }
        let out = test.output("out", firsts.event_time(|time| *time, ms(0)));
        test.finish()
            .map(|summary| (out.take(), summary.totals.late))
    };
    let refusal = run(Some(2)).unwrap_err();
    assert_says(
        refusal,
        &["lost at `seen`", "take away that step's parallelism"],
    );
    assert_eq!(run(None).unwrap(), (vec![5, 9], 0));
}
