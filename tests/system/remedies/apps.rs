//! The remedies of the built-in apps.

use serde_json::{Value, json};
use tejo_apps::synthetic::Synthetic;

use super::Case;
use crate::{
    files::{numbered_notes as notes, readings},
    reference::*,
    servers::Redis,
};

pub const CASES: &[Case] = &[
    ("apps: solar's bounds", |trial| {
        trial.write("in", readings(0..1));
        trial.fails(
            "run solar --in in --out out.jsonl --min 5 --max 0",
            &["swap them"],
        );
        trial.run("run solar --in in --out out.jsonl --min 0 --max 5", 0);
        let row = json!({ "sensor": "a", "start": 0, "end": 60_000, "count": 1, "faults": 0, "mean": 1.0, "max": 1.0 });
        trial.exact(trial.json("out.jsonl"), vec![row]);
    }),
    ("apps: a reading without a station", |trial| {
        trial.reading(
            "weather",
            r#"{"time":5}"#,
            "give one with --station",
            " --station MAS",
            "/station",
            json!("MAS"),
        );
    }),
    ("apps: a reading without a unit", |trial| {
        let input = r#"{"station":"MAS","time":5,"wind_speed":10}"#;
        trial.reading(
            "weather",
            input,
            "--units us",
            " --units us",
            "/wind_speed_ms",
            json!(4.5),
        );
    }),
    ("apps: an impossible temperature", |trial| {
        trial.write("in", r#"{"station":"MAS","time":5,"temp_out_f":3276.7}"#);
        trial.fails(
            "run weather --in in --out out.jsonl --fail-on-dead-letter",
            &["write null for a missing one"],
        );
        trial.write("in", trial.text("in").replace("3276.7", "null"));
        trial.run(
            "run weather --in in --out out.jsonl --fail-on-dead-letter",
            0,
        );
        trial.exact(
            trial
                .json("out.jsonl")
                .iter()
                .map(|row| &row["temperature"])
                .collect(),
            vec![&Value::Null],
        );
    }),
    ("apps: a burst without a rate", |trial| {
        trial.write("in", notes(0..3));
        trial.fails(
            "feed --from in --to out.jsonl --burst 2",
            &["--burst needs a --rate"],
        );
        trial.gives(
            "feed --from in --to out.jsonl --burst 2 --rate 1000",
            "out.jsonl",
            notes(0..3),
        );
    }),
    ("apps: nowhere to feed", |trial| {
        trial.write("in", notes(0..3));
        trial.fails("feed --from in", &["give --from and --to"]);
        trial.gives("feed --from in --to out.jsonl", "out.jsonl", notes(0..3));
    }),
    ("apps: nothing to restamp", |trial| {
        trial.write("in", r#"{"at":0}"#);
        let printed = trial.run("feed --from in --to out.jsonl --restamp", 0);
        let letters = printed
            .lines()
            .find_map(|line| line.trim().strip_prefix("dead letters"))
            .unwrap()
            .trim();
        trial.advised(trial.text(letters), &["name one with --time"]);
        trial.run("feed --from in --to out.jsonl --restamp --time at", 0);
        trial.exact(
            trial
                .json("out.jsonl")
                .iter()
                .map(|row| row["at"].as_i64() > Some(0))
                .collect(),
            vec![true],
        );
    }),
    ("apps: a folder without Gira's inputs", |trial| {
        trial.make_folder("in");
        for name in ["travels", "jams", "irregularities"] {
            trial.write(&format!("in/{name}.jsonl"), notes(0..2));
        }
        let command = "feed --travels t.jsonl --jams j.jsonl --irregularities i.jsonl --from";
        trial.fails(
            &format!("{command} ."),
            &["is no folder with a file travels.*; check the path"],
        );
        trial.gives(&format!("{command} in"), "j.jsonl", notes(0..2));
    }),
    ("apps: a schema that is no file", |trial| {
        trial.write("in", "{\"id\":\"1\",\"at\":\"2024-05-01T09:00:00Z\"}\n");
        trial.write("schema.json", r#"{"id":"string"}"#);
        let command = "run ingest --in in --out t --key id --time at --schema";
        trial.fails(&format!("{command} -"), &["give a file"]);
        trial.run(&format!("{command} schema.json"), 0);
        let rows = crate::tables::Table::in_folder(trial, "t").rows();
        trial.exact(
            rows.iter().map(|row| &row["id"]).collect(),
            vec![&json!("1")],
        );
    }),
    ("apps: a folder without weather", |trial| {
        Synthetic::new(1500).gira(trial.root()).unwrap();
        trial.fails(
            &GIRA.replace("--weather weather", "--weather ."),
            &["give the folder that does"],
        );
        trial.run(GIRA, 0);
        trial.checked(|| check_gira(trial, 5, 1000));
    }),
    ("apps: weather without its header", |trial| {
        Synthetic::new(1500).gira(trial.root()).unwrap();
        let file = format!("weather/{}", trial.names("weather")[0]);
        let right = trial.text(&file);
        trial.write(&file, right.replace("ANO", "YEAR"));
        trial.fails(GIRA, &["the header must be ANO,MS,DI,HR"]);
        trial.write(&file, right);
        trial.run(GIRA, 0);
        trial.checked(|| check_gira(trial, 5, 1000));
    }),
    ("apps: no weather in Redis", |trial| {
        let redis = trial.server(Redis::start);
        Synthetic::new(1500).gira(trial.root()).unwrap();
        let command = GIRA.replace("--weather weather", &format!("--weather {}", redis.url));
        trial.fails(&command, &["fill it with `tejo load-weather`"]);
        trial.run(
            &format!("load-weather --from weather --to {}", redis.url),
            0,
        );
        trial.run(&command, 0);
        trial.checked(|| check_gira(trial, 5, 1000));
    }),
];
