//! Turns Tejo's messages into AMQP's, and says which ones AMQP cannot carry.

use bytes::Bytes;
use lapin::{
    BasicProperties,
    types::{AMQPValue, FieldTable},
};
use tejo_core::Result;
use tejo_formats::Message;

use crate::protocol::{MAX_SHORT_STRING, short_string};

/// The delivery mode of a message that the broker writes to disk.
const PERSISTENT: u8 = 2;

/// The bytes of a content header frame without its headers: the frame's start and end, the fixed
/// fields, the table's length, the delivery mode, and the longest id with its length.
const HEADER_FRAME_BYTES: usize = 8 + 14 + 4 + 1 + 1 + MAX_SHORT_STRING;

/// The bytes that a header takes besides its name and value: two lengths and the value's type.
const HEADER_OVERHEAD: usize = 1 + 4 + 1;

/// The id with which a message is published. One that has no id of its own gets one from the token
/// of its send and its index there, by which a consumer can tell that it was sent twice.
pub(super) fn message_id(message: &Message<Bytes>, token: &str, index: usize) -> String {
    match &message.id {
        Some(id) => id.clone(),
        None => format!("{token}-{index}"),
    }
}

pub(super) fn properties(message: &Message<Bytes>, id: &str) -> Result<BasicProperties> {
    let properties = BasicProperties::default()
        .with_delivery_mode(PERSISTENT)
        .with_message_id(short_string("message id", id)?);
    if message.headers.is_empty() {
        return Ok(properties);
    }

    let mut headers = FieldTable::default();
    for (name, value) in &message.headers {
        let value = AMQPValue::LongString(value.to_vec().into());
        headers.insert(short_string("header", name)?, value);
    }
    Ok(properties.with_headers(headers))
}

/// Why the message cannot be published with this routing key, if it cannot. `frame_max` is known
/// once the sink is connected.
pub(super) fn refusal(
    message: &Message<Bytes>,
    routing_key: &[u8],
    frame_max: Option<usize>,
) -> Option<String> {
    if str::from_utf8(routing_key).is_err() {
        return Some("its routing key is not UTF-8".into());
    }

    let mut frame_size = HEADER_FRAME_BYTES;
    for (name, value) in &message.headers {
        if name == "CC" || name == "BCC" {
            return Some(format!(
                "RabbitMQ routes by the header `{name}`, and refuses one that is not a list"
            ));
        }
        frame_size += HEADER_OVERHEAD + name.len() + value.len();
    }
    if let Some(frame_max) = frame_max
        && frame_size > frame_max
    {
        return Some(format!(
            "its headers do not fit a frame, which has at most {frame_max} bytes"
        ));
    }

    let id_size = message.id.as_ref().map_or(0, String::len);
    let mut name_sizes = message.headers.iter().map(|(name, _)| name.len());
    too_long("routing key", routing_key.len())
        .or_else(|| too_long("id", id_size))
        .or_else(|| name_sizes.find_map(|size| too_long("header's name", size)))
}

/// The reason to refuse a message if a part of this size does not fit a short string.
fn too_long(part: &str, size: usize) -> Option<String> {
    (size > MAX_SHORT_STRING).then(|| {
        format!("its {part} has {size} bytes, and RabbitMQ takes at most {MAX_SHORT_STRING}")
    })
}
