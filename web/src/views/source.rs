//! How far a source is behind its input.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tejo_core::{Lag, SourceStats};

/// A source of a pipeline's latest run.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Source")]
pub struct SourceView {
    /// Its id.
    pub id: String,
    /// What it has yet to read, if that is known.
    pub lag: Option<Lag>,
    /// The seconds from its watermark to the wall clock.
    pub event_time_lag: Option<f64>,
    /// The seconds for which it has given no record, although the pipeline would have taken one.
    pub silent_for: f64,
    /// Whether it is paused because it is ahead of another source in event time.
    pub paused: bool,
    /// Whether its input has ended.
    pub ended: bool,
}

impl SourceView {
    pub(super) fn new(source: &SourceStats) -> Self {
        Self {
            id: source.id.clone(),
            lag: source.lag,
            event_time_lag: source.event_time_lag.map(|lag| lag.as_secs_f64()),
            silent_for: source.silent_for.as_millis() as f64 / 1e3,
            paused: source.is_paused,
            ended: source.has_ended,
        }
    }
}
