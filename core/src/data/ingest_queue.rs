//! The way into a source for bytes that are handed to a running pipeline, as by an HTTP request.
//!
//! Offering never waits. A request that does not fit is refused whole with a retryable error, so
//! its sender can send it again without making duplicates.

use std::{collections::VecDeque, sync::Arc};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use crate::base::{Error, Result};

/// Once this many bytes are waiting, further requests are refused.
const MAX_WAITING_BYTES: usize = 16 << 20;

/// What each request counts for besides its bytes, so that empty ones cannot pile up.
const REQUEST_OVERHEAD_BYTES: usize = 4096;

/// Input that a source takes whole or not at all.
pub struct IngestRequest {
    /// The input, in any format that the source reads.
    pub bytes: Bytes,
    /// The id by which the request is recognised if it is sent again.
    pub id: Option<String>,
    /// Gets the number of the input's lines once they are safe, or a retryable error if none was
    /// taken.
    pub done: oneshot::Sender<Result<u64>>,
}

/// A short queue in front of a source. Clones refer to the same queue.
#[derive(Clone, Default)]
pub struct IngestQueue(Arc<IngestState>);

#[derive(Default)]
struct IngestState {
    waiting: Mutex<WaitingRequests>,
    offered: Notify,
}

#[derive(Default)]
struct WaitingRequests {
    requests: VecDeque<IngestRequest>,
    is_closed: bool,
}

impl WaitingRequests {
    fn is_full(&self) -> bool {
        let size_of = |request: &IngestRequest| request.bytes.len() + REQUEST_OVERHEAD_BYTES;
        self.requests.iter().map(size_of).sum::<usize>() >= MAX_WAITING_BYTES
    }
}

impl IngestRequest {
    /// Whether the sender has stopped waiting for the answer.
    fn is_abandoned(&self) -> bool {
        self.done.is_closed()
    }

    fn refuse(self) {
        let error =
            Error::retryable("the pipeline is behind, and took none of this; send it again later");
        let _ = self.done.send(Err(error));
    }
}

impl IngestQueue {
    /// Queues a request, or refuses it at once.
    pub fn offer(&self, request: IngestRequest) {
        let mut queue = self.0.waiting.lock();
        queue.requests.retain(|waiting| !waiting.is_abandoned());
        if queue.is_closed || queue.is_full() {
            return request.refuse();
        }

        queue.requests.push_back(request);
        self.0.offered.notify_one();
    }

    /// Takes the next request whose sender still waits. Calling this opens a closed queue again.
    pub fn take(&self) -> Option<IngestRequest> {
        let mut queue = self.0.waiting.lock();
        queue.is_closed = false;

        while let Some(request) = queue.requests.pop_front() {
            if !request.is_abandoned() {
                return Some(request);
            }
        }
        None
    }

    /// Waits until there may be a request.
    pub async fn wait_for_request(&self) {
        self.0.offered.notified().await;
    }

    /// Refuses the requests that wait, and all others until the next [`take`](Self::take).
    pub fn close(&self) {
        let mut queue = self.0.waiting.lock();
        queue.is_closed = true;
        for request in queue.requests.drain(..) {
            request.refuse();
        }
    }
}

impl std::fmt::Debug for IngestQueue {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("IngestQueue")
    }
}
