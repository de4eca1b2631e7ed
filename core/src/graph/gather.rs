//! The operator that brings a stream together on one instance.

use async_trait::async_trait;

use crate::{
    base::Result,
    channel::Output,
    data::{AnyBatch, Data},
    operator::{Context, Operator, Setup},
};

/// Passes batches on unchanged. It gathers because its spec gives it a single instance.
pub(super) struct Gather<T> {
    output: Output<T>,
}

impl<T: Data> Gather<T> {
    pub(super) fn new(setup: &Setup) -> Result<Self> {
        Ok(Self {
            output: setup.output(0),
        })
    }
}

#[async_trait(?Send)]
impl<T: Data> Operator for Gather<T> {
    async fn on_batch(&mut self, _: usize, batch: AnyBatch, _: &Context) -> Result {
        self.output.send(batch.into_typed());
        Ok(())
    }
}
