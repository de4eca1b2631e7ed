//! Reads a file, or all files below a folder, and can go back to any position in them.
//!
//! Each file is a partition. Without event time they are read in order of name. With it, the source first takes one
//! record of each to learn where it stands, and then always reads the one that is furthest behind. So files that
//! follow each other in time are read one after another, and files that overlap are read side by side.

use std::{
    collections::{BTreeMap, VecDeque},
    path::{Path, PathBuf},
};

use tejo_core::{
    Error, Outbox, Result, Source, SourceStatus,
    engine::disk::{self, failed},
    unblock,
};

use super::{
    cursor::{Cursor, Place},
    splitter::{Chunk, Splitter},
};

const MAX_FILES: usize = 10_000;
const MAX_DEPTH: usize = 16;

/// Each open file holds a descriptor and a buffer.
const MAX_OPEN: usize = 32;

pub(super) struct FileSource {
    root: PathBuf,
    /// Each file gets one like it.
    splitter: Splitter,
    /// With each one's path below `root`, which is empty if that is the file. In order of that path.
    files: Vec<(String, Cursor)>,
    /// Those that are open, the least recently read first.
    open: VecDeque<usize>,
}

/// Lists the files at or below `path`, leaving out hidden ones and markers such as `_SUCCESS`.
fn walk(path: &Path, name: String, depth: usize, found: &mut Vec<(String, PathBuf, u64)>) -> Result {
    let about = path.metadata().map_err(failed("open", path))?;
    if depth > MAX_DEPTH || found.len() == MAX_FILES {
        return Err(Error::permanent(format!(
            "{path} is past the limit of {MAX_FILES} files, {MAX_DEPTH} folders deep; give a smaller folder",
            path = path.display()
        )));
    }
    if about.is_file() {
        found.push((name, path.to_owned(), about.len()));
    } else if about.is_dir() {
        for (child, path) in disk::list(path)?.into_iter().filter(|(child, _)| !child.starts_with(['.', '_'])) {
            walk(&path, format!("{name}/{child}"), depth + 1, found)?;
        }
    } else {
        let path = path.display();
        return Err(Error::permanent(format!(
            "{path} is a pipe or device inside a folder; move it out, or read it alone"
        )));
    }
    Ok(())
}

impl FileSource {
    pub(super) fn new(root: PathBuf, splitter: Splitter) -> Self {
        Self { root, splitter, files: Vec::new(), open: VecDeque::new() }
    }

    /// The file to read next, and whether one record of it is enough.
    fn choose(&self, slowest: Option<&str>) -> Option<(usize, bool)> {
        let mut unfinished = (0..self.files.len()).filter(|&index| !self.files[index].1.place().finished);
        let first = unfinished.clone().next()?;
        let Some(slowest) = slowest.filter(|_| self.files.len() > 1) else { return Some((first, false)) };
        let untouched = unfinished.clone().find(|&index| !self.files[index].1.place().is_begun());
        let behind = unfinished.find(|&index| self.files[index].1.path.as_os_str() == slowest);
        Some(untouched.map_or((behind.unwrap_or(first), false), |index| (index, true)))
    }
}

impl Source for FileSource {
    type Record = Chunk;
    type Position = BTreeMap<String, Place>;

    async fn open(&mut self, resume: Option<Self::Position>) -> Result {
        let (root, splitter, mut places) = (self.root.clone(), self.splitter.another(), resume.unwrap_or_default());
        self.open.clear();
        self.files = unblock(move || {
            let mut found = Vec::new();
            walk(&root, String::new(), 0, &mut found)?;
            let cursors = found.into_iter().map(|(name, path, length)| {
                let place = places.remove(&name).unwrap_or_default();
                place.check(&path)?;
                Ok((name, Cursor::new(path, length, place, splitter.another())))
            });
            let files: Vec<_> = cursors.collect::<Result<_>>()?;
            let root = root.display();
            match places.iter().find(|(_, place)| !place.finished) {
                Some((name, _)) => Err(Error::permanent(format!(
                    "{root}{name} was being read and is gone; put it back, or start over with a new state folder"
                ))),
                None if files.is_empty() && places.is_empty() => {
                    Err(Error::permanent(format!("the folder {root} has no files to read; check the path")))
                }
                None => Ok(files),
            }
        })
        .await?;
        Ok(())
    }

    async fn read(&mut self, out: &mut Outbox<Chunk>) -> Result<SourceStatus> {
        let Some((index, glance)) = self.choose(out.slowest()) else { return Ok(SourceStatus::End) };
        self.open.retain(|&open| open != index);
        self.open.push_back(index);
        if self.open.len() > MAX_OPEN {
            self.open.pop_front().into_iter().for_each(|oldest| self.files[oldest].1.rest());
        }

        let cursor = &mut self.files[index].1;
        let (name, limit) = (cursor.path.display().to_string(), if glance { Some(1) } else { out.rate_limit() });
        out.partition(&name);
        if cursor.give(out, limit).await? {
            out.close_partition(&name);
        }
        let cursors = || self.files.iter().map(|(_, cursor)| cursor);
        out.progress(cursors().map(Cursor::done).sum(), cursors().map(|cursor| cursor.length).sum());
        Ok(SourceStatus::More)
    }

    fn position(&self) -> Self::Position {
        let places = self.files.iter().map(|(name, cursor)| (name, cursor.place()));
        places.filter(|(_, place)| place.is_begun()).map(|(name, place)| (name.clone(), place)).collect()
    }

    fn is_live(&self) -> bool {
        false
    }

    fn partitions(&self) -> Vec<String> {
        let unfinished = self.files.iter().filter(|(_, cursor)| !cursor.place().finished);
        unfinished.map(|(_, cursor)| cursor.path.display().to_string()).collect()
    }

    fn files(&self) -> Vec<PathBuf> {
        vec![self.root.clone()]
    }
}
