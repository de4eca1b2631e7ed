//! Reads one connection that it makes, or all that are made to its port.

use std::{
    collections::VecDeque,
    future::poll_fn,
    io,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use rustix::process::{Resource, getrlimit};
use tejo_core::{Error, Outbox, Result, Source, SourceStatus, Span};
use tejo_formats::{Chunk, PIECE_BYTES, Preprocessor, Splitter};
use tokio::{
    net::{TcpListener, TcpStream},
    time::{Instant, timeout},
};

use super::peer::Peer;

/// Each read looks at every connection.
const MAX_SENDERS: u64 = 4096;

/// With too many senders, one that has been silent this long is closed to make room.
const MAX_SILENCE: Duration = Duration::from_secs(10);

/// This many senders can each hold an unfinished record of any size.
const FEW_SENDERS: usize = 256;

/// What the unfinished records of more than [`FEW_SENDERS`] may take together.
const MAX_UNFINISHED_BYTES: usize = 256 << 20;

/// How many senders are served at once. Half of the files that the process may open are left for
/// its state and output.
fn max_senders() -> usize {
    getrlimit(Resource::Nofile)
        .current
        .map_or(MAX_SENDERS, |files| (files / 2).min(MAX_SENDERS)) as usize
}

struct Connection {
    stream: TcpStream,
    unwrap: Preprocessor,
    splitter: Splitter,
    at_end: bool,
    /// When it was made, or last sent anything.
    heard: Instant,
}

impl Connection {
    /// Takes in what has arrived, without waiting.
    fn fill(&mut self) -> io::Result<()> {
        let (mut buffer, more) = self.splitter.buffer();
        let mut piece = [0; 8 * PIECE_BYTES];
        let full = buffer.len() + more;
        let mut result = Ok(());
        while buffer.len() < full && !self.at_end && result.is_ok() {
            let wanted = if self.unwrap.is_plain() {
                piece.len()
            } else {
                PIECE_BYTES
            };
            result = self
                .stream
                .try_read(&mut piece[..wanted])
                .and_then(|count| {
                    self.at_end = count == 0;
                    self.heard = Instant::now();
                    self.unwrap.push(&piece[..count], self.at_end, &mut buffer)
                });
        }
        self.splitter.refill(buffer);
        result.or_else(|cause| {
            if cause.kind() == io::ErrorKind::WouldBlock {
                Ok(())
            } else {
                Err(cause)
            }
        })
    }

    /// Copies the start of an unfinished record, which would otherwise keep a whole read's buffer
    /// alive.
    fn release_buffer(&mut self) {
        if self.splitter.pending.len() <= 8 * PIECE_BYTES {
            self.splitter.pending = Bytes::copy_from_slice(&self.splitter.pending);
        }
    }

    /// Gives what has arrived, and closes the connection.
    fn close(mut self, out: &mut Outbox<Chunk>, why: &str) {
        // What cannot be read or cut is left pending, and becomes a dead letter.
        let _ = self.fill();
        let _ = self.splitter.give(out, None, self.at_end);
        self.abandon(out, why);
    }

    fn abandon(mut self, out: &mut Outbox<Chunk>, why: impl std::fmt::Display) {
        let (mut buffer, _) = self.splitter.buffer();
        // An input that breaks off is bound to be incomplete.
        let _ = self.unwrap.push(&[], true, &mut buffer);
        self.splitter.refill(buffer);
        self.splitter
            .abandon(out, format!("its connection was given up: {why}"));
    }
}

/// How a source comes by its connections.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    /// It connects, and ends when the other side closes.
    Once,
    /// It connects, and does so again when the other side closes.
    Follow,
    /// It accepts any number of senders.
    Listen,
}

pub(super) struct TcpSource {
    peer: Peer,
    mode: Mode,
    splitter: Splitter,
    listener: Option<TcpListener>,
    /// The one that was served last is at the back.
    connections: VecDeque<Connection>,
    /// One more is accepted, which shows that a sender is waiting.
    max_senders: usize,
    /// Whether the log has said that senders wait, since the last time that none did.
    has_warned: bool,
}

impl TcpSource {
    pub(super) fn new(peer: Peer, mode: Mode, splitter: Splitter) -> Self {
        Self {
            peer,
            mode,
            splitter,
            listener: None,
            connections: VecDeque::new(),
            max_senders: max_senders(),
            has_warned: false,
        }
    }

    fn add(&mut self, stream: TcpStream) {
        let unwrap = Preprocessor::new(&self.splitter.rules);
        let splitter = self.splitter.another(None);
        self.connections.push_back(Connection {
            stream,
            unwrap,
            splitter,
            at_end: false,
            heard: Instant::now(),
        });
    }

    fn is_crowded(&self) -> bool {
        self.connections.len() > self.max_senders
    }

    /// Accepts those who wait, and finds a connection that has something to read. Gives `None` if
    /// it has become crowded.
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Option<usize>>> {
        while let Some(listener) = self.listener.as_ref().filter(|_| !self.is_crowded())
            && let Poll::Ready((stream, _)) = listener.poll_accept(cx)?
        {
            self.add(stream);
            if self.is_crowded() {
                return Poll::Ready(Ok(None));
            }
        }
        let ready = self
            .connections
            .iter()
            .position(|connection| connection.stream.poll_read_ready(cx).is_ready());
        ready.map_or(Poll::Pending, |index| Poll::Ready(Ok(Some(index))))
    }

    /// If there are too many senders, closes the one that has been silent longest, or says how soon
    /// it can.
    fn make_room(&mut self, out: &mut Outbox<Chunk>) -> Option<Duration> {
        if !self.is_crowded() {
            self.has_warned &= self.connections.len() > self.max_senders / 2;
            return None;
        }
        if !std::mem::replace(&mut self.has_warned, true) {
            let can_grow = (self.max_senders as u64) < MAX_SENDERS;
            tracing::warn!(
                "{endpoint} serves {count} senders at once, so further ones wait, and those \
                 that are silent for {silence} are closed{remedy}",
                endpoint = self.peer.endpoint,
                count = self.max_senders,
                silence = Span(MAX_SILENCE),
                remedy = if can_grow {
                    "; raise the limit of open files with `ulimit -n`"
                } else {
                    ""
                }
            );
        }
        let index =
            (0..self.connections.len()).min_by_key(|&index| self.connections[index].heard)?;
        let quietest = &mut self.connections[index];
        if quietest.heard.elapsed() >= MAX_SILENCE {
            // It may only have seemed silent, while the pipeline took nothing. A failure shows
            // again as it is closed.
            let _ = quietest.fill();
            if quietest.heard.elapsed() < MAX_SILENCE
                && quietest.splitter.give(out, None, false).is_ok()
            {
                return Some(Duration::ZERO);
            }
            if let Ok(peer) = quietest.stream.peer_addr() {
                tracing::warn!(
                    "{endpoint} closes the silent connection from {peer}",
                    endpoint = self.peer.endpoint
                );
            }
            self.connections
                .remove(index)?
                .close(out, "it was silent, and other senders were waiting");
            return Some(Duration::ZERO);
        }
        Some(MAX_SILENCE.saturating_sub(quietest.heard.elapsed()))
    }

    /// If unfinished records take too much memory, gives up the longest one with its connection.
    fn bound_unfinished(&mut self, out: &mut Outbox<Chunk>) {
        let unfinished = |index: &usize| self.connections[*index].splitter.pending.len();
        let all = 0..self.connections.len();
        if all.len() > FEW_SENDERS
            && all.clone().map(|index| unfinished(&index)).sum::<usize>() > MAX_UNFINISHED_BYTES
            && let Some(longest) = all
                .max_by_key(unfinished)
                .and_then(|index| self.connections.remove(index))
        {
            longest.abandon(
                out,
                "the unfinished records of all senders took too much memory",
            );
        }
    }

    fn lost(&self, cause: impl std::fmt::Display) -> Error {
        Error::retryable(format!(
            "the connection of {endpoint} was lost: {cause}",
            endpoint = self.peer.endpoint
        ))
    }
}

impl Source for TcpSource {
    type Record = Chunk;
    type Position = ();

    async fn open(&mut self, _: Option<()>) -> Result {
        if self.mode == Mode::Listen && self.listener.is_none() {
            let refused = |cause: io::Error| {
                let message = format!(
                    "cannot listen on {}: {cause}; choose another port",
                    self.peer.endpoint
                );
                // The port may still be held by the process or the deployment before this one.
                if cause.kind() == io::ErrorKind::AddrInUse {
                    Error::retryable(message)
                } else {
                    Error::permanent(message)
                }
            };
            self.listener = Some(
                TcpListener::bind(&self.peer.address)
                    .await
                    .map_err(refused)?,
            );
        } else if self.listener.is_none() && self.connections.is_empty() {
            let stream = self.peer.connect().await?;
            self.add(stream);
        }
        Ok(())
    }

    async fn read(&mut self, out: &mut Outbox<Chunk>) -> Result<SourceStatus> {
        let limit = out.rate_limit();
        let listens = self.listener.is_some();
        // A rate leaves whole records pending.
        let mut held = self
            .connections
            .iter_mut()
            .map(|one| one.splitter.give(out, limit, one.at_end).unwrap_or(true));
        let index = match limit.and_then(|_| held.position(|gave| gave)) {
            Some(index)
                if !self.connections[index].at_end
                    || !self.connections[index].splitter.pending.is_empty() =>
            {
                self.connections.rotate_left(index + 1);
                return Ok(SourceStatus::More);
            }
            Some(index) => index,
            None => {
                let silence = self.peer.timeout().unwrap_or(Duration::MAX);
                let patience = self.make_room(out).unwrap_or(silence);
                match timeout(patience, poll_fn(|cx| self.poll_ready(cx))).await {
                    Ok(Ok(Some(index))) => index,
                    Ok(Err(cause)) => return Err(self.lost(cause)),
                    Ok(Ok(None)) => return Ok(SourceStatus::More),
                    Err(_) if listens => return Ok(SourceStatus::More),
                    Err(_) => {
                        for silent in self.connections.drain(..) {
                            silent.abandon(out, "it fell silent");
                        }
                        return Err(self.lost("nothing came within the timeout"));
                    }
                }
            }
        };
        let Some(mut connection) = self.connections.remove(index) else {
            return Ok(SourceStatus::More);
        };
        let filled = connection.fill().map_err(|cause| self.lost(cause));
        match filled.and_then(|()| connection.splitter.give(out, limit, connection.at_end)) {
            // One sender's failure or nonsense must not stop the others.
            Err(cause) => {
                connection.abandon(out, &cause);
                if !listens {
                    return Err(cause);
                }
                tracing::warn!("{cause}");
            }
            Ok(_) if !(connection.at_end && connection.splitter.pending.is_empty()) => {
                connection.release_buffer();
                self.connections.push_back(connection);
                self.bound_unfinished(out);
            }
            Ok(_) if listens => {}
            Ok(_) if self.mode == Mode::Follow => {
                return Err(self.lost("the other side closed it"));
            }
            Ok(_) => return Ok(SourceStatus::End),
        }
        Ok(SourceStatus::More)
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
