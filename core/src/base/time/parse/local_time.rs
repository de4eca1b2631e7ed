//! Places a date and a time of day on the timeline.

use jiff::{
    civil::DateTime,
    tz::{Offset, TimeZone},
};

use super::TimeParseOptions;

/// The epoch milliseconds of a time as a clock shows it. With no offset, it is in the zone of the
/// options in force, or else in UTC.
pub(super) fn to_millis(civil: DateTime, offset: Option<Offset>) -> Option<i64> {
    let instant = match offset {
        Some(offset) => offset.to_timestamp(civil),
        None => TimeParseOptions::with_current(|options| match &options.zone {
            Some(zone) => zone.to_timestamp(civil),
            None => Offset::UTC.to_timestamp(civil),
        }),
    };
    instant.ok().map(floor_millis)
}

/// The offset that a zone has when its clocks show this time.
pub(super) fn offset_in(zone: &TimeZone, civil: DateTime) -> Option<Offset> {
    Some(zone.to_offset(zone.to_timestamp(civil).ok()?))
}

/// Rounds down, also before 1970.
pub(super) fn floor_millis(instant: jiff::Timestamp) -> i64 {
    instant.as_second() * 1000 + i64::from(instant.subsec_nanosecond().div_euclid(1_000_000))
}
