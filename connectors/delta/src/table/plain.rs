//! A plain table: partitioned Parquet files with no log.
//!
//! A file is written to a folder that readers skip, and is committed by moving it to its partition.
//! Its final name follows from its pending one, so a repeated commit can tell which have been
//! moved.

use std::{cmp::Reverse, sync::Arc};

use delta_kernel::{engine::arrow_conversion::TryFromArrow, schema::StructType};
use object_store::{ObjectStoreExt, path::Path};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tejo_core::{Error, Result, Timestamp};

use crate::{
    schema::{ColumnType, PARTITION_COLUMN},
    storage::{DataFile, ParquetReader, TableLocation},
};

/// The folder of the files that are not committed yet. Readers skip names that begin with `_`.
const PENDING_FOLDER: &str = "_pending";

/// A pending file that is older than this is taken to be left over from a crash.
const ABANDONED_AFTER_MILLIS: i64 = 7 * 86_400_000;

/// How many of the newest files the schema is read from. One would not do: the files of a commit
/// may have been written before and after a change, within one tick of the store's clock.
const SCHEMA_SAMPLE_FILES: usize = 16;

pub(super) fn pending_file_name(id: &str) -> String {
    format!("{PENDING_FOLDER}/{id}")
}

pub(super) fn check_has_no_log(location: &TableLocation) -> Result {
    if location.has_log()? {
        return Err(Error::usage(format!(
            "{location} has a Delta log; leave out `?format=parquet`, or choose another place"
        )));
    }
    Ok(())
}

pub(super) fn committed_files(location: &TableLocation) -> Result<Vec<DataFile>> {
    let files = location
        .list_data_files()?
        .into_iter()
        .map(|file| DataFile {
            name: relative_url(&file.location, &location.root),
            bytes: file.size,
            written_at: file.last_modified.timestamp_millis(),
            ..DataFile::default()
        });
    Ok(files.collect())
}

/// A file's name as a Delta log would have it.
fn relative_url(path: &Path, root: &Path) -> String {
    let Some(segments) = path.prefix_match(root) else {
        return String::new();
    };
    let escaped: Vec<_> = segments
        .map(|segment| utf8_percent_encode(segment.as_ref(), NON_ALPHANUMERIC).to_string())
        .collect();
    escaped.join("/")
}

/// Each file has all the columns that there were when it was written, so the newest tell the
/// schema.
pub(super) fn read_schema(location: &Arc<TableLocation>) -> Result<ColumnType> {
    let mut files = committed_files(location)?;
    files.sort_by_key(|file| Reverse(file.written_at));

    let mut schema = ColumnType::default();
    for file in files.iter().take(SCHEMA_SAMPLE_FILES) {
        let arrow_schema = ParquetReader::open(location, file, None)?.schema().clone();
        let delta_schema =
            StructType::try_from_arrow(arrow_schema).map_err(|cause| location.error(cause))?;
        let file_schema = ColumnType::from_delta_schema(&delta_schema);
        schema.merge(&file_schema).map_err(|difference| {
            Error::permanent(format!(
                "the files of {location} differ: {difference}; choose another place"
            ))
        })?;
    }
    Ok(schema)
}

/// Moves each file to its partition, unless an earlier attempt has.
pub(super) fn commit(location: &TableLocation, files: &[DataFile]) -> Result {
    for file in files {
        let day = file.day.as_deref().unwrap_or_default();
        let id = file
            .name
            .trim_start_matches(PENDING_FOLDER)
            .trim_start_matches('/');
        let pending = location.path(&file.name)?;
        let committed = location.path(&format!("{PARTITION_COLUMN}={day}/part-{id}.parquet"))?;

        if location.exists(&pending)? {
            location.block_on(location.store.rename(&pending, &committed))?;
        } else if !location.exists(&committed)? {
            return Err(Error::state_mismatch(format!(
                "{location} has lost the pending file {}; put it back",
                file.name
            )));
        }
    }
    Ok(())
}

/// Deletes a plain table's old pending files. Do not call this while the sink's restored
/// transaction may be uncommitted, since its files can be of any age.
pub(crate) fn remove_abandoned_files(location: &TableLocation) -> Result {
    let cutoff = Timestamp::now().millis() - ABANDONED_AFTER_MILLIS;
    let mut files = location.list(PENDING_FOLDER)?;
    files.retain(|file| file.last_modified.timestamp_millis() < cutoff);
    location.delete(files.into_iter().map(|file| file.location).collect())
}
