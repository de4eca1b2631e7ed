//! Chooses the encoder of a sink's format.
//!
//! The choice is an enum and no trait object, so that the code for a record's type is inlined into
//! the loop over a batch.

use serde::Serialize;

use super::{
    csv::{CsvDialect, CsvEncoder},
    json,
    registered::RegisteredEncoder,
    text::TextEncoder,
};
use crate::registry::RegisteredOutput;

/// A format with its options, from which each instance of an operator makes its encoder.
#[derive(Clone)]
pub(super) enum OutputFormat {
    Json,
    Text,
    Csv(CsvDialect),
    Registered(&'static RegisteredOutput),
}

pub(super) enum RecordEncoder {
    Json,
    Text(TextEncoder),
    Csv(CsvEncoder),
    Registered(RegisteredEncoder),
}

impl RecordEncoder {
    /// `is_for_messages` says that each record goes into a message of its own.
    pub(super) fn new(format: &OutputFormat, is_for_messages: bool) -> Self {
        match format {
            OutputFormat::Json => Self::Json,
            OutputFormat::Text => Self::Text(TextEncoder::new(is_for_messages)),
            OutputFormat::Csv(dialect) => Self::Csv(CsvEncoder::new(dialect.clone())),
            OutputFormat::Registered(output) => Self::Registered(RegisteredEncoder::new(output)),
        }
    }

    /// Appends one record, without its terminator. After an error, `out` may hold a part of it.
    #[inline]
    pub(super) fn encode(
        &mut self,
        value: &impl Serialize,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        match self {
            Self::Json => json::encode(value, out),
            Self::Text(encoder) => encoder.encode(value, out),
            Self::Csv(encoder) => encoder.encode(value, out),
            Self::Registered(encoder) => encoder.encode(value, out),
        }
    }

    /// Appends what follows each record in a stream of bytes.
    #[inline]
    pub(super) fn terminate(&self, out: &mut Vec<u8>) {
        match self {
            Self::Registered(encoder) => out.extend_from_slice(encoder.terminator()),
            _ => out.push(b'\n'),
        }
    }

    /// What each file or connection must begin with, if anything.
    pub(super) fn header(&self) -> Option<Vec<u8>> {
        match self {
            Self::Json | Self::Text(_) => None,
            Self::Csv(encoder) => encoder.header(),
            Self::Registered(encoder) => encoder.header(),
        }
    }
}
