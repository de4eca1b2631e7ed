//! Inspects a state folder from outside its pipeline, and manages its savepoints.

use std::{
    collections::{BTreeSet, HashMap},
    ops::Range,
    path::{Path, PathBuf},
};

use serde::Serialize;

use super::{
    locked_folder::{
        CHECKPOINTS, JOURNALS, LockedFolder, SAVEPOINTS, checkpoint_path, list_checkpoints,
        list_savepoints,
    },
    sled_segment,
};
use crate::{
    base::{Error, Result, catch_panic, check_name, disk},
    data::DeadLetter,
    metrics::Totals,
    state::manifest::Lineage,
    state::{
        checkpoint::{Checkpoint, keyed_folder_of, publish_by_rename, read_manifest},
        checkpoint_info::CheckpointInfo,
        files,
        manifest::Manifest,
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
        if !path.join(CHECKPOINTS).is_dir() {
            return Err(Error::permanent(format!(
                "{path} is not a state folder; give the one that a pipeline ran with",
                path = path.display()
            )));
        }
        Ok(Self(path))
    }

    /// The checkpoints, oldest first, and then the savepoints. Their state on disk is read through
    /// too.
    pub fn checkpoints(&self) -> Result<Vec<CheckpointInfo>> {
        let checkpoints = list_checkpoints(self.root())?;
        let savepoints = list_savepoints(self.root())?;

        let mut verified = VerifiedFiles::new();
        let mut infos = Vec::new();
        for (id, path) in checkpoints {
            let damage = read_and_verify(&path, &mut verified).err();
            if let Some(info) = describe(id, None, &path, damage) {
                infos.push(info);
            }
        }
        for (name, path) in savepoints {
            let damage = read_and_verify(&path, &mut verified).err();
            if let Some(info) = describe(0, Some(name), &path, damage) {
                infos.push(info);
            }
        }
        Ok(infos)
    }

    /// The savepoints, without reading their state on disk.
    #[doc(hidden)]
    pub fn savepoints(&self) -> Result<Vec<CheckpointInfo>> {
        let describe_savepoint = |(name, path): (String, PathBuf)| {
            let damage = Checkpoint::read(&path).err();
            describe(0, Some(name), &path, damage)
        };
        let savepoints = list_savepoints(self.root())?;
        Ok(savepoints
            .into_iter()
            .filter_map(describe_savepoint)
            .collect())
    }

    /// The dead letters that were sent in again, as of the latest checkpoint.
    #[doc(hidden)]
    pub fn resent_letters(&self) -> Result<BTreeSet<String>> {
        Ok(self.latest_lineage()?.resent)
    }

    /// The records of all runs, as of the latest checkpoint.
    #[doc(hidden)]
    pub fn totals(&self) -> Result<Totals> {
        Ok(self.latest_lineage()?.totals)
    }

    fn latest_lineage(&self) -> Result<Lineage> {
        for (_, path) in list_checkpoints(self.root())?.iter().rev() {
            if let Ok(manifest) = read_manifest(path) {
                return Ok(manifest.lineage);
            }
        }
        Ok(Lineage::default())
    }

    /// The journals. Unless a pipeline holds the folder, every entry is read, which checks it.
    pub fn journals(&self) -> Result<Vec<JournalInfo>> {
        let journals = disk::list(&self.root().join(JOURNALS))?;
        if journals.is_empty() {
            return Ok(Vec::new());
        }

        let locked = LockedFolder::open(self.root()).ok();
        journals
            .into_iter()
            .map(|(source, folder)| describe_journal(source, &folder, locked.as_ref()))
            .collect()
    }

    /// Keeps the latest checkpoint under `name` until it is deleted.
    pub fn save(&self, name: &str) -> Result {
        check_name("a savepoint's name", name)?;
        LockedFolder::open(self.root())?.create_savepoint(name)
    }

    /// Makes the next run go on from the savepoint `name`.
    ///
    /// The dead letters go back with it, and a file sink is cut back to where it was. Other sinks
    /// keep what they got since, and get it again. It fails, and changes nothing, if the next run
    /// could not go on from there.
    pub fn restore(&self, name: &str) -> Result {
        let locked = LockedFolder::open(self.root())?;
        let path = self.find_savepoint(name)?;
        let (mut manifest, state) = read_and_verify(&path, &mut VerifiedFiles::new())?.flatten();

        // The latest checkpoint may be missing or damaged, which is a reason to go back.
        let latest = locked.latest_stored().ok();
        let latest_manifest = latest
            .as_ref()
            .and_then(|(_, path)| read_manifest(path).ok());
        let letters = path.join(DeadLetter::FILE);
        savepoint::check_outputs(name, &manifest, latest_manifest.as_ref(), Some(&letters))?;
        check_journals(name, &manifest, &locked)?;

        files::link_or_copy(
            manifest.files(),
            &keyed_folder_of(&path),
            &locked.directory.folder,
        )?;
        savepoint::restore_dead_letters(&path, self.root())?;
        manifest.rewind_after(latest.map(|(id, _)| id));
        let folder = checkpoint_path(self.root(), manifest.id);
        publish_by_rename(&folder, &manifest, &state, |_| Ok(()))?;

        // The checkpoints of the abandoned history must not be fallen back to.
        for (id, abandoned) in list_checkpoints(self.root())? {
            if id < manifest.id {
                disk::remove_folder(&abandoned)?;
            }
        }
        Ok(())
    }

    /// Deletes the savepoint `name`. This also works while the pipeline runs.
    pub fn delete(&self, name: &str) -> Result {
        disk::remove_folder(&self.find_savepoint(name)?)
    }

    pub(super) fn root(&self) -> &Path {
        &self.0
    }

    /// The folder of the savepoint `name`, or an error that lists the savepoints.
    pub(super) fn find_savepoint(&self, name: &str) -> Result<PathBuf> {
        check_name("a savepoint's name", name)?;
        let path = self.root().join(SAVEPOINTS).join(name);
        if path.is_dir() {
            return Ok(path);
        }

        let savepoints = list_savepoints(self.root()).unwrap_or_default();
        let names: Vec<_> = savepoints
            .iter()
            .map(|(name, _)| format!("`{name}`"))
            .collect();
        let known = if names.is_empty() {
            "none".to_owned()
        } else {
            names.join(", ")
        };
        Err(Error::usage(format!(
            "there is no savepoint `{name}` in {folder}, which has {known}",
            folder = self.root().display()
        )))
    }
}

/// Describes the checkpoint or savepoint at `path`. `id` is shown if its manifest cannot be read.
/// Returns `None` if a running pipeline has cleaned the checkpoint up meanwhile.
fn describe(
    id: u64,
    savepoint: Option<String>,
    path: &Path,
    damage: Option<Error>,
) -> Option<CheckpointInfo> {
    let mut info = match read_manifest(path) {
        Ok(manifest) => CheckpointInfo::of(manifest),
        Err(_) => CheckpointInfo {
            id,
            ..CheckpointInfo::default()
        },
    };
    info.savepoint = savepoint;
    info.damage = damage.map(|damage| damage.to_string());
    path.exists().then_some(info)
}

/// Describes the journal in `folder`. Its entries are read only if the state folder is `locked`.
fn describe_journal(
    source: String,
    folder: &Path,
    locked: Option<&LockedFolder>,
) -> Result<JournalInfo> {
    let segments = sled_segment::list_segments(folder)?;
    let mut end = None;
    let mut damage = None;
    if let Some(locked) = locked {
        match verify_journal(locked, &source) {
            Ok(extent) => end = Some(extent.end),
            Err(cause) => damage = Some(cause.to_string()),
        }
    }
    Ok(JournalInfo {
        source,
        first: segments.first().copied().unwrap_or(0),
        end,
        segments: segments.len(),
        bytes: size_on_disk(folder),
        damage,
    })
}

/// The outcome of verifying each state file so far. Checkpoints share files, and each is read once.
type VerifiedFiles = HashMap<PathBuf, Result>;

/// Reads a checkpoint, and verifies its files of keyed state.
fn read_and_verify(path: &Path, verified: &mut VerifiedFiles) -> Result<Checkpoint> {
    let checkpoint = Checkpoint::read(path)?;
    let folder = keyed_folder_of(path);
    let verify = |file: &PathBuf| catch_panic(|| files::verify(file)).flatten();
    for file in checkpoint.manifest.files() {
        let outcome = verified
            .entry(folder.join(&file.name))
            .or_insert_with_key(verify);
        outcome.clone()?;
    }
    Ok(checkpoint)
}

/// Fails unless each journal has the entries that follow the savepoint. They are missing if the
/// savepoint was copied here from another state folder.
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

/// Reads every entry of a journal, which checks it, and returns their numbers.
fn verify_journal(locked: &LockedFolder, source: &str) -> Result<Range<u64>> {
    let journal = locked.journal(source)?;
    for entry in journal.extent() {
        journal.read(entry)?;
    }
    Ok(journal.extent())
}

/// The size of a file, or of all files below a folder. What cannot be read counts as empty.
fn size_on_disk(path: &Path) -> u64 {
    let Ok(metadata) = path.metadata() else {
        return 0;
    };
    if !metadata.is_dir() {
        return metadata.len();
    }
    let children = disk::list(path).unwrap_or_default();
    children.iter().map(|(_, child)| size_on_disk(child)).sum()
}
