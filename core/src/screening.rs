//! Fails a pipeline whose source gives nothing usable, instead of turning all its input into dead
//! letters.
//!
//! That is right only where the user can mend the input and start again. What a broker or a journal
//! holds stays as it is, so failing would strand the good records behind the bad ones. Such a
//! source gets a warning, and goes on.

use std::{collections::BTreeMap, sync::atomic::Ordering::Relaxed};

use serde::{Deserialize, Serialize};

use crate::{
    Error, Result,
    batch::Stamp,
    graph::Role,
    runtime::{Context, OperatorCoordinator, Setup},
    state::{Restored, Snapshot},
};

/// So many failures before the first success mean that the input is not what the pipeline expects.
const LIMIT: u64 = 100;

/// Watches the first records of a source across all instances of an operator, in the source's
/// order.
pub struct InputValidator {
    commons: OperatorCoordinator,
    policy: Policy,
    turn: Tally,
    ever_passed: bool,
}

/// What follows when the first records have all failed.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Policy {
    Fail,
    /// The source would have a journal, and so go on, if the pipeline had a state folder.
    FailWithoutState,
    Warn {
        pipeline: String,
        source: String,
    },
}

/// What all instances have told.
#[derive(Default)]
pub(crate) struct Progress {
    next_turn: u64,
    early: BTreeMap<u64, Tally>,
    total: Tally,
    ended: usize,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Finding {
    Turn(u64, Tally, Policy),
    /// One of so many instances has ended.
    End(usize),
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Tally {
    /// Failures before the first success.
    failures: u64,
    first_failure: Option<String>,
    passed: bool,
}

impl InputValidator {
    /// For an operator that takes its source's turns and has incidental state.
    pub fn new(setup: &Setup) -> Self {
        let source = setup.first_source();
        let policy = match source.def.spec.role {
            Role::Source {
                journaled: true, ..
            } if !setup.settings().is_durable() => Policy::FailWithoutState,
            Role::Source {
                journaled: true, ..
            }
            | Role::Source { is_feed: true, .. } => Policy::Warn {
                pipeline: setup.pipeline_name().to_owned(),
                source: source.id.clone(),
            },
            _ => Policy::Fail,
        };
        Self {
            commons: setup.coordinator(),
            policy,
            turn: Tally::default(),
            ever_passed: false,
        }
    }

    /// A record was usable.
    pub fn passed(&mut self) {
        self.turn.passed = true;
        self.ever_passed = true;
    }

    /// Whether no record is known to have been usable yet.
    pub fn is_fresh(&self) -> bool {
        !self.ever_passed && !self.commons.here.is_screened.load(Relaxed)
    }

    /// A record was not.
    pub fn failed(&mut self, reason: &str, stamp: Stamp, cx: &Context) {
        if !self.turn.passed {
            self.turn.failures += 1;
            self.turn
                .first_failure
                .get_or_insert_with(|| match cx.position(stamp) {
                    Some(position) => format!("{position}: {reason}"),
                    None => reason.to_owned(),
                });
        }
    }

    /// Fails if the source's first records have now all failed.
    pub async fn end_sequence(&mut self, turn: u64) -> Result {
        let tally = std::mem::take(&mut self.turn);
        if self.commons.here.is_screened.load(Relaxed) {
            return Ok(());
        }
        self.commons
            .screen(Finding::Turn(turn, tally, self.policy.clone()))
            .await
    }

    /// Fails if the input has ended and all its records failed.
    pub async fn end(&mut self) -> Result {
        self.commons
            .screen(Finding::End(self.commons.instances))
            .await
    }

    /// Notes in a checkpoint whether screening is over, so that a resumed run does not take the
    /// middle for the start.
    pub fn save(&self, snapshot: &mut Snapshot) -> Result {
        snapshot.put(&self.ever_passed)
    }

    /// The inverse of [`save`](Self::save).
    pub fn restore(&mut self, restored: &Restored) -> Result {
        for passed in restored.all::<bool>() {
            self.ever_passed |= passed?;
        }
        self.commons
            .here
            .is_screened
            .fetch_or(self.ever_passed, Relaxed);
        Ok(())
    }
}

impl Progress {
    /// Says whether a record has passed.
    pub(crate) fn add(&mut self, finding: Finding) -> Result<bool> {
        match finding {
            _ if self.total.passed => {}
            Finding::Turn(turn, tally, policy) => {
                self.early.insert(turn, tally);
                while let Some(next) = self
                    .early
                    .remove(&self.next_turn)
                    .filter(|_| !self.total.passed)
                {
                    self.next_turn += 1;
                    let was_below_limit = self.total.failures < LIMIT;
                    self.total.failures += next.failures;
                    self.total.first_failure =
                        self.total.first_failure.take().or(next.first_failure);
                    self.total.passed = next.passed;
                    if was_below_limit && self.total.failures >= LIMIT {
                        self.total.apply(&policy)?;
                    }
                }
            }
            Finding::End(instances) => {
                self.ended += 1;
                if self.ended == instances && self.total.failures > 0 {
                    return Err(self.total.verdict("every record failed"));
                }
            }
        }
        Ok(self.total.passed)
    }
}

impl Tally {
    fn apply(&self, policy: &Policy) -> Result {
        let verdict = self.verdict(&format!("the first {LIMIT} records all failed"));
        match policy {
            Policy::Fail => Err(verdict),
            Policy::FailWithoutState => Err(Error::permanent(format!(
                "{verdict}. If good records follow, give the pipeline a state folder, and it \
                 will set these aside"
            ))),
            Policy::Warn { pipeline, source } => {
                tracing::warn!(
                    pipeline,
                    "source `{source}` goes on, and makes dead letters of them, but {verdict}"
                );
                Ok(())
            }
        }
    }

    fn verdict(&self, what: &str) -> Error {
        let first = self.first_failure.as_deref().unwrap_or_default();
        Error::permanent(format!(
            "{what}, so this is probably the wrong input or format. The first: {first}"
        ))
    }
}
