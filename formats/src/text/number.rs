//! Numbers as spreadsheets and people write them.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use tejo_core::engine::TimeParseOptions;

/// What an input's decimal mark is known to be. That matters only for numbers such as 1,234 and
/// 1.234.
///
/// It is stored with a CSV header, under the names that `rename` gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename = "Decimal")]
pub(crate) enum DecimalStyle {
    Point,
    Comma,
    /// 1.234 is taken as programs write it, and 1,234 is ambiguous.
    Unknown,
    /// Both are ambiguous, as in CSV with semicolons.
    #[serde(rename = "Doubtful")]
    Ambiguous,
}

/// The characters that separate thousands and are never a decimal mark.
const GROUP_SEPARATORS: [char; 6] = [' ', '\u{a0}', '\u{2009}', '\u{202f}', '\'', '’'];

/// What the last point or comma of a number is, as far as the number itself shows.
enum LastMark {
    /// There is none, or it separates thousands.
    NotDecimal,
    Decimal(char),
    /// It may be decimal or separate thousands.
    Ambiguous(char),
}

/// `digits` is a number without its sign and exponent.
fn last_mark(digits: &str) -> LastMark {
    let mut letters = digits.char_indices();
    let Some((index, mark)) = letters.rfind(|(_, letter)| matches!(letter, '.' | ',')) else {
        return LastMark::NotDecimal;
    };
    let before = &digits[..index];
    let after = &digits[index + 1..];
    if before.contains(mark) {
        return LastMark::NotDecimal;
    }

    let could_be_first_group = (1..=3).contains(&before.len()) && !before.starts_with('0');
    if could_be_first_group && after.len() == 3 && is_digits(before) && is_digits(after) {
        LastMark::Ambiguous(mark)
    } else {
        LastMark::Decimal(mark)
    }
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The decimal mark that a cell proves its input to use.
pub(crate) fn evident_style(cell: &str) -> Option<DecimalStyle> {
    let style = match last_mark(cell.trim_start_matches('-')) {
        LastMark::Decimal(',') => DecimalStyle::Comma,
        LastMark::Decimal(_) => DecimalStyle::Point,
        LastMark::NotDecimal | LastMark::Ambiguous(_) => return None,
    };
    let is_number = normalize(cell, style).ok()?.parse::<f64>().is_ok();
    is_number.then_some(style)
}

/// The number as Rust writes it. Text that is no number comes back as something that does not
/// parse. The error is for a number that can be read in two ways.
pub(crate) fn normalize(text: &str, style: DecimalStyle) -> Result<Cow<'_, str>, String> {
    if is_normal(text, style) {
        return Ok(text.into());
    }

    let number: String = text.trim().chars().map(to_ascii).collect();
    let (sign, unsigned) = split_sign(&number);
    let exponent_start = unsigned.find(['e', 'E']).unwrap_or(unsigned.len());
    let (digits, exponent) = unsigned.split_at(exponent_start);

    let mark = match last_mark(digits) {
        LastMark::NotDecimal => None,
        LastMark::Decimal(mark) => Some(mark),
        LastMark::Ambiguous(mark) if !exponent.is_empty() => Some(mark),
        LastMark::Ambiguous(mark) => is_decimal(mark, style, &number)?.then_some(mark),
    };
    let parts = mark.and_then(|mark| digits.rsplit_once(mark));
    let (integer, fraction) = parts.unwrap_or((digits, ""));
    let Some(integer) = ungrouped(integer) else {
        return Ok("".into());
    };

    let point = if mark.is_some() { "." } else { "" };
    Ok([sign, &integer, point, fraction, exponent].concat().into())
}

/// Whether the text has only digits, a leading minus, and a point that is surely decimal.
fn is_normal(text: &str, style: DecimalStyle) -> bool {
    let point_is_decimal = matches!(style, DecimalStyle::Point | DecimalStyle::Unknown)
        && text.bytes().filter(|byte| *byte == b'.').count() == 1;
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    unsigned
        .bytes()
        .all(|byte| byte.is_ascii_digit() || (byte == b'.' && point_is_decimal))
}

/// Replaces a typographic minus, and the full-width characters of East Asian text.
fn to_ascii(letter: char) -> char {
    const FULL_WIDTH_OFFSET: u32 = 0xfee0;
    match letter {
        '−' | '–' => '-',
        '！'..='～' => char::from((letter as u32 - FULL_WIDTH_OFFSET) as u8),
        _ => letter,
    }
}

/// The sign as Rust writes it, and the rest. Accountants write -7 as `7-` or `(7)`.
fn split_sign(number: &str) -> (&'static str, &str) {
    let negative = number
        .strip_prefix('-')
        .or_else(|| number.strip_suffix('-'))
        .or_else(|| number.strip_prefix('(')?.strip_suffix(')'));
    match negative {
        Some(unsigned) => ("-", unsigned),
        None => ("", number.strip_prefix('+').unwrap_or(number)),
    }
}

/// Whether the input's style makes an ambiguous mark of `number` the decimal one.
fn is_decimal(mark: char, style: DecimalStyle, number: &str) -> Result<bool, String> {
    match style {
        DecimalStyle::Point => Ok(mark == '.'),
        DecimalStyle::Comma => Ok(mark == ','),
        DecimalStyle::Unknown if mark == '.' => Ok(true),
        DecimalStyle::Unknown | DecimalStyle::Ambiguous => {
            TimeParseOptions::note_ambiguity();
            Err(format!(
                "the mark in `{number}` may be decimal or separate thousands; give `--decimal \
                 point` or `--decimal comma`, or `decimal=` on this endpoint"
            ))
        }
    }
}

/// The digits of an integer, if they are in one piece or in groups of three.
fn ungrouped(integer: &str) -> Option<String> {
    let is_separator = |letter| matches!(letter, '.' | ',') || GROUP_SEPARATORS.contains(&letter);
    let groups: Vec<_> = integer.split(is_separator).collect();
    let (first, rest) = groups.split_first()?;
    let is_grouped = (1..=3).contains(&first.len()) && rest.iter().all(|group| group.len() == 3);

    let digits = groups.concat();
    ((rest.is_empty() || is_grouped) && is_digits(&digits)).then_some(digits)
}

#[cfg(test)]
mod tests {
    use super::DecimalStyle::*;
    use super::*;

    fn read(text: &str, decimal: DecimalStyle) -> Result<Option<f64>, String> {
        normalize(text, decimal).map(|plain| plain.parse().ok())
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
            for decimal in [Point, Comma, Unknown, Ambiguous] {
                assert_eq!(read(text, decimal), Ok(Some(-1234.5)), "{text}");
            }
        }
        for (text, want) in [
            ("1.234.567", 1_234_567.0),
            ("0,125", 0.125),
            (".8", 0.8),
            ("1234,567", 1234.567),
        ] {
            assert_eq!(read(text, Ambiguous), Ok(Some(want)), "{text}");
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
        assert_eq!(both(Ambiguous), [None, None]);
    }
}
