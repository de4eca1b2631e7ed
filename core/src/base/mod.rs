//! What every layer needs, and what knows nothing of pipelines: errors, times, sizes, durable file
//! operations, panics as errors, logs, and the executor.

pub mod disk;
mod error;
mod executor;
pub mod log;
mod name;
mod panic;
mod sandbox;
mod size;
mod time;

pub use error::{Error, ErrorKind, Result};
pub use executor::unblock;
#[cfg(feature = "testkit")]
pub(crate) use executor::with_executor;
pub(crate) use executor::{Executor, StartFn, installed_executor};
pub use name::check_name;
pub use panic::{catch_async, catch_panic};
pub use sandbox::{Sandbox, real_path};
pub use size::Size;
pub(crate) use time::Clock;
pub use time::{DateOrder, END_OF_TIME, NO_TIME, Span, TimeParseOptions, Timestamp, whole_millis};
