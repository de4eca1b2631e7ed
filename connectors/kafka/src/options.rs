//! The options of Kafka endpoints. The doc comments of the fields are the help that users see.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tejo_connectors::broker::OnLoss;
use tejo_core::Span;

#[derive(Clone, Deserialize, JsonSchema)]
pub(crate) struct ClientOptions {
    /// How a user logs in.
    #[serde(default)]
    pub(crate) sasl: Sasl,
    /// What to do if offsets were deleted before they were read, or if the topic no longer takes a
    /// message that a checkpoint holds.
    #[serde(default)]
    pub(crate) lost: OnLoss,
    /// Any other setting of librdkafka, as in `kafka.linger.ms=20`.
    #[serde(rename = "kafka.*", default)]
    pub(crate) librdkafka: BTreeMap<String, String>,
}

#[derive(Clone, Deserialize, JsonSchema)]
pub(crate) struct SourceOptions {
    /// The group that offsets are committed to. [default: tejo-PIPELINE-SOURCE]
    pub(crate) group: Option<String>,
    /// Where to begin without a checkpoint. [default: committed if a group is named, else earliest]
    pub(crate) start: Option<Start>,
    /// How often to look for new partitions, which are read from their start.
    #[serde(default = "default_discover")]
    pub(crate) discover: Span,
}

fn default_discover() -> Span {
    Span::secs(10)
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Start {
    Earliest,
    Latest,
    Committed,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
pub(crate) enum Sasl {
    #[default]
    #[serde(rename = "plain")]
    Plain,
    #[serde(rename = "scram-sha-256")]
    ScramSha256,
    #[serde(rename = "scram-sha-512")]
    ScramSha512,
}

impl Sasl {
    /// The value of librdkafka's `sasl.mechanism`.
    pub(crate) fn mechanism(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::ScramSha256 => "SCRAM-SHA-256",
            Self::ScramSha512 => "SCRAM-SHA-512",
        }
    }
}

/// What a source's options come to, with the defaults filled in.
#[derive(Clone)]
pub(crate) struct SourceSettings {
    pub(crate) group: String,
    pub(crate) start: Start,
    pub(crate) discovery_interval: std::time::Duration,
    pub(crate) ends_when_empty: bool,
}

impl SourceOptions {
    /// `client_name` is the group, unless the options name one.
    pub(crate) fn into_settings(
        self,
        client_name: String,
        ends_when_empty: bool,
    ) -> SourceSettings {
        let usual_start = if self.group.is_some() {
            Start::Committed
        } else {
            Start::Earliest
        };
        SourceSettings {
            group: self.group.unwrap_or(client_name),
            start: self.start.unwrap_or(usual_start),
            discovery_interval: self.discover.into(),
            ends_when_empty,
        }
    }
}
