//! A checked graph.

mod description;
mod remedies;
mod settings;
mod spec;

pub use description::{Blueprint, BlueprintEdge, BlueprintOperator};
pub use settings::{Frontend, Restarts};
pub(crate) use settings::{Settings, cores};
pub use spec::OperatorSpec;
pub(crate) use spec::{EventTimeSettings, OperatorRole};
