//! An app in two versions, between which its ids and the type of its state change.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tejo::{Error, Result, cli::App, prelude::*};

/// Gives the running sum of the numbers that have the same last two digits.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Ledger {
    input: Endpoint,
    out: Endpoint,
    /// Holds `1`, `2` or `broken`, and stands for the program that is deployed.
    version_file: PathBuf,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Total {
    cents: u64,
}

impl App for Ledger {
    const NAME: &str = "ledger";

    fn build(self, pipeline: &Pipeline) -> Result {
        let version = std::fs::read_to_string(&self.version_file).map_err(Error::permanent)?;
        let input = read::<u64>(self.input)?;
        let out = write(self.out)?;
        if version == "1" {
            let numbers = pipeline.source("in", input).key_by(|number| number % 100);
            numbers
                .fold("sum", 0_u64, |sum, euros| *sum += euros)
                .sink("out", out);
            return Ok(());
        }

        pipeline.rename_state("in", "numbers");
        pipeline.rename_state("out", "rows");
        let mut totals = pipeline
            .source("numbers", input)
            .key_by(|number| number % 100)
            .fold("total", Total::default(), |total, euros| {
                total.cents += euros * 100
            });
        if version == "2" {
            totals = totals.migrate_from(|euros: u64| Total { cents: euros * 100 });
        }
        totals
            .map(|(key, total)| (key, total.cents / 100))
            .sink("rows", out);
        Ok(())
    }
}
