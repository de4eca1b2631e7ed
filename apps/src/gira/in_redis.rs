//! The weather in Redis: one JSON value for each hour, under a key such as `ipma:07-01-09`.

use std::{collections::BTreeSet, path::PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use tejo::{
    Error, Result,
    cli::{self, Tool},
    io::{Message, RedisKeys, write_messages},
    prelude::*,
};

use super::weather::{Hour, Sensors, Weather};

const PREFIX: &str = "ipma:";

/// Written last. Without it, a database that was never filled would pass for one whose every hour
/// is unknown.
const LOADED: &str = "loaded";

fn key([month, day, hour]: [i8; 3]) -> String {
    format!("{month:02}-{day:02}-{hour:02}")
}

pub(super) struct InRedis {
    keys: RedisKeys<Shared<Weather>>,
    endpoint: Endpoint,
}

pub(super) fn lookup(endpoint: Endpoint) -> Result<Cached<InRedis>> {
    let keys = RedisKeys::new(endpoint.clone().or_option("prefix", PREFIX)?)?;
    Ok(Cached::new(InRedis { keys, endpoint }).expire_after(Duration::from_secs(60)))
}

impl Lookup for InRedis {
    type Key = Hour;
    type Value = Shared<Weather>;

    async fn open(&self) -> Result {
        let empty = || {
            Error::retryable(format!(
                "{} holds no weather; fill it with `tejo load-weather`",
                self.endpoint
            ))
        };
        self.keys
            .get(&LOADED.to_owned())
            .await?
            .map(drop)
            .ok_or_else(empty)
    }

    async fn get(&self, hour: &Hour) -> Result<Option<Self::Value>> {
        let Some(hour) = hour.in_any_year() else {
            return Ok(None);
        };
        match self.keys.get(&key(hour)).await? {
            // The server may have been restarted without its data.
            None => self.open().await.map(|()| None),
            found => Ok(found),
        }
    }
}

/// Puts IPMA's hourly weather into Redis, for `run gira --weather redis://…`.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct LoadWeather {
    /// A folder of files named `ipma_<sensor>_<year>.csv` [default: a synthetic year]
    #[schemars(extend("format" = "dir"))]
    from: Option<PathBuf>,
    /// The database, such as redis://localhost/0.
    to: Endpoint,
}

fn synthetic() -> Result<Sensors> {
    let folder = crate::temporary_folder()?;
    crate::synthetic::weather(folder.path(), 1..=12, &mut fastrand::Rng::with_seed(0))?;
    Sensors::read(folder.path())
}

impl Tool for LoadWeather {
    const NAME: &str = "load-weather";

    fn run(self) -> Result {
        let to = self.to.clone().or_option("prefix", PREFIX)?;
        let sink = RedisKeys::<Weather>::new(&to).and_then(|_| write_messages(to))?;
        let sensors = self.from.as_deref().map_or_else(synthetic, Sensors::read)?;
        let hours: BTreeSet<_> = sensors
            .0
            .values()
            .flat_map(|hours| hours.keys().copied())
            .collect();
        let values = hours
            .iter()
            .filter_map(|hour| Some(Message::new(sensors.at(*hour)?).with_key(key(*hour))));
        let values: Vec<_> = values
            .chain([Message::new(Weather::new()).with_key(LOADED)])
            .collect();

        let pipeline = Pipeline::new(Self::NAME);
        pipeline.source("hours", items(values)).sink("redis", sink);
        pipeline.run()?;
        cli::print(&format!(
            "{} hours of {} sensors are in {}\n",
            hours.len(),
            sensors.0.len(),
            self.to
        ))
    }
}
