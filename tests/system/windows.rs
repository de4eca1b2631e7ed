//! Every kind of window against a plain sequential model.

use std::collections::BTreeMap;

use fastrand::Rng;
use tejo::{prelude::*, testkit::TestKit, window::Window};

use crate::support::*;

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Grid { size: i64, slide: i64, offset: i64 },
    Session { gap: i64 },
    Count { size: i64, slide: i64 },
}

/// Key, start and end, and the sorted numbers of the records.
pub type Groups = BTreeMap<(u8, i64, i64), Vec<u32>>;

impl Kind {
    pub fn by_time(rng: &mut Rng) -> Self {
        let size = rng.i64(1..60);
        let offset = rng.i64(0..70);
        match rng.u8(..3) {
            0 => Self::Grid {
                size,
                slide: size,
                offset,
            },
            1 => Self::Grid {
                size,
                slide: rng.i64(1..70),
                offset,
            },
            _ => Self::Session {
                gap: rng.i64(1..25),
            },
        }
    }

    pub fn window(self) -> Window {
        match self {
            Self::Grid {
                size,
                slide,
                offset,
            } if size == slide => Tumbling::of(ms(size)).offset(ms(offset)).into(),
            Self::Grid {
                size,
                slide,
                offset,
            } => Sliding::of(ms(size), ms(slide)).offset(ms(offset)).into(),
            Self::Session { gap } => Session::with_gap(ms(gap)).into(),
            Self::Count { size, slide } => Count::sliding(size as u32, slide as u32).into(),
        }
    }

    pub fn model(self, events: &[Event]) -> Groups {
        let mut groups = Groups::new();
        for key in 0..4 {
            let own: Vec<_> = events.iter().filter(|event| event.0 == key).collect();
            let times = sorted(own.iter().map(|event| event.1));
            let bounds: Vec<(i64, i64)> = match self {
                Self::Grid {
                    size,
                    slide,
                    offset,
                } => (-800..5000)
                    .map(|n| offset + n * slide)
                    .map(|start| (start, start + size))
                    .collect(),
                Self::Session { gap } => times
                    .chunk_by(|a, b| b - a < gap)
                    .map(|burst| (burst[0], burst[burst.len() - 1] + gap))
                    .collect(),
                Self::Count { size, slide } => {
                    let count = own.len() as i64;
                    (1..)
                        .map(|n| n * slide)
                        .take_while(|end| end - slide < count)
                        .map(|end| ((end - size).max(0), end.min(count)))
                        .collect()
                }
            };
            let numbered = || {
                own.iter().zip(0..).map(|(event, index)| {
                    (
                        if let Self::Count { .. } = self {
                            index
                        } else {
                            event.1
                        },
                        event.2,
                    )
                })
            };
            let by_place = sorted(numbered());
            for (start, end) in bounds {
                let inside = by_place[by_place.partition_point(|(at, _)| *at < start)..]
                    .iter()
                    .take_while(|(at, _)| *at < end);
                groups.insert((key, start, end), sorted(inside.map(|(_, number)| *number)));
            }
        }
        groups.retain(|_, numbers| !numbers.is_empty());
        groups
    }
}

struct Numbers;

impl Aggregate<Event> for Numbers {
    type State = Vec<u32>;
    type Output = Vec<u32>;

    fn start(&self) -> Vec<u32> {
        Vec::new()
    }

    fn add(&self, numbers: &mut Vec<u32>, event: Event) {
        numbers.push(event.2);
    }

    fn merge(&self, numbers: &mut Vec<u32>, later: &Vec<u32>) {
        numbers.extend(later);
    }

    fn finish(&self, numbers: Vec<u32>) -> Vec<u32> {
        numbers
    }
}

fn rows<V>(
    results: Vec<Windowed<u8, V>>,
    value: impl Fn(V) -> Vec<u32>,
) -> Vec<((u8, i64, i64), Vec<u32>)> {
    sorted(results.into_iter().map(|result| {
        (
            (result.key, result.start, result.end),
            sorted(value(result.value)),
        )
    }))
}

#[test]
fn every_window_and_function_agrees_with_the_model() {
    for_seeds(120, |seed, rng, pipeline| {
        let kind = if seed % 4 == 0 {
            Kind::Count {
                size: rng.i64(1..9),
                slide: rng.i64(1..9),
            }
        } else {
            Kind::by_time(rng)
        };
        let disorder = rng.i64(0..50);
        let max_delay = rng.i64(0..50);
        let input = events(rng, disorder);
        let stream = pipeline
            .source("in", items(input.clone()))
            .event_time(|event| event.1, ms(max_delay));
        let windows = || stream.clone().key_by(|event| event.0).window(kind.window());
        let aggregated = windows()
            .aggregate("aggregate", Numbers)
            .collect("aggregated");
        let folded = windows()
            .fold("fold", Vec::new(), |numbers, event| numbers.push(event.2))
            .collect("folded");
        let seen = windows()
            .process("process", |window| [window])
            .collect("seen");
        let reduced = windows()
            .reduce("reduce", |a, b| (a.0, 0, a.2 + b.2))
            .collect("reduced");
        let global = stream
            .window(kind.window())
            .count("global")
            .collect("counted");
        pipeline.run().unwrap();

        let kept = on_time(&input, max_delay).0;
        let case = (seed, kind);
        let want: Vec<_> = kind.model(&kept).into_iter().collect();
        assert_same(&rows(aggregated.take(), |numbers| numbers), &want, case);
        assert_same(&rows(folded.take(), |numbers| numbers), &want, case);
        assert_same(
            &rows(seen.take(), |events| {
                events.iter().map(|event| event.2).collect()
            }),
            &want,
            case,
        );
        let sums: Vec<_> = want
            .iter()
            .map(|(window, numbers)| (*window, vec![numbers.iter().sum()]))
            .collect();
        assert_same(&rows(reduced.take(), |event| vec![event.2]), &sums, case);
        let keyless = kind.model(
            &kept
                .iter()
                .map(|event| (0, event.1, event.2))
                .collect::<Vec<_>>(),
        );
        let counts: Vec<_> = keyless
            .into_iter()
            .map(|((_, start, end), numbers)| (start, end, numbers.len() as u64))
            .collect();
        assert_same(
            &global
                .take()
                .into_iter()
                .map(|window| (window.start, window.end, window.value))
                .collect::<Vec<_>>(),
            &counts,
            case,
        );
    });
}

#[test]
fn with_allowed_lateness_the_last_update_of_each_window_is_right() {
    let updates = std::cell::Cell::new(0);
    for_seeds(80, |seed, rng, pipeline| {
        let kind = Kind::by_time(rng);
        let input = events(rng, 60);
        let max_delay = rng.i64(0..10);
        let lateness = rng.i64(1..40);
        let stream = pipeline
            .source("in", items(input.clone()))
            .event_time(|event| event.1, ms(max_delay));
        let too_late = stream.late_records().collect("too_late");
        let windows = stream
            .key_by(|event| event.0)
            .window(kind.window())
            .allowed_lateness(ms(lateness));
        let out = windows.aggregate("numbers", Numbers).collect("out");
        pipeline.run().unwrap();

        let mut latest = Groups::new();
        for Windowed {
            key,
            start,
            end,
            value,
            late,
            ..
        } in out.take()
        {
            let before = latest.len();
            latest.retain(|old, _| {
                old.0 != key
                    || if let Kind::Session { .. } = kind {
                        old.2 <= start || old.1 >= end
                    } else {
                        old.1 != start
                    }
            });
            assert!(
                late || latest.len() == before,
                "{seed}: a result that replaces another must say so"
            );
            updates.set(updates.get() + before - latest.len());
            latest.insert((key, start, end), sorted(value));
        }
        let (kept, refused) = on_time(&input, max_delay + lateness);
        assert_same(
            &latest.into_iter().collect::<Vec<_>>(),
            &kind.model(&kept).into_iter().collect::<Vec<_>>(),
            (seed, kind),
        );
        assert_same(&too_late.take(), &refused, seed);
    });
    assert!(updates.get() > 100);
}

#[test]
fn windows_by_processing_time_agree_with_the_model() {
    for_seeds(25, |seed, rng, pipeline| {
        let kind = Kind::by_time(rng);
        let input = events(rng, 0);
        let test = TestKit::new(pipeline.checkpoint_interval(ms(50)));
        let (feed, stream) = test.input::<Event>("in");
        let out = test.output(
            "out",
            stream
                .key_by(|event| event.0)
                .window(kind.window())
                .by_processing_time()
                .aggregate("numbers", Numbers),
        );
        let input: Vec<_> = input[..80]
            .iter()
            .map(|event| (event.0, event.1 - input[0].1, event.2))
            .collect();
        for event in &input {
            test.advance(ms(event.1 - test.now().millis()));
            feed.send(*event);
        }
        let now = test.now().millis();
        let mut results = out.take();
        assert!(results.iter().all(|result| result.end <= now));
        test.finish().unwrap();
        results.extend(
            out.take()
                .into_iter()
                .inspect(|result| assert!(result.end > now)),
        );
        assert_same(
            &rows(results, |numbers| numbers),
            &kind.model(&input).into_iter().collect::<Vec<_>>(),
            (seed, kind),
        );
    });
}

fn bounds(window: impl Into<Window>, times: &[i64]) -> Vec<(i64, i64)> {
    let test = TestKit::default();
    let (input, stream) = test.timed_input::<()>("in");
    let out = test.output("out", stream.window(window).count("count"));
    for time in times.iter() {
        input.send(*time, ());
    }
    test.finish().unwrap();
    out.take()
        .into_iter()
        .map(|window| (window.start, window.end))
        .collect()
}

#[test]
fn calendar_days_follow_the_clocks_of_their_zone() {
    let at = |text: &str| text.parse::<Timestamp>().unwrap().millis();
    let cases = [
        (
            "Europe/Lisbon",
            0,
            "2018-10-28T23:59:59.999Z",
            ("2018-10-27T23:00Z", "2018-10-29T00:00Z"),
        ),
        (
            "Europe/Lisbon",
            6,
            "2018-03-25T04:59Z",
            ("2018-03-24T06:00Z", "2018-03-25T05:00Z"),
        ),
        // Midnight did not happen on this day.
        (
            "America/Sao_Paulo",
            0,
            "2018-11-04T03:00Z",
            ("2018-11-04T03:00Z", "2018-11-05T02:00Z"),
        ),
        (
            "Asia/Kolkata",
            0,
            "1969-12-31T18:29Z",
            ("1969-12-30T18:30Z", "1969-12-31T18:30Z"),
        ),
    ];
    for (zone, hours, time, (start, end)) in cases {
        assert_eq!(
            bounds(
                Tumbling::days_in(zone).offset(ms(hours * 3_600_000)),
                &[at(time)]
            ),
            [(at(start), at(end))],
            "{zone} {time}"
        );
    }
    let mut rng = Rng::with_seed(3);
    let times = sorted((0..300).map(|_| at("2011-12-01") + rng.i64(0..150 * 86_400_000)));
    // Samoa skipped a whole day in this stretch.
    let days = bounds(Tumbling::days_in("Pacific/Apia"), &times);
    assert!(times.iter().all(|time| {
        days.iter()
            .filter(|(start, end)| (start..end).contains(&time))
            .count()
            == 1
    }));
}

#[test]
fn times_at_the_ends_of_the_range_fall_in_the_right_window() {
    let first = Timestamp::MIN.millis();
    let last = Timestamp::MAX.millis();
    let ages = 10_000 * 365 * 86_400_000;
    let times = [i64::MIN, first, -1, last, i64::MAX];
    assert_eq!(
        bounds(Tumbling::of(ms(1000)), &times),
        [(first, first + 1000), (-1000, 0), (last - 999, last + 1)]
    );
    assert_eq!(
        bounds(Tumbling::of(ms(ages)), &times),
        [(-ages, 0), (0, ages)]
    );
    assert_eq!(bounds(Sliding::of(ms(ages), ms(ages / 2)), &times).len(), 4);
    assert_eq!(
        bounds(Session::with_gap(ms(ages)), &times),
        [(first, last + ages)]
    );
    assert_eq!(
        bounds(Tumbling::days_in("Pacific/Kiritimati"), &times).len(),
        3
    );
}

#[test]
fn a_record_is_added_once_however_many_sliding_windows_hold_it() {
    struct Calls(tejo::observe::Counter);
    impl Aggregate<i64> for Calls {
        type State = ();
        type Output = ();
        fn start(&self) {}
        fn add(&self, (): &mut (), _: i64) {
            self.0.add(1);
        }
        fn merge(&self, (): &mut (), (): &()) {}
        fn finish(&self, (): ()) {}
    }
    let pipeline = Pipeline::new("panes");
    let adds = pipeline.counter("adds");
    let stream = pipeline
        .source("in", items(0..5000))
        .event_time(|time| *time, ms(0));
    stream
        .window(Sliding::of(ms(600), ms(10)))
        .aggregate("calls", Calls(adds.clone()))
        .discard("out");
    assert_eq!(
        (pipeline.run().unwrap().totals.records_out, adds.get()),
        (559, 5000)
    );
}

#[test]
fn windows_follow_windows() {
    let pipeline = Pipeline::new("cascade").parallelism(3).batch_size(7);
    let stream = pipeline
        .source("in", items(-500..500))
        .event_time(|time| *time, ms(0));
    let tens = stream
        .key_by(|time| time % 3)
        .window(Tumbling::of(ms(10)))
        .count("tens")
        .map(|window| window.value);
    let out = tens
        .window(Tumbling::of(ms(100)))
        .reduce("hundreds", |a, b| a + b)
        .map(|window| window.value)
        .collect("out");
    pipeline.run().unwrap();
    assert_eq!(out.take(), [100; 10]);
}
