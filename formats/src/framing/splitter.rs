//! Cuts a stream of bytes into chunks of whole records.

use std::sync::Arc;

use bytes::Bytes;
use memchr::{memchr, memchr_iter, memrchr};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tejo_core::{Outbox, Result};

use crate::{
    buffer_pool::Pool,
    framing::csv::rows::row_length,
    framing::rules::{FramingRules, Layout, MAX_RECORD_SIZE},
    message::Message,
    registry::BuiltinFormat,
};

/// Small enough that a chunk and what is decoded from it stay in a core's cache.
pub const CHUNK_BYTES: usize = 128 << 10;

/// How much of a record that is refused unread its dead letter shows.
const SHOWN_BYTES: usize = 200;

const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

const PREVIEW_BYTES: usize = 2000;

/// Some whole records that are not yet decoded. A connector's source gives these, so that decoding
/// can be spread over all cores.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub struct Chunk(pub(crate) ChunkContent);

/// Journals hold chunks in this form, and checkpoints know it by the name `Chunk`.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Self", rename = "Chunk")]
pub(crate) enum ChunkContent {
    Records(Arc<Layout>, Bytes),
    Messages(Vec<Message<Bytes>>),
    /// Lines that are no records, such as a header.
    Skipped,
    Refused {
        start: Bytes,
        why: String,
    },
}

/// The beginning of some bytes as text, for someone who taps a channel.
pub(crate) fn preview(bytes: &[u8]) -> String {
    let more = if bytes.len() > PREVIEW_BYTES {
        "…"
    } else {
        ""
    };
    format!(
        "{}{more}",
        String::from_utf8_lossy(&bytes[..bytes.len().min(PREVIEW_BYTES)]).trim_end()
    )
}

impl Serialize for ChunkContent {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            _ if !serializer.is_human_readable() => Self::serialize(self, serializer),
            Self::Records(_, bytes) | Self::Refused { start: bytes, .. } => {
                serializer.serialize_str(&preview(bytes))
            }
            Self::Messages(messages) => serializer.collect_seq(
                messages
                    .iter()
                    .take(3)
                    .map(|message| preview(&message.value)),
            ),
            Self::Skipped => serializer.serialize_str("(a header)"),
        }
    }
}

/// As JSON it is a dead letter's record that is sent in again: a line of JSON, as text or as its
/// value.
impl<'de> Deserialize<'de> for ChunkContent {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            return Self::deserialize(deserializer);
        }
        let line = match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::String(text) => text.replace(['\r', '\n'], " "),
            value => value.to_string(),
        };
        Ok(Self::Records(Layout::Json.into(), line.into()))
    }
}

impl Chunk {
    /// How many messages a source should take from its server in one read.
    pub fn messages_wanted(out: &Outbox<Self>) -> usize {
        out.rate_limit().unwrap_or(usize::MAX).min(2048)
    }

    /// Puts messages into a source's outbox. Each holds one record.
    pub fn push_messages(messages: Vec<Message<Bytes>>, out: &mut Outbox<Self>) {
        let mut rest = messages.into_iter();
        while rest.len() > 0 {
            let mut count = 0;
            let mut bytes = 0;
            while count < rest.len() && bytes < CHUNK_BYTES {
                bytes += rest.as_slice()[count].value.len();
                count += 1;
            }
            let chunk = Self(ChunkContent::Messages(rest.by_ref().take(count).collect()));
            push_chunk(out, chunk, count);
        }
    }

    /// Makes a dead letter of input that the source cannot give as a message. The letter shows the
    /// start of `bytes`.
    pub fn push_refused(bytes: &[u8], reason: &str, out: &mut Outbox<Self>) {
        push_chunk(out, Self::refused(bytes, reason.to_owned()), 1);
    }

    fn refused(bytes: &[u8], why: String) -> Self {
        let start = Bytes::copy_from_slice(&bytes[..bytes.len().min(SHOWN_BYTES)]);
        Self(ChunkContent::Refused { start, why })
    }

    fn records(layout: Arc<Layout>, bytes: Bytes) -> Self {
        Self(ChunkContent::Records(layout, bytes))
    }
}

/// Puts a chunk into a source's outbox. `count` is how many lines or messages it stands for.
pub fn push_chunk(out: &mut Outbox<Chunk>, chunk: Chunk, count: usize) {
    let bytes = match &chunk.0 {
        ChunkContent::Records(_, bytes) | ChunkContent::Refused { start: bytes, .. } => bytes.len(),
        ChunkContent::Messages(messages) => {
            messages.iter().map(|message| message.value.len()).sum()
        }
        ChunkContent::Skipped => 0,
    };
    tejo_core::engine::push_packed(out, chunk, count as u64, bytes);
}

/// Whether the chunk stands for lines that are no records, such as a header.
pub fn is_skipped(chunk: &Chunk) -> bool {
    matches!(chunk.0, ChunkContent::Skipped)
}

pub(crate) fn too_long(limit: usize) -> String {
    let remedy = if limit < MAX_RECORD_SIZE {
        "raise that with `?max_record_size=`"
    } else {
        "split it"
    };
    format!("it is longer than the limit of {limit} bytes; {remedy}")
}

/// How many lines these are, the last of which may be unfinished.
pub(crate) fn count_lines(bytes: &[u8]) -> usize {
    memchr_iter(b'\n', bytes).count() + usize::from(bytes.last().is_some_and(|last| *last != b'\n'))
}

pub struct Splitter {
    pub rules: Arc<FramingRules>,
    named: Option<BuiltinFormat>,
    pool: Pool,
    /// Read, and not yet given.
    pub pending: Bytes,
    pub progress: Progress,
    /// Whether what is pending begins in the middle of a line, whose start was given as a record
    /// when the input ended there.
    is_after_open_line: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Progress {
    /// Bytes given or skipped.
    pub offset: u64,
    /// Lines given or skipped, or in a binary format, records.
    pub lines: u64,
    /// Whether `offset` is inside a line that was too long.
    skipping: bool,
    pub layout: Option<Arc<Layout>>,
}

impl Progress {
    /// Whether anything but a byte order mark has been given.
    fn is_past_start(&self) -> bool {
        self.lines > 0 || self.offset > BYTE_ORDER_MARK.len() as u64
    }

    /// Whether the layout must be told again from the input's start, before more can be cut.
    pub fn has_forgotten_layout(&self) -> bool {
        self.layout.is_none() && self.is_past_start()
    }
}

impl Splitter {
    pub fn new(rules: Arc<FramingRules>) -> Self {
        Self {
            rules,
            named: None,
            pool: Pool::default(),
            pending: Bytes::new(),
            progress: Progress::default(),
            is_after_open_line: false,
        }
    }

    /// One for another input, which shares its buffers. `named` is the format that the input's name
    /// suggests.
    pub fn another(&self, named: Option<BuiltinFormat>) -> Self {
        let rules = self
            .rules
            .for_named_input(named)
            .map_or_else(|| self.rules.clone(), Arc::new);
        Self {
            named,
            pool: self.pool.clone(),
            ..Self::new(rules)
        }
    }

    /// One for the same input, from its start.
    pub fn at_start(&self) -> Self {
        self.another(self.named)
    }

    /// The input was opened again, and this is the last byte that had been given of it.
    pub fn go_on_after(&mut self, last_given: u8) {
        let has_lines = matches!(
            self.progress.layout.as_deref(),
            Some(Layout::Json | Layout::Text | Layout::Table(_))
        );
        self.is_after_open_line = has_lines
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
        let end = memchr(b'\n', &self.pending).map(|end| end + 1);
        let is_too_long = end.is_none() && self.pending.len() > self.rules.limit;
        let rest = self.take(end.or((at_end || is_too_long).then_some(self.pending.len()))?);
        self.is_after_open_line = false;
        self.progress.skipping = is_too_long;
        let why = "it was added to a last line that had no line end, and whose start has been read as \
             a record already";
        let start = Bytes::copy_from_slice(&rest[..rest.len().min(CHUNK_BYTES)]);
        (!rest.trim_ascii().is_empty()).then(|| {
            Chunk(ChunkContent::Refused {
                start,
                why: why.to_owned(),
            })
        })
    }

    /// The bytes that are pending, in a buffer with room for more, and how many more to read.
    pub fn buffer(&self) -> (Vec<u8>, usize) {
        let more = match self.progress.layout.as_deref() {
            Some(Layout::Blocks(size)) => size.saturating_sub(self.pending.len()).max(CHUNK_BYTES),
            // Doubling keeps the copying of a long record in proportion to its length.
            _ => self.pending.len().max(4 * CHUNK_BYTES),
        };
        let mut buffer = self
            .pool
            .take((self.pending.len() + more).next_multiple_of(16 << 10));
        buffer.extend_from_slice(&self.pending);
        (buffer, more)
    }

    /// Takes back the buffer, with what was read into it.
    pub fn refill(&mut self, buffer: Vec<u8>) {
        self.pending = self.pool.lend(buffer);
    }

    /// Whether what is pending ends in the middle of a line.
    pub fn is_within_line(&self) -> bool {
        !self.rules.is_blocks() && self.pending.last().is_some_and(|&last| last != b'\n')
    }

    fn take(&mut self, bytes: usize) -> Bytes {
        self.progress.offset += bytes as u64;
        self.pending.split_to(bytes)
    }

    /// Cuts off the whole records that are pending, or as many as `limit` allows, with how many
    /// lines each chunk stands for. At the end, the rest is a record too.
    pub fn cut(&mut self, limit: Option<usize>, at_end: bool) -> Result<Vec<(Chunk, usize)>> {
        let mut chunks = Vec::new();
        let mut wanted = limit.unwrap_or(usize::MAX);
        if self.progress.layout.is_none() {
            let is_marked = self.progress.offset == 0
                && !self.rules.is_blocks()
                && self.pending.starts_with(BYTE_ORDER_MARK);
            self.take(if is_marked { BYTE_ORDER_MARK.len() } else { 0 });
            if let Some((layout, head)) = self.rules.recognise(&self.pending, at_end, self.named)? {
                self.progress.layout = Some(layout.into());
                let lines = memchr_iter(b'\n', &self.take(head)).count();
                chunks.extend((lines > 0).then_some((Chunk(ChunkContent::Skipped), lines)));
            }
        }
        let Some(layout) = self
            .progress
            .layout
            .clone()
            .filter(|_| !self.is_after_open_line)
        else {
            return Ok(chunks);
        };
        while wanted > 0
            && let Some((chunk, count)) = self.next(&layout, wanted, at_end)?
        {
            wanted = wanted.saturating_sub(count);
            chunks.push((chunk, count));
        }
        if at_end && self.progress.offset == 0 && self.progress.lines == 0 && self.rules.is_blocks()
        {
            chunks.push((Chunk::records(layout, Bytes::new()), 1));
        }
        self.progress.lines += chunks.iter().map(|(_, count)| *count as u64).sum::<u64>();
        Ok(chunks)
    }

    /// Gives what [`cut`](Self::cut) finds, and returns whether that was anything.
    pub fn give(
        &mut self,
        out: &mut Outbox<Chunk>,
        limit: Option<usize>,
        at_end: bool,
    ) -> Result<bool> {
        let chunks = self.cut(limit, at_end)?;
        let any = !chunks.is_empty();
        for (chunk, count) in chunks {
            push_chunk(out, chunk, count);
        }
        Ok(any)
    }

    /// The input has broken off, so what is pending after the last whole record becomes a dead
    /// letter.
    pub fn abandon(&mut self, out: &mut Outbox<Chunk>, why: String) {
        // A failure here is the same one again.
        let _ = self.give(out, None, false);
        if !self.pending.is_empty() {
            Chunk::push_refused(&self.take(self.pending.len()), &why, out);
        }
    }

    fn next(
        &mut self,
        layout: &Arc<Layout>,
        most: usize,
        at_end: bool,
    ) -> Result<Option<(Chunk, usize)>> {
        if self.progress.skipping {
            let end = memchr(b'\n', &self.pending);
            self.progress.skipping = end.is_none();
            self.take(end.map_or(self.pending.len(), |end| end + 1));
        }
        let pending = &self.pending[..];
        let limit = self.rules.limit;
        // No record that ends within this can be too long.
        let within = &pending[..pending.len().min(limit + 1)];
        let is_cut = within.len() < pending.len();
        let (length, count) = match &**layout {
            Layout::Blocks(size) if pending.len() >= *size => (*size, 1),
            Layout::Blocks(_) if !at_end => return Ok(None),
            Layout::Blocks(_) => (pending.len(), 1),
            Layout::Json | Layout::Text => whole_lines(within, most),
            Layout::Table(header) => {
                // A quote that is still open at the limit is a stray one.
                let ended = &within[..memrchr(b'\n', within).map_or(0, |end| end + 1)];
                let overdue = |rest: &[u8]| {
                    (is_cut && rest.len() == within.len())
                        .then(|| row_length(ended, header.delimiter, true))
                };
                let row = |rest: &[u8]| {
                    row_length(rest, header.delimiter, at_end && !is_cut).or_else(|| overdue(rest)?)
                };
                let (length, _) = whole_records(within, most, row);
                (length, count_lines(&within[..length]))
            }
            Layout::Custom { name, .. } => {
                let format = self.rules.custom(name)?;
                let found = whole_records(within, most, |rest| format.record(rest).ok()?);
                if found == (0, 0)
                    && !within.is_empty()
                    && let Err(panic) = format.record(within)
                {
                    let line = memchr(b'\n', within).map(|end| end + 1);
                    if let Some(length) = line.or((at_end && !is_cut).then_some(within.len())) {
                        return Ok(Some((
                            Chunk::refused(&self.take(length), panic.to_string()),
                            1,
                        )));
                    }
                }
                found
            }
        };
        Ok(match length {
            0 if pending.len() > limit => {
                self.progress.skipping = true;
                Some((Chunk::refused(&self.take(limit), too_long(limit)), 1))
            }
            0 if at_end && !pending.is_empty() => {
                Some((Chunk::records(layout.clone(), self.take(pending.len())), 1))
            }
            0 => None,
            _ => Some((Chunk::records(layout.clone(), self.take(length)), count)),
        })
    }
}

/// The length of a chunk of at most `most` lines, and how many it has.
fn whole_lines(bytes: &[u8], most: usize) -> (usize, usize) {
    // A little more is taken along, so that it does not cost a turn of its own.
    let span = if bytes.len() < CHUNK_BYTES + CHUNK_BYTES / 8 {
        bytes.len()
    } else {
        CHUNK_BYTES
    };
    let last = memrchr(b'\n', &bytes[..span]).or_else(|| memchr(b'\n', bytes));
    let Some(last) = last else { return (0, 0) };
    let ends = || memchr_iter(b'\n', &bytes[..=last]);
    // Counting takes a fraction of the time that going from line to line does.
    let count = ends().count();
    let cut = (most < count).then(|| ends().nth(most - 1)).flatten();
    cut.map_or((last + 1, count), |end| (end + 1, most))
}

/// As [`whole_lines`], for records whose lengths `record` tells.
fn whole_records(
    bytes: &[u8],
    most: usize,
    record: impl Fn(&[u8]) -> Option<usize>,
) -> (usize, usize) {
    let mut length = 0;
    let mut count = 0;
    while count < most
        && length < CHUNK_BYTES.min(bytes.len())
        && let Some(next) = record(&bytes[length..])
    {
        length += next;
        count += 1;
    }
    (length, count)
}
