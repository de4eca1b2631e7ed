//! One value of a record, as its column holds it. Nothing is rounded to make it fit, except in a
//! column of 32-bit floats.

use tejo_core::{Timestamp, engine::TimeParseOptions};
use tejo_formats::{Part, Value, parse_cell};

use crate::schema::Kind;

pub(crate) const DAY: i64 = 86_400_000_000;

/// Doubles have all integers up to this.
const WHOLE: f64 = (1_u64 << 53) as f64;

#[derive(Clone, Copy)]
pub(crate) enum Cell<'a> {
    Null,
    Bool(bool),
    /// Also a decimal without its point, a time in epoch microseconds, or a date in days.
    Int(i128),
    Float(f64),
    Text(&'a str),
}

#[inline]
pub(crate) fn is_null(part: Part<'_>) -> bool {
    match part.value() {
        Value::Text(text) => part.is_cell() && part.text(text).is_empty(),
        value => matches!(value, Value::Null),
    }
}

#[inline(always)]
fn meaning(part: Part<'_>) -> Value {
    if part.is_cell() {
        meaning_of_cell(part)
    } else {
        part.value()
    }
}

/// A cell of CSV is a number only if that loses nothing, such as a leading zero.
fn meaning_of_cell(part: Part<'_>) -> Value {
    let Value::Text(piece) = part.value() else {
        return part.value();
    };
    let text = part.text(piece);
    match serde_json::from_str::<serde_json::Number>(text) {
        Ok(number) if text.contains(['.', 'e', 'E']) => {
            number.as_f64().map_or(part.value(), Value::Float)
        }
        Ok(number) => number.as_i64().map_or(Value::Huge(piece), Value::Int),
        Err(_) if let Some(number) = with_comma(text) => Value::Float(number),
        Err(_) => text
            .to_ascii_lowercase()
            .parse()
            .map_or(part.value(), Value::Bool),
    }
}

/// Such as `1234,5` or `1,234.5`. One that can be read in two ways stays text.
fn with_comma(text: &str) -> Option<f64> {
    let digits = text.bytes().filter(u8::is_ascii_digit).count();
    let number = (text.contains(',') && digits <= 15)
        .then(|| parse_cell(text).ok())
        .flatten();
    TimeParseOptions::take_ambiguity();
    number
}

/// The type of a new column for a value that is no list or object.
pub(crate) fn suggestion(part: Part<'_>) -> Kind {
    match meaning(part) {
        Value::Bool(_) => Kind::Boolean,
        Value::Int(_) => Kind::Integer(64),
        Value::Huge(digits) if decimal(part.text(digits), 38, 0).is_some() => Kind::Decimal(38, 0),
        Value::Float(_) => Kind::Float(64),
        _ => Kind::String,
    }
}

fn decimal(text: &str, digits: u8, decimals: u8) -> Option<i128> {
    let (whole, fraction) = text.trim().split_once('.').unwrap_or((text.trim(), ""));
    let fraction = fraction.trim_end_matches('0');
    let width = usize::from(decimals);
    let is_sound = fraction.len() <= width && whole.ends_with(|last: char| last.is_ascii_digit());
    let number = format!("{whole}{fraction:0<width$}").parse::<i128>().ok();
    number.filter(|number| is_sound && number.unsigned_abs() < 10_u128.pow(digits.into()))
}

/// Epoch microseconds. `epoch` is the unit of numbers, as a power of ten of milliseconds. Text is
/// read by this thread's conventions.
pub(crate) fn time(part: Part<'_>, epoch: Option<i8>) -> Result<i64, String> {
    let power = i32::from(epoch.unwrap_or(0)) + 3;
    let count = |count: i64| match power {
        _ if epoch.is_none() && (1_000_000_000..4_000_000_000).contains(&count) => Err(format!(
            "{count} looks like epoch seconds, and as milliseconds would be in 1970; give \
             `--epoch s` or `--epoch ms`"
        )),
        0.. => Ok(count.saturating_mul(10_i64.pow(power.unsigned_abs()))),
        _ => Ok(count.div_euclid(10_i64.pow(power.unsigned_abs()))),
    };
    let micros = match meaning(part) {
        Value::Int(number) => count(number)?,
        Value::Float(number) => {
            count(number as i64).map(|_| (number * 10_f64.powi(power)).round() as i64)?
        }
        Value::Text(text) => match part.text(text) {
            text if let Ok(number) = text.parse() => count(number)?,
            text => {
                text.parse::<Timestamp>()
                    .map_err(|why| format!("{why:.300}"))?
                    .millis()
                    .saturating_mul(1000)
                    + beyond_millis(text)
            }
        },
        _ => {
            return Err(format!(
                "{} is no time; write one such as 2024-05-01T09:00:00Z, or epoch milliseconds",
                shown(part)
            ));
        }
    };
    match (Timestamp::MIN.millis()..=Timestamp::MAX.millis()).contains(&micros.div_euclid(1000)) {
        true => Ok(micros),
        false => Err(format!(
            "{} is outside the years 1 to 9998; if it has another unit, give `--epoch`",
            shown(part)
        )),
    }
}

/// The fourth to sixth decimals of a time's seconds.
#[inline]
fn beyond_millis(text: &str) -> i64 {
    let clock = text
        .as_bytes()
        .iter()
        .position(|byte| *byte == b':')
        .and_then(|colon| text.as_bytes().get(colon + 6..));
    let Some([b'.' | b',', fraction @ ..]) = clock else {
        return 0;
    };
    let digits = fraction
        .iter()
        .take_while(|digit| digit.is_ascii_digit())
        .skip(3);
    digits
        .zip([100, 10, 1])
        .map(|(digit, worth)| i64::from(digit - b'0') * worth)
        .sum()
}

fn shown(part: Part<'_>) -> String {
    format!("`{:.60}`", serde_json::to_string(&part).unwrap_or_default())
}

impl<'a> Cell<'a> {
    /// The value, in a column of this kind.
    #[inline(always)]
    pub(crate) fn of(part: Part<'a>, kind: &Kind, epoch: Option<i8>) -> Result<Self, String> {
        match (kind, part.value()) {
            (Kind::String, Value::Text(text)) if !part.is_cell() => Ok(Self::Text(part.text(text))),
            (Kind::Integer(64), Value::Int(number)) => Ok(Self::Int(number.into())),
            (Kind::Float(64), Value::Float(number)) => Ok(Self::Float(number)),
            _ => Self::converted(part, kind, epoch),
        }
    }

    fn converted(part: Part<'a>, kind: &Kind, epoch: Option<i8>) -> Result<Self, String> {
        let text = |piece| part.text(piece);
        let cell = match (
            kind,
            if matches!(kind, Kind::String) {
                part.value()
            } else {
                meaning(part)
            },
        ) {
            _ if is_null(part) => Some(Self::Null),
            (Kind::String, Value::Text(piece) | Value::Huge(piece)) => {
                Some(Self::Text(text(piece)))
            }
            (Kind::Boolean, Value::Bool(value)) => Some(Self::Bool(value)),
            (Kind::Integer(bits), Value::Int(number)) => {
                matches!(number >> (bits - 1), -1 | 0).then_some(Self::Int(number.into()))
            }
            (Kind::Integer(bits), Value::Float(number)) => {
                let is_whole = number.fract() == 0.0
                    && number.abs() < WHOLE.min(2_f64.powi(i32::from(*bits) - 1));
                is_whole.then_some(Self::Int(number as i128))
            }
            (Kind::Float(64), Value::Float(number)) => Some(Self::Float(number)),
            (Kind::Float(64), Value::Int(number)) => {
                (number as f64 as i128 == number.into()).then_some(Self::Float(number as f64))
            }
            (Kind::Float(_), Value::Float(number)) => Some(number as f32)
                .filter(|small| small.is_finite())
                .map(|small| Self::Float(small.into())),
            (Kind::Float(_), Value::Int(number)) => Some(Self::Float((number as f32).into())),
            (Kind::Decimal(digits, decimals), _) => match part.value() {
                Value::Int(number) => decimal(&number.to_string(), *digits, *decimals),
                Value::Float(number) => decimal(&number.to_string(), *digits, *decimals),
                Value::Text(piece) | Value::Huge(piece) => decimal(text(piece), *digits, *decimals),
                _ => None,
            }
            .map(Self::Int),
            (Kind::Timestamp, _) => Some(Self::Int(time(part, epoch)?.into())),
            (Kind::Date, Value::Text(piece)) => {
                let is_date =
                    text(piece).len() == 10 && text(piece).parse::<jiff::civil::Date>().is_ok();
                let midnight = is_date
                    .then(|| {
                        format!("{}T00:00:00Z", text(piece))
                            .parse::<Timestamp>()
                            .ok()
                    })
                    .flatten();
                midnight.map(|at| Self::Int((at.millis() * 1000 / DAY).into()))
            }
            _ => None,
        };
        cell.ok_or_else(|| {
            format!(
                "{} does not fit a column of type {kind}; correct it, or begin a new table with \
                 `--schema`",
                shown(part)
            )
        })
    }
}
