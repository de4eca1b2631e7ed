//! Reads a file, or all files below a folder, and can go back to any position in them.
//!
//! Each file is a partition. Without event time they are read in order of name. With it, the source
//! first takes one record of each to learn where it stands, and then always reads the one that is
//! furthest behind. So files that follow each other in time are read one after another, and files
//! that overlap are read side by side.

mod cursor;
mod cursor_set;
mod fetch;
mod listing;
mod pipe;
mod position;
mod resume;
mod rotation;
mod siblings;
mod watcher;

pub(super) use pipe::PipeSource;

use std::{path::PathBuf, sync::Arc, time::Duration};

use tejo_core::{Outbox, Result, Source, SourceStatus, engine::Sandbox, unblock};
use tejo_formats::{Chunk, Splitter};
use tokio::time::Instant;

use self::{
    cursor_set::Cursors,
    fetch::{Access, Mode},
    position::Places,
    resume::StartOfFile,
    siblings::Neighbours,
    watcher::Watch,
};
use super::connector::ReadOptions;

pub(super) struct FileSource {
    follows: bool,
    settle: Duration,
    /// Each file gets one like it.
    splitter: Splitter,
    files: Cursors,
    watch: Watch,
    /// Partitions of an earlier run that the next read closes.
    renamed: Vec<PathBuf>,
}

impl FileSource {
    pub(super) fn new(
        root: PathBuf,
        splitter: Splitter,
        options: &ReadOptions,
        sandbox: Option<Arc<Sandbox>>,
    ) -> Self {
        let follows = options.follow;
        let settle = options.settle.into();
        let mode = if follows { Mode::Follow } else { Mode::Once };
        let access = Access {
            mode,
            confinement: sandbox,
            neighbours: Neighbours::default(),
        };
        let files = Cursors::new(root, Arc::new(access), splitter.at_start());
        Self {
            follows,
            settle,
            splitter,
            files,
            watch: Watch::new(settle),
            renamed: Vec::new(),
        }
    }

    fn mode(&self) -> Mode {
        self.files.access.mode
    }
}

impl Source for FileSource {
    type Record = Chunk;
    type Position = Places;

    async fn open(&mut self, resume: Option<Places>) -> Result {
        let root = self.files.root.clone();
        let follows = self.follows;
        let start = unblock(move || resume::start(&root, follows, resume.as_ref())).await?;
        let confinement = self.files.access.confinement.clone();
        let access = Access {
            mode: start.mode,
            confinement,
            neighbours: Neighbours::default(),
        };
        self.files = Cursors::new(
            self.files.root.clone(),
            Arc::new(access),
            self.splitter.at_start(),
        );
        for StartOfFile {
            name,
            length,
            place,
        } in start.files
        {
            self.files.add(name, length, place);
        }
        self.watch = Watch::new(self.settle);
        self.renamed = start.renamed;
        Ok(())
    }

    async fn read(&mut self, out: &mut Outbox<Chunk>) -> Result<SourceStatus> {
        for path in self.renamed.drain(..) {
            out.close_partition(&path.display().to_string());
        }
        if self.mode() != Mode::Once && Instant::now() >= self.watch.next_look {
            self.watch.look(&mut self.files, out).await?;
        }
        match self.files.choose(out) {
            Some(choice) => {
                self.files.give(&choice, out).await?;
                if self.mode() == Mode::FollowInFolder {
                    self.watch.wind_up(&mut self.files, &[choice.name]);
                }
            }
            None if self.mode() == Mode::Once => return Ok(SourceStatus::End),
            None => tokio::time::sleep_until(self.watch.next_look).await,
        }
        Ok(SourceStatus::More)
    }

    fn position(&self) -> Places {
        self.files.places()
    }

    fn reopens(&self) -> bool {
        true
    }

    fn is_live(&self) -> bool {
        self.mode() != Mode::Once
    }

    fn partitions(&self) -> Vec<String> {
        let unfinished = self
            .files
            .iter()
            .filter(|(_, cursor)| !cursor.finished || self.mode() == Mode::Follow);
        unfinished.map(|(_, cursor)| cursor.name()).collect()
    }

    fn files(&self) -> Vec<PathBuf> {
        vec![self.files.root.clone()]
    }
}
