//! Hourly weather from the files of IPMA, the Portuguese weather service.
//!
//! Each file has one sensor. Its columns are year, month, day and hour in UTC, and then one for each station.

use std::{
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
    sync::OnceLock,
};

use serde::{Deserialize, Serialize};
use tejo::{Error, Lookup, Result, Shared, Timestamp, io::Endpoint, unblock};

/// IPMA's mark for a missing reading.
const MISSING: f64 = -990.0;

/// Readings by sensor and station.
pub(super) type Weather = BTreeMap<String, BTreeMap<String, Option<f64>>>;

/// Hours since the epoch.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Hour(i64);

impl Hour {
    pub(super) fn of(time: Timestamp) -> Self {
        Self(time.millis().div_euclid(3_600_000))
    }

    /// Month, day and hour. The weather of any year's files serves for every year.
    fn in_any_year(self) -> Option<[i8; 3]> {
        let time = jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::from_second(self.0 * 3600).ok()?);
        Some([time.month(), time.day(), time.hour()])
    }
}

pub(super) struct IpmaFiles {
    folder: PathBuf,
    tables: OnceLock<Vec<Table>>,
}

struct Table {
    sensor: String,
    stations: Vec<String>,
    /// Where each hour's readings begin.
    hours: HashMap<[i8; 3], usize>,
    readings: Vec<Option<f64>>,
}

impl IpmaFiles {
    pub(super) fn new(folder: &Endpoint) -> Result<Self> {
        let folder = folder.path().ok_or_else(|| Error::usage("--weather must be a folder of IPMA files"))?;
        Ok(Self { folder: folder.to_owned(), tables: OnceLock::new() })
    }
}

/// Sensors and their files, in order of name.
fn sensor_files(folder: &Path) -> Result<Vec<(String, PathBuf)>> {
    let sensor = |name: &str| Some(name.strip_prefix("ipma_")?.strip_suffix(".csv")?.rsplit_once('_')?.0.to_owned());
    let entries = folder.read_dir().and_then(Iterator::collect::<std::io::Result<Vec<_>>>);
    let entries = entries.map_err(|cause| Error::file("open the weather folder", folder, &cause))?;
    let mut files: Vec<_> =
        entries.iter().filter_map(|entry| Some((sensor(entry.file_name().to_str()?)?, entry.path()))).collect();
    if files.is_empty() {
        let folder = folder.display();
        return Err(Error::permanent(format!(
            "{folder} has no file named ipma_<sensor>_<year>.csv; give the folder that does"
        )));
    }
    files.sort();
    Ok(files)
}

impl Table {
    fn read(sensor: String, path: &Path) -> Result<Self> {
        let wrong = |line: u64, what: String| Error::permanent(format!("{path}:{line}: {what}", path = path.display()));
        let unreadable = |cause: csv::Error| wrong(cause.position().map_or(1, csv::Position::line), cause.to_string());
        let mut reader = csv::Reader::from_path(path).map_err(unreadable)?;
        let header: Vec<_> = reader.headers().map_err(unreadable)?.iter().map(|name| name.trim().to_owned()).collect();
        if header.len() < 5
            || !header.iter().zip(["ANO", "MS", "DI", "HR"]).all(|(name, known)| name.eq_ignore_ascii_case(known))
        {
            return Err(wrong(1, "the header must be ANO,MS,DI,HR and then the stations, with commas between".into()));
        }
        let mut table = Self { sensor, stations: header[4..].to_vec(), hours: HashMap::new(), readings: Vec::new() };
        let mut row = csv::StringRecord::new();
        while reader.read_record(&mut row).map_err(unreadable)? {
            let not_a_number = |column: usize| {
                let what = format!("`{cell}` under {name} is not a number", cell = &row[column], name = header[column]);
                wrong(row.position().map_or(0, csv::Position::line), what)
            };
            let part = |column: usize| row[column].trim().parse().map_err(|_| not_a_number(column));
            table.hours.insert([part(1)?, part(2)?, part(3)?], table.readings.len());
            for (column, cell) in row.iter().map(str::trim).enumerate().skip(4) {
                let reading = if cell.is_empty() { MISSING } else { cell.parse().map_err(|_| not_a_number(column))? };
                table.readings.push((reading != MISSING).then_some(reading));
            }
        }
        Ok(table)
    }
}

impl Lookup for IpmaFiles {
    type Key = Hour;
    type Value = Shared<Weather>;

    async fn open(&self) -> Result {
        if self.tables.get().is_none() {
            let folder = self.folder.clone();
            let read = move || {
                sensor_files(&folder)?
                    .into_iter()
                    .map(|(sensor, path)| Table::read(sensor, &path))
                    .collect::<Result<_>>()
            };
            let _ = self.tables.set(unblock(read).await?);
        }
        Ok(())
    }

    async fn get(&self, hour: &Hour) -> Result<Option<Self::Value>> {
        let of_sensor = |table: &Table| {
            let readings = &table.readings[*table.hours.get(&hour.in_any_year()?)?..];
            Some((table.sensor.clone(), table.stations.iter().cloned().zip(readings.iter().copied()).collect()))
        };
        let weather: Weather = self.tables.get().into_iter().flatten().filter_map(of_sensor).collect();
        Ok((!weather.is_empty()).then(|| Shared::new(weather)))
    }

    fn files(&self) -> Vec<PathBuf> {
        sensor_files(&self.folder).into_iter().flatten().map(|(_, path)| path).collect()
    }
}
