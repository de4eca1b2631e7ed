//! Reads tables as any other Delta reader would, and makes input for `ingest`.

use std::{collections::BTreeMap, sync::Arc};

use delta_kernel::{
    Snapshot,
    arrow::json::ArrayWriter,
    engine::arrow_data::ArrowEngineData,
    object_store::{ObjectStore, ObjectStoreExt},
};
use delta_kernel_default_engine::DefaultEngineBuilder;
use serde_json::{Value, json};

use crate::{nodes::Service, support::*};

pub const INGEST: &str = "run ingest --in in.jsonl --key id --time at";

/// Event `n`, of which there are 4,000 a day. Some are from one of many old days.
pub fn event(n: u64, copy: u64) -> String {
    let day = if n % 97 == 5 {
        18_000 - n % 200
    } else {
        19_000 + n / 4000
    };
    json!({ "id": format!("e{n}"), "at": day * 86_400_000 + n, "n": n, "copy": copy }).to_string()
        + "\n"
}

/// Each event, and after each a copy of an earlier one that differs outside its key.
pub fn with_copies(range: std::ops::Range<u64>) -> String {
    range
        .map(|n| event(n, 0) + &event(n * 7 % (n + 1), 1))
        .collect()
}

#[track_caller]
pub fn assert_firsts(rows: &[Value], count: u64) {
    assert_same(
        &sorted(rows.iter().map(|row| row["n"].as_u64().unwrap())),
        &Vec::from_iter(0..count),
        "rows",
    );
    assert!(rows.iter().all(|row| {
        row["copy"] == 0
            && row["at"]
                .as_str()
                .unwrap()
                .starts_with(row["dt"].as_str().unwrap())
    }));
}

pub struct Table {
    engine: Arc<dyn delta_kernel::Engine>,
    store: Arc<dyn ObjectStore>,
    url: String,
}

impl Table {
    pub fn in_folder(scratch: &Scratch, name: &str) -> Self {
        let store = Arc::new(delta_kernel::object_store::local::LocalFileSystem::new());
        Self {
            engine: Arc::new(DefaultEngineBuilder::new(store.clone()).build()),
            store,
            url: format!("file://{}/", scratch.path(name).display()),
        }
    }

    pub fn on_s3(s3: &Service, name: &str) -> Self {
        Self::in_bucket(s3, "bucket", name)
    }

    pub fn in_bucket(s3: &Service, bucket: &str, name: &str) -> Self {
        let store = delta_kernel::object_store::aws::AmazonS3Builder::new()
            .with_bucket_name(bucket)
            .with_endpoint(format!("http://127.0.0.1:{}", s3.port))
            .with_allow_http(true)
            .with_access_key_id("tejo")
            .with_secret_access_key(PASSWORD);
        let store = Arc::new(store.build().unwrap());
        Self {
            engine: Arc::new(DefaultEngineBuilder::new(store.clone()).build()),
            store,
            url: format!("s3://{bucket}/{name}/"),
        }
    }

    /// Puts these bytes in the place of a commit on S3, with no condition. Gives the commit as it
    /// was.
    pub fn replace_commit(&self, version: u64, bytes: Vec<u8>) -> Vec<u8> {
        let path = format!(
            "{}_delta_log/{version:020}.json",
            self.url.trim_start_matches("s3://bucket/")
        )
        .into();
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap()
            .block_on(async {
                let before = self.store.get(&path).await.unwrap().bytes().await.unwrap();
                self.store.put(&path, bytes.into()).await.unwrap();
                before.to_vec()
            })
    }

    /// Does what a writer does that found this version free, and then wrote it with no condition.
    pub fn overwrite(&self, version: u64) -> Vec<u8> {
        self.replace_commit(
            version,
            br#"{"commitInfo":{"timestamp":0,"operation":"WRITE"}}"#.into(),
        )
    }

    pub fn snapshot(&self) -> Option<Arc<Snapshot>> {
        Snapshot::builder_for(&self.url).build(&*self.engine).ok()
    }

    /// Nulls are left out.
    pub fn rows(&self) -> Vec<Value> {
        self.rows_without("")
    }

    /// For a table with a column that JSON cannot show.
    pub fn rows_without(&self, column: &str) -> Vec<Value> {
        let Some(snapshot) = self.snapshot() else {
            return Vec::new();
        };
        let mut writer = ArrayWriter::new(Vec::new());
        for batch in snapshot
            .scan_builder()
            .build()
            .unwrap()
            .execute(self.engine.clone())
            .unwrap()
        {
            let mut batch = ArrowEngineData::try_from_engine_data(batch.unwrap())
                .unwrap()
                .record_batch()
                .clone();
            if let Ok(index) = batch.schema().index_of(column) {
                batch.remove_column(index);
            }
            writer.write(&batch).unwrap();
        }
        writer.finish().unwrap();
        serde_json::from_slice(&writer.into_inner()).unwrap()
    }

    /// The sizes of its files, by day.
    pub fn days(&self) -> BTreeMap<String, Vec<i64>> {
        let scan = self.snapshot().unwrap().scan_builder().build().unwrap();
        let note = |days: &mut BTreeMap<_, Vec<_>>, file: delta_kernel::scan::state::ScanFile| {
            days.entry(file.partition_values["dt"].clone())
                .or_default()
                .push(file.size);
        };
        scan.scan_metadata(&*self.engine)
            .unwrap()
            .fold(BTreeMap::new(), |days, batch| {
                batch.unwrap().visit_scan_files(days, note).unwrap()
            })
    }

    pub fn columns(&self) -> String {
        let schema = self.snapshot().unwrap().schema();
        schema
            .fields()
            .map(|field| format!("{} {}", field.name(), field.data_type()))
            .collect::<Vec<_>>()
            .join(", ")
    }
}

/// All actions in the log of a table in a folder.
pub fn actions(scratch: &Scratch, table: &str) -> Vec<Value> {
    let names = scratch
        .names(&format!("{table}/_delta_log"))
        .into_iter()
        .filter(|name| name.ends_with(".json"));
    names
        .flat_map(|name| scratch.json(&format!("{table}/_delta_log/{name}")))
        .collect()
}

/// Makes the next commit of a table in a folder, as another writer.
pub fn commit(scratch: &Scratch, table: &str, actions: &[Value]) {
    let log = format!("{table}/_delta_log");
    std::fs::create_dir_all(scratch.path(&log)).unwrap();
    let version = scratch
        .names(&log)
        .iter()
        .filter(|name| name.ends_with(".json"))
        .count();
    scratch.write(
        "commit",
        actions
            .iter()
            .map(|action| action.to_string() + "\n")
            .collect::<String>(),
    );
    scratch.rename("commit", &format!("{log}/{version:020}.json"));
}

/// Only writer version 7 lists its features.
pub fn protocol(writer: u8, features: &[&str]) -> Value {
    let mut protocol = json!({ "minReaderVersion": 1, "minWriterVersion": writer });
    if writer == 7 {
        protocol["writerFeatures"] = features.into();
    }
    json!({ "protocol": protocol })
}

pub fn column(name: &str, kind: Value) -> Value {
    json!({ "name": name, "type": kind, "nullable": true, "metadata": {} })
}

/// Of a table with these columns and `dt`.
pub fn metadata(columns: &[Value], configuration: Value) -> Value {
    let fields = [columns, &[column("dt", json!("date"))]].concat();
    json!({ "metaData": {
        "id": "5fba94ed-9794-4965-ba6e-6ee3c0d22af9",
        "format": { "provider": "parquet", "options": {} },
        "schemaString": json!({ "type": "struct", "fields": fields }).to_string(),
        "partitionColumns": ["dt"],
        "configuration": configuration,
    } })
}
