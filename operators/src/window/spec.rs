//! The kinds of window that a user can ask for, and the checks of their settings.

use std::{fmt, time::Duration};

use jiff::tz::TimeZone;
use tejo_core::{Error, Result, Span, engine::whole_millis};

use super::grid::WindowGrid;

const DAY_MILLIS: i64 = 86_400_000;

/// With more sliding windows than this around each record, the slide is probably a mistake.
const MANY_WINDOWS: u128 = 10_000;

/// Windows that follow each other with no overlap and no gap.
#[derive(Clone, Debug)]
#[must_use]
pub struct Tumbling(WindowSpec);

impl Tumbling {
    /// Windows of this size, starting at multiples of it from the epoch.
    pub fn of(size: Duration) -> Self {
        Self(WindowSpec::Time {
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
        Self(WindowSpec::Days {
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
pub struct Sliding(WindowSpec);

impl Sliding {
    /// Windows of `size`, starting at multiples of `slide` from the epoch.
    pub fn of(size: Duration, slide: Duration) -> Self {
        Self(WindowSpec::Time {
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
pub struct Session(WindowSpec);

impl Session {
    /// Records less than `gap` apart are in one session. It runs from its first record to `gap`
    /// after its last.
    pub fn with_gap(gap: Duration) -> Self {
        Self(WindowSpec::Session { gap })
    }
}

/// Windows by the number of records. They need no event time.
#[derive(Clone, Debug)]
#[must_use]
pub struct Count(WindowSpec);

impl Count {
    /// Every `size` records make a window. At the end of input, those left over make a shorter one.
    pub fn tumbling(size: u32) -> Self {
        Self::sliding(size, size)
    }

    /// After every `slide` records, the latest `size` make a window. The first ones are shorter if
    /// `size` is the greater. At the end of input, the next window closes with what it has, if it
    /// has a record not yet reported.
    pub fn sliding(size: u32, slide: u32) -> Self {
        Self(WindowSpec::Count { size, slide })
    }
}

/// Any of [`Tumbling`], [`Sliding`], [`Session`] and [`Count`].
#[derive(Clone, Debug)]
pub struct Window(WindowSpec);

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

/// A window as the user has described it. Its settings have not been checked.
#[derive(Clone, Debug)]
enum WindowSpec {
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

impl WindowSpec {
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
            WindowSpec::Time { size, slide, .. } if size == slide => {
                write!(f, "tumbling {}", Span(*size))?
            }
            WindowSpec::Time { size, slide, .. } => {
                write!(f, "sliding {} every {}", Span(*size), Span(*slide))?
            }
            WindowSpec::Days { zone, .. } => write!(f, "days in {zone}")?,
            WindowSpec::Session { gap } => write!(f, "sessions with a gap of {}", Span(*gap))?,
            WindowSpec::Count { size, slide } => write!(f, "{size} records every {slide}")?,
        }
        match self.0 {
            WindowSpec::Time { offset, .. } | WindowSpec::Days { offset, .. }
                if !offset.is_zero() =>
            {
                write!(f, ", offset {}", Span(offset))
            }
            _ => Ok(()),
        }
    }
}

/// How records are assigned to windows. All sizes have been checked, and times are milliseconds.
pub(crate) enum WindowAssigner {
    /// Tumbling or sliding windows over time.
    Time(WindowGrid),
    Session {
        gap: i64,
    },
    /// Tumbling or sliding windows over the numbers of a key's records.
    Count(WindowGrid),
}

impl WindowAssigner {
    pub(crate) fn is_tumbling(&self) -> bool {
        match self {
            Self::Time(grid) | Self::Count(grid) => grid.is_tumbling(),
            Self::Session { .. } => false,
        }
    }
}

impl Window {
    /// Checks the settings. `id` names the operator in an error.
    pub(crate) fn assigner(&self, id: &str) -> Result<WindowAssigner> {
        let positive = |setting: &str, value: i64| match value {
            0 => Err(Error::usage(format!(
                "the window {setting} of operator `{id}` is zero; give a positive one"
            ))),
            _ => Ok(value),
        };
        let millis = |setting: &str, duration| {
            let subject = format!("the window {setting} of operator `{id}`");
            whole_millis(&subject, duration)
        };
        let positive_millis =
            |setting: &str, duration| positive(setting, millis(setting, duration)?);

        match self.0 {
            WindowSpec::Time {
                size,
                slide,
                offset,
            } => {
                let size = positive_millis("size", size)?;
                let slide = positive_millis("slide", slide)?;
                let offset = millis("offset", offset)?;
                Ok(WindowAssigner::Time(WindowGrid::regular(
                    size, slide, offset,
                )))
            }
            WindowSpec::Days { ref zone, offset } => {
                let offset = millis("offset", offset)? % DAY_MILLIS;
                let zone = time_zone(zone, id)?;
                Ok(WindowAssigner::Time(WindowGrid::Days { zone, offset }))
            }
            WindowSpec::Session { gap } => {
                let gap = positive_millis("gap", gap)?;
                Ok(WindowAssigner::Session { gap })
            }
            WindowSpec::Count { size, slide } => {
                let size = positive("size", size.into())?;
                let slide = positive("slide", slide.into())?;
                // With this offset, windows end at the multiples of the slide.
                let offset = -size;
                Ok(WindowAssigner::Count(WindowGrid::regular(
                    size, slide, offset,
                )))
            }
        }
    }

    /// Warns if each record is in so many windows that their results would swamp any output.
    pub(crate) fn warn_of_overlap(&self, id: &str) {
        let WindowSpec::Time { size, slide, .. } = self.0 else {
            return;
        };
        // A slide of zero is refused by `assigner`.
        let windows = size.as_millis().checked_div(slide.as_millis()).unwrap_or(0);
        if windows > MANY_WINDOWS {
            tracing::warn!(
                "operator `{id}` puts each record in {windows} windows ({self}), and each of \
                 them gives a result; choose a longer slide unless that is meant"
            );
        }
    }
}

fn time_zone(name: &str, id: &str) -> Result<TimeZone> {
    TimeZone::get(name).map_err(|cause| {
        let message = format!(
            "operator `{id}` has the unknown time zone {name:?}; use a name such as Europe/Lisbon"
        );
        Error::usage(message).with_source(cause)
    })
}
