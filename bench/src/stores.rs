//! The load of deduplication on three stores: look a random key up, add it, and sync every 250,000
//! keys.

use std::{io::Write, path::Path, time::Instant};

use tejo::{Error, Result, prelude::*};

const SYNC_EVERY: u64 = 250_000;
const CACHE_BYTES: u64 = 128_000_000;

/// A value about as long as the one that `dedup` stores for a key.
const VALUE: [u8; 6] = [0; 6];

/// A key that looks random, and differs for each number.
fn key(number: u64) -> String {
    let scrambled = u128::from(number).wrapping_mul(0x9E37_79B9_7F4A_7C15_F39C_C060_5CED_C835);
    format!("{scrambled:032x}")
}

fn is_sync_due(number: u64) -> bool {
    (number + 1).is_multiple_of(SYNC_EVERY)
}

/// Runs the load on one store. Each store should have a process of its own, for its peak memory.
pub(crate) fn measure(store: &str, keys: u64) -> Result {
    let folder = tempfile::tempdir()?;
    let began = Instant::now();
    match store {
        "sled" => load_sled(folder.path(), keys).map_err(store_error)?,
        "fjall" => load_fjall(folder.path(), keys).map_err(store_error)?,
        _ => load_tejo(folder.path(), keys)?,
    }

    let bytes_per_key = bytes_on_disk(folder.path()) / keys;
    let peak = peak_memory()?;
    let rate = keys as f64 / began.elapsed().as_secs_f64();
    println!(
        "{store}: {rate:.0} keys a second, {bytes_per_key} bytes a key on disk, {peak} of memory"
    );
    Ok(())
}

fn store_error(cause: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::permanent(&cause).with_source(cause)
}

fn load_sled(folder: &Path, keys: u64) -> sled::Result<()> {
    let db = sled::Config::new()
        .path(folder)
        .cache_capacity(CACHE_BYTES)
        .open()?;
    for number in 0..keys {
        let key = key(number);
        if !db.contains_key(&key)? {
            db.insert(key.as_str(), &VALUE)?;
        }
        if is_sync_due(number) {
            db.flush()?;
        }
    }
    Ok(())
}

fn load_fjall(folder: &Path, keys: u64) -> fjall::Result<()> {
    let db = fjall::Database::builder(folder)
        .cache_size(CACHE_BYTES)
        .manual_journal_persist(true)
        .open()?;
    let options = || fjall::KeyspaceCreateOptions::default().manual_journal_persist(true);
    let keyspace = db.keyspace("seen", options)?;

    for number in 0..keys {
        let key = key(number);
        if !keyspace.contains_key(&key)? {
            keyspace.insert(key.as_str(), VALUE)?;
        }
        if is_sync_due(number) {
            db.persist(fjall::PersistMode::SyncData)?;
        }
    }
    Ok(())
}

fn load_tejo(folder: &Path, keys: u64) -> Result {
    let pipeline = Pipeline::new("stores")
        .parallelism(1)
        .state_dir(folder)
        .checkpoint_interval(Duration::from_millis(250));
    pipeline
        .source("in", items(0..u64::MAX))
        .filter(move |number| *number < keys)
        .map(key)
        .key_by(String::clone)
        .on_disk()
        .dedup("seen")
        .firsts()
        .discard("out");

    let handle = pipeline.start()?;
    while handle.observe().totals.records_out < keys && handle.outcome().is_none() {
        std::thread::sleep(Duration::from_millis(10));
    }
    handle.stop();
    handle.wait()?;
    Ok(())
}

/// The size of a file, or of all files below a folder.
fn bytes_on_disk(path: &Path) -> u64 {
    match path.read_dir() {
        Ok(entries) => entries
            .flatten()
            .map(|entry| bytes_on_disk(&entry.path()))
            .sum(),
        Err(_) => path.metadata().map_or(0, |file| file.len()),
    }
}

/// The process's peak resident memory, as Linux prints it.
fn peak_memory() -> Result<String> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    Ok(peak.unwrap_or_default().trim().to_owned())
}

/// Prints events with distinct keys for `ingest`, and then copies of the first thousand.
pub(crate) fn events(from: u64, to: u64) -> Result {
    let mut out = std::io::BufWriter::with_capacity(1 << 16, std::io::stdout().lock());
    for number in (from..to).chain(0..1000) {
        let id = key(number);
        let time = 1_573_430_400_000 + number * 10;
        writeln!(
            out,
            r#"{{"event_id":"{id}","event_timestamp":{time},"ad_id":{number}}}"#
        )?;
    }
    Ok(out.flush()?)
}
