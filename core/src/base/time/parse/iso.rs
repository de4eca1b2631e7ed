//! Times in ISO 8601, and in the part of it that is RFC 3339.

use jiff::{
    civil::{Date, Time},
    fmt::temporal::Pieces,
    tz::Offset,
};

use super::local_time::{offset_in, to_millis};

/// The length of `2018-07-01T08:59:00`.
const DATE_TIME_LENGTH: usize = 19;

/// The fast path, for a time as most programs write it: `2018-07-01T08:59:00Z`, perhaps with a
/// fraction.
#[inline]
pub(super) fn parse_utc(text: &[u8]) -> Option<i64> {
    let (start, rest) = text.split_first_chunk::<DATE_TIME_LENGTH>()?;
    let separators = [start[4], start[7], start[10], start[13], start[16]];
    if separators != *b"--T::" {
        return None;
    }
    let millis = fraction_millis(rest.strip_suffix(b"Z")?)?;

    let pair = |index: usize| two_digits(start[index], start[index + 1]);
    let year = i16::from(pair(0)?) * 100 + i16::from(pair(2)?);
    let date = Date::new(year, pair(5)?, pair(8)?).ok()?;
    let time = Time::new(pair(11)?, pair(14)?, pair(17)?, 0).ok()?;
    let instant = Offset::UTC.to_timestamp(date.to_datetime(time)).ok()?;
    Some(instant.as_second() * 1000 + millis)
}

#[inline]
fn two_digits(tens: u8, ones: u8) -> Option<i8> {
    let are_digits = tens.is_ascii_digit() && ones.is_ascii_digit();
    are_digits.then(|| ((tens - b'0') * 10 + ones - b'0') as i8)
}

/// The whole milliseconds in a fraction such as `.0125`, which may be left out.
#[inline]
fn fraction_millis(fraction: &[u8]) -> Option<i64> {
    if fraction.is_empty() {
        return Some(0);
    }
    let digits = fraction.strip_prefix(b".")?;
    if !(1..=9).contains(&digits.len()) || !digits.iter().all(u8::is_ascii_digit) {
        return None;
    }
    let weighted = digits.iter().zip([100, 10, 1]);
    Some(
        weighted
            .map(|(digit, weight)| i64::from(digit - b'0') * weight)
            .sum(),
    )
}

/// Any date or time of ISO 8601, perhaps with the name of a zone in brackets.
pub(super) fn parse(text: &str) -> Option<i64> {
    let pieces = Pieces::parse(text).ok()?;
    let civil = pieces
        .date()
        .to_datetime(pieces.time().unwrap_or(Time::MIN));
    let zone = pieces.to_time_zone().ok()?;
    let offset = match (pieces.to_numeric_offset(), zone) {
        (None, Some(zone)) => Some(offset_in(&zone, civil)?),
        (offset, _) => offset,
    };
    to_millis(civil, offset)
}

/// Only RFC 3339, which wants seconds and an offset. jiff's parser takes more, so the punctuation
/// is checked first.
pub(super) fn parse_rfc3339(text: &str) -> Option<i64> {
    let (start, rest) = text.as_bytes().split_first_chunk::<DATE_TIME_LENGTH>()?;
    let separators = [start[4], start[7], start[10], start[13], start[16]];
    let fraction = match rest {
        [fraction @ .., b'Z' | b'z'] | [fraction @ .., b'+' | b'-', _, _, b':', _, _] => fraction,
        _ => return None,
    };
    let is_well_formed = matches!(separators, [b'-', b'-', b'T' | b't' | b' ', b':', b':'])
        && fraction_millis(fraction).is_some();
    if is_well_formed { parse(text) } else { None }
}
