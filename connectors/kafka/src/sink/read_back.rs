//! Finds out how many of a checkpoint's messages are in the topic, when it is not known how far
//! their commit came.
//!
//! The topic itself is the only record that lasts as long as the messages do. A marker in a
//! consumer group would expire before them.
//!
//! # Invariants
//!
//! - A checkpoint's messages are sent in order, in transactions that follow one another.
//! - Each message names the end of its transaction. So one committed message proves that all
//!   messages up to that end were committed, whatever compaction or retention has removed since.
//! - Earlier producers are fenced before the search, so none of their transactions is open.

use std::{
    collections::HashSet,
    ops::Range,
    time::{Duration, Instant},
};

use bytes::Bytes;
use rdkafka::{
    Message as _, Offset,
    message::{BorrowedMessage, Headers},
};
use tejo_connectors::broker::PendingCommit;
use tejo_core::{Error, Result, unblock};

use crate::{
    client::{Client, KafkaConsumer, READ_COMMITTED, READ_UNCOMMITTED, ScanStep, Setting},
    headers::{COMMIT_HEADER, header_at},
};

/// librdkafka reads nothing without a group's name. Nothing is stored under it.
const GROUP: Setting = ("group.id", "tejo");

/// How often the brokers are asked whether another producer's transaction has ended.
const STABLE_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// The value of [`COMMIT_HEADER`] for the message with this index, in a transaction that ends
/// before the index `end`.
///
/// It is `TOKEN-INDEX` in the checkpoint's last transaction, and `TOKEN-INDEX/END` in the others.
/// Topics keep these values for later versions to read, so the form must not change.
pub(super) fn commit_tag(pending: &PendingCommit, index: usize, end: usize) -> String {
    let token = &pending.token;
    if end < pending.messages.len() {
        format!("{token}-{index}/{end}")
    } else {
        format!("{token}-{index}")
    }
}

/// The number of messages, from the first on, that must not be sent again.
pub(super) async fn count_committed(
    client: &Client,
    pending: &PendingCommit,
    is_compacted: bool,
) -> Result<usize> {
    let keys = pending.messages.iter().map(|message| message.key.clone());
    let search = CommitSearch {
        client: client.clone(),
        tag_prefix: format!("{}-", pending.token),
        start_offsets: pending.start_offsets.clone(),
        keys: keys.collect(),
        is_compacted,
    };
    unblock(move || search.run()).await
}

/// A search for one checkpoint's messages. All its methods block.
struct CommitSearch {
    client: Client,
    /// What the tags of these messages begin with.
    tag_prefix: String,
    /// Where each partition ended before the first attempt to commit.
    start_offsets: Vec<i64>,
    /// The key of each of the checkpoint's messages.
    keys: Vec<Option<Bytes>>,
    is_compacted: bool,
}

/// What the committed messages after the start offsets show.
struct CommitEvidence {
    /// The number of the checkpoint's messages that are proved to be committed.
    committed_count: usize,
    /// On a compacted topic, the checkpoint's keys whose latest message is another producer's.
    overwritten_keys: HashSet<Bytes>,
}

impl CommitEvidence {
    fn is_overwritten(&self, key: &Option<Bytes>) -> bool {
        key.as_ref()
            .is_some_and(|key| self.overwritten_keys.contains(key))
    }
}

/// Where a message is in the topic.
struct MessageLocation {
    partition: usize,
    offset: i64,
}

impl CommitSearch {
    fn run(mut self) -> Result<usize> {
        let client = &self.client;
        let endpoint = &client.endpoint;
        let total_count = self.keys.len();
        let committed_consumer = client.consumer(&[GROUP, READ_COMMITTED])?;
        let uncommitted_consumer = client.consumer(&[GROUP, READ_UNCOMMITTED])?;

        let saved_partitions = self.start_offsets.len();
        let partitions = client.await_partition_count(&uncommitted_consumer, saved_partitions)?;
        let firsts = client.list_offsets(&uncommitted_consumer, partitions, Offset::Beginning)?;
        let ends = client.list_offsets(&uncommitted_consumer, partitions, Offset::End)?;
        self.start_offsets.resize(partitions, 0);
        let starts = later_of(&self.start_offsets, &firsts);

        let evidence =
            self.gather_evidence(&committed_consumer, &uncommitted_consumer, &starts, &ends)?;
        if evidence.committed_count == total_count {
            return Ok(total_count);
        }
        let missing_keys = &self.keys[evidence.committed_count..];
        let missing_count = missing_keys.len();

        // That messages are missing proves something only if the topic still has all that was
        // written since the start offsets.
        let has_start_offset = |partition: usize| {
            (firsts[partition]..=ends[partition]).contains(&self.start_offsets[partition])
        };
        if partitions < saved_partitions || !(0..partitions).all(has_start_offset) {
            return Err(Error::state_mismatch(format!(
                "the last {missing_count} messages may or may not have been committed, and \
                 {endpoint} cannot show it: that part has been deleted, or they were for another \
                 topic, which should then be given again"
            )));
        }

        // If all their keys were written again, compaction may have removed them all. That leaves
        // an unused offset for each, and one for the transaction's marker. Sending them again would
        // then put old values over newer ones.
        if missing_keys.iter().all(|key| evidence.is_overwritten(key)) {
            let unused_count = self.count_unused(&uncommitted_consumer, ranges(&starts, &ends))?;
            if unused_count > missing_count as i64 {
                tracing::warn!(
                    "the last {missing_count} messages for {endpoint} are not sent again, because \
                     another producer has since written each of their keys to this compacted topic"
                );
                return Ok(total_count);
            }
        }
        Ok(evidence.committed_count)
    }

    /// Scans the committed messages from `starts` on, until no open transaction hides one of the
    /// checkpoint's messages before `ends`.
    fn gather_evidence(
        &self,
        committed_consumer: &KafkaConsumer,
        uncommitted_consumer: &KafkaConsumer,
        starts: &[i64],
        ends: &[i64],
    ) -> Result<CommitEvidence> {
        let client = &self.client;
        let partitions = self.start_offsets.len();
        loop {
            let stable_offsets =
                client.list_offsets(committed_consumer, partitions, Offset::End)?;
            let evidence =
                self.scan_committed(committed_consumer, ranges(starts, &stable_offsets))?;
            if evidence.committed_count == self.keys.len() {
                return Ok(evidence);
            }

            // Another producer's open transaction hides all messages that follow it. That matters
            // only if some of the checkpoint's are among them.
            let hidden = ranges(&later_of(starts, &stable_offsets), ends);
            match self.find_own_message(uncommitted_consumer, hidden)? {
                Some(location) => self.await_stable(committed_consumer, location)?,
                None => return Ok(evidence),
            }
        }
    }

    /// The index at which the message's transaction ends, if the message is the checkpoint's.
    fn transaction_end(&self, message: &BorrowedMessage<'_>) -> Option<usize> {
        let headers = message.headers()?;
        let last_header = header_at(headers, headers.count().checked_sub(1)?)?;
        if last_header.key != COMMIT_HEADER {
            return None;
        }

        let tag = str::from_utf8(last_header.value?).ok()?;
        match tag.strip_prefix(&self.tag_prefix)?.split_once('/') {
            Some((_, end)) => end.parse().ok().filter(|end| *end <= self.keys.len()),
            None => Some(self.keys.len()),
        }
    }

    fn scan_committed(
        &self,
        consumer: &KafkaConsumer,
        ranges: Vec<Range<i64>>,
    ) -> Result<CommitEvidence> {
        // Keys matter only on a compacted topic.
        let mut own_keys = HashSet::<&Bytes>::new();
        if self.is_compacted {
            own_keys.extend(self.keys.iter().flatten());
        }
        let own_key_of = |message: &BorrowedMessage<'_>| {
            let key = message.key().filter(|_| self.is_compacted)?;
            let key = Bytes::copy_from_slice(key);
            own_keys.contains(&key).then_some(key)
        };

        let mut committed_count = 0;
        let mut overwritten_keys = HashSet::new();
        self.client.scan(consumer, ranges, |message| {
            let key = own_key_of(message);
            if let Some(end) = self.transaction_end(message) {
                committed_count = committed_count.max(end);
                if let Some(key) = key {
                    overwritten_keys.remove(&key);
                }
            } else if let Some(key) = key {
                overwritten_keys.insert(key);
            }

            if committed_count == self.keys.len() {
                ScanStep::Stop
            } else {
                ScanStep::NextMessage
            }
        })?;
        Ok(CommitEvidence {
            committed_count,
            overwritten_keys,
        })
    }

    /// Finds any one of the checkpoint's messages in the ranges.
    fn find_own_message(
        &self,
        consumer: &KafkaConsumer,
        ranges: Vec<Range<i64>>,
    ) -> Result<Option<MessageLocation>> {
        let mut location = None;
        self.client.scan(consumer, ranges, |message| {
            if self.transaction_end(message).is_none() {
                return ScanStep::NextMessage;
            }
            location = Some(MessageLocation {
                partition: message.partition() as usize,
                offset: message.offset(),
            });
            ScanStep::Stop
        })?;
        Ok(location)
    }

    /// The number of offsets in the ranges that have no message.
    fn count_unused(&self, consumer: &KafkaConsumer, ranges: Vec<Range<i64>>) -> Result<i64> {
        let mut unused = ranges.iter().map(|range| range.end - range.start).sum();
        self.client.scan(consumer, ranges, |_| {
            unused -= 1;
            ScanStep::NextMessage
        })?;
        Ok(unused)
    }

    /// Waits until no open transaction hides the message from a consumer of committed messages.
    fn await_stable(&self, consumer: &KafkaConsumer, location: MessageLocation) -> Result {
        let MessageLocation { partition, offset } = location;
        let client = &self.client;
        let began = Instant::now();
        loop {
            let stable = client.list_offsets(consumer, partition + 1, Offset::End)?[partition];
            if stable > offset {
                return Ok(());
            }
            if began.elapsed() > client.timeout() {
                return Err(Error::retryable(format!(
                    "cannot tell what was committed to {endpoint} until another producer ends \
                     the transaction that is open at offset {stable} of partition {partition}",
                    endpoint = client.endpoint
                )));
            }
            std::thread::sleep(STABLE_POLL_INTERVAL);
        }
    }
}

/// For each partition, the range from its start to its end.
fn ranges(starts: &[i64], ends: &[i64]) -> Vec<Range<i64>> {
    let bounds = starts.iter().zip(ends);
    bounds.map(|(start, end)| *start..*end).collect()
}

/// For each partition, the later of its two offsets.
fn later_of(offsets: &[i64], others: &[i64]) -> Vec<i64> {
    let pairs = offsets.iter().zip(others);
    pairs.map(|(offset, other)| *offset.max(other)).collect()
}
