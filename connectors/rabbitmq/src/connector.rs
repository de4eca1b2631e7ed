//! The schemes and options of RabbitMQ, and the source or sink that they lead to.

use std::num::NonZeroU64;

use schemars::JsonSchema;
use serde::Deserialize;
use tejo_connectors::{
    AnySink, AnySource, Connector, ConnectorInfo, Request, Scheme, Shipped,
    broker::{ConnectionSettings, DeliveryOptions, KeyOptions, OnLoss, UntilOptions},
};
use tejo_core::Result;

use crate::{publisher::Publisher, source::QueueSource};

struct RabbitMq;

inventory::submit!(Shipped(|| Box::new(RabbitMq)));

#[derive(Deserialize, JsonSchema)]
pub(crate) struct SourceOptions {
    /// The queue or stream to read.
    pub(crate) queue: String,
    /// How many messages the broker may deliver before any is acknowledged. The most is 65535.
    #[serde(default = "default_prefetch")]
    pub(crate) prefetch: NonZeroU64,
    /// What to do if a stream's retention has removed messages before they were read.
    #[serde(default)]
    pub(crate) lost: OnLoss,
}

/// Quorum queues hand out no more than this to one consumer.
fn default_prefetch() -> NonZeroU64 {
    const { NonZeroU64::new(2000).expect("it is not zero") }
}

#[derive(Deserialize, JsonSchema)]
struct QueueOptions {
    /// The queue to publish to.
    queue: String,
}

#[derive(Deserialize, JsonSchema)]
struct ExchangeOptions {
    /// The exchange to publish to.
    exchange: String,
    /// The routing key of all messages. [default: each message's key]
    #[schemars(length(min = 0))]
    routing_key: Option<String>,
}

impl Connector for RabbitMq {
    fn info(&self) -> ConnectorInfo {
        let scheme = |name, port| Scheme::server(name, port).with_path_named("VHOST");
        let info = ConnectorInfo::new("rabbitmq", "A queue, stream or exchange of RabbitMQ.")
            .scheme(scheme("amqp", 5672))
            .scheme(scheme("amqps", 5671).with_tls())
            .named_by("queue")
            .named_by("exchange")
            .options::<SourceOptions>("A source")
            .options::<UntilOptions>("A source")
            .options::<QueueOptions>("A sink to a queue")
            .options::<ExchangeOptions>("A sink to an exchange")
            .options::<KeyOptions>("A sink to an exchange")
            .options::<DeliveryOptions>("Any sink");
        ConnectionSettings::declare(info)
    }

    fn source(&self, request: &mut Request) -> Result<AnySource> {
        let options: SourceOptions = request.options()?;
        let ends_when_empty = request.options::<UntilOptions>()?.ends_when_empty();
        let settings = ConnectionSettings::of(request)?;
        Ok(AnySource::of_messages(move |cx| {
            QueueSource::new(settings, &options, ends_when_empty, cx.is_clustered())
        }))
    }

    fn sink(&self, request: &mut Request) -> Result<AnySink> {
        let endpoint = request.endpoint();
        let settings = ConnectionSettings::of(request)?;
        let mut key_field = None;
        let publisher = if request.has("exchange") {
            let ExchangeOptions {
                exchange,
                routing_key,
            } = request.options()?;
            key_field = request.options::<KeyOptions>()?.key;
            if key_field.is_some() && routing_key.is_some() {
                tracing::warn!("{endpoint} has a `routing_key`, so its `key` has no effect");
            }
            Publisher::new(settings, &exchange, routing_key.as_deref())?
        } else {
            // The default exchange, which has no name, routes to the queue that the key names.
            let QueueOptions { queue } = request.options()?;
            Publisher::new(settings, "", Some(&queue))?
        };
        let DeliveryOptions { delivery } = request.options()?;
        Ok(AnySink::of_broker(publisher, endpoint, delivery)?.keyed_by(key_field))
    }
}
