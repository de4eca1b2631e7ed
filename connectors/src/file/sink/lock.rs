//! Keeps other pipelines out of an output while one writes it, in whatever process they run.

use std::{
    fs::{File, TryLockError},
    path::Path,
    time::{Duration, Instant},
};

use tejo_core::{Error, Result};

use super::claim::Claim;

/// Who may hold the lock of an output that a sink opens.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Holder {
    /// Only another pipeline, since this one has written nothing there.
    Stranger,
    /// This pipeline's earlier deployment too, whose last write may still be under way.
    Predecessor,
    /// Only an earlier deployment in a cluster, which may be frozen and never let go.
    FencedPredecessor,
}

impl Holder {
    pub(super) fn of(has_written: bool, claim: Option<&Claim>) -> Self {
        match claim {
            Some(claim) if claim.succeeds => Self::FencedPredecessor,
            _ if has_written => Self::Predecessor,
            _ => Self::Stranger,
        }
    }

    fn patience(self) -> Duration {
        Duration::from_millis(match self {
            // Long enough for a pipeline that has just failed to close its files. Waiting for one
            // to finish would replace its output.
            Self::Stranger => 200,
            Self::Predecessor => 5000,
            Self::FencedPredecessor => 500,
        })
    }
}

/// Locks a file or folder until it is closed. Says whether an earlier deployment is known to have
/// let go of it.
pub(super) fn lock(file: &File, path: &Path, holder: Holder) -> Result<bool> {
    let deadline = Instant::now() + holder.patience();
    let is_fenced = holder == Holder::FencedPredecessor;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(true),
            Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                std::thread::sleep(Duration::from_millis(2))
            }
            Err(TryLockError::WouldBlock) if !is_fenced => {
                let path = path.display();
                return Err(Error::permanent(format!(
                    "another pipeline is writing {path}; choose another output, or stop it to \
                     have that one replaced"
                )));
            }
            // A file system that has no locks is used without.
            Err(_) => return Ok(!is_fenced),
        }
    }
}

/// Closing the file would not be enough while a child process that is being started has a copy of
/// its descriptor.
pub(super) fn unlock(file: &File) {
    let _ = file.unlock();
}
