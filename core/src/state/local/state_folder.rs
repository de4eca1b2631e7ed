//! Looks into a state folder, and manages its savepoints, while no pipeline runs on it.

use std::{
    collections::{BTreeSet, HashMap},
    ops::Range,
    path::{Path, PathBuf},
};

use serde::Serialize;

use super::{
    locked_folder::{CHECKPOINTS, JOURNALS, LockedFolder, SAVEPOINTS, checkpoint_path, savepoints},
    sled_journal,
};
use crate::{
    base::{Error, Result, catch_panic, check_name, disk},
    data::DeadLetter,
    state::{
        checkpoint_info::CheckpointInfo,
        files,
        manifest::{Checkpoint, Manifest, files_of},
        savepoint,
    },
};

/// The folder given to [`Pipeline::state_dir`](crate::Pipeline::state_dir).
///
/// It can be listed while its pipeline runs. Changing it needs the pipeline to be stopped.
pub struct StateFolder(PathBuf);

/// The journal of one source.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct JournalInfo {
    /// The source's id.
    pub source: String,
    /// The number of its oldest entry. Each entry is a batch.
    pub first: u64,
    /// The number that the next entry will get. Unknown while a pipeline holds the folder.
    pub end: Option<u64>,
    /// How many sled databases it consists of.
    pub segments: usize,
    /// Their size.
    pub bytes: u64,
    /// What is wrong with it, if anything.
    pub damage: Option<String>,
}

impl StateFolder {
    /// Fails unless a pipeline has used `path` as its state folder.
    pub fn open(path: impl Into<PathBuf>) -> Result<Self> {
        let path = path.into();
        if path.join(CHECKPOINTS).is_dir() {
            Ok(Self(path))
        } else {
            Err(Error::permanent(format!(
                "{path} is not a state folder; give the one that a pipeline ran with",
                path = path.display()
            )))
        }
    }

    /// The checkpoints, oldest first, and then the savepoints. Their state on disk is read through
    /// too.
    pub fn checkpoints(&self) -> Result<Vec<CheckpointInfo>> {
        let checkpoints = disk::numbered(&self.0.join(CHECKPOINTS))?
            .into_iter()
            .map(|(id, path)| (id, None, path));
        let savepoints = savepoints(&self.0)?
            .into_iter()
            .map(|(name, path)| (0, Some(name), path));
        let mut verified = HashMap::new();
        let described = checkpoints
            .chain(savepoints)
            .filter_map(|(id, savepoint, path)| {
                let damage = read_whole(&path, &mut verified).err();
                describe(id, savepoint, &path, damage)
            });
        Ok(described.collect())
    }

    /// The savepoints, without reading their state on disk.
    #[doc(hidden)]
    pub fn savepoints(&self) -> Result<Vec<CheckpointInfo>> {
        let described = savepoints(&self.0)?.into_iter();
        Ok(described
            .filter_map(|(name, path)| {
                describe(0, Some(name), &path, Checkpoint::read(&path).err())
            })
            .collect())
    }

    /// The dead letters that were sent in again, as of the latest checkpoint.
    #[doc(hidden)]
    pub fn resent_letters(&self) -> Result<BTreeSet<String>> {
        let newest_first = disk::numbered(&self.0.join(CHECKPOINTS))?.into_iter().rev();
        let mut readable = newest_first.filter_map(|(_, path)| Manifest::read(&path).ok());
        Ok(readable
            .next()
            .map(|manifest| manifest.lineage.resent)
            .unwrap_or_default())
    }

    /// The journals. Unless a pipeline holds the folder, every entry is read, which checks it.
    pub fn journals(&self) -> Result<Vec<JournalInfo>> {
        let folders = disk::list(&self.0.join(JOURNALS))?;
        let locked = folders
            .first()
            .and_then(|_| LockedFolder::open(&self.0).ok());
        let describe = |(source, folder): (String, PathBuf)| {
            let segments = sled_journal::segments(&folder)?;
            let checked = locked.as_ref().map(|locked| read_through(locked, &source));
            Ok(JournalInfo {
                first: segments.first().map_or(0, |(first, _)| *first),
                end: checked
                    .as_ref()
                    .and_then(|checked| Some(checked.as_ref().ok()?.end)),
                segments: segments.len(),
                bytes: size_of(&folder),
                damage: checked
                    .and_then(Result::err)
                    .map(|damage| damage.to_string()),
                source,
            })
        };
        folders.into_iter().map(describe).collect()
    }

    /// Keeps the latest checkpoint under `name` until it is deleted.
    pub fn save(&self, name: &str) -> Result {
        check_name("a savepoint's name", name)?;
        LockedFolder::open(&self.0)?.save(name)
    }

    /// Makes the next run go on from the savepoint `name`.
    ///
    /// The dead letters go back with it, and a file sink is cut back to where it was. Other sinks
    /// keep what they got since, and get it again. It fails, and changes nothing, if the next run
    /// could not go on from there.
    pub fn restore(&self, name: &str) -> Result {
        let locked = LockedFolder::open(&self.0)?;
        let path = self.savepoint(name)?;
        let (mut manifest, state) = read_whole(&path, &mut HashMap::new())?.flatten();
        let stored = locked.latest_stored().ok();
        let current = stored
            .as_ref()
            .and_then(|(_, path)| Manifest::read(path).ok());
        savepoint::check_outputs(
            name,
            &manifest,
            current.as_ref(),
            Some(&path.join(DeadLetter::FILE)),
        )?;
        check_journals(name, &manifest, &locked)?;

        files::link_or_copy(manifest.files(), &files_of(&path), &locked.directory.folder)?;
        savepoint::restore_dead_letters(&path, &self.0)?;
        manifest.rewind_after(stored.map(|(id, _)| id));
        manifest.write(&checkpoint_path(&self.0, manifest.id), &state, |_| Ok(()))?;
        // The checkpoints of the abandoned history must not be fallen back to.
        let abandoned = disk::numbered(&self.0.join(CHECKPOINTS))?
            .into_iter()
            .filter(|(id, _)| *id < manifest.id);
        abandoned
            .into_iter()
            .try_for_each(|(_, path)| disk::remove_folder(&path))
    }

    /// Deletes the savepoint `name`. This also works while the pipeline runs.
    pub fn delete(&self, name: &str) -> Result {
        disk::remove_folder(&self.savepoint(name)?)
    }

    fn savepoint(&self, name: &str) -> Result<PathBuf> {
        check_name("a savepoint's name", name)?;
        Some(self.0.join(SAVEPOINTS).join(name))
            .filter(|path| path.is_dir())
            .ok_or_else(|| {
                let known: Vec<_> = savepoints(&self.0)
                    .into_iter()
                    .flatten()
                    .map(|(name, _)| format!("`{name}`"))
                    .collect();
                let known = if known.is_empty() {
                    "none".to_owned()
                } else {
                    known.join(", ")
                };
                Error::usage(format!(
                    "there is no savepoint `{name}` in {folder}, which has {known}",
                    folder = self.0.display()
                ))
            })
    }
}

/// `None` if a running pipeline has cleaned the checkpoint up meanwhile.
fn describe(
    id: u64,
    savepoint: Option<String>,
    path: &Path,
    damage: Option<Error>,
) -> Option<CheckpointInfo> {
    let known = Manifest::read(path).map_or(
        CheckpointInfo {
            id,
            ..CheckpointInfo::default()
        },
        CheckpointInfo::of,
    );
    let damage = damage.map(|damage| damage.to_string());
    path.exists().then_some(CheckpointInfo {
        savepoint,
        damage,
        ..known
    })
}

/// Reads a checkpoint with its state on disk. Checkpoints share files, so `verified` keeps the
/// verdict on each.
fn read_whole(path: &Path, verified: &mut HashMap<PathBuf, Result>) -> Result<Checkpoint> {
    let checkpoint = Checkpoint::read(path)?;
    let folder = files_of(path);
    for file in checkpoint.manifest.files() {
        let verify = |file: &PathBuf| catch_panic(|| files::verify(file)).flatten();
        verified
            .entry(folder.join(&file.name))
            .or_insert_with_key(verify)
            .clone()?;
    }
    Ok(checkpoint)
}

/// Fails unless each journal still has the entries that follow the savepoint, as it does not if
/// that was copied here.
fn check_journals(name: &str, savepoint: &Manifest, locked: &LockedFolder) -> Result {
    for (source, entry) in savepoint.journal_positions() {
        let extent = if locked.has_journal(source) {
            locked.journal(source)?.extent()
        } else {
            0..0
        };
        if !(extent.start..=extent.end).contains(&entry) {
            return Err(Error::usage(format!(
                "cannot go back to savepoint `{name}`: it goes on from entry {entry} of the \
                 journal of source `{source}`, which holds {extent:?}. Nothing was changed. Copy \
                 the folder `{JOURNALS}` from where the savepoint was taken"
            )));
        }
    }
    Ok(())
}

fn read_through(locked: &LockedFolder, source: &str) -> Result<Range<u64>> {
    let journal = locked.journal(source)?;
    journal
        .extent()
        .try_for_each(|entry| journal.read(entry).map(drop))?;
    Ok(journal.extent())
}

fn size_of(path: &Path) -> u64 {
    match path.metadata() {
        Ok(found) if found.is_dir() => disk::list(path)
            .into_iter()
            .flatten()
            .map(|(_, path)| size_of(&path))
            .sum(),
        found => found.map_or(0, |file| file.len()),
    }
}
