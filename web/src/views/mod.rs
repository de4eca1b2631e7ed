//! What the API says of a pipeline. Durations are seconds, and times are epoch milliseconds.
//!
//! The doc comments of these types, and their names unless `schemars` renames them, are published
//! in the OpenAPI document.

mod graph;
mod pipeline;
mod recovery;
mod source;

pub(crate) use graph::GraphView;
pub use pipeline::PipelineView;
pub(crate) use recovery::{CheckpointView, RestartView};
pub use source::SourceView;
