//! Removes what no reader of a Delta table needs any more. All of this blocks.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use object_store::ObjectMeta;
use tejo_core::{Result, Timestamp, engine::disk};

use crate::{location::Location, log::Log, stored::OWN};

/// A file that no commit names is kept at least this long, since its writer may be down and commit
/// it on its return.
const ABANDONED: Duration = Duration::from_secs(7 * 86_400);
const LOG_RETENTION: Duration = Duration::from_secs(30 * 86_400);

fn ago(span: Duration) -> i64 {
    Timestamp::now()
        .millis()
        .saturating_sub(span.as_millis().try_into().unwrap_or(i64::MAX))
}

fn written(file: &ObjectMeta) -> i64 {
    file.last_modified.timestamp_millis()
}

pub(crate) fn vacuum(location: &Location, log: &Log) -> Result {
    // Whatever is listed, and committed by the time that the log is read, is seen to be in use.
    let files = location.data_files()?;
    let Some(snapshot) = log.refresh()? else {
        return Ok(());
    };
    let live = log
        .files(&snapshot)?
        .into_iter()
        .map(|(file, _)| location.path(&file.name))
        .collect::<Result<HashSet<_>>>()?;
    let removed: HashMap<_, _> = log
        .removals(&snapshot)?
        .into_iter()
        .filter_map(|(name, at)| Some((location.path(&name).ok()?, at)))
        .collect();
    let replaced = ago(log.retention(&snapshot));
    let abandoned = ago(log.retention(&snapshot).max(ABANDONED));
    let is_garbage = |file: &ObjectMeta| match removed.get(&file.location) {
        _ if live.contains(&file.location) => false,
        Some(at) => *at < replaced,
        None => {
            written(file) < abandoned
                && file
                    .location
                    .filename()
                    .is_some_and(|name| name.starts_with(OWN))
        }
    };
    location.delete(
        files
            .into_iter()
            .filter(is_garbage)
            .map(|file| file.location)
            .collect(),
    )?;
    location
        .folder
        .iter()
        .try_for_each(|folder| remove_fragments(folder))?;

    let properties = snapshot.table_properties();
    if properties.enable_expired_log_cleanup == Some(false) {
        return Ok(());
    }
    clean_log(
        location,
        ago(properties
            .log_retention_duration
            .unwrap_or(LOG_RETENTION)
            .max(Duration::from_secs(3600))),
    )
}

/// In a folder, a write that was killed leaves `NAME#N`, which a listing does not show.
fn remove_fragments(folder: &std::path::Path) -> Result {
    for (_, day) in disk::list(folder)?
        .into_iter()
        .filter(|(_, path)| path.is_dir())
    {
        for (_, path) in disk::list(&day)?
            .into_iter()
            .filter(|(name, _)| name.starts_with(OWN) && name.contains('#'))
        {
            let age = path
                .metadata()
                .and_then(|found| found.modified())
                .ok()
                .and_then(|at| at.elapsed().ok());
            if age.is_some_and(|age| age > Duration::from_secs(86_400)) {
                std::fs::remove_file(&path).map_err(disk::failed("remove", &path))?;
            }
        }
    }
    Ok(())
}

/// Removes the log before the newest checkpoint that is older than `cutoff`, so every version since
/// can still be read.
fn clean_log(location: &Location, cutoff: i64) -> Result {
    let version = |file: &ObjectMeta| {
        let is_direct = file.location.parts().count() == location.root.parts().count() + 2;
        file.location
            .filename()
            .filter(|_| is_direct)?
            .split_once('.')?
            .0
            .parse::<u64>()
            .ok()
    };
    let mut files = location.list("_delta_log")?;
    let is_old_checkpoint = |file: &&ObjectMeta| {
        file.location.as_ref().ends_with(".checkpoint.parquet") && written(file) < cutoff
    };
    let first_kept = files
        .iter()
        .filter(is_old_checkpoint)
        .filter_map(version)
        .max()
        .unwrap_or(0);
    files.retain(|file| version(file).is_some_and(|own| own < first_kept));
    files.sort_by_key(version);
    location.delete(files.into_iter().map(|file| file.location).collect())
}
