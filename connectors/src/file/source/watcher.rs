//! Looks at what is followed: which files have changed, appeared, moved or gone quiet.
//!
//! A followed file has no end, so in a folder it would hold back the watermark for ever. There it
//! counts as finished once it has been quiet for a while and another has something newer.

use std::{
    collections::{BTreeMap, HashMap},
    path::Path,
    time::{Duration, SystemTime},
};

use tejo_core::{Outbox, Result, unblock};
use tejo_formats::Chunk;
use tokio::time::Instant;

use super::{
    cursor_set::Cursors,
    fetch::Mode,
    listing::{self, Log, path_of},
    position::{Place, Places},
};

/// How often followed files are looked at, unless there are so many that this would take a tenth of
/// the time.
const POLL: Duration = Duration::from_millis(20);

pub(super) struct Watch {
    settle: Duration,
    /// A followed folder, as it was last seen.
    logs: BTreeMap<String, Log>,
    /// When the latest of them was written.
    newest: Option<SystemTime>,
    pub(super) next_look: Instant,
}

struct Rename {
    old: String,
    new: String,
}

/// The known files that are now live under a name that is not known.
fn renames(root: &Path, known: &Places, logs: &BTreeMap<String, Log>) -> Vec<Rename> {
    let unknown = logs.iter().filter(|(name, _)| !known.contains_key(*name));
    let mut unknown: HashMap<u64, &String> = unknown
        .filter_map(|(name, log)| Some((log.live?, name)))
        .collect();
    let has_left = |name: &String, place: &Place| {
        logs.get(name)
            .is_none_or(|log| log.live != Some(place.inode))
    };
    let left = known
        .iter()
        .filter(|(name, place)| place.mark.length > 0 && has_left(name, place));
    let found = left.filter_map(|(old, place)| {
        let new = *unknown.get(&place.inode)?;
        place.check(&path_of(root, new)).ok()?;
        unknown.remove(&place.inode);
        Some(Rename {
            old: old.clone(),
            new: new.clone(),
        })
    });
    found.collect()
}

impl Watch {
    pub(super) fn new(settle: Duration) -> Self {
        Self {
            settle,
            logs: BTreeMap::new(),
            newest: None,
            next_look: Instant::now(),
        }
    }

    /// Wakes the files that have changed, and takes in new ones.
    pub(super) async fn look(&mut self, files: &mut Cursors, out: &mut Outbox<Chunk>) -> Result {
        let began = Instant::now();
        if files.access.mode == Mode::FollowInFolder {
            self.look_at_folder(files, out).await?;
            self.next_look = Instant::now() + POLL.max(10 * began.elapsed());
        } else {
            files.change("", |cursor| cursor.waiting = false);
            self.next_look = Instant::now() + POLL;
        }
        Ok(())
    }

    async fn look_at_folder(&mut self, files: &mut Cursors, out: &mut Outbox<Chunk>) -> Result {
        let root = files.root.clone();
        let known = files.places();
        let listed =
            unblock(move || listing::logs(&root).map(|logs| (renames(&root, &known, &logs), logs)));
        let (renames, logs) = listed.await?;
        files.access.neighbours.forget();
        for Rename { old, new } in renames {
            if let Some(cursor) = files.remove(&old) {
                out.close_partition(&cursor.name());
                files.add(new, 0, cursor.place());
            }
        }
        let gone = files.iter().filter(|(name, cursor)| {
            cursor.finished && cursor.waiting && !logs.contains_key(*name)
        });
        for name in gone.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            files.remove(&name);
        }
        for (name, log) in &logs {
            if files.get(name).is_none() {
                files.add(
                    name.clone(),
                    0,
                    Place::at_start_of(log.oldest.map_or(0, |(_, inode)| inode)),
                );
            } else if self
                .logs
                .get(name)
                .is_none_or(|before| before.version != log.version)
            {
                files.change(name, |cursor| {
                    cursor.waiting = false;
                    cursor.winding_up = false;
                });
            }
        }
        self.newest = logs.values().map(|log| log.modified).max();
        self.logs = logs;
        for cursor in files.untouched() {
            out.partition(&cursor.name());
        }
        let caught_up = files
            .iter()
            .filter(|(_, cursor)| cursor.waiting && !cursor.finished);
        let caught_up: Vec<_> = caught_up.map(|(name, _)| name.clone()).collect();
        self.wind_up(files, &caught_up);
        Ok(())
    }

    /// Has those of these files finish that have been read to their ends, and are gone, or are
    /// quiet while another has more.
    pub(super) fn wind_up(&self, files: &mut Cursors, names: &[String]) {
        let settled = SystemTime::now().checked_sub(self.settle);
        let mut has_backlog = None;
        for name in names {
            if !files
                .get(name)
                .is_some_and(|cursor| cursor.waiting && !cursor.finished)
            {
                continue;
            }
            let modified = self.logs.get(name).map(|log| log.modified);
            let mut another_has_more = || {
                modified < self.newest || *has_backlog.get_or_insert_with(|| files.has_backlog())
            };
            if modified.is_none() || (modified <= settled && another_has_more()) {
                files.change(name, |cursor| {
                    cursor.waiting = false;
                    cursor.winding_up = true;
                });
            }
        }
    }
}
