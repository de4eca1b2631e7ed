//! Where a source is in a stream, which is a queue that keeps its messages and is read by offset.
//!
//! A consumer always begins at the last message that was read, not after it. That message shows
//! that the stream is still the same one, and that retention has removed nothing unread. Offsets
//! alone cannot show this, because the broker's own bookkeeping leaves gaps in them.

use lapin::{
    message::Delivery,
    types::{AMQPValue, FieldTable},
};
use serde::{Deserialize, Serialize};
use tejo_connectors::{Endpoint, broker::OnLoss};
use tejo_core::{Error, Result};

use crate::client::{STREAM_OFFSET, number_header};

/// The last message that was read from a stream.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LastRead {
    pub(crate) offset: u64,
    /// The XXH3-64 of its body.
    checksum: u64,
}

/// The arguments of a consumer that begins at `last`, or else at the stream's oldest message.
pub(crate) fn consumer_arguments(last: Option<LastRead>) -> FieldTable {
    let start = match last {
        Some(last) => AMQPValue::LongLongInt(last.offset as i64),
        None => AMQPValue::LongString("first".into()),
    };
    let mut arguments = FieldTable::default();
    arguments.insert(STREAM_OFFSET.into(), start);
    arguments
}

impl LastRead {
    pub(crate) fn of(delivery: &Delivery) -> Option<Self> {
        let offset = number_header(delivery, STREAM_OFFSET)?;
        Some(Self {
            offset,
            checksum: xxhash_rust::xxh3::xxh3_64(&delivery.data),
        })
    }

    /// Checks the first delivery to a consumer that began here, and says whether it is this message
    /// again.
    pub(crate) fn is_repeated_by(
        self,
        first: &Delivery,
        endpoint: &Endpoint,
        on_loss: OnLoss,
    ) -> Result<bool> {
        let offset = self.offset;
        let found = match Self::of(first) {
            Some(found) if found == self => return Ok(true),
            Some(found) if found.offset > offset => found.offset,
            _ => {
                return Err(Error::state_mismatch(format!(
                    "{endpoint} has another message at offset {offset} than the one that was \
                     read there, as when a stream is declared anew; give the stream that was \
                     read"
                )));
            }
        };
        if found > offset + 1 {
            let gap = format!(
                "the retention of {endpoint} has removed the offsets from {from} to {to} before \
                 they were read",
                from = offset + 1,
                to = found - 1
            );
            if on_loss == OnLoss::Fail {
                return Err(Error::permanent(format!(
                    "{gap}; add `&lost=skip` to go on without them"
                )));
            }
            tracing::warn!("{gap}");
        }
        Ok(false)
    }
}
