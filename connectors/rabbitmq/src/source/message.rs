//! Turns AMQP deliveries into Tejo's messages.

use bytes::Bytes;
use lapin::{message::Delivery, types::AMQPValue};
use tejo_formats::Message;

/// The message of a delivery. Its key is the routing key, and an empty id counts as none.
pub(super) fn to_message(delivery: Delivery) -> Message<Bytes> {
    let routing_key = String::from(delivery.routing_key);
    let mut message = Message::new(delivery.data.into()).with_key(routing_key);

    if let Some(id) = delivery.properties.message_id()
        && !id.as_str().is_empty()
    {
        message.id = Some(id.to_string());
    }
    if let Some(headers) = delivery.properties.headers() {
        let headers = headers.inner().iter();
        message.headers = headers
            .map(|(name, value)| (name.to_string(), header_bytes(value)))
            .collect();
    }
    message
}

/// Text and bytes stay as they are, and a value of any other type becomes JSON.
fn header_bytes(value: &AMQPValue) -> Bytes {
    match value {
        AMQPValue::LongString(text) => Bytes::copy_from_slice(text.as_bytes()),
        AMQPValue::ShortString(text) => text.to_string().into(),
        AMQPValue::ByteArray(bytes) => Bytes::copy_from_slice(bytes.as_slice()),
        other => untagged_json(other).unwrap_or_default().into(),
    }
}

/// lapin serialises a value as an object whose only entry is named after the type. This is the JSON
/// of that entry's value. A void value has none.
fn untagged_json(value: &AMQPValue) -> Option<String> {
    let tagged = serde_json::to_value(value).ok()?;
    let untagged = tagged.as_object()?.values().next()?;
    Some(untagged.to_string())
}
