//! Object-safe forms of the traits of custom formats.
//!
//! The public traits have an associated constant, so they cannot be trait objects themselves.
//!
//! # Invariants
//!
//! - A length that comes from a program's own framer is checked here, so it can be used as an
//!   index.
//! - A panic in a framer does not pass through these traits.

use std::marker::PhantomData;

use serde_json::Value;
use tejo_core::{Result, Timestamp, engine::catch_panic};

use super::{Decoder, Encoder, Format, Framer};

/// The part of a custom format that a source needs.
pub(crate) trait AnyFramer: Send + Sync {
    fn name(&self) -> &'static str;

    /// The number of bytes before the first record, if the format recognises `start`.
    fn head(&self, start: &[u8]) -> Option<usize>;

    /// The length of the first record, from 1 to all of `bytes`. The error is the framer's panic.
    fn record(&self, bytes: &[u8]) -> Result<Option<usize>>;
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

/// A framer that panics on an input does not recognise it.
fn checked_head(start: &[u8], head: impl FnOnce() -> Option<usize>) -> Option<usize> {
    let length = catch_panic(head).ok()??;
    (length <= start.len()).then_some(length)
}

fn checked_record(bytes: &[u8], record: impl FnOnce() -> Option<usize>) -> Result<Option<usize>> {
    let length = catch_panic(record)?;
    Ok(length.filter(|length| (1..=bytes.len()).contains(length)))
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

    fn head(&self, start: &[u8]) -> Option<usize> {
        checked_head(start, || self.format.head(start))
    }

    fn record(&self, bytes: &[u8]) -> Result<Option<usize>> {
        checked_record(bytes, || self.format.record(bytes))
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

    fn head(&self, start: &[u8]) -> Option<usize> {
        checked_head(start, || self.0.head(start))
    }

    fn record(&self, bytes: &[u8]) -> Result<Option<usize>> {
        checked_record(bytes, || self.0.record(bytes))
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
