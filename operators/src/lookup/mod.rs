//! The lookup join: joins each record to a value that is looked up elsewhere, through a cache.
//!
//! The operator has no state. After a recovery it asks again, and may then get newer values.

mod cache;
mod operator;
mod table;

use std::sync::Arc;

pub use cache::Cached;
use operator::{LookupJoin, LookupOperator};
pub use table::Lookup;
use tejo_core::{
    Data, Stream,
    engine::{OperatorSpec, StreamExt},
};

/// Adds looked-up values to records.
pub trait Enrich<T: Data>: crate::Sealed {
    /// Looks up each record's `key` in `table`, and gives `join` the record and the value, if there
    /// is one.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// struct Stations;
    /// impl Lookup for Stations {
    ///     type Key = u32;
    ///     type Value = String;
    ///     async fn get(&self, id: &u32) -> tejo::Result<Option<String>> {
    ///         Ok((*id == 101).then(|| "Rossio".to_owned()))
    ///     }
    /// }
    /// # let pipeline = Pipeline::new("example");
    /// let out = pipeline
    ///     .source("in", items([101, 999]))
    ///     .lookup(
    ///         "stations",
    ///         Cached::new(Stations),
    ///         |id| *id,
    ///         |id, name| (id, name.cloned()),
    ///     )
    ///     .collect("out");
    /// pipeline.run()?;
    /// assert_eq!(out.take(), [(101, Some("Rossio".to_owned())), (999, None)]);
    /// # Ok::<(), tejo::Error>(())
    /// ```
    fn lookup<L: Lookup, U: Data>(
        self,
        id: &str,
        table: Cached<L>,
        key: impl Fn(&T) -> L::Key + Send + Sync + 'static,
        join: impl Fn(T, Option<&L::Value>) -> U + Send + Sync + 'static,
    ) -> Stream<U>;
}

impl<T: Data> Enrich<T> for Stream<T> {
    fn lookup<L: Lookup, U: Data>(
        self,
        id: &str,
        table: Cached<L>,
        key: impl Fn(&T) -> L::Key + Send + Sync + 'static,
        join: impl Fn(T, Option<&L::Value>) -> U + Send + Sync + 'static,
    ) -> Stream<U> {
        let spec = OperatorSpec::new("lookup")
            .id(id)
            .in_order()
            .reads(table.lookup.files());
        let lookup_join = Arc::new(LookupJoin {
            table,
            key_of: key,
            join,
        });
        let sandbox = self.graph().sandbox();
        let operator = self.then(spec, move |setup| {
            Ok(LookupOperator::new(
                lookup_join.clone(),
                sandbox.clone(),
                setup,
            ))
        });
        operator.output("out")
    }
}
