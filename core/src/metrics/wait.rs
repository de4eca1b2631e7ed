//! Why a pipeline, or one of its operators, produces nothing.
//!
//! The doc comments of these types are published in the OpenAPI document.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Why a pipeline or an operator produces nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Wait {
    /// One sentence for people. Its wording may change, so programs should go by `cause`.
    pub message: String,
    /// How much it matters.
    pub severity: Severity,
    /// The kind of thing that is waited for.
    pub cause: WaitCause,
    /// The id of the operator that waits, unless the whole pipeline does.
    pub operator: Option<String>,
    /// The id of the source that it waits for, if it waits for one.
    pub source: Option<String>,
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// How much a wait matters. The gravest comes first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Severity {
    /// A server or a node is away, or an actor is hung.
    Outage,
    /// Everything runs, but results are held up or records are set aside.
    Stall,
    /// Nothing is wrong. There is just nothing to give yet.
    Quiet,
}

/// The kinds of wait. Of two that are equally severe, the earlier is the likelier root cause.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WaitCause {
    /// A cluster fails over or cannot deploy the pipeline, as when no node meets a pin.
    Deployment,
    /// An actor does not let go of its thread.
    Hung,
    /// A connector has lost its server.
    Reconnecting,
    /// A call of a sink does not return.
    BlockedSink,
    /// An operator has work, and neither takes nor gives records.
    Stuck,
    /// Records are late, and hardly any are on time.
    Late,
    /// Records become dead letters, and hardly any pass.
    DeadLetters,
    /// An operator waits until a table has been read.
    Loading,
    /// A source, or one of its partitions, holds the watermark back.
    SilentInput,
    /// An operator is restoring its state or opening its connector.
    Opening,
    /// Records come, and no window is complete yet.
    OpenWindow,
    /// Records come, and an operator gives nothing for them.
    Filtered,
    /// All sources are silent.
    NoInput,
}

impl WaitCause {
    /// Every cause.
    pub const ALL: &[Self] = &[
        Self::Deployment,
        Self::Hung,
        Self::Reconnecting,
        Self::BlockedSink,
        Self::Stuck,
        Self::Late,
        Self::DeadLetters,
        Self::Loading,
        Self::SilentInput,
        Self::Opening,
        Self::OpenWindow,
        Self::Filtered,
        Self::NoInput,
    ];

    /// The cause's name in JSON and in metrics.
    pub fn name(self) -> &'static str {
        match self {
            Self::Deployment => "deployment",
            Self::Hung => "hung",
            Self::Reconnecting => "reconnecting",
            Self::BlockedSink => "blocked_sink",
            Self::Stuck => "stuck",
            Self::Late => "late",
            Self::DeadLetters => "dead_letters",
            Self::Loading => "loading",
            Self::SilentInput => "silent_input",
            Self::Opening => "opening",
            Self::OpenWindow => "open_window",
            Self::Filtered => "filtered",
            Self::NoInput => "no_input",
        }
    }
}
