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
use xxhash_rust::xxh3::xxh3_64;

use crate::protocol::{STREAM_OFFSET, number_header};

/// The last message that was read from a stream. Checkpoints store it.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct LastRead {
    pub(super) offset: u64,
    /// The XXH3-64 of the message's body.
    checksum: u64,
}

/// The arguments of a consumer that begins at `last_read`, or else at the stream's oldest message.
pub(super) fn consumer_arguments(last_read: Option<LastRead>) -> FieldTable {
    let start = match last_read {
        Some(last_read) => AMQPValue::LongLongInt(last_read.offset as i64),
        None => AMQPValue::LongString("first".into()),
    };
    let mut arguments = FieldTable::default();
    arguments.insert(STREAM_OFFSET.into(), start);
    arguments
}

impl LastRead {
    /// `None` if the delivery has no offset, and so is not from a stream.
    pub(super) fn of(delivery: &Delivery) -> Option<Self> {
        Some(Self {
            offset: number_header(delivery, STREAM_OFFSET)?,
            checksum: xxh3_64(&delivery.data),
        })
    }

    /// Checks the first delivery to a consumer that began at this message, and returns whether it
    /// is this message again. It is a later one if retention has removed this message.
    pub(super) fn check_first_delivery(
        self,
        delivery: &Delivery,
        endpoint: &Endpoint,
        on_loss: OnLoss,
    ) -> Result<bool> {
        let offset = self.offset;
        let first_offset = match Self::of(delivery) {
            Some(first) if first == self => return Ok(true),
            Some(first) if first.offset > offset => first.offset,
            _ => {
                return Err(Error::state_mismatch(format!(
                    "{endpoint} has another message at offset {offset} than the one that was \
                     read there, as when a stream is declared anew; give the stream that was \
                     read"
                )));
            }
        };

        if first_offset > offset + 1 {
            let loss = format!(
                "the retention of {endpoint} has removed the offsets from {from} to {to} before \
                 they were read",
                from = offset + 1,
                to = first_offset - 1
            );
            if on_loss == OnLoss::Fail {
                return Err(Error::permanent(format!(
                    "{loss}; add `&lost=skip` to go on without them"
                )));
            }
            tracing::warn!("{loss}");
        }
        Ok(false)
    }
}
