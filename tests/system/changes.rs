//! Resuming after the program, its input or its state folder has changed.

use serde::{Deserialize, Serialize};
use tejo::{Data, Result, prelude::*, testkit::TestKit};

use crate::support::*;

/// Runs `steps` on these numbers, stops at a checkpoint, and gives what came out.
fn resume<T: Data>(
    scratch: &Scratch,
    pipeline: Pipeline,
    input: &[i64],
    steps: impl FnOnce(Stream<i64>) -> Stream<T>,
) -> Result<Vec<T>> {
    let test = TestKit::new(pipeline.state_dir(scratch.path("state")));
    let (feed, stream) = test.input::<i64>("in");
    let out = test.output("out", steps(stream));
    for number in input.iter() {
        feed.send(*number);
    }
    test.stop().map(|_| out.take())
}

fn plain() -> Pipeline {
    Pipeline::new("changing").parallelism(2)
}

fn per_window(size: i64) -> impl FnOnce(Stream<i64>) -> Stream<u64> {
    move |stream| {
        stream
            .event_time(|time| *time, ms(0))
            .key_by(|_| 0)
            .window(Tumbling::of(ms(size)))
            .count("count")
            .map(|window| window.value)
    }
}

fn files(scratch: &Scratch) -> Vec<Vec<u8>> {
    let paths = scratch
        .names("state/checkpoints")
        .into_iter()
        .flat_map(|id| ["manifest", "state"].map(|file| format!("state/checkpoints/{id}/{file}")));
    paths
        .map(|path| std::fs::read(scratch.path(&path)).unwrap())
        .collect()
}

#[test]
fn a_new_stateless_step_and_another_parallelism_are_fine_and_lateness_is_remembered() {
    let scratch = Scratch::new();
    assert_eq!(
        resume(&scratch, plain(), &[1, 5], per_window(10)),
        Ok(vec![])
    );
    let with_filter = |stream: Stream<i64>| per_window(10)(stream.filter(|time| *time != 7));
    assert_eq!(
        resume(
            &scratch,
            plain().parallelism(5),
            &[4, 6, 7, 10],
            with_filter
        ),
        Ok(vec![3])
    );
}

#[test]
fn a_changed_window_or_a_lost_operator_is_refused_with_the_checkpoint_intact() {
    let scratch = Scratch::new();
    resume(&scratch, plain(), &[1, 5], per_window(10)).unwrap();
    let before = files(&scratch);
    assert_says(
        resume(&scratch, plain(), &[], per_window(20)).unwrap_err(),
        &["`count`", "from `tumbling 10ms` to `tumbling 20ms`"],
    );
    assert_says(
        resume(&scratch, plain(), &[], |stream| stream).unwrap_err(),
        &[
            "no stateful operator with the id `count`",
            "`Pipeline::drop_state(\"count\")`",
        ],
    );
    assert_says(
        resume(&scratch, plain(), &[], |stream| {
            stream.key_by(|_| 0).count("count")
        })
        .unwrap_err(),
        &["was a `window`"],
    );
    assert_eq!(files(&scratch), before);
    assert_eq!(
        resume(
            &scratch,
            plain().drop_state("count"),
            &[6, 20],
            per_window(20)
        ),
        Ok(vec![1])
    );
}

#[test]
fn a_type_that_cannot_be_read_is_refused_and_a_renamed_one_is_not() {
    #[derive(Clone, Debug, Default, Serialize, Deserialize)]
    struct Old {
        total: i64,
    }
    #[derive(Clone, Debug, Default, Serialize, Deserialize)]
    struct Renamed {
        total: i64,
    }
    #[derive(Clone, Debug, Default, Serialize, Deserialize)]
    struct Wider {
        total: i64,
        note: String,
    }
    let scratch = Scratch::new();
    let keyed = |stream: Stream<i64>| stream.key_by(|_| 0);
    resume(&scratch, plain(), &[5], |stream| {
        keyed(stream).fold("sum", Old::default(), |sum, n| sum.total += n)
    })
    .unwrap();
    let wider = resume(&scratch, plain(), &[], |stream| {
        keyed(stream).fold("sum", Wider::default(), |_, _| {})
    });
    assert_says(
        wider.unwrap_err(),
        &[
            "operator `sum`",
            "field `note` of the state is new",
            "key 0: missing field `note`",
        ],
    );
    let rekeyed = resume(&scratch, plain(), &[], |stream| {
        stream
            .key_by(|_| 'k')
            .fold("sum", Old::default(), |_, _| {})
    });
    assert_says(
        rekeyed.unwrap_err(),
        &["operator `sum`", "the key was a number and is a character"],
    );
    let renamed = resume(&scratch, plain(), &[2], |stream| {
        keyed(stream).fold("sum", Renamed::default(), |sum, n| sum.total += n)
    });
    assert_eq!(renamed.unwrap()[0].1.total, 7);
}

#[test]
fn loosely_typed_and_broadcast_state_comes_back() {
    let scratch = Scratch::new();
    let steps = |stream: Stream<i64>| {
        let (rules, numbers) = stream.split(|number| *number < 0);
        let scaled = numbers.with_broadcast(
            "scale",
            rules,
            |factor: &mut i64, rule| *factor = -rule,
            |factor, number| [factor * number],
        );
        scaled
            .key_by(|_| ())
            .fold("seen", serde_json::Value::Null, |seen, number| {
                *seen = serde_json::json!({ "before": seen, "now": number })
            })
    };
    resume(&scratch, plain(), &[-3, 1], steps).unwrap();
    let seen = resume(&scratch, plain().parallelism(3), &[2], steps)
        .unwrap()
        .remove(0)
        .1;
    assert_eq!(
        (&seen["before"]["now"], &seen["now"]),
        (&3.into(), &6.into())
    );
}

const PARITY: &str = "run parity --in in.jsonl --even even.jsonl --odd odd.jsonl --state-dir state \
     --checkpoint-interval 10ms";

/// Leaves a run that was stopped partway, with two checkpoints.
fn stopped(command: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("in.jsonl", numbers(0..20_000));
    let mut process = scratch.spawn(&format!("{command} --rate 200"));
    wait_until("there are checkpoints", || {
        scratch.checkpoint() > 3 && scratch.text("even.jsonl").len() > 100
    });
    assert_says(scratch.run(command, 1), &["state folder state is in use"]);
    process.signal("TERM");
    process.finish(0);
    scratch
}

#[test]
fn another_input_or_output_file_is_refused_and_a_grown_input_is_not() {
    let scratch = stopped(PARITY);
    let before = files(&scratch);
    let output = scratch.text("even.jsonl");
    for replacement in [numbers(1..30_000), numbers(0..3)] {
        scratch.write("in.jsonl", replacement);
        assert_says(
            scratch.run(PARITY, 1),
            &["in.jsonl is not the file that was being read"],
        );
    }
    scratch.write("in.jsonl", numbers(0..21_000));
    scratch.write("other.jsonl", "precious\n".repeat(10_000));
    assert_says(
        scratch.run(&PARITY.replace("even.jsonl", "other.jsonl"), 1),
        &["other.jsonl does not begin with"],
    );
    assert!(
        files(&scratch) == before
            && scratch.text("even.jsonl") == output
            && scratch.text("other.jsonl").len() == 90_000
    );
    scratch.run(PARITY, 0);
    assert!(scratch.text("even.jsonl") == parity_side(0..21_000, 0));
}

#[test]
fn an_input_that_has_moved_is_still_the_same_partition() {
    let scratch = Scratch::new();
    scratch.write(
        "a.jsonl",
        (0..2000)
            .map(|time| format!("{time}\n"))
            .collect::<String>(),
    );
    let closed = |name: &str| {
        let pipeline = plain().state_dir(scratch.path("state")).rate(200.0);
        let out =
            per_window(10)(pipeline.source("in", read(scratch.path(name)).unwrap())).collect("out");
        let handle = pipeline.start().unwrap();
        wait_until("a window closes", || !out.take().is_empty());
        handle.stop();
        handle.wait().unwrap().state
    };
    closed("a.jsonl");
    std::fs::rename(scratch.path("a.jsonl"), scratch.path("b.jsonl")).unwrap();
    assert_eq!(
        closed("b.jsonl"),
        tejo::observe::State::Stopped,
        "windows must close before the input ends"
    );
}

#[test]
fn a_second_pipeline_cannot_write_the_same_file() {
    let scratch = Scratch::new();
    scratch.write("in.jsonl", numbers(0..20_000));
    let command = "run parity --in in.jsonl --even even.jsonl --odd /dev/null";
    let _first = scratch.spawn(&format!("{command} --rate 50"));
    wait_until("it writes", || !scratch.text("even.jsonl").is_empty());
    assert_says(
        scratch.run(command, 1),
        &["another pipeline is writing even.jsonl"],
    );
}

fn damage(scratch: &Scratch, file: &str) {
    let path = format!("state/checkpoints/{:012}/{file}", scratch.checkpoint());
    let mut bytes = std::fs::read(scratch.path(&path)).unwrap();
    let middle = bytes.len() / 2;
    if file == "state" {
        bytes[middle] ^= 1
    } else {
        bytes.truncate(middle)
    }
    scratch.write(&path, bytes);
}

#[test]
fn a_damaged_checkpoint_is_passed_over_where_output_can_be_taken_back() {
    for file in ["state", "manifest"] {
        let scratch = stopped(PARITY);
        assert_says(
            scratch.run("state state", 0),
            &["of parity", "checksums match", "numbers", "even"],
        );
        damage(&scratch, file);
        assert_says(
            scratch.run("state --state-dir state", 1),
            &["DAMAGED", "does not match its checksum"],
        );
        assert_says(
            scratch.run(PARITY, 0),
            &["is damaged", "going back to checkpoint"],
        );
        assert!(
            scratch.text("even.jsonl") == parity_side(0..20_000, 0)
                && scratch.text("odd.jsonl") == parity_side(0..20_000, 1)
        );
    }
}

#[test]
fn a_damaged_checkpoint_stops_the_pipeline_where_going_back_would_repeat_output() {
    for (odd, says) in [
        ("-", "sink `odd` cannot take back"),
        ("odd", "going on would repeat it"),
    ] {
        let command = PARITY.replace("odd.jsonl", odd);
        let scratch = stopped(&command);
        let output = [scratch.text("even.jsonl"), scratch.text("odd")];
        damage(&scratch, "state");
        assert_says(scratch.run(&command, 1), &["is damaged", says]);
        assert_eq!([scratch.text("even.jsonl"), scratch.text("odd")], output);
    }
}

#[test]
fn a_savepoint_is_kept_until_deleted_and_can_be_gone_back_to() {
    let scratch = stopped(PARITY);
    let done = scratch.json("even.jsonl").len() + scratch.json("odd.jsonl").len();
    scratch.run("state state --save before", 0);
    assert_says(scratch.run("state state --save before", 2), &["already"]);
    assert_says(
        scratch.run("state state --save ../x", 2),
        &["cannot be a savepoint's name"],
    );
    scratch.run(PARITY, 0);
    assert_says(
        scratch.run("state state --restore before", 0),
        &["savepoint before"],
    );
    let again = 20_000 - done;
    assert_says(
        scratch.run(PARITY, 0),
        &[&format!("{},{:03} in", again / 1000, again % 1000)],
    );
    assert!(scratch.text("even.jsonl") == parity_side(0..20_000, 0));
    assert!(
        !scratch
            .run("state state --delete before", 0)
            .contains("before")
    );
    assert_says(
        scratch.run("state state --restore before", 2),
        &["no savepoint `before`"],
    );
}

#[test]
fn a_running_pipeline_takes_a_savepoint() {
    let scratch = Scratch::new();
    let pipeline = plain()
        .state_dir(scratch.path("state"))
        .rate(100.0)
        .checkpoint_interval(ms(3_600_000));
    pipeline.source("in", items(0_u64..)).discard("out");
    let handle = pipeline.start().unwrap();
    handle.savepoint("now").wait().unwrap();
    let listed = tejo::observe::StateFolder::open(scratch.path("state"))
        .unwrap()
        .checkpoints()
        .unwrap();
    assert_eq!(
        listed
            .iter()
            .map(|info| (info.savepoint.as_deref(), info.damage.is_none()))
            .collect::<Vec<_>>(),
        [(None, true), (Some("now"), true)]
    );
    handle.stop();
    handle.wait().unwrap();
}
