//! The step after a source of bytes, which turns chunks into records on all cores.

use async_trait::async_trait;
use bytes::Bytes;
use tejo_core::{
    Data, Result, Stream,
    engine::{
        AnyBatch, Batch, Context, Operator, Output, Restored, Screening, Snapshot, Spec, Stamp, Wiring, catch_panic,
    },
};

use super::splitter::Chunk;

pub(super) fn decode<T: Data>(
    chunks: Stream<Chunk>,
    source: &str,
    parse: impl Fn(&str) -> Result<T, String> + Copy + Send + Sync + 'static,
) -> Stream<T> {
    let spec = Spec::new("decode").label(format!("{source}.decode")).in_order().incidental_state();
    let node =
        chunks.then(spec, move |setup| Ok(Decoder { parse, out: setup.output(0), screening: Screening::new(setup) }));
    node.output("out")
}

struct Decoder<T, P> {
    parse: P,
    out: Output<T>,
    screening: Screening,
}

/// A line that is no record: its number in the chunk, how many records came before it, its text, and why.
type Bad = (u64, usize, String, String);

impl<T: Data, P: Fn(&str) -> Result<T, String>> Decoder<T, P> {
    /// Returns the lines that failed, and the number of blank ones.
    fn parse_lines(&self, chunk: &[u8], first: Stamp, batch: &mut Batch<T>) -> (Vec<Bad>, u64) {
        // Checking a whole chunk for UTF-8 is much faster than checking each line.
        let text = simdutf8::basic::from_utf8(chunk).ok();
        let unfinished = (!chunk.ends_with(b"\n")).then_some(chunk.len());
        let mut ends = memchr::memchr_iter(b'\n', chunk).chain(unfinished);
        let (mut bad, mut blank, mut number, mut line) = (Vec::new(), 0, 0, 0..0);
        // A panic in a user's `Deserialize` costs one line, and the loop is entered again after it.
        while let Err(panic) = catch_panic(|| {
            for end in ends.by_ref() {
                (line, number) = (if number == 0 { 0 } else { line.end + 1 }..end, number + 1);
                let parsed = match text
                    .map_or_else(|| str::from_utf8(&chunk[line.clone()]), |text| Ok(&text[line.clone()]))
                {
                    Ok(line) if line.trim_ascii_start().is_empty() => {
                        blank += 1;
                        continue;
                    }
                    Ok(line) => (self.parse)(line.strip_suffix('\r').unwrap_or(line)),
                    Err(cause) => latin(&chunk[line.clone()], cause.valid_up_to()).and_then(|line| (self.parse)(&line)),
                };
                match parsed {
                    Ok(record) => batch.push(record, first.advanced(number - 1)),
                    Err(why) => bad.push((number - 1, batch.records.len(), shown(&chunk[line.clone()]), why)),
                }
            }
        }) {
            bad.push((number - 1, batch.records.len(), shown(&chunk[line.clone()]), panic.to_string()));
        }
        (bad, blank)
    }
}

fn shown(line: &[u8]) -> String {
    String::from_utf8_lossy(line.strip_suffix(b"\r").unwrap_or(line)).into_owned()
}

/// Reads a line that is not UTF-8 as Windows-1252, which includes Latin-1, unless it looks like anything else.
#[cold]
fn latin(line: &[u8], valid: usize) -> Result<String, String> {
    let line = line.strip_suffix(b"\r").unwrap_or(line);
    let guess = match line {
        [0x1f, 0x8b, ..] => "it looks compressed with gzip, so unpack it or give it as a file",
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => "it looks like UTF-16, so convert it or give it as a file",
        _ if line.iter().any(|byte| byte.is_ascii_control() && *byte != b'\t') => "it looks binary",
        _ if line.utf8_chunks().any(|chunk| !chunk.valid().is_ascii()) => "part of it is, so it looks damaged",
        _ => return Ok(encoding_rs::WINDOWS_1252.decode_without_bom_handling(line).0.into_owned()),
    };
    Err(format!("it is not UTF-8 at byte {at}; {guess}", at = valid + 1))
}

#[async_trait(?Send)]
impl<T: Data, P: Fn(&str) -> Result<T, String> + 'static> Operator for Decoder<T, P> {
    async fn start(&mut self, restored: Restored, _: &Context) -> Result {
        self.screening.restore(&restored)
    }

    async fn on_batch(&mut self, _: usize, chunks: AnyBatch, cx: &Context) -> Result {
        let chunks = chunks.into_typed::<Chunk>();
        let lines = chunks.count() as usize;
        for (chunk, first) in chunks {
            let mut batch = Batch::with_capacity(lines);
            let (bad, blank) = match chunk {
                Chunk::Whole(bytes) => self.parse_lines(&bytes, first, &mut batch),
                Chunk::TooLong { start, limit } => {
                    let why =
                        format!("it is longer than the limit of {limit} bytes; raise that with `?max_record_size=`");
                    (vec![(0, 0, shown(&start) + "…", why)], 0)
                }
            };
            cx.ignore(blank);
            for (number, records_before, line, why) in bad {
                if records_before == 0 {
                    self.screening.failed(&why, first.advanced(number), cx);
                }
                cx.dead_letter(&line, first.advanced(number), why).await?;
            }
            if !batch.records.is_empty() {
                self.screening.passed();
            }
            self.out.send(batch);
        }
        Ok(())
    }

    async fn on_turn_end(&mut self, turn: u64, _: &Context) -> Result {
        self.screening.end_turn(turn)
    }

    async fn on_end(&mut self, _: &Context) -> Result {
        self.screening.end()
    }

    async fn snapshot(&mut self, snapshot: &mut Snapshot, _: &Context) -> Result {
        self.screening.save(snapshot)
    }
}

/// Blocks need no decoding, so one instance passes them on in order.
pub(super) fn unpack_blocks(chunks: Stream<Chunk>, source: &str) -> Stream<Bytes> {
    struct Unpack(Output<Bytes>);

    #[async_trait(?Send)]
    impl Operator for Unpack {
        async fn on_batch(&mut self, _: usize, chunks: AnyBatch, _: &Context) -> Result {
            for (Chunk::Whole(block) | Chunk::TooLong { start: block, .. }, stamp) in chunks.into_typed() {
                self.0.emit(block, stamp).await;
            }
            Ok(())
        }
    }

    let spec = Spec::new("decode").label(format!("{source}.blocks")).in_order().single();
    chunks.then(spec, |setup| Ok(Unpack(setup.output(0)))).output("out")
}
