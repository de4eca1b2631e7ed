//! What supervisors do about panics, outages and permanent errors.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicU32, Ordering::SeqCst},
};

use tejo::{
    Error, ErrorKind, Outbox, Restarts, Result, Sink, Source, SourceStatus, observe::State,
    prelude::*, testkit::TestKit,
};

use crate::support::*;

fn durable(scratch: &Scratch) -> Pipeline {
    let restarts = Restarts::default().backoff(ms(1), ms(4));
    Pipeline::new("supervised")
        .parallelism(3)
        .batch_size(50)
        .state_dir(scratch.path("state"))
        .checkpoint_interval(ms(5))
        .restarts(restarts)
}

/// Running sums by last digit. The state is changed before `check` may panic.
fn sums(numbers: Stream<u64>, check: impl Fn(u64) + Send + Sync + 'static) -> Stream<(u64, u64)> {
    numbers
        .key_by(|number| number % 10)
        .fold("sum", 0, move |sum, number| {
            *sum += number;
            check(number);
        })
}

fn sums_without(skipped: &[u64]) -> Vec<(u64, u64)> {
    let mut sums = [0; 10];
    sorted(
        (0..3000)
            .filter(|number| !skipped.contains(number))
            .map(|number| {
                sums[number as usize % 10] += number;
                (number % 10, sums[number as usize % 10])
            }),
    )
}

#[test]
fn a_record_that_always_panics_ends_as_one_dead_letter_and_a_second_pipeline_goes_on() {
    let bystander = Pipeline::new("bystander").rate(5000.0);
    let seen = bystander
        .source("in", items(0_u64..))
        .map(|number| number)
        .collect("out");
    let bystander = bystander.start().unwrap();

    let scratch = Scratch::new();
    let pipeline = durable(&scratch).rate(20_000.0);
    // The bystander must make progress between each panic and the next.
    let watched = bystander.clone();
    let progress = Arc::new(Mutex::new(Vec::new()));
    let noted = progress.clone();
    let check = move |number| {
        if number == 1234 || number == 2999 {
            noted.lock().unwrap().push(watched.observe().state);
            panic!("unlucky {number}");
        }
    };
    sums(pipeline.source("in", items(0..3000)), check)
        .sink("out", write(scratch.path("out.jsonl")).unwrap());
    pipeline
        .dead_letters()
        .sink("dead", write(scratch.path("dead.jsonl")).unwrap());
    let summary = pipeline.run().unwrap();

    let got = sorted(
        scratch
            .json("out.jsonl")
            .into_iter()
            .map(|row| serde_json::from_value(row).unwrap()),
    );
    assert_same(&got, &sums_without(&[1234, 2999]), "sums");
    let letters = scratch.json("dead.jsonl");
    assert_eq!(
        sorted(letters.iter().map(|letter| letter["record"].as_u64())),
        [Some(1234), Some(2999)]
    );
    assert_says(
        &letters[0],
        &[
            "\"operator\":\"sum\"",
            "panicked at",
            "supervision.rs",
            "unlucky",
            "\"line\":",
        ],
    );
    assert_eq!(
        (
            summary.totals.records_in,
            summary.totals.records_out,
            summary.totals.dead
        ),
        (3000, 2998, 2)
    );
    assert!(
        summary.restarts.len() >= 3
            && summary
                .restarts
                .iter()
                .all(|restart| restart.rolled_back && restart.operator.as_deref() == Some("sum"))
    );

    bystander.stop();
    let bystander = bystander.wait().unwrap();
    assert!(
        progress
            .lock()
            .unwrap()
            .iter()
            .all(|state| *state == State::Running)
    );
    assert!(
        bystander.restarts.is_empty() && seen.take().into_iter().eq(0..bystander.totals.records_in)
    );
}

#[test]
fn a_panic_that_does_not_recur_costs_only_a_rollback() {
    let scratch = Scratch::new();
    let panics = AtomicU32::new(0);
    let pipeline = durable(&scratch);
    let numbers = pipeline.source("in", items(0..3000)).try_map(|number| {
        if *number == 7 {
            Err("seven")
        } else {
            Ok(*number)
        }
    });
    let out = sums(numbers, move |number| {
        assert!(number != 2000 || panics.fetch_add(1, SeqCst) > 0)
    })
    .collect("out");
    let summary = pipeline.run().unwrap();
    assert_same(&out.sorted(), &sums_without(&[7]), "sums");
    assert_eq!(
        (
            summary.restarts.len(),
            summary.totals.dead,
            summary.dead_letters.len()
        ),
        (1, 1, 1)
    );
}

#[test]
fn the_guilty_record_is_found_in_every_kind_of_step() {
    type Step = fn(Stream<i64>) -> Stream<i64>;
    fn check(number: i64) -> i64 {
        assert_ne!(number, 77);
        number
    }
    let steps: [Step; 6] = [
        |stream| stream.map(check),
        |stream| stream.parallel_map(check),
        |stream| {
            stream.map_async(Async::default(), |number| async move {
                Ok::<_, Error>(check(number))
            })
        },
        |stream| stream.event_time(|number| check(*number), ms(0)),
        |stream| {
            stream
                .map(|number| number)
                .key_by(|number| check(*number))
                .reduce("last", |_, number| number)
        },
        |stream| {
            stream
                .key_by(|number| check(*number))
                .reduce("last", |_, number| number)
        },
    ];
    for (index, step) in steps.into_iter().enumerate() {
        let scratch = Scratch::new();
        let pipeline = durable(&scratch);
        let out = step(pipeline.source("in", items(0..200))).collect("out");
        let summary = pipeline
            .run()
            .unwrap_or_else(|error| panic!("step {index}: {error}"));
        assert_same(
            &out.sorted(),
            &(0..200).filter(|number| *number != 77).collect::<Vec<_>>(),
            index,
        );
        assert_eq!(
            summary
                .dead_letters
                .iter()
                .map(|letter| letter.record.as_i64())
                .collect::<Vec<_>>(),
            [Some(77)],
            "step {index}"
        );
    }
}

#[test]
fn without_a_state_folder_a_panic_stops_the_pipeline_unless_it_is_skipped() {
    let run = |skip| {
        let pipeline = Pipeline::new("fragile");
        let quotients = pipeline
            .source("in", items([1, 0, 2]))
            .map(|number| 10 / number)
            .named("divide");
        let out = if skip {
            quotients.skip_on_panic()
        } else {
            quotients
        }
        .collect("out");
        pipeline
            .run()
            .map(|summary| (out.take(), summary.dead_letters))
    };
    let error = run(false).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Panic);
    assert_says(
        error,
        &["operator `divide`", "divide by zero", "skip_on_panic"],
    );
    let (results, letters) = run(true).unwrap();
    assert_eq!(
        (results, letters.len(), &letters[0].record),
        (vec![10, 5], 1, &0.into())
    );
}

#[test]
fn too_many_restarts_fail_the_pipeline_and_leave_its_state_for_the_next_start() {
    let scratch = Scratch::new();
    let run = |broken: bool| {
        let pipeline = durable(&scratch).rate(20_000.0);
        let stream = sums(pipeline.source("in", items(0..3000)), move |number| {
            assert!(!broken || number < 2000, "a bug")
        });
        stream
            .restarts(Restarts::at_most(3, ms(3_600_000)).backoff(ms(1), ms(1)))
            .sink("out", write(scratch.path("out.jsonl")).unwrap());
        let handle = pipeline.start().unwrap();
        (handle.clone().wait(), handle.observe())
    };
    let (outcome, seen) = run(true);
    assert_says(
        outcome.unwrap_err(),
        &[
            "operator `sum`",
            "a bug",
            "gave up after 3 restarts within 1h",
        ],
    );
    assert_eq!((seen.state, seen.restarts.len()), (State::Failed, 3));
    assert!(run(false).0.unwrap().resumed_from.is_some());
    let got = sorted(
        scratch
            .json("out.jsonl")
            .into_iter()
            .map(|row| serde_json::from_value(row).unwrap()),
    );
    assert_same(&got, &sums_without(&[]), "sums");
}

#[test]
fn a_pipeline_that_waits_to_restart_holds_up_no_other_and_stays_stopped_if_stopped() {
    let scratch = Scratch::new();
    let pipeline =
        durable(&scratch).restarts(Restarts::default().backoff(ms(3_600_000), ms(3_600_000)));
    sums(pipeline.source("in", items(0..10)), |_| panic!()).discard("out");
    let handle = pipeline.start().unwrap();
    wait_until("it waits", || handle.observe().state == State::Restarting);
    let other = Pipeline::new("other");
    sums(other.source("in", items(0..3000)), |_| {}).discard("out");
    assert_eq!(other.run().unwrap().totals.records_out, 3000);
    handle.stop();
    let summary = handle.wait().unwrap();
    assert_eq!((summary.state, summary.restarts.len()), (State::Stopped, 1));
}

/// A source and a sink whose calls fail as a script says, one entry for each call.
struct Flaky {
    script: Vec<Option<Error>>,
    next: u32,
    written: Arc<Mutex<Vec<u32>>>,
}

impl Flaky {
    fn new(script: &str) -> Self {
        let step = |letter| match letter {
            'r' => Some(Error::retryable("connection reset")),
            'p' => Some(Error::permanent("wrong password")),
            _ => None,
        };
        Self {
            script: script.chars().rev().map(step).collect(),
            next: 0,
            written: Arc::default(),
        }
    }

    fn call(&mut self) -> Result {
        self.script.pop().flatten().map_or(Ok(()), Err)
    }
}

impl Source for Flaky {
    type Record = u32;
    type Position = u32;

    async fn open(&mut self, resume: Option<u32>) -> Result {
        self.call().map(|()| self.next = resume.unwrap_or(0))
    }

    async fn read(&mut self, out: &mut Outbox<u32>) -> Result<SourceStatus> {
        self.call()?;
        out.push(self.next);
        self.next += 1;
        Ok(if self.next < 5 {
            SourceStatus::More
        } else {
            SourceStatus::End
        })
    }

    fn position(&self) -> u32 {
        self.next
    }
}

impl Sink for Flaky {
    type Record = u32;
    type State = ();

    async fn write(&mut self, records: &mut Vec<u32>) -> Result {
        self.call()
            .map(|()| self.written.lock().unwrap().append(records))
    }

    async fn reconnect(&mut self) -> Result {
        self.call()
    }
}

fn connect(source: &str, sink: &str) -> Result<(tejo::Summary, Vec<u32>)> {
    let test = TestKit::default();
    let sink = Flaky::new(sink);
    let written = sink.written.clone();
    let counts = test
        .source("from", Flaky::new(source))
        .key_by(|_| ())
        .sum("sum", |number| *number);
    counts
        .map(|(_, sum)| sum)
        .sink("to", sink)
        .restarts(Restarts::at_most(4, ms(60_000)));
    test.finish()
        .map(|summary| (summary, written.lock().unwrap().clone()))
}

#[test]
fn a_connector_is_restarted_alone_with_growing_waits() {
    let (summary, written) = connect("...rrrr", "rr").unwrap();
    assert_eq!(written, [0, 1, 3, 6, 10]);
    assert!(
        summary
            .restarts
            .iter()
            .all(|restart| !restart.rolled_back && restart.cause == "connection reset")
    );
    let times: Vec<_> = summary
        .restarts
        .iter()
        .filter(|restart| restart.operator.as_deref() == Some("from"))
        .map(|restart| restart.at.millis())
        .collect();
    assert_eq!((times.len(), summary.restarts.len()), (4, 6));
    for (pair, full) in times.windows(2).zip([100, 200, 400]) {
        assert!(
            (full / 2..=full + 1).contains(&(pair[1] - pair[0])),
            "{times:?}"
        );
    }
}

#[test]
fn a_connector_fails_at_start_on_a_permanent_error_and_past_its_limit() {
    assert_says(
        connect("r", "").unwrap_err(),
        &["operator `from`: connection reset"],
    );
    assert_says(
        connect("..p", "").unwrap_err(),
        &["operator `from`: wrong password"],
    );
    assert_says(
        connect("", "rrrrr").unwrap_err(),
        &["operator `to`: connection reset", "gave up after 4"],
    );
}

#[test]
fn checkpoints_complete_under_backpressure_and_a_slow_one_names_its_holder() {
    let scratch = Scratch::new();
    let gate = Arc::new(tokio::sync::Semaphore::new(0));
    let test = TestKit::new(
        durable(&scratch)
            .checkpoint_interval(ms(100))
            .slow_checkpoint(ms(5000)),
    );
    sums(test.source("in", items(0..)), |_| {})
        .sink("slow", crate::flow::Gated(gate.clone(), Default::default()));
    test.advance(ms(6000));
    assert_eq!(test.observe().checkpoint_held_by.as_deref(), Some("slow"));
    // The slow checkpoint is followed by a pause of 5 s.
    for _ in 0..900 {
        gate.add_permits(1);
        test.advance(ms(10));
    }
    let seen = test.observe();
    assert!(
        seen.checkpoints.len() >= 3 && seen.checkpoint_held_by.is_none(),
        "{}",
        seen.checkpoints.len()
    );
    assert!(scratch.names("state/checkpoints").len() <= 3);
}

#[test]
fn many_records_that_panic_close_together_do_not_use_up_the_restarts() {
    let scratch = Scratch::new();
    let pipeline = Pipeline::new("poisoned")
        .state_dir(scratch.path("state"))
        .checkpoint_interval(ms(3_600_000));
    let poison = Vec::from_iter(1000..1060);
    let out = sums(pipeline.source("in", items(0..3000)), |number| {
        assert!(!(1000..1060).contains(&number))
    })
    .collect("out");
    assert_eq!(pipeline.run().unwrap().totals.dead, 60);
    assert_same(&out.sorted(), &sums_without(&poison), "sums");
}

#[test]
fn a_connector_is_tried_again_for_as_long_as_it_takes() {
    let test = TestKit::default();
    let source = Flaky::new(&format!("...{}", "r".repeat(150)));
    let out = test.output("out", test.source("from", source));
    test.advance(ms(600_000));
    let seen = test.observe();
    assert_says(
        seen.waiting_for.unwrap(),
        &["operator `from` is reconnecting: connection reset"],
    );
    test.finish().unwrap();
    assert_eq!(out.take(), [0, 1, 2, 3, 4]);
}
