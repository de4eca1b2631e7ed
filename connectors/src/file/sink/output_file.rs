//! A file that is being written, with what its checkpoints need.
//!
//! # Invariants
//!
//! - A file is truncated on opening only if this pipeline wrote it, and only after it was locked
//!   and found to begin with the committed bytes.
//! - It is never truncated to less than the committed length.

use std::{
    fs::File,
    io::{self, ErrorKind},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use bytes::Bytes;
use tejo_core::{
    Error, Result,
    engine::{
        FileFingerprint,
        disk::{self, failed},
    },
    unblock,
};
use tejo_formats::Block;

use super::{
    appender::Appender,
    claim::{Claim, check_claim},
    lock::{LockHolder, lock, unlock},
};
use crate::options::Delivery;

/// How to open an [`OutputFile`].
pub(super) struct OpenRequest {
    pub(super) path: PathBuf,
    /// The fingerprint of what the restored checkpoint covers.
    pub(super) committed: FileFingerprint,
    /// Whether this pipeline wrote what the file holds. Only then is the file truncated.
    pub(super) is_own: bool,
    pub(super) delivery: Delivery,
    /// Whether checkpoints are stored, so that the file must survive a loss of power.
    pub(super) durable: bool,
    pub(super) claim: Option<Claim>,
}

impl OpenRequest {
    /// Opens the file to go on after the committed bytes, which it must still begin with.
    pub(super) async fn open(self) -> Result<OutputFile> {
        unblock(move || self.open_blocking()).await
    }

    fn open_blocking(self) -> Result<OutputFile> {
        let path = &self.path;
        let mut file = self.open_or_create()?;
        let holder = LockHolder::expected(self.is_own, self.claim.as_ref());
        let is_sole_writer = lock(&file, path, holder)?;
        self.check_claim_and_contents()?;

        let found_length = file.metadata().map_err(failed("read", path))?.len();
        let length = self.length_to_keep(&file, found_length)?;
        if !is_sole_writer && let Some(claim) = &self.claim {
            file = claim.replace_with_copy(&file, length, path)?;
        } else if length != found_length {
            file.set_len(length).map_err(failed("cut back", path))?;
        }
        if self.durable {
            disk::sync_parent(path)?;
        }

        Ok(OutputFile {
            appender: Appender::new(file, path),
            path: self.path,
            length,
            truncated_bytes: found_length - length,
            last_fingerprint: self.committed,
        })
    }

    fn open_or_create(&self) -> Result<File> {
        let may_create = self.committed.length == 0;
        // With a claim the folder exists already. If it has been taken away, it must stay away.
        if may_create
            && self.claim.is_none()
            && let Some(folder) = self.path.parent()
        {
            disk::create_folder(folder)?;
        }

        let mut options = File::options();
        options.read(true).append(true).create(may_create);
        let cause = match options.open(&self.path) {
            Ok(file) => return Ok(file),
            Err(cause) => cause,
        };

        // A lost claim or lost contents explain the failure better than the system's error does.
        self.check_claim_and_contents()?;
        let action = if may_create { "create" } else { "open" };
        Err(Error::file(action, &self.path, &cause))
    }

    fn check_claim_and_contents(&self) -> Result {
        check_claim(self.claim.as_ref())?;
        check_committed(&self.path, self.committed)
    }

    fn length_to_keep(&self, file: &File, found_length: u64) -> Result<u64> {
        let committed = self.committed.length;
        if !self.is_own {
            Ok(found_length)
        } else if self.delivery == Delivery::AtLeastOnce && committed > 0 {
            // Whole lines after the checkpoint stay, and only an unfinished one is removed.
            last_line_end(file, committed, found_length).map_err(failed("read", &self.path))
        } else {
            Ok(committed)
        }
    }
}

pub(super) struct OutputFile {
    path: PathBuf,
    appender: Appender,
    /// The file's length once all that is queued is written.
    pub(super) length: u64,
    /// How many bytes were cut off the file when it was opened.
    pub(super) truncated_bytes: u64,
    /// The fingerprint of the latest snapshot, whose bytes are or will be synced.
    last_fingerprint: FileFingerprint,
}

/// What a checkpoint needs of an output file.
pub(super) struct FileSnapshot {
    pub(super) fingerprint: FileFingerprint,
    /// This must have run before a checkpoint with the fingerprint is published.
    pub(super) sync: PendingSync,
}

/// The blocking work that makes the bytes of a snapshot durable. It holds the file open.
pub(super) struct PendingSync {
    file: Arc<File>,
    path: PathBuf,
    /// Whether the file has grown since the snapshot before.
    is_needed: bool,
}

impl PendingSync {
    pub(super) fn run(self) -> Result {
        if self.is_needed {
            self.file.sync_data().map_err(failed("sync", &self.path))?;
        }
        Ok(())
    }
}

impl OutputFile {
    /// Empties a file to which nothing has been written since it was opened.
    pub(super) async fn clear(&mut self, durable: bool) -> Result {
        let file = self.appender.file();
        let clear = move || {
            file.set_len(0)?;
            if durable { file.sync_data() } else { Ok(()) }
        };
        unblock(clear)
            .await
            .map_err(failed("replace", &self.path))?;
        self.length = 0;
        Ok(())
    }

    /// Writes a block's records. Its head, such as a CSV header, is written first if the file holds
    /// nothing but a preamble of this length.
    pub(super) async fn write(&mut self, block: Block, preamble_length: usize) -> Result {
        if self.length == preamble_length as u64 && !block.head.is_empty() {
            self.append(block.head).await?;
        }
        self.append(block.bytes).await
    }

    pub(super) async fn append(&mut self, bytes: Bytes) -> Result {
        self.length += bytes.len() as u64;
        self.appender.write(bytes).await
    }

    /// Waits until everything is written.
    pub(super) async fn drain(&self) -> Result {
        self.appender.drain().await
    }

    /// Waits until everything is written, and takes its fingerprint.
    pub(super) async fn snapshot(&mut self) -> Result<FileSnapshot> {
        self.drain().await?;

        let length = self.length;
        let has_grown = length != self.last_fingerprint.length;
        if has_grown {
            let file = self.appender.file();
            self.last_fingerprint = unblock(move || FileFingerprint::of(&file, length))
                .await
                .map_err(failed("read back", &self.path))?;
        }

        Ok(FileSnapshot {
            fingerprint: self.last_fingerprint,
            sync: PendingSync {
                file: self.appender.file(),
                path: self.path.clone(),
                is_needed: has_grown,
            },
        })
    }

    /// Lets the next pipeline have the file at once. No write may be under way.
    pub(super) fn release(self) {
        unlock(&self.appender.file());
    }
}

/// Fails unless the file begins with the committed bytes. It blocks.
pub(super) fn check_committed(path: &Path, committed: FileFingerprint) -> Result {
    let length = committed.length;
    if length == 0 {
        return Ok(());
    }

    let problem = match File::open(path) {
        Ok(file) if committed.matches(&file, path)? => return Ok(()),
        Ok(_) => "does not begin with",
        Err(cause) if cause.kind() == ErrorKind::NotFound => "is not there, so it lacks",
        Err(cause) => return Err(Error::file("open", path, &cause)),
    };
    Err(Error::state_mismatch(format!(
        "{path} {problem} the {length} bytes that this sink has committed; give the file that it \
         wrote",
        path = path.display()
    )))
}

/// The offset after the last line end between `start` and `end`, or `start` if there is none.
fn last_line_end(file: &File, start: u64, mut end: u64) -> io::Result<u64> {
    let mut buffer = [0; 8192];
    while end > start {
        let piece_length = (end - start).min(buffer.len() as u64);
        let piece_start = end - piece_length;
        let piece = &mut buffer[..piece_length as usize];
        file.read_exact_at(piece, piece_start)?;

        if let Some(index) = memchr::memrchr(b'\n', piece) {
            return Ok(piece_start + index as u64 + 1);
        }
        end = piece_start;
    }
    Ok(start)
}
