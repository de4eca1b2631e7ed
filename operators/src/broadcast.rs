//! State that a small stream keeps the same on every instance.

use std::{marker::PhantomData, sync::Arc};

use async_trait::async_trait;
use tejo_core::{
    Data, Result, Routing, Stream,
    engine::{AnyBatch, Context, Operator, OperatorSpec, Output, Restored, Snapshot, StreamExt},
};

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
    /// let ((words, stream), (bans, rules)) = (test.input::<String>("words"), test.input::<String>("bans"));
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
        let functions = Arc::new((update, apply));
        let node = self.then(
            OperatorSpec::new("broadcast").id(id).state::<S>("state"),
            move |setup| {
                Ok(Ruled {
                    functions: functions.clone(),
                    state: S::default(),
                    out: setup.output(0),
                    inputs: PhantomData,
                })
            },
        );
        node.connect_without_time(1, updates.route(Routing::broadcast().priority(1)));
        node.output("out")
    }
}

struct Ruled<T, B, S, U, F, G> {
    functions: Arc<(F, G)>,
    state: S,
    out: Output<U>,
    inputs: PhantomData<fn(T, B)>,
}

#[async_trait(?Send)]
impl<T: Data, B: Data, S: Data + Default, U: Data, I, F, G> Operator for Ruled<T, B, S, U, F, G>
where
    F: Fn(&mut S, B) + 'static,
    G: Fn(&S, T) -> I + 'static,
    I: IntoIterator<Item = U> + 'static,
{
    async fn start(&mut self, restored: Restored, _: &Context) -> Result {
        restored
            .own()
            .map(|state| self.state = state.unwrap_or_default())
    }

    async fn on_batch(&mut self, input: usize, batch: AnyBatch, _: &Context) -> Result {
        let (update, apply) = &*self.functions;
        if input == 1 {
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
