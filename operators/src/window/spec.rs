//! The kinds of window that a user can ask for.

use std::{fmt, time::Duration};

use jiff::tz::TimeZone;
use tejo_core::{Error, Result, Span, engine::whole_millis};

use super::grid::Grid;

/// Windows that follow each other with no overlap and no gap.
#[derive(Clone, Debug)]
#[must_use]
pub struct Tumbling(Kind);

impl Tumbling {
    /// Windows of this size, starting at multiples of it from the epoch.
    pub fn of(size: Duration) -> Self {
        Self(Kind::Time {
            size,
            slide: size,
            offset: Duration::ZERO,
        })
    }

    /// Calendar days in a time zone such as `Europe/Lisbon`. A day on which the clocks change is
    /// not 24 hours long.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// let noon: Timestamp = "2018-03-25T12:00:00Z".parse()?;
    /// let out = pipeline
    ///     .source("in", items([noon]))
    ///     .event_time(|time| *time, Duration::ZERO)
    ///     .window(Tumbling::days_in("Europe/Lisbon"))
    ///     .count("daily")
    ///     .map(|day| (day.end - day.start) / 3_600_000)
    ///     .collect("out");
    /// pipeline.run()?;
    /// assert_eq!(out.take(), [23]);
    /// # Ok::<(), tejo::Error>(())
    /// ```
    pub fn days_in(zone: &str) -> Self {
        Self(Kind::Days {
            zone: zone.to_owned(),
            offset: Duration::ZERO,
        })
    }

    /// Starts the windows this much later: hours at a quarter past, or calendar days at 06:00 on
    /// the local clock.
    pub fn offset(self, by: Duration) -> Self {
        Self(self.0.with_offset(by))
    }
}

/// Windows of one size that start at regular steps. They overlap if the slide is shorter than the
/// size. If it is longer, the records between two windows are in none.
#[derive(Clone, Debug)]
#[must_use]
pub struct Sliding(Kind);

impl Sliding {
    /// Windows of `size`, starting at multiples of `slide` from the epoch.
    pub fn of(size: Duration, slide: Duration) -> Self {
        Self(Kind::Time {
            size,
            slide,
            offset: Duration::ZERO,
        })
    }

    /// Starts the windows this much later.
    pub fn offset(self, by: Duration) -> Self {
        Self(self.0.with_offset(by))
    }
}

/// Bursts of activity.
#[derive(Clone, Debug)]
#[must_use]
pub struct Session(Kind);

impl Session {
    /// Records less than `gap` apart are in one session. It runs from its first record to `gap`
    /// after its last.
    pub fn with_gap(gap: Duration) -> Self {
        Self(Kind::Session { gap })
    }
}

/// Windows by the number of records. They need no event time.
#[derive(Clone, Debug)]
#[must_use]
pub struct Count(Kind);

impl Count {
    /// Every `size` records make a window. At the end of input, those left over make a shorter one.
    pub fn tumbling(size: u32) -> Self {
        Self::sliding(size, size)
    }

    /// After every `slide` records, the latest `size` make a window. The first ones are shorter if
    /// `size` is the greater. At the end of input, the next window closes with what it has, if it
    /// has a record not yet reported.
    pub fn sliding(size: u32, slide: u32) -> Self {
        Self(Kind::Count { size, slide })
    }
}

/// Any of [`Tumbling`], [`Sliding`], [`Session`] and [`Count`].
#[derive(Clone, Debug)]
pub struct Window(Kind);

macro_rules! into_window {
    ($($kind:ty),*) => {$(
        impl From<$kind> for Window {
            fn from(kind: $kind) -> Self {
                Self(kind.0)
            }
        }
    )*};
}
into_window!(Tumbling, Sliding, Session, Count);

#[derive(Clone, Debug)]
enum Kind {
    Time {
        size: Duration,
        slide: Duration,
        offset: Duration,
    },
    Days {
        zone: String,
        offset: Duration,
    },
    Session {
        gap: Duration,
    },
    Count {
        size: u32,
        slide: u32,
    },
}

impl Kind {
    fn with_offset(mut self, by: Duration) -> Self {
        if let Self::Time { offset, .. } | Self::Days { offset, .. } = &mut self {
            *offset = by;
        }
        self
    }
}

/// Checkpoints hold this text, so it must not change.
impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Kind::Time { size, slide, .. } if size == slide => {
                write!(f, "tumbling {}", Span(*size))?
            }
            Kind::Time { size, slide, .. } => {
                write!(f, "sliding {} every {}", Span(*size), Span(*slide))?
            }
            Kind::Days { zone, .. } => write!(f, "days in {zone}")?,
            Kind::Session { gap } => write!(f, "sessions with a gap of {}", Span(*gap))?,
            Kind::Count { size, slide } => write!(f, "{size} records every {slide}")?,
        }
        match self.0 {
            Kind::Time { offset, .. } | Kind::Days { offset, .. } if !offset.is_zero() => {
                write!(f, ", offset {}", Span(offset))
            }
            _ => Ok(()),
        }
    }
}

/// A window's settings, checked.
pub(crate) enum Shape {
    Grid(Grid),
    Session { gap: i64 },
    Count(Grid),
}

impl Shape {
    pub(crate) fn is_tumbling(&self) -> bool {
        matches!(self, Self::Grid(grid) | Self::Count(grid) if grid.is_tumbling())
    }
}

impl Window {
    /// `id` names the operator in an error.
    pub(crate) fn shape(&self, id: &str) -> Result<Shape> {
        let positive = |what: &str, value: i64| match value {
            0 => Err(Error::usage(format!(
                "the window {what} of operator `{id}` is zero; give a positive one"
            ))),
            _ => Ok(value),
        };
        let millis = |what: &str, duration| {
            whole_millis(&format!("the window {what} of operator `{id}`"), duration)
        };
        let length = |what: &str, duration| positive(what, millis(what, duration)?);
        Ok(match self.0 {
            Kind::Time {
                size,
                slide,
                offset,
            } => Shape::Grid(Grid::even(
                length("size", size)?,
                length("slide", slide)?,
                millis("offset", offset)?,
            )),
            Kind::Session { gap } => Shape::Session {
                gap: length("gap", gap)?,
            },
            Kind::Count { size, slide } => {
                let size = positive("size", size.into())?;
                let slide = positive("slide", slide.into())?;
                Shape::Count(Grid::even(size, slide, -size))
            }
            Kind::Days { ref zone, offset } => {
                let unknown = |_| {
                    Error::usage(format!(
                        "operator `{id}` has the unknown time zone {zone:?}; use a name such as \
                         Europe/Lisbon"
                    ))
                };
                let offset = millis("offset", offset)? % 86_400_000;
                Shape::Grid(Grid::Days {
                    zone: TimeZone::get(zone).map_err(unknown)?,
                    offset,
                })
            }
        })
    }
}

/// With more sliding windows than this around each record, the slide is probably a mistake.
const MANY_WINDOWS: u128 = 10_000;

impl Window {
    /// Warns if each record is in so many windows that their results would swamp any output.
    pub(crate) fn warn_of_overlap(&self, id: &str) {
        let Kind::Time { size, slide, .. } = self.0 else {
            return;
        };
        // A slide of zero is refused by `shape`.
        let windows = size.as_millis().checked_div(slide.as_millis()).unwrap_or(0);
        if windows > MANY_WINDOWS {
            tracing::warn!(
                "operator `{id}` puts each record in {windows} windows ({self}), and each of \
                 them gives a result; choose a longer slide unless that is meant"
            );
        }
    }
}
