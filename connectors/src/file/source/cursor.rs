//! One input file and how far it has been read.

use std::{os::unix::fs::MetadataExt, path::PathBuf, sync::Arc};

use tejo_core::{Outbox, Result, engine::FileFingerprint, unblock};
use tejo_formats::{Chunk, Splitter, push_chunk};

use super::{
    fetch::{Access, Fetch, Fetched, Mode, Open},
    position::Place,
};

pub(super) struct Cursor {
    path: PathBuf,
    pub(super) length: u64,
    access: Arc<Access>,
    splitter: Splitter,
    mark: FileFingerprint,
    inode: u64,
    /// A file that has finished may yet go on.
    pub(super) finished: bool,
    /// Whether there is nothing to read until the file changes.
    pub(super) waiting: bool,
    /// Whether a followed file is to be taken as whole at its next end.
    pub(super) winding_up: bool,
    /// Set once what is pending is all that is left, with the inode of the file that comes next.
    end: Option<Option<u64>>,
    open: Option<Open>,
}

impl Cursor {
    pub(super) fn new(
        path: PathBuf,
        length: u64,
        place: Place,
        access: Arc<Access>,
        mut splitter: Splitter,
    ) -> Self {
        let Place {
            progress,
            mark,
            inode,
            finished,
        } = place;
        splitter.progress = progress;
        let waiting = finished && access.mode == Mode::Once;
        Self {
            path,
            length,
            access,
            splitter,
            mark,
            inode,
            finished,
            waiting,
            winding_up: false,
            end: None,
            open: None,
        }
    }

    pub(super) fn place(&self) -> Place {
        Place {
            progress: self.splitter.progress.clone(),
            mark: self.mark,
            inode: self.inode,
            finished: self.finished,
        }
    }

    pub(super) fn is_begun(&self) -> bool {
        self.splitter.progress.offset > 0 || self.finished
    }

    /// The name of its partition.
    pub(super) fn name(&self) -> String {
        self.path.display().to_string()
    }

    /// How many of the file's own bytes are done.
    pub(super) fn done(&self) -> u64 {
        if self.finished {
            self.length
        } else {
            self.mark
                .length
                .saturating_sub(self.splitter.pending.len() as u64)
        }
    }

    /// Lets go of the file and of what was read ahead. The next call opens it again.
    pub(super) fn rest(&mut self) {
        self.open = None;
        self.end = None;
        self.splitter.pending = Default::default();
    }

    fn start_over(&mut self, inode: u64) {
        self.rest();
        self.splitter = self.splitter.at_start();
        self.mark = FileFingerprint::default();
        self.inode = inode;
    }

    /// Returns whether any records were at hand.
    fn give_pending(&mut self, out: &mut Outbox<Chunk>, limit: Option<usize>) -> Result<bool> {
        let at_end = self.end.is_some();
        let last_line = self.splitter.progress.lines;
        let (line, chunks) = match self.splitter.cut_rest_of_line(at_end) {
            Some(rest) => (last_line.max(1), vec![(rest, 1)]),
            None => (
                last_line + 1,
                self.splitter
                    .cut(limit, at_end)
                    .map_err(|cause| cause.at(self.name()))?,
            ),
        };
        if chunks.is_empty() {
            return Ok(false);
        }
        out.partition(&self.name());
        out.offset(line);
        for (chunk, count) in chunks {
            push_chunk(out, chunk, count);
        }
        self.finished = false;
        Ok(true)
    }

    async fn fetch(&mut self) -> Result<Fetched> {
        let (buffer, more) = self.splitter.buffer();
        let open = self.open.take();
        let needs_probe = open.is_none() && self.splitter.progress.has_forgotten_layout();
        let mut fetch = Fetch {
            path: self.path.clone(),
            access: self.access.clone(),
            rules: self.splitter.rules.clone(),
            place: self.place(),
            open,
            buffer,
            more,
            is_whole: self.winding_up,
            probe: needs_probe.then(|| self.splitter.at_start()),
        };
        // If this future is dropped the file goes with it, and what is pending must then be read
        // again too.
        self.rest();
        let (fetched, fetch, inode) = unblock(move || {
            let fetched = fetch.run();
            let followed = fetch
                .open
                .as_ref()
                .filter(|_| fetch.access.mode != Mode::Once);
            let inode = followed
                .and_then(|open| open.file.metadata().ok())
                .map_or(0, |about| about.ino());
            (fetched, fetch, inode)
        })
        .await;
        let fetched = fetched?;
        if let Some(mut open) = fetch.open {
            if let Some(probe) = fetch.probe {
                self.splitter.progress.layout = probe.progress.layout;
            }
            if let Some(last_given) = open.last_given.take() {
                self.splitter.go_on_after(last_given);
            }
            self.splitter.refill(fetch.buffer);
            self.finished &= self.splitter.pending.is_empty();
            self.mark = open.mark;
            self.inode = inode;
            self.open = Some(open);
        }
        Ok(fetched)
    }

    /// Gives some records, at most `limit`, reading if none is at hand.
    pub(super) async fn give(&mut self, out: &mut Outbox<Chunk>, limit: Option<usize>) -> Result {
        if !self.give_pending(out, limit)? && self.end.is_none() {
            let fetched = self.fetch().await?;
            let is_lost =
                self.open.is_none() && matches!(fetched, Fetched::Replaced | Fetched::End(_));
            if is_lost && !self.finished {
                tracing::warn!(
                    "{path} was cut back, replaced or removed, and there is no rotated copy \
                     beside it; whatever it held after line {line} is lost",
                    path = self.name(),
                    line = self.splitter.progress.lines
                );
            }
            match fetched {
                Fetched::Replaced => self.start_over(0),
                Fetched::End(next) => self.end = Some(next),
                Fetched::More | Fetched::CaughtUp => {}
            }
            let gave = self.open.is_some() && self.give_pending(out, limit)?;
            self.waiting = !gave && matches!(fetched, Fetched::CaughtUp);
        }
        match self.end.filter(|_| self.splitter.pending.is_empty()) {
            Some(Some(next)) => self.start_over(next),
            Some(None) => {
                out.close_partition(&self.name());
                self.finished = true;
                self.waiting = true;
                self.winding_up = false;
                // Checkpoints would otherwise hold the header of every file that was ever read.
                self.splitter
                    .progress
                    .layout
                    .take_if(|_| self.access.mode == Mode::Once || self.mark.length == 0);
            }
            None => {}
        }
        if self.finished && self.waiting {
            self.rest();
        }
        Ok(())
    }
}
