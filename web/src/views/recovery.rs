//! The restarts and checkpoints of a pipeline's latest run.

use schemars::JsonSchema;
use serde::Serialize;
use tejo_core::{CheckpointStats, Restart};
use tejo_jobs::JobView;

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Restart")]
pub(crate) struct RestartView {
    at: i64,
    /// Null for a failover.
    operator: Option<String>,
    cause: String,
    /// Whether the whole pipeline went back to a checkpoint. Otherwise one connector was restarted
    /// alone.
    rolled_back: bool,
}

impl RestartView {
    pub(crate) fn newest_first(job: &JobView<'_>) -> Vec<Self> {
        match job.observation() {
            Some(run) => run.restarts.iter().rev().map(Self::new).collect(),
            None => Vec::new(),
        }
    }

    pub(crate) fn latest(job: &JobView<'_>) -> Option<Self> {
        job.observation()?.restarts.last().map(Self::new)
    }

    fn new(restart: &Restart) -> Self {
        Self {
            at: restart.at.millis(),
            operator: restart.operator.clone(),
            cause: restart.cause.clone(),
            rolled_back: restart.rolled_back,
        }
    }
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Checkpoint")]
pub(crate) struct CheckpointView {
    id: u64,
    at: i64,
    /// Seconds.
    took: f32,
    bytes: u64,
}

impl CheckpointView {
    pub(crate) fn newest_first(job: &JobView<'_>) -> Vec<Self> {
        match job.observation() {
            Some(run) => run.checkpoints.iter().rev().map(Self::new).collect(),
            None => Vec::new(),
        }
    }

    fn new(checkpoint: &CheckpointStats) -> Self {
        Self {
            id: checkpoint.id,
            at: checkpoint.at.millis(),
            took: checkpoint.took.as_secs_f32(),
            bytes: checkpoint.bytes,
        }
    }
}
