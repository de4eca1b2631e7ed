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

use crate::client::{DELIVERY_COUNT, MAX_SHORT_STRING, STREAM_OFFSET};

/// A frame begins with its type, its channel and the size of its payload, and ends with one more
/// byte.
const FRAME_START: usize = 7;

/// Room for all properties but the headers, and for the headers that the source itself needs.
const OTHER_PROPERTIES: usize = 3072;

#[derive(Clone, Copy)]
enum Field {
    Fixed(usize),
    ShortString,
    Table,
}

use Field::{Fixed, ShortString, Table};

/// The properties of a message, in the order of their flags from the highest bit down.
const PROPERTIES: [Field; 14] = [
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

/// Appends the whole frames at the start of `input` to `out`, and says how many bytes of `input`
/// they took.
pub(crate) fn repair_frames(input: &[u8], frame_max: usize, out: &mut Vec<u8>) -> usize {
    let mut rest = input;
    while let Some(&kind) = rest.first() {
        if ![FRAME_METHOD, FRAME_HEADER, FRAME_BODY, FRAME_HEARTBEAT].contains(&kind) {
            // The server speaks another protocol, which lapin reports.
            out.extend_from_slice(rest);
            return input.len();
        }
        let Some(size) = rest.get(3..).and_then(long_length) else {
            break;
        };
        let Some(frame) = take(&mut rest, FRAME_START + size + 1) else {
            break;
        };
        let start = out.len();
        let mut repaired = repair_frame(frame, usize::MAX, out);
        if kind == FRAME_HEADER && out.len() - start > frame_max {
            tracing::warn!(
                "a message's headers do not fit a frame of {frame_max} bytes, and some are left out"
            );
            out.truncate(start);
            repaired = repair_frame(frame, frame_max.saturating_sub(OTHER_PROPERTIES), out);
        }
        if repaired.is_none() {
            out.truncate(start);
            out.extend_from_slice(frame);
        }
    }
    input.len() - rest.len()
}

/// Gives `None` for a frame that is to pass as it is. `room` is how many bytes the headers may
/// have.
fn repair_frame(frame: &[u8], room: usize, out: &mut Vec<u8>) -> Option<()> {
    let mut payload = frame.get(FRAME_START..)?.strip_suffix(&[FRAME_END])?;
    out.extend_from_slice(&frame[..FRAME_START]);
    let start = out.len();
    match frame[0] {
        FRAME_METHOD => {
            for &field in method_fields(payload)? {
                copy_field(field, &mut payload, room, out)?;
            }
        }
        FRAME_HEADER => {
            // The class, the weight and the size of the body come before the flags.
            let fixed = take(&mut payload, 14)?;
            out.extend_from_slice(fixed);
            let flags = u16::from_be_bytes([fixed[12], fixed[13]]);
            for (index, field) in PROPERTIES.into_iter().enumerate() {
                if flags & (0x8000 >> index) != 0 {
                    copy_field(field, &mut payload, room, out)?;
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
fn method_fields(payload: &[u8]) -> Option<&'static [Field]> {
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

fn copy_field(field: Field, input: &mut &[u8], room: usize, out: &mut Vec<u8>) -> Option<()> {
    match field {
        Fixed(size) => out.extend_from_slice(take(input, size)?),
        ShortString => put_short_string(take_short_string(input)?, out),
        Table => {
            let size = long_length(input)?;
            put_headers(&take(input, 4 + size)?[4..], room, out);
        }
    }
    Some(())
}

fn put_short_string(text: &[u8], out: &mut Vec<u8>) {
    if str::from_utf8(text).is_ok() {
        out.push(text.len() as u8);
        return out.extend_from_slice(text);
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

fn put_headers(mut entries: &[u8], room: usize, out: &mut Vec<u8>) {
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
        if out.len() - start > room && !is_needed {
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
    let [kind @ (b'F' | b'A'), _, _, _, _, entries @ ..] = value else {
        return true;
    };
    let mut entries = entries;
    while !entries.is_empty() && depth < MAX_FIELD_NESTING {
        if *kind == b'F'
            && take_short_string(&mut entries).is_none_or(|name| str::from_utf8(name).is_err())
        {
            return false;
        }
        if !take_value(&mut entries).is_some_and(|inner| is_parsable(inner, depth + 1)) {
            return false;
        }
    }
    depth < MAX_FIELD_NESTING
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
        b'S' | b'x' | b'A' | b'F' => 4 + long_length(&input[1..])?,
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

fn long_length(bytes: &[u8]) -> Option<usize> {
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
            parse_properties(&out[FRAME_START + 12..]).expect("lapin parses it");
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
