//! A [`Reading`] as it came, and the [`CleanReading`] in metric units that is made of it.

use std::{fmt, sync::LazyLock};

use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{self, IgnoredAny, MapAccess, Visitor},
    ser::SerializeMap,
};
use serde_json::{Map, Value};
use tejo::Timestamp;

use super::{
    measures::{FIELDS, Field, MEASURES, OUTPUT_NAMES, OUTSIDE_TEMPERATURE, PRESSURE, field},
    units::Units,
};

/// A reading in any of the input formats, with its values in the units in which they came.
pub(super) struct Reading {
    pub(super) station: Option<String>,
    pub(super) time: Timestamp,
    pub(super) values: Vec<(&'static Field, f64)>,
    /// An export's columns that are no known measure, as they were written.
    pub(super) other: Map<String, Value>,
}

/// A value or none for each of [`MEASURES`], in metric units.
type MetricValues = [Option<f64>; MEASURES.len()];

/// A temperature in Fahrenheit, Celsius, Kelvin and Rankine.
#[derive(Clone, Serialize, Deserialize)]
struct Temperature {
    f: f64,
    c: f64,
    k: f64,
    r: f64,
}

impl Temperature {
    fn from_celsius(celsius: f64) -> Self {
        Self {
            f: round_to_tenth(celsius * 1.8 + 32.0),
            c: round_to_tenth(celsius),
            k: round_to_tenth(celsius + 273.15),
            r: round_to_tenth(celsius * 1.8 + 491.67),
        }
    }
}

/// A record of the output. Each station's newest is also kept as state.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct CleanReading {
    pub(super) station: String,
    pub(super) time: Timestamp,
    /// The outside temperature, which is therefore left out of `measures`.
    temperature: Option<Temperature>,
    #[serde(
        flatten,
        serialize_with = "write_measures",
        deserialize_with = "read_measures"
    )]
    measures: MetricValues,
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    other: Map<String, Value>,
}

fn write_measures<S: Serializer>(
    measures: &MetricValues,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let named = OUTPUT_NAMES.iter().zip(measures);
    serializer.collect_map(named.skip(OUTSIDE_TEMPERATURE + 1))
}

fn read_measures<'de, D: Deserializer<'de>>(deserializer: D) -> Result<MetricValues, D::Error> {
    let named = Map::deserialize(deserializer)?;
    Ok(OUTPUT_NAMES
        .each_ref()
        .map(|name| named.get(name)?.as_f64()))
}

/// Rounds halves away from zero, also those that binary cannot hold exactly, such as 294.65.
fn round_to_tenth(value: f64) -> f64 {
    let nudge = value.signum() * 1e-9;
    // Adding zero turns -0.0 into 0.0.
    (value * 10.0 + nudge).round() / 10.0 + 0.0
}

impl Reading {
    /// Converts the reading. `default_station` and `units` stand in for what it does not name.
    pub(super) fn clean(
        &self,
        default_station: Option<&str>,
        units: &Units,
    ) -> Result<CleanReading, String> {
        let station = self.station.as_deref().or(default_station);
        let station = station.unwrap_or_default().trim();
        if station.is_empty() {
            return Err("the reading names no station; give one with --station".into());
        }

        let mut measures = self.metric_values(units)?;
        let celsius = measures[OUTSIDE_TEMPERATURE].take();
        let temperature = celsius.map(Temperature::from_celsius);
        if let Some(Temperature { c, .. }) = temperature
            && !(-100.0..=100.0).contains(&c)
        {
            return Err(format!(
                "{c} °C is no air temperature; write null for a missing one, and check the unit"
            ));
        }

        Ok(CleanReading {
            station: station.to_owned(),
            time: self.time,
            temperature,
            measures: measures.map(|value| value.map(round_to_tenth)),
            other: self.other.clone(),
        })
    }

    fn metric_values(&self, units: &Units) -> Result<MetricValues, String> {
        let barometer = self
            .values
            .iter()
            .find(|(field, _)| field.measure == PRESSURE && field.unit.is_none())
            .map(|(_, value)| *value);

        let mut measures = [None; MEASURES.len()];
        for (field, value) in &self.values {
            let unit = match field.unit {
                Some(unit) => unit,
                None => units.assumed(MEASURES[field.measure].quantity, barometer)?,
            };
            measures[field.measure] = Some(unit.to_metric(*value));
        }
        Ok(measures)
    }
}

impl Serialize for Reading {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(3 + self.values.len()))?;
        map.serialize_entry("station", &self.station)?;
        map.serialize_entry("time", &self.time)?;
        for (field, value) in &self.values {
            map.serialize_entry(&field.name, value)?;
        }
        map.serialize_entry("other", &self.other)?;
        map.end()
    }
}

/// A reading is read as a struct, so that the CSV reader can find a header by its field names.
impl<'de> Deserialize<'de> for Reading {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        static NAMES: LazyLock<Vec<&str>> = LazyLock::new(|| {
            let mut names = vec!["station", "time", "other"];
            names.extend(FIELDS.iter().map(|field| field.name.as_str()));
            names
        });
        deserializer.deserialize_struct("Reading", &NAMES, ReadingVisitor)
    }
}

struct ReadingVisitor;

impl<'de> Visitor<'de> for ReadingVisitor {
    type Value = Reading;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a reading with a station, a time and measures")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Reading, A::Error> {
        let mut station = None;
        let mut time = None;
        let mut values = Vec::new();
        let mut other = None;

        while let Some(name) = map.next_key::<compact_str::CompactString>()? {
            match name.as_str() {
                "station" => station = map.next_value()?,
                "time" => time = Some(map.next_value()?),
                "other" => other = map.next_value()?,
                name => {
                    let Some(field) = field(name).or_else(|| field(&name.to_lowercase())) else {
                        map.next_value::<IgnoredAny>()?;
                        continue;
                    };
                    if let Some(value) = map.next_value::<Option<f64>>()? {
                        values.push((field, value));
                    }
                }
            }
        }

        let time = time.ok_or_else(|| de::Error::missing_field("time"))?;
        Ok(Reading {
            station,
            time,
            values,
            other: other.unwrap_or_default(),
        })
    }
}
