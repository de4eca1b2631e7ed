//! Sources and sinks: the traits that connectors implement, and the operators that run them.

pub mod actor;
mod event_time;
mod sink;
mod source;
mod tokio_channels;

pub use event_time::EventTime;
pub use sink::{Destination, Sink, SinkContext, Terminal, relies_on_file};
pub use source::{Input, Outbox, Source, SourceStatus, push_packed};
