//! An existing output is replaced only once the input has proved readable, and only with what its
//! name promises.

use std::fs;

use super::{gunzip, gzip, numbered_notes as notes, readings};
use crate::{reference::GIRA, support::*};

#[test]
fn with_input_and_output_swapped_the_real_input_stays_whole() {
    let scratch = Scratch::new();
    scratch.write("readings.jsonl", readings(0..200));
    scratch.write("empty.jsonl", "");
    scratch.write("header.csv", "sensor,time,value\n\n");
    scratch.run("run solar --in readings.jsonl --out rows.jsonl", 0);
    let kept = "readings.jsonl is left as it was";
    for (input, status, says) in [
        ("rows.jsonl", 1, "every record failed"),
        ("missing.jsonl", 1, "check the path"),
        ("empty.jsonl", 0, kept),
        ("header.csv", 0, kept),
    ] {
        let durable = format!("--state-dir state-{input}");
        for flags in ["", &durable, &durable] {
            let printed = scratch.run(
                &format!("run solar --in {input} --out readings.jsonl {flags}"),
                status,
            );
            assert_says(printed, &[says]);
            assert!(
                scratch.text("readings.jsonl") == readings(0..200),
                "{input} {flags}"
            );
        }
    }
}

#[test]
fn a_stop_or_a_kill_before_the_first_usable_record_leaves_the_output_whole() {
    let scratch = Scratch::new();
    scratch.write("in.jsonl", "{\"other\":1}\n");
    scratch.write("out.jsonl", "precious\n");
    let command = "run trouble --in in.jsonl --follow --out out.jsonl --state-dir state \
         --checkpoint-interval 10ms";
    let process = scratch.spawn(command);
    wait_until("there are checkpoints after the dead letter", || {
        !scratch.text("state/dead-letters.jsonl").is_empty() && scratch.checkpoint() > 0
    });
    drop(process);
    assert_eq!(scratch.text("out.jsonl"), "precious\n");

    scratch.append("in.jsonl", "{\"other\":2}\n");
    let process = scratch.spawn(command);
    wait_until("it has gone on", || {
        scratch.text("state/dead-letters.jsonl").contains(":2}")
    });
    assert_says(process.stop(), &["out.jsonl is left as it was"]);
    assert_eq!(scratch.text("out.jsonl"), "precious\n");

    scratch.append("in.jsonl", notes(0..2));
    let process = scratch.spawn(command);
    wait_until("it has written", || {
        scratch.text("out.jsonl") == notes(0..2)
    });
    assert_says(process.stop(), &["replacing out.jsonl, which held 9 bytes"]);
}

#[test]
fn an_output_that_gets_no_rows_from_a_readable_input_is_emptied() {
    let scratch = Scratch::new();
    scratch.write("in.jsonl", numbers(0..1));
    for flags in ["", "--state-dir state"] {
        scratch.write("even.jsonl", "earlier\n");
        scratch.write("odd.jsonl.gz", gzip(b"earlier\n"));
        let printed = scratch.run(
            &format!("run parity --in in.jsonl --even even.jsonl --odd odd.jsonl.gz {flags}"),
            0,
        );
        assert_says(printed, &["replacing even.jsonl", "replacing odd.jsonl.gz"]);
        assert_eq!(
            [scratch.text("even.jsonl"), gunzip(&scratch, "odd.jsonl.gz")],
            [parity_side(0..1, 0), String::new()]
        );
        assert!(scratch.path("odd.jsonl.gz").metadata().unwrap().len() > 0);
    }
}

#[test]
fn one_empty_input_among_several_does_not_empty_the_output() {
    let scratch = Scratch::new();
    tejo_apps::synthetic::Synthetic::new(30)
        .gira(scratch.root())
        .unwrap();
    scratch.rename("jams.jsonl", "out.jsonl");
    scratch.write("jams.jsonl", "");
    let jams = scratch.text("out.jsonl");
    assert_says(scratch.run(GIRA, 0), &["out.jsonl is left as it was"]);
    assert!(scratch.text("out.jsonl") == jams);
}

#[test]
fn what_others_added_to_an_output_is_not_cut_off_in_silence() {
    let scratch = Scratch::new();
    let command = "run trouble --in in.jsonl --out out.jsonl --state-dir state";
    scratch.write("in.jsonl", notes(0..2));
    scratch.run(command, 0);
    scratch.append("out.jsonl", "remark\n");
    assert_says(scratch.run(command, 0), &["cutting 7 bytes off out.jsonl"]);
}

#[test]
fn an_ending_that_promises_another_format_is_refused() {
    let scratch = Scratch::new();
    scratch.write("in.jsonl", notes(0..2));
    let command = "run trouble --in in.jsonl --out";
    for output in [
        "x.parquet",
        "x.avro",
        "x.zst",
        "x.csv.bz2",
        "x.XLSX",
        "x.tar.gz",
        "x.xml.1",
        "x.parquet/",
    ] {
        assert_says(
            scratch.run(&format!("{command} {output}"), 2),
            &["does not write records as .", "`format=jsonl`"],
        );
        assert!(!scratch.path(output).exists(), "{output}");
    }
    for output in ["x.log", "x.out", "v1.db.jsonl", "x.zst?format=jsonl"] {
        scratch.run(&format!("{command} {output}"), 0);
        assert_eq!(scratch.text(output.split('?').next().unwrap()), notes(0..2));
    }
}

#[test]
fn a_pipeline_with_state_goes_on_under_a_wrong_ending_or_an_excessive_limit_with_a_warning() {
    let scratch = Scratch::new();
    scratch.write("in.jsonl", notes(0..2));
    scratch.run(
        "run trouble --in in.jsonl --out x.jsonl --state-dir state",
        0,
    );
    fs::rename(scratch.path("x.jsonl"), scratch.path("x.avro")).unwrap();
    let printed = scratch.run(
        "run trouble --in in.jsonl?max_record_size=2GiB --out x.avro --state-dir state",
        0,
    );
    assert_says(
        printed,
        &["does not write records as .avro", "longer than 1GiB"],
    );
    assert_eq!(scratch.text("x.avro"), notes(0..2));
}
