//! Bytes into records, and records into bytes.
//!
//! Depend on the `tejo` crate, which re-exports what is meant for users. The rest is for the
//! connectors.

mod buffer_pool;
mod custom;
mod decoding;
mod document;
mod encoding;
mod framing;
mod json;
mod message;
mod mistake;
mod options;
mod registry;
mod shape;
mod shared;
mod text;

pub use custom::{Decoder, Encoder, Format, Framer, TypedFormats};
pub use decoding::lenient::parse_cell;
pub use decoding::operator::{Decoding, InputKind, decode, unpack_blocks};
pub use document::{Document, Part, Piece, Value, cast, heap_size, parse_document};
pub use encoding::operator::{
    Block, Encoding, OutgoingMessage, Packaging, encode, gzip, pass_bytes,
};
pub use framing::chunker::{Chunker, chunker};
pub use framing::preprocess::{PIECE_BYTES, Preprocessor};
pub use framing::rules::{FormatChoice, FramingRules, Layout};
pub use framing::splitter::{CHUNK_BYTES, Chunk, Progress, Splitter, is_skipped, push_chunk};
pub use json::{Verbatim, takes_verbatim, write_json, write_verbatim};
pub use message::{Bare, Enveloped, Message, Wrapping};
pub use mistake::ToleratedMistake;
pub use options::{CsvOutputOptions, DecodeOptions, EncodeOptions, TimeOptions, TimeZoneName};
pub use registry::{BuiltinFormat, register_format, register_input_format};
pub use shape::Shape;
pub use shared::Shared;
