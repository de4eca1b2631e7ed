//! A state folder that one process has locked, to publish checkpoints in it and recover from them.
//!
//! Everything here blocks.
//!
//! # Invariants
//!
//! - A folder under `checkpoints` with a number for its name was whole when it got that name. That
//!   rename publishes the checkpoint: see [`LockedFolder::publish`].
//! - The latest checkpoint and the one before it are kept, with the journal entries that either
//!   needs.
//! - Falling back to the one before is allowed only if every sink can take back what it committed
//!   since.

use std::{
    collections::BTreeMap,
    fs::{File, TryLockError},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;

use super::sled_journal::SledJournal;
use crate::{
    base::{Error, ErrorKind, Result, disk},
    plan::{OperatorRole, Plan},
    state::{
        backend::Recovery,
        checkpoint::{COMMITTED_FILE, Checkpoint, publish_by_rename, read_manifest},
        files::StateDirectory,
        manifest::{Lineage, Manifest},
        pending::PendingCheckpoint,
        recovery::RecoveryOptions,
        savepoint::{self, savepoint_exists},
        snapshot::run_pre_commit_actions,
    },
};

pub(super) const CHECKPOINTS: &str = "checkpoints";
pub(super) const SAVEPOINTS: &str = "savepoints";
pub(super) const JOURNALS: &str = "journals";

/// The latest checkpoint, and one to fall back to.
const KEPT_CHECKPOINTS: usize = 2;

pub(super) struct LockedFolder {
    root: PathBuf,
    /// The folder's lock. The system releases it when the process ends, however that happens.
    lock: File,
    /// The checkpoints to keep, oldest first. This is locked while a checkpoint is written.
    kept: Mutex<Vec<Manifest>>,
    /// The open journals, by source.
    journals: Mutex<BTreeMap<String, Arc<SledJournal>>>,
    /// The lineage of the checkpoint that was recovered, which names the sources' journals.
    pub(super) lineage: Mutex<Lineage>,
    pub(super) directory: Arc<StateDirectory>,
}

pub(super) fn checkpoint_path(root: &Path, id: u64) -> PathBuf {
    root.join(CHECKPOINTS).join(format!("{id:012}"))
}

/// The number and the folder of each published checkpoint, oldest first.
pub(super) fn list_checkpoints(root: &Path) -> Result<Vec<(u64, PathBuf)>> {
    disk::numbered(&root.join(CHECKPOINTS))
}

/// The name and the folder of each savepoint.
pub(super) fn list_savepoints(root: &Path) -> Result<Vec<(String, PathBuf)>> {
    let mut savepoints = disk::list(&root.join(SAVEPOINTS))?;
    // A scratch folder's name begins with a dot.
    savepoints.retain(|(name, _)| !name.starts_with('.'));
    Ok(savepoints)
}

/// Takes a state folder's lock, or fails at once if another pipeline has it.
fn lock_folder(root: &Path) -> Result<File> {
    let path = root.join("lock");
    let lock = File::options()
        .create(true)
        .append(true)
        .open(&path)
        .map_err(disk::failed("open", &path))?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::WouldBlock) => Err(Error::permanent(format!(
            "the state folder {root} is in use by another pipeline; stop that one, or choose \
             another folder",
            root = root.display()
        ))),
        Err(TryLockError::Error(cause)) => Err(Error::file("lock", &path, &cause)),
    }
}

impl LockedFolder {
    /// Locks the folder, which is created if it is missing, and removes what a crash has left.
    pub(super) fn open(root: &Path) -> Result<Self> {
        let checkpoints = root.join(CHECKPOINTS);
        disk::create_folder(&checkpoints)?;
        let lock = lock_folder(root)?;

        disk::remove_leftovers(&checkpoints)?;
        disk::remove_leftovers(&root.join(SAVEPOINTS))?;
        // The last process may have died between publishing a checkpoint and syncing its name.
        disk::sync(&checkpoints)?;

        Ok(Self {
            root: root.to_owned(),
            lock,
            kept: Mutex::default(),
            journals: Mutex::default(),
            lineage: Mutex::default(),
            directory: StateDirectory::durable_in(root),
        })
    }

    /// Reads the checkpoint to go on from: the latest, or the one before if the latest is damaged.
    pub(super) fn recover(&self, plan: &Plan, options: &RecoveryOptions) -> Result<Recovery> {
        let mut stored = list_checkpoints(&self.root)?;
        let Some((latest_id, path)) = stored.pop() else {
            return Ok(Recovery::first_start(plan));
        };
        let mut checkpoint = match Checkpoint::read(&path) {
            Err(damage) if damage.kind() == ErrorKind::Permanent => {
                fall_back(&damage, stored.pop(), plan)?
            }
            checkpoint => checkpoint?,
        };

        let mut kept = Vec::new();
        if let Some((_, path)) = stored.pop()
            && let Ok(previous) = read_manifest(&path)
        {
            kept.push(previous);
        }
        kept.push(checkpoint.manifest.clone());
        *self.kept.lock() = kept;

        let info = self.fit(&mut checkpoint, plan, options)?;
        *self.lineage.lock() = info.lineage.clone();
        Ok(Recovery {
            info,
            checkpoint: Some(checkpoint),
            next_checkpoint: latest_id + 1,
        })
    }

    /// Publishes a checkpoint and returns its size, unless it would say the same as the one before.
    /// The atomic step is in [`publish_by_rename`].
    pub(super) fn publish(&self, pending: PendingCheckpoint) -> Result<Option<u64>> {
        let sealed = pending.seal();
        let manifest = sealed.manifest;
        let mut kept = self.kept.lock();
        if kept.last().is_some_and(|latest| manifest.repeats(latest)) {
            return Ok(None);
        }

        run_pre_commit_actions(sealed.pre_commit_actions)?;
        let folder = checkpoint_path(&self.root, manifest.id);
        publish_by_rename(&folder, &manifest, &sealed.state, |_| Ok(()))?;

        let size = manifest.incremental_size(kept.last());
        kept.push(manifest);
        let surplus = kept.len().saturating_sub(KEPT_CHECKPOINTS);
        kept.drain(..surplus);
        Ok(Some(size))
    }

    /// Stores that all sinks have committed the latest checkpoint. After a long stop a broker may
    /// no longer know that.
    pub(super) fn mark_committed(&self) -> Result {
        let Some(latest) = self.latest_kept() else {
            return Ok(());
        };
        let marker = latest.join(COMMITTED_FILE);
        if !marker.exists() {
            File::create(&marker).map_err(disk::failed("create", &marker))?;
        }
        Ok(())
    }

    /// Copies the latest checkpoint to a savepoint.
    pub(super) fn create_savepoint(&self, name: &str) -> Result {
        let latest = match self.latest_kept() {
            Some(path) => path,
            None => {
                let (_, path) = self.latest_stored()?;
                path
            }
        };

        let savepoints = self.root.join(SAVEPOINTS);
        let path = savepoints.join(name);
        if path.exists() {
            return Err(savepoint_exists(name));
        }
        disk::create_folder(&savepoints)?;
        savepoint::write(Checkpoint::read(&latest)?, &self.root, &path)
    }

    /// The folder of the latest checkpoint that this process has recovered or published.
    fn latest_kept(&self) -> Option<PathBuf> {
        let id = self.kept.lock().last()?.id;
        Some(checkpoint_path(&self.root, id))
    }

    /// The number and the folder of the latest checkpoint on disk, which may be damaged.
    pub(super) fn latest_stored(&self) -> Result<(u64, PathBuf)> {
        list_checkpoints(&self.root)?.pop().ok_or_else(|| {
            let root = self.root.display();
            Error::usage(format!("{root} holds no checkpoint yet"))
        })
    }

    /// Removes old checkpoints and their files, and then trims the journals.
    pub(super) fn clean_up(&self, retention: Duration) -> Result {
        let kept = self.kept.lock().clone();
        let latest_id = kept.last().map_or(0, |latest| latest.id);
        for (id, path) in list_checkpoints(&self.root)? {
            let is_kept = kept.iter().any(|manifest| manifest.id == id);
            if id < latest_id && !is_kept {
                disk::remove_folder(&path)?;
            }
        }

        self.directory
            .remove_unused(kept.iter().flat_map(Manifest::files))?;
        self.trim_journals(kept, retention)
    }

    /// Removes the journal segments that are older than `retention`, and that neither the `kept`
    /// checkpoints nor a savepoint needs.
    fn trim_journals(&self, kept: Vec<Manifest>, retention: Duration) -> Result {
        let journals = self.journals.lock().clone();
        if journals.is_empty() {
            return Ok(());
        }

        let mut manifests = kept;
        for (_, path) in list_savepoints(&self.root)? {
            if let Ok(savepoint) = read_manifest(&path) {
                manifests.push(savepoint);
            }
        }

        for (source, journal) in &journals {
            let first_needed = manifests
                .iter()
                .filter_map(|manifest| manifest.position_in_journal(source))
                .min();
            journal.trim(first_needed.unwrap_or(0), retention)?;
        }
        Ok(())
    }

    /// The journal of the source with this id.
    pub(super) fn journal(&self, source: &str) -> Result<Arc<SledJournal>> {
        let mut journals = self.journals.lock();
        if let Some(journal) = journals.get(source) {
            return Ok(journal.clone());
        }
        let journal = Arc::new(SledJournal::open(&self.root.join(JOURNALS).join(source))?);
        journals.insert(source.to_owned(), journal.clone());
        Ok(journal)
    }

    pub(super) fn has_journal(&self, source: &str) -> bool {
        self.root.join(JOURNALS).join(source).is_dir()
    }

    /// Unlocks the folder at once, although tasks that are being dropped may still refer to it.
    pub(super) fn close(&self) {
        // A stop that was given up may have left a checkpoint being written.
        let _no_writer = self.kept.lock();
        for journal in self.journals.lock().values() {
            journal.close();
        }
        let _ = self.lock.unlock();
    }
}

impl Drop for LockedFolder {
    fn drop(&mut self) {
        self.close();
    }
}

/// Reads the `previous` checkpoint in place of a damaged one, if that repeats no output.
fn fall_back(damage: &Error, previous: Option<(u64, PathBuf)>, plan: &Plan) -> Result<Checkpoint> {
    let refuse = |why: String| {
        Error::permanent(format!(
            "{damage}. {why}. Restore the folder from a backup, go back to a savepoint, or \
             start over with a new state folder"
        ))
    };
    let Some((id, path)) = previous else {
        return Err(refuse("There is no earlier checkpoint".into()));
    };

    let irreversible_sink = plan.operators.iter().find(|operator| {
        operator.def.spec.role
            == OperatorRole::Sink {
                can_roll_back: false,
            }
    });
    if let Some(sink) = irreversible_sink {
        return Err(refuse(format!(
            "Going back to checkpoint {id} would repeat output that sink `{sink}` cannot take back",
            sink = sink.id
        )));
    }

    let checkpoint = Checkpoint::read(&path).map_err(|cause| refuse(cause.to_string()))?;
    tracing::warn!(
        pipeline = plan.name,
        "{damage}; going back to checkpoint {id}"
    );
    Ok(checkpoint)
}
