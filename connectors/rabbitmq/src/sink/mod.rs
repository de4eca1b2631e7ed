//! Publishes persistent messages, with publisher confirms.
//!
//! # Invariants
//!
//! - The confirmation of a send succeeds only when the broker has confirmed each of its messages,
//!   or the confirmation names that message as refused.
//! - Messages are published as mandatory. Otherwise the broker would confirm, and drop, one that it
//!   cannot route.

mod message;
mod route;

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{FutureExt, future::maybe_done};
use lapin::{
    Channel, Connection, ExchangeKind,
    options::{BasicPublishOptions, ExchangeDeclareOptions},
    protocol::{AMQPSoftError, constants::REPLY_SUCCESS},
    types::FieldTable,
};
use message::{message_id, properties};
use route::Route;
use tejo_connectors::broker::{Broker, Confirmation, ConnectionSettings, Refused};
use tejo_core::{Error, Result};
use tejo_formats::Message;

use crate::{
    client::{Client, IfMissing},
    errors::has_code,
    protocol::short_string,
};

const MANDATORY: BasicPublishOptions = BasicPublishOptions {
    mandatory: true,
    immediate: false,
};

pub(crate) struct Publisher {
    route: Arc<Route>,
    session: Option<PublisherSession>,
}

/// A connection, with a channel in confirm mode.
struct PublisherSession {
    connection: Connection,
    channel: Channel,
    /// The size of the largest frame, as negotiated with the broker.
    frame_max: usize,
}

impl Publisher {
    /// Without a `routing_key`, each message is routed by its own key.
    pub(crate) fn new(
        settings: ConnectionSettings,
        exchange: &str,
        routing_key: Option<&str>,
    ) -> Result<Self> {
        let route = Route::new(Client::new(settings), exchange, routing_key)?;
        Ok(Self {
            route: Arc::new(route),
            session: None,
        })
    }

    fn session(&self) -> Result<&PublisherSession> {
        let session = self.session.as_ref();
        session.ok_or_else(|| self.route.client.not_open())
    }

    /// Fails unless the exchange exists. A passive declaration ignores the exchange's kind.
    async fn check_exchange(&self, channel: &Channel) -> Result {
        let client = &self.route.client;
        let exchange = self.route.exchange.clone();
        let passive = ExchangeDeclareOptions {
            passive: true,
            ..Default::default()
        };
        let declared = channel
            .exchange_declare(
                exchange,
                ExchangeKind::Direct,
                passive,
                FieldTable::default(),
            )
            .await;

        match declared {
            Ok(()) => Ok(()),
            Err(cause) if has_code(&cause, AMQPSoftError::NOTFOUND) => {
                let message = format!("{}: {cause}; declare the exchange", client.endpoint());
                Err(Error::retryable(message).with_source(cause))
            }
            Err(cause) => Err(client.error(cause)),
        }
    }

    fn describe_too_large(&self, size: usize, max_size: usize) -> String {
        format!(
            "it has {size} bytes, and {endpoint} takes at most {max_size}; raise the broker's \
             `max_message_size`",
            endpoint = self.route.client.endpoint()
        )
    }
}

impl Broker for Publisher {
    const EXACTLY_ONCE: bool = false;

    async fn connect(&mut self, _: Option<&str>) -> Result {
        self.session = None;
        self.route.clear_returned();

        let client = &self.route.client;
        let connection = client.connect().await?;
        let channel = client.create_channel(&connection).await?;
        if !self.route.is_default_exchange() {
            self.check_exchange(&channel).await?;
        }
        channel
            .confirm_select(Default::default())
            .await
            .map_err(|cause| client.error(cause))?;

        let frame_max = connection.configuration().frame_max() as usize;
        self.session = Some(PublisherSession {
            connection,
            channel,
            frame_max,
        });
        Ok(())
    }

    async fn declare(&mut self) -> Result {
        if !self.route.is_default_exchange() {
            return Ok(());
        }
        let client = &self.route.client;
        let connection = &self.session()?.connection;
        client
            .ensure_queue(connection, &self.route.routing_key, IfMissing::Declare)
            .await
    }

    fn refusal(&self, message: &Message<Bytes>) -> Option<String> {
        let frame_max = self.session.as_ref().map(|session| session.frame_max);
        message::refusal(message, self.route.routing_key_of(message), frame_max)
    }

    async fn send(&mut self, messages: &[Message<Bytes>], token: &str) -> Result<Confirmation> {
        let channel = &self.session()?.channel;
        let route = self.route.clone();
        let max_size = route.max_message_size();

        let mut refused = Vec::new();
        let mut publishes = Vec::with_capacity(messages.len());
        for (index, message) in messages.iter().enumerate() {
            let size = message.value.len();
            if let Some(max_size) = max_size
                && size > max_size
            {
                refused.push(Refused::new(index, self.describe_too_large(size, max_size)));
                continue;
            }

            let routing_key = String::from_utf8_lossy(route.routing_key_of(message));
            let publish = channel.basic_publish(
                route.exchange.clone(),
                short_string("routing key", &routing_key)?,
                MANDATORY,
                &message.value,
                properties(message, &message_id(message, token, index))?,
            );
            // lapin queues a publish when its future is first polled. Polling each once here keeps
            // them in order, and lets none wait until the one before is written.
            let mut publish = Box::pin(maybe_done(publish));
            publish.as_mut().now_or_never();
            publishes.push(publish);
        }

        let mut confirms = Vec::with_capacity(publishes.len());
        let mut failure = None;
        for mut publish in publishes {
            publish.as_mut().await;
            match publish.as_mut().take_output() {
                Some(Ok(confirm)) => confirms.push(confirm),
                Some(Err(cause)) => {
                    failure = Some(cause);
                    break;
                }
                None => {}
            }
        }

        let messages = messages.to_vec();
        let token = token.to_owned();
        Ok(Box::pin(async move {
            // A publish on a closed channel does not say why the channel closed, but the confirms
            // before it do.
            route.await_confirms(confirms).await?;
            if let Some(cause) = failure {
                return Err(route.publish_error(cause));
            }
            refused.extend(route.claim_returned(&messages, &token)?);
            Ok(refused)
        }))
    }

    async fn close(&mut self) {
        if let Some(PublisherSession { connection, .. }) = self.session.take() {
            let closing = connection.close(REPLY_SUCCESS, "OK".into());
            let _ = tokio::time::timeout(self.route.client.timeout(), closing).await;
        }
    }
}
