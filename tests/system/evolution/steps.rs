//! Every kind of keyed step goes through versions of its type, and gives what a plain model does.

use std::{collections::BTreeMap, marker::PhantomData, ops::Range};

use serde::{Deserialize, Serialize};
use tejo::window::WindowedStream;

use super::*;

/// One version of the type that all steps store.
trait Amount: Data + Clone + Default + Sync {
    fn of(cents: u64) -> Self;
    fn cents(&self) -> u64;

    fn migrated<T: Data>(step: Stream<T>) -> Stream<T> {
        step
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct First {
    euros: u32,
    note: String,
}

/// serde reads a [`First`] as this.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Second {
    euros: u64,
    #[serde(default)]
    tags: Vec<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Third {
    /// With a default, a migration that was skipped shows as a wrong sum.
    #[serde(default)]
    cents: u64,
}

impl Amount for First {
    fn of(cents: u64) -> Self {
        Self {
            euros: (cents / 100) as u32,
            note: "first".into(),
        }
    }

    fn cents(&self) -> u64 {
        u64::from(self.euros) * 100
    }
}

impl Amount for Second {
    fn of(cents: u64) -> Self {
        Self {
            euros: cents / 100,
            tags: Vec::new(),
        }
    }

    fn cents(&self) -> u64 {
        self.euros * 100
    }
}

impl Amount for Third {
    fn of(cents: u64) -> Self {
        Self { cents }
    }

    fn cents(&self) -> u64 {
        self.cents
    }

    fn migrated<T: Data>(step: Stream<T>) -> Stream<T> {
        step.migrate_from(|old: Second| Self::of(old.cents()))
            .migrate_from(|old: First| Second::of(old.cents()))
    }
}

/// A key, an event time and an amount.
type Payment<A> = (i64, i64, A);

/// The rows of each step, as a key and an amount in cents.
type Rows = BTreeMap<&'static str, Vec<(i64, u64)>>;

const KEYS: i64 = 5;
const END: i64 = 200;

fn cents_at(time: i64) -> u64 {
    (time * time % 97 + 1) as u64 * 100
}

fn add<A: Amount>(a: Payment<A>, b: Payment<A>) -> Payment<A> {
    (a.0, a.1, A::of(a.2.cents() + b.2.cents()))
}

fn row<A: Amount>(payment: &Payment<A>) -> (i64, u64) {
    (payment.0, payment.2.cents())
}

fn pair<A: Amount>(a: &Payment<A>, b: &Payment<A>) -> (i64, u64) {
    (a.0, a.2.cents() + b.2.cents())
}

struct Sum<A>(PhantomData<A>);

impl<A: Amount> Process<i64, Payment<A>> for Sum<A> {
    type State = A;
    type Output = (i64, u64);

    fn on_record(&self, payment: Payment<A>, cx: &mut ProcessContext<'_, i64, A, (i64, u64)>) {
        let cents = cx.state().cents() + payment.2.cents();
        *cx.state() = A::of(cents);
        cx.emit((payment.0, cents));
    }
}

/// Runs one version on the payments of these times, and adds its rows. At [`END`] it finishes.
fn run_version<A: Amount>(pipeline: Pipeline, times: Range<i64>, rows: &mut Rows) {
    let test = TestKit::new(pipeline);
    let (feed, input) = test.input::<i64>("in");
    let payments = input
        .event_time(|time| *time, ms(20))
        .map(|time| (time % KEYS, time, A::of(cents_at(time))));
    let keyed = || payments.clone().key_by(|payment| payment.0);
    let windows = |id, windowed: WindowedStream<i64, Payment<A>>| {
        A::migrated(windowed.reduce(id, add)).map(|window| row(&window.value))
    };

    let steps = [
        (
            "reduce",
            A::migrated(keyed().reduce("reduce", add)).map(|sum| row(&sum)),
        ),
        (
            "process",
            A::migrated(keyed().process("process", Sum(PhantomData))),
        ),
        (
            "ordered",
            A::migrated(keyed().process_in_time_order("ordered", Sum(PhantomData))),
        ),
        (
            "tumbling",
            windows("tumbling", keyed().window(Tumbling::of(ms(50)))),
        ),
        (
            "sessions",
            windows("sessions", keyed().window(Session::with_gap(ms(1000)))),
        ),
        (
            "counted",
            windows("counted", keyed().window(Count::tumbling(4))),
        ),
        (
            "interval",
            A::migrated(keyed().interval_join("interval", keyed(), KEYS..=KEYS, pair)),
        ),
        (
            "table",
            A::migrated(
                keyed().join_table("table", keyed().table(), |payment, row| {
                    pair(&payment, row.unwrap())
                }),
            ),
        ),
        (
            "join",
            A::migrated(
                keyed()
                    .window(Tumbling::of(ms(10)))
                    .join("join", keyed(), pair),
            ),
        ),
    ];
    let outputs = steps.map(|(id, step)| (id, test.output(&format!("{id}-out"), step)));

    feed.send_all(times.clone());
    if times.end == END {
        test.finish()
    } else {
        test.stop()
    }
    .unwrap();
    for (id, output) in outputs {
        let rows = rows.entry(id).or_default();
        rows.extend(output.take());
        rows.sort();
    }
}

fn model() -> Rows {
    let mut rows = Rows::new();
    for key in 0..KEYS {
        let times = (key..END).step_by(KEYS as usize);
        let amounts: Vec<_> = times.map(cents_at).collect();
        let sums = |size| Vec::from_iter(amounts.chunks(size).map(|it| it.iter().sum::<u64>()));
        let running: Vec<u64> = (1..=amounts.len())
            .map(|n| amounts[..n].iter().sum())
            .collect();
        let pairs_in = |it: &[u64]| [2 * it[0], it[0] + it[1], it[0] + it[1], 2 * it[1]];
        let steps = [
            ("reduce", running.clone()),
            ("process", running.clone()),
            ("ordered", running),
            ("tumbling", sums(10)),
            ("sessions", sums(amounts.len())),
            ("counted", sums(4)),
            (
                "interval",
                amounts.windows(2).map(|it| it[0] + it[1]).collect(),
            ),
            ("table", amounts.iter().map(|cents| 2 * cents).collect()),
            ("join", amounts.chunks(2).flat_map(pairs_in).collect()),
        ];
        for (id, amounts) in steps {
            let of_key = sorted(amounts).into_iter().map(|cents| (key, cents));
            rows.entry(id).or_default().extend(of_key);
        }
    }
    rows
}

#[test]
fn a_type_evolves_and_is_migrated_once_while_state_is_rescaled_and_moved() {
    for seed in 0..6 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let scratch = Scratch::new();
        let mut pipeline = || {
            let pipeline = Pipeline::new("job").parallelism(rng.usize(1..=3));
            let pipeline = pipeline.state_dir(scratch.path("state"));
            match seed {
                0 | 1 => pipeline,
                2 | 3 => pipeline.state_on_disk(),
                _ if rng.bool() => pipeline.state_on_disk().state_memory(tejo::Size(1)),
                _ => pipeline,
            }
        };

        let rows = &mut Rows::new();
        run_version::<First>(pipeline(), 0..43, rows);
        // Half of the jobs skip the second version, and so take both migrations.
        if seed % 2 == 0 {
            run_version::<Second>(pipeline(), 43..87, rows);
        } else {
            run_version::<First>(pipeline(), 43..87, rows);
        }
        run_version::<Third>(pipeline(), 87..131, rows);
        run_version::<Third>(pipeline(), 131..END, rows);
        assert_eq!(*rows, model(), "seed {seed}");
    }
}

#[test]
fn a_new_job_goes_on_from_the_exports_of_all_steps() {
    in_memory_and_on_disk(|job| {
        let rows = &mut Rows::new();
        run_version::<Third>(job.pipeline(), 0..87, rows);

        let successor = job
            .pipeline()
            .parallelism(3)
            .state_dir(job.scratch.path("new"));
        for id in model().keys() {
            let export = job.scratch.run(&format!("state state --export {id}"), 0);
            job.scratch.write(id, export);
            successor.load_state(id, job.scratch.path(id));
        }
        let cents: u64 = (0..87).step_by(KEYS as usize).map(cents_at).sum();
        let line = format!(r#"{{"key":0,"value":{{"cents":{cents}}}}}"#);
        assert!(job.scratch.text("process").lines().any(|own| own == line));
        assert_eq!(job.scratch.json("process").len(), 1 + KEYS as usize);
        assert_says(job.scratch.text("tumbling"), &["\"panes\"", "\"start\":50"]);

        run_version::<Third>(successor, 87..END, rows);
        assert_eq!(*rows, model());
    });
}
