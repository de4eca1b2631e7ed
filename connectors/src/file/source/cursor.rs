//! One input file and how far it has been read.
//!
//! # Invariants
//!
//! - The position counts only what has been emitted. Bytes that were read ahead may be dropped at
//!   any time, together with the open file, and are then read again.
//! - The future of a read may be dropped without losing or repeating a record.

use std::{path::PathBuf, sync::Arc};

use bytes::Bytes;
use tejo_core::{Outbox, Result, engine::FileFingerprint, unblock};
use tejo_formats::{Chunk, Splitter, push_chunk};

use super::{
    context::{ReadContext, ReadMode},
    fetch::{EndOfFile, Fetch, FetchOutcome},
    open_file::OpenFile,
    position::FilePosition,
};

/// The reader of one file, or of one followed log through its rotations.
pub(super) struct Cursor {
    path: PathBuf,
    /// The file's length when it was listed, for reporting progress. It is 0 in a followed file.
    pub(super) length: u64,
    context: Arc<ReadContext>,
    splitter: Splitter,
    fingerprint: FileFingerprint,
    inode: u64,
    /// Whether the file's partition is closed. It is opened again if the file grows.
    pub(super) finished: bool,
    /// Whether there is nothing to read until the file changes.
    pub(super) waiting: bool,
    /// Whether a followed file is to be taken as complete when its end is next reached.
    pub(super) finishing: bool,
    /// Set once the splitter's pending bytes are all that is left of the file.
    end: Option<EndOfFile>,
    file: Option<OpenFile>,
}

impl Cursor {
    pub(super) fn new(
        path: PathBuf,
        length: u64,
        position: FilePosition,
        context: Arc<ReadContext>,
        mut splitter: Splitter,
    ) -> Self {
        splitter.progress = position.progress;
        let waiting = position.finished && context.mode == ReadMode::Once;
        Self {
            path,
            length,
            context,
            splitter,
            fingerprint: position.fingerprint,
            inode: position.inode,
            finished: position.finished,
            waiting,
            finishing: false,
            end: None,
            file: None,
        }
    }

    pub(super) fn position(&self) -> FilePosition {
        FilePosition {
            progress: self.splitter.progress.clone(),
            fingerprint: self.fingerprint,
            inode: self.inode,
            finished: self.finished,
        }
    }

    pub(super) fn is_started(&self) -> bool {
        self.splitter.progress.offset > 0 || self.finished
    }

    /// Whether a followed file is read to its present end, with its partition still open.
    pub(super) fn is_caught_up(&self) -> bool {
        self.waiting && !self.finished
    }

    /// The name of the file's partition.
    pub(super) fn partition(&self) -> String {
        self.path.display().to_string()
    }

    /// About how many of the file's raw bytes have been emitted.
    pub(super) fn bytes_done(&self) -> u64 {
        if self.finished {
            return self.length;
        }
        self.fingerprint
            .length
            .saturating_sub(self.bytes_read_ahead())
    }

    /// The bytes that have been read from the file and not yet emitted.
    pub(super) fn bytes_read_ahead(&self) -> u64 {
        self.splitter.pending.len() as u64
    }

    /// Closes the file and drops what was read ahead. The next read opens the file again.
    pub(super) fn close_file(&mut self) {
        self.file = None;
        self.end = None;
        self.splitter.pending = Bytes::new();
    }

    /// Emits some records, at most `limit`. It reads the file only if no record is pending.
    pub(super) async fn read(&mut self, out: &mut Outbox<Chunk>, limit: Option<usize>) -> Result {
        if !self.emit_pending(out, limit)? && self.end.is_none() {
            self.fetch_and_emit(out, limit).await?;
        }

        if let Some(end) = self.end
            && self.splitter.pending.is_empty()
        {
            match end {
                EndOfFile::Rotated { next_inode } => self.restart_at(next_inode),
                EndOfFile::Last => self.finish(out),
            }
        }

        if self.finished && self.waiting {
            self.close_file();
        }
        Ok(())
    }

    /// Emits the whole records that were read ahead, and returns whether there were any.
    fn emit_pending(&mut self, out: &mut Outbox<Chunk>, limit: Option<usize>) -> Result<bool> {
        let at_end = self.end.is_some();
        let last_line = self.splitter.progress.lines;
        let (first_line, chunks) = match self.splitter.cut_rest_of_line(at_end) {
            // The rest of a line has the number under which the line's start was emitted.
            Some(rest) => (last_line.max(1), vec![(rest, 1)]),
            None => {
                let cut = self.splitter.cut(limit, at_end);
                let chunks = cut.map_err(|cause| cause.at(self.partition()))?;
                (last_line + 1, chunks)
            }
        };
        if chunks.is_empty() {
            return Ok(false);
        }

        out.partition(&self.partition());
        out.offset(first_line);
        for (chunk, count) in chunks {
            push_chunk(out, chunk, count);
        }
        self.finished = false;
        Ok(true)
    }

    async fn fetch_and_emit(&mut self, out: &mut Outbox<Chunk>, limit: Option<usize>) -> Result {
        let outcome = self.fetch().await?;

        let is_lost =
            self.file.is_none() && matches!(outcome, FetchOutcome::Replaced | FetchOutcome::End(_));
        if is_lost && !self.finished {
            tracing::warn!(
                "{path} was cut back, replaced or removed, and there is no rotated copy beside \
                 it; whatever it held after line {line} is lost",
                path = self.partition(),
                line = self.splitter.progress.lines
            );
        }

        match outcome {
            FetchOutcome::Replaced => self.restart_at(0),
            FetchOutcome::End(end) => self.end = Some(end),
            FetchOutcome::More | FetchOutcome::CaughtUp => {}
        }

        let has_emitted = self.file.is_some() && self.emit_pending(out, limit)?;
        self.waiting = !has_emitted && matches!(outcome, FetchOutcome::CaughtUp);
        Ok(())
    }

    /// Reads more of the file into the splitter, on another thread.
    async fn fetch(&mut self) -> Result<FetchOutcome> {
        let (buffer, wanted) = self.splitter.buffer();
        let file = self.file.take();
        let layout_probe = match file {
            Some(_) => None,
            None => self.splitter.header_probe()?,
        };
        let mut fetch = Fetch {
            path: self.path.clone(),
            context: self.context.clone(),
            rules: self.splitter.rules.clone(),
            position: self.position(),
            file,
            buffer,
            wanted,
            is_complete: self.finishing,
            layout_probe,
        };

        // If this future is dropped, the open file is dropped with it, and the pending bytes must
        // then be read again too.
        self.close_file();
        let (outcome, fetch) = unblock(move || (fetch.run(), fetch)).await;
        let outcome = outcome?;

        self.apply(fetch);
        Ok(outcome)
    }

    /// Takes over the file and the bytes of a fetch. A fetch that ends with no open file has read
    /// nothing that can be used.
    fn apply(&mut self, fetch: Fetch) {
        let Some(mut file) = fetch.file else {
            return;
        };
        if let Some(probe) = fetch.layout_probe {
            self.splitter.progress.layout = probe.progress.layout;
        }
        if let Some(last_emitted) = file.last_emitted.take() {
            self.splitter.resume_after(last_emitted);
        }
        self.splitter.refill(fetch.buffer);

        self.finished &= self.splitter.pending.is_empty();
        self.fingerprint = file.fingerprint;
        self.inode = fetch.position.inode;
        self.file = Some(file);
    }

    /// Goes to the start of the file with this inode, or with 0, of whatever file has the path.
    fn restart_at(&mut self, inode: u64) {
        self.close_file();
        self.splitter = self.splitter.at_start();
        self.fingerprint = FileFingerprint::default();
        self.inode = inode;
    }

    fn finish(&mut self, out: &mut Outbox<Chunk>) {
        out.close_partition(&self.partition());
        self.finished = true;
        self.waiting = true;
        self.finishing = false;

        if self.context.mode == ReadMode::Once || self.fingerprint.length == 0 {
            self.splitter.forget_header();
        }
    }
}
