//! `process` with a closure in place of a [`Process`].
//!
//! A closure cannot itself implement the trait. The types of its state and output occur only in
//! its arguments, from which Rust does not let an implementation take associated types.

use std::marker::PhantomData;

use tejo_core::{Data, Key, Stream};

use super::{Process, ProcessContext};
use crate::keyed::stream::KeyedStream;

impl<K: Key, T: Data> KeyedStream<K, T> {
    /// As [`process`](Self::process), with a closure as [`Process::on_record`]. Name the type of
    /// the state in the closure's second parameter.
    ///
    /// A timer that the closure sets does nothing. To handle timers or to let state expire,
    /// implement [`Process`]. With the same id and type of state, it takes over the saved state.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// let changes = pipeline
    ///     .source("in", items([('a', 10), ('a', 14), ('a', 11)]))
    ///     .key_by(|(sensor, _)| *sensor)
    ///     .process_fn("change", |(_, now), cx: &mut ProcessContext<_, Option<i32>, _>| {
    ///         if let Some(before) = cx.state().replace(now) {
    ///             cx.emit(now - before);
    ///         }
    ///     })
    ///     .collect("out");
    /// pipeline.run()?;
    /// assert_eq!(changes.take(), [4, -3]);
    /// # Ok::<(), tejo::Error>(())
    /// ```
    pub fn process_fn<S: Data + Default, U: Data>(
        self,
        id: &str,
        on_record: impl Fn(T, &mut ProcessContext<'_, K, S, U>) + Send + Sync + 'static,
    ) -> Stream<U> {
        self.process(id, ClosureProcess::<_, S, U>::new(on_record))
    }

    /// As [`process_in_time_order`](Self::process_in_time_order), with a closure as in
    /// [`process_fn`](Self::process_fn).
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// let typed = pipeline
    ///     .source("in", items([('i', 2_i64), ('h', 1)]))
    ///     .event_time(|(_, millis)| *millis, Duration::from_secs(1))
    ///     .key_by(|_| ())
    ///     .process_fn_in_time_order("text", |press, cx: &mut ProcessContext<_, String, _>| {
    ///         cx.state().push(press.0);
    ///         cx.emit(cx.state_ref().clone());
    ///     })
    ///     .collect("out");
    /// pipeline.run()?;
    /// assert_eq!(typed.take(), ["h", "hi"]);
    /// # Ok::<(), tejo::Error>(())
    /// ```
    pub fn process_fn_in_time_order<S: Data + Default, U: Data>(
        self,
        id: &str,
        on_record: impl Fn(T, &mut ProcessContext<'_, K, S, U>) + Send + Sync + 'static,
    ) -> Stream<U> {
        self.process_in_time_order(id, ClosureProcess::<_, S, U>::new(on_record))
    }
}

struct ClosureProcess<F, S, U> {
    on_record: F,
    types: PhantomData<fn(S) -> U>,
}

impl<F, S, U> ClosureProcess<F, S, U> {
    fn new(on_record: F) -> Self {
        Self {
            on_record,
            types: PhantomData,
        }
    }
}

impl<K, T, F, S: Data + Default, U: Data> Process<K, T> for ClosureProcess<F, S, U>
where
    F: Fn(T, &mut ProcessContext<'_, K, S, U>) + Send + Sync + 'static,
{
    type State = S;
    type Output = U;

    #[inline]
    fn on_record(&self, record: T, cx: &mut ProcessContext<'_, K, S, U>) {
        (self.on_record)(record, cx);
    }
}
