//! Kafka, through librdkafka. Its calls that wait for a broker block, and so does dropping a client.

mod arrived;
mod source;
mod writer;

use std::{
    ops::Deref,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rdkafka::{
    ClientConfig, ClientContext, Offset, TopicPartitionList,
    config::{FromClientConfigAndContext, RDKafkaLogLevel},
    consumer::{BaseConsumer, Consumer, ConsumerContext},
    error::{KafkaError, RDKafkaErrorCode as Code},
    message::{BorrowedHeaders, Header, Headers},
};
pub(super) use source::TopicSource;
use tejo_core::{Error, Result, engine::catch_panic};
pub(super) use writer::Writer;

use crate::io::{Endpoint, endpoint::Server};

/// The header that holds a message's id.
const ID_HEADER: &str = "message-id";

/// A message's header by its number. rdkafka panics at a name that is not UTF-8, and such a header is left out.
fn header(headers: &BorrowedHeaders, index: usize) -> Option<Header<'_, &[u8]>> {
    catch_panic(|| headers.try_get(index)).ok()?
}

/// Settings that the guarantees rest on.
const RESERVED: [&str; 9] = [
    "auto.offset.reset",
    "bootstrap.servers",
    "enable.auto.commit",
    "enable.idempotence",
    "enable.partition.eof",
    "group.id",
    "metadata.broker.list",
    "sasl.password",
    "transactional.id",
];

/// Keeps the last thing that a client said was wrong. A call that fails says only that it timed out.
#[derive(Clone, Default)]
struct Complaints(Arc<Mutex<Option<(Code, String)>>>);

impl ClientContext for Complaints {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!("librdkafka: {facility}: {message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        if let Some(code) =
            error.rdkafka_error_code().filter(|code| !matches!(code, Code::AllBrokersDown | Code::PartitionEOF))
        {
            *self.0.lock() = Some((code, reason.to_owned()));
        }
    }
}

impl ConsumerContext for Complaints {}

type Reader = BaseConsumer<Complaints>;

/// Drops its contents on a blocking thread.
struct Slow<T: Send + 'static>(Option<T>);

impl<T: Send + 'static> Deref for Slow<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("it is taken only when dropped")
    }
}

impl<T: Send + 'static> Drop for Slow<T> {
    fn drop(&mut self) {
        if let (Some(contents), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn_blocking(move || drop(contents));
        }
    }
}

#[derive(Clone)]
struct Client {
    endpoint: Endpoint,
    server: Server,
    complaints: Complaints,
}

impl Client {
    fn new(endpoint: &Endpoint, server: &Server) -> Result<Self> {
        let is_name = |name: &str| {
            (1..=249).contains(&name.len()) && name.bytes().all(|c| c.is_ascii_alphanumeric() || b"._-".contains(&c))
        };
        if !is_name(&server.path) {
            return Err(Error::usage(format!("{endpoint} names no topic; write kafka://HOST:PORT/TOPIC")));
        }
        if let Some((name, _)) = endpoint.options.for_kafka().find(|(name, _)| RESERVED.contains(name)) {
            return Err(Error::usage(format!("the setting `kafka.{name}` of {endpoint} is made by Tejo; remove it")));
        }
        Ok(Self { endpoint: endpoint.clone(), server: server.clone(), complaints: Complaints::default() })
    }

    fn topic(&self) -> &str {
        &self.server.path
    }

    fn patience(&self) -> Duration {
        self.endpoint.options.timeout().min(Duration::from_secs(3600))
    }

    fn create<C: FromClientConfigAndContext<Complaints>>(&self, settings: &[(&str, &str)]) -> Result<C> {
        let (mut config, options, (user, password)) =
            (ClientConfig::new(), &self.endpoint.options, self.server.login());
        let protocols = [["plaintext", "ssl"], ["sasl_plaintext", "sasl_ssl"]];
        config
            .set("bootstrap.servers", self.server.address())
            .set("client.id", "tejo")
            .set("socket.nagle.disable", "true");
        config.set("security.protocol", protocols[usize::from(user.is_some())][usize::from(self.server.has_tls())]);
        if let Some(user) = user {
            config.set("sasl.mechanism", options.text("sasl").unwrap_or("plain").to_uppercase());
            config.set("sasl.username", user).set("sasl.password", password.unwrap_or_default());
        }
        let files = [("ca", "ssl.ca.location"), ("cert", "ssl.certificate.location"), ("cert_key", "ssl.key.location")];
        let files = files.into_iter().filter_map(|(option, setting)| Some((setting, options.text(option)?)));
        for (name, value) in files.chain(settings.iter().copied()).chain(options.for_kafka()) {
            config.set(name, value);
        }
        config.create_with_context(self.complaints.clone()).map_err(|cause| match cause {
            // Its own text has the value, which may be a secret.
            KafkaError::ClientConfig(_, why, name, _) => {
                Error::usage(format!("{}: `kafka.{name}`: {why}", self.endpoint))
            }
            cause => Error::permanent(format!("{}: {cause}", self.endpoint)),
        })
    }

    /// A consumer that reads only committed messages, from where it is told to.
    fn reader(&self, group: &str, settings: &[(&str, &str)]) -> Result<Reader> {
        let fixed = [
            ("group.id", group),
            ("enable.auto.commit", "false"),
            ("enable.partition.eof", "true"),
            ("auto.offset.reset", "error"),
            ("isolation.level", "read_committed"),
            ("fetch.wait.max.ms", "100"),
            ("fetch.queue.backoff.ms", "5"),
            ("queued.max.messages.kbytes", "4096"),
        ];
        self.create(&[&fixed, settings].concat())
    }

    fn failed(&self, doing: &str, cause: &KafkaError) -> Error {
        let (endpoint, complaint) = (&self.endpoint, self.complaints.0.lock().take());
        let code = match cause {
            KafkaError::Transaction(cause) => Some(cause.code()),
            cause => cause.rdkafka_error_code(),
        };
        let is_vague = matches!(
            code,
            Some(Code::OperationTimedOut | Code::BrokerTransportFailure | Code::AllBrokersDown | Code::MessageTimedOut)
        );
        let (code, why) =
            complaint.filter(|_| is_vague).map_or((code, cause.to_string()), |(code, why)| (Some(code), why));
        let text = format!("cannot {doing} {endpoint}: {why}");
        match code {
            Some(Code::Authentication | Code::SaslAuthenticationFailed) => {
                Error::permanent(format!("{text}; {}, and `sasl=`", self.server.login_remedy()))
            }
            Some(
                Code::TopicAuthorizationFailed
                | Code::GroupAuthorizationFailed
                | Code::ClusterAuthorizationFailed
                | Code::TransactionalIdAuthorizationFailed,
            ) => Error::permanent(format!("{text}; check the user's permissions")),
            Some(Code::UnsupportedFeature) => {
                Error::permanent(format!("{text}; a broker without transactions needs `delivery=at-least-once`"))
            }
            Some(Code::MessageSizeTooLarge) => {
                Error::permanent(format!("{text}; raise `kafka.message.max.bytes` and the topic's `max.message.bytes`"))
            }
            Some(Code::InvalidRecord | Code::InvalidTopic | Code::BadCompression | Code::NotImplemented) => {
                Error::permanent(text)
            }
            Some(Code::UnknownTopicOrPartition | Code::UnknownTopic) => {
                Error::retryable(format!("{text}; create the topic"))
            }
            Some(Code::SSL) => {
                Error::retryable(format!("{text}; name the authority that signed its certificate with `ca=FILE`"))
            }
            _ if is_vague => {
                Error::retryable(format!("{text}; check the host and port, and whether it expects TLS or a login"))
            }
            _ => Error::retryable(text),
        }
    }

    /// How many partitions the topic has. It fails as soon as every broker has refused, not at the timeout.
    fn partitions(&self, reader: &Reader, may_poll: bool) -> Result<i32> {
        let (deadline, mut wait) = (Instant::now() + self.patience(), Duration::from_millis(200));
        loop {
            let found = reader.fetch_metadata(Some(self.topic()), wait).and_then(|metadata| match metadata.topics() {
                [topic] if topic.error().is_none() && !topic.partitions().is_empty() => {
                    Ok(topic.partitions().len() as i32)
                }
                topics => {
                    let code = topics.first().and_then(|topic| topic.error());
                    Err(KafkaError::MetadataFetch(code.map_or(Code::LeaderNotAvailable, Into::into)))
                }
            });
            let Err(cause) = found else { return found.map_err(Error::permanent) };
            let events = (0..if may_poll { 100 } else { 0 })
                .filter_map(|_| reader.poll(Duration::ZERO)?.err()?.rdkafka_error_code());
            let is_refused = events.filter(|code| *code == Code::AllBrokersDown).count() > 0;
            let may_pass = matches!(
                cause.rdkafka_error_code(),
                Some(Code::OperationTimedOut | Code::BrokerTransportFailure | Code::LeaderNotAvailable)
            );
            if is_refused || !may_pass || Instant::now() >= deadline {
                return Err(self.failed("reach", &cause));
            }
            std::thread::sleep(Duration::from_millis(20));
            wait = (2 * wait).min(deadline.saturating_duration_since(Instant::now()));
        }
    }

    fn list(&self, offsets: impl IntoIterator<Item = (i32, Offset)>) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        for (partition, offset) in offsets {
            // Only a negative offset is refused, and none is given.
            let _ = list.add_partition_offset(self.topic(), partition, offset);
        }
        list
    }

    /// The offsets at one end of the first `count` partitions. For `reader`, the end is where open transactions begin.
    fn offsets(&self, reader: &Reader, count: i32, end: Offset) -> Result<Vec<i64>> {
        let failed = |cause| self.failed("list the offsets of", &cause);
        let found = reader.offsets_for_times(self.list((0..count).map(|partition| (partition, end))), self.patience());
        let found = found.map_err(failed)?;
        let offsets = found.elements().into_iter().map(|element| match (element.error(), element.offset()) {
            (Ok(()), Offset::Offset(offset)) => Ok(offset),
            (error, _) => Err(failed(error.err().unwrap_or(KafkaError::OffsetFetch(Code::OffsetNotAvailable)))),
        });
        offsets.collect()
    }
}
