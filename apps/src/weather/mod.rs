//! A Davis weather station's readings, in any of three formats, as clean records.

mod loop2;
mod reading;
mod units;
mod weatherlink;

use reading::{Clean, Reading};
use schemars::JsonSchema;
use serde::Deserialize;
use tejo::{cli::App, prelude::*};
use units::Units;

/// The station of an export or a packet, which do not name theirs.
const UNNAMED: &str = "davis";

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

/// Keeps each station's newest reading, and passes all on.
struct Current;

impl Process<String, Clean> for Current {
    type State = Option<Clean>;
    type Output = Clean;

    fn on_record(&self, reading: Clean, cx: &mut ProcessContext<'_, String, Self::State, Clean>) {
        if cx
            .state()
            .as_ref()
            .is_none_or(|current| current.time <= reading.time)
        {
            *cx.state() = Some(reading.clone());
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
        let name = station.clone().unwrap_or(UNNAMED.into());
        let input = read::<Reading>(self.r#in)?
            .or_format(weatherlink::WeatherLink {
                station: name.clone(),
            })
            .or_format(loop2::Loop2 {
                station: name,
                click: rain_click,
            });
        pipeline
            .source("readings", input)
            .try_map(move |reading| reading.clean(station.as_deref(), &units))
            .named("clean")
            .key_by(|reading| reading.station.clone())
            .process("current", Current)
            .expose_state()
            .sink("out", write(self.out)?);
        Ok(())
    }
}
