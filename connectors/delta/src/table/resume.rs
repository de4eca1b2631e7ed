//! Checks, before a sink opens, that a Delta table agrees with the sink's restored state.
//!
//! The state is the sink's latest transaction. The log must have all the transactions before that
//! one, and may have that one too. A log with fewer has lost rows. A log with more has rows that
//! the pipeline would write again, which is allowed only if the pipeline was rewound on purpose.

use tejo_core::{Error, Result};

use crate::{
    log::DeltaLog,
    storage::{TableLocation, is_own_file},
    transaction::Transaction,
};

/// Returns the number after which the sink's transactions continue.
pub(super) fn check_delta_table(
    location: &TableLocation,
    log: &DeltaLog,
    restored: Option<&Transaction>,
    is_rewound: bool,
) -> Result<i64> {
    let snapshot = log.refresh()?;
    match &snapshot {
        Some(snapshot) => log.check_commit(snapshot.clone())?,
        None => check_is_no_plain_table(location)?,
    }
    let Some(restored) = restored else {
        return Ok(0);
    };

    let committed_number = log.committed_number(&restored.writer_id)?;
    if committed_number > restored.number && !is_rewound {
        return Err(Error::state_mismatch(format!(
            "{location} has commits that are newer than this pipeline's state; use the state that \
             wrote them"
        )));
    }
    if !has_all_rows(location, restored, committed_number)? {
        return Err(Error::state_mismatch(format!(
            "{location} lacks rows that this pipeline wrote, so it is another table, was cut back, \
             or has had a commit overwritten; give the table as this pipeline left it"
        )));
    }
    if let Some(snapshot) = &snapshot
        && let Some(missing) = log.first_missing_number(snapshot, &restored.writer_id)?
    {
        return Err(Error::state_mismatch(format!(
            "{location} lacks the rows of this pipeline's transaction {missing}, whose commit \
             another writer has overwritten; restore that commit from a backup"
        )));
    }
    Ok(restored.number.max(committed_number))
}

/// A place with no log may have Tejo's own files, from a run that ended before its first commit.
fn check_is_no_plain_table(location: &TableLocation) -> Result {
    if location.list_data_files()?.iter().all(is_own_file) {
        return Ok(());
    }
    Err(Error::usage(format!(
        "{location} has Parquet files and no Delta log; add the option `format=parquet`, or choose \
         another place"
    )))
}

/// Whether every row up to the restored transaction is either committed or ready to be.
fn has_all_rows(
    location: &TableLocation,
    restored: &Transaction,
    committed_number: i64,
) -> Result<bool> {
    if committed_number >= restored.number {
        return Ok(true);
    }
    let is_next_to_commit = restored.has_files() && committed_number == restored.number - 1;
    if !is_next_to_commit {
        return Ok(false);
    }
    for file in &restored.files {
        if !location.exists(&location.path(&file.name)?)? {
            return Ok(false);
        }
    }
    Ok(true)
}
