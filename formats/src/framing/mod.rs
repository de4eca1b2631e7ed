//! Cuts a stream of bytes into chunks of whole records.
//!
//! Framing runs on a source's one thread, so it only finds where records end. A [`Preprocessor`]
//! undoes how the input was saved. A [`Splitter`] then tells the input's [`Layout`] from its first
//! lines, by the source's [`FramingRules`], and cuts [`Chunk`]s that can be decoded on any core.

mod chunk;
mod chunker;
pub(crate) mod csv;
mod layout;
mod preprocess;
mod recognition;
mod resent;
mod resume;
mod rules;
mod splitter;

pub use chunk::{CHUNK_BYTES, Chunk, is_skipped, push_chunk};
pub(crate) use chunk::{ChunkContent, SHOWN_BYTES};
pub use chunker::{Chunker, chunker};
pub use layout::Layout;
pub use preprocess::{PIECE_BYTES, Preprocessor};
pub(crate) use rules::MAX_RECORD_SIZE;
pub use rules::{FormatChoice, FramingRules};
pub use splitter::{Progress, Splitter};
