//! Polls a followed input for files that have changed, appeared, moved or gone quiet.
//!
//! A followed file has no end, so in a folder it would hold back the watermark for ever. There it
//! counts as finished once it has been quiet for a while and another file has something newer.

use std::{
    collections::{BTreeMap, HashMap},
    path::Path,
    time::{Duration, SystemTime},
};

use tejo_core::{Error, Outbox, Result, unblock};
use tejo_formats::Chunk;
use tokio::time::Instant;

use super::{
    context::ReadMode,
    cursor::Cursor,
    cursor_set::CursorSet,
    listing::{self, Log, path_of},
    position::{FilePosition, FilePositions},
};

/// The shortest pause between two polls.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// The pause is at least this many times as long as the poll before it, so that polling a folder
/// with very many files takes no more than about a tenth of the time.
const PAUSE_PER_POLL_TIME: u32 = 10;

pub(super) struct Watcher {
    /// How long a file must be quiet before it may finish.
    settle: Duration,
    /// The logs of a followed folder at the last poll.
    logs: BTreeMap<String, Log>,
    /// When any of those logs was last written.
    last_modified: Option<SystemTime>,
    pub(super) next_poll: Instant,
}

impl Watcher {
    pub(super) fn new(settle: Duration) -> Self {
        Self {
            settle,
            logs: BTreeMap::new(),
            last_modified: None,
            next_poll: Instant::now(),
        }
    }

    /// Wakes the cursors of the files that may have changed, and adds cursors for new files.
    pub(super) async fn poll(
        &mut self,
        cursors: &mut CursorSet,
        out: &mut Outbox<Chunk>,
    ) -> Result {
        let started = Instant::now();
        let pause = if cursors.context.mode == ReadMode::FollowFolder {
            self.poll_folder(cursors, out).await?;
            POLL_INTERVAL.max(PAUSE_PER_POLL_TIME * started.elapsed())
        } else {
            // A single file has the empty name. Its cursor finds out by reading.
            cursors.update("", |cursor| cursor.waiting = false);
            POLL_INTERVAL
        };
        self.next_poll = Instant::now() + pause;
        Ok(())
    }

    async fn poll_folder(&mut self, cursors: &mut CursorSet, out: &mut Outbox<Chunk>) -> Result {
        let root = cursors.root.clone();
        let positions = cursors.positions();
        let (logs, renames) = unblock(move || {
            let logs = listing::logs(&root)?;
            let renames = find_renames(&root, &positions, &logs);
            Ok::<_, Error>((logs, renames))
        })
        .await?;
        cursors.context.siblings.clear();

        apply_renames(renames, cursors, out);
        drop_removed(&logs, cursors);
        self.add_new_and_wake_changed(&logs, cursors);
        self.last_modified = logs.values().map(|log| log.modified).max();
        self.logs = logs;

        // A new file holds back the watermark from now on, and not only from its first record.
        for cursor in cursors.unstarted() {
            out.partition(&cursor.partition());
        }

        let caught_up = cursors.names_where(Cursor::is_caught_up);
        self.finish_settled(cursors, &caught_up);
        Ok(())
    }

    fn add_new_and_wake_changed(&self, logs: &BTreeMap<String, Log>, cursors: &mut CursorSet) {
        for (name, log) in logs {
            if cursors.get(name).is_none() {
                let first_inode = log.oldest_copy.map_or(0, |copy| copy.inode);
                cursors.add(name.clone(), 0, FilePosition::at_start_of(first_inode));
                continue;
            }

            let previous_version = self.logs.get(name).map(|previous| previous.version);
            if previous_version != Some(log.version) {
                cursors.update(name, |cursor| {
                    cursor.waiting = false;
                    cursor.finishing = false;
                });
            }
        }
    }

    /// Lets those of the named files finish that are read to their ends, and that are either gone,
    /// or quiet while another file has more.
    pub(super) fn finish_settled(&self, cursors: &mut CursorSet, names: &[String]) {
        let quiet_since = SystemTime::now().checked_sub(self.settle);
        // Looking for a backlog may go through many files, so it is done at most once.
        let mut has_backlog = None;

        for name in names {
            if !cursors.get(name).is_some_and(Cursor::is_caught_up) {
                continue;
            }
            let modified = self.logs.get(name).map(|log| log.modified);
            let is_gone = modified.is_none();
            let is_quiet = modified <= quiet_since;
            let mut another_has_more = || {
                modified < self.last_modified
                    || *has_backlog.get_or_insert_with(|| cursors.has_backlog())
            };

            if is_gone || (is_quiet && another_has_more()) {
                cursors.update(name, |cursor| {
                    cursor.waiting = false;
                    cursor.finishing = true;
                });
            }
        }
    }
}

struct Rename {
    old_name: String,
    new_name: String,
}

/// Finds the files that have a position and are now live under a name that has none. It blocks.
fn find_renames(
    root: &Path,
    positions: &FilePositions,
    logs: &BTreeMap<String, Log>,
) -> Vec<Rename> {
    let mut new_names_by_inode = HashMap::new();
    for (name, log) in logs {
        if !positions.contains_key(name)
            && let Some(inode) = log.live_inode
        {
            new_names_by_inode.insert(inode, name);
        }
    }

    let mut renames = Vec::new();
    for (old_name, position) in positions {
        let live_inode = logs.get(old_name).and_then(|log| log.live_inode);
        if position.fingerprint.length == 0 || live_inode == Some(position.inode) {
            continue;
        }
        // Inodes are reused, so the fingerprint must match too.
        if let Some(&new_name) = new_names_by_inode.get(&position.inode)
            && position.open_verified(&path_of(root, new_name)).is_ok()
        {
            new_names_by_inode.remove(&position.inode);
            renames.push(Rename {
                old_name: old_name.clone(),
                new_name: new_name.clone(),
            });
        }
    }
    renames
}

/// A renamed file goes on from its position, as another partition.
fn apply_renames(renames: Vec<Rename>, cursors: &mut CursorSet, out: &mut Outbox<Chunk>) {
    for Rename { old_name, new_name } in renames {
        if let Some(cursor) = cursors.remove(&old_name) {
            out.close_partition(&cursor.partition());
            cursors.add(new_name, 0, cursor.position());
        }
    }
}

/// Forgets the finished files that no longer exist.
fn drop_removed(logs: &BTreeMap<String, Log>, cursors: &mut CursorSet) {
    let removed: Vec<_> = cursors
        .iter()
        .filter(|(name, cursor)| cursor.finished && cursor.waiting && !logs.contains_key(*name))
        .map(|(name, _)| name.clone())
        .collect();
    for name in removed {
        cursors.remove(&name);
    }
}
