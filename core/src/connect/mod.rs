//! Sources and sinks: the traits that connectors implement, and the operators that run them.

mod backlog;
mod channels;
mod feed;
mod inlet;
mod journaled;
mod outbox;
mod partitions;
mod pump;
mod rate_limiter;
mod seen;
mod sink;
mod sink_operator;
mod source;
mod source_operator;

pub use inlet::{IngestQueue, IngestRequest};
pub use outbox::{Outbox, push_packed};
pub use sink::{Destination, Sink, SinkContext, Terminal, relies_on_file};
pub use source::{Input, Source, SourceStatus};
