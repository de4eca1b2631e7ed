//! Runs a user's actor as an operator.

use async_trait::async_trait;
use futures_util::future::LocalBoxFuture;

use super::{
    Actor, DeclaredPort, Handler,
    context::{ActorContext, NamedOutput},
};
use crate::{
    base::{END_OF_TIME, Result, Timestamp},
    data::{AnyBatch, Data, Stamp},
    operator::{Context, Operator, Setup},
    state::{Restored, Snapshot},
};

/// Hands a batch to the handler of one input.
pub(super) type InputHandler<A> =
    for<'a> fn(&'a mut A, AnyBatch, &'a mut ActorContext<A>) -> LocalBoxFuture<'a, Result>;

/// The [`InputHandler`] that calls an actor's `Handler<T, Tag>` for each record.
pub(super) fn dispatch<'a, A: Handler<T, Tag>, T: Data, Tag: 'static>(
    actor: &'a mut A,
    batch: AnyBatch,
    context: &'a mut ActorContext<A>,
) -> LocalBoxFuture<'a, Result> {
    Box::pin(async move {
        for (record, stamp) in batch.into_typed::<T>() {
            context.stamp = context.cx.stamp_or_watermark(stamp);
            actor.handle(record, context).await?;
        }
        Ok(())
    })
}

pub(super) struct ActorOperator<A: Actor> {
    actor: A,
    inputs: Vec<InputHandler<A>>,
    /// The outputs, until `start` moves them into the context.
    outputs: Vec<NamedOutput>,
    instance: usize,
    instances: usize,
    keeps_order: bool,
    /// `None` until `start`.
    context: Option<ActorContext<A>>,
}

impl<A: Actor> ActorOperator<A> {
    pub(super) fn new(
        actor: A,
        inputs: Vec<InputHandler<A>>,
        ports: &[DeclaredPort],
        setup: &Setup,
    ) -> Self {
        let open = |(number, port): (usize, &DeclaredPort)| NamedOutput {
            name: port.name,
            output: (port.open)(setup, number),
        };
        Self {
            actor,
            inputs,
            outputs: ports.iter().enumerate().map(open).collect(),
            instance: setup.instance(),
            instances: setup.instances(),
            keeps_order: setup.is_sequenced(),
            context: None,
        }
    }

    /// The actor and its context, ready for a hook.
    fn parts(&mut self) -> (&mut A, &mut ActorContext<A>) {
        let context = self.context.as_mut().expect("`start` comes first");
        context.stamp = context.cx.fresh_stamp();
        (&mut self.actor, context)
    }
}

#[async_trait(?Send)]
impl<A: Actor> Operator for ActorOperator<A> {
    async fn start(&mut self, restored: Restored, cx: &Context) -> Result {
        let state = if restored.is_rescaled() {
            let saved = restored.all().collect::<Result<_>>()?;
            A::rescale(saved, self.instance, self.instances)?
        } else {
            restored.own()?.unwrap_or_default()
        };
        self.context = Some(ActorContext {
            state,
            cx: cx.clone(),
            outputs: std::mem::take(&mut self.outputs),
            instance: self.instance,
            instances: self.instances,
            keeps_order: self.keeps_order,
            stamp: Stamp::NONE,
            wake_at: END_OF_TIME,
        });
        Ok(())
    }

    async fn on_running(&mut self, _: &Context) -> Result {
        let (actor, context) = self.parts();
        actor.started(context).await
    }

    async fn on_batch(&mut self, input: usize, batch: AnyBatch, _: &Context) -> Result {
        let dispatch = self.inputs[input];
        let (actor, context) = self.parts();
        dispatch(actor, batch, context).await
    }

    async fn on_watermark(&mut self, watermark: i64, cx: &Context) -> Result {
        if watermark != END_OF_TIME {
            let emitted_before = cx.emitted();
            let (actor, context) = self.parts();
            actor
                .on_watermark(Timestamp::from_millis(watermark), context)
                .await?;
            if cx.emitted() > emitted_before {
                cx.close_until(watermark);
            }
        }
        cx.advance_watermark(watermark);
        Ok(())
    }

    fn deadline(&self) -> i64 {
        self.context
            .as_ref()
            .map_or(END_OF_TIME, |context| context.wake_at)
    }

    async fn on_deadline(&mut self, _: i64, _: &Context) -> Result {
        let (actor, context) = self.parts();
        context.wake_at = END_OF_TIME;
        actor.on_wake(context).await
    }

    async fn snapshot(&mut self, snapshot: &mut Snapshot, _: &Context) -> Result {
        let (_, context) = self.parts();
        snapshot.put(&context.state)
    }

    async fn on_end(&mut self, _: &Context) -> Result {
        let (actor, context) = self.parts();
        actor.ended(context).await
    }

    async fn close(&mut self, _: &Context) -> Result {
        self.actor.stopped().await
    }
}
