//! An app that drops copies before it gives its records their time.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tejo::{Result, cli::App, prelude::*};

/// Writes the first event of each id, unless it is late.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Unique {
    r#in: Endpoint,
    out: Endpoint,
}

#[derive(Serialize, Deserialize)]
struct Event {
    id: u32,
    time: i64,
}

impl App for Unique {
    const NAME: &str = "unique";

    fn build(self, pipeline: &Pipeline) -> Result {
        pipeline
            .source("events", read::<Event>(self.r#in)?)
            .key_by(|event| event.id)
            .dedup("dedup")
            .firsts()
            .event_time(|event| event.time, Duration::ZERO)
            .sink("out", write(self.out)?);
        Ok(())
    }
}
