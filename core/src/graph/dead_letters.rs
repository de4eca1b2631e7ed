//! The operator that gathers the dead letters of all others into one stream.

use std::convert::identity;

use async_trait::async_trait;

use super::{builder::OperatorBuilder, pipeline::Pipeline, stream::Stream};
use crate::{
    base::Result,
    channel::Output,
    data::{AnyBatch, Data, DeadLetterEntry},
    operator::{Context, Operator, Setup},
    plan::{OperatorRole, OperatorSpec},
};

/// As [`Pipeline::dead_letters`], but each letter comes with the format of its text.
pub fn dead_letter_entries(pipeline: &Pipeline) -> Stream<DeadLetterEntry> {
    gather_dead_letters(pipeline, identity)
}

/// Adds the operator. `convert` makes a record of its stream from each letter.
pub(super) fn gather_dead_letters<T: Data>(
    pipeline: &Pipeline,
    convert: fn(DeadLetterEntry) -> T,
) -> Stream<T> {
    let spec = OperatorSpec::new("gather")
        .label("dead_letters.gather")
        .role(OperatorRole::DeadLetters)
        .single();
    let make_operator = move |setup: &Setup| {
        Ok(GatherDeadLetters {
            convert,
            output: setup.output(0),
        })
    };
    OperatorBuilder::add(pipeline, spec, make_operator).output("out")
}

struct GatherDeadLetters<T> {
    convert: fn(DeadLetterEntry) -> T,
    output: Output<T>,
}

#[async_trait(?Send)]
impl<T: Data> Operator for GatherDeadLetters<T> {
    async fn on_batch(&mut self, _: usize, batch: AnyBatch, _: &Context) -> Result {
        for (entry, stamp) in batch.into_typed::<DeadLetterEntry>() {
            self.output.emit((self.convert)(entry), stamp).await;
        }
        Ok(())
    }
}
