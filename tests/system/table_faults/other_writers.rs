//! Tables that other writers have made, add files to, or overwrite commits of.

use std::sync::Arc;

use delta_kernel::parquet::{
    data_type::{Int64Type, Int96, Int96Type},
    file::{metadata::KeyValue, properties::WriterProperties, writer::SerializedFileWriter},
    schema::parser::parse_message_type,
};
use serde_json::{Value, json};

use crate::{nodes::Service, support::*, tables::*};

const DAY: &str = "2022-01-08";

/// 9999-12-31T00:00:00Z, as a Julian day.
const LAST_DAY: u32 = 5_373_484;

/// Commits a file of one row to the table `t`. Each INT96 column has [`LAST_DAY`], and each other
/// column `number`.
fn add_file(scratch: &Scratch, number: i64, columns: &str, metadata: &[(&str, &str)]) -> String {
    let schema =
        parse_message_type(&format!("message m {{ optional int64 n; {columns} }}")).unwrap();
    let metadata = metadata
        .iter()
        .map(|(key, value)| KeyValue::new(key.to_string(), value.to_string()))
        .collect();
    let properties = WriterProperties::builder()
        .set_key_value_metadata(Some(metadata))
        .build();
    let mut file =
        SerializedFileWriter::new(Vec::new(), Arc::new(schema), Arc::new(properties)).unwrap();
    let leaves = file.schema_descr().columns().to_vec();
    let mut group = file.next_row_group().unwrap();
    for leaf in leaves {
        let mut column = group.next_column().unwrap().unwrap();
        let depth = [leaf.max_def_level()];
        match leaf.physical_type() {
            delta_kernel::parquet::basic::Type::INT96 => column.typed::<Int96Type>().write_batch(
                &[Int96::from(vec![0, 0, LAST_DAY])],
                Some(&depth),
                Some(&[0]),
            ),
            _ => column
                .typed::<Int64Type>()
                .write_batch(&[number], Some(&depth), Some(&[0])),
        }
        .unwrap();
        column.close().unwrap();
    }
    group.close().unwrap();
    let bytes = file.into_inner().unwrap();
    let path = format!("dt={DAY}/part-{number}.parquet");
    std::fs::create_dir_all(scratch.path(&format!("t/dt={DAY}"))).unwrap();
    scratch.write(&format!("t/{path}"), &bytes);
    let add = json!({ "path": path, "partitionValues": { "dt": DAY }, "size": bytes.len(), "modificationTime": 0, "dataChange": true });
    commit(scratch, "t", &[json!({ "add": add })]);
    path
}

fn removed(scratch: &Scratch) -> Vec<String> {
    sorted(
        actions(scratch, "t")
            .iter()
            .filter_map(|action| Some(action["remove"]["path"].as_str()?.to_owned())),
    )
}

#[test]
fn compaction_keeps_sparks_int96_times() {
    let scratch = Scratch::new();
    let list = json!({ "type": "array", "elementType": "timestamp", "containsNull": true });
    let columns = [
        column("n", json!("long")),
        column("until", json!("timestamp")),
        column("all", list),
    ];
    commit(
        &scratch,
        "t",
        &[protocol(2, &[]), metadata(&columns, json!({}))],
    );
    let nested = "optional group all (LIST) { repeated group list { optional int96 element; } }";
    for number in 0..8 {
        add_file(
            &scratch,
            number,
            &format!("optional int96 until; {nested}"),
            &[("org.apache.spark.version", "3.5.1")],
        );
    }
    scratch.write("in.jsonl", "");
    scratch.run(&format!("{INGEST} --out t"), 0);
    assert_eq!(removed(&scratch).len(), 8);
    let end = "9999-12-31T00:00:00Z";
    let rows = Table::in_folder(&scratch, "t").rows();
    let expected =
        (0..8).map(|n| json!({ "n": n, "until": end, "all": [end], "dt": DAY }).to_string());
    assert_eq!(sorted(rows.iter().map(Value::to_string)), sorted(expected));
}

#[test]
fn compaction_leaves_alone_each_file_that_it_would_change_and_merges_the_others() {
    let scratch = Scratch::new();
    let map =
        json!({ "type": "map", "keyType": "long", "valueType": "long", "valueContainsNull": true });
    let columns = [
        column("n", json!("long")),
        column("until", json!("timestamp")),
        column("pairs", map),
    ];
    commit(
        &scratch,
        "t",
        &[protocol(2, &[]), metadata(&columns, json!({}))],
    );
    let pairs = "optional group pairs (MAP) { repeated group key_value { required int64 key; optional \
         int64 value; } }";
    add_file(
        &scratch,
        0,
        "optional int64 until (TIMESTAMP(NANOS,true));",
        &[],
    );
    add_file(
        &scratch,
        1,
        "optional int96 until;",
        &[("org.apache.spark.version", "2.4.8")],
    );
    add_file(
        &scratch,
        2,
        "optional int96 until;",
        &[("org.apache.spark.legacyINT96", "")],
    );
    add_file(&scratch, 3, "optional int64 unknown;", &[]);
    add_file(&scratch, 4, pairs, &[]);
    let plain = (10..22).map(|number| {
        add_file(
            &scratch,
            number,
            "optional int64 until (TIMESTAMP(MILLIS,true));",
            &[],
        )
    });
    let plain = sorted(plain);
    scratch.write("in.jsonl", "");
    let printed = scratch.run(&format!("{INGEST} --out t"), 0);
    assert_eq!(removed(&scratch), plain);
    assert_says(printed, &["compaction leaves dt="]);
    let rows = Table::in_folder(&scratch, "t").rows_without("pairs");
    assert_eq!(rows.len(), 17);
    assert!(
        rows.iter()
            .any(|row| row["n"] == 21 && row["until"] == "1970-01-01T00:00:00.021Z")
    );
}

#[test]
fn a_table_with_row_tracking_is_written_and_no_file_is_leaked() {
    let scratch = Scratch::new();
    let settings = json!({ "delta.enableRowTracking": "true" });
    commit(
        &scratch,
        "t",
        &[
            protocol(7, &["rowTracking", "domainMetadata"]),
            metadata(&[column("n", json!("long"))], settings),
        ],
    );
    let mut printed = String::new();
    for run in 0..9 {
        scratch.write("in.jsonl", event(run + 10, 0));
        printed = scratch.run(&format!("{INGEST} --out t"), 0);
    }
    assert_eq!(
        (
            Table::in_folder(&scratch, "t").rows().len(),
            scratch.names(&format!("t/dt={DAY}")).len()
        ),
        (9, 9)
    );
    assert_says(printed, &["has row tracking"]);
}

#[test]
fn a_table_that_would_refuse_a_commit_is_refused_before_any_checkpoint() {
    let voids = json!({ "type": "array", "elementType": "void", "containsNull": true });
    for (protocol, kind, says) in [
        (protocol(4, &[]), json!("long"), "has writer version 4"),
        (
            protocol(7, &["identityColumns"]),
            json!("long"),
            "identityColumns",
        ),
        (
            protocol(7, &["materializePartitionColumns"]),
            json!("long"),
            "materializePartitionColumns",
        ),
        (protocol(2, &[]), voids, "would refuse Tejo's commits"),
    ] {
        let scratch = Scratch::new();
        commit(
            &scratch,
            "t",
            &[protocol, metadata(&[column("theirs", kind)], json!({}))],
        );
        scratch.write("in.jsonl", with_copies(0..10));
        let printed = scratch.run(&format!("{INGEST} --out t --state-dir state"), 1);
        assert_eq!(
            (scratch.checkpoint(), scratch.names("t")),
            (0, vec!["_delta_log".into()]),
            "{says}"
        );
        assert_says(printed, &[says]);
    }
}

#[test]
fn a_column_that_the_table_would_refuse_makes_its_record_a_dead_letter() {
    for (feature, field, says) in [
        (
            "changeDataFeed",
            json!({ "_change_type": 1 }),
            "reserves that name",
        ),
        (
            "allowColumnDefaults",
            json!({ "new": 1 }),
            "allows default values",
        ),
        (
            "appendOnly",
            json!({ "ΑΣ": 1, "ας": 2 }),
            "has the same column",
        ),
    ] {
        let scratch = Scratch::new();
        let columns = [
            column("id", json!("long")),
            column("at", json!("timestamp")),
        ];
        let settings =
            json!({ "delta.enableChangeDataFeed": (feature == "changeDataFeed").to_string() });
        commit(
            &scratch,
            "t",
            &[protocol(7, &[feature]), metadata(&columns, settings)],
        );
        let mut refused = field;
        refused["id"] = 2.into();
        refused["at"] = 0.into();
        scratch.write(
            "in.jsonl",
            format!("{}\n{refused}\n", json!({ "id": 1, "at": 0 })),
        );
        scratch.run(
            &format!("{INGEST} --out t --state-dir state --dead-letters dead.jsonl"),
            0,
        );
        assert_eq!(Table::in_folder(&scratch, "t").rows().len(), 1);
        assert_says(&scratch.json("dead.jsonl")[0]["reason"], &[says]);
    }
}

/// `ingest` from a growing file into a table on S3, with one commit for each event.
struct Growing {
    scratch: Scratch,
    table: Table,
    command: String,
    count: u64,
}

impl Growing {
    fn new(s3: &Service) -> Self {
        let scratch = Scratch::new();
        scratch.write("in.jsonl", "");
        let out = format!("s3://bucket/t?endpoint=http://127.0.0.1:{}", s3.port);
        let command =
            format!("{INGEST} --follow --out {out} --checkpoint-interval 20ms --state-dir state");
        Self {
            scratch,
            table: Table::on_s3(s3, "t"),
            command,
            count: 0,
        }
    }

    fn add(&mut self) {
        let number = self.count + 10;
        self.scratch.append("in.jsonl", event(number, 0));
        self.count += 1;
        wait_until("its row is there", || {
            self.table.rows().iter().any(|row| row["n"] == number)
        });
    }

    #[track_caller]
    fn assert_exact(&self) {
        let numbers = sorted(
            self.table
                .rows()
                .iter()
                .map(|row| row["n"].as_u64().unwrap()),
        );
        assert_eq!(numbers, Vec::from_iter(10..self.count + 10));
    }
}

#[test]
fn a_commit_that_another_writer_overwrites_is_made_again() {
    let Some(mut s3) = Service::s3("127.0.0.1", false) else {
        return;
    };
    let mut growing = Growing::new(&s3);
    let program = growing.scratch.spawn(&growing.command);
    growing.add();
    growing.add();
    growing.table.overwrite(2);
    growing.add();
    let printed = program.stop();
    growing.assert_exact();
    assert_says(printed, &["version 2 of the table", "has made it again"]);

    // The next start finds no gap. It needs neither a stop nor a later commit to see an overwrite,
    // and waits for its store.
    let program = growing.scratch.spawn_logged(&growing.command);
    growing.add();
    growing
        .table
        .overwrite(growing.table.snapshot().unwrap().version());
    wait_until("the row is back", || growing.table.rows().len() == 4);
    s3.kill();
    growing.scratch.append("in.jsonl", event(14, 0));
    growing.count += 1;
    growing.scratch.await_log("Connection refused");
    s3.start();
    growing.add();
    program.stop();
    growing.assert_exact();
}

#[test]
fn an_overwritten_compaction_whose_file_was_merged_again_repeats_no_row() {
    let Some(s3) = Service::s3("127.0.0.1", false) else {
        return;
    };
    let mut growing = Growing::new(&s3);
    let program = growing.scratch.spawn(&growing.command);
    for commits in [8, 7] {
        for _ in 0..commits {
            growing.add();
        }
        wait_until("it has compacted", || growing.table.days()[DAY].len() == 1);
    }
    growing.table.overwrite(9);
    program.stop();
    growing.assert_exact();
}

#[test]
fn a_commit_that_was_overwritten_while_the_pipeline_was_stopped_is_found_at_its_start() {
    let Some(s3) = Service::s3("127.0.0.1", false) else {
        return;
    };
    let mut growing = Growing::new(&s3);
    let program = growing.scratch.spawn(&growing.command);
    for _ in 0..3 {
        growing.add();
    }
    program.stop();
    growing.table.overwrite(2);
    let printed = growing
        .scratch
        .run(&growing.command.replace("--follow", ""), 1);
    assert_says(
        printed,
        &["transaction 2, whose commit another writer has overwritten"],
    );
}
