//! Makes librdkafka's clients for an endpoint.

use std::{
    ops::{Deref, DerefMut},
    time::Duration,
};

use rdkafka::{
    ClientConfig, config::FromClientConfigAndContext, consumer::BaseConsumer, error::KafkaError,
};
use tejo_connectors::{
    Endpoint, FilePath, Server,
    broker::{ConnectionSettings, TlsOptions},
};
use tejo_core::{Error, Result};

use crate::{errors::LastError, options::ClientOptions};

/// Settings that the guarantees rest on.
const RESERVED: [&str; 10] = [
    "auto.offset.reset",
    "bootstrap.servers",
    "delivery.report.only.error",
    "enable.auto.commit",
    "enable.idempotence",
    "enable.partition.eof",
    "group.id",
    "metadata.broker.list",
    "sasl.password",
    "transactional.id",
];

pub(crate) const READ_COMMITTED: (&str, &str) = ("isolation.level", "read_committed");
pub(crate) const READ_UNCOMMITTED: (&str, &str) = ("isolation.level", "read_uncommitted");

pub(crate) type Reader = BaseConsumer<LastError>;

/// The topic of an endpoint, and the way to its brokers.
#[derive(Clone)]
pub(crate) struct Client {
    pub(crate) endpoint: Endpoint,
    pub(crate) server: Server,
    timeout: Duration,
    tls: TlsOptions,
    pub(crate) options: ClientOptions,
    pub(crate) last_error: LastError,
    /// Whether a missing topic is created, as it is for any producer if the brokers allow that.
    pub(crate) creates_topic: bool,
}

impl Client {
    pub(crate) fn new(connection: ConnectionSettings, options: ClientOptions) -> Result<Self> {
        let ConnectionSettings {
            endpoint,
            server,
            timeout,
            tls,
        } = connection;
        let is_name = |name: &str| {
            (1..=249).contains(&name.len())
                && name
                    .bytes()
                    .all(|c| c.is_ascii_alphanumeric() || b"._-".contains(&c))
        };
        if !is_name(server.path()) {
            return Err(Error::usage(format!(
                "{endpoint} names no topic; write kafka://HOST:PORT/TOPIC"
            )));
        }
        // librdkafka also takes a topic's settings with this prefix.
        let is_reserved =
            |name: &str| RESERVED.contains(&name.strip_prefix("topic.").unwrap_or(name));
        if let Some(name) = options.librdkafka.keys().find(|name| is_reserved(name)) {
            return Err(Error::usage(format!(
                "the setting `kafka.{name}` of {endpoint} is made by Tejo; remove it"
            )));
        }
        Ok(Self {
            endpoint,
            server,
            timeout,
            tls,
            options,
            last_error: LastError::default(),
            creates_topic: false,
        })
    }

    pub(crate) fn topic(&self) -> &str {
        self.server.path()
    }

    /// How long a broker may take to answer.
    pub(crate) fn timeout(&self) -> Duration {
        self.timeout.min(Duration::from_secs(3600))
    }

    /// The value of the user's option `kafka.NAME`.
    pub(crate) fn user_setting(&self, name: &str) -> Option<&str> {
        self.options.librdkafka.get(name).map(String::as_str)
    }

    /// The user's `kafka.*` options override `defaults`, and `fixed` overrides those.
    pub(crate) fn create<C>(&self, defaults: &[(&str, &str)], fixed: &[(&str, &str)]) -> Result<C>
    where
        C: FromClientConfigAndContext<LastError>,
    {
        let mut config = self.connection_settings();
        let user_settings = self
            .options
            .librdkafka
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()));
        for (name, value) in defaults
            .iter()
            .copied()
            .chain(user_settings)
            .chain(fixed.iter().copied())
        {
            config.set(name, value);
        }
        config
            .create_with_context(self.last_error.clone())
            .map_err(|cause| match cause {
                // The error's own text has the value, which may be a secret.
                KafkaError::ClientConfig(_, why, name, _) => {
                    Error::usage(format!("{}: `kafka.{name}`: {why}", self.endpoint))
                }
                cause => Error::permanent(format!("{}: {cause}", self.endpoint)),
            })
    }

    fn connection_settings(&self) -> ClientConfig {
        let user = self.server.user();
        let protocol = match (user.is_some(), self.server.has_tls()) {
            (false, false) => "plaintext",
            (false, true) => "ssl",
            (true, false) => "sasl_plaintext",
            (true, true) => "sasl_ssl",
        };
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", self.server.address());
        config.set("client.id", "tejo");
        config.set("socket.nagle.disable", "true");
        config.set("security.protocol", protocol);
        if let Some(user) = user {
            config.set("sasl.mechanism", self.options.sasl.mechanism());
            config.set("sasl.username", user);
            config.set("sasl.password", self.server.password().unwrap_or_default());
        }
        // The OpenSSL that is built in looks for authorities in a folder that systems do not have,
        // so librdkafka must probe for the system's. Probing would ignore these variables, which
        // OpenSSL obeys.
        let is_store_named = ["SSL_CERT_FILE", "SSL_CERT_DIR"]
            .iter()
            .any(|name| std::env::var_os(name).is_some());
        if self.server.has_tls() && !is_store_named {
            config.set("ssl.ca.location", "probe");
        }
        let files = [
            (&self.tls.ca, "ssl.ca.location"),
            (&self.tls.cert, "ssl.certificate.location"),
            (&self.tls.cert_key, "ssl.key.location"),
        ];
        for (file, setting) in files {
            if let Some(FilePath(path)) = file {
                config.set(setting, path.to_string_lossy());
            }
        }
        config
    }

    /// A consumer that reads from where it is told to. It needs a `group.id` in `fixed` to read,
    /// but not to list offsets.
    pub(crate) fn reader(&self, fixed: &[(&str, &str)]) -> Result<Reader> {
        let defaults = [
            (
                "allow.auto.create.topics",
                if self.creates_topic { "true" } else { "false" },
            ),
            ("enable.auto.commit", "false"),
            ("enable.partition.eof", "true"),
            ("auto.offset.reset", "error"),
            READ_COMMITTED,
            ("fetch.wait.max.ms", "100"),
            ("fetch.queue.backoff.ms", "5"),
            ("queued.max.messages.kbytes", "4096"),
        ];
        self.create(&defaults, fixed)
    }
}

/// Drops its contents on a blocking thread.
pub(crate) struct BlockingDrop<T: Send + 'static> {
    contents: Option<T>,
}

impl<T: Send + 'static> BlockingDrop<T> {
    pub(crate) fn new(contents: T) -> Self {
        Self {
            contents: Some(contents),
        }
    }
}

impl<T: Send + 'static> Deref for BlockingDrop<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.contents
            .as_ref()
            .expect("the contents are taken only when dropped")
    }
}

impl<T: Send + 'static> DerefMut for BlockingDrop<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.contents
            .as_mut()
            .expect("the contents are taken only when dropped")
    }
}

impl<T: Send + 'static> Drop for BlockingDrop<T> {
    fn drop(&mut self) {
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let contents = self.contents.take();
            runtime.spawn_blocking(move || drop(contents));
        }
    }
}
