//! The options of RabbitMQ endpoints. The doc comments of the fields are the help that users see.

use std::num::NonZeroU64;

use schemars::JsonSchema;
use serde::Deserialize;
use tejo_connectors::broker::OnLoss;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct SourceOptions {
    /// The queue or stream to read. One that exists is used as it is. One that is missing at the
    /// start is declared as a durable queue, with a warning.
    pub(crate) queue: String,
    /// How many unacknowledged messages the broker may deliver, at most 65535. Messages are
    /// acknowledged as soon as they are journaled, so it can be small.
    #[serde(default = "default_prefetch")]
    pub(crate) prefetch: NonZeroU64,
    /// What to do if a stream's retention has removed messages before they were read: `fail` stops
    /// the pipeline and names the offsets, and `skip` goes on with a warning.
    #[serde(default)]
    pub(crate) lost: OnLoss,
}

/// Quorum queues hand out no more than this to one consumer.
fn default_prefetch() -> NonZeroU64 {
    const { NonZeroU64::new(2000).expect("it is not zero") }
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct QueueSinkOptions {
    /// The queue to publish to. If it is missing at the start, it is declared as a durable queue,
    /// with a warning.
    pub(crate) queue: String,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct ExchangeSinkOptions {
    /// The exchange to publish to, which must exist.
    pub(crate) exchange: String,
    /// The routing key of all messages, which may be empty. The pipeline fails if it leads to no
    /// queue. Without this option, a message whose own key leads to no queue becomes a dead letter.
    /// [default: each message's key]
    #[schemars(length(min = 0))]
    pub(crate) routing_key: Option<String>,
}
