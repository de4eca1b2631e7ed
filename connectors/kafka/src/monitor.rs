//! Keeps asking the brokers where a source's partitions end.
//!
//! librdkafka is silent about a partition whether it is empty, its broker is frozen, or an open
//! transaction hides its messages. Only the first is idleness. In the other cases the backlog would
//! be late when it comes.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use rdkafka::Offset;
use tejo_core::{Error, Result};
use tokio::task::JoinHandle;

use crate::client::{Client, Reader};

/// How often the brokers are asked.
const INTERVAL: Duration = Duration::from_millis(200);

/// How long an answer is trusted.
const VALIDITY: Duration = Duration::from_secs(1);

pub(crate) struct Monitor {
    client: Client,
    /// The source's own consumer.
    reader: Arc<Reader>,
    /// A consumer that sees past open transactions. A quota on `reader` does not hold up its
    /// connections.
    inspector: Arc<Reader>,
    running: Option<JoinHandle<Result<Report>>>,
    latest: Option<Report>,
    asked_at: Option<Instant>,
    discovered_at: Instant,
    /// How often to look for new partitions.
    discovery_interval: Duration,
    disconnected_at: Option<Instant>,
}

struct Report {
    asked_at: Instant,
    /// Whether partitions have been added, or one ends before the offset that the source had
    /// reached.
    has_changed: bool,
    ends: Vec<i64>,
    /// The ends as `reader` sees them, if they were asked for and given.
    stable_ends: Option<Vec<i64>>,
}

impl Monitor {
    pub(crate) fn new(
        client: Client,
        reader: Arc<Reader>,
        inspector: Reader,
        discovery_interval: Duration,
    ) -> Self {
        Self {
            discovery_interval,
            client,
            reader,
            inspector: Arc::new(inspector),
            running: None,
            latest: None,
            asked_at: None,
            discovered_at: Instant::now(),
            disconnected_at: None,
        }
    }

    /// Takes an answer that has come, and asks again when that is due. It never waits for a broker.
    ///
    /// `next` and `at_end` are the source's, for each partition. It fails if a leader has not
    /// answered within the timeout.
    pub(crate) async fn update(&mut self, next: &[i64], at_end: &[bool]) -> Result {
        if let Some(finished) = self.running.take_if(|running| running.is_finished()) {
            self.latest = Some(finished.await.map_err(Error::permanent)??);
        }
        if self.running.is_none() && self.asked_at.is_none_or(|at| at.elapsed() >= INTERVAL) {
            self.ask(next.to_vec(), at_end.to_vec());
        }
        Ok(())
    }

    fn ask(&mut self, next: Vec<i64>, at_end: Vec<bool>) {
        let asked_at = Instant::now();
        self.asked_at = Some(asked_at);
        let discovers = self.discovered_at.elapsed() >= self.discovery_interval;
        if discovers {
            self.discovered_at = asked_at;
        }
        let client = self.client.clone();
        let reader = self.reader.clone();
        let inspector = self.inspector.clone();
        self.running = Some(tokio::task::spawn_blocking(move || {
            let count = next.len();
            let has_grown = discovers && client.partitions(&inspector)? > count;
            let ends = client.offsets(&inspector, count, Offset::End)?;
            let is_cut_back = next.iter().zip(&ends).any(|(next, end)| next > end);
            let stops_short =
                (0..count).any(|partition| at_end[partition] && next[partition] < ends[partition]);
            let stable_ends = if stops_short {
                client
                    .try_offsets(&reader, count, Offset::End, VALIDITY)
                    .ok()
            } else {
                None
            };
            Ok(Report {
                asked_at,
                has_changed: has_grown || is_cut_back,
                ends,
                stable_ends,
            })
        }));
    }

    /// A connection was lost, so earlier answers no longer show that a partition can be read.
    pub(crate) fn note_disconnection(&mut self) {
        self.disconnected_at = Some(Instant::now());
    }

    /// Whether the source must be opened again to fit the topic.
    pub(crate) fn has_topic_changed(&self) -> bool {
        self.latest
            .as_ref()
            .is_some_and(|report| report.has_changed)
    }

    /// Whether a partition whose reader has come to its end at `next` is known to hold nothing
    /// more.
    pub(crate) fn is_drained(&self, partition: usize, next: i64) -> bool {
        let Some(report) = &self.latest else {
            return false;
        };
        let is_valid = report.asked_at.elapsed() < VALIDITY
            && self.disconnected_at.is_none_or(|at| at < report.asked_at);
        let end = report.ends[partition];
        // Markers and compaction can leave the last offsets unused. Then it is enough that no
        // transaction is open.
        is_valid
            && (next >= end
                || report
                    .stable_ends
                    .as_ref()
                    .is_some_and(|stable| stable[partition] >= end))
    }
}
