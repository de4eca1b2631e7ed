//! Partitioned Parquet with no log. A file is written under another name, and committed by moving
//! it. All of this blocks.

use std::sync::Arc;

use delta_kernel::{engine::arrow_conversion::TryFromArrow, schema::StructType};
use object_store::ObjectStoreExt;
use tejo_core::{Error, Result, Timestamp};

use crate::{
    location::Location,
    parquet::{DataFile, FileReader},
    schema::{Kind, PARTITION},
    stored::unique,
};

/// Readers pass over names that begin with `_`.
const PENDING: &str = "_pending";

/// A pending file that is older is left over from a crash.
const ABANDONED: i64 = 7 * 86_400_000;

pub(crate) fn pending_name() -> String {
    format!("{PENDING}/{}", unique())
}

pub(crate) fn check(location: &Location) -> Result {
    match location.is_empty("_delta_log")? {
        true => Ok(()),
        false => Err(Error::usage(format!(
            "{location} has a Delta log; leave out `?format=parquet`, or choose another place"
        ))),
    }
}

pub(crate) fn files(location: &Location) -> Result<Vec<DataFile>> {
    let describe = |file: object_store::ObjectMeta| {
        let parts = file
            .location
            .prefix_match(&location.root)
            .into_iter()
            .flatten();
        let escaped = |part: &str| {
            percent_encoding::utf8_percent_encode(part, percent_encoding::NON_ALPHANUMERIC)
                .to_string()
        };
        let name = parts
            .map(|part| escaped(part.as_ref()))
            .collect::<Vec<_>>()
            .join("/");
        DataFile {
            name,
            bytes: file.size,
            written: file.last_modified.timestamp_millis(),
            ..DataFile::default()
        }
    };
    Ok(location.data_files()?.into_iter().map(describe).collect())
}

/// Each file has all the columns that there were when it was written.
pub(crate) fn schema(location: &Arc<Location>) -> Result<Kind> {
    let mut files = files(location)?;
    let mut schema = Kind::default();
    files.sort_by_key(|file| std::cmp::Reverse(file.written));
    // The files of one commit may have been written before and after a change, within one tick of
    // the store's clock.
    for file in files.iter().take(16) {
        let own =
            StructType::try_from_arrow(FileReader::open(location, file, None)?.schema().clone());
        let own = Kind::of_fields(
            own.map_err(|cause| location.failed(&cause))?
                .fields()
                .filter(|field| field.name() != PARTITION),
        );
        let differs = |how| {
            Error::permanent(format!(
                "the files of {location} differ: {how}; choose another place"
            ))
        };
        schema
            .merge(&own, &mut Vec::new(), &mut |_, _| {})
            .map_err(differs)?;
    }
    Ok(schema)
}

pub(crate) fn commit(location: &Location, files: &[DataFile]) -> Result {
    for file in files {
        let day = file.day.as_deref().unwrap_or_default();
        let name = file
            .name
            .trim_start_matches(PENDING)
            .trim_start_matches('/');
        let from = location.path(&file.name)?;
        let to = location.path(&format!("{PARTITION}={day}/part-{name}.parquet"))?;
        if location.exists(&from)? {
            location.wait(location.store.rename(&from, &to))?;
        } else if !location.exists(&to)? {
            return Err(Error::state_mismatch(format!(
                "{location} has lost the pending file {}; put it back",
                file.name
            )));
        }
    }
    Ok(())
}

pub(crate) fn remove_abandoned(location: &Location) -> Result {
    let before = Timestamp::now().millis() - ABANDONED;
    let old = location
        .list(PENDING)?
        .into_iter()
        .filter(|file| file.last_modified.timestamp_millis() < before);
    location.delete(old.map(|file| file.location).collect())
}
