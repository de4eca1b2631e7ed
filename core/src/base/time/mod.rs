//! Instants and spans of time, how they are written, and the clock.

mod clock;
mod parse;
mod span;
mod timestamp;

pub(crate) use clock::Clock;
pub use parse::{DateOrder, TimeParseOptions};
pub use span::{Span, whole_millis};
pub use timestamp::Timestamp;

/// The watermark before anything is known.
pub const NO_TIME: i64 = i64::MIN;

/// The watermark at the end of input, and the time of a timer that is not set.
pub const END_OF_TIME: i64 = i64::MAX;
