//! Fails a pipeline whose source gives nothing usable, instead of turning all its input into dead letters.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;

use crate::{
    Error, Result,
    batch::Stamp,
    runtime::{Context, Setup},
    state::{Restored, Snapshot},
};

/// So many failures before the first success mean that the input is not what the pipeline expects.
const LIMIT: u64 = 100;

/// Watches the first records of a source across all instances of an operator, in the source's order.
pub struct Screening {
    shared: Arc<Shared>,
    instances: usize,
    turn: Tally,
    ever_passed: bool,
}

#[derive(Default)]
struct Shared {
    settled: AtomicBool,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    next_turn: u64,
    early: BTreeMap<u64, Tally>,
    total: Tally,
    ended: usize,
}

#[derive(Default)]
struct Tally {
    /// Failures before the first success.
    failures: u64,
    first_failure: Option<String>,
    passed: bool,
}

impl Screening {
    /// For an operator that takes its source's turns and has incidental state.
    pub fn new(setup: &Setup) -> Self {
        Self { shared: setup.shared(), instances: setup.instances(), turn: Tally::default(), ever_passed: false }
    }

    /// A record was usable.
    pub fn passed(&mut self) {
        (self.turn.passed, self.ever_passed) = (true, true);
    }

    /// Whether no record is known to have been usable yet.
    pub fn is_fresh(&self) -> bool {
        !self.ever_passed && !self.shared.settled.load(Relaxed)
    }

    /// A record was not.
    pub fn failed(&mut self, reason: &str, stamp: Stamp, cx: &Context) {
        if !self.turn.passed {
            self.turn.failures += 1;
            self.turn.first_failure.get_or_insert_with(|| match cx.position(stamp) {
                Some(position) => format!("{position}: {reason}"),
                None => reason.to_owned(),
            });
        }
    }

    /// Fails if the source's first records have now all failed.
    pub fn end_turn(&mut self, turn: u64) -> Result {
        let tally = std::mem::take(&mut self.turn);
        if self.shared.settled.load(Relaxed) {
            return Ok(());
        }
        let progress = &mut *self.shared.progress.lock();
        progress.early.insert(turn, tally);
        while let Some(next) = progress.early.remove(&progress.next_turn).filter(|_| !progress.total.passed) {
            progress.next_turn += 1;
            progress.total.failures += next.failures;
            progress.total.first_failure = progress.total.first_failure.take().or(next.first_failure);
            progress.total.passed = next.passed;
            if progress.total.failures >= LIMIT {
                return Err(progress.total.verdict(&format!("the first {LIMIT} records all failed")));
            }
        }
        self.shared.settled.store(progress.total.passed, Relaxed);
        Ok(())
    }

    /// Fails if the input has ended and all its records failed.
    pub fn end(&mut self) -> Result {
        let progress = &mut *self.shared.progress.lock();
        progress.ended += 1;
        if progress.ended == self.instances && !self.shared.settled.load(Relaxed) && progress.total.failures > 0 {
            return Err(progress.total.verdict("every record failed"));
        }
        Ok(())
    }

    /// Notes in a checkpoint whether screening is over, so that a resumed run does not take the middle for the start.
    pub fn save(&self, snapshot: &mut Snapshot) -> Result {
        snapshot.put(&self.ever_passed)
    }

    /// The inverse of [`save`](Self::save).
    pub fn restore(&mut self, restored: &Restored) -> Result {
        for passed in restored.all::<bool>() {
            self.ever_passed |= passed?;
        }
        self.shared.settled.fetch_or(self.ever_passed, Relaxed);
        Ok(())
    }
}

impl Tally {
    fn verdict(&self, what: &str) -> Error {
        let first = self.first_failure.as_deref().unwrap_or_default();
        Error::permanent(format!("{what}, so this is probably the wrong input or format. The first: {first}"))
    }
}
