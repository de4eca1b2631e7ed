//! Matches a saved position with the files that are there now. All of this blocks.
//!
//! The position may be that of a run that finished, and that run may have followed its input where
//! this one does not, or the other way round. Whatever is new is read, and nothing is read twice.

use std::{
    collections::BTreeMap,
    fs::Metadata,
    io::ErrorKind,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use tejo_core::{Error, Result};

use super::{
    fetch::Mode,
    listing::{self, path_of},
    position::{Place, Places},
    rotation::{self, live_name, modified},
    siblings::Neighbours,
};

/// Where a source begins.
pub(super) struct Start {
    pub(super) mode: Mode,
    pub(super) files: Vec<StartOfFile>,
    /// Files of the earlier run that now go on under other names, so that their partitions are to
    /// be closed.
    pub(super) renamed: Vec<PathBuf>,
}

pub(super) struct StartOfFile {
    pub(super) name: String,
    /// 0 where it does not matter, as in a followed file.
    pub(super) length: u64,
    pub(super) place: Place,
}

type Saved = BTreeMap<String, Place>;

impl Start {
    fn at(mode: Mode, saved: Saved) -> Self {
        let files = saved.into_iter().map(|(name, place)| StartOfFile {
            name,
            length: 0,
            place,
        });
        Self {
            mode,
            files: files.collect(),
            renamed: Vec::new(),
        }
    }
}

pub(super) fn start(root: &Path, follows: bool, resume: Option<&Places>) -> Result<Start> {
    let saved: Saved = resume
        .into_iter()
        .flatten()
        .map(|(name, place)| (name.clone(), place.clone()))
        .collect();
    let is_missing = root
        .metadata()
        .is_err_and(|cause| cause.kind() == ErrorKind::NotFound);
    let shown = root.display();
    if is_missing && !saved.is_empty() && saved.values().all(|place| place.finished) {
        tracing::warn!(
            "{shown} is not there; this input was read to its end before, so the pipeline goes \
             on without it"
        );
        return Ok(Start::at(Mode::Once, saved));
    }
    let was_folder = saved.keys().next().map(|name| !name.is_empty());
    if root.exists() && was_folder.is_some_and(|was_folder| was_folder != root.is_dir()) {
        let (now, before) = if root.is_dir() {
            ("folder", "file")
        } else {
            ("file", "folder")
        };
        return Err(Error::state_mismatch(format!(
            "{shown} is a {now}, and a {before} was being read; give that {before}"
        )));
    }
    if follows {
        follow(root, was_folder.unwrap_or(root.is_dir()), saved)
    } else {
        once(root, saved, resume.is_none())
    }
}

fn once(root: &Path, mut saved: Saved, is_first_run: bool) -> Result<Start> {
    let found = listing::files(root)?;
    let shown = root.display();
    if found.is_empty() && is_first_run {
        return Err(Error::permanent(format!(
            "the folder {shown} has no files to read; check the path, or wait for some with \
             `--follow`"
        )));
    }
    // A followed file has one place for itself and all its copies, which does not say which of them
    // were read.
    let was_followed = |name: &str| saved.get(name).is_some_and(|place| place.inode != 0);
    if let Some((copy, _)) = found
        .iter()
        .find(|(name, _)| !saved.contains_key(name) && was_followed(live_name(name)))
    {
        return Err(Error::state_mismatch(format!(
            "{shown} was being followed, and {shown}{copy} may have been read already; go on \
             with `--follow`"
        )));
    }
    let mut files = Vec::with_capacity(found.len());
    for (name, about) in found {
        let mut place = saved.remove(&name).unwrap_or_default();
        place.check(&path_of(root, &name))?;
        place.finished &= about.len() == place.mark.length;
        files.push(StartOfFile {
            name,
            length: about.len(),
            place,
        });
    }
    if let Some((name, _)) = saved.iter().find(|(_, place)| !place.finished) {
        return Err(Error::state_mismatch(format!(
            "{shown}{name} was being read and is gone; put it back"
        )));
    }
    // An empty folder may be a volume that is not mounted. Its files must not pass for new ones
    // when they are back.
    Ok(if files.is_empty() {
        Start::at(Mode::Once, saved)
    } else {
        Start {
            mode: Mode::Once,
            files,
            renamed: Vec::new(),
        }
    })
}

fn follow(root: &Path, is_folder: bool, mut saved: Saved) -> Result<Start> {
    if saved.is_empty() {
        listing::files(root)?;
    }
    let renamed = go_on_from_copies(root, &mut saved);
    // A followed file may be replaced at any time. One that was not followed is expected to be the
    // same.
    let neighbours = Neighbours::default();
    for (name, place) in saved
        .iter()
        .filter(|(_, place)| place.inode == 0 && place.mark.length > 0)
    {
        let path = path_of(root, name);
        if path.exists() && rotation::find(&path, 0, place.mark, &neighbours)?.is_none() {
            return Err(place.another_file(&path));
        }
    }
    if !is_folder {
        saved.entry(String::new()).or_default();
    }
    let mode = if is_folder {
        Mode::FollowInFolder
    } else {
        Mode::Follow
    };
    Ok(Start {
        renamed,
        ..Start::at(mode, saved)
    })
}

/// A run that did not follow has read `a.log.1` and `a.jsonl.gz` as files of their own. To a run
/// that follows they are copies of `a.log` and `a.jsonl`, so each of those goes on from its newest
/// copy, unless it has a place itself.
///
/// Gives the copies whose places were taken over.
fn go_on_from_copies(root: &Path, saved: &mut Saved) -> Vec<PathBuf> {
    let mut newest: BTreeMap<String, (String, Metadata)> = BTreeMap::new();
    for name in saved
        .keys()
        .filter(|name| !saved.contains_key(live_name(name)))
    {
        let Ok(about) = path_of(root, name).metadata() else {
            continue;
        };
        let live = live_name(name);
        if newest
            .get(live)
            .is_none_or(|(_, other)| modified(other) < modified(&about))
        {
            newest.insert(live.to_owned(), (name.clone(), about));
        }
    }
    let mut renamed = Vec::new();
    for (live, (copy, about)) in newest {
        if let Some(place) = saved.remove(&copy) {
            saved.insert(
                live,
                Place {
                    inode: about.ino(),
                    ..place
                },
            );
            renamed.push(path_of(root, &copy));
        }
    }
    saved.retain(|name, place| live_name(name) == name || !place.finished);
    renamed
}
