//! The two kinds of commit: the sink's, which appends files, and compaction's, which replaces them.
//!
//! Both are optimistic. A commit is built on the cached snapshot, and if another writer has taken
//! its version, the log is read and the commit is built again.

use std::{collections::HashSet, sync::Arc, time::Instant};

use delta_kernel::{
    EngineData, FilteredEngineData, KernelError, SnapshotRef,
    arrow::array::{ArrayRef, RecordBatch, StringArray},
    committer::FileSystemCommitter,
    engine::arrow_data::ArrowEngineData,
    expressions::ColumnName,
    schema::{StructField, StructType},
    transaction::{CommitResult, Transaction as KernelTransaction, UpdateTableOperation},
};
use serde_json::json;
use tejo_core::{Error, Result};

use super::{
    DeltaLog, ENGINE_INFO, LogState, MAX_COMMIT_ATTEMPTS, TransactionId, as_retryable,
    overwrites::TableChange, table_schema,
};
use crate::{
    schema::{ColumnType, PARTITION_COLUMN},
    storage::DataFile,
    transaction::Transaction,
};

/// A column that a commit adds to the table.
struct AddedColumn {
    parent: ColumnName,
    field: StructField,
}

impl DeltaLog {
    /// Adds a transaction's files, and the columns that they need, in one commit. It does nothing
    /// if the log has the transaction already, and creates the table if there is none.
    pub(crate) fn append(&self, transaction: &Transaction) -> Result {
        let id = TransactionId {
            app_id: transaction.writer_id.clone(),
            number: transaction.number,
        };
        let state = &mut *self.state.lock();
        for _ in 0..MAX_COMMIT_ATTEMPTS {
            if self.committed_number_in(state, &id.app_id)? >= id.number {
                return Ok(());
            }
            let schema = transaction.schema()?;
            let Some(snapshot) = state.snapshot.clone() else {
                self.create_table(state, &schema)?;
                continue;
            };

            let version = snapshot.version() + 1;
            let commit = self.build_append(snapshot, &transaction.files, &schema, [id.clone()])?;
            self.watch(state, version, TableChange::Append(transaction.clone()));
            if self.try_commit(state, commit)? {
                state.last_committed = Some(id);
                return Ok(());
            }
        }
        Err(self.contention_error())
    }

    /// Puts the `new` files in the place of the `old` ones in one commit, and returns whether it is
    /// known to have done so.
    ///
    /// It commits nothing if an old file is gone or has had rows deleted, because the new files
    /// would bring those rows back.
    pub(crate) fn replace_files(&self, old: &HashSet<String>, new: &[DataFile]) -> Result<bool> {
        for _ in 0..MAX_COMMIT_ATTEMPTS {
            let mut state = self.state.lock();
            let scanned = self.recent_snapshot(&mut state)?;
            let changes_before_scan = state.external_changes;
            // The sink may commit during the scan, since it only adds files.
            drop(state);

            let scanned = scanned.ok_or_else(|| self.missing_log_error())?;
            let Some(removals) = self.select_removals(&scanned, old)? else {
                return Ok(false);
            };

            let state = &mut *self.state.lock();
            let Some(snapshot) = self.recent_snapshot(state)? else {
                continue;
            };
            if state.external_changes != changes_before_scan {
                // Another writer may have changed an old file since the scan.
                continue;
            }

            let change = TableChange::Compaction {
                old: old.clone(),
                new: new.to_vec(),
            };
            self.watch(state, snapshot.version() + 1, change);
            let commit = self
                .build_replacement(snapshot, removals, new)
                .map_err(|cause| self.kernel_error(cause))?;
            if self.try_commit(state, commit)? {
                return Ok(true);
            }
        }
        Err(self.contention_error())
    }

    /// Makes one attempt. It returns `false` if another writer's commit has taken the version.
    pub(super) fn try_commit(
        &self,
        state: &mut LogState,
        commit: KernelTransaction,
    ) -> Result<bool> {
        // Unless the commit is known to have succeeded, the log must be read before the next.
        state.read_at = None;

        let outcome = commit.commit(&*self.engine);
        match outcome.map_err(|cause| self.kernel_error(cause))? {
            CommitResult::Committed(committed) => {
                if let Some(snapshot) = committed.post_commit_snapshot() {
                    state.snapshot = Some(snapshot.clone());
                    state.read_at = Some(Instant::now());
                }
                Ok(true)
            }
            CommitResult::Conflicted(_) => Ok(false),
            CommitResult::Retryable(failed) => Err(as_retryable(self.kernel_error(failed.error))),
        }
    }

    /// A commit that adds these files, the columns of `schema` that the table lacks, and these ids.
    pub(super) fn build_append(
        &self,
        snapshot: SnapshotRef,
        files: &[DataFile],
        schema: &ColumnType,
        ids: impl IntoIterator<Item = TransactionId>,
    ) -> Result<KernelTransaction> {
        let added_columns = self.missing_columns(&snapshot, schema)?;

        let operation = UpdateTableOperation::StreamingUpdate;
        let mut builder = snapshot.update_table(operation, ENGINE_INFO, true);
        if added_columns.is_empty() && !files.is_empty() {
            builder = builder.with_blind_append();
        }
        for id in ids {
            builder = builder.with_transaction_id(id.app_id, id.number);
        }
        for column in added_columns {
            builder = builder.add_column_at(column.parent, column.field);
        }

        let mut commit = builder
            .build(&*self.engine, Box::new(FileSystemCommitter::new()))
            .map_err(|cause| self.kernel_error(cause))?;
        self.add_files(&mut commit, files)
            .map_err(|cause| self.kernel_error(cause))?;
        Ok(commit)
    }

    /// The columns of `schema` that the table lacks. It fails if the table has one with another
    /// type.
    fn missing_columns(
        &self,
        snapshot: &SnapshotRef,
        schema: &ColumnType,
    ) -> Result<Vec<AddedColumn>> {
        let mut missing = Vec::new();
        let merged = table_schema(snapshot).merge_with(schema, |parent, column| {
            if let Some(field) = column.to_delta() {
                let parent = ColumnName::new(parent);
                missing.push(AddedColumn { parent, field });
            }
        });
        merged.map_err(|difference| {
            Error::state_mismatch(format!(
                "another writer has changed {}: {difference}; change that back",
                self.location
            ))
        })?;
        Ok(missing)
    }

    fn build_replacement(
        &self,
        snapshot: SnapshotRef,
        removals: Vec<FilteredEngineData>,
        new: &[DataFile],
    ) -> Result<KernelTransaction, KernelError> {
        let mut commit = snapshot
            .update_table(UpdateTableOperation::Optimize, ENGINE_INFO, false)
            .build(&*self.engine, Box::new(FileSystemCommitter::new()))?;
        self.add_files(&mut commit, new)?;
        for rows in removals {
            commit.remove_files(rows);
        }
        Ok(commit)
    }

    /// The rows of a scan by which the kernel removes the files with these names. It is `None`
    /// unless the table has all of them, with no row deleted.
    fn select_removals(
        &self,
        snapshot: &SnapshotRef,
        names: &HashSet<String>,
    ) -> Result<Option<Vec<FilteredEngineData>>> {
        let mut removals = Vec::new();
        let mut found = 0;
        self.scan_files(snapshot, |batch, files| {
            // The kernel leaves the selected rows at the end out of its selection vector.
            let (rows, mut selection) = batch.scan_files.into_parts();
            selection.resize(rows.len(), true);

            let found_before = found;
            let live_rows = selection.iter_mut().filter(|is_selected| **is_selected);
            for (is_selected, file) in live_rows.zip(files) {
                *is_selected = names.contains(&file.path) && !file.dv_info.has_vector();
                found += usize::from(*is_selected);
            }
            if found > found_before {
                removals.push(FilteredEngineData::try_new(rows, selection)?);
            }
            Ok(())
        })?;
        Ok((found == names.len()).then_some(removals))
    }

    /// Adds an `add` action for each of the files.
    pub(super) fn add_files(
        &self,
        commit: &mut KernelTransaction,
        files: &[DataFile],
    ) -> Result<(), KernelError> {
        if files.is_empty() {
            return Ok(());
        }

        // The kernel takes the actions as Arrow data. Its JSON parser builds that for any schema.
        let actions: StringArray = files.iter().map(add_action_json).map(Some).collect();
        let actions = RecordBatch::try_from_iter([("json", Arc::new(actions) as ArrayRef)])?;
        let actions: Box<dyn EngineData> = Box::new(ArrowEngineData::new(actions));

        let generic_fields = commit.add_files_schema().fields();
        let mut fields: Vec<_> = generic_fields
            .filter(|field| field.name() != "stats")
            .cloned()
            .collect();
        let statistics_type = commit.stats_schema()?.as_ref().clone();
        fields.push(StructField::nullable("stats", statistics_type));
        let schema = Arc::new(StructType::try_new(fields)?);

        commit.add_files(self.engine.json_handler().parse_json(actions, schema)?);
        Ok(())
    }
}

fn add_action_json(file: &DataFile) -> String {
    let statistics: serde_json::Value = serde_json::from_str(&file.statistics).unwrap_or_default();
    let action = json!({
        "path": file.name,
        "partitionValues": { PARTITION_COLUMN: file.day },
        "size": file.bytes,
        "modificationTime": file.written_at,
        "stats": statistics,
    });
    action.to_string()
}
