//! Asks the brokers for a topic's partitions, offsets and settings. Every request here blocks.
//!
//! A request that is retried drains its consumer's queue, so that consumer must have no partitions
//! assigned. Only [`Client::try_list_offsets`] may be used with a consumer that is reading.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use rdkafka::{
    Offset, TopicPartitionList,
    admin::{AdminClient, AdminOptions, ConfigResource, ResourceSpecifier},
    consumer::Consumer,
    error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code},
};
use tejo_core::Result;

use super::{Client, KafkaConsumer, LastError, code_of};
use crate::blocking_drop::BlockingDrop;

/// How long one broker may lag behind another in learning of a new topic or partition.
const METADATA_LAG: Duration = Duration::from_secs(1);

/// How often a broker that lags is asked again.
const METADATA_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// The timeout of a request's first attempt. No later attempt gets less.
const FIRST_ATTEMPT_TIMEOUT: Duration = Duration::from_millis(200);

const RETRY_DELAY: Duration = Duration::from_millis(20);

/// How many times a consumer is polled to drain its errors. A poll also returns nothing when it has
/// handled a line of librdkafka's log, so the end of the queue cannot be seen.
const ERROR_POLLS: usize = 100;

/// The topic's settings that decide which messages it takes and keeps.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct TopicSettings {
    /// The size of the largest batch, and so of the largest message.
    pub(crate) max_bytes: usize,
    pub(crate) is_compacted: bool,
}

impl TopicSettings {
    fn from_config(config: &ConfigResource) -> Option<Self> {
        let value = |name| config.get(name)?.value.as_deref();
        Some(Self {
            max_bytes: value("max.message.bytes")?.parse().ok()?,
            is_compacted: value("cleanup.policy").is_some_and(|policy| policy.contains("compact")),
        })
    }
}

impl Client {
    /// The topic's number of partitions.
    pub(crate) fn partition_count(&self, consumer: &KafkaConsumer) -> Result<usize> {
        self.retry(consumer, "reach", |timeout| {
            let metadata = consumer.fetch_metadata(Some(self.topic()), timeout)?;
            let topic = metadata.topics().first();
            if let Some(code) = topic.and_then(|topic| topic.error()) {
                return Err(KafkaError::MetadataFetch(code.into()));
            }
            match topic.map_or(0, |topic| topic.partitions().len()) {
                0 => Err(KafkaError::MetadataFetch(Code::LeaderNotAvailable)),
                count => Ok(count),
            }
        })
    }

    /// As [`partition_count`](Self::partition_count), but it gives a broker that knows of fewer
    /// than `expected` partitions some time to learn of the rest.
    pub(crate) fn await_partition_count(
        &self,
        consumer: &KafkaConsumer,
        expected: usize,
    ) -> Result<usize> {
        let began = Instant::now();
        loop {
            let count = self.partition_count(consumer)?;
            if count >= expected || began.elapsed() > METADATA_LAG {
                return Ok(count);
            }
            sleep(METADATA_POLL_INTERVAL);
        }
    }

    /// Some of the topic's partitions, each with an offset, in the form that librdkafka takes.
    pub(crate) fn partition_list(
        &self,
        offsets: impl IntoIterator<Item = (usize, Offset)>,
    ) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        for (partition, offset) in offsets {
            // Only a negative offset is refused, and none is given.
            let _ = list.add_partition_offset(self.topic(), partition as i32, offset);
        }
        list
    }

    /// The offsets at which the first `count` partitions begin or end, as `bound` says.
    ///
    /// For a consumer of committed messages, a partition ends where its oldest open transaction
    /// begins. Kafka calls that the last stable offset.
    pub(crate) fn list_offsets(
        &self,
        consumer: &KafkaConsumer,
        count: usize,
        bound: Offset,
    ) -> Result<Vec<i64>> {
        self.retry(consumer, "list the offsets of", |timeout| {
            self.try_list_offsets(consumer, count, bound, timeout)
        })
    }

    /// One attempt at [`list_offsets`](Self::list_offsets). It takes nothing from the consumer's
    /// queue.
    pub(crate) fn try_list_offsets(
        &self,
        consumer: &KafkaConsumer,
        count: usize,
        bound: Offset,
        timeout: Duration,
    ) -> KafkaResult<Vec<i64>> {
        let request = self.partition_list((0..count).map(|partition| (partition, bound)));
        let response = consumer.offsets_for_times(request, timeout)?;

        let mut offsets = Vec::with_capacity(count);
        for element in response.elements() {
            element.error()?;
            let Offset::Offset(offset) = element.offset() else {
                return Err(KafkaError::OffsetFetch(Code::OffsetNotAvailable));
            };
            offsets.push(offset);
        }
        Ok(offsets)
    }

    /// The topic's settings, or `None` if the user lacks the permission DescribeConfigs.
    pub(crate) fn topic_settings(&self) -> Result<Option<TopicSettings>> {
        let admin = BlockingDrop::new(self.create::<AdminClient<LastError>>(&[], &[])?);
        let options = AdminOptions::new().request_timeout(Some(self.timeout()));

        // rdkafka drops the error of a topic, so a topic that is denied looks like one that is too
        // new to be known.
        let began = Instant::now();
        while began.elapsed() < METADATA_LAG {
            let topic = [ResourceSpecifier::Topic(self.topic())];
            let request = admin.describe_configs(&topic, &options);
            let configs = match tokio::runtime::Handle::current().block_on(request) {
                Ok(configs) => configs,
                Err(KafkaError::AdminOp(
                    Code::UnsupportedFeature | Code::TopicAuthorizationFailed,
                )) => break,
                Err(cause) => return Err(self.error("get the settings of", &cause)),
            };
            if let Some(Ok(config)) = configs.first()
                && let Some(settings) = TopicSettings::from_config(config)
            {
                return Ok(Some(settings));
            }
            sleep(METADATA_POLL_INTERVAL);
        }
        Ok(None)
    }

    /// Repeats a request while leaders change or a new topic appears. `request` is given its
    /// timeout, which doubles with each attempt.
    ///
    /// It fails at the client's timeout, or as soon as every broker has refused the connection.
    fn retry<T>(
        &self,
        consumer: &KafkaConsumer,
        action: &str,
        request: impl Fn(Duration) -> KafkaResult<T>,
    ) -> Result<T> {
        let began = Instant::now();
        let mut attempt_timeout = FIRST_ATTEMPT_TIMEOUT;
        loop {
            let response = request(attempt_timeout);
            let are_all_down = drain_errors(consumer);
            let cause = match response {
                Ok(response) => return Ok(response),
                Err(cause) => cause,
            };

            let time_left = self.timeout().saturating_sub(began.elapsed());
            if are_all_down || !self.is_transient(&cause) || time_left.is_zero() {
                return Err(self.error(action, &cause));
            }
            sleep(RETRY_DELAY);
            attempt_timeout = (2 * attempt_timeout).min(time_left.max(FIRST_ATTEMPT_TIMEOUT));
        }
    }

    fn is_transient(&self, cause: &KafkaError) -> bool {
        match code_of(cause) {
            // A broker that is creating the topic also says that it is unknown.
            Some(Code::UnknownTopicOrPartition | Code::UnknownTopic | Code::UnknownPartition) => {
                self.creates_topic
            }
            Some(
                Code::OperationTimedOut
                | Code::TimedOutQueue
                | Code::BrokerTransportFailure
                | Code::BrokerDestroy
                | Code::LeaderNotAvailable
                | Code::NotLeaderForPartition
                | Code::FencedLeaderEpoch
                | Code::UnknownLeaderEpoch
                | Code::OffsetNotAvailable,
            ) => true,
            _ => false,
        }
    }
}

/// Takes the errors that a consumer has queued, which also brings them to [`LastError`]. Returns
/// whether one of them says that all brokers are down.
fn drain_errors(consumer: &KafkaConsumer) -> bool {
    let mut are_all_down = false;
    for _ in 0..ERROR_POLLS {
        if let Some(Err(cause)) = consumer.poll(Duration::ZERO) {
            are_all_down |= code_of(&cause) == Some(Code::AllBrokersDown);
        }
    }
    are_all_down
}
