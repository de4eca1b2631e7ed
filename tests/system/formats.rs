//! Registered formats on files, folders and TCP, and the options `strict` and `time_format`.

use std::{
    io::{Read, Write},
    ops::Range,
    sync::Once,
};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tejo::{
    DeadLetter, Handle,
    io::{Decoder, Encoder, Framer, register_format, register_input_format},
    prelude::*,
};

use crate::{
    files::gzip,
    servers::free_port,
    sockets::{connect, listener},
    support::*,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Item {
    count: i64,
    name: String,
}

fn item(count: i64) -> Item {
    let name = format!("item{count}");
    Item { count, name }
}

/// Lines such as `count=1 name=a`, whose values are all text. Each of its parts panics at a word.
struct Pairs;

impl Framer for Pairs {
    const NAME: &str = "pairs";

    fn head(&self, start: &[u8]) -> Option<usize> {
        assert!(!start.starts_with(b"beheaded"), "the head broke");
        start.starts_with(b"bigheaded").then_some(usize::MAX)
    }

    fn record(&self, bytes: &[u8]) -> Option<usize> {
        assert!(!bytes.starts_with(b"unframable"), "the framer broke");
        if bytes.starts_with(b"endless") {
            return Some(usize::MAX);
        }
        Some(bytes.iter().position(|byte| *byte == b'\n')? + 1)
    }
}

impl Decoder for Pairs {
    fn decode(&self, _head: &[u8], record: &[u8]) -> Result<Option<Value>, String> {
        assert!(!record.starts_with(b"undecodable"), "the decoder broke");
        let mut fields = Map::new();
        for pair in String::from_utf8_lossy(record).split_whitespace() {
            let (name, value) = pair.split_once('=').ok_or("a pair has no `=`")?;
            fields.insert(name.to_owned(), value.into());
        }
        Ok((!fields.is_empty()).then(|| fields.into()))
    }
}

impl Encoder for Pairs {
    fn encode(&self, record: &Value, out: &mut Vec<u8>) -> Result<(), String> {
        write!(out, "count={}", record["count"]).unwrap();
        let name = record["name"].as_str().ok_or("it has no name")?;
        assert!(name != "unencodable", "the encoder broke");
        write!(out, " name={name}").unwrap();
        Ok(())
    }
}

fn pairs(counts: Range<i64>) -> String {
    counts
        .map(|count| format!("count={count} name=item{count}\n"))
        .collect()
}

/// A binary format: a header, and then a byte for the count, the name, and a byte 0xFF.
struct Packed;

/// The filters for text would take this for lines that end in CR.
const PACKED_HEADER: &[u8] = b"PACKED\r1";

impl Framer for Packed {
    const NAME: &str = "packed";

    fn head(&self, start: &[u8]) -> Option<usize> {
        start
            .starts_with(PACKED_HEADER)
            .then_some(PACKED_HEADER.len())
    }

    fn record(&self, bytes: &[u8]) -> Option<usize> {
        Some(bytes.iter().position(|byte| *byte == 0xff)? + 1)
    }
}

impl Decoder for Packed {
    fn decode(&self, head: &[u8], record: &[u8]) -> Result<Option<Value>, String> {
        match record {
            [count, name @ .., 0xff] if head == PACKED_HEADER => Ok(Some(
                json!({ "count": count, "name": String::from_utf8_lossy(name) }),
            )),
            _ => Err("the record is cut short, or has no header before it".to_owned()),
        }
    }
}

impl Encoder for Packed {
    fn header(&self) -> Vec<u8> {
        PACKED_HEADER.to_vec()
    }

    fn encode(&self, record: &Value, out: &mut Vec<u8>) -> Result<(), String> {
        out.push(record["count"].as_u64().ok_or("it has no count")? as u8);
        out.extend(record["name"].as_str().ok_or("it has no name")?.bytes());
        Ok(())
    }

    fn terminator(&self) -> &[u8] {
        &[0xff]
    }
}

/// The records without the header.
fn packed(counts: Range<i64>) -> Vec<u8> {
    let record = |count: i64| [&[count as u8][..], item(count).name.as_bytes(), &[0xff]].concat();
    counts.flat_map(record).collect()
}

/// Defines a format that is only read, and whose lines are all no records.
macro_rules! input_format {
    ($type:ident, $name:literal) => {
        struct $type;

        impl Framer for $type {
            const NAME: &str = $name;
        }

        impl Decoder for $type {
            fn decode(&self, _: &[u8], _: &[u8]) -> Result<Option<Value>, String> {
                Ok(None)
            }
        }
    };
}

/// Registers the formats, which all tests of this process share.
fn scratch_with_formats() -> Scratch {
    input_format!(ReadOnly, "read-only");
    static REGISTER: Once = Once::new();
    REGISTER.call_once(|| {
        register_format(Pairs).unwrap();
        register_format(Packed).unwrap();
        register_input_format(ReadOnly).unwrap();
    });
    Scratch::new()
}

/// The endpoint of a path in the scratch folder, which may have options.
fn endpoint(scratch: &Scratch, name: &str) -> String {
    scratch.path(name).display().to_string()
}

fn read_all<T: tejo::Data>(endpoint: &str) -> tejo::Result<(Vec<T>, Vec<DeadLetter>)> {
    let pipeline = Pipeline::new("case").parallelism(1);
    let records = pipeline.source("in", read::<T>(endpoint)?).collect("out");
    let dead_letters = pipeline.dead_letters().collect("dead");
    pipeline.run()?;
    Ok((records.take(), dead_letters.take()))
}

fn write_all(records: Vec<Item>, endpoint: &str) -> tejo::Result<Vec<DeadLetter>> {
    let pipeline = Pipeline::new("case");
    pipeline
        .source("in", items(records))
        .sink("out", write(endpoint)?);
    let dead_letters = pipeline.dead_letters().collect("dead");
    pipeline.run()?;
    Ok(dead_letters.take())
}

fn start_copying(scratch: &Scratch, from: &str, to: &str) -> Handle {
    let pipeline = Pipeline::new("case").state_dir(scratch.path("state"));
    pipeline
        .source("in", read::<Item>(from).unwrap())
        .sink("out", write(endpoint(scratch, to)).unwrap());
    pipeline.start().unwrap()
}

fn stop(handle: Handle) {
    handle.stop();
    handle.wait().unwrap();
}

#[test]
fn an_ending_or_an_option_selects_a_registered_format() {
    let scratch = scratch_with_formats();
    let records: Vec<_> = (0..100).map(item).collect();
    for name in [
        "a.pairs",
        "b.log?format=pairs",
        "c.packed",
        "d.packed.gz",
        "e?format=packed",
    ] {
        let endpoint = endpoint(&scratch, name);
        assert!(write_all(records.clone(), &endpoint).unwrap().is_empty());
        assert_eq!(read_all::<Item>(&endpoint).unwrap().0, records, "{name}");
    }
    assert_eq!(scratch.text("a.pairs"), pairs(0..100));
    let written = std::fs::read(scratch.path("c.packed")).unwrap();
    assert_eq!(written, [PACKED_HEADER, &packed(0..100)].concat());
    assert!(
        scratch
            .names("e")
            .contains(&"part-00000000.packed".to_owned())
    );
}

#[test]
fn a_folder_may_mix_registered_and_built_in_formats() {
    let scratch = scratch_with_formats();
    std::fs::create_dir(scratch.path("in")).unwrap();
    scratch.write("in/1.pairs.gz", gzip(pairs(0..2).as_bytes()));
    scratch.write("in/2.csv", "count,name\n2,item2\n");
    scratch.write("in/3.packed", [PACKED_HEADER, &packed(33..35)].concat());
    // Only its head tells the format of this one.
    scratch.write("in/4.bin", [PACKED_HEADER, &packed(5..6)].concat());

    let (mut records, _) = read_all::<Item>(&endpoint(&scratch, "in")).unwrap();
    records.sort_by_key(|record| record.count);
    assert_eq!(records, [0, 1, 2, 5, 33, 34].map(item));
}

#[test]
fn a_name_that_is_taken_or_unfit_is_refused() {
    input_format!(Alias, "ndjson");
    input_format!(Dotted, "a.b");
    let scratch = scratch_with_formats();
    assert_says(
        register_format(Pairs).unwrap_err(),
        &["already a format `pairs`"],
    );
    assert_says(
        register_input_format(Alias).unwrap_err(),
        &["already a format `ndjson`"],
    );
    assert_says(
        register_input_format(Dotted).unwrap_err(),
        &["cannot be called `a.b`"],
    );

    let error = write_all(vec![], &endpoint(&scratch, "out.read-only")).unwrap_err();
    assert_says(error, &["can only be read", "text, ", "pairs"]);
    scratch.write("in", "");
    let error = read_all::<Item>(&endpoint(&scratch, "in?format=pears")).unwrap_err();
    assert_says(error, &["no format `pears`", "read-only"]);
}

#[test]
fn an_error_or_a_panic_in_a_decoder_or_an_encoder_costs_one_record() {
    let scratch = scratch_with_formats();
    let bad_lines = "\n\nundecodable\nnonsense\n";
    scratch.write("in.pairs", pairs(0..2) + bad_lines + &pairs(2..4));
    let (records, dead) = read_all::<Item>(&endpoint(&scratch, "in.pairs")).unwrap();
    assert_eq!(records, [0, 1, 2, 3].map(item));
    let expected = [(5, "the decoder broke"), (6, "has no `=`")];
    assert_eq!(dead.len(), expected.len());
    for (letter, (line, reason)) in dead.iter().zip(expected) {
        assert_eq!(letter.position.as_ref().unwrap().line, line);
        assert_says(&letter.reason, &[reason]);
    }

    let name = "unencodable".to_owned();
    let records = vec![item(0), Item { count: 9, name }, item(1)];
    let dead = write_all(records, &endpoint(&scratch, "out.pairs")).unwrap();
    assert_eq!(scratch.text("out.pairs"), pairs(0..2));
    assert_eq!(dead.len(), 1);
    assert_says(&dead[0].reason, &["cannot be written", "the encoder broke"]);
}

#[test]
fn a_file_in_a_registered_format_is_resumed_with_its_head() {
    let scratch = scratch_with_formats();
    let input = endpoint(&scratch, "in.packed");
    scratch.write("in.packed", [PACKED_HEADER, &packed(0..20)].concat());
    let first = start_copying(&scratch, &format!("{input}?follow"), "out.pairs");
    wait_until("it has written", || {
        scratch.text("out.pairs") == pairs(0..20)
    });
    stop(first);

    scratch.append("in.packed", packed(20..40));
    start_copying(&scratch, &input, "out.pairs").wait().unwrap();
    assert_eq!(scratch.text("out.pairs"), pairs(0..40));
}

#[test]
fn every_part_file_has_the_header_after_a_resume() {
    let scratch = scratch_with_formats();
    let input = endpoint(&scratch, "in");
    std::fs::create_dir(scratch.path("in")).unwrap();
    scratch.write("in/1.pairs", pairs(0..20));
    let first = start_copying(&scratch, &format!("{input}?follow"), "out?format=packed");
    wait_until("it has read", || first.observe().totals.records_in == 20);
    stop(first);

    scratch.write("in/2.pairs", pairs(20..40));
    start_copying(&scratch, &input, "out?format=packed")
        .wait()
        .unwrap();
    let (mut records, dead) = read_all::<Item>(&endpoint(&scratch, "out")).unwrap();
    records.sort_by_key(|record| record.count);
    assert_eq!(records, Vec::from_iter((0..40).map(item)));
    assert!(dead.is_empty());
}

#[test]
fn a_socket_gives_each_record_as_it_comes_also_after_a_resume() {
    let scratch = scratch_with_formats();
    let port = free_port();
    let input = format!("tcp://127.0.0.1:{port}?listen&format=pairs");
    for count in 0..2 {
        let handle = start_copying(&scratch, &input, "out.pairs");
        let mut stream = connect(port);
        stream
            .write_all(pairs(count..count + 1).as_bytes())
            .unwrap();
        wait_until("it has written", || {
            scratch.text("out.pairs") == pairs(0..count + 1)
        });
        stop(handle);
    }
    assert_eq!(scratch.text("out.pairs"), pairs(0..2));
}

#[test]
fn a_connection_begins_with_the_header_in_both_directions() {
    let _scratch = scratch_with_formats();
    let records: Vec<_> = (0..20).map(item).collect();
    let (server, url) = listener();
    let url = format!("{url}?format=packed");
    let echo = std::thread::spawn(move || {
        let mut received = Vec::new();
        let (mut from_sink, _) = server.accept().unwrap();
        from_sink.read_to_end(&mut received).unwrap();
        drop(from_sink);

        let (mut to_source, _) = server.accept().unwrap();
        to_source.set_nodelay(true).unwrap();
        for piece in received.chunks(3) {
            to_source.write_all(piece).unwrap();
        }
        received
    });
    write_all(records.clone(), &url).unwrap();
    assert_eq!(read_all::<Item>(&url).unwrap().0, records);
    assert_eq!(
        echo.join().unwrap(),
        [PACKED_HEADER, &packed(0..20)].concat()
    );
}

#[test]
fn strict_makes_a_dead_letter_of_what_needs_leniency() {
    let scratch = scratch_with_formats();
    let json = "{\"count\":1,\"name\":\"item1\"}\n{\"count\":\"(7)\",\"name\":\"item-7\"}\n";
    scratch.write("in.jsonl", json);
    scratch.write("in.csv", "count,name\r\n1,item1\r\n(7),item-7\r\n");
    for name in ["in.jsonl", "in.csv"] {
        let input = endpoint(&scratch, name);
        assert_eq!(read_all::<Item>(&input).unwrap().0, [item(1), item(-7)]);

        let (records, dead) = read_all::<Item>(&format!("{input}?strict")).unwrap();
        assert_eq!(records, [item(1)]);
        assert_eq!(dead.len(), 1);
        assert_says(&dead[0].reason, &["field `count`", "because of `strict`"]);
    }

    scratch.write("in.pairs", pairs(0..1));
    scratch.write("wide.txt", b"\xff\xfe1\x00\n\x00");
    for (input, says) in [
        ("in.pairs?strict", "field `count`"),
        ("wide.txt?strict", "UTF-16"),
        ("in.csv?strict&decimal=comma", "remove one of the two"),
    ] {
        let error = read_all::<Item>(&endpoint(&scratch, input)).unwrap_err();
        assert_says(error, &[says, "`strict`"]);
    }
}

#[test]
fn a_time_format_is_followed_and_nothing_is_guessed() {
    #[derive(Clone, Serialize, Deserialize)]
    struct Event {
        time: Timestamp,
    }

    let scratch = Scratch::new();
    let read_times = |options: &str| {
        let input = endpoint(&scratch, &format!("in.csv?{options}"));
        let (events, dead) = read_all::<Event>(&input)?;
        let times: Vec<_> = events.iter().map(|event| event.time.to_string()).collect();
        Ok::<_, tejo::Error>((times, dead))
    };

    scratch.write("in.csv", "time\n01/07/2018\n07/13/2018\n");
    let (times, dead) = read_times("time_format=%d/%m/%Y&time_zone=Europe/Lisbon").unwrap();
    assert_eq!(times, ["2018-06-30T23:00:00.000Z"]);
    assert_eq!(dead.len(), 1);
    assert_says(
        &dead[0].reason,
        &["field `time`", "`07/13/2018` does not match"],
    );

    scratch.write("in.csv", "time\n01Jul2018 08:59:00.012\n");
    let error = read_times("time_format=%d%b%Y %T.%3f").unwrap_err();
    assert_says(error, &["option `time_format`", "`%253f` for `%3f`"]);
    for pattern in ["%d%b%Y %T.%253f", "%d%b%Y%20%T%.f&strict"] {
        let (times, _) = read_times(&format!("time_format={pattern}")).unwrap();
        assert_eq!(times, ["2018-07-01T08:59:00.012Z"]);
    }

    let error = read_times("time_format=dd/MM/yyyy").unwrap_err();
    assert_says(error, &["option `time_format`", "write a strftime pattern"]);
}

#[test]
fn a_framer_that_fails_stops_the_input_and_says_where() {
    let scratch = scratch_with_formats();
    for (text, place, fault) in [
        (
            pairs(0..2) + "unframable\n",
            "at byte 38",
            "the framer broke",
        ),
        (pairs(0..2) + "endless\n", "at byte 38", "impossible length"),
        ("beheaded\n".to_owned(), "at the start", "the head broke"),
        (
            "bigheaded\n".to_owned(),
            "at the start",
            "impossible length",
        ),
    ] {
        scratch.write("in.pairs", text);
        let error = read_all::<Item>(&endpoint(&scratch, "in.pairs")).unwrap_err();
        assert_says(error, &["in.pairs", "format `pairs`", place, fault]);
    }
}

#[test]
fn a_framer_that_fails_costs_a_listener_one_connection() {
    let scratch = scratch_with_formats();
    let port = free_port();
    let input = format!("tcp://127.0.0.1:{port}?listen&format=pairs");
    let handle = start_copying(&scratch, &input, "out.pairs");
    for (text, count) in [(pairs(0..2) + "unframable\n", 2), (pairs(2..3), 3)] {
        connect(port).write_all(text.as_bytes()).unwrap();
        wait_until("it has written", || {
            scratch.text("out.pairs") == pairs(0..count)
        });
    }
    stop(handle);
}

#[test]
fn a_sink_does_not_resume_in_another_format() {
    let scratch = Scratch::new();
    for (index, out) in ["out.log", "parts"].into_iter().enumerate() {
        let run = format!("run trouble --in in.jsonl --state-dir state{index} --out {out}");
        scratch.write("in.jsonl", "{\"text\":\"a\"}\n");
        scratch.run(&run, 0);
        scratch.append("in.jsonl", "{\"text\":\"b\"}\n");
        assert_says(
            scratch.run(&format!("{run}?format=csv"), 1),
            &[
                "has written jsonl, and would go on in csv",
                "`--drop-state out`",
            ],
        );
        scratch.run(&format!("{run}?format=json"), 0);

        scratch.append("in.jsonl", "{\"text\":\"c\"}\n");
        scratch.run(&format!("{run}?format=csv --drop-state out"), 0);
        assert_says(
            scratch.run(
                &format!("{run}?format=csv&delimiter=bar --drop-state out"),
                1,
            ),
            &["csv with bars", "`--reset-state out`"],
        );
    }
    assert_eq!(scratch.text("out.log"), "text\nc\n");
}

#[test]
fn a_file_that_is_still_empty_may_change_its_format() {
    let scratch = Scratch::new();
    scratch.write("in.jsonl", "{\"text\":\"a\"}\n");
    let run = "run trouble --in in.jsonl --state-dir state --out out.jsonl";
    scratch.run(run, 0);
    scratch.run(&format!("{run} --dead-letters dead.csv"), 0);
}

#[test]
fn a_source_says_that_its_format_has_changed_or_ignores_an_option() {
    let scratch = Scratch::new();
    scratch.write("in", "{\"text\":\"a\"}\n");
    let run = "run trouble --state-dir state --out out.jsonl --in in";
    scratch.run(run, 0);
    assert_says(
        scratch.run(&format!("{run}?format=json&delimiter=bar"), 0),
        &[
            "was not named, and is now json",
            "`delimiter` of in has no effect",
        ],
    );
}

#[test]
fn a_file_that_has_ended_remembers_its_custom_format() {
    struct Typed;

    impl tejo::io::Format<u8> for Typed {
        const NAME: &str = "typed";

        fn head(&self, start: &[u8]) -> Option<usize> {
            start.starts_with(b"TYPED\n").then_some(6)
        }

        fn decoder(
            &self,
            head: &[u8],
            _: Timestamp,
        ) -> impl FnMut(&[u8]) -> Result<Option<u8>, String> {
            let has_head = head == b"TYPED\n";
            move |record| Ok(has_head.then_some(record[0]))
        }
    }

    let scratch = Scratch::new();
    let run = |name: &str, has_format: bool| {
        let pipeline = Pipeline::new("case").state_dir(scratch.path("state"));
        let mut reader = read::<u8>(endpoint(&scratch, name))?;
        if has_format {
            reader = reader.or_format(Typed);
        }
        let records = pipeline.source("in", reader).collect("out");
        pipeline.run()?;
        Ok::<_, tejo::Error>(records.take())
    };
    scratch.write("in", "TYPED\na\n");
    assert_eq!(run("in", true).unwrap(), b"a");

    scratch.append("in", "b\n");
    assert_says(
        run("in", false).unwrap_err(),
        &["`typed`, which this source no longer has", "drop_state"],
    );
    assert_says(
        run("in?format=text", true).unwrap_err(),
        &["go on with `format=typed`"],
    );
    assert_eq!(run("in", true).unwrap(), b"b");
}

#[test]
fn a_format_that_a_sink_has_missed_is_refused() {
    input_format!(Late, "late");
    let scratch = Scratch::new();
    write_all(vec![], &endpoint(&scratch, "out.late")).unwrap();
    assert_says(
        register_input_format(Late).unwrap_err(),
        &["comes too late"],
    );
}
