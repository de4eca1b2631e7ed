//! Joins of two streams: in a window, within an interval, or against a table.
//!
//! Each join connects its two keyed streams into one, and is keyed logic over that.

mod interval;
mod table;
mod window;

pub use table::Table;

/// Makes the row of a left and a right record, or of a record that found no partner.
///
/// It returns `None` for no row. So the function alone decides whether a join is inner, left or
/// full.
trait JoinFunction<L, R, U>: Fn(Option<&L>, Option<&R>) -> Option<U> + Send + Sync + 'static {}

impl<L, R, U, F> JoinFunction<L, R, U> for F where
    F: Fn(Option<&L>, Option<&R>) -> Option<U> + Send + Sync + 'static
{
}
