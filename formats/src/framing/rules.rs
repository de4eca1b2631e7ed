//! What a source knows of its inputs before it has read any of them.

use std::sync::Arc;

use tejo_core::{Error, Result};

use super::{
    Layout,
    csv::header::{CsvHeader, DELIMITERS},
};
use crate::{
    custom::erased::AnyFramer,
    options::{DecodeOptions, column_names},
    registry::{NamedFormat, REGISTER_FIRST, RegisteredFormat, input_format_names},
    shape::RecordShape,
};

/// The most that `max_record_size` can be.
pub(crate) const MAX_RECORD_SIZE: usize = 1 << 30;

/// The format that a source's inputs are to be read in.
#[derive(Clone, Copy)]
pub enum FormatChoice {
    /// Each input's first lines tell, or else its name.
    Any,
    /// A built-in or a registered format.
    Named(NamedFormat),
    /// The reader's typed format with this index.
    Typed(usize),
    /// Blocks of so many bytes, which are not decoded.
    Blocks(usize),
}

/// The options and formats by which one source frames its inputs.
#[derive(Clone)]
pub struct FramingRules {
    /// The most bytes that a record may have.
    pub max_record_size: usize,
    pub(super) choice: FormatChoice,
    /// The names of the record's fields, by which a CSV header is found.
    pub(super) fields: &'static [&'static str],
    /// The delimiters that CSV may have.
    pub(super) delimiters: Vec<u8>,
    /// The names of the columns of CSV that has no header.
    pub(super) columns: Option<Vec<String>>,
    pub(super) typed_formats: Vec<Arc<dyn AnyFramer>>,
    pub(super) is_strict: bool,
}

impl FramingRules {
    /// `default_choice` holds unless the options name a format.
    pub(crate) fn new(
        options: &DecodeOptions,
        default_choice: FormatChoice,
        shape: RecordShape,
        typed_formats: Vec<Arc<dyn AnyFramer>>,
    ) -> Result<Self> {
        let has_csv_options = options.columns.is_some() || options.delimiter.is_some();
        let choice = match &options.format {
            Some(name) => choice_named(name, &typed_formats)?,
            None if has_csv_options => FormatChoice::Named(NamedFormat::Csv),
            None => default_choice,
        };
        let delimiters = match options.delimiter {
            Some(delimiter) => vec![delimiter.byte()],
            None if matches!(choice, FormatChoice::Named(NamedFormat::Tsv)) => vec![b'\t'],
            None => DELIMITERS.to_vec(),
        };
        Ok(Self {
            max_record_size: options.max_record_size.0.min(MAX_RECORD_SIZE as u64) as usize,
            choice,
            fields: shape.fields(),
            delimiters,
            columns: options.columns.as_deref().map(column_names),
            typed_formats,
            is_strict: options.strict,
        })
    }

    /// The rules for an input whose name suggests a format.
    ///
    /// The ending of a registered format selects it, whatever the input looks like. That of a
    /// built-in format counts only if the first lines tell nothing.
    pub(super) fn for_input(self: &Arc<Self>, suggested: Option<NamedFormat>) -> Arc<Self> {
        match (self.choice, suggested) {
            (FormatChoice::Any, Some(format @ NamedFormat::Registered(_))) => Arc::new(Self {
                choice: FormatChoice::Named(format),
                ..Self::clone(self)
            }),
            _ => self.clone(),
        }
    }

    /// The rules for an input that is known to be in the custom format with this name.
    pub(super) fn for_custom(&self, name: &str) -> Result<Self> {
        Ok(Self {
            choice: choice_named(name, &self.typed_formats)?,
            ..self.clone()
        })
    }

    /// The name of the format, unless each input's first lines are to tell. Checkpoints store it.
    pub fn format_name(&self) -> Option<&'static str> {
        Some(match self.choice {
            FormatChoice::Any => return None,
            FormatChoice::Named(NamedFormat::Json | NamedFormat::JsonLines) => "json",
            FormatChoice::Named(NamedFormat::Csv | NamedFormat::Tsv) => "csv",
            FormatChoice::Named(NamedFormat::Text) => "text",
            FormatChoice::Named(NamedFormat::Registered(format)) => format.name,
            FormatChoice::Typed(index) => self.typed_formats[index].name(),
            FormatChoice::Blocks(_) => "bytes",
        })
    }

    /// The options of CSV that were given, if the format is another.
    pub fn unused_options(&self) -> Vec<&'static str> {
        let mut unused = Vec::new();
        if matches!(
            self.choice,
            FormatChoice::Named(NamedFormat::Csv | NamedFormat::Tsv)
        ) {
            return unused;
        }
        if self.delimiters != DELIMITERS {
            unused.push("delimiter");
        }
        if self.columns.is_some() {
            unused.push("columns");
        }
        unused
    }

    /// Whether the input is cut into blocks of bytes, and not into records.
    pub fn is_blocks(&self) -> bool {
        matches!(self.choice, FormatChoice::Blocks(_))
    }

    /// The framer of a [`Layout::Custom`]. A typed format hides a registered one of the same name.
    pub(crate) fn framer(&self, name: &str) -> Result<&dyn AnyFramer> {
        let mut typed_formats = self.typed_formats.iter();
        match typed_formats.find(|format| format.name() == name) {
            Some(format) => Ok(format.as_ref()),
            None => Ok(RegisteredFormat::of_stored_name(name)?.decoder.as_ref()),
        }
    }

    /// The layout of a broker's messages. Each is one record, with no header.
    pub(crate) fn message_layout(&self) -> Result<Layout> {
        let format = match self.choice {
            FormatChoice::Any => NamedFormat::Json,
            FormatChoice::Named(format) => format,
            FormatChoice::Typed(index) => {
                return Ok(Layout::custom(self.typed_formats[index].name(), &[]));
            }
            FormatChoice::Blocks(size) => return Ok(Layout::Blocks(size)),
        };
        match format {
            NamedFormat::Json | NamedFormat::JsonLines => Ok(Layout::Json),
            NamedFormat::Text => Ok(Layout::Text),
            NamedFormat::Registered(format) => Ok(Layout::custom(format.name, &[])),
            NamedFormat::Csv | NamedFormat::Tsv => {
                let Some(columns) = &self.columns else {
                    return Err(Error::usage(
                        "a message of CSV has no header; name its columns with `&columns=a,b,c`",
                    ));
                };
                let header = CsvHeader::given(columns, &[], &self.delimiters);
                Ok(Layout::Csv(header))
            }
        }
    }

    /// The reason for the dead letter of a record that is over the limit.
    pub(crate) fn too_long_reason(&self) -> String {
        let limit = self.max_record_size;
        let remedy = if limit < MAX_RECORD_SIZE {
            "raise that with the option `max_record_size`"
        } else {
            "split it"
        };
        format!("the record is longer than the limit of {limit} bytes; {remedy}")
    }
}

fn choice_named(name: &str, typed_formats: &[Arc<dyn AnyFramer>]) -> Result<FormatChoice> {
    let typed_names = || typed_formats.iter().map(|format| format.name());
    if let Some(index) = typed_names().position(|typed| typed == name) {
        return Ok(FormatChoice::Typed(index));
    }
    if let Some(format) = NamedFormat::named(name) {
        return Ok(FormatChoice::Named(format));
    }

    let mut names = input_format_names();
    names.extend(typed_names());
    Err(Error::usage(format!(
        "there is no format `{name}`; use one of: {names}. {REGISTER_FIRST}",
        names = names.join(", ")
    )))
}
