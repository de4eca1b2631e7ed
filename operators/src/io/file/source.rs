//! Reads a file, or all files below a folder, and can go back to any position in them.
//!
//! Each file is a partition. Without event time they are read in order of name. With it, the source first takes one
//! record of each to learn where it stands, and then always reads the one that is furthest behind. So files that
//! follow each other in time are read one after another, and files that overlap are read side by side.
//!
//! A followed file has no end, so in a folder it would hold back the watermark for ever. There it counts as finished
//! once it has been quiet for a while and another has something newer.

use std::{
    collections::{BTreeMap, VecDeque},
    path::PathBuf,
    sync::Arc,
    time::{Duration, SystemTime},
};

use tejo_core::{Error, Outbox, Result, Source, SourceStatus, engine::Confinement, unblock};
use tokio::time::Instant;

use super::{
    cursor::{Cursor, Mode, Place},
    listing::{self, Log, path_of},
};
use crate::io::{
    Endpoint,
    format::{
        layout::Builtin,
        splitter::{Chunk, Splitter},
    },
};

/// Each open file holds a descriptor and a buffer.
const MAX_OPEN: usize = 32;

/// How often followed files are looked at, unless there are so many that this would take a tenth of the time.
const POLL: Duration = Duration::from_millis(20);

pub(in crate::io) struct FileSource {
    root: PathBuf,
    confinement: Option<Arc<Confinement>>,
    mode: Mode,
    settle: Duration,
    /// Each file gets one like it.
    splitter: Splitter,
    /// By their names in the listing.
    files: BTreeMap<String, Cursor>,
    /// Those that are open, the least recently read first.
    open: VecDeque<String>,
    /// A followed folder, as it was last seen.
    logs: BTreeMap<String, Log>,
    next_look: Instant,
}

impl FileSource {
    pub(in crate::io) fn new(root: PathBuf, splitter: Splitter, endpoint: &Endpoint) -> Self {
        let options = &endpoint.options;
        Self {
            root,
            confinement: endpoint.confinement.clone(),
            mode: if options.is_on("follow") { Mode::Follow } else { Mode::Once },
            settle: options.span("settle").unwrap_or(Duration::from_secs(10)),
            splitter,
            files: BTreeMap::new(),
            open: VecDeque::new(),
            logs: BTreeMap::new(),
            next_look: Instant::now(),
        }
    }

    fn add(&mut self, name: String, length: u64, place: Place) {
        let path = path_of(&self.root, &name);
        let splitter = self.splitter.another(Builtin::of_file(&path));
        self.files.insert(name, Cursor::new(path, length, place, self.mode, self.confinement.clone(), splitter));
    }

    async fn open_once(&mut self, mut places: BTreeMap<String, Place>) -> Result {
        let root = self.root.clone();
        let found = unblock(move || {
            let found = listing::files(&root)?.into_iter().map(|(name, about)| {
                let place = places.remove(&name).unwrap_or_default();
                place.check(&path_of(&root, &name)).map(|_| (name, about.len(), place))
            });
            let (found, root) = (found.collect::<Result<Vec<_>>>()?, root.display());
            match places.iter().find(|(_, place)| !place.finished) {
                Some((name, _)) => Err(Error::permanent(format!(
                    "{root}{name} was being read and is gone; put it back, or start over with a new state folder"
                ))),
                None if found.is_empty() && places.is_empty() => Err(Error::permanent(format!(
                    "the folder {root} has no files to read; check the path, or wait for some with `--follow`"
                ))),
                None => Ok(found),
            }
        });
        found.await?.into_iter().for_each(|(name, length, place)| self.add(name, length, place));
        Ok(())
    }

    /// Wakes the followed files that have changed, and takes in new ones. Gives the partitions that have moved away.
    async fn look(&mut self) -> Result<Vec<String>> {
        if self.mode == Mode::Follow {
            self.files.values_mut().for_each(|cursor| cursor.waiting = false);
            self.next_look = Instant::now() + POLL;
            return Ok(Vec::new());
        }
        let (root, known, began) = (self.root.clone(), self.position(), Instant::now());
        let (logs, renames) = unblock(move || {
            let logs = listing::logs(&root)?;
            let has_left =
                |(name, place): &(&String, &Place)| logs.get(*name).is_none_or(|log| log.live != Some(place.inode));
            let renames =
                known.iter().filter(has_left).filter(|(_, place)| place.mark.length > 0).filter_map(|(old, place)| {
                    let (new, _) =
                        logs.iter().find(|(new, log)| log.live == Some(place.inode) && !known.contains_key(*new))?;
                    place.check(&path_of(&root, new)).ok().map(|_| (old.clone(), new.clone()))
                });
            let renames: Vec<_> = renames.collect();
            Ok::<_, Error>((logs, renames))
        })
        .await?;
        let mut moved = Vec::new();
        for (old, new) in renames {
            if let Some(cursor) = self.files.remove(&old) {
                moved.push(cursor.name());
                self.add(new, 0, cursor.place());
            }
        }
        self.files.retain(|name, cursor| logs.contains_key(name) || !(cursor.finished && cursor.waiting));
        for (name, log) in &logs {
            match self.files.get_mut(name) {
                Some(_) if self.logs.get(name).is_some_and(|before| before.version == log.version) => {}
                Some(cursor) => (cursor.waiting, cursor.winding_up) = (false, false),
                None => self.add(name.clone(), 0, Place::at_start_of(log.oldest.map_or(0, |(_, inode)| inode))),
            }
        }
        (self.logs, self.next_look) = (logs, Instant::now() + POLL.max(10 * began.elapsed()));
        Ok(moved)
    }

    /// Has those files of a followed folder finish that are gone, or are quiet while another has more.
    fn wind_up(&mut self) {
        let newest = self.logs.values().map(|log| log.modified).max();
        let backlog = self.files.values().any(|cursor| !cursor.waiting && !cursor.finished);
        let settled = SystemTime::now().checked_sub(self.settle);
        for (name, cursor) in self.files.iter_mut().filter(|(_, cursor)| cursor.waiting && !cursor.finished) {
            let modified = self.logs.get(name).map(|log| log.modified);
            if modified.is_none() || (modified <= settled && (backlog || modified < newest)) {
                (cursor.waiting, cursor.winding_up) = (false, true);
            }
        }
    }

    /// The file to read next, and whether one record of it is enough.
    fn choose(&self, out: &Outbox<Chunk>) -> Option<(&String, bool)> {
        let mut ready = self.files.iter().filter(|(_, cursor)| !cursor.waiting);
        let Some(slowest) = out.slowest().filter(|_| self.files.len() > 1) else {
            return ready.next().map(|(name, _)| (name, false));
        };
        let untouched = ready.clone().find(|(_, cursor)| !cursor.is_begun()).map(|(name, _)| (name, true));
        let behind = ready.clone().find(|(_, cursor)| cursor.path.as_os_str() == slowest);
        let other = || ready.find(|(_, cursor)| self.mode == Mode::Once || !out.is_ahead(&cursor.name()));
        untouched.or_else(|| behind.or_else(other).map(|(name, _)| (name, false)))
    }
}

impl Source for FileSource {
    type Record = Chunk;
    type Position = BTreeMap<String, Place>;

    async fn open(&mut self, resume: Option<Self::Position>) -> Result {
        (self.files, self.open, self.logs) = Default::default();
        let places = resume.unwrap_or_default();
        if self.mode == Mode::Once {
            return self.open_once(places).await;
        }
        let (root, is_new) = (self.root.clone(), places.is_empty());
        let is_folder =
            unblock(move || if is_new { listing::files(&root).map(|_| root.is_dir()) } else { Ok(root.is_dir()) });
        self.mode = if is_folder.await? { Mode::FollowInFolder } else { Mode::Follow };
        places.into_iter().for_each(|(name, place)| self.add(name, 0, place));
        if self.mode == Mode::Follow && is_new {
            self.add(String::new(), 0, Place::default());
        }
        self.next_look = Instant::now();
        Ok(())
    }

    async fn read(&mut self, out: &mut Outbox<Chunk>) -> Result<SourceStatus> {
        if self.mode != Mode::Once && Instant::now() >= self.next_look {
            self.look().await?.iter().for_each(|moved| out.close_partition(moved));
            let untouched = self.files.values().filter(|cursor| !cursor.is_begun() && !cursor.waiting);
            untouched.for_each(|cursor| out.partition(&cursor.name()));
        }
        if self.mode == Mode::FollowInFolder {
            self.wind_up();
        }
        let Some((name, glance)) = self.choose(out).map(|(name, glance)| (name.clone(), glance)) else {
            if self.mode == Mode::Once {
                return Ok(SourceStatus::End);
            }
            tokio::time::sleep_until(self.next_look).await;
            return Ok(SourceStatus::More);
        };
        self.open.retain(|open| *open != name);
        self.open.push_back(name.clone());
        if self.open.len() > MAX_OPEN {
            self.open.pop_front().and_then(|oldest| self.files.get_mut(&oldest)).into_iter().for_each(Cursor::rest);
        }
        if let Some(cursor) = self.files.get_mut(&name) {
            cursor.give(out, if glance { Some(1) } else { out.rate_limit() }).await?;
        }
        if self.mode == Mode::Once {
            out.progress(
                self.files.values().map(Cursor::done).sum(),
                self.files.values().map(|cursor| cursor.length).sum(),
            );
        }
        Ok(SourceStatus::More)
    }

    fn position(&self) -> Self::Position {
        let known = self.files.iter().filter(|(_, cursor)| cursor.is_begun() || self.mode != Mode::Once);
        known.map(|(name, cursor)| (name.clone(), cursor.place())).collect()
    }

    fn is_live(&self) -> bool {
        self.mode != Mode::Once
    }

    fn partitions(&self) -> Vec<String> {
        self.files.values().filter(|cursor| !cursor.finished).map(Cursor::name).collect()
    }

    fn files(&self) -> Vec<PathBuf> {
        vec![self.root.clone()]
    }
}
