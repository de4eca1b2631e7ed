//! The units that a station can be set to, and how each becomes metric.

use std::sync::Once;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Quantity {
    Temperature,
    Pressure,
    Speed,
    Distance,
    Rain,
    RainRate,
    /// It has one unit everywhere, which a field's name may end with.
    Fixed(&'static str),
}

/// A unit as a field's name ends with it, and what to subtract and then multiply by to get the
/// metric one.
pub(super) type Unit = (&'static str, f64, f64);

const MILE: f64 = 1.609_344;
const MM_HG: f64 = 1.333_223_87;

impl Quantity {
    /// The first is the metric one.
    pub(super) fn units(self) -> Vec<Unit> {
        match self {
            Self::Temperature => vec![("c", 0.0, 1.0), ("f", 32.0, 5.0 / 9.0)],
            Self::Pressure => {
                vec![
                    ("hpa", 0.0, 1.0),
                    ("mb", 0.0, 1.0),
                    ("inhg", 0.0, 25.4 * MM_HG),
                    ("mmhg", 0.0, MM_HG),
                ]
            }
            Self::Speed => {
                vec![
                    ("ms", 0.0, 1.0),
                    ("mph", 0.0, MILE / 3.6),
                    ("kmh", 0.0, 1.0 / 3.6),
                    ("knots", 0.0, 1.852 / 3.6),
                ]
            }
            Self::Distance => vec![("km", 0.0, 1.0), ("mi", 0.0, MILE), ("nmi", 0.0, 1.852)],
            Self::Rain => vec![("mm", 0.0, 1.0), ("in", 0.0, 25.4)],
            Self::RainRate => vec![("mm_h", 0.0, 1.0), ("in_h", 0.0, 25.4)],
            Self::Fixed(unit) => vec![(unit, 0.0, 1.0)],
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum System {
    Us,
    Metric,
}

/// For values that do not say theirs, as none in a WeatherLink export does.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Units {
    /// For values that name no unit: us is °F, mph and inches; metric is °C, km/h and mm [default: as the barometer suggests]
    units: Option<System>,
    /// Overrides --units for temperatures.
    #[schemars(extend("enum" = ["f", "c"]))]
    temperature_unit: Option<String>,
    /// Overrides --units for wind.
    #[schemars(extend("enum" = ["mph", "kmh", "ms", "knots"]))]
    wind_unit: Option<String>,
    /// Overrides --units for rain.
    #[schemars(extend("enum" = ["in", "mm"]))]
    rain_unit: Option<String>,
    /// The barometer's unit [default: the one in which its value is possible]
    #[schemars(extend("enum" = ["inhg", "mmhg", "hpa"]))]
    pressure_unit: Option<String>,
}

impl Units {
    /// The name of the unit of a value that has none. `barometer` is the reading's pressure, if
    /// that has none either.
    pub(super) fn of(&self, quantity: Quantity, barometer: Option<f64>) -> Result<&str, String> {
        let choose = |us, metric| {
            Ok::<_, String>(if self.system(barometer)? == System::Us {
                us
            } else {
                metric
            })
        };
        let wind = || {
            self.wind_unit
                .as_deref()
                .map_or_else(|| choose("mph", "kmh"), Ok)
        };
        let rain = || {
            self.rain_unit
                .as_deref()
                .map_or_else(|| choose("in", "mm"), Ok)
        };
        match quantity {
            Quantity::Temperature => self
                .temperature_unit
                .as_deref()
                .map_or_else(|| choose("f", "c"), Ok),
            Quantity::Pressure => Ok(self.pressure_unit.as_deref().unwrap_or(match barometer {
                Some(..100.0) => "inhg",
                Some(..830.0) => "mmhg",
                _ => "hpa",
            })),
            Quantity::Speed => wind(),
            Quantity::Distance => wind().map(|wind| match wind {
                "mph" => "mi",
                "knots" => "nmi",
                _ => "km",
            }),
            Quantity::Rain => rain(),
            Quantity::RainRate => rain().map(|rain| if rain == "in" { "in_h" } else { "mm_h" }),
            Quantity::Fixed(unit) => Ok(unit),
        }
    }

    fn system(&self, barometer: Option<f64>) -> Result<System, String> {
        static WARNING: Once = Once::new();
        if let Some(system) = self.units {
            return Ok(system);
        }
        let unknown = "its values name no units, and it has no barometer to tell by; give --units us or \
             --units metric";
        let (system, assumed) = match barometer.ok_or(unknown)? {
            ..100.0 => (System::Us, "°F, mph and inches"),
            _ => (System::Metric, "°C, km/h and mm"),
        };
        WARNING.call_once(|| {
            tracing::warn!(
                "the readings name no units; going by the barometer, they are taken as \
                 {assumed}. Give --units to be sure"
            );
        });
        Ok(system)
    }
}
