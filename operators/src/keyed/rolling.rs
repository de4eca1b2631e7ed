//! Rolling aggregations: keyed steps that emit an updated result for every record.
//!
//! Each is a step function from a key's state and a record to the next state and a result. They
//! have no timers, so their state is never removed.

use std::{cmp::Ordering, marker::PhantomData, ops::Add, sync::Arc};

use tejo_core::{
    Data, Key, Result, Stream,
    engine::{Context, OperatorSpec, Output, Stamp},
};

use super::{
    aggregate::Aggregate,
    logic::{KeyedLogic, Schedule},
    stored::Present,
    stream::KeyedStream,
};

impl<K: Key, T: Data> KeyedStream<K, T> {
    /// Keeps a value for each key, starting from `initial`, and emits it after each record has
    /// changed it.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// let letters = pipeline
    ///     .source("in", items([(1, 'h'), (1, 'i')]))
    ///     .key_by(|(user, _)| *user);
    /// let out = letters
    ///     .fold("typed", String::new(), |text, (_, letter)| {
    ///         text.push(letter)
    ///     })
    ///     .collect("out");
    /// pipeline.run()?;
    /// assert_eq!(out.take(), [(1, "h".to_owned()), (1, "hi".to_owned())]);
    /// # Ok::<(), tejo::Error>(())
    /// ```
    pub fn fold<S: Data + Clone + Sync>(
        self,
        id: &str,
        initial: S,
        f: impl Fn(&mut S, T) + Send + Sync + 'static,
    ) -> Stream<(K, S)> {
        self.rolling("fold", id, move |key, state: Option<S>, record| {
            let mut state = state.unwrap_or_else(|| initial.clone());
            f(&mut state, record);
            (state.clone(), (key.clone(), state))
        })
    }

    /// Combines each record with the key's result so far, and emits that.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// let sales = pipeline
    ///     .source("in", items([('a', 2), ('a', 5)]))
    ///     .key_by(|(shop, _)| *shop);
    /// let out = sales
    ///     .reduce("total", |(shop, total), (_, sale)| (shop, total + sale))
    ///     .collect("out");
    /// pipeline.run()?;
    /// assert_eq!(out.take(), [('a', 2), ('a', 7)]);
    /// # Ok::<(), tejo::Error>(())
    /// ```
    pub fn reduce(self, id: &str, f: impl Fn(T, T) -> T + Send + Sync + 'static) -> Stream<T>
    where
        T: Clone,
    {
        self.rolling_reduce("reduce", id, f)
    }

    /// Emits the result of an [`Aggregate`] over all of a key's records so far.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// struct Mean;
    /// impl Aggregate<f64> for Mean {
    ///     type State = (f64, u32);
    ///     type Output = f64;
    ///     fn start(&self) -> (f64, u32) {
    ///         (0.0, 0)
    ///     }
    ///     fn add(&self, state: &mut (f64, u32), value: f64) {
    ///         self.merge(state, &(value, 1))
    ///     }
    ///     fn merge(&self, state: &mut (f64, u32), later: &(f64, u32)) {
    ///         *state = (state.0 + later.0, state.1 + later.1)
    ///     }
    ///     fn finish(&self, (sum, count): (f64, u32)) -> f64 {
    ///         sum / f64::from(count)
    ///     }
    /// }
    /// # let pipeline = Pipeline::new("example");
    /// let out = pipeline
    ///     .source("in", items([1.0, 2.0]))
    ///     .key_by(|value| *value > 0.0)
    ///     .aggregate("mean", Mean)
    ///     .collect("out");
    /// pipeline.run()?;
    /// assert_eq!(out.take(), [(true, 1.0), (true, 1.5)]);
    /// # Ok::<(), tejo::Error>(())
    /// ```
    pub fn aggregate<A: Aggregate<T>>(self, id: &str, aggregate: A) -> Stream<(K, A::Output)> {
        let step = move |key: &K, state: Option<A::State>, record| {
            let mut state = state.unwrap_or_else(|| aggregate.start());
            aggregate.add(&mut state, record);
            (state.clone(), (key.clone(), aggregate.finish(state)))
        };
        self.rolling("aggregate", id, step)
    }

    /// Emits how many records the key has had. See [`key_by`](crate::KeyBy::key_by) for an example.
    pub fn count(self, id: &str) -> Stream<(K, u64)> {
        self.rolling_value("count", id, |_| 1, u64::add)
    }

    /// Emits the sum of `value` over the key's records.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// let sales = pipeline
    ///     .source("in", items([('a', 2), ('a', 5)]))
    ///     .key_by(|(shop, _)| *shop);
    /// let out = sales.sum("total", |(_, sale)| *sale).collect("out");
    /// pipeline.run()?;
    /// assert_eq!(out.take(), [('a', 2), ('a', 7)]);
    /// # Ok::<(), tejo::Error>(())
    /// ```
    pub fn sum<N: Data + Clone + Add<Output = N>>(
        self,
        id: &str,
        value: impl Fn(&T) -> N + Send + Sync + 'static,
    ) -> Stream<(K, N)> {
        self.rolling_value("sum", id, value, N::add)
    }

    /// Emits the least `value` of the key's records. NaN loses to every number.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// let out = pipeline
    ///     .source("in", items([5, 7, 3]))
    ///     .key_by(|n| n % 2)
    ///     .min("least", |n| *n)
    ///     .collect("out");
    /// pipeline.run()?;
    /// assert_eq!(out.take(), [(1, 5), (1, 5), (1, 3)]);
    /// # Ok::<(), tejo::Error>(())
    /// ```
    pub fn min<N: Data + Clone + PartialOrd>(
        self,
        id: &str,
        value: impl Fn(&T) -> N + Send + Sync + 'static,
    ) -> Stream<(K, N)> {
        self.rolling_value("min", id, value, |best, new| {
            let replaces = is_better(&new, &best, Ordering::Less);
            if replaces { new } else { best }
        })
    }

    /// Emits the greatest `value` of the key's records. NaN loses to every number.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// let out = pipeline
    ///     .source("in", items([5, 7, 3]))
    ///     .key_by(|n| n % 2)
    ///     .max("most", |n| *n)
    ///     .collect("out");
    /// pipeline.run()?;
    /// assert_eq!(out.take(), [(1, 5), (1, 7), (1, 7)]);
    /// # Ok::<(), tejo::Error>(())
    /// ```
    pub fn max<N: Data + Clone + PartialOrd>(
        self,
        id: &str,
        value: impl Fn(&T) -> N + Send + Sync + 'static,
    ) -> Stream<(K, N)> {
        self.rolling_value("max", id, value, |best, new| {
            let replaces = is_better(&new, &best, Ordering::Greater);
            if replaces { new } else { best }
        })
    }

    /// Emits the key's record with the least `value`, the first of equals.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// let offers = pipeline
    ///     .source("in", items([('a', 9), ('b', 4), ('c', 4)]))
    ///     .key_by(|_| 0);
    /// let out = offers
    ///     .min_by("cheapest", |(_, price)| *price)
    ///     .collect("out");
    /// pipeline.run()?;
    /// assert_eq!(out.take(), [('a', 9), ('b', 4), ('b', 4)]);
    /// # Ok::<(), tejo::Error>(())
    /// ```
    pub fn min_by<N: PartialOrd>(
        self,
        id: &str,
        value: impl Fn(&T) -> N + Send + Sync + 'static,
    ) -> Stream<T>
    where
        T: Clone,
    {
        self.rolling_reduce("min_by", id, move |best, new| {
            let replaces = is_better(&value(&new), &value(&best), Ordering::Less);
            if replaces { new } else { best }
        })
    }

    /// Emits the key's record with the greatest `value`, the first of equals.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// let bids = pipeline
    ///     .source("in", items([('a', 4), ('b', 9), ('c', 5)]))
    ///     .key_by(|_| 0);
    /// let out = bids.max_by("highest", |(_, price)| *price).collect("out");
    /// pipeline.run()?;
    /// assert_eq!(out.take(), [('a', 4), ('b', 9), ('b', 9)]);
    /// # Ok::<(), tejo::Error>(())
    /// ```
    pub fn max_by<N: PartialOrd>(
        self,
        id: &str,
        value: impl Fn(&T) -> N + Send + Sync + 'static,
    ) -> Stream<T>
    where
        T: Clone,
    {
        self.rolling_reduce("max_by", id, move |best, new| {
            let replaces = is_better(&value(&new), &value(&best), Ordering::Greater);
            if replaces { new } else { best }
        })
    }

    /// Adds an operator that combines whole records, and emits the key's result so far.
    fn rolling_reduce(
        self,
        kind: &'static str,
        id: &str,
        combine: impl Fn(T, T) -> T + Send + Sync + 'static,
    ) -> Stream<T>
    where
        T: Clone,
    {
        self.rolling(kind, id, move |_, state: Option<T>, record| {
            let result = match state {
                Some(earlier) => combine(earlier, record),
                None => record,
            };
            (result.clone(), result)
        })
    }

    /// Adds an operator that combines one value of each record, and emits the key and its result.
    fn rolling_value<N: Data + Clone>(
        self,
        kind: &'static str,
        id: &str,
        value_of: impl Fn(&T) -> N + Send + Sync + 'static,
        combine: impl Fn(N, N) -> N + Send + Sync + 'static,
    ) -> Stream<(K, N)> {
        self.rolling(kind, id, move |key, state: Option<N>, record| {
            let value = value_of(&record);
            let result = match state {
                Some(earlier) => combine(earlier, value),
                None => value,
            };
            (result.clone(), (key.clone(), result))
        })
    }

    /// Adds a rolling operator. `step` gets the key, its state if it has any yet, and a record. It
    /// returns the new state and the result to emit.
    fn rolling<S: Data, U: Data>(
        self,
        kind: &'static str,
        id: &str,
        step: impl Fn(&K, Option<S>, T) -> (S, U) + Send + Sync + 'static,
    ) -> Stream<U> {
        let step = Arc::new(step);
        let spec = OperatorSpec::new(kind).id(id).state::<S>("state");
        self.transform(spec, move |setup| {
            Ok(RollingLogic {
                step: step.clone(),
                out: setup.output(0),
                types: PhantomData,
            })
        })
    }
}

/// Whether `new` replaces `best`: it compares to it as `wanted`, or `best` is NaN.
fn is_better<N: PartialOrd>(new: &N, best: &N, wanted: Ordering) -> bool {
    new.partial_cmp(best) == Some(wanted) || best.partial_cmp(best).is_none()
}

struct RollingLogic<K, T, S, U, F> {
    step: Arc<F>,
    out: Output<U>,
    types: PhantomData<fn(K, T, S)>,
}

impl<K: Key, T: Data, S: Data, U: Data, F> KeyedLogic for RollingLogic<K, T, S, U, F>
where
    F: Fn(&K, Option<S>, T) -> (S, U) + 'static,
{
    type Key = K;
    type Input = T;
    type State = Option<Present<S>>;
    const LAYOUT: crate::layouts::Declared = Some(crate::layouts::ROLLING);

    #[inline]
    async fn on_record(
        &mut self,
        key: &K,
        state: &mut Self::State,
        record: T,
        stamp: Stamp,
        _: &Context,
    ) -> Result<Schedule> {
        let (next, result) = (self.step)(key, state.take().map(|state| state.value), record);
        *state = Some(Present { value: next });

        self.out.emit(result, stamp).await;
        Ok(Schedule::Unchanged)
    }

    fn is_empty(&self, state: &Self::State) -> bool {
        state.is_none()
    }
}
