//! Turns a file as it was saved into UTF-8 with one record on each line: unpacks gzip, converts UTF-16, and unfolds
//! a JSON array or indented JSON. What a file needs is told from its first bytes, not from its name.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

pub(super) type Input = Box<dyn Read + Send>;

/// Gives the first bytes of an input, and the input with those still in it.
fn peek(mut input: Input) -> io::Result<(Vec<u8>, Input)> {
    let mut start = Vec::new();
    input.by_ref().take(256).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(io::Cursor::new(start).chain(input))))
}

/// The input as lines, or nothing if it already is that. JSON is unfolded only if `unfold` allows it.
pub(super) fn unwrap(file: Input, unfold: bool) -> io::Result<Option<Input>> {
    let ((mut start, mut input), mut wrapped) = (peek(file)?, false);
    if start.starts_with(&[0x1f, 0x8b]) {
        ((start, input), wrapped) = (peek(Box::new(MultiGzDecoder::new(input)))?, true);
    }
    if start.starts_with(&[0xff, 0xfe]) || start.starts_with(&[0xfe, 0xff]) {
        ((start, input), wrapped) =
            (peek(Box::new(DecodeReaderBytesBuilder::new().strip_bom(true).build(input)))?, true);
    }
    let text = start.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(&start);
    if let Some(in_array) = folding(text).filter(|_| unfold) {
        input.read_exact(&mut [0; 3][..start.len() - text.len()])?;
        let unfolded =
            Unfolded { input: BufReader::with_capacity(64 << 10, input), scan: Scan { in_array, ..Scan::default() } };
        (input, wrapped) = (Box::new(unfolded), true);
    }
    Ok(wrapped.then_some(input))
}

/// Whether JSON that begins so is not one record on each line, and if so whether its records are in an array.
fn folding(start: &[u8]) -> Option<bool> {
    let (first, rest) = start.trim_ascii_start().split_first()?;
    let ends_line = rest.iter().take_while(|byte| byte.is_ascii_whitespace()).any(|byte| *byte == b'\n');
    match first {
        b'[' if ends_line || rest.trim_ascii_start().starts_with(b"{") || rest.trim_ascii() == b"]" => Some(true),
        b'{' if ends_line && rest.trim_ascii_start().starts_with(b"\"") => Some(false),
        _ => None,
    }
}

/// Puts each record on one line. It only follows brackets and strings, and leaves the checking to the decoder.
struct Unfolded {
    input: BufReader<Input>,
    scan: Scan,
}

#[derive(Default)]
struct Scan {
    /// Whether the outermost brackets are those of a list of records.
    in_array: bool,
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
            // JSON has no line break inside a string, so a quote is missing, and the damage ends here.
            b'\n' if self.in_text => {
                (self.in_text, self.escaped) = (false, false);
                Some(b' ')
            }
            _ if self.in_text => {
                (self.in_text, self.escaped) = (self.escaped || byte != b'"', !self.escaped && byte == b'\\');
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

impl Read for Unfolded {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let mut written = 0;
        while written == 0 && !out.is_empty() {
            let available = self.input.fill_buf()?;
            if available.is_empty() {
                let cut_short = self.scan.in_array && self.scan.depth > 0;
                return if cut_short {
                    Err(io::Error::other("its JSON array is not closed, so it was cut short"))
                } else {
                    Ok(0)
                };
            }
            let taken = available.len().min(out.len());
            for byte in available[..taken].iter().filter_map(|byte| self.scan.next(*byte)) {
                out[written] = byte;
                written += 1;
            }
            self.input.consume(taken);
        }
        Ok(written)
    }
}
