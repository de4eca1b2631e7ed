//! Shows observers whether a source is paused, and which of its partitions is the slowest.

use std::sync::Arc;

use crate::{
    metrics::{ActorMetrics, SlowestPartition},
    operator::Setup,
};

pub(super) struct SourceReporter {
    metrics: Arc<ActorMetrics>,
    /// The metrics refer to it weakly, so it is kept here for as long as the deployment lasts.
    _slowest_partition: Arc<SlowestPartition>,
}

impl SourceReporter {
    pub(super) fn new(setup: &Setup) -> Self {
        let progress = setup.source_progress();
        let partition_ids = setup.job.info.partition_ids.clone();
        let slowest_partition: Arc<SlowestPartition> = Arc::new(move || {
            let id = progress.as_ref()?.slowest_partition()?;
            let name = partition_ids.name(id).map(|name| name.partition);
            Some(name.unwrap_or_else(|| "(unnamed)".to_owned()))
        });

        let metrics = setup.metrics();
        *metrics.source.slowest_partition.lock() = Some(Arc::downgrade(&slowest_partition));
        Self {
            metrics,
            _slowest_partition: slowest_partition,
        }
    }

    /// Notes where the source stands between two reads.
    pub(super) fn report(&self, is_paused: bool, partitions: usize, journal_next: Option<u64>) {
        let mut reading = self.metrics.source.reading.lock();
        reading.is_paused = is_paused;
        reading.partitions = partitions;
        reading.journal_next = journal_next;
    }
}
