//! One blocking read of an input file, which opens or finds the file if need be.

use std::{fs::File, io::Seek, os::unix::fs::MetadataExt, path::PathBuf, sync::Arc};

use tejo_core::{
    Result,
    engine::{FileFingerprint, disk::failed},
};
use tejo_formats::{FramingRules, Splitter};

use super::{
    context::{ReadContext, ReadMode},
    open_file::OpenFile,
    position::FilePosition,
    rotation::{self, LocatedFile},
};

/// One read, with all that it needs on another thread. The cursor takes the fields back afterwards.
pub(super) struct Fetch {
    pub(super) path: PathBuf,
    pub(super) context: Arc<ReadContext>,
    pub(super) rules: Arc<FramingRules>,
    /// Where to go on if the file must be opened. The read brings its inode up to date.
    pub(super) position: FilePosition,
    /// The open file. If there is none after the read, `buffer` must not be used.
    pub(super) file: Option<OpenFile>,
    /// The bytes that were pending, to which the new ones are appended.
    pub(super) buffer: Vec<u8>,
    /// About how many bytes to read.
    pub(super) wanted: usize,
    /// Whether a followed file is to be taken as complete at its end.
    pub(super) is_complete: bool,
    /// For a file whose layout was forgotten when it finished: a splitter that detects the layout
    /// again from the file's start.
    pub(super) layout_probe: Option<Splitter>,
}

pub(super) enum FetchOutcome {
    /// The next fetch may find more at once.
    More,
    /// All that has been written to a followed file so far has been read.
    CaughtUp,
    /// The file has been read to its final end.
    End(EndOfFile),
    /// The file was cut back or replaced, and there is no copy of it.
    Replaced,
}

/// What comes after the end of a file.
#[derive(Clone, Copy)]
pub(super) enum EndOfFile {
    /// Nothing: the partition is finished.
    Last,
    /// The log goes on in another file.
    Rotated { next_inode: u64 },
}

impl Fetch {
    pub(super) fn run(&mut self) -> Result<FetchOutcome> {
        // The sandbox is checked at each opening, because a folder may hold a link, and a followed
        // file may be replaced by one.
        if self.file.is_none()
            && let Some(sandbox) = &self.context.sandbox
        {
            sandbox.check(&self.path)?;
        }

        let outcome = match self.context.mode {
            ReadMode::Once => self.read_unfollowed()?,
            ReadMode::FollowFile | ReadMode::FollowFolder => self.read_followed()?,
        };
        self.position.inode = self.followed_inode().unwrap_or(0);
        Ok(outcome)
    }

    /// The inode of the open file, if that is followed.
    fn followed_inode(&self) -> Option<u64> {
        if self.context.mode == ReadMode::Once {
            return None;
        }
        let metadata = self.file.as_ref()?.handle.metadata().ok()?;
        Some(metadata.ino())
    }

    fn read_unfollowed(&mut self) -> Result<FetchOutcome> {
        let file = match self.file.take() {
            Some(file) => file,
            None => {
                let handle = self.position.open_verified(&self.path)?;
                self.open_at_position(handle, self.position.fingerprint)?
            }
        };
        let file = self.file.insert(file);

        let at_end = file
            .read(&mut self.buffer, self.wanted, true)
            .map_err(failed("read", &self.path))?;
        Ok(if at_end {
            FetchOutcome::End(EndOfFile::Last)
        } else {
            FetchOutcome::More
        })
    }

    fn read_followed(&mut self) -> Result<FetchOutcome> {
        if self.file.is_none() {
            self.file = self.reopen_followed()?;
        }
        let Some(file) = &mut self.file else {
            return Ok(self.outcome_without_file());
        };
        let path = &self.path;

        let fingerprint_before = file.fingerprint;
        let length = file.handle.metadata().map_err(failed("read", path))?.len();
        let is_unchanged = self.position.finished && length == fingerprint_before.length;
        let mut reached_end = if is_unchanged {
            Ok(true)
        } else {
            file.read(&mut self.buffer, self.wanted, self.is_complete)
        };

        let successor = if matches!(reached_end, Ok(true)) {
            let in_folder = self.context.mode == ReadMode::FollowFolder;
            rotation::successor(path, &file.handle, in_folder, &self.context.siblings)?
        } else {
            None
        };
        // The writer may have added to this file until the moment that it turned to the successor.
        if successor.is_some() && !is_unchanged {
            reached_end = file.read(&mut self.buffer, self.wanted, true);
        }

        // If the file was cut back meanwhile, what was read does not follow on from what came
        // before. It is dropped, and the next fetch looks for a rotated copy.
        let metadata_after = file.handle.metadata();
        let has_shrunk = metadata_after.is_ok_and(|metadata| metadata.len() < length);
        if !fingerprint_before.matches(&file.handle, path)? || (reached_end.is_err() && has_shrunk)
        {
            self.file = None;
            return Ok(FetchOutcome::More);
        }

        if !reached_end.map_err(failed("read", path))? {
            return Ok(FetchOutcome::More);
        }
        Ok(match successor {
            Some(next_inode) => FetchOutcome::End(EndOfFile::Rotated { next_inode }),
            None if self.is_complete => FetchOutcome::End(EndOfFile::Last),
            None => FetchOutcome::CaughtUp,
        })
    }

    /// Opens the followed file that the position is in, under whatever name it has now.
    fn reopen_followed(&mut self) -> Result<Option<OpenFile>> {
        let located = rotation::locate(
            &self.path,
            self.position.inode,
            self.position.fingerprint,
            &self.context.siblings,
        )?;
        let file = match located {
            None => return Ok(None),
            Some(LocatedFile::Unchanged(handle)) => {
                self.open_at_position(handle, self.position.fingerprint)?
            }
            // The old fingerprint is that of other raw bytes.
            Some(LocatedFile::Compressed(handle)) => {
                self.open_at_position(handle, FileFingerprint::default())?
            }
        };
        Ok(Some(file))
    }

    /// The outcome when the followed file cannot be found under any name.
    fn outcome_without_file(&self) -> FetchOutcome {
        if self.path.exists() {
            FetchOutcome::Replaced
        } else if self.is_complete {
            FetchOutcome::End(EndOfFile::Last)
        } else {
            FetchOutcome::CaughtUp
        }
    }

    fn open_at_position(&mut self, handle: File, fingerprint: FileFingerprint) -> Result<OpenFile> {
        let handle = self.probe_layout(handle)?;

        // The pending bytes come after the position, so they are read again.
        self.buffer.clear();
        let offset = self.position.progress.offset;
        Ok(OpenFile::new(handle, fingerprint, offset, &self.rules))
    }

    /// Feeds the file's start to the layout probe, if there is one. Returns the file, rewound.
    fn probe_layout(&mut self, handle: File) -> Result<File> {
        let Some(probe) = &mut self.layout_probe else {
            return Ok(handle);
        };

        let mut file = OpenFile::new(handle, FileFingerprint::default(), 0, &self.rules);
        let mut at_end = false;
        while probe.progress.layout.is_none() && !at_end {
            let (mut buffer, wanted) = probe.buffer();
            // A failure is left to the read that follows, which meets it too, and which knows
            // whether the file must be complete.
            at_end = file.read(&mut buffer, wanted, true).unwrap_or(true);
            probe.refill(buffer);
            probe
                .cut(Some(1), at_end)
                .map_err(|cause| cause.at(self.path.display()))?;
        }

        file.handle.rewind().map_err(failed("read", &self.path))?;
        Ok(file.handle)
    }
}
