//! `tejo load-weather`, which fills the Redis in which Gira can look the weather up.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use tejo::{
    Result,
    cli::{self, Tool},
    io::{Message, RedisKeys, write_messages},
    prelude::*,
};

use crate::{
    gira::{
        in_redis,
        weather::{HourlyWeather, WeatherTable},
    },
    synthetic,
};

/// Puts IPMA's hourly weather into Redis, for `run gira --weather redis://…`.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct LoadWeather {
    /// A folder of files named `ipma_<sensor>_<year>.csv` [default: a synthetic year]
    #[schemars(extend("format" = "dir"))]
    from: Option<PathBuf>,
    /// The database, such as redis://localhost/0.
    to: Endpoint,
}

impl Tool for LoadWeather {
    const NAME: &str = "load-weather";

    fn run(self) -> Result {
        let to = in_redis::with_default_prefix(self.to.clone())?;
        // This refuses an endpoint that Gira could not look keys up in.
        RedisKeys::<HourlyWeather>::new(&to)?;
        let sink = write_messages(to)?;
        let table = match &self.from {
            Some(folder) => WeatherTable::read(folder)?,
            None => synthetic_year()?,
        };

        let hours = table.hours();
        let mut messages = Vec::new();
        for &hour in &hours {
            if let Some(weather) = table.at(hour) {
                messages.push(Message::new(weather).with_key(in_redis::key_of(hour)));
            }
        }
        messages.push(Message::new(HourlyWeather::new()).with_key(in_redis::LOADED_KEY));

        let pipeline = Pipeline::new(Self::NAME);
        pipeline
            .source("hours", items(messages))
            .sink("redis", sink);
        pipeline.run()?;

        cli::print(&format!(
            "{hours} hours of {sensors} sensors are in {database}\n",
            hours = hours.len(),
            sensors = table.sensor_count(),
            database = self.to
        ))
    }
}

fn synthetic_year() -> Result<WeatherTable> {
    let folder = crate::temporary_folder()?;
    synthetic::write_weather(folder.path(), 1..=12, &mut fastrand::Rng::with_seed(0))?;
    WeatherTable::read(folder.path())
}
