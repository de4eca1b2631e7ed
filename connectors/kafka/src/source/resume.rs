//! Decides where each partition is read from, and checks that saved offsets still mean what they
//! did. Everything here blocks.
//!
//! A topic that is deleted and created anew uses the same offsets for other messages. rdkafka does
//! not give a topic's id, so a position keeps the fingerprint of one message in each partition, and
//! that message is read again before resuming.
//!
//! # Invariants
//!
//! - Without `lost=skip`, a position that would pass over unread messages is an error.
//! - With it, each loss is logged, and the partition is read from its oldest message.

use rdkafka::{Message as _, Offset, consumer::Consumer};
use tejo_connectors::broker::OnLoss;
use tejo_core::{Error, Result};

use super::position::{MessageFingerprint, Offsets};
use crate::{
    client::{Client, KafkaConsumer, ScanStep},
    options::Start,
};

/// What a partition holds now.
struct PartitionLog {
    first_offset: i64,
    end_offset: i64,
    /// The first message at or after the offset of the partition's saved fingerprint.
    found: Option<MessageFingerprint>,
}

/// Whether a partition is the one that the position was read from.
#[derive(PartialEq)]
enum PartitionIdentity {
    Same,
    Replaced { evidence: String },
    Unknown,
}

/// The position to read from: `saved` if there is one, or else where `start` says.
///
/// `consumer` is the source's own, and `uncommitted_consumer` also sees open transactions.
pub(super) fn start_position(
    client: &Client,
    consumer: &KafkaConsumer,
    uncommitted_consumer: &KafkaConsumer,
    saved: Option<Offsets>,
    start: Start,
) -> Result<Offsets> {
    let count = check_topic(client, uncommitted_consumer, saved.as_ref())?;
    let first_offsets = client.list_offsets(uncommitted_consumer, count, Offset::Beginning)?;

    // Without saved state, offsets that do not fit are the group's, and dropping state would not
    // help.
    let mismatch_error = if saved.is_some() {
        Error::state_mismatch
    } else {
        Error::permanent
    };
    let mut position = match saved {
        Some(saved) => saved,
        None => Offsets {
            topic: client.topic().to_owned(),
            next: initial_offsets(client, consumer, &first_offsets, start)?,
            fingerprints: Vec::new(),
        },
    };
    // Nothing has been read from a partition that was added since, so it begins at offset 0. If
    // retention has already deleted some of it, that is a loss like any other.
    position.next.resize(count, 0);
    position.fingerprints.resize(count, None);

    let logs = inspect_logs(client, uncommitted_consumer, &position, &first_offsets)?;
    check_identity(client, &mut position, &logs, mismatch_error)?;
    check_retention(client, &mut position, &logs)?;
    refresh_fingerprints(&mut position, &logs);
    Ok(position)
}

/// Checks the topic's name and its number of partitions against `saved`, and returns that number.
fn check_topic(
    client: &Client,
    consumer: &KafkaConsumer,
    saved: Option<&Offsets>,
) -> Result<usize> {
    if let Some(Offsets { topic, .. }) = saved
        && topic != client.topic()
    {
        return Err(Error::state_mismatch(format!(
            "it was reading the topic `{topic}`; give that one"
        )));
    }

    let saved_count = saved.map_or(0, |saved| saved.next.len());
    let count = client.await_partition_count(consumer, saved_count)?;
    if count < saved_count {
        return Err(Error::state_mismatch(format!(
            "{endpoint} has {count} partitions and had {saved_count}, so it was made anew or is \
             on other brokers; give the brokers that it was on",
            endpoint = client.endpoint
        )));
    }
    Ok(count)
}

/// Where a source without a checkpoint begins.
fn initial_offsets(
    client: &Client,
    consumer: &KafkaConsumer,
    first_offsets: &[i64],
    start: Start,
) -> Result<Vec<i64>> {
    match start {
        Start::Earliest => Ok(first_offsets.to_vec()),
        Start::Latest => client.list_offsets(consumer, first_offsets.len(), Offset::End),
        Start::Committed => group_offsets(client, consumer, first_offsets),
    }
}

/// The group's committed offsets. A partition that has none begins at its first offset.
fn group_offsets(
    client: &Client,
    consumer: &KafkaConsumer,
    first_offsets: &[i64],
) -> Result<Vec<i64>> {
    let partitions = (0..first_offsets.len()).map(|partition| (partition, Offset::Invalid));
    let response = consumer
        .committed_offsets(client.partition_list(partitions), client.timeout())
        .map_err(|cause| client.error("get the group's offsets in", &cause))?;

    let mut offsets = Vec::new();
    for (element, first_offset) in response.elements().iter().zip(first_offsets) {
        offsets.push(match element.offset() {
            Offset::Offset(committed) => committed,
            _ => *first_offset,
        });
    }
    Ok(offsets)
}

/// Reads the message of each partition's fingerprint again. For a partition without a fingerprint,
/// it reads a message from which one can be taken.
fn inspect_logs(
    client: &Client,
    consumer: &KafkaConsumer,
    position: &Offsets,
    first_offsets: &[i64],
) -> Result<Vec<PartitionLog>> {
    let end_offsets = client.list_offsets(consumer, first_offsets.len(), Offset::End)?;

    let mut logs = Vec::new();
    let mut ranges = Vec::new();
    for (partition, (&first_offset, end_offset)) in
        first_offsets.iter().zip(end_offsets).enumerate()
    {
        let next = position.next[partition];
        let start = match position.fingerprints[partition] {
            Some(fingerprint) => fingerprint.offset,
            // The last offset that was read may be a transaction's marker.
            None => next - 2,
        };
        ranges.push(start.max(first_offset)..end_offset.min(next));
        logs.push(PartitionLog {
            first_offset,
            end_offset,
            found: None,
        });
    }

    client.scan(consumer, ranges, |message| {
        logs[message.partition() as usize].found = Some(MessageFingerprint::of(message));
        ScanStep::NextPartition
    })?;
    Ok(logs)
}

/// Refuses a topic that is not the one that was read. With `lost=skip`, it is read from its start
/// instead.
fn check_identity(
    client: &Client,
    position: &mut Offsets,
    logs: &[PartitionLog],
    mismatch_error: fn(String) -> Error,
) -> Result {
    let identities = identify_partitions(client, position, logs)?;
    let Some((partition, evidence)) = first_replaced(&identities) else {
        return Ok(());
    };
    let loss = format!(
        "partition {partition} of {endpoint}: {evidence}, so it was cut back or made anew",
        endpoint = client.endpoint
    );
    report_loss(client, &loss, mismatch_error)?;

    // One partition that is the same proves that the topic is. Otherwise all partitions are new,
    // whether they show it or not.
    let is_same_topic = identities.contains(&PartitionIdentity::Same);
    for (partition, identity) in identities.iter().enumerate() {
        if !is_same_topic || matches!(identity, PartitionIdentity::Replaced { .. }) {
            position.next[partition] = logs[partition].first_offset;
            position.fingerprints[partition] = None;
        }
    }
    Ok(())
}

fn first_replaced(identities: &[PartitionIdentity]) -> Option<(usize, &str)> {
    for (partition, identity) in identities.iter().enumerate() {
        if let PartitionIdentity::Replaced { evidence } = identity {
            return Some((partition, evidence));
        }
    }
    None
}

fn identify_partitions(
    client: &Client,
    position: &Offsets,
    logs: &[PartitionLog],
) -> Result<Vec<PartitionIdentity>> {
    // The brokers are asked at most once, and only if a message is missing.
    let mut answer = None;
    let mut may_be_compacted = || -> Result<bool> {
        if answer.is_none() {
            let settings = client.topic_settings()?;
            answer = Some(settings.is_none_or(|settings| settings.is_compacted));
        }
        Ok(answer == Some(true))
    };

    let mut identities = Vec::new();
    for (partition, log) in logs.iter().enumerate() {
        let next = position.next[partition];
        let fingerprint = position.fingerprints[partition];
        identities.push(log.identify(next, fingerprint, &mut may_be_compacted)?);
    }
    Ok(identities)
}

impl PartitionLog {
    /// Compares the partition with the offset and the fingerprint that were saved for it.
    fn identify(
        &self,
        next: i64,
        fingerprint: Option<MessageFingerprint>,
        may_be_compacted: impl FnOnce() -> Result<bool>,
    ) -> Result<PartitionIdentity> {
        let end = self.end_offset;
        if next > end {
            let evidence = format!("it was read up to offset {next} and now ends at {end}");
            return Ok(PartitionIdentity::Replaced { evidence });
        }
        // A message that retention has deleted proves nothing.
        let Some(saved) = fingerprint.filter(|saved| saved.offset >= self.first_offset) else {
            return Ok(PartitionIdentity::Unknown);
        };
        if self.found == Some(saved) {
            return Ok(PartitionIdentity::Same);
        }

        // Neither does a message that compaction may have removed.
        let offset = saved.offset;
        let is_missing = self.found.is_none_or(|found| found.offset != offset);
        if is_missing && may_be_compacted()? {
            return Ok(PartitionIdentity::Unknown);
        }
        let evidence = format!("offset {offset} no longer holds the message that it did");
        Ok(PartitionIdentity::Replaced { evidence })
    }
}

/// Refuses to pass over messages that were deleted before they were read, unless `lost=skip` allows
/// it.
fn check_retention(client: &Client, position: &mut Offsets, logs: &[PartitionLog]) -> Result {
    for (partition, log) in logs.iter().enumerate() {
        let next = position.next[partition];
        if next >= log.first_offset {
            continue;
        }
        let loss = format!(
            "partition {partition} of {endpoint}: offsets {next} to {last} were deleted before \
             they were read",
            endpoint = client.endpoint,
            last = log.first_offset - 1
        );
        report_loss(client, &loss, Error::permanent)?;
        position.next[partition] = log.first_offset;
    }
    Ok(())
}

/// Fails with an error from `make_error`, or only warns if the endpoint has `lost=skip`.
fn report_loss(client: &Client, loss: &str, make_error: fn(String) -> Error) -> Result {
    if client.options.lost == OnLoss::Fail {
        return Err(make_error(format!(
            "{loss}; add `lost=skip` to go on from its first offset"
        )));
    }
    tracing::warn!("{loss}");
    Ok(())
}

/// Gives each partition the best fingerprint there is, so that the next start can recognise it even
/// if nothing is read from it until then.
fn refresh_fingerprints(position: &mut Offsets, logs: &[PartitionLog]) {
    for (partition, log) in logs.iter().enumerate() {
        let next = position.next[partition];
        let fingerprint = &mut position.fingerprints[partition];
        if let Some(found) = log.found
            && found.offset < next
        {
            *fingerprint = Some(found);
        } else if fingerprint.is_none() && next == log.first_offset && next > 0 {
            *fingerprint = Some(MessageFingerprint::deleted(next - 1));
        }
    }
}
