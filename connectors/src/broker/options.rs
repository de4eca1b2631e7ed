//! Options that several brokers have in common.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::options::Delivery;

/// When a broker's source ends.
#[derive(Deserialize, JsonSchema)]
pub struct UntilOptions {
    /// With `empty` the source ends when it has caught up, which closes all windows. [default: it
    /// never ends]
    until: Option<Until>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Until {
    Empty,
}

impl UntilOptions {
    /// Whether the source ends when it has caught up.
    pub fn ends_when_empty(&self) -> bool {
        matches!(self.until, Some(Until::Empty))
    }
}

/// What to do about messages that the broker no longer has, or no longer takes.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnLoss {
    /// Stop the pipeline, and say which messages are lost.
    #[default]
    Fail,
    /// Go on without them, with a warning.
    Skip,
}

/// What a broker's sink guarantees.
#[derive(Deserialize, JsonSchema)]
pub struct DeliveryOptions {
    /// With `at-least-once` the sink sends at once, and not when a checkpoint is published.
    /// [default: exactly-once, where the broker allows it]
    pub delivery: Option<Delivery>,
}

/// Where the keys of messages come from.
#[derive(Deserialize, JsonSchema)]
pub struct KeyOptions {
    /// The field of each record that becomes its message's key.
    pub key: Option<String>,
}
