//! Event time: instants and spans, the clock, and the judging of lateness.

mod clerk;
mod clock;
mod event_time;
mod judge;
mod partitions;
mod span;
mod spelling;
pub(crate) mod timeline;
mod timestamp;

pub(crate) use clerk::WatermarkClient;
pub(crate) use clock::Clock;
pub use event_time::EventTime;
pub use span::{Span, whole_millis};
pub use spelling::{DateOrder, TimeParseOptions};
pub use timestamp::Timestamp;

/// The watermark before anything is known.
pub const NO_TIME: i64 = i64::MIN;

/// The watermark at the end of input, and the time of a timer that is not set.
pub const END_OF_TIME: i64 = i64::MAX;
