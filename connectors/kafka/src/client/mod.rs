//! The way to a topic's brokers, which the source and the sink share.
//!
//! This module configures and creates librdkafka's clients. Its submodules give [`Client`] its
//! other methods: `metadata` asks about the topic, `scan` reads ranges of it, and `errors` explains
//! failures.

mod errors;
mod last_error;
mod metadata;
mod scan;

use std::time::Duration;

pub(crate) use errors::{code_of, is_connection_error};
pub(crate) use last_error::LastError;
pub(crate) use metadata::TopicSettings;
use rdkafka::{
    ClientConfig, config::FromClientConfigAndContext, consumer::BaseConsumer, error::KafkaError,
};
pub(crate) use scan::ScanStep;
use tejo_connectors::{
    Endpoint, FilePath, Server,
    broker::{ConnectionSettings, TlsOptions},
};
use tejo_core::{Error, Result};

use crate::options::ClientOptions;

/// The settings of librdkafka that the guarantees depend on, and that a user may not give.
const RESERVED_SETTINGS: [&str; 10] = [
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

/// A longer `timeout` is taken as this one, since librdkafka counts milliseconds in 32 bits.
const MAX_TIMEOUT: Duration = Duration::from_secs(3600);

/// librdkafka's default for `transaction.timeout.ms`.
const DEFAULT_TRANSACTION_TIMEOUT: Duration = Duration::from_secs(60);

/// The name and the value of one of librdkafka's settings.
pub(crate) type Setting<'a> = (&'a str, &'a str);

pub(crate) const READ_COMMITTED: Setting = ("isolation.level", "read_committed");
pub(crate) const READ_UNCOMMITTED: Setting = ("isolation.level", "read_uncommitted");

pub(crate) type KafkaConsumer = BaseConsumer<LastError>;

/// An endpoint's topic, and all that is needed to connect to its brokers.
#[derive(Clone)]
pub(crate) struct Client {
    pub(crate) endpoint: Endpoint,
    server: Server,
    timeout: Duration,
    tls: TlsOptions,
    pub(crate) options: ClientOptions,
    /// Shared by all consumers and producers that this client and its clones create.
    last_error: LastError,
    /// Whether a missing topic is created, as it is for any producer if the brokers allow that.
    pub(crate) creates_topic: bool,
}

impl Client {
    /// Checks the topic's name and the user's settings. It does not connect.
    pub(crate) fn new(connection: ConnectionSettings, options: ClientOptions) -> Result<Self> {
        let ConnectionSettings {
            endpoint,
            server,
            timeout,
            tls,
        } = connection;
        if !is_topic_name(server.path()) {
            return Err(Error::usage(format!(
                "{endpoint} names no topic; write kafka://HOST:PORT/TOPIC"
            )));
        }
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
        self.timeout.min(MAX_TIMEOUT)
    }

    /// How long the brokers let a transaction stay open.
    pub(crate) fn transaction_timeout(&self) -> Duration {
        self.user_setting("transaction.timeout.ms")
            .and_then(|millis| millis.parse().ok())
            .map_or(DEFAULT_TRANSACTION_TIMEOUT, Duration::from_millis)
    }

    /// The value of the user's option `kafka.NAME`.
    pub(crate) fn user_setting(&self, name: &str) -> Option<&str> {
        self.options.librdkafka.get(name).map(String::as_str)
    }

    /// Creates one of librdkafka's clients. The user's `kafka.*` options override `defaults`, and
    /// `fixed` overrides both.
    pub(crate) fn create<C>(&self, defaults: &[Setting], fixed: &[Setting]) -> Result<C>
    where
        C: FromClientConfigAndContext<LastError>,
    {
        let mut config = self.connection_config();
        for &(name, value) in defaults {
            config.set(name, value);
        }
        for (name, value) in &self.options.librdkafka {
            config.set(name, value);
        }
        for &(name, value) in fixed {
            config.set(name, value);
        }

        // The error can hold a setting's value, which may be a secret. So it is not kept as the
        // source, and the text of a `ClientConfig` error is not shown whole.
        let endpoint = &self.endpoint;
        let created = config.create_with_context(self.last_error.clone());
        created.map_err(|cause| match cause {
            KafkaError::ClientConfig(_, reason, name, _) => {
                Error::usage(format!("{endpoint}: `kafka.{name}`: {reason}"))
            }
            cause => Error::permanent(format!("{endpoint}: {cause}")),
        })
    }

    /// Creates a consumer that reads only the partitions and offsets that are assigned to it. It
    /// needs a `group.id` in `fixed` to read, but not to list offsets.
    pub(crate) fn consumer(&self, fixed: &[Setting]) -> Result<KafkaConsumer> {
        let creates_topic = if self.creates_topic { "true" } else { "false" };
        let defaults = [
            ("allow.auto.create.topics", creates_topic),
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

    /// The settings for the brokers' addresses, the login and TLS.
    fn connection_config(&self) -> ClientConfig {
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
        if self.server.has_tls() {
            self.configure_tls(&mut config);
        }
        config
    }

    fn configure_tls(&self, config: &mut ClientConfig) {
        // The vendored OpenSSL looks for authorities in a folder that systems do not have, so
        // librdkafka must probe for the system's. Probing would ignore these variables, which
        // OpenSSL obeys.
        let is_store_named = ["SSL_CERT_FILE", "SSL_CERT_DIR"]
            .iter()
            .any(|name| std::env::var_os(name).is_some());
        if !is_store_named {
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
    }
}

/// Whether the name has the length and the characters that Kafka allows for a topic.
fn is_topic_name(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    (1..=249).contains(&name.len()) && name.bytes().all(is_allowed)
}

fn is_reserved(setting: &str) -> bool {
    // librdkafka also takes a topic's settings with this prefix.
    let name = setting.strip_prefix("topic.").unwrap_or(setting);
    RESERVED_SETTINGS.contains(&name)
}
