//! Followed files lose and repeat nothing as they grow, are rotated and are joined by others.

use std::{
    fs,
    time::{Duration, SystemTime},
};

use crate::{files::gzip, support::*};

const PARITY: &str = "run parity --follow --even even.jsonl --odd odd.jsonl --state-dir state \
     --checkpoint-interval 20ms";

#[track_caller]
fn await_numbers(scratch: &Scratch, end: u64) {
    wait_until(&format!("{end} numbers have come through"), || {
        assert!(
            !scratch.text("log").contains("error"),
            "{}",
            scratch.text("log")
        );
        scratch
            .text("odd.jsonl")
            .ends_with(&parity_side(end - 1..end, 1))
            && scratch
                .text("even.jsonl")
                .ends_with(&parity_side(end - 2..end, 0))
    });
    assert_eq!(scratch.text("odd.jsonl"), parity_side(0..end, 1));
    assert_eq!(scratch.text("even.jsonl"), parity_side(0..end, 0));
}

fn age(scratch: &Scratch, name: &str, seconds: u64) {
    let file = fs::File::options()
        .append(true)
        .open(scratch.path(name))
        .unwrap();
    file.set_modified(SystemTime::now() - Duration::from_secs(seconds))
        .unwrap();
}

#[test]
fn a_file_is_followed_through_half_lines_rotation_and_truncation() {
    for input in ["logs/a.log", "logs"] {
        let scratch = Scratch::new();
        fs::create_dir(scratch.path("logs")).unwrap();
        let log = "logs/a.log";
        let command = format!("{PARITY} --in {input}");
        scratch.write(log, numbers(0..100) + "{\"NUMBER\":\"1");
        let process = scratch.spawn_logged(&command);
        await_numbers(&scratch, 100);
        scratch.append(log, "00\"}\n".to_owned() + &numbers(101..200));
        await_numbers(&scratch, 200);

        // The writer goes on in the old file after it was renamed, and leaves its last line without
        // an end.
        scratch.rename(log, "logs/a.log.1");
        scratch.write(log, "");
        scratch.append("logs/a.log.1", numbers(200..300).trim_end());
        scratch.append(log, numbers(300..400));
        await_numbers(&scratch, 400);

        // Copied and cut back with unread lines, and longer than before when it is next looked at.
        let mut process = process;
        process.signal("STOP");
        scratch.append(log, numbers(400..500));
        scratch.rename("logs/a.log.1", "logs/a.log.2");
        age(&scratch, "logs/a.log.2", 100);
        fs::copy(scratch.path(log), scratch.path("logs/a.log.1")).unwrap();
        scratch.write(log, numbers(500..1000));
        process.signal("CONT");
        await_numbers(&scratch, 1000);
        process.stop();
        assert!(
            !scratch.text("log").contains("lost"),
            "{}",
            scratch.text("log")
        );

        // Rotated twice and compressed while nothing ran.
        for name in ["logs/a.log.1", "logs/a.log.2"] {
            fs::remove_file(scratch.path(name)).unwrap();
        }
        scratch.write("logs/a.log.2.gz", gzip(numbers(500..1100).as_bytes()));
        age(&scratch, "logs/a.log.2.gz", 50);
        scratch.write("logs/a.log.1", numbers(1100..1200));
        scratch.write(log, numbers(1200..1300));
        let process = scratch.spawn_logged(&command);
        await_numbers(&scratch, 1300);

        scratch.write(log, numbers(1300..1310));
        await_numbers(&scratch, 1310);
        scratch.await_log("a.log was cut back");
        process.stop();
        assert_eq!(scratch.text("state/dead-letters.jsonl"), "");
    }
}

#[test]
fn a_folder_takes_in_new_files_once_whatever_they_are_renamed_to() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("in")).unwrap();
    let command = format!("{PARITY} --in in");
    let process = scratch.spawn_logged(&command);
    scratch.write("in/b.tmp", numbers(0..100));
    await_numbers(&scratch, 100);
    scratch.rename("in/b.tmp", "in/b.jsonl");
    scratch.append("in/b.jsonl", numbers(100..200));
    await_numbers(&scratch, 200);
    let packed = gzip(numbers(200..9000).as_bytes());
    scratch.write("in/a.jsonl.gz", &packed[..packed.len() / 2]);
    wait_until("half of it is read", || {
        scratch.text("odd.jsonl").contains(":1001}")
    });
    drop(process);

    scratch.append("in/a.jsonl.gz", &packed[packed.len() / 2..]);
    let process = scratch.spawn_logged(&command);
    await_numbers(&scratch, 9000);
    fs::remove_file(scratch.path("in/b.jsonl")).unwrap();
    scratch.write("in/c.csv", "NUMBER\n9000\n9001\n");
    await_numbers(&scratch, 9002);
    process.stop();
}

#[test]
fn a_quiet_file_stops_holding_back_windows_once_another_is_newer() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("in")).unwrap();
    let reading = |time: u32| format!("{{\"sensor\":\"a\",\"time\":{time},\"value\":1}}\n");
    scratch.write("in/z.jsonl", reading(1) + reading(2).trim_end());
    scratch.write("in/a.jsonl", reading(3) + &reading(5000));
    age(&scratch, "in/z.jsonl", 60);
    let process = scratch.spawn_logged("run solar --in in?follow --out out.jsonl --window 1s");
    wait_until("the first window closes", || {
        scratch.text("out.jsonl").ends_with('\n')
    });
    process.stop();
    assert_eq!(
        scratch
            .json("out.jsonl")
            .iter()
            .map(|row| &row["count"])
            .collect::<Vec<_>>(),
        [3, 1]
    );
    assert_says(
        scratch.run("run solar --in missing.jsonl --follow --out out.jsonl", 1),
        &["missing.jsonl", "check the path"],
    );
}
