//! An app that joins a stream to a table that is loaded first.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tejo::{Result, cli::App, prelude::*};

/// Writes each order's value with the latest rate of its key.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Convert {
    orders: Endpoint,
    rates: Endpoint,
    out: Endpoint,
    /// Gets the orders as they are.
    copy: Option<Endpoint>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Entry {
    key: u32,
    value: u32,
}

impl App for Convert {
    const NAME: &str = "convert";

    fn build(self, pipeline: &Pipeline) -> Result {
        let orders = pipeline.source("orders", read::<Entry>(self.orders)?);
        if let Some(copy) = self.copy {
            orders.clone().sink("copy", write(copy)?);
        }
        let rates = pipeline.source("rates", read::<Entry>(self.rates)?);
        let rates = rates.key_by(|rate| rate.key).table().load_first();
        orders
            .key_by(|order| order.key)
            .join_table("convert", rates, |order, rate| {
                (order.value, rate.map(|rate| rate.value))
            })
            .sink("out", write(self.out)?);
        Ok(())
    }
}
