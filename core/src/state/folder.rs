//! Looks into a state folder, and manages its savepoints, while no pipeline runs on it.

use std::{
    collections::BTreeMap,
    ops::Range,
    path::{Path, PathBuf},
};

use serde::Serialize;

use super::{
    Checkpoint, HeldFolder, depot, disk,
    held::{CHECKPOINTS, JOURNALS, SAVEPOINTS, checkpoint_path, savepoints},
    manifest::{Manifest, Part, files_of},
    segments,
};
use crate::{Error, Result, Timestamp, graph::check_name};

/// The folder given to [`Pipeline::state_dir`](crate::Pipeline::state_dir).
///
/// It can be listed while its pipeline runs. Changing it needs the pipeline to be stopped.
pub struct StateFolder(PathBuf);

/// A checkpoint or savepoint, read whole and checked against its checksums.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct CheckpointInfo {
    /// The checkpoint's number.
    pub id: u64,
    /// Its name, if it is a savepoint.
    pub savepoint: Option<String>,
    /// The name of its pipeline.
    pub pipeline: String,
    /// When it was taken.
    pub taken: Timestamp,
    /// Whether all input had ended.
    pub finished: bool,
    /// Bytes of state, by operator id.
    pub operators: BTreeMap<String, u64>,
    /// What is wrong with it, if anything.
    pub damage: Option<String>,
}

impl CheckpointInfo {
    pub(super) fn of(Manifest { id, pipeline, taken, finished, operators, .. }: Manifest) -> Self {
        let own = operators.into_iter().filter(|(_, saved)| !saved.incidental);
        let operators = own.map(|(id, saved)| (id, saved.parts.iter().map(Part::size).sum())).collect();
        Self { id, pipeline, taken, finished, operators, ..Self::default() }
    }
}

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

    /// The checkpoints, oldest first, and then the savepoints.
    pub fn checkpoints(&self) -> Result<Vec<CheckpointInfo>> {
        let checkpoints = disk::numbered(&self.0.join(CHECKPOINTS))?.into_iter().map(|(id, path)| (id, None, path));
        let savepoints = savepoints(&self.0)?.into_iter().map(|(name, path)| (0, Some(name), path));
        let described = checkpoints.chain(savepoints).filter_map(|(id, savepoint, path)| {
            let damage = Checkpoint::read(&path).err().map(|damage| damage.to_string());
            let known =
                Manifest::read(&path).map_or(CheckpointInfo { id, ..CheckpointInfo::default() }, CheckpointInfo::of);
            let info = CheckpointInfo { savepoint, damage, ..known };
            // A running pipeline may have cleaned it up meanwhile.
            path.exists().then_some(info)
        });
        Ok(described.collect())
    }

    /// The journals. Unless a pipeline holds the folder, every entry is read, which checks it.
    pub fn journals(&self) -> Result<Vec<JournalInfo>> {
        let folders = disk::list(&self.0.join(JOURNALS))?;
        let store = folders.first().and_then(|_| HeldFolder::open(&self.0).ok());
        let describe = |(source, folder): (String, PathBuf)| {
            let segments = segments::segments(&folder)?;
            let checked = store.as_ref().map(|store| read_through(store, &source));
            Ok(JournalInfo {
                first: segments.first().map_or(0, |(first, _)| *first),
                end: checked.as_ref().and_then(|checked| Some(checked.as_ref().ok()?.end)),
                segments: segments.len(),
                bytes: size_of(&folder),
                damage: checked.and_then(Result::err).map(|damage| damage.to_string()),
                source,
            })
        };
        folders.into_iter().map(describe).collect()
    }

    /// Keeps the latest checkpoint under `name` until it is deleted.
    pub fn save(&self, name: &str) -> Result {
        check_name("a savepoint's name", name)?;
        HeldFolder::open(&self.0)?.save(name)
    }

    /// Makes the next run go on from the savepoint `name`.
    ///
    /// A file sink is then cut back to where it was. Other sinks keep what they got since, and get it again.
    pub fn restore(&self, name: &str) -> Result {
        let store = HeldFolder::open(&self.0)?;
        let path = self.savepoint(name)?;
        let mut savepoint = Checkpoint::read(&path)?;
        depot::share(savepoint.manifest.files(), &files_of(&path), &store.stock.folder)?;
        let latest = store.latest_stored().map_or(savepoint.manifest.id, |(id, _)| id);
        (savepoint.manifest.id, savepoint.manifest.rewound) = (latest + 1, true);
        savepoint.write(&checkpoint_path(&self.0, latest + 1), None)?;
        // The checkpoints of the abandoned history must not be fallen back to.
        let abandoned = disk::numbered(&self.0.join(CHECKPOINTS))?.into_iter().filter(|(id, _)| *id <= latest);
        abandoned.into_iter().try_for_each(|(_, path)| disk::remove_folder(&path))
    }

    /// Deletes the savepoint `name`. This also works while the pipeline runs.
    pub fn delete(&self, name: &str) -> Result {
        disk::remove_folder(&self.savepoint(name)?)
    }

    fn savepoint(&self, name: &str) -> Result<PathBuf> {
        check_name("a savepoint's name", name)?;
        Some(self.0.join(SAVEPOINTS).join(name)).filter(|path| path.is_dir()).ok_or_else(|| {
            let known: Vec<_> =
                savepoints(&self.0).into_iter().flatten().map(|(name, _)| format!("`{name}`")).collect();
            let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
            Error::usage(format!(
                "there is no savepoint `{name}` in {folder}, which has {known}",
                folder = self.0.display()
            ))
        })
    }
}

fn read_through(store: &HeldFolder, source: &str) -> Result<Range<u64>> {
    let journal = store.journal(source)?;
    journal.extent().try_for_each(|entry| journal.read(entry).map(drop))?;
    Ok(journal.extent())
}

fn size_of(path: &Path) -> u64 {
    match path.metadata() {
        Ok(found) if found.is_dir() => disk::list(path).into_iter().flatten().map(|(_, path)| size_of(&path)).sum(),
        found => found.map_or(0, |file| file.len()),
    }
}
