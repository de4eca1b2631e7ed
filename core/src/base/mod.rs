//! What every layer needs, and what knows nothing of pipelines: errors, times, sizes, durable file
//! operations, panics as errors, and the executor.

pub mod disk;
mod error;
mod panic;
mod sandbox;
mod size;
mod time;

pub use error::{Error, ErrorKind, Result};
pub(crate) use panic::resume_panic;
pub use panic::{catch_async, catch_panic};
pub use sandbox::{Sandbox, real_path};
pub use size::Size;
pub(crate) use time::Clock;
pub use time::{DateOrder, END_OF_TIME, NO_TIME, Span, TimeParseOptions, Timestamp, whole_millis};
