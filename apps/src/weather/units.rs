//! The units that a station can be set to, and how each becomes metric.

use std::sync::Once;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What a measure measures, which decides the units that it can have.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Quantity {
    Temperature,
    Pressure,
    Speed,
    Distance,
    Rain,
    RainRate,
    /// A quantity with the same unit everywhere, which a field's name may end with.
    Fixed(&'static str),
}

#[derive(Clone, Copy)]
pub(super) struct Unit {
    /// The unit as a field's name ends with it.
    pub(super) name: &'static str,
    /// The value in this unit that is zero in the metric one.
    zero: f64,
    /// The size of this unit in metric ones.
    scale: f64,
}

impl Unit {
    const FAHRENHEIT: Self = Self {
        name: "f",
        zero: 32.0,
        scale: 5.0 / 9.0,
    };

    fn scaled(name: &'static str, scale: f64) -> Self {
        Self {
            name,
            zero: 0.0,
            scale,
        }
    }

    fn metric(name: &'static str) -> Self {
        Self::scaled(name, 1.0)
    }

    pub(super) fn to_metric(self, value: f64) -> f64 {
        (value - self.zero) * self.scale
    }
}

const KM_PER_MILE: f64 = 1.609_344;
const KM_PER_NAUTICAL_MILE: f64 = 1.852;
const MM_PER_INCH: f64 = 25.4;
const HPA_PER_MM_HG: f64 = 1.333_223_87;

/// Air pressure in inches of mercury is always below this, and in any other unit above it.
const MAX_IN_HG: f64 = 100.0;

/// Air pressure in millimetres of mercury is always below this, and in hectopascals above it.
const MAX_MM_HG: f64 = 830.0;

impl Quantity {
    /// The quantity's units. The first is the one that clean readings have.
    pub(super) fn units(self) -> Vec<Unit> {
        match self {
            Self::Temperature => vec![Unit::metric("c"), Unit::FAHRENHEIT],
            Self::Pressure => vec![
                Unit::metric("hpa"),
                Unit::metric("mb"),
                Unit::scaled("inhg", MM_PER_INCH * HPA_PER_MM_HG),
                Unit::scaled("mmhg", HPA_PER_MM_HG),
            ],
            Self::Speed => vec![
                Unit::metric("ms"),
                Unit::scaled("mph", KM_PER_MILE / 3.6),
                Unit::scaled("kmh", 1.0 / 3.6),
                Unit::scaled("knots", KM_PER_NAUTICAL_MILE / 3.6),
            ],
            Self::Distance => vec![
                Unit::metric("km"),
                Unit::scaled("mi", KM_PER_MILE),
                Unit::scaled("nmi", KM_PER_NAUTICAL_MILE),
            ],
            Self::Rain => vec![Unit::metric("mm"), Unit::scaled("in", MM_PER_INCH)],
            Self::RainRate => vec![Unit::metric("mm_h"), Unit::scaled("in_h", MM_PER_INCH)],
            Self::Fixed(name) => vec![Unit::metric(name)],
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
    /// The unit of a value that names none. `barometer` is the reading's pressure, if that names no
    /// unit either.
    pub(super) fn assumed(
        &self,
        quantity: Quantity,
        barometer: Option<f64>,
    ) -> Result<Unit, String> {
        let name = self.assumed_name(quantity, barometer)?;
        let unit = quantity.units().into_iter().find(|unit| unit.name == name);
        unit.ok_or_else(|| format!("there is no unit `{name}`"))
    }

    fn assumed_name(&self, quantity: Quantity, barometer: Option<f64>) -> Result<&str, String> {
        let by_system = |us, metric| -> Result<&str, String> {
            match self.system(barometer)? {
                System::Us => Ok(us),
                System::Metric => Ok(metric),
            }
        };

        match quantity {
            Quantity::Temperature => match &self.temperature_unit {
                Some(name) => Ok(name),
                None => by_system("f", "c"),
            },
            Quantity::Speed => match &self.wind_unit {
                Some(name) => Ok(name),
                None => by_system("mph", "kmh"),
            },
            Quantity::Rain => match &self.rain_unit {
                Some(name) => Ok(name),
                None => by_system("in", "mm"),
            },
            Quantity::Pressure => match (&self.pressure_unit, barometer) {
                (Some(name), _) => Ok(name),
                (None, Some(..MAX_IN_HG)) => Ok("inhg"),
                (None, Some(..MAX_MM_HG)) => Ok("mmhg"),
                (None, _) => Ok("hpa"),
            },
            Quantity::Distance => match self.assumed_name(Quantity::Speed, barometer)? {
                "mph" => Ok("mi"),
                "knots" => Ok("nmi"),
                _ => Ok("km"),
            },
            Quantity::RainRate => match self.assumed_name(Quantity::Rain, barometer)? {
                "in" => Ok("in_h"),
                _ => Ok("mm_h"),
            },
            Quantity::Fixed(name) => Ok(name),
        }
    }

    /// The system of units that was given, or else the one that the barometer suggests.
    fn system(&self, barometer: Option<f64>) -> Result<System, String> {
        static WARNING: Once = Once::new();
        if let Some(system) = self.units {
            return Ok(system);
        }

        let barometer = barometer.ok_or(
            "the reading's values name no units, and it has no barometer to tell by; give \
             --units us or --units metric",
        )?;
        let (system, assumed) = match barometer {
            ..MAX_IN_HG => (System::Us, "°F, mph and inches"),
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
