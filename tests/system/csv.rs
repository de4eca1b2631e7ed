//! Tables read as they were meant however they were saved, and are written so that a spreadsheet is
//! safe with them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tejo::{Data, Summary, prelude::*};
use tejo_apps::synthetic::Synthetic;

use crate::{crashes::kill_repeatedly, reference::*, support::*};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Reading {
    sensor: String,
    time: Timestamp,
    value: Option<f64>,
}

fn read_as<T: Data>(name: &str, bytes: impl AsRef<[u8]>) -> tejo::Result<(Vec<T>, Summary)> {
    let scratch = Scratch::new();
    let pipeline = Pipeline::new("csv").parallelism(3);
    scratch.write(name.split('?').next().unwrap(), bytes);
    let out = pipeline
        .source("in", read(scratch.path(name).to_str().unwrap())?)
        .collect("out");
    pipeline.run().map(|summary| (out.take(), summary))
}

fn written<T: Data + Clone>(name: &str, records: &[T]) -> (String, Summary) {
    let scratch = Scratch::new();
    let pipeline = Pipeline::new("csv").parallelism(3).batch_size(2);
    pipeline
        .source("in", items(records.to_vec()))
        .sink("out", write(scratch.path(name).to_str().unwrap()).unwrap());
    let summary = pipeline.run().unwrap();
    (scratch.text(name.split('?').next().unwrap()), summary)
}

#[test]
fn the_csv_spectrum_reads_as_its_json_says() {
    let Some(folder) = outside_data("csv") else {
        return;
    };
    let names = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let tables = names.filter(|path| {
        path.extension().unwrap() == "csv" && !path.ends_with("location_coordinates.csv")
    });
    let counts = tables.map(|path| {
        let want: Vec<Value> =
            serde_json::from_slice(&std::fs::read(path.with_extension("json")).unwrap()).unwrap();
        assert_eq!(
            read_as::<Value>("in.csv", std::fs::read(&path).unwrap())
                .unwrap()
                .0,
            want,
            "{path:?}"
        );
        want.len()
    });
    let counts: Vec<_> = counts.collect();
    assert_eq!((counts.len(), counts.iter().sum()), (11, 20));
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let time = Timestamp::from(1_551_441_600_000);
    let want = [("Praça, A", Some(1234.5)), ("NA", None), ("b", Some(-3.0))];
    let want = want.map(|(sensor, value)| Reading {
        sensor: sensor.into(),
        time,
        value,
    });
    let clean = "sensor,time,value\n\"Praça, A\",T,1234.5\nNA,T,\nb,T,-3\n";
    let european =
        "Sensor ;TIME;Value;\r\nPraça, A;T;1.234,5;\r\n;;;\r\nNA;T;NUL;\r\n b ;T;−3,0;\r\n;;;";
    for (name, text, spelt) in [
        ("in.csv", clean.to_owned(), "2019-03-01T12:00:00Z"),
        ("in.CSV", european.to_owned(), "1.3.2019 12:00"),
        (
            "no-name",
            format!("\u{feff}sep=;\nSolar report;;\n\nSensor:;all\n{european}"),
            "2019/03/01 12:00",
        ),
        (
            "in.txt",
            "value\tnote\tsensor\ttime\n1,234.5\t5\" pipe\tPraça, A\tT\n\t\tNA\tT\n(3)\t\tb\tT"
                .to_owned(),
            "Mar 1, 2019 12:00 PM",
        ),
        (
            "in.csv",
            "sensor, time, value\n \"Praça, A\" , T, 1.2345e3\nNA, T, \"\"\n \nb, \"T\", -3\n"
                .to_owned(),
            "1551441600000",
        ),
        (
            "in.csv?dates=month-first",
            clean.replace("b,", "sensor,time,value\nb,"),
            "3/1/19 12:00p",
        ),
        (
            "in.csv?time_zone=Asia/Tokyo",
            format!("```csv\n{clean}```\n"),
            "2019-03-01 21:00",
        ),
        (
            "in.csv?columns=sensor,time,value&epoch=s",
            clean.split_once('\n').unwrap().1.to_owned(),
            "1551441600",
        ),
    ] {
        let text = text.replace("TIME", "tIME").replace('T', spelt);
        let latin: Option<Vec<u8>> = text
            .chars()
            .map(|letter| u8::try_from(letter).ok())
            .collect();
        let utf16 = "\u{feff}"
            .encode_utf16()
            .chain(text.trim_start_matches('\u{feff}').encode_utf16())
            .flat_map(u16::to_le_bytes);
        for bytes in [
            Some(text.clone().into_bytes()),
            latin,
            Some(utf16.collect()),
        ]
        .into_iter()
        .flatten()
        {
            let (got, summary) =
                read_as::<Reading>(name, bytes).unwrap_or_else(|error| panic!("{text}: {error}"));
            assert_eq!(
                (&got[..], summary.totals.records_in),
                (&want[..], 3),
                "{text}: {:?}",
                summary.dead_letters
            );
        }
    }
    let (loose, _) = read_as::<Reading>(
        "in.jsonl",
        r#"{"Sensor":7,"TIME":"1 March 2019 12:00","value":"n/a"}"#,
    )
    .unwrap();
    assert_eq!(
        loose,
        [Reading {
            sensor: "7".into(),
            time,
            value: None
        }]
    );
}

#[test]
fn what_can_be_read_in_two_ways_stops_the_run_and_names_the_flag() {
    let scratch = Scratch::new();
    scratch.write(
        "in.csv",
        "sensor;time;value\na;13/01/2019 10:00;1\na;01/02/2019 10:00;1,234\n",
    );
    let command = "run solar --in in.csv --out out.jsonl";
    assert_says(
        scratch.run(command, 1),
        &["in.csv:3", "01/02/2019", "--dates day-first"],
    );
    assert_says(
        scratch.run(&format!("{command} --dates day-first"), 1),
        &["in.csv:3", "`1,234`", "--decimal comma"],
    );
    scratch.run(&format!("{command} --dates day-first --decimal comma"), 0);
    assert_eq!(
        (
            &scratch.json("out.jsonl")[1]["start"],
            &scratch.json("out.jsonl")[1]["max"]
        ),
        (&json!(1_549_015_200_000_i64), &json!(1.234))
    );

    scratch.write("in.csv", "a,1,1\nb,2,2\n");
    assert_says(
        scratch.run(command, 1),
        &["in.csv", "sensor, time, value", "`columns="],
    );
}

#[test]
fn a_bad_row_costs_only_itself_and_is_named_by_its_line() {
    let rows = |count| "a,1,1\n".repeat(count);
    let text = format!(
        "title\nsensor,time,value\n\"two\nlines\",1,1\n{}\"stray,1,1\n{}\"b\",1,1,5\nc,1\nd,1,about \
         5\n\"open,1,1\n{}",
        rows(30_000),
        rows(30_000),
        rows(5)
    );
    for options in ["", "?max_record_size=1000"] {
        let (got, summary) = read_as::<Reading>(&format!("in.csv{options}"), &text).unwrap();
        assert_eq!((got.len(), summary.totals.records_in), (60_006, 60_011));
        let letters = sorted(
            summary
                .dead_letters
                .iter()
                .map(|letter| (letter.position.as_ref().unwrap().line, &letter.reason)),
        );
        let want = [
            (30_005, "quote"),
            (60_006, "4 cells"),
            (60_007, "2 cells"),
            (60_008, "field `value`"),
            (60_009, "quote"),
        ];
        assert_eq!(letters.len(), want.len());
        for ((line, reason), (want_line, part)) in letters.into_iter().zip(want) {
            assert!(
                line == want_line && reason.contains(part),
                "{line}: {reason}"
            );
        }
    }
}

#[test]
fn formulas_are_defused_and_numbers_left_alone() {
    let texts = [
        "=1+1", "+cmd|x", "-2+3", "@SUM(A1)", "\t=1", " =1", "-5", "+1.5e3", "a;=1", "plain",
    ];
    let rows = texts.map(|text| json!({ "=name": text, "number": -5 }));
    let want = "\"'=name\",number\n\"'=1+1\",-5\n\"'+cmd|x\",-5\n\"'-2+3\",-5\n\"'@SUM(A1)\",-5\n\"'\t=1\",-5\n\"' \
         =1\",-5\n-5,-5\n+1.5e3,-5\n\"a;=1\",-5\nplain,-5\n";
    assert_eq!(written("out.csv", &rows).0, want);
    assert_eq!(
        written("out.tsv?formulas=keep", &rows[..1]).0,
        "=name\tnumber\n=1+1\t-5\n"
    );
}

#[test]
fn records_that_differ_in_their_fields_keep_to_one_header() {
    let rows = [
        json!({ "a": 1, "b": 2 }),
        json!({ "b": 3 }),
        json!({ "a": 4, "c": 5 }),
    ];
    let (text, summary) = written("out.csv", &rows);
    assert_eq!(text, "a,b\n1,2\n,3\n");
    assert_says(&summary.dead_letters[0], &["`c`", "`columns="]);
    assert_eq!(
        written("out.csv?columns=c,a&delimiter=semicolon", &rows).0,
        "c;a\n;1\n;\n5;4\n"
    );
}

#[test]
fn what_is_written_reads_back() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Nested {
        id: u64,
        reading: Reading,
        spare: Option<Reading>,
        tags: BTreeMap<String, Vec<bool>>,
    }
    for seed in 0..20 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let reading = |rng: &mut fastrand::Rng| Reading {
            sensor: (0..rng.usize(..8))
                .map(|_| {
                    rng.choice(['a', 'é', '"', ',', ';', ' ', '\n', '\\', '|'])
                        .unwrap()
                })
                .collect(),
            time: rng.i64(0..1 << 41).into(),
            value: rng.bool().then(|| f64::from(rng.i32(-9999..9999)) / 1000.0),
        };
        let record = |id| Nested {
            id: u64::MAX - id,
            reading: reading(rng),
            spare: rng.bool().then(|| reading(rng)),
            tags: (0..rng.u8(..3))
                .map(|tag| (format!("\"{tag}"), vec![rng.bool()]))
                .collect(),
        };
        let records: Vec<_> = (0..50).map(record).collect();
        let name = ["a.csv", "a.tsv", "a.csv?delimiter=semicolon"][seed as usize % 3];
        let (text, _) = written(name, &records);
        assert!(
            text.replace(['\t', ';'], ",")
                .starts_with("id,reading.sensor,reading.time,reading.value,spare,tags\n")
        );
        assert_same(
            &read_as::<Nested>("a.csv", &text).unwrap().0,
            &records,
            seed,
        );
    }
}

#[test]
fn tables_in_and_out_survive_kills() {
    let scratch = Scratch::new();
    scratch.write(
        "in.csv",
        (0..9000).fold("Numbers\nnote;Number\n".to_owned(), |text, number| {
            text + &format!("\"a\nb\";{number}\n")
        }),
    );
    kill_repeatedly(
        &scratch,
        "run parity --in in.csv --even even.csv --odd odd?format=csv&roll_size=4kB",
        18_000,
    );
    let side = |first| {
        (first..9000)
            .step_by(2)
            .map(|number| format!("{number}\n"))
            .collect::<String>()
    };
    assert!(scratch.text("even.csv") == format!("number\n{}", side(0)));
    assert!(
        scratch
            .names("odd")
            .iter()
            .all(|part| scratch.text(&format!("odd/{part}")).starts_with("number\n"))
    );
    assert!(scratch.text("odd").replace("number\n", "") == side(1));
}

#[test]
fn gira_reads_exports_of_its_databases() {
    let scratch = Scratch::new();
    Synthetic::new(1500).gira(scratch.root()).unwrap();
    for name in ["travels", "jams", "irregularities"] {
        let records = scratch.json(&format!("{name}.jsonl"));
        let cell = |value: &Value| match value.as_str() {
            Some(time) if time.ends_with('Z') => time.replace('T', " ").replace('Z', "000"),
            Some(text) => text.to_owned(),
            None => value.to_string().replace("null", "NUL"),
        };
        let line = |cells: Vec<String>| cells.join(",") + "\r\n";
        let header = line(
            records[0]
                .as_object()
                .unwrap()
                .keys()
                .cloned()
                .chain(["Tipo_Bicicleta".into()])
                .collect(),
        );
        let rows = records.iter().map(|record| {
            line(
                record
                    .as_object()
                    .unwrap()
                    .values()
                    .map(cell)
                    .chain([String::new()])
                    .collect(),
            )
        });
        scratch.write(&format!("{name}.csv"), header + &rows.collect::<String>());
    }
    assert_says(
        scratch.run(&GIRA.replace("s.jsonl", "s.csv"), 0),
        &["1,500 in", "0 dead"],
    );
    check_gira(&scratch, 5, 1000);
}

/// Work that grew with the square of the width would not end before the wait gives up.
#[test]
fn a_table_of_very_many_columns_is_read_and_written() {
    let scratch = Scratch::new();
    let columns: Vec<_> = (0..250_000).map(|number| format!("c{number}")).collect();
    let cells: Vec<_> = (0..columns.len())
        .map(|number| number.to_string())
        .collect();
    scratch.write(
        "in.csv",
        format!("{}\n{}\n", columns.join(","), cells.join(",")),
    );
    let mut process = scratch.spawn("feed --from in.csv --to out.csv?columns=c249999,c7");
    wait_until("it has ended", || process.has_ended());
    process.finish(0);
    assert_eq!(scratch.text("out.csv"), "c249999,c7\n249999,7\n");
}
