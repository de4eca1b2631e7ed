//! Order, backpressure and counters.

use std::sync::Arc;

use tejo::{
    Result, Sink,
    observe::{MetricValue, State},
    prelude::*,
    testkit::TestKit,
};
use tokio::sync::Semaphore;

use crate::support::*;

#[test]
fn stateless_steps_and_keys_keep_the_order_of_the_source() {
    for_seeds(30, |seed, rng, pipeline| {
        let expand = |n: u32| (0..n % 4).map(move |copy| (n, copy));
        let stream = pipeline
            .source("in", items(0..600_u32))
            .filter(|n| n % 7 > 0)
            .flat_map(expand);
        let stream = stream
            .map(|pair| pair)
            .parallelism(rng.usize(1..=4))
            .inspect(|_| {});
        let all = stream.clone().collect("all");
        let by_key = stream
            .key_by(|(n, _)| n % 5)
            .fold("order", Vec::new(), |seen, pair| *seen = vec![pair])
            .collect("keyed");
        pipeline.run().unwrap();

        let expected: Vec<_> = (0..600).filter(|n| n % 7 > 0).flat_map(expand).collect();
        assert_same(&all.take(), &expected, seed);
        let mut got: Vec<_> = by_key.take().into_iter().map(|(_, seen)| seen[0]).collect();
        let mut expected = expected;
        for pairs in [&mut got, &mut expected] {
            pairs.sort_by_key(|(n, _)| n % 5);
        }
        assert_same(&got, &expected, seed);
    });
}

/// Takes a batch for each permit.
pub struct Gated<T>(pub Arc<Semaphore>, pub std::marker::PhantomData<fn(T)>);

impl<T: tejo::Data> Sink for Gated<T> {
    type Record = T;
    type State = ();

    async fn write(&mut self, _: &mut Vec<T>) -> Result {
        self.0.acquire().await.unwrap().forget();
        Ok(())
    }
}

#[test]
fn a_stalled_sink_holds_back_a_flood_in_records_and_in_bytes() {
    // A batch for each credit, one that waits for a credit, and the one that the sink is writing.
    for (bytes, count, most) in [(0, 300_000, 6 * 2048), (100_000, 1000, 40)] {
        let test = TestKit::default();
        let gate = Arc::new(Semaphore::new(0));
        let made = test.counter("made");
        let counter = made.clone();
        let flood = move |count| {
            let counter = counter.clone();
            (0..count)
                .inspect(move |_| counter.add(1))
                .map(move |_| "x".repeat(bytes))
        };
        test.source("in", items([count]))
            .flat_map(flood)
            .sink("out", Gated(gate.clone(), Default::default()));
        test.advance(Duration::from_secs(60));
        assert!((1..=most).contains(&made.get()), "{} were made", made.get());

        let seen = test.observe();
        let channel = seen
            .channels
            .iter()
            .find(|channel| channel.to == "out/0")
            .unwrap();
        assert_eq!(channel.depth, channel.credits);
        assert_eq!(
            seen.actors
                .iter()
                .find(|actor| actor.id == "out/0")
                .unwrap()
                .queue_depth,
            channel.credits
        );
        gate.add_permits(usize::MAX >> 4);
        let summary = test.finish().unwrap();
        assert_eq!(summary.totals.records_out, count);
        assert!(
            summary
                .actors
                .iter()
                .all(|actor| actor.operator != "flat_map" || actor.blocked > Duration::ZERO)
        );
    }
}

#[test]
fn a_lone_record_crosses_many_operators_with_no_time_passing() {
    let test = TestKit::new(Pipeline::new("trickle").parallelism(3));
    let (input, mut stream) = test.input::<u32>("in");
    for step in 0..5 {
        stream = stream
            .map(|n| n + 1)
            .key_by(|n| *n)
            .reduce(&format!("last-{step}"), |_, n| n);
    }
    let out = test.output("out", stream);
    input.send(1);
    assert_eq!((out.take(), test.now().millis()), (vec![6], 0));
}

#[test]
fn counters_add_up_and_latency_is_measured_at_the_sink() {
    let test = TestKit::new(Pipeline::new("counted").parallelism(2));
    let (input, stream) = test.input::<i64>("in");
    let gauge = test.gauge("latest");
    let timer = test.timer("work");
    let kept = stream
        .event_time(|time| *time, ms(0))
        .filter(|time| time % 2 == 0)
        .inspect(move |time| {
            gauge.set(*time as f64);
            timer.record(ms(*time));
        });
    test.output("out", kept.window(Tumbling::of(ms(1000))).count("count"));
    input.send_all(0..=100);
    test.advance(ms(3000));
    input.send(1001);

    let seen = test.observe();
    let total = |operator: &str| {
        let actors = seen
            .actors
            .iter()
            .filter(|actor| actor.operator == operator);
        actors.fold((0, 0), |sum, actor| {
            (sum.0 + actor.records_in, sum.1 + actor.records_out)
        })
    };
    assert_eq!(
        ["in", "filter", "count", "out"].map(total),
        [(0, 102), (102, 51), (51, 1), (1, 0)]
    );
    assert_eq!(
        seen.channels
            .iter()
            .filter(|channel| channel.to == "count/0")
            .map(|channel| channel.records)
            .sum::<u64>(),
        51
    );
    assert_eq!(
        seen.actors
            .iter()
            .find(|actor| actor.id == "count/0")
            .unwrap()
            .watermark,
        Some(1001.into())
    );
    let within_one_percent =
        |got: Duration, want: f64| (got.as_secs_f64() / want - 1.0).abs() < 0.01;
    assert!(within_one_percent(
        seen.processing_time_latency.unwrap().p50,
        3.0
    ));
    assert!(within_one_percent(
        seen.event_time_latency.unwrap().p50,
        2.9
    ));
    assert_eq!(seen.metrics[0].value, MetricValue::Gauge(100.0));
    assert!(
        matches!(seen.metrics[1].value, MetricValue::Timer(Some(times)) if times.count == 51 && within_one_percent(times.p50, 0.05))
    );
}

#[test]
fn a_rate_paces_each_source() {
    let test = TestKit::new(Pipeline::new("paced").rate(1000.0));
    let out = test.output("out", test.source("in", items(0..10_000)));
    test.advance(ms(2000));
    assert!((1990..=2010).contains(&out.take().len()));
}

#[tokio::test]
async fn a_pipeline_runs_and_stops_inside_a_runtime() {
    let pipeline = Pipeline::new("embedded");
    let out = pipeline.source("in", items(0_u64..)).collect("out");
    let handle = pipeline.start().unwrap();
    wait_until("records flow", || handle.observe().totals.records_out > 0);
    handle.stop();
    let summary = handle.await.unwrap();
    assert_eq!(summary.state, State::Stopped);
    assert!(out.take().into_iter().eq(0..summary.totals.records_in));
}
