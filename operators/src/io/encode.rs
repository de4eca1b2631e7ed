//! The step before a sink of bytes, which turns records into blocks of JSON Lines on all cores.

use std::marker::PhantomData;

use async_trait::async_trait;
use bytes::Bytes;
use tejo_core::{
    Data, Result, Stream,
    engine::{AnyBatch, Batch, Context, Operator, Output, Spec, Wiring, sample},
};

use super::pool::Pool;
use crate::json_writer::write_json;

/// A block is sent once it has this many bytes, even in the middle of a batch.
const BLOCK_BYTES: usize = 768 << 10;

pub(super) fn encode<T: Data>(records: Stream<T>, sink: &str) -> Stream<Bytes> {
    let spec = Spec::new("encode").label(format!("{sink}.encode")).in_order();
    records
        .then(spec, |setup| Ok(Encoder::<T> { out: setup.output(0), pool: Pool::default(), records: PhantomData }))
        .output("out")
}

struct Encoder<T> {
    out: Output<Bytes>,
    pool: Pool,
    records: PhantomData<fn(T)>,
}

/// Encodes records until the block is full or one fails, and says how many it took.
fn fill<T: Data>(block: &mut Vec<u8>, records: &[T]) -> (usize, Option<serde_json::Error>) {
    for (index, record) in records.iter().enumerate() {
        let before = block.len();
        if before >= BLOCK_BYTES {
            return (index, None);
        }
        if let Err(cause) = write_json(block, record) {
            block.truncate(before);
            return (index, Some(cause));
        }
        block.push(b'\n');
    }
    (records.len(), None)
}

#[async_trait(?Send)]
impl<T: Data> Operator for Encoder<T> {
    async fn on_batch(&mut self, _: usize, batch: AnyBatch, cx: &Context) -> Result {
        let (Batch { records, stamps, .. }, mut next) = (batch.into_typed::<T>(), 0);
        while next < records.len() {
            let mut block = self.pool.take(0);
            let (count, failure) = fill(&mut block, &records[next..]);
            if count > 0 {
                self.out.send(Batch::packed(self.pool.lend(block), count as u64, sample(&stamps[next..][..count])));
                next += count;
            }
            if let Some(cause) = failure {
                cx.dead_letter(&records[next], stamps[next], format_args!("it cannot be written as JSON: {cause}"))
                    .await?;
                next += 1;
            }
            if next < records.len() {
                self.out.ready().await;
            }
        }
        Ok(())
    }
}
