//! What the formats that are text have in common: character sets, lines and numbers.

pub(crate) mod number;

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use memchr::{memchr, memchr_iter, memrchr};

pub(crate) const UTF8_BOM: &[u8] = b"\xEF\xBB\xBF";

pub(crate) const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

/// The most that a tap shows of a chunk or a block.
const PREVIEW_BYTES: usize = 2000;

/// The text of a record that must be UTF-8.
pub(crate) fn from_utf8(bytes: &[u8]) -> Result<&str, String> {
    simdutf8::compat::from_utf8(bytes)
        .map_err(|cause| not_utf8(cause.valid_up_to(), diagnose(bytes).unwrap_or("convert it")))
}

/// The text of a record that is UTF-8, or was saved in Windows-1252, which includes Latin-1.
pub(crate) fn from_utf8_or_latin1(bytes: &[u8]) -> Result<Cow<'_, str>, String> {
    let valid_length = match simdutf8::compat::from_utf8(bytes) {
        Ok(text) => return Ok(text.into()),
        Err(cause) => cause.valid_up_to(),
    };
    if let Some(diagnosis) = diagnose(bytes) {
        return Err(not_utf8(valid_length, diagnosis));
    }
    let (text, _had_errors) = WINDOWS_1252.decode_without_bom_handling(bytes);
    Ok(text)
}

fn not_utf8(valid_length: usize, advice: &str) -> String {
    let position = valid_length + 1;
    format!("the record is not UTF-8 at byte {position}; {advice}")
}

/// What bytes that are not UTF-8 seem to be, unless that is Windows-1252. Any bytes can be decoded
/// as that, so its decoder cannot tell.
fn diagnose(bytes: &[u8]) -> Option<&'static str> {
    if bytes.starts_with(GZIP_MAGIC) {
        Some("it looks compressed with gzip, so unpack it")
    } else if utf16_encoding(bytes).is_some() {
        Some("it looks like UTF-16, so convert it")
    } else if is_binary(bytes) {
        Some("it looks binary")
    } else if bytes.utf8_chunks().any(|chunk| !chunk.valid().is_ascii()) {
        Some("part of it is, so it looks damaged")
    } else {
        None
    }
}

/// The kind of UTF-16 whose byte order mark `start` begins with.
pub(crate) fn utf16_encoding(start: &[u8]) -> Option<&'static Encoding> {
    let (encoding, _length) = Encoding::for_bom(start)?;
    (encoding != UTF_8).then_some(encoding)
}

/// Whether the bytes have a control character that text would not have.
pub(crate) fn is_binary(bytes: &[u8]) -> bool {
    bytes
        .iter()
        .any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace())
}

/// Whether a line is a comment, or the fence around text that was copied from Markdown.
pub(crate) fn is_comment(line: &[u8]) -> bool {
    let line = line.trim_ascii_start();
    ["//", "# ", "```"]
        .iter()
        .any(|start| line.starts_with(start.as_bytes()))
}

/// The length of the first line with its line end, if it has one.
#[inline]
pub(crate) fn line_length(bytes: &[u8]) -> Option<usize> {
    memchr(b'\n', bytes).map(|end| end + 1)
}

/// The bytes up to and including the last line end.
pub(crate) fn complete_lines(bytes: &[u8]) -> &[u8] {
    let length = memrchr(b'\n', bytes).map_or(0, |end| end + 1);
    &bytes[..length]
}

/// The number of lines, the last of which may lack its line end.
pub(crate) fn count_lines(bytes: &[u8]) -> usize {
    let has_open_line = bytes.last().is_some_and(|last| *last != b'\n');
    memchr_iter(b'\n', bytes).count() + usize::from(has_open_line)
}

/// The first `most` bytes, or all if there are fewer.
#[inline]
pub(crate) fn prefix(bytes: &[u8], most: usize) -> &[u8] {
    &bytes[..bytes.len().min(most)]
}

/// The beginning of some bytes as text, for someone who taps a channel.
pub(crate) fn preview(bytes: &[u8]) -> String {
    let shown = prefix(bytes, PREVIEW_BYTES);
    let ellipsis = if shown.len() < bytes.len() { "…" } else { "" };
    format!("{}{ellipsis}", String::from_utf8_lossy(shown).trim_end())
}
