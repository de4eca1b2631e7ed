//! Writes to a list, to a stream, or to a key for each record.
//!
//! A commit is a run of transactions. Each adds some messages and sets the writer's marker to the
//! commit's token and the count so far, and runs only if the marker is still as it was read.

use std::num::NonZeroU64;

use bytes::Bytes;
use redis::{Pipeline, Value, aio::MultiplexedConnection};
use tejo_connectors::broker::{Broker, Confirmation, PendingCommit};
use tejo_core::{Error, Fence, Result};
use tejo_formats::Message;

use crate::{
    client::Client,
    options::{ListSinkOptions, Side, StreamSinkOptions},
};

/// The server does nothing else during a transaction, so each is kept short.
const TRANSACTION_BYTES: usize = 1 << 20;

/// The default of the server's `proto-max-bulk-len`, for a user who may not read that setting.
const USUAL_MAX_STRING: usize = 512 << 20;

/// What a sink writes to.
pub(crate) enum Target {
    List(ListSinkOptions),
    Stream(StreamSinkOptions),
    Keys { prefix: String, has_key_field: bool },
}

pub(crate) struct Pusher {
    client: Client,
    connection: Option<MultiplexedConnection>,
    target: Target,

    /// The server ends the connection over a longer string.
    max_string: usize,
}

impl Pusher {
    pub(crate) fn new(client: Client, target: Target) -> Self {
        Self {
            client,
            connection: None,
            target,
            max_string: USUAL_MAX_STRING,
        }
    }

    /// Adds the commands that write these messages.
    fn add(&self, commands: &mut Pipeline, messages: &[Message<Bytes>]) -> Result {
        match &self.target {
            Target::List(options) => push_to_list(commands, options, messages),
            Target::Stream(options) => add_to_stream(commands, options, messages),
            Target::Keys { prefix, .. } => self.set_keys(commands, prefix, messages)?,
        }
        Ok(())
    }

    fn set_keys(
        &self,
        commands: &mut Pipeline,
        prefix: &str,
        messages: &[Message<Bytes>],
    ) -> Result {
        for message in messages {
            // Others are refused before they are held, so these were meant for a list, or come
            // from an older program.
            let keyless = || {
                Error::state_mismatch(format!(
                    "{} needs a key for each record, and the checkpoint holds records with \
                         none; write those to a `?list=KEY` first",
                    self.client.settings.endpoint
                ))
            };
            commands.set(
                [prefix.as_bytes(), message.key.as_ref().ok_or_else(keyless)?].concat(),
                &message.value[..],
            );
        }
        Ok(())
    }

    async fn run<R: redis::FromRedisValue>(&mut self, commands: &Pipeline) -> Result<R> {
        let connection = self
            .connection
            .as_mut()
            .ok_or_else(|| self.client.closed())?;
        commands
            .query_async(connection)
            .await
            .map_err(|cause| self.client.failed(cause))
    }

    /// A command that fails if the key holds something else. In a transaction, that would not stop
    /// the rest.
    fn check_type(&self) -> Pipeline {
        let mut commands = redis::pipe();
        match &self.target {
            Target::List(options) => commands.llen(&options.list).ignore(),
            Target::Stream(options) => commands.cmd("XLEN").arg(&options.stream).ignore(),
            Target::Keys { .. } => commands.cmd("PING").ignore(),
        };
        commands
    }
}

impl Broker for Pusher {
    const EXACTLY_ONCE: bool = true;

    async fn connect(&mut self, _: Option<&str>) -> Result {
        self.connection = None;
        let connection = self.connection.insert(self.client.connect().await?);
        // Hosted servers often forbid CONFIG. Any other failure shows in the next command.
        let limit = redis::cmd("CONFIG")
            .arg("GET")
            .arg("proto-max-bulk-len")
            .query_async(connection)
            .await;
        self.max_string = limit.map_or(USUAL_MAX_STRING, |(_, bytes): (String, usize)| bytes);
        self.run(&self.check_type()).await
    }

    fn refusal(&self, message: &Message<Bytes>) -> Option<String> {
        let endpoint = &self.client.settings.endpoint;
        let key_size = message.key.as_ref().map_or(0, Bytes::len);
        let longest_other = match &self.target {
            Target::Keys { has_key_field, .. } if key_size == 0 => {
                let remedy = if *has_key_field {
                    ""
                } else {
                    "; name its field with `&key=FIELD`"
                };
                return Some(format!(
                    "its key is null, missing or empty, and {endpoint} needs one{remedy}"
                ));
            }
            Target::Keys { prefix, .. } => prefix.len() + key_size,
            Target::Stream(_) => message
                .headers
                .iter()
                .map(|(name, value)| name.len().max(value.len()))
                .max()
                .unwrap_or(0),
            Target::List(_) => 0,
        };
        let size = message.value.len().max(longest_other);
        (size > self.max_string).then(|| {
            format!(
                "it has {size} bytes, and {endpoint} takes at most {max}; raise the server's \
                 `proto-max-bulk-len`",
                max = self.max_string
            )
        })
    }

    async fn send(&mut self, messages: &[Message<Bytes>], _: &str) -> Result<Confirmation> {
        let mut commands = redis::pipe();
        self.add(&mut commands, messages)?;
        self.run::<()>(&commands).await?;
        Ok(Box::pin(std::future::ready(Ok(Vec::new()))))
    }

    async fn commit(
        &mut self,
        PendingCommit {
            writer,
            token,
            messages,
            ..
        }: &PendingCommit,
        _: bool,
        fence: &Fence,
    ) -> Result {
        let marker = format!("tejo-writer:{writer}");
        loop {
            let (found,): (Option<String>,) = self
                .run(
                    self.check_type()
                        .cmd("WATCH")
                        .arg(&marker)
                        .ignore()
                        .get(&marker),
                )
                .await?;
            let done = found
                .and_then(|found| found.strip_prefix(token)?.trim().parse().ok())
                .unwrap_or(0);
            if done == 0 {
                // The marker may be that of a later deployment's commit. If one begins after this,
                // the watch tells.
                fence.confirm().await?;
            }
            let Some(rest @ [_, ..]) = messages.get(done..) else {
                return self.run(redis::pipe().cmd("UNWATCH")).await;
            };
            let sizes = rest.iter().scan(0, |bytes, message| {
                Some(std::mem::replace(bytes, *bytes + message.value.len() + 100))
            });
            let count = sizes
                .take_while(|before| *before < TRANSACTION_BYTES)
                .count();
            let mut commands = redis::pipe();
            self.add(commands.atomic(), &rest[..count])?;
            commands.set(&marker, format!("{token} {}", done + count));
            if self.run::<Value>(&commands).await? != Value::Nil && count == rest.len() {
                return Ok(());
            }
        }
    }
}

/// The length to trim to, as Redis takes it.
fn trimmed_length(max_len: Option<NonZeroU64>) -> Option<isize> {
    max_len.map(|length| isize::try_from(length.get()).unwrap_or(isize::MAX))
}

fn push_to_list(commands: &mut Pipeline, options: &ListSinkOptions, messages: &[Message<Bytes>]) {
    let on_left = options.side == Some(Side::Left);
    commands
        .cmd(if on_left { "LPUSH" } else { "RPUSH" })
        .arg(&options.list);
    for message in messages {
        commands.arg(&message.value[..]);
    }
    match trimmed_length(options.max_len) {
        Some(length) if on_left => commands.ltrim(&options.list, 0, length - 1),
        Some(length) => commands.ltrim(&options.list, -length, -1),
        None => commands,
    };
}

fn add_to_stream(
    commands: &mut Pipeline,
    options: &StreamSinkOptions,
    messages: &[Message<Bytes>],
) {
    let trimming = trimmed_length(options.max_len).map(|length| ("MAXLEN", "~", length));
    for message in messages {
        commands
            .cmd("XADD")
            .arg(&options.stream)
            .arg(trimming)
            .arg("*");
        commands.arg(&options.field).arg(&message.value[..]);
        for (name, value) in &message.headers {
            commands.arg(name).arg(&value[..]);
        }
    }
}
