//! Writes blocks to a file on another thread, so that the sink's actor can take the next ones
//! meanwhile.

use std::{
    fs::File,
    io::{self, IoSlice, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use bytes::Bytes;
use parking_lot::Mutex;
use tejo_core::{Error, Result};
use tokio::sync::Notify;

/// With more than this waiting to be written, the sink waits too.
const MAX_QUEUED_BYTES: usize = 4 << 20;

pub(super) struct Appender(Arc<Shared>);

struct Shared {
    file: Arc<File>,
    path: PathBuf,
    queue: Mutex<Queue>,
    changed: Notify,
}

#[derive(Default)]
struct Queue {
    blocks: Vec<Bytes>,
    /// With those being written.
    bytes: usize,
    writing: bool,
    failure: Option<Error>,
}

impl Appender {
    pub(super) fn new(file: File, path: &Path) -> Self {
        Self(Arc::new(Shared {
            file: Arc::new(file),
            path: path.to_owned(),
            queue: Mutex::default(),
            changed: Notify::new(),
        }))
    }

    pub(super) fn file(&self) -> Arc<File> {
        self.0.file.clone()
    }

    /// Queues a block. A failure to write it shows in a later call.
    pub(super) async fn write(&self, block: Bytes) -> Result {
        {
            let mut queue = self.0.queue.lock();
            queue.bytes += block.len();
            queue.blocks.push(block);
            if queue.failure.is_none() && !std::mem::replace(&mut queue.writing, true) {
                let shared = self.0.clone();
                tokio::task::spawn_blocking(move || shared.write_queued());
            }
        }
        self.wait(|queue| queue.bytes <= MAX_QUEUED_BYTES).await
    }

    /// Waits until everything is written.
    pub(super) async fn drain(&self) -> Result {
        self.wait(|queue| !queue.writing).await
    }

    async fn wait(&self, done: impl Fn(&Queue) -> bool) -> Result {
        loop {
            let changed = self.0.changed.notified();
            {
                let queue = self.0.queue.lock();
                if queue.failure.is_some() || done(&queue) {
                    return queue.failure.clone().map_or(Ok(()), Err);
                }
            }
            changed.await;
        }
    }
}

/// What is queued when a deployment fails is not written.
impl Drop for Appender {
    fn drop(&mut self) {
        self.0.queue.lock().blocks.clear();
    }
}

impl Shared {
    fn write_queued(&self) {
        let mut queue = self.queue.lock();
        while queue.failure.is_none() && !queue.blocks.is_empty() {
            let blocks = std::mem::take(&mut queue.blocks);
            let bytes: usize = blocks.iter().map(Bytes::len).sum();
            let written = parking_lot::MutexGuard::unlocked(&mut queue, || {
                self.changed.notify_waiters();
                write_all(&self.file, blocks)
            });
            queue.bytes -= bytes;
            queue.failure = written
                .err()
                .map(|cause| Error::file("write", &self.path, &cause));
        }
        queue.writing = false;
        drop(queue);
        self.changed.notify_waiters();
    }
}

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
