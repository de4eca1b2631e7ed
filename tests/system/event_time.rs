//! Lateness, watermarks, idleness and pacing.

use tejo::{prelude::*, testkit::TestKit};

use crate::support::*;

#[test]
fn lateness_is_that_of_one_reader_going_through_the_partition() {
    for_seeds(40, |seed, rng, pipeline| {
        let input = events(rng, 40);
        let max_delay = rng.i64(0..30);
        // Copies make one turn into several batches.
        let stream = pipeline
            .source("in", items(input.clone()))
            .flat_map(|event| [event, event])
            .parallelism(rng.usize(1..=4));
        let stream = stream.event_time(|event| event.1, ms(max_delay));
        let late = stream.late_records().collect("late");
        let kept = stream.collect("kept");
        let summary = pipeline.run().unwrap();

        let (want_kept, want_late) = on_time(
            &input
                .iter()
                .flat_map(|event| [*event, *event])
                .collect::<Vec<_>>(),
            max_delay,
        );
        assert_same(&kept.take(), &want_kept, seed);
        assert_same(&late.take(), &want_late, seed);
        assert_eq!(
            (summary.totals.late, summary.dead_letters.len()),
            (want_late.len() as u64, 0)
        );
    });
}

fn seconds(stream: Stream<i64>) -> Stream<(i64, u64)> {
    stream
        .window(Tumbling::of(ms(1000)))
        .count("count")
        .map(|window| (window.start, window.value))
}

#[test]
fn each_partition_is_judged_alone_and_the_slowest_sets_the_watermark() {
    let test = TestKit::new(Pipeline::new("partitions").parallelism(2));
    let (input, stream) = test.input::<i64>("in");
    let out = test.output("out", seconds(stream.event_time(|time| *time, ms(0))));
    input.send_to("slow", [100]);
    input.send_to("fast", [5000]);
    input.send_to("slow", [200]);
    assert_eq!(out.take(), []);
    input.send_to("slow", [1000, 999]);
    assert_eq!(out.take(), [(0, 2)]);
    let letters = test.finish().unwrap().dead_letters;
    assert_eq!(
        letters
            .iter()
            .map(|letter| letter.position.clone().unwrap().to_string())
            .collect::<Vec<_>>(),
        ["slow:4"]
    );
}

#[test]
fn impossible_times_are_dead_letters_and_do_not_move_the_watermark() {
    let pipeline = Pipeline::new("future").max_future(ms(3_600_000));
    let now = Timestamp::now().millis();
    let times = [now, now + 7_200_000, i64::MAX, i64::MIN, now + 60_000];
    let out = pipeline
        .source("in", items(times))
        .event_time(|time| *time, ms(0))
        .collect("out");
    let summary = pipeline.run().unwrap();
    assert_eq!(
        (out.take(), summary.totals.dead, summary.totals.late),
        (vec![now, now + 60_000], 3, 0)
    );
    assert_says(
        &summary.dead_letters[0],
        &["in:2", "more than 1h in the future"],
    );
}

#[test]
fn an_idle_source_stops_holding_the_watermark_and_the_clock_closes_the_last_window() {
    let test = TestKit::new(Pipeline::new("idle").parallelism(2).idle_timeout(ms(5000)));
    let (busy, a) = test.input::<i64>("busy");
    let (quiet, b) = test.input::<i64>("quiet");
    let counts = a
        .union(b)
        .event_time(|time| *time, ms(0))
        .window(Tumbling::of(ms(60_000)))
        .count("count");
    let out = test.output("out", counts.map(|window| (window.start, window.value)));
    quiet.send(1);
    busy.send(2);
    test.advance(ms(4000));
    busy.send(60_000);
    assert_eq!(out.take(), []);
    test.advance(ms(1200));
    assert_eq!(out.take(), [(0, 2)]);

    test.advance(ms(58_000));
    assert_eq!(out.take(), []);
    test.advance(ms(1000));
    assert_eq!(out.take(), [(60_000, 1)]);
    quiet.send(70_000);
    assert_says(
        &test.finish().unwrap().dead_letters[0],
        &["quiet:2", "idle"],
    );
}

#[test]
fn waiting_for_credit_is_not_idleness() {
    let test = TestKit::new(
        Pipeline::new("held")
            .parallelism(1)
            .batch_size(1)
            .idle_timeout(ms(100)),
    );
    let gate = std::sync::Arc::new(tokio::sync::Semaphore::new(0));
    let (input, stream) = test.input::<i64>("in");
    stream
        .event_time(|time| *time, ms(0))
        .sink("out", crate::flow::Gated(gate.clone(), Default::default()));
    input.send_all(0..50);
    input.send_all(50..100);
    test.advance(ms(60_000));
    gate.add_permits(1000);
    let totals = test.finish().unwrap().totals;
    assert_eq!((totals.records_out, totals.late), (100, 0));
}

#[test]
fn a_source_that_runs_ahead_is_paused_until_the_other_catches_up() {
    let test = TestKit::new(Pipeline::new("paced").parallelism(2));
    let backlog = test.source(
        "backlog",
        items((0..20_000).map(|time| (time, "x".repeat(1000)))),
    );
    let (input, live) = test.input::<i64>("live");
    let windows = backlog
        .event_time(|record| record.0, ms(0))
        .window(Tumbling::of(ms(1)));
    let out = test.output(
        "out",
        windows.join("join", live.event_time(|time| *time, ms(0)), |left, _| {
            left.0
        }),
    );
    let read = || {
        test.observe()
            .actors
            .iter()
            .find(|actor| actor.operator == "backlog")
            .unwrap()
            .records_out
    };
    assert!((500..6000).contains(&read()), "{}", read());
    input.send(10_000);
    assert!((10_500..16_000).contains(&read()), "{}", read());
    assert_eq!(test.finish().unwrap().totals.records_in, 20_001);
    assert_eq!(out.take(), [10_000]);
}
