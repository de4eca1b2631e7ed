//! The decisions that the instances of one operator make together, once in each deployment.
//!
//! The process of the operator's first instance makes them, and the others ask it. There are two:
//! whether the input is usable, and which list of names all instances use.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use parking_lot::Mutex;

use super::{
    input_validator::{ValidationProgress, ValidationReport},
    placement::RemoteCoordinator,
};
use crate::base::Result;

/// What one process knows of an operator's decisions.
#[derive(Default)]
pub(crate) struct OperatorCoordinatorState {
    /// Whether this process knows that a record was usable, which ends the validation.
    is_validated: AtomicBool,
    /// The reports of all instances. Only the process that decides uses this and `names`.
    validation: Mutex<ValidationProgress>,
    names: OnceLock<Vec<String>>,
}

impl OperatorCoordinatorState {
    /// Adds an instance's report, and returns whether any record has been usable.
    pub(crate) fn validate(&self, report: ValidationReport) -> Result<bool> {
        self.validation.lock().add(report)
    }

    /// Returns the first proposal that was made.
    pub(crate) fn agree(&self, proposal: Vec<String>) -> Vec<String> {
        self.names.get_or_init(|| proposal).clone()
    }
}

/// An instance's access to the decisions that it shares with the other instances of its operator.
pub struct OperatorCoordinator {
    pub(crate) state: Arc<OperatorCoordinatorState>,
    /// The operator's number of instances.
    pub(crate) instances: usize,
    /// The process that decides, or `None` if it is this one.
    pub(super) remote: Option<Box<dyn RemoteCoordinator>>,
}

impl OperatorCoordinator {
    /// Reports on this instance's input. It fails if the input has proved unusable.
    pub(crate) async fn validate(&self, report: ValidationReport) -> Result {
        if self.is_validated() {
            return Ok(());
        }
        let has_passed = match &self.remote {
            Some(remote) => remote.validate(report).await?,
            None => self.state.validate(report)?,
        };
        if has_passed {
            self.mark_validated();
        }
        Ok(())
    }

    pub(super) fn is_validated(&self) -> bool {
        self.state.is_validated.load(Relaxed)
    }

    pub(super) fn mark_validated(&self) {
        self.state.is_validated.store(true, Relaxed);
    }

    /// The first list of names that any instance has proposed.
    pub async fn agree(&self, proposal: Vec<String>) -> Result<Vec<String>> {
        match &self.remote {
            Some(remote) => remote.agree(proposal).await,
            None => Ok(self.state.agree(proposal)),
        }
    }
}
