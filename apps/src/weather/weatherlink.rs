//! The text export of WeatherLink, Davis's program: two rows of names, perhaps a row of dashes, and
//! then a record on each line. Cells are padded to the right edge of their names or have tabs
//! between them, or commas or semicolons if a spreadsheet has saved it since.

use std::ops::Range;

use serde_json::{Map, Value};
use tejo::{
    Timestamp,
    io::{Format, parse_cell},
};

use super::{
    measures::{Field, field},
    reading::Reading,
};

/// The header must end within this many lines of the start of the input.
const MAX_HEAD_LINES: usize = 50;

const COMPASS: [&str; 16] = [
    "N", "NNE", "NE", "ENE", "E", "ESE", "SE", "SSE", "S", "SSW", "SW", "WSW", "W", "WNW", "NW",
    "NNW",
];

/// The format, with the station that an export does not name.
pub(super) struct WeatherLink {
    pub(super) station: String,
}

/// How the cells of a line are told apart.
#[derive(Clone, Copy)]
enum Separator {
    Delimiter(char),
    /// The cells are padded with spaces.
    Padding,
}

impl Separator {
    /// Tells the separator from a row of names. A record could mislead, with a decimal comma.
    fn of(names: &str) -> Self {
        let mut delimiters = ['\t', ';', ','].into_iter();
        match delimiters.find(|delimiter| names.contains(*delimiter)) {
            Some(delimiter) => Self::Delimiter(delimiter),
            None => Self::Padding,
        }
    }

    fn cells(self, line: &str) -> Vec<String> {
        let Self::Delimiter(delimiter) = self else {
            return line.split_whitespace().map(String::from).collect();
        };

        let mut is_quoted = false;
        let cells = line.split(|letter| {
            is_quoted ^= letter == '"';
            letter == delimiter && !is_quoted
        });
        cells
            .map(|cell| cell.trim().trim_matches('"').trim().to_owned())
            .collect()
    }
}

/// A word of a padded line.
struct Word {
    text: String,
    /// Where the word stands in its line, counted in characters.
    place: Range<usize>,
}

fn words(line: &str) -> Vec<Word> {
    let mut words: Vec<Word> = Vec::new();
    for (position, letter) in line.chars().enumerate() {
        if letter.is_whitespace() {
            continue;
        }
        match words.last_mut() {
            Some(word) if word.place.end == position => {
                word.text.push(letter);
                word.place.end += 1;
            }
            _ => words.push(Word {
                text: letter.into(),
                place: position..position + 1,
            }),
        }
    }
    words
}

/// The two rows that name the columns. `Temp` above `Out` is the column `Temp Out`.
struct NameRows<'a> {
    upper: &'a str,
    lower: &'a str,
    separator: Separator,
}

impl<'a> NameRows<'a> {
    /// Finds the rows in lines whose last is the lower row, with `Date`, `Time` and `Out`. The
    /// upper row is the nearest line above it that has `Temp`.
    fn find(head: &'a str) -> Option<Self> {
        let mut lines = head.trim_start_matches('\u{feff}').lines().rev();
        let lower = lines.next()?;
        let separator = Separator::of(lower);
        let has_cell = |line: &str, name: &str| {
            let cells = separator.cells(line);
            cells.iter().any(|cell| cell.eq_ignore_ascii_case(name))
        };

        if !["date", "time", "out"]
            .iter()
            .all(|name| has_cell(lower, name))
        {
            return None;
        }
        let upper = lines.find(|line| has_cell(line, "temp"))?;
        Some(Self {
            upper,
            lower,
            separator,
        })
    }

    /// Each column's name, with its upper part first.
    fn column_names(&self) -> Vec<String> {
        match self.separator {
            Separator::Delimiter(_) => self.delimited_names(),
            Separator::Padding => self.padded_names(),
        }
    }

    fn delimited_names(&self) -> Vec<String> {
        let mut upper_cells = self.separator.cells(self.upper).into_iter();
        let mut names = Vec::new();
        for lower in self.separator.cells(self.lower) {
            let upper = upper_cells.next().unwrap_or_default();
            names.push(format!("{upper} {lower}"));
        }

        while names.last().is_some_and(|name| name.trim().is_empty()) {
            names.pop();
        }
        names
    }

    /// The lower row's words make the columns. An upper word belongs to the first column that ends
    /// after the word begins.
    fn padded_names(&self) -> Vec<String> {
        struct PaddedName {
            upper: String,
            lower: String,
            /// The column's right edge.
            end: usize,
        }

        let mut names: Vec<PaddedName> = Vec::new();
        for Word { text, place } in words(self.lower) {
            match names.last_mut() {
                // A number is the end of the name before it, as in `Temp 1`.
                Some(name) if text.parse::<u8>().is_ok() => {
                    name.lower = format!("{} {text}", name.lower);
                    name.end = place.end;
                }
                _ => names.push(PaddedName {
                    upper: String::new(),
                    lower: text,
                    end: place.end,
                }),
            }
        }

        for Word { text, place } in words(self.upper) {
            let below = names.iter().position(|name| name.end > place.start);
            let last = names.len().saturating_sub(1);
            if let Some(name) = names.get_mut(below.unwrap_or(last)) {
                name.upper = format!("{} {text}", name.upper);
            }
        }

        names
            .iter()
            .map(|name| format!("{} {}", name.upper, name.lower))
            .collect()
    }
}

struct Column {
    /// Both rows of the column's name, as in `wind_speed`.
    name: String,
    /// The column's field, if it is a known measure.
    field: Option<&'static Field>,
}

impl Column {
    fn new(written_name: &str) -> Self {
        let parts: Vec<_> = written_name
            .split(|letter: char| !letter.is_alphanumeric())
            .filter(|part| !part.is_empty())
            .collect();
        let name = parts.join("_").to_lowercase();
        Self {
            field: field(&name),
            name,
        }
    }

    /// The number in one of the column's cells. Dashes mean that it is missing.
    fn number(&self, cell: &str) -> Result<Option<f64>, String> {
        if self.name.ends_with("dir")
            && let Some(point) = COMPASS
                .iter()
                .position(|point| point.eq_ignore_ascii_case(cell))
        {
            return Ok(Some(point as f64 * 22.5));
        }
        if cell.bytes().all(|byte| byte == b'-') {
            return Ok(None);
        }
        // An export has no separators of thousands, so a comma is a decimal one.
        parse_cell(&cell.replace(',', "."))
    }
}

/// What the head of an export says about its lines.
struct Header {
    columns: Vec<Column>,
    separator: Separator,
    /// The cells of the two rows of names. Exports that were joined have those rows again.
    name_rows: [Vec<String>; 2],
}

impl Header {
    fn parse(head: &str) -> Option<Self> {
        let rows = NameRows::find(head)?;
        let names = rows.column_names();
        Some(Self {
            columns: names.iter().map(|name| Column::new(name)).collect(),
            separator: rows.separator,
            name_rows: [rows.upper, rows.lower].map(|row| rows.separator.cells(row)),
        })
    }

    fn required_column(&self, name: &str) -> Result<usize, &'static str> {
        let index = self.columns.iter().position(|column| column.name == name);
        index.ok_or(
            "the two rows of names above the line do not line up as `Date`, `Time` and \
             `Temp Out`; export it again",
        )
    }

    /// Decodes a line. A blank line, a row of dashes and a row of names are no reading.
    fn decode(&self, line: &str, station: &str) -> Result<Option<Reading>, String> {
        let cells = self.separator.cells(line);
        let is_rule = cells
            .iter()
            .all(|cell| cell.trim_matches(['-', '`']).is_empty());
        if is_rule || self.name_rows.contains(&cells) {
            return Ok(None);
        }
        self.reading(cells, station).map(Some)
    }

    fn reading(&self, mut cells: Vec<String>, station: &str) -> Result<Reading, String> {
        let date = self.required_column("date")?;
        let time = self.required_column("time")?;
        self.required_column("temp_out")?;

        // In a padded line, `12:05 am` has become two cells.
        if cells.get(time + 1).is_some_and(|cell| is_am_or_pm(cell)) {
            let half_of_day = cells.remove(time + 1);
            cells[time] += &half_of_day;
        }

        let found = cells.len();
        let expected = self.columns.len();
        if found < expected || cells[expected..].iter().any(|cell| !cell.is_empty()) {
            return Err(format!(
                "the line has {found} cells and the header has {expected}; it may be cut short"
            ));
        }

        let mut reading = Reading {
            station: Some(station.to_owned()),
            time: parse_cell(&format!("{} {}", cells[date], cells[time]))?,
            values: Vec::new(),
            other: Map::new(),
        };
        for (column, cell) in self.columns.iter().zip(&cells) {
            if column.name != "date" && column.name != "time" {
                add_cell(&mut reading, column, cell)?;
            }
        }
        Ok(reading)
    }
}

fn is_am_or_pm(cell: &str) -> bool {
    matches!(cell.to_lowercase().as_str(), "a" | "p" | "am" | "pm")
}

/// Adds a cell to a reading. A measure must be a number, but any other column may hold text.
fn add_cell(reading: &mut Reading, column: &Column, cell: &str) -> Result<(), String> {
    let Column { name, field } = column;
    match (field, column.number(cell)) {
        (Some(field), Ok(Some(number))) => reading.values.push((field, number)),
        (Some(_), Ok(None)) => {}
        (Some(_), Err(cause)) => return Err(format!("{name}: {cause}")),
        (None, number) => {
            let value = number.map_or_else(|_| cell.into(), Value::from);
            reading.other.insert(name.clone(), value);
        }
    }
    Ok(())
}

impl Format<Reading> for WeatherLink {
    const NAME: &str = "weatherlink";

    /// The head ends with the lower row of names.
    fn head(&self, start: &[u8]) -> Option<usize> {
        let line_ends = (1..=start.len()).filter(|end| start[end - 1] == b'\n');
        line_ends
            .take(MAX_HEAD_LINES)
            .find(|end| NameRows::find(&String::from_utf8_lossy(&start[..*end])).is_some())
    }

    fn decoder(
        &self,
        head: &[u8],
        _: Timestamp,
    ) -> impl FnMut(&[u8]) -> Result<Option<Reading>, String> {
        let header = Header::parse(&String::from_utf8_lossy(head));
        move |line| {
            let header = header.as_ref().ok_or(
                "there are no two rows of names above the line, with `Temp Out`, `Date` and \
                 `Time`; export it again",
            )?;
            header.decode(&String::from_utf8_lossy(line), &self.station)
        }
    }
}
