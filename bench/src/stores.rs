//! The load of deduplication on three stores: look a random key up, add it, and sync every 250,000
//! keys.

use std::{path::Path, time::Instant};

use tejo::{Error, Result, prelude::*};

const SYNC_EVERY: u64 = 250_000;
const CACHE: u64 = 128_000_000;

fn key(number: u64) -> String {
    format!(
        "{:032x}",
        u128::from(number).wrapping_mul(0x9E37_79B9_7F4A_7C15_F39C_C060_5CED_C835)
    )
}

fn size(path: &Path) -> u64 {
    match path.read_dir() {
        Ok(entries) => entries.flatten().map(|entry| size(&entry.path())).sum(),
        Err(_) => path.metadata().map_or(0, |file| file.len()),
    }
}

fn load<E: std::fmt::Display>(
    keys: u64,
    mut add: impl FnMut(&str, bool) -> Result<(), E>,
) -> Result {
    (0..keys)
        .try_for_each(|number| add(&key(number), number % SYNC_EVERY == SYNC_EVERY - 1))
        .map_err(Error::permanent)
}

/// Each store should have a process of its own, for its peak memory.
pub(crate) fn measure(store: &str, keys: u64) -> Result {
    let folder = tempfile::tempdir()?;
    let began = Instant::now();
    let seen = [0_u8; 6];
    match store {
        "sled" => {
            let db = sled::Config::new()
                .path(folder.path())
                .cache_capacity(CACHE)
                .open()
                .map_err(Error::permanent)?;
            load(keys, |key, syncs| {
                if !db.contains_key(key)? {
                    db.insert(key, &seen)?;
                }
                if syncs { db.flush().map(drop) } else { Ok(()) }
            })?;
        }
        "fjall" => {
            let db = fjall::Database::builder(folder.path())
                .cache_size(CACHE)
                .manual_journal_persist(true)
                .open()
                .map_err(Error::permanent)?;
            let options = || fjall::KeyspaceCreateOptions::default().manual_journal_persist(true);
            let space = db.keyspace("seen", options).map_err(Error::permanent)?;
            load(keys, |key, syncs| {
                if !space.contains_key(key)? {
                    space.insert(key, seen)?;
                }
                if syncs {
                    db.persist(fjall::PersistMode::SyncData)
                } else {
                    Ok(())
                }
            })?;
        }
        _ => {
            let pipeline = Pipeline::new("stores")
                .parallelism(1)
                .state_dir(folder.path())
                .checkpoint_interval(Duration::from_millis(250));
            let numbers = pipeline
                .source("in", items(0..u64::MAX))
                .filter(move |number| *number < keys);
            numbers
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
        }
    }
    let bytes = size(folder.path());
    let status = std::fs::read_to_string("/proc/self/status")?;
    let peak = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))
        .unwrap_or_default()
        .trim();
    println!(
        "{store}: {:.0} keys a second, {} bytes a key on disk, {peak} of memory",
        keys as f64 / began.elapsed().as_secs_f64(),
        bytes / keys
    );
    Ok(())
}

/// Prints events with distinct keys for `ingest`, and then copies of the first thousand.
pub(crate) fn events(from: u64, to: u64) -> Result {
    use std::io::Write;
    let mut out = std::io::BufWriter::with_capacity(1 << 16, std::io::stdout().lock());
    for number in (from..to).chain(0..1000) {
        writeln!(
            out,
            r#"{{"event_id":"{}","event_timestamp":{},"ad_id":{number}}}"#,
            key(number),
            1_573_430_400_000 + number * 10
        )?;
    }
    Ok(out.flush()?)
}
