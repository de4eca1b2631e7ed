//! Tells an input's layout from its first lines, or else from its name.
//!
//! A stream arrives in pieces, so every function here can answer `None`, for "ask again when more
//! has come". The answer must come as early as it can: a socket may send one line and then wait.

use memchr::memchr_iter;
use tejo_core::{Error, Result};

use super::{FormatChoice, FramingRules, Layout, csv::header::CsvHeader};
use crate::{
    custom::erased::AnyFramer,
    registry::{NamedFormat, RegisteredFormat, registered_formats},
    text::{complete_lines, is_comment, prefix},
};

/// A header is looked for in so many lines, and so many bytes.
const SAMPLE_LINES: usize = 50;
const SAMPLE_BYTES: usize = 64 << 10;

/// How many characters of an input's first line an error quotes.
const QUOTED_CHARS: usize = 100;

/// An input's layout, and where its records begin.
pub(super) struct Recognised {
    pub(super) layout: Layout,
    /// The number of bytes before the first record.
    pub(super) head_length: usize,
}

impl Recognised {
    fn headless(layout: Layout) -> Self {
        Self {
            layout,
            head_length: 0,
        }
    }

    fn csv(header: CsvHeader, head_length: usize) -> Self {
        Self {
            layout: Layout::Csv(header),
            head_length,
        }
    }
}

/// The start of an input, as far as it has been read.
pub(super) struct InputStart<'a> {
    rules: &'a FramingRules,
    bytes: &'a [u8],
    /// The part of `bytes` that custom formats are shown.
    sample: &'a [u8],
    /// The whole lines of `bytes`. A CSV header may be longer than the sample, and must not be cut.
    lines: &'a [u8],
    at_end: bool,
    /// Whether the sample has all that it will ever have.
    is_sample_full: bool,
}

impl<'a> InputStart<'a> {
    pub(super) fn new(rules: &'a FramingRules, bytes: &'a [u8], at_end: bool) -> Self {
        let sample = prefix(bytes, SAMPLE_BYTES);
        let is_sample_full = at_end
            || sample.len() == SAMPLE_BYTES
            || memchr_iter(b'\n', sample).count() >= SAMPLE_LINES;
        Self {
            rules,
            bytes,
            sample,
            lines: if at_end { bytes } else { complete_lines(bytes) },
            at_end,
            is_sample_full,
        }
    }

    /// `suggested` is the format that the input's name suggests.
    pub(super) fn recognise(&self, suggested: Option<NamedFormat>) -> Result<Option<Recognised>> {
        match self.rules.choice {
            FormatChoice::Any => self.as_any_format(suggested),
            FormatChoice::Named(format) => self.as_format(format),
            FormatChoice::Typed(index) => {
                let framer = self.rules.typed_formats[index].as_ref();
                self.as_custom(framer, self.is_sample_full)
            }
            FormatChoice::Blocks(size) => Ok(Some(Recognised::headless(Layout::Blocks(size)))),
        }
    }

    fn as_any_format(&self, suggested: Option<NamedFormat>) -> Result<Option<Recognised>> {
        if let Some(found) = self.find_custom_head()?.or_else(|| self.find_json_or_csv()) {
            return Ok(Some(found));
        }

        // No header can name the fields of a record that has none, so one line settles it. The same
        // goes for a record with one field in a text file.
        let is_text = matches!(suggested, Some(NamedFormat::Text));
        let is_settled = self.rules.fields.len() <= usize::from(is_text)
            && self.rules.typed_formats.is_empty()
            && !self.lines.trim_ascii().is_empty();
        if self.is_sample_full || is_settled {
            self.as_format(suggested.unwrap_or(NamedFormat::Json))
        } else {
            Ok(None)
        }
    }

    fn as_format(&self, format: NamedFormat) -> Result<Option<Recognised>> {
        match format {
            NamedFormat::Json | NamedFormat::JsonLines => {
                Ok(Some(Recognised::headless(Layout::Json)))
            }
            NamedFormat::Text => Ok(Some(Recognised::headless(Layout::Text))),
            NamedFormat::Csv | NamedFormat::Tsv => self.as_csv(),
            NamedFormat::Registered(format) => {
                // The head comes first, so that `record` is not asked about a head that is whole.
                if let Some(found) = self.head_of(format.decoder.as_ref())? {
                    return Ok(Some(found));
                }
                let is_final = self.is_sample_full || self.begins_with_record(format)?;
                Ok(is_final.then(|| Recognised::headless(Layout::custom(format.name, &[]))))
            }
        }
    }

    /// With `is_final`, an input whose head the framer does not recognise is taken to have none.
    fn as_custom(&self, framer: &dyn AnyFramer, is_final: bool) -> Result<Option<Recognised>> {
        let headless = || Recognised::headless(Layout::custom(framer.name(), &[]));
        Ok(self.head_of(framer)?.or_else(|| is_final.then(headless)))
    }

    /// Whether the input begins with a whole record that is no part of the format's header.
    fn begins_with_record(&self, format: &RegisteredFormat) -> Result<bool> {
        let output = format.output.as_ref();
        let may_be_header = output.is_some_and(|output| output.header.starts_with(self.sample));
        if self.sample.is_empty() || may_be_header {
            return Ok(false);
        }
        Ok(format
            .decoder
            .record(self.sample)
            .map_err(at_start)?
            .is_some())
    }

    fn head_of(&self, framer: &dyn AnyFramer) -> Result<Option<Recognised>> {
        let head_length = framer.head(self.sample).map_err(at_start)?;
        Ok(head_length.map(|head_length| Recognised {
            layout: Layout::custom(framer.name(), &self.sample[..head_length]),
            head_length,
        }))
    }

    fn find_custom_head(&self) -> Result<Option<Recognised>> {
        let typed = self
            .rules
            .typed_formats
            .iter()
            .map(|format| format.as_ref());
        let registered = registered_formats().into_iter();
        let registered = registered.map(|format| format.decoder.as_ref() as &dyn AnyFramer);
        for framer in typed.chain(registered) {
            if let Some(found) = self.head_of(framer)? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// The first line that begins a JSON object, or is a header with the record's fields, decides.
    fn find_json_or_csv(&self) -> Option<Recognised> {
        line_starts(self.bytes).find_map(|start| {
            if begins_json_object(&self.bytes[start..]) {
                return Some(Recognised::headless(Layout::Json));
            }
            self.csv_header_at(start)
        })
    }

    /// The header, if the line at `start` names the record's fields.
    fn csv_header_at(&self, start: usize) -> Option<Recognised> {
        let lines = self.lines.get(start..)?;
        let (header, length) = CsvHeader::naming(self.rules.fields, lines, &self.rules.delimiters)?;
        Some(Recognised::csv(header, start + length))
    }

    fn as_csv(&self) -> Result<Option<Recognised>> {
        // A first line that is still unfinished is waited for, up to the limit for a record.
        let is_final = self.is_sample_full
            && (self.at_end
                || !self.lines.is_empty()
                || self.bytes.len() > self.rules.max_record_size);
        let found = self.find_csv_header(is_final);
        if found.is_some() || !is_final {
            return Ok(found);
        }

        match self.nonblank_lines().next() {
            Some(first_line) => Err(self.no_header_error(first_line)),
            // There is no row to decode, so any layout serves.
            None => Ok(Some(Recognised::headless(Layout::Json))),
        }
    }

    fn find_csv_header(&self, is_final: bool) -> Option<Recognised> {
        let delimiters = &self.rules.delimiters;
        if let Some(columns) = &self.rules.columns {
            let given = || Recognised::csv(CsvHeader::given(columns, self.lines, delimiters), 0);
            return (!self.lines.is_empty()).then(given);
        }
        if !self.rules.fields.is_empty() {
            return line_starts(self.lines).find_map(|start| self.csv_header_at(start));
        }

        let has_two_lines = self.nonblank_lines().nth(1).is_some();
        if !is_final && !has_two_lines {
            return None;
        }
        let (header, length) = CsvHeader::guess(self.lines, delimiters)?;
        Some(Recognised::csv(header, length))
    }

    /// The lines that are neither blank nor comments.
    fn nonblank_lines(&self) -> impl Iterator<Item = &'a [u8]> {
        self.lines
            .split(|byte| *byte == b'\n')
            .filter(|line| !line.trim_ascii().is_empty() && !is_comment(line))
    }

    fn no_header_error(&self, first_line: &[u8]) -> Error {
        let first_line = String::from_utf8_lossy(first_line);
        Error::permanent(format!(
            "no header in its first {SAMPLE_LINES} lines names the fields {fields}; it begins \
             `{first_line:.QUOTED_CHARS$}`. Correct the header, or if it has none, name the \
             columns with `columns=a,b,c`",
            fields = self.rules.fields.join(", "),
            first_line = first_line.trim(),
        ))
    }
}

fn at_start(framer_error: Error) -> Error {
    framer_error.at("at the start of the input")
}

/// The offsets at which the first lines begin.
fn line_starts(bytes: &[u8]) -> impl Iterator<Item = usize> {
    let later_starts = memchr_iter(b'\n', bytes).map(|end| end + 1);
    std::iter::once(0).chain(later_starts).take(SAMPLE_LINES)
}

fn begins_json_object(bytes: &[u8]) -> bool {
    let Some(inside) = bytes.trim_ascii_start().strip_prefix(b"{") else {
        return false;
    };
    matches!(inside.trim_ascii_start(), [b'"' | b'}', ..])
}
