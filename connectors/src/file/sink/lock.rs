//! Keeps other pipelines out of an output while one writes it, in whatever process they run.

use std::{
    fs::{File, TryLockError},
    path::Path,
    time::{Duration, Instant},
};

use tejo_core::{Error, Result};

use super::claim::Claim;

const RETRY_INTERVAL: Duration = Duration::from_millis(2);

/// Who may be holding the lock of an output that a sink opens.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LockHolder {
    /// Only another pipeline, since this one has written nothing there.
    OtherPipeline,
    /// Also this pipeline's earlier deployment, whose last write may still be under way.
    Predecessor,
    /// Only an earlier deployment in a cluster, which may be frozen and never let go.
    FencedPredecessor,
}

impl LockHolder {
    /// `has_written` says whether this pipeline has written to the output before.
    pub(super) fn expected(has_written: bool, claim: Option<&Claim>) -> Self {
        if claim.is_some_and(|claim| claim.is_takeover) {
            Self::FencedPredecessor
        } else if has_written {
            Self::Predecessor
        } else {
            Self::OtherPipeline
        }
    }

    /// How long to wait for this holder to let go.
    fn timeout(self) -> Duration {
        match self {
            // This is long enough for a pipeline that has just failed to close its files. Waiting
            // for a running one to finish would replace its output.
            Self::OtherPipeline => Duration::from_millis(200),
            Self::Predecessor => Duration::from_secs(5),
            Self::FencedPredecessor => Duration::from_millis(500),
        }
    }
}

/// Locks a file or folder until it is closed. It blocks.
///
/// Returns `false` if a fenced predecessor may still be writing to it, and otherwise `true`.
pub(super) fn lock(file: &File, path: &Path, holder: LockHolder) -> Result<bool> {
    let deadline = Instant::now() + holder.timeout();
    let is_fenced = holder == LockHolder::FencedPredecessor;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(true),
            Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                std::thread::sleep(RETRY_INTERVAL);
            }
            Err(TryLockError::WouldBlock) if is_fenced => return Ok(false),
            Err(TryLockError::WouldBlock) => {
                return Err(Error::permanent(format!(
                    "another pipeline is writing {path}; choose another output, or stop it to \
                     have that one replaced",
                    path = path.display()
                )));
            }
            // A file system that has no locks is used without them.
            Err(TryLockError::Error(_)) => return Ok(!is_fenced),
        }
    }
}

/// Releases the lock at once. Closing the file would not do that while a child process that is
/// being started has a copy of its descriptor.
pub(super) fn unlock(file: &File) {
    let _ = file.unlock();
}
