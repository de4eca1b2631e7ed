//! TCP connections as a source and as a sink. Nothing is acknowledged on them, so what is under way when one breaks
//! is lost.

use std::{
    collections::VecDeque,
    future::poll_fn,
    io,
    task::{Context, Poll},
    time::Duration,
};

use tejo_core::{Error, Outbox, Result, Sink, SinkContext, Source, SourceStatus};
use tokio::{
    io::AsyncWriteExt,
    net::{TcpListener, TcpStream},
    time::timeout,
};

use super::{
    Endpoint,
    endpoint::Server,
    format::{
        encode::Block,
        splitter::{Chunk, Splitter},
        unwrap::{PIECE, Unwrap},
    },
};

/// Further senders wait to be accepted. Each can hold one unfinished record in memory.
const MAX_CONNECTIONS: usize = 256;

async fn connect(endpoint: &Endpoint, address: &str) -> Result<TcpStream> {
    let connecting = async {
        let mut stream = timeout(endpoint.options.timeout(), TcpStream::connect(address)).await??;
        stream.set_nodelay(true)?;
        stream.write_all(endpoint.options.text("greeting").unwrap_or_default().as_bytes()).await?;
        Ok::<_, io::Error>(stream)
    };
    let remedy = "check the host and port, and that something listens there";
    connecting.await.map_err(|cause| Error::retryable(format!("cannot connect to {endpoint}: {cause}; {remedy}")))
}

struct Connection {
    stream: TcpStream,
    unwrap: Unwrap,
    splitter: Splitter,
    at_end: bool,
}

impl Connection {
    /// Takes in what has arrived, without waiting.
    fn fill(&mut self) -> io::Result<()> {
        let ((mut buffer, more), mut piece) = (self.splitter.buffer(), [0; 8 * PIECE]);
        let (full, mut result) = (buffer.len() + more, Ok(()));
        while buffer.len() < full && !self.at_end && result.is_ok() {
            let wanted = if self.unwrap.is_plain() { piece.len() } else { PIECE };
            result = self.stream.try_read(&mut piece[..wanted]).and_then(|count| {
                self.at_end = count == 0;
                self.unwrap.push(&piece[..count], self.at_end, &mut buffer)
            });
        }
        self.splitter.refill(buffer);
        result.or_else(|cause| if cause.kind() == io::ErrorKind::WouldBlock { Ok(()) } else { Err(cause) })
    }

    fn abandon(mut self, out: &mut Outbox<Chunk>, why: impl std::fmt::Display) {
        let (mut buffer, _) = self.splitter.buffer();
        // An input that breaks off is bound to be incomplete.
        let _ = self.unwrap.push(&[], true, &mut buffer);
        self.splitter.refill(buffer);
        self.splitter.abandon(out, format!("its connection was given up: {why}"));
    }
}

pub(super) struct TcpSource {
    endpoint: Endpoint,
    address: String,
    splitter: Splitter,
    listener: Option<TcpListener>,
    /// The one that was served last is at the back.
    connections: VecDeque<Connection>,
}

impl TcpSource {
    pub(super) fn new(endpoint: Endpoint, server: &Server, splitter: Splitter) -> Self {
        Self { endpoint, address: server.address(), splitter, listener: None, connections: VecDeque::new() }
    }

    fn add(&mut self, stream: TcpStream) {
        let (unwrap, splitter) = (Unwrap::new(&self.splitter.rules), self.splitter.another(None));
        self.connections.push_back(Connection { stream, unwrap, splitter, at_end: false });
    }

    /// Accepts those who wait, and finds a connection that has something to read.
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        while let Some(listener) = self.listener.as_ref().filter(|_| self.connections.len() < MAX_CONNECTIONS)
            && let Poll::Ready((stream, _)) = listener.poll_accept(cx)?
        {
            self.add(stream);
        }
        let ready = self.connections.iter().position(|connection| connection.stream.poll_read_ready(cx).is_ready());
        ready.map_or(Poll::Pending, |index| Poll::Ready(Ok(index)))
    }

    fn lost(&self, cause: impl std::fmt::Display) -> Error {
        Error::retryable(format!("the connection of {endpoint} was lost: {cause}", endpoint = self.endpoint))
    }
}

impl Source for TcpSource {
    type Record = Chunk;
    type Position = ();

    async fn open(&mut self, _: Option<()>) -> Result {
        if self.endpoint.options.is_on("listen") && self.listener.is_none() {
            let refused =
                |cause| Error::permanent(format!("cannot listen on {}: {cause}; choose another port", self.endpoint));
            self.listener = Some(TcpListener::bind(&self.address).await.map_err(refused)?);
        } else if self.listener.is_none() && self.connections.is_empty() {
            let stream = connect(&self.endpoint, &self.address).await?;
            self.add(stream);
        }
        Ok(())
    }

    async fn read(&mut self, out: &mut Outbox<Chunk>) -> Result<SourceStatus> {
        let (limit, listens) = (out.rate_limit(), self.listener.is_some());
        // A rate leaves whole records pending.
        let mut held = self.connections.iter_mut().map(|one| one.splitter.give(out, limit, one.at_end).unwrap_or(true));
        let index = match limit.and_then(|_| held.position(|gave| gave)) {
            Some(index) if !self.connections[index].at_end || !self.connections[index].splitter.pending.is_empty() => {
                self.connections.rotate_left(index + 1);
                return Ok(SourceStatus::More);
            }
            Some(index) => index,
            None => {
                let silence = self.endpoint.options.span("timeout").filter(|_| !listens).unwrap_or(Duration::MAX);
                match timeout(silence, poll_fn(|cx| self.poll_ready(cx))).await {
                    Ok(ready) => ready.map_err(|cause| self.lost(cause))?,
                    Err(_) => {
                        self.connections.drain(..).for_each(|silent| silent.abandon(out, "it fell silent"));
                        return Err(self.lost("nothing came within the timeout"));
                    }
                }
            }
        };
        let Some(mut connection) = self.connections.remove(index) else { return Ok(SourceStatus::More) };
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
                self.connections.push_back(connection)
            }
            Ok(_) if listens => {}
            Ok(_) if self.endpoint.options.is_on("follow") => return Err(self.lost("the other side closed it")),
            Ok(_) => return Ok(SourceStatus::End),
        }
        Ok(SourceStatus::More)
    }

    async fn stop(&mut self, out: &mut Outbox<Chunk>) -> Result {
        self.listener = None;
        for mut connection in self.connections.drain(..) {
            let _ = connection.fill();
            let _ = connection.splitter.give(out, None, connection.at_end);
            connection.abandon(out, "the pipeline stopped");
        }
        Ok(())
    }

    fn position(&self) {}

    fn rewinds(&self) -> bool {
        false
    }

    fn partitions(&self) -> Vec<String> {
        vec![self.endpoint.to_string()]
    }
}

pub(super) struct TcpSink {
    endpoint: Endpoint,
    address: String,
    /// With whether anything has been written to it.
    stream: Option<(TcpStream, bool)>,
}

impl TcpSink {
    pub(super) fn new(endpoint: Endpoint, server: &Server) -> Self {
        Self { endpoint, address: server.address(), stream: None }
    }

    fn lost(&self, cause: io::Error) -> Error {
        Error::retryable(format!(
            "cannot write to {endpoint}: {cause}; rows on their way may be lost",
            endpoint = self.endpoint
        ))
    }
}

impl Sink for TcpSink {
    type Record = Block;
    type State = ();

    async fn check(&mut self, _: Option<&()>, _: &SinkContext) -> Result {
        if self.stream.is_none() { self.reconnect().await } else { Ok(()) }
    }

    async fn write(&mut self, blocks: &mut Vec<Block>) -> Result {
        while let Some(block) = blocks.first() {
            // If a rollback drops this future in the middle of a line, the connection goes with it.
            let Some((mut stream, begun)) = self.stream.take() else {
                return Err(self.lost(io::ErrorKind::NotConnected.into()));
            };
            for bytes in [if begun { &[][..] } else { &block.head }, &block.bytes] {
                stream.write_all(bytes).await.map_err(|cause| self.lost(cause))?;
            }
            self.stream = Some((stream, true));
            blocks.remove(0);
        }
        Ok(())
    }

    async fn reconnect(&mut self) -> Result {
        self.stream = Some((connect(&self.endpoint, &self.address).await?, false));
        Ok(())
    }

    async fn close(&mut self) -> Result {
        let Some((mut stream, _)) = self.stream.take() else { return Ok(()) };
        stream.shutdown().await.map_err(|cause| self.lost(cause))
    }
}
