//! Makes librdkafka's clients for an endpoint.

use std::{
    ops::{Deref, DerefMut},
    time::Duration,
};

use rdkafka::{
    ClientConfig, config::FromClientConfigAndContext, consumer::BaseConsumer, error::KafkaError,
};
use tejo_core::{Error, Result};

use super::errors::LastError;
use crate::io::{Endpoint, endpoint::Server};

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

pub(super) const READ_COMMITTED: (&str, &str) = ("isolation.level", "read_committed");
pub(super) const READ_UNCOMMITTED: (&str, &str) = ("isolation.level", "read_uncommitted");

pub(super) type Reader = BaseConsumer<LastError>;

/// The topic of an endpoint, and the way to its brokers.
#[derive(Clone)]
pub(super) struct Client {
    pub(super) endpoint: Endpoint,
    pub(super) server: Server,
    pub(super) last_error: LastError,
    /// Whether a missing topic is created, as it is for any producer if the brokers allow that.
    pub(super) creates_topic: bool,
}

impl Client {
    pub(super) fn new(endpoint: &Endpoint, server: &Server) -> Result<Self> {
        let is_name = |name: &str| {
            (1..=249).contains(&name.len())
                && name
                    .bytes()
                    .all(|c| c.is_ascii_alphanumeric() || b"._-".contains(&c))
        };
        if !is_name(&server.path) {
            return Err(Error::usage(format!(
                "{endpoint} names no topic; write kafka://HOST:PORT/TOPIC"
            )));
        }
        // librdkafka also takes a topic's settings with this prefix.
        let is_reserved =
            |name: &str| RESERVED.contains(&name.strip_prefix("topic.").unwrap_or(name));
        if let Some((name, _)) = endpoint
            .options
            .for_kafka()
            .find(|(name, _)| is_reserved(name))
        {
            return Err(Error::usage(format!(
                "the setting `kafka.{name}` of {endpoint} is made by Tejo; remove it"
            )));
        }
        Ok(Self {
            endpoint: endpoint.clone(),
            server: server.clone(),
            last_error: LastError::default(),
            creates_topic: false,
        })
    }

    pub(super) fn topic(&self) -> &str {
        &self.server.path
    }

    /// How long a broker may take to answer.
    pub(super) fn timeout(&self) -> Duration {
        self.endpoint
            .options
            .timeout()
            .min(Duration::from_secs(3600))
    }

    /// The value of the user's option `kafka.NAME`.
    pub(super) fn user_setting(&self, name: &str) -> Option<&str> {
        self.endpoint
            .options
            .for_kafka()
            .find_map(|(given, value)| (given == name).then_some(value))
    }

    /// The user's `kafka.*` options override `defaults`, and `fixed` overrides those.
    pub(super) fn create<C>(&self, defaults: &[(&str, &str)], fixed: &[(&str, &str)]) -> Result<C>
    where
        C: FromClientConfigAndContext<LastError>,
    {
        let mut config = self.connection_settings();
        let user_settings = self.endpoint.options.for_kafka();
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
        let options = &self.endpoint.options;
        let (user, password) = self.server.login();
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
            config.set(
                "sasl.mechanism",
                options.text("sasl").unwrap_or("plain").to_uppercase(),
            );
            config.set("sasl.username", user);
            config.set("sasl.password", password.unwrap_or_default());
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
            ("ca", "ssl.ca.location"),
            ("cert", "ssl.certificate.location"),
            ("cert_key", "ssl.key.location"),
        ];
        for (option, setting) in files {
            if let Some(path) = options.text(option) {
                config.set(setting, path);
            }
        }
        config
    }

    /// A consumer that reads from where it is told to. It needs a `group.id` in `fixed` to read,
    /// but not to list offsets.
    pub(super) fn reader(&self, fixed: &[(&str, &str)]) -> Result<Reader> {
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
pub(super) struct BlockingDrop<T: Send + 'static> {
    contents: Option<T>,
}

impl<T: Send + 'static> BlockingDrop<T> {
    pub(super) fn new(contents: T) -> Self {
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
