//! Streams grouped by a key, with state for each key.

mod aggregate;
mod dedup;
mod disk;
mod logic;
mod operator;
mod process;
mod rolling;
mod state_table;

use std::sync::Arc;

pub use aggregate::Aggregate;
pub(crate) use aggregate::{Counting, Folding, Listing, Reducing};
pub use dedup::Dedup;
pub use logic::Known;
pub(crate) use logic::{Due, Logic};
pub use process::{CoProcess, Process, ProcessContext, TimeDomain, TimeToLive};
use tejo_core::{
    Data, Key, Result, Stream,
    engine::{
        AnyBatch, Batch, GraphBuilder, OperatorBuilder, OperatorSpec, Setup, StreamExt,
        route_by_stamped_key,
    },
};

use crate::Either;

/// Groups a stream by a key.
pub trait KeyBy<T: Data>: crate::Sealed {
    /// Records with equal keys go to the same instance of the next operator, in their source's
    /// order.
    ///
    /// `key` may be called more than once for a record, and must give the same key each time.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// let out = pipeline.source("in", items(['a', 'b', 'a'])).key_by(|letter| *letter).count("count").collect("out");
    /// pipeline.run()?;
    /// assert_eq!(out.sorted(), [('a', 1), ('a', 2), ('b', 1)]);
    /// # Ok::<(), tejo::Error>(())
    /// ```
    fn key_by<K: Key>(self, key: impl Fn(&T) -> K + Send + Sync + 'static) -> KeyedStream<K, T>;
}

/// A stream whose records are grouped by a key of type `K`.
#[must_use = "a stream must lead to a sink"]
pub struct KeyedStream<K, T> {
    pub(crate) site: GraphBuilder,
    /// One for each stream that was connected into this one.
    sides: Vec<Side<K, T>>,
    on_disk: bool,
}

/// Turns a batch of one input into records and their keys.
type Unpack<K, T> = Arc<dyn Fn(AnyBatch) -> (Vec<K>, Batch<T>) + Send + Sync>;

/// Maps an event time to the window that holds it.
pub(crate) type WindowOf = Arc<dyn Fn(i64) -> i64 + Send + Sync>;

/// Connects a stream to an input, routed by key, or by key and window.
type Wire = Box<dyn FnOnce(&OperatorBuilder, usize, Option<WindowOf>) + Send>;

struct Side<K, T> {
    wire: Wire,
    unpack: Unpack<K, T>,
}

impl<T: Data> KeyBy<T> for Stream<T> {
    fn key_by<K: Key>(self, key: impl Fn(&T) -> K + Send + Sync + 'static) -> KeyedStream<K, T> {
        let site = self.graph();
        let key = Arc::new(key);
        let key_of = key.clone();
        let unpack: Unpack<K, T> = Arc::new(move |batch| {
            let batch = batch.into_typed::<T>();
            (batch.records.iter().map(&*key_of).collect(), batch)
        });
        let wire: Wire = Box::new(move |node, input, window_of| {
            let routed = match window_of {
                Some(window_of) => route_by_stamped_key(self, move |record, stamp| {
                    (key(record), window_of(stamp.time))
                }),
                None => route_by_stamped_key(self, move |record, _| key(record)),
            };
            node.connect(input, routed);
        });
        KeyedStream {
            site,
            sides: vec![Side { wire, unpack }],
            on_disk: false,
        }
    }
}

/// All records under one key, for a global window or join.
impl<T: Data> From<Stream<T>> for KeyedStream<(), T> {
    fn from(stream: Stream<T>) -> Self {
        stream.key_by(|_| ())
    }
}

impl<K: Key, T: Data> KeyedStream<K, T> {
    /// Keeps the state of the next operator on disk, as
    /// [`Pipeline::state_on_disk`](tejo_core::Pipeline::state_on_disk) does for all. One key's
    /// state must still fit in memory.
    pub fn on_disk(self) -> Self {
        Self {
            on_disk: true,
            ..self
        }
    }

    /// Both streams as one, sharing each key's state. See [`co_process`](KeyedStream::co_process)
    /// for an example.
    pub fn connect<R: Data>(self, right: KeyedStream<K, R>) -> KeyedStream<K, Either<T, R>> {
        let mut both = self.wrap(Either::Left);
        both.on_disk |= right.on_disk;
        both.sides.extend(right.wrap(Either::Right).sides);
        both
    }

    pub(crate) fn inputs(&self) -> usize {
        self.sides.len()
    }

    fn wrap<U: Data>(
        self,
        wrap: impl Fn(T) -> U + Copy + Send + Sync + 'static,
    ) -> KeyedStream<K, U> {
        let sides = self.sides.into_iter().map(|Side { wire, unpack }| {
            let unpack: Unpack<K, U> = Arc::new(move |batch| {
                let (keys, batch) = unpack(batch);
                (
                    keys,
                    Batch::new(batch.records.into_iter().map(wrap).collect(), batch.stamps),
                )
            });
            Side { wire, unpack }
        });
        KeyedStream {
            site: self.site,
            sides: sides.collect(),
            on_disk: self.on_disk,
        }
    }

    /// Adds the window to the key, so that the windows of one key spread over all instances.
    pub(crate) fn by_window(self, window_of: WindowOf) -> KeyedStream<(K, i64), T> {
        let sides = self.sides.into_iter().map(|Side { wire, unpack }| {
            let for_routing = window_of.clone();
            let window_of = window_of.clone();
            let unpack: Unpack<(K, i64), T> = Arc::new(move |batch| {
                let (keys, batch) = unpack(batch);
                (
                    keys.into_iter()
                        .zip(batch.stamps.iter().map(|stamp| window_of(stamp.time)))
                        .collect(),
                    batch,
                )
            });
            Side {
                wire: Box::new(|node, input, _| wire(node, input, Some(for_routing))),
                unpack,
            }
        });
        KeyedStream {
            site: self.site,
            sides: sides.collect(),
            on_disk: self.on_disk,
        }
    }

    /// Adds the operator that runs `logic` on each key's state.
    pub(crate) fn run<L, U>(
        self,
        spec: OperatorSpec,
        logic: impl Fn(&Setup) -> Result<L> + Send + Sync + 'static,
    ) -> Stream<U>
    where
        L: Logic<Key = K, Input = T>,
        U: Data,
    {
        self.add(spec, logic).output("out")
    }

    fn add<L: Logic<Key = K, Input = T>>(
        self,
        spec: OperatorSpec,
        logic: impl Fn(&Setup) -> Result<L> + Send + Sync + 'static,
    ) -> OperatorBuilder {
        let (wires, unpack): (Vec<_>, Vec<_>) = self
            .sides
            .into_iter()
            .map(|side| (side.wire, side.unpack))
            .unzip();
        let spec = spec.state::<K>("key").on_disk(self.on_disk);
        let node = self.site.add(spec, move |setup| {
            Ok(operator::Keyed::new(logic(setup)?, unpack.clone(), setup))
        });
        for (input, wire) in wires.into_iter().enumerate() {
            wire(&node, input, None);
        }
        node
    }
}
