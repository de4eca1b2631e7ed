//! Hourly weather from the files of IPMA, the Portuguese weather service.
//!
//! Each file has one sensor. Its columns are year, month, day and hour in UTC, and then one for
//! each station. The year is ignored, so the weather of any year's files serves for every year.

use std::{
    collections::{BTreeMap, HashMap},
    fmt, io,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use compact_str::CompactString;
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{MapAccess, Visitor},
};
use tejo::{Error, Result, prelude::*, unblock};

/// IPMA's mark for a missing reading.
const MISSING: f64 = -990.0;

/// The columns of a row's year, month, day and hour.
const DATE_COLUMNS: [&str; 4] = ["ANO", "MS", "DI", "HR"];

/// The readings of one hour, by sensor and then by station.
pub(crate) type HourlyWeather = BTreeMap<String, BTreeMap<CompactString, Option<f64>>>;

/// Hours since the epoch.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct EpochHour(i64);

impl EpochHour {
    pub(super) fn of(time: Timestamp) -> Self {
        Self(time.millis().div_euclid(3_600_000))
    }

    /// This hour without its year, unless it is outside the calendar's range.
    pub(super) fn of_year(self) -> Option<HourOfYear> {
        let instant = jiff::Timestamp::from_second(self.0 * 3600).ok()?;
        let time = jiff::tz::Offset::UTC.to_datetime(instant);
        Some(HourOfYear {
            month: time.month(),
            day: time.day(),
            hour: time.hour(),
        })
    }
}

/// An hour of any year, in UTC.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct HourOfYear {
    pub(super) month: i8,
    pub(super) day: i8,
    pub(super) hour: i8,
}

/// Pairs of a column's name and its number. For tens of thousands of rows, lists take a fraction of
/// the time and memory that maps do.
type Cells = Vec<(CompactString, Option<f64>)>;

/// One row of a file. It is read and written as a map.
struct IpmaRow {
    cells: Cells,
}

impl Serialize for IpmaRow {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.cells.iter().map(|(column, number)| (column, number)))
    }
}

impl<'de> Deserialize<'de> for IpmaRow {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(IpmaRowVisitor)
    }
}

struct IpmaRowVisitor;

impl<'de> Visitor<'de> for IpmaRowVisitor {
    type Value = IpmaRow;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a row of readings")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<IpmaRow, A::Error> {
        let mut cells = Vec::with_capacity(8);
        while let Some(cell) = map.next_entry()? {
            cells.push(cell);
        }
        Ok(IpmaRow { cells })
    }
}

impl IpmaRow {
    /// Splits the row into its hour and the readings of the stations.
    fn hour_and_stations(&self) -> Result<(HourOfYear, Cells), String> {
        let [year, month, day, hour] = DATE_COLUMNS.map(|name| self.date_part(name));
        // The year is not used, but a row without one is not IPMA's.
        year?;
        let hour = HourOfYear {
            month: month?,
            day: day?,
            hour: hour?,
        };

        let mut stations = Vec::with_capacity(self.cells.len().saturating_sub(DATE_COLUMNS.len()));
        for (column, reading) in &self.cells {
            let is_date = DATE_COLUMNS
                .iter()
                .any(|name| column.eq_ignore_ascii_case(name));
            if !is_date {
                let reading = reading.filter(|reading| *reading != MISSING);
                stations.push((column.clone(), reading));
            }
        }
        Ok((hour, stations))
    }

    fn date_part(&self, name: &str) -> Result<i8, String> {
        let mut cells = self.cells.iter();
        match cells.find(|(column, _)| column.eq_ignore_ascii_case(name)) {
            Some((_, Some(number))) => Ok(*number as i8),
            _ => Err(format!(
                "the row has nothing under {name}; the header must be ANO,MS,DI,HR and then the \
                 stations"
            )),
        }
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SensorFile {
    sensor: String,
    path: PathBuf,
}

/// The sensor in a file name of the form `ipma_<sensor>_<year>.csv`.
fn sensor_of(file_name: &str) -> Option<&str> {
    let sensor_and_year = file_name.strip_prefix("ipma_")?.strip_suffix(".csv")?;
    let (sensor, _year) = sensor_and_year.rsplit_once('_')?;
    Some(sensor)
}

/// The folder's weather files, in order of sensor and name. There must be at least one.
fn sensor_files(folder: &Path) -> Result<Vec<SensorFile>> {
    let unreadable = |cause: io::Error| Error::file("open the weather folder", folder, &cause);

    let mut files = Vec::new();
    for entry in folder.read_dir().map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        if let Some(sensor) = entry.file_name().to_str().and_then(sensor_of) {
            files.push(SensorFile {
                sensor: sensor.to_owned(),
                path: entry.path(),
            });
        }
    }

    if files.is_empty() {
        let folder = folder.display();
        return Err(Error::permanent(format!(
            "{folder} has no file named ipma_<sensor>_<year>.csv; give the folder that does"
        )));
    }
    files.sort();
    Ok(files)
}

/// The readings of all files in a folder.
pub(crate) struct WeatherTable {
    by_sensor: BTreeMap<String, HashMap<HourOfYear, Cells>>,
}

impl WeatherTable {
    /// Reads the files with a pipeline of their own, so that they may be saved in any way that an
    /// input may. It blocks.
    pub(crate) fn read(folder: &Path) -> Result<Self> {
        let pipeline = Pipeline::new("ipma").fail_on_dead_letter();
        let mut outputs = Vec::new();
        for (number, file) in sensor_files(folder)?.into_iter().enumerate() {
            let rows = pipeline
                .source(&format!("file{number}"), read(file.path)?)
                .try_map(IpmaRow::hour_and_stations)
                .collect(&format!("table{number}"));
            outputs.push((file.sensor, rows));
        }
        pipeline.run()?;

        let mut by_sensor = BTreeMap::<_, HashMap<_, _>>::new();
        for (sensor, rows) in outputs {
            by_sensor.entry(sensor).or_default().extend(rows.take());
        }
        Ok(Self { by_sensor })
    }

    /// The hour's weather, if any sensor has a row for it.
    pub(crate) fn at(&self, hour: HourOfYear) -> Option<HourlyWeather> {
        let mut weather = HourlyWeather::new();
        for (sensor, hours) in &self.by_sensor {
            if let Some(stations) = hours.get(&hour) {
                weather.insert(sensor.clone(), stations.iter().cloned().collect());
            }
        }
        (!weather.is_empty()).then_some(weather)
    }

    /// The hours for which any sensor has a row.
    #[cfg(feature = "redis")]
    pub(crate) fn hours(&self) -> std::collections::BTreeSet<HourOfYear> {
        let hours = self.by_sensor.values().flat_map(HashMap::keys);
        hours.copied().collect()
    }

    #[cfg(feature = "redis")]
    pub(crate) fn sensor_count(&self) -> usize {
        self.by_sensor.len()
    }
}

/// A lookup in a folder of files, which are read once, when it is opened.
pub(super) struct IpmaFiles {
    folder: PathBuf,
    table: OnceLock<WeatherTable>,
}

impl IpmaFiles {
    pub(super) fn new(folder: &Path) -> Self {
        Self {
            folder: folder.to_owned(),
            table: OnceLock::new(),
        }
    }
}

impl Lookup for IpmaFiles {
    type Key = EpochHour;
    type Value = Shared<HourlyWeather>;

    async fn open(&self) -> Result {
        if self.table.get().is_none() {
            let folder = self.folder.clone();
            let table = unblock(move || WeatherTable::read(&folder)).await?;
            self.table.get_or_init(|| table);
        }
        Ok(())
    }

    async fn get(&self, hour: &EpochHour) -> Result<Option<Self::Value>> {
        let weather = self.table.get().and_then(|table| table.at(hour.of_year()?));
        Ok(weather.map(Shared::new))
    }

    /// A folder that cannot be listed has no files here. `open` reports that error.
    fn files(&self) -> Vec<PathBuf> {
        let files = sensor_files(&self.folder).unwrap_or_default();
        files.into_iter().map(|file| file.path).collect()
    }
}
