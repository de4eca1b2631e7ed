//! What one key with a million map entries costs, against a key with ten.
//!
//! One run fills the map, and a second one resumes and is measured. So on disk the entries are in
//! files when the measurement begins. Checkpoints are incremental only on disk, so in memory none
//! is taken while the records are timed.

use std::{
    path::Path,
    sync::{Arc, OnceLock},
    time::Instant,
};

use tejo::{Error, Result, Summary, prelude::*};

const SMALL: u64 = 10;
const LARGE: u64 = 1_000_000;

const CHECKPOINT_INTERVAL: Duration = Duration::from_millis(100);

const COUNTS: MapState<u64, u64> = MapState::new("counts");

/// Which entry a record changes.
#[derive(Clone, Copy)]
enum Load {
    /// One of ten that are spread over the map. Both maps then do the same work, and differ only in
    /// their size.
    TenEntries,
    /// Any, at random. The large map then has more changed entries at each checkpoint, and fits no
    /// cache of the processor.
    AnyEntry,
}

/// The records below `size` fill the map, and each later one adds to an entry.
#[derive(Clone)]
struct CountEntries {
    load: Load,
    size: u64,
    records: u64,
    /// When the first and the last record after the filling were handled.
    began: Arc<OnceLock<Instant>>,
    ended: Arc<OnceLock<Instant>>,
}

impl Process<(), u64> for CountEntries {
    type State = ();
    type Output = ();

    fn on_record(&self, number: u64, cx: &mut ProcessContext<'_, (), (), ()>) {
        let key = match self.load {
            _ if number < self.size => number,
            Load::TenEntries => number % SMALL * (self.size / SMALL),
            Load::AnyEntry => (number.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) % self.size,
        };
        cx.map(COUNTS).update(&key, |count| *count += 1);

        if number == self.size {
            self.began.get_or_init(Instant::now);
        } else if number + 1 == self.size + self.records {
            self.ended.get_or_init(Instant::now);
        }
    }
}

struct Cost {
    nanos_per_record: f64,
    /// The medians of the checkpoints.
    checkpoint_bytes: f64,
    checkpoint_millis: f64,
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}

impl CountEntries {
    /// Fills the map, unless the state in `folder` has it. If `is_measured`, a second source then
    /// gives the other records.
    fn run(&self, folder: &Path, is_on_disk: bool, is_measured: bool) -> Result<Summary> {
        let pipeline = Pipeline::new("entries").parallelism(1).state_dir(folder);
        let pipeline = if is_on_disk {
            pipeline
                .state_on_disk()
                .checkpoint_interval(CHECKPOINT_INTERVAL)
        } else {
            pipeline.checkpoint_interval(Duration::MAX)
        };
        let mut numbers = pipeline.source("filling", items(0..self.size));
        if is_measured {
            let load = items(self.size..self.size + self.records);
            numbers = numbers.union(pipeline.source("load", load));
        }
        numbers
            .key_by(|_| ())
            .with_map(COUNTS)
            .process("counts", self.clone())
            .discard("out");
        pipeline.run()
    }
}

fn cost(load: Load, size: u64, records: u64, is_on_disk: bool) -> Result<Cost> {
    let folder = tempfile::tempdir()?;
    let process = CountEntries {
        load,
        size,
        records,
        began: Arc::default(),
        ended: Arc::default(),
    };
    process.run(folder.path(), is_on_disk, false)?;
    let summary = process.run(folder.path(), is_on_disk, true)?;

    let (Some(began), Some(ended)) = (process.began.get(), process.ended.get()) else {
        return Err(Error::usage("give at least 2 records"));
    };
    let checkpoints = summary.checkpoints.iter();
    Ok(Cost {
        nanos_per_record: (*ended - *began).as_secs_f64() * 1e9 / records as f64,
        checkpoint_bytes: median(checkpoints.clone().map(|one| one.bytes as f64)),
        checkpoint_millis: median(checkpoints.map(|one| one.took.as_secs_f64() * 1e3)),
    })
}

/// Prints both costs and their ratio, for each load in memory and on disk.
pub(crate) fn measure(records: u64) -> Result {
    for (load, entries) in [
        (Load::TenEntries, "ten entries"),
        (Load::AnyEntry, "any entry"),
    ] {
        for (is_on_disk, place) in [(false, "in memory"), (true, "on disk")] {
            let small = cost(load, SMALL, records, is_on_disk)?;
            let large = cost(load, LARGE, records, is_on_disk)?;
            let compare = |what: &str, of: fn(&Cost) -> f64| {
                println!(
                    "  {what}: {small:.0} with ten, {large:.0} with a million, ratio {ratio:.2}",
                    small = of(&small),
                    large = of(&large),
                    ratio = of(&large) / of(&small)
                );
            };

            println!("{place}, records change {entries}");
            compare("ns a record", |cost| cost.nanos_per_record);
            if is_on_disk {
                compare("bytes a checkpoint", |cost| cost.checkpoint_bytes);
                compare("ms a checkpoint", |cost| cost.checkpoint_millis);
            }
        }
    }
    Ok(())
}
