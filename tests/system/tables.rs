//! Reads tables as any other Delta reader would, and makes input for `ingest`.

use std::{collections::BTreeMap, sync::Arc};

use delta_kernel::{Snapshot, arrow::json::ArrayWriter, engine::arrow_data::ArrowEngineData};
use delta_kernel_default_engine::DefaultEngineBuilder;
use serde_json::{Value, json};

use crate::{nodes::Service, servers::PASSWORD, support::*};

pub const INGEST: &str = "run ingest --in in.jsonl --key id --time at";
pub const LOGIN: [(&str, &str); 2] = [("AWS_ACCESS_KEY_ID", "tejo"), ("AWS_SECRET_ACCESS_KEY", PASSWORD)];

/// Event `n`, of which there are 4,000 a day. Some are from one of many old days.
pub fn event(n: u64, copy: u64) -> String {
    let day = if n % 97 == 5 { 18_000 - n % 200 } else { 19_000 + n / 4000 };
    json!({ "id": format!("e{n}"), "at": day * 86_400_000 + n, "n": n, "copy": copy }).to_string() + "\n"
}

/// Each event, and after each a copy of an earlier one that differs outside its key.
pub fn with_copies(range: std::ops::Range<u64>) -> String {
    range.map(|n| event(n, 0) + &event(n * 7 % (n + 1), 1)).collect()
}

#[track_caller]
pub fn assert_firsts(rows: &[Value], count: u64) {
    assert_same(&sorted(rows.iter().map(|row| row["n"].as_u64().unwrap())), &Vec::from_iter(0..count), "rows");
    assert!(
        rows.iter().all(|row| row["copy"] == 0 && row["at"].as_str().unwrap().starts_with(row["dt"].as_str().unwrap()))
    );
}

pub struct Table {
    engine: Arc<dyn delta_kernel::Engine>,
    url: String,
}

impl Table {
    pub fn in_folder(scratch: &Scratch, name: &str) -> Self {
        let store = Arc::new(delta_kernel::object_store::local::LocalFileSystem::new());
        Self {
            engine: Arc::new(DefaultEngineBuilder::new(store).build()),
            url: format!("file://{}/", scratch.path(name).display()),
        }
    }

    pub fn on_s3(s3: &Service, name: &str) -> Self {
        let store = delta_kernel::object_store::aws::AmazonS3Builder::new()
            .with_bucket_name("bucket")
            .with_endpoint(format!("http://127.0.0.1:{}", s3.port))
            .with_allow_http(true)
            .with_access_key_id("tejo")
            .with_secret_access_key(PASSWORD);
        Self {
            engine: Arc::new(DefaultEngineBuilder::new(Arc::new(store.build().unwrap())).build()),
            url: format!("s3://bucket/{name}/"),
        }
    }

    pub fn snapshot(&self) -> Option<Arc<Snapshot>> {
        Snapshot::builder_for(&self.url).build(&*self.engine).ok()
    }

    /// Nulls are left out.
    pub fn rows(&self) -> Vec<Value> {
        let Some(snapshot) = self.snapshot() else { return Vec::new() };
        let mut writer = ArrayWriter::new(Vec::new());
        for batch in snapshot.scan_builder().build().unwrap().execute(self.engine.clone()).unwrap() {
            writer.write(ArrowEngineData::try_from_engine_data(batch.unwrap()).unwrap().record_batch()).unwrap();
        }
        writer.finish().unwrap();
        serde_json::from_slice(&writer.into_inner()).unwrap()
    }

    /// The sizes of its files, by day.
    pub fn days(&self) -> BTreeMap<String, Vec<i64>> {
        let scan = self.snapshot().unwrap().scan_builder().build().unwrap();
        let note = |days: &mut BTreeMap<_, Vec<_>>, file: delta_kernel::scan::state::ScanFile| {
            days.entry(file.partition_values["dt"].clone()).or_default().push(file.size);
        };
        scan.scan_metadata(&*self.engine)
            .unwrap()
            .fold(BTreeMap::new(), |days, batch| batch.unwrap().visit_scan_files(days, note).unwrap())
    }

    pub fn columns(&self) -> String {
        let schema = self.snapshot().unwrap().schema();
        schema.fields().map(|field| format!("{} {}", field.name(), field.data_type())).collect::<Vec<_>>().join(", ")
    }
}

/// All actions in the log of a table in a folder.
pub fn actions(scratch: &Scratch, table: &str) -> Vec<Value> {
    let names = scratch.names(&format!("{table}/_delta_log")).into_iter().filter(|name| name.ends_with(".json"));
    names.flat_map(|name| scratch.json(&format!("{table}/_delta_log/{name}"))).collect()
}
