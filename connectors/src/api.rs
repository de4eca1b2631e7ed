//! The source behind `api://`, whose input comes in HTTP requests. Each request's body is a whole
//! input with its own format and header, as a file is.
//!
//! # Invariants
//!
//! - A request is answered with success only when the engine has committed its records, so a client
//!   that has no answer must send it again.
//! - A request that repeats the id and the body of a recent one is answered, but emits nothing.

use std::{collections::VecDeque, time::Duration};

use tejo_core::{
    Error, Outbox, Result, Source, SourceStatus,
    engine::{IngestQueue, IngestRequest},
    unblock,
};
use tejo_formats::{Chunk, PIECE_BYTES, Preprocessor, Splitter, is_skipped, push_chunk};
use tokio::sync::oneshot;

use crate::connector::{AnySource, Connector, ConnectorInfo, Request, Scheme};

/// What one request may hold once it is unpacked.
const MAX_UNPACKED_BYTES: usize = 64 << 20;

/// One read, and so one sync of the journal, takes requests up to about this size.
const READ_BYTES: usize = 1 << 20;

/// How long a read waits for a request while others are unanswered. The read must return for the
/// engine to call `commit`.
const UNANSWERED_READ_TIMEOUT: Duration = Duration::from_millis(1);

/// The connector of `api://`.
pub(crate) struct Api;

impl Connector for Api {
    fn info(&self) -> ConnectorInfo {
        let summary = "The bodies of requests to a server's HTTP API. It is only a source.";
        ConnectorInfo::new("api", summary).scheme(Scheme::bare("api"))
    }

    fn source(&self, request: &mut Request) -> Result<AnySource> {
        request.describe_as("requests");
        Ok(AnySource::of_bytes(|cx| {
            Ok(IngestSource::new(cx.ingest_queue(), cx.splitter()))
        }))
    }
}

struct IngestSource {
    queue: IngestQueue,
    /// The template from which each request's splitter is made.
    splitter: Splitter,
    /// The accepted requests that are not yet committed, the oldest first.
    unanswered: VecDeque<UnansweredRequest>,
    /// How many requests this process has accepted. It is the source's position.
    accepted: u64,
}

struct UnansweredRequest {
    reply: oneshot::Sender<Result<u64>>,
    /// How many lines of records the request held, which is the answer.
    lines: u64,
}

/// Unpacks a request's body and cuts it into chunks, each with its number of lines. It blocks.
fn split_body(mut splitter: Splitter, body: &[u8]) -> Result<Vec<(Chunk, usize)>> {
    let mut preprocessor = Preprocessor::new(&splitter.rules);
    let mut unpacked = Vec::new();
    let end_of_input: &[u8] = &[];
    for piece in body.chunks(PIECE_BYTES).chain([end_of_input]) {
        preprocessor
            .push(piece, piece.is_empty(), &mut unpacked)
            .map_err(|cause| Error::usage(&cause).with_source(cause))?;
        if unpacked.len() > MAX_UNPACKED_BYTES {
            return Err(Error::usage(format!(
                "the request's body unpacks to more than {MAX_UNPACKED_BYTES} bytes; send it in \
                 parts"
            )));
        }
    }

    splitter.pending = unpacked.into();
    splitter.cut(None, true).map_err(Error::usage)
}

impl IngestSource {
    fn new(queue: IngestQueue, splitter: Splitter) -> Self {
        Self {
            queue,
            splitter,
            unanswered: VecDeque::new(),
            accepted: 0,
        }
    }

    /// Emits a request's records, or refuses the whole request if it cannot be split.
    async fn ingest(&mut self, request: IngestRequest, out: &mut Outbox<Chunk>) {
        let IngestRequest { bytes, id, done } = request;
        let splitter = self.splitter.for_input(None);
        let body = bytes.clone();
        let chunks = match unblock(move || split_body(splitter, &body)).await {
            Ok(chunks) => chunks,
            Err(refusal) => {
                // The client may have gone away.
                let _ = done.send(Err(refusal));
                return;
            }
        };

        let lines = chunks
            .iter()
            .filter(|(chunk, _)| !is_skipped(chunk))
            .map(|(_, count)| *count as u64)
            .sum();
        self.unanswered
            .push_back(UnansweredRequest { reply: done, lines });
        self.accepted += 1;

        let is_new = id.is_none_or(|id| out.is_new(&[id.as_bytes(), &bytes]));
        if is_new {
            for (chunk, count) in chunks {
                push_chunk(out, chunk, count);
            }
        }
    }

    async fn wait_for_request(&self) {
        let max_wait = if self.unanswered.is_empty() {
            Duration::MAX
        } else {
            UNANSWERED_READ_TIMEOUT
        };
        let _ = tokio::time::timeout(max_wait, self.queue.wait_for_request()).await;
    }
}

impl Source for IngestSource {
    type Record = Chunk;
    type Position = u64;

    async fn read(&mut self, out: &mut Outbox<Chunk>) -> Result<SourceStatus> {
        let mut bytes_taken = 0;
        while bytes_taken < READ_BYTES
            && !out.is_full()
            && let Some(request) = self.queue.take()
        {
            // The extra byte makes an empty request count too.
            bytes_taken += request.bytes.len() + 1;
            self.ingest(request, out).await;
        }

        if bytes_taken == 0 {
            self.wait_for_request().await;
        }
        if !self.unanswered.is_empty() {
            out.await_commit();
        }
        Ok(SourceStatus::More)
    }

    fn position(&self) -> u64 {
        self.accepted
    }

    async fn commit(&mut self, committed: u64) -> Result {
        let uncommitted = self.accepted.saturating_sub(committed) as usize;
        let answerable = self.unanswered.len().saturating_sub(uncommitted);
        for request in self.unanswered.drain(..answerable) {
            // The client may have gone away.
            let _ = request.reply.send(Ok(request.lines));
        }
        Ok(())
    }

    async fn pause(&mut self, _: &mut Outbox<Chunk>) -> Result {
        self.queue.close();
        Ok(())
    }

    fn rewinds(&self) -> bool {
        false
    }
}
