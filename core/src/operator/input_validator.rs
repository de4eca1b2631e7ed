//! Fails a pipeline whose source gives nothing usable, instead of turning all its input into dead
//! letters.
//!
//! That is right only where the user can mend the input and start again. What a broker or a journal
//! holds stays as it is, so failing would strand the good records behind the bad ones. Such a
//! source gets a warning, and goes on.

use std::{collections::BTreeMap, sync::atomic::Ordering::Relaxed};

use serde::{Deserialize, Serialize};

use super::{context::Context, coordinator::OperatorCoordinator, setup::Setup};
use crate::{
    base::{Error, Result},
    data::Stamp,
    plan::OperatorRole,
    state::{Restored, Snapshot},
};

/// So many failures before the first success mean that the input is not what the pipeline expects.
const LIMIT: u64 = 100;

/// Watches the first records of a source across all instances of an operator, in the source's
/// order.
pub struct InputValidator {
    coordinator: OperatorCoordinator,
    policy: ValidationPolicy,
    current_counts: ValidationCounts,
    ever_passed: bool,
}

/// What follows when the first records have all failed.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum ValidationPolicy {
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
pub(super) struct ValidationProgress {
    next_sequence: u64,
    early: BTreeMap<u64, ValidationCounts>,
    total: ValidationCounts,
    ended: usize,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum ValidationReport {
    #[serde(rename = "Turn")]
    Sequence(u64, ValidationCounts, ValidationPolicy),
    /// One of so many instances has ended.
    End(usize),
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct ValidationCounts {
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
            OperatorRole::Source {
                journaled: true, ..
            } if !setup.settings().is_durable() => ValidationPolicy::FailWithoutState,
            OperatorRole::Source {
                journaled: true, ..
            }
            | OperatorRole::Source {
                is_immutable: true, ..
            } => ValidationPolicy::Warn {
                pipeline: setup.pipeline_name().to_owned(),
                source: source.id.clone(),
            },
            _ => ValidationPolicy::Fail,
        };
        Self {
            coordinator: setup.coordinator(),
            policy,
            current_counts: ValidationCounts::default(),
            ever_passed: false,
        }
    }

    /// A record was usable.
    pub fn passed(&mut self) {
        self.current_counts.passed = true;
        self.ever_passed = true;
    }

    /// Whether no record is known to have been usable yet.
    pub fn is_fresh(&self) -> bool {
        !self.ever_passed && !self.coordinator.state.is_validated.load(Relaxed)
    }

    /// A record was not.
    pub fn failed(&mut self, reason: &str, stamp: Stamp, cx: &Context) {
        if !self.current_counts.passed {
            self.current_counts.failures += 1;
            self.current_counts
                .first_failure
                .get_or_insert_with(|| match cx.position(stamp) {
                    Some(position) => format!("{position}: {reason}"),
                    None => reason.to_owned(),
                });
        }
    }

    /// Fails if the source's first records have now all failed.
    pub async fn end_sequence(&mut self, sequence: u64) -> Result {
        let counts = std::mem::take(&mut self.current_counts);
        if self.coordinator.state.is_validated.load(Relaxed) {
            return Ok(());
        }
        self.coordinator
            .validate(ValidationReport::Sequence(
                sequence,
                counts,
                self.policy.clone(),
            ))
            .await
    }

    /// Fails if the input has ended and all its records failed.
    pub async fn end(&mut self) -> Result {
        self.coordinator
            .validate(ValidationReport::End(self.coordinator.instances))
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
        self.coordinator
            .state
            .is_validated
            .fetch_or(self.ever_passed, Relaxed);
        Ok(())
    }
}

impl ValidationProgress {
    /// Says whether a record has passed.
    pub(super) fn add(&mut self, report: ValidationReport) -> Result<bool> {
        match report {
            _ if self.total.passed => {}
            ValidationReport::Sequence(sequence, counts, policy) => {
                self.early.insert(sequence, counts);
                while let Some(next) = self
                    .early
                    .remove(&self.next_sequence)
                    .filter(|_| !self.total.passed)
                {
                    self.next_sequence += 1;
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
            ValidationReport::End(instances) => {
                self.ended += 1;
                if self.ended == instances && self.total.failures > 0 {
                    return Err(self.total.error("every record failed"));
                }
            }
        }
        Ok(self.total.passed)
    }
}

impl ValidationCounts {
    fn apply(&self, policy: &ValidationPolicy) -> Result {
        let error = self.error(&format!("the first {LIMIT} records all failed"));
        match policy {
            ValidationPolicy::Fail => Err(error),
            ValidationPolicy::FailWithoutState => Err(Error::permanent(format!(
                "{error}. If good records follow, give the pipeline a state folder, and it \
                 will set these aside"
            ))),
            ValidationPolicy::Warn { pipeline, source } => {
                tracing::warn!(
                    pipeline,
                    "source `{source}` goes on, and makes dead letters of them, but {error}"
                );
                Ok(())
            }
        }
    }

    fn error(&self, what: &str) -> Error {
        let first = self.first_failure.as_deref().unwrap_or_default();
        Error::permanent(format!(
            "{what}, so this is probably the wrong input or format. The first: {first}"
        ))
    }
}
