//! [`Windowed`], the record that a window operator emits.

use serde::{Deserialize, Serialize};
use tejo_core::Timestamp;

/// The result of one window of one key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Windowed<K, V> {
    /// The key, or `()` for a global window.
    pub key: K,
    /// Where the window starts, in epoch milliseconds. For a count window, how many of the key's
    /// records came before.
    pub start: i64,
    /// Where the window ends, in the same unit.
    pub end: i64,
    /// The result.
    pub value: V,
    /// Whether a late record caused this result. It then replaces earlier results that overlap it
    /// as a session, or have the same bounds otherwise.
    pub late: bool,
}

impl<K, V> Windowed<K, V> {
    /// The window's first instant. It has no meaning for a count window.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// let time: Timestamp = "2024-05-01T09:20:00Z".parse()?;
    /// let out = pipeline
    ///     .source("in", items([time]))
    ///     .event_time(|time| *time, Duration::ZERO)
    ///     .window(Tumbling::of(Duration::from_secs(3600)))
    ///     .count("hourly")
    ///     .map(|hour| format!("{} to {}", hour.start_time(), hour.end_time()))
    ///     .collect("out");
    /// pipeline.run()?;
    /// assert_eq!(out.take(), ["2024-05-01T09:00:00.000Z to 2024-05-01T10:00:00.000Z"]);
    /// # Ok::<(), tejo::Error>(())
    /// ```
    pub fn start_time(&self) -> Timestamp {
        Timestamp::from_millis(self.start)
    }

    /// The first instant after the window. It has no meaning for a count window.
    pub fn end_time(&self) -> Timestamp {
        Timestamp::from_millis(self.end)
    }

    /// The same window with another value.
    pub fn map<U>(self, f: impl FnOnce(V) -> U) -> Windowed<K, U> {
        Windowed {
            key: self.key,
            start: self.start,
            end: self.end,
            value: f(self.value),
            late: self.late,
        }
    }

    /// The same window with another value, if `f` returns one.
    pub(super) fn filter_map<U>(self, f: impl FnOnce(V) -> Option<U>) -> Option<Windowed<K, U>> {
        Some(Windowed {
            key: self.key,
            start: self.start,
            end: self.end,
            value: f(self.value)?,
            late: self.late,
        })
    }

    /// The same window with another key.
    pub(crate) fn map_key<J>(self, f: impl FnOnce(K) -> J) -> Windowed<J, V> {
        Windowed {
            key: f(self.key),
            start: self.start,
            end: self.end,
            value: self.value,
            late: self.late,
        }
    }
}
