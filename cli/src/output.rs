//! Writes to standard output, and formats text, figures and tables for a terminal.

use std::{
    io::{self, Write},
    time::Duration,
};

use indicatif::HumanCount;
use serde_json::Value;
use tejo_core::{Error, Result};
use terminal_size::{Width, terminal_size};

/// Units of time, each with its length in seconds, from the longest down.
const TIME_UNITS: [(&str, f64); 6] = [
    ("years", 31_557_600.0),
    ("days", 86_400.0),
    ("h", 3600.0),
    ("min", 60.0),
    ("s", 1.0),
    ("ms", 1e-3),
];
const SMALLEST_TIME_UNIT: (&str, f64) = ("µs", 1e-6);

/// The width for text that goes to a file or a pipe.
const DEFAULT_WIDTH: usize = 100;

/// Writes to standard output. Unlike `print!`, it does not panic when the reader has left.
pub fn print(text: &str) -> Result {
    let mut stdout = io::stdout().lock();
    stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush())
        .map_err(|cause| Error::file("write", "stdout".as_ref(), &cause))
}

/// Writes indented JSON to standard output.
pub(crate) fn print_json(value: &Value) -> Result {
    print(&format!("{value:#}\n"))
}

/// The number of columns that help is wrapped to. It is found as clap finds it for `--help`.
pub(crate) fn terminal_width() -> usize {
    if let Some((Width(columns), _)) = terminal_size() {
        return columns.into();
    }
    let columns = std::env::var("COLUMNS").unwrap_or_default();
    columns.parse().unwrap_or(DEFAULT_WIDTH)
}

/// Escapes the control characters in text that came from input, because a terminal would obey them.
pub(crate) fn printable(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if character.is_control() {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// A JSON value as text: a string without its quotes, and anything else as JSON.
pub(crate) fn unquoted(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// Lines the rows' cells up in columns.
pub(crate) fn table<const N: usize>(rows: &[[String; N]]) -> String {
    let mut widths = [0; N];
    for row in rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.chars().count().max(*width);
        }
    }

    let mut text = String::new();
    for row in rows {
        let mut line = String::new();
        for (cell, width) in row.iter().zip(widths) {
            line += &format!("{cell:width$}  ");
        }
        text += line.trim_end();
        text.push('\n');
    }
    text
}

/// A number rounded to a whole one, with its thousands separated.
pub(crate) fn count(number: f64) -> String {
    HumanCount(number.round() as u64).to_string()
}

/// A duration with three significant digits, in the longest unit that it has one of.
pub(crate) fn duration(duration: Duration) -> String {
    let seconds = duration.as_secs_f64();
    let (unit, unit_seconds) = TIME_UNITS
        .into_iter()
        .find(|(_, unit_seconds)| seconds >= *unit_seconds)
        .unwrap_or(SMALLEST_TIME_UNIT);

    let amount = seconds / unit_seconds;
    let decimals = match amount {
        ..10.0 => 2,
        10.0..100.0 => 1,
        _ => 0,
    };
    format!("{amount:.decimals$} {unit}")
}
