//! The fixture of a Delta table, which is written with `write_table`.

use std::{path::Path, process::Command};

use serde_json::json;
use tejo::{
    Stream, Terminal, Transform,
    connector::contract::{Claim, Fixture, Guarantee, Record},
    io::write_table,
};

use crate::{
    nodes::Service,
    support::{Scratch, keep_from_aws},
    tables::Table,
};

enum Store {
    Folder(Scratch),
    S3(Box<Service>),
}

pub struct DeltaTable {
    store: Store,
    /// The number of the newest table.
    table_number: usize,
}

impl DeltaTable {
    pub fn in_folder() -> Self {
        Self::new(Store::Folder(Scratch::new()))
    }

    pub fn on_s3() -> Self {
        let s3 = Service::s3("127.0.0.1", false).unwrap();
        Self::new(Store::S3(Box::new(s3)))
    }

    fn new(store: Store) -> Self {
        Self {
            store,
            table_number: 0,
        }
    }

    fn name(&self) -> String {
        format!("t{}", self.table_number)
    }
}

impl Fixture for DeltaTable {
    fn sink(&mut self, _: &Path) -> Option<Claim> {
        self.table_number += 1;
        let name = self.name();
        let endpoint = match &self.store {
            Store::Folder(scratch) => scratch.path(&name).display().to_string(),
            Store::S3(s3) => format!("s3://bucket/{name}?endpoint=http://127.0.0.1:{}", s3.port),
        };
        Some(Claim::new(endpoint, Guarantee::ExactlyOnce).unordered())
    }

    fn received(&mut self) -> Vec<Vec<u8>> {
        let table = match &self.store {
            Store::Folder(scratch) => Table::in_folder(scratch, &self.name()),
            Store::S3(s3) => Table::on_s3(s3, &self.name()),
        };
        let rows = table.rows();
        rows.iter().map(|row| row.to_string().into()).collect()
    }

    fn outage(&mut self, meanwhile: impl FnOnce()) {
        if let Store::S3(s3) = &mut self.store {
            s3.kill();
            meanwhile();
            s3.start();
        }
    }

    fn configure(&self, command: &mut Command) {
        keep_from_aws(command);
    }

    /// It gives no key, so that no deduplication can hide a row that the sink repeats.
    fn attach_sink(records: Stream<Record>, id: &str, endpoint: &str) -> tejo::Result<Terminal> {
        let rows = records.map(|Record { number, count, .. }| {
            json!({ "number": number, "count": count, "at": 1_700_000_000_000 + number })
        });
        Ok(rows.sink(id, write_table(endpoint, "at")?))
    }
}
