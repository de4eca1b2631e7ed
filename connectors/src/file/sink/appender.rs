//! Writes blocks to a file on another thread, so that the sink's actor can take the next ones
//! meanwhile.
//!
//! # Invariants
//!
//! - At most one thread writes at a time, so blocks reach the file in the order given.
//! - After a failed write nothing more is written, and every later call returns that failure.

use std::{
    fs::File,
    io::{self, IoSlice, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};
use tejo_core::{Error, Result};
use tokio::sync::Notify;

/// With more bytes than this waiting to be written, the sink waits too.
const MAX_QUEUED_BYTES: usize = 4 << 20;

pub(super) struct Appender {
    writer: Arc<QueueWriter>,
}

/// What the sink and the writing thread share.
struct QueueWriter {
    file: Arc<File>,
    path: PathBuf,
    queue: Mutex<WriteQueue>,
    /// Notified when the queue has shrunk, or the writing has ended.
    changed: Notify,
}

#[derive(Default)]
struct WriteQueue {
    blocks: Vec<Bytes>,
    /// The size of the queued blocks and of those that are being written.
    bytes: usize,
    /// Whether a thread is working through the queue.
    is_writing: bool,
    failure: Option<Error>,
}

impl Appender {
    /// `path` is only for messages.
    pub(super) fn new(file: File, path: &Path) -> Self {
        let writer = QueueWriter {
            file: Arc::new(file),
            path: path.to_owned(),
            queue: Mutex::default(),
            changed: Notify::new(),
        };
        Self {
            writer: Arc::new(writer),
        }
    }

    pub(super) fn file(&self) -> Arc<File> {
        self.writer.file.clone()
    }

    /// Queues a block. A failure to write it may show only in a later call.
    pub(super) async fn write(&self, block: Bytes) -> Result {
        self.enqueue(block);
        self.wait_until(|queue| queue.bytes <= MAX_QUEUED_BYTES)
            .await
    }

    /// Waits until everything is written.
    pub(super) async fn drain(&self) -> Result {
        self.wait_until(|queue| !queue.is_writing).await
    }

    fn enqueue(&self, block: Bytes) {
        let mut queue = self.writer.queue.lock();
        queue.bytes += block.len();
        queue.blocks.push(block);

        if queue.failure.is_none() && !queue.is_writing {
            queue.is_writing = true;
            let writer = self.writer.clone();
            tokio::task::spawn_blocking(move || writer.write_queued());
        }
    }

    async fn wait_until(&self, condition: impl Fn(&WriteQueue) -> bool) -> Result {
        loop {
            // The future is made before the queue is looked at, so that no change is missed.
            let changed = self.writer.changed.notified();
            {
                let queue = self.writer.queue.lock();
                if let Some(failure) = &queue.failure {
                    return Err(failure.clone());
                }
                if condition(&queue) {
                    return Ok(());
                }
            }
            changed.await;
        }
    }
}

/// The blocks that are still queued when a deployment fails are not written.
impl Drop for Appender {
    fn drop(&mut self) {
        self.writer.queue.lock().blocks.clear();
    }
}

impl QueueWriter {
    fn write_queued(&self) {
        let mut queue = self.queue.lock();
        while queue.failure.is_none() && !queue.blocks.is_empty() {
            let blocks = std::mem::take(&mut queue.blocks);
            let bytes: usize = blocks.iter().map(Bytes::len).sum();
            let written = MutexGuard::unlocked(&mut queue, || {
                self.changed.notify_waiters();
                write_all(&self.file, blocks)
            });

            queue.bytes -= bytes;
            if let Err(cause) = written {
                queue.failure = Some(Error::file("write", &self.path, &cause));
            }
        }

        queue.is_writing = false;
        drop(queue);
        self.changed.notify_waiters();
    }
}

/// The standard library's `write_all_vectored` is not stable.
fn write_all(mut file: &File, blocks: Vec<Bytes>) -> io::Result<()> {
    let mut slices: Vec<_> = blocks
        .iter()
        .filter(|block| !block.is_empty())
        .map(|block| IoSlice::new(block))
        .collect();

    let mut rest = &mut slices[..];
    while !rest.is_empty() {
        match file.write_vectored(rest) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(count) => IoSlice::advance_slices(&mut rest, count),
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            Err(cause) => return Err(cause),
        }
    }
    Ok(())
}
