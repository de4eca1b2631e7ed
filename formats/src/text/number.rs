//! Numbers as spreadsheets and people write them.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use tejo_core::engine::TimeParseOptions;

/// What an input's decimal mark is known to be. That matters only for numbers such as 1,234 and
/// 1.234.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Decimal {
    Point,
    Comma,
    /// 1.234 is taken as programs write it, and 1,234 is in doubt.
    Unknown,
    /// Both are in doubt, as in a table with semicolons.
    Doubtful,
}

/// Separate thousands and nothing else.
const SPACERS: [char; 6] = [' ', '\u{a0}', '\u{2009}', '\u{202f}', '\'', '’'];

/// The decimal mark of a number without its sign and exponent, if it has one. An error if it may
/// separate thousands.
fn mark(digits: &str) -> Result<Option<char>, char> {
    let Some((at, last)) = digits
        .char_indices()
        .rfind(|(_, letter)| matches!(letter, '.' | ','))
    else {
        return Ok(None);
    };
    let before = &digits[..at];
    let after = &digits[at + 1..];
    let could_lead = (1..=3).contains(&before.len()) && !before.starts_with('0');
    match before.contains(last) {
        true => Ok(None),
        false
            if could_lead
                && after.len() == 3
                && digits.bytes().filter(u8::is_ascii_digit).count() == at + 3 =>
        {
            Err(last)
        }
        false => Ok(Some(last)),
    }
}

/// The mark that a cell shows its table to use.
pub(crate) fn evident_mark(cell: &str) -> Option<Decimal> {
    let found = mark(cell.trim_start_matches('-')).ok()??;
    let decimal = if found == ',' {
        Decimal::Comma
    } else {
        Decimal::Point
    };
    plain(cell, decimal)
        .ok()?
        .parse::<f64>()
        .is_ok()
        .then_some(decimal)
}

/// The number as Rust writes it. Text that is no number comes back as something that does not
/// parse.
pub(crate) fn plain(text: &str, decimal: Decimal) -> Result<Cow<'_, str>, String> {
    let point_is_sure = matches!(decimal, Decimal::Point | Decimal::Unknown)
        && text.bytes().filter(|byte| *byte == b'.').count() == 1;
    if text.bytes().enumerate().all(|(at, byte)| {
        byte.is_ascii_digit() || (byte == b'.' && point_is_sure) || (byte == b'-' && at == 0)
    }) {
        return Ok(text.into());
    }
    let narrow = |letter| match letter {
        '−' | '–' => '-',
        '！'..='～' => char::from((letter as u32 - 0xfee0) as u8),
        _ => letter,
    };
    let whole: String = text.trim().chars().map(narrow).collect();
    let negative = whole.strip_prefix('-').or_else(|| whole.strip_suffix('-'));
    let negative = negative.or_else(|| whole.strip_prefix('(')?.strip_suffix(')'));
    let unsigned = negative
        .or_else(|| whole.strip_prefix('+'))
        .unwrap_or(&whole);
    let (digits, exponent) = unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
    let mark = match (mark(digits), decimal) {
        (Ok(mark), _) => mark,
        (Err(mark), _) if !exponent.is_empty() => Some(mark),
        (Err(mark @ '.'), Decimal::Point | Decimal::Unknown)
        | (Err(mark @ ','), Decimal::Comma) => Some(mark),
        (Err(_), Decimal::Point | Decimal::Comma) => None,
        (Err(_), _) => {
            TimeParseOptions::note_ambiguity();
            return Err(format!(
                "the mark in `{whole}` may be decimal or separate thousands; give `--decimal \
                 point` or `--decimal comma`, or `?decimal=` on this endpoint"
            ));
        }
    };
    let (integer, fraction) = mark
        .and_then(|mark| digits.rsplit_once(mark))
        .unwrap_or((digits, ""));
    let groups: Vec<_> = integer
        .split(|letter| matches!(letter, '.' | ',') || SPACERS.contains(&letter))
        .collect();
    let grouped =
        (1..=3).contains(&groups[0].len()) && groups[1..].iter().all(|group| group.len() == 3);
    if !(groups.len() == 1 || grouped) || !groups.concat().bytes().all(|byte| byte.is_ascii_digit())
    {
        return Ok("".into());
    }
    let sign = if negative.is_some() { "-" } else { "" };
    let point = if mark.is_some() { "." } else { "" };
    Ok([sign, &groups.concat(), point, fraction, exponent]
        .concat()
        .into())
}

#[cfg(test)]
mod tests {
    use super::Decimal::*;
    use super::*;

    fn read(text: &str, decimal: Decimal) -> Result<Option<f64>, String> {
        plain(text, decimal).map(|plain| plain.parse().ok())
    }

    #[test]
    fn usual_spellings_need_no_setting() {
        for text in [
            "-1234.5",
            "-1234,5",
            "−1,234.5",
            "(1.234,5)",
            "1\u{a0}234,5-",
            "-1'234.5",
            "-１２３４.５",
            "-1,2345E3",
        ] {
            for decimal in [Point, Comma, Unknown, Doubtful] {
                assert_eq!(read(text, decimal), Ok(Some(-1234.5)), "{text}");
            }
        }
        for (text, want) in [
            ("1.234.567", 1_234_567.0),
            ("0,125", 0.125),
            (".8", 0.8),
            ("1234,567", 1234.567),
        ] {
            assert_eq!(read(text, Doubtful), Ok(Some(want)), "{text}");
        }
        for text in [
            "", "-", "1,2,3", "12 34", "about 5", "NaN", "inf", "5%", "--5", "9.11.16", "é,123",
        ] {
            assert_eq!(read(text, Unknown), Ok(None), "{text}");
        }
    }

    #[test]
    fn three_digits_after_the_mark_are_not_guessed() {
        let both = |decimal| ["1.234", "1,234"].map(|text| read(text, decimal).ok().flatten());
        assert_eq!(both(Point), [Some(1.234), Some(1234.0)]);
        assert_eq!(both(Comma), [Some(1234.0), Some(1.234)]);
        assert_eq!(both(Unknown), [Some(1.234), None]);
        assert_eq!(both(Doubtful), [None, None]);
    }
}
