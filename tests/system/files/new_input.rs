//! What a file or folder gains after a run has finished is read by the next run, once.

use std::fs;

use serde_json::json;

use super::{gzip, numbered_notes as notes, readings};
use crate::support::*;

fn command(input: &str) -> String {
    format!("run trouble --in {input} --out out.jsonl --state-dir state --checkpoint-interval 20ms")
}

/// Runs to the end, and checks that the output is then the notes up to `end`.
#[track_caller]
fn run_to(scratch: &Scratch, input: &str, end: u64) -> String {
    let printed = scratch.run(&command(input), 0);
    assert_eq!(
        scratch.text("out.jsonl"),
        notes(0..end),
        "{input}: {printed}"
    );
    printed
}

/// As [`run_to`], but follows the input until those notes have come.
#[track_caller]
fn follow_to(scratch: &Scratch, input: &str, end: u64) {
    let mut process = scratch.spawn(&format!("{} --follow", command(input)));
    wait_until("the new notes are read", || {
        scratch.text("out.jsonl").len() >= notes(0..end).len() || process.has_ended()
    });
    assert!(!process.has_ended(), "{}", process.finish(0));
    process.stop();
    assert_eq!(scratch.text("out.jsonl"), notes(0..end), "{input}");
}

fn rows(range: std::ops::Range<u64>) -> String {
    range.map(|number| format!("x;{number}\r\n")).collect()
}

#[test]
fn a_file_that_has_grown_is_read_on_however_it_is_saved() {
    let array = |range| format!("[{}]\n", notes(range).trim_end().replace('\n', ",")).into_bytes();
    let unended = |text: String| text.trim_end().as_bytes().to_vec();
    let table = format!("Report\r\nnote;text\r\n{}", rows(0..3));
    let forms: [(&str, [Vec<u8>; 3]); 7] = [
        (
            "plain.jsonl",
            [0..3, 3..5, 5..9].map(|range| notes(range).into()),
        ),
        (
            "empty-at-first.jsonl",
            [Vec::new(), notes(0..5).into(), notes(5..9).into()],
        ),
        (
            "members.jsonl.gz",
            [0..3, 3..5, 5..9].map(|range| gzip(notes(range).as_bytes())),
        ),
        ("arrays.json", [0..3, 3..5, 5..9].map(array)),
        (
            "table.csv",
            [table.clone().into(), rows(3..5).into(), rows(5..9).into()],
        ),
        (
            "table.csv.gz",
            [table.clone(), rows(3..5), rows(5..9)].map(|text| gzip(text.as_bytes())),
        ),
        (
            "unended.csv",
            [
                unended(table),
                unended(format!("\r\n{}", rows(3..5))),
                format!("\r\n{}", rows(5..9)).into(),
            ],
        ),
    ];
    for (name, [first, second, third]) in forms {
        let scratch = Scratch::new();
        scratch.write(name, &first);
        run_to(&scratch, name, if first.is_empty() { 0 } else { 3 });
        scratch.append(name, second);
        run_to(&scratch, name, 5);
        assert_says(run_to(&scratch, name, 5), &["0 in"]);
        scratch.append(name, third);
        follow_to(&scratch, name, 9);
        assert_eq!(scratch.text("state/dead-letters.jsonl"), "", "{name}");
    }
}

#[test]
fn the_rest_of_a_line_that_was_read_without_its_end_is_no_record() {
    let scratch = Scratch::new();
    scratch.write("in.txt", "0\n1");
    run_to(&scratch, "in.txt", 2);
    scratch.append("in.txt", "7\n2\n");
    run_to(&scratch, "in.txt", 3);
    let [letter] = &scratch.json("state/dead-letters.jsonl")[..] else {
        panic!("there must be one dead letter")
    };
    assert_eq!(
        (&letter["record"], &letter["position"]["line"]),
        (&json!("7"), &json!(2))
    );
    assert_says(&letter["reason"], &["had no line end"]);
}

#[test]
fn a_folder_is_read_on_and_then_followed_without_repeating_its_compressed_or_rotated_files() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("in")).unwrap();
    scratch.write("in/b.jsonl.gz", gzip(notes(0..2).as_bytes()));
    scratch.write("in/c.log", notes(2..3));
    scratch.write("in/c.log.1", notes(3..4));
    run_to(&scratch, "in", 4);
    scratch.write("in/a.jsonl", notes(4..6));
    run_to(&scratch, "in", 6);
    fs::remove_file(scratch.path("in/a.jsonl")).unwrap();
    scratch.append("in/c.log", notes(6..7));
    scratch.write("in/d.jsonl", notes(7..9));
    follow_to(&scratch, "in", 9);
    assert_says(
        scratch.run(&command("in"), 1),
        &["was being followed", "go on with `--follow`"],
    );
}

#[test]
fn another_file_is_refused_until_the_state_is_dropped() {
    for (other, flag) in [
        ("other.jsonl", ""),
        ("other.jsonl", "--follow"),
        ("folder", ""),
    ] {
        let scratch = Scratch::new();
        scratch.write("in.jsonl", notes(0..3));
        run_to(&scratch, "in.jsonl", 3);
        fs::create_dir(scratch.path("folder")).unwrap();
        scratch.write("folder/a.jsonl", notes(3..9));
        scratch.write("other.jsonl", notes(3..9));
        assert_says(
            scratch.run(&format!("{} {flag}", command(other)), 1),
            &["was being read", "--drop-state notes"],
        );
        run_to(&scratch, &format!("{other} --drop-state notes"), 9);
        run_to(&scratch, &format!("{other} --drop-state notes"), 9);
    }
}

#[test]
fn an_input_that_was_deleted_after_its_end_holds_nothing_up_and_is_not_read_again() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("in")).unwrap();
    scratch.write("in/a.jsonl", notes(0..3));
    run_to(&scratch, "in", 3);
    scratch.rename("in", "away");
    for input in ["in", "in --follow"] {
        assert_says(
            run_to(&scratch, input, 3),
            &["in is not there", "read to its end before"],
        );
    }
    fs::create_dir(scratch.path("in")).unwrap();
    run_to(&scratch, "in", 3);
    scratch.rename("away", "in");
    scratch.append("in/a.jsonl", notes(3..4));
    run_to(&scratch, "in", 4);
}

#[test]
fn windows_that_the_end_closed_are_not_given_again() {
    let scratch = Scratch::new();
    let command = "run solar --in in.jsonl --out out.jsonl --window 10s --state-dir state";
    scratch.write("in.jsonl", readings(0..15));
    scratch.run(command, 0);
    scratch.append("in.jsonl", readings(15..40));
    assert_says(scratch.run(command, 0), &["25 in", "5 late"]);
    let windows: Vec<_> = scratch
        .json("out.jsonl")
        .iter()
        .map(|row| json!([row["start"], row["count"]]))
        .collect();
    assert_eq!(
        json!(windows),
        json!([[0, 10], [10_000, 5], [20_000, 10], [30_000, 10]])
    );
}
