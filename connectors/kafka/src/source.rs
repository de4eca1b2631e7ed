//! Reads all partitions of a topic, from the offsets in the checkpoint.
//!
//! Each partition has its own queue in librdkafka. One that is ahead in event time is simply not
//! taken from, and its fetching stops when its queue is full.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use rdkafka::{
    Message as _, Offset,
    consumer::{CommitMode, Consumer, base_consumer::PartitionQueue},
    error::{KafkaError, RDKafkaErrorCode as Code},
    message::{BorrowedMessage, Headers},
};
use tejo_core::{Error, Outbox, Result, Source, SourceStatus, unblock};
use tejo_formats::{CHUNK_BYTES, Chunk, Message};
use tokio::{sync::Notify, task::JoinHandle};

use crate::{
    client::{BlockingDrop, Client, READ_UNCOMMITTED, Reader},
    errors::{LastError, code_of, is_about_a_connection},
    headers::ID_HEADER,
    monitor::Monitor,
    options::SourceSettings,
    resume,
    resume::{Offsets, Witness},
};

/// A read with nothing to give returns after this long, so that offsets are committed and failures
/// are seen.
const TICK: Duration = Duration::from_millis(200);

pub(crate) struct TopicSource {
    client: Client,
    settings: SourceSettings,
    session: Option<BlockingDrop<Session>>,
    offsets: Offsets,
    /// How many partitions the pipeline has been told of.
    announced: usize,
    /// The partition that gave the latest messages.
    last_read: usize,
}

struct Session {
    settings: SourceSettings,
    reader: Arc<Reader>,
    queues: Vec<PartitionQueue<LastError>>,
    arrivals: Arc<Notify>,
    monitor: Monitor,
    /// What the pipeline calls each partition.
    names: Vec<String>,
    /// The partitions that had nothing more when they were last fetched.
    at_end: Vec<bool>,
    /// The partitions that the pipeline was last told are behind.
    behind: Option<Vec<usize>>,
    /// When the latest read began.
    read_at: Instant,
    /// The offsets that the group is known to have.
    committed: Vec<i64>,
    /// The commit under way. It gives its offsets if it succeeds.
    committing: Option<JoinHandle<Option<Vec<i64>>>>,
}

fn message(from: &BorrowedMessage<'_>) -> Message<Bytes> {
    let mut message = Message::new(Bytes::copy_from_slice(from.payload().unwrap_or_default()));
    message.key = from.key().map(Bytes::copy_from_slice);
    let headers = from.headers().into_iter().flat_map(|headers| {
        (0..headers.count()).filter_map(|index| crate::headers::header(headers, index))
    });
    for header in headers {
        let value = header.value.unwrap_or_default();
        match header.key {
            ID_HEADER => message.id = Some(String::from_utf8_lossy(value).into_owned()),
            name => message
                .headers
                .push((name.to_owned(), Bytes::copy_from_slice(value))),
        }
    }
    message
}

impl Session {
    fn open(
        client: &Client,
        settings: &SourceSettings,
        saved: Option<Offsets>,
    ) -> Result<(Self, Offsets)> {
        let group = settings.group.as_str();
        let reader = Arc::new(client.reader(&[("group.id", group)])?);
        let inspector = client.reader(&[("group.id", group), READ_UNCOMMITTED])?;
        let offsets = resume::position(client, &reader, &inspector, saved, settings.start)?;
        let count = offsets.next.len();
        let arrivals = Arc::new(Notify::new());
        // Splitting before assigning keeps every message out of the common queue.
        let queues = (0..count as i32).map(|partition| {
            let mut queue = reader.split_partition_queue(client.topic(), partition)?;
            let arrivals = arrivals.clone();
            queue.set_nonempty_callback(move || arrivals.notify_one());
            Some(queue)
        });
        let changed = || {
            Error::retryable(format!(
                "the partitions of {} have changed",
                client.endpoint
            ))
        };
        let queues = queues.collect::<Option<_>>().ok_or_else(changed)?;
        let assigned = reader.assign(
            &client.list(
                offsets
                    .next
                    .iter()
                    .map(|next| Offset::Offset(*next))
                    .enumerate(),
            ),
        );
        assigned.map_err(|cause| client.failed("read", &cause))?;
        let session = Self {
            settings: settings.clone(),
            monitor: Monitor::new(
                client.clone(),
                reader.clone(),
                inspector,
                settings.discovery_interval,
            ),
            reader,
            queues,
            arrivals,
            names: (0..count)
                .map(|partition| format!("{topic}/{partition}", topic = client.topic()))
                .collect(),
            at_end: vec![false; count],
            behind: None,
            read_at: Instant::now(),
            committed: Vec::new(),
            committing: None,
        };
        Ok((session, offsets))
    }

    /// Takes the errors that belong to no partition.
    fn check_errors(&mut self, client: &Client, group: &str) -> Result {
        while let Some(event) = self.reader.poll(Duration::ZERO) {
            match event {
                Ok(_) => {
                    return Err(Error::retryable(format!(
                        "a message of {} came out of turn",
                        client.endpoint
                    )));
                }
                // The monitor reports a broker that stays away.
                Err(cause) if is_about_a_connection(&cause) => self.monitor.note_disconnection(),
                Err(cause) if code_of(&cause) == Some(Code::GroupAuthorizationFailed) => {
                    return Err(client.failed(&format!("use the group `{group}` for"), &cause));
                }
                Err(cause) => return Err(client.failed("read", &cause)),
            }
        }
        Ok(())
    }

    /// Gives what one partition has at hand, and returns whether that was anything.
    fn take(
        &mut self,
        client: &Client,
        partition: usize,
        offsets: &mut Offsets,
        out: &mut Outbox<Chunk>,
    ) -> Result<bool> {
        let ends_when_empty = self.settings.ends_when_empty;
        let most = Chunk::messages_wanted(out);
        let mut consecutive = Vec::new();
        let mut count = 0;
        let mut bytes = 0;
        let mut last = None;
        let mut failure = None;
        // With `until`, a partition that has ended stays so.
        while !(self.at_end[partition] && ends_when_empty)
            && count < most
            && bytes < CHUNK_BYTES
            && let Some(event) = self.queues[partition].poll(Duration::ZERO)
        {
            self.at_end[partition] = matches!(event, Err(KafkaError::PartitionEOF(_)));
            let received = match event {
                Ok(received) => received,
                Err(KafkaError::PartitionEOF(_)) => continue,
                Err(cause) => {
                    failure =
                        Some(client.failed(&format!("read partition {partition} of"), &cause));
                    break;
                }
            };
            // Transaction markers and compaction leave offsets unused.
            if consecutive.is_empty() || received.offset() != offsets.next[partition] {
                Chunk::push_messages(std::mem::take(&mut consecutive), out);
                out.partition(&self.names[partition]);
                out.offset(received.offset() as u64);
            }
            offsets.next[partition] = received.offset() + 1;
            count += 1;
            bytes += received.payload_len();
            consecutive.push(message(&received));
            last = Some(received);
        }
        Chunk::push_messages(consecutive, out);
        if let Some(last) = last {
            offsets.witnesses[partition] = Some(Witness::of(&last));
        }
        failure.map_or(Ok(count > 0), Err)
    }

    /// Moves past the markers and aborted messages at the ends of partitions, so that the group
    /// shows no lag.
    fn pass_markers(&self, offsets: &mut Offsets) {
        for element in self.reader.position().unwrap_or_default().elements() {
            if let Some(next) = offsets.next.get_mut(element.partition() as usize) {
                *next = element.offset().to_raw().unwrap_or(0).max(*next);
            }
        }
    }

    /// Tells the pipeline which partitions must not become idle, if they have changed.
    fn report_behind(&mut self, behind: Vec<usize>, out: &mut Outbox<Chunk>) {
        if self.behind.as_ref() != Some(&behind) {
            out.behind(
                behind
                    .iter()
                    .map(|partition| self.names[*partition].clone())
                    .collect(),
            );
            self.behind = Some(behind);
        }
    }

    /// Whether the topic may no longer fit the offsets. It could have been made anew while nothing
    /// was read for long.
    fn is_outdated(&self) -> bool {
        self.monitor.has_topic_changed()
            || self.read_at.elapsed() > self.settings.discovery_interval.max(10 * TICK)
    }

    /// Waits a moment for the commit under way, and says whether another can begin.
    async fn finish_commit(&mut self) -> bool {
        let Some(committing) = &mut self.committing else {
            return true;
        };
        let Ok(outcome) = tokio::time::timeout(5 * TICK, committing).await else {
            return false;
        };
        self.committing = None;
        if let Ok(Some(offsets)) = outcome {
            self.committed = offsets;
        }
        true
    }
}

impl TopicSource {
    pub(crate) fn new(client: Client, settings: SourceSettings) -> Self {
        Self {
            client,
            settings,
            session: None,
            offsets: Offsets::default(),
            announced: 0,
            last_read: 0,
        }
    }
}

impl Source for TopicSource {
    type Record = Chunk;
    type Position = Offsets;

    async fn open(&mut self, resume: Option<Offsets>) -> Result {
        self.session = None;
        let client = self.client.clone();
        let settings = self.settings.clone();
        let opened = unblock(move || {
            Session::open(&client, &settings, resume)
                .map(|(session, offsets)| (BlockingDrop::new(session), offsets))
        });
        let (session, offsets) = opened.await?;
        self.session = Some(session);
        self.offsets = offsets;
        Ok(())
    }

    async fn read(&mut self, out: &mut Outbox<Chunk>) -> Result<SourceStatus> {
        let Self {
            client, offsets, ..
        } = self;
        let session = &mut **self.session.as_mut().ok_or_else(|| client.not_open())?;
        let count = session.queues.len();
        // A new partition must hold back the watermark even before its first message.
        for name in session.names.iter().skip(self.announced) {
            out.partition(name);
        }
        self.announced = count;

        // No partition is idle before the monitor has answered, or while the source opens. The
        // pipeline learns that only when a read returns.
        let is_outdated = session.is_outdated();
        if session
            .behind
            .as_ref()
            .is_none_or(|behind| is_outdated && behind.len() < count)
        {
            session.report_behind((0..count).collect(), out);
            return Ok(SourceStatus::More);
        }
        if is_outdated {
            self.open(Some(self.position())).await?;
            return Ok(SourceStatus::More);
        }
        session.read_at = Instant::now();
        session.check_errors(client, &self.settings.group)?;

        let mut gave = false;
        for partition in (self.last_read + 1..)
            .take(count)
            .map(|partition| partition % count)
        {
            if !out.is_ahead(&session.names[partition])
                && session.take(client, partition, offsets, out)?
            {
                self.last_read = partition;
                gave = true;
                break;
            }
        }
        if !gave {
            session.pass_markers(offsets);
            if self.settings.ends_when_empty {
                for partition in (0..count).filter(|partition| session.at_end[*partition]) {
                    out.close_partition(&session.names[partition]);
                }
                if !session.at_end.contains(&false) {
                    return Ok(SourceStatus::End);
                }
            }
            let is_held = session.names.iter().any(|name| out.is_ahead(name));
            let wait = if is_held {
                Duration::from_millis(2)
            } else {
                TICK
            };
            let _ = tokio::time::timeout(wait, session.arrivals.notified()).await;
        }

        session
            .monitor
            .update(&offsets.next, &session.at_end)
            .await?;
        let is_drained = |partition: usize| {
            session.at_end[partition]
                && session
                    .monitor
                    .is_drained(partition, offsets.next[partition])
        };
        let behind = (0..count)
            .filter(|partition| !is_drained(*partition))
            .collect();
        session.report_behind(behind, out);
        Ok(SourceStatus::More)
    }

    fn position(&self) -> Offsets {
        self.offsets.clone()
    }

    /// Only lag monitors and a run without state rely on these offsets, so a failure is no more
    /// than logged.
    async fn commit(&mut self, Offsets { next, .. }: Offsets) -> Result {
        let Some(session) = &mut self.session else {
            return Ok(());
        };
        // Waiting keeps commits in order and lets the last one finish. It is short, so an absent
        // coordinator stops no reading.
        if !session.finish_commit().await || next == session.committed {
            return Ok(());
        }
        let reader = session.reader.clone();
        let list = self
            .client
            .list(next.iter().map(|next| Offset::Offset(*next)).enumerate());
        session.committing = Some(tokio::task::spawn_blocking(move || {
            match reader.commit(&list, CommitMode::Sync) {
                Ok(()) => Some(next),
                Err(cause) => {
                    tracing::warn!(
                        "offsets were not committed to Kafka, so its group is behind: {cause}"
                    );
                    None
                }
            }
        }));
        session.finish_commit().await;
        Ok(())
    }

    fn reopens(&self) -> bool {
        true
    }

    fn partitions(&self) -> Vec<String> {
        self.session
            .as_ref()
            .map(|session| session.names.clone())
            .unwrap_or_default()
    }
}
