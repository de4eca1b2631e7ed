//! Every join against a plain sequential model.

use fastrand::Rng;
use tejo::{prelude::*, testkit::TestKit};

use crate::{support::*, windows::Kind};

/// The right side's numbers begin here.
const RIGHT: u32 = 1000;

type Row = (Option<u32>, Option<u32>);

/// Two timed streams, and the events of each that are not late.
fn sides(rng: &mut Rng, pipeline: &Pipeline) -> ([Stream<Event>; 2], [Vec<Event>; 2]) {
    let [left, right] = [("left", 0), ("right", RIGHT)].map(|(id, first)| {
        let disorder = rng.i64(0..40);
        let max_delay = rng.i64(0..40);
        let input: Vec<_> = events(rng, disorder)
            .into_iter()
            .map(|(key, time, number)| (key, time, first + number))
            .collect();
        (
            pipeline
                .source(id, items(input.clone()))
                .event_time(|event| event.1, ms(max_delay)),
            on_time(&input, max_delay).0,
        )
    });
    ([left.0, right.0], [left.1, right.1])
}

fn keyed(stream: &Stream<Event>) -> KeyedStream<u8, Event> {
    stream.clone().key_by(|event| event.0)
}

fn full_join(kind: Kind, events: &[Event]) -> Vec<Row> {
    let rows = kind.model(events).into_values().flat_map(|numbers| {
        let [left, right] = [false, true].map(|side| {
            let own: Vec<_> = numbers
                .iter()
                .filter(|number| (**number >= RIGHT) == side)
                .map(|number| Some(*number))
                .collect();
            if own.is_empty() { vec![None] } else { own }
        });
        left.into_iter()
            .flat_map(move |left| right.clone().into_iter().map(move |right| (left, right)))
    });
    sorted(rows)
}

#[test]
fn window_joins_agree_with_the_model() {
    for_seeds(60, |seed, rng, pipeline| {
        let kind = Kind::by_time(rng);
        let ([left, right], kept) = sides(rng, &pipeline);
        let windows = || keyed(&left).window(kind.window());
        let inner = windows()
            .join("inner", keyed(&right), |l, r| (Some(l.2), Some(r.2)))
            .collect("a");
        let outer = windows()
            .left_join("outer", keyed(&right), |l, r| (Some(l.2), r.map(|r| r.2)))
            .collect("b");
        let full = windows()
            .full_join("full", keyed(&right), |l, r| {
                (l.map(|l| l.2), r.map(|r| r.2))
            })
            .collect("c");
        let grouped = windows().cogroup("cogroup", keyed(&right), |window| {
            [(
                (window.key, window.start, window.end),
                sorted(
                    window
                        .value
                        .0
                        .iter()
                        .chain(&window.value.1)
                        .map(|event| event.2),
                ),
            )]
        });
        let grouped = grouped.collect("d");
        let global = left
            .window(kind.window())
            .full_join("global", right, |l, r| (l.map(|l| l.2), r.map(|r| r.2)))
            .collect("e");
        pipeline.run().unwrap();

        let kept = kept.concat();
        let case = (seed, kind);
        let mut want = full_join(kind, &kept);
        assert_same(&full.sorted(), &want, case);
        want.retain(|row| row.0.is_some());
        assert_same(&outer.sorted(), &want, case);
        want.retain(|row| row.1.is_some());
        assert_same(&inner.sorted(), &want, case);
        assert_same(
            &grouped.sorted(),
            &kind.model(&kept).into_iter().collect::<Vec<_>>(),
            case,
        );
        assert_same(
            &global.sorted(),
            &full_join(
                kind,
                &kept
                    .iter()
                    .map(|event| (0, event.1, event.2))
                    .collect::<Vec<_>>(),
            ),
            case,
        );
    });
}

#[test]
fn interval_joins_agree_with_the_model() {
    for_seeds(60, |seed, rng, pipeline| {
        let low = rng.i64(-40..30);
        let ([left, right], [lefts, rights]) = sides(rng, &pipeline);
        let within = low..=low + rng.i64(0..30);
        let inner = keyed(&left)
            .interval_join("inner", keyed(&right), within.clone(), |l, r| {
                (l.2, Some(r.2))
            })
            .collect("a");
        let outer = keyed(&left)
            .left_interval_join("outer", keyed(&right), within.clone(), |l, r| {
                (l.2, r.map(|r| r.2))
            })
            .collect("b");
        pipeline.run().unwrap();

        let mut want = sorted(lefts.iter().flat_map(|l| {
            let partners = rights
                .iter()
                .filter(|r| r.0 == l.0 && within.contains(&(r.1 - l.1)));
            let rows: Vec<_> = partners.map(|r| (l.2, Some(r.2))).collect();
            if rows.is_empty() {
                vec![(l.2, None)]
            } else {
                rows
            }
        }));
        assert_same(&outer.sorted(), &want, (seed, &within));
        want.retain(|row| row.1.is_some());
        assert_same(&inner.sorted(), &want, (seed, &within));
    });
}

#[test]
fn a_table_join_gives_the_row_as_of_each_record() {
    for_seeds(60, |seed, rng, pipeline| {
        let ([left, right], [records, changes]) = sides(rng, &pipeline);
        let table = keyed(&right).table().deleted_when(|row| row.2 % 5 == 0);
        let out = keyed(&left)
            .join_table("join", table, |record, row| {
                (record.2, row.map(|row| row.2))
            })
            .collect("out");
        pipeline.run().unwrap();

        let want = records.iter().map(|record| {
            let latest = changes
                .iter()
                .filter(|row| row.0 == record.0 && row.1 <= record.1)
                .max_by_key(|row| (row.1, row.2));
            (
                record.2,
                latest.map(|row| row.2).filter(|number| number % 5 != 0),
            )
        });
        assert_same(&out.sorted(), &sorted(want), seed);
    });
}

#[test]
fn a_table_without_event_time_gives_its_latest_row() {
    let test = TestKit::default();
    let (ask, records) = test.input::<u8>("records");
    let (change, rows) = test.input::<(u8, char)>("rows");
    let table = rows
        .key_by(|row| row.0)
        .table()
        .deleted_when(|row| row.1 == '-');
    let out = test.output(
        "out",
        records
            .key_by(|key| *key)
            .join_table("join", table, |_, row| row.map(|row| row.1)),
    );
    for row in ['a', 'b', '-'] {
        change.send((1, row));
        ask.send(1);
    }
    assert_eq!(out.take(), [Some('a'), Some('b'), None]);
}

#[test]
fn an_unmatched_row_waits_until_no_match_can_come() {
    let test = TestKit::default();
    let (left, lefts) = test.timed_input::<Event>("left");
    let (right, rights) = test.timed_input::<Event>("right");
    let by_window =
        keyed(&lefts)
            .window(Tumbling::of(ms(11)))
            .left_join("window", keyed(&rights), |l, r| (l.0, r.is_some()));
    let by_interval =
        keyed(&lefts).left_interval_join("interval", keyed(&rights), 0..=10, |l, r| {
            (l.0, r.is_some())
        });
    let out = test.output("out", by_window.union(by_interval));
    left.send(0, (1, 0, 0));
    left.send(0, (2, 0, 0));
    left.watermark(1000);
    right.watermark(10);
    assert_eq!(out.take(), []);
    right.send(10, (1, 0, 0));
    right.watermark(11);
    assert_eq!(
        sorted(out.take()),
        [(1, true), (1, true), (2, false), (2, false)]
    );
}
