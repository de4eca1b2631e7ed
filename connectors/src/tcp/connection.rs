//! One connection that a source reads, with its own format and header.

use std::{fmt, io};

use bytes::Bytes;
use tejo_core::{Outbox, Result};
use tejo_formats::{Chunk, PIECE_BYTES, Preprocessor, Splitter};
use tokio::{net::TcpStream, time::Instant};

/// The most that one system call reads.
const MAX_READ_BYTES: usize = 8 * PIECE_BYTES;

/// An unfinished record up to this size is copied out of the buffer that it was read into.
const MAX_COPIED_BYTES: usize = 8 * PIECE_BYTES;

pub(super) struct InboundConnection {
    pub(super) stream: TcpStream,
    preprocessor: Preprocessor,
    splitter: Splitter,
    /// Whether the other side has closed the connection.
    at_end: bool,
    /// When the connection was made, or last had anything to read.
    pub(super) last_active: Instant,
}

impl InboundConnection {
    pub(super) fn new(stream: TcpStream, splitter: Splitter) -> Self {
        Self {
            stream,
            preprocessor: Preprocessor::new(&splitter.rules),
            splitter,
            at_end: false,
            last_active: Instant::now(),
        }
    }

    /// How many bytes have been read and not yet emitted.
    pub(super) fn pending_bytes(&self) -> usize {
        self.splitter.pending.len()
    }

    /// Whether the other side has closed, and all that it sent has been emitted.
    pub(super) fn is_finished(&self) -> bool {
        self.at_end && self.splitter.pending.is_empty()
    }

    /// Reads what has arrived, without waiting. What came before a failure is kept.
    pub(super) fn fill(&mut self) -> io::Result<()> {
        let (mut buffer, wanted) = self.splitter.buffer();
        let result = self.read_into(&mut buffer, wanted);
        self.splitter.refill(buffer);

        match result {
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => Ok(()),
            result => result,
        }
    }

    fn read_into(&mut self, buffer: &mut Vec<u8>, wanted: usize) -> io::Result<()> {
        let target_length = buffer.len() + wanted;
        let mut piece = [0; MAX_READ_BYTES];
        while buffer.len() < target_length && !self.at_end {
            let piece_length = if self.preprocessor.is_plain() {
                MAX_READ_BYTES
            } else {
                PIECE_BYTES
            };
            let count = self.stream.try_read(&mut piece[..piece_length])?;
            self.at_end = count == 0;
            self.last_active = Instant::now();
            self.preprocessor
                .push(&piece[..count], self.at_end, buffer)?;
        }
        Ok(())
    }

    /// Emits the pending records, at most `limit`, and returns whether there were any.
    pub(super) fn emit(&mut self, out: &mut Outbox<Chunk>, limit: Option<usize>) -> Result<bool> {
        self.splitter.emit(out, limit, self.at_end)
    }

    /// Emits the pending records that are terminated, even if the other side has closed.
    pub(super) fn emit_terminated(&mut self, out: &mut Outbox<Chunk>) -> Result<bool> {
        self.splitter.emit(out, None, false)
    }

    /// Copies the start of an unfinished record, which would otherwise keep a whole read's buffer
    /// alive.
    pub(super) fn release_buffer(&mut self) {
        if self.pending_bytes() <= MAX_COPIED_BYTES {
            self.splitter.pending = Bytes::copy_from_slice(&self.splitter.pending);
        }
    }

    /// Emits what has arrived, and closes the connection.
    pub(super) fn close(mut self, out: &mut Outbox<Chunk>, reason: &str) {
        // What cannot be read or cut is left pending, and becomes a dead letter.
        let _ = self.fill();
        let _ = self.emit(out, None);
        self.abandon(out, reason);
    }

    /// Closes the connection, and makes a dead letter of whatever is pending.
    pub(super) fn abandon(mut self, out: &mut Outbox<Chunk>, reason: impl fmt::Display) {
        let (mut buffer, _) = self.splitter.buffer();
        // An input that breaks off is bound to be incomplete, so that error is ignored.
        let _ = self.preprocessor.push(&[], true, &mut buffer);
        self.splitter.refill(buffer);
        self.splitter
            .abandon(out, format!("its connection was given up: {reason}"));
    }
}
