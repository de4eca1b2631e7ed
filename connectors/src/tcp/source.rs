//! Reads one connection that the source makes, or all that are made to its port.
//!
//! # Invariants
//!
//! - Connections are served in turn, so that a fast sender cannot starve the others.
//! - One sender's failure or malformed input never fails a source that listens.

use std::{
    collections::VecDeque,
    fmt,
    future::poll_fn,
    io,
    task::{Context, Poll},
    time::Duration,
};

use tejo_core::{Error, Outbox, Result, Source, SourceStatus};
use tejo_formats::{Chunk, Splitter};
use tokio::{
    net::{TcpListener, TcpStream},
    time::timeout,
};

use super::{
    connection::InboundConnection,
    limits::{SenderLimit, bound_unfinished},
    peer::Peer,
};

/// How a source comes by its connections.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ConnectMode {
    /// The source connects, and ends when the other side closes.
    Once,
    /// The source connects, and does so again when the other side closes.
    Follow,
    /// The source accepts any number of senders.
    Listen,
}

pub(super) struct TcpSource {
    peer: Peer,
    mode: ConnectMode,
    /// The template from which each connection's splitter is made.
    splitter: Splitter,
    listener: Option<TcpListener>,
    /// The open connections. The one that was served last is at the back.
    connections: VecDeque<InboundConnection>,
    sender_limit: SenderLimit,
}

/// A connection that had records pending.
struct HeldBack {
    index: usize,
    /// Whether it has ended or failed, and so is to be closed.
    is_over: bool,
}

impl TcpSource {
    pub(super) fn new(peer: Peer, mode: ConnectMode, splitter: Splitter) -> Self {
        Self {
            peer,
            mode,
            splitter,
            listener: None,
            connections: VecDeque::new(),
            sender_limit: SenderLimit::new(),
        }
    }

    async fn listen(&self) -> Result<TcpListener> {
        let bound = TcpListener::bind(&self.peer.address).await;
        bound.map_err(|cause| {
            let message = format!(
                "cannot listen on {endpoint}: {cause}; choose another port",
                endpoint = self.peer.endpoint
            );
            // The port may still be held by the process or the deployment before this one.
            let error = if cause.kind() == io::ErrorKind::AddrInUse {
                Error::retryable(message)
            } else {
                Error::permanent(message)
            };
            error.with_source(cause)
        })
    }

    fn add_connection(&mut self, stream: TcpStream) {
        let connection = InboundConnection::new(stream, self.splitter.for_input(None));
        self.connections.push_back(connection);
    }

    fn has_too_many_senders(&self) -> bool {
        self.sender_limit.is_exceeded_by(&self.connections)
    }

    /// Emits records that a rate limit has left pending, from the first connection that has any.
    fn emit_held_back(
        &mut self,
        out: &mut Outbox<Chunk>,
        limit: Option<usize>,
    ) -> Option<HeldBack> {
        // Without a rate limit, every whole record is emitted as soon as it is read.
        limit?;
        for (index, connection) in self.connections.iter_mut().enumerate() {
            let emitted = connection.emit(out, limit);
            if emitted != Ok(false) {
                let is_over = emitted.is_err() || connection.is_finished();
                return Some(HeldBack { index, is_over });
            }
        }
        None
    }

    /// Waits for a connection that has something to read, and returns its index. Returns `None` if
    /// it is time to make room for waiting senders first.
    async fn wait_for_input(&mut self, out: &mut Outbox<Chunk>) -> Result<Option<usize>> {
        let next_eviction =
            self.sender_limit
                .make_room(&mut self.connections, &self.peer.endpoint, out);
        let silence_timeout = self.peer.timeout().unwrap_or(Duration::MAX);
        let max_wait = next_eviction.unwrap_or(silence_timeout);

        match timeout(max_wait, poll_fn(|cx| self.poll_ready(cx))).await {
            Ok(ready) => ready.map_err(|cause| self.io_error(cause)),
            Err(_) if self.listener.is_some() => Ok(None),
            Err(_) => {
                for silent in self.connections.drain(..) {
                    silent.abandon(out, "it fell silent");
                }
                Err(self.connection_lost("nothing came within the timeout"))
            }
        }
    }

    /// Accepts the senders that wait, and finds a connection that has something to read. The result
    /// is `None` if the senders have just become too many.
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Option<usize>>> {
        while !self.has_too_many_senders()
            && let Some(listener) = &self.listener
            && let Poll::Ready((stream, _)) = listener.poll_accept(cx)?
        {
            self.add_connection(stream);
            if self.has_too_many_senders() {
                return Poll::Ready(Ok(None));
            }
        }

        for (index, connection) in self.connections.iter().enumerate() {
            if connection.stream.poll_read_ready(cx).is_ready() {
                return Poll::Ready(Ok(Some(index)));
            }
        }
        Poll::Pending
    }

    /// Reads the connection with this index and emits its records. It then goes to the back of the
    /// queue, unless it has ended or failed.
    fn serve(
        &mut self,
        index: usize,
        out: &mut Outbox<Chunk>,
        limit: Option<usize>,
    ) -> Result<SourceStatus> {
        let Some(mut connection) = self.connections.remove(index) else {
            return Ok(SourceStatus::More);
        };
        let is_listening = self.listener.is_some();

        let emitted = match connection.fill() {
            Ok(()) => connection.emit(out, limit),
            Err(cause) => Err(self.io_error(cause)),
        };
        if let Err(cause) = emitted {
            connection.abandon(out, &cause);
            if !is_listening {
                return Err(cause);
            }
            tracing::warn!("{cause}");
            return Ok(SourceStatus::More);
        }

        if !connection.is_finished() {
            connection.release_buffer();
            self.connections.push_back(connection);
            bound_unfinished(&mut self.connections, out);
            return Ok(SourceStatus::More);
        }

        if is_listening {
            Ok(SourceStatus::More)
        } else if self.mode == ConnectMode::Follow {
            // The error is retryable, so the source is opened again, with backoff.
            Err(self.connection_lost("the other side closed it"))
        } else {
            Ok(SourceStatus::End)
        }
    }

    fn connection_lost(&self, reason: impl fmt::Display) -> Error {
        Error::retryable(format!(
            "the connection of {endpoint} was lost: {reason}",
            endpoint = self.peer.endpoint
        ))
    }

    fn io_error(&self, cause: io::Error) -> Error {
        self.connection_lost(&cause).with_source(cause)
    }
}

impl Source for TcpSource {
    type Record = Chunk;
    type Position = ();

    async fn open(&mut self, _: Option<()>) -> Result {
        if self.listener.is_some() {
            return Ok(());
        }
        if self.mode == ConnectMode::Listen {
            self.listener = Some(self.listen().await?);
        } else if self.connections.is_empty() {
            let stream = self.peer.connect().await?;
            self.add_connection(stream);
        }
        Ok(())
    }

    async fn read(&mut self, out: &mut Outbox<Chunk>) -> Result<SourceStatus> {
        let limit = out.rate_limit();
        if let Some(HeldBack { index, is_over }) = self.emit_held_back(out, limit) {
            if is_over {
                return self.serve(index, out, limit);
            }
            self.connections.rotate_left(index + 1);
            return Ok(SourceStatus::More);
        }

        match self.wait_for_input(out).await? {
            Some(index) => self.serve(index, out, limit),
            None => Ok(SourceStatus::More),
        }
    }

    async fn stop(&mut self, out: &mut Outbox<Chunk>) -> Result {
        self.listener = None;
        for connection in self.connections.drain(..) {
            connection.close(out, "the pipeline stopped");
        }
        Ok(())
    }

    fn position(&self) {}

    fn rewinds(&self) -> bool {
        false
    }

    fn partitions(&self) -> Vec<String> {
        vec![self.peer.endpoint.to_string()]
    }
}
