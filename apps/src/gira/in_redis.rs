//! The weather in Redis: one JSON value for each hour, under a key such as `ipma:07-01-09`.

use tejo::{Error, Result, io::RedisKeys, prelude::*};

use super::weather::{EpochHour, HourOfYear, HourlyWeather};

const DEFAULT_PREFIX: &str = "ipma:";

/// The key that `load-weather` writes last. Without it, a database that was never filled would look
/// like one in which every hour is unknown.
pub(crate) const LOADED_KEY: &str = "loaded";

pub(crate) fn key_of(HourOfYear { month, day, hour }: HourOfYear) -> String {
    format!("{month:02}-{day:02}-{hour:02}")
}

pub(crate) fn with_default_prefix(endpoint: Endpoint) -> Result<Endpoint> {
    endpoint.or_option("prefix", DEFAULT_PREFIX)
}

pub(super) struct RedisWeather {
    keys: RedisKeys<Shared<HourlyWeather>>,
    /// Names the database in errors.
    endpoint: Endpoint,
}

/// The lookup, with a cache that notices within a minute when the database is filled anew.
pub(super) fn lookup(endpoint: Endpoint) -> Result<Cached<RedisWeather>> {
    let keys = RedisKeys::new(with_default_prefix(endpoint.clone())?)?;
    Ok(Cached::new(RedisWeather { keys, endpoint }).expire_after(Duration::from_secs(60)))
}

impl RedisWeather {
    async fn check_loaded(&self) -> Result {
        match self.keys.get(&LOADED_KEY.to_owned()).await? {
            Some(_) => Ok(()),
            None => Err(Error::retryable(format!(
                "{database} holds no weather; fill it with `tejo load-weather`",
                database = self.endpoint
            ))),
        }
    }
}

impl Lookup for RedisWeather {
    type Key = EpochHour;
    type Value = Shared<HourlyWeather>;

    async fn open(&self) -> Result {
        self.check_loaded().await
    }

    async fn get(&self, hour: &EpochHour) -> Result<Option<Self::Value>> {
        let Some(hour) = hour.of_year() else {
            return Ok(None);
        };

        let weather = self.keys.get(&key_of(hour)).await?;
        if weather.is_none() {
            // The server may have been restarted without its data.
            self.check_loaded().await?;
        }
        Ok(weather)
    }
}
