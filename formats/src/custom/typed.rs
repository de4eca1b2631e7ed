//! A format that makes records of one type, and is added to one reader.

use std::sync::Arc;

use tejo_core::Timestamp;

use super::erased::{AnyTypedFormat, TypedAdapter};
use crate::text::line_length;

/// A format that `Reader::or_format` adds to JSON, CSV and text. It then works on every endpoint,
/// with recovery, and is decoded on all cores.
///
/// It makes records of type `T` directly, and serves only the readers that it is added to. For a
/// format that all endpoints of a program can read and write, see
/// [`register_format`](crate::register_format).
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
///     fn decoder(
///         &self,
///         _head: &[u8],
///         _read_at: Timestamp,
///     ) -> impl FnMut(&[u8]) -> Result<Option<u16>, String> {
///         |record| {
///             let bytes = record.try_into().map_err(|_| "the number was cut short")?;
///             Ok(Some(u16::from_be_bytes(bytes)))
///         }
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
    /// The name that `?format=` takes. Stored positions refer to it.
    const NAME: &str;

    /// The number of bytes before the first record, if an input that begins with `start` is in this
    /// format.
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
        line_length(bytes)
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

/// The formats that have been added to one reader of records of type `T`.
pub struct TypedFormats<T>(pub(crate) Vec<Arc<dyn AnyTypedFormat<T>>>);

impl<T> Default for TypedFormats<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: 'static> TypedFormats<T> {
    /// Adds a format after the others.
    pub fn add(&mut self, format: impl Format<T>) {
        self.0.push(Arc::new(TypedAdapter::new(format)));
    }
}
