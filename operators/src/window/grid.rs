//! Where windows with fixed bounds start and end.
//!
//! The line is cut into *panes*, so that every window is a run of whole panes. Times are within a
//! few ten thousand years of the epoch and so are sizes, so nothing here can overflow.

use jiff::{SignedDuration, civil::Date, tz::TimeZone};

/// A start and an end.
pub(super) type Bounds = (i64, i64);

#[derive(Clone)]
pub(crate) enum Grid {
    Even {
        size: i64,
        slide: i64,
        offset: i64,
        pane: i64,
    },
    Days {
        zone: TimeZone,
        offset: i64,
    },
}

/// The greatest `offset + n * step` that is at most `time`.
fn floor(time: i64, step: i64, offset: i64) -> i64 {
    time - (time - offset).rem_euclid(step)
}

impl Grid {
    pub(super) fn even(size: i64, slide: i64, offset: i64) -> Self {
        let mut pane = size;
        let mut rest = slide;
        while rest != 0 {
            (pane, rest) = (rest, pane % rest);
        }
        Self::Even {
            size,
            slide,
            offset,
            pane,
        }
    }

    pub(super) fn is_tumbling(&self) -> bool {
        !matches!(self, Self::Even { size, slide, .. } if size != slide)
    }

    /// The pane that holds `time`, unless that lies between windows.
    pub(crate) fn pane(&self, time: i64) -> Option<Bounds> {
        match *self {
            Self::Even {
                size,
                slide,
                offset,
                pane,
            } => {
                let start = floor(time, pane, offset);
                (size >= slide || time < floor(time, slide, offset) + size)
                    .then_some((start, start + pane))
            }
            Self::Days { ref zone, offset } => day(zone, offset, time),
        }
    }

    /// The first window that holds the pane and ends after `after`.
    pub(super) fn next_window(&self, pane: Bounds, after: i64) -> Option<Bounds> {
        match *self {
            Self::Even {
                size,
                slide,
                offset,
                ..
            } if size != slide => {
                let start = floor(pane.0.max(after) - size, slide, offset) + slide;
                (start <= pane.0).then_some((start, start + size))
            }
            _ => (pane.1 > after).then_some(pane),
        }
    }

    /// The end of the last window that holds the pane.
    pub(super) fn last_end(&self, pane: Bounds) -> i64 {
        match *self {
            Self::Even {
                size,
                slide,
                offset,
                ..
            } if size != slide => floor(pane.0, slide, offset) + size,
            _ => pane.1,
        }
    }
}

fn day(zone: &TimeZone, offset: i64, time: i64) -> Option<Bounds> {
    let start_of = |date: Date| {
        let local = date
            .to_datetime(jiff::civil::Time::MIN)
            .checked_add(SignedDuration::from_millis(offset))
            .ok()?;
        Some(zone.to_timestamp(local).ok()?.as_millisecond())
    };
    // The local date is only a first guess: the offset, or clocks going back across midnight, can
    // put it off by one.
    let mut date = zone
        .to_datetime(jiff::Timestamp::from_millisecond(time).ok()?)
        .date();
    loop {
        let start = start_of(date)?;
        let end = start_of(date.tomorrow().ok()?)?;
        date = match time {
            _ if time < start => date.yesterday().ok()?,
            _ if time >= end => date.tomorrow().ok()?,
            _ => return Some((start, end)),
        };
    }
}
