//! Finds the header, the delimiter and the decimal mark of CSV in its first lines.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::rows::{self, Padding, used_width};
use crate::{
    shape::field_for,
    text::{
        from_utf8_or_latin1, is_comment,
        number::{DecimalStyle, evident_style},
    },
};

/// The delimiters that are tried. Of two that fit equally well, the earlier is taken.
pub(crate) const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];

/// The number of rows that are looked at for the usual width and the decimal mark.
const SAMPLE_ROWS: usize = 200;

/// What is needed to decode the rows of one input. It is stored as `Header`.
#[derive(Serialize, Deserialize)]
#[serde(rename = "Header")]
pub struct CsvHeader {
    pub(crate) delimiter: u8,
    /// The names of the columns, without the unnamed ones at the end.
    pub(crate) columns: Vec<String>,
    pub(crate) decimal: DecimalStyle,
}

impl CsvHeader {
    /// `body` is the start of what follows the header.
    fn new(mut columns: Vec<String>, delimiter: u8, body: &[u8]) -> Self {
        columns.truncate(used_width(&columns));
        Self {
            delimiter,
            columns,
            decimal: decimal_style(body, delimiter),
        }
    }

    /// The header that `row` of `bytes` is, and the offset at which it ends.
    fn of_row(row: SampledRow, delimiter: u8, bytes: &[u8]) -> (Self, usize) {
        (Self::new(row.cells, delimiter, &bytes[row.end..]), row.end)
    }

    /// The header for rows whose columns the user has named.
    pub(crate) fn given(columns: &[String], bytes: &[u8], delimiters: &[u8]) -> Self {
        let delimiter = most_consistent_delimiter(bytes, delimiters);
        Self::new(columns.to_vec(), delimiter, bytes)
    }

    /// The header and its length, if `bytes` begin with a line that names at least two of the
    /// fields, or the only one.
    pub(crate) fn naming(
        fields: &'static [&'static str],
        bytes: &[u8],
        delimiters: &[u8],
    ) -> Option<(Self, usize)> {
        let candidates = delimiters.iter().rev().filter_map(|&delimiter| {
            let row = sample(bytes, delimiter).next()?;
            let names = row.cells.iter();
            Some(Candidate {
                known_names: names.filter(|name| names_field(name, fields)).count(),
                row,
                delimiter,
            })
        });
        let best = candidates.max_by_key(|found| (found.known_names, found.row.cells.len()))?;

        let is_header = best.known_names >= fields.len().clamp(1, 2);
        is_header.then(|| Self::of_row(best.row, best.delimiter, bytes))
    }

    /// With no names to go by, the header is the first row that is as wide as most are. Also gives
    /// the offset at which it ends.
    pub(crate) fn guess(bytes: &[u8], delimiters: &[u8]) -> Option<(Self, usize)> {
        let delimiter = most_consistent_delimiter(bytes, delimiters);
        let widths = sample(bytes, delimiter).map(|row| used_width(&row.cells));
        let width = usual_width(widths).width.max(1);
        let row = sample(bytes, delimiter).find(|row| used_width(&row.cells) >= width)?;
        Some(Self::of_row(row, delimiter, bytes))
    }
}

/// A line that may be the header, as one delimiter splits it.
struct Candidate {
    row: SampledRow,
    delimiter: u8,
    /// The number of its cells that name a field.
    known_names: usize,
}

/// Whether a column stands for a field, or as `field.part` for a part of one.
fn names_field(name: &str, fields: &'static [&'static str]) -> bool {
    let is_field = |name| field_for(name, fields).is_some();
    is_field(name)
        || name
            .split_once('.')
            .is_some_and(|(outer, _)| is_field(outer))
}

struct SampledRow {
    cells: Vec<String>,
    /// The offset at which the row ends.
    end: usize,
}

/// The rows at the start of `bytes`. A comment, or a row that is no text, counts as an empty one.
fn sample(bytes: &[u8], delimiter: u8) -> impl Iterator<Item = SampledRow> {
    let mut end = 0;
    let rows = std::iter::from_fn(move || {
        let rest = &bytes[end..];
        let row = &rest[..rows::row_length(rest, delimiter, true)?];
        end += row.len();
        let cells = sampled_cells(row, delimiter);
        Some(SampledRow { cells, end })
    });
    rows.take(SAMPLE_ROWS)
}

fn sampled_cells(row: &[u8], delimiter: u8) -> Vec<String> {
    let text = if is_comment(row) {
        "".into()
    } else {
        from_utf8_or_latin1(row).unwrap_or_default()
    };
    let mut cells = Vec::new();
    // The decoder reports a stray quote. The cells before it are evidence enough here.
    let _ = rows::split(&text, delimiter, Padding::Trim, &mut cells);
    cells.iter().map(|cell| cell.trim().to_owned()).collect()
}

/// The style that all the numbers in the first rows agree on.
fn decimal_style(body: &[u8], delimiter: u8) -> DecimalStyle {
    let styles: Vec<_> = sample(body, delimiter)
        .flat_map(|row| row.cells)
        .filter_map(|cell| evident_style(&cell))
        .collect();
    match styles.first() {
        Some(first) if styles.iter().all(|style| style == first) => *first,
        _ if delimiter == b';' => DecimalStyle::Ambiguous,
        _ => DecimalStyle::Unknown,
    }
}

/// A width, and how many rows have it. More rows rank higher, and then a greater width does.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct WidthCount {
    rows: usize,
    width: usize,
}

/// The most frequent of the widths above 0.
fn usual_width(widths: impl Iterator<Item = usize>) -> WidthCount {
    let mut counts = BTreeMap::new();
    for width in widths.filter(|width| *width > 0) {
        *counts.entry(width).or_insert(0) += 1;
    }
    let counts = counts.into_iter();
    let usual = counts.map(|(width, rows)| WidthCount { rows, width }).max();
    usual.unwrap_or_default()
}

/// The delimiter that occurs equally often in the most rows.
///
/// A decimal comma in every row looks consistent too, but it is missing from the header.
fn most_consistent_delimiter(bytes: &[u8], delimiters: &[u8]) -> u8 {
    let consistency = |delimiter: &u8| {
        let rows = sample(bytes, *delimiter);
        usual_width(rows.map(|row| row.cells.len().saturating_sub(1)))
    };
    let best = delimiters.iter().rev().copied().max_by_key(consistency);
    best.unwrap_or(b',')
}
