//! What a Delta table must be like for Tejo to write to it.
//!
//! All of it is checked before a row enters a checkpoint. A transaction that the table refused
//! after its checkpoint was complete could neither be committed nor be taken back.

use delta_kernel::{
    Engine, FilteredEngineData, KernelError, KernelResultIterator, Snapshot, SnapshotRef,
    committer::{CommitMetadata, CommitResponse, Committer, PublishMetadata},
    schema::{DataType, StructField},
    table_features::{ColumnMappingMode, Operation, TableFeature},
    transaction::UpdateTableOperation,
};
use tejo_core::{Error, ErrorKind, Result, Span};

use super::{DEFAULT_RETENTION, DeltaLog, ENGINE_INFO};
use crate::{
    schema::{ColumnType, PARTITION_COLUMN},
    storage::DataFile,
};

/// The columns that readers of a change data feed add themselves.
const CHANGE_FEED_COLUMNS: [&str; 3] = ["_change_type", "_commit_version", "_commit_timestamp"];

/// The features of a table that restrict which columns can be added to it. By default it has none.
#[derive(Clone, Copy, Default)]
pub(crate) struct ColumnRestrictions {
    /// The kernel cannot change the schema of a table that allows default values.
    allows_defaults: bool,
    has_change_feed: bool,
}

impl ColumnRestrictions {
    pub(crate) fn of(snapshot: &Snapshot) -> Self {
        let config = snapshot.table_configuration();
        Self {
            allows_defaults: config.is_feature_enabled(&TableFeature::AllowColumnDefaults),
            has_change_feed: config.is_feature_enabled(&TableFeature::ChangeDataFeed),
        }
    }

    /// Fails, with the reason, if the table would refuse this change of its schema.
    pub(crate) fn check(self, before: &ColumnType, after: &ColumnType) -> Result<(), String> {
        if self.allows_defaults && before != after {
            return Err(
                "it needs a new column, which Tejo cannot add to a table that allows default \
                 values; add the column with another writer, start the pipeline again, and send \
                 the record in anew"
                    .into(),
            );
        }

        let mut names = after.columns().iter().map(|column| column.name.as_str());
        if self.has_change_feed
            && let Some(name) = names.find(|name| is_change_feed_column(name))
        {
            return Err(format!(
                "field `{name}`: the table's change data feed reserves that name; rename the field"
            ));
        }
        Ok(())
    }
}

/// Whether rows must keep their ids when they are rewritten. Tejo's files have no row ids.
pub(crate) fn has_row_tracking(snapshot: &Snapshot) -> bool {
    let config = snapshot.table_configuration();
    config.is_feature_enabled(&TableFeature::RowTracking)
}

impl DeltaLog {
    /// Fails if Tejo cannot write to this version of the table. Each version that is read must
    /// pass.
    pub(super) fn check_requirements(&self, snapshot: &Snapshot) -> Result {
        let config = snapshot.table_configuration();
        if !is_partitioned_by_day(snapshot) {
            return Err(self.unsupported("is not partitioned by a date `dt` alone"));
        }
        if config.column_mapping_mode() != ColumnMappingMode::None {
            return Err(self.unsupported("maps its columns' names"));
        }
        if let Err(cause) = config.ensure_operation_supported(Operation::Write) {
            let version = config.protocol().min_writer_version();
            let reason = format!(
                "has writer version {version}, with a feature that Tejo cannot write ({cause})"
            );
            return Err(self.unsupported(&reason).with_source(cause));
        }
        if config.is_feature_enabled(&TableFeature::MaterializePartitionColumns) {
            return Err(self.unsupported(
                "has the feature `materializePartitionColumns`, and Tejo's files have no column \
                 `dt`",
            ));
        }

        let schema = snapshot.schema();
        let mut data_fields = schema
            .fields()
            .filter(|field| field.name() != PARTITION_COLUMN);
        if !data_fields.all(is_fully_nullable) {
            return Err(self.unsupported("has a column that takes no nulls"));
        }

        let configured = snapshot.table_properties().deleted_file_retention_duration;
        let table_retention = configured.unwrap_or(DEFAULT_RETENTION);
        if self.retention(snapshot) > table_retention {
            return Err(self.unsupported(&format!(
                "remembers replaced files for only {}, which is less than `retain`",
                Span(table_retention)
            )));
        }
        Ok(())
    }

    /// Goes through a commit without writing it, since the kernel makes some of its checks only
    /// then.
    pub(crate) fn check_commit(&self, snapshot: SnapshotRef) -> Result {
        let Err(cause) = self.dry_run(snapshot) else {
            return Ok(());
        };
        let refusal = self.unsupported(&format!("would refuse Tejo's commits ({cause:.300})"));
        let error = self.kernel_error(cause);
        if error.kind() == ErrorKind::Retryable {
            Err(error)
        } else {
            Err(refusal.with_source(error))
        }
    }

    fn dry_run(&self, snapshot: SnapshotRef) -> Result<(), KernelError> {
        let file = DataFile {
            name: "dry-run.parquet".into(),
            day: Some("1970-01-01".into()),
            // A table that tracks rows numbers them by this.
            statistics: r#"{"numRecords":1}"#.into(),
            ..DataFile::default()
        };
        let mut commit = snapshot
            .update_table(UpdateTableOperation::StreamingUpdate, ENGINE_INFO, true)
            .build(&*self.engine, Box::new(DryRunCommitter))?;
        self.add_files(&mut commit, &[file])?;
        commit.commit(&*self.engine).map(drop)
    }

    /// `reason` continues a sentence whose subject is the table.
    fn unsupported(&self, reason: &str) -> Error {
        Error::permanent(format!(
            "{} {reason}; change that, or choose another table",
            self.location
        ))
    }
}

fn is_change_feed_column(name: &str) -> bool {
    CHANGE_FEED_COLUMNS
        .iter()
        .any(|reserved| name.eq_ignore_ascii_case(reserved))
}

/// Whether the only partition column is `dt`, as a date or as text.
fn is_partitioned_by_day(snapshot: &Snapshot) -> bool {
    let can_hold_date =
        |field: &StructField| [DataType::DATE, DataType::STRING].contains(field.data_type());
    snapshot.table_configuration().logical_partition_columns() == [PARTITION_COLUMN]
        && snapshot
            .schema()
            .field(PARTITION_COLUMN)
            .is_some_and(can_hold_date)
}

/// Whether the column takes nulls, and so do all the fields and items in it.
fn is_fully_nullable(field: &StructField) -> bool {
    field.is_nullable() && has_nullable_children(field.data_type())
}

fn has_nullable_children(data_type: &DataType) -> bool {
    match data_type {
        DataType::Struct(nested) => nested.fields().all(is_fully_nullable),
        DataType::Array(list) => list.contains_null() && has_nullable_children(list.element_type()),
        _ => true,
    }
}

/// Answers every commit with a conflict, so that the kernel checks a transaction and nothing is
/// written.
struct DryRunCommitter;

impl Committer for DryRunCommitter {
    fn commit(
        &self,
        _: &dyn Engine,
        _: KernelResultIterator<'_, FilteredEngineData>,
        commit: CommitMetadata,
    ) -> Result<CommitResponse, KernelError> {
        Ok(CommitResponse::Conflict {
            version: commit.version(),
        })
    }

    fn is_catalog_committer(&self) -> bool {
        false
    }

    fn publish(&self, _: &dyn Engine, _: PublishMetadata) -> Result<(), KernelError> {
        Ok(())
    }
}
