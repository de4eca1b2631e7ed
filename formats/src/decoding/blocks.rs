//! Passes on the blocks of a source of raw bytes, which need no decoding.

use async_trait::async_trait;
use bytes::Bytes;
use tejo_core::{
    Result, Stream,
    engine::{AnyBatch, Context, Operator, OperatorSpec, Output, StreamExt},
};

use super::Decoding;
use crate::framing::{Chunk, ChunkContent};

/// Adds the operator that takes the blocks out of the chunks of `source`. It has one instance, so
/// that they stay in order.
pub fn unpack_blocks(chunks: Stream<Chunk>, source: &str, _: Decoding<Bytes>) -> Stream<Bytes> {
    let spec = OperatorSpec::new("decode")
        .label(format!("{source}.blocks"))
        .in_order()
        .single();
    let operator = chunks.then(spec, |setup| {
        let out = setup.output(0);
        Ok(UnpackBlocks { out })
    });
    operator.output("out")
}

struct UnpackBlocks {
    out: Output<Bytes>,
}

#[async_trait(?Send)]
impl Operator for UnpackBlocks {
    async fn on_batch(&mut self, _: usize, chunks: AnyBatch, cx: &Context) -> Result {
        for (Chunk(content), stamp) in chunks.into_typed() {
            match content {
                ChunkContent::Records(_, block) => self.out.emit(block, stamp).await,
                ChunkContent::Messages(messages) => {
                    for (index, message) in (0..).zip(messages) {
                        self.out.emit(message.value, stamp.advanced(index)).await;
                    }
                }
                ChunkContent::Refused { start, reason } => {
                    let shown = start.escape_ascii().to_string();
                    cx.dead_letter(&shown, stamp, reason).await?;
                }
                ChunkContent::Skipped => {}
            }
        }
        Ok(())
    }
}
