//! Tells an input's format from its first lines, or else from its name.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tejo_core::{Error, Result};

use crate::{
    custom::erased::AnyFramer,
    framing::csv::header::{DELIMITERS, Header},
    options::{DecodeOptions, Delimiter, column_names},
    registry::{BuiltinFormat, RegisteredFormat, input_format_names, registered_formats},
    shape::Shape,
    text::is_remark,
};

/// A header is looked for in so many lines, and so many bytes.
const HEAD_LINES: usize = 50;
const HEAD_BYTES: usize = 64 << 10;

/// The most that `max_record_size` can be.
pub(crate) const MAX_RECORD_SIZE: usize = 1 << 30;

/// All that is needed to decode any part of an input. It is stored with positions and in journals.
#[derive(Serialize, Deserialize)]
pub enum Layout {
    Json,
    Text,
    Table(Header),
    Custom { name: String, head: Bytes },
    Blocks(usize),
}

#[derive(Clone, Copy)]
pub enum FormatChoice {
    Any,
    Builtin(BuiltinFormat),
    Custom(usize),
    Blocks(usize),
}

/// What is known of an input before any of it is read.
#[derive(Clone)]
pub struct FramingRules {
    pub limit: usize,
    choice: FormatChoice,
    shape: Shape,
    delimiters: Vec<u8>,
    columns: Option<Vec<String>>,
    customs: Vec<Arc<dyn AnyFramer>>,
    registered: Vec<&'static RegisteredFormat>,
}

impl FramingRules {
    /// `choice` holds unless the options name a format.
    pub(crate) fn new(
        options: &DecodeOptions,
        choice: FormatChoice,
        shape: Shape,
        customs: Vec<Arc<dyn AnyFramer>>,
    ) -> Result<Self> {
        let choice = match options.format.as_deref() {
            None if options.columns.is_some() || options.delimiter.is_some() => {
                FormatChoice::Builtin(BuiltinFormat::Csv)
            }
            None => choice,
            Some(name) => {
                let custom = customs
                    .iter()
                    .position(|custom| custom.name() == name)
                    .map(FormatChoice::Custom);
                custom
                    .or(BuiltinFormat::named(name).map(FormatChoice::Builtin))
                    .ok_or_else(|| {
                        let own: String = customs
                            .iter()
                            .map(|custom| format!(", {}", custom.name()))
                            .collect();
                        Error::usage(format!(
                            "there is no format `{name}`; use one of: {}{own}",
                            input_format_names().join(", ")
                        ))
                    })?
            }
        };
        let delimiter = options.delimiter.map(Delimiter::byte).or(matches!(
            choice,
            FormatChoice::Builtin(BuiltinFormat::Tsv)
        )
        .then_some(b'\t'));
        Ok(Self {
            limit: options.max_record_size.0.min(MAX_RECORD_SIZE as u64) as usize,
            delimiters: delimiter.map_or_else(|| DELIMITERS.into(), |one| vec![one]),
            columns: options.columns.as_deref().map(column_names),
            choice,
            shape,
            customs,
            registered: registered_formats(),
        })
    }

    /// The rules for an input whose name suggests the format `named`, if they differ.
    pub(crate) fn for_named_input(&self, named: Option<BuiltinFormat>) -> Option<Self> {
        match (self.choice, named?) {
            (FormatChoice::Any, format @ BuiltinFormat::Registered(_)) => Some(Self {
                choice: FormatChoice::Builtin(format),
                ..self.clone()
            }),
            _ => None,
        }
    }

    pub(crate) fn is_registered(&self) -> bool {
        matches!(
            self.choice,
            FormatChoice::Builtin(BuiltinFormat::Registered(_))
        )
    }

    pub(crate) fn registered(&self, name: &str) -> Result<&'static RegisteredFormat> {
        let format = self.registered.iter().find(|format| format.name == name);
        format.copied().ok_or_else(|| {
            Error::permanent(format!(
                "it was being read in the format `{name}`, which this source no longer has; add \
                 that again with `or_format` or `register_format`"
            ))
        })
    }

    pub fn is_blocks(&self) -> bool {
        matches!(self.choice, FormatChoice::Blocks(_))
    }

    /// Whether JSON that is not one record on each line is to be made so.
    pub(crate) fn unfolds(&self) -> bool {
        matches!(
            self.choice,
            FormatChoice::Any | FormatChoice::Builtin(BuiltinFormat::Json)
        )
    }

    pub(crate) fn custom(&self, name: &str) -> Result<&dyn AnyFramer> {
        match self.customs.iter().find(|custom| custom.name() == name) {
            Some(custom) => Ok(&**custom),
            None => Ok(&*self.registered(name)?.decoder),
        }
    }

    /// Each of a broker's messages is one record, with no header.
    pub fn of_messages(&self) -> Result<Layout> {
        Ok(match (self.choice, &self.columns) {
            (
                FormatChoice::Any
                | FormatChoice::Builtin(BuiltinFormat::Json | BuiltinFormat::JsonLines),
                _,
            ) => Layout::Json,
            (FormatChoice::Builtin(BuiltinFormat::Text), _) => Layout::Text,
            (FormatChoice::Builtin(BuiltinFormat::Registered(format)), _) => Layout::Custom {
                name: format.name.to_owned(),
                head: Bytes::new(),
            },
            (FormatChoice::Builtin(_), Some(columns)) => {
                Layout::Table(Header::given(columns, &[], &self.delimiters))
            }
            (FormatChoice::Builtin(_), None) => {
                return Err(Error::usage(
                    "a message of CSV has no header; name its columns with `&columns=a,b,c`",
                ));
            }
            (FormatChoice::Custom(index), _) => self.custom_layout(index, &[]),
            (FormatChoice::Blocks(size), _) => Layout::Blocks(size),
        })
    }

    fn custom_layout(&self, index: usize, head: &[u8]) -> Layout {
        Layout::Custom {
            name: self.customs[index].name().to_owned(),
            head: Bytes::copy_from_slice(head),
        }
    }

    /// The layout of an input that begins with `start`, and how many bytes come before its first
    /// record. `None` until more has come. `named` is the format that its name suggests.
    pub(crate) fn recognise(
        &self,
        start: &[u8],
        at_end: bool,
        named: Option<BuiltinFormat>,
    ) -> Result<Option<(Layout, usize)>> {
        let sample = &start[..start.len().min(HEAD_BYTES)];
        let is_all = at_end
            || sample.len() == HEAD_BYTES
            || memchr::memchr_iter(b'\n', sample).count() >= HEAD_LINES;
        let custom = |index: usize| {
            self.customs[index]
                .head(sample)
                .map(|head| (self.custom_layout(index, &sample[..head]), head))
        };
        // A header may be longer than the sample, and must not be cut.
        let lines = &start[..if at_end {
            start.len()
        } else {
            memchr::memrchr(b'\n', start).map_or(0, |end| end + 1)
        }];
        let format = match self.choice {
            FormatChoice::Blocks(size) => return Ok(Some((Layout::Blocks(size), 0))),
            FormatChoice::Custom(index) => {
                return Ok(
                    custom(index).or_else(|| is_all.then(|| (self.custom_layout(index, &[]), 0)))
                );
            }
            FormatChoice::Builtin(format) => format,
            FormatChoice::Any => {
                let found = (0..self.customs.len())
                    .find_map(custom)
                    .or_else(|| {
                        self.registered
                            .iter()
                            .find_map(|format| by_head(&*format.decoder, sample))
                    })
                    .or_else(|| self.by_content(start, lines, true));
                let is_simple = self.shape.fields().len()
                    <= usize::from(matches!(named, Some(BuiltinFormat::Text)));
                let is_settled =
                    is_simple && self.customs.is_empty() && !lines.trim_ascii().is_empty();
                if found.is_some() || !(is_all || is_settled) {
                    return Ok(found);
                }
                named.unwrap_or(BuiltinFormat::Json)
            }
        };
        match format {
            BuiltinFormat::Json | BuiltinFormat::JsonLines => Ok(Some((Layout::Json, 0))),
            BuiltinFormat::Text => Ok(Some((Layout::Text, 0))),
            BuiltinFormat::Registered(format) => {
                let header = format.encoder.as_ref().map(|encoder| encoder.header());
                let may_be_header = header.is_some_and(|header| header.starts_with(sample));
                let has_record =
                    !may_be_header && !matches!(format.decoder.record(sample), Ok(None));
                let headless = || {
                    (
                        Layout::Custom {
                            name: format.name.to_owned(),
                            head: Bytes::new(),
                        },
                        0,
                    )
                };
                Ok(by_head(&*format.decoder, sample)
                    .or_else(|| (is_all || has_record).then(headless)))
            }
            BuiltinFormat::Csv | BuiltinFormat::Tsv => self.table(
                lines,
                is_all && (at_end || !lines.is_empty() || start.len() > self.limit),
            ),
        }
    }

    /// The first line that is JSON, or a header with the record's fields, decides.
    fn by_content(&self, start: &[u8], lines: &[u8], may_be_json: bool) -> Option<(Layout, usize)> {
        let starts = std::iter::once(0).chain(memchr::memchr_iter(b'\n', start).map(|end| end + 1));
        starts.take(HEAD_LINES).find_map(|at| {
            let object = start[at..]
                .trim_ascii_start()
                .strip_prefix(b"{")
                .map(<[u8]>::trim_ascii_start);
            if may_be_json && matches!(object, Some([b'"' | b'}', ..])) {
                return Some((Layout::Json, 0));
            }
            let (header, length) =
                Header::naming(self.shape.fields(), lines.get(at..)?, &self.delimiters)?;
            Some((Layout::Table(header), at + length))
        })
    }

    fn table(&self, lines: &[u8], is_all: bool) -> Result<Option<(Layout, usize)>> {
        let filled = || {
            lines
                .split(|byte| *byte == b'\n')
                .filter(|line| !line.trim_ascii().is_empty() && !is_remark(line))
        };
        let found = match (&self.columns, self.shape.fields()) {
            (Some(columns), _) if !lines.is_empty() => Some((
                Layout::Table(Header::given(columns, lines, &self.delimiters)),
                0,
            )),
            (None, []) if is_all || filled().nth(1).is_some() => {
                Header::guess(lines, &self.delimiters)
                    .map(|(header, end)| (Layout::Table(header), end))
            }
            (None, [_, ..]) => self.by_content(lines, lines, false),
            _ => None,
        };
        match filled().next() {
            _ if found.is_some() || !is_all => Ok(found),
            None => Ok(Some((Layout::Json, 0))),
            Some(first) => Err(Error::permanent(format!(
                "no header in its first {HEAD_LINES} lines names the fields {fields}; it begins \
                 `{first}`. Correct the header, or if it has none, name the columns with \
                 `?columns=a,b,c`",
                fields = self.shape.fields().join(", "),
                first = String::from_utf8_lossy(first)
                    .trim()
                    .chars()
                    .take(100)
                    .collect::<String>(),
            ))),
        }
    }
}

fn by_head(framer: &dyn AnyFramer, sample: &[u8]) -> Option<(Layout, usize)> {
    let length = framer.head(sample)?;
    let name = framer.name().to_owned();
    let head = Bytes::copy_from_slice(&sample[..length]);
    Some((Layout::Custom { name, head }, length))
}
