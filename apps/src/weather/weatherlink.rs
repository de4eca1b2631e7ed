//! The text export of WeatherLink, Davis's program: two rows of names, perhaps a row of dashes, and
//! then a record on each line. Cells are padded to the right edge of their names or have tabs
//! between them, or commas or semicolons if a spreadsheet has saved it since.

use std::ops::Range;

use serde_json::{Map, Value};
use tejo::{
    Timestamp,
    io::{Format, parse_cell},
};

use super::reading::{Field, Reading, field};

const COMPASS: [&str; 16] = [
    "N", "NNE", "NE", "ENE", "E", "ESE", "SE", "SSE", "S", "SSW", "SW", "WSW", "W", "WNW", "NW",
    "NNW",
];

pub(super) struct WeatherLink {
    pub(super) station: String,
}

struct Column {
    /// Both rows of its name, as in `wind_speed`.
    name: String,
    field: Option<&'static Field>,
}

/// The words of a line, with their places counted in characters.
fn words(line: &str) -> Vec<(Range<usize>, String)> {
    let mut words: Vec<(Range<usize>, String)> = Vec::new();
    for (at, letter) in line
        .chars()
        .enumerate()
        .filter(|(_, letter)| !letter.is_whitespace())
    {
        match words.last_mut().filter(|(place, _)| place.end == at) {
            Some((place, word)) => (place.end, ()) = (at + 1, word.push(letter)),
            None => words.push((at..at + 1, letter.into())),
        }
    }
    words
}

/// The cells of a line, unless it is padded. A decimal comma is no delimiter, so that is told from
/// the row of names.
fn split(line: &str, names: &str) -> Option<Vec<String>> {
    let delimiter = ['\t', ';', ',']
        .into_iter()
        .find(|delimiter| names.contains(*delimiter))?;
    let mut is_quoted = false;
    let cells = line.split(|letter| {
        is_quoted ^= letter == '"';
        letter == delimiter && !is_quoted
    });
    Some(
        cells
            .map(|cell| cell.trim().trim_matches('"').trim().to_owned())
            .collect(),
    )
}

fn cells(line: &str, names: &str) -> Vec<String> {
    split(line, names).unwrap_or_else(|| line.split_whitespace().map(String::from).collect())
}

fn names(upper: &str, lower: &str) -> Vec<String> {
    if let Some((upper, lower)) = split(upper, lower).zip(split(lower, lower)) {
        let upper = upper.into_iter().chain(std::iter::repeat(String::new()));
        let mut names: Vec<_> = lower
            .into_iter()
            .zip(upper)
            .map(|(lower, upper)| format!("{upper} {lower}"))
            .collect();
        while names.pop_if(|name| name.trim().is_empty()).is_some() {}
        return names;
    }
    // A number is the end of the name before it, as in `Temp 1`.
    let mut columns: Vec<(usize, String, String)> = Vec::new();
    for (place, word) in words(lower) {
        match columns.last_mut().filter(|_| word.parse::<u8>().is_ok()) {
            Some((end, _, name)) => (*end, *name) = (place.end, format!("{name} {word}")),
            None => columns.push((place.end, String::new(), word)),
        }
    }
    for (place, word) in words(upper) {
        let below = columns
            .iter()
            .position(|(end, ..)| *end > place.start)
            .unwrap_or(columns.len().saturating_sub(1));
        if let Some((_, upper, _)) = columns.get_mut(below) {
            *upper = format!("{upper} {word}");
        }
    }
    columns
        .into_iter()
        .map(|(_, upper, lower)| format!("{upper} {lower}"))
        .collect()
}

/// The last two rows of names in these lines: one with `Temp`, and below it one with `Date`, `Time`
/// and `Out`.
fn rows_of_names(head: &str) -> Option<(&str, &str)> {
    let has = |line, names, word: &str| {
        cells(line, names)
            .iter()
            .any(|cell| cell.eq_ignore_ascii_case(word))
    };
    let mut lines = head.trim_start_matches('\u{feff}').lines().rev();
    let lower = lines.next().filter(|lower| {
        ["date", "time", "out"]
            .iter()
            .all(|word| has(lower, lower, word))
    })?;
    Some((lines.find(|upper| has(upper, lower, "temp"))?, lower))
}

fn column(name: String) -> Column {
    let parts: Vec<_> = name
        .split(|letter: char| !letter.is_alphanumeric())
        .filter(|part| !part.is_empty())
        .collect();
    let name = parts.join("_").to_lowercase();
    Column {
        field: field(&name),
        name,
    }
}

impl WeatherLink {
    fn reading(&self, columns: &[Column], mut cells: Vec<String>) -> Result<Reading, String> {
        let lacking = "the two rows of names above it do not line up as `Date`, `Time` and `Temp Out`; \
             export it again";
        let place = |name| {
            columns
                .iter()
                .position(|column| column.name == name)
                .ok_or(lacking)
        };
        let date = place("date")?;
        let time = place("time")?;
        let _ = place("temp_out")?;
        if cells
            .get(time + 1)
            .is_some_and(|cell| ["a", "p", "am", "pm"].contains(&&*cell.to_lowercase()))
        {
            let half = cells.remove(time + 1);
            cells[time] += &half;
        }
        let found = cells.len();
        let wanted = columns.len();
        if found < wanted || cells[wanted..].iter().any(|cell| !cell.is_empty()) {
            return Err(format!(
                "it has {found} cells and the header has {wanted}; it may be cut short"
            ));
        }
        let time = parse_cell(&format!("{} {}", cells[date], cells[time]))?;
        let mut reading = Reading {
            station: Some(self.station.clone()),
            time,
            values: Vec::new(),
            other: Map::new(),
        };
        let measures = columns
            .iter()
            .zip(&cells)
            .filter(|(column, _)| !["date", "time"].contains(&&*column.name));
        for (Column { name, field }, cell) in measures {
            let point = COMPASS
                .iter()
                .position(|point| name.ends_with("dir") && point.eq_ignore_ascii_case(cell));
            // An export has no separators of thousands, so a comma is a decimal one.
            let number = match point {
                Some(point) => Ok(Some(point as f64 * 22.5)),
                None if cell.bytes().all(|byte| byte == b'-') => Ok(None),
                None => parse_cell::<Option<f64>>(&cell.replace(',', ".")),
            };
            match field {
                Some(field) => reading.values.extend(
                    number
                        .map_err(|why| format!("{name}: {why}"))?
                        .map(|number| (*field, number)),
                ),
                None => {
                    _ = reading.other.insert(
                        name.clone(),
                        number.map_or_else(|_| cell.as_str().into(), Value::from),
                    )
                }
            }
        }
        Ok(reading)
    }
}

impl Format<Reading> for WeatherLink {
    const NAME: &str = "weatherlink";

    fn head(&self, start: &[u8]) -> Option<usize> {
        let mut ends = (1..=start.len())
            .filter(|end| start[end - 1] == b'\n')
            .take(50);
        ends.find(|end| rows_of_names(&String::from_utf8_lossy(&start[..*end])).is_some())
    }

    fn decoder(
        &self,
        head: &[u8],
        _: Timestamp,
    ) -> impl FnMut(&[u8]) -> Result<Option<Reading>, String> {
        let head = String::from_utf8_lossy(head);
        let table = rows_of_names(&head).map(|(upper, lower)| {
            let columns: Vec<_> = names(upper, lower).into_iter().map(column).collect();
            (
                columns,
                [cells(upper, lower), cells(lower, lower)],
                lower.to_owned(),
            )
        });
        move |line| {
            let lacking = "there are no two rows of names above it, with `Temp Out`, `Date` and `Time`; \
                 export it again";
            let (columns, rows_of_names, lower) = table.as_ref().ok_or(lacking)?;
            let cells = cells(&String::from_utf8_lossy(line), lower);
            // Exports that were joined have their names again.
            if cells
                .iter()
                .all(|cell| cell.trim_matches(['-', '`']).is_empty())
                || rows_of_names.contains(&cells)
            {
                return Ok(None);
            }
            self.reading(columns, cells).map(Some)
        }
    }
}
