//! Reads one file, and can go back to any position in it.

use std::{
    fs::File,
    io::{Read, Seek, SeekFrom},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use tejo_core::{Error, Outbox, Result, Source, SourceStatus, engine::disk::failed, unblock};
use xxhash_rust::xxh3::xxh3_64;

use super::splitter::{Chunk, Progress, Splitter};

pub(super) struct FileSource {
    path: PathBuf,
    file: Option<Arc<File>>,
    splitter: Splitter,
    length: u64,
    at_end: bool,
    mark: Mark,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Position {
    progress: Progress,
    mark: Mark,
}

/// Recognises a file by what it holds before an offset, so that one that has grown, moved or been copied still
/// counts as the same, and one that was replaced does not.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Mark {
    pub(super) length: u64,
    checksum: u64,
}

impl Mark {
    /// Covers the first and the last kibibyte of the first `length` bytes.
    pub(super) fn of(file: &File, length: u64) -> std::io::Result<Self> {
        let size = length.min(1024) as usize;
        let mut ends = [0; 2048];
        file.read_exact_at(&mut ends[..size], 0)?;
        file.read_exact_at(&mut ends[1024..][..size], length - size as u64)?;
        Ok(Self { length, checksum: if length == 0 { 0 } else { xxh3_64(&ends) } })
    }

    pub(super) fn matches(self, file: &File, path: &Path) -> Result<bool> {
        match Self::of(file, self.length) {
            Err(cause) if cause.kind() == std::io::ErrorKind::UnexpectedEof => Ok(false),
            found => Ok(found.map_err(failed("read", path))? == self),
        }
    }
}

impl FileSource {
    pub(super) fn new(path: PathBuf, splitter: Splitter) -> Self {
        Self { path, file: None, splitter, length: 0, at_end: false, mark: Mark::default() }
    }

    async fn read_more(&mut self) -> Result {
        let Some(file) = self.file.clone() else { return Ok(()) };
        let ((mut buffer, more), offset) = (self.splitter.buffer(), self.splitter.progress.offset);
        let read = move || {
            let count = Read::take(&*file, more as u64).read_to_end(&mut buffer)?;
            Ok((Mark::of(&file, offset + buffer.len() as u64)?, buffer, count < more))
        };
        let (mark, buffer, at_end) = unblock(read).await.map_err(failed("read", &self.path))?;
        self.splitter.refill(buffer);
        (self.mark, self.at_end) = (mark, at_end);
        Ok(())
    }
}

impl Source for FileSource {
    type Record = Chunk;
    type Position = Position;

    async fn open(&mut self, resume: Option<Position>) -> Result {
        let (path, Position { progress, mark }) = (self.path.clone(), resume.unwrap_or_default());
        let (file, length) = unblock(move || {
            let mut file = File::open(&path).map_err(failed("open", &path))?;
            let found = file.metadata().map_err(failed("open", &path))?;
            if found.is_dir() {
                return Err(Error::permanent(format!("{path} is a folder; give a file in it", path = path.display())));
            }
            if !mark.matches(&file, &path)? {
                return Err(Error::permanent(format!(
                    "{path} is not the file that was being read: its first {length} bytes have changed; put that \
                     file back, or start over with a new state folder",
                    path = path.display(),
                    length = mark.length
                )));
            }
            file.seek(SeekFrom::Start(progress.offset)).map_err(failed("read", &path))?;
            Ok((file, found.len()))
        })
        .await?;
        (self.file, self.length, self.at_end, self.mark) = (Some(Arc::new(file)), length, false, mark);
        (self.splitter.pending, self.splitter.progress) = (Default::default(), progress);
        Ok(())
    }

    async fn read(&mut self, out: &mut Outbox<Chunk>) -> Result<SourceStatus> {
        let limit = out.rate_limit();
        if !self.splitter.give(out, limit, self.at_end) && !self.at_end {
            self.read_more().await?;
            self.splitter.give(out, limit, self.at_end);
        }
        out.progress(self.splitter.progress.offset, self.length.max(self.mark.length));
        Ok(if self.at_end && self.splitter.pending.is_empty() { SourceStatus::End } else { SourceStatus::More })
    }

    fn position(&self) -> Position {
        Position { progress: self.splitter.progress, mark: self.mark }
    }

    fn is_live(&self) -> bool {
        false
    }

    fn partitions(&self) -> Vec<String> {
        vec![self.path.display().to_string()]
    }

    fn files(&self) -> Vec<PathBuf> {
        vec![self.path.clone()]
    }
}
