//! The entries of a stream: how they are parsed from replies, and how they become messages.

use bytes::Bytes;
use redis::{FromRedisValue, ParsingError, Value, from_redis_value};
use tejo_formats::Message;

pub(super) struct StreamEntry {
    pub(super) id: String,
    /// Names and values in turn. `None` if the entry was deleted while it was pending.
    pub(super) fields: Option<Vec<Vec<u8>>>,
}

/// The entries in a reply to `XREADGROUP` for one stream.
pub(super) fn parse_read_reply(reply: Value) -> Result<Vec<StreamEntry>, ParsingError> {
    let streams: Option<Vec<Value>> = from_redis_value(reply)?;
    let Some(stream) = streams.unwrap_or_default().pop() else {
        return Ok(Vec::new());
    };
    let (_key, entries): (Value, Value) = from_redis_value(stream)?;
    parse_entries(entries)
}

/// A reply to `XAUTOCLAIM`.
pub(super) struct ClaimReply {
    /// The id at which the next call goes on, or `0-0` if all pending entries have been looked at.
    pub(super) cursor: String,
    /// The entries that were taken over, followed by those that were found deleted.
    pub(super) entries: Vec<StreamEntry>,
}

impl ClaimReply {
    pub(super) fn parse(reply: Value) -> Result<Self, ParsingError> {
        let mut parts = Vec::<Value>::from_redis_value(reply)?.into_iter();
        let mut next_part = || parts.next().unwrap_or(Value::Nil);

        let cursor = from_redis_value(next_part())?;
        let mut entries = parse_entries(next_part())?;
        // Redis 6.2 lacks this part.
        let deleted_ids: Vec<String> = from_redis_value(next_part())?;
        for id in deleted_ids {
            entries.push(StreamEntry { id, fields: None });
        }
        Ok(Self { cursor, entries })
    }
}

/// Parses a list of entries. An element that is nil has no id, and is left out.
fn parse_entries(list: Value) -> Result<Vec<StreamEntry>, ParsingError> {
    let values: Vec<Value> = from_redis_value(list)?;
    let mut entries = Vec::with_capacity(values.len());
    for value in values {
        if value != Value::Nil {
            let (id, fields) = from_redis_value(value)?;
            entries.push(StreamEntry { id, fields });
        }
    }
    Ok(entries)
}

/// The message of an entry.
///
/// Its value is the field `record_field`, or else the only field if that holds a JSON object, and
/// the other fields are its headers. If there is no such field, the value is a JSON object of all.
pub(super) fn to_message(id: String, fields: Vec<Vec<u8>>, record_field: &str) -> Message<Bytes> {
    let mut fields = pair_up(fields);
    let record_index = match fields.as_slice() {
        [(_, value)] if value.starts_with(b"{") => Some(0),
        fields => fields.iter().position(|(name, _)| name == record_field),
    };
    let Some(record_index) = record_index else {
        return Message::new(to_json_object(fields)).with_id(id);
    };

    let (_, record) = fields.remove(record_index);
    let mut message = Message::new(record).with_id(id);
    message.headers = fields;
    message
}

/// Pairs each name with the value that follows it.
fn pair_up(fields: Vec<Vec<u8>>) -> Vec<(String, Bytes)> {
    let mut pairs = Vec::with_capacity(fields.len() / 2);
    let mut fields = fields.into_iter();
    while let Some(name) = fields.next()
        && let Some(value) = fields.next()
    {
        pairs.push((String::from_utf8_lossy(&name).into_owned(), value.into()));
    }
    pairs
}

/// A JSON object with each field as a string.
fn to_json_object(fields: Vec<(String, Bytes)>) -> Bytes {
    let mut object = serde_json::Map::new();
    for (name, value) in fields {
        object.insert(name, String::from_utf8_lossy(&value).into());
    }
    serde_json::Value::Object(object).to_string().into()
}
