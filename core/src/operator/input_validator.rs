//! Fails a pipeline whose source gives nothing usable, instead of turning all its input into dead
//! letters.
//!
//! Failing is right only where the user can mend the input and start again. What a broker or a
//! journal holds stays as it is, so failing would strand the good records behind the bad ones. Such
//! a source gets a warning, and goes on.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{context::Context, coordinator::OperatorCoordinator, setup::Setup};
use crate::{
    base::{Error, Result},
    data::Stamp,
    plan::OperatorRole,
    state::{Restored, Snapshot},
};

/// This many failures before the first success mean that the input is not what the pipeline
/// expects.
const MAX_FAILURES: u64 = 100;

/// Watches the first records of a source across all instances of an operator, in the source's
/// order.
pub struct InputValidator {
    coordinator: OperatorCoordinator,
    policy: ValidationPolicy,
    /// The counts of the current sequence number.
    current_counts: ValidationCounts,
    /// Whether a record was usable in this instance, or before the restored checkpoint.
    ever_passed: bool,
}

/// What happens when the first records have all failed.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum ValidationPolicy {
    /// The job fails.
    Fail,
    /// The job fails, but with a state folder the source would have a journal and go on.
    FailWithoutState,
    /// The job logs a warning and goes on.
    Warn { pipeline: String, source: String },
}

impl ValidationPolicy {
    /// The policy for the source that feeds the operator.
    fn of(setup: &Setup) -> Self {
        let source = setup.first_source();
        let OperatorRole::Source {
            journaled,
            is_immutable,
            ..
        } = source.def.spec.role
        else {
            return Self::Fail;
        };
        if journaled && !setup.settings().is_durable() {
            Self::FailWithoutState
        } else if journaled || is_immutable {
            Self::Warn {
                pipeline: setup.pipeline_name().to_owned(),
                source: source.id.clone(),
            }
        } else {
            Self::Fail
        }
    }
}

/// The reports of all instances, added up in the order of their sequence numbers.
#[derive(Default)]
pub(super) struct ValidationProgress {
    /// The first sequence number that is not in `total`.
    next_sequence: u64,
    /// The counts that came before those of an earlier sequence number.
    early: BTreeMap<u64, ValidationCounts>,
    total: ValidationCounts,
    ended_instances: usize,
}

/// What an instance tells its operator's coordinator.
#[derive(Serialize, Deserialize)]
pub(crate) enum ValidationReport {
    /// The counts of one sequence number. Nodes send this variant under its released name.
    #[serde(rename = "Turn")]
    Sequence(u64, ValidationCounts, ValidationPolicy),
    /// The instance's input has ended. The value is the operator's number of instances.
    End(usize),
}

/// How a run of records has fared, up to the first usable one.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct ValidationCounts {
    /// The number of failures before the first success.
    failures: u64,
    /// The position and the reason of the first failure.
    first_failure: Option<String>,
    /// Whether a record was usable.
    passed: bool,
}

impl InputValidator {
    /// Makes the validator of an operator instance. The operator must get its source's sequence
    /// numbers, and have discardable state.
    pub fn new(setup: &Setup) -> Self {
        Self {
            coordinator: setup.coordinator(),
            policy: ValidationPolicy::of(setup),
            current_counts: ValidationCounts::default(),
            ever_passed: false,
        }
    }

    /// Counts a record that was usable.
    pub fn passed(&mut self) {
        self.current_counts.passed = true;
        self.ever_passed = true;
    }

    /// Whether no record is known to have been usable yet.
    pub fn is_fresh(&self) -> bool {
        !self.ever_passed && !self.coordinator.is_validated()
    }

    /// Counts a record that was not usable.
    pub fn failed(&mut self, reason: &str, stamp: Stamp, cx: &Context) {
        let counts = &mut self.current_counts;
        if counts.passed {
            return;
        }
        counts.failures += 1;
        if counts.first_failure.is_none() {
            counts.first_failure = Some(match cx.position(stamp) {
                Some(position) => format!("{position}: {reason}"),
                None => reason.to_owned(),
            });
        }
    }

    /// Reports the counts of a sequence number. It fails if the source's first records have now all
    /// failed.
    pub async fn end_sequence(&mut self, sequence: u64) -> Result {
        let counts = std::mem::take(&mut self.current_counts);
        if self.coordinator.is_validated() {
            return Ok(());
        }
        let report = ValidationReport::Sequence(sequence, counts, self.policy.clone());
        self.coordinator.validate(report).await
    }

    /// Reports the end of this instance's input. It fails if all input has ended and every record
    /// has failed.
    pub async fn end(&mut self) -> Result {
        let report = ValidationReport::End(self.coordinator.instances);
        self.coordinator.validate(report).await
    }

    /// Notes in a checkpoint whether validation is over, so that a resumed run does not take the
    /// middle of the input for its start.
    pub fn save(&self, snapshot: &mut Snapshot) -> Result {
        snapshot.put(&self.ever_passed)
    }

    /// The inverse of [`save`](Self::save).
    pub fn restore(&mut self, restored: &Restored) -> Result {
        for passed in restored.all::<bool>() {
            self.ever_passed |= passed?;
        }
        if self.ever_passed {
            self.coordinator.mark_validated();
        }
        Ok(())
    }
}

impl ValidationProgress {
    /// Adds a report, and returns whether any record has been usable.
    pub(super) fn add(&mut self, report: ValidationReport) -> Result<bool> {
        if self.total.passed {
            return Ok(true);
        }
        match report {
            ValidationReport::Sequence(sequence, counts, policy) => {
                self.early.insert(sequence, counts);
                self.add_in_order(&policy)?;
            }
            ValidationReport::End(instances) => {
                self.ended_instances += 1;
                if self.ended_instances == instances && self.total.failures > 0 {
                    return Err(self.total.error("every record failed"));
                }
            }
        }
        Ok(self.total.passed)
    }

    /// Moves the counts that are next in order into the total, up to the first usable record.
    fn add_in_order(&mut self, policy: &ValidationPolicy) -> Result {
        while !self.total.passed
            && let Some(next) = self.early.remove(&self.next_sequence)
        {
            self.next_sequence += 1;
            let was_below_limit = self.total.failures < MAX_FAILURES;
            self.total.append(next);
            if was_below_limit && self.total.failures >= MAX_FAILURES {
                self.total.fail_or_warn(policy)?;
            }
        }
        Ok(())
    }
}

impl ValidationCounts {
    /// Adds the counts of the records that follow.
    fn append(&mut self, next: Self) {
        self.failures += next.failures;
        if self.first_failure.is_none() {
            self.first_failure = next.first_failure;
        }
        self.passed = next.passed;
    }

    fn fail_or_warn(&self, policy: &ValidationPolicy) -> Result {
        let error = self.error(&format!("the first {MAX_FAILURES} records all failed"));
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

    fn error(&self, summary: &str) -> Error {
        let first = self.first_failure.as_deref().unwrap_or_default();
        Error::permanent(format!(
            "{summary}, so this is probably the wrong input or format. The first: {first}"
        ))
    }
}
