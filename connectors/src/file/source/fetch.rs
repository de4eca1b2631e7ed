//! The blocking part of reading an input file.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    path::PathBuf,
    sync::Arc,
};

use tejo_core::{
    Result,
    engine::{FileFingerprint, Sandbox, disk::failed},
};
use tejo_formats::{FramingRules, PIECE_BYTES, Preprocessor, Splitter};

use super::{position::Place, rotation, siblings::Neighbours};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    /// The file ends where it ends.
    Once,
    Follow,
    FollowInFolder,
}

/// What all files of one source share.
pub(super) struct Access {
    pub(super) mode: Mode,
    pub(super) confinement: Option<Arc<Sandbox>>,
    pub(super) neighbours: Neighbours,
}

pub(super) struct Open {
    pub(super) file: File,
    unwrap: Preprocessor,
    /// Unwrapped bytes that were given before it was opened, and are not read again.
    skip: u64,
    /// Whether the next unwrapped byte is the last one that was given before it was opened.
    overlaps: bool,
    /// That byte, once it has been read. It tells whether the position is in the middle of a line.
    pub(super) last_given: Option<u8>,
    pub(super) mark: FileFingerprint,
}

impl Open {
    fn new(file: File, mark: FileFingerprint, offset: u64, rules: &FramingRules) -> Self {
        let skip = offset.saturating_sub(1);
        Self {
            file,
            unwrap: Preprocessor::new(rules),
            skip,
            overlaps: offset > 0,
            last_given: None,
            mark,
        }
    }

    /// Adds about `more` bytes, and returns whether the file ended first. With `is_whole` it will
    /// not grow.
    fn read(&mut self, buffer: &mut Vec<u8>, more: usize, is_whole: bool) -> io::Result<bool> {
        let start = buffer.len();
        let full = start + more + usize::from(self.overlaps);
        let mut piece = [0; PIECE_BYTES];
        let mut at_end = false;
        while buffer.len() < full && !at_end {
            if self.unwrap.is_plain() {
                self.file
                    .seek(SeekFrom::Current(std::mem::take(&mut self.skip) as i64))?;
                (&self.file)
                    .take((full - buffer.len()) as u64)
                    .read_to_end(buffer)?;
                at_end = buffer.len() < full;
            } else {
                let before = buffer.len();
                let count = self.file.read(&mut piece)?;
                at_end = count == 0;
                self.unwrap
                    .push(&piece[..count], at_end && is_whole, buffer)?;
                let known = self.skip.min((buffer.len() - before) as u64);
                buffer.drain(before..before + known as usize);
                self.skip -= known;
            }
        }
        if self.overlaps && buffer.len() > start {
            self.last_given = Some(buffer.remove(start));
            self.overlaps = false;
        }
        let length = self.file.stream_position()?;
        self.mark = FileFingerprint::of(&self.file, length)?;
        Ok(at_end)
    }
}

/// One read, with all that it needs on another thread.
pub(super) struct Fetch {
    pub(super) path: PathBuf,
    pub(super) access: Arc<Access>,
    pub(super) rules: Arc<FramingRules>,
    pub(super) place: Place,
    pub(super) open: Option<Open>,
    pub(super) buffer: Vec<u8>,
    pub(super) more: usize,
    /// Whether a followed file is to be taken as whole at its end.
    pub(super) is_whole: bool,
    /// For a file whose layout was forgotten when it finished: a splitter that tells the layout
    /// again from the file's start.
    pub(super) probe: Option<Splitter>,
}

pub(super) enum Fetched {
    More,
    /// All that has been written so far.
    CaughtUp,
    /// With the inode of the file that takes its place.
    End(Option<u64>),
    /// The file was cut back or replaced, and there is no copy of it.
    Replaced,
}

impl Fetch {
    pub(super) fn run(&mut self) -> Result<Fetched> {
        // A folder may hold a link, and a followed file may be replaced by one.
        if let (None, Some(confinement)) = (&self.open, &self.access.confinement) {
            confinement.check(&self.path)?;
        }
        if self.access.mode == Mode::Once {
            self.once()
        } else {
            self.follow()
        }
    }

    fn open_at_place(&mut self, mut file: File, mark: FileFingerprint) -> Result<Open> {
        if let Some(probe) = &mut self.probe {
            let mut start = Open::new(file, FileFingerprint::default(), 0, &self.rules);
            let mut at_end = false;
            while probe.progress.layout.is_none() && !at_end {
                let (mut buffer, more) = probe.buffer();
                // The read that follows meets the same failure, and knows whether the file must be
                // whole.
                at_end = start.read(&mut buffer, more, true).unwrap_or(true);
                probe.refill(buffer);
                probe
                    .cut(Some(1), at_end)
                    .map_err(|cause| cause.at(self.path.display()))?;
            }
            file = start.file;
            file.rewind().map_err(failed("read", &self.path))?;
        }
        self.buffer.clear();
        Ok(Open::new(
            file,
            mark,
            self.place.progress.offset,
            &self.rules,
        ))
    }

    fn once(&mut self) -> Result<Fetched> {
        let open = match self.open.take() {
            Some(open) => open,
            None => self.open_at_place(self.place.check(&self.path)?, self.place.mark)?,
        };
        let open = self.open.insert(open);
        let at_end = open
            .read(&mut self.buffer, self.more, true)
            .map_err(failed("read", &self.path))?;
        Ok(if at_end {
            Fetched::End(None)
        } else {
            Fetched::More
        })
    }

    fn follow(&mut self) -> Result<Fetched> {
        let open = match self.open.take() {
            Some(open) => open,
            None => match rotation::find(
                &self.path,
                self.place.inode,
                self.place.mark,
                &self.access.neighbours,
            )? {
                Some((file, is_packed)) => self.open_at_place(
                    file,
                    if is_packed {
                        FileFingerprint::default()
                    } else {
                        self.place.mark
                    },
                )?,
                None if self.path.exists() => return Ok(Fetched::Replaced),
                None if self.is_whole => return Ok(Fetched::End(None)),
                None => return Ok(Fetched::CaughtUp),
            },
        };
        let open = self.open.insert(open);
        let path = &self.path;
        let before = open.mark;
        let length = open.file.metadata().map_err(failed("read", path))?.len();
        let is_unchanged = self.place.finished && length == before.length;
        let mut read = if is_unchanged {
            Ok(true)
        } else {
            open.read(&mut self.buffer, self.more, self.is_whole)
        };
        let in_folder = self.access.mode == Mode::FollowInFolder;
        let next = match read {
            Ok(true) => rotation::successor(path, &open.file, in_folder, &self.access.neighbours)?,
            _ => None,
        };
        // Its writer may have added to it until the moment that it turned to the next.
        if next.is_some() && !is_unchanged {
            read = open.read(&mut self.buffer, self.more, true);
        }
        // If the file was cut back meanwhile, what was read does not follow on from what came
        // before.
        let is_shorter = open.file.metadata().is_ok_and(|about| about.len() < length);
        if !before.matches(&open.file, path)? || (read.is_err() && is_shorter) {
            self.open = None;
            return Ok(Fetched::More);
        }
        Ok(match read.map_err(failed("read", path))? {
            true if next.is_some() || self.is_whole => Fetched::End(next),
            true => Fetched::CaughtUp,
            false => Fetched::More,
        })
    }
}
