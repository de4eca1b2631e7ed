//! Reads the state in a cluster's store to tell whether it fits a plan, for the leader's recovery
//! and for a dry run. Nothing is written to the store.

use std::{fs, sync::Arc};

use super::{CheckpointStore, journal::entry_name, savepoints::savepoint_prefix};
use crate::{
    base::{Error, Result, disk, unblock},
    plan::Plan,
    state::{
        compatibility::Fitting,
        evolution::{FitReport, Scrutiny, StateCheck},
        files::StateDirectory,
        manifest::Manifest,
        recovery::{RecoveryInfo, RecoveryOptions},
    },
};

/// A running pipeline may clean a checkpoint up while it is being read. A later one is then read,
/// up to this many in all.
const MAX_ATTEMPTS: usize = 5;

/// A checkpoint or savepoint that is being read.
struct Reading<'a> {
    /// What the names of its objects begin with.
    prefix: &'a str,
    /// The same for its files of keyed state.
    files_prefix: &'a str,
    /// Its manifest as it is stored.
    manifest: &'a Manifest,
    /// The temporary folder that its files are fetched into.
    copies: Arc<StateDirectory>,
}

impl CheckpointStore {
    /// For the leader: fits the latest checkpoint to the plan, or fails with all that does not fit.
    pub(super) async fn fit(
        &self,
        prefix: &str,
        manifest: &Manifest,
        plan: &Plan,
        options: &RecoveryOptions,
    ) -> Result<RecoveryInfo> {
        let reading = Reading {
            prefix,
            files_prefix: "",
            manifest,
            copies: StateDirectory::cache(),
        };
        let mut fitted = manifest.clone();
        let mut fitting = Fitting::begin(&mut fitted, plan, options)?;
        self.run_checks(&mut fitting, Scrutiny::Changed, &reading)
            .await?;
        fitting.finish()
    }

    /// The dry run for a savepoint, or else for the latest checkpoint.
    pub(crate) async fn check_fit(
        &self,
        plan: &Plan,
        savepoint: Option<&str>,
    ) -> Result<FitReport> {
        let copies = StateDirectory::cache();
        if let Some(name) = savepoint {
            let prefix = savepoint_prefix(name)?;
            let manifest_path = self.manifest_path(&prefix);
            if self.objects().written_at(&manifest_path).await?.is_none() {
                return Err(Error::usage(format!(
                    "pipeline `{pipeline}` has no savepoint `{name}`; give one that it has",
                    pipeline = self.pipeline
                )));
            }
            return self.report_on(&prefix, &prefix, plan, copies).await;
        }

        let mut attempts = 1;
        while let Some(latest) = self.read_latest_checkpoint().await? {
            let report = self
                .report_on(&latest.prefix(), "", plan, copies.clone())
                .await;
            let may_retry = report.is_err() && attempts < MAX_ATTEMPTS;
            if !may_retry || self.read_latest_checkpoint().await? == Some(latest) {
                return report;
            }
            attempts += 1;
        }
        Ok(FitReport::first_start(plan))
    }

    async fn report_on(
        &self,
        prefix: &str,
        files_prefix: &str,
        plan: &Plan,
        copies: Arc<StateDirectory>,
    ) -> Result<FitReport> {
        let manifest = self.read_manifest(prefix).await?;
        let reading = Reading {
            prefix,
            files_prefix,
            manifest: &manifest,
            copies,
        };
        let mut fitted = manifest.clone();
        let mut fitting = Fitting::begin(&mut fitted, plan, &RecoveryOptions::at_start(plan))?;
        self.run_checks(&mut fitting, Scrutiny::Thorough, &reading)
            .await?;
        Ok(fitting.report())
    }

    async fn run_checks(
        &self,
        fitting: &mut Fitting<'_>,
        scrutiny: Scrutiny,
        reading: &Reading<'_>,
    ) -> Result {
        for check in fitting.checks(scrutiny) {
            let check = Arc::new(check);
            let outcome = match self.read_state(&check, reading).await {
                Ok(()) => self.read_journal(&check).await,
                failure => failure,
            };
            fitting.note(&check, outcome)?;
        }
        Ok(())
    }

    async fn read_state(&self, check: &Arc<StateCheck>, reading: &Reading<'_>) -> Result {
        let files: Vec<_> = check.files().cloned().collect();
        for file in files {
            let path = reading.copies.folder.join(&file.name);
            if path.metadata().is_ok_and(|copy| copy.len() == file.bytes) {
                continue;
            }
            let bytes = self.get_file(reading.files_prefix, &file).await?;
            let copies = reading.copies.clone();
            unblock(move || {
                copies.ensure_created()?;
                fs::write(&path, bytes).map_err(disk::failed("write", &path))
            })
            .await?;
        }

        let mut manifest = reading.manifest.clone();
        manifest.operators.retain(|id, _| *id == check.saved_id);
        let checkpoint = self
            .read_parts(reading.prefix, manifest, |_, _| true)
            .await?;
        let check = check.clone();
        let copies = reading.copies.clone();
        unblock(move || check.read_parts(&checkpoint.parts[&check.saved_id], &copies.folder)).await
    }

    /// Reads the entries that a source would replay, up to where its journal ends now.
    async fn read_journal(&self, check: &Arc<StateCheck>) -> Result {
        let Some(tail) = &check.journal else {
            return Ok(());
        };
        for number in tail.first..self.find_journal_end(&tail.name, tail.first).await? {
            let path = self.path(entry_name(&tail.name, number));
            // A running pipeline may have processed and deleted the entry meanwhile.
            if let Some(entry) = self.objects().get(&path, None).await? {
                let check = check.clone();
                unblock(move || check.read_entry(number, &entry)).await?;
            }
        }
        Ok(())
    }
}
