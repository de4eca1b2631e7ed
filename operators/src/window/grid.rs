//! Where windows with fixed bounds start and end.
//!
//! The time line is cut into *panes*, so that every window consists of whole panes. A record is
//! then added to one pane, however many windows hold it.
//!
//! Times are within a few ten thousand years of the epoch, and sizes are no longer than that, so
//! nothing here can overflow.

use jiff::{SignedDuration, civil::Date, tz::TimeZone};

use crate::keyed::stored_as_tuple;

/// The bounds of a window or a pane, which holds its start and not its end.
#[derive(Clone, Copy)]
pub(crate) struct Bounds {
    pub(crate) start: i64,
    pub(crate) end: i64,
}

stored_as_tuple!(Bounds { start, end });

impl Bounds {
    #[inline(always)]
    pub(super) fn contains(self, time: i64) -> bool {
        (self.start..self.end).contains(&time)
    }
}

/// The bounds of all windows of a tumbling or sliding window operator.
#[derive(Clone)]
pub(crate) enum WindowGrid {
    /// Windows of one size, which start at `offset` plus each multiple of `slide`.
    Regular {
        size: i64,
        slide: i64,
        offset: i64,
        pane_size: i64,
    },
    /// Calendar days, which start `offset` after local midnight. Each is one pane.
    Days { zone: TimeZone, offset: i64 },
}

impl WindowGrid {
    pub(super) fn regular(size: i64, slide: i64, offset: i64) -> Self {
        Self::Regular {
            size,
            slide,
            offset,
            pane_size: greatest_common_divisor(size, slide),
        }
    }

    pub(crate) fn is_tumbling(&self) -> bool {
        match self {
            Self::Regular { size, slide, .. } => size == slide,
            Self::Days { .. } => true,
        }
    }

    /// The pane that holds `time`, unless `time` lies in a gap between windows.
    pub(crate) fn pane(&self, time: i64) -> Option<Bounds> {
        match *self {
            Self::Regular {
                size,
                slide,
                offset,
                pane_size,
            } => {
                let is_in_gap = size < slide && time >= round_down(time, slide, offset) + size;
                if is_in_gap {
                    return None;
                }
                let start = round_down(time, pane_size, offset);
                let end = start + pane_size;
                Some(Bounds { start, end })
            }
            Self::Days { ref zone, offset } => calendar_day(zone, offset, time),
        }
    }

    /// The first window that holds the pane and ends after `after`.
    pub(super) fn next_window(&self, pane: Bounds, after: i64) -> Option<Bounds> {
        match *self {
            Self::Regular {
                size,
                slide,
                offset,
                ..
            } if size != slide => {
                let start = round_down(pane.start.max(after) - size, slide, offset) + slide;
                let end = start + size;
                (start <= pane.start).then_some(Bounds { start, end })
            }
            _ => (pane.end > after).then_some(pane),
        }
    }

    /// The end of the last window that holds the pane.
    pub(super) fn last_window_end(&self, pane: Bounds) -> i64 {
        match *self {
            Self::Regular {
                size,
                slide,
                offset,
                ..
            } if size != slide => round_down(pane.start, slide, offset) + size,
            _ => pane.end,
        }
    }
}

/// The greatest `offset + n * step` that is at most `time`.
fn round_down(time: i64, step: i64, offset: i64) -> i64 {
    time - (time - offset).rem_euclid(step)
}

fn greatest_common_divisor(a: i64, b: i64) -> i64 {
    if b == 0 {
        a
    } else {
        greatest_common_divisor(b, a % b)
    }
}

/// The calendar day that holds `time`, unless that is outside the calendar's range.
fn calendar_day(zone: &TimeZone, offset: i64, time: i64) -> Option<Bounds> {
    let start_of = |date: Date| {
        let midnight = date.to_datetime(jiff::civil::Time::MIN);
        let local = midnight
            .checked_add(SignedDuration::from_millis(offset))
            .ok()?;
        Some(zone.to_timestamp(local).ok()?.as_millisecond())
    };

    // The local date is only a first guess: the offset, or clocks going back across midnight, can
    // put it off by one.
    let instant = jiff::Timestamp::from_millisecond(time).ok()?;
    let mut date = zone.to_datetime(instant).date();
    loop {
        let next_date = date.tomorrow().ok()?;
        let start = start_of(date)?;
        let end = start_of(next_date)?;
        if time < start {
            date = date.yesterday().ok()?;
        } else if time >= end {
            date = next_date;
        } else {
            return Some(Bounds { start, end });
        }
    }
}
