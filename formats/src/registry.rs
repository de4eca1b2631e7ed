//! The formats that a name selects: the built-in ones, and those that the program has registered.
//!
//! # Invariants
//!
//! - A name means one format for the life of the process. Formats are only ever added.

use std::{collections::BTreeSet, path::Path, sync::Arc};

use bytes::Bytes;
use parking_lot::RwLock;
use tejo_core::{Error, Result};

use crate::custom::{
    Decoder, Encoder,
    erased::{Adapter, AnyDecoder, AnyEncoder},
};

const BUILTIN_NAMES: [&str; 5] = ["json", "jsonl", "csv", "tsv", "text"];

/// The ending of a compressed file, which says nothing about its format.
const GZIP_ENDING: &str = "gz";

/// In the order of registration. Each is leaked, since it lives as long as the process.
static REGISTERED: RwLock<Vec<&'static RegisteredFormat>> = RwLock::new(Vec::new());

/// The endings of the sinks that were given JSON because no format had their ending.
static UNKNOWN_ENDINGS: RwLock<BTreeSet<String>> = RwLock::new(BTreeSet::new());

/// A server's users choose endings, so only this many are kept.
const MAX_UNKNOWN_ENDINGS: usize = 256;

/// Ends the error for a format that does not exist.
pub(crate) const REGISTER_FIRST: &str = "A program registers a format of its own first in `main`";

/// Notes that a sink writes JSON to this path, so that a format with its ending comes too late.
pub(crate) fn note_unknown_ending(path: &Path) {
    let mut endings = UNKNOWN_ENDINGS.write();
    if endings.len() < MAX_UNKNOWN_ENDINGS {
        endings.extend(file_ending(path).map(str::to_ascii_lowercase));
    }
}

/// A format that the program has registered.
pub struct RegisteredFormat {
    pub(crate) name: &'static str,
    pub(crate) decoder: Arc<dyn AnyDecoder>,
    /// `None` for a format that is only read.
    pub(crate) output: Option<RegisteredOutput>,
}

/// How a registered format is written.
pub(crate) struct RegisteredOutput {
    pub(crate) encoder: Arc<dyn AnyEncoder>,
    pub(crate) header: Bytes,
    pub(crate) terminator: Bytes,
}

impl RegisteredFormat {
    fn named(name: &str) -> Option<&'static Self> {
        let registered = REGISTERED.read();
        registered
            .iter()
            .copied()
            .find(|format| format.name == name)
    }

    /// The format that a stored position or a journal names, and that no typed format answers to.
    pub(crate) fn of_stored_name(name: &str) -> Result<&'static Self> {
        Self::named(name).ok_or_else(|| {
            Error::permanent(format!(
                "the input was being read in the format `{name}`, which this source no longer \
                 has; add that again with `or_format` or `register_format`"
            ))
        })
    }
}

/// Adds a format that all endpoints of this program can then read and write. [`Encoder`] has an
/// example.
///
/// `?format=NAME` selects it, and so does a file whose name ends in `.NAME` or `.NAME.gz`. A
/// folder's part files end in `.NAME`. Register it before any pipeline is built, and on every node
/// of a cluster.
///
/// # Errors
///
/// The name belongs to a built-in or an earlier format, or cannot be the ending of a file. Or a
/// sink has already been made for a file with that ending.
pub fn register_format(format: impl Decoder + Encoder) -> Result {
    let header = format.header().into();
    let terminator = Bytes::copy_from_slice(format.terminator());
    let format = Arc::new(Adapter(format));
    let output = RegisteredOutput {
        encoder: format.clone(),
        header,
        terminator,
    };
    register(format, Some(output))
}

/// As [`register_format`], for a format that is only read. [`Decoder`] has an example.
pub fn register_input_format(format: impl Decoder) -> Result {
    register(Arc::new(Adapter(format)), None)
}

fn register(decoder: Arc<dyn AnyDecoder>, output: Option<RegisteredOutput>) -> Result {
    let name = decoder.name();
    if !is_valid_name(name) {
        return Err(Error::usage(format!(
            "a format cannot be called `{name}`; begin its `NAME` with a lower-case letter, and \
             go on with those, digits, `-` and `_`"
        )));
    }

    let mut registered = REGISTERED.write();
    let is_taken = name == GZIP_ENDING
        || NamedFormat::builtin(name).is_some()
        || registered.iter().any(|format| format.name == name);
    if is_taken {
        return Err(Error::usage(format!(
            "there is already a format `{name}`; give the new one another `NAME`"
        )));
    }

    if UNKNOWN_ENDINGS.read().contains(name) {
        return Err(Error::usage(format!(
            "the format `{name}` comes too late, because a sink already writes JSON to a file that \
             ends in `.{name}`; register it first in `main`"
        )));
    }

    registered.push(Box::leak(Box::new(RegisteredFormat {
        name,
        decoder,
        output,
    })));
    Ok(())
}

fn is_valid_name(name: &str) -> bool {
    let is_allowed = |letter| matches!(letter, 'a'..='z' | '0'..='9' | '-' | '_');
    name.starts_with(|first: char| first.is_ascii_lowercase()) && name.chars().all(is_allowed)
}

/// The formats that have been registered so far.
pub(crate) fn registered_formats() -> Vec<&'static RegisteredFormat> {
    REGISTERED.read().clone()
}

/// The names of the formats that can be read.
pub fn input_format_names() -> Vec<&'static str> {
    let registered = registered_formats().into_iter().map(|format| format.name);
    BUILTIN_NAMES.into_iter().chain(registered).collect()
}

/// The names of the formats that can be written.
pub fn output_format_names() -> Vec<&'static str> {
    let registered = registered_formats()
        .into_iter()
        .filter(|format| format.output.is_some())
        .map(|format| format.name);
    BUILTIN_NAMES.into_iter().chain(registered).collect()
}

/// A format that `?format=` or the ending of a file can name on any endpoint.
#[derive(Clone, Copy)]
pub enum NamedFormat {
    /// JSON in lines, in one array, or indented.
    Json,
    /// JSON that is taken as lines, whatever it looks like.
    JsonLines,
    /// One value on each line.
    Text,
    /// Rows of cells, with any of the usual delimiters.
    Csv,
    /// Rows of cells between tabs.
    Tsv,
    /// A format of the program's own.
    Registered(&'static RegisteredFormat),
}

impl NamedFormat {
    /// The format with this name, in any case.
    pub(crate) fn named(name: &str) -> Option<Self> {
        let name = name.to_ascii_lowercase();
        Self::builtin(&name).or_else(|| RegisteredFormat::named(&name).map(Self::Registered))
    }

    /// The format that the ending of a file's name suggests.
    pub fn of_file(path: &Path) -> Option<Self> {
        Self::named(file_ending(path)?)
    }

    /// The ending of the files that are written in this format.
    pub(crate) fn ending(self) -> &'static str {
        match self {
            Self::Json | Self::JsonLines => "jsonl",
            Self::Text => "txt",
            Self::Csv => "csv",
            Self::Tsv => "tsv",
            Self::Registered(format) => format.name,
        }
    }

    fn builtin(name: &str) -> Option<Self> {
        match name {
            "json" => Some(Self::Json),
            "jsonl" | "ndjson" => Some(Self::JsonLines),
            "text" | "txt" => Some(Self::Text),
            "csv" => Some(Self::Csv),
            "tsv" | "tab" => Some(Self::Tsv),
            _ => None,
        }
    }
}

/// The ending of a file's name, before any `.gz` or the number of a rotated file.
pub(crate) fn file_ending(path: &Path) -> Option<&str> {
    let (_stem, endings) = path.file_name()?.to_str()?.split_once('.')?;
    endings
        .rsplit('.')
        .find(|ending| !ending.eq_ignore_ascii_case(GZIP_ENDING) && ending.parse::<u64>().is_err())
}
