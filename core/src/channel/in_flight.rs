//! Limits a source's records in flight to what the pipeline works off in a few seconds. Flink calls
//! this buffer debloating.
//!
//! Credits bound memory, but a barrier still waits behind every record that they admit. Behind a
//! slow operator that can take hours. So each read gets a [`Ticket`], which travels with its
//! batches and with all that is made from them. When the last copy is dropped, the read has been
//! worked off, and the time that took adjusts the limit.
//!
//! The limit begins low and doubles with each round trip, because nothing is known of the
//! pipeline's speed before its channels are full. A fast pipeline outgrows it within milliseconds.
//!
//! A ticket does not cross to another node. It is dropped when that node gives back the batch's
//! credit.

use std::{
    sync::Arc,
    task::{Context, Poll, Waker},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;

/// The limit begins here, and never falls below it.
const LEAST_RECORDS: u64 = 256;

/// A read that is worked off sooner raises the limit.
const QUICK: Duration = Duration::from_secs(2);

/// A read that takes longer lowers it, to what would take `AIM`.
const SLOW: Duration = Duration::from_secs(4);
const AIM: Duration = Duration::from_secs(3);

/// One source's limit.
pub(crate) struct InFlightLimit(Arc<Mutex<Account>>);

struct Account {
    limit: u64,
    in_flight: u64,
    /// The limit is cut into so many reads that each instance of the next operator has work.
    reads_at_once: u64,
    source: Option<Waker>,
}

/// Stands for the records of one read. Clones share it.
#[derive(Clone)]
pub(crate) struct Ticket {
    _read: Arc<Read>,
}

struct Read {
    account: Arc<Mutex<Account>>,
    began: Instant,
    records: u64,
    /// The records in flight when it began, with its own.
    queue: u64,
    /// Whether the limit was holding the source back. If it was not, a quick read says nothing
    /// about a higher one.
    was_limited: bool,
}

impl Account {
    fn read_size(&self) -> u64 {
        self.limit.div_ceil(self.reads_at_once)
    }
}

impl InFlightLimit {
    pub(crate) fn new(parallelism: usize) -> Self {
        let account = Account {
            limit: LEAST_RECORDS,
            in_flight: 0,
            reads_at_once: 2 * parallelism as u64,
            source: None,
        };
        Self(Arc::new(account.into()))
    }

    /// Ready when the source may read, with the most records that it should take.
    pub(crate) fn poll_room(&self, task: &Context<'_>) -> Poll<usize> {
        let mut account = self.0.lock();
        if account.in_flight < account.limit {
            return Poll::Ready(account.read_size() as usize);
        }
        account.source = Some(task.waker().clone());
        Poll::Pending
    }

    pub(crate) fn issue(&self, records: u64) -> Ticket {
        let mut account = self.0.lock();
        account.in_flight += records;
        let was_limited =
            2 * records >= account.read_size() || 2 * account.in_flight >= account.limit;
        let read = Read {
            account: self.0.clone(),
            began: Instant::now(),
            records,
            queue: account.in_flight,
            was_limited,
        };
        Ticket {
            _read: Arc::new(read),
        }
    }
}

impl Drop for Read {
    fn drop(&mut self) {
        let took = self.began.elapsed();
        let mut account = self.account.lock();
        account.in_flight -= self.records;
        if took > SLOW {
            let bearable = (self.queue as f64 * AIM.div_duration_f64(took)) as u64;
            account.limit = account.limit.min(bearable).max(LEAST_RECORDS);
        } else if took < QUICK && self.was_limited {
            account.limit += self.records;
        }
        if let Some(source) = account.source.take() {
            source.wake();
        }
    }
}
