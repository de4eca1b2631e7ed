//! A Davis weather station's readings, in any of three formats, as clean records.

mod loop2;
mod measures;
mod reading;
mod units;
mod weatherlink;

use reading::{CleanReading, Reading};
use schemars::JsonSchema;
use serde::Deserialize;
use tejo::{cli::App, prelude::*};
use units::Units;

/// The station of an export or a packet, which do not name theirs.
const DEFAULT_STATION: &str = "davis";

/// Turns a Davis weather station's readings into one clean record each, in metric units.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Weather {
    /// Readings as JSON or CSV, a WeatherLink text export, or LOOP2 packets.
    r#in: Endpoint,
    /// Where the clean records go.
    out: Endpoint,
    /// The station of readings that name none [default: davis, for exports and packets]
    #[schemars(extend("format" = "name"))]
    station: Option<String>,
    #[serde(flatten)]
    units: Units,
    /// The rain that makes the collector tip once, for LOOP2 packets.
    #[serde(default)]
    rain_click: loop2::Click,
}

/// Keeps each station's newest reading as state that can be queried, and passes all readings on.
struct KeepNewest;

impl Process<String, CleanReading> for KeepNewest {
    type State = Option<CleanReading>;
    type Output = CleanReading;

    fn on_record(
        &self,
        reading: CleanReading,
        cx: &mut ProcessContext<'_, String, Self::State, CleanReading>,
    ) {
        let newest = cx.state();
        if newest
            .as_ref()
            .is_none_or(|newest| newest.time <= reading.time)
        {
            *newest = Some(reading.clone());
        }
        cx.emit(reading);
    }
}

impl App for Weather {
    const NAME: &str = "weather";

    fn build(self, pipeline: &Pipeline) -> tejo::Result {
        let Self {
            station,
            units,
            rain_click,
            ..
        } = self;
        let format_station = station.clone().unwrap_or(DEFAULT_STATION.into());
        let input = read::<Reading>(self.r#in)?
            .or_format(weatherlink::WeatherLink {
                station: format_station.clone(),
            })
            .or_format(loop2::Loop2 {
                station: format_station,
                click: rain_click,
            });

        pipeline
            .source("readings", input)
            .try_map(move |reading| reading.clean(station.as_deref(), &units))
            .named("clean")
            .key_by(|reading| reading.station.clone())
            .process("current", KeepNewest)
            .expose_state()
            .sink("out", write(self.out)?);
        Ok(())
    }
}
