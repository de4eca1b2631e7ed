//! The order behind `top_n`, `min` and `max`.
//!
//! # Invariants
//!
//! - NaN, and any other value that does not compare to itself, loses to every value that does.
//! - A [`Ranking`] depends on the records alone, and never on the order in which they came. That
//!   order varies from run to run after a keyed step, which is where most rankings stand.

use std::{cell::RefCell, cmp::Ordering};

use serde::Serialize;
use tejo_core::{Data, Error, Key, engine::encode};

use super::{aggregate::Aggregate, stream::KeyedStream};

fn is_nan(value: &impl PartialOrd) -> bool {
    value.partial_cmp(value).is_none()
}

/// Whether `new` replaces `best`: it compares to it as `wanted`, or `best` is NaN.
pub(crate) fn is_better<N: PartialOrd>(new: &N, best: &N, wanted: Ordering) -> bool {
    new.partial_cmp(best) == Some(wanted) || is_nan(best)
}

/// Orders records by a sort key, greatest first. Records with equal sort keys are ordered by their
/// binary form.
pub(crate) struct Ranking<F> {
    pub(crate) sort_key: F,
}

impl<F> Ranking<F> {
    /// Whether `record` ranks strictly before `other`.
    #[inline]
    pub(crate) fn is_before<T: Serialize, N: PartialOrd>(&self, record: &T, other: &T) -> bool
    where
        F: Fn(&T) -> N,
    {
        let key = (self.sort_key)(record);
        let other_key = (self.sort_key)(other);

        let numbers_first = is_nan(&key).cmp(&is_nan(&other_key));
        let greatest_first = || other_key.partial_cmp(&key).unwrap_or(Ordering::Equal);
        numbers_first
            .then_with(greatest_first)
            .then_with(|| compare_encoded(record, other))
            .is_lt()
    }
}

fn compare_encoded<T: Serialize>(record: &T, other: &T) -> Ordering {
    thread_local! {
        /// Ties are common among counts, so they must not cost an allocation.
        static ENCODED: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
    }

    ENCODED.with_borrow_mut(|encoded| {
        encoded.clear();
        // A record that fails to serialise fails at the same byte every time, so it still has one
        // place in the order.
        let _ = encode(encoded, record);
        let boundary = encoded.len();
        let _ = encode(encoded, other);

        let (record, other) = encoded.split_at(boundary);
        record.cmp(other)
    })
}

/// Keeps the first `n` records of a [`Ranking`], in its order.
pub(crate) struct TopN<F> {
    pub(crate) n: usize,
    pub(crate) ranking: Ranking<F>,
}

impl<F> TopN<F> {
    /// The place that `record` would take in `top`, unless `n` records rank at least as high.
    #[inline]
    pub(super) fn place_of<T: Serialize, N: PartialOrd>(
        &self,
        top: &[T],
        record: &T,
    ) -> Option<usize>
    where
        F: Fn(&T) -> N,
    {
        // Most records of a long stream do not enter, and one comparison tells.
        if top.len() >= self.n && !self.ranking.is_before(record, top.last()?) {
            return None;
        }
        Some(top.partition_point(|kept| !self.ranking.is_before(record, kept)))
    }

    /// Puts a record at the place that [`place_of`](Self::place_of) has found for it.
    pub(super) fn insert<T>(&self, top: &mut Vec<T>, place: usize, record: T) {
        top.insert(place, record);
        top.truncate(self.n);
    }
}

impl<T, N, F> Aggregate<T> for TopN<F>
where
    T: Data + Clone,
    N: PartialOrd,
    F: Fn(&T) -> N + Send + Sync + 'static,
{
    type State = Vec<T>;
    type Output = Vec<T>;

    fn start(&self) -> Vec<T> {
        Vec::new()
    }

    fn add(&self, top: &mut Vec<T>, record: T) {
        if let Some(place) = self.place_of(top, &record) {
            self.insert(top, place, record);
        }
    }

    fn merge(&self, top: &mut Vec<T>, later: &Vec<T>) {
        for record in later {
            // `later` is in order, so none of the records after this one would enter either.
            let Some(place) = self.place_of(top, record) else {
                break;
            };
            self.insert(top, place, record.clone());
        }
    }

    fn finish(&self, top: Vec<T>) -> Vec<T> {
        top
    }
}

impl<K: Key, T: Data> KeyedStream<K, T> {
    /// Checks the `n` of the operator `id`, and has checkpoints record it. Saved state lacks the
    /// records that a greater `n` would need.
    pub(crate) fn declare_top_n(&mut self, id: &str, n: usize) {
        if n == 0 {
            self.graph.check::<()>(Err(Error::usage(format!(
                "operator `{id}` keeps the top 0 records; give an `n` of 1 or more"
            ))));
        }
        self.declare_setting("number of top records", n);
    }
}
