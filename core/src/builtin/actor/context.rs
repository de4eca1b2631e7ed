//! What a user's actor can do.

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
    pub(crate) state: A::State,
    pub(crate) cx: Context,
    pub(crate) outputs: Vec<(&'static str, Box<dyn Any>)>,
    pub(crate) instance: (usize, usize),
    pub(super) keeps_order: bool,
    /// That of the record being handled, which results inherit.
    pub(crate) stamp: Stamp,
    pub(super) wake_at: i64,
}

pub(super) fn undeclared(port: &str) -> Error {
    Error::usage(format!(
        "its output `{port}` is not declared with this type; add it in `Actor::outputs`"
    ))
}

impl<A: Actor> ActorContext<A> {
    #[inline]
    fn output<T: Data>(&self, port: Port<A, T>) -> Result<&Output<T>> {
        if self.keeps_order && self.cx.sequence().is_none() {
            return Err(Error::usage(
                "it emitted outside a handler, which has no place in the order that \
                 `keep_order` keeps",
            ));
        }
        let named = self.outputs.iter().find(|(name, _)| *name == port.name);
        named
            .and_then(|(_, output)| output.downcast_ref())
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
        self.instance.0
    }

    /// How many instances the actor has.
    pub fn instances(&self) -> usize {
        self.instance.1
    }
}
