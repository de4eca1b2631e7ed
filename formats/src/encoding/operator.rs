//! The step before a sink of bytes, which turns records into blocks on all cores.

use std::{io::Write, marker::PhantomData, path::Path};

use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tejo_core::{
    Data, Error, Result, Stream,
    engine::{
        AnyBatch, Batch, Context, Operator, OperatorBuilder, OperatorCoordinator, OperatorSpec,
        Output, Restored, Setup, Snapshot, StreamExt, catch_panic, sample,
    },
};

use crate::{
    buffer_pool::Pool,
    encoding::cells::{Cell, Cells},
    framing::splitter::preview,
    json::write_json,
    message::{Message, Wrapping},
    mistake::ToleratedMistake,
    options::{CsvOutputOptions, Delimiter, EncodeOptions, Formulas, column_names},
    registry::{BuiltinFormat, output_format_names},
    shape::Shape,
};

/// A block is sent once it has this many bytes, even in the middle of a batch.
const BLOCK_BYTES: usize = 768 << 10;

/// Some encoded records, for a sink that writes a stream of bytes.
#[derive(Default, Serialize, Deserialize)]
#[serde(remote = "Self")]
#[non_exhaustive]
pub struct Block {
    /// What each file or connection must begin with, such as the header of CSV.
    pub head: Bytes,
    /// Whole records.
    pub bytes: Bytes,
}

impl Serialize for Block {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.serialize_str(&preview(&self.bytes))
        } else {
            Self::serialize(self, serializer)
        }
    }
}

impl<'de> Deserialize<'de> for Block {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::deserialize(deserializer)
    }
}

impl Block {
    fn raw(bytes: Bytes) -> Self {
        Self {
            bytes,
            ..Self::default()
        }
    }
}

/// An encoded record on its way to a broker. It travels with its own stamp, so that a sink which
/// refuses it can say where it came from.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct OutgoingMessage(pub Message<Bytes>);

/// A dead letter or a tap shows its value: as JSON where it is that, and otherwise as text.
impl Serialize for OutgoingMessage {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(message) = self;
        if !serializer.is_human_readable() {
            return message.serialize(serializer);
        }
        match serde_json::from_slice::<serde_json::Value>(&message.value) {
            Ok(json) => json.serialize(serializer),
            Err(_) => serializer.serialize_str(&String::from_utf8_lossy(&message.value)),
        }
    }
}

/// The form in which a sink wants its records.
#[derive(Clone)]
pub enum Packaging {
    /// In [`Block`]s.
    Blocks,
    /// In [`Block`]s that are each a member of a gzip file.
    GzipBlocks,
    /// Each in an [`OutgoingMessage`].
    Messages {
        /// The field that gives each message its key.
        key_field: Option<String>,
    },
}

/// How one sink's records are encoded.
#[derive(Clone)]
pub struct Encoding {
    format: BuiltinFormat,
    header: Vec<u8>,
    terminator: Vec<u8>,
    gzip: bool,
    as_messages: bool,
    delimiter: u8,
    columns: Option<Vec<String>>,
    keeps_formulas: bool,
    /// The field that gives each message its key.
    key: Option<String>,
    wrong_ending: Option<ToleratedMistake>,
}

impl Encoding {
    /// The encoding that the options ask for, or else the one that the ending of `path` names.
    /// `endpoint` is how errors name the sink's endpoint.
    pub fn new(
        options: &EncodeOptions,
        csv: &CsvOutputOptions,
        path: Option<&Path>,
        endpoint: &str,
    ) -> Result<Self> {
        let mut wrong_ending = None;
        let format = match &options.format {
            Some(name) => BuiltinFormat::named(name).ok_or_else(|| {
                Error::usage(format!(
                    "there is no format `{name}` to write; use one of: {}",
                    output_format_names().join(", ")
                ))
            })?,
            None => path.and_then(BuiltinFormat::of_file).unwrap_or_else(|| {
                wrong_ending = path.and_then(|path| ToleratedMistake::of_ending(path, endpoint));
                BuiltinFormat::JsonLines
            }),
        };
        let mut header = Vec::new();
        let mut terminator = b"\n".to_vec();
        if let BuiltinFormat::Registered(format) = format {
            let Some(encoder) = &format.encoder else {
                return Err(Error::usage(format!(
                    "the format `{name}` of {endpoint} can only be read; add `?format=` with one of: {names}",
                    name = format.name,
                    names = output_format_names().join(", "),
                )));
            };
            header = encoder.header();
            terminator = encoder.terminator().to_vec();
        }
        let csv_options = [
            ("delimiter", csv.delimiter.is_some()),
            ("columns", csv.columns.is_some()),
            ("formulas", csv.formulas.is_some()),
        ];
        let is_csv = matches!(format, BuiltinFormat::Csv | BuiltinFormat::Tsv);
        if !is_csv && let Some((name, _)) = csv_options.iter().find(|(_, is_given)| *is_given) {
            return Err(Error::usage(format!(
                "the option `{name}` of {endpoint} is for CSV; add `format=csv`"
            )));
        }
        let usual_delimiter = if matches!(format, BuiltinFormat::Tsv) {
            Delimiter::Tab
        } else {
            Delimiter::Comma
        };
        Ok(Self {
            format,
            header,
            terminator,
            gzip: false,
            as_messages: false,
            delimiter: csv.delimiter.unwrap_or(usual_delimiter).byte(),
            columns: csv.columns.as_deref().map(column_names),
            keeps_formulas: csv.formulas == Some(Formulas::Keep),
            key: None,
            wrong_ending,
        })
    }

    /// The mistake, if the path's ending promises a format that is not written.
    pub fn wrong_ending(&self) -> Option<ToleratedMistake> {
        self.wrong_ending.clone()
    }

    /// What the name of a file in this format ends with.
    pub fn ending(&self) -> &'static str {
        match self.format {
            BuiltinFormat::Json | BuiltinFormat::JsonLines => "jsonl",
            BuiltinFormat::Text => "txt",
            BuiltinFormat::Csv => "csv",
            BuiltinFormat::Tsv => "tsv",
            BuiltinFormat::Registered(format) => format.name,
        }
    }

    fn is_table(&self) -> bool {
        matches!(self.format, BuiltinFormat::Csv | BuiltinFormat::Tsv)
    }

    /// Adds a cell of CSV. Text that a spreadsheet would run as a formula gets a `'` before it,
    /// unless it is a number.
    fn cell(&self, out: &mut Vec<u8>, bytes: &[u8], is_text: bool) {
        let is_number = || {
            str::from_utf8(bytes).is_ok_and(|text| text.parse::<f64>().is_ok_and(f64::is_finite))
        };
        let begins_formula = matches!(bytes, [b'\t' | b'\r', ..])
            || ["=", "+", "-", "@", "＝", "＋", "－", "＠"]
                .iter()
                .any(|sign| bytes.trim_ascii_start().starts_with(sign.as_bytes()));
        let escaped = is_text && begins_formula && !self.keeps_formulas && !is_number();
        // A spreadsheet may split at another delimiter than the one that was written.
        let quoted = escaped
            || bytes.trim_ascii().len() < bytes.len()
            || bytes.iter().any(|byte| {
                matches!(byte, b'"' | b',' | b';' | b'\t' | b'\n' | b'\r')
                    || *byte == self.delimiter
            });
        if !quoted {
            return out.extend_from_slice(bytes);
        }
        out.extend_from_slice(if escaped { b"\"'" } else { b"\"" });
        for part in bytes.split_inclusive(|byte| *byte == b'"') {
            out.extend_from_slice(part);
            out.extend(part.ends_with(b"\"").then_some(b'"'));
        }
        out.push(b'"');
    }

    fn row<'a>(&self, out: &mut Vec<u8>, cells: impl Iterator<Item = Option<Cell<'a>>>) {
        for (index, cell) in cells.enumerate() {
            out.extend((index > 0).then_some(self.delimiter));
            if let Some(cell) = cell {
                self.cell(out, &cell.bytes(), cell.is_text());
            }
        }
    }
}

/// Adds the encoder. Its output is [`OutgoingMessage`] messages if `writing` is for a broker, and
/// otherwise [`Block`]s.
pub fn encode<T: Data, W: Wrapping<T, Value: Data>>(
    records: Stream<T>,
    sink: &str,
    mut writing: Encoding,
    packaging: Packaging,
) -> OperatorBuilder {
    match packaging {
        Packaging::Blocks => {}
        Packaging::GzipBlocks => writing.gzip = true,
        Packaging::Messages { key_field } => {
            writing.as_messages = true;
            writing.key = key_field;
        }
    }
    let mut spec = OperatorSpec::new("encode")
        .label(format!("{sink}.encode"))
        .in_order();
    if writing.is_table() {
        spec = spec.discardable_state();
        // Where records differ in their fields, the first one decides the columns, so there must be
        // a first.
        if writing.columns.is_none() && Shape::of::<W::Value>().fields().is_empty() {
            spec = spec.single();
        }
    }
    records.then(spec, move |setup| {
        Ok(Encoder::<T, W> {
            out: Encoded::new(setup, writing.as_messages),
            writing: writing.clone(),
            columns: writing.columns.clone(),
            places: None,
            commons: setup.coordinator(),
            head: Bytes::new(),
            cells: Cells::default(),
            pool: Pool::default(),
            records: PhantomData,
        })
    })
}

/// Makes a block or a message of each of these bytes, as they are.
pub fn pass_bytes(bytes: Stream<Bytes>, sink: &str, packaging: Packaging) -> OperatorBuilder {
    let as_messages = matches!(packaging, Packaging::Messages { .. });
    let spec = OperatorSpec::new("map")
        .id(format!("{sink}.blocks"))
        .in_order();
    bytes.then(spec, move |setup| Ok(Encoded::new(setup, as_messages)))
}

/// An encoder's output.
enum Encoded {
    Blocks(Output<Block>),
    Messages(Output<OutgoingMessage>),
}

impl Encoded {
    fn new(setup: &Setup, as_messages: bool) -> Self {
        if as_messages {
            Self::Messages(setup.output(0))
        } else {
            Self::Blocks(setup.output(0))
        }
    }
}

#[async_trait(?Send)]
impl Operator for Encoded {
    async fn on_batch(&mut self, _: usize, batch: AnyBatch, _: &Context) -> Result {
        for (bytes, stamp) in batch.into_typed::<Bytes>() {
            match self {
                Self::Blocks(out) => out.emit(Block::raw(bytes), stamp).await,
                Self::Messages(out) => out.emit(OutgoingMessage(Message::new(bytes)), stamp).await,
            }
        }
        Ok(())
    }
}

/// Cuts lines into messages, given where each one ends.
fn cut_into_messages(lines: &Bytes, ends: Vec<Message<usize>>) -> Vec<OutgoingMessage> {
    let mut start = 0;
    let cut = |message: Message<usize>| {
        message.map(|end| lines.slice(std::mem::replace(&mut start, end)..end))
    };
    ends.into_iter().map(cut).map(OutgoingMessage).collect()
}

struct Encoder<T, W> {
    out: Encoded,
    writing: Encoding,
    /// Of a table, once they are known.
    columns: Option<Vec<String>>,
    /// Where each of them is, once a record has had other fields or another order.
    places: Option<foldhash::HashMap<String, usize>>,
    commons: OperatorCoordinator,
    head: Bytes,
    cells: Cells,
    pool: Pool,
    records: PhantomData<fn(T, W)>,
}

/// One gzip member. A file of several is valid, so blocks are compressed on all cores and it can be
/// cut between any two.
pub fn gzip(bytes: &[u8]) -> Result<Bytes> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::new(3));
    encoder.write_all(bytes)?;
    Ok(encoder.finish()?.into())
}

impl<T: Data, W: Wrapping<T, Value: Data>> Encoder<T, W> {
    fn row(&mut self, out: &mut Vec<u8>, value: &W::Value) -> Result<(), String> {
        let writing = &self.writing;
        let cells = self.cells.of(value)?.iter();
        let names = || cells.clone().map(|cell| cell.name);
        let columns = self.columns.as_deref().unwrap_or_default();
        if names().eq(columns) {
            writing.row(out, cells.map(Some));
            return Ok(());
        }
        let places = self
            .places
            .get_or_insert_with(|| columns.iter().cloned().zip(0..).collect());
        let mut placed = vec![None; columns.len()];
        for cell in cells {
            match places.get(cell.name) {
                Some(&place) => placed[place] = placed[place].or(Some(cell)),
                None if writing.columns.is_some() => {}
                None => {
                    return Err(format!(
                        "it has a field `{new}` that the header lacks; name all columns with \
                         `?columns=a,b,c`",
                        new = cell.name
                    ));
                }
            }
        }
        // A column may be named twice.
        writing.row(
            out,
            columns
                .iter()
                .map(|column| places.get(column).and_then(|place| placed[*place])),
        );
        Ok(())
    }

    /// A record of one value is that value's text, and any other is JSON.
    fn line(&mut self, out: &mut Vec<u8>, value: &W::Value) -> Result<(), String> {
        let mut cells = self.cells.of(value)?.iter();
        match (cells.next().map(|cell| cell.bytes()), cells.next()) {
            (Some(text), None) if !self.writing.as_messages && text.contains(&b'\n') => {
                Err("it has a line break, and would be read as two; write JSON or CSV".to_owned())
            }
            (Some(text), None) => out.write_all(&text).map_err(|cause| cause.to_string()),
            _ => write_json(out, value).map_err(|cause| cause.to_string()),
        }
    }

    fn envelope(&mut self, record: &T) -> Result<Message<()>, String> {
        let Some(field) = &self.writing.key else {
            return Ok(W::envelope(record));
        };
        let cell = self
            .cells
            .of(W::value(record))?
            .iter()
            .find(|cell| cell.name == field);
        let cell = cell
            .ok_or_else(|| format!("it has no field `{field}` to be its key; correct `?key=`"))?;
        let key = (!cell.is_null()).then(|| cell.bytes().into_owned().into());
        Ok(Message {
            key,
            ..W::envelope(record)
        })
    }

    /// Encodes records until the block is full or one fails, and says how many it took.
    fn fill(
        &mut self,
        out: &mut Vec<u8>,
        ends: &mut Vec<Message<usize>>,
        records: &[T],
    ) -> (usize, Option<String>) {
        for (index, record) in records.iter().enumerate() {
            let before = out.len();
            let value = W::value(record);
            if before >= BLOCK_BYTES {
                return (index, None);
            }
            let mut written = match self.writing.format {
                BuiltinFormat::Json | BuiltinFormat::JsonLines => {
                    write_json(out, value).map_err(|cause| cause.to_string())
                }
                BuiltinFormat::Text => self.line(out, value),
                BuiltinFormat::Csv | BuiltinFormat::Tsv => self.row(out, value),
                BuiltinFormat::Registered(format) => {
                    let encode = || {
                        let value =
                            serde_json::to_value(value).map_err(|cause| cause.to_string())?;
                        let mut bytes = Vec::new();
                        if let Some(encoder) = &format.encoder {
                            encoder.encode(&value, &mut bytes)?;
                        }
                        out.append(&mut bytes);
                        Ok(())
                    };
                    catch_panic(encode).unwrap_or_else(|panic| Err(panic.to_string()))
                }
            };
            if !self.writing.as_messages {
                out.extend_from_slice(&self.writing.terminator);
            }
            if self.writing.as_messages && written.is_ok() {
                written = self
                    .envelope(record)
                    .map(|envelope| ends.push(envelope.map(|()| out.len())));
            }
            if let Err(cause) = written {
                out.truncate(before);
                return (index, Some(cause));
            }
        }
        (records.len(), None)
    }

    fn head(&mut self) -> Result<Bytes> {
        if let Some(columns) = self.columns.as_ref().filter(|_| self.head.is_empty()) {
            let mut head = Vec::new();
            for (index, column) in columns.iter().enumerate() {
                self.writing.cell(&mut head, column.as_bytes(), true);
                head.push(if index + 1 < columns.len() {
                    self.writing.delimiter
                } else {
                    b'\n'
                });
            }
            self.head = if self.writing.gzip {
                gzip(&head)?
            } else {
                head.into()
            };
        }
        if self.head.is_empty() && !self.writing.header.is_empty() {
            let header = &self.writing.header;
            self.head = if self.writing.gzip {
                gzip(header)?
            } else {
                header.clone().into()
            };
        }
        Ok(self.head.clone())
    }
}

#[async_trait(?Send)]
impl<T: Data, W: Wrapping<T, Value: Data>> Operator for Encoder<T, W> {
    async fn start(&mut self, restored: Restored, _: &Context) -> Result {
        self.columns = restored.all().next().transpose()?.or(self.columns.take());
        Ok(())
    }

    async fn on_batch(&mut self, _: usize, batch: AnyBatch, cx: &Context) -> Result {
        let Batch {
            records, stamps, ..
        } = batch.into_typed::<T>();
        let mut next = 0;
        if self.writing.is_table() && self.columns.is_none() {
            let names = |record| {
                Some(
                    self.cells
                        .of(W::value(record))
                        .ok()?
                        .iter()
                        .map(|cell| cell.name.into())
                        .collect(),
                )
            };
            if let Some(names) = records.iter().find_map(names) {
                self.columns = Some(self.commons.agree(names).await?);
            }
        }
        while next < records.len() {
            let mut bytes = self.pool.take(0);
            let mut ends = Vec::new();
            let (count, failure) = self.fill(&mut bytes, &mut ends, &records[next..]);
            let mut bytes = self.pool.lend(bytes);
            if count > 0 {
                if self.writing.gzip {
                    bytes = tejo_core::unblock(move || gzip(&bytes)).await?;
                }
                let head = self.head()?;
                let stamps = &stamps[next..][..count];
                match &self.out {
                    Encoded::Blocks(out) => out.send(Batch::packed(
                        Block { head, bytes },
                        count as u64,
                        sample(stamps),
                    )),
                    Encoded::Messages(out) => {
                        out.send(Batch::new(cut_into_messages(&bytes, ends), stamps.to_vec()))
                    }
                }
                next += count;
            }
            if let Some(cause) = failure {
                cx.dead_letter(
                    &records[next],
                    stamps[next],
                    format_args!("it cannot be written: {cause}"),
                )
                .await?;
                next += 1;
            }
            if next < records.len() {
                cx.ready().await;
            }
        }
        Ok(())
    }

    async fn snapshot(&mut self, snapshot: &mut Snapshot, _: &Context) -> Result {
        self.columns
            .as_ref()
            .map_or(Ok(()), |columns| snapshot.put(columns))
    }
}
