//! The remedies of supervision and of changed programs, as a library's user meets them.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use tejo::{
    Error, Outbox, Result, Sink, Source, SourceStatus,
    actor::{Actor, ActorContext, Handler, Port, Ports},
    prelude::*,
    testkit::TestKit,
};

use super::{Case, Scenario};
use crate::{served::notes, support::*};

fn durable(scenario: &Scenario) -> Pipeline {
    Pipeline::new("case")
        .parallelism(2)
        .state_dir(scenario.path("state"))
}

/// Sends the numbers through `steps`, and stops at a checkpoint or ends the input.
fn send(
    pipeline: Pipeline,
    numbers: &[i64],
    ends: bool,
    steps: fn(Stream<i64>) -> Stream<i64>,
) -> Result<Vec<i64>> {
    let test = TestKit::new(pipeline);
    let (input, stream) = test.input::<i64>("in");
    let out = test.output("out", steps(stream));
    // Feeding a pipeline that cannot start would panic.
    if !numbers.is_empty() {
        input.send_all(numbers.iter().copied());
    }
    if ends { test.finish() } else { test.stop() }.map(|_| out.take())
}

fn sum(numbers: Stream<i64>) -> Stream<i64> {
    numbers
        .key_by(|_| 0)
        .sum("sum", |number| *number)
        .map(|(_, sum)| sum)
}

/// A program that has summed 1 and 2 is changed to `changed`. Undoing that and dropping the state
/// both lead on.
#[track_caller]
fn change(scenario: &Scenario, says: &str, changed: fn(Stream<i64>) -> Stream<i64>, afresh: i64) {
    send(durable(scenario), &[1, 2], false, sum).unwrap();
    scenario.advised(
        send(durable(scenario), &[], false, changed).unwrap_err(),
        &[says, "`Pipeline::drop_state(\"sum\")`"],
    );
    assert_eq!(send(durable(scenario), &[4], false, sum), Ok(vec![7]));
    scenario.exact(
        send(durable(scenario).drop_state("sum"), &[5], false, changed),
        Ok(vec![afresh]),
    );
}

fn divide(
    pipeline: Pipeline,
    divisors: impl IntoIterator<Item = i64>,
    skips: bool,
) -> Result<Vec<i64>> {
    let quotients = pipeline
        .source("in", items(Vec::from_iter(divisors)))
        .map(|divisor| 10 / divisor);
    let out = if skips {
        quotients.skip_on_panic()
    } else {
        quotients
    }
    .collect("out");
    pipeline.run().map(|_| out.take())
}

/// Sums its input, and gives the total at the end.
struct Total<const DECLARES: bool>;

impl<const DECLARES: bool> Total<DECLARES> {
    const OUT: Port<Self, i64> = Port::new("out");
    const OTHER: Port<Self, i64> = Port::new("other");
}

impl<const DECLARES: bool> Actor for Total<DECLARES> {
    type State = i64;

    fn outputs(ports: &mut Ports<Self>) {
        ports.add(if DECLARES { Self::OUT } else { Self::OTHER });
    }

    async fn ended(&mut self, cx: &mut ActorContext<Self>) -> Result {
        let total = *cx.state();
        cx.emit(Self::OUT, total).await
    }
}

impl<const DECLARES: bool> Handler<i64> for Total<DECLARES> {
    async fn handle(&mut self, number: i64, cx: &mut ActorContext<Self>) -> Result {
        *cx.state() += number;
        Ok(())
    }
}

fn total<const DECLARES: bool>(
    pipeline: Pipeline,
    instances: usize,
    numbers: &[i64],
    ends: bool,
) -> Result<Vec<i64>> {
    let test = TestKit::new(pipeline);
    let (input, stream) = test.input::<i64>("in");
    let actor = test
        .actor("total", || Total::<DECLARES>)
        .parallelism(instances);
    test.connect(stream, actor.input(), Routing::global());
    let out = test.output(
        "out",
        actor.output(if DECLARES { Total::OUT } else { Total::OTHER }),
    );
    // Feeding a pipeline that cannot start would panic.
    if !numbers.is_empty() {
        input.send_all(numbers.iter().copied());
    }
    if ends { test.finish() } else { test.stop() }.map(|_| out.take())
}

/// Takes a minute for each write.
struct Sluggish(tokio::sync::mpsc::UnboundedSender<i64>);

impl Sink for Sluggish {
    type Record = i64;
    type State = ();

    async fn write(&mut self, records: &mut Vec<i64>) -> Result {
        tokio::time::sleep(ms(60_000)).await;
        records
            .drain(..)
            .try_for_each(|record| self.0.send(record))
            .map_err(Error::permanent)
    }
}

fn stop_sluggish(pipeline: Pipeline) -> Result<Vec<i64>> {
    let test = TestKit::new(pipeline);
    let (sender, mut receiver) = tokio::sync::mpsc::unbounded_channel();
    let (input, stream) = test.input::<i64>("in");
    stream.sink("out", Sluggish(sender));
    input.send(1);
    test.stop()
        .map(|_| std::iter::from_fn(|| receiver.try_recv().ok()).collect())
}

/// Gives one number, and does not look for more once it has ended.
struct Once(bool);

impl Source for Once {
    type Record = i64;
    type Position = bool;

    async fn open(&mut self, resume: Option<bool>) -> Result {
        self.0 = resume.unwrap_or(false);
        Ok(())
    }

    async fn read(&mut self, out: &mut Outbox<i64>) -> Result<SourceStatus> {
        if !std::mem::replace(&mut self.0, true) {
            out.push(1);
        }
        Ok(SourceStatus::End)
    }

    fn position(&self) -> bool {
        self.0
    }
}

pub const CASES: &[Case] = &[
    ("engine: an id is gone", |scenario| {
        change(scenario, "give that id back", |numbers| numbers, 5)
    }),
    ("engine: another kind of operator", |scenario| {
        let count = |numbers: Stream<i64>| {
            numbers
                .key_by(|_| 0)
                .window(Count::tumbling(1))
                .count("sum")
                .map(|_| 1)
        };
        change(scenario, "change it back", count, 1);
    }),
    ("engine: another type of state", |scenario| {
        let text = |numbers: Stream<i64>| {
            let texts = numbers
                .key_by(|_| 0)
                .fold("sum", String::new(), |text, number| {
                    *text += &number.to_string()
                });
            texts.map(|(_, text)| text.parse().unwrap())
        };
        change(scenario, "change it back", text, 5);
    }),
    ("engine: an actor cannot be rescaled", |scenario| {
        total::<true>(durable(scenario), 1, &[1, 2], false).unwrap();
        scenario.advised(
            total::<true>(durable(scenario), 2, &[], false).unwrap_err(),
            &["set its parallelism to 1"],
        );
        scenario.exact(total::<true>(durable(scenario), 1, &[4], true), Ok(vec![7]));
    }),
    ("engine: an actor's output is not declared", |scenario| {
        let error = total::<false>(Pipeline::new("case"), 1, &[1], true).unwrap_err();
        scenario.advised(error, &["add it in `Actor::outputs`"]);
        scenario.exact(
            total::<true>(Pipeline::new("case"), 1, &[1], true),
            Ok(vec![1]),
        );
    }),
    (
        "engine: new input for an actor that has given its last results",
        |scenario| {
            let run = |pipeline: Pipeline, more: &str| {
                scenario.append("in", more);
                let actor = pipeline.actor("total", || Total::<true>).parallelism(1);
                pipeline.connect(
                    pipeline.source("in", read(scenario.path("in"))?),
                    actor.input(),
                    Routing::global(),
                );
                let out = actor.output(Total::OUT).collect("out");
                pipeline.run().map(|_| out.take())
            };
            assert_eq!(run(durable(scenario), "1\n2\n"), Ok(vec![3]));
            scenario.advised(
                run(durable(scenario), "4\n").unwrap_err(),
                &["there is new input", "drop_state(\"total\")"],
            );
            scenario.exact(run(durable(scenario).drop_state("total"), ""), Ok(vec![4]));
        },
    ),
    ("engine: a source that has ended is reset", |scenario| {
        let run = |pipeline: Pipeline| {
            let out = sum(pipeline.source("in", Once(false))).collect("out");
            pipeline.run().map(|_| out.take())
        };
        assert_eq!(
            [run(durable(scenario)), run(durable(scenario))],
            [Ok(vec![1]), Ok(vec![])]
        );
        let items = "run namesake --reset-state --stop-timeout 1 --out - --state-dir items";
        scenario.run(items, 0);
        scenario.advised(
            scenario.run(items, 0),
            &[
                "source `in` reads nothing",
                "`reopens`",
                "has it begin again, which repeats",
            ],
        );
        scenario.exact(run(durable(scenario).reset_state("in")), Ok(vec![2]));
    }),
    (
        "engine: another kind of input, and it is changed back",
        |scenario| {
            let from_file = |more: &str| {
                scenario.append("in", more);
                let pipeline = durable(scenario);
                let out = pipeline
                    .source("in", read::<i64>(scenario.path("in"))?)
                    .collect("out");
                pipeline.run().map(|_| out.take())
            };
            assert_eq!(from_file("1\n"), Ok(vec![1]));
            let pipeline = durable(scenario);
            pipeline.source("in", items([7_i64])).collect("out");
            scenario.advised(
                pipeline.run().unwrap_err(),
                &["another kind of input", "change it back"],
            );
            scenario.exact(from_file("2\n"), Ok(vec![2]));
        },
    ),
    ("engine: a panic, and a state folder", |scenario| {
        scenario.advised(
            divide(Pipeline::new("case"), [1, 0, 2], false).unwrap_err(),
            &["with a state folder"],
        );
        scenario.exact(divide(durable(scenario), [1, 0, 2], false), Ok(vec![10, 5]));
    }),
    ("engine: a panic, and skipping", |scenario| {
        scenario.advised(
            divide(Pipeline::new("case"), [1, 0, 2], false).unwrap_err(),
            &["`skip_on_panic` skips it"],
        );
        scenario.exact(
            divide(Pipeline::new("case"), [1, 0, 2], true),
            Ok(vec![10, 5]),
        );
    }),
    ("engine: too many records panic", |scenario| {
        let divisors = || std::iter::repeat_n(0, 1100).chain([2]);
        let pipeline = || {
            durable(scenario)
                .parallelism(1)
                .checkpoint_interval(Duration::MAX)
        };
        scenario.advised(
            divide(pipeline(), divisors(), false).unwrap_err(),
            &["call `skip_on_panic` on it"],
        );
        scenario.exact(divide(pipeline(), divisors(), true), Ok(vec![5]));
    }),
    ("engine: a stop takes too long", |scenario| {
        scenario.advised(
            stop_sluggish(Pipeline::new("case")).unwrap_err(),
            &["raise `Pipeline::stop_timeout`"],
        );
        scenario.exact(
            stop_sluggish(Pipeline::new("case").stop_timeout(ms(120_000))),
            Ok(vec![1]),
        );
    }),
    ("engine: an actor is hung", |scenario| {
        let command =
            "run trouble --in in.jsonl --out out.jsonl --state-dir state --hang-timeout 100ms";
        scenario.write("in.jsonl", notes("hang", 1));
        scenario.write("hang", "");
        scenario.fails(command, &["is hung", "have its code return"]);
        scenario.remove("hang");
        scenario.gives(command, "out.jsonl", notes("hang", 1));
    }),
    ("engine: a savepoint with no state folder", |scenario| {
        let save = |pipeline: Pipeline| {
            let is_saved = Arc::new(AtomicBool::new(false));
            let watched = is_saved.clone();
            let numbers = std::iter::repeat(1).take_while(move |_| !watched.load(SeqCst));
            pipeline.source("in", items(numbers)).discard("out");
            let handle = pipeline.start()?;
            let saved = handle.savepoint("now").wait();
            is_saved.store(true, SeqCst);
            handle.wait().and(saved)
        };
        scenario.advised(
            save(Pipeline::new("case")).unwrap_err(),
            &["needs a state folder; set one"],
        );
        scenario.exact(
            save(durable(scenario)).map(|()| scenario.names("state/savepoints")),
            Ok(vec!["now".to_owned()]),
        );
    }),
    ("engine: a queue begins with bad records", |scenario| {
        scenario.write("in.jsonl", "{}\n".repeat(150) + &notes("a", 1));
        let run = |flags: &str| {
            let mut command =
                scenario.command(&format!("run trouble --in - --out out.jsonl {flags}"));
            let mut process = Program::of(command.stdin(std::process::Stdio::piped()));
            let mut input = process.child().stdin.take().unwrap();
            std::io::Write::write_all(&mut input, scenario.text("in.jsonl").as_bytes()).unwrap();
            drop(input);
            String::from_utf8(process.output().stderr).unwrap()
        };
        scenario.advised(run(""), &["give the pipeline a state folder"]);
        run("--state-dir state");
        scenario.exact(scenario.text("out.jsonl"), notes("a", 1));
    }),
];
