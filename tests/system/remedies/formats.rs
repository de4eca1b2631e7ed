//! The remedies of formats and their options.

use serde_json::json;
use tejo::prelude::*;

use super::{Case, steps::*};
use crate::{
    files::{gzip, numbered_notes as notes},
    servers::Redis,
    support::*,
};

pub const CASES: &[Case] = &[
    ("formats: an ending that Tejo does not write", |trial| {
        trial.write("in", notes(0..2));
        trial.fails(
            "run trouble --in in --out out.zst",
            &[
                "end its name in .jsonl, .csv",
                "add the option `format=jsonl`",
            ],
        );
        trial.gives(
            "run trouble --in in --out out.csv",
            "out.csv",
            "text\n0\n1\n",
        );
        trial.gives(
            "run trouble --in in --out out.zst?format=jsonl",
            "out.zst",
            notes(0..2),
        );
    }),
    ("formats: no such format to read", |trial| {
        trial.write("in", notes(0..2));
        trial.fails(
            "run trouble --in in?format=yaml --out out.jsonl",
            &["use one of: json"],
        );
        trial.gives(
            "run trouble --in in?format=json --out out.jsonl",
            "out.jsonl",
            notes(0..2),
        );
    }),
    ("formats: no such format to write", |trial| {
        trial.advised(
            trial.written("out.x?format=yaml", json!([1])).unwrap_err(),
            &["use one of: json"],
        );
        trial.exact(
            trial.written("out.x?format=json", json!([1])),
            Ok("1\n".into()),
        );
    }),
    ("formats: an option of CSV", |trial| {
        let rows = json!([{ "a": 1, "b": 2 }]);
        trial.advised(
            trial
                .written("out.x?delimiter=bar", rows.clone())
                .unwrap_err(),
            &["add `format=csv`"],
        );
        trial.exact(
            trial.written("out.x?delimiter=bar&format=csv", rows),
            Ok("a|b\n1|2\n".into()),
        );
    }),
    ("formats: a field that the header lacks", |trial| {
        let rows = json!([{ "a": 1 }, { "b": 2 }]);
        trial.advised(
            trial.written("out.csv", rows.clone()).unwrap_err(),
            &["name all columns with `columns=a,b,c`"],
        );
        trial.exact(
            trial.written("out.csv?columns=a,b", rows),
            Ok("a,b\n1,\n,2\n".into()),
        );
    }),
    ("formats: a line break in text", |trial| {
        trial.advised(
            trial.written("out.txt", json!(["a\nb"])).unwrap_err(),
            &["write JSON or CSV"],
        );
        trial.exact(
            trial.written("out.jsonl", json!(["a\nb"])),
            Ok("\"a\\nb\"\n".into()),
        );
    }),
    ("formats: no field for the key", |trial| {
        let redis = trial.server(Redis::start);
        trial.write("in", notes(7..8));
        let command = format!(
            "run trouble --in in --fail-on-dead-letter --out {}?prefix=note:&key=",
            redis.url
        );
        trial.fails(&format!("{command}txet"), &["correct the option `key`"]);
        trial.run(&format!("{command}text"), 0);
        trial.exact(redis.ask::<String>("GET note:7") + "\n", notes(7..8));
    }),
    ("formats: messages of CSV", |trial| {
        let redis = trial.server(Redis::start);
        redis.ask::<()>("RPUSH rows x,0 x,1");
        let command = format!(
            "run trouble --in {}?list=rows&until=empty&format=csv",
            redis.url
        );
        trial.add_flag(
            &command,
            "name its columns with `&columns=a,b,c`",
            "&columns=other,text",
            &notes(0..2),
        );
    }),
    ("formats: a table without a header", |trial| {
        trial.write("in.csv", "x,0\nx,1\n");
        trial.add_flag(
            "run trouble --in in.csv",
            "name the columns with `columns=a,b,c`",
            "?columns=x,text",
            &notes(0..2),
        );
    }),
    ("formats: a wrong header", |trial| {
        trial.correct(
            "in.csv",
            "txet\n0\n",
            "Correct the header",
            "text\n0\n",
            "0",
        )
    }),
    ("formats: rows that are taken for JSON", |trial| {
        trial.write("in", "x,0\nx,1\n");
        trial.add_flag(
            "run trouble --in in",
            "see `format=csv` and `columns=`",
            "?format=csv&columns=x,text",
            &notes(0..2),
        );
    }),
    ("formats: a delimiter in a cell", |trial| {
        trial.correct(
            "in.csv",
            "n,text\n1,a,b\n",
            "put quotes around a cell",
            "n,text\n1,\"a,b\"\n",
            "a,b",
        );
    }),
    ("formats: a stray quote", |trial| {
        trial.correct(
            "in.csv",
            "n,text\n1,\"a\n",
            "close it, or remove it",
            "n,text\n1,\"a\"\n",
            "a",
        );
    }),
    ("formats: NaN", |trial| {
        trial.correct(
            "in",
            r#"{"text":"a","n":NaN,}"#,
            "write null",
            r#"{"text":"a","n":null,}"#,
            "a",
        );
    }),
    ("formats: deep nesting", |trial| {
        let deep = format!(
            r#"{{"text":"a","n":{}{}}}"#,
            "[".repeat(200),
            "]".repeat(200)
        );
        trial.correct("in", deep, "flatten it", r#"{"text":"a","n":[]}"#, "a");
    }),
    ("formats: gzip inside gzip", |trial| {
        trial.correct(
            "in",
            gzip(&gzip(notes(0..1).as_bytes())),
            "so unpack it",
            &notes(0..1),
            "0",
        );
    }),
    ("formats: UTF-16 after a blank line", |trial| {
        let text = notes(0..1)
            .trim_end()
            .bytes()
            .flat_map(|byte| [byte, 0])
            .collect::<Vec<_>>();
        trial.correct(
            "in",
            [&b"\n\xff\xfe"[..], &text].concat(),
            "so convert it",
            &notes(0..1),
            "0",
        );
    }),
    ("formats: a record over the limit", |trial| {
        trial.write("in", notes(0..2));
        trial.add_flag(
            "run trouble --in in?max_record_size=5",
            "raise that with the option `max_record_size`",
            "0",
            &notes(0..2),
        );
    }),
    ("formats: a limit over the limit", |trial| {
        trial.write("in", notes(0..2));
        trial.fails(
            &COPY.replace("--in in", "--in in?max_record_size=2GiB"),
            &["1GiB; give that or less"],
        );
        trial.gives(
            &COPY.replace("--in in", "--in in?max_record_size=1GiB"),
            "out.jsonl",
            notes(0..2),
        );
    }),
    ("formats: epoch seconds", |trial| {
        let input = r#"{"sensor":"a","time":1530435540,"value":1}"#;
        trial.reading(
            "solar",
            input,
            "give `--epoch s`",
            " --epoch s",
            "/start",
            json!(1_530_435_540_000_i64),
        );
        trial.reading(
            "solar",
            input,
            "`epoch=` on this endpoint",
            "?epoch=s",
            "/start",
            json!(1_530_435_540_000_i64),
        );
    }),
    ("formats: a doubtful decimal mark", |trial| {
        let input = "sensor;time;value\na;0;1,234\n";
        trial.reading(
            "solar",
            input,
            "`--decimal comma`",
            " --decimal comma",
            "/max",
            json!(1.234),
        );
        trial.reading(
            "solar",
            input,
            "`decimal=` on this endpoint",
            "?decimal=point",
            "/max",
            json!(1234.0),
        );
    }),
    ("formats: a format of the user's own is gone", |trial| {
        let start = |input| {
            let pipeline = Pipeline::new("case").state_dir(trial.path("state"));
            pipeline
                .source::<u8>("in", input)
                .sink("out", write(trial.path("out.jsonl")).unwrap());
            pipeline.start().unwrap()
        };
        let input =
            |options: &str| read(format!("{}{options}", trial.path("in").display())).unwrap();
        trial.write("in", "#\x01");
        let first = start(input("?follow").or_format(Octets));
        wait_until("it has written", || trial.text("out.jsonl") == "1\n");
        first.stop();
        first.wait().unwrap();
        trial.append("in", "\x02");
        trial.advised(
            start(input("")).wait().unwrap_err(),
            &["add that again with `or_format`"],
        );
        start(input("").or_format(Octets)).wait().unwrap();
        trial.exact(trial.text("out.jsonl"), "1\n2\n".into());
    }),
];
