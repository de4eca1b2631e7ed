//! Finds out how many messages of a checkpoint are in the topic, when it is not known how far their
//! commit came.
//!
//! The topic itself is the only record that lasts as long as the messages do. A marker in a
//! consumer group would expire before them.
//!
//! # Invariants
//!
//! - A checkpoint's messages are sent in order, in transactions that follow one another.
//! - Each message names the end of its transaction. So one committed message proves all up to that
//!   end, whatever compaction or retention has removed since.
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
    client::{Client, READ_COMMITTED, READ_UNCOMMITTED, Reader},
    topic::Scan,
};

/// The last header of each message that is written exactly once. Its value is a [`tag`].
pub(crate) const COMMIT_HEADER: &str = "tejo-commit";

/// librdkafka reads nothing without a group's name. Nothing is stored under it.
const GROUP: (&str, &str) = ("group.id", "tejo");

/// `TOKEN-INDEX`, and then `/END` if the message's transaction ends before the checkpoint's last
/// message.
pub(crate) fn tag(pending: &PendingCommit, index: usize, end: usize) -> String {
    let token = &pending.token;
    if end < pending.messages.len() {
        format!("{token}-{index}/{end}")
    } else {
        format!("{token}-{index}")
    }
}

/// How many of the messages, from the first on, need not be sent again.
pub(crate) async fn committed(
    client: &Client,
    pending: &PendingCommit,
    is_compacted: bool,
) -> Result<usize> {
    let search = Search {
        client: client.clone(),
        prefix: format!("{}-", pending.token),
        floor: pending.start_offsets.clone(),
        keys: pending
            .messages
            .iter()
            .map(|message| message.key.clone())
            .collect(),
        is_compacted,
    };
    unblock(move || search.run()).await
}

struct Search {
    client: Client,
    /// How the tags of these messages begin.
    prefix: String,
    /// Where each partition ended before the first try to commit.
    floor: Vec<i64>,
    /// The key of each message.
    keys: Vec<Option<Bytes>>,
    is_compacted: bool,
}

/// What a reader of committed messages finds after the floor.
struct Found {
    /// How many of the checkpoint's messages are proved to be committed.
    committed: usize,
    /// On a compacted topic, the checkpoint's keys whose latest message is another producer's.
    overwritten: HashSet<Bytes>,
}

fn ranges(starts: &[i64], ends: &[i64]) -> Vec<Range<i64>> {
    starts
        .iter()
        .zip(ends)
        .map(|(start, end)| *start..*end)
        .collect()
}

impl Search {
    fn run(mut self) -> Result<usize> {
        let client = &self.client;
        let count = self.keys.len();
        let committed_reader = client.reader(&[GROUP, READ_COMMITTED])?;
        let uncommitted_reader = client.reader(&[GROUP, READ_UNCOMMITTED])?;
        let partitions = client.partitions_expecting(&uncommitted_reader, self.floor.len())?;
        let first = client.offsets(&uncommitted_reader, partitions, Offset::Beginning)?;
        let end = client.offsets(&uncommitted_reader, partitions, Offset::End)?;
        let has_all_partitions = self.floor.len() <= partitions;
        self.floor.resize(partitions, 0);
        let start: Vec<i64> = self
            .floor
            .iter()
            .zip(&first)
            .map(|(floor, first)| *floor.max(first))
            .collect();

        let found = loop {
            let stable = client.offsets(&committed_reader, partitions, Offset::End)?;
            let found = self.scan_committed(&committed_reader, ranges(&start, &stable))?;
            if found.committed == count {
                return Ok(count);
            }
            // Another producer's open transaction hides all that follows it. That matters only if
            // ours are among them.
            let hidden: Vec<i64> = start
                .iter()
                .zip(&stable)
                .map(|(start, stable)| *start.max(stable))
                .collect();
            match self.find_own(&uncommitted_reader, ranges(&hidden, &end))? {
                Some((partition, offset)) => {
                    self.await_stable(&committed_reader, partition, offset)?
                }
                None => break found,
            }
        };

        let has_floor =
            |partition: usize| (first[partition]..=end[partition]).contains(&self.floor[partition]);
        let rest = &self.keys[found.committed..];
        if !has_all_partitions || !(0..partitions).all(has_floor) {
            return Err(Error::state_mismatch(format!(
                "the last {count} messages may or may not have been committed, and {endpoint} \
                 cannot show it: that part has been deleted, or they were for another topic, \
                 which should then be given again",
                count = rest.len(),
                endpoint = client.endpoint
            )));
        }
        // If all their keys were written again, compaction may have removed them all. That leaves
        // an unused offset for each, and one for the marker. To send them again would then put old
        // values over newer ones.
        let are_overwritten = rest.iter().all(|key| {
            key.as_ref()
                .is_some_and(|key| found.overwritten.contains(key))
        });
        if are_overwritten
            && self.count_unused(&uncommitted_reader, ranges(&start, &end))? > rest.len() as i64
        {
            tracing::warn!(
                "the last {count} messages for {endpoint} are not sent again, because another \
                 producer has since written each of their keys to this compacted topic",
                count = rest.len(),
                endpoint = client.endpoint
            );
            return Ok(count);
        }
        Ok(found.committed)
    }

    /// The end of the message's transaction, if the message is one of the checkpoint's.
    fn transaction_end(&self, message: &BorrowedMessage<'_>) -> Option<usize> {
        let headers = message.headers()?;
        let last = crate::headers::header(headers, headers.count().checked_sub(1)?)
            .filter(|last| last.key == COMMIT_HEADER)?;
        let place = str::from_utf8(last.value?)
            .ok()?
            .strip_prefix(&self.prefix)?;
        match place.split_once('/') {
            Some((_, end)) => end.parse().ok().filter(|end| *end <= self.keys.len()),
            None => Some(self.keys.len()),
        }
    }

    fn scan_committed(&self, reader: &Reader, ranges: Vec<Range<i64>>) -> Result<Found> {
        let own_keys: HashSet<&Bytes> = self
            .keys
            .iter()
            .flatten()
            .filter(|_| self.is_compacted)
            .collect();
        let mut found = Found {
            committed: 0,
            overwritten: HashSet::new(),
        };
        self.client.scan(reader, ranges, |message| {
            let key = message
                .key()
                .filter(|_| self.is_compacted)
                .map(Bytes::copy_from_slice);
            let key = key.filter(|key| own_keys.contains(key));
            match self.transaction_end(message) {
                Some(end) => {
                    found.committed = found.committed.max(end);
                    if let Some(key) = key {
                        found.overwritten.remove(&key);
                    }
                }
                None => found.overwritten.extend(key),
            }
            if found.committed == self.keys.len() {
                Scan::Stop
            } else {
                Scan::NextMessage
            }
        })?;
        Ok(found)
    }

    /// The partition and offset of one of the checkpoint's messages.
    fn find_own(&self, reader: &Reader, ranges: Vec<Range<i64>>) -> Result<Option<(usize, i64)>> {
        let mut place = None;
        self.client.scan(reader, ranges, |message| {
            place = self
                .transaction_end(message)
                .map(|_| (message.partition() as usize, message.offset()));
            if place.is_some() {
                Scan::Stop
            } else {
                Scan::NextMessage
            }
        })?;
        Ok(place)
    }

    /// How many offsets have no message.
    fn count_unused(&self, reader: &Reader, ranges: Vec<Range<i64>>) -> Result<i64> {
        let mut unused = ranges.iter().map(|range| range.end - range.start).sum();
        self.client.scan(reader, ranges, |_| {
            unused -= 1;
            Scan::NextMessage
        })?;
        Ok(unused)
    }

    /// Waits until no open transaction hides the offset.
    fn await_stable(&self, reader: &Reader, partition: usize, offset: i64) -> Result {
        let began = Instant::now();
        loop {
            let stable = self.client.offsets(reader, partition + 1, Offset::End)?[partition];
            if stable > offset {
                return Ok(());
            }
            if began.elapsed() > self.client.timeout() {
                return Err(Error::retryable(format!(
                    "cannot tell what was committed to {endpoint} until another producer ends \
                     the transaction that is open at offset {stable} of partition {partition}",
                    endpoint = self.client.endpoint
                )));
            }
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}
