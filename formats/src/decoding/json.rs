//! One line of JSON into a record, with errors that say what the line probably is instead.

use std::{any::TypeId, borrow::Cow};

use serde::de::{DeserializeOwned, Error};
use serde_json::{Value, error::Category};

use crate::{
    decoding::lenient,
    decoding::lenient::Input,
    document::{Document, cast},
    json::read,
    text::is_remark,
    text::number::Decimal,
};

/// serde_json refuses this depth in the fields that it reads. The same limit holds here for those
/// that it skips.
const MAX_DEPTH: usize = 128;

/// The record on the line that begins at `start`, and where the next begins, if that line is
/// ordinary.
#[inline(always)]
pub(crate) fn ordinary<T: DeserializeOwned + 'static>(
    text: &str,
    start: usize,
) -> Option<(T, usize)> {
    match is_document::<T>() {
        true => {
            Document::line(text, start).and_then(|(document, next)| Some((cast(document)?, next)))
        }
        false => read::line(text, start),
    }
}

/// `None` for a line that is blank or a remark.
pub(crate) fn decode<T: DeserializeOwned + 'static>(
    line: &str,
    decimal: Decimal,
) -> Result<Option<T>, String> {
    if line.len() >= MAX_DEPTH && is_too_deep(line.as_bytes()) {
        return Err(format!(
            "it nests {MAX_DEPTH} levels deep or more, which is over the limit; flatten it"
        ));
    }
    parse(line)
        .map(Some)
        .or_else(|_| decode_loosely(line, decimal))
}

fn is_document<T: 'static>() -> bool {
    TypeId::of::<T>() == TypeId::of::<Document>()
}

/// serde has no way to give a type the text that it is read from, which a document keeps.
#[inline]
fn parse<T: DeserializeOwned + 'static>(text: &str) -> serde_json::Result<T> {
    match is_document::<T>() {
        true => cast(Document::parse(text)?)
            .ok_or_else(|| serde_json::Error::custom("it is no document")),
        false => serde_json::from_str(text),
    }
}

#[cold]
fn decode_loosely<T: DeserializeOwned + 'static>(
    line: &str,
    decimal: Decimal,
) -> Result<Option<T>, String> {
    let line = line.trim_start_matches('\u{feff}').trim_end();
    if line.is_empty() || is_remark(line.as_bytes()) {
        return Ok(None);
    }
    let object = line
        .strip_suffix(',')
        .filter(|object| object.ends_with('}'));
    if is_document::<T>() {
        return without_trailing_commas(object.unwrap_or(line))
            .map(Some)
            .map_err(|cause| explain(line, &cause));
    }
    let value: Value =
        without_trailing_commas(object.unwrap_or(line)).map_err(|cause| explain(line, &cause))?;
    lenient::read(Input::Json(&value), decimal).map(Some)
}

/// The parser says where such a comma is, so none inside a string is touched. Each costs another
/// pass.
fn without_trailing_commas<T: DeserializeOwned + 'static>(text: &str) -> serde_json::Result<T> {
    let mut text = Cow::from(text);
    let mut passes = 0..8;
    loop {
        match parse(&text) {
            Err(cause)
                if cause.line() == 1
                    && cause.to_string().starts_with("trailing comma")
                    && passes.next().is_some() =>
            {
                let comma = text
                    .get(..cause.column())
                    .and_then(|before| before.rfind(','))
                    .ok_or(cause)?;
                text.to_mut().replace_range(comma..=comma, " ");
            }
            parsed => return parsed,
        }
    }
}

fn is_too_deep(line: &[u8]) -> bool {
    if memchr::memchr2_iter(b'[', b'{', line)
        .nth(MAX_DEPTH - 1)
        .is_none()
    {
        return false;
    }
    let mut depth = 0_usize;
    let mut in_text = false;
    let mut escaped = false;
    line.iter().any(|&byte| {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = in_text,
            b'"' => in_text = !in_text,
            b'[' | b'{' if !in_text => depth += 1,
            b']' | b'}' if !in_text => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth >= MAX_DEPTH
    })
}

fn explain(line: &str, cause: &serde_json::Error) -> String {
    let text = cause.to_string();
    let what = text
        .rsplit_once(" at line ")
        .map_or(&*text, |(what, _)| what);
    let rest = line
        .get(cause.column().saturating_sub(1)..)
        .unwrap_or_default();
    let hint = match line.trim() {
        _ if line.contains('\0') => "; the input looks binary or UTF-16, and must be UTF-8 text",
        _ if rest.starts_with("NaN") || rest.starts_with("Infinity") => {
            "; JSON has no NaN or Infinity, so write null"
        }
        "{" | "[" => {
            "; the input looks like indented JSON, which is read only if the input begins so"
        }
        trimmed if !trimmed.starts_with(['{', '[']) && trimmed.contains([',', ';', '\t']) => {
            "; the input looks like CSV, but no header names the record's fields, so see \
             `?format=csv` and `?columns=`"
        }
        _ if cause.classify() == Category::Eof => "; the line was cut short",
        _ => "",
    };
    format!("{what} at column {column}{hint}", column = cause.column())
}
