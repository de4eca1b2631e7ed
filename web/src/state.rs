//! What all requests to one server share.

use std::sync::Arc;

use tejo_jobs::JobManager;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::problem::{ApiResult, Problem};

/// The number of event streams and taps that may be open at once.
const MAX_VIEWERS: usize = 100;

pub(crate) struct ServerState {
    pub(crate) jobs: Arc<JobManager>,
    viewer_permits: Arc<Semaphore>,
}

impl ServerState {
    pub(crate) fn new(jobs: JobManager) -> Self {
        Self {
            jobs: Arc::new(jobs),
            viewer_permits: Arc::new(Semaphore::new(MAX_VIEWERS)),
        }
    }

    /// Takes the permit that an event stream or a tap must hold for as long as it is open.
    pub(crate) fn acquire_viewer_permit(&self) -> ApiResult<OwnedSemaphorePermit> {
        let permit = self.viewer_permits.clone().try_acquire_owned();
        permit.map_err(|_| {
            Problem::too_many_requests("too many event streams and taps are open; close some")
        })
    }
}
