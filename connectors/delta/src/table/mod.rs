//! The table that a pipeline writes to, in either format: Delta, or plain Parquet with no log.
//!
//! The operators use a table through [`TargetTable`], whose methods choose by the format. Those
//! that touch the store block.

mod plain;
mod resume;

use std::{sync::Arc, time::Duration};

pub(crate) use plain::remove_abandoned_files;
use tejo_core::{Result, Size};

use crate::{
    connector::DeltaOptions,
    log::{ColumnRestrictions, DeltaLog, table_schema},
    schema::{ColumnType, PARTITION_COLUMN},
    storage::{DataFile, OWN_FILE_PREFIX, TableLocation, unique_id},
    transaction::Transaction,
};

/// A handle on a table, which need not exist yet. Its clones share one view of the log.
#[derive(Clone)]
pub(crate) struct TargetTable {
    pub(crate) location: Arc<TableLocation>,
    /// The log of a Delta table. A plain table has none.
    pub(crate) log: Option<Arc<DeltaLog>>,
    /// The memory for rows that are not yet in a file.
    pub(crate) buffer_bytes: usize,
    /// The size of a file that compaction aims at.
    pub(crate) target_file_bytes: u64,
}

/// The columns that a table has, and the rules for adding more.
#[derive(Default)]
pub(crate) struct ExistingSchema {
    /// The columns, without the partition column.
    pub(crate) schema: ColumnType,
    pub(crate) restrictions: ColumnRestrictions,
}

impl TargetTable {
    /// A Delta table if there are `delta` options, and otherwise a plain one.
    pub(crate) fn new(
        location: Arc<TableLocation>,
        buffer: Size,
        delta: Option<&DeltaOptions>,
    ) -> Self {
        let log = delta.map(|options| {
            let retain = options.retain.map(Duration::from);
            Arc::new(DeltaLog::new(location.clone(), retain))
        });
        let file_size = delta.cloned().unwrap_or_default().file_size;
        Self {
            location,
            log,
            buffer_bytes: buffer.0 as usize,
            target_file_bytes: file_size.0,
        }
    }

    /// The description of a file that is yet to be written, with a name that no other has.
    pub(crate) fn new_file(&self, day: &str) -> DataFile {
        let id = unique_id();
        let name = match self.log {
            Some(_) => format!("{PARTITION_COLUMN}={day}/{OWN_FILE_PREFIX}{id}.parquet"),
            None => plain::pending_file_name(&id),
        };
        DataFile {
            name,
            day: Some(day.to_owned()),
            ..DataFile::default()
        }
    }

    /// Reads the table's schema. A table that does not exist yet has no columns.
    pub(crate) fn read_schema(&self) -> Result<ExistingSchema> {
        let Some(log) = &self.log else {
            return Ok(ExistingSchema {
                schema: plain::read_schema(&self.location)?,
                restrictions: ColumnRestrictions::default(),
            });
        };
        let Some(snapshot) = log.refresh()? else {
            return Ok(ExistingSchema::default());
        };
        Ok(ExistingSchema {
            schema: table_schema(&snapshot),
            restrictions: ColumnRestrictions::of(&snapshot),
        })
    }

    /// The files that a reader of the table would read now.
    pub(crate) fn committed_files(&self) -> Result<Vec<DataFile>> {
        let Some(log) = &self.log else {
            return plain::committed_files(&self.location);
        };
        let Some(snapshot) = log.refresh()? else {
            return Ok(Vec::new());
        };
        let live_files = log.live_files(&snapshot)?;
        Ok(live_files.into_iter().map(|live| live.file).collect())
    }

    /// Checks that a sink can go on from its `restored` state, and returns the number after which
    /// its transactions continue.
    ///
    /// It fails if the table has the other format, would refuse a commit, or is not as that state
    /// left it.
    pub(crate) fn check(&self, restored: Option<&Transaction>, is_rewound: bool) -> Result<i64> {
        match &self.log {
            Some(log) => resume::check_delta_table(&self.location, log, restored, is_rewound),
            None => {
                plain::check_has_no_log(&self.location)?;
                Ok(restored.map_or(0, |transaction| transaction.number))
            }
        }
    }

    /// Shows a transaction's files to readers. It does no harm to repeat this.
    pub(crate) fn commit(&self, transaction: &Transaction) -> Result {
        match &self.log {
            Some(log) => log.append(transaction),
            None => plain::commit(&self.location, &transaction.files),
        }
    }
}
