//! Reads the state in a folder to tell whether it fits a plan: for a start, which has the folder's
//! lock, and for a dry run, which has not. Everything here blocks.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    StateFolder,
    locked_folder::{LockedFolder, list_checkpoints},
};
use crate::{
    base::Result,
    plan::Plan,
    state::{
        checkpoint::{Checkpoint, keyed_folder_of},
        compatibility::Fitting,
        evolution::{FitReport, Scrutiny, StateCheck},
        files::{FileMeta, StateDirectory, link_or_copy},
        manifest::Manifest,
        recovery::{RecoveryInfo, RecoveryOptions},
    },
};

/// A running pipeline may clean a checkpoint up while it is being read. A later one is then read,
/// up to this many in all.
const MAX_ATTEMPTS: usize = 20;

impl LockedFolder {
    /// Fits a checkpoint of this folder to the plan, or fails with all that does not fit.
    pub(super) fn fit(
        &self,
        checkpoint: &mut Checkpoint,
        plan: &Plan,
        options: &RecoveryOptions,
    ) -> Result<RecoveryInfo> {
        let Checkpoint {
            manifest, parts, ..
        } = checkpoint;
        let mut fitting = Fitting::begin(manifest, plan, options)?;
        for check in fitting.checks(Scrutiny::Changed) {
            let reading = check.read_parts(&parts[&check.saved_id], &self.directory.folder);
            fitting.note(&check, reading.and_then(|()| self.read_journal(&check)))?;
        }
        let info = fitting.finish()?;

        let moved: Vec<_> = manifest
            .renamed
            .iter()
            .filter_map(|(id, saved_id)| Some((id.clone(), parts.remove(saved_id)?)))
            .collect();
        parts.extend(moved);
        Ok(info)
    }

    /// Reads the entries that a source would replay. The source itself reports any that are lost.
    fn read_journal(&self, check: &StateCheck) -> Result {
        let Some(tail) = &check.journal else {
            return Ok(());
        };
        let journal = self.journal(&tail.name)?;
        let extent = journal.extent();
        for number in tail.first.max(extent.start)..extent.end {
            check.read_entry(number, &journal.read(number)?)?;
        }
        Ok(())
    }
}

/// The dry run for a folder. It leaves out the journals, which only the lock's holder can open.
pub(crate) fn check_fit_in_folder(
    root: &Path,
    savepoint: Option<&str>,
    plan: &Plan,
) -> Result<FitReport> {
    let options = RecoveryOptions::at_start(plan);
    let files_to_check = |manifest: &Manifest| {
        let mut manifest = manifest.clone();
        let checks = Fitting::begin(&mut manifest, plan, &options)?.checks(Scrutiny::Thorough);
        Ok(checks.iter().flat_map(StateCheck::files).cloned().collect())
    };
    let Some(mut copy) = read_without_lock(root, savepoint, files_to_check)? else {
        return Ok(FitReport::first_start(plan));
    };

    let mut fitting = Fitting::begin(&mut copy.checkpoint.manifest, plan, &options)?;
    for check in fitting.checks(Scrutiny::Thorough) {
        let parts = &copy.checkpoint.parts[&check.saved_id];
        fitting.note(&check, check.read_parts(parts, &copy.files.folder))?;
    }
    Ok(fitting.report())
}

/// A checkpoint that its pipeline can no longer take away.
pub(in crate::state) struct CheckpointCopy {
    pub(in crate::state) checkpoint: Checkpoint,
    /// A temporary folder with links to the files that were wanted, or copies of them.
    pub(in crate::state) files: Arc<StateDirectory>,
}

/// Reads a savepoint, or the latest checkpoint if there is one, while its pipeline may be running.
pub(in crate::state) fn read_without_lock(
    root: &Path,
    savepoint: Option<&str>,
    wanted_files: impl Fn(&Manifest) -> Result<Vec<FileMeta>>,
) -> Result<Option<CheckpointCopy>> {
    let find = || -> Result<Option<PathBuf>> {
        Ok(match savepoint {
            Some(name) => Some(StateFolder::open(root)?.find_savepoint(name)?),
            None => list_checkpoints(root)?.pop().map(|(_, path)| path),
        })
    };
    // Checkpoints share most files, so each attempt has fewer to copy than the one before.
    let files = StateDirectory::cache();
    let read = |path: &Path| -> Result<Checkpoint> {
        let checkpoint = Checkpoint::read(path)?;
        let wanted = wanted_files(&checkpoint.manifest)?;
        if !wanted.is_empty() {
            files.ensure_created()?;
            link_or_copy(wanted.iter(), &keyed_folder_of(path), &files.folder)?;
        }
        Ok(checkpoint)
    };

    let mut attempts = 1;
    while let Some(path) = find()? {
        match read(&path) {
            Ok(checkpoint) => return Ok(Some(CheckpointCopy { checkpoint, files })),
            Err(_) if !path.exists() && attempts < MAX_ATTEMPTS => attempts += 1,
            Err(cause) => return Err(cause),
        }
    }
    Ok(None)
}
