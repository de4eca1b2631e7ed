//! Times that match a strftime pattern.

use jiff::{
    fmt::strtime::{self, BrokenDownTime},
    tz::TimeZone,
};

use super::local_time::{floor_millis, offset_in, to_millis};

/// 2024-11-23T15:47:38.123Z, with which a pattern is tried out.
const EXAMPLE: jiff::Timestamp = jiff::Timestamp::constant(1_732_376_858, 123_000_000);
const EXAMPLE_HOUR: i8 = 15;

/// Epoch milliseconds, or why the text does not match. A pattern with no time of day means
/// midnight.
pub(super) fn parse(pattern: &str, text: &str) -> Result<i64, String> {
    let fields = strtime::parse(pattern, text).map_err(|cause| cause.to_string())?;
    resolve(&fields)
}

fn resolve(fields: &BrokenDownTime) -> Result<i64, String> {
    if let Some(instant) = fields.timestamp() {
        return Ok(floor_millis(instant));
    }

    let out_of_range = || "the time is out of range".to_owned();
    let civil = fields.to_datetime().map_err(|cause| cause.to_string())?;
    let offset = match (fields.offset(), fields.iana_time_zone()) {
        (None, Some(name)) => {
            let zone = TimeZone::get(name).map_err(|cause| cause.to_string())?;
            Some(offset_in(&zone, civil).ok_or_else(out_of_range)?)
        }
        (offset, _) => offset,
    };
    to_millis(civil, offset).ok_or_else(out_of_range)
}

/// A pattern is usable if a time that is written with it can be read back.
pub(super) fn check(pattern: &str) -> Result<(), String> {
    let unusable = |cause: String| {
        format!(
            "`{pattern}` cannot be used to read times ({cause}); write a strftime pattern with a \
             year, a month and a day, such as `%d/%m/%Y %H:%M:%S`"
        )
    };
    let fields = strtime::format(pattern, EXAMPLE)
        .and_then(|text| strtime::parse(pattern, text))
        .map_err(|cause| unusable(cause.to_string()))?;
    resolve(&fields).map_err(unusable)?;

    if fields.hour().is_some_and(|hour| hour != EXAMPLE_HOUR) {
        return Err(format!(
            "`{pattern}` cannot tell the morning from the afternoon; add `%p`, or use `%H`"
        ));
    }
    Ok(())
}
