//! Standard input is journaled: recovered after a kill, trimmed, and replayed.

use std::{
    io::Write,
    process::{ChildStdin, Stdio},
};

use crate::support::*;

const PARITY: &str = "run parity --in - --even even.jsonl --odd odd.jsonl --state-dir state";

fn start(scratch: &Scratch, flags: &str) -> (Program, ChildStdin) {
    let mut process = Program::of(
        scratch
            .command(&format!("{PARITY} {flags}"))
            .stdin(Stdio::piped()),
    );
    let input = process.child().stdin.take().unwrap();
    (process, input)
}

fn await_odd(scratch: &Scratch, number: u64) {
    wait_until("the input has come through", || {
        scratch
            .text("odd.jsonl")
            .ends_with(&format!("{{\"number\":{number}}}\n"))
    });
}

#[test]
fn what_was_read_from_a_pipe_survives_kills_with_and_without_a_checkpoint() {
    let scratch = Scratch::new();
    for (round, interval) in [(0, "1h"), (1, "5ms"), (2, "1h")] {
        let (process, mut input) = start(&scratch, &format!("--checkpoint-interval {interval}"));
        input
            .write_all(numbers(round * 5000..(round + 1) * 5000).as_bytes())
            .unwrap();
        await_odd(&scratch, round * 5000 + 4999);
        drop(process);
    }
    // A kill leaves such a file if it comes while sled opens a segment.
    for segment in scratch.names("state/journals/numbers") {
        let unfinished =
            format!("state/journals/numbers/{segment}/snap.00000000FFFFFFFF.generating");
        scratch.write(&unfinished, "");
    }
    assert_says(
        scratch.run("state state", 0),
        &["journal of numbers", "all readable"],
    );
    let (process, mut input) = start(&scratch, "");
    input.write_all(b"bad\n").unwrap();
    drop(input);
    process.finish(0);
    assert!(
        scratch.text("even.jsonl") == parity_side(0..15_000, 0)
            && scratch.text("odd.jsonl") == parity_side(0..15_000, 1)
    );
    assert_says(scratch.run("dead-letters state", 0), &["stdin:15001"]);
}

#[test]
fn a_stop_leaves_the_pipe_at_the_start_of_a_line() {
    let scratch = Scratch::new();
    let (reader, mut writer) = std::io::pipe().unwrap();
    let feeder =
        std::thread::spawn(move || writer.write_all(numbers(0..200_000).as_bytes()).unwrap());
    let mut first = Program::of(
        scratch
            .command(PARITY)
            .stdin(reader.try_clone().unwrap())
            .args(["--rate", "20000"]),
    );
    wait_until("it reads", || !scratch.text("odd.jsonl").is_empty());
    first.signal("TERM");
    assert_says(first.finish(0), &["stopped"]);
    assert_says(
        Program::of(scratch.command(PARITY).stdin(reader)).finish(0),
        &["0 dead"],
    );
    feeder.join().unwrap();
    assert!(scratch.text("even.jsonl") == parity_side(0..200_000, 0));
}

/// Each run begins a segment, so three runs make three.
fn three_runs(flags: &str) -> Scratch {
    let scratch = Scratch::new();
    for round in 0..3 {
        let (mut process, mut input) =
            start(&scratch, &format!("--checkpoint-interval 5ms {flags}"));
        for number in (round * 6..round * 6 + 6).step_by(2) {
            let before = scratch.checkpoint();
            input
                .write_all(numbers(number..number + 2).as_bytes())
                .unwrap();
            await_odd(&scratch, number + 1);
            wait_until("a checkpoint is taken", || scratch.checkpoint() > before);
        }
        process.signal("INT");
        process.finish(0);
    }
    scratch
}

#[test]
fn the_journal_is_trimmed_after_checkpoints() {
    assert_eq!(three_runs("").names("state/journals/numbers").len(), 1);
}

#[test]
fn retained_history_replays_through_another_pipeline_and_a_gap_in_it_is_noticed() {
    let scratch = three_runs("--journal-retention 1d");
    let replay = "run parity --in - --even again.jsonl --odd /dev/null --replay state";
    assert_says(scratch.run(replay, 0), &["18 in"]);
    assert_eq!(scratch.text("again.jsonl"), parity_side(0..18, 0));

    let middle = &scratch.names("state/journals/numbers")[1];
    std::fs::remove_dir_all(scratch.path(&format!("state/journals/numbers/{middle}"))).unwrap();
    assert_says(scratch.run(replay, 1), &["has lost entry"]);
    assert_says(
        scratch.run("state state", 1),
        &["journal of numbers: DAMAGED"],
    );
}
