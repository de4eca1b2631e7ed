//! Parallel compression, as a graph that is wired by hand.

use std::io::Write;

use bzip2::{Compression, write::BzEncoder};
use schemars::JsonSchema;
use serde::Deserialize;
use tejo::{
    Result,
    actor::{Actor, ActorContext, Handler, Port, Ports},
    cli::App,
    io::{Bytes, read_blocks, write_bytes},
    prelude::*,
    unblock,
};

/// bzip2's largest block. Each becomes a stream of its own, and `bzip2 -d` reads streams one after
/// another.
const BLOCK_BYTES: usize = 900_000;

/// Compresses a file with bzip2 on all cores.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Bzip2 {
    /// The file to compress.
    r#in: Endpoint,
    /// The compressed file.
    out: Endpoint,
    /// How blocks are shared among the compressors.
    #[serde(default = "on_demand")]
    balance: Balance,
}

/// The default balance. With it, no block waits in one compressor's queue while another has no
/// work.
fn on_demand() -> Balance {
    Balance::Demand
}

struct Compressor;

impl Compressor {
    const COMPRESSED: Port<Self, Bytes> = Port::new("compressed");
}

impl Actor for Compressor {
    type State = ();

    fn outputs(ports: &mut Ports<Self>) {
        ports.add(Self::COMPRESSED);
    }
}

impl Handler<Bytes> for Compressor {
    async fn handle(&mut self, block: Bytes, cx: &mut ActorContext<Self>) -> Result {
        let compressed = unblock(move || compress(&block)).await?;
        cx.emit(Self::COMPRESSED, compressed.into()).await
    }
}

fn compress(block: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut encoder = BzEncoder::new(Vec::with_capacity(block.len() / 2), Compression::best());
    encoder.write_all(block)?;
    encoder.finish()
}

impl App for Bzip2 {
    const NAME: &str = "bzip2";

    fn build(self, pipeline: &Pipeline) -> Result {
        let blocks = pipeline.source("in", read_blocks(self.r#in, BLOCK_BYTES)?);
        let compressors = pipeline.actor("compress", || Compressor);
        let routing = Routing::balanced(self.balance).batch_size(1).keep_order();
        pipeline.connect(blocks, compressors.input(), routing);
        compressors
            .output(Compressor::COMPRESSED)
            .sink("out", write_bytes(self.out)?);
        Ok(())
    }
}
