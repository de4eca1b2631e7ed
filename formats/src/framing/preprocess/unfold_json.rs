//! Puts each record of a JSON array, or of indented JSON, on one line.
//!
//! It only follows brackets and strings, and leaves the checking to the decoder. So a damaged
//! record becomes a dead letter, where a parser would give up on the whole array.

use std::io;

use super::{Detection, Filter};
use crate::text::{UTF8_BOM, prefix};

pub(super) fn detect(start: &[u8]) -> Detection {
    // Only a part of the byte order mark may have come so far.
    let bom = prefix(UTF8_BOM, start.len());
    let text = start.strip_prefix(bom).unwrap_or(start);
    let Some((&bracket, rest)) = text.trim_ascii_start().split_first() else {
        return Detection::Undecided;
    };
    if !matches!(bracket, b'[' | b'{') {
        return Detection::NotNeeded;
    }

    let mut spaces = rest.iter().take_while(|byte| byte.is_ascii_whitespace());
    let bracket_ends_line = spaces.any(|byte| *byte == b'\n');
    let is_array = match (bracket, rest.trim_ascii()) {
        (_, []) => return Detection::Undecided,
        (b'[', [b'{', ..] | b"]") => true,
        (b'[', _) if bracket_ends_line => true,
        (b'{', [b'"', ..]) if bracket_ends_line => false,
        _ => return Detection::NotNeeded,
    };
    Detection::Needed(Box::new(JsonUnfolder {
        is_array,
        bom_length: start.len() - text.len(),
        ..JsonUnfolder::default()
    }))
}

#[derive(Default)]
struct JsonUnfolder {
    /// Whether the outermost brackets are those of a list of records.
    is_array: bool,
    /// The length of a byte order mark that is still to be left out.
    bom_length: usize,
    /// The number of brackets that are open.
    depth: usize,
    in_string: bool,
    is_after_backslash: bool,
    /// Whether the line that is being written has anything on it.
    line_has_content: bool,
}

impl Filter for JsonUnfolder {
    fn push(&mut self, bytes: &[u8], at_end: bool, out: &mut Vec<u8>) -> io::Result<()> {
        let bom_length = std::mem::take(&mut self.bom_length);
        for &byte in &bytes[bom_length..] {
            let written = if self.in_string {
                Some(self.inside_string(byte))
            } else {
                self.outside_string(byte)
            };
            if let Some(written) = written {
                self.line_has_content = written != b'\n';
                out.push(written);
            }
        }

        if at_end && self.is_array && self.depth > 0 {
            return Err(io::Error::other(
                "its JSON array is not closed, so it was cut short",
            ));
        }
        Ok(())
    }
}

impl JsonUnfolder {
    /// What to write for a byte of a string.
    fn inside_string(&mut self, byte: u8) -> u8 {
        if byte == b'\n' {
            // JSON has no line break inside a string, so a quote is missing, and the damage ends
            // here.
            self.in_string = false;
            self.is_after_backslash = false;
            return b' ';
        }
        self.in_string = self.is_after_backslash || byte != b'"';
        self.is_after_backslash = !self.is_after_backslash && byte == b'\\';
        byte
    }

    /// What to write for any other byte.
    fn outside_string(&mut self, byte: u8) -> Option<u8> {
        let is_between_records = self.depth <= usize::from(self.is_array);
        let line_end = self.line_has_content.then_some(b'\n');
        match byte {
            b'[' if self.is_array && self.depth == 0 => {
                self.depth = 1;
                return None;
            }
            b']' if self.is_array && self.depth == 1 => {
                self.depth = 0;
                return line_end;
            }
            b',' if is_between_records => return line_end,
            b'\n' if is_between_records && !self.is_array => return line_end,
            b' ' | b'\t' | b'\r' | b'\n' => return self.line_has_content.then_some(b' '),
            b'"' => self.in_string = true,
            b'[' | b'{' => self.depth += 1,
            b']' | b'}' => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        Some(byte)
    }
}
