//! Writes log checkpoints, which spare readers, and this process, from reading every commit.

use delta_kernel::Snapshot;
use tejo_core::Result;

use super::DeltaLog;

/// The number of commits between log checkpoints, unless `delta.checkpointInterval` is set.
const DEFAULT_CHECKPOINT_INTERVAL: u64 = 25;

impl DeltaLog {
    /// Writes a log checkpoint, if there have been enough commits since the last.
    pub(crate) fn checkpoint_if_due(&self) -> Result {
        let Some(snapshot) = self.cached_snapshot() else {
            return Ok(());
        };
        let configured_interval = snapshot.table_properties().checkpoint_interval;
        let interval = configured_interval.map_or(DEFAULT_CHECKPOINT_INTERVAL, u64::from);
        let last_checkpoint = snapshot.log_segment().checkpoint_version.unwrap_or(0);
        if snapshot.version() < last_checkpoint + interval {
            return Ok(());
        }

        snapshot
            .checkpoint(&*self.engine, None)
            .map_err(|cause| self.kernel_error(cause))?;
        self.reload_from_checkpoint()
    }

    /// A snapshot lists all commits since its log checkpoint, so the cached one would grow for ever
    /// if it were not replaced by one that begins at the new checkpoint.
    fn reload_from_checkpoint(&self) -> Result {
        // Most of the reading is done without the lock, so that the sink can commit meanwhile.
        let mut reloaded = Snapshot::builder_for(&self.location.url)
            .build(&*self.engine)
            .map_err(|cause| self.kernel_error(cause))?;

        let mut state = self.state.lock();
        let cached_version = state.snapshot.as_ref().map_or(0, |cached| cached.version());
        if reloaded.version() < cached_version {
            reloaded = Snapshot::builder_from(reloaded)
                .at_version(cached_version)
                .build(&*self.engine)
                .map_err(|cause| self.kernel_error(cause))?;
        }
        if reloaded.version() > cached_version {
            self.check_requirements(&reloaded)?;
            state.note_external_change();
        }
        state.snapshot = Some(reloaded);
        Ok(())
    }
}
