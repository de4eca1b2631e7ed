//! A file that is being written, with what its checkpoints need.

use std::{
    fs::File,
    io::ErrorKind,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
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
    claim::Claim,
    lock::{Holder, lock, unlock},
};
use crate::options::Delivery;

pub(super) struct OutputFile {
    path: PathBuf,
    writer: Appender,
    pub(super) length: u64,
    /// How many bytes were cut off when it was opened.
    pub(super) cut_off: u64,
    /// The latest mark that was handed out, and so is or will be synced.
    marked: FileFingerprint,
}

/// How to open an [`OutputFile`].
pub(super) struct Opening {
    pub(super) path: PathBuf,
    /// What is committed.
    pub(super) mark: FileFingerprint,
    /// Whether this pipeline wrote what the file holds. Only then is it cut back to the mark.
    pub(super) is_own: bool,
    pub(super) delivery: Delivery,
    pub(super) durable: bool,
    pub(super) claim: Option<Claim>,
}

impl Opening {
    /// Opens the file to go on from the mark, after checking that it is the file that was marked.
    pub(super) async fn open(self) -> Result<OutputFile> {
        unblock(move || self.open_now()).await
    }

    fn open_now(self) -> Result<OutputFile> {
        let Self {
            path,
            mark,
            is_own,
            delivery,
            durable,
            claim,
        } = self;
        if mark.length == 0 && claim.is_none() {
            path.parent().map_or(Ok(()), disk::create_folder)?;
        }
        let mut file = match File::options()
            .read(true)
            .append(true)
            .create(mark.length == 0)
            .open(&path)
        {
            Ok(file) => file,
            Err(cause) => {
                claim.iter().try_for_each(Claim::check)?;
                check_committed(&path, mark)?;
                return Err(Error::file(
                    if mark.length == 0 { "create" } else { "open" },
                    &path,
                    &cause,
                ));
            }
        };
        let is_alone = lock(&file, &path, Holder::of(is_own, claim.as_ref()))?;
        claim.iter().try_for_each(Claim::check)?;
        check_committed(&path, mark)?;
        let found = file.metadata().map_err(failed("read", &path))?.len();
        let length = match delivery {
            _ if !is_own => found,
            Delivery::AtLeastOnce if mark.length > 0 => {
                last_line_end(&file, mark.length, found).map_err(failed("read", &path))?
            }
            _ => mark.length,
        };
        if let Some(claim) = claim.filter(|_| !is_alone) {
            file = claim.replace(&file, length, &path)?;
        } else if length != found {
            file.set_len(length).map_err(failed("cut back", &path))?;
        }
        if durable {
            disk::sync_parent(&path)?;
        }
        Ok(OutputFile {
            writer: Appender::new(file, &path),
            path,
            length,
            cut_off: found - length,
            marked: mark,
        })
    }
}

impl OutputFile {
    /// Empties a file to which nothing has been written since it was opened.
    pub(super) async fn clear(&mut self, durable: bool) -> Result {
        let file = self.writer.file();
        let cleared = unblock(move || {
            file.set_len(0)
                .and_then(|()| if durable { file.sync_data() } else { Ok(()) })
        });
        cleared.await.map_err(failed("replace", &self.path))?;
        self.length = 0;
        Ok(())
    }

    /// The block's head is written too, if the file has only its first `empty` bytes.
    pub(super) async fn write(&mut self, block: Block, empty: usize) -> Result {
        if self.length == empty as u64 && !block.head.is_empty() {
            self.append(block.head).await?;
        }
        self.append(block.bytes).await
    }

    pub(super) async fn append(&mut self, block: Bytes) -> Result {
        self.length += block.len() as u64;
        self.writer.write(block).await
    }

    /// Waits until everything is written.
    pub(super) async fn drain(&self) -> Result {
        self.writer.drain().await
    }

    /// Marks all that was written, and gives the work that makes it durable.
    pub(super) async fn mark(
        &mut self,
    ) -> Result<(FileFingerprint, impl FnOnce() -> Result + Send + use<>)> {
        self.drain().await?;
        let file = self.writer.file();
        let path = self.path.clone();
        let length = self.length;
        let grew = length != self.marked.length;
        if grew {
            let file = file.clone();
            self.marked = unblock(move || FileFingerprint::of(&file, length))
                .await
                .map_err(failed("read back", &path))?;
        }
        Ok((self.marked, move || {
            if grew {
                file.sync_data().map_err(failed("sync", &path))
            } else {
                Ok(())
            }
        }))
    }

    /// No write is under way, so the next pipeline may have the file at once.
    pub(super) fn release(self) {
        unlock(&self.writer.file());
    }
}

/// Fails unless the file begins with what was marked.
pub(super) fn check_committed(path: &Path, mark: FileFingerprint) -> Result {
    let length = mark.length;
    if length == 0 {
        return Ok(());
    }
    let problem = match File::open(path) {
        Ok(file) if mark.matches(&file, path)? => return Ok(()),
        Ok(_) => "does not begin with",
        Err(cause) if cause.kind() == ErrorKind::NotFound => "is not there, so it lacks",
        Err(cause) => return Err(Error::file("open", path, &cause)),
    };
    let path = path.display();
    Err(Error::state_mismatch(format!(
        "{path} {problem} the {length} bytes that this sink has committed; give the file that \
         it wrote"
    )))
}

/// Where the last whole line between `from` and `to` ends.
fn last_line_end(file: &File, from: u64, mut to: u64) -> std::io::Result<u64> {
    let mut buffer = [0; 8192];
    while to > from {
        let piece = &mut buffer[..(to - from).min(8192) as usize];
        to -= piece.len() as u64;
        file.read_exact_at(piece, to)?;
        if let Some(end) = memchr::memrchr(b'\n', piece) {
            return Ok(to + end as u64 + 1);
        }
    }
    Ok(from)
}
