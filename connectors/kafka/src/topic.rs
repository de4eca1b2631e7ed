//! What the brokers are asked about a topic: its partitions, offsets, settings and messages. All of
//! it blocks.

use std::{
    collections::HashMap,
    ops::Range,
    time::{Duration, Instant},
};

use rdkafka::{
    Message as _, Offset, TopicPartitionList,
    admin::{AdminClient, AdminOptions, ResourceSpecifier},
    consumer::Consumer,
    error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code},
    message::BorrowedMessage,
};
use tejo_core::{Error, Result};

use crate::{
    client::{BlockingDrop, Client, Reader},
    errors::{LastError, code_of, is_about_a_connection},
};

/// How long one broker may lag behind another in learning of a new topic or partition.
const METADATA_LAG: Duration = Duration::from_secs(1);

/// How long a broker that enforces a quota may hold back the next fetch.
const LONGEST_THROTTLE: Duration = Duration::from_secs(30);

const PAUSE: Duration = Duration::from_millis(20);

/// The topic's settings that decide what it takes and keeps.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct TopicSettings {
    /// The largest batch, and so the largest message.
    pub(crate) max_bytes: usize,
    pub(crate) is_compacted: bool,
}

/// Where a scan goes on after a message.
pub(crate) enum Scan {
    NextMessage,
    NextPartition,
    Stop,
}

/// Takes the errors that a reader without partitions has queued, and says whether every broker has
/// refused it.
fn are_all_down(reader: &Reader) -> bool {
    // A poll also gives nothing when it has handled a line of the log, so the queue's end cannot be
    // seen.
    let errors = (0..100).filter_map(|_| reader.poll(Duration::ZERO)?.err());
    errors
        .filter(|cause| code_of(cause) == Some(Code::AllBrokersDown))
        .count()
        > 0
}

impl Client {
    /// Repeats a request while leaders change or a new topic appears. Each try is given longer than
    /// the last.
    ///
    /// It fails at the timeout, or as soon as every broker has refused. `reader` must have no
    /// partitions assigned.
    fn ask<T>(
        &self,
        reader: &Reader,
        doing: &str,
        request: impl Fn(Duration) -> KafkaResult<T>,
    ) -> Result<T> {
        let began = Instant::now();
        let mut wait = Duration::from_millis(200);
        loop {
            let answer = request(wait);
            let is_refused = are_all_down(reader);
            let cause = match answer {
                Ok(answer) => return Ok(answer),
                Err(cause) => cause,
            };
            let may_pass = match code_of(&cause) {
                // A broker that is creating the topic also says that it is unknown.
                Some(
                    Code::UnknownTopicOrPartition | Code::UnknownTopic | Code::UnknownPartition,
                ) => self.creates_topic,
                code => matches!(
                    code,
                    Some(
                        Code::OperationTimedOut
                            | Code::TimedOutQueue
                            | Code::BrokerTransportFailure
                            | Code::BrokerDestroy
                            | Code::LeaderNotAvailable
                            | Code::NotLeaderForPartition
                            | Code::FencedLeaderEpoch
                            | Code::UnknownLeaderEpoch
                            | Code::OffsetNotAvailable
                    )
                ),
            };
            let left = self.timeout().saturating_sub(began.elapsed());
            if is_refused || !may_pass || left.is_zero() {
                return Err(self.failed(doing, &cause));
            }
            std::thread::sleep(PAUSE);
            wait = (2 * wait).min(left.max(10 * PAUSE));
        }
    }

    /// How many partitions the topic has.
    pub(crate) fn partitions(&self, reader: &Reader) -> Result<usize> {
        self.ask(reader, "reach", |wait| {
            let metadata = reader.fetch_metadata(Some(self.topic()), wait)?;
            match metadata
                .topics()
                .first()
                .map(|topic| (topic.error(), topic.partitions().len()))
            {
                Some((Some(code), _)) => Err(KafkaError::MetadataFetch(code.into())),
                Some((None, count @ 1..)) => Ok(count),
                _ => Err(KafkaError::MetadataFetch(Code::LeaderNotAvailable)),
            }
        })
    }

    /// As [`partitions`](Self::partitions), but it allows for a broker that has yet to learn of the
    /// `expected` ones.
    pub(crate) fn partitions_expecting(&self, reader: &Reader, expected: usize) -> Result<usize> {
        let began = Instant::now();
        loop {
            let count = self.partitions(reader)?;
            if count >= expected || began.elapsed() > METADATA_LAG {
                return Ok(count);
            }
            std::thread::sleep(5 * PAUSE);
        }
    }

    pub(crate) fn list(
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

    /// The offsets at one end of the first `count` partitions.
    ///
    /// For a reader of committed messages, a partition ends where its oldest open transaction
    /// begins.
    pub(crate) fn offsets(&self, reader: &Reader, count: usize, end: Offset) -> Result<Vec<i64>> {
        self.ask(reader, "list the offsets of", |wait| {
            self.try_offsets(reader, count, end, wait)
        })
    }

    /// One try at [`offsets`](Self::offsets), which takes nothing from the reader's queue.
    pub(crate) fn try_offsets(
        &self,
        reader: &Reader,
        count: usize,
        end: Offset,
        wait: Duration,
    ) -> KafkaResult<Vec<i64>> {
        let found = reader.offsets_for_times(
            self.list((0..count).map(|partition| (partition, end))),
            wait,
        )?;
        let offsets = found.elements().into_iter().map(|element| {
            element.error()?;
            match element.offset() {
                Offset::Offset(offset) => Ok(offset),
                _ => Err(KafkaError::OffsetFetch(Code::OffsetNotAvailable)),
            }
        });
        offsets.collect()
    }

    /// The topic's settings, or `None` if the user lacks the permission DescribeConfigs.
    pub(crate) fn settings(&self) -> Result<Option<TopicSettings>> {
        let admin = BlockingDrop::new(self.create::<AdminClient<LastError>>(&[], &[])?);
        let options = AdminOptions::new().request_timeout(Some(self.timeout()));
        let began = Instant::now();
        // rdkafka drops the error of a topic, so one that is denied looks like one that is too new
        // to be known.
        while began.elapsed() < METADATA_LAG {
            let topic = [ResourceSpecifier::Topic(self.topic())];
            let request = admin.describe_configs(&topic, &options);
            let found = match tokio::runtime::Handle::current().block_on(request) {
                Ok(found) => found,
                Err(KafkaError::AdminOp(
                    Code::UnsupportedFeature | Code::TopicAuthorizationFailed,
                )) => break,
                Err(cause) => return Err(self.failed("get the settings of", &cause)),
            };
            let value = |name| found.first()?.as_ref().ok()?.get(name)?.value.as_deref();
            if let Some(max_bytes) = value("max.message.bytes").and_then(|bytes| bytes.parse().ok())
            {
                let is_compacted =
                    value("cleanup.policy").is_some_and(|policy| policy.contains("compact"));
                return Ok(Some(TopicSettings {
                    max_bytes,
                    is_compacted,
                }));
            }
            std::thread::sleep(5 * PAUSE);
        }
        Ok(None)
    }

    /// Shows `visit` the messages in one range of offsets for each partition. `reader` needs a
    /// group, but no access to it.
    pub(crate) fn scan(
        &self,
        reader: &Reader,
        ranges: impl IntoIterator<Item = Range<i64>>,
        mut visit: impl FnMut(&BorrowedMessage<'_>) -> Scan,
    ) -> Result {
        let failed = |cause| self.failed("read back", &cause);
        let mut unread: HashMap<_, _> = ranges
            .into_iter()
            .enumerate()
            .filter(|(_, range)| !range.is_empty())
            .collect();
        if unread.is_empty() {
            return Ok(());
        }
        let starts = unread
            .iter()
            .map(|(partition, range)| (*partition, Offset::Offset(range.start)));
        reader
            .incremental_assign(&self.list(starts))
            .map_err(failed)?;
        let mut progressed = Instant::now();
        while !unread.is_empty() {
            if progressed.elapsed() > self.timeout() + LONGEST_THROTTLE {
                return Err(Error::retryable(format!(
                    "cannot read back {}: no messages come",
                    self.endpoint
                )));
            }
            let finished = match reader.poll(5 * PAUSE) {
                None => continue,
                Some(Err(KafkaError::PartitionEOF(partition))) => partition as usize,
                Some(Err(cause)) if is_about_a_connection(&cause) => continue,
                // librdkafka looks for the group's coordinator, though assigned partitions need
                // none.
                Some(Err(cause)) if code_of(&cause) == Some(Code::GroupAuthorizationFailed) => {
                    continue;
                }
                Some(Err(cause)) => return Err(failed(cause)),
                Some(Ok(message)) => {
                    progressed = Instant::now();
                    let partition = message.partition() as usize;
                    let Some(range) = unread.get(&partition) else {
                        continue;
                    };
                    let next = if message.offset() < range.end {
                        visit(&message)
                    } else {
                        Scan::NextPartition
                    };
                    match next {
                        Scan::NextMessage if message.offset() + 1 < range.end => continue,
                        Scan::NextMessage | Scan::NextPartition => partition,
                        Scan::Stop => break,
                    }
                }
            };
            if unread.remove(&finished).is_some() {
                reader
                    .incremental_unassign(&self.list([(finished, Offset::Invalid)]))
                    .map_err(failed)?;
            }
        }
        reader.unassign().map_err(failed)
    }
}
