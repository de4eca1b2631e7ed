//! How records choose among a consumer's instances.

use std::{marker::PhantomData, sync::Arc};

use crate::{
    base::catch_panic,
    data::{AnyBatch, Data, Key, KeyRouter, Stamp},
    plan::{Balance, Route, RouteKind},
};

/// How the records of a stream reach the instances of the next operator.
#[must_use]
pub struct Routing<T> {
    pub(crate) route: Route,
    records: PhantomData<fn(&T)>,
}

impl<T: Data> Routing<T> {
    fn of(kind: RouteKind) -> Self {
        Self {
            route: Route {
                kind,
                ..Route::default()
            },
            records: PhantomData,
        }
    }

    /// Instance *i* sends to instance *i*, on the same thread. This is the default.
    ///
    /// Between operators of different widths, batches go to the instance with the most room.
    pub fn forward() -> Self {
        Self::of(RouteKind::Forward)
    }

    /// Batches go to each instance in turn.
    pub fn shuffle() -> Self {
        Self::balanced(Balance::RoundRobin)
    }

    /// Batches go to whichever instance `balance` picks.
    pub fn balanced(balance: Balance) -> Self {
        Self::of(RouteKind::Balanced(balance))
    }

    /// Records with equal keys go to the same instance.
    pub fn by_key<K: Key>(key: impl Fn(&T) -> K + Send + Sync + 'static) -> Self {
        Self::of(RouteKind::Key(Arc::new(
            move |batch, instances, targets| {
                KeyRouter::default().owners(
                    batch.typed::<T>().records.iter().map(&key),
                    instances,
                    targets,
                );
            },
        )))
    }

    /// For a consumer that calls `key` itself. A record on which `key` keeps panicking goes to the
    /// first instance, to panic there, where it can be singled out. The sender may be a source or a
    /// decoder, where it cannot.
    pub(super) fn by_stamped_key<K: Key>(
        key: impl Fn(&T, Stamp) -> K + Send + Sync + 'static,
    ) -> Self {
        Self::of(RouteKind::Key(Arc::new(
            move |batch, instances, targets| {
                let batch = batch.typed::<T>();
                let mut router = KeyRouter::default();
                let mut panicked_at = None;
                let keys = batch
                    .records
                    .iter()
                    .zip(&batch.stamps)
                    .map(|(record, stamp)| key(record, *stamp));
                if catch_panic(|| router.owners(keys, instances, targets)).is_ok() {
                    return;
                }
                let mut route_the_rest = |targets: &mut Vec<u32>| {
                    for (record, stamp) in
                        batch.records.iter().zip(&batch.stamps).skip(targets.len())
                    {
                        targets.push(router.owner(&key(record, *stamp), instances) as u32);
                    }
                };
                while catch_panic(|| route_the_rest(targets)).is_err() {
                    if panicked_at.replace(targets.len()) == Some(targets.len()) {
                        targets.push(0);
                    }
                }
            },
        )))
    }

    /// Every instance gets a copy of every record.
    pub fn broadcast() -> Self
    where
        T: Clone,
    {
        Self::of(RouteKind::Broadcast(AnyBatch::copy_of::<T>))
    }

    /// All records go to the first instance. The consumer has only that one, unless it is given
    /// more.
    pub fn global() -> Self {
        Self::of(RouteKind::Global)
    }

    /// The sending actor picks the instance, with
    /// [`ActorContext::emit_to`](crate::actor::ActorContext::emit_to). Other records go to the
    /// first.
    pub fn direct() -> Self {
        Self::of(RouteKind::Direct)
    }

    /// `choose` gets a record and the number of instances, and picks one. Its result is taken
    /// modulo that number.
    pub fn custom(choose: impl Fn(&T, usize) -> usize + Send + Sync + 'static) -> Self {
        Self::of(RouteKind::Custom(Arc::new(
            move |batch, instances, targets| {
                let records = batch.typed::<T>().records.iter();
                targets
                    .extend(records.map(|record| (choose(record, instances) % instances) as u32));
            },
        )))
    }

    /// When several inputs have records waiting, the consumer takes from the highest priority. The
    /// default is 0.
    pub fn priority(mut self, priority: i8) -> Self {
        self.route.priority = priority;
        self
    }

    /// For a balanced route: hands out at most `records` at a time. Use 1 when each record is a
    /// large piece of work.
    pub fn batch_size(mut self, records: usize) -> Self {
        self.route.batch_size = Some(records.max(1));
        self
    }

    /// For a balanced route: the consumer's results go on in the order of its input, whichever
    /// instance made them.
    ///
    /// The consumer must have no other input, and emit only while it handles a record.
    pub fn keep_order(mut self) -> Self {
        self.route.keep_order = true;
        self
    }
}
