//! What a Delta table must be like for Tejo to write to it. All of it is checked before a row
//! enters a checkpoint.

use delta_kernel::{
    Engine, FilteredEngineData, KernelError, KernelResultIterator, Snapshot, SnapshotRef,
    committer::{CommitMetadata, CommitResponse, Committer, PublishMetadata},
    schema::DataType,
    table_features::{ColumnMappingMode, Operation, TableFeature},
    transaction::UpdateTableOperation,
};
use tejo_core::{Error, ErrorKind, Result, Span};

use super::{Log, WEEK, WRITER};
use crate::{
    parquet::DataFile,
    schema::{Kind, PARTITION},
};

/// The columns that readers of a change data feed add themselves.
const CHANGE_FEED_COLUMNS: [&str; 3] = ["_change_type", "_commit_version", "_commit_timestamp"];

/// Which columns can be added to a table.
#[derive(Clone, Copy, Default)]
pub(crate) struct NewColumns {
    /// The kernel cannot change the schema of a table that allows default values.
    allows_defaults: bool,
    has_change_feed: bool,
}

impl NewColumns {
    pub(crate) fn of(snapshot: &Snapshot) -> Self {
        let settings = snapshot.table_configuration();
        Self {
            allows_defaults: settings.is_feature_enabled(&TableFeature::AllowColumnDefaults),
            has_change_feed: settings.is_feature_enabled(&TableFeature::ChangeDataFeed),
        }
    }

    /// Why the table would refuse to go from the columns `before` to the columns `after`.
    pub(crate) fn refusal(self, before: &Kind, after: &Kind) -> Option<String> {
        if self.allows_defaults && before != after {
            return Some(
                "it needs a new column, which Tejo cannot add to a table that allows default \
                 values; add the column with another writer, start the pipeline again, and send \
                 the record in anew"
                    .into(),
            );
        }
        let is_reserved = |name: &str| {
            CHANGE_FEED_COLUMNS
                .iter()
                .any(|reserved| name.eq_ignore_ascii_case(reserved))
        };
        let reserved = after
            .columns()
            .iter()
            .find(|column| self.has_change_feed && is_reserved(&column.name))?;
        Some(format!(
            "field `{}`: the table's change data feed reserves that name; rename the field",
            reserved.name
        ))
    }
}

fn takes_null(kind: &DataType) -> bool {
    match kind {
        DataType::Struct(inner) => inner
            .fields()
            .all(|field| field.is_nullable() && takes_null(field.data_type())),
        DataType::Array(list) => list.contains_null() && takes_null(list.element_type()),
        _ => true,
    }
}

/// Answers every commit with a conflict, so that the kernel checks a transaction and nothing is
/// written.
struct DryRun;

impl Committer for DryRun {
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

impl Log {
    fn unfit(&self, why: &str) -> Error {
        Error::permanent(format!(
            "{} {why}; change that, or choose another table",
            self.location
        ))
    }

    /// Each version of the table that is read must pass this.
    pub(super) fn check(&self, snapshot: &Snapshot) -> Result {
        let settings = snapshot.table_configuration();
        let schema = snapshot.schema();
        let remembered = snapshot
            .table_properties()
            .deleted_file_retention_duration
            .unwrap_or(WEEK);
        let is_by_day = settings.logical_partition_columns() == [PARTITION]
            && schema.field(PARTITION).is_some_and(|field| {
                [DataType::DATE, DataType::STRING].contains(field.data_type())
            });
        let why = if !is_by_day {
            "is not partitioned by a date `dt` alone".to_owned()
        } else if settings.column_mapping_mode() != ColumnMappingMode::None {
            "maps its columns' names".to_owned()
        } else if let Err(cause) = settings.ensure_operation_supported(Operation::Write) {
            let version = settings.protocol().min_writer_version();
            format!("has writer version {version}, with a feature that Tejo cannot write ({cause})")
        } else if settings.is_feature_enabled(&TableFeature::MaterializePartitionColumns) {
            "has the feature `materializePartitionColumns`, and Tejo's files have no column `dt`"
                .to_owned()
        } else if !Self::data_fields(snapshot)
            .iter()
            .all(|field| field.is_nullable() && takes_null(field.data_type()))
        {
            "has a column that takes no nulls".to_owned()
        } else if self.retention(snapshot) > remembered {
            format!(
                "remembers replaced files for only {}, which is less than `retain`",
                Span(remembered)
            )
        } else {
            return Ok(());
        };
        Err(self.unfit(&why))
    }

    /// Goes through a commit without writing it, since the kernel makes some of its checks only
    /// then.
    pub(crate) fn check_commit(&self, snapshot: SnapshotRef) -> Result {
        let file = DataFile {
            name: "dry-run.parquet".into(),
            day: Some("1970-01-01".into()),
            // A table that tracks rows numbers them by this.
            statistics: r#"{"numRecords":1}"#.into(),
            ..DataFile::default()
        };
        let builder = snapshot.update_table(UpdateTableOperation::StreamingUpdate, WRITER, true);
        let outcome = builder
            .build(&*self.engine, Box::new(DryRun))
            .and_then(|mut transaction| {
                transaction.add_files(self.additions(&transaction, &[file])?);
                transaction.commit(&*self.engine)
            });
        let Err(cause) = outcome else { return Ok(()) };
        let refusal = self.unfit(&format!("would refuse Tejo's commits ({cause:.300})"));
        Err(Some(self.failed(cause))
            .filter(|failure| failure.kind() == ErrorKind::Retryable)
            .unwrap_or(refusal))
    }

    /// Rows that are rewritten would have to keep their ids, and Tejo's files have none.
    pub(crate) fn tracks_rows(snapshot: &Snapshot) -> bool {
        snapshot
            .table_configuration()
            .is_feature_enabled(&TableFeature::RowTracking)
    }
}
