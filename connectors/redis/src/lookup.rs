//! Looks values up in Redis.
//!
//! All requests of a lookup share one connection. Any failure but a bad value discards it, and the
//! next request connects again.

use std::marker::PhantomData;

use redis::{RedisError, aio::MultiplexedConnection};
use serde::{Serialize, de::DeserializeOwned};
use tejo_connectors::{IntoEndpoint, broker::ConnectionSettings, confine, read_options};
use tejo_core::{Error, Key, Result, engine::Sandbox};
use tejo_operators::Lookup;
use tokio::sync::Mutex;

use crate::{client::Client, options::PrefixOptions};

/// A [`Lookup`] of JSON values that Redis holds under `PREFIX` and a key, as a sink to `?prefix=`
/// writes them.
///
/// Its keys are strings, and [`keyed_by`](Self::keyed_by) gives it keys of another type. If a key
/// holds anything but the JSON of a `V`, the records that ask for it become dead letters.
///
/// ```no_run
/// # use tejo::{io::RedisKeys, prelude::*};
/// # let pipeline = Pipeline::new("example");
/// let names = RedisKeys::<String>::new("redis://localhost?prefix=station:")?;
/// let names = Cached::new(names).expire_after(Duration::from_secs(60));
/// pipeline
///     .source("in", items([101, 102]))
///     .lookup("names", names, u32::to_string, |_, name| name.cloned())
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
    /// A lookup in a `redis://` or `rediss://` endpoint, which may have a `prefix`.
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

    /// The same lookup with keys of type `K`.
    ///
    /// A key is spelled as a sink spells the field that `key=FIELD` names: text as it is, and
    /// anything else as compact JSON, such as `101` or `["PT",7]`. A null key has no value.
    ///
    /// ```no_run
    /// # use tejo::{io::RedisKeys, prelude::*};
    /// # let pipeline = Pipeline::new("example");
    /// let names = RedisKeys::<String>::new("redis://localhost?prefix=station:")?;
    /// let names = Cached::new(names.keyed_by::<u32>());
    /// pipeline
    ///     .source("in", items([101, 102]))
    ///     .lookup("names", names, |id| *id, |_, name| name.cloned())
    ///     .sink("out", write("-")?);
    /// # Ok::<(), tejo::Error>(())
    /// ```
    pub fn keyed_by<K: Key>(self) -> TypedRedisKeys<K, V> {
        TypedRedisKeys {
            by_text: self,
            keys: PhantomData,
        }
    }

    /// The shared connection, which is opened if there is none.
    async fn connection(&self) -> Result<MultiplexedConnection> {
        let mut shared = self.connection.lock().await;
        if let Some(connection) = &*shared {
            return Ok(connection.clone());
        }

        // A lookup can be wrapped in another, so its operator passes the sandbox through the
        // thread.
        confine(self.client.endpoint().clone(), Sandbox::current())?;
        let connection = self.client.connect().await?;
        *shared = Some(connection.clone());
        Ok(connection)
    }

    fn type_error(&self, key: &str, cause: RedisError) -> Error {
        let endpoint = self.client.endpoint();
        let message = format!("{endpoint}: the key `{key}` holds no string; correct or delete it");
        Error::bad_value(message).with_source(cause)
    }

    fn json_error(&self, key: &str, cause: serde_json::Error) -> Error {
        let message = format!(
            "{endpoint}: the key `{key}` holds the wrong JSON: {cause}; correct or delete it",
            endpoint = self.client.endpoint()
        );
        Error::bad_value(message).with_source(cause)
    }
}

impl<V: DeserializeOwned + Clone + Send + Sync + 'static> Lookup for RedisKeys<V> {
    type Key = String;
    type Value = V;

    async fn open(&self) -> Result {
        self.connection().await.map(drop)
    }

    async fn get(&self, key: &String) -> Result<Option<V>> {
        let key = format!("{prefix}{key}", prefix = self.prefix);
        let reply = redis::cmd("GET")
            .arg(&key)
            .query_async::<Option<Vec<u8>>>(&mut self.connection().await?)
            .await;

        match reply {
            Ok(None) => Ok(None),
            Ok(Some(json)) => serde_json::from_slice(&json)
                .map(Some)
                .map_err(|cause| self.json_error(&key, cause)),
            Err(cause) if cause.code() == Some("WRONGTYPE") => Err(self.type_error(&key, cause)),
            Err(cause) => {
                *self.connection.lock().await = None;
                Err(self.client.error(cause))
            }
        }
    }
}

/// [`RedisKeys`] with keys of type `K`, which [`RedisKeys::keyed_by`] makes.
pub struct TypedRedisKeys<K, V> {
    by_text: RedisKeys<V>,
    keys: PhantomData<fn(K)>,
}

impl<K, V> Lookup for TypedRedisKeys<K, V>
where
    K: Key + Sync,
    V: DeserializeOwned + Clone + Send + Sync + 'static,
{
    type Key = K;
    type Value = V;

    async fn open(&self) -> Result {
        self.by_text.open().await
    }

    async fn get(&self, key: &K) -> Result<Option<V>> {
        let text = key_text(key).map_err(|cause| {
            let message = format!(
                "{endpoint}: a key cannot be written as JSON: {cause}; look up a string that is \
                 made from it",
                endpoint = self.by_text.client.endpoint()
            );
            Error::bad_value(message).with_source(cause)
        })?;
        match text {
            Some(text) => self.by_text.get(&text).await,
            None => Ok(None),
        }
    }
}

/// The text under which a sink stores the record with this key. It stores none with a null key.
fn key_text(key: &impl Serialize) -> serde_json::Result<Option<String>> {
    let json = serde_json::to_string(key)?;
    if json == "null" || json.starts_with('"') {
        serde_json::from_str(&json)
    } else {
        Ok(Some(json))
    }
}
