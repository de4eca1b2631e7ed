//! Your own actors, wired by hand.
//!
//! An [`Actor`] has a [`Handler`] for each type of input and a [`Port`] for each output. Its ports
//! are ordinary streams, so hand-wired actors and the fluent operators mix freely.

mod context;
mod operator;

use std::{
    any::{Any, TypeId},
    marker::PhantomData,
    sync::Arc,
};

pub use context::ActorContext;
use context::undeclared;
use operator::{ActorOperator, InputHandler, dispatch};
use parking_lot::Mutex;

use crate::{
    base::{Error, Result, Timestamp},
    data::Data,
    graph::{OperatorBuilder, Pipeline, Routing, Stream},
    operator::Setup,
    plan::{OperatorSpec, Restarts},
};

/// An operator of your own. Each instance is a value of this type.
///
/// Fields of the actor are made anew at every start and restart. What must survive belongs in
/// [`ActorContext::state`]. An error from a hook or handler goes to the supervisor; to set one
/// record aside and go on, use [`ActorContext::reject`].
///
/// ```
/// use tejo::{Result, actor::{Actor, ActorContext, Handler, Port, Ports}, prelude::*};
///
/// /// Numbers its records.
/// struct Numberer;
///
/// impl Numberer {
///     const NUMBERED: Port<Self, (u64, char)> = Port::new("numbered");
/// }
///
/// impl Actor for Numberer {
///     type State = u64;
///
///     fn outputs(ports: &mut Ports<Self>) {
///         ports.add(Self::NUMBERED);
///     }
/// }
///
/// impl Handler<char> for Numberer {
///     async fn handle(&mut self, letter: char, cx: &mut ActorContext<Self>) -> Result {
///         *cx.state() += 1;
///         let number = *cx.state();
///         cx.emit(Self::NUMBERED, (number, letter)).await
///     }
/// }
///
/// let pipeline = Pipeline::new("example");
/// let numberer = pipeline.actor("numberer", || Numberer);
/// pipeline.connect(pipeline.source("in", items(['a', 'b'])), numberer.input(), Routing::global());
/// let out = numberer.output(Numberer::NUMBERED).collect("out");
/// pipeline.run()?;
/// assert_eq!(out.take(), [(1, 'a'), (2, 'b')]);
/// # Ok::<(), tejo::Error>(())
/// ```
#[allow(async_fn_in_trait, unused_variables)]
pub trait Actor: Sized + 'static {
    /// What checkpoints hold for each instance. Use `()` if there is nothing.
    type State: Data + Default;

    /// Declares the actor's outputs. Each must be connected.
    fn outputs(ports: &mut Ports<Self>) {}

    /// Called before the first record, in each run and after each rollback.
    async fn started(&mut self, cx: &mut ActorContext<Self>) -> Result {
        Ok(())
    }

    /// No record older than `watermark` will come.
    async fn on_watermark(&mut self, watermark: Timestamp, cx: &mut ActorContext<Self>) -> Result {
        Ok(())
    }

    /// The time given to [`ActorContext::wake_at`] has come.
    async fn on_wake(&mut self, cx: &mut ActorContext<Self>) -> Result {
        Ok(())
    }

    /// All inputs have ended. This happens once, and is the last chance to emit.
    async fn ended(&mut self, cx: &mut ActorContext<Self>) -> Result {
        Ok(())
    }

    /// The pipeline has finished or stopped. After a failure the actor is only dropped.
    async fn stopped(&mut self) -> Result {
        Ok(())
    }

    /// Makes the state of one instance from the states that another number of instances saved.
    ///
    /// Without it, an actor that has state refuses to resume at another parallelism.
    fn rescale(saved: Vec<Self::State>, instance: usize, instances: usize) -> Result<Self::State> {
        if size_of::<Self::State>() == 0 {
            return Ok(Self::State::default());
        }
        let before = saved.len();
        Err(Error::permanent(format!(
            "the actor's state was saved by {before} instances, and there are {instances} now; set \
             its parallelism to {before}, or implement `Actor::rescale`"
        )))
    }
}

/// Handles one input of an actor. `Tag` tells two inputs of the same type apart.
#[allow(async_fn_in_trait)]
#[diagnostic::on_unimplemented(
    message = "the actor `{Self}` has no input of type `{T}`",
    note = "implement `Handler<{T}>`"
)]
pub trait Handler<T, Tag = ()>: Actor {
    /// Handles one record.
    async fn handle(&mut self, record: T, cx: &mut ActorContext<Self>) -> Result;
}

/// The name of an output of the actor `A` that carries `T`. Declare it as a constant of the actor.
pub struct Port<A, T> {
    name: &'static str,
    types: PhantomData<fn(A) -> T>,
}

impl<A, T> Port<A, T> {
    /// A port with this name.
    pub const fn new(name: &'static str) -> Self {
        Self {
            name,
            types: PhantomData,
        }
    }
}

impl<A, T> Clone for Port<A, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<A, T> Copy for Port<A, T> {}

/// The outputs of an actor, as [`Actor::outputs`] declares them.
pub struct Ports<A> {
    declared: Vec<DeclaredPort>,
    actor: PhantomData<fn(A)>,
}

/// A [`Port`] with its record type erased.
#[derive(Clone)]
struct DeclaredPort {
    name: &'static str,
    record_type: TypeId,
    /// Adds the port to the operator in the graph.
    register: fn(&OperatorBuilder, &str),
    /// Makes one instance's output for the port with this number.
    open: fn(&Setup, usize) -> Box<dyn Any>,
}

impl<A> Ports<A> {
    /// Declares an output.
    pub fn add<T: Data>(&mut self, port: Port<A, T>) -> &mut Self {
        self.declared.push(DeclaredPort {
            name: port.name,
            record_type: TypeId::of::<T>(),
            register: |operator, name| drop(operator.output::<T>(name)),
            open: |setup, number| Box::new(setup.output::<T>(number)),
        });
        self
    }
}

/// An actor in a graph.
#[must_use = "an actor's inputs and outputs must be connected"]
pub struct ActorRef<A: Actor> {
    operator: OperatorBuilder,
    id: String,
    ports: Vec<DeclaredPort>,
    inputs: Arc<Mutex<Vec<InputHandler<A>>>>,
}

/// An input of an actor, for [`Pipeline::connect`].
#[must_use = "an input does nothing until it is connected"]
pub struct Inlet<T> {
    operator: OperatorBuilder,
    number: usize,
    records: PhantomData<fn(T)>,
}

impl<A: Actor> ActorRef<A> {
    /// The input that the actor's `Handler<T, Tag>` serves. Both types are usually inferred.
    pub fn input<T: Data, Tag: 'static>(&self) -> Inlet<T>
    where
        A: Handler<T, Tag>,
    {
        let mut inputs = self.inputs.lock();
        inputs.push(dispatch::<A, T, Tag>);
        Inlet {
            operator: self.operator.clone(),
            number: inputs.len() - 1,
            records: PhantomData,
        }
    }

    /// What the actor emits on `port`.
    pub fn output<T: Data>(&self, port: Port<A, T>) -> Stream<T> {
        let is_this_port = |declared: &DeclaredPort| {
            declared.name == port.name && declared.record_type == TypeId::of::<T>()
        };
        if !self.ports.iter().any(is_this_port) {
            let error = undeclared(port.name).at(format_args!("operator `{id}`", id = self.id));
            self.operator.refuse(error);
        }
        self.operator.output(port.name)
    }

    /// Sets the number of instances.
    pub fn parallelism(self, instances: usize) -> Self {
        self.operator
            .configure(|operator| operator.spec.parallelism = Some(instances));
        self
    }

    /// Overrides [`Pipeline::restarts`] for this actor.
    pub fn restarts(self, restarts: Restarts) -> Self {
        self.operator
            .configure(|operator| operator.restarts = Some(restarts));
        self
    }

    /// As [`Stream::skip_on_panic`].
    pub fn skip_on_panic(self) -> Self {
        self.operator
            .configure(|operator| operator.skip_on_panic = true);
        self
    }
}

impl Pipeline {
    /// Adds an actor of your own. `make` is called for each instance. Its state is saved under
    /// `id`.
    pub fn actor<A: Actor>(
        &self,
        id: &str,
        make: impl Fn() -> A + Send + Sync + 'static,
    ) -> ActorRef<A> {
        let mut ports = Ports {
            declared: Vec::new(),
            actor: PhantomData,
        };
        A::outputs(&mut ports);
        let ports = ports.declared;
        let inputs = Arc::new(Mutex::new(Vec::new()));

        let spec = OperatorSpec::new("actor").id(id).follows_event_time();
        let spec = if size_of::<A::State>() == 0 {
            spec.discardable_state()
        } else {
            spec.whole_state::<A::State>()
        };
        let operator = {
            let ports = ports.clone();
            let inputs = inputs.clone();
            OperatorBuilder::add(self, spec, move |setup| {
                let actor = make();
                let inputs = inputs.lock().clone();
                Ok(ActorOperator::new(actor, inputs, &ports, setup))
            })
        };

        for (number, port) in ports.iter().enumerate() {
            let earlier = &ports[..number];
            if earlier.iter().any(|other| other.name == port.name) {
                operator.refuse(Error::usage(format!(
                    "operator `{id}` has two outputs named `{name}`; rename one",
                    name = port.name
                )));
            }
            (port.register)(&operator, port.name);
        }
        ActorRef {
            operator,
            id: id.to_owned(),
            ports,
            inputs,
        }
    }

    /// Sends a stream, such as an actor's output, to an actor's input.
    pub fn connect<T: Data>(&self, from: Stream<T>, to: Inlet<T>, routing: Routing<T>) {
        to.operator.connect(to.number, from.route(routing));
    }
}
