//! Reads the errors with which RabbitMQ closes a channel or a connection.
//!
//! AMQP has few reply codes, and RabbitMQ gives the details only in the reply's text. Every
//! function of this crate that depends on that text is in this module.

use lapin::{
    ErrorKind,
    protocol::{AMQPError, AMQPErrorKind, AMQPSoftError},
};

/// The broker's reply, or `None` for a failure of the client or the network.
pub(crate) fn reply_of(cause: &lapin::Error) -> Option<&AMQPError> {
    match cause.kind() {
        ErrorKind::ProtocolError(reply) => Some(reply),
        _ => None,
    }
}

/// Whether the broker has replied with this code.
pub(crate) fn has_code(cause: &lapin::Error, code: AMQPSoftError) -> bool {
    reply_of(cause).is_some_and(|reply| *reply.kind() == AMQPErrorKind::Soft(code))
}

/// Whether a connection was refused because there are too many. That has the same code,
/// `NOT_ALLOWED`, as a virtual host that is missing.
pub(crate) fn is_connection_limit(reply: &AMQPError) -> bool {
    reply.get_message().as_str().contains("connection limit")
}

/// Whether a consumer was refused for an argument that the queue's type does not take.
pub(crate) fn is_invalid_argument(cause: &lapin::Error) -> bool {
    failed_precondition(cause).is_some_and(|text| text.contains("invalid arg"))
}

/// Whether the refusal of an argument comes from a classic queue. It ends with the queue's type.
pub(crate) fn names_classic_queue(cause: &lapin::Error) -> bool {
    failed_precondition(cause).is_some_and(|text| text.ends_with("rabbit_classic_queue"))
}

/// The broker's `max_message_size`, if it has refused a message for being larger.
pub(crate) fn max_message_size(cause: &lapin::Error) -> Option<usize> {
    let (_, size) = failed_precondition(cause)?.rsplit_once("max size ")?;
    size.parse().ok()
}

/// The text of a reply with the code `PRECONDITION_FAILED`.
fn failed_precondition(cause: &lapin::Error) -> Option<&str> {
    if !has_code(cause, AMQPSoftError::PRECONDITIONFAILED) {
        return None;
    }
    Some(reply_of(cause)?.get_message().as_str())
}
