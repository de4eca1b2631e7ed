//! `filter` and `clone` on keyed streams and tables, and `process` with a closure.

use std::collections::HashMap;

use tejo::{prelude::*, testkit::TestKit};

use crate::{support::*, windows::Kind};

fn keyed(pipeline: &Pipeline, id: &str, events: &[Event]) -> KeyedStream<u8, Event> {
    pipeline
        .source(id, items(events.to_vec()))
        .event_time(|event| event.1, ms(30))
        .key_by(|event| event.0)
}

/// Each event's key, and the sum of the numbers of that key's events so far.
fn running_sums<'a>(events: impl IntoIterator<Item = &'a Event>) -> Vec<(u8, u32)> {
    let mut sums = HashMap::new();
    sorted(events.into_iter().map(|event| {
        let sum = sums.entry(event.0).or_insert(0);
        *sum += event.2;
        (event.0, *sum)
    }))
}

#[test]
fn a_filter_acts_on_its_own_clone_and_keeps_each_keys_order() {
    for_seeds(20, |seed, rng, pipeline| {
        let input = events(rng, 30);
        let all = keyed(&pipeline, "in", &input);
        let evens = all.clone().filter(|event| event.2 % 2 == 0);
        let sixes = evens.clone().filter(|event| event.2 % 3 == 0);
        let none = all.clone().filter(|_| false);
        let sums = |id: &str, stream: KeyedStream<u8, Event>| {
            stream
                .sum(id, |event| event.2)
                .collect(&format!("{id}_out"))
        };
        let none = sums("none", none);
        let outputs = [
            (1, sums("all", all)),
            (2, sums("evens", evens)),
            (6, sums("sixes", sixes)),
        ];
        pipeline.run().unwrap();

        assert_eq!(none.take(), []);
        for (divisor, out) in outputs {
            let kept = input.iter().filter(|event| event.2 % divisor == 0);
            assert_same(&out.sorted(), &running_sums(kept), (seed, divisor));
        }
    });
}

#[test]
fn filters_hold_in_window_joins_and_on_connected_streams() {
    for_seeds(15, |seed, rng, pipeline| {
        let kind = Kind::by_time(rng);
        let input = events(rng, 30);
        let all = keyed(&pipeline, "in", &input);
        let lefts = all.clone().filter(|event| event.2 % 2 == 0);
        let rights = all.filter(|event| event.2 % 2 == 1);
        let connected = lefts
            .clone()
            .connect(rights.clone())
            .filter(|either| matches!(either, Either::Right(_)))
            .count("connected")
            .collect("counts");
        let pairs = lefts
            .window(kind.window())
            .join("join", rights, |left, right| (left.2, right.2))
            .collect("pairs");
        pipeline.run().unwrap();

        assert_eq!(connected.take().len(), input.len() / 2);
        let mut want = Vec::new();
        for numbers in kind.model(&input).into_values() {
            let (evens, odds): (Vec<u32>, Vec<u32>) = numbers.iter().partition(|n| *n % 2 == 0);
            for even in evens {
                want.extend(odds.iter().map(|odd| (even, *odd)));
            }
        }
        assert_same(&pairs.sorted(), &sorted(want), seed);
    });
}

#[test]
fn a_change_that_fails_a_tables_filter_removes_the_row() {
    for_seeds(20, |seed, rng, pipeline| {
        let records = events(rng, 30);
        let changes = events(rng, 30);
        let orders = keyed(&pipeline, "orders", &records);
        let whole = keyed(&pipeline, "changes", &changes).table();
        let filtered = whole
            .clone()
            .filter(|row| row.2 % 2 != 0)
            .deleted_when(|row| row.2 % 3 == 0)
            .filter(|row| row.2 % 5 != 0);
        let row = |order: Event, row: Option<&Event>| (order.2, row.map(|row| row.2));
        let whole = orders.clone().join_table("whole", whole, row);
        let whole = whole.collect("whole_out");
        let filtered = orders.join_table("filtered", filtered, row);
        let filtered = filtered.collect("filtered_out");
        pipeline.run().unwrap();

        let model = |keep: fn(&u32) -> bool| {
            sorted(records.iter().map(|order| {
                let latest = changes
                    .iter()
                    .filter(|change| change.0 == order.0 && change.1 <= order.1)
                    .max_by_key(|change| (change.1, change.2));
                (order.2, latest.map(|change| change.2).filter(keep))
            }))
        };
        assert_same(&whole.sorted(), &model(|_| true), seed);
        let want = model(|n| [2, 3, 5].iter().all(|divisor| n % divisor != 0));
        assert_same(&filtered.sorted(), &want, seed);
    });
}

#[test]
fn a_closure_has_state_by_key_in_order_of_arrival_or_of_time() {
    for_seeds(20, |seed, rng, pipeline| {
        let input = events(rng, 30);
        let stream = keyed(&pipeline, "in", &input);
        let by_arrival = stream
            .clone()
            .process_fn("arrival", |event, cx: &mut ProcessContext<_, u32, _>| {
                *cx.state() += event.2;
                cx.emit((*cx.key(), *cx.state_ref()));
            })
            .collect("by_arrival");
        let by_time = stream
            .process_fn_in_time_order("time", |event, cx: &mut ProcessContext<_, u32, _>| {
                cx.emit_with(|sum| {
                    *sum += event.2;
                    (event.0, *sum)
                });
            })
            .collect("by_time");
        pipeline.run().unwrap();

        assert_same(&by_arrival.sorted(), &running_sums(&input), seed);
        let mut in_time_order = input;
        in_time_order.sort_by_key(|event| event.1);
        assert_same(&by_time.sorted(), &running_sums(&in_time_order), seed);
    });
}

#[test]
fn a_key_without_state_reads_as_the_default() {
    let test = TestKit::default();
    let (input, words) = test.input::<String>("in");
    let earlier = words.key_by(|_| ()).process_fn(
        "earlier",
        |word, cx: &mut ProcessContext<_, String, _>| {
            cx.emit(cx.state_ref().clone());
            if word == "forget" {
                cx.clear();
            } else {
                *cx.state() = word;
            }
        },
    );
    let out = test.output("out", earlier);
    input.send_all(["one", "forget", "two"].map(String::from));
    assert_eq!(out.take(), ["", "one", ""]);
}
