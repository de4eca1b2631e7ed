//! Finds a table's header, delimiter and decimal mark in its first lines.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    framing::csv::rows,
    shape::field_for,
    text::number::{Decimal, evident_mark},
    text::{is_remark, text},
};

pub(crate) const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];

/// How many rows are looked at for the usual width and the decimal mark.
const SAMPLE: usize = 200;

#[derive(Serialize, Deserialize)]
pub struct Header {
    pub(crate) delimiter: u8,
    /// Without the unnamed ones at the end.
    pub(crate) columns: Vec<String>,
    pub(crate) decimal: Decimal,
}

/// The cells of the rows at the start of `bytes`, with where each row ends.
fn sample(bytes: &[u8], delimiter: u8) -> impl Iterator<Item = (Vec<String>, usize)> {
    let mut end = 0;
    let rows = std::iter::from_fn(move || {
        let row = &bytes[end..][..rows::row_length(&bytes[end..], delimiter, true)?];
        end += row.len();
        let row = if is_remark(row) {
            "".into()
        } else {
            text(row).unwrap_or_default()
        };
        let mut cells = Vec::new();
        let _ = rows::split(&row, delimiter, &mut cells);
        Some((
            cells.iter().map(|cell| cell.trim().to_owned()).collect(),
            end,
        ))
    });
    rows.take(SAMPLE)
}

/// How many cells a row has up to its last that is not empty.
pub(crate) fn used_width(cells: &[impl AsRef<str>]) -> usize {
    cells
        .iter()
        .rposition(|cell| !cell.as_ref().is_empty())
        .map_or(0, |last| last + 1)
}

/// The most frequent of the widths above 0, and how often it occurs.
fn usual(widths: impl Iterator<Item = usize>) -> (usize, usize) {
    let mut counts = BTreeMap::new();
    for width in widths.filter(|width| *width > 0) {
        *counts.entry(width).or_insert(0) += 1;
    }
    counts
        .into_iter()
        .max_by_key(|(_, count)| *count)
        .unwrap_or((0, 0))
}

/// The delimiter that gives the most rows the same number of cells.
fn steadiest(bytes: &[u8], delimiters: &[u8]) -> u8 {
    let steadiness = |delimiter: &u8| {
        let (width, count) =
            usual(sample(bytes, *delimiter).map(|(cells, _)| cells.len() - cells.len().min(1)));
        // A decimal comma in every row looks steady too, but is missing from the header.
        (count, width)
    };
    delimiters
        .iter()
        .rev()
        .copied()
        .max_by_key(steadiness)
        .unwrap_or(b',')
}

impl Header {
    /// `body` is the start of what follows the header.
    fn new(mut columns: Vec<String>, delimiter: u8, body: &[u8]) -> Self {
        columns.truncate(used_width(&columns));
        let marks: Vec<_> = sample(body, delimiter)
            .flat_map(|(cells, _)| cells)
            .filter_map(|cell| evident_mark(&cell))
            .collect();
        let decimal = match marks.first() {
            Some(first) if marks.iter().all(|mark| mark == first) => *first,
            _ if delimiter == b';' => Decimal::Doubtful,
            _ => Decimal::Unknown,
        };
        Self {
            delimiter,
            columns,
            decimal,
        }
    }

    /// For rows whose columns the user has named.
    pub(crate) fn given(columns: &[String], bytes: &[u8], delimiters: &[u8]) -> Self {
        Self::new(columns.to_vec(), steadiest(bytes, delimiters), bytes)
    }

    /// The header and its length, if `bytes` begin with a line that names at least two of the
    /// fields, or the only one.
    pub(crate) fn naming(
        fields: &'static [&'static str],
        bytes: &[u8],
        delimiters: &[u8],
    ) -> Option<(Self, usize)> {
        let is_known = |name: &&String| {
            field_for(name, fields)
                .or_else(|| field_for(name.split_once('.')?.0, fields))
                .is_some()
        };
        let readings = delimiters.iter().rev().filter_map(|&delimiter| {
            let (cells, end) = sample(bytes, delimiter).next()?;
            Some((cells.iter().filter(is_known).count(), cells, end, delimiter))
        });
        let (known, cells, end, delimiter) =
            readings.max_by_key(|(known, cells, ..)| (*known, cells.len()))?;
        (known >= fields.len().clamp(1, 2))
            .then(|| (Self::new(cells, delimiter, &bytes[end..]), end))
    }

    /// With no names to go by, the header is the first row that is as wide as most are. Gives where
    /// it ends.
    pub(crate) fn guess(bytes: &[u8], delimiters: &[u8]) -> Option<(Self, usize)> {
        let delimiter = steadiest(bytes, delimiters);
        let (width, _) = usual(sample(bytes, delimiter).map(|(cells, _)| used_width(&cells)));
        let (cells, end) =
            sample(bytes, delimiter).find(|(cells, _)| used_width(cells) >= width.max(1))?;
        Some((Self::new(cells, delimiter, &bytes[end..]), end))
    }
}
