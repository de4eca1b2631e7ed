//! Parses a time from text, in the ways in which people and programs write one.
//!
//! # Invariants
//!
//! - Text that can be read as two different instants is refused, unless the options say which.
//! - With a pattern, text is read by that pattern alone.

mod informal;
mod iso;
mod local_time;
mod options;
mod pattern;

pub use options::{DateOrder, TimeParseOptions};

/// The most characters of a time that an error quotes.
const QUOTED_CHARS: usize = 60;

/// Epoch milliseconds by the options in force, or the reason why the text is no time.
pub(crate) fn parse(text: &str) -> Result<i64, String> {
    if TimeParseOptions::has_pattern_now()
        && let Some(result) = parse_by_pattern(text)
    {
        return result;
    }
    if let Some(millis) = iso::parse_utc(text.as_bytes()) {
        return Ok(millis);
    }
    if let Ok(number) = text.parse() {
        return Ok(TimeParseOptions::whole_number(number));
    }

    if TimeParseOptions::is_strict_now() {
        let millis = iso::parse_rfc3339(text).or_else(|| parse_float(text));
        return millis.ok_or_else(|| {
            format!(
                "`{text:.QUOTED_CHARS$}` is neither RFC 3339 nor an epoch number; write \
                 2018-07-01T08:59:00Z, or give the option `time_format`"
            )
        });
    }
    let millis = iso::parse(text)
        .or_else(|| parse_float(text))
        .or_else(|| parse_grouped_digits(text));
    match millis {
        Some(millis) => Ok(millis),
        None => parse_informal(text),
    }
}

/// `None` if the options in force have no pattern.
fn parse_by_pattern(text: &str) -> Option<Result<i64, String>> {
    TimeParseOptions::with_current(|options| {
        let pattern = options.pattern.as_deref()?;
        Some(pattern::parse(pattern, text).map_err(|cause| {
            format!(
                "`{text:.QUOTED_CHARS$}` does not match the `time_format` `{pattern}`: {cause:.200}"
            )
        }))
    })
}

fn parse_float(text: &str) -> Option<i64> {
    TimeParseOptions::number(text.parse().ok()?)
}

/// An epoch number whose digits a spreadsheet has grouped. It has more groups than a date.
fn parse_grouped_digits(text: &str) -> Option<i64> {
    let groups: Vec<_> = text
        .split([',', '.', ' ', '\u{a0}', '\u{202f}', '\''])
        .collect();
    if groups.len() <= 3 || groups[1..].iter().any(|group| group.len() != 3) {
        return None;
    }
    groups
        .concat()
        .parse()
        .ok()
        .map(TimeParseOptions::whole_number)
}

/// Tries each order that the date may be in. All that give a time must give the same.
fn parse_informal(text: &str) -> Result<i64, String> {
    let given_order = TimeParseOptions::with_current(|options| options.dates);
    let orders = match &given_order {
        Some(order) => std::slice::from_ref(order),
        None => informal::plausible_orders(text),
    };
    let mut readings = orders
        .iter()
        .filter_map(|order| informal::parse(text, *order));

    let Some(first) = readings.next() else {
        return Err(format!(
            "`{text:.QUOTED_CHARS$}` is not a time; write 2018-07-01T08:59:00Z or epoch \
             milliseconds"
        ));
    };
    if readings.all(|reading| reading == first) {
        return Ok(first);
    }
    TimeParseOptions::note_ambiguity();
    Err(format!(
        "the date in `{text:.QUOTED_CHARS$}` can be read in more than one order; give `--dates \
         day-first` or `--dates month-first` or `--dates year-first`, or `dates=` on this endpoint"
    ))
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;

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
        for ambiguous in ["01/02/2024", "1/2/24 12:05a", "19-03-01"] {
            assert!(
                read(ambiguous, TimeParseOptions::default())
                    .unwrap_err()
                    .contains("--dates day-first"),
                "{ambiguous}"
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

    #[test]
    fn strict_takes_only_numbers_and_rfc_3339() {
        let strict = || TimeParseOptions {
            is_strict: true,
            ..TimeParseOptions::default()
        };
        for text in [
            "1530435540012",
            "1530435540012.0",
            "2018-07-01T08:59:00.012Z",
            "2018-07-01t08:59:00.012z",
            "2018-07-01 09:59:00.012+01:00",
        ] {
            assert_eq!(read(text, strict()).unwrap(), "2018-07-01T08:59:00.012Z");
        }
        for text in [
            "2018-07-01",
            "2018-07-01T08:59:00",
            "2018-07-01T08:59Z",
            "2018-07-01T09:59:00+0100",
            "2018-07-01T08:59:00,012Z",
            "1,530,435,540,012",
            "13/02/2024",
        ] {
            assert!(read(text, TimeParseOptions::default()).is_ok(), "{text}");
            assert!(read(text, strict()).is_err(), "{text}");
        }
    }

    #[test]
    fn a_pattern_is_the_only_way_to_read_text() {
        let in_lisbon = |pattern: &str| TimeParseOptions {
            pattern: Some(pattern.into()),
            zone: TimeZone::get("Europe/Lisbon").ok(),
            ..TimeParseOptions::default()
        };
        for (pattern, text, expected) in [
            (
                "%d/%m/%Y %H:%M",
                "01/07/2018 09:59",
                "2018-07-01T08:59:00.000Z",
            ),
            ("%Y%m%d", "20180701", "2018-06-30T23:00:00.000Z"),
            (
                "%F %T%.f %z",
                "2018-07-01 10:59:00.012 +0200",
                "2018-07-01T08:59:00.012Z",
            ),
            (
                "%F %R %Q",
                "2018-07-01 17:59 Asia/Tokyo",
                "2018-07-01T08:59:00.000Z",
            ),
            (
                "%Y-%d-%mT%TZ",
                "2018-01-07T09:59:00Z",
                "2018-07-01T08:59:00.000Z",
            ),
            ("%s", "1530435540", "2018-07-01T08:59:00.000Z"),
        ] {
            assert_eq!(TimeParseOptions::check_pattern(pattern), Ok(()));
            assert_eq!(read(text, in_lisbon(pattern)).unwrap(), expected);
        }
        for text in [
            "02/13/2024",
            "2018-07-01T08:59:00Z",
            "1530435540012",
            "01/07/2018 9:59",
        ] {
            let reason = read(text, in_lisbon("%d/%m/%Y")).unwrap_err();
            assert!(
                reason.contains("does not match the `time_format`"),
                "{reason}"
            );
        }
    }

    #[test]
    fn an_unusable_pattern_is_refused_with_a_remedy() {
        for pattern in [
            "yyyy-MM-dd",
            "%H:%M",
            "%Y-%m",
            "%F %",
            "%F %K",
            "%F %T %Z",
            "%F %M",
        ] {
            let reason = TimeParseOptions::check_pattern(pattern).unwrap_err();
            assert!(reason.contains("write a strftime pattern"), "{reason}");
        }
        let reason = TimeParseOptions::check_pattern("%F %I:%M").unwrap_err();
        assert!(reason.contains("add `%p`"), "{reason}");
    }
}
