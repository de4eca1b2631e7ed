//! Object-safe forms of the traits of custom formats.
//!
//! The public traits have an associated constant, so they cannot be trait objects themselves.
//!
//! # Invariants
//!
//! - A length that comes from a program's own framer is checked here, so it can be used as an
//!   index.
//! - A framer's panic or impossible length is an error. Nothing tells where the next record begins
//!   after one, so no part of the input can be skipped in its place.
//! - For a typed format, a length that is out of range means that more must come. The first release
//!   took it so, and programs may rely on that.

use std::{fmt::Display, marker::PhantomData, ops::Range};

use serde_json::Value;
use tejo_core::{Error, Result, Timestamp, engine::catch_panic};

use super::{Decoder, Encoder, Format, Framer};

/// The part of a custom format that a source needs.
pub(crate) trait AnyFramer: Send + Sync {
    fn name(&self) -> &'static str;

    /// The number of bytes before the first record, if the format recognises `start`.
    fn head(&self, start: &[u8]) -> Result<Option<usize>>;

    /// The length of the first record, from 1 to all of `bytes`.
    fn record(&self, bytes: &[u8]) -> Result<Option<usize>>;

    /// The ranges of the records in a chunk. What is left over is one too.
    fn record_ranges(&self, chunk: &[u8]) -> Result<Vec<Range<usize>>> {
        let mut ranges = Vec::new();
        let mut start = 0;
        while start < chunk.len() {
            let length = self.record(&chunk[start..]).map_err(|cause| {
                cause.at(format_args!("{count} records on", count = ranges.len()))
            })?;
            let end = length.map_or(chunk.len(), |length| start + length);
            ranges.push(start..end);
            start = end;
        }
        Ok(ranges)
    }
}

/// Decodes one record. `None` is for what is no record, and an error is a dead letter's reason.
pub(crate) type DecodeRecord<'a, T> = Box<dyn FnMut(&[u8]) -> Result<Option<T>, String> + 'a>;

/// A [`Format`] of records of type `T`.
pub(crate) trait AnyTypedFormat<T>: AnyFramer {
    fn decoder<'a>(&'a self, head: &'a [u8], read_at: Timestamp) -> DecodeRecord<'a, T>;
}

/// A [`Decoder`].
pub(crate) trait AnyDecoder: AnyFramer {
    fn decode(&self, head: &[u8], record: &[u8]) -> Result<Option<Value>, String>;
}

/// An [`Encoder`].
pub(crate) trait AnyEncoder: Send + Sync {
    fn encode(&self, record: &Value, out: &mut Vec<u8>) -> Result<(), String>;
}

/// A panic becomes a permanent error, because the same bytes would cause it again.
fn call_framer(
    format: &str,
    method: &str,
    call: impl FnOnce() -> Option<usize>,
) -> Result<Option<usize>> {
    catch_panic(call).map_err(|panic| framer_error(format, method, panic))
}

fn checked_length(
    format: &str,
    method: &str,
    length: Option<usize>,
    possible: Range<usize>,
) -> Result<Option<usize>> {
    match length {
        Some(length) if !possible.contains(&length) => {
            let given = possible.end - 1;
            let fault = format_args!("gave the impossible length {length} for {given} bytes");
            Err(framer_error(format, method, fault))
        }
        _ => Ok(length),
    }
}

#[cold]
fn framer_error(format: &str, method: &str, fault: impl Display) -> Error {
    Error::permanent(format!(
        "`{method}` of the format `{format}` {fault}; correct that method, which must return \
         `None` until it has all the bytes that it needs"
    ))
}

/// Gives a [`Format`] its object-safe traits.
pub(super) struct TypedAdapter<F, T> {
    format: F,
    record_type: PhantomData<fn() -> T>,
}

impl<F, T> TypedAdapter<F, T> {
    pub(super) fn new(format: F) -> Self {
        Self {
            format,
            record_type: PhantomData,
        }
    }
}

impl<T, F: Format<T>> AnyFramer for TypedAdapter<F, T> {
    fn name(&self) -> &'static str {
        F::NAME
    }

    fn head(&self, start: &[u8]) -> Result<Option<usize>> {
        let length = call_framer(F::NAME, "head", || self.format.head(start))?;
        Ok(length.filter(|length| *length <= start.len()))
    }

    fn record(&self, bytes: &[u8]) -> Result<Option<usize>> {
        let length = call_framer(F::NAME, "record", || self.format.record(bytes))?;
        Ok(length.filter(|length| (1..=bytes.len()).contains(length)))
    }
}

impl<T, F: Format<T>> AnyTypedFormat<T> for TypedAdapter<F, T> {
    fn decoder<'a>(&'a self, head: &'a [u8], read_at: Timestamp) -> DecodeRecord<'a, T> {
        Box::new(self.format.decoder(head, read_at))
    }
}

/// Gives a [`Framer`], [`Decoder`] or [`Encoder`] its object-safe trait.
pub(crate) struct Adapter<F>(pub(crate) F);

impl<F: Framer> AnyFramer for Adapter<F> {
    fn name(&self) -> &'static str {
        F::NAME
    }

    fn head(&self, start: &[u8]) -> Result<Option<usize>> {
        let length = call_framer(F::NAME, "head", || self.0.head(start))?;
        checked_length(F::NAME, "head", length, 0..start.len() + 1)
    }

    fn record(&self, bytes: &[u8]) -> Result<Option<usize>> {
        let length = call_framer(F::NAME, "record", || self.0.record(bytes))?;
        checked_length(F::NAME, "record", length, 1..bytes.len() + 1)
    }
}

impl<F: Decoder> AnyDecoder for Adapter<F> {
    fn decode(&self, head: &[u8], record: &[u8]) -> Result<Option<Value>, String> {
        self.0.decode(head, record)
    }
}

impl<F: Encoder> AnyEncoder for Adapter<F> {
    fn encode(&self, record: &Value, out: &mut Vec<u8>) -> Result<(), String> {
        self.0.encode(record, out)
    }
}
