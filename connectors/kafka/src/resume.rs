//! Decides where each partition is read from, and whether saved offsets still mean what they did.
//!
//! A topic that is deleted and made anew uses the same offsets for other messages. rdkafka does not
//! give a topic's id, so a position keeps the checksum of one message in each partition, and that
//! message is read again before resuming.

use rdkafka::{Message as _, Offset, consumer::Consumer, message::BorrowedMessage};
use serde::{Deserialize, Serialize};
use tejo_connectors::broker::OnLoss;
use tejo_core::{Error, Result};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{
    client::{Client, Reader},
    options::Start,
    topic::Scan,
};

/// The position of a source.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Offsets {
    topic: String,
    /// The next offset of each partition.
    pub(crate) next: Vec<i64>,
    /// For each partition, a message before `next`.
    #[serde(default, deserialize_with = "tejo_core::engine::added_field")]
    pub(crate) witnesses: Vec<Option<Witness>>,
}

/// A message by which a partition is recognised.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Witness {
    offset: i64,
    checksum: u64,
}

impl Witness {
    pub(crate) fn of(message: &BorrowedMessage<'_>) -> Self {
        let time = message.timestamp().to_millis().unwrap_or(0);
        let seed = xxh3_64_with_seed(message.key().unwrap_or_default(), time as u64);
        Self {
            offset: message.offset(),
            checksum: xxh3_64_with_seed(message.payload().unwrap_or_default(), seed),
        }
    }

    /// Stands for a message that has been deleted. Only another topic can have one at this offset.
    fn deleted(offset: i64) -> Self {
        Self {
            offset,
            checksum: 0,
        }
    }
}

/// What a partition holds now.
struct Log {
    first: i64,
    end: i64,
    /// The first message at or after the offset of the partition's witness.
    found: Option<Witness>,
}

#[derive(PartialEq)]
enum Verdict {
    Same,
    /// The partition is not the one that was read, and this shows it.
    Replaced(String),
    Unknown,
}

/// The position to read from. `reader` is the source's, and `inspector` also sees what is not
/// committed.
pub(crate) fn position(
    client: &Client,
    reader: &Reader,
    inspector: &Reader,
    saved: Option<Offsets>,
    start: Start,
) -> Result<Offsets> {
    let endpoint = &client.endpoint;
    if let Some(Offsets { topic, .. }) =
        saved.as_ref().filter(|saved| saved.topic != client.topic())
    {
        return Err(Error::state_mismatch(format!(
            "it was reading the topic `{topic}`; give that one"
        )));
    }
    let before = saved.as_ref().map_or(0, |saved| saved.next.len());
    let count = client.partitions_expecting(inspector, before)?;
    if count < before {
        return Err(Error::state_mismatch(format!(
            "{endpoint} has {count} partitions and had {before}, so it was made anew or is on \
             other brokers; give the brokers that it was on"
        )));
    }
    let first = client.offsets(inspector, count, Offset::Beginning)?;
    // Without saved state, offsets that do not fit are the group's, and dropping state would not
    // help.
    let misfit = if saved.is_some() {
        Error::state_mismatch
    } else {
        Error::permanent
    };
    let mut position = match saved {
        Some(saved) => saved,
        None => Offsets {
            topic: client.topic().to_owned(),
            next: starts(client, reader, &first, start)?,
            witnesses: Vec::new(),
        },
    };
    // A partition that was added since has had no reader, so all that it ever held is due.
    position.next.resize(count, 0);
    position.witnesses.resize(count, None);
    let logs = inspect(client, inspector, &position, &first)?;
    check_identity(client, &mut position, &logs, misfit)?;
    check_retention(client, &mut position, &logs)?;
    for ((witness, next), log) in position.witnesses.iter_mut().zip(&position.next).zip(&logs) {
        let deleted = (*next == log.first && *next > 0).then(|| Witness::deleted(next - 1));
        *witness = log
            .found
            .filter(|found| found.offset < *next)
            .or(*witness)
            .or(deleted);
    }
    Ok(position)
}

/// Where a source without a checkpoint begins.
fn starts(client: &Client, reader: &Reader, first: &[i64], start: Start) -> Result<Vec<i64>> {
    match start {
        Start::Latest => client.offsets(reader, first.len(), Offset::End),
        Start::Committed => {
            let partitions =
                client.list((0..first.len()).map(|partition| (partition, Offset::Invalid)));
            let found = reader.committed_offsets(partitions, client.timeout());
            let found =
                found.map_err(|cause| client.failed("get the group's offsets in", &cause))?;
            let offsets = found
                .elements()
                .into_iter()
                .zip(first)
                .map(|(element, first)| match element.offset() {
                    Offset::Offset(committed) => committed,
                    _ => *first,
                });
            Ok(offsets.collect())
        }
        Start::Earliest => Ok(first.to_vec()),
    }
}

/// Reads each partition's witness again. A partition without one gets a message that can become
/// one.
fn inspect(
    client: &Client,
    inspector: &Reader,
    position: &Offsets,
    first: &[i64],
) -> Result<Vec<Log>> {
    let ends = client.offsets(inspector, first.len(), Offset::End)?;
    let mut logs: Vec<_> = first
        .iter()
        .zip(ends)
        .map(|(first, end)| Log {
            first: *first,
            end,
            found: None,
        })
        .collect();
    let ranges = logs
        .iter()
        .zip(&position.next)
        .zip(&position.witnesses)
        .map(|((log, next), witness)| {
            // The last offset that was read may be a transaction's marker.
            let start = witness.map_or(next - 2, |witness| witness.offset);
            start.max(log.first)..log.end.min(*next)
        });
    let ranges: Vec<_> = ranges.collect();
    client.scan(inspector, ranges, |message| {
        logs[message.partition() as usize].found = Some(Witness::of(message));
        Scan::NextPartition
    })?;
    Ok(logs)
}

/// Refuses a topic that is not the one that was read. With `lost=skip`, it is read from its start
/// instead.
fn check_identity(
    client: &Client,
    position: &mut Offsets,
    logs: &[Log],
    misfit: fn(String) -> Error,
) -> Result {
    let mut is_uncompacted = None;
    let mut verdicts = Vec::new();
    for ((log, next), witness) in logs.iter().zip(&position.next).zip(&position.witnesses) {
        verdicts.push(
            match witness.filter(|witness| witness.offset >= log.first) {
                _ if *next > log.end => Verdict::Replaced(format!(
                    "it was read up to offset {next} and now ends at {end}",
                    end = log.end
                )),
                None => Verdict::Unknown,
                Some(witness) if log.found == Some(witness) => Verdict::Same,
                Some(Witness { offset, .. }) => {
                    let is_gone = log.found.is_none_or(|found| found.offset != offset);
                    if is_gone && is_uncompacted.is_none() {
                        is_uncompacted = Some(
                            client
                                .settings()?
                                .is_some_and(|settings| !settings.is_compacted),
                        );
                    }
                    match is_gone && is_uncompacted == Some(false) {
                        true => Verdict::Unknown,
                        false => Verdict::Replaced(format!(
                            "offset {offset} no longer holds the message that it did"
                        )),
                    }
                }
            },
        );
    }
    let replaced = verdicts
        .iter()
        .enumerate()
        .find_map(|(partition, verdict)| match verdict {
            Verdict::Replaced(sign) => Some((partition, sign)),
            _ => None,
        });
    let Some((partition, sign)) = replaced else {
        return Ok(());
    };
    let text = format!(
        "partition {partition} of {}: {sign}, so it was cut back or made anew",
        client.endpoint
    );
    if client.options.lost == OnLoss::Fail {
        return Err(misfit(format!(
            "{text}; add `lost=skip` to go on from its first offset"
        )));
    }
    tracing::warn!("{text}");
    // One partition that is the same proves that the topic is. Otherwise all are new, whether they
    // show it or not.
    let is_same_topic = verdicts.contains(&Verdict::Same);
    for (partition, verdict) in verdicts.iter().enumerate() {
        if !is_same_topic || matches!(verdict, Verdict::Replaced(_)) {
            position.next[partition] = logs[partition].first;
            position.witnesses[partition] = None;
        }
    }
    Ok(())
}

/// Refuses to pass over messages that were deleted before they were read, unless `lost=skip` allows
/// it.
fn check_retention(client: &Client, position: &mut Offsets, logs: &[Log]) -> Result {
    for (partition, (next, log)) in position.next.iter_mut().zip(logs).enumerate() {
        if *next >= log.first {
            continue;
        }
        let text = format!(
            "partition {partition} of {endpoint}: offsets {next} to {last} were deleted before \
             they were read",
            endpoint = client.endpoint,
            last = log.first - 1
        );
        if client.options.lost == OnLoss::Fail {
            return Err(Error::permanent(format!(
                "{text}; add `lost=skip` to go on from its first offset"
            )));
        }
        tracing::warn!("{text}");
        *next = log.first;
    }
    Ok(())
}
