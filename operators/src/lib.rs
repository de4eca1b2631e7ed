//! Tejo's operators, formats and connectors.
//!
//! Depend on the `tejo` crate, which re-exports all of this.

mod async_map;
mod broadcast;
mod either;
mod join;
mod json;
mod keyed;
mod lookup;
mod memory;
mod shared;
mod split;
mod transform;

#[cfg(feature = "geo")]
pub mod geo;
pub mod io;
pub mod window;

pub use async_map::{Async, AsyncMap};
pub use broadcast::Broadcast;
pub use either::{Connect, Connected, Either};
pub use join::Table;
pub use keyed::{Aggregate, CoProcess, Dedup, KeyBy, KeyedStream, Process, ProcessContext, TimeDomain, TimeToLive};
pub use lookup::{Cached, Enrich, Lookup};
pub use memory::{Collect, Collected, Items, items};
pub use shared::Shared;
pub use split::{Split, SplitEither};
pub use transform::Transform;

/// The name of a metric of the operator with this id.
fn metric_name(id: &str, what: &str) -> String {
    let id = id.trim_start_matches(|letter: char| !letter.is_ascii_alphabetic()).to_ascii_lowercase();
    let name = format!("{:.80}_{what}", id.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_"));
    name.trim_start_matches('_').to_owned()
}
