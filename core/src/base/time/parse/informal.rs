//! Times as people and spreadsheets write them, such as `1.7.18 8:59` or `Jul 1, 2018 8:59 AM`.

use jiff::{
    civil::{Date, Time},
    tz::Offset,
};

use super::{DateOrder, local_time::to_millis};

/// Longer text is no time.
const MAX_LENGTH: usize = 64;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

const WEEKDAYS: [&str; 7] = [
    "monday",
    "tuesday",
    "wednesday",
    "thursday",
    "friday",
    "saturday",
    "sunday",
];

/// As in POSIX, a year of two digits from this one on is in the 1900s.
const FIRST_YEAR_OF_1900S: i16 = 69;

/// The orders that the date at the start of `text` may be in, going by its separator.
pub(super) fn plausible_orders(text: &str) -> &'static [DateOrder] {
    match text.chars().find(|letter| !letter.is_ascii_digit()) {
        // Wherever dates have dots, the day comes first.
        Some('.') => &[DateOrder::Day],
        Some('-') => &[DateOrder::Day, DateOrder::Month, DateOrder::Year],
        _ => &[DateOrder::Day, DateOrder::Month],
    }
}

/// The epoch milliseconds of a date, and then perhaps a clock, a half of the day and an offset.
pub(super) fn parse(text: &str, order: DateOrder) -> Option<i64> {
    if text.len() > MAX_LENGTH {
        return None;
    }
    let text = text.to_ascii_lowercase();
    let Some((before_colon, _)) = text.split_once(':') else {
        return to_millis(parse_date(&text, order)?.into(), None);
    };

    // The digits before the first colon are the hour.
    let before_hour = before_colon.trim_end_matches(|letter: char| letter.is_ascii_digit());
    let (date, time) = text.split_at(before_hour.len());
    let date = parse_date(date.trim_end_matches(" at ").trim_end_matches('t'), order)?;
    let (time, offset) = parse_time(time)?;
    to_millis(date.to_datetime(time), offset)
}

/// A clock, and then perhaps a half of the day and an offset.
fn parse_time(text: &str) -> Option<(Time, Option<Offset>)> {
    let clock_end = text.find(|letter| !matches!(letter, '0'..='9' | ':' | '.' | ','));
    let (clock, suffix) = text.split_at(clock_end.unwrap_or(text.len()));
    let mut time = parse_clock(clock)?;

    let suffix = suffix.replace(|letter: char| letter.is_whitespace() || letter == '.', "");
    let mut zone = suffix.as_str();
    if let Some(rest) = suffix.strip_prefix(['a', 'p']) {
        time = in_half_of_day(time, suffix.starts_with('p'))?;
        zone = rest.strip_prefix('m').unwrap_or(rest);
    }

    let offset = if zone.is_empty() {
        None
    } else {
        Some(parse_offset(zone)?)
    };
    Some((time, offset))
}

/// `8:59`, `8:59:00` or `8:59:00.012`.
fn parse_clock(text: &str) -> Option<Time> {
    let (clock, fraction) = text.split_once(['.', ',']).unwrap_or((text, ""));
    let nanos = format!("{fraction:0<9.9}").parse().ok()?;
    let parts: Option<Vec<i8>> = clock.split(':').map(|part| part.parse().ok()).collect();
    match parts?[..] {
        [hour, minute] if fraction.is_empty() => Time::new(hour, minute, 0, 0).ok(),
        [hour, minute, second] => Time::new(hour, minute, second, nanos).ok(),
        _ => None,
    }
}

/// The time of day that a clock of 12 hours means.
fn in_half_of_day(clock: Time, is_afternoon: bool) -> Option<Time> {
    if clock.hour() > 12 {
        return None;
    }
    let hour = clock.hour() % 12 + if is_afternoon { 12 } else { 0 };
    Time::new(
        hour,
        clock.minute(),
        clock.second(),
        clock.subsec_nanosecond(),
    )
    .ok()
}

/// `z`, `utc` or `gmt`, or `+1`, `+0100` or `+01:00`, or one of each.
fn parse_offset(text: &str) -> Option<Offset> {
    let mut names = ["z", "utc", "gmt"].iter();
    let text = names
        .find_map(|name| text.strip_prefix(name))
        .unwrap_or(text);
    let Some(digits) = text.strip_prefix(['+', '-']) else {
        return text.is_empty().then_some(Offset::UTC);
    };

    let (hours, minutes) = match digits.split_once(':') {
        Some(parts) => parts,
        None if digits.len() == 4 => digits.split_at_checked(2)?,
        None => (digits, "0"),
    };
    let hours = i32::from(hours.parse::<u8>().ok()?);
    let minutes = i32::from(minutes.parse::<u8>().ok()?);
    let sign = if text.starts_with('-') { -1 } else { 1 };
    Offset::from_seconds(sign * (hours * 3600 + minutes * 60)).ok()
}

/// Three words in any punctuation, and perhaps a weekday. `order` counts only if the words
/// themselves do not show theirs.
fn parse_date(text: &str, order: DateOrder) -> Option<Date> {
    let words: Vec<_> = text
        .split(|letter: char| !letter.is_alphanumeric())
        .filter(|word| !word.is_empty() && find_name(word, &WEEKDAYS).is_none())
        .collect();
    let [first, second, third] = words[..] else {
        return None;
    };

    let order = if find_name(first, &MONTHS).is_some() {
        DateOrder::Month
    } else if first.len() == 4 && first.parse::<u16>().is_ok() {
        DateOrder::Year
    } else if find_name(second, &MONTHS).is_some() {
        DateOrder::Day
    } else {
        order
    };
    let date =
        |year, month, day| Date::new(parse_year(year)?, parse_month(month)?, parse_day(day)?).ok();
    match order {
        DateOrder::Day => date(third, second, first),
        DateOrder::Month => date(third, first, second),
        DateOrder::Year => date(first, second, third),
    }
}

/// The index of the name that `word` is, or abbreviates to at least three letters.
fn find_name(word: &str, names: &[&str]) -> Option<usize> {
    if word.len() < 3 {
        return None;
    }
    names.iter().position(|name| name.starts_with(word))
}

fn parse_year(word: &str) -> Option<i16> {
    let year = word.parse::<i16>().ok()?;
    match word.len() {
        2 if year >= FIRST_YEAR_OF_1900S => Some(1900 + year),
        2 => Some(2000 + year),
        4 => Some(year),
        _ => None,
    }
}

fn parse_month(word: &str) -> Option<i8> {
    match find_name(word, &MONTHS) {
        Some(index) => Some(index as i8 + 1),
        None => word.parse().ok(),
    }
}

fn parse_day(word: &str) -> Option<i8> {
    let mut suffixes = ["st", "nd", "rd", "th"].iter();
    let digits = suffixes
        .find_map(|suffix| word.strip_suffix(suffix))
        .unwrap_or(word);
    if digits.len() > 2 {
        return None;
    }
    digits.parse().ok()
}
