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
    pub(super) is_validated: AtomicBool,
    progress: Mutex<ValidationProgress>,
    names: OnceLock<Vec<String>>,
}

impl OperatorCoordinatorState {
    pub(crate) fn validate(&self, report: ValidationReport) -> Result<bool> {
        self.progress.lock().add(report)
    }

    pub(crate) fn agree(&self, proposal: Vec<String>) -> Vec<String> {
        self.names.get_or_init(|| proposal).clone()
    }
}

/// An instance's access to the decisions that it shares with the other instances of its operator.
pub struct OperatorCoordinator {
    pub(crate) state: Arc<OperatorCoordinatorState>,
    pub(crate) instances: usize,

    /// `None` if this process decides.
    pub(super) remote: Option<Box<dyn RemoteCoordinator>>,
}

impl OperatorCoordinator {
    pub(crate) async fn validate(&self, report: ValidationReport) -> Result {
        if !self.state.is_validated.load(Relaxed) {
            let passed = match &self.remote {
                Some(remote) => remote.validate(report).await?,
                None => self.state.validate(report)?,
            };
            self.state.is_validated.fetch_or(passed, Relaxed);
        }
        Ok(())
    }

    /// The first list of names that any instance has proposed.
    pub async fn agree(&self, proposal: Vec<String>) -> Result<Vec<String>> {
        match &self.remote {
            Some(remote) => remote.agree(proposal).await,
            None => Ok(self.state.agree(proposal)),
        }
    }
}
