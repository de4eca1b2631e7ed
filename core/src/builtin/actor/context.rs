//! The context through which a user's actor emits records, keeps state and sets its timer.

use std::{any::Any, fmt::Display};

use serde::Serialize;

use super::{Actor, Port};
use crate::{
    base::{END_OF_TIME, Error, NO_TIME, Result, Timestamp},
    channel::Output,
    data::{Data, Stamp},
    operator::Context,
};

/// An actor instance's state, outputs and clock.
pub struct ActorContext<A: Actor> {
    pub(super) state: A::State,
    pub(super) cx: Context,
    pub(super) outputs: Vec<NamedOutput>,
    pub(super) instance: usize,
    pub(super) instances: usize,
    pub(super) keeps_order: bool,
    /// The stamp of the record being handled, which results inherit.
    pub(super) stamp: Stamp,
    /// When to call [`Actor::on_wake`], or `END_OF_TIME` for never.
    pub(super) wake_at: i64,
}

/// The output behind one [`Port`].
pub(super) struct NamedOutput {
    pub(super) name: &'static str,
    /// An [`Output`] of the port's record type.
    pub(super) output: Box<dyn Any>,
}

pub(super) fn undeclared(port: &str) -> Error {
    Error::usage(format!(
        "the actor's output `{port}` is not declared with this type; add it in `Actor::outputs`"
    ))
}

impl<A: Actor> ActorContext<A> {
    #[inline]
    fn output<T: Data>(&self, port: Port<A, T>) -> Result<&Output<T>> {
        if self.keeps_order && self.cx.sequence().is_none() {
            return Err(Error::usage(
                "the actor emitted outside a handler, which has no place in the order that \
                 `keep_order` keeps",
            ));
        }
        let named = self.outputs.iter().find(|named| named.name == port.name);
        named
            .and_then(|named| named.output.downcast_ref())
            .ok_or_else(|| undeclared(port.name))
    }

    /// Sends a record on `port`, waiting if its consumer has no room.
    #[inline]
    pub async fn emit<T: Data>(&self, port: Port<A, T>, record: T) -> Result {
        self.output(port)?.emit(record, self.stamp).await;
        Ok(())
    }

    /// As [`emit`](Self::emit), to one instance of a consumer with
    /// [`Routing::direct`](crate::Routing::direct). `instance` is taken modulo the consumer's
    /// parallelism.
    pub async fn emit_to<T: Data>(&self, port: Port<A, T>, instance: usize, record: T) -> Result {
        let output = self.output(port)?;
        if output.push_to(instance, record, self.stamp) {
            output.ready().await;
        }
        Ok(())
    }

    /// Makes the record being handled a dead letter.
    pub async fn reject(&self, record: &impl Serialize, reason: impl Display) -> Result {
        self.cx.dead_letter(record, self.stamp, reason).await
    }

    /// This instance's state, which checkpoints save.
    pub fn state(&mut self) -> &mut A::State {
        &mut self.state
    }

    /// The event time of the record being handled, if it has one.
    pub fn time(&self) -> Option<Timestamp> {
        (self.stamp.time != NO_TIME).then(|| self.stamp.time.into())
    }

    /// The wall clock.
    pub fn now(&self) -> Timestamp {
        self.cx.now().into()
    }

    /// Has [`Actor::on_wake`] called once when the wall clock reaches `time`, in place of any time
    /// set before. It is not saved in checkpoints, so set it again in [`Actor::started`].
    pub fn wake_at(&mut self, time: Timestamp) {
        self.wake_at = time.millis().min(END_OF_TIME - 1);
    }

    /// Which instance this is, from 0.
    pub fn instance(&self) -> usize {
        self.instance
    }

    /// How many instances the actor has.
    pub fn instances(&self) -> usize {
        self.instances
    }
}
