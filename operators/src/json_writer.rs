//! The JSON serializer of Tejo's sinks. It is serde_json's, and can also take text that needs no escaping.

use std::{cell::Cell, io};

use serde::{Serialize, Serializer};
use serde_json::ser::{CompactFormatter, Formatter};

/// What the bytes that are about to be serialised really are.
#[derive(Clone, Copy)]
pub(crate) enum Verbatim {
    Json,
    /// The contents of a string.
    #[cfg_attr(not(feature = "geo"), expect(dead_code))]
    Text,
}

thread_local! {
    static NEXT: Cell<Option<Verbatim>> = const { Cell::new(None) };
}

struct Splicing;

impl Formatter for Splicing {
    #[inline]
    fn write_byte_array<W: ?Sized + io::Write>(&mut self, out: &mut W, bytes: &[u8]) -> io::Result<()> {
        match NEXT.take() {
            Some(Verbatim::Json) => out.write_all(bytes),
            Some(Verbatim::Text) => [b"\"", bytes, b"\""].into_iter().try_for_each(|part| out.write_all(part)),
            None => CompactFormatter.write_byte_array(out, bytes),
        }
    }
}

/// Appends a value as compact JSON.
#[inline]
pub(crate) fn write_json(out: &mut Vec<u8>, value: &impl Serialize) -> serde_json::Result<()> {
    value.serialize(&mut serde_json::Serializer::with_formatter(out, Splicing))
}

/// Whether `S` is the serializer of [`write_json`] itself, and not another or an adapter such as `flatten`'s.
#[inline]
pub(crate) fn takes_verbatim<S: Serializer>() -> bool {
    typeid::of::<S>() == typeid::of::<&mut serde_json::Serializer<&mut Vec<u8>, Splicing>>()
}

/// Copies `bytes` into the output of a serializer that [takes them](takes_verbatim).
#[inline]
pub(crate) fn write_verbatim<S: Serializer>(serializer: S, kind: Verbatim, bytes: &[u8]) -> Result<S::Ok, S::Error> {
    NEXT.set(Some(kind));
    serializer.serialize_bytes(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Shared;

    #[test]
    fn shared_values_and_bytes_are_written_as_serde_json_writes_them() {
        #[derive(Serialize)]
        struct Part {
            text: &'static str,
            inner: Shared<bytes::Bytes>,
        }
        #[derive(Serialize)]
        struct Row {
            nested: Shared<Part>,
            again: Shared<Part>,
            #[serde(flatten)]
            flat: Shared<Part>,
        }
        let part = Shared::new(Part { text: "a \"b\"\n", inner: Shared::new(vec![1, 2].into()) });
        let (row, mut written) = (Row { nested: part.clone(), again: part.clone(), flat: part }, Vec::new());
        write_json(&mut written, &row).unwrap();
        assert_eq!(String::from_utf8(written).unwrap(), serde_json::to_string(&row).unwrap());
    }
}
