//! Bytes into records, and records into bytes.
//!
//! Depend on the `tejo` crate, which re-exports what is meant for users. The rest is for the
//! connectors.

mod cells;
mod chunker;
mod custom;
mod decode;
mod document;
mod encode;
mod header;
mod json;
mod json_line;
mod layout;
mod loose;
mod message;
mod mistake;
mod number;
mod options;
mod pool;
mod registry;
mod rows;
mod shape;
mod shared;
mod splitter;
mod table;
mod text;
mod unwrap;

pub use chunker::{Chunker, chunker};
pub use custom::{Decoder, Encoder, Format, Framer, TypedFormats};
pub use decode::{Decoding, InputKind, decode, unpack_blocks};
pub use document::{Document, Part, Piece, Value, cast, heap_size, parse_document};
pub use encode::{Block, Encoding, OutgoingMessage, Packaging, encode, gzip, pass_bytes};
pub use json::{Verbatim, takes_verbatim, write_json, write_verbatim};
pub use layout::{FormatChoice, FramingRules, Layout};
pub use loose::parse_cell;
pub use message::{Bare, Enveloped, Message, Wrapping};
pub use mistake::ToleratedMistake;
pub use options::{CsvOutputOptions, DecodeOptions, EncodeOptions, TimeOptions, TimeZoneName};
pub use registry::{BuiltinFormat, register_format, register_input_format};
pub use shape::Shape;
pub use shared::Shared;
pub use splitter::{CHUNK_BYTES, Chunk, Progress, Splitter, is_skipped, push_chunk};
pub use unwrap::{PIECE_BYTES, Preprocessor};
