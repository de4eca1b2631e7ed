//! Reads all partitions of a topic, from the offsets in the checkpoint.
//!
//! Each partition has its own queue in librdkafka. One that is ahead in event time is simply not taken from, and its
//! fetching stops when its queue is full.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use rdkafka::{
    Message as _, Offset,
    consumer::{CommitMode, Consumer, base_consumer::PartitionQueue},
    error::{KafkaError, RDKafkaErrorCode as Code},
    message::{BorrowedMessage, Headers},
};
use serde::{Deserialize, Serialize};
use tejo_core::{Error, Outbox, Result, Source, SourceStatus, unblock};
use tokio::{sync::Notify, task::JoinHandle, time::Instant};

use super::{Client, Complaints, ID_HEADER, Reader, Slow};
use crate::io::{
    Endpoint, Message,
    broker::{give, wanted},
    endpoint::Server,
    format::splitter::{CHUNK_BYTES, Chunk},
};

/// A read with nothing to give returns after this long, so that offsets are committed and failures are seen.
const TICK: Duration = Duration::from_millis(200);

pub(in crate::io::broker) struct TopicSource {
    client: Client,
    group: String,
    session: Option<Slow<Session>>,
    offsets: Offsets,
    /// The partitions that had nothing more when they were last fetched.
    at_end: Vec<bool>,
    /// How many partitions the pipeline has been told of.
    announced: usize,
    last_read: usize,
    committed: Vec<i64>,
    next_look: Instant,
    looking: Option<JoinHandle<Result<i32>>>,
}

struct Session {
    reader: Arc<Reader>,
    queues: Vec<PartitionQueue<Complaints>>,
    arrivals: Arc<Notify>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(in crate::io::broker) struct Offsets {
    topic: String,
    /// The next of each partition.
    next: Vec<i64>,
}

fn message(from: &BorrowedMessage<'_>) -> Message<Bytes> {
    let mut message = Message::new(Bytes::copy_from_slice(from.payload().unwrap_or_default()));
    message.key = from.key().map(Bytes::copy_from_slice);
    let headers = from
        .headers()
        .into_iter()
        .flat_map(|headers| (0..headers.count()).filter_map(|index| super::header(headers, index)));
    for header in headers {
        let value = header.value.unwrap_or_default();
        match header.key {
            ID_HEADER => message.id = Some(String::from_utf8_lossy(value).into_owned()),
            name => message.headers.push((name.to_owned(), Bytes::copy_from_slice(value))),
        }
    }
    message
}

/// Where each partition is read from.
fn starts(client: &Client, reader: &Reader, resume: Option<Vec<i64>>) -> Result<Vec<i64>> {
    let (options, endpoint, count) = (&client.endpoint.options, &client.endpoint, client.partitions(reader, true)?);
    let (first, end) = (client.offsets(reader, count, Offset::Beginning)?, client.offsets(reader, count, Offset::End)?);
    let default = if options.has("group") { "committed" } else { "earliest" };
    let mut next = match (resume, options.text("start").unwrap_or(default)) {
        (Some(next), _) => next,
        (None, "latest") => end.clone(),
        (None, "committed") => {
            let found = reader
                .committed_offsets(client.list((0..count).map(|index| (index, Offset::Invalid))), client.patience());
            let found = found.map_err(|cause| client.failed("get the group's offsets in", &cause))?;
            let offsets = found.elements().into_iter().zip(&first);
            offsets
                .map(|(element, first)| element.offset().to_raw().filter(|offset| *offset >= 0).unwrap_or(*first))
                .collect()
        }
        (None, _) => first.clone(),
    };
    if next.len() > first.len() {
        return Err(Error::retryable(format!(
            "{endpoint} has {count} partitions and had {before}; if it was made anew, resume with `--drop-state`",
            before = next.len()
        )));
    }
    // A partition that was added since has had no reader, so all that it ever held is due.
    next.resize(first.len(), 0);
    for (index, next) in next.iter_mut().enumerate() {
        // An open transaction holds `end` back, so only the broker's own refusal shows an offset beyond the log.
        let gap = match *next < first[index] {
            true => format!("offsets {next} to {last} were deleted before they were read", last = first[index] - 1),
            false if *next > end[index] && is_beyond_log(client, index as i32, *next)? => {
                format!(
                    "it was read up to offset {next} and now ends at {end}, so it was cut back or made anew",
                    end = end[index]
                )
            }
            false => continue,
        };
        if !options.is("lost", "skip") {
            return Err(Error::permanent(format!(
                "partition {index} of {endpoint}: {gap}; add `lost=skip` to go on from its first offset"
            )));
        }
        tracing::warn!("partition {index} of {endpoint}: {gap}");
        *next = first[index];
    }
    Ok(next)
}

fn is_beyond_log(client: &Client, partition: i32, offset: i64) -> Result<bool> {
    let reader = client.reader("tejo", &[("isolation.level", "read_uncommitted")])?;
    Ok(client.offsets(&reader, partition + 1, Offset::End)?.pop().is_some_and(|end| offset > end))
}

impl TopicSource {
    pub(in crate::io::broker) fn new(endpoint: &Endpoint, server: &Server, name: &str) -> Result<Self> {
        Ok(Self {
            client: Client::new(endpoint, server)?,
            group: endpoint.options.text("group").unwrap_or(name).to_owned(),
            session: None,
            offsets: Offsets::default(),
            at_end: Vec::new(),
            announced: 0,
            last_read: 0,
            committed: Vec::new(),
            next_look: Instant::now(),
            looking: None,
        })
    }

    fn name(&self, partition: usize) -> String {
        format!("{topic}/{partition}", topic = self.client.topic())
    }

    fn look_later(&mut self) {
        self.next_look =
            Instant::now() + self.client.endpoint.options.span("discover").unwrap_or(Duration::from_secs(10));
    }

    /// Asks now and then how many partitions there are, which also shows whether the brokers are there at all.
    async fn look(&mut self, reader: &Arc<Reader>) -> Result {
        if self.looking.is_none() && Instant::now() >= self.next_look {
            let (client, reader) = (self.client.clone(), reader.clone());
            self.looking = Some(tokio::task::spawn_blocking(move || client.partitions(&reader, false)));
        }
        let Some(looking) = self.looking.take_if(|looking| looking.is_finished()) else { return Ok(()) };
        self.look_later();
        if looking.await.map_err(Error::permanent)?? as usize > self.offsets.next.len() {
            self.open(Some(self.position())).await?;
        }
        Ok(())
    }

    /// Gives what one partition has at hand, and returns whether that was anything.
    fn take(&mut self, partition: usize, out: &mut Outbox<Chunk>) -> Result<bool> {
        let Some(queue) = self.session.as_ref().map(|session| &session.queues[partition]) else { return Ok(false) };
        let (name, most) = (self.name(partition), wanted(out));
        let (mut run, mut count, mut bytes, mut failure) = (Vec::new(), 0, 0, None);
        // With `until`, a partition that has ended stays so.
        while !(self.at_end[partition] && self.client.endpoint.options.has("until"))
            && count < most
            && bytes < CHUNK_BYTES
            && let Some(event) = queue.poll(Duration::ZERO)
        {
            self.at_end[partition] = matches!(event, Err(KafkaError::PartitionEOF(_)));
            let received = match event {
                Ok(received) => received,
                Err(KafkaError::PartitionEOF(_)) => continue,
                Err(cause) => {
                    failure = Some(cause);
                    break;
                }
            };
            // Transaction markers and compaction leave offsets unused.
            if run.is_empty() || received.offset() != self.offsets.next[partition] {
                give(std::mem::take(&mut run), out);
                out.partition(&name);
                out.offset(received.offset() as u64);
            }
            (self.offsets.next[partition], count, bytes) =
                (received.offset() + 1, count + 1, bytes + received.payload_len());
            run.push(message(&received));
        }
        give(run, out);
        failure
            .map_or(Ok(count > 0), |cause| Err(self.client.failed(&format!("read partition {partition} of"), &cause)))
    }

    /// Moves past the markers and aborted messages at the ends of partitions, so that a monitor sees no lag.
    fn pass_markers(&mut self, reader: &Reader) {
        let positions = reader.position().unwrap_or_default();
        for element in positions.elements() {
            let next = self.offsets.next.get_mut(element.partition() as usize);
            next.into_iter().for_each(|next| *next = element.offset().to_raw().unwrap_or(0).max(*next));
        }
    }
}

impl Source for TopicSource {
    type Record = Chunk;
    type Position = Offsets;

    async fn open(&mut self, resume: Option<Offsets>) -> Result {
        let (client, group) = (self.client.clone(), self.group.clone());
        if let Some(Offsets { topic, .. }) = resume.as_ref().filter(|resume| resume.topic != client.topic()) {
            return Err(Error::permanent(format!(
                "it was reading the topic `{topic}`; give that one, or resume with `--drop-state`"
            )));
        }
        (self.session, self.looking) = (None, None);
        let (session, next) = unblock(move || {
            let (reader, arrivals) = (Arc::new(client.reader(&group, &[])?), Arc::new(Notify::new()));
            let next = starts(&client, &reader, resume.map(|resume| resume.next))?;
            // Splitting before assigning keeps every message out of the common queue.
            let queues = (0..next.len() as i32).map(|partition| {
                let (mut queue, arrivals) =
                    (reader.split_partition_queue(client.topic(), partition)?, arrivals.clone());
                queue.set_nonempty_callback(move || arrivals.notify_one());
                Some(queue)
            });
            let changed = || Error::retryable(format!("the partitions of {} have changed", client.endpoint));
            let queues = queues.collect::<Option<_>>().ok_or_else(changed)?;
            let assigned = reader.assign(&client.list((0..).zip(next.iter().map(|next| Offset::Offset(*next)))));
            assigned.map_err(|cause| client.failed("read", &cause))?;
            Ok::<_, Error>((Slow(Some(Session { reader, queues, arrivals })), next))
        })
        .await?;
        (self.session, self.at_end) = (Some(session), vec![false; next.len()]);
        self.offsets = Offsets { topic: self.client.topic().to_owned(), next };
        self.look_later();
        Ok(())
    }

    async fn read(&mut self, out: &mut Outbox<Chunk>) -> Result<SourceStatus> {
        let session =
            self.session.as_ref().ok_or_else(|| Error::retryable(format!("{} is not open", self.client.endpoint)))?;
        let (reader, arrivals) = (session.reader.clone(), session.arrivals.clone());
        // A new partition must hold back the watermark even before its first message.
        (self.announced..self.offsets.next.len()).for_each(|partition| out.partition(&self.name(partition)));
        self.announced = self.offsets.next.len();
        while let Some(event) = reader.poll(Duration::ZERO) {
            match event.map(drop) {
                Ok(()) => {
                    return Err(Error::retryable(format!("a message of {} came out of turn", self.client.endpoint)));
                }
                // librdkafka reconnects to single brokers by itself.
                Err(cause)
                    if matches!(cause.rdkafka_error_code(), Some(Code::BrokerTransportFailure | Code::Resolve)) => {}
                Err(cause) => return Err(self.client.failed("read", &cause)),
            }
        }
        let count = self.offsets.next.len();
        let mut gave = false;
        for partition in (self.last_read + 1..).take(count).map(|partition| partition % count) {
            if !out.is_ahead(&self.name(partition)) && self.take(partition, out)? {
                (self.last_read, gave) = (partition, true);
                break;
            }
        }
        if !gave {
            self.pass_markers(&reader);
            if self.client.endpoint.options.has("until") {
                let ended = (0..count).filter(|partition| self.at_end[*partition]);
                ended.for_each(|partition| out.close_partition(&self.name(partition)));
                if !self.at_end.contains(&false) {
                    return Ok(SourceStatus::End);
                }
            }
            let is_held = (0..count).any(|partition| out.is_ahead(&self.name(partition)));
            let _ =
                tokio::time::timeout(if is_held { Duration::from_millis(2) } else { TICK }, arrivals.notified()).await;
        }
        self.look(&reader).await?;
        Ok(SourceStatus::More)
    }

    fn position(&self) -> Offsets {
        self.offsets.clone()
    }

    /// Only monitors and a run without state rely on these offsets, so a failure is no more than logged.
    async fn commit(&mut self, Offsets { next, .. }: Offsets) -> Result {
        let Some(session) = self.session.as_ref().filter(|_| next != self.committed) else { return Ok(()) };
        let (reader, list) =
            (session.reader.clone(), self.client.list((0..).zip(next.iter().map(|next| Offset::Offset(*next)))));
        self.committed = next;
        let committing = tokio::task::spawn_blocking(move || {
            if let Err(cause) = reader.commit(&list, CommitMode::Sync) {
                tracing::warn!("offsets were not committed to Kafka, so its group is behind: {cause}");
            }
        });
        // Waiting keeps commits in order and lets the last one finish, but an absent coordinator holds up no reading.
        let _ = tokio::time::timeout(5 * TICK, committing).await;
        Ok(())
    }

    fn partitions(&self) -> Vec<String> {
        (0..self.offsets.next.len()).map(|partition| self.name(partition)).collect()
    }
}
