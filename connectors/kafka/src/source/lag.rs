//! How many messages of its topic a source has yet to read.
//!
//! The source's monitor asks where the partitions end only while the source is read. This asks at
//! a lower rate, and also while the source is paused. Like Kafka's own tools it counts offsets, so
//! the figure includes transaction markers and what compaction has removed.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use rdkafka::Offset;
use tejo_core::{Lag, LagProbe, Result, unblock};

use crate::client::{Client, KafkaConsumer};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);

/// What the source shares with its probe. It follows the source from one session to the next.
#[derive(Clone, Default)]
pub(super) struct ReadState {
    /// A consumer of the present session that has no partitions assigned.
    pub(super) consumer: Weak<KafkaConsumer>,
    /// The next offset of each partition.
    pub(super) next: Vec<i64>,
}

pub(super) fn probe(client: Client, state: Arc<Mutex<ReadState>>) -> LagProbe {
    LagProbe::new(async move || {
        let client = client.clone();
        let state = state.lock().clone();
        unblock(move || measure(&client, &state)).await
    })
}

/// It blocks, also in dropping the consumer if the session has ended meanwhile.
fn measure(client: &Client, state: &ReadState) -> Result<Lag> {
    let consumer = state.consumer.upgrade().ok_or_else(|| client.not_open())?;
    let ends = client
        .try_list_offsets(&consumer, state.next.len(), Offset::End, REQUEST_TIMEOUT)
        .map_err(|cause| client.error("list the offsets of", &cause))?;
    let behind = ends.iter().zip(&state.next);
    let behind = behind.map(|(end, next)| (end - next).max(0) as u64);
    Ok(Lag::messages(behind.sum()))
}
