//! Asks the log which data files a table has, and which it has had.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use delta_kernel::{
    KernelError, Snapshot, SnapshotRef,
    arrow::{array::AsArray, datatypes::Int64Type},
    engine::arrow_data::ArrowEngineData,
    scan::{ScanMetadata, StatsOptions, state::ScanFile},
    schema::{DataType, StructField, StructType},
};
use tejo_core::Result;

use super::DeltaLog;
use crate::{schema::PARTITION_COLUMN, storage::DataFile};

/// A data file that is part of a snapshot.
pub(crate) struct LiveFile {
    pub(crate) file: DataFile,
    /// Whether a deletion vector marks some of the file's rows as deleted.
    pub(crate) has_deletions: bool,
}

/// The names of a text field and of a numeric field in one kind of action.
pub(super) struct ActionFields {
    pub(super) action: &'static str,
    pub(super) text: &'static str,
    pub(super) number: &'static str,
}

impl From<ScanFile> for LiveFile {
    fn from(mut scanned: ScanFile) -> Self {
        let file = DataFile {
            name: scanned.path,
            day: scanned.partition_values.remove(PARTITION_COLUMN),
            bytes: scanned.size as u64,
            written_at: scanned.modification_time,
            statistics: String::new(),
        };
        Self {
            file,
            has_deletions: scanned.dv_info.has_vector(),
        }
    }
}

impl DeltaLog {
    /// The files that make up this version of the table.
    pub(crate) fn live_files(&self, snapshot: &SnapshotRef) -> Result<Vec<LiveFile>> {
        let mut live_files = Vec::new();
        self.scan_files(snapshot, |_, files| {
            live_files.extend(files.into_iter().map(LiveFile::from));
            Ok(())
        })?;
        Ok(live_files)
    }

    /// The name of each file that the log remembers as removed, with the time of its latest removal
    /// in epoch milliseconds. A removal with no time counts as never expiring.
    pub(crate) fn removed_files(&self, snapshot: &Snapshot) -> Result<HashMap<String, i64>> {
        let fields = ActionFields {
            action: "remove",
            text: "path",
            number: "deletionTimestamp",
        };
        let mut removed = HashMap::new();
        self.read_actions(snapshot, fields, |name, removed_at| {
            let removed_at = removed_at.unwrap_or(i64::MAX);
            removed.entry(name.to_owned()).or_insert(removed_at);
        })
        .map_err(|cause| self.kernel_error(cause))?;
        Ok(removed)
    }

    /// The names of the live files and of the removed ones. Each of them has been committed.
    pub(crate) fn known_files(&self, snapshot: &SnapshotRef) -> Result<HashSet<String>> {
        let live_files = self.live_files(snapshot)?;
        let mut names: HashSet<_> = live_files.into_iter().map(|live| live.file.name).collect();
        names.extend(self.removed_files(snapshot)?.into_keys());
        Ok(names)
    }

    /// Calls `visit` with each batch of a scan of the log, and with the files that the batch
    /// selects.
    pub(super) fn scan_files(
        &self,
        snapshot: &SnapshotRef,
        mut visit: impl FnMut(ScanMetadata, Vec<ScanFile>) -> Result<(), KernelError>,
    ) -> Result {
        let mut scan_all = || {
            let builder = snapshot.clone().scan_builder();
            let scan = builder.with_stats(StatsOptions::none()).build()?;
            for batch in scan.scan_metadata(&*self.engine)? {
                let batch = batch?;
                let files = batch.visit_scan_files(Vec::new(), |files, file| files.push(file))?;
                visit(batch, files)?;
            }
            Ok(())
        };
        scan_all().map_err(|cause| self.kernel_error(cause))
    }

    /// Calls `visit` with two fields of each action of one kind, from the newest commit back to the
    /// log checkpoint, which is included.
    pub(super) fn read_actions(
        &self,
        snapshot: &Snapshot,
        fields: ActionFields,
        mut visit: impl FnMut(&str, Option<i64>),
    ) -> Result<(), KernelError> {
        let action_type = StructType::try_new([
            StructField::nullable(fields.text, DataType::STRING),
            StructField::nullable(fields.number, DataType::LONG),
        ])?;
        let schema = StructType::try_new([StructField::nullable(fields.action, action_type)])?;

        let segment = snapshot.log_segment();
        for batch in segment.read_actions(&*self.engine, Arc::new(schema))? {
            let batch = ArrowEngineData::try_from_engine_data(batch?.actions)?;
            let actions = batch.record_batch().column(0).as_struct();
            let texts = actions.column(0).as_string::<i32>();
            let numbers = actions.column(1).as_primitive::<Int64Type>();
            for (text, number) in texts.iter().zip(numbers) {
                // An action of another kind is a row of nulls.
                if let Some(text) = text {
                    visit(text, number);
                }
            }
        }
        Ok(())
    }
}
