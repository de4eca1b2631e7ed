//! A table of either format, as it is stored. All of this blocks.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use tejo_core::{Error, Result, Size};

use crate::{
    connector::DeltaOptions,
    location::Location,
    log::{Log, NewColumns},
    parquet::DataFile,
    plain,
    schema::{Kind, PARTITION},
};

/// What the names of Tejo's own files in a Delta table begin with.
pub(crate) const OWN: &str = "tejo-";

#[derive(Clone)]
pub(crate) struct Table {
    pub(crate) location: Arc<Location>,
    /// Plain Parquet has none.
    pub(crate) log: Option<Arc<Log>>,
    pub(crate) buffer: usize,
    pub(crate) file_size: u64,
}

/// What a checkpoint holds for the sink: its latest transaction.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Transaction {
    /// Tells this pipeline's state from all other writers.
    pub(crate) writer: String,
    /// How many transactions it has had, this one included.
    pub(crate) number: i64,
    /// Empty once it has been committed.
    pub(crate) files: Vec<DataFile>,
    /// A [`Kind`] in JSON.
    pub(crate) schema: String,
}

/// Thirty-two hexadecimal digits that no other call gives.
pub(crate) fn unique() -> String {
    format!(
        "{:016x}{:016x}",
        jiff::Timestamp::now().as_nanosecond() as u64,
        fastrand::u64(..)
    )
}

impl Table {
    pub(crate) fn new(location: Arc<Location>, buffer: Size, delta: Option<&DeltaOptions>) -> Self {
        let log = delta.map(|options| {
            Arc::new(Log::new(
                location.clone(),
                options.retain.map(Duration::from),
            ))
        });
        Self {
            log,
            location,
            buffer: buffer.0 as usize,
            file_size: delta.cloned().unwrap_or_default().file_size.0,
        }
    }

    /// A name for a new file.
    pub(crate) fn new_file(&self, day: &str) -> DataFile {
        let name = match self.log {
            Some(_) => format!("{PARTITION}={day}/{OWN}{}.parquet", unique()),
            None => plain::pending_name(),
        };
        DataFile {
            name,
            day: Some(day.to_owned()),
            ..DataFile::default()
        }
    }

    /// Its columns without `dt`, and which it would take beyond those. It has none if it does not
    /// exist yet.
    pub(crate) fn schema(&self) -> Result<(Kind, NewColumns)> {
        let Some(log) = &self.log else {
            return Ok((plain::schema(&self.location)?, NewColumns::default()));
        };
        Ok(log
            .refresh()?
            .map(|snapshot| (Log::columns(&snapshot), NewColumns::of(&snapshot)))
            .unwrap_or_default())
    }

    pub(crate) fn files(&self) -> Result<Vec<DataFile>> {
        let Some(log) = &self.log else {
            return plain::files(&self.location);
        };
        let files = log
            .refresh()?
            .map(|snapshot| log.files(&snapshot))
            .transpose()?;
        Ok(files.into_iter().flatten().map(|(file, _)| file).collect())
    }

    /// Fails if it is of the other format, would refuse a commit, or is not where `resume` left it.
    /// Gives the number to count on from.
    pub(crate) fn check(&self, resume: Option<&Transaction>, is_rewound: bool) -> Result<i64> {
        let location = &self.location;
        let number = resume.map_or(0, |resume| resume.number);
        let Some(log) = &self.log else {
            return plain::check(location).map(|()| number);
        };
        let is_foreign = |file: &object_store::ObjectMeta| {
            file.location
                .filename()
                .is_some_and(|name| !name.starts_with(OWN))
        };
        let snapshot = log.refresh()?;
        if snapshot.is_none() && location.data_files()?.iter().any(is_foreign) {
            return Err(Error::usage(format!(
                "{location} has Parquet files and no Delta log; add `?format=parquet`, or \
                 choose another place"
            )));
        }
        if let Some(snapshot) = &snapshot {
            log.check_commit(snapshot.clone())?;
        }
        let Some(resume) = resume else { return Ok(0) };
        let committed = log.committed(&resume.writer)?;
        if committed > number && !is_rewound {
            return Err(Error::state_mismatch(format!(
                "{location} has commits that are newer than this pipeline's state; use the \
                 state that wrote them"
            )));
        }
        let is_pending = !resume.files.is_empty();
        let mut is_whole = committed >= number - i64::from(is_pending);
        for file in resume.files.iter().filter(|_| committed < number) {
            is_whole = is_whole && location.exists(&location.path(&file.name)?)?;
        }
        if !is_whole {
            return Err(Error::state_mismatch(format!(
                "{location} lacks rows that this pipeline wrote, so it is another table, was \
                 cut back, or has had a commit overwritten; give the table as this pipeline left \
                 it"
            )));
        }
        if let Some(snapshot) = &snapshot
            && let Some(lost) = log.first_gap(snapshot, &resume.writer)?
        {
            return Err(Error::state_mismatch(format!(
                "{location} lacks the rows of this pipeline's transaction {lost}, whose commit \
                 another writer has overwritten; restore that commit from a backup"
            )));
        }
        Ok(number.max(committed))
    }

    /// It does no harm to repeat it.
    pub(crate) fn commit(&self, transaction: &Transaction) -> Result {
        match &self.log {
            Some(log) => log.append(transaction),
            None => plain::commit(&self.location, &transaction.files),
        }
    }
}
