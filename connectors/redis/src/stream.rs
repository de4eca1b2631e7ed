//! Reads a stream in a consumer group.
//!
//! It is journaled although a stream can be read again: entries that are taken over come out of
//! order, so no position describes what was read, and a trimmed stream would leave a gap in a
//! replay.

use std::{collections::VecDeque, sync::LazyLock, time::Duration};

use bytes::Bytes;
use redis::{Cmd, FromRedisValue, Script, Value, aio::MultiplexedConnection};
use tejo_core::{Error, Outbox, Result, Source, SourceStatus};
use tejo_formats::{Chunk, Message};
use tokio::time::Instant;

use crate::{
    client::{BLOCK, Client},
    options::{Start, StreamSourceOptions},
};

static CREATE_GROUP: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("group.lua")));

/// The server cannot bound a reply by its size.
const MAX_ENTRIES: usize = 1000;

/// An id, and names and values in turn. One that was deleted while it was pending has none.
type Entry = (String, Option<Vec<Vec<u8>>>);

pub(crate) struct StreamSource {
    client: Client,
    connection: Option<MultiplexedConnection>,
    stream: String,
    group: String,
    consumer: String,
    claim_after: Duration,
    /// The field of an entry that holds the record.
    field: String,
    start: Start,
    ends_when_empty: bool,
    was_open: bool,
    /// While this consumer's own pending entries are read again: the last one so far.
    rereading: Option<String>,
    /// When to look for the entries of dead consumers, and from which id.
    next_claim: (Instant, String),
    unacknowledged: VecDeque<String>,
    /// How many entries this process has taken.
    taken: u64,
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
            field: options.field,
            start: options.start,
            ends_when_empty,
            was_open: false,
            rereading: None,
            next_claim: (Instant::now(), "0".into()),
            unacknowledged: VecDeque::new(),
            taken: 0,
        }
    }

    async fn ask<R: FromRedisValue>(&mut self, command: &Cmd) -> Result<R> {
        let connection = self
            .connection
            .as_mut()
            .ok_or_else(|| self.client.closed())?;
        command
            .query_async(connection)
            .await
            .map_err(|cause| match cause.code() {
                Some("NOGROUP") => Error::retryable(format!(
                    "{} or its group was deleted: {cause}",
                    self.client.settings.endpoint
                )),
                _ => self.client.failed(cause),
            })
    }

    async fn read_group(&mut self, after: &str, count: usize, blocks: bool) -> Result<Vec<Entry>> {
        let mut command = redis::cmd("XREADGROUP");
        command
            .arg("GROUP")
            .arg(&self.group)
            .arg(&self.consumer)
            .arg("COUNT")
            .arg(count);
        if blocks {
            command.arg("BLOCK").arg(BLOCK.as_millis() as u64);
        }
        command.arg("STREAMS").arg(&self.stream).arg(after);
        let streams: Option<Vec<Value>> = self.ask(&command).await?;
        let Some(stream) = streams.and_then(|mut streams| streams.pop()) else {
            return Ok(Vec::new());
        };
        self.entries(self.parse::<(Value, Value)>(stream)?.1)
    }

    async fn claim(&mut self, count: usize) -> Result<Vec<Entry>> {
        let mut command = redis::cmd("XAUTOCLAIM");
        command
            .arg(&self.stream)
            .arg(&self.group)
            .arg(&self.consumer)
            .arg(self.claim_after.as_millis() as u64);
        command.arg(&self.next_claim.1).arg("COUNT").arg(count);
        let mut reply = self
            .ask::<Vec<Value>>(&command)
            .await?
            .into_iter()
            .chain(std::iter::repeat(Value::Nil));
        let [next, entries, deleted] = [(); 3].map(|()| reply.next().unwrap_or(Value::Nil));
        let next: String = self.parse(next)?;
        let pause = if next == "0-0" {
            (self.claim_after / 2).min(Duration::from_secs(5))
        } else {
            Duration::ZERO
        };
        self.next_claim = (Instant::now() + pause, next);
        let deleted = self
            .parse::<Vec<String>>(deleted)?
            .into_iter()
            .map(|id| (id, None));
        Ok(self.entries(entries)?.into_iter().chain(deleted).collect())
    }

    fn parse<R: FromRedisValue>(&self, value: Value) -> Result<R> {
        R::from_redis_value(value).map_err(|cause| {
            Error::permanent(format!("{}: {cause}", self.client.settings.endpoint))
        })
    }

    fn entries(&self, list: Value) -> Result<Vec<Entry>> {
        let entries = self
            .parse::<Vec<Value>>(list)?
            .into_iter()
            .filter(|entry| *entry != Value::Nil);
        entries.map(|entry| self.parse(entry)).collect()
    }

    /// The record is the named field, or the only one if that holds a JSON object, or else all
    /// fields as an object.
    fn message(&self, id: String, parts: Vec<Vec<u8>>) -> Message<Bytes> {
        let mut parts = parts.into_iter();
        let pairs = std::iter::from_fn(|| {
            Some((
                String::from_utf8_lossy(&parts.next()?).into_owned(),
                parts.next()?.into(),
            ))
        });
        let mut headers: Vec<(String, Bytes)> = pairs.collect();
        let field = &self.field;
        let only = matches!(&headers[..], [(_, value)] if value.starts_with(b"{")).then_some(0);
        let value = match headers.iter().position(|(name, _)| name == field).or(only) {
            Some(index) => headers.remove(index).1,
            None => {
                let fields = headers
                    .drain(..)
                    .map(|(name, value)| (name, String::from_utf8_lossy(&value).into()));
                serde_json::Value::Object(fields.collect())
                    .to_string()
                    .into()
            }
        };
        let mut message = Message::new(value).with_id(id);
        message.headers = headers;
        message
    }
}

impl Source for StreamSource {
    type Record = Chunk;
    type Position = u64;

    async fn open(&mut self, _: Option<u64>) -> Result {
        let connection = self.connection.insert(self.client.connect().await?);
        // A group that is lost later has not seen any of what the stream now holds.
        let start = if self.start == Start::Latest && !self.was_open {
            "$"
        } else {
            "0"
        };
        let mut create = redis::cmd("XGROUP");
        create
            .arg("CREATE")
            .arg(&self.stream)
            .arg(&self.group)
            .arg(start)
            .arg("MKSTREAM");
        let mut created = create.exec_async(connection).await;
        if created
            .as_ref()
            .is_err_and(|cause| cause.code() == Some("OOM"))
        {
            created = CREATE_GROUP
                .key(&self.stream)
                .arg(&self.group)
                .arg(start)
                .invoke_async(connection)
                .await;
        }
        if let Err(cause) = created
            && cause.code() != Some("BUSYGROUP")
        {
            return Err(self.client.failed(cause));
        }
        self.rereading = Some("0".into());
        self.was_open = true;
        Ok(())
    }

    async fn read(&mut self, out: &mut Outbox<Chunk>) -> Result<SourceStatus> {
        let count = Chunk::messages_wanted(out).min(MAX_ENTRIES);
        let ends = self.ends_when_empty;
        let entries = if let Some(after) = self.rereading.clone() {
            let entries = self.read_group(&after, count, false).await?;
            self.rereading = entries.last().map(|(id, _)| id.clone());
            entries
        } else if Instant::now() >= self.next_claim.0 {
            self.claim(count).await?
        } else {
            let entries = self.read_group(">", count, !ends).await?;
            if entries.is_empty() && ends {
                return Ok(SourceStatus::End);
            }
            entries
        };
        let mut messages = Vec::with_capacity(entries.len());
        for (id, parts) in entries {
            self.unacknowledged.push_back(id.clone());
            self.taken += 1;
            // With the fields, an id that a stream made anew has used again does not count as seen.
            let is_new = out.is_new(&[
                id.as_bytes(),
                &parts.as_deref().unwrap_or_default().concat(),
            ]);
            match parts {
                Some(parts) if is_new => messages.push(self.message(id, parts)),
                Some(_) => {}
                None => {
                    let why = "the entry with this id was deleted or trimmed before it was \
                         acknowledged, and may be lost";
                    Chunk::push_messages(std::mem::take(&mut messages), out);
                    Chunk::push_refused(id.as_bytes(), why, out);
                }
            }
        }
        Chunk::push_messages(messages, out);
        // All that is unacknowledged must still be remembered if it comes again.
        if self.unacknowledged.len() > 10 * MAX_ENTRIES {
            out.await_commit();
        }
        Ok(SourceStatus::More)
    }

    fn position(&self) -> u64 {
        self.taken
    }

    async fn commit(&mut self, safe: u64) -> Result {
        let count = self
            .unacknowledged
            .len()
            .saturating_sub(self.taken.saturating_sub(safe) as usize);
        if count > 0 {
            let mut command = redis::cmd("XACK");
            command
                .arg(&self.stream)
                .arg(&self.group)
                .arg(self.unacknowledged.range(..count).collect::<Vec<_>>());
            self.ask::<()>(&command).await?;
            self.unacknowledged.drain(..count);
        }
        Ok(())
    }

    fn rewinds(&self) -> bool {
        false
    }

    fn partitions(&self) -> Vec<String> {
        vec![self.client.settings.endpoint.to_string()]
    }
}
