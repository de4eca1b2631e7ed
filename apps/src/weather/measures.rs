//! What a station measures, and the field names by which each measure is recognised.

use std::sync::LazyLock;

use super::units::{Quantity, Quantity::*, Unit};

/// One thing that a station measures.
pub(super) struct Measure {
    /// The measure's names, with spaces between them. It is written under the first.
    names: &'static str,
    pub(super) quantity: Quantity,
}

const fn measure(names: &'static str, quantity: Quantity) -> Measure {
    Measure { names, quantity }
}

/// All measures, in the order in which they are written.
pub(super) const MEASURES: [Measure; 26] = [
    measure("temp_out temperature temp", Temperature),
    measure("humidity humidity_out hum_out out_hum", Fixed("pct")),
    measure("pressure barometer bar", Pressure),
    measure("wind_speed wind", Speed),
    measure("wind_dir wind_direction", Fixed("deg")),
    measure("wind_gust hi_speed", Speed),
    measure("wind_gust_dir hi_dir", Fixed("deg")),
    measure("wind_run", Distance),
    measure("rain", Rain),
    measure("rain_rate", RainRate),
    measure("rain_day", Rain),
    measure("temp_high hi_temp", Temperature),
    measure("temp_low low_temp", Temperature),
    measure("dew_point dew_pt", Temperature),
    measure("heat_index", Temperature),
    measure("wind_chill", Temperature),
    measure("thw_index", Temperature),
    measure("thsw_index", Temperature),
    measure("solar_radiation solar_rad", Fixed("wm2")),
    measure("uv uv_index", Fixed("index")),
    measure("evapotranspiration et", Rain),
    measure("temp_inside temp_in in_temp", Temperature),
    measure("humidity_inside humidity_in hum_in in_hum", Fixed("pct")),
    measure("dew_point_inside in_dew", Temperature),
    measure("heat_index_inside in_heat", Temperature),
    measure("soil_temp soil_temp_1", Temperature),
];

/// The index of the outside temperature in [`MEASURES`].
pub(super) const OUTSIDE_TEMPERATURE: usize = 0;

/// The index of the air pressure in [`MEASURES`].
pub(super) const PRESSURE: usize = 2;

/// A field of the input: one of a measure's names, with a unit at its end or without.
pub(super) struct Field {
    pub(super) name: String,
    /// An index in [`MEASURES`].
    pub(super) measure: usize,
    pub(super) unit: Option<Unit>,
}

/// All fields, in order of name.
pub(super) static FIELDS: LazyLock<Vec<Field>> = LazyLock::new(|| {
    let mut fields = Vec::new();
    for (index, measure) in MEASURES.iter().enumerate() {
        for name in measure.names.split(' ') {
            fields.push(Field {
                name: name.to_owned(),
                measure: index,
                unit: None,
            });
            for unit in measure.quantity.units() {
                fields.push(Field {
                    name: format!("{name}_{}", unit.name),
                    measure: index,
                    unit: Some(unit),
                });
            }
        }
    }
    fields.sort_by(|a, b| a.name.cmp(&b.name));
    fields
});

/// The name that each measure is written under, which ends with its metric unit.
pub(super) static OUTPUT_NAMES: LazyLock<[String; MEASURES.len()]> = LazyLock::new(|| {
    MEASURES.map(|measure| {
        let name = measure.names.split(' ').next().unwrap_or_default();
        let unit = measure.quantity.units()[0].name;
        format!("{name}_{unit}")
    })
});

/// The field with exactly this name.
pub(super) fn field(name: &str) -> Option<&'static Field> {
    let found = FIELDS.binary_search_by(|field| field.name.as_str().cmp(name));
    found.ok().map(|index| &FIELDS[index])
}
