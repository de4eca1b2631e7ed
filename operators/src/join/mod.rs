//! Joins of two streams: in a window, within an interval, or against a table.

mod interval;
mod table;
mod window;

pub use table::Table;

/// Makes the row of a left and a right record, or of one that found no partner. `None` is no row.
trait Pairing<L, R, U>: Fn(Option<&L>, Option<&R>) -> Option<U> + Send + Sync + 'static {}

impl<L, R, U, F: Fn(Option<&L>, Option<&R>) -> Option<U> + Send + Sync + 'static> Pairing<L, R, U>
    for F
{
}
