//! Publishes persistent messages, with confirms.
//!
//! AMQP has no way to ask whether a key is routed, or how large a message may be. The broker says
//! so after a send, and the receipt then names the message as refused.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{FutureExt, future::maybe_done};
use lapin::{
    BasicProperties, Channel, Confirmation, Connection, ExchangeKind, PublisherConfirm,
    message::BasicReturnMessage,
    options::{BasicPublishOptions, ExchangeDeclareOptions},
    protocol::AMQPSoftError,
    types::{AMQPValue, FieldTable, ShortString},
};
use parking_lot::Mutex;
use tejo_connectors::{
    broker,
    broker::{Broker, ConnectionSettings, Refused},
};
use tejo_core::{Error, Result};
use tejo_formats::Message;

use crate::client::{Client, MAX_SHORT_STRING, is, short};

/// What a content header frame takes besides the entries of its headers, with the longest id.
const HEADER_FRAME_BYTES: usize = 8 + 14 + 4 + 1 + 1 + MAX_SHORT_STRING;

pub(crate) struct Publisher {
    route: Arc<Route>,
    session: Option<Session>,
}

struct Session {
    connection: Connection,
    channel: Channel,
    frame_max: usize,
}

/// Where messages go, and what the broker has said of them. Receipts share it.
struct Route {
    client: Client,
    /// Empty for the default exchange, where the routing key is the queue.
    exchange: ShortString,
    routing_key: ShortString,
    /// Whether a message's own key takes the place of `routing_key`.
    uses_keys: bool,
    /// The broker's `max_message_size`, once it has refused a message for that.
    max_size: Mutex<Option<usize>>,
    /// Messages that came back and whose receipt has not claimed them yet. lapin hands each over
    /// with whichever confirm comes next, which can be that of an earlier message.
    returned: Mutex<Vec<BasicReturnMessage>>,
}

impl Publisher {
    /// Without a `routing_key`, each message is routed by its own key.
    pub(crate) fn new(
        settings: ConnectionSettings,
        exchange: &str,
        routing_key: Option<&str>,
    ) -> Result<Self> {
        let route = Route {
            client: Client::new(settings),
            exchange: short("exchange", exchange)?,
            routing_key: short("routing key", routing_key.unwrap_or_default())?,
            uses_keys: routing_key.is_none(),
            max_size: Mutex::default(),
            returned: Mutex::default(),
        };
        Ok(Self {
            route: Arc::new(route),
            session: None,
        })
    }

    fn session(&self) -> Result<&Session> {
        self.session.as_ref().ok_or_else(|| {
            Error::retryable(format!(
                "{} is not open",
                self.route.client.settings.endpoint
            ))
        })
    }
}

/// A message with no id of its own gets one, by which a consumer can tell that it was sent twice.
fn id_of(message: &Message<Bytes>, token: &str, index: usize) -> String {
    message
        .id
        .clone()
        .unwrap_or_else(|| format!("{token}-{index}"))
}

fn properties(message: &Message<Bytes>, token: &str, index: usize) -> Result<BasicProperties> {
    let id = short("message id", &id_of(message, token, index))?;
    let properties = BasicProperties::default()
        .with_delivery_mode(2)
        .with_message_id(id);
    let mut headers = FieldTable::default();
    for (name, value) in &message.headers {
        headers.insert(
            short("header", name)?,
            AMQPValue::LongString(value.to_vec().into()),
        );
    }
    Ok(if message.headers.is_empty() {
        properties
    } else {
        properties.with_headers(headers)
    })
}

impl Route {
    fn key_of<'a>(&'a self, message: &'a Message<Bytes>) -> &'a [u8] {
        message
            .key
            .as_deref()
            .filter(|_| self.uses_keys)
            .unwrap_or(self.routing_key.as_str().as_bytes())
    }

    fn too_large(&self, message: &Message<Bytes>, max_size: Option<usize>) -> Option<String> {
        let size = message.value.len();
        max_size
            .filter(|max_size| size > *max_size)
            .map(|max_size| {
                format!(
                    "it has {size} bytes, and {endpoint} takes at most {max_size}; raise the \
                 broker's `max_message_size`",
                    endpoint = self.client.settings.endpoint
                )
            })
    }

    /// The broker closes the channel over a message that is too large, and names its limit as it
    /// does.
    fn failed(&self, cause: &lapin::Error) -> Error {
        let error = self.client.failed(cause);
        if !is(cause, AMQPSoftError::PRECONDITIONFAILED) {
            return error;
        }
        let max_size = cause
            .to_string()
            .rsplit_once("max size ")
            .and_then(|(_, size)| size.parse().ok());
        *self.max_size.lock() = max_size;
        if max_size.is_some() {
            error
        } else {
            Error::permanent(error)
        }
    }

    async fn await_confirms(&self, confirms: Vec<PublisherConfirm>) -> Result {
        for confirm in confirms {
            match confirm.await.map_err(|cause| self.failed(&cause))? {
                Confirmation::Ack(returned) => self.returned.lock().extend(returned),
                _ => {
                    let endpoint = &self.client.settings.endpoint;
                    return Err(Error::retryable(format!(
                        "{endpoint} rejected a message, as it does when a queue is full"
                    )));
                }
            }
        }
        Ok(())
    }

    /// Finds those of one send's messages that came back. They come back in the order in which they
    /// were sent.
    fn claim_returned(&self, messages: &[Message<Bytes>], token: &str) -> Result<Vec<Refused>> {
        let endpoint = &self.client.settings.endpoint;
        let mut returned = self.returned.lock();
        let mut refused = Vec::new();
        for (index, message) in messages.iter().enumerate() {
            let Some(back) = returned.get(refused.len()) else {
                break;
            };
            let unroutable = || {
                format!(
                    "{endpoint} could not route a message with the key `{key}` ({why})",
                    key = back.routing_key,
                    why = back.reply_text
                )
            };
            // With one key for all messages, none can be routed.
            if !self.uses_keys {
                return Err(Error::permanent(format!(
                    "{}; declare the queue, or bind one to that key",
                    unroutable()
                )));
            }
            let is_same = back.routing_key.as_str().as_bytes() == self.key_of(message)
                && back.data == message.value
                && back
                    .properties
                    .message_id()
                    .as_ref()
                    .is_some_and(|id| id.as_str() == id_of(message, token, index));
            if is_same {
                refused.push(Refused::new(
                    index,
                    format!("{}; bind a queue to that key", unroutable()),
                ));
            }
        }
        returned.drain(..refused.len());
        Ok(refused)
    }
}

impl Broker for Publisher {
    const EXACTLY_ONCE: bool = false;

    async fn connect(&mut self, _: Option<&str>) -> Result {
        self.session = None;
        self.route.returned.lock().clear();
        let Route {
            client, exchange, ..
        } = &*self.route;
        let connection = client.connect().await?;
        let channel = client.channel(&connection).await?;
        if !exchange.as_str().is_empty() {
            let passive = ExchangeDeclareOptions {
                passive: true,
                ..Default::default()
            };
            let found = channel.exchange_declare(
                exchange.clone(),
                ExchangeKind::Direct,
                passive,
                FieldTable::default(),
            );
            found
                .await
                .map_err(|cause| match is(&cause, AMQPSoftError::NOTFOUND) {
                    true => Error::retryable(format!(
                        "{}: {cause}; declare the exchange",
                        client.settings.endpoint
                    )),
                    false => client.failed(&cause),
                })?;
        }
        channel
            .confirm_select(Default::default())
            .await
            .map_err(|cause| client.failed(&cause))?;
        let frame_max = connection.configuration().frame_max() as usize;
        self.session = Some(Session {
            connection,
            channel,
            frame_max,
        });
        Ok(())
    }

    async fn declare(&mut self) -> Result {
        let Route {
            client,
            exchange,
            routing_key,
            ..
        } = &*self.route;
        match exchange.as_str() {
            "" => {
                client
                    .find_queue(&self.session()?.connection, routing_key, true)
                    .await
            }
            _ => Ok(()),
        }
    }

    fn refusal(&self, message: &Message<Bytes>) -> Option<String> {
        let too_long = |what: &str, size: usize| {
            (size > MAX_SHORT_STRING).then(|| {
                format!(
                    "its {what} has {size} bytes, and RabbitMQ takes at most {MAX_SHORT_STRING}"
                )
            })
        };
        let key = self.route.key_of(message);
        if str::from_utf8(key).is_err() {
            return Some("its routing key is not UTF-8".into());
        }
        let mut frame_size = HEADER_FRAME_BYTES;
        for (name, value) in &message.headers {
            if name == "CC" || name == "BCC" {
                return Some(format!(
                    "RabbitMQ routes by the header `{name}`, and refuses one that is not a list"
                ));
            }
            frame_size += 1 + name.len() + 5 + value.len();
        }
        if let Some(Session { frame_max, .. }) = self
            .session
            .as_ref()
            .filter(|session| frame_size > session.frame_max)
        {
            return Some(format!(
                "its headers do not fit a frame, which has at most {frame_max} bytes"
            ));
        }
        too_long("routing key", key.len())
            .or_else(|| too_long("id", message.id.as_ref()?.len()))
            .or_else(|| {
                message
                    .headers
                    .iter()
                    .find_map(|(name, _)| too_long("header's name", name.len()))
            })
    }

    async fn send(
        &mut self,
        messages: &[Message<Bytes>],
        token: &str,
    ) -> Result<broker::Confirmation> {
        let channel = &self.session()?.channel;
        let route = self.route.clone();
        let max_size = *route.max_size.lock();
        let options = BasicPublishOptions {
            mandatory: true,
            immediate: false,
        };
        let mut refused = Vec::new();
        let mut publishes = Vec::with_capacity(messages.len());
        for (index, message) in messages.iter().enumerate() {
            if let Some(reason) = route.too_large(message, max_size) {
                refused.push(Refused::new(index, reason));
                continue;
            }
            let key = short(
                "routing key",
                &String::from_utf8_lossy(route.key_of(message)),
            )?;
            let properties = properties(message, token, index)?;
            let publish = channel.basic_publish(
                route.exchange.clone(),
                key,
                options,
                &message.value,
                properties,
            );
            // Each is queued when it is first polled, which happens in order, and none waits for
            // the one before.
            let mut publish = Box::pin(maybe_done(publish));
            publish.as_mut().now_or_never();
            publishes.push(publish);
        }
        let mut confirms = Vec::with_capacity(publishes.len());
        let mut failure = None;
        for mut publish in publishes {
            publish.as_mut().await;
            match publish.as_mut().take_output().transpose() {
                Ok(confirm) => confirms.extend(confirm),
                Err(cause) => {
                    failure = Some(cause);
                    break;
                }
            }
        }
        let messages = messages.to_vec();
        let token = token.to_owned();
        Ok(Box::pin(async move {
            // A publish on a closed channel does not say why that closed, but the confirms before
            // it do.
            route.await_confirms(confirms).await?;
            if let Some(cause) = failure {
                return Err(route.failed(&cause));
            }
            refused.extend(route.claim_returned(&messages, &token)?);
            Ok(refused)
        }))
    }

    async fn close(&mut self) {
        if let Some(Session { connection, .. }) = self.session.take() {
            let patience = self.route.client.settings.timeout;
            let _ = tokio::time::timeout(patience, connection.close(200, "OK".into())).await;
        }
    }
}
