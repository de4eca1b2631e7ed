//! A state folder, held by one process.
//!
//! # Invariants
//!
//! - A folder under `checkpoints` with a number for its name was whole when it got that name.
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
        compatibility::{RecoveryOptions, reconcile},
        files::StateDirectory,
        manifest::{COMMITTED, Checkpoint, Manifest},
        pending::{PendingCheckpoint, SealedCheckpoint},
        savepoint,
        savepoint::savepoint_exists,
        snapshot::run_pre_commit_actions,
    },
};

pub(super) const CHECKPOINTS: &str = "checkpoints";
pub(super) const SAVEPOINTS: &str = "savepoints";
pub(super) const JOURNALS: &str = "journals";

pub(super) struct LockedFolder {
    root: PathBuf,
    /// The system releases it when the process ends, however that happens.
    lock: File,
    /// The checkpoints to keep, oldest first.
    kept: Mutex<Vec<Manifest>>,
    journals: Mutex<BTreeMap<String, Arc<SledJournal>>>,
    pub(super) directory: Arc<StateDirectory>,
}

pub(super) fn checkpoint_path(root: &Path, id: u64) -> PathBuf {
    root.join(CHECKPOINTS).join(format!("{id:012}"))
}

/// Savepoints by name.
pub(crate) fn savepoints(root: &Path) -> Result<Vec<(String, PathBuf)>> {
    Ok(disk::list(&root.join(SAVEPOINTS))?
        .into_iter()
        .filter(|(name, _)| !name.starts_with('.'))
        .collect())
}

impl LockedFolder {
    pub(super) fn open(root: &Path) -> Result<Self> {
        disk::create_folder(&root.join(CHECKPOINTS))?;
        let path = root.join("lock");
        let lock = File::options()
            .create(true)
            .append(true)
            .open(&path)
            .map_err(disk::failed("open", &path))?;
        lock.try_lock().map_err(|cause| match cause {
            TryLockError::WouldBlock => Error::permanent(format!(
                "the state folder {root} is in use by another pipeline; stop that one, or \
                 choose another folder",
                root = root.display()
            )),
            TryLockError::Error(cause) => Error::file("lock", &path, &cause),
        })?;
        disk::sweep(&root.join(CHECKPOINTS))?;
        disk::sweep(&root.join(SAVEPOINTS))?;
        // The last process may have died between publishing a checkpoint and syncing its name.
        disk::sync(&root.join(CHECKPOINTS))?;
        Ok(Self {
            root: root.to_owned(),
            lock,
            kept: Mutex::default(),
            journals: Mutex::default(),
            directory: StateDirectory::durable_in(root),
        })
    }

    /// Reads the checkpoint to go on from: the latest, or the one before if the latest is damaged.
    pub(super) fn recover(&self, plan: &Plan, options: &RecoveryOptions) -> Result<Recovery> {
        let mut stored = disk::numbered(&self.root.join(CHECKPOINTS))?;
        let Some((latest, path)) = stored.pop() else {
            return Ok(Recovery::first_start(plan));
        };
        let mut checkpoint = match Checkpoint::read(&path) {
            Err(damage) if damage.kind() == ErrorKind::Permanent => {
                fall_back(&damage, stored.pop(), plan)?
            }
            checkpoint => checkpoint?,
        };
        let before = stored
            .pop()
            .and_then(|(_, path)| Manifest::read(&path).ok());
        *self.kept.lock() = before
            .into_iter()
            .chain([checkpoint.manifest.clone()])
            .collect();
        let info = reconcile(&mut checkpoint.manifest, plan, options)?;
        Ok(Recovery {
            info,
            checkpoint: Some(checkpoint),
            next_checkpoint: latest + 1,
        })
    }

    /// Writes a checkpoint and gives its size, unless it would say the same as the one before.
    pub(super) fn publish(&self, pending: PendingCheckpoint) -> Result<Option<u64>> {
        let SealedCheckpoint {
            manifest,
            state,
            pre_commit_actions,
        } = pending.seal();
        let mut kept = self.kept.lock();
        if kept.last().is_some_and(|latest| manifest.repeats(latest)) {
            return Ok(None);
        }
        run_pre_commit_actions(pre_commit_actions)?;
        manifest.write(
            &checkpoint_path(&self.root, manifest.id),
            &state,
            |_| Ok(()),
        )?;
        let bytes = manifest.bytes_after(kept.last());
        kept.push(manifest);
        let surplus = kept.len().saturating_sub(2);
        kept.drain(..surplus);
        Ok(Some(bytes))
    }

    /// Notes that all sinks have committed the latest checkpoint. After a long stop a broker may no
    /// longer know that.
    pub(super) fn mark_committed(&self) -> Result {
        let note = self
            .kept
            .lock()
            .last()
            .map(|latest| checkpoint_path(&self.root, latest.id).join(COMMITTED));
        let Some(note) = note.filter(|note| !note.exists()) else {
            return Ok(());
        };
        File::create(&note)
            .map(drop)
            .map_err(disk::failed("create", &note))
    }

    /// Copies the latest checkpoint to a savepoint.
    pub(super) fn save(&self, name: &str) -> Result {
        let latest = self
            .kept
            .lock()
            .last()
            .map(|latest| checkpoint_path(&self.root, latest.id));
        let latest = latest.map_or_else(|| self.latest_stored().map(|(_, path)| path), Ok)?;
        let path = self.root.join(SAVEPOINTS).join(name);
        if path.exists() {
            return Err(savepoint_exists(name));
        }
        disk::create_folder(&self.root.join(SAVEPOINTS))?;
        savepoint::write(Checkpoint::read(&latest)?, &self.root, &path)
    }

    pub(super) fn latest_stored(&self) -> Result<(u64, PathBuf)> {
        let none = || {
            Error::usage(format!(
                "{root} holds no checkpoint yet",
                root = self.root.display()
            ))
        };
        disk::numbered(&self.root.join(CHECKPOINTS))?
            .pop()
            .ok_or_else(none)
    }

    /// Removes old checkpoints and their files, and then the journal segments that nothing needs
    /// and `retention` has let go of.
    pub(super) fn clean_up(&self, retention: Duration) -> Result {
        let mut needed = self.kept.lock().clone();
        let newest = needed.last().map_or(0, |latest| latest.id);
        for (id, path) in disk::numbered(&self.root.join(CHECKPOINTS))? {
            if id < newest && needed.iter().all(|kept| kept.id != id) {
                disk::remove_folder(&path)?;
            }
        }
        self.directory
            .remove_unused(needed.iter().flat_map(Manifest::files))?;
        let journals = self.journals.lock().clone();
        if journals.is_empty() {
            return Ok(());
        }
        needed.extend(
            savepoints(&self.root)?
                .iter()
                .filter_map(|(_, path)| Manifest::read(path).ok()),
        );
        journals.iter().try_for_each(|(source, journal)| {
            let first_needed = needed
                .iter()
                .filter_map(|manifest| manifest.journal_position(source))
                .min();
            journal.trim(first_needed.unwrap_or(0), retention)
        })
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

    /// Lets go of the folder at once, though tasks that are being dropped may still refer to the
    /// store.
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

fn fall_back(damage: &Error, before: Option<(u64, PathBuf)>, plan: &Plan) -> Result<Checkpoint> {
    let refuse = |why: String| {
        Error::permanent(format!(
            "{damage}. {why}. Restore the folder from a backup, go back to a savepoint, or \
             start over with a new state folder"
        ))
    };
    let Some((id, path)) = before else {
        return Err(refuse("There is no earlier checkpoint".into()));
    };
    if let Some(sink) = plan
        .operators
        .iter()
        .find(|operator| operator.def.spec.role == OperatorRole::Sink { takes_back: false })
    {
        let sink = &sink.id;
        return Err(refuse(format!(
            "Going back to checkpoint {id} would repeat output that sink `{sink}` cannot take back"
        )));
    }
    let checkpoint = Checkpoint::read(&path).map_err(|also| refuse(also.to_string()))?;
    tracing::warn!(
        pipeline = plan.name,
        "{damage}; going back to checkpoint {id}"
    );
    Ok(checkpoint)
}
