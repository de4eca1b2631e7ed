//! Summaries that are built up one record at a time.

use std::marker::PhantomData;

use tejo_core::Data;

/// Builds a summary of records, such as a mean, without keeping them.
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
pub(crate) struct Reducing<F>(pub(crate) F);

impl<T: Data + Clone, F: Fn(T, T) -> T + Send + Sync + 'static> Aggregate<T> for Reducing<F> {
    /// A one-tuple, so that an empty state and a record that is itself null are stored differently.
    type State = Option<(T,)>;
    type Output = Option<(T,)>;

    fn start(&self) -> Self::State {
        None
    }

    fn add(&self, state: &mut Self::State, record: T) {
        *state = Some((match state.take() {
            Some((earlier,)) => (self.0)(earlier, record),
            None => record,
        },));
    }

    fn merge(&self, state: &mut Self::State, later: &Self::State) {
        for (later,) in later.iter() {
            self.add(state, later.clone());
        }
    }

    fn finish(&self, state: Self::State) -> Self::State {
        state
    }
}

/// Keeps the records.
pub(crate) struct Listing<T>(pub(crate) PhantomData<fn(T)>);

impl<T: Data + Clone> Aggregate<T> for Listing<T> {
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

/// A fold has no way to merge, so it serves only where each record is in one window that never
/// grows together with another.
pub(crate) struct Folding<S, F>(pub(crate) S, pub(crate) F);

impl<T, S: Data + Clone + Sync, F: Fn(&mut S, T) + Send + Sync + 'static> Aggregate<T>
    for Folding<S, F>
{
    type State = S;
    type Output = S;

    fn start(&self) -> S {
        self.0.clone()
    }

    fn add(&self, state: &mut S, record: T) {
        (self.1)(state, record);
    }

    fn merge(&self, _: &mut S, _: &S) {
        unreachable!("a fold is used only where nothing is merged");
    }

    fn finish(&self, state: S) -> S {
        state
    }
}

/// Counts the records.
pub(crate) struct Counting;

impl<T> Aggregate<T> for Counting {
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
