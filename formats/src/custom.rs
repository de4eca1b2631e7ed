//! Formats of the user's own.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use tejo_core::Timestamp;

use crate::{loose, loose::Input, number::Decimal};

/// A format that `Reader::or_format` adds to JSON, CSV and text. It
/// then works on every endpoint, with recovery, and is decoded on all cores.
///
/// ```
/// # use tejo::{io::Format, prelude::*};
/// /// `PULSES`, and then numbers of two bytes each.
/// struct Pulses;
///
/// impl Format<u16> for Pulses {
///     const NAME: &str = "pulses";
///
///     fn head(&self, start: &[u8]) -> Option<usize> {
///         start.starts_with(b"PULSES").then_some(6)
///     }
///
///     fn record(&self, bytes: &[u8]) -> Option<usize> {
///         (bytes.len() >= 2).then_some(2)
///     }
///
///     fn decoder(&self, _head: &[u8], _read_at: Timestamp) -> impl FnMut(&[u8]) -> Result<Option<u16>, String> {
///         |record| Ok(Some(u16::from_be_bytes(record.try_into().map_err(|_| "it was cut short")?)))
///     }
/// }
///
/// # let path = std::env::temp_dir().join(format!("tejo-pulses-{}", std::process::id()));
/// std::fs::write(&path, b"PULSES\x00\x07\x01\x00")?;
/// let pipeline = Pipeline::new("pulses");
/// let out = pipeline.source("in", read(&path)?.or_format(Pulses)).collect("out");
/// pipeline.run()?;
/// assert_eq!(out.take(), [7, 256]);
/// # std::fs::remove_file(path)?;
/// # Ok::<(), tejo::Error>(())
/// ```
pub trait Format<T>: Send + Sync + 'static {
    /// What `?format=` calls it. Stored positions refer to it.
    const NAME: &str;

    /// If an input that begins with `start` is in this format: how many bytes come before its first
    /// record.
    ///
    /// It is asked again as more arrives, for up to 50 lines or 64 KiB, unless another format is
    /// recognised first.
    fn head(&self, start: &[u8]) -> Option<usize>;

    /// The length of the record that `bytes` begins with, or `None` until more has come. By default
    /// it is a line.
    ///
    /// Given only that record, or that and less of what follows, it must say the same or `None`.
    /// What is left at the end of the input is a record too.
    fn record(&self, bytes: &[u8]) -> Option<usize> {
        memchr::memchr(b'\n', bytes).map(|end| end + 1)
    }

    /// Makes what decodes some records of an input with this head, which were read at `read_at`. A
    /// broker's messages have an empty head. An error makes a dead letter, and `None` is for what
    /// is no record, such as a blank line.
    fn decoder(
        &self,
        head: &[u8],
        read_at: Timestamp,
    ) -> impl FnMut(&[u8]) -> Result<Option<T>, String>;
}

/// For a [`Format`] of text: reads one value as a cell of CSV is read, with the usual spellings of
/// numbers and of null.
///
/// ```
/// assert_eq!(tejo::io::parse_cell("−1 234,5"), Ok(Some(-1234.5)));
/// assert_eq!(tejo::io::parse_cell("n/a"), Ok(None::<f64>));
/// ```
pub fn parse_cell<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    loose::read(Input::Text(text.trim()), Decimal::Unknown)
}

/// The part of a [`Format`] that a source needs.
pub(crate) trait Framing: Send + Sync {
    fn name(&self) -> &'static str;
    fn head(&self, start: &[u8]) -> Option<usize>;
    /// From 1 to all of `bytes`.
    fn record(&self, bytes: &[u8]) -> Option<usize>;
}

pub(crate) type Decode<'a, T> = Box<dyn FnMut(&[u8]) -> Result<Option<T>, String> + 'a>;

pub(crate) trait AnyFormat<T>: Framing {
    fn decoder<'a>(&'a self, head: &'a [u8], read_at: Timestamp) -> Decode<'a, T>;
}

pub(crate) struct Erased<F, T>(pub(crate) F, pub(crate) std::marker::PhantomData<fn() -> T>);

impl<T, F: Format<T>> Framing for Erased<F, T> {
    fn name(&self) -> &'static str {
        F::NAME
    }

    fn head(&self, start: &[u8]) -> Option<usize> {
        self.0.head(start).filter(|length| *length <= start.len())
    }

    fn record(&self, bytes: &[u8]) -> Option<usize> {
        self.0
            .record(bytes)
            .filter(|length| (1..=bytes.len()).contains(length))
    }
}

impl<T, F: Format<T>> AnyFormat<T> for Erased<F, T> {
    fn decoder<'a>(&'a self, head: &'a [u8], read_at: Timestamp) -> Decode<'a, T> {
        Box::new(self.0.decoder(head, read_at))
    }
}

/// The formats that have been added to one reader of records of type `T`.
pub struct TypedFormats<T>(pub(crate) Vec<Arc<dyn AnyFormat<T>>>);

impl<T> Default for TypedFormats<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: 'static> TypedFormats<T> {
    /// Adds a format after the others.
    pub fn add(&mut self, format: impl Format<T>) {
        self.0
            .push(Arc::new(Erased(format, std::marker::PhantomData)));
    }
}
