//! The text export of WeatherLink, Davis's program: two rows of names, perhaps a row of dashes, and then a record on
//! each line. Cells have tabs between them, or are padded to the right edge of their names.

use std::ops::Range;

use serde_json::{Map, Value};
use tejo::{Timestamp, io::Format};

use super::reading::{Field, Reading, field};

const COMPASS: [&str; 16] =
    ["N", "NNE", "NE", "ENE", "E", "ESE", "SE", "SSE", "S", "SSW", "SW", "WSW", "W", "WNW", "NW", "NNW"];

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
    for (at, letter) in line.chars().enumerate().filter(|(_, letter)| !letter.is_whitespace()) {
        match words.last_mut().filter(|(place, _)| place.end == at) {
            Some((place, word)) => (place.end, ()) = (at + 1, word.push(letter)),
            None => words.push((at..at + 1, letter.into())),
        }
    }
    words
}

fn names(upper: &str, lower: &str) -> Vec<String> {
    if lower.contains('\t') {
        let upper = upper.split('\t').chain(std::iter::repeat(""));
        return lower.trim_end().split('\t').zip(upper).map(|(lower, upper)| format!("{upper} {lower}")).collect();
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
        let below = columns.iter().position(|(end, ..)| *end > place.start).unwrap_or(columns.len().saturating_sub(1));
        columns.get_mut(below).into_iter().for_each(|(_, upper, _)| *upper = format!("{upper} {word}"));
    }
    columns.into_iter().map(|(_, upper, lower)| format!("{upper} {lower}")).collect()
}

fn columns(head: &str) -> Result<Vec<Column>, String> {
    let mut rows = head.lines().rev().filter(|line| !line.trim().is_empty());
    let (lower, upper) = (rows.next().unwrap_or_default(), rows.next().unwrap_or_default());
    let column = |name: String| {
        let parts: Vec<_> =
            name.split(|letter: char| !letter.is_alphanumeric()).filter(|part| !part.is_empty()).collect();
        let name = parts.join("_").to_lowercase();
        Column { field: field(&name), name }
    };
    let columns: Vec<_> = names(upper, lower).into_iter().map(column).collect();
    match columns.iter().any(|column| column.name == "temp_out") {
        true => Ok(columns),
        false => {
            Err("the two rows of names above it have no `Temp Out`; export it again, and leave those as they are"
                .into())
        }
    }
}

fn is_names(line: &str) -> bool {
    let words: Vec<_> = line.split_whitespace().take(3).map(str::to_lowercase).collect();
    matches!(&words[..], [date, time, next] if date == "date" && time == "time" && field(next).is_none() && next != "station")
}

impl WeatherLink {
    fn reading(&self, columns: &[Column], line: &str) -> Result<Reading, String> {
        let mut cells: Vec<String> = match line.contains('\t') {
            true => line.trim_end_matches(['\r', '\n']).split('\t').map(|cell| cell.trim().to_owned()).collect(),
            false => line.split_whitespace().map(String::from).collect(),
        };
        if cells.get(2).is_some_and(|cell| ["a", "p", "am", "pm"].contains(&&*cell.to_lowercase())) {
            let half = cells.remove(2);
            cells[1] += &half;
        }
        if cells.len() < columns.len().max(2) || cells[columns.len()..].iter().any(|cell| !cell.is_empty()) {
            return Err(format!(
                "it has {} cells and the header has {}; it may be cut short",
                cells.len(),
                columns.len()
            ));
        }
        let time: Timestamp =
            format!("{} {}", cells[0], cells[1]).parse().map_err(|cause: tejo::Error| cause.to_string())?;
        let mut reading = Reading { station: Some(self.station.clone()), time, values: Vec::new(), other: Map::new() };
        for (Column { name, field }, cell) in columns.iter().zip(&cells).skip(2) {
            let point = || COMPASS.iter().position(|point| point == cell).map(|index| index as f64 * 22.5);
            let number = cell.replace(',', ".").parse().ok().filter(|number: &f64| number.is_finite());
            let is_missing = cell.bytes().all(|byte| byte == b'-');
            match (field, number.or_else(|| point().filter(|_| name.ends_with("dir")))) {
                (Some(field), Some(number)) => reading.values.push((field, number)),
                (Some(_), None) if is_missing => {}
                (Some(_), None) => {
                    return Err(format!("`{cell:.40}` under {name} is not a number; a missing value is `---`"));
                }
                (None, number) => {
                    let text = || if is_missing { Value::Null } else { cell.as_str().into() };
                    reading.other.insert(name.clone(), number.map_or_else(text, Value::from));
                }
            }
        }
        Ok(reading)
    }
}

impl Format<Reading> for WeatherLink {
    const NAME: &str = "weatherlink";

    fn head(&self, start: &[u8]) -> Option<usize> {
        let (mut end, mut lines) = (0, start.split_inclusive(|byte| *byte == b'\n').take(50).enumerate());
        lines.find_map(|(number, line)| {
            end += line.len();
            (number > 0 && line.ends_with(b"\n") && is_names(&String::from_utf8_lossy(line))).then_some(end)
        })
    }

    fn decoder(&self, head: &[u8], _: Timestamp) -> impl FnMut(&[u8]) -> Result<Option<Reading>, String> {
        let head = String::from_utf8_lossy(head);
        let columns = columns(&head);
        move |line| {
            let line = String::from_utf8_lossy(line);
            // Exports that were joined have their names again.
            let is_rule = line.chars().all(|letter| letter == '-' || letter == '`' || letter.is_whitespace());
            if is_rule || head.lines().any(|names| names.trim() == line.trim()) {
                return Ok(None);
            }
            self.reading(columns.as_ref()?, &line).map(Some)
        }
    }
}
