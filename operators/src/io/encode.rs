//! The step before a sink of bytes, which turns records into blocks of JSON Lines on all cores.

use std::{io::Write, marker::PhantomData};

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

pub(super) fn encode<T: Data, const GZIP: bool>(records: Stream<T>, sink: &str) -> Stream<Bytes> {
    let spec = Spec::new("encode").label(format!("{sink}.encode")).in_order();
    records
        .then(spec, |setup| {
            Ok(Encoder::<T> { out: setup.output(0), gzip: GZIP, pool: Pool::default(), records: PhantomData })
        })
        .output("out")
}

struct Encoder<T> {
    out: Output<Bytes>,
    gzip: bool,
    pool: Pool,
    records: PhantomData<fn(T)>,
}

/// One gzip member. A file of several is valid, so blocks are compressed on all cores and it can be cut between any two.
pub(super) fn gzip(bytes: &[u8]) -> Result<Bytes> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::new(3));
    encoder.write_all(bytes)?;
    Ok(encoder.finish()?.into())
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
                let mut block = self.pool.lend(block);
                if self.gzip {
                    block = tejo_core::unblock(move || gzip(&block)).await?;
                }
                self.out.send(Batch::packed(block, count as u64, sample(&stamps[next..][..count])));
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
