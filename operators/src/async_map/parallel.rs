//! The operator of `parallel_map`. It only moves each call off the actor's thread. The routing of
//! its input shares the records out and keeps their order.

use std::{marker::PhantomData, sync::Arc};

use async_trait::async_trait;
use tejo_core::{
    Data, Result,
    engine::{AnyBatch, Context, Operator, Output},
    unblock,
};

pub(super) struct ParallelMapOperator<T, U, F> {
    f: Arc<F>,
    out: Output<U>,
    input: PhantomData<fn(T)>,
}

impl<T, U, F> ParallelMapOperator<T, U, F> {
    pub(super) fn new(f: Arc<F>, out: Output<U>) -> Self {
        Self {
            f,
            out,
            input: PhantomData,
        }
    }
}

#[async_trait(?Send)]
impl<T: Data, U: Data, F> Operator for ParallelMapOperator<T, U, F>
where
    F: Fn(T) -> U + Send + Sync + 'static,
{
    async fn on_batch(&mut self, _: usize, batch: AnyBatch, _: &Context) -> Result {
        for (record, stamp) in batch.into_typed::<T>() {
            let f = self.f.clone();
            let result = unblock(move || f(record)).await;
            self.out.emit(result, stamp).await;
        }
        Ok(())
    }
}
