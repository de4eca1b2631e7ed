//! Limits, header names and small helpers of AMQP and RabbitMQ.

use lapin::{
    Channel, Queue,
    message::Delivery,
    options::QueueDeclareOptions,
    types::{AMQPValue, FieldTable, ShortString},
};
use tejo_core::{Error, Result};

/// The most bytes in a name, a routing key or an id.
pub(crate) const MAX_SHORT_STRING: usize = 255;

/// The header in which a quorum queue says how often a message has been returned to it.
pub(crate) const DELIVERY_COUNT: &str = "x-delivery-count";

/// The header with a message's offset in a stream, and the argument with the offset at which a
/// consumer begins.
pub(crate) const STREAM_OFFSET: &str = "x-stream-offset";

/// The text as an AMQP short string. `subject` names it in the error if it is too long.
pub(crate) fn short_string(subject: &str, text: &str) -> Result<ShortString> {
    ShortString::try_new(text).map_err(|_| {
        Error::permanent(format!(
            "the {subject} `{text:.40}…` is over {MAX_SHORT_STRING} bytes; shorten it"
        ))
    })
}

/// The value of a header that the broker sets to a count or an offset.
pub(crate) fn number_header(delivery: &Delivery, name: &str) -> Option<u64> {
    match delivery.properties.headers().as_ref()?.inner().get(name)? {
        AMQPValue::LongLongInt(number) => u64::try_from(*number).ok(),
        AMQPValue::LongInt(number) => u64::try_from(*number).ok(),
        _ => None,
    }
}

/// The queue's numbers of messages and consumers. If the queue is missing, the broker closes the
/// channel.
pub(crate) async fn inspect_queue(channel: &Channel, queue: &ShortString) -> lapin::Result<Queue> {
    let passive = QueueDeclareOptions {
        passive: true,
        ..Default::default()
    };
    channel
        .queue_declare(queue.clone(), passive, FieldTable::default())
        .await
}
