//! Tejo's operators, formats and connectors.
//!
//! Depend on the `tejo` crate, which re-exports what is meant for users.

mod async_map;
mod broadcast;
mod either;
mod join;
#[path = "../../formats/src/json/mod.rs"]
mod json;
mod keyed;
mod lookup;
mod memory;
#[path = "../../formats/src/shared.rs"]
mod shared;
mod split;
mod transform;

#[cfg(feature = "geo")]
#[path = "../geo/src/lib.rs"]
pub mod geo;
#[path = "../../connectors/src/lib.rs"]
pub mod io;
pub mod window;

pub use async_map::{Async, AsyncMap};
pub use broadcast::Broadcast;
pub use either::{Connect, Connected, Either};
pub use io::endpoint::without_passwords;
pub use join::Table;
pub use keyed::{
    Aggregate, CoProcess, Dedup, KeyBy, KeyedStream, Process, ProcessContext, TimeDomain,
    TimeToLive,
};
pub use lookup::{Cached, Enrich, Lookup};
pub use memory::{Collect, Collected, Items, items};
pub use shared::Shared;
pub use split::{Split, SplitEither};
pub use transform::Transform;

mod sealed {
    /// Keeps others from implementing the traits that give `Stream` its methods, so that those can
    /// gain more.
    pub trait Sealed {}

    impl<T> Sealed for tejo_core::Stream<T> {}
}

use sealed::Sealed;

/// The name of a metric of the operator with this id.
fn metric_name(id: &str, what: &str) -> String {
    let id = id
        .trim_start_matches(|letter: char| !letter.is_ascii_alphabetic())
        .to_ascii_lowercase();
    let name = format!(
        "{:.80}_{what}",
        id.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_")
    );
    name.trim_start_matches('_').to_owned()
}
