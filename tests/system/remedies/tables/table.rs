//! The remedies of Delta and Parquet tables.

use serde_json::{Value, json};
use tejo::{io::write_table, prelude::*};

use super::{Case, Scenario, command_fails, with_s3};
use crate::{support::*, tables::*};

fn events(range: std::ops::Range<u64>) -> String {
    range.map(|n| event(n, 0)).collect()
}

#[track_caller]
fn has_events(scenario: &Scenario, table: &Table, count: u64) {
    scenario.exact(
        sorted(table.rows().iter().map(|row| row["n"].as_u64().unwrap())),
        Vec::from_iter(0..count),
    );
}

/// With the `wrong` flags `ingest` fails, and with the `right` ones it fills the table `t`.
#[track_caller]
fn flags(scenario: &Scenario, wrong: &str, says: &str, right: &str) {
    scenario.write("in.jsonl", events(0..4));
    scenario.fails(&format!("{INGEST} {wrong}"), &[says]);
    scenario.run(&format!("{INGEST} {right}"), 0);
    has_events(scenario, &Table::in_folder(scenario, "t"), 4);
}

#[track_caller]
fn schema(scenario: &Scenario, wrong: &str, says: &str) {
    scenario.write("wrong.json", wrong);
    scenario.write("right.json", r#"{"id": "string"}"#);
    flags(
        scenario,
        "--out t --schema wrong.json",
        says,
        "--out t --schema right.json",
    );
}

/// Another writer's table is refused, and taken once that writer has changed it.
#[track_caller]
fn unfit_table(scenario: &Scenario, protocol: Value, metadata: Value, says: &str) {
    commit(scenario, "t", &[protocol, metadata]);
    scenario.write("in.jsonl", events(0..4));
    let command = format!("{INGEST} --out t --state-dir state");
    scenario.fails(&command, &[says, "change that, or choose another table"]);
    commit(
        scenario,
        "t",
        &[crate::tables::protocol(2, &[]), plain_metadata()],
    );
    scenario.run(&command, 0);
    has_events(scenario, &Table::in_folder(scenario, "t"), 4);
}

fn plain_metadata() -> Value {
    metadata(&[column("n", json!("long"))], json!({}))
}

/// The second of two records is a dead letter. Given again as `right`, with these flags, it is a
/// row.
#[track_caller]
fn letter(scenario: &Scenario, wrong: &str, says: &str, right: &str, flags: &str) {
    let command = format!("{INGEST} --out t --dead-letters dead.jsonl");
    let line = |fields: &str| fields.replace('\'', "\"").replace('@', "\"at\":0") + "\n";
    scenario.write("in.jsonl", line("{'id':'a',@,'n':0}") + &line(wrong));
    scenario.run(&command, 0);
    scenario.advised(
        scenario.json("dead.jsonl")[0]["reason"].as_str().unwrap(),
        &[says],
    );
    scenario.write("in.jsonl", line(right));
    scenario.run(&format!("{command} {flags}"), 0);
    has_events(scenario, &Table::in_folder(scenario, "t"), 2);
}

const FINE: &str = "{'id':'b',@,'n':1}";

/// Follows `in.jsonl` until the table has the first `count` events, and stops.
fn follow(scenario: &Scenario, flags: &str, table: &Table, count: u64) {
    let known = scenario.text("in.jsonl").lines().count() as u64;
    scenario.append("in.jsonl", events(known..count));
    let mut program = scenario.spawn(&format!(
        "{INGEST} --follow --checkpoint-interval 20ms {flags}"
    ));
    wait_until("the rows are there", || {
        program.has_ended() || table.rows().iter().any(|row| row["n"] == count - 1)
    });
    program.stop();
}

/// The table `t` has 8 events. The state in `state` knows of all, and that in `backup` of 4.
fn with_old_backup(scenario: &Scenario) -> Table {
    let table = Table::in_folder(scenario, "t");
    follow(scenario, "--out t --state-dir state", &table, 4);
    assert!(
        std::process::Command::new("cp")
            .args(["-r", "state", "backup"])
            .current_dir(scenario.root())
            .status()
            .unwrap()
            .success()
    );
    follow(scenario, "--out t --state-dir state", &table, 8);
    scenario.fails(
        &format!("{INGEST} --follow --out t --state-dir backup"),
        &["use the state that wrote them", "--drop-state out"],
    );
    table
}

/// The pipeline has written 4 events to `t`, and is then given the table `u`.
fn with_another_table(scenario: &Scenario) {
    follow(
        scenario,
        "--out t --state-dir state",
        &Table::in_folder(scenario, "t"),
        4,
    );
    let says = [
        "lacks rows that this pipeline wrote",
        "give the table as this pipeline left it",
        "--drop-state out",
    ];
    scenario.fails(
        &format!("{INGEST} --follow --out u --state-dir state"),
        &says,
    );
}

/// On S3, the second of three commits is overwritten while the pipeline is stopped. Gives its
/// flags, the table and that commit.
fn with_overwritten_commit(
    scenario: &Scenario,
    s3: &crate::nodes::Service,
    name: &str,
) -> (String, Table, Vec<u8>) {
    let flags = format!(
        "--out s3://bucket/{name}?endpoint=http://127.0.0.1:{} --state-dir state",
        s3.port
    );
    let table = Table::on_s3(s3, name);
    for count in 1..=3 {
        follow(scenario, &flags, &table, count);
    }
    let lost = table.overwrite(2);
    scenario.fails(
        &format!("{INGEST} --follow {flags}"),
        &["restore that commit from a backup", "--drop-state out"],
    );
    (flags, table, lost)
}

fn parquet_rows(scenario: &Scenario, folder: &str) -> i64 {
    let day = format!("{folder}/dt=2022-01-08");
    let rows = |name: &String| {
        let file = std::fs::File::open(scenario.path(&format!("{day}/{name}"))).unwrap();
        let reader = delta_kernel::parquet::file::metadata::ParquetMetaDataReader::new();
        reader
            .parse_and_finish(&file)
            .unwrap()
            .file_metadata()
            .num_rows()
    };
    scenario.names(&day).iter().map(rows).sum()
}

pub const CASES: &[Case] = &[
    ("table: a format that is no table's", |scenario| {
        with_s3(scenario, |s3| {
            let command = format!(
                "{INGEST} --out s3://bucket/format?endpoint=http://127.0.0.1:{}&format=",
                s3.port
            );
            scenario.write("in.jsonl", events(0..4));
            scenario.fails(
                &format!("{command}csv"),
                &["`delta` or `parquet`; give one of those"],
            );
            scenario.run(&format!("{command}delta"), 0);
            has_events(scenario, &Table::on_s3(s3, "format"), 4);
        })
    }),
    ("table: a schema for a file", |scenario| {
        scenario.write("in.jsonl", events(0..4));
        scenario.write("s.json", r#"{"id": "string"}"#);
        scenario.fails(
            &format!("{INGEST} --out out.jsonl --schema s.json"),
            &["takes no schema; leave it out"],
        );
        scenario.run(&format!("{INGEST} --out out.jsonl --parallelism 1"), 0);
        scenario.exact(scenario.text("out.jsonl"), events(0..4));
    }),
    ("table: keep_for with no key", |scenario| {
        let run = |key: &[&str]| {
            let pipeline = Pipeline::new("case");
            let table = write_table(scenario.path("t"), "at")?
                .keep_for(ms(60_000))
                .unique_by(key.iter().copied());
            pipeline
                .source("in", items([json!({ "at": 0, "n": 0 })]))
                .sink("out", table);
            pipeline.run()
        };
        scenario.advised(run(&[]).unwrap_err(), &["call `unique_by`"]);
        run(&["n"]).unwrap();
        has_events(scenario, &Table::in_folder(scenario, "t"), 1);
    }),
    ("table: a path with ..", |scenario| {
        flags(
            scenario,
            "--out none/../t",
            "use a plain path, without `..`",
            "--out t",
        )
    }),
    ("table: no path to a field", |scenario| {
        scenario.write("in.jsonl", events(0..4));
        scenario.fails(
            "run ingest --in in.jsonl --out t --time at --key id.",
            &["write a name, or names with dots"],
        );
        scenario.run(&format!("{INGEST} --out t"), 0);
        has_events(scenario, &Table::in_folder(scenario, "t"), 4);
    }),
    ("table: a schema's unknown type", |scenario| {
        schema(scenario, r#"{"id": "text"}"#, "is no type; use string")
    }),
    ("table: a schema's column twice", |scenario| {
        schema(
            scenario,
            r#"{"id": "string", "ID": "string"}"#,
            "remove one",
        )
    }),
    ("table: a schema's number", |scenario| {
        schema(scenario, r#"{"id": 1}"#, "write the name of a type")
    }),
    ("table: a schema that is no object", |scenario| {
        schema(scenario, r#""string""#, "write an object such as")
    }),
    ("table: a schema that the table contradicts", |scenario| {
        commit(
            scenario,
            "t",
            &[
                protocol(2, &[]),
                metadata(&[column("id", json!("string"))], json!({})),
            ],
        );
        schema(scenario, r#"{"id": "long"}"#, "correct the schema");
    }),
    ("table: a Delta log under plain Parquet", |scenario| {
        commit(scenario, "t", &[protocol(2, &[]), plain_metadata()]);
        flags(
            scenario,
            "--out t?format=parquet",
            "leave out `?format=parquet`",
            "--out t",
        );
    }),
    ("table: plain Parquet under a Delta table", |scenario| {
        scenario.write("in.jsonl", events(0..2));
        scenario.run(&format!("{INGEST} --out p?format=parquet"), 0);
        flags(
            scenario,
            "--out p",
            "add the option `format=parquet`, or choose another place",
            "--out t",
        );
        scenario.run(&format!("{INGEST} --out p?format=parquet"), 0);
        scenario.exact(parquet_rows(scenario, "p"), 4);
    }),
    ("table: plain files that differ", |scenario| {
        for (folder, record) in [
            ("p", event(0, 0)),
            ("q", event(1, 0).replace("\"n\":1", "\"n\":\"one\"")),
        ] {
            scenario.write("in.jsonl", record);
            scenario.run(&format!("{INGEST} --out {folder}?format=parquet"), 0);
        }
        scenario.rename("q/dt=2022-01-08", "p/dt=2022-01-09");
        flags(
            scenario,
            "--out p?format=parquet",
            "choose another place",
            "--out t",
        );
    }),
    ("table: a retention that is too long", |scenario| {
        commit(scenario, "t", &[protocol(2, &[]), plain_metadata()]);
        flags(
            scenario,
            "--out t?retain=30d",
            "less than `retain`; change that",
            "--out t?retain=7d",
        );
    }),
    ("table: other partitions", |scenario| {
        let mut metadata = plain_metadata();
        metadata["metaData"]["partitionColumns"] = json!([]);
        unfit_table(
            scenario,
            protocol(2, &[]),
            metadata,
            "is not partitioned by a date `dt` alone",
        );
    }),
    ("table: column mapping", |scenario| {
        let mapped = |id: u8, name: &str, kind: &str| {
            let mapping =
                json!({ "delta.columnMapping.id": id, "delta.columnMapping.physicalName": name });
            json!({ "name": name, "type": kind, "nullable": true, "metadata": mapping })
        };
        let mut metadata = metadata(
            &[],
            json!({ "delta.columnMapping.mode": "name", "delta.columnMapping.maxColumnId": "2" }),
        );
        let schema = json!({ "type": "struct", "fields": [mapped(1, "n", "long"), mapped(2, "dt", "date")] });
        metadata["metaData"]["schemaString"] = schema.to_string().into();
        unfit_table(
            scenario,
            json!({ "protocol": { "minReaderVersion": 2, "minWriterVersion": 5 } }),
            metadata,
            "maps its columns",
        );
    }),
    ("table: a writer version", |scenario| {
        unfit_table(
            scenario,
            protocol(4, &[]),
            plain_metadata(),
            "writer version 4",
        )
    }),
    ("table: materialized partitions", |scenario| {
        unfit_table(
            scenario,
            protocol(7, &["materializePartitionColumns"]),
            plain_metadata(),
            "have no column `dt`",
        )
    }),
    ("table: a column that takes no nulls", |scenario| {
        let strict = json!({ "name": "n", "type": "long", "nullable": false, "metadata": {} });
        unfit_table(
            scenario,
            protocol(2, &[]),
            metadata(&[strict], json!({})),
            "takes no nulls",
        );
    }),
    ("table: a commit that would be refused", |scenario| {
        let voids = column(
            "v",
            json!({ "type": "array", "elementType": "void", "containsNull": true }),
        );
        unfit_table(
            scenario,
            protocol(2, &[]),
            metadata(&[voids], json!({})),
            "would refuse Tejo's commits",
        );
    }),
    ("table: a file outside it", |scenario| {
        scenario.write("in.jsonl", events(0..2));
        scenario.run(&format!("{INGEST} --out t"), 0);
        let inside = actions(scenario, "t")
            .into_iter()
            .find(|action| action["add"].is_object())
            .unwrap();
        let mut outside = inside.clone();
        outside["add"]["path"] = "../outside.parquet".into();
        let removal =
            |of: &Value| json!({ "remove": { "path": of["add"]["path"], "dataChange": false } });
        commit(scenario, "t", &[removal(&inside), outside.clone()]);
        scenario.write("in.jsonl", events(0..4));
        scenario.fails(
            &format!("{INGEST} --out t"),
            &["which is outside it; copy that in"],
        );
        commit(scenario, "t", &[removal(&outside), inside]);
        scenario.run(&format!("{INGEST} --out t"), 0);
        has_events(scenario, &Table::in_folder(scenario, "t"), 4);
    }),
    ("table: an old backup, and the newer state", |scenario| {
        let table = with_old_backup(scenario);
        follow(scenario, "--out t --state-dir state", &table, 12);
        has_events(scenario, &table, 12);
    }),
    ("table: an old backup, and dropped state", |scenario| {
        let table = with_old_backup(scenario);
        follow(
            scenario,
            "--out t --state-dir backup --drop-state out",
            &table,
            12,
        );
        has_events(scenario, &table, 12);
    }),
    ("table: another table, and the first again", |scenario| {
        with_another_table(scenario);
        follow(
            scenario,
            "--out t --state-dir state",
            &Table::in_folder(scenario, "t"),
            8,
        );
        has_events(scenario, &Table::in_folder(scenario, "t"), 8);
    }),
    ("table: another table, and dropped state", |scenario| {
        with_another_table(scenario);
        scenario.append("in.jsonl", events(0..8));
        follow(
            scenario,
            "--out u --state-dir state --drop-state out",
            &Table::in_folder(scenario, "u"),
            8,
        );
        has_events(scenario, &Table::in_folder(scenario, "u"), 8);
    }),
    ("table: an overwritten commit, and its backup", |scenario| {
        with_s3(scenario, |s3| {
            let (flags, table, lost) = with_overwritten_commit(scenario, s3, "backed-up");
            table.replace_commit(2, lost);
            follow(scenario, &flags, &table, 4);
            has_events(scenario, &table, 4);
        })
    }),
    (
        "table: an overwritten commit, and dropped state",
        |scenario| {
            with_s3(scenario, |s3| {
                let (flags, table, _) = with_overwritten_commit(scenario, s3, "dropped");
                scenario.append("in.jsonl", events(0..4));
                follow(scenario, &format!("{flags} --drop-state out"), &table, 4);
                has_events(scenario, &table, 4);
            })
        },
    ),
    (
        "table: a column that another writer has added",
        |scenario| {
            let table = Table::in_folder(scenario, "t");
            scenario.write("in.jsonl", events(0..2));
            let program = scenario.spawn(&format!(
                "{INGEST} --follow --out t --state-dir state --checkpoint-interval 20ms"
            ));
            wait_until("the rows are there", || table.rows().len() == 2);
            let before = actions(scenario, "t")
                .into_iter()
                .find(|action| action["metaData"].is_object())
                .unwrap();
            commit(
                scenario,
                "t",
                &[serde_json::from_str(&before.to_string().replace("copy", "late")).unwrap()],
            );
            scenario.append("in.jsonl", event(2, 0).replace('}', ",\"late\":true}"));
            scenario.advised(
                program.finish(1),
                &["another writer has changed", "change that back"],
            );
            commit(scenario, "t", &[before]);
            follow(scenario, "--out t --state-dir state", &table, 4);
            has_events(scenario, &table, 4);
        },
    ),
    ("table: no such bucket", |scenario| {
        with_s3(scenario, |s3| {
            let command = format!(
                "{INGEST} --out s3://later/t?endpoint=http://127.0.0.1:{}",
                s3.port
            );
            scenario.write("in.jsonl", events(0..4));
            scenario.fails(&command, &["has no such bucket; create it"]);
            s3.create_bucket("later");
            scenario.run(&command, 0);
            has_events(scenario, &Table::in_bucket(s3, "later", "t"), 4);
        })
    }),
    ("table: wrong keys", |scenario| {
        with_s3(scenario, |s3| {
            let command = format!(
                "{INGEST} --out s3://bucket/keys?endpoint=http://127.0.0.1:{}",
                s3.port
            );
            scenario.write("in.jsonl", events(0..4));
            command_fails(
                scenario,
                scenario
                    .command(&command)
                    .env("AWS_SECRET_ACCESS_KEY", "wrong"),
                &["check AWS_ACCESS_KEY_ID"],
            );
            scenario.run(&command, 0);
            has_events(scenario, &Table::on_s3(s3, "keys"), 4);
        })
    }),
    ("table: a record that is no object", |scenario| {
        letter(scenario, "[1]", "send one such as", FINE, "")
    }),
    ("table: a record with no time", |scenario| {
        letter(
            scenario,
            "{'id':'b','n':1}",
            "add one, or correct `--time`",
            FINE,
            "",
        )
    }),
    ("table: a record with no key", |scenario| {
        letter(
            scenario,
            "{@,'n':1}",
            "add one, or correct `--key`",
            FINE,
            "",
        )
    }),
    ("table: a long key", |scenario| {
        letter(
            scenario,
            &FINE.replace('b', &"b".repeat(5000)),
            "shorten it",
            FINE,
            "",
        )
    }),
    ("table: two fields of one column", |scenario| {
        letter(
            scenario,
            "{'id':'b',@,'n':1,'N':2}",
            "rename one",
            "{'id':'b',@,'n':1,'m':2}",
            "",
        )
    }),
    ("table: a value of another type", |scenario| {
        letter(
            scenario,
            "{'id':'b',@,'n':'one'}",
            "correct it, or begin a new",
            FINE,
            "",
        )
    }),
    ("table: a value that is no time", |scenario| {
        letter(
            scenario,
            "{'id':'b','at':true}",
            "write one such as",
            "{'id':'b','at':'2024-05-01T09:00:00Z','n':1}",
            "",
        )
    }),
    ("table: epoch seconds", |scenario| {
        let record = "{'id':'b','at':1700000000,'n':1}";
        letter(scenario, record, "give `--epoch s`", record, "--epoch s");
    }),
    ("table: epoch nanoseconds", |scenario| {
        let record = "{'id':'b','at':1700000000000000000,'n':1}";
        letter(
            scenario,
            record,
            "if it has another unit, give `--epoch`",
            record,
            "--epoch ns",
        );
    }),
    ("table: a name of the change data feed", |scenario| {
        let settings = json!({ "delta.enableChangeDataFeed": "true" });
        commit(
            scenario,
            "t",
            &[
                protocol(7, &["changeDataFeed"]),
                metadata(&[column("n", json!("long"))], settings),
            ],
        );
        letter(
            scenario,
            "{'id':'b',@,'n':1,'_change_type':1}",
            "rename the field",
            "{'id':'b',@,'n':1,'change':1}",
            "",
        );
    }),
    ("table: a new column beside default values", |scenario| {
        let columns = [
            ("id", "string"),
            ("at", "timestamp"),
            ("n", "long"),
            ("copy", "long"),
        ]
        .map(|(name, kind)| column(name, json!(kind)));
        commit(
            scenario,
            "t",
            &[
                protocol(7, &["allowColumnDefaults"]),
                metadata(&columns[..3], json!({})),
            ],
        );
        scenario.write("in.jsonl", events(0..4));
        scenario.fails(
            &format!("{INGEST} --out t"),
            &["add the column with another writer"],
        );
        commit(scenario, "t", &[metadata(&columns, json!({}))]);
        scenario.run(&format!("{INGEST} --out t"), 0);
        has_events(scenario, &Table::in_folder(scenario, "t"), 4);
    }),
];
