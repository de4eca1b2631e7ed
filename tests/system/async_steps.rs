//! Async maps, parallel maps and lookups.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicU32, Ordering::SeqCst},
};

use tejo::{Error, Result, prelude::*, testkit::TestKit};

use crate::support::*;

async fn after(millis: i64) -> Result<i64> {
    tokio::time::sleep(ms(millis)).await;
    Ok(millis)
}

#[test]
fn async_results_keep_their_order_or_not_and_concurrency_is_bounded() {
    for (settings, by_45, rest) in [
        (Async::default(), vec![30, 10], vec![50, 20]),
        (Async::default().unordered(), vec![10, 20, 30], vec![50]),
        (
            Async::default().unordered().concurrency(2),
            vec![10, 30],
            vec![20, 50],
        ),
    ] {
        let test = TestKit::default();
        let (input, stream) = test.input::<i64>("in");
        let out = test.output("out", stream.map_async(settings, after));
        for millis in [30, 10, 50, 20] {
            input.send(millis);
        }
        test.advance(ms(45));
        assert_eq!(out.take(), by_45);
        test.finish().unwrap();
        assert_eq!(out.take(), rest);
    }
}

#[test]
fn failed_and_slow_calls_are_retried_and_then_dead_letters() {
    let test = TestKit::default();
    let calls = Arc::new(AtomicU32::new(0));
    let flaky = move |millis| {
        let fails = millis == 0 && calls.fetch_add(1, SeqCst) < 2;
        async move {
            if fails {
                Err(Error::permanent("busy"))
            } else {
                after(millis).await
            }
        }
    };
    let settings = Async::default().timeout(ms(100)).retries(2, ms(10));
    let out = test.output(
        "out",
        test.source("in", items([0, 500, 7]))
            .map_async(settings, flaky),
    );
    let summary = test.finish().unwrap();
    assert_eq!(out.take(), [0, 7]);
    assert_says(
        &summary.dead_letters[0],
        &["in:2", "no answer within 100ms", "after 2 retries"],
    );
}

#[test]
fn the_watermark_waits_for_calls_under_way() {
    let test = TestKit::default();
    let (input, stream) = test.timed_input::<i64>("in");
    let counts = stream
        .map_async(Async::default().unordered(), after)
        .window(Tumbling::of(ms(10)))
        .count("count");
    let out = test.output("out", counts.map(|window| window.value));
    input.send(1, 500);
    input.send(2, 5);
    input.watermark(10);
    test.advance(ms(499));
    assert_eq!(out.take(), [0; 0]);
    test.advance(ms(1));
    assert_eq!(out.take(), [2]);
}

#[test]
fn a_parallel_map_keeps_order_when_later_work_ends_first() {
    let pipeline = Pipeline::new("parallel").parallelism(3);
    let done = Arc::new(AtomicU32::new(0));
    let work = move |number: u32| {
        wait_until("later records have overtaken the first", || {
            number > 0 || done.load(SeqCst) >= 4
        });
        done.fetch_add(1, SeqCst);
        number
    };
    let out = pipeline
        .source("in", items(0..200))
        .map(|number| number)
        .parallel_map(work)
        .collect("out");
    pipeline.run().unwrap();
    assert!(out.take().into_iter().eq(0..200));
}

/// Notes what it is asked, knows only even keys, and fails once on 13.
struct Noting(Arc<Mutex<Vec<u32>>>);

impl Lookup for Noting {
    type Key = u32;
    type Value = u32;

    async fn get(&self, key: &u32) -> Result<Option<u32>> {
        let mut asked = self.0.lock().unwrap();
        asked.push(*key);
        if asked[..] == [13] {
            Err(Error::retryable("away"))
        } else {
            Ok(key.is_multiple_of(2).then_some(key * 10))
        }
    }
}

#[test]
fn a_lookup_caches_within_its_bounds_and_is_retried() {
    let test = TestKit::default();
    let asked = Arc::new(Mutex::new(Vec::new()));
    let (input, stream) = test.input::<u32>("in");
    let table = Cached::new(Noting(asked.clone()))
        .capacity(8)
        .expire_after(ms(60_000));
    let out = test.output(
        "out",
        stream.lookup("table", table, |key| *key, |_, value| value.copied()),
    );
    let asks = |keys: &[u32]| {
        input.send_all(keys.to_vec());
        test.advance(ms(200));
        std::mem::take(&mut *asked.lock().unwrap())
    };
    assert_eq!(asks(&[13]), [13, 13]);
    assert_eq!(asks(&[2, 3, 2, 13]), [2, 3]);
    assert_eq!(out.take(), [None, Some(20), None, Some(20), None]);
    test.advance(ms(60_000));
    assert_eq!(asks(&[2]), [2]);
    let many: Vec<_> = (100..200).collect();
    assert_eq!(asks(&many).len(), 100);
    assert!(asks(&many).len() >= 92);
    assert_says(&test.observe().restarts[0].cause, &["away"]);
}
