//! Looks values up in Redis.

use std::marker::PhantomData;

use redis::aio::MultiplexedConnection;
use serde::de::DeserializeOwned;
use tejo_connectors::{IntoEndpoint, broker::ConnectionSettings, confine, read_options};
use tejo_core::{Error, Result, engine::Sandbox};
use tejo_operators::Lookup;
use tokio::sync::Mutex;

use crate::{client::Client, options::PrefixOptions};

/// A [`Lookup`] of JSON values that Redis holds under `PREFIX` and a key, as a sink to `?prefix=`
/// writes them.
///
/// ```no_run
/// # use tejo::{io::RedisKeys, prelude::*};
/// # let pipeline = Pipeline::new("example");
/// let names = RedisKeys::<String>::new("redis://localhost?prefix=station:")?;
/// pipeline
///     .source("in", items([101, 102]))
///     .lookup("names", Cached::new(names).expire_after(Duration::from_secs(60)), u32::to_string, |_, name| name.cloned())
///     .sink("out", write("-")?);
/// # Ok::<(), tejo::Error>(())
/// ```
pub struct RedisKeys<V> {
    client: Client,
    prefix: String,
    connection: Mutex<Option<MultiplexedConnection>>,
    values: PhantomData<fn() -> V>,
}

impl<V> RedisKeys<V> {
    /// For a `redis://` or `rediss://` endpoint, which may have a `prefix`.
    pub fn new(endpoint: impl IntoEndpoint) -> Result<Self> {
        let endpoint = endpoint.into_endpoint()?;
        if !matches!(endpoint.scheme(), Some("redis" | "rediss")) {
            return Err(Error::usage(format!(
                "values cannot be looked up in {endpoint}; give a `redis://` endpoint"
            )));
        }
        read_options(&endpoint, "a lookup", |request| {
            let PrefixOptions { prefix } = request.options()?;
            Ok(Self {
                client: Client::new(ConnectionSettings::of(request)?)?,
                prefix: prefix.unwrap_or_default(),
                connection: Mutex::default(),
                values: PhantomData,
            })
        })
    }

    async fn connection(&self) -> Result<MultiplexedConnection> {
        let mut shared = self.connection.lock().await;
        Ok(match &*shared {
            Some(connection) => connection.clone(),
            None => {
                // A lookup can be wrapped in another, so its operator sets the confinement for the
                // thread.
                confine(self.client.settings.endpoint.clone(), Sandbox::current())?;
                shared.insert(self.client.connect().await?).clone()
            }
        })
    }
}

impl<V: DeserializeOwned + Clone + Send + Sync + 'static> Lookup for RedisKeys<V> {
    type Key = String;
    type Value = V;

    async fn open(&self) -> Result {
        self.connection().await.map(drop)
    }

    async fn get(&self, key: &String) -> Result<Option<V>> {
        let endpoint = &self.client.settings.endpoint;
        let key = format!("{prefix}{key}", prefix = self.prefix);
        let found = redis::cmd("GET")
            .arg(&key)
            .query_async::<Option<Vec<u8>>>(&mut self.connection().await?)
            .await;
        if found.is_err() {
            *self.connection.lock().await = None;
        }
        let unfit = |cause| {
            Error::permanent(format!(
                "{endpoint}: the key `{key}` holds the wrong JSON: {cause}; correct or delete it"
            ))
        };
        let failed = |cause: redis::RedisError| match cause.code() {
            Some("WRONGTYPE") => Error::permanent(format!(
                "{endpoint}: the key `{key}` holds no string; correct or delete it"
            )),
            _ => self.client.failed(cause),
        };
        found
            .map_err(failed)?
            .map(|json| serde_json::from_slice(&json).map_err(unfit))
            .transpose()
    }
}
