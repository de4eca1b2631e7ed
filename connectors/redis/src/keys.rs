//! Looks values up in Redis.

use std::marker::PhantomData;

use redis::aio::MultiplexedConnection;
use serde::de::DeserializeOwned;
use tejo_core::{Error, Result, engine::Sandbox};
use tokio::sync::Mutex;

use super::Client;
use crate::{
    Lookup,
    io::{
        IntoEndpoint,
        broker::connecting_options,
        endpoint::{Place, Protocol},
    },
};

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
    connection: Mutex<Option<MultiplexedConnection>>,
    values: PhantomData<fn() -> V>,
}

impl<V> RedisKeys<V> {
    /// For a `redis://` or `rediss://` endpoint, which may have a `prefix`.
    pub fn new(endpoint: impl IntoEndpoint) -> Result<Self> {
        let endpoint = endpoint.into_endpoint()?;
        match &endpoint.place {
            Place::Server(server) if server.protocol == Protocol::Redis => {
                endpoint.check_options("a lookup", &["prefix", connecting_options(server)])?;
                Ok(Self {
                    client: Client::new(&endpoint, server)?,
                    connection: Mutex::default(),
                    values: PhantomData,
                })
            }
            _ => Err(Error::usage(format!(
                "values cannot be looked up in {endpoint}; give a `redis://` endpoint"
            ))),
        }
    }

    async fn connection(&self) -> Result<MultiplexedConnection> {
        let mut shared = self.connection.lock().await;
        Ok(match &*shared {
            Some(connection) => connection.clone(),
            None => {
                // A lookup can be wrapped in another, so its operator sets the confinement for the
                // thread.
                self.client.endpoint.clone().held_to(Sandbox::current())?;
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
        let endpoint = &self.client.endpoint;
        let key = format!(
            "{prefix}{key}",
            prefix = endpoint.options.text("prefix").unwrap_or_default()
        );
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
