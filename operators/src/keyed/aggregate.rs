//! The [`Aggregate`] trait, and the aggregates behind `count`, `reduce`, `fold` and `process`.

use std::marker::PhantomData;

use tejo_core::Data;

use super::stored::Present;

/// Builds a summary of records, such as a mean, without keeping them. Flink calls this an aggregate
/// function, and the summary its accumulator.
///
/// Two summaries can be merged, which is what lets sliding windows share their work and sessions
/// grow together.
pub trait Aggregate<T>: Send + Sync + 'static {
    /// The summary so far.
    type State: Data + Clone;

    /// The result.
    type Output: Data;

    /// The summary of no records.
    fn start(&self) -> Self::State;

    /// Takes in one record.
    fn add(&self, state: &mut Self::State, record: T);

    /// Takes in the summary of later records.
    fn merge(&self, state: &mut Self::State, later: &Self::State);

    /// Makes the result.
    fn finish(&self, state: Self::State) -> Self::Output;
}

/// Combines records two at a time.
pub(crate) struct ReduceAggregate<F> {
    pub(crate) reduce: F,
}

impl<T, F> Aggregate<T> for ReduceAggregate<F>
where
    T: Data + Clone,
    F: Fn(T, T) -> T + Send + Sync + 'static,
{
    type State = Option<Present<T>>;
    type Output = Self::State;

    fn start(&self) -> Self::State {
        None
    }

    fn add(&self, state: &mut Self::State, record: T) {
        let value = match state.take() {
            Some(earlier) => (self.reduce)(earlier.value, record),
            None => record,
        };
        *state = Some(Present { value });
    }

    fn merge(&self, state: &mut Self::State, later: &Self::State) {
        if let Some(later) = later {
            self.add(state, later.value.clone());
        }
    }

    fn finish(&self, state: Self::State) -> Self::State {
        state
    }
}

/// Gives another aggregate a value that is made from each record.
pub(crate) struct MappedAggregate<F, A> {
    pub(crate) value_of: F,
    pub(crate) inner: A,
}

impl<T, N, F, A> Aggregate<T> for MappedAggregate<F, A>
where
    F: Fn(T) -> N + Send + Sync + 'static,
    A: Aggregate<N>,
{
    type State = A::State;
    type Output = A::Output;

    fn start(&self) -> A::State {
        self.inner.start()
    }

    #[inline]
    fn add(&self, state: &mut A::State, record: T) {
        self.inner.add(state, (self.value_of)(record));
    }

    fn merge(&self, state: &mut A::State, later: &A::State) {
        self.inner.merge(state, later);
    }

    fn finish(&self, state: A::State) -> A::Output {
        self.inner.finish(state)
    }
}

/// Keeps all records in a list.
pub(crate) struct ListAggregate<T>(pub(crate) PhantomData<fn(T)>);

impl<T: Data + Clone> Aggregate<T> for ListAggregate<T> {
    type State = Vec<T>;
    type Output = Vec<T>;

    fn start(&self) -> Vec<T> {
        Vec::new()
    }

    fn add(&self, state: &mut Vec<T>, record: T) {
        state.push(record);
    }

    fn merge(&self, state: &mut Vec<T>, later: &Vec<T>) {
        state.extend_from_slice(later);
    }

    fn finish(&self, state: Vec<T>) -> Vec<T> {
        state
    }
}

/// Folds records into a value.
///
/// Two folds cannot be merged. Use this only for tumbling windows, where each window is one pane.
pub(crate) struct FoldAggregate<S, F> {
    pub(crate) initial: S,
    pub(crate) fold: F,
}

impl<T, S, F> Aggregate<T> for FoldAggregate<S, F>
where
    S: Data + Clone + Sync,
    F: Fn(&mut S, T) + Send + Sync + 'static,
{
    type State = S;
    type Output = S;

    fn start(&self) -> S {
        self.initial.clone()
    }

    fn add(&self, state: &mut S, record: T) {
        (self.fold)(state, record);
    }

    fn merge(&self, _: &mut S, _: &S) {
        unreachable!("a fold is used only where nothing is merged");
    }

    fn finish(&self, state: S) -> S {
        state
    }
}

/// Counts the records.
pub(crate) struct CountAggregate;

impl<T> Aggregate<T> for CountAggregate {
    type State = u64;
    type Output = u64;

    fn start(&self) -> u64 {
        0
    }

    fn add(&self, count: &mut u64, _: T) {
        *count += 1;
    }

    fn merge(&self, count: &mut u64, later: &u64) {
        *count += later;
    }

    fn finish(&self, count: u64) -> u64 {
        count
    }
}
