//! Converts UTF-16 that begins with a byte order mark to UTF-8.

use std::io;

use super::{Detection, Filter};
use crate::text::utf16_encoding;

pub(super) fn detect(start: &[u8]) -> Detection {
    match utf16_encoding(start) {
        Some(encoding) => Detection::Needed(Box::new(encoding.new_decoder_with_bom_removal())),
        None if matches!(start, [] | [0xff | 0xfe]) => Detection::Undecided,
        None => Detection::NotNeeded,
    }
}

impl Filter for encoding_rs::Decoder {
    fn push(&mut self, bytes: &[u8], at_end: bool, out: &mut Vec<u8>) -> io::Result<()> {
        let start = out.len();
        let room = self.max_utf8_buffer_length(bytes.len()).unwrap_or_default();
        out.resize(start + room, 0);
        let (_, _, written, _) = self.decode_to_utf8(bytes, &mut out[start..], at_end);
        out.truncate(start + written);
        Ok(())
    }
}

/// For a source that is `strict`. The whole input is refused, because most lines of UTF-16 would
/// pass for UTF-8 with a NUL after each letter.
pub(super) fn detect_and_refuse(start: &[u8]) -> Detection {
    match detect(start) {
        Detection::Needed(_) => Detection::Needed(Box::new(RefuseUtf16)),
        other => other,
    }
}

struct RefuseUtf16;

impl Filter for RefuseUtf16 {
    fn push(&mut self, _: &[u8], _: bool, _: &mut Vec<u8>) -> io::Result<()> {
        Err(io::Error::other(
            "the input is UTF-16, which is refused because of `strict`; convert it to UTF-8",
        ))
    }
}
