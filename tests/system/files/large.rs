//! Folders of very many files are read exactly.

use std::fs;

use super::{gzip, numbered_notes, readings};
use crate::support::*;

const FILES: u64 = 10_500;

#[test]
fn a_followed_folder_goes_on_past_ten_thousand_files() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("in")).unwrap();
    let add = |number: u64| {
        let note = numbered_notes(number..number + 1);
        match number % 10 {
            0 => scratch.write(&format!("in/{number:05}.jsonl.gz"), gzip(note.as_bytes())),
            _ => scratch.write(&format!("in/{number:05}.jsonl"), note),
        }
    };
    let await_all = |count: u64| {
        wait_until("every file is read", || {
            assert!(
                !scratch.text("log").contains("error"),
                "{}",
                scratch.text("log")
            );
            scratch
                .path("out.jsonl")
                .metadata()
                .is_ok_and(|out| out.len() >= numbered_length(count))
        });
    };
    let command = "run trouble --in in --follow --out out.jsonl --state-dir state";
    (0..100).for_each(add);
    let process = scratch.spawn_logged(command);
    await_all(100);
    (100..FILES).for_each(add);
    await_all(FILES);
    process.stop();

    add(FILES + 1);
    add(FILES);
    let process = scratch.spawn_logged(command);
    await_all(FILES + 2);
    process.stop();
    let got = scratch.text("out.jsonl");
    let want = numbered_notes(0..FILES + 2);
    assert_same(&sorted(got.lines()), &sorted(want.lines()), "followed");
}

/// The length of [`numbered_notes`] from 0 to `count`, without making them at each look.
fn numbered_length(count: u64) -> u64 {
    (0..count)
        .map(|number| 13 + u64::from(number.max(1).ilog10()))
        .sum()
}

#[test]
fn ten_thousand_files_are_read_in_order_of_event_time() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("in")).unwrap();
    for number in 0..FILES {
        scratch.write(
            &format!("in/{:05}.jsonl", FILES - number),
            readings(2 * number..2 * number + 2),
        );
    }
    let summary = scratch.run(
        "run solar --in in --out out.jsonl --window 100s --state-dir state",
        0,
    );
    assert_says(summary, &["21,000 in", "0 late, 0 dead"]);
    let counts: Vec<_> = scratch
        .json("out.jsonl")
        .iter()
        .map(|row| row["count"].as_u64().unwrap())
        .collect();
    assert_eq!(counts, [100; 210]);
}
