//! Cuts a stream of bytes into chunks of whole records.

use bytes::{Buf, Bytes};
use serde::{Deserialize, Serialize};
use tejo_core::Outbox;

use super::pool::Pool;

/// Small enough that a chunk and what is decoded from it stay in a core's cache.
const CHUNK_BYTES: usize = 128 << 10;

/// How much of a record that is too long its dead letter shows.
const SHOWN_BYTES: usize = 200;

/// What a source of bytes gives, and what its journal holds.
#[derive(Serialize, Deserialize)]
pub(super) enum Chunk {
    /// Whole lines, or one block.
    Whole(Bytes),
    TooLong {
        start: Bytes,
        limit: usize,
    },
}

#[derive(Clone, Copy)]
pub(super) enum Framing {
    /// With `unfold`, a file of JSON that is not one record on each line is made so.
    Lines {
        limit: usize,
        unfold: bool,
    },
    Blocks {
        size: usize,
    },
}

pub(super) struct Splitter {
    pub(super) framing: Framing,
    pool: Pool,
    /// Read, and not yet given.
    pub(super) pending: Bytes,
    pub(super) progress: Progress,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Progress {
    /// Bytes given or skipped.
    pub(super) offset: u64,
    /// Whether `offset` is inside a line that was too long.
    skipping: bool,
}

impl Splitter {
    pub(super) fn new(framing: Framing) -> Self {
        Self { framing, pool: Pool::default(), pending: Bytes::new(), progress: Progress::default() }
    }

    /// One for another input, which shares its buffers.
    pub(super) fn another(&self) -> Self {
        Self { pool: self.pool.clone(), ..Self::new(self.framing) }
    }

    /// The bytes that are pending, in a buffer with room for more, and how many more to read.
    pub(super) fn buffer(&self) -> (Vec<u8>, usize) {
        // Doubling keeps the copying of a long record in proportion to its length.
        let more = match self.framing {
            Framing::Lines { .. } => self.pending.len().max(4 * CHUNK_BYTES),
            Framing::Blocks { size } => size.saturating_sub(self.pending.len()).max(CHUNK_BYTES),
        };
        let mut buffer = self.pool.take((self.pending.len() + more).next_multiple_of(16 << 10));
        buffer.extend_from_slice(&self.pending);
        (buffer, more)
    }

    /// Takes back the buffer, with what was read into it.
    pub(super) fn refill(&mut self, buffer: Vec<u8>) {
        self.pending = self.pool.lend(buffer);
    }

    /// Whether what is pending ends between two records.
    pub(super) fn is_between_records(&self) -> bool {
        matches!(self.framing, Framing::Blocks { .. }) || self.pending.last().is_none_or(|&last| last == b'\n')
    }

    fn take(&mut self, bytes: usize) -> Bytes {
        self.progress.offset += bytes as u64;
        self.pending.split_to(bytes)
    }

    /// Gives the whole records that are pending, or as many as `limit` allows. At the end, the rest is a record too.
    /// Returns whether it took anything.
    pub(super) fn give(&mut self, out: &mut Outbox<Chunk>, limit: Option<usize>, at_end: bool) -> bool {
        let (before, mut records) = (self.progress.offset, limit.unwrap_or(usize::MAX));
        while records > 0 {
            let next = match self.framing {
                Framing::Lines { limit, .. } => self.lines(limit, records, at_end),
                Framing::Blocks { size } if self.pending.len() >= size || (at_end && !self.pending.is_empty()) => {
                    Some((Chunk::Whole(self.take(size.min(self.pending.len()))), 1))
                }
                Framing::Blocks { .. } => None,
            };
            let Some((chunk, count)) = next else { break };
            let (Chunk::Whole(bytes) | Chunk::TooLong { start: bytes, .. }) = &chunk;
            let bytes = bytes.len();
            out.push_packed(chunk, count as u64, bytes);
            records -= count;
        }
        if at_end && self.progress.offset == 0 && matches!(self.framing, Framing::Blocks { .. }) {
            out.push_packed(Chunk::Whole(Bytes::new()), 1, 0);
        }
        self.progress.offset > before
    }

    fn lines(&mut self, limit: usize, most: usize, at_end: bool) -> Option<(Chunk, usize)> {
        if self.progress.skipping {
            let end = memchr::memchr(b'\n', &self.pending);
            self.progress.skipping = end.is_none();
            self.take(end.map_or(self.pending.len(), |end| end + 1));
        }
        if self.progress.offset == 0 && self.pending.starts_with(b"\xEF\xBB\xBF") {
            self.pending.advance(3);
            self.progress.offset = 3;
        }
        let head = |bytes: usize| &self.pending[..bytes.min(self.pending.len())];
        // No line within the first `limit` bytes can be too long.
        let end =
            memchr::memrchr(b'\n', head(CHUNK_BYTES.min(limit + 1))).or_else(|| memchr::memchr(b'\n', head(limit + 1)));
        let Some(end) = end else {
            if self.pending.len() > limit {
                self.progress.skipping = true;
                let start = self.take(limit);
                return Some((
                    Chunk::TooLong { start: Bytes::copy_from_slice(&start[..SHOWN_BYTES.min(limit)]), limit },
                    1,
                ));
            }
            return (at_end && !self.pending.is_empty()).then(|| (Chunk::Whole(self.take(self.pending.len())), 1));
        };
        let ends = || memchr::memchr_iter(b'\n', &self.pending[..=end]);
        let cut = (most <= end).then(|| ends().nth(most - 1)).flatten();
        let (end, count) = cut.map_or_else(|| (end, ends().count()), |end| (end, most));
        Some((Chunk::Whole(self.take(end + 1)), count))
    }
}
