//! Finds the rows and cells of CSV.
//!
//! The `csv` crate does not serve here. A source must find the ends of rows without parsing them, a
//! stray quote must cost one row and not the rest of the input, and a quote may follow a space.

use std::{borrow::Cow, ops::Range};

use memchr::{memchr, memchr2, memrchr};

/// What [`split`] does with the spaces around a cell that has no quotes.
#[derive(Clone, Copy)]
pub(crate) enum Padding {
    Trim,
    Keep,
}

struct ScannedCell {
    content: CellContent,
    /// The offset of the delimiter or line end after the cell.
    end: usize,
}

enum CellContent {
    Bare(Range<usize>),
    /// What is between the quotes.
    Quoted(Range<usize>),
    /// The cell opens a quote that is not closed in good order.
    StrayQuote,
}

/// The offset of the first byte from `start` on that is not one of `skipped`.
fn skip(bytes: &[u8], start: usize, skipped: &[u8]) -> usize {
    let rest = bytes[start..].iter();
    start + rest.take_while(|byte| skipped.contains(byte)).count()
}

/// The offset of the quote that closes the one at `open`. Two quotes in a row stand for one.
fn closing_quote(bytes: &[u8], open: usize) -> Option<usize> {
    let mut from = open + 1;
    loop {
        let quote = from + memchr(b'"', &bytes[from..])?;
        if bytes.get(quote + 1) != Some(&b'"') {
            return Some(quote);
        }
        from = quote + 2;
    }
}

/// The cell at `start`, or `None` if that depends on what comes after `bytes`.
fn scan_cell(bytes: &[u8], start: usize, delimiter: u8, at_end: bool) -> Option<ScannedCell> {
    let bare_end = || match memchr2(delimiter, b'\n', &bytes[start..]) {
        Some(length) => Some(start + length),
        None => at_end.then_some(bytes.len()),
    };
    let cell = |content, end| Some(ScannedCell { content, end });

    let open = skip(bytes, start, b" ");
    if bytes.get(open) != Some(&b'"') {
        let end = bare_end()?;
        return cell(CellContent::Bare(start..end), end);
    }

    let Some(close) = closing_quote(bytes, open) else {
        if !at_end {
            return None;
        }
        return cell(CellContent::StrayQuote, bare_end()?);
    };
    let end = skip(bytes, close + 1, b" \r");
    match bytes.get(end) {
        None if !at_end => None,
        Some(&next) if next != delimiter && next != b'\n' => {
            let end = bare_end()?;
            if close < end {
                // As in `"Best" buy`, where the quotes are part of the text.
                cell(CellContent::Bare(start..end), end)
            } else {
                cell(CellContent::StrayQuote, end)
            }
        }
        _ => cell(CellContent::Quoted(open + 1..close), end),
    }
}

/// The length of the first row with its line end, unless it is unfinished.
pub(crate) fn row_length(bytes: &[u8], delimiter: u8, at_end: bool) -> Option<usize> {
    let Some(first) = memchr2(b'"', b'\n', bytes) else {
        return (at_end && !bytes.is_empty()).then_some(bytes.len());
    };
    if bytes[first] == b'\n' {
        return Some(first + 1);
    }

    // The cells before the one with the first quote need no scanning.
    let mut start = memrchr(delimiter, &bytes[..first]).map_or(0, |before| before + 1);
    loop {
        let end = scan_cell(bytes, start, delimiter, at_end)?.end;
        start = end + 1;
        if bytes.get(end) != Some(&delimiter) {
            return Some(start.min(bytes.len()));
        }
    }
}

/// Adds the cells of one row to `cells`. After an error, those before the bad one are there.
pub(crate) fn split<'a>(
    row: &'a str,
    delimiter: u8,
    padding: Padding,
    cells: &mut impl Extend<Cow<'a, str>>,
) -> Result<(), String> {
    let bytes = row.as_bytes();
    let mut start = 0;
    while let Some(ScannedCell { content, end }) = scan_cell(bytes, start, delimiter, true) {
        let text = match content {
            CellContent::Bare(range) => match padding {
                Padding::Trim => row[range].trim().into(),
                Padding::Keep => row[range].trim_end_matches('\r').into(),
            },
            CellContent::Quoted(range) => unescape(&row[range]),
            CellContent::StrayQuote => {
                return Err(format!(
                    "the quote at byte {position} is not closed; close it, or remove it",
                    position = start + 1
                ));
            }
        };
        cells.extend([text]);
        if bytes.get(end) != Some(&delimiter) {
            break;
        }
        start = end + 1;
    }
    Ok(())
}

fn unescape(quoted: &str) -> Cow<'_, str> {
    if quoted.contains('"') {
        quoted.replace("\"\"", "\"").into()
    } else {
        quoted.into()
    }
}

/// The number of cells in a row up to its last that is not empty.
pub(crate) fn used_width(cells: &[impl AsRef<str>]) -> usize {
    let last_used = cells.iter().rposition(|cell| !cell.as_ref().is_empty());
    last_used.map_or(0, |index| index + 1)
}
