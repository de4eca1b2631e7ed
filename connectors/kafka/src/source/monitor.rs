//! Keeps asking the brokers where a source's partitions end.
//!
//! librdkafka is silent about a partition whether it is empty, its broker is frozen, or an open
//! transaction hides its messages. Only an empty partition is idle. In the other two cases the
//! watermark must wait, or the backlog would be late when it comes.

use std::{
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use rdkafka::Offset;
use tejo_core::{Error, Result};
use tokio::task::JoinHandle;

use crate::client::{Client, KafkaConsumer};

/// How often the brokers are asked.
const REQUEST_INTERVAL: Duration = Duration::from_millis(200);

/// How long after its request a report is trusted.
const MAX_REPORT_AGE: Duration = Duration::from_secs(1);

pub(super) struct EndOffsetMonitor {
    client: Client,
    /// The source's own consumer.
    consumer: Arc<KafkaConsumer>,
    /// A consumer that sees past open transactions. It has its own connections, so a quota on
    /// `consumer` does not delay it.
    uncommitted_consumer: Arc<KafkaConsumer>,
    /// The request that is under way.
    request: Option<JoinHandle<Result<EndOffsetReport>>>,
    latest_report: Option<EndOffsetReport>,
    requested_at: Option<Instant>,
    /// When new partitions were last looked for.
    discovered_at: Instant,
    discovery_interval: Duration,
    disconnected_at: Option<Instant>,
}

/// The brokers' answer to one request.
struct EndOffsetReport {
    requested_at: Instant,
    /// Whether partitions have been added, or one ends before the offset that the source had
    /// reached.
    has_topic_changed: bool,
    /// Where each partition ends, with the messages of open transactions.
    end_offsets: Vec<i64>,
    /// Where each partition ends for the source's own consumer, if that was asked and answered.
    stable_offsets: Option<Vec<i64>>,
}

impl EndOffsetMonitor {
    pub(super) fn new(
        client: Client,
        consumer: Arc<KafkaConsumer>,
        uncommitted_consumer: KafkaConsumer,
        discovery_interval: Duration,
    ) -> Self {
        Self {
            client,
            consumer,
            uncommitted_consumer: Arc::new(uncommitted_consumer),
            request: None,
            latest_report: None,
            requested_at: None,
            discovered_at: Instant::now(),
            discovery_interval,
            disconnected_at: None,
        }
    }

    /// Takes a report that has come, and asks for the next when that is due. It never waits for a
    /// broker, and fails if a partition's leader has not answered within the timeout.
    ///
    /// For each partition, `next` is the source's next offset, and `at_end` is whether its last
    /// fetch found nothing more.
    pub(super) async fn update(&mut self, next: &[i64], at_end: &[bool]) -> Result {
        if let Some(finished) = self.request.take_if(|request| request.is_finished()) {
            let outcome = finished.await.map_err(Error::permanent)?;
            self.latest_report = Some(outcome?);
        }
        if self.request.is_none() && self.is_request_due() {
            self.start_request(next.to_vec(), at_end.to_vec());
        }
        Ok(())
    }

    /// A consumer through which others may ask the brokers too, for as long as the session lasts.
    pub(super) fn unassigned_consumer(&self) -> Weak<KafkaConsumer> {
        Arc::downgrade(&self.uncommitted_consumer)
    }

    fn is_request_due(&self) -> bool {
        self.requested_at
            .is_none_or(|at| at.elapsed() >= REQUEST_INTERVAL)
    }

    fn start_request(&mut self, next: Vec<i64>, at_end: Vec<bool>) {
        let requested_at = Instant::now();
        self.requested_at = Some(requested_at);
        let is_discovery_due = self.discovered_at.elapsed() >= self.discovery_interval;
        if is_discovery_due {
            self.discovered_at = requested_at;
        }

        let client = self.client.clone();
        let consumer = self.consumer.clone();
        let uncommitted_consumer = self.uncommitted_consumer.clone();
        self.request = Some(tokio::task::spawn_blocking(move || {
            let count = next.len();
            let has_grown =
                is_discovery_due && client.partition_count(&uncommitted_consumer)? > count;
            let end_offsets = client.list_offsets(&uncommitted_consumer, count, Offset::End)?;
            let is_truncated = next.iter().zip(&end_offsets).any(|(next, end)| next > end);

            // Stable offsets matter only where the consumer gets nothing more before the end.
            let stops_short =
                |partition: usize| at_end[partition] && next[partition] < end_offsets[partition];
            let stable_offsets = if (0..count).any(stops_short) {
                client
                    .try_list_offsets(&consumer, count, Offset::End, MAX_REPORT_AGE)
                    .ok()
            } else {
                None
            };

            Ok(EndOffsetReport {
                requested_at,
                has_topic_changed: has_grown || is_truncated,
                end_offsets,
                stable_offsets,
            })
        }));
    }

    /// Records that a connection was lost. Earlier reports then no longer show that a partition can
    /// be read.
    pub(super) fn note_disconnection(&mut self) {
        self.disconnected_at = Some(Instant::now());
    }

    /// Whether the source must be opened again to fit the topic.
    pub(super) fn has_topic_changed(&self) -> bool {
        self.latest_report
            .as_ref()
            .is_some_and(|report| report.has_topic_changed)
    }

    /// Whether a partition is known to hold nothing more, when the consumer has found its end at
    /// the offset `next`.
    pub(super) fn is_drained(&self, partition: usize, next: i64) -> bool {
        let Some(report) = &self.latest_report else {
            return false;
        };
        let is_recent = report.requested_at.elapsed() < MAX_REPORT_AGE;
        let has_disconnected = self
            .disconnected_at
            .is_some_and(|at| at >= report.requested_at);
        if !is_recent || has_disconnected {
            return false;
        }

        // Transaction markers and compaction can leave the last offsets unused. Then it is enough
        // that no transaction is open.
        let end = report.end_offsets[partition];
        let stable_offsets = report.stable_offsets.as_ref();
        next >= end || stable_offsets.is_some_and(|stable| stable[partition] >= end)
    }
}
