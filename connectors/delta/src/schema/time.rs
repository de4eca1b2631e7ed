//! Reads a record's value as a time in microseconds, or as a date.

use std::ops::Range;

use jiff::civil::Date;
use tejo_core::{Timestamp, engine::TimeParseOptions};
use tejo_formats::{Value, ValueRef};

use super::value::{preview, typed_value};

pub(crate) const MICROS_PER_DAY: i64 = 86_400_000_000;

/// As milliseconds these are five weeks of 1970, and as seconds they are the years 2001 to 2096.
const LIKELY_SECONDS: Range<i64> = 1_000_000_000..4_000_000_000;

/// A time in microseconds since 1970.
///
/// `epoch_power` is the unit of numbers, as a power of ten of milliseconds. Text is read with the
/// `TimeParseOptions` that are applied to this thread.
pub(crate) fn epoch_micros(part: ValueRef<'_>, epoch_power: Option<i8>) -> Result<i64, String> {
    // Under a pattern such as `%Y%m%d`, text that is only digits is no epoch number.
    let value = match part.value() {
        text @ Value::Text(_) if TimeParseOptions::has_pattern_now() => text,
        _ => typed_value(part),
    };
    let micros = match value {
        Value::Int(number) => integer_to_micros(number, epoch_power)?,
        Value::Float(number) => {
            refuse_likely_seconds(number as i64, epoch_power)?;
            (number * 10_f64.powi(micros_power(epoch_power))).round() as i64
        }
        Value::Text(piece) => text_to_micros(part.text(piece), epoch_power)?,
        _ => {
            return Err(format!(
                "{} is no time; write one such as 2024-05-01T09:00:00Z, or epoch milliseconds",
                preview(part)
            ));
        }
    };

    let valid_millis = Timestamp::MIN.millis()..=Timestamp::MAX.millis();
    if !valid_millis.contains(&micros.div_euclid(1000)) {
        return Err(format!(
            "{} is outside the years 1 to 9998; if it has another unit, give `--epoch`",
            preview(part)
        ));
    }
    Ok(micros)
}

/// A date such as `2024-05-01`, in days since 1970.
pub(super) fn epoch_days(text: &str) -> Option<i64> {
    const EPOCH: Date = Date::constant(1970, 1, 1);
    if text.len() != "YYYY-MM-DD".len() {
        return None;
    }
    let date: Date = text.parse().ok()?;
    let days = date.duration_since(EPOCH).as_hours() / 24;
    let valid_millis = Timestamp::MIN.millis()..=Timestamp::MAX.millis();
    valid_millis
        .contains(&(days * MICROS_PER_DAY / 1000))
        .then_some(days)
}

/// The unit of numbers, as a power of ten of microseconds.
#[inline]
fn micros_power(epoch_power: Option<i8>) -> i32 {
    i32::from(epoch_power.unwrap_or(0)) + 3
}

#[inline]
fn refuse_likely_seconds(number: i64, epoch_power: Option<i8>) -> Result<(), String> {
    if epoch_power.is_none() && LIKELY_SECONDS.contains(&number) {
        return Err(format!(
            "{number} looks like epoch seconds, and as milliseconds would be in 1970; give \
             `--epoch s` or `--epoch ms`"
        ));
    }
    Ok(())
}

#[inline]
fn integer_to_micros(number: i64, epoch_power: Option<i8>) -> Result<i64, String> {
    refuse_likely_seconds(number, epoch_power)?;
    let power = micros_power(epoch_power);
    let factor = 10_i64.pow(power.unsigned_abs());
    if power >= 0 {
        Ok(number.saturating_mul(factor))
    } else {
        Ok(number.div_euclid(factor))
    }
}

#[inline]
fn text_to_micros(text: &str, epoch_power: Option<i8>) -> Result<i64, String> {
    if !TimeParseOptions::has_pattern_now()
        && let Ok(number) = text.parse()
    {
        return integer_to_micros(number, epoch_power);
    }
    let time: Timestamp = text.parse().map_err(|cause| format!("{cause:.300}"))?;
    Ok(time.millis().saturating_mul(1000) + submillisecond_micros(text))
}

/// The fourth to sixth decimals of a time's seconds, which a [`Timestamp`] does not keep.
#[inline]
fn submillisecond_micros(text: &str) -> i64 {
    let bytes = text.as_bytes();
    let first_colon = bytes.iter().position(|byte| *byte == b':');
    let after_seconds = first_colon.and_then(|colon| bytes.get(colon + ":MM:SS".len()..));
    let Some([b'.' | b',', fraction @ ..]) = after_seconds else {
        return 0;
    };
    let digits = fraction.iter().take_while(|byte| byte.is_ascii_digit());
    digits
        .skip(3)
        .zip([100, 10, 1])
        .map(|(digit, micros)| i64::from(digit - b'0') * micros)
        .sum()
}
