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
    if has_short_year(pattern, text, &fields) {
        return Err("the year has fewer than four digits; use `%y` for years of two".to_owned());
    }
    resolve(&fields)
}

fn year_of(fields: &BrokenDownTime) -> Option<i16> {
    fields.year().or(fields.iso_week_year())
}

/// Whether a year before 1000 was written without its leading zeros, as `24` is for 2024.
///
/// The four digits of such a year may also be in another field, such as a fraction. They are the
/// year's own only if changing them changes the year.
fn has_short_year(pattern: &str, text: &str, fields: &BrokenDownTime) -> bool {
    let year = year_of(fields).filter(|year| year.abs() < 1000);
    let Some(year) = year.filter(|_| fields.timestamp().is_none()) else {
        return false;
    };
    let padded = format!("{:04}", year.abs());
    let is_year_at = |start: usize| {
        let changed = format!("{}2{}", &text[..start], &text[start + 1..]);
        let changed_year = strtime::parse(pattern, changed)
            .ok()
            .as_ref()
            .and_then(year_of);
        changed_year.is_some_and(|changed_year| changed_year.abs() == year.abs() + 2000)
    };
    let mut windows = text.as_bytes().windows(padded.len()).enumerate();
    !windows.any(|(start, digits)| digits == padded.as_bytes() && is_year_at(start))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_year_needs_its_four_digits() {
        for (pattern, text) in [
            ("%d/%m/%Y", "01/07/24"),
            ("%F", "124-07-01"),
            ("%G-W%V-%u", "24-W10-1"),
            ("%F %T%.f", "24-07-01 10:00:00.002400"),
        ] {
            let reason = parse(pattern, text).unwrap_err();
            assert!(reason.contains("use `%y`"), "{text}: {reason}");
        }
        assert_eq!(parse("%F", "0001-01-01"), Ok(-62_135_596_800_000));
        assert_eq!(parse("%d/%m/%y", "01/07/24"), parse("%F", "2024-07-01"));
    }
}
