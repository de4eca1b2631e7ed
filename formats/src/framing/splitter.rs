//! Cuts one input into chunks of whole records, and keeps its position.
//!
//! # Invariants
//!
//! - Every byte of the input is either counted in [`Progress::offset`] or still pending, so reading
//!   can resume at the offset.
//! - A chunk ends where a record ends. Only at the end of the input is an unfinished record given.
//! - A record that is longer than the limit becomes one dead letter, and the rest of its line is
//!   dropped. So what is pending cannot grow without bound.

use std::sync::Arc;

use bytes::Bytes;
use memchr::{memchr, memchr_iter, memrchr};
use serde::{Deserialize, Serialize};
use tejo_core::{Outbox, Result};

use super::{
    CHUNK_BYTES, Chunk, ChunkContent, FramingRules, Layout, SHOWN_BYTES, csv::rows::row_length,
    push_chunk, recognition::InputStart,
};
use crate::{
    buffer_pool::BufferPool,
    registry::NamedFormat,
    text::{UTF8_BOM, complete_lines, count_lines, line_length, prefix},
};

/// The capacity of a buffer is a multiple of this, so that a pooled one seldom has to grow.
const BUFFER_STEP: usize = 16 << 10;

/// Cuts one input into chunks. A source fills it with [`buffer`](Self::buffer) and
/// [`refill`](Self::refill), and empties it with [`emit`](Self::emit).
pub struct Splitter {
    /// The rules for this input.
    pub rules: Arc<FramingRules>,
    /// The format that the input's name suggests.
    suggested: Option<NamedFormat>,
    pool: BufferPool,
    /// The bytes that have been read, and not yet given.
    pub pending: Bytes,
    /// The position of the first pending byte.
    pub progress: Progress,
    /// Whether what is pending begins in the middle of a line, whose start was given as a record
    /// when the input ended there.
    is_after_open_line: bool,
}

/// How far an input has been cut. It is stored in checkpoints.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Progress {
    /// The number of bytes that were given or skipped, counted after preprocessing.
    pub offset: u64,
    /// The number of lines that were given or skipped, or in a custom format, of records.
    pub lines: u64,
    /// Whether `offset` is inside a line that was too long.
    skipping: bool,
    /// The input's layout, once it has been recognised.
    pub layout: Option<Arc<Layout>>,
}

impl Progress {
    /// Whether anything but a byte order mark has been given.
    pub(super) fn is_past_start(&self) -> bool {
        self.lines > 0 || self.offset > UTF8_BOM.len() as u64
    }
}

/// The whole records at the start of some bytes.
#[derive(Default)]
struct Extent {
    length: usize,
    /// The number of lines or records that count towards the position.
    count: usize,
}

/// What the pending bytes begin with.
enum Boundary {
    Records(Extent),
    /// Part of a block, which no limit applies to.
    PartialBlock,
}

impl Splitter {
    pub(crate) fn new(rules: Arc<FramingRules>) -> Self {
        Self {
            rules,
            suggested: None,
            pool: BufferPool::default(),
            pending: Bytes::new(),
            progress: Progress::default(),
            is_after_open_line: false,
        }
    }

    /// A splitter for another input, which shares this one's buffers. `suggested` is the format
    /// that the input's name suggests.
    pub fn for_input(&self, suggested: Option<NamedFormat>) -> Self {
        Self {
            suggested,
            pool: self.pool.clone(),
            ..Self::new(self.rules.for_input(suggested))
        }
    }

    /// A splitter for the same input, from its start.
    pub fn at_start(&self) -> Self {
        self.for_input(self.suggested)
    }

    /// Notes that the input was opened again, and the last byte that had been given of it.
    pub fn resume_after(&mut self, last_given: u8) {
        let layout = self.progress.layout.as_deref();
        self.is_after_open_line = layout.is_some_and(Layout::has_lines)
            && last_given != b'\n'
            && self.progress.is_past_start()
            && !self.progress.skipping;
    }

    /// Cuts off what a line has gained since it was given without a line end. Unless that is blank
    /// it is refused, because half a line may pass for a record, as `34` does after `12`.
    pub fn cut_rest_of_line(&mut self, at_end: bool) -> Option<Chunk> {
        if !self.is_after_open_line {
            return None;
        }
        let line = line_length(&self.pending);
        let is_too_long = line.is_none() && self.pending.len() > self.rules.max_record_size;
        if line.is_none() && !at_end && !is_too_long {
            return None;
        }

        let rest = self.take(line.unwrap_or(self.pending.len()));
        self.is_after_open_line = false;
        self.progress.skipping = is_too_long;
        if rest.trim_ascii().is_empty() {
            return None;
        }
        let reason = "this text was added to a last line that had no line end, and whose start \
                      has been read as a record already";
        Some(Chunk::refused(
            prefix(&rest, CHUNK_BYTES),
            reason.to_owned(),
        ))
    }

    /// The bytes that are pending, in a buffer with room for more, and how many more to read.
    pub fn buffer(&self) -> (Vec<u8>, usize) {
        let pending = self.pending.len();
        let wanted = match self.progress.layout.as_deref() {
            Some(Layout::Blocks(size)) => size.saturating_sub(pending).max(CHUNK_BYTES),
            // Doubling keeps the copying of a long record in proportion to its length.
            _ => pending.max(4 * CHUNK_BYTES),
        };
        let capacity = (pending + wanted).next_multiple_of(BUFFER_STEP);
        let mut buffer = self.pool.take(capacity);
        buffer.extend_from_slice(&self.pending);
        (buffer, wanted)
    }

    /// Takes back the buffer, with what was read into it.
    pub fn refill(&mut self, buffer: Vec<u8>) {
        self.pending = self.pool.freeze(buffer);
    }

    /// Whether what is pending ends in the middle of a line.
    pub fn is_within_line(&self) -> bool {
        !self.rules.is_blocks() && self.pending.last().is_some_and(|&last| last != b'\n')
    }

    /// Cuts off the whole records that are pending, or as many as `limit` allows, with how many
    /// lines each chunk stands for. At the end, the rest is a record too.
    pub fn cut(&mut self, limit: Option<usize>, at_end: bool) -> Result<Vec<(Chunk, usize)>> {
        let mut chunks = Vec::new();
        self.cut_into(&mut chunks, limit, at_end)?;
        Ok(chunks)
    }

    /// As [`cut`](Self::cut). After an error, `chunks` has the records that came before it.
    fn cut_into(
        &mut self,
        chunks: &mut Vec<(Chunk, usize)>,
        limit: Option<usize>,
        at_end: bool,
    ) -> Result {
        if self.progress.layout.is_none() {
            let head_lines = self.cut_head(at_end)?;
            if head_lines > 0 {
                chunks.push((Chunk(ChunkContent::Skipped), head_lines));
                self.progress.lines += head_lines as u64;
            }
        }
        let layout = match &self.progress.layout {
            Some(layout) if !self.is_after_open_line => layout.clone(),
            _ => return Ok(()),
        };

        let mut wanted = limit.unwrap_or(usize::MAX);
        while wanted > 0
            && let Some((chunk, count)) = self.next_chunk(&layout, wanted, at_end)?
        {
            wanted = wanted.saturating_sub(count);
            chunks.push((chunk, count));
            self.progress.lines += count as u64;
        }

        // An empty input is one empty block.
        let is_empty_input = at_end && self.progress.offset == 0 && self.progress.lines == 0;
        if is_empty_input && self.rules.is_blocks() {
            chunks.push((Chunk::records(layout, Bytes::new()), 1));
            self.progress.lines += 1;
        }
        Ok(())
    }

    /// Gives what [`cut`](Self::cut) finds, and returns whether that was anything. The records
    /// before an error are given too, since a source may outlive the failure of one connection.
    pub fn emit(
        &mut self,
        out: &mut Outbox<Chunk>,
        limit: Option<usize>,
        at_end: bool,
    ) -> Result<bool> {
        let mut chunks = Vec::new();
        let outcome = self.cut_into(&mut chunks, limit, at_end);
        let has_chunks = !chunks.is_empty();
        for (chunk, count) in chunks {
            push_chunk(out, chunk, count);
        }
        outcome.map(|()| has_chunks)
    }

    /// Gives the whole records of an input that has broken off, and makes a dead letter of what is
    /// pending after them.
    pub fn abandon(&mut self, out: &mut Outbox<Chunk>, reason: String) {
        // If cutting fails, that is the failure which `reason` already reports.
        let _ = self.emit(out, None, false);
        if !self.pending.is_empty() {
            let rest = self.take(self.pending.len());
            Chunk::push_refused(&rest, &reason, out);
        }
    }

    /// Removes bytes from the start of what is pending, and moves the offset past them.
    fn take(&mut self, length: usize) -> Bytes {
        self.progress.offset += length as u64;
        self.pending.split_to(length)
    }

    /// Tries to recognise the layout. Drops what comes before the first record, and returns its
    /// number of lines.
    fn cut_head(&mut self, at_end: bool) -> Result<usize> {
        let is_text_start = self.progress.offset == 0 && !self.rules.is_blocks();
        if is_text_start && self.pending.starts_with(UTF8_BOM) {
            self.take(UTF8_BOM.len());
        }

        let start = InputStart::new(&self.rules, &self.pending, at_end);
        let Some(recognised) = start.recognise(self.suggested)? else {
            return Ok(0);
        };
        self.progress.layout = Some(Arc::new(recognised.layout));
        let head = self.take(recognised.head_length);
        Ok(memchr_iter(b'\n', &head).count())
    }

    /// Cuts a chunk of at most `most` records, and says how many lines it stands for.
    fn next_chunk(
        &mut self,
        layout: &Arc<Layout>,
        most: usize,
        at_end: bool,
    ) -> Result<Option<(Chunk, usize)>> {
        if self.progress.skipping {
            let line = line_length(&self.pending);
            self.progress.skipping = line.is_none();
            self.take(line.unwrap_or(self.pending.len()));
        }

        let extent = match self.find_boundary(layout, most, at_end)? {
            Boundary::Records(extent) => extent,
            Boundary::PartialBlock => return Ok(None),
        };

        if extent.length > 0 {
            let chunk = Chunk::records(layout.clone(), self.take(extent.length));
            Ok(Some((chunk, extent.count)))
        } else if self.pending.len() > self.rules.max_record_size {
            self.progress.skipping = true;
            let chunk = self.refuse(self.rules.max_record_size, self.rules.too_long_reason());
            Ok(Some((chunk, 1)))
        } else if at_end && !self.pending.is_empty() {
            let chunk = Chunk::records(layout.clone(), self.take(self.pending.len()));
            Ok(Some((chunk, 1)))
        } else {
            Ok(None)
        }
    }

    /// Cuts off bytes that are to be a dead letter.
    fn refuse(&mut self, length: usize, reason: String) -> Chunk {
        let refused = self.take(length);
        Chunk::refused(prefix(&refused, SHOWN_BYTES), reason)
    }

    fn find_boundary(&self, layout: &Layout, most: usize, at_end: bool) -> Result<Boundary> {
        // No record that ends within the window can be too long.
        let window = prefix(&self.pending, self.rules.max_record_size + 1);
        let is_truncated = window.len() < self.pending.len();
        let ends_input = at_end && !is_truncated;

        let extent = match layout {
            Layout::Blocks(size) if self.pending.len() < *size && !at_end => {
                return Ok(Boundary::PartialBlock);
            }
            Layout::Blocks(size) => Extent {
                length: self.pending.len().min(*size),
                count: 1,
            },
            Layout::Json | Layout::Text => whole_lines(window, most),
            Layout::Csv(header) => {
                whole_rows(window, most, header.delimiter, ends_input, is_truncated)
            }
            Layout::Custom { name, .. } => {
                let framer = self.rules.framer(name)?;
                let extent = whole_records(window, most, |rest| framer.record(rest).ok()?);
                // The records before a failure are a chunk of their own. The next call finds none.
                if extent.length == 0 && !window.is_empty() {
                    let offset = self.progress.offset;
                    let asked_again = framer.record(window);
                    asked_again.map_err(|cause| cause.at(format_args!("at byte {offset}")))?;
                }
                extent
            }
        };
        Ok(Boundary::Records(extent))
    }
}

/// A chunk of at most `most` lines.
fn whole_lines(bytes: &[u8], most: usize) -> Extent {
    // A little more is taken along, so that it does not cost a chunk of its own.
    let searched = if bytes.len() < CHUNK_BYTES + CHUNK_BYTES / 8 {
        bytes
    } else {
        &bytes[..CHUNK_BYTES]
    };
    let Some(last_end) = memrchr(b'\n', searched).or_else(|| memchr(b'\n', bytes)) else {
        return Extent::default();
    };

    let line_ends = || memchr_iter(b'\n', &bytes[..=last_end]);
    // Counting takes a fraction of the time that going from line to line does.
    let count = line_ends().count();
    if most < count
        && let Some(end) = line_ends().nth(most - 1)
    {
        return Extent {
            length: end + 1,
            count: most,
        };
    }
    Extent {
        length: last_end + 1,
        count,
    }
}

/// A chunk of at most `most` rows of CSV. `is_truncated` says that the limit for a record has cut
/// `window` short.
fn whole_rows(
    window: &[u8],
    most: usize,
    delimiter: u8,
    ends_input: bool,
    is_truncated: bool,
) -> Extent {
    let rows = whole_records(window, most, |rest| {
        let length = row_length(rest, delimiter, ends_input);
        let is_first_row = rest.len() == window.len();
        if length.is_none() && is_first_row && is_truncated {
            // A quote that is still open at the limit is a stray one.
            return row_length(complete_lines(window), delimiter, true);
        }
        length
    });
    Extent {
        length: rows.length,
        count: count_lines(&window[..rows.length]),
    }
}

/// A chunk of at most `most` records, whose lengths `record_length` tells.
fn whole_records(
    bytes: &[u8],
    most: usize,
    record_length: impl Fn(&[u8]) -> Option<usize>,
) -> Extent {
    let mut extent = Extent::default();
    while extent.count < most
        && extent.length < CHUNK_BYTES.min(bytes.len())
        && let Some(length) = record_length(&bytes[extent.length..])
    {
        extent.length += length;
        extent.count += 1;
    }
    extent
}
