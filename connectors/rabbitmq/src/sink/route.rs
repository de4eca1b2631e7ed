//! Where a sink's messages go, and what the broker has said about them.
//!
//! AMQP has no way to ask whether a key is routed, or how large a message may be. The broker says
//! so only after a publish: it returns a message that it cannot route, and closes the channel over
//! one that is too large.

use bytes::Bytes;
use lapin::{
    Confirmation, PublisherConfirm, message::BasicReturnMessage, protocol::AMQPSoftError,
    types::ShortString,
};
use parking_lot::Mutex;
use tejo_connectors::broker::Refused;
use tejo_core::{Error, Result};
use tejo_formats::Message;

use super::message::message_id;
use crate::{
    client::Client,
    errors::{has_code, max_message_size},
    protocol::short_string,
};

/// The publisher shares it with the confirmations of its sends.
pub(super) struct Route {
    pub(super) client: Client,
    /// Empty for the default exchange, where the routing key is the queue.
    pub(super) exchange: ShortString,
    pub(super) routing_key: ShortString,
    /// Whether a message's own key takes the place of `routing_key`.
    uses_message_keys: bool,
    /// The broker's `max_message_size`, once it has refused a message for that.
    max_message_size: Mutex<Option<usize>>,
    /// The messages that the broker has returned and no confirmation has claimed yet. lapin hands
    /// each over with whichever confirm comes next, which can be that of an earlier message.
    returned: Mutex<Vec<BasicReturnMessage>>,
}

impl Route {
    pub(super) fn new(client: Client, exchange: &str, routing_key: Option<&str>) -> Result<Self> {
        Ok(Self {
            client,
            exchange: short_string("exchange", exchange)?,
            routing_key: short_string("routing key", routing_key.unwrap_or_default())?,
            uses_message_keys: routing_key.is_none(),
            max_message_size: Mutex::default(),
            returned: Mutex::default(),
        })
    }

    pub(super) fn is_default_exchange(&self) -> bool {
        self.exchange.as_str().is_empty()
    }

    pub(super) fn routing_key_of<'a>(&'a self, message: &'a Message<Bytes>) -> &'a [u8] {
        match &message.key {
            Some(key) if self.uses_message_keys => key,
            _ => self.routing_key.as_str().as_bytes(),
        }
    }

    pub(super) fn max_message_size(&self) -> Option<usize> {
        *self.max_message_size.lock()
    }

    /// Forgets the returned messages of a lost connection. They are sent, and returned, again.
    pub(super) fn clear_returned(&self) {
        self.returned.lock().clear();
    }

    /// The error for a publish that failed.
    ///
    /// If a message was too large, the broker's limit is noted and the error is retryable, so that
    /// the next attempt refuses that message. Any other failed precondition would only repeat.
    pub(super) fn publish_error(&self, cause: lapin::Error) -> Error {
        if !has_code(&cause, AMQPSoftError::PRECONDITIONFAILED) {
            return self.client.error(cause);
        }

        let max_size = max_message_size(&cause);
        *self.max_message_size.lock() = max_size;
        if max_size.is_some() {
            return self.client.error(cause);
        }
        Error::permanent(format!("{}: {cause}", self.client.endpoint())).with_source(cause)
    }

    /// Waits until the broker has confirmed all the messages, and keeps those that it returns.
    pub(super) async fn await_confirms(&self, confirms: Vec<PublisherConfirm>) -> Result {
        for confirm in confirms {
            let confirmation = confirm.await.map_err(|cause| self.publish_error(cause))?;
            let Confirmation::Ack(returned) = confirmation else {
                return Err(Error::retryable(format!(
                    "{} rejected a message, as it does when a queue is full",
                    self.client.endpoint()
                )));
            };
            self.returned.lock().extend(returned);
        }
        Ok(())
    }

    /// Finds those messages of one send that the broker has returned. It returns them in the order
    /// in which they were sent.
    pub(super) fn claim_returned(
        &self,
        messages: &[Message<Bytes>],
        token: &str,
    ) -> Result<Vec<Refused>> {
        let mut unclaimed = self.returned.lock();
        let mut refused = Vec::new();
        for (index, message) in messages.iter().enumerate() {
            let Some(returned) = unclaimed.get(refused.len()) else {
                break;
            };
            // With one key for all messages, none can be routed.
            if !self.uses_message_keys {
                return Err(Error::permanent(format!(
                    "{}; declare the queue, or bind one to that key",
                    self.describe_unroutable(returned)
                )));
            }

            let returned_id = returned.properties.message_id().as_ref();
            let is_same = returned.routing_key.as_str().as_bytes() == self.routing_key_of(message)
                && returned.data == message.value
                && returned_id.is_some_and(|id| id.as_str() == message_id(message, token, index));
            if is_same {
                let problem = self.describe_unroutable(returned);
                let reason = format!("{problem}; bind a queue to that key");
                refused.push(Refused::new(index, reason));
            }
        }
        unclaimed.drain(..refused.len());
        Ok(refused)
    }

    fn describe_unroutable(&self, returned: &BasicReturnMessage) -> String {
        format!(
            "{endpoint} could not route a message with the key `{key}` ({reply})",
            endpoint = self.client.endpoint(),
            key = returned.routing_key,
            reply = returned.reply_text
        )
    }
}
