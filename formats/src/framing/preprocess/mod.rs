//! Turns an input as it was saved into lines: unpacks gzip, converts UTF-16 and line ends that are
//! CR alone, and unfolds a JSON array or indented JSON. What an input needs is told from its first
//! bytes, not from its name.

use std::io::{self, Write};

use flate2::write::MultiGzDecoder;

use crate::{framing::rules::FramingRules, text::is_binary};

/// How much to give [`Preprocessor::push`] at a time. gzip can make a thousand times as much of it.
pub const PIECE_BYTES: usize = 8 << 10;

/// A stage that has seen this much and found no sign passes its input on as it is.
const PATIENCE: usize = 64 << 10;

/// The stages that an input needs or may still need, in order.
pub struct Preprocessor(Vec<Stage>);

enum Stage {
    /// Holds the first bytes until they tell.
    Looking(Look, Vec<u8>),
    Plain,
    Gzip(Box<MultiGzDecoder<Vec<u8>>>),
    Utf16(encoding_rs::Decoder),
    /// With whether the last byte was a CR.
    Returns(bool),
    Unfold(Scan),
}

/// The stage for an input that begins so, or `None` until more has come.
type Look = fn(&[u8]) -> Option<Stage>;

fn gzip(start: &[u8]) -> Option<Stage> {
    match start {
        [] | [0x1f] => None,
        [0x1f, 0x8b, ..] => Some(Stage::Gzip(MultiGzDecoder::new(Vec::new()).into())),
        _ => Some(Stage::Plain),
    }
}

fn utf16(start: &[u8]) -> Option<Stage> {
    match start {
        [] | [0xff | 0xfe] => None,
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
            Some(Stage::Utf16(encoding_rs::UTF_16LE.new_decoder()))
        }
        _ => Some(Stage::Plain),
    }
}

fn returns(start: &[u8]) -> Option<Stage> {
    let end = start
        .iter()
        .position(|byte| b"\r\n".contains(byte) || is_binary(&[*byte]))?;
    match start[end..].iter().find(|byte| **byte != b'\r')? {
        _ if start[end] != b'\r' || is_binary(start) => Some(Stage::Plain),
        b'\n' => Some(Stage::Plain),
        _ => Some(Stage::Returns(false)),
    }
}

fn folds(start: &[u8]) -> Option<Stage> {
    let text = start
        .strip_prefix(&b"\xEF\xBB\xBF"[..start.len().min(3)])
        .unwrap_or(start);
    let (first, rest) = text.trim_ascii_start().split_first()?;
    if !b"[{".contains(first) {
        return Some(Stage::Plain);
    }
    let ends_line = rest
        .iter()
        .take_while(|byte| byte.is_ascii_whitespace())
        .any(|byte| *byte == b'\n');
    let in_array = match (first, rest.trim_ascii()) {
        (_, []) => return None,
        (b'[', rest) if ends_line || rest[0] == b'{' || rest == b"]" => true,
        (b'{', [b'"', ..]) if ends_line => false,
        _ => return Some(Stage::Plain),
    };
    Some(Stage::Unfold(Scan {
        in_array,
        mark: start.len() - text.len(),
        ..Scan::default()
    }))
}

impl Stage {
    fn push(&mut self, bytes: &[u8], at_end: bool, out: &mut Vec<u8>) -> io::Result<()> {
        match self {
            Self::Looking(look, held) => {
                held.extend_from_slice(bytes);
                if let Some(stage) =
                    look(held).or((at_end || held.len() >= PATIENCE).then_some(Self::Plain))
                {
                    let held = std::mem::take(held);
                    *self = stage;
                    self.push(&held, at_end, out)?;
                }
            }
            Self::Plain => out.extend_from_slice(bytes),
            Self::Gzip(decoder) => {
                decoder.write_all(bytes).and_then(|()| {
                    if at_end {
                        decoder.try_finish()
                    } else {
                        decoder.flush()
                    }
                })?;
                out.append(decoder.get_mut());
            }
            Self::Utf16(decoder) => {
                let before = out.len();
                out.resize(
                    before
                        + decoder
                            .max_utf8_buffer_length(bytes.len())
                            .unwrap_or_default(),
                    0,
                );
                let (_, _, written, _) = decoder.decode_to_utf8(bytes, &mut out[before..], at_end);
                out.truncate(before + written);
            }
            Self::Returns(after_return) => out.extend(bytes.iter().filter_map(|&byte| {
                let completes = std::mem::replace(after_return, byte == b'\r') && byte == b'\n';
                (!completes).then_some(if byte == b'\r' { b'\n' } else { byte })
            })),
            Self::Unfold(scan) => {
                out.extend(
                    bytes[std::mem::take(&mut scan.mark)..]
                        .iter()
                        .filter_map(|byte| scan.next(*byte)),
                );
                if at_end && scan.in_array && scan.depth > 0 {
                    return Err(io::Error::other(
                        "its JSON array is not closed, so it was cut short",
                    ));
                }
            }
        }
        Ok(())
    }
}

impl Preprocessor {
    pub fn new(rules: &FramingRules) -> Self {
        let stages = if rules.is_blocks() {
            0
        } else if rules.is_registered() {
            1
        } else {
            3 + usize::from(rules.unfolds())
        };
        let looks: [Look; 4] = [gzip, utf16, returns, folds];
        Self(
            looks
                .into_iter()
                .take(stages)
                .map(|look| Stage::Looking(look, Vec::new()))
                .collect(),
        )
    }

    /// Whether the input is known to need nothing, so that it can be read without this.
    pub fn is_plain(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes the next bytes, and adds what comes of them to `out`. After the end it passes on
    /// anything as it is.
    pub fn push(&mut self, bytes: &[u8], at_end: bool, out: &mut Vec<u8>) -> io::Result<()> {
        let mut passed = std::borrow::Cow::from(bytes);
        for stage in &mut self.0 {
            let mut next = Vec::new();
            stage.push(&passed, at_end, &mut next)?;
            passed = next.into();
        }
        self.0
            .retain(|stage| !at_end && !matches!(stage, Stage::Plain));
        out.extend_from_slice(&passed);
        Ok(())
    }
}

/// Puts each record on one line. It only follows brackets and strings, and leaves the checking to
/// the decoder.
#[derive(Default)]
struct Scan {
    /// Whether the outermost brackets are those of a list of records.
    in_array: bool,
    /// The length of a byte order mark that is still to be left out.
    mark: usize,
    depth: usize,
    in_text: bool,
    escaped: bool,
    /// Whether the current line has anything on it.
    begun: bool,
}

impl Scan {
    /// What to write for a byte.
    fn next(&mut self, byte: u8) -> Option<u8> {
        let outside = self.depth <= usize::from(self.in_array);
        let written = match byte {
            // JSON has no line break inside a string, so a quote is missing, and the damage ends
            // here.
            b'\n' if self.in_text => {
                self.in_text = false;
                self.escaped = false;
                Some(b' ')
            }
            _ if self.in_text => {
                self.in_text = self.escaped || byte != b'"';
                self.escaped = !self.escaped && byte == b'\\';
                Some(byte)
            }
            b'[' if self.in_array && self.depth == 0 => {
                self.depth = 1;
                None
            }
            b']' if self.in_array && self.depth == 1 => {
                self.depth = 0;
                self.begun.then_some(b'\n')
            }
            b',' if outside => self.begun.then_some(b'\n'),
            b'\n' if outside && !self.in_array => self.begun.then_some(b'\n'),
            b' ' | b'\t' | b'\r' | b'\n' => self.begun.then_some(b' '),
            _ => {
                self.in_text = byte == b'"';
                self.depth = (self.depth + usize::from(b"[{".contains(&byte)))
                    .saturating_sub(usize::from(b"]}".contains(&byte)));
                Some(byte)
            }
        };
        self.begun = written.map_or(self.begun, |byte| byte != b'\n');
        written
    }
}
