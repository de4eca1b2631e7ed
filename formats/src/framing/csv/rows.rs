//! Finds the rows and cells of CSV.
//!
//! The `csv` crate does not serve here. A source must find the ends of rows without parsing them, a
//! stray quote must cost one row and not the rest of the input, and a quote may follow a space.

use std::{borrow::Cow, ops::Range};

use memchr::{memchr, memchr2};

enum Cell {
    Bare(Range<usize>),
    /// What is between the quotes.
    Quoted(Range<usize>),
    /// It opens a quote that is not closed in good order.
    Stray,
}

/// The cell at `start`, and where the delimiter or line end after it is. `None` if that depends on
/// what comes next.
fn cell(bytes: &[u8], start: usize, delimiter: u8, at_end: bool) -> Option<(Cell, usize)> {
    let past = |from: usize, skipped: &[u8]| {
        from + bytes[from..]
            .iter()
            .take_while(|byte| skipped.contains(byte))
            .count()
    };
    let bare_end = || {
        memchr2(delimiter, b'\n', &bytes[start..])
            .map(|end| start + end)
            .or(at_end.then_some(bytes.len()))
    };
    let open = past(start, b" ");
    if bytes.get(open) != Some(&b'"') {
        return bare_end().map(|end| (Cell::Bare(start..end), end));
    }
    let mut from = open + 1;
    while let Some(close) = memchr(b'"', &bytes[from..]).map(|close| from + close) {
        if bytes.get(close + 1) == Some(&b'"') {
            from = close + 2;
            continue;
        }
        let end = past(close + 1, b" \r");
        return match bytes.get(end) {
            None if !at_end => None,
            Some(&next) if next != delimiter && next != b'\n' => {
                // As in `"Best" buy`, where the quotes are part of the text.
                bare_end().map(|end| {
                    (
                        if close < end {
                            Cell::Bare(start..end)
                        } else {
                            Cell::Stray
                        },
                        end,
                    )
                })
            }
            _ => Some((Cell::Quoted(open + 1..close), end)),
        };
    }
    bare_end().filter(|_| at_end).map(|end| (Cell::Stray, end))
}

/// The length of the first row with its line end, unless it is unfinished.
pub(crate) fn row_length(bytes: &[u8], delimiter: u8, at_end: bool) -> Option<usize> {
    let Some(first) = memchr2(b'"', b'\n', bytes) else {
        return (at_end && !bytes.is_empty()).then_some(bytes.len());
    };
    if bytes[first] == b'\n' {
        return Some(first + 1);
    }
    let mut start = memchr::memrchr(delimiter, &bytes[..first]).map_or(0, |before| before + 1);
    loop {
        start = cell(bytes, start, delimiter, at_end)?.1 + 1;
        if bytes.get(start - 1) != Some(&delimiter) {
            return Some(start.min(bytes.len()));
        }
    }
}

/// Adds the cells of one row. Those without quotes lose their padding.
pub(crate) fn split<'a>(
    row: &'a str,
    delimiter: u8,
    cells: &mut impl Extend<Cow<'a, str>>,
) -> Result<(), String> {
    let bytes = row.as_bytes();
    let mut start = 0;
    while let Some((found, end)) = cell(bytes, start, delimiter, true) {
        cells.extend([match found {
            Cell::Bare(range) => row[range].trim().into(),
            Cell::Quoted(range) if row[range.clone()].contains('"') => {
                row[range].replace("\"\"", "\"").into()
            }
            Cell::Quoted(range) => row[range].into(),
            Cell::Stray => {
                return Err(format!(
                    "the quote at byte {} is not closed; close it, or remove it",
                    start + 1
                ));
            }
        }]);
        if bytes.get(end) != Some(&delimiter) {
            break;
        }
        start = end + 1;
    }
    Ok(())
}
