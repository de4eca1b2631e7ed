//! One input file and how far it has been read.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use tejo_core::{Error, Outbox, Result, engine::disk::failed, unblock};

use super::{
    mark::Mark,
    splitter::{Chunk, Framing, Progress, Splitter},
    unwrap::{Input, unwrap},
};

/// What a checkpoint holds of a file.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Place {
    /// In the unwrapped bytes.
    progress: Progress,
    /// Of the file's own bytes, as far as they were read.
    mark: Mark,
    pub(super) finished: bool,
}

impl Place {
    pub(super) fn is_begun(&self) -> bool {
        self.progress.offset > 0 || self.finished
    }

    /// Opens the file, and fails unless it is the one that this place is in.
    pub(super) fn check(&self, path: &Path) -> Result<File> {
        let file = File::open(path).map_err(failed("open", path))?;
        if self.mark.matches(&file, path)? {
            return Ok(file);
        }
        Err(Error::permanent(format!(
            "{path} is not the file that was being read: its first {length} bytes have changed; put that file back, \
             or start over with a new state folder",
            path = path.display(),
            length = self.mark.length
        )))
    }
}

pub(super) struct Cursor {
    pub(super) path: PathBuf,
    pub(super) length: u64,
    splitter: Splitter,
    mark: Mark,
    finished: bool,
    /// Whether what is pending is all that is left.
    at_end: bool,
    open: Option<Open>,
}

struct Open {
    file: File,
    /// It reads from a clone of `file`, which shares that one's offset.
    unwrapped: Option<Input>,
}

impl Open {
    fn at(path: &Path, place: Place, framing: Framing) -> Result<Self> {
        let mut file = place.check(path)?;
        let mut seek = || {
            let mut unwrapped = match framing {
                Framing::Lines { unfold, .. } => unwrap(Box::new(file.try_clone()?), unfold)?,
                Framing::Blocks { .. } => None,
            };
            match &mut unwrapped {
                Some(input) => io::copy(&mut input.take(place.progress.offset), &mut io::sink())?,
                None => file.seek(SeekFrom::Start(place.progress.offset))?,
            };
            Ok(unwrapped)
        };
        Ok(Self { unwrapped: seek().map_err(failed("read", path))?, file })
    }

    /// Adds `more` bytes unless the file ends first, and marks how far the file is read.
    fn read(&mut self, buffer: &mut Vec<u8>, more: usize) -> io::Result<(bool, Mark)> {
        let count = match &mut self.unwrapped {
            Some(input) => input.take(more as u64).read_to_end(buffer)?,
            None => (&self.file).take(more as u64).read_to_end(buffer)?,
        };
        let length = self.file.stream_position()?;
        Ok((count < more, Mark::of(&self.file, length)?))
    }
}

impl Cursor {
    pub(super) fn new(path: PathBuf, length: u64, place: Place, mut splitter: Splitter) -> Self {
        splitter.progress = place.progress;
        Self { path, length, splitter, mark: place.mark, finished: place.finished, at_end: false, open: None }
    }

    pub(super) fn place(&self) -> Place {
        Place { progress: self.splitter.progress, mark: self.mark, finished: self.finished }
    }

    /// How many of the file's own bytes are done.
    pub(super) fn done(&self) -> u64 {
        if self.finished { self.length } else { self.mark.length.saturating_sub(self.splitter.pending.len() as u64) }
    }

    /// Lets go of the file and of what was read ahead. The next call opens it again.
    pub(super) fn rest(&mut self) {
        (self.open, self.splitter.pending, self.at_end) = (None, Default::default(), false);
    }

    /// Gives some records, at most `limit`, reading if none is at hand. Returns whether the file has ended.
    pub(super) async fn give(&mut self, out: &mut Outbox<Chunk>, limit: Option<usize>) -> Result<bool> {
        if !self.splitter.give(out, limit, self.at_end) && !self.at_end {
            // If this future is dropped the file goes with it, and what is pending must then be read again too.
            let ((mut buffer, more), open) = (self.splitter.buffer(), self.open.take());
            let (path, place, framing) = (self.path.clone(), self.place(), self.splitter.framing);
            self.rest();
            let (open, buffer, (at_end, mark)) = unblock(move || {
                let mut open = open.map_or_else(|| Open::at(&path, place, framing), Ok)?;
                let read = open.read(&mut buffer, more).map_err(failed("read", &path))?;
                Ok::<_, Error>((open, buffer, read))
            })
            .await?;
            self.splitter.refill(buffer);
            (self.open, self.at_end, self.mark) = (Some(open), at_end, mark);
            self.splitter.give(out, limit, at_end);
        }
        self.finished = self.at_end && self.splitter.pending.is_empty();
        if self.finished {
            self.rest();
        }
        Ok(self.finished)
    }
}
