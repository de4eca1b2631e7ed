//! Files read the same however they were saved, and folders read like one input.

mod large;
mod new_input;
mod owners;
mod replacing;

use std::io::{Read, Write};

use serde_json::{Value, json};
use tejo::prelude::*;

use crate::{crashes::kill_repeatedly, support::*};

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn gunzip(scratch: &Scratch, name: &str) -> String {
    let mut text = String::new();
    flate2::read::MultiGzDecoder::new(&std::fs::read(scratch.path(name)).unwrap()[..])
        .read_to_string(&mut text)
        .unwrap();
    text
}

/// Input for `solar`: one reading in each of these seconds.
pub fn readings(seconds: std::ops::Range<u64>) -> String {
    seconds
        .map(|second| {
            format!(
                "{}\n",
                json!({ "sensor": "a", "time": second * 1000, "value": 1 })
            )
        })
        .collect()
}

/// Input for `trouble`, which writes it out as it is.
pub fn numbered_notes(range: std::ops::Range<u64>) -> String {
    range
        .map(|number| format!("{{\"text\":\"{number}\"}}\n"))
        .collect()
}

fn read_all(bytes: &[u8], options: &str) -> tejo::Result<Vec<Value>> {
    let scratch = Scratch::new();
    let pipeline = Pipeline::new("files").fail_on_dead_letter();
    scratch.write("in", bytes);
    let out = pipeline
        .source(
            "in",
            read(format!("{}{options}", scratch.path("in").display()))?,
        )
        .collect("out");
    pipeline.run().map(|_| out.take())
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let records: Vec<_> = (0..9000)
        .map(|id| json!({ "id": id, "street": "Praça \"], {\\", "tags": [[], { "a": [1, 2] }] }))
        .collect();
    let lines: String = records
        .iter()
        .map(|record| format!("{record}\r\n"))
        .collect();
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| {
        "\u{feff}"
            .encode_utf16()
            .chain(text.encode_utf16())
            .flat_map(bytes)
            .collect::<Vec<_>>()
    };
    let indented = format!("{:#}", json!(records));
    let (first, second) = lines.as_bytes().split_at(1000);
    for (form, bytes) in [
        ("gzip in two members", [gzip(first), gzip(second)].concat()),
        ("UTF-16 LE", utf16(&lines, u16::to_le_bytes)),
        (
            "Latin-1",
            lines.chars().map(|letter| letter as u8).collect(),
        ),
        ("an array on one line", json!(records).to_string().into()),
        (
            "an indented array with a mark",
            format!("\u{feff}{indented}\n").into(),
        ),
        (
            "indented objects",
            records
                .iter()
                .map(|record| format!("{record:#}\n"))
                .collect::<String>()
                .into(),
        ),
        ("CR alone", lines.replace('\n', "").into()),
        (
            "a fence, a comment and commas",
            format!("```json\n// trips\n{}```\n", lines.replace("\r\n", ",\n")).into(),
        ),
        ("all at once", gzip(&utf16(&indented, u16::to_be_bytes))),
    ] {
        assert_same(
            &read_all(&bytes, "").unwrap_or_else(|error| panic!("{form}: {error}")),
            &records,
            form,
        );
    }
}

#[test]
fn lines_that_are_arrays_stay_records_and_a_file_cut_short_is_an_error() {
    assert_eq!(
        read_all(b"[1,2]\n[3]\n", ""),
        Ok(vec![json!([1, 2]), json!([3])])
    );
    assert_eq!(
        read_all(b"[{}]\n[{},{}]\n", "?format=jsonl"),
        Ok(vec![json!([{}]), json!([{}, {}])])
    );
    assert_eq!(read_all(b"[]\n", ""), Ok(vec![]));
    assert_says(
        read_all(b"[{\"a\":1},{\"a\":2}", "").unwrap_err(),
        &["/in", "cut short"],
    );
    assert_says(
        read_all(b"[{\"a\":1},\n{\"a\":},\n{}]", "").unwrap_err(),
        &["/in:2"],
    );
    let packed = gzip(numbers(0..5000).as_bytes());
    assert_says(
        read_all(&packed[..packed.len() - 20], "").unwrap_err(),
        &["cannot read", "/in"],
    );
}

#[test]
fn a_folder_of_mixed_files_into_gzip_survives_kills() {
    let scratch = Scratch::new();
    std::fs::create_dir_all(scratch.path("in/b")).unwrap();
    scratch.write("in/a.jsonl", numbers(0..4000));
    scratch.write("in/b/empty.jsonl", "");
    scratch.write("in/b/packed.jsonl.gz", gzip(numbers(4000..9000).as_bytes()));
    scratch.write(
        "in/c.json",
        format!(
            "[{}]",
            numbers(9000..14_000).trim_end().replace('\n', ",\n")
        ),
    );
    scratch.write("in/.hidden", numbers(0..1));
    scratch.write("in/_SUCCESS", "ok");
    assert_says(
        scratch.run("run parity --in in --even in/even.jsonl --odd odd.jsonl", 2),
        &["choose another output"],
    );
    kill_repeatedly(
        &scratch,
        "run parity --in in --even even.jsonl.gz --odd odd.jsonl",
        14_000,
    );
    assert!(gunzip(&scratch, "even.jsonl.gz") == parity_side(0..14_000, 0));
    assert!(scratch.text("odd.jsonl") == parity_side(0..14_000, 1));

    scratch.run(
        "run parity --in in/b/empty.jsonl --even none.jsonl.gz --odd /dev/null",
        0,
    );
    assert!(
        scratch.path("none.jsonl.gz").metadata().unwrap().len() > 0
            && gunzip(&scratch, "none.jsonl.gz").is_empty()
    );
    std::fs::create_dir(scratch.path("nothing")).unwrap();
    assert_says(
        scratch.run("run parity --in nothing --even - --odd -", 1),
        &["nothing has no files"],
    );
}

#[test]
fn files_are_judged_apart_and_read_in_order_of_event_time() {
    let scratch = Scratch::new();
    std::fs::create_dir(scratch.path("in")).unwrap();
    // Twenty stretches of time with two files each, named against the order of time.
    for (stretch, copy) in (0..20).flat_map(|stretch| [(stretch, 'a'), (stretch, 'b')]) {
        let times = (stretch * 1000..(stretch + 1) * 1000).map(|time| format!("{time}\n"));
        scratch.write(
            &format!("in/{copy}{:02}", 19 - stretch),
            times.collect::<String>(),
        );
    }
    let test = tejo::testkit::TestKit::new(Pipeline::new("folder").parallelism(2).rate(10_000.0));
    let times = test
        .source("in", read::<i64>(scratch.path("in")).unwrap())
        .event_time(|time| *time, ms(0));
    let out = test.output(
        "out",
        times
            .window(Tumbling::of(ms(100)))
            .count("count")
            .map(|window| window.value),
    );
    test.advance(ms(2000));
    let mut counts = out.take();
    assert!(
        (90..=100).contains(&counts.len()),
        "half the input must close about half the windows: {}",
        counts.len()
    );
    assert_eq!(test.finish().unwrap().totals.late, 0);
    counts.extend(out.take());
    assert_eq!(counts, [200; 200]);
}

#[test]
fn a_pipe_is_unwrapped_like_a_file() {
    let scratch = Scratch::new();
    let array = format!("[{}]", numbers(0..9000).trim_end().replace('\n', ",\n"));
    let table: String = (0..9000).map(|number| format!("{number};x\r")).collect();
    for input in [
        gzip(array.as_bytes()),
        format!("Report\rnumber;note\r{table}").into(),
    ] {
        scratch.write("in", input);
        let mut command = scratch.command("run parity --in - --even even.jsonl --odd /dev/null");
        assert_says(
            Program::of(command.stdin(std::fs::File::open(scratch.path("in")).unwrap())).finish(0),
            &["9,000 in"],
        );
        assert!(scratch.text("even.jsonl") == parity_side(0..9000, 0));
    }
}

#[test]
fn text_has_one_value_on_each_line() {
    let scratch = Scratch::new();
    scratch.write("in.txt", "1\r\n2\n\n 3\n4");
    scratch.run(
        "run parity --in in.txt --even even.txt --odd odd?format=text",
        0,
    );
    assert_eq!(
        (
            scratch.text("even.txt"),
            scratch.text("odd/part-00000000.txt")
        ),
        ("2\n4\n".into(), "1\n3\n".into())
    );
}
