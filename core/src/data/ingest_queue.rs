//! The way into a source for bytes that are handed to a running pipeline, as by an HTTP request.

use std::{collections::VecDeque, sync::Arc};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use crate::base::{Error, Result};

/// With this much waiting, more is refused.
const MAX_WAITING_BYTES: usize = 16 << 20;

/// Some input, whole.
pub struct IngestRequest {
    /// In any format that the source reads.
    pub bytes: Bytes,
    /// By which it is known if it is sent again.
    pub id: Option<String>,
    /// Gets the number of its lines once they are safe, or a retryable error if none was taken.
    pub done: oneshot::Sender<Result<u64>>,
}

/// A short queue before a source. Clones refer to the same one.
#[derive(Clone, Default)]
pub struct IngestQueue(Arc<(Mutex<WaitingRequests>, Notify)>);

#[derive(Default)]
struct WaitingRequests {
    requests: VecDeque<IngestRequest>,
    is_closed: bool,
}

fn refuse(request: IngestRequest) {
    let _ = request.done.send(Err(Error::retryable(
        "the pipeline is behind, and took none of this; send it again later",
    )));
}

impl IngestQueue {
    /// Queues a parcel, or refuses it at once.
    pub fn offer(&self, request: IngestRequest) {
        let mut queue = self.0.0.lock();
        queue.requests.retain(|waiting| !waiting.done.is_closed());
        if queue.is_closed
            || queue
                .requests
                .iter()
                .map(|waiting| waiting.bytes.len() + 4096)
                .sum::<usize>()
                >= MAX_WAITING_BYTES
        {
            return refuse(request);
        }
        queue.requests.push_back(request);
        self.0.1.notify_one();
    }

    /// The next parcel whose sender still waits. Asking opens the inlet again.
    pub fn take(&self) -> Option<IngestRequest> {
        let mut queue = self.0.0.lock();
        queue.is_closed = false;
        std::iter::from_fn(|| queue.requests.pop_front()).find(|request| !request.done.is_closed())
    }

    /// Waits until there may be one.
    pub async fn arrival(&self) {
        self.0.1.notified().await;
    }

    /// Refuses those that wait, and all others until the next [`take`](Self::take).
    pub fn close(&self) {
        let mut queue = self.0.0.lock();
        queue.is_closed = true;
        queue.requests.drain(..).for_each(refuse);
    }
}

impl std::fmt::Debug for IngestQueue {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("IngestQueue")
    }
}
