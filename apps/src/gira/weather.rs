//! Hourly weather from the files of IPMA, the Portuguese weather service.
//!
//! Each file has one sensor. Its columns are year, month, day and hour in UTC, and then one for
//! each station.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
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

/// Readings by sensor and station.
pub(super) type Weather = BTreeMap<String, Readings>;

/// Hours since the epoch.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Hour(i64);

impl Hour {
    pub(super) fn of(time: Timestamp) -> Self {
        Self(time.millis().div_euclid(3_600_000))
    }

    /// Month, day and hour. The weather of any year's files serves for every year.
    pub(super) fn in_any_year(self) -> Option<[i8; 3]> {
        let time =
            jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::from_second(self.0 * 3600).ok()?);
        Some([time.month(), time.day(), time.hour()])
    }
}

pub(super) struct IpmaFiles {
    folder: PathBuf,
    sensors: OnceLock<Sensors>,
}

/// One row of a file, by column.
type Readings = BTreeMap<CompactString, Option<f64>>;

type Cell = (CompactString, Option<f64>);

/// The same as it is read and kept, which for tens of thousands takes a fraction of the time and
/// memory.
struct Row(Vec<Cell>);

impl Serialize for Row {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(column, reading)| (column, reading)))
    }
}

impl<'de> Deserialize<'de> for Row {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::with_capacity(8)))
    }
}

impl<'de> Visitor<'de> for Row {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a row of readings")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut cells: A) -> Result<Self, A::Error> {
        while let Some(cell) = cells.next_entry()? {
            self.0.push(cell);
        }
        Ok(self)
    }
}

/// Each sensor's readings by month, day and hour.
pub(super) struct Sensors(pub(super) BTreeMap<String, HashMap<[i8; 3], Vec<Cell>>>);

impl IpmaFiles {
    pub(super) fn new(folder: &Path) -> Self {
        Self {
            folder: folder.to_owned(),
            sensors: OnceLock::new(),
        }
    }
}

/// Sensors and their files, in order of name.
fn sensor_files(folder: &Path) -> Result<Vec<(String, PathBuf)>> {
    let sensor = |name: &str| {
        Some(
            name.strip_prefix("ipma_")?
                .strip_suffix(".csv")?
                .rsplit_once('_')?
                .0
                .to_owned(),
        )
    };
    let entries = folder
        .read_dir()
        .and_then(Iterator::collect::<std::io::Result<Vec<_>>>);
    let entries =
        entries.map_err(|cause| Error::file("open the weather folder", folder, &cause))?;
    let mut files: Vec<_> = entries
        .iter()
        .filter_map(|entry| Some((sensor(entry.file_name().to_str()?)?, entry.path())))
        .collect();
    if files.is_empty() {
        let folder = folder.display();
        return Err(Error::permanent(format!(
            "{folder} has no file named ipma_<sensor>_<year>.csv; give the folder that does"
        )));
    }
    files.sort();
    Ok(files)
}

/// Takes the month, day and hour out of a row, which leaves the stations.
fn by_hour(Row(cells): &Row) -> Result<([i8; 3], Vec<Cell>), String> {
    const DATE: [&str; 4] = ["ANO", "MS", "DI", "HR"];
    let [year, month, day, hour] = DATE.map(|name| {
        let lacking = || {
            format!(
                "it has nothing under {name}; the header must be ANO,MS,DI,HR and then the stations"
            )
        };
        cells
            .iter()
            .find(|(column, _)| column.eq_ignore_ascii_case(name))
            .and_then(|(_, number)| Some((*number)? as i8))
            .ok_or_else(lacking)
    });
    let mut stations = Vec::with_capacity(cells.len().saturating_sub(DATE.len()));
    let readings = cells
        .iter()
        .filter(|(column, _)| !DATE.iter().any(|name| column.eq_ignore_ascii_case(name)));
    stations.extend(readings.map(|(column, reading)| {
        (
            column.clone(),
            reading.filter(|reading| *reading != MISSING),
        )
    }));
    year.and(Ok(([month?, day?, hour?], stations)))
}

impl Sensors {
    /// Reads the files with a pipeline of their own, so that they may be saved in any way that an
    /// input may.
    pub(super) fn read(folder: &Path) -> Result<Self> {
        let pipeline = Pipeline::new("ipma").fail_on_dead_letter();
        let mut tables = Vec::new();
        for (number, (sensor, path)) in sensor_files(folder)?.into_iter().enumerate() {
            let rows = pipeline
                .source(&format!("file{number}"), read(path)?)
                .try_map(by_hour);
            tables.push((sensor, rows.collect(&format!("table{number}"))));
        }
        pipeline.run()?;
        let mut sensors = BTreeMap::<_, HashMap<_, _>>::new();
        for (sensor, rows) in tables {
            sensors.entry(sensor).or_default().extend(rows.take());
        }
        Ok(Self(sensors))
    }

    pub(super) fn at(&self, hour: [i8; 3]) -> Option<Weather> {
        let readings = self.0.iter().filter_map(|(sensor, hours)| {
            Some((sensor.clone(), hours.get(&hour)?.iter().cloned().collect()))
        });
        Some(readings.collect()).filter(|weather: &Weather| !weather.is_empty())
    }
}

impl Lookup for IpmaFiles {
    type Key = Hour;
    type Value = Shared<Weather>;

    async fn open(&self) -> Result {
        if self.sensors.get().is_none() {
            let folder = self.folder.clone();
            let _ = self
                .sensors
                .set(unblock(move || Sensors::read(&folder)).await?);
        }
        Ok(())
    }

    async fn get(&self, hour: &Hour) -> Result<Option<Self::Value>> {
        Ok(self
            .sensors
            .get()
            .and_then(|sensors| sensors.at(hour.in_any_year()?))
            .map(Shared::new))
    }

    fn files(&self) -> Vec<PathBuf> {
        sensor_files(&self.folder)
            .into_iter()
            .flatten()
            .map(|(_, path)| path)
            .collect()
    }
}
