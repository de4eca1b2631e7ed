//! What `ingest` puts in a table: keys, columns, dead letters and formats.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tejo::{io::write_table, prelude::*};

use crate::{support::*, tables::*};

fn lines(records: &[&str]) -> String {
    records
        .iter()
        .map(|record| {
            record
                .replace('\'', "\"")
                .replace('@', "\"at\":1700000000000")
                + "\n"
        })
        .collect()
}

fn ingest(scratch: &Scratch, input: &str, flags: &str) -> (Vec<Value>, Vec<String>) {
    let file = if input.starts_with('{') {
        "in.jsonl"
    } else {
        "in.csv"
    };
    scratch.write(file, input);
    scratch.run(
        &format!("run ingest --in {file} --out t --time at --dead-letters dead.jsonl {flags}"),
        0,
    );
    let mut rows = Table::in_folder(scratch, "t").rows();
    rows.sort_by_key(|row| row["id"].to_string());
    (
        rows,
        scratch
            .json("dead.jsonl")
            .iter()
            .map(|letter| letter["reason"].as_str().unwrap().to_owned())
            .collect(),
    )
}

#[test]
fn the_first_of_each_key_is_kept_at_any_parallelism_and_copies_are_counted() {
    for parallelism in [1, 2, 5] {
        let scratch = Scratch::new();
        scratch.write("in.jsonl", with_copies(0..12_000));
        let flags = format!(
            "--out t?buffer=300kB --copies copies.jsonl --state-memory 200kB --parallelism \
             {parallelism}"
        );
        assert_says(
            scratch.run(&format!("{INGEST} {flags}"), 0),
            &["24,000 in, 24,000 out", "out_seen_copies          12,000"],
        );
        assert_firsts(&Table::in_folder(&scratch, "t").rows(), 12_000);
        assert!(
            scratch
                .json("copies.jsonl")
                .iter()
                .all(|copy| copy["copy"] == 1)
        );
        assert!(
            Table::in_folder(&scratch, "t")
                .days()
                .values()
                .all(|files| files.len() < 8)
        );
        assert!(
            scratch
                .names("")
                .iter()
                .all(|name| !name.starts_with("tejo-state"))
        );
    }
}

#[test]
fn real_earthquakes_are_kept_once_by_one_field_or_two() {
    let Some(data) = outside_data("usgs") else {
        return;
    };
    for (key, count) in [
        ("properties.url", 324),
        ("properties.url,properties.updated", 369),
    ] {
        let scratch = Scratch::new();
        let command = format!(
            "run ingest --in {}/all_day_polls.jsonl --out t --key {key} --time properties.time",
            data.display()
        );
        assert_says(scratch.run(&command, 0), &["0 dead"]);
        assert_says(scratch.run(&command, 0), &[" 0 out"]);
        assert_eq!(Table::in_folder(&scratch, "t").rows().len(), count);
    }
}

#[test]
fn columns_are_inferred_and_added_and_what_does_not_fit_is_not_marked_as_seen() {
    let scratch = Scratch::new();
    let first = lines(&[
        "{'id':1,@,'price':10,'later':null,'geo':{'lat':1.5},'tags':[],'big':9007199254740993,'huge':123456789012345678901234567}",
        "{'id':2,'at':'2023-11-14T23:30:00.123456-01:00','price':10.5,'tags':[{'k':'a'},null],'Order \
         Date':'x','dt':'mine'}",
        "{'id':3,@,'price':'dear','unwanted':1}",
        "{'id':3,@,'price':3}",
        "{'id':4,@,'big':0.5}",
        "{'id':5}",
        "{@}",
        "{'id':6,'at':1700000000}",
        "{'id':7,@,'a':1,'A':2}",
        "[1]",
    ]);
    let (rows, reasons) = ingest(&scratch, &first, "--key id");
    assert_eq!(
        rows.iter()
            .map(|row| row["price"].clone())
            .collect::<Vec<_>>(),
        [10.0, 10.5, 3.0]
    );
    assert_eq!(
        (&rows[0]["big"], &rows[1]["at"], &rows[1]["dt"]),
        (
            &json!(9_007_199_254_740_993_u64),
            &json!("2023-11-15T00:30:00.123456Z"),
            &json!("2023-11-15")
        )
    );
    assert_eq!(
        Table::in_folder(&scratch, "t").columns(),
        "id long, at timestamp, price double, geo struct<lat: double>, big long, huge \
         decimal(38,0), tags array<struct<k: string>>, Order_Date string, dt_ string, dt date"
    );
    let expected = [
        "field `price`: `\"dear\"` does not fit",
        "field `big`",
        "no time at `at`",
        "at `id` to be its key",
        "--epoch s",
        "same column",
        "no object",
    ];
    assert_eq!(reasons.len(), expected.len(), "{reasons:?}");
    for (reason, part) in reasons.iter().zip(expected) {
        assert_says(reason, &[part]);
    }

    // With no state, the keys and the columns come from the table.
    let second = lines(&[
        "{'id':1,@}",
        "{'id':8,@,'later':true,'geo':{'lon':2},'tags':[{'v':1}]}",
        "{'id':9,@,'big':1.5}",
    ]);
    let (rows, reasons) = ingest(&scratch, &second, "--key id");
    assert_eq!(
        (rows.len(), reasons.len(), &rows[0]["geo"]),
        (4, 1, &json!({ "lat": 1.5 }))
    );
    assert_eq!(
        [&rows[3]["later"], &rows[3]["geo"], &rows[3]["tags"]],
        [&json!(true), &json!({ "lon": 2 }), &json!([{ "v": 1 }])]
    );

    let added: Vec<_> = actions(&scratch, "t")
        .into_iter()
        .filter_map(|action| Some(action["add"]["stats"].as_str()?.to_owned()))
        .collect();
    let statistics: Value = serde_json::from_str(
        added
            .iter()
            .find(|text| text.contains("\"numRecords\":2"))
            .unwrap(),
    )
    .unwrap();
    assert_eq!(
        [
            "/minValues/id",
            "/maxValues/price",
            "/maxValues/geo/lat",
            "/nullCount/big",
            "/minValues/at"
        ]
        .map(|at| statistics.pointer(at).cloned()),
        [
            json!(1),
            json!(10.0),
            json!(1.5),
            json!(1),
            json!("2023-11-14T22:13:20.000Z")
        ]
        .map(Some)
    );
}

#[test]
fn keys_of_every_type_are_told_apart_and_read_back_from_the_table() {
    let scratch = Scratch::new();
    scratch.write(
        "schema.json",
        r#"{"a":"string","b":"string","c":"decimal(30,2)","d":"date","e":"float","f":"short","g":"boolean"}"#,
    );
    let record = |a: &str, b: &str, c: &str| {
        format!("{{@,'a':'{a}','b':'{b}','c':{c},'d':'1960-02-29','e':0.1,'f':-7,'g':true}}")
    };
    let records = [
        ("ab", "c", "1.5"),
        ("a", "bc", "1.5"),
        ("a", "bc", "1.50"),
        ("a", "bc", "1.51"),
        ("a", "bc", "1.511"),
        ("a1", "1", "12345678901234567890123"),
    ];
    let input: String = records
        .iter()
        .map(|(a, b, c)| lines(&[&record(a, b, c)]))
        .collect();
    for _ in 0..2 {
        let (rows, reasons) = ingest(
            &scratch,
            &input,
            "--key a,b,c,d,e,f,g,at --schema schema.json",
        );
        assert_eq!((rows.len(), reasons.len()), (4, 1));
    }
    scratch.write("schema.json", r#"{"a":"long"}"#);
    assert_says(
        scratch.run(
            "run ingest --in in.jsonl --out t --time at --key a --schema schema.json",
            2,
        ),
        &["column `a` is string there"],
    );
    scratch.write("schema.json", r#"{"a":{"b":"text"}}"#);
    assert_says(
        scratch.run(
            "run ingest --in in.jsonl --out t --time at --key a --schema schema.json",
            2,
        ),
        &["field `a.b`: `text` is no type"],
    );
}

#[test]
fn csv_gets_typed_columns_and_a_file_gets_records_as_they_came() {
    let scratch = Scratch::new();
    let (rows, _) = ingest(
        &scratch,
        "id,at,zip,price\r\n1,2024-05-01 09:00,1000,2\r\n2,2024-05-01 \
         09:01,0123,\r\n1,2024-05-01 09:02,1,2.5\r\n",
        "--key id",
    );
    assert_eq!((rows.len(), &rows[1]["zip"]), (2, &json!("0123")));
    assert_eq!(
        Table::in_folder(&scratch, "t").columns(),
        "id long, at timestamp, zip string, price double, dt date"
    );

    let kept = lines(&[
        "{'id': 'a\\u00e9', @, 'x': 1.50, 'n': 123456789012345678901234567890123456789012}",
        "{'id':1,@,'x':'text'}",
        "{'id':'1',@}",
    ]);
    scratch.write(
        "in.jsonl",
        kept.clone() + &lines(&["{'id':'aé',@}", "{'id':1.0,@,}"]),
    );
    scratch.run(&format!("{INGEST} --out out.jsonl --parallelism 1"), 0);
    assert_eq!(scratch.text("out.jsonl"), kept);
}

#[test]
fn mistakes_are_refused_and_silence_writes_nothing() {
    let scratch = Scratch::new();
    scratch.write("in.jsonl", "");
    scratch.run(&format!("{INGEST} --out t"), 0);
    assert!(!scratch.path("t").exists());
    scratch.write("in.jsonl", with_copies(0..200));
    scratch.run(&format!("{INGEST} --out t --state-dir state"), 0);
    scratch.run(&format!("{INGEST} --out p?format=parquet"), 0);
    for (flags, status, says) in [
        (
            "--out u --key ID.x --time at",
            1,
            "the first 100 records all failed",
        ),
        ("--out u --key id, --time at", 2, "no path to a field"),
        (
            "--out t --key n --time at --state-dir state",
            1,
            "changed the key of operator `out.seen`",
        ),
        (
            "--out u --key id --time at --state-dir state",
            1,
            "lacks rows that this pipeline wrote",
        ),
        (
            "--out t?format=parquet --key id --time at",
            2,
            "has a Delta log",
        ),
        (
            "--out p --key id --time at",
            2,
            "add the option `format=parquet`",
        ),
        (
            "--out t?roll_size=1 --key id --time at",
            2,
            "does not apply to a table",
        ),
        (
            "--out t?retain=30d --key id --time at",
            1,
            "less than `retain`",
        ),
        (
            "--out s3://me:s3cret@bucket --key id --time at",
            2,
            "credentials go in",
        ),
    ] {
        let printed = scratch.run(&format!("run ingest --in in.jsonl {flags}"), status);
        assert!(
            printed.contains(says) && !printed.contains("s3cret"),
            "{printed}"
        );
    }
}

#[test]
fn a_program_writes_its_own_type() {
    #[derive(Clone, Serialize, Deserialize)]
    struct Click {
        page: String,
        at: Timestamp,
    }
    let scratch = Scratch::new();
    let pipeline = Pipeline::new("clicks");
    let clicks = items([("a", -1), ("a", 0)].map(|(page, at)| Click {
        page: page.into(),
        at: Timestamp::from_millis(at),
    }));
    pipeline
        .source("in", clicks)
        .sink("out", write_table(scratch.path("t"), "at").unwrap());
    pipeline.run().unwrap();
    assert!(
        Table::in_folder(&scratch, "t")
            .days()
            .keys()
            .eq(["1969-12-31", "1970-01-01"])
    );
}

#[test]
fn cells_with_a_comma_are_numbers_unless_they_can_be_read_in_two_ways() {
    let input = "id;at;a;b;c\n1;1700000000000;1234,5;1,234.5;1,234\n";
    let (rows, _) = ingest(&Scratch::new(), input, "--key id");
    assert_eq!(
        json!([rows[0]["a"], rows[0]["b"], rows[0]["c"]]),
        json!([1234.5, 1234.5, "1,234"])
    );
}

#[test]
fn a_new_table_asks_little_of_its_readers_and_has_statistics_of_every_column() {
    let scratch = Scratch::new();
    let fields: String = (0..40)
        .map(|number| format!("'c{number}':{number},"))
        .collect();
    ingest(
        &scratch,
        &lines(&[&format!("{{{fields}'id':7,@}}")]),
        "--key id",
    );
    let actions = actions(&scratch, "t");
    let statistics = actions
        .iter()
        .find_map(|action| action["add"]["stats"].as_str())
        .unwrap();
    let least = serde_json::from_str::<Value>(statistics).unwrap()["minValues"].clone();
    let protocols = Vec::from_iter(
        actions
            .iter()
            .filter(|action| action["protocol"].is_object())
            .cloned(),
    );
    assert_eq!(
        (least.as_object().unwrap().len(), protocols),
        (42, vec![protocol(2, &[])])
    );
    assert_eq!(
        (&least["id"], &least["at"]),
        (&json!(7), &json!("2023-11-14T22:13:20.000Z"))
    );
}

#[test]
fn a_record_with_a_new_column_is_refused_for_the_value_that_does_not_fit() {
    let input = lines(&[
        "{'id':1,@,'n':9007199254740993}",
        "{'id':2,@,'new':true,'n':1.5}",
    ]);
    let (rows, reasons) = ingest(&Scratch::new(), &input, "--key id");
    assert_eq!((rows.len(), reasons.len()), (1, 1));
    assert_says(&reasons[0], &["`n`", "1.5"]);
}

#[test]
fn a_tables_time_format_holds_for_digits_too_and_leaves_dates_alone() {
    for (file, input) in [
        ("in.csv", "id,at,born\n1,20180701,1990-05-04\n".to_owned()),
        (
            "in.jsonl",
            lines(&["{'id':1,'at':'20180701','born':'1990-05-04'}"]),
        ),
    ] {
        let scratch = Scratch::new();
        scratch.write(file, input);
        scratch.write("schema.json", r#"{"born": "date"}"#);
        let flags = "--out t?time_format=%Y%m%d --key id --time at --schema schema.json";
        scratch.run(&format!("run ingest --in {file} {flags}"), 0);
        let table = Table::in_folder(&scratch, "t");
        assert_eq!(Vec::from_iter(table.days().into_keys()), ["2018-07-01"]);
        assert_eq!(table.rows()[0]["born"], "1990-05-04");
    }
}
