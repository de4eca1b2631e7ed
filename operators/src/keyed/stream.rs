//! `key_by` and the [`KeyedStream`] that it returns.
//!
//! A keyed stream is not yet an operator. It holds its input streams and their key selectors until
//! a keyed step is chosen, and only then connects them, because the step decides the routing.

use std::sync::Arc;

use tejo_core::{
    Data, Key, Result, Stream,
    engine::{
        AnyBatch, Batch, GraphBuilder, OperatorBuilder, OperatorSpec, Setup, StreamExt,
        route_by_stamped_key,
    },
};

use super::{
    logic::KeyedLogic,
    operator::{KeyExtractor, KeyedBatch, KeyedOperator},
};
use crate::either::Either;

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
    /// let out = pipeline
    ///     .source("in", items(['a', 'b', 'a']))
    ///     .key_by(|letter| *letter)
    ///     .count("count")
    ///     .collect("out");
    /// pipeline.run()?;
    /// assert_eq!(out.sorted(), [('a', 1), ('a', 2), ('b', 1)]);
    /// # Ok::<(), tejo::Error>(())
    /// ```
    fn key_by<K: Key>(self, key: impl Fn(&T) -> K + Send + Sync + 'static) -> KeyedStream<K, T>;
}

/// A stream whose records are grouped by a key of type `K`.
#[must_use = "a stream must lead to a sink"]
pub struct KeyedStream<K, T> {
    pub(crate) graph: GraphBuilder,
    /// One input for each stream that was connected into this one.
    inputs: Vec<KeyedInput<K, T>>,
    on_disk: bool,
}

/// Maps an event time to the start of the window that holds it.
pub(crate) type WindowOf = Arc<dyn Fn(i64) -> i64 + Send + Sync>;

/// Connects a stream to the operator's input with the given number. The stream is routed by key,
/// or by key and window if there is a [`WindowOf`].
type ConnectInput = Box<dyn FnOnce(&OperatorBuilder, usize, Option<WindowOf>) + Send>;

/// One stream that will be an input of the keyed operator.
struct KeyedInput<K, T> {
    connect: ConnectInput,
    extract_keys: KeyExtractor<K, T>,
}

impl<K: Key, T: Data> KeyedInput<K, T> {
    fn new(stream: Stream<T>, key_of: impl Fn(&T) -> K + Send + Sync + 'static) -> Self {
        let key_of = Arc::new(key_of);
        let routing_key_of = key_of.clone();

        let extract_keys = move |batch: AnyBatch| {
            let batch = batch.into_typed::<T>();
            let keys = batch.records.iter().map(&*key_of).collect();
            KeyedBatch { keys, batch }
        };
        let connect: ConnectInput = Box::new(move |operator, input, window_of| {
            let routed = match window_of {
                Some(window_of) => route_by_stamped_key(stream, move |record, stamp| {
                    (routing_key_of(record), window_of(stamp.time))
                }),
                None => route_by_stamped_key(stream, move |record, _| routing_key_of(record)),
            };
            operator.connect(input, routed);
        });
        Self {
            connect,
            extract_keys: Arc::new(extract_keys),
        }
    }

    /// The same input, whose records are converted after their keys have been extracted.
    fn map_records<U: Data>(
        self,
        convert: impl Fn(T) -> U + Copy + Send + Sync + 'static,
    ) -> KeyedInput<K, U> {
        let extract_keys = self.extract_keys;
        let extract_and_convert = move |batch| {
            let KeyedBatch { keys, batch } = extract_keys(batch);
            let records = batch.records.into_iter().map(convert).collect();
            let batch = Batch::new(records, batch.stamps);
            KeyedBatch { keys, batch }
        };
        KeyedInput {
            connect: self.connect,
            extract_keys: Arc::new(extract_and_convert),
        }
    }

    /// The same input, keyed and routed by each record's key and window.
    fn by_window(self, window_of: WindowOf) -> KeyedInput<(K, i64), T> {
        let Self {
            connect,
            extract_keys,
        } = self;
        let routing_window_of = window_of.clone();

        let extract_keys_and_windows = move |batch| {
            let KeyedBatch { keys, batch } = extract_keys(batch);
            let windows = batch.stamps.iter().map(|stamp| window_of(stamp.time));
            let keys = keys.into_iter().zip(windows).collect();
            KeyedBatch { keys, batch }
        };
        KeyedInput {
            connect: Box::new(|operator, input, _| {
                connect(operator, input, Some(routing_window_of))
            }),
            extract_keys: Arc::new(extract_keys_and_windows),
        }
    }
}

impl<T: Data> KeyBy<T> for Stream<T> {
    fn key_by<K: Key>(self, key: impl Fn(&T) -> K + Send + Sync + 'static) -> KeyedStream<K, T> {
        KeyedStream {
            graph: self.graph(),
            inputs: vec![KeyedInput::new(self, key)],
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
        let mut both = self.map_inputs(|input| input.map_records(Either::Left));
        let right = right.map_inputs(|input| input.map_records(Either::Right));
        both.on_disk |= right.on_disk;
        both.inputs.extend(right.inputs);
        both
    }

    /// The number of streams that were connected into this one.
    pub(crate) fn input_count(&self) -> usize {
        self.inputs.len()
    }

    /// Adds the window to the key, so that the windows of one key spread over all instances.
    pub(crate) fn by_window(self, window_of: WindowOf) -> KeyedStream<(K, i64), T> {
        self.map_inputs(|input| input.by_window(window_of.clone()))
    }

    fn map_inputs<J, U>(
        self,
        convert: impl FnMut(KeyedInput<K, T>) -> KeyedInput<J, U>,
    ) -> KeyedStream<J, U> {
        KeyedStream {
            graph: self.graph,
            inputs: self.inputs.into_iter().map(convert).collect(),
            on_disk: self.on_disk,
        }
    }

    /// Adds a keyed operator that has one output, and returns that output.
    pub(crate) fn transform<L, U>(
        self,
        spec: OperatorSpec,
        make_logic: impl Fn(&Setup) -> Result<L> + Send + Sync + 'static,
    ) -> Stream<U>
    where
        L: KeyedLogic<Key = K, Input = T>,
        U: Data,
    {
        self.add_operator(spec, make_logic).output("out")
    }

    /// Adds a keyed operator and connects its inputs. Each instance calls `make_logic` once.
    pub(super) fn add_operator<L: KeyedLogic<Key = K, Input = T>>(
        self,
        spec: OperatorSpec,
        make_logic: impl Fn(&Setup) -> Result<L> + Send + Sync + 'static,
    ) -> OperatorBuilder {
        let key_extractors: Vec<_> = self
            .inputs
            .iter()
            .map(|input| input.extract_keys.clone())
            .collect();
        let spec = spec.keyed_state::<K, L::State>(L::LAYOUT, super::scan_files);
        let spec = spec.on_disk(self.on_disk);
        let operator = self.graph.add(spec, move |setup| {
            let logic = make_logic(setup)?;
            Ok(KeyedOperator::new(logic, key_extractors.clone(), setup))
        });

        for (number, input) in self.inputs.into_iter().enumerate() {
            (input.connect)(&operator, number, None);
        }
        operator
    }
}
