//! Turns a window's accumulator into results, and emits them.
//!
//! The [`WindowEmitter`] trait hides the types of the user's functions, so that the logic of each
//! kind of window has one type parameter and not five.

use std::{marker::PhantomData, sync::Arc};

use tejo_core::{
    Data, Key,
    engine::{Output, Stamp},
};

use super::{grid::Bounds, windowed::Windowed};
use crate::keyed::Aggregate;

/// A window operator's aggregate and its output.
pub(super) trait WindowEmitter: 'static {
    type Key: Key;
    type Input: Data;
    type Aggregate: Aggregate<Self::Input>;

    fn aggregate(&self) -> &Self::Aggregate;

    /// Emits the results of one window. `late` says that they replace earlier results.
    async fn emit(
        &self,
        key: &Self::Key,
        window: Bounds,
        accumulator: Accumulator<Self>,
        late: bool,
        stamp: Stamp,
    );
}

/// The state of an emitter's aggregate.
pub(super) type Accumulator<E> =
    <<E as WindowEmitter>::Aggregate as Aggregate<<E as WindowEmitter>::Input>>::State;

/// The user's functions, which all instances share.
pub(super) struct WindowFunctions<A, F> {
    pub(super) aggregate: A,
    /// Turns a window's aggregated value into any number of results.
    pub(super) results: F,
}

/// The emitter of one operator instance.
pub(super) struct FunctionEmitter<K, T, A, F, U> {
    functions: Arc<WindowFunctions<A, F>>,
    out: Output<U>,
    types: PhantomData<fn(K, T)>,
}

impl<K, T, A, F, U> FunctionEmitter<K, T, A, F, U> {
    pub(super) fn new(functions: Arc<WindowFunctions<A, F>>, out: Output<U>) -> Self {
        Self {
            functions,
            out,
            types: PhantomData,
        }
    }
}

impl<K: Key, T: Data, A, F, I, U: Data> WindowEmitter for FunctionEmitter<K, T, A, F, U>
where
    A: Aggregate<T>,
    F: Fn(Windowed<K, A::Output>) -> I + 'static,
    I: IntoIterator<Item = U> + 'static,
{
    type Key = K;
    type Input = T;
    type Aggregate = A;

    #[inline]
    fn aggregate(&self) -> &A {
        &self.functions.aggregate
    }

    async fn emit(&self, key: &K, window: Bounds, accumulator: A::State, late: bool, stamp: Stamp) {
        let WindowFunctions { aggregate, results } = &*self.functions;
        let windowed = Windowed {
            key: key.clone(),
            start: window.start,
            end: window.end,
            value: aggregate.finish(accumulator),
            late,
        };

        for result in results(windowed) {
            let is_full = self.out.push(result, stamp);
            if is_full {
                self.out.ready().await;
            }
        }
    }
}
