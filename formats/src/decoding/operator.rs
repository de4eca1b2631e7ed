//! The step after a source of bytes, which turns chunks into records on all cores.

use std::{marker::PhantomData, ops::Range, sync::Arc};

use async_trait::async_trait;
use bytes::Bytes;
use tejo_core::{
    Data, Result, Stream, Timestamp,
    engine::{
        AnyBatch, Batch, Context, InputValidator, Operator, OperatorSpec, Output, Restored,
        Snapshot, Stamp, StreamExt, TimeParseOptions, catch_panic,
    },
};

use crate::{
    custom::{
        TypedFormats,
        erased::{AnyFramer, AnyTypedFormat, DecodeRecord},
    },
    decoding::csv::Table,
    decoding::json,
    decoding::lenient,
    decoding::lenient::Input,
    document::of_cells,
    framing::csv::rows::row_length,
    framing::rules::{FormatChoice, FramingRules, Layout, MAX_RECORD_SIZE},
    framing::splitter::{Chunk, ChunkContent, Splitter, count_lines, too_long},
    message::{Message, Wrapping},
    mistake::ToleratedMistake,
    options::{DecimalMark, DecodeOptions, TimeOptions},
    shape::Shape,
    text::number::Decimal,
    text::text,
};

/// How a source's input arrives.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum InputKind {
    /// Files or a pipe, which come from the user who runs the pipeline.
    Files,
    /// Streams of bytes from any number of senders.
    Streams,
    /// Messages that each hold one record.
    Messages,
}

/// How one source's records are decoded.
pub struct Decoding<T> {
    rules: Arc<FramingRules>,
    formats: Vec<Arc<dyn AnyTypedFormat<T>>>,
    conventions: TimeParseOptions,
    decimal: Option<Decimal>,
    /// If a value can be read in two ways, so can many more of its file. One of many senders must
    /// not stop all, though.
    fails_on_doubt: bool,
    excessive_limit: Option<ToleratedMistake>,
}

impl<T: 'static> Decoding<T> {
    /// `choice` holds unless the options name a format. `shape` is that of the records.
    pub fn new(
        options: &DecodeOptions,
        times: &TimeOptions,
        choice: FormatChoice,
        shape: Shape,
        TypedFormats(formats): TypedFormats<T>,
        input: InputKind,
    ) -> Result<Self> {
        let framings = formats
            .iter()
            .map(|format| format.clone() as Arc<dyn AnyFramer>);
        let rules = FramingRules::new(options, choice, shape, framings.collect())?;
        if input == InputKind::Messages {
            rules.of_messages()?;
        }
        let size = options.max_record_size;
        let excessive_limit = (size.0 > MAX_RECORD_SIZE as u64).then(|| ToleratedMistake {
            what: format!("`max_record_size` is {size}, but no record can be longer than 1GiB"),
            remedy: "give that or less",
        });
        Ok(Self {
            rules: Arc::new(rules),
            formats,
            conventions: times.for_parser(),
            decimal: options.decimal.map(|mark| match mark {
                DecimalMark::Point => Decimal::Point,
                DecimalMark::Comma => Decimal::Comma,
            }),
            fails_on_doubt: input == InputKind::Files,
            excessive_limit,
        })
    }

    /// What cuts this source's input into chunks.
    pub fn splitter(&self) -> Splitter {
        Splitter::new(self.rules.clone())
    }
}

pub fn decode<T: Data, W: Wrapping<T, Value: Data>>(
    chunks: Stream<Chunk>,
    source: &str,
    reading: Decoding<T>,
) -> Stream<T> {
    let spec = OperatorSpec::new("decode")
        .label(format!("{source}.decode"))
        .in_order()
        .discardable_state();
    // A source that begins anew may have another input, whose first records are screened like any.
    let spec = spec.rebuilt_from(source);
    let reading = Arc::new(reading);
    let node = chunks.then(spec, move |setup| {
        let out = setup.output(0);
        let screening = InputValidator::new(setup);
        Ok(Decoder::<T, W> {
            reading: reading.clone(),
            out,
            screening,
            wrapping: PhantomData,
        })
    });
    node.output("out")
}

struct Decoder<T, W> {
    reading: Arc<Decoding<T>>,
    out: Output<T>,
    screening: InputValidator,
    wrapping: PhantomData<W>,
}

/// What came of a chunk.
struct Decoded<T> {
    /// That of the next line.
    next: Stamp,
    batch: Batch<T>,
    bad: Vec<Bad>,
    /// Lines that were neither records nor dead letters.
    ignored: u64,
}

struct Bad {
    stamp: Stamp,
    after_good: bool,
    shown: String,
    why: String,
    doubtful: bool,
}

impl<T> Decoded<T> {
    /// Decodes lines of JSON from `start` on, for as long as they are ordinary.
    #[inline(never)]
    fn take_ordinary<V: Data>(&mut self, text: &str, start: &mut usize, wrap: impl Fn(V) -> T) {
        while *start < text.len()
            && let Some((record, end)) = json::ordinary(text, *start)
        {
            self.batch.push(wrap(record), self.next);
            *start = end;
            self.next = self.next.advanced(1);
        }
    }

    /// Decodes each of `places`, which come with how many lines they take. `bytes` gives what a
    /// dead letter shows.
    #[inline]
    fn run<'a, P: Clone>(
        &mut self,
        mut places: impl Iterator<Item = (P, u64)>,
        bytes: impl Fn(P) -> &'a [u8],
        mut parse: impl FnMut(P) -> Result<Option<T>, String>,
    ) {
        let mut current = None;
        // A panic in a user's `Deserialize` costs one record, and the loop is entered again after
        // it.
        while let Err(panic) = catch_panic(|| {
            for (place, lines) in places.by_ref() {
                let stamp = self.next;
                current = Some((place.clone(), stamp));
                self.next = stamp.advanced(lines);
                self.ignored += lines - 1;
                match parse(place.clone()) {
                    Ok(Some(record)) => self.batch.push(record, stamp),
                    Ok(None) => self.ignored += 1,
                    Err(why) => self.refuse(bytes(place), stamp, why),
                }
            }
        }) {
            let Some((place, stamp)) = current.take() else {
                panic!("{panic}")
            };
            self.refuse(bytes(place), stamp, panic.to_string());
        }
    }

    #[cold]
    fn refuse(&mut self, bytes: &[u8], stamp: Stamp, why: String) {
        let shown = match text(bytes).ok().filter(|_| !crate::text::is_binary(bytes)) {
            Some(text) => text.trim_end_matches(['\r', '\n']).to_owned(),
            None => bytes.escape_ascii().to_string(),
        };
        let after_good = !self.batch.records.is_empty();
        let doubtful = TimeParseOptions::take_ambiguity();
        self.bad.push(Bad {
            stamp,
            after_good,
            shown,
            why,
            doubtful,
        });
    }
}

/// Where the records are whose lengths `length` tells. What is left over is one too.
fn ranges(
    bytes: &[u8],
    length: impl Fn(&[u8]) -> Option<usize>,
) -> impl Iterator<Item = Range<usize>> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let rest = Some(&bytes[end..]).filter(|rest| !rest.is_empty())?;
        let start = std::mem::replace(
            &mut end,
            bytes.len() - rest.len() + length(rest).unwrap_or(rest.len()),
        );
        Some(start..end)
    })
}

impl<T: Data, W: Wrapping<T, Value: Data>> Decoder<T, W> {
    fn decimal(&self) -> Decimal {
        self.reading.decimal.unwrap_or(Decimal::Unknown)
    }

    fn doubt_unit(&self, number: i64, stamp: Stamp, cx: &Context) -> Result {
        let doubt = cx.error_at(
            stamp,
            format_args!(
                "times such as {number} look like epoch seconds, and as milliseconds would be \
                 in 1970; give `--epoch s` or `--epoch ms`, or `?epoch=` on this endpoint"
            ),
        );
        if self.reading.fails_on_doubt {
            return Err(doubt);
        }
        tracing::warn!("{doubt}");
        Ok(())
    }

    /// What decodes one record of this layout.
    fn parser<'a>(&'a self, layout: &'a Layout, first: Stamp) -> Result<DecodeRecord<'a, T>> {
        let decimal = self.decimal();
        Ok(match layout {
            Layout::Json | Layout::Blocks(_) => Box::new(move |bytes| {
                let text = text(bytes)?;
                match json::ordinary(&text, 0).filter(|(_, end)| *end == text.len()) {
                    Some((record, _)) => Ok(Some(W::wrap(record))),
                    None => Ok(json::decode(&text, decimal)?.map(W::wrap)),
                }
            }),
            Layout::Text => Box::new(move |bytes| {
                let line = text(bytes)?;
                let line = Some(line.trim_end_matches(['\r', '\n']))
                    .filter(|line| !line.trim().is_empty());
                line.map(|line| lenient::read(Input::Text(line), decimal).map(W::wrap))
                    .transpose()
            }),
            Layout::Table(header) => {
                let table = Table::new(header, Shape::of::<W::Value>(), self.reading.decimal);
                Box::new(move |bytes| Ok(table.decode(&text(bytes)?)?.map(of_cells).map(W::wrap)))
            }
            Layout::Custom { name, head } => {
                let typed = self
                    .reading
                    .formats
                    .iter()
                    .find(|format| format.name() == name);
                if let Some(format) = typed {
                    return Ok(format.decoder(head, Timestamp::from_millis(first.ingested / 1000)));
                }
                let format = self.reading.rules.registered(name)?;
                Box::new(move |bytes| {
                    let Some(value) = format.decoder.decode(head, bytes)? else {
                        return Ok(None);
                    };
                    let record = serde::Deserialize::deserialize(&value)
                        .or_else(|_| lenient::read(Input::Json(&value), decimal))?;
                    Ok(Some(W::wrap(record)))
                })
            }
        })
    }

    fn records(&self, layout: &Layout, bytes: &[u8], into: &mut Decoded<T>) -> Result {
        let of = |range: Range<usize>| &bytes[range];
        // Checking a whole chunk for UTF-8 is much faster than checking each line.
        if let Layout::Json = layout
            && let Ok(text) = simdutf8::basic::from_utf8(bytes)
        {
            let mut start = 0;
            let decimal = self.decimal();
            while start < text.len() {
                // What this does not take, or panics at, is left to the careful way.
                let _ = catch_panic(|| into.take_ordinary(text, &mut start, W::wrap));
                let end = memchr::memchr(b'\n', &bytes[start..])
                    .map_or(text.len(), |length| start + length);
                let line = (start < text.len()).then_some((start..end, 1));
                into.run(line.into_iter(), of, |line| {
                    Ok(json::decode(&text[line], decimal)?.map(W::wrap))
                });
                start = end + 1;
            }
            return Ok(());
        }
        let places: Box<dyn Iterator<Item = _>> = match layout {
            Layout::Table(header) => Box::new(
                ranges(bytes, |rest| row_length(rest, header.delimiter, true))
                    .map(|row| (row.clone(), count_lines(of(row)) as u64)),
            ),
            Layout::Custom { name, .. } => {
                let format = self.reading.rules.custom(name)?;
                Box::new(ranges(bytes, |rest| format.record(rest).ok()?).map(|record| (record, 1)))
            }
            _ => Box::new(
                ranges(bytes, |rest| Some(memchr::memchr(b'\n', rest)? + 1)).map(|line| (line, 1)),
            ),
        };
        let mut parse = self.parser(layout, into.next)?;
        into.run(places, of, |place| parse(of(place)));
        Ok(())
    }

    fn messages(&self, messages: Vec<Message<Bytes>>, into: &mut Decoded<T>) -> Result {
        let layout = self.reading.rules.of_messages()?;
        let limit = self.reading.rules.limit;
        let mut parse = self.parser(&layout, into.next)?;
        let mut bodies = Vec::with_capacity(messages.len());
        let mut envelopes = Vec::with_capacity(messages.len());
        envelopes.extend(
            messages
                .into_iter()
                .map(|message| message.map(|body| bodies.push(body))),
        );
        let shown = |index: usize| {
            &bodies[index][..if bodies[index].len() > limit {
                limit.min(200)
            } else {
                bodies[index].len()
            }]
        };
        into.run((0..bodies.len()).map(|index| (index, 1)), shown, |index| {
            if bodies[index].len() > limit {
                return Err(too_long(limit));
            }
            let envelope = std::mem::replace(&mut envelopes[index], Message::new(()));
            Ok(parse(&bodies[index])?.map(|record| W::seal(record, envelope)))
        });
        Ok(())
    }
}

#[async_trait(?Send)]
impl<T: Data, W: Wrapping<T, Value: Data>> Operator for Decoder<T, W> {
    async fn start(&mut self, restored: Restored, _: &Context) -> Result {
        if let Some(mistake) = &self.reading.excessive_limit {
            mistake.check(restored.all::<bool>().next().is_some())?;
        }
        self.screening.restore(&restored)
    }

    async fn on_batch(&mut self, _: usize, chunks: AnyBatch, cx: &Context) -> Result {
        let chunks = chunks.into_typed::<Chunk>();
        let lines = chunks.count();
        for (Chunk(chunk), first) in chunks {
            let mut decoded = Decoded {
                next: first,
                batch: Batch::with_capacity(lines as usize),
                bad: Vec::new(),
                ignored: 0,
            };
            // Only the start of the input tells, because times that count from zero pass through
            // that range too.
            let is_start = matches!(chunk, ChunkContent::Records(..) | ChunkContent::Messages(_))
                && self.screening.is_fresh()
                && cx.sequence().is_some_and(|turn| turn.number <= 3);
            match chunk {
                ChunkContent::Records(layout, bytes) => self
                    .reading
                    .conventions
                    .apply(|| self.records(&layout, &bytes, &mut decoded))?,
                ChunkContent::Messages(messages) => self
                    .reading
                    .conventions
                    .apply(|| self.messages(messages, &mut decoded))?,
                ChunkContent::Skipped => decoded.ignored = lines,
                ChunkContent::Refused { start, why } => decoded.refuse(&start, first, why),
            }
            if let Some(number) = self
                .reading
                .conventions
                .seeming_seconds()
                .filter(|_| is_start)
            {
                self.doubt_unit(number, first, cx)?;
            }
            cx.ignore_lines(decoded.ignored);
            for Bad {
                stamp,
                after_good,
                shown,
                why,
                doubtful,
            } in decoded.bad
            {
                if doubtful && self.reading.fails_on_doubt {
                    return Err(cx.error_at(stamp, why));
                }
                if !after_good {
                    self.screening.failed(&why, stamp, cx);
                }
                cx.dead_letter(&shown, stamp, why).await?;
            }
            if !decoded.batch.records.is_empty() {
                self.screening.passed();
            }
            self.out.send(decoded.batch);
        }
        Ok(())
    }

    async fn on_sequence_end(&mut self, turn: u64, _: &Context) -> Result {
        self.screening.end_sequence(turn).await
    }

    async fn on_end(&mut self, _: &Context) -> Result {
        self.screening.end().await
    }

    async fn snapshot(&mut self, snapshot: &mut Snapshot, _: &Context) -> Result {
        self.screening.save(snapshot)
    }
}

/// Blocks need no decoding, so one instance passes them on in order.
pub fn unpack_blocks(chunks: Stream<Chunk>, source: &str, _: Decoding<Bytes>) -> Stream<Bytes> {
    struct Unpack(Output<Bytes>);

    #[async_trait(?Send)]
    impl Operator for Unpack {
        async fn on_batch(&mut self, _: usize, chunks: AnyBatch, cx: &Context) -> Result {
            for (Chunk(chunk), stamp) in chunks.into_typed() {
                match chunk {
                    ChunkContent::Records(_, block) => self.0.emit(block, stamp).await,
                    ChunkContent::Messages(messages) => {
                        for (number, message) in (0..).zip(messages) {
                            self.0.emit(message.value, stamp.advanced(number)).await;
                        }
                    }
                    ChunkContent::Refused { start, why } => {
                        cx.dead_letter(&start.escape_ascii().to_string(), stamp, why)
                            .await?
                    }
                    ChunkContent::Skipped => {}
                }
            }
            Ok(())
        }
    }

    let spec = OperatorSpec::new("decode")
        .label(format!("{source}.blocks"))
        .in_order()
        .single();
    chunks
        .then(spec, |setup| Ok(Unpack(setup.output(0))))
        .output("out")
}
