//! Writes to a list, to a stream, or to a key for each record.
//!
//! A commit is a run of transactions. Each adds some messages and sets the writer's marker to the
//! commit's token and the count so far, and runs only if the marker is still as it was read.

use bytes::Bytes;
use redis::{Pipeline, Value, aio::MultiplexedConnection};
use tejo_core::{Error, Fence, Result};

use super::Client;
use crate::io::{
    Endpoint, Message,
    broker::sink::{Broker, PendingCommit, Confirmation},
    endpoint::Server,
};

/// The server does nothing else during a transaction, so each is kept short.
const TRANSACTION_BYTES: usize = 1 << 20;

/// The default of the server's `proto-max-bulk-len`, for a user who may not read that setting.
const USUAL_MAX_STRING: usize = 512 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Target {
    List,
    Stream,
    Keys,
}

pub(in crate::io::broker) struct Pusher {
    client: Client,
    connection: Option<MultiplexedConnection>,
    target: Target,
    /// Or the prefix of the keys.
    key: String,
    /// The server ends the connection over a longer string.
    max_string: usize,
}

impl Pusher {
    /// With the options that it takes. `has_keys` is whether records can bring keys of their own.
    pub(in crate::io::broker) fn new(
        endpoint: &Endpoint,
        server: &Server,
        has_keys: bool,
    ) -> Result<(Self, &'static str)> {
        let targets = [
            ("list", Target::List, "list side max_len delivery"),
            ("stream", Target::Stream, "stream field max_len delivery"),
            ("prefix", Target::Keys, "prefix key delivery"),
        ];
        let Some((name, target, options)) = targets
            .into_iter()
            .find(|(name, ..)| endpoint.options.has(name))
        else {
            return Err(Error::usage(format!(
                "{endpoint} names nothing to write; add `?list=KEY`, `?stream=KEY` or \
                 `?prefix=TEXT`"
            )));
        };
        if target == Target::Keys && !has_keys && !endpoint.options.has("key") {
            return Err(Error::usage(format!(
                "{endpoint} needs a key for each record; add `&key=FIELD`"
            )));
        }
        let key = endpoint.required(name)?.to_owned();
        let client = Client::new(endpoint, server)?;
        Ok((
            Self {
                client,
                connection: None,
                target,
                key,
                max_string: USUAL_MAX_STRING,
            },
            options,
        ))
    }

    fn add(&self, commands: &mut Pipeline, messages: &[Message<Bytes>]) -> Result {
        let options = &self.client.endpoint.options;
        let key = &self.key;
        let most = options
            .number("max_len")
            .map(|most| most.min(isize::MAX as u64) as isize);
        if self.target == Target::List {
            let on_left = options.is("side", "left");
            commands
                .cmd(if on_left { "LPUSH" } else { "RPUSH" })
                .arg(key);
            messages
                .iter()
                .for_each(|message| _ = commands.arg(&message.value[..]));
            if let Some((first, last)) =
                most.map(|most| if on_left { (0, most - 1) } else { (-most, -1) })
            {
                commands.ltrim(key, first, last);
            }
            return Ok(());
        }
        for message in messages {
            if self.target == Target::Stream {
                commands
                    .cmd("XADD")
                    .arg(key)
                    .arg(most.map(|most| ("MAXLEN", "~", most)))
                    .arg("*");
                commands
                    .arg(options.text("field").unwrap_or("data"))
                    .arg(&message.value[..]);
                message
                    .headers
                    .iter()
                    .for_each(|(name, value)| _ = commands.arg(name).arg(&value[..]));
            } else {
                // Others are refused before they are held, so these were meant for a list, or come
                // from an older program.
                let keyless = || {
                    Error::state_mismatch(format!(
                        "{} needs a key for each record, and the checkpoint holds records with \
                         none; write those to a `?list=KEY` first",
                        self.client.endpoint
                    ))
                };
                commands.set(
                    [key.as_bytes(), message.key.as_ref().ok_or_else(keyless)?].concat(),
                    &message.value[..],
                );
            }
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
        match self.target {
            Target::List => commands.llen(&self.key).ignore(),
            Target::Stream => commands.cmd("XLEN").arg(&self.key).ignore(),
            Target::Keys => commands.cmd("PING").ignore(),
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
        let endpoint = &self.client.endpoint;
        let key_size = message.key.as_ref().map_or(0, Bytes::len);
        let longest_other = match self.target {
            Target::Keys if key_size == 0 => {
                let remedy = if endpoint.options.has("key") {
                    ""
                } else {
                    "; name its field with `&key=FIELD`"
                };
                return Some(format!(
                    "its key is null, missing or empty, and {endpoint} needs one{remedy}"
                ));
            }
            Target::Keys => self.key.len() + key_size,
            Target::Stream => message
                .headers
                .iter()
                .map(|(name, value)| name.len().max(value.len()))
                .max()
                .unwrap_or(0),
            Target::List => 0,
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
