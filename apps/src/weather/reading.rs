//! A reading as it came, and as it leaves.

use std::{fmt, sync::LazyLock};

use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{self, IgnoredAny, MapAccess, Visitor},
    ser::SerializeMap,
};
use serde_json::{Map, Value};
use tejo::Timestamp;

use super::units::{Quantity, Quantity::*, Unit, Units};

/// The names of each measure, the first of which it is written under. A field is one of them with a
/// unit, or without.
const MEASURES: [(&str, Quantity); 26] = [
    ("temp_out temperature temp", Temperature),
    ("humidity humidity_out hum_out out_hum", Fixed("pct")),
    ("pressure barometer bar", Pressure),
    ("wind_speed wind", Speed),
    ("wind_dir wind_direction", Fixed("deg")),
    ("wind_gust hi_speed", Speed),
    ("wind_gust_dir hi_dir", Fixed("deg")),
    ("wind_run", Distance),
    ("rain", Rain),
    ("rain_rate", RainRate),
    ("rain_day", Rain),
    ("temp_high hi_temp", Temperature),
    ("temp_low low_temp", Temperature),
    ("dew_point dew_pt", Temperature),
    ("heat_index", Temperature),
    ("wind_chill", Temperature),
    ("thw_index", Temperature),
    ("thsw_index", Temperature),
    ("solar_radiation solar_rad", Fixed("wm2")),
    ("uv uv_index", Fixed("index")),
    ("evapotranspiration et", Rain),
    ("temp_inside temp_in in_temp", Temperature),
    ("humidity_inside humidity_in hum_in in_hum", Fixed("pct")),
    ("dew_point_inside in_dew", Temperature),
    ("heat_index_inside in_heat", Temperature),
    ("soil_temp soil_temp_1", Temperature),
];
const OUTSIDE: usize = 0;
const BAROMETER: usize = 2;

#[derive(Clone)]
pub(super) struct Field {
    name: String,
    measure: usize,
    unit: Option<Unit>,
}

/// In order of name.
static FIELDS: LazyLock<Vec<Field>> = LazyLock::new(|| {
    let mut fields = Vec::new();
    for (measure, (names, quantity)) in MEASURES.into_iter().enumerate() {
        for name in names.split(' ') {
            fields.push(Field {
                name: name.to_owned(),
                measure,
                unit: None,
            });
            fields.extend(quantity.units().into_iter().map(|unit| Field {
                name: format!("{name}_{}", unit.0),
                measure,
                unit: Some(unit),
            }));
        }
    }
    fields.sort_by(|a, b| a.name.cmp(&b.name));
    fields
});

/// The name that each measure is written under.
static OUTPUTS: LazyLock<[String; MEASURES.len()]> = LazyLock::new(|| {
    MEASURES.map(|(names, quantity)| {
        format!(
            "{}_{}",
            names.split(' ').next().unwrap_or_default(),
            quantity.units()[0].0
        )
    })
});

pub(super) fn field(name: &str) -> Option<&'static Field> {
    FIELDS
        .binary_search_by(|field| field.name.as_str().cmp(name))
        .ok()
        .map(|index| &FIELDS[index])
}

pub(super) struct Reading {
    pub(super) station: Option<String>,
    pub(super) time: Timestamp,
    pub(super) values: Vec<(&'static Field, f64)>,
    /// An export's columns that are no measure of ours, as they were written.
    pub(super) other: Map<String, Value>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Scales {
    f: f64,
    c: f64,
    k: f64,
    r: f64,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Clean {
    pub(super) station: String,
    pub(super) time: Timestamp,
    temperature: Option<Scales>,
    #[serde(
        flatten,
        serialize_with = "write_measures",
        deserialize_with = "read_measures"
    )]
    measures: [Option<f64>; MEASURES.len()],
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    other: Map<String, Value>,
}

fn write_measures<S: Serializer>(
    measures: &[Option<f64>],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(OUTPUTS.iter().zip(measures).skip(OUTSIDE + 1))
}

fn read_measures<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<[Option<f64>; MEASURES.len()], D::Error> {
    let named = Map::deserialize(deserializer)?;
    Ok(OUTPUTS.each_ref().map(|name| named.get(name)?.as_f64()))
}

/// To a tenth. The nudge takes a half that binary cannot hold, such as 294.65, away from zero too.
fn rounded(value: f64) -> f64 {
    (value * 10.0 + value.signum() * 1e-9).round() / 10.0 + 0.0
}

impl Reading {
    pub(super) fn clean(&self, station: Option<&str>, units: &Units) -> Result<Clean, String> {
        let station = self
            .station
            .as_deref()
            .or(station)
            .map(str::trim)
            .filter(|name| !name.is_empty());
        let station = station
            .ok_or("it names no station; give one with --station")?
            .to_owned();
        let barometer = self
            .values
            .iter()
            .find(|(field, _)| field.measure == BAROMETER && field.unit.is_none());
        let mut measures = [None; MEASURES.len()];
        for (field, value) in &self.values {
            let quantity = MEASURES[field.measure].1;
            let given = || {
                let name = units.of(quantity, barometer.map(|(_, value)| *value))?;
                quantity
                    .units()
                    .into_iter()
                    .find(|unit| unit.0 == name)
                    .ok_or(format!("there is no unit `{name}`"))
            };
            let (_, zero, scale) = field.unit.map_or_else(given, Ok)?;
            measures[field.measure] = Some((value - zero) * scale);
        }
        let temperature = measures[OUTSIDE].take().map(|c| {
            let [f, c, k, r] = [c * 1.8 + 32.0, c, c + 273.15, c * 1.8 + 491.67].map(rounded);
            Scales { f, c, k, r }
        });
        if let Some(Scales { c, .. }) = temperature
            .as_ref()
            .filter(|scales| !(-100.0..=100.0).contains(&scales.c))
        {
            return Err(format!(
                "{c} °C is no air temperature; write null for a missing one, and check the unit"
            ));
        }
        let measures = measures.map(|value| value.map(rounded));
        Ok(Clean {
            station,
            time: self.time,
            temperature,
            measures,
            other: self.other.clone(),
        })
    }
}

impl Serialize for Reading {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(3 + self.values.len()))?;
        map.serialize_entry("station", &self.station)?;
        map.serialize_entry("time", &self.time)?;
        self.values
            .iter()
            .try_for_each(|(field, value)| map.serialize_entry(&field.name, value))?;
        map.serialize_entry("other", &self.other)?;
        map.end()
    }
}

/// As a struct, so that the header of a table is found by its names.
impl<'de> Deserialize<'de> for Reading {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        static NAMES: LazyLock<Vec<&str>> = LazyLock::new(|| {
            ["station", "time", "other"]
                .into_iter()
                .chain(FIELDS.iter().map(|field| &*field.name))
                .collect()
        });
        deserializer.deserialize_struct("Reading", &NAMES, Fields)
    }
}

struct Fields;

impl<'de> Visitor<'de> for Fields {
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
            match (&*name, field(&name).or_else(|| field(&name.to_lowercase()))) {
                ("station", _) => station = map.next_value()?,
                ("time", _) => time = Some(map.next_value()?),
                ("other", _) => other = map.next_value()?,
                (_, Some(field)) => {
                    values.extend(map.next_value::<Option<f64>>()?.map(|value| (field, value)))
                }
                _ => _ = map.next_value::<IgnoredAny>()?,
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
