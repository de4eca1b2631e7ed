//! The schemes of RabbitMQ, and the source or sink that an endpoint's options lead to.

use tejo_connectors::{
    AnySink, AnySource, Connector, ConnectorInfo, Request, Scheme, Shipped,
    broker::{ConnectionSettings, DeliveryOptions, KeyOptions, UntilOptions},
};
use tejo_core::Result;

use crate::{
    options::{ExchangeSinkOptions, QueueSinkOptions, SourceOptions},
    sink::Publisher,
    source::QueueSource,
};

struct RabbitMq;

inventory::submit!(Shipped(|| Box::new(RabbitMq)));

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
            .options::<QueueSinkOptions>("A sink to a queue")
            .options::<ExchangeSinkOptions>("A sink to an exchange")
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
            let options: ExchangeSinkOptions = request.options()?;
            key_field = request.options::<KeyOptions>()?.key;
            if key_field.is_some() && options.routing_key.is_some() {
                tracing::warn!("{endpoint} has a `routing_key`, so its `key` has no effect");
            }
            Publisher::new(settings, &options.exchange, options.routing_key.as_deref())?
        } else {
            // The default exchange, which has no name, routes to the queue that the key names.
            let QueueSinkOptions { queue } = request.options()?;
            Publisher::new(settings, "", Some(&queue))?
        };

        let DeliveryOptions { delivery } = request.options()?;
        Ok(AnySink::of_broker(publisher, endpoint, delivery)?.keyed_by(key_field))
    }
}
