//! Undoes how an input was saved, so that the splitter sees UTF-8 with one record on each line.
//!
//! The input passes through a chain of filters: gzip, UTF-16, line ends that are CR alone, and JSON
//! that is an array or indented. Whether it needs each is told from the first bytes that reach that
//! filter, not from its name. Sources push bytes as they arrive, so the libraries' pulling readers
//! do not serve.
//!
//! # Invariants
//!
//! - Stored positions count the bytes that come out of the chain. A change to what a filter writes
//!   makes a resumed pipeline skip or repeat records.

mod carriage_returns;
mod gzip;
mod unfold_json;
mod utf16;

use std::{borrow::Cow, io};

use super::{FormatChoice, FramingRules};
use crate::registry::NamedFormat;

/// How much to give [`Preprocessor::push`] at a time. gzip can make a thousand times as much of it.
pub const PIECE_BYTES: usize = 8 << 10;

/// A filter that is still undecided after this much input is not needed.
const MAX_DETECTION_BYTES: usize = 64 << 10;

/// Turns a stream of bytes into another.
trait Filter: Send + Sync {
    /// Takes the next bytes, and adds what comes of them to `out`.
    fn push(&mut self, bytes: &[u8], at_end: bool, out: &mut Vec<u8>) -> io::Result<()>;
}

/// Whether an input needs a filter, as far as its start shows.
enum Detection {
    Undecided,
    NotNeeded,
    Needed(Box<dyn Filter>),
}

type Detect = fn(start: &[u8]) -> Detection;

/// One place in the chain.
enum Stage {
    /// Holds the first bytes back until they tell whether the filter is needed.
    Detecting {
        detect: Detect,
        start: Vec<u8>,
    },
    Filtering(Box<dyn Filter>),
    PassingThrough,
}

impl Stage {
    fn push(&mut self, bytes: &[u8], at_end: bool, out: &mut Vec<u8>) -> io::Result<()> {
        match self {
            Self::Detecting { detect, start } => {
                start.extend_from_slice(bytes);
                let may_wait = !at_end && start.len() < MAX_DETECTION_BYTES;
                let decided = match detect(start) {
                    Detection::Undecided if may_wait => return Ok(()),
                    Detection::Undecided | Detection::NotNeeded => Self::PassingThrough,
                    Detection::Needed(filter) => Self::Filtering(filter),
                };
                let start = std::mem::take(start);
                *self = decided;
                self.push(&start, at_end, out)
            }
            Self::Filtering(filter) => filter.push(bytes, at_end, out),
            Self::PassingThrough => {
                out.extend_from_slice(bytes);
                Ok(())
            }
        }
    }
}

/// The filters that one input needs or may still need, in order.
pub struct Preprocessor {
    stages: Vec<Stage>,
}

impl Preprocessor {
    /// A preprocessor at the start of an input.
    pub fn new(rules: &FramingRules) -> Self {
        let utf16: Detect = if rules.is_strict {
            utf16::detect_and_refuse
        } else {
            utf16::detect
        };
        let chain: &[Detect] = match rules.choice {
            FormatChoice::Blocks(_) => &[],
            // It may be binary, which the filters for text would damage.
            FormatChoice::Named(NamedFormat::Registered(_)) => &[gzip::detect],
            FormatChoice::Any | FormatChoice::Named(NamedFormat::Json) => &[
                gzip::detect,
                utf16,
                carriage_returns::detect,
                unfold_json::detect,
            ],
            _ => &[gzip::detect, utf16, carriage_returns::detect],
        };
        let stages = chain.iter().map(|&detect| Stage::Detecting {
            detect,
            start: Vec::new(),
        });
        Self {
            stages: stages.collect(),
        }
    }

    /// Whether the input is known to need no filter, so that it can be read without this.
    pub fn is_plain(&self) -> bool {
        self.stages.is_empty()
    }

    /// Takes the next bytes, and adds what comes of them to `out`. After the end it passes on
    /// anything as it is.
    pub fn push(&mut self, bytes: &[u8], at_end: bool, out: &mut Vec<u8>) -> io::Result<()> {
        let mut bytes = Cow::from(bytes);
        for stage in &mut self.stages {
            let mut filtered = Vec::new();
            stage.push(&bytes, at_end, &mut filtered)?;
            bytes = filtered.into();
        }
        out.extend_from_slice(&bytes);

        self.stages
            .retain(|stage| !at_end && !matches!(stage, Stage::PassingThrough));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{encoding::gzip, options::DecodeOptions, shape::RecordShape};

    fn preprocess(input: &[u8], piece_size: usize, strict: bool) -> io::Result<Vec<u8>> {
        let options = DecodeOptions {
            strict,
            ..DecodeOptions::default()
        };
        let rules =
            FramingRules::new(&options, FormatChoice::Any, RecordShape::Other, vec![]).unwrap();
        let mut preprocessor = Preprocessor::new(&rules);
        let mut out = Vec::new();
        for piece in input.chunks(piece_size) {
            preprocessor.push(piece, false, &mut out)?;
        }
        preprocessor.push(&[], true, &mut out)?;
        Ok(out)
    }

    fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
        let marked = format!("\u{feff}{text}");
        marked.encode_utf16().flat_map(to_bytes).collect()
    }

    #[test]
    fn the_output_is_the_same_however_the_input_is_cut() {
        let array = "[\r{\"a\": \"é,]\"},\r{\"a\":\r2}\r]";
        let unfolded = "{\"a\": \"é,]\"}\n{\"a\": 2} \n";
        let packed = gzip(&utf16(array, u16::to_le_bytes)).unwrap().to_vec();
        for (input, expected) in [
            (b"a\r\nb\r\n".to_vec(), "a\r\nb\r\n"),
            (b"a\rb\r\nc".to_vec(), "a\nb\nc"),
            (utf16("é\n", u16::to_be_bytes), "é\n"),
            (format!("\u{feff}{array}").into_bytes(), unfolded),
            (packed, unfolded),
        ] {
            for piece_size in [1, 2, 7, PIECE_BYTES] {
                let output = preprocess(&input, piece_size, false).unwrap();
                assert_eq!(String::from_utf8(output).unwrap(), expected);
            }
        }
    }

    #[test]
    fn strict_refuses_utf16() {
        let error = preprocess(&utf16("1\n", u16::to_le_bytes), 1, true).unwrap_err();
        assert!(error.to_string().contains("because of `strict`"), "{error}");
    }
}
