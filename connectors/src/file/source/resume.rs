//! Matches the stored positions with the files that exist now. All of this blocks.
//!
//! The positions may be those of a run that finished. That run may have followed its input where
//! this one does not, or the other way round.
//!
//! # Invariants
//!
//! - Whatever is new is read, and nothing is read twice.
//! - Where the positions do not say which is which, the source fails to open.

use std::{
    collections::BTreeMap,
    io::ErrorKind,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use tejo_core::{Error, Result};

use super::{
    context::ReadMode,
    copies::{live_name, modified},
    listing::{self, ListedFile, path_of},
    position::{FilePosition, FilePositions},
    rotation,
    siblings::SiblingCache,
};

/// Where a source begins.
pub(super) struct StartPlan {
    pub(super) mode: ReadMode,
    pub(super) files: Vec<FileStart>,
    /// The files of the earlier run that now go on under other names. Their partitions are to be
    /// closed.
    pub(super) renamed: Vec<PathBuf>,
}

/// Where the reading of one file begins.
pub(super) struct FileStart {
    pub(super) name: String,
    /// The file's length, or 0 where it does not matter, as in a followed file.
    pub(super) length: u64,
    pub(super) position: FilePosition,
}

type SavedPositions = BTreeMap<String, FilePosition>;

impl StartPlan {
    /// Begins with exactly the saved files, whichever exist.
    fn from_saved(mode: ReadMode, saved: SavedPositions) -> Self {
        let files = saved.into_iter().map(|(name, position)| FileStart {
            name,
            length: 0,
            position,
        });
        Self {
            mode,
            files: files.collect(),
            renamed: Vec::new(),
        }
    }
}

pub(super) fn plan_start(
    root: &Path,
    follows: bool,
    resume: Option<&FilePositions>,
) -> Result<StartPlan> {
    let mut saved = SavedPositions::new();
    if let Some(positions) = resume {
        for (name, position) in positions {
            saved.insert(name.clone(), position.clone());
        }
    }

    let is_missing = root
        .metadata()
        .is_err_and(|cause| cause.kind() == ErrorKind::NotFound);
    if is_missing && !saved.is_empty() && saved.values().all(|position| position.finished) {
        tracing::warn!(
            "{root} is not there; this input was read to its end before, so the pipeline goes on \
             without it",
            root = root.display()
        );
        return Ok(StartPlan::from_saved(ReadMode::Once, saved));
    }

    let was_folder = saved.keys().next().map(|name| !name.is_empty());
    if let Some(was_folder) = was_folder {
        check_same_kind(root, was_folder)?;
    }

    if follows {
        plan_followed(root, was_folder.unwrap_or(root.is_dir()), saved)
    } else {
        plan_unfollowed(root, saved, resume.is_none())
    }
}

/// Fails if a file has taken the place of the folder that was being read, or the other way round.
fn check_same_kind(root: &Path, was_folder: bool) -> Result {
    if !root.exists() || root.is_dir() == was_folder {
        return Ok(());
    }
    let kind = |is_folder| if is_folder { "folder" } else { "file" };
    Err(Error::state_mismatch(format!(
        "{root} is a {now}, and a {before} was being read; give that {before}",
        root = root.display(),
        now = kind(!was_folder),
        before = kind(was_folder)
    )))
}

fn plan_unfollowed(
    root: &Path,
    mut saved: SavedPositions,
    is_first_run: bool,
) -> Result<StartPlan> {
    let listed = listing::files(root)?;
    if listed.is_empty() && is_first_run {
        return Err(Error::permanent(format!(
            "the folder {root} has no files to read; check the path, or wait for some with \
             `--follow`",
            root = root.display()
        )));
    }
    check_no_copy_was_followed(root, &listed, &saved)?;

    let mut files = Vec::with_capacity(listed.len());
    for ListedFile { name, metadata } in listed {
        let mut position = saved.remove(&name).unwrap_or_default();
        position.open_verified(&path_of(root, &name))?;
        // A finished file that has grown is read on.
        position.finished &= metadata.len() == position.fingerprint.length;
        files.push(FileStart {
            name,
            length: metadata.len(),
            position,
        });
    }

    // The positions that are left belong to files that no longer exist.
    if let Some((name, _)) = saved.iter().find(|(_, position)| !position.finished) {
        return Err(Error::state_mismatch(format!(
            "{root}{name} was being read and is gone; put it back",
            root = root.display()
        )));
    }

    // An empty folder may be a volume that is not mounted. The positions are kept, so that its
    // files do not pass for new ones when they are back.
    if files.is_empty() {
        return Ok(StartPlan::from_saved(ReadMode::Once, saved));
    }
    Ok(StartPlan {
        mode: ReadMode::Once,
        files,
        renamed: Vec::new(),
    })
}

/// A followed file has one position for itself and all its rotated copies, which does not say which
/// of them were read. So a run that does not follow cannot go on where there is such a copy.
fn check_no_copy_was_followed(
    root: &Path,
    listed: &[ListedFile],
    saved: &SavedPositions,
) -> Result {
    let was_followed = |name: &str| saved.get(name).is_some_and(|position| position.inode != 0);
    for ListedFile { name, .. } in listed {
        if !saved.contains_key(name) && was_followed(live_name(name)) {
            return Err(Error::state_mismatch(format!(
                "{root} was being followed, and {root}{name} may have been read already; go on \
                 with `--follow`",
                root = root.display()
            )));
        }
    }
    Ok(())
}

fn plan_followed(root: &Path, is_folder: bool, mut saved: SavedPositions) -> Result<StartPlan> {
    // With nothing to go on from, a path that cannot be listed is a mistake.
    if saved.is_empty() {
        listing::files(root)?;
    }
    let renamed = adopt_positions_of_copies(root, &mut saved);
    check_unfollowed_are_unchanged(root, &saved)?;

    let mode = if is_folder {
        ReadMode::FollowFolder
    } else {
        // The one file needs a cursor from the start, as no watcher will add one.
        saved.entry(String::new()).or_default();
        ReadMode::FollowFile
    };
    Ok(StartPlan {
        renamed,
        ..StartPlan::from_saved(mode, saved)
    })
}

/// A followed file may be replaced at any time, but one that the earlier run did not follow is
/// expected to be the same, or to have been rotated.
fn check_unfollowed_are_unchanged(root: &Path, saved: &SavedPositions) -> Result {
    let siblings = SiblingCache::default();
    for (name, position) in saved {
        let was_read_unfollowed = position.inode == 0 && position.fingerprint.length > 0;
        if !was_read_unfollowed {
            continue;
        }
        let path = path_of(root, name);
        if path.exists() && rotation::locate(&path, 0, position.fingerprint, &siblings)?.is_none() {
            return Err(position.mismatch_error(&path));
        }
    }
    Ok(())
}

/// Lets each log that has no position of its own go on from that of its newest copy. Returns the
/// paths of the copies whose positions were taken over.
///
/// A run that did not follow has read `a.log.1` and `a.jsonl.gz` as files of their own. To a run
/// that follows, they are copies of `a.log` and `a.jsonl`.
fn adopt_positions_of_copies(root: &Path, saved: &mut SavedPositions) -> Vec<PathBuf> {
    let mut renamed = Vec::new();
    for (log_name, copy) in newest_copies(root, saved) {
        if let Some(mut position) = saved.remove(&copy.name) {
            position.inode = copy.metadata.ino();
            saved.insert(log_name, position);
            renamed.push(path_of(root, &copy.name));
        }
    }

    // The other copies keep a position only while they have something left to read.
    saved.retain(|name, position| live_name(name) == name || !position.finished);
    renamed
}

/// For each log that has no saved position, its newest copy that has one and still exists.
fn newest_copies(root: &Path, saved: &SavedPositions) -> BTreeMap<String, ListedFile> {
    let mut newest: BTreeMap<String, ListedFile> = BTreeMap::new();
    for name in saved.keys() {
        let log_name = live_name(name);
        if saved.contains_key(log_name) {
            continue;
        }
        let Ok(metadata) = path_of(root, name).metadata() else {
            continue;
        };

        let is_newest = newest
            .get(log_name)
            .is_none_or(|other| modified(&other.metadata) < modified(&metadata));
        if is_newest {
            let name = name.clone();
            newest.insert(log_name.to_owned(), ListedFile { name, metadata });
        }
    }
    newest
}
