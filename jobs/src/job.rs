//! A job as it is submitted, and its status.
//!
//! Both types are stored in job definitions, and a [`Job`] is also sent to a cluster's workers, so
//! their fields and variants keep their names. Their doc comments are published in the OpenAPI
//! document.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tejo_core::State;

/// The highest parallelism of a job. The number of channels grows with the square of the
/// parallelism, and the server samples every channel each second.
pub const MAX_PARALLELISM: usize = 128;

/// The names that [`tejo_core::engine::check_name`] allows, as a regular expression.
pub const NAME_PATTERN: &str = "^[A-Za-z0-9_-][A-Za-z0-9_.-]*$";

/// A pipeline to be started.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Job {
    /// Up to 100 ASCII letters, digits, `-`, `_` and `.`, not beginning with `.`.
    #[schemars(length(min = 1, max = 100), regex(pattern = NAME_PATTERN))]
    pub name: String,
    /// The name of an app.
    pub app: String,
    /// The flags of `run APP`, with `_` for `-`.
    #[serde(default)]
    pub params: Map<String, Value>,
    /// Instances of each operator. By default, the number of cores, of all nodes in a cluster.
    #[schemars(range(min = 1, max = MAX_PARALLELISM))]
    pub parallelism: Option<usize>,
}

/// Where a pipeline is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Status")]
#[expect(
    missing_docs,
    reason = "the variants are those of `State`, and without docs the schema is a plain enum"
)]
pub enum JobStatus {
    Starting,
    Running,
    Restarting,
    Stopping,
    Stopped,
    Finished,
    Failed,
}

impl JobStatus {
    /// Every status.
    pub const ALL: [Self; 7] = [
        Self::Starting,
        Self::Running,
        Self::Restarting,
        Self::Stopping,
        Self::Stopped,
        Self::Finished,
        Self::Failed,
    ];

    /// The name of the status, as it is spelt in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Starting => "starting",
            Self::Running => "running",
            Self::Restarting => "restarting",
            Self::Stopping => "stopping",
            Self::Stopped => "stopped",
            Self::Finished => "finished",
            Self::Failed => "failed",
        }
    }
}

impl From<State> for JobStatus {
    fn from(state: State) -> Self {
        match state {
            State::Starting => Self::Starting,
            State::Restarting => Self::Restarting,
            State::Stopping => Self::Stopping,
            State::Stopped => Self::Stopped,
            State::Finished => Self::Finished,
            State::Failed => Self::Failed,
            _ => Self::Running,
        }
    }
}
