//! Reads a stream in a consumer group.
//!
//! The source is journaled, although a stream can be read again. Entries that are taken over come
//! out of order, so no position describes what was read, and a trimmed stream would leave a gap in
//! a replay.
//!
//! # Invariants
//!
//! - An entry is acknowledged only in `commit`. Until then the server keeps it as pending.
//! - After each `open`, this consumer's pending entries are read again before any other.
//! - A pending entry that has been deleted becomes a dead letter.

mod entry;

use std::{collections::VecDeque, sync::LazyLock, time::Duration};

use entry::{ClaimReply, StreamEntry, parse_read_reply, to_message};
use redis::{Cmd, ParsingError, Script, Value, aio::MultiplexedConnection};
use tejo_core::{Error, LagProbe, Outbox, Result, Source, SourceStatus};
use tejo_formats::Chunk;
use tokio::time::Instant;

use crate::{
    client::{BLOCK_TIMEOUT, Client},
    lag::stream_probe,
    options::{Start, StreamSourceOptions},
};

// Servers know a script by the hash of its text, comments included.
static CREATE_GROUP: LazyLock<Script> =
    LazyLock::new(|| Script::new(include_str!("create_group.lua")));

/// The most entries in one read. The server cannot bound a reply by its size.
const MAX_ENTRIES: usize = 1000;

/// With more unacknowledged entries, the source asks for a commit. The engine remembers only so
/// many ids, and must still know each of these entries if it comes again.
const MAX_UNACKNOWLEDGED: usize = 10 * MAX_ENTRIES;

/// The longest time between two searches for the entries of dead consumers.
const MAX_CLAIM_INTERVAL: Duration = Duration::from_secs(5);

/// The id before a stream's first entry.
const STREAM_START: &str = "0";

/// The id of a stream's last entry, when a group is created.
const STREAM_END: &str = "$";

/// The id with which a consumer asks for entries that its group has not yet delivered.
const UNDELIVERED: &str = ">";

pub(crate) struct StreamSource {
    client: Client,
    connection: Option<MultiplexedConnection>,
    stream: String,
    group: String,
    consumer: String,
    claim_after: Duration,
    /// The field of an entry that holds the record.
    record_field: String,
    start: Start,
    ends_when_empty: bool,
    /// Whether `open` has succeeded in this process.
    was_open: bool,
    /// While this consumer's own pending entries are read again, the id of the last one so far.
    pending_cursor: Option<String>,
    /// When to look for the entries of dead consumers next.
    next_claim_at: Instant,
    /// The id at which that search goes on.
    claim_cursor: String,
    /// The ids of the entries that were taken and are not yet acknowledged, oldest first.
    unacknowledged: VecDeque<String>,
    /// The number of entries that this process has taken. It is the source's position.
    taken_count: u64,
}

impl StreamSource {
    /// `client_name` names the group and the consumer, unless the options do.
    pub(crate) fn new(
        client: Client,
        options: StreamSourceOptions,
        ends_when_empty: bool,
        client_name: &str,
    ) -> Self {
        Self {
            client,
            connection: None,
            stream: options.stream,
            group: options.group.unwrap_or_else(|| client_name.to_owned()),
            consumer: options.consumer.unwrap_or_else(|| client_name.to_owned()),
            claim_after: options.claim_after.into(),
            record_field: options.field,
            start: options.start,
            ends_when_empty,
            was_open: false,
            pending_cursor: None,
            next_claim_at: Instant::now(),
            claim_cursor: STREAM_START.into(),
            unacknowledged: VecDeque::new(),
            taken_count: 0,
        }
    }

    async fn query(&mut self, command: &Cmd) -> Result<Value> {
        let connection = self.connection.as_mut();
        let connection = connection.ok_or_else(|| self.client.not_open())?;
        match command.query_async(connection).await {
            Ok(reply) => Ok(reply),
            Err(cause) if cause.code() == Some("NOGROUP") => {
                let endpoint = self.client.endpoint();
                let message = format!("{endpoint} or its group was deleted: {cause}");
                Err(Error::retryable(message).with_source(cause))
            }
            Err(cause) => Err(self.client.error(cause)),
        }
    }

    fn reply_error(&self, cause: ParsingError) -> Error {
        Error::permanent(format!("{}: {cause}", self.client.endpoint())).with_source(cause)
    }

    /// Creates the group, and the stream with it, unless the group exists.
    async fn create_group(&mut self) -> Result {
        let connection = self.connection.as_mut();
        let connection = connection.ok_or_else(|| self.client.not_open())?;
        // A group that is lost later has not seen any of what the stream then holds.
        let start = if self.start == Start::Latest && !self.was_open {
            STREAM_END
        } else {
            STREAM_START
        };

        let mut command = redis::cmd("XGROUP");
        command.arg("CREATE").arg(&self.stream).arg(&self.group);
        command.arg(start).arg("MKSTREAM");
        let mut created = command.exec_async(connection).await;
        if let Err(cause) = &created
            && cause.code() == Some("OOM")
        {
            let mut call = CREATE_GROUP.key(&self.stream);
            call.arg(&self.group).arg(start);
            created = call.invoke_async(connection).await;
        }

        match created {
            Err(cause) if cause.code() != Some("BUSYGROUP") => Err(self.client.error(cause)),
            _ => Ok(()),
        }
    }

    /// Reads this consumer's pending entries after the id `after`, or new ones for [`UNDELIVERED`].
    /// With a `timeout`, the server waits that long for an entry.
    async fn read_group(
        &mut self,
        after: &str,
        max_count: usize,
        timeout: Option<Duration>,
    ) -> Result<Vec<StreamEntry>> {
        let mut command = redis::cmd("XREADGROUP");
        command.arg("GROUP").arg(&self.group).arg(&self.consumer);
        command.arg("COUNT").arg(max_count);
        if let Some(timeout) = timeout {
            command.arg("BLOCK").arg(timeout.as_millis() as u64);
        }
        command.arg("STREAMS").arg(&self.stream).arg(after);

        let reply = self.query(&command).await?;
        parse_read_reply(reply).map_err(|cause| self.reply_error(cause))
    }

    /// Takes over entries that have been pending for `claim_after`, and schedules the next search.
    async fn claim(&mut self, max_count: usize) -> Result<Vec<StreamEntry>> {
        let mut command = redis::cmd("XAUTOCLAIM");
        command
            .arg(&self.stream)
            .arg(&self.group)
            .arg(&self.consumer);
        command.arg(self.claim_after.as_millis() as u64);
        command.arg(&self.claim_cursor).arg("COUNT").arg(max_count);

        let reply = self.query(&command).await?;
        let reply = ClaimReply::parse(reply).map_err(|cause| self.reply_error(cause))?;

        let is_search_complete = reply.cursor == "0-0";
        self.next_claim_at = Instant::now();
        if is_search_complete {
            self.next_claim_at += (self.claim_after / 2).min(MAX_CLAIM_INTERVAL);
        }
        self.claim_cursor = reply.cursor;
        Ok(reply.entries)
    }

    /// Notes all the entries as taken, and puts those that are no duplicates into `out`.
    fn emit(&mut self, entries: Vec<StreamEntry>, out: &mut Outbox<Chunk>) {
        let mut messages = Vec::with_capacity(entries.len());
        for StreamEntry { id, fields } in entries {
            self.unacknowledged.push_back(id.clone());
            self.taken_count += 1;

            // The fields count too, because a stream that is created anew can use an id again.
            let contents = fields.as_deref().unwrap_or_default().concat();
            let is_new = out.is_new(&[id.as_bytes(), &contents]);
            match fields {
                Some(fields) if is_new => messages.push(to_message(id, fields, &self.record_field)),
                Some(_) => {}
                None => {
                    let reason = "the entry with this id was deleted or trimmed before it was \
                                  acknowledged, and may be lost";
                    Chunk::push_messages(std::mem::take(&mut messages), out);
                    Chunk::push_refused(id.as_bytes(), reason, out);
                }
            }
        }
        Chunk::push_messages(messages, out);
    }
}

impl Source for StreamSource {
    type Record = Chunk;
    type Position = u64;

    /// The saved position is of no use here, because the group knows what is pending.
    async fn open(&mut self, _: Option<u64>) -> Result {
        self.connection = Some(self.client.connect().await?);
        self.create_group().await?;
        self.pending_cursor = Some(STREAM_START.into());
        self.was_open = true;
        Ok(())
    }

    async fn read(&mut self, out: &mut Outbox<Chunk>) -> Result<SourceStatus> {
        let max_count = Chunk::messages_wanted(out).min(MAX_ENTRIES);
        let entries = if let Some(cursor) = self.pending_cursor.clone() {
            let entries = self.read_group(&cursor, max_count, None).await?;
            self.pending_cursor = entries.last().map(|entry| entry.id.clone());
            entries
        } else if Instant::now() >= self.next_claim_at {
            self.claim(max_count).await?
        } else if self.ends_when_empty {
            let entries = self.read_group(UNDELIVERED, max_count, None).await?;
            if entries.is_empty() {
                return Ok(SourceStatus::End);
            }
            entries
        } else {
            let timeout = Some(BLOCK_TIMEOUT);
            self.read_group(UNDELIVERED, max_count, timeout).await?
        };

        self.emit(entries, out);
        if self.unacknowledged.len() > MAX_UNACKNOWLEDGED {
            out.await_commit();
        }
        Ok(SourceStatus::More)
    }

    fn position(&self) -> u64 {
        self.taken_count
    }

    async fn commit(&mut self, safe_count: u64) -> Result {
        let taken_since = self.taken_count.saturating_sub(safe_count) as usize;
        let count = self.unacknowledged.len().saturating_sub(taken_since);
        if count == 0 {
            return Ok(());
        }

        let mut command = redis::cmd("XACK");
        command.arg(&self.stream).arg(&self.group);
        for id in self.unacknowledged.range(..count) {
            command.arg(id);
        }
        self.query(&command).await?;
        self.unacknowledged.drain(..count);
        Ok(())
    }

    fn rewinds(&self) -> bool {
        false
    }

    fn lag_probe(&self) -> Option<LagProbe> {
        let connection = self.connection.clone()?;
        Some(stream_probe(connection, &self.stream, &self.group))
    }

    fn partitions(&self) -> Vec<String> {
        vec![self.client.endpoint().to_string()]
    }
}
