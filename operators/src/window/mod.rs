//! Windows: results over the records of a stretch of time, a burst of activity, or a count.
//!
//! A window holds its start and not its end. It closes when the watermark reaches its end, or when
//! the input ends. Its result has the event time of the window's last instant, so one window
//! operator can follow another.

mod aggregations;
mod clock;
mod count;
mod emitter;
mod grid;
mod operator;
mod panes;
mod session;
mod sliding;
mod spec;
mod stream;
mod windowed;

pub(crate) use spec::WindowAssigner;
pub use spec::{Count, Session, Sliding, Tumbling, Window};
pub use stream::{GlobalWindow, WindowedStream};
pub use windowed::Windowed;
