//! The remedies of event time, windows, joins and metrics.

use tejo::prelude::*;

use super::Case;
use crate::support::*;

fn timed(numbers: Stream<i64>) -> Stream<i64> {
    numbers.event_time(|number| *number, ms(0))
}

/// Each number has a window of its own.
fn through_windows(numbers: Stream<i64>) -> Stream<i64> {
    numbers
        .key_by(|_| 0)
        .window(Tumbling::of(ms(1)))
        .count("count")
        .map(|window| window.start)
}

pub const CASES: &[Case] = &[
    ("operators: a window without event time", |trial| {
        trial.graph(
            "call `event_time` after the source",
            |_, numbers, is_right| through_windows(if is_right { timed(numbers) } else { numbers }),
        );
    }),
    ("operators: event time twice", |trial| {
        trial.graph("call `event_time` once", |_, numbers, is_right| {
            through_windows(if is_right {
                timed(numbers)
            } else {
                timed(timed(numbers))
            })
        });
    }),
    ("operators: event time after a shuffle", |trial| {
        trial.graph("call it right after the source", |_, numbers, is_right| {
            let shuffled = |numbers: Stream<i64>| {
                numbers
                    .key_by(|number| *number)
                    .reduce("last", |_, number| number)
            };
            through_windows(if is_right {
                shuffled(timed(numbers))
            } else {
                timed(shuffled(numbers))
            })
        });
    }),
    ("operators: an unknown time zone", |trial| {
        trial.graph(
            "use a name such as Europe/Lisbon",
            |_, numbers, is_right| {
                let days = Tumbling::days_in(if is_right { "Europe/Lisbon" } else { "Lisbon" });
                timed(numbers)
                    .key_by(|number| *number)
                    .window(days)
                    .count("count")
                    .map(|window| window.key)
            },
        );
    }),
    ("operators: lateness on a count window", |trial| {
        trial.graph(
            "only windows by event time have late records; remove it",
            |_, numbers, is_right| {
                let windows = numbers.key_by(|number| *number).window(Count::tumbling(1));
                let windows = if is_right {
                    windows
                } else {
                    windows.allowed_lateness(ms(1))
                };
                windows.count("count").map(|window| window.key)
            },
        );
    }),
    ("operators: lateness on a join", |trial| {
        trial.graph(
            "raise the sources' maximum delay instead",
            |_, numbers, is_right| {
                let numbers =
                    numbers.event_time(|number| *number, ms(if is_right { 5 } else { 0 }));
                let windows = numbers
                    .clone()
                    .key_by(|number| *number)
                    .window(Tumbling::of(ms(10)));
                let windows = if is_right {
                    windows
                } else {
                    windows.allowed_lateness(ms(5))
                };
                windows.join("join", numbers.key_by(|number| *number), |left, _| *left)
            },
        );
    }),
    ("operators: an interval's bounds", |trial| {
        trial.graph("give the lower bound first", |_, numbers, is_right| {
            let numbers = timed(numbers);
            let (lower, upper) = if is_right { (-1, 1) } else { (1, -1) };
            let right = numbers.clone().key_by(|number| *number);
            numbers.key_by(|number| *number).interval_join(
                "join",
                right,
                lower..=upper,
                |left, _| *left,
            )
        });
    }),
    ("operators: a metric's name", |trial| {
        trial.graph(
            "use up to 100 of a-z, 0-9 and `_`",
            |pipeline, numbers, is_right| {
                pipeline
                    .counter(if is_right { "seen" } else { "Seen!" })
                    .add(1);
                numbers
            },
        );
    }),
    ("operators: two metrics of one name", |trial| {
        trial.graph("rename one", |pipeline, numbers, is_right| {
            pipeline.counter("seen").add(1);
            pipeline
                .gauge(if is_right { "level" } else { "seen" })
                .set(1.0);
            numbers
        });
    }),
    ("operators: a long key on disk", |trial| {
        let run = |length: usize| {
            let pipeline = Pipeline::new("case").state_on_disk().fail_on_dead_letter();
            let keyed = pipeline
                .source("in", items([1, 2]))
                .key_by(move |_| "k".repeat(length));
            let out = keyed
                .sum("sum", |number| *number)
                .map(|(_, sum)| sum)
                .collect("out");
            pipeline.run().map(|_| out.take())
        };
        trial.advised(run(70_000).unwrap_err(), &["use a shorter key"]);
        trial.exact(run(60_000), Ok(vec![1, 3]));
    }),
];
