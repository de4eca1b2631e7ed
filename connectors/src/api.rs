//! The source behind `api://`, whose input comes in requests. Each is a whole input, as a file is.

use std::{collections::VecDeque, time::Duration};

use tejo_core::{
    Error, Outbox, Result, Source, SourceStatus,
    engine::{IngestQueue, IngestRequest},
    unblock,
};
use tejo_formats::{Chunk, PIECE_BYTES, Preprocessor, Splitter, is_skipped, push_chunk};
use tokio::sync::oneshot::Sender;

use crate::connector::{AnySource, Connector, ConnectorInfo, Request, Scheme};

/// What one request may hold once it is unpacked.
const MAX_UNPACKED: usize = 64 << 20;

/// One read, and so one sync of the journal, takes requests up to about this size.
const READ_BYTES: usize = 1 << 20;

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
    splitter: Splitter,
    /// Those who wait for their answer, with how many lines each sent.
    waiting: VecDeque<(Sender<Result<u64>>, u64)>,
    /// How many requests this process has taken.
    taken: u64,
}

fn chunks(mut splitter: Splitter, bytes: &[u8]) -> Result<Vec<(Chunk, usize)>> {
    let mut unwrap = Preprocessor::new(&splitter.rules);
    let mut unpacked = Vec::new();
    for piece in bytes.chunks(PIECE_BYTES).chain([&[][..]]) {
        unwrap
            .push(piece, piece.is_empty(), &mut unpacked)
            .map_err(Error::usage)?;
        if unpacked.len() > MAX_UNPACKED {
            return Err(Error::usage(format!(
                "it unpacks to more than {MAX_UNPACKED} bytes; send it in parts"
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
            waiting: VecDeque::new(),
            taken: 0,
        }
    }
}

impl Source for IngestSource {
    type Record = Chunk;
    type Position = u64;

    async fn read(&mut self, out: &mut Outbox<Chunk>) -> Result<SourceStatus> {
        let mut size = 0;
        while size < READ_BYTES
            && !out.is_full()
            && let Some(IngestRequest { bytes, id, done }) = self.queue.take()
        {
            size += bytes.len() + 1;
            let splitter = self.splitter.another(None);
            let body = bytes.clone();
            match unblock(move || chunks(splitter, &body)).await {
                Ok(chunks) => {
                    let records = chunks.iter().filter(|(chunk, _)| !is_skipped(chunk));
                    self.waiting
                        .push_back((done, records.map(|(_, count)| *count as u64).sum()));
                    self.taken += 1;
                    if id.is_none_or(|id| out.is_new(&[id.as_bytes(), &bytes])) {
                        for (chunk, count) in chunks {
                            push_chunk(out, chunk, count);
                        }
                    }
                }
                Err(refusal) => drop(done.send(Err(refusal))),
            }
        }
        if size == 0 {
            let patience = if self.waiting.is_empty() {
                Duration::MAX
            } else {
                Duration::from_millis(1)
            };
            let _ = tokio::time::timeout(patience, self.queue.arrival()).await;
        }
        if !self.waiting.is_empty() {
            out.await_commit();
        }
        Ok(SourceStatus::More)
    }

    fn position(&self) -> u64 {
        self.taken
    }

    async fn commit(&mut self, safe: u64) -> Result {
        let count = self
            .waiting
            .len()
            .saturating_sub(self.taken.saturating_sub(safe) as usize);
        for (done, lines) in self.waiting.drain(..count) {
            drop(done.send(Ok(lines)));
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
