//! Apps that log, and that set late records aside.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tejo::{Result, cli::App, prelude::*};

/// Logs each note, and counts it by its text.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Chatter {
    /// Records with a `text`.
    r#in: Endpoint,
}

#[derive(Serialize, Deserialize)]
struct Note {
    text: String,
}

impl App for Chatter {
    const NAME: &str = "chatter";

    fn build(self, pipeline: &Pipeline) -> Result {
        pipeline
            .source("notes", read::<Note>(self.r#in)?)
            .parallel_map(|note| {
                tracing::debug!("on the pool: {}", note.text);
                note
            })
            .named("pool")
            .key_by(|note| note.text.clone())
            .fold("counts", 0_u64, |count, note| {
                tracing::info!(count = *count, password = "hunter2", "heard {}", note.text);
                *count += 1;
            })
            .expose_state()
            .discard("out");
        Ok(())
    }
}

/// Writes the times that are late. One parameter has the name of a flag of all commands.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Aside {
    r#in: Endpoint,
    late: Endpoint,
    /// It is added to each late time.
    #[serde(default)]
    log_level: i64,
}

impl App for Aside {
    const NAME: &str = "aside";

    fn build(self, pipeline: &Pipeline) -> Result {
        let times = pipeline
            .source("in", read::<i64>(self.r#in)?)
            .event_time(|time| Timestamp::from_millis(*time), Duration::ZERO);
        times
            .late_records()
            .map(move |time| time + self.log_level)
            .sink("late", write(self.late)?);
        times.discard("out");
        Ok(())
    }
}
