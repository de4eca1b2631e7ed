//! Commits a source's offsets to its consumer group, in the background.
//!
//! Only lag monitors and a run without state rely on these offsets. So a failure is only logged,
//! and a commit that comes while the previous one hangs is left out.

use std::{sync::Arc, time::Duration};

use rdkafka::consumer::{CommitMode, Consumer};
use tokio::task::JoinHandle;

use super::position::Offsets;
use crate::client::{Client, KafkaConsumer};

/// How long the source waits for a commit. Waiting keeps commits in order and lets the last one
/// finish. It is short, so that a group coordinator that is away does not stop the reading.
const COMMIT_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct GroupCommitter {
    consumer: Arc<KafkaConsumer>,
    /// The offsets that the group is known to have.
    committed: Vec<i64>,
    /// The commit that is under way. It returns its offsets if it succeeds.
    in_flight: Option<JoinHandle<Option<Vec<i64>>>>,
}

impl GroupCommitter {
    pub(super) fn new(consumer: Arc<KafkaConsumer>) -> Self {
        Self {
            consumer,
            committed: Vec::new(),
            in_flight: None,
        }
    }

    pub(super) async fn commit(&mut self, client: &Client, offsets: Offsets) {
        self.await_in_flight().await;
        if self.in_flight.is_some() || offsets.next == self.committed {
            return;
        }

        let consumer = self.consumer.clone();
        let list = offsets.to_partition_list(client);
        self.in_flight = Some(tokio::task::spawn_blocking(move || {
            if let Err(cause) = consumer.commit(&list, CommitMode::Sync) {
                tracing::warn!(
                    "offsets were not committed to Kafka, so its group is behind: {cause}"
                );
                return None;
            }
            Some(offsets.next)
        }));
        self.await_in_flight().await;
    }

    /// Waits for the commit that is under way. After [`COMMIT_TIMEOUT`] it stays in flight.
    async fn await_in_flight(&mut self) {
        let Some(commit) = &mut self.in_flight else {
            return;
        };
        let Ok(outcome) = tokio::time::timeout(COMMIT_TIMEOUT, commit).await else {
            return;
        };
        self.in_flight = None;
        if let Ok(Some(offsets)) = outcome {
            self.committed = offsets;
        }
    }
}
