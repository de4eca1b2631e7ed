//! Reads given ranges of a topic, for the checks that a source or a sink makes when it recovers.

use std::{
    collections::HashMap,
    ops::Range,
    time::{Duration, Instant},
};

use rdkafka::{
    Message as _, Offset,
    consumer::Consumer,
    error::{KafkaError, RDKafkaErrorCode as Code},
    message::BorrowedMessage,
};
use tejo_core::{Error, Result};

use super::{Client, KafkaConsumer, code_of, is_connection_error};

/// How long a broker that enforces a quota may hold back the next fetch.
const MAX_THROTTLE: Duration = Duration::from_secs(30);

const POLL_TIMEOUT: Duration = Duration::from_millis(100);

/// Where a scan goes on after a message.
pub(crate) enum ScanStep {
    NextMessage,
    NextPartition,
    Stop,
}

impl Client {
    /// Calls `visit` with the messages in `ranges`, which has one range of offsets for each
    /// partition. It blocks.
    ///
    /// `consumer` needs a `group.id`, but no permission on that group.
    pub(crate) fn scan(
        &self,
        consumer: &KafkaConsumer,
        ranges: Vec<Range<i64>>,
        mut visit: impl FnMut(&BorrowedMessage<'_>) -> ScanStep,
    ) -> Result {
        let read_error = |cause| self.error("read back", &cause);
        let mut unread: HashMap<usize, Range<i64>> = ranges.into_iter().enumerate().collect();
        unread.retain(|_, range| !range.is_empty());
        if unread.is_empty() {
            return Ok(());
        }

        let starts = unread
            .iter()
            .map(|(partition, range)| (*partition, Offset::Offset(range.start)));
        let starts = self.partition_list(starts);
        consumer.incremental_assign(&starts).map_err(read_error)?;

        let mut last_message_at = Instant::now();
        while !unread.is_empty() {
            if last_message_at.elapsed() > self.timeout() + MAX_THROTTLE {
                return Err(Error::retryable(format!(
                    "cannot read back {}: the brokers send no messages",
                    self.endpoint
                )));
            }
            let finished_partition = match consumer.poll(POLL_TIMEOUT) {
                None => continue,
                Some(Err(KafkaError::PartitionEOF(partition))) => partition as usize,
                Some(Err(cause)) if is_harmless(&cause) => continue,
                Some(Err(cause)) => return Err(read_error(cause)),
                Some(Ok(message)) => {
                    last_message_at = Instant::now();
                    let partition = message.partition() as usize;
                    let Some(range) = unread.get(&partition) else {
                        continue;
                    };
                    let step = if message.offset() < range.end {
                        visit(&message)
                    } else {
                        ScanStep::NextPartition
                    };
                    match step {
                        ScanStep::NextMessage if message.offset() + 1 < range.end => continue,
                        ScanStep::NextMessage | ScanStep::NextPartition => partition,
                        ScanStep::Stop => break,
                    }
                }
            };
            if unread.remove(&finished_partition).is_some() {
                let finished = self.partition_list([(finished_partition, Offset::Invalid)]);
                consumer
                    .incremental_unassign(&finished)
                    .map_err(read_error)?;
            }
        }
        consumer.unassign().map_err(read_error)
    }
}

/// Whether a scan can go on after this error.
fn is_harmless(cause: &KafkaError) -> bool {
    // librdkafka looks for the group's coordinator, although assigned partitions need none.
    is_connection_error(cause) || code_of(cause) == Some(Code::GroupAuthorizationFailed)
}
