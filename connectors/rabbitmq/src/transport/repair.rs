//! Rewrites the frames that RabbitMQ passes on and lapin cannot parse.
//!
//! RabbitMQ takes any bytes in a short string, and tables of any depth. lapin ends the connection
//! over such a frame, which gives every unacknowledged message back to the queue. So these changes
//! are made before lapin sees a frame:
//!
//! - In a short string, such as a routing key, an id or a header's name, each byte that is not
//!   UTF-8 becomes `%XX`.
//! - A header's value that lapin cannot parse becomes a byte array of its encoded form.
//! - If the properties are larger than a frame may be, the headers that do not fit are left out,
//!   with a warning.
//!
//! Bodies are never changed.

use std::fmt::Write;

use lapin::{
    protocol::constants::{FRAME_BODY, FRAME_END, FRAME_HEADER, FRAME_HEARTBEAT, FRAME_METHOD},
    types::MAX_FIELD_NESTING,
};

use crate::protocol::{DELIVERY_COUNT, MAX_SHORT_STRING, STREAM_OFFSET};

/// The bytes before a frame's payload: its type, its channel and the payload's size. One more byte
/// follows the payload.
const FRAME_PREFIX_BYTES: usize = 7;

/// The bytes of a frame that are kept free for all properties but the headers, and for the headers
/// that the source itself needs.
const RESERVED_BYTES: usize = 3072;

/// How a field of a method or of a message's properties is encoded.
#[derive(Clone, Copy)]
enum FieldType {
    Fixed(usize),
    ShortString,
    Table,
}

use FieldType::{Fixed, ShortString, Table};

/// The properties of a message, in the order of their flags from the highest bit down.
const PROPERTIES: [FieldType; 14] = [
    ShortString, // content type
    ShortString, // content encoding
    Table,       // headers
    Fixed(1),    // delivery mode
    Fixed(1),    // priority
    ShortString, // correlation id
    ShortString, // reply to
    ShortString, // expiration
    ShortString, // message id
    Fixed(8),    // timestamp
    ShortString, // type
    ShortString, // user id
    ShortString, // app id
    ShortString, // cluster id
];

/// Appends the whole frames at the start of `input` to `out`, and returns how many bytes of `input`
/// they took.
pub(super) fn repair_frames(input: &[u8], frame_max: usize, out: &mut Vec<u8>) -> usize {
    let mut rest = input;
    while let Some(&frame_type) = rest.first() {
        if ![FRAME_METHOD, FRAME_HEADER, FRAME_BODY, FRAME_HEARTBEAT].contains(&frame_type) {
            // The server speaks another protocol, which lapin reports.
            out.extend_from_slice(rest);
            return input.len();
        }
        let Some(size) = rest.get(3..).and_then(peek_length) else {
            break;
        };
        let Some(frame) = take(&mut rest, FRAME_PREFIX_BYTES + size + 1) else {
            break;
        };

        let start = out.len();
        let mut repaired = repair_frame(frame, usize::MAX, out);
        if frame_type == FRAME_HEADER && out.len() - start > frame_max {
            tracing::warn!(
                "a message's headers do not fit a frame of {frame_max} bytes, and some are left out"
            );
            out.truncate(start);
            repaired = repair_frame(frame, frame_max.saturating_sub(RESERVED_BYTES), out);
        }
        if repaired.is_none() {
            out.truncate(start);
            out.extend_from_slice(frame);
        }
    }
    input.len() - rest.len()
}

/// Appends the repaired frame to `out`. Returns `None` for a frame that is to pass as it is, and
/// the caller must then remove what was appended.
fn repair_frame(frame: &[u8], max_header_bytes: usize, out: &mut Vec<u8>) -> Option<()> {
    let mut payload = frame
        .get(FRAME_PREFIX_BYTES..)?
        .strip_suffix(&[FRAME_END])?;
    out.extend_from_slice(&frame[..FRAME_PREFIX_BYTES]);

    let start = out.len();
    match frame[0] {
        FRAME_METHOD => {
            for &field in method_fields(payload)? {
                copy_field(field, &mut payload, max_header_bytes, out)?;
            }
        }
        FRAME_HEADER => {
            // The class, the weight and the size of the body come before the flags.
            let fixed = take(&mut payload, 14)?;
            out.extend_from_slice(fixed);
            let flags = u16::from_be_bytes([fixed[12], fixed[13]]);
            for (index, field) in PROPERTIES.into_iter().enumerate() {
                if flags & (0x8000 >> index) != 0 {
                    copy_field(field, &mut payload, max_header_bytes, out)?;
                }
            }
        }
        _ => return None,
    }

    set_length(out, start);
    out.push(FRAME_END);
    Some(())
}

/// The fields of the methods that can carry what a publisher wrote. The first four bytes are the
/// class and the method.
fn method_fields(payload: &[u8]) -> Option<&'static [FieldType]> {
    match payload {
        // basic.deliver
        [0, 60, 0, 60, ..] => Some(&[Fixed(4), ShortString, Fixed(9), ShortString, ShortString]),
        // basic.return
        [0, 60, 0, 50, ..] => Some(&[Fixed(6), ShortString, ShortString, ShortString]),
        // connection.close and channel.close, whose text the broker may cut in the middle of a
        // character
        [0, 10, 0, 50, ..] | [0, 20, 0, 40, ..] => Some(&[Fixed(6), ShortString, Fixed(4)]),
        _ => None,
    }
}

fn copy_field(
    field: FieldType,
    input: &mut &[u8],
    max_header_bytes: usize,
    out: &mut Vec<u8>,
) -> Option<()> {
    match field {
        Fixed(size) => out.extend_from_slice(take(input, size)?),
        ShortString => put_short_string(take_short_string(input)?, out),
        Table => {
            let size = peek_length(input)?;
            put_headers(&take(input, 4 + size)?[4..], max_header_bytes, out);
        }
    }
    Some(())
}

/// Appends a short string, with each byte that is not UTF-8 as `%XX`.
fn put_short_string(text: &[u8], out: &mut Vec<u8>) {
    if str::from_utf8(text).is_ok() {
        out.push(text.len() as u8);
        out.extend_from_slice(text);
        return;
    }

    let mut escaped = String::new();
    for chunk in text.utf8_chunks() {
        escaped.push_str(chunk.valid());
        for byte in chunk.invalid() {
            let _ = write!(escaped, "%{byte:02X}");
        }
    }
    if escaped.len() > MAX_SHORT_STRING {
        // The hash keeps two ids apart that differ only in the part that is cut off.
        let hash = format!("~{:016x}", xxhash_rust::xxh3::xxh3_64(text));
        escaped.truncate(escaped.floor_char_boundary(MAX_SHORT_STRING - hash.len()));
        escaped.push_str(&hash);
    }
    out.push(escaped.len() as u8);
    out.extend_from_slice(escaped.as_bytes());
}

/// Appends a table with these entries, and leaves out those that would make it too large.
fn put_headers(mut entries: &[u8], max_header_bytes: usize, out: &mut Vec<u8>) {
    out.extend_from_slice(&[0; 4]);
    let start = out.len();
    while !entries.is_empty() {
        let entry_start = out.len();
        let name = take_short_string(&mut entries).unwrap_or_default();
        put_short_string(name, out);
        match take_value(&mut entries) {
            Some(value) if is_parsable(value, 1) => out.extend_from_slice(value),
            Some(value) => put_byte_array(value, out),
            // The length of a value of unknown type is unknown too, so the rest of the table goes
            // with it.
            None => put_byte_array(std::mem::take(&mut entries), out),
        }

        let is_needed = name == STREAM_OFFSET.as_bytes() || name == DELIVERY_COUNT.as_bytes();
        if out.len() - start > max_header_bytes && !is_needed {
            out.truncate(entry_start);
        }
    }
    set_length(out, start);
}

fn put_byte_array(bytes: &[u8], out: &mut Vec<u8>) {
    out.push(b'x');
    out.extend_from_slice(&(bytes.len() as u32).to_be_bytes());
    out.extend_from_slice(bytes);
}

/// Whether lapin can parse a value that lies within `depth` tables and arrays.
fn is_parsable(value: &[u8], depth: usize) -> bool {
    // Only a table or an array can be at fault. Its entries follow its type and its length.
    let [value_type @ (b'F' | b'A'), _, _, _, _, entries @ ..] = value else {
        return true;
    };
    if depth >= MAX_FIELD_NESTING {
        return false;
    }

    let is_table = *value_type == b'F';
    let mut entries = entries;
    while !entries.is_empty() {
        if is_table {
            let name = take_short_string(&mut entries);
            if name.is_none_or(|name| str::from_utf8(name).is_err()) {
                return false;
            }
        }
        if !take_value(&mut entries).is_some_and(|inner| is_parsable(inner, depth + 1)) {
            return false;
        }
    }
    true
}

/// Takes a value of a table or an array, with the byte that gives its type.
fn take_value<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let size = match input.first()? {
        b'V' => 0,
        b't' | b'b' | b'B' => 1,
        b's' | b'U' | b'u' => 2,
        b'I' | b'i' | b'f' => 4,
        b'D' => 5,
        b'L' | b'l' | b'd' | b'T' => 8,
        b'S' | b'x' | b'A' | b'F' => 4 + peek_length(&input[1..])?,
        _ => return None,
    };
    take(input, 1 + size)
}

fn take_short_string<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let size = usize::from(*input.first()?);
    Some(&take(input, 1 + size)?[1..])
}

fn take<'a>(input: &mut &'a [u8], size: usize) -> Option<&'a [u8]> {
    input.split_off(..size)
}

/// The 32-bit length at the start of `bytes`.
fn peek_length(bytes: &[u8]) -> Option<usize> {
    Some(u32::from_be_bytes(*bytes.first_chunk()?) as usize)
}

/// Writes the length of what follows `start` into the four bytes before it.
fn set_length(out: &mut [u8], start: usize) {
    let length = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&length.to_be_bytes());
}

#[cfg(test)]
mod tests {
    use lapin::{protocol::basic::parse_properties, types::AMQPValue};

    use super::*;

    fn with_length(bytes: &[u8]) -> Vec<u8> {
        [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
    }

    /// The headers that lapin finds in a content header frame with this table, once it is repaired.
    fn repaired_headers(table: &[u8]) -> Vec<AMQPValue> {
        let payload = [&[0; 12][..], &[0x20, 0], &with_length(table)].concat();
        let frame = [
            &[FRAME_HEADER, 0, 1][..],
            &with_length(&payload),
            &[FRAME_END],
        ]
        .concat();
        let mut out = Vec::new();
        assert_eq!(repair_frames(&frame[..frame.len() - 1], 4096, &mut out), 0);
        assert_eq!(repair_frames(&frame, 4096, &mut out), frame.len());
        let (rest, properties) =
            parse_properties(&out[FRAME_PREFIX_BYTES + 12..]).expect("lapin parses it");
        assert_eq!(rest, [FRAME_END]);
        properties
            .headers()
            .iter()
            .flat_map(|headers| headers.inner().values().cloned())
            .collect()
    }

    #[test]
    fn just_the_values_that_nest_too_deep_become_bytes() {
        let mut value = vec![b'V'];
        for depth in 1..MAX_FIELD_NESTING + 3 {
            value = [&b"A"[..], &with_length(&value)].concat();
            let headers = repaired_headers(&[b"\x01a", &value[..]].concat());
            assert_eq!(
                matches!(headers[..], [AMQPValue::ByteArray(_)]),
                depth >= MAX_FIELD_NESTING,
                "{depth}"
            );
        }
    }

    #[test]
    fn lapin_parses_any_table_once_it_is_repaired() {
        let mut rng = fastrand::Rng::with_seed(1);
        let alphabet = b"\0\0\0\0\0\0\x01\x01\x02\x05\xffVtsIDlSxAF?";
        for _ in 0..20_000 {
            let table: Vec<u8> = (0..rng.usize(1..40))
                .map(|_| alphabet[rng.usize(..alphabet.len())])
                .collect();
            assert!(!repaired_headers(&table).is_empty(), "{table:?}");
        }
    }
}
