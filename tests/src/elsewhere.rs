//! An app that parses its endpoints on a thread of its own, where a server's sandbox is not
//! set.

use schemars::JsonSchema;
use serde::Deserialize;
use tejo::{
    Error, Result,
    cli::App,
    io::{RedisKeys, write_table},
    prelude::*,
};

/// Copies records, with endpoints that are given as plain text.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Elsewhere {
    r#in: String,
    out: String,
    /// Also gets them, as a table.
    table: Option<String>,
    /// A Redis in which each is looked up.
    lookup: Option<String>,
}

fn parse_elsewhere(text: &str) -> Result<Endpoint> {
    let parsed = std::thread::scope(|scope| scope.spawn(|| text.parse()).join());
    parsed.map_err(|_| Error::permanent("the thread has panicked"))?
}

impl App for Elsewhere {
    const NAME: &str = "elsewhere";

    fn build(self, pipeline: &Pipeline) -> Result {
        let mut records = pipeline.source("in", read::<u64>(parse_elsewhere(&self.r#in)?)?);
        if let Some(lookup) = self.lookup {
            let keys = RedisKeys::<u64>::new(parse_elsewhere(&lookup)?)?;
            records = records.lookup("lookup", Cached::new(keys), u64::to_string, |record, _| {
                record
            });
        }
        if let Some(table) = self.table {
            records
                .clone()
                .sink("table", write_table(parse_elsewhere(&table)?, "time")?);
        }
        records.sink("out", write(parse_elsewhere(&self.out)?)?);
        Ok(())
    }
}
