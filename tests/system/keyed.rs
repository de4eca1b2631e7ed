//! State, timers and time to live.

mod time_order;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tejo::{prelude::*, testkit::TestKit};

use crate::support::*;

#[derive(Default, Serialize, Deserialize)]
struct Basket {
    last: Option<char>,
    all: Vec<char>,
    counts: BTreeMap<char, u32>,
}

/// Describes the basket after each item, and again on timers. `!` is refused.
struct Describe(Option<TimeToLive>, Option<TimeDomain>);

type Cx<'a> = ProcessContext<'a, u8, Basket, String>;

impl Process<u8, char> for Describe {
    type State = Basket;
    type Output = String;

    fn on_record(&self, item: char, cx: &mut Cx<'_>) {
        if item == '!' {
            return cx.reject(&item, "not for sale");
        }
        let basket = cx.state();
        basket.all.push(item);
        *basket.counts.entry(item).or_default() += 1;
        let text = format!(
            "{:?} {} {}",
            basket.last.replace(item),
            String::from_iter(&basket.all),
            basket.counts[&item]
        );
        match self.1 {
            Some(TimeDomain::Event) => cx.set_timer(TimeDomain::Event, cx.time() + ms(10)),
            Some(TimeDomain::Processing) => cx.set_timer(TimeDomain::Processing, cx.now() + ms(10)),
            None => cx.emit(text),
        }
    }

    fn on_timer(&self, domain: TimeDomain, time: Timestamp, cx: &mut Cx<'_>) {
        cx.emit_all([format!("{domain:?} {}", time.millis())]);
        cx.set_timer(domain, time + ms(100));
    }

    fn time_to_live(&self) -> Option<TimeToLive> {
        self.0
    }
}

#[test]
fn state_lives_for_its_time_after_the_latest_record() {
    for domain in [TimeDomain::Event, TimeDomain::Processing] {
        let test = TestKit::default();
        let (input, stream) = test.timed_input::<char>("in");
        let out = test.output(
            "out",
            stream
                .key_by(|_| 0)
                .process("basket", Describe(Some(TimeToLive(domain, ms(100))), None)),
        );
        for (time, item) in [(0, 'a'), (99, 'b'), (198, 'a'), (298, 'a'), (299, '!')] {
            test.advance(ms(time - test.now().millis()));
            input.send(time, item);
        }
        assert_eq!(
            out.take(),
            ["None a 1", "Some('a') ab 1", "Some('b') aba 2", "None a 1"]
        );
        assert_says(
            &test.finish().unwrap().dead_letters[0],
            &["not for sale", "`basket`"],
        );
    }
}

#[test]
fn timers_fire_once_and_in_order_and_a_repeating_one_ends_with_the_input() {
    let test = TestKit::default();
    let (input, stream) = test.timed_input::<char>("in");
    let by = |id, domain| {
        test.output(
            &format!("{id}.out"),
            stream
                .clone()
                .key_by(|item| *item as u8)
                .process(id, Describe(None, Some(domain))),
        )
    };
    let event = by("event", TimeDomain::Event);
    let processing = by("processing", TimeDomain::Processing);
    for (time, item) in [(5, 'a'), (5, 'a'), (0, 'b')] {
        input.send(time, item);
    }
    input.watermark(110);
    assert_eq!(
        (event.take(), processing.take()),
        (
            vec!["Event 10".into(), "Event 15".into(), "Event 110".into()],
            vec![]
        )
    );
    test.advance(ms(10));
    assert_eq!(processing.take(), ["Processing 10"; 2]);
    test.finish().unwrap();
    assert_eq!(
        (event.take(), processing.take()),
        (vec!["Event 115".into(), "Event 210".into()], vec![])
    );
}

#[test]
fn state_and_timers_survive_a_restart_at_another_parallelism_and_expired_state_leaves_the_checkpoint()
 {
    let scratch = Scratch::new();
    let start = |parallelism| {
        let test = TestKit::new(
            Pipeline::new("timers")
                .parallelism(parallelism)
                .state_dir(scratch.path("state")),
        );
        let (input, stream) = test.timed_input::<char>("in");
        let keyed = || stream.clone().key_by(|item| *item as u8);
        let timers = test.output(
            "a",
            keyed().process("timers", Describe(None, Some(TimeDomain::Event))),
        );
        let baskets = test.output(
            "b",
            keyed().process(
                "baskets",
                Describe(Some(TimeToLive(TimeDomain::Event, ms(50))), None),
            ),
        );
        (test, input, timers, baskets)
    };
    let (test, input, ..) = start(2);
    for item in 'a'..='z' {
        input.send(0, item);
    }
    test.stop().unwrap();

    let (test, input, timers, baskets) = start(5);
    input.watermark(10);
    assert_eq!(timers.take(), ["Event 10"; 26]);
    for item in 'a'..='z' {
        input.send(10, item);
    }
    assert!(
        baskets
            .take()
            .iter()
            .zip('a'..='z')
            .all(|(text, item)| *text == format!("Some('{item}') {item}{item} 2"))
    );
    input.watermark(60);
    let summary = test.stop().unwrap();
    let bytes = |operator| {
        summary
            .actors
            .iter()
            .filter(|actor| actor.operator == operator)
            .map(|actor| actor.state_bytes)
            .sum::<u64>()
    };
    assert!(bytes("baskets") == 0 && bytes("timers") > 0);
}

#[test]
fn nan_loses_to_every_number() {
    let pipeline = Pipeline::new("nan");
    let values = pipeline.source("in", items([f64::NAN, 2.0, f64::NAN, 1.0]));
    let least = values
        .clone()
        .key_by(|_| ())
        .min("min", |value| *value)
        .map(|(_, value)| value.to_string())
        .collect("a");
    let most = values
        .key_by(|_| ())
        .max_by("max", |value| *value)
        .map(|value| value.to_string())
        .collect("b");
    pipeline.run().unwrap();
    assert_eq!(
        (least.take().join(" "), most.take().join(" ")),
        ("NaN 2 2 1".into(), "NaN 2 2 2".into())
    );
}
