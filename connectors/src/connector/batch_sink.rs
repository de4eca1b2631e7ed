//! An exactly-once sink for any store in which writing the same thing twice does no harm.
//!
//! Records wait in the checkpoint, and are written when that is published. After a crash the latest
//! checkpoint's batch is written again, with the same number and the same bytes.

use std::mem;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tejo_core::{Result, Sink, SinkContext};
use tejo_formats::Block;

use super::AnySink;

/// With this much held back, the sink asks for a checkpoint.
const MAX_HELD_BYTES: usize = 16 << 20;

impl AnySink {
    /// A sink that gives `write` the records of each published checkpoint, as a numbered batch of
    /// bytes. Each batch is a whole input in the endpoint's format, with any header, and none is
    /// empty.
    ///
    /// After a crash or a [retryable](tejo_core::Error::retryable) error, `write` gets the latest
    /// batch again. The sink is exactly-once if that does no harm, as when the number names a file
    /// or an object. The batch must be safe when `write` returns.
    ///
    /// Numbers count from 0 without gaps. A pipeline that has lost its state or gone back to a
    /// savepoint uses numbers again for other records, so `write` should refuse to replace a batch
    /// with a different one.
    pub fn of_batches(write: impl AsyncFnMut(u64, &[u8]) -> Result + Send + 'static) -> Self {
        Self::of_bytes(BatchSink {
            write_batch: write,
            next_number: 0,
            held: Vec::new(),
        })
    }
}

struct BatchSink<W> {
    write_batch: W,
    next_number: u64,
    /// What has been written since the last `prepare`.
    held: Vec<u8>,
}

/// What a checkpoint holds. If it has no bytes, its number is left for the next batch.
#[derive(Default, Serialize, Deserialize)]
struct NumberedBatch {
    number: u64,
    bytes: Bytes,
}

impl NumberedBatch {
    fn next_number(&self) -> u64 {
        self.number + u64::from(!self.bytes.is_empty())
    }
}

impl<W: AsyncFnMut(u64, &[u8]) -> Result + Send + 'static> Sink for BatchSink<W> {
    type Record = Block;
    type State = NumberedBatch;

    async fn open(&mut self, resume: Option<&NumberedBatch>, _: &SinkContext) -> Result {
        self.next_number = resume.map_or(0, NumberedBatch::next_number);
        self.held.clear();
        Ok(())
    }

    async fn write(&mut self, blocks: &mut Vec<Block>) -> Result {
        for block in blocks.drain(..) {
            if self.held.is_empty() && !block.bytes.is_empty() {
                self.held.extend_from_slice(&block.head);
            }
            self.held.extend_from_slice(&block.bytes);
        }
        Ok(())
    }

    fn wants_checkpoint(&self) -> bool {
        self.held.len() >= MAX_HELD_BYTES
    }

    async fn prepare(&mut self, _: &mut SinkContext) -> Result<NumberedBatch> {
        let batch = NumberedBatch {
            number: self.next_number,
            bytes: mem::take(&mut self.held).into(),
        };
        self.next_number = batch.next_number();
        Ok(batch)
    }

    async fn commit(&mut self, batch: &NumberedBatch) -> Result {
        if batch.bytes.is_empty() {
            return Ok(());
        }
        (self.write_batch)(batch.number, &batch.bytes).await
    }
}
