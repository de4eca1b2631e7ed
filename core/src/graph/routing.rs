//! How records choose among a consumer's instances.

use std::{marker::PhantomData, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{
    base::catch_panic,
    data::{AnyBatch, Data, Key, KeyRouter, Stamp},
};

pub(crate) type BatchCopier = fn(&AnyBatch) -> AnyBatch;

/// Fills an empty list with the instance for each record of a batch, given how many instances there
/// are.
type Partitioner = Arc<dyn Fn(&AnyBatch, usize, &mut Vec<u32>) + Send + Sync>;

/// How work is shared among instances when any of them could do it.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Balance {
    /// An instance gets its next batch when it has finished the one before. Best for uneven or costly work.
    Demand,
    /// Each instance gets the same number of batches, so the slowest sets the pace.
    RoundRobin,
    /// The instance with the shortest queue gets the next batch, so none waits between batches.
    #[default]
    Credit,
}

/// How the records of a stream reach the instances of the next operator.
#[must_use]
pub struct Routing<T> {
    pub(crate) route: Route,
    records: PhantomData<fn(&T)>,
}

#[derive(Clone, Default)]
pub(crate) struct Route {
    pub(crate) kind: RouteKind,
    pub(crate) priority: i8,
    pub(crate) keep_order: bool,
    pub(crate) untimed: bool,
    pub(crate) batch_size: Option<usize>,
}

#[derive(Clone, Default)]
pub(crate) enum RouteKind {
    #[default]
    Forward,
    Balanced(Balance),
    Key(Partitioner),
    Broadcast(BatchCopier),
    Global,
    Direct,
    Custom(Partitioner),
}

impl Route {
    pub(crate) fn name(&self) -> &'static str {
        match self.kind {
            RouteKind::Forward => "forward",
            RouteKind::Balanced(Balance::RoundRobin) => "shuffle",
            RouteKind::Balanced(Balance::Demand) => "demand",
            RouteKind::Balanced(Balance::Credit) => "credit",
            RouteKind::Key(_) => "key",
            RouteKind::Broadcast(_) => "broadcast",
            RouteKind::Global => "global",
            RouteKind::Direct => "direct",
            RouteKind::Custom(_) => "custom",
        }
    }

    /// Whether one actor must see all the records, to know who is free or to number them.
    pub(crate) fn needs_one_sender(&self) -> bool {
        self.keep_order
            || matches!(
                self.kind,
                RouteKind::Balanced(Balance::Demand | Balance::Credit)
            )
    }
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
    pub(crate) fn by_stamped_key<K: Key>(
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
