//! Broadcast state: state that a small stream of updates keeps the same on every instance.
//!
//! Each instance saves its own copy. The copies are equal, so after a rescale a new instance can
//! start from any of them.

use std::{marker::PhantomData, sync::Arc};

use async_trait::async_trait;
use tejo_core::{
    Data, Result, Routing, Stream,
    engine::{AnyBatch, Context, Operator, OperatorSpec, Output, Restored, Snapshot, StreamExt},
};

/// The number of the operator's input for updates. The records come on input 0.
const UPDATES_INPUT: usize = 1;

/// Applies rules that change while the pipeline runs.
pub trait Broadcast<T: Data>: crate::Sealed {
    /// Every instance folds all of `updates` into its own copy of a state, and `apply` sees that
    /// state with each record. Updates that are waiting are taken before records that are.
    ///
    /// The copies stay equal if `updates` comes from one source, or if `update` gives the same
    /// result in any order.
    ///
    /// ```
    /// # use tejo::{prelude::*, testkit::TestKit};
    /// # use std::collections::HashSet;
    /// let test = TestKit::default();
    /// let (words, stream) = test.input::<String>("words");
    /// let (bans, rules) = test.input::<String>("bans");
    /// let allowed = stream.with_broadcast(
    ///     "censor",
    ///     rules,
    ///     |banned: &mut HashSet<String>, word| drop(banned.insert(word)),
    ///     |banned, word| (!banned.contains(&word)).then_some(word),
    /// );
    /// let out = test.output("out", allowed);
    /// words.send("spam".into());
    /// bans.send("spam".into());
    /// words.send_all(["spam".into(), "ham".into()]);
    /// assert_eq!(out.take(), ["spam", "ham"]);
    /// ```
    fn with_broadcast<B: Data + Clone, S: Data + Default, I: IntoIterator<Item: Data> + 'static>(
        self,
        id: &str,
        updates: Stream<B>,
        update: impl Fn(&mut S, B) + Send + Sync + 'static,
        apply: impl Fn(&S, T) -> I + Send + Sync + 'static,
    ) -> Stream<I::Item>;
}

impl<T: Data> Broadcast<T> for Stream<T> {
    fn with_broadcast<B: Data + Clone, S: Data + Default, I: IntoIterator<Item: Data> + 'static>(
        self,
        id: &str,
        updates: Stream<B>,
        update: impl Fn(&mut S, B) + Send + Sync + 'static,
        apply: impl Fn(&S, T) -> I + Send + Sync + 'static,
    ) -> Stream<I::Item> {
        let functions = Arc::new(BroadcastFunctions { update, apply });
        let spec = OperatorSpec::new("broadcast").id(id).whole_state::<S>();
        let operator = self.then(spec, move |setup| {
            Ok(BroadcastOperator {
                functions: functions.clone(),
                state: S::default(),
                out: setup.output(0),
                inputs: PhantomData,
            })
        });

        // Updates are rare, so their watermark must not hold back that of the records.
        let updates = updates.route(Routing::broadcast().priority(1));
        operator.connect_without_time(UPDATES_INPUT, updates);
        operator.output("out")
    }
}

/// The user's functions, which all instances share.
struct BroadcastFunctions<F, G> {
    update: F,
    apply: G,
}

struct BroadcastOperator<T, B, S, U, F, G> {
    functions: Arc<BroadcastFunctions<F, G>>,
    state: S,
    out: Output<U>,
    inputs: PhantomData<fn(T, B)>,
}

#[async_trait(?Send)]
impl<T: Data, B: Data, S: Data + Default, U: Data, I, F, G> Operator
    for BroadcastOperator<T, B, S, U, F, G>
where
    F: Fn(&mut S, B) + 'static,
    G: Fn(&S, T) -> I + 'static,
    I: IntoIterator<Item = U> + 'static,
{
    async fn start(&mut self, restored: Restored, _: &Context) -> Result {
        self.state = restored.own()?.unwrap_or_default();
        Ok(())
    }

    async fn on_batch(&mut self, input: usize, batch: AnyBatch, _: &Context) -> Result {
        let BroadcastFunctions { update, apply } = &*self.functions;
        if input == UPDATES_INPUT {
            for record in batch.into_typed::<B>().records {
                update(&mut self.state, record);
            }
            return Ok(());
        }

        for (record, stamp) in batch.into_typed::<T>() {
            for result in apply(&self.state, record) {
                self.out.emit(result, stamp).await;
            }
        }
        Ok(())
    }

    async fn snapshot(&mut self, snapshot: &mut Snapshot, _: &Context) -> Result {
        snapshot.put(&self.state)
    }
}
