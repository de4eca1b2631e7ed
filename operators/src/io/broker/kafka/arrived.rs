//! Finds out which messages of a commit are in the topic, when it is not known how far that commit came.
//!
//! The topic itself is the only record that lasts as long as the messages do. A marker in a consumer group would
//! expire before them.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use rdkafka::{Message as _, Offset, consumer::Consumer, error::KafkaError, message::Headers};
use tejo_core::{Error, Result, unblock};

use super::Client;
use crate::io::broker::sink::Pending;

/// Holds the commit's token and the message's number in it.
pub(super) const TOKEN_HEADER: &str = "tejo-commit";

/// The numbers of the messages that have yet to be sent. Earlier producers must have been shut out.
pub(super) async fn missing(client: &Client, pending: &Pending) -> Result<Vec<usize>> {
    let (own, token, floor, count) =
        (client.clone(), format!("{}-", pending.token), pending.floor.clone(), pending.messages.len());
    let (found, is_whole) = unblock(move || search(&own, &token, floor, count)).await?;
    // Compaction removes a message once a later one has its key.
    let (mut later_keys, mut missing) = (HashSet::new(), Vec::new());
    for (index, message) in pending.messages.iter().enumerate().rev() {
        if found.contains(&index) {
            later_keys.extend(&message.key);
        } else if message.key.as_ref().is_none_or(|key| !later_keys.contains(key)) {
            missing.push(index);
        }
    }
    match is_whole || missing.is_empty() {
        true => Ok(missing.into_iter().rev().collect()),
        false if !found.is_empty() => Ok(Vec::new()),
        false => Err(Error::permanent(format!(
            "the last {count} messages for {endpoint} may or may not have been committed, and the part of the topic that \
             would show it has been deleted; resume with `--drop-state` and this sink's id to go on without them",
            endpoint = client.endpoint
        ))),
    }
}

/// The numbers that were found, and whether the topic still has all that came after `floor`.
fn search(client: &Client, token: &str, mut floor: Vec<i64>, count: usize) -> Result<(HashSet<usize>, bool)> {
    let (reader, all) =
        (client.reader("tejo", &[])?, client.reader("tejo", &[("isolation.level", "read_uncommitted")])?);
    let partitions = client.partitions(&reader, true)?;
    let (first, end) =
        (client.offsets(&reader, partitions, Offset::Beginning)?, client.offsets(&all, partitions, Offset::End)?);
    floor.resize(end.len(), 0);
    let stalled = |why| Error::retryable(format!("cannot tell what was committed to {}: {why}", client.endpoint));

    // An open transaction of another producer hides all that comes after its first message.
    let mut deadline = Instant::now() + client.patience();
    while client.offsets(&reader, partitions, Offset::End)?.iter().zip(&end).any(|(visible, end)| visible < end) {
        if Instant::now() > deadline {
            return Err(stalled("a transaction is still open"));
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    let starts = (0..).zip(floor.iter().zip(&first).map(|(floor, first)| *floor.max(first)));
    let starts: Vec<(i32, _)> = starts.filter(|(partition, start)| *start < end[*partition as usize]).collect();
    let mut unread: HashSet<_> = starts.iter().map(|(partition, _)| *partition).collect();
    let assigned =
        reader.assign(&client.list(starts.into_iter().map(|(partition, start)| (partition, Offset::Offset(start)))));
    assigned.map_err(|cause| client.failed("read back", &cause))?;

    let mut found = HashSet::new();
    deadline = Instant::now() + client.patience();
    while !unread.is_empty() && found.len() < count {
        match reader.poll(Duration::from_millis(100)) {
            None if Instant::now() > deadline => return Err(stalled("the topic gives no messages")),
            None => continue,
            Some(Err(KafkaError::PartitionEOF(partition))) => _ = unread.remove(&partition),
            Some(Err(cause)) => return Err(client.failed("read back", &cause)),
            Some(Ok(message)) => {
                let last =
                    message.headers().and_then(|headers| super::header(headers, headers.count().checked_sub(1)?));
                let value = last
                    .filter(|header| header.key == TOKEN_HEADER)
                    .and_then(|header| str::from_utf8(header.value?).ok());
                found.extend(value.and_then(|value| value.strip_prefix(token)?.parse::<usize>().ok()));
                if end.get(message.partition() as usize).is_none_or(|end| message.offset() + 1 >= *end) {
                    unread.remove(&message.partition());
                }
            }
        }
        deadline = Instant::now() + client.patience();
    }
    Ok((found, floor.iter().zip(first.iter().zip(&end)).all(|(floor, (first, end))| (first..=end).contains(&floor))))
}
