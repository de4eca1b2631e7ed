//! The ways in which people and programs write a time.

use std::cell::{Cell, RefCell};

use jiff::{
    civil::{Date, DateTime, Time},
    fmt::temporal::Pieces,
    tz::{Offset, TimeZone},
};

use crate::base::error::Result;

/// Which part comes first in a date that has only numbers and does not begin with a whole year.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    /// 01/07/18 is in July.
    Day,
    /// 07/01/18 is in July.
    Month,
    /// 18/07/01 is in July.
    Year,
}

/// What an input's times leave unsaid. serde has no way to hand this to a type, so it is set for
/// the thread.
#[derive(Clone, Default)]
pub struct TimeParseOptions {
    /// Without it, a date that can be read in two ways is refused.
    pub dates: Option<DateOrder>,
    /// For times with no offset, in place of UTC.
    pub zone: Option<TimeZone>,
    /// A number counts milliseconds × 10 to this power. By default it counts milliseconds.
    pub epoch_power: Option<i8>,
}

/// As milliseconds these are five weeks of 1970, and as seconds they are the years 2001 to 2096.
const SECONDS: std::ops::Range<i64> = 1_000_000_000..4_000_000_000;

thread_local! {
    static CURRENT: RefCell<TimeParseOptions> = RefCell::default();
    /// A copy that is quicker to read.
    static EPOCH_POWER: Cell<i8> = const { Cell::new(0) };
    /// The lowest and the highest of the times that were read as numbers.
    static NUMBERS: Cell<(i64, i64)> = const { Cell::new((i64::MAX, i64::MIN)) };
    static WAS_AMBIGUOUS: Cell<bool> = const { Cell::new(false) };
}

impl TimeParseOptions {
    /// Has them hold for the times that `work` reads.
    pub fn apply<R>(&self, work: impl FnOnce() -> R) -> R {
        struct Reset;
        impl Drop for Reset {
            fn drop(&mut self) {
                let _ = (CURRENT.take(), EPOCH_POWER.take());
            }
        }
        let _reset = Reset;
        CURRENT.set(self.clone());
        EPOCH_POWER.set(self.epoch_power.unwrap_or(0));
        NUMBERS.set((i64::MAX, i64::MIN));
        WAS_AMBIGUOUS.set(false);
        work()
    }

    /// Notes that a value was refused only because it can be read in two ways.
    pub fn note_ambiguity() {
        WAS_AMBIGUOUS.set(true);
    }

    /// Whether that has happened since the last call.
    pub fn take_ambiguity() -> bool {
        WAS_AMBIGUOUS.take()
    }

    /// One of the times that were read in the last [`apply`](Self::apply), if all of them look like
    /// epoch seconds and no unit was given.
    pub fn seeming_seconds(&self) -> Option<i64> {
        let (lowest, highest) = NUMBERS.get();
        (self.epoch_power.is_none() && SECONDS.contains(&lowest) && SECONDS.contains(&highest))
            .then_some(lowest)
    }

    #[inline]
    fn noted(number: i64) -> i64 {
        let (lowest, highest) = NUMBERS.get();
        NUMBERS.set((lowest.min(number), highest.max(number)));
        number
    }

    #[inline]
    pub(super) fn whole_number(number: i64) -> i64 {
        match EPOCH_POWER.get() {
            0 => Self::noted(number),
            power @ 1.. => number.saturating_mul(10_i64.pow(power.unsigned_abs().into())),
            power => number.div_euclid(10_i64.pow(power.unsigned_abs().into())),
        }
    }

    pub(crate) fn number(number: f64) -> Option<i64> {
        // Seconds with three decimals are seldom exact in binary, and must not fall into the
        // millisecond before.
        number
            .is_finite()
            .then(|| (number * 10_f64.powi(EPOCH_POWER.get().into()) + 0.001).floor() as i64)
            .map(Self::noted)
    }
}

/// Epoch milliseconds, or why not.
pub(crate) fn parse(text: &str) -> Result<i64, String> {
    if let Some(millis) = usual(text.as_bytes()) {
        return Ok(millis);
    }
    if let Ok(number) = text.parse() {
        return Ok(TimeParseOptions::whole_number(number));
    }
    if let Some(millis) = iso(text).or_else(|| TimeParseOptions::number(text.parse().ok()?)) {
        return Ok(millis);
    }
    // A spreadsheet may have grouped the digits.
    let groups: Vec<_> = text
        .split([',', '.', ' ', '\u{a0}', '\u{202f}', '\''])
        .collect();
    if let Some(number) = groups
        .concat()
        .parse()
        .ok()
        .filter(|_| groups.len() > 3 && groups[1..].iter().all(|group| group.len() == 3))
    {
        return Ok(TimeParseOptions::whole_number(number));
    }
    let shown: String = text.chars().take(60).collect();
    let read = |order| informal(text, order).and_then(|(civil, offset)| millis(civil, offset));
    let readings: Vec<_> = match CURRENT.with_borrow(|current| current.dates) {
        Some(order) => read(order).into_iter().collect(),
        None => plausible_orders(text)
            .iter()
            .filter_map(|order| read(*order))
            .collect(),
    };
    match readings[..] {
        [] => Err(format!(
            "`{shown}` is not a time; write 2018-07-01T08:59:00Z or epoch milliseconds"
        )),
        [first, ..] if readings.iter().all(|reading| *reading == first) => Ok(first),
        _ => {
            TimeParseOptions::note_ambiguity();
            Err(format!(
                "the date in `{shown}` can be read in more than one order; give `--dates \
                 day-first` or `--dates month-first` or `--dates year-first`, or `?dates=` on \
                 this endpoint"
            ))
        }
    }
}

fn plausible_orders(text: &str) -> &'static [DateOrder] {
    match text.chars().find(|letter| !letter.is_ascii_digit()) {
        // Wherever dates have dots, the day comes first.
        Some('.') => &[DateOrder::Day],
        Some('-') => &[DateOrder::Day, DateOrder::Month, DateOrder::Year],
        _ => &[DateOrder::Day, DateOrder::Month],
    }
}

fn millis(civil: DateTime, offset: Option<Offset>) -> Option<i64> {
    let local = || {
        CURRENT.with_borrow(|current| current.zone.as_ref().map(|zone| zone.to_timestamp(civil)))
    };
    let time = match offset {
        Some(offset) => offset.to_timestamp(civil),
        None => local().unwrap_or_else(|| Offset::UTC.to_timestamp(civil)),
    };
    time.ok().map(|time| {
        time.as_second() * 1000 + i64::from(time.subsec_nanosecond().div_euclid(1_000_000))
    })
}

/// As most programs write a time: `2018-07-01T08:59:00Z`, perhaps with a fraction.
#[inline]
fn usual(text: &[u8]) -> Option<i64> {
    let (
        &[
            y0,
            y1,
            y2,
            y3,
            b'-',
            m0,
            m1,
            b'-',
            d0,
            d1,
            b'T',
            h0,
            h1,
            b':',
            n0,
            n1,
            b':',
            s0,
            s1,
        ],
        [rest @ .., b'Z'],
    ) = text.split_first_chunk()?
    else {
        return None;
    };
    let two = |tens: u8, ones: u8| {
        (tens.is_ascii_digit() && ones.is_ascii_digit())
            .then(|| ((tens - b'0') * 10 + ones - b'0') as i8)
    };
    let millis = match rest {
        [] => 0,
        [b'.', digits @ ..]
            if (1..=9).contains(&digits.len()) && digits.iter().all(u8::is_ascii_digit) =>
        {
            digits
                .iter()
                .zip([100, 10, 1])
                .map(|(digit, worth)| i64::from(digit - b'0') * worth)
                .sum()
        }
        _ => return None,
    };
    let date = Date::new(
        i16::from(two(y0, y1)?) * 100 + i16::from(two(y2, y3)?),
        two(m0, m1)?,
        two(d0, d1)?,
    )
    .ok()?;
    let time = Time::new(two(h0, h1)?, two(n0, n1)?, two(s0, s1)?, 0).ok()?;
    Some(
        Offset::UTC
            .to_timestamp(date.to_datetime(time))
            .ok()?
            .as_second()
            * 1000
            + millis,
    )
}

fn iso(text: &str) -> Option<i64> {
    let pieces = Pieces::parse(text).ok()?;
    let civil = pieces
        .date()
        .to_datetime(pieces.time().unwrap_or(Time::MIN));
    let offset = match (pieces.to_numeric_offset(), pieces.to_time_zone().ok()?) {
        (None, Some(zone)) => Some(zone.to_offset(zone.to_timestamp(civil).ok()?)),
        (offset, _) => offset,
    };
    millis(civil, offset)
}

/// A date, and then perhaps a clock, a half of the day and an offset.
fn informal(text: &str, order: DateOrder) -> Option<(DateTime, Option<Offset>)> {
    let text = (text.len() <= 64).then(|| text.to_ascii_lowercase())?;
    let Some((before, _)) = text.split_once(':') else {
        return Some((date(&text, order)?.into(), None));
    };
    let (day, rest) = text.split_at(
        before
            .trim_end_matches(|letter: char| letter.is_ascii_digit())
            .len(),
    );
    let (clock, rest) = rest.split_at(
        rest.find(|letter| !matches!(letter, '0'..=':' | '.' | ','))
            .unwrap_or(rest.len()),
    );

    let (clock, fraction) = clock.split_once(['.', ',']).unwrap_or((clock, ""));
    let (hour, minute, second) = match clock
        .split(':')
        .map(|part| part.parse().ok())
        .collect::<Option<Vec<i8>>>()?[..]
    {
        [hour, minute] if fraction.is_empty() => (hour, minute, 0),
        [hour, minute, second] => (hour, minute, second),
        _ => return None,
    };
    let rest: String = rest
        .chars()
        .filter(|letter| !letter.is_whitespace() && *letter != '.')
        .collect();
    let (hour, zone) = match rest.strip_prefix(['a', 'p']) {
        Some(_) if hour > 12 => return None,
        Some(zone) => (
            hour % 12 + if rest.starts_with('p') { 12 } else { 0 },
            zone.strip_prefix('m').unwrap_or(zone),
        ),
        None => (hour, &*rest),
    };
    let time = Time::new(
        hour,
        minute,
        second,
        format!("{fraction:0<9.9}").parse().ok()?,
    )
    .ok()?;
    let offset = if zone.is_empty() {
        None
    } else {
        Some(offset(zone)?)
    };
    Some((
        date(day.trim_end_matches(" at ").trim_end_matches('t'), order)?.to_datetime(time),
        offset,
    ))
}

fn offset(text: &str) -> Option<Offset> {
    let text = ["z", "utc", "gmt"]
        .iter()
        .find_map(|name| text.strip_prefix(name))
        .unwrap_or(text);
    let Some(digits) = text.strip_prefix(['+', '-']) else {
        return text.is_empty().then_some(Offset::UTC);
    };
    let whole = || {
        if digits.len() == 4 {
            digits.split_at_checked(2)
        } else {
            Some((digits, "0"))
        }
    };
    let (hours, minutes) = digits.split_once(':').or_else(whole)?;
    let seconds =
        i32::from(hours.parse::<u8>().ok()?) * 3600 + i32::from(minutes.parse::<u8>().ok()?) * 60;
    Offset::from_seconds(if text.starts_with('-') {
        -seconds
    } else {
        seconds
    })
    .ok()
}

fn date(text: &str, order: DateOrder) -> Option<Date> {
    let named = |word: &str, names: &str| {
        names
            .split(' ')
            .position(|name| word.len() >= 3 && name.starts_with(word))
    };
    let month_named = |word| {
        named(
            word,
            "january february march april may june july august september october november december",
        )
    };
    let words = text
        .split(|letter: char| !letter.is_alphanumeric())
        .filter(|word| !word.is_empty());
    let words: Vec<_> = words
        .filter(|word| {
            named(
                word,
                "monday tuesday wednesday thursday friday saturday sunday",
            )
            .is_none()
        })
        .collect();
    let [first, second, third] = words[..] else {
        return None;
    };
    let (year, month, day) = match order {
        _ if month_named(first).is_some() => (third, first, second),
        _ if first.len() == 4 && first.parse::<u16>().is_ok() => (first, second, third),
        _ if month_named(second).is_some() => (third, second, first),
        DateOrder::Day => (third, second, first),
        DateOrder::Month => (third, first, second),
        DateOrder::Year => (first, second, third),
    };
    let year = match (year.parse::<i16>().ok()?, year.len()) {
        (year @ 69.., 2) => 1900 + year,
        (year, 2) => 2000 + year,
        (year, 4) => year,
        _ => return None,
    };
    let month =
        month_named(month).map_or_else(|| month.parse().ok(), |index| Some(index as i8 + 1))?;
    let day = ["st", "nd", "rd", "th"]
        .iter()
        .find_map(|ending| day.strip_suffix(ending))
        .unwrap_or(day);
    Date::new(year, month, day.parse().ok().filter(|_| day.len() <= 2)?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, options: TimeParseOptions) -> Result<String, String> {
        options
            .apply(|| parse(text))
            .map(|millis| crate::base::Timestamp::from(millis).to_string())
    }

    #[test]
    fn a_date_is_not_guessed() {
        let order = |order| TimeParseOptions {
            dates: Some(order),
            ..TimeParseOptions::default()
        };
        for doubtful in ["01/02/2024", "1/2/24 12:05a", "19-03-01"] {
            assert!(
                read(doubtful, TimeParseOptions::default())
                    .unwrap_err()
                    .contains("--dates day-first"),
                "{doubtful}"
            );
            assert!(TimeParseOptions::take_ambiguity());
        }
        for (text, options, want) in [
            ("1/2/24 12:05a", order(DateOrder::Day), "2024-02-01T00:05"),
            ("1/2/24 12:05p", order(DateOrder::Month), "2024-01-02T12:05"),
            ("19-03-01", order(DateOrder::Year), "2019-03-01T00:00"),
            ("13/02/2024", TimeParseOptions::default(), "2024-02-13"),
            (
                "02/13/2024 1:00 p.m.",
                TimeParseOptions::default(),
                "2024-02-13T13:00",
            ),
            ("02-02-1999", TimeParseOptions::default(), "1999-02-02"),
        ] {
            assert!(read(text, options).unwrap().starts_with(want), "{text}");
        }
        for wrong in [
            "31/31/2024",
            "2024-02-30",
            "1 Jul 2018 13:00 pm",
            "1 Jul 2018 8:00 CET",
            "",
            "NaN",
            "é:é",
        ] {
            assert!(
                read(wrong, TimeParseOptions::default())
                    .unwrap_err()
                    .contains("is not a time"),
                "{wrong}"
            );
        }
        assert!(read("02/13/2024", order(DateOrder::Day)).is_err());
    }

    #[test]
    fn a_zone_and_a_unit_apply_where_the_text_has_none() {
        let lisbon = || TimeParseOptions {
            zone: TimeZone::get("Europe/Lisbon").ok(),
            ..TimeParseOptions::default()
        };
        let unit = |power| TimeParseOptions {
            epoch_power: Some(power),
            ..TimeParseOptions::default()
        };
        for (text, options) in [
            ("2018-07-01 09:59:00.012", lisbon()),
            ("2018-07-01T08:59:00.012Z", lisbon()),
            ("1530435540.012", unit(3)),
            ("1530435540012999999", unit(-6)),
        ] {
            assert_eq!(
                read(text, options).unwrap(),
                "2018-07-01T08:59:00.012Z",
                "{text}"
            );
        }
    }
}
