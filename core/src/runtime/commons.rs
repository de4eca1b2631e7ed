//! The little that the instances of one operator decide together, once in each deployment. The node
//! of the first decides.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use parking_lot::Mutex;

use super::{Call, Party};
use crate::{
    Result,
    screening::{Finding, Progress},
};

/// One node's record of it.
#[derive(Default)]
pub(crate) struct OperatorCoordinatorState {
    pub(crate) is_screened: AtomicBool,
    progress: Mutex<Progress>,
    names: OnceLock<Vec<String>>,
}

impl OperatorCoordinatorState {
    pub(super) fn screen(&self, finding: Finding) -> Result<bool> {
        self.progress.lock().add(finding)
    }

    pub(super) fn agree(&self, proposal: Vec<String>) -> Vec<String> {
        self.names.get_or_init(|| proposal).clone()
    }
}

/// An instance's access to it.
pub struct OperatorCoordinator {
    pub(crate) here: Arc<OperatorCoordinatorState>,
    pub(crate) instances: usize,
    pub(super) node: usize,
    /// `None` if this node decides.
    pub(super) home: Option<Party>,
}

impl OperatorCoordinator {
    pub(crate) async fn screen(&self, finding: Finding) -> Result {
        if !self.here.is_screened.load(Relaxed) {
            let passed = match &self.home {
                Some(home) => {
                    home.call(Call::Screen {
                        node: self.node,
                        finding,
                    })
                    .await?
                }
                None => self.here.screen(finding)?,
            };
            self.here.is_screened.fetch_or(passed, Relaxed);
        }
        Ok(())
    }

    /// The first list of names that any instance has proposed.
    pub async fn agree(&self, proposal: Vec<String>) -> Result<Vec<String>> {
        match &self.home {
            Some(home) => {
                home.call(Call::Agree {
                    node: self.node,
                    proposal,
                })
                .await
            }
            None => Ok(self.here.agree(proposal)),
        }
    }
}
