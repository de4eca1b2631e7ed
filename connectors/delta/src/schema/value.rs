//! Converts one value of a record to what its column holds.
//!
//! Nothing is rounded to make it fit, except in a column of 32-bit floats. A CSV cell is always
//! text in its record, so its type is found here.

use tejo_core::engine::TimeParseOptions;
use tejo_formats::{Value, ValueRef, parse_cell};

use super::{
    ColumnType,
    time::{epoch_days, epoch_micros},
};

/// The most digits that a decimal can have.
pub(super) const MAX_PRECISION: u8 = 38;

/// A double can hold every integer up to this one.
const MAX_EXACT_INTEGER: f64 = (1_u64 << 53) as f64;

/// A double can hold every decimal number of this many digits.
const MAX_EXACT_DIGITS: usize = 15;

/// A value that is neither a list nor an object, as its column holds it.
#[derive(Clone, Copy)]
pub(crate) enum ColumnValue<'a> {
    Null,
    Bool(bool),
    /// An integer, a decimal without its point, a time in epoch microseconds, or a date in days.
    Int(i128),
    Float(f64),
    Text(&'a str),
}

impl<'a> ColumnValue<'a> {
    /// A record's value in a column of this type, or else why it does not fit.
    #[inline(always)]
    pub(crate) fn convert(
        part: ValueRef<'a>,
        data_type: &ColumnType,
        epoch_power: Option<i8>,
    ) -> Result<Self, String> {
        // Most values already have their column's type.
        match (data_type, part.value()) {
            (ColumnType::String, Value::Text(piece)) if !part.is_cell() => {
                Ok(Self::Text(part.text(piece)))
            }
            (ColumnType::Integer(64), Value::Int(number)) => Ok(Self::Int(number.into())),
            (ColumnType::Float(64), Value::Float(number)) => Ok(Self::Float(number)),
            _ => Self::coerce(part, data_type, epoch_power),
        }
    }

    fn coerce(
        part: ValueRef<'a>,
        data_type: &ColumnType,
        epoch_power: Option<i8>,
    ) -> Result<Self, String> {
        // A column of text takes a CSV cell as it was written, whatever it looks like.
        let value = match data_type {
            ColumnType::String => part.value(),
            _ => typed_value(part),
        };
        if is_null(part) {
            return Ok(Self::Null);
        }

        let converted = match (data_type, value) {
            (ColumnType::String, Value::Text(piece) | Value::Huge(piece)) => {
                Some(Self::Text(part.text(piece)))
            }
            (ColumnType::Boolean, Value::Bool(value)) => Some(Self::Bool(value)),
            (ColumnType::Integer(bits), value) => to_integer(value, *bits).map(Self::Int),
            (ColumnType::Float(64), value) => to_double(value).map(Self::Float),
            (ColumnType::Float(_), value) => to_float(value).map(|float| Self::Float(float.into())),
            (ColumnType::Decimal(precision, scale), _) => {
                to_decimal(part, *precision, *scale).map(Self::Int)
            }
            (ColumnType::Timestamp, _) => Some(Self::Int(epoch_micros(part, epoch_power)?.into())),
            (ColumnType::Date, Value::Text(piece)) => {
                epoch_days(part.text(piece)).map(|days| Self::Int(days.into()))
            }
            _ => None,
        };
        converted.ok_or_else(|| {
            format!(
                "{} does not fit a column of type {data_type}; correct it, or begin a new table \
                 with `--schema`",
                preview(part)
            )
        })
    }

    #[inline]
    pub(crate) fn as_bool(self) -> Option<bool> {
        match self {
            Self::Bool(value) => Some(value),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn as_int<N: TryFrom<i128>>(self) -> Option<N> {
        match self {
            Self::Int(number) => number.try_into().ok(),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn as_float(self) -> Option<f64> {
        match self {
            Self::Float(number) => Some(number),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn as_text(self) -> Option<&'a str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }
}

/// Whether the value is null. An empty CSV cell counts as null.
#[inline]
pub(crate) fn is_null(part: ValueRef<'_>) -> bool {
    match part.value() {
        Value::Text(piece) => part.is_cell() && part.text(piece).is_empty(),
        value => matches!(value, Value::Null),
    }
}

/// Whether the value has nothing in it that tells a type: it is null, or holds only nulls.
pub(super) fn is_untyped(part: ValueRef<'_>) -> bool {
    match part.value() {
        Value::Object(_) | Value::List(_) => part.children().all(is_untyped),
        _ => is_null(part),
    }
}

/// The value, with a CSV cell read as the number or boolean that it spells.
#[inline(always)]
pub(super) fn typed_value(part: ValueRef<'_>) -> Value {
    if part.is_cell() {
        typed_csv_cell(part)
    } else {
        part.value()
    }
}

/// A CSV cell is a number only if that loses nothing, such as a leading zero.
fn typed_csv_cell(part: ValueRef<'_>) -> Value {
    let Value::Text(piece) = part.value() else {
        return part.value();
    };
    let text = part.text(piece);

    if let Ok(number) = serde_json::from_str::<serde_json::Number>(text) {
        return if text.contains(['.', 'e', 'E']) {
            number.as_f64().map_or(part.value(), Value::Float)
        } else {
            number.as_i64().map_or(Value::Huge(piece), Value::Int)
        };
    }
    if let Some(number) = parse_number_with_comma(text) {
        return Value::Float(number);
    }
    let boolean = text.to_ascii_lowercase().parse();
    boolean.map_or(part.value(), Value::Bool)
}

/// Parses a number such as `1234,5` or `1,234.5`. One that can be read in two ways stays text.
fn parse_number_with_comma(text: &str) -> Option<f64> {
    let digit_count = text.bytes().filter(u8::is_ascii_digit).count();
    let number = if text.contains(',') && digit_count <= MAX_EXACT_DIGITS {
        parse_cell(text).ok()
    } else {
        None
    };
    // Staying text is no error, so the parser's note of an ambiguity is discarded.
    TimeParseOptions::take_ambiguity();
    number
}

/// The value as an integer of this many bits, if it is exactly one.
#[inline]
fn to_integer(value: Value, bits: u8) -> Option<i128> {
    match value {
        Value::Int(number) => {
            let is_in_range = matches!(number >> (bits - 1), -1 | 0);
            is_in_range.then_some(number.into())
        }
        Value::Float(number) => {
            let limit = MAX_EXACT_INTEGER.min(2_f64.powi(i32::from(bits) - 1));
            let is_exact = number.fract() == 0.0 && number.abs() < limit;
            is_exact.then_some(number as i128)
        }
        _ => None,
    }
}

/// The value as a double, if that loses no digit.
#[inline]
fn to_double(value: Value) -> Option<f64> {
    match value {
        Value::Float(number) => Some(number),
        Value::Int(number) => {
            let double = number as f64;
            (double as i128 == i128::from(number)).then_some(double)
        }
        _ => None,
    }
}

/// The nearest 32-bit float, unless the value is too large for one.
#[inline]
fn to_float(value: Value) -> Option<f32> {
    match value {
        Value::Float(number) => {
            let float = number as f32;
            float.is_finite().then_some(float)
        }
        Value::Int(number) => Some(number as f32),
        _ => None,
    }
}

/// The value as a decimal without its point. A CSV cell is read from its text, which has all its
/// digits.
fn to_decimal(part: ValueRef<'_>, precision: u8, scale: u8) -> Option<i128> {
    let parse = |text: &str| parse_decimal(text, precision, scale);
    match part.value() {
        Value::Int(number) => parse(&number.to_string()),
        Value::Float(number) => parse(&number.to_string()),
        Value::Text(piece) | Value::Huge(piece) => parse(part.text(piece)),
        _ => None,
    }
}

/// The number times 10 to the power of `scale`, if that is whole and has at most `precision`
/// digits.
pub(super) fn parse_decimal(text: &str, precision: u8, scale: u8) -> Option<i128> {
    let text = text.trim();
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let fraction = fraction.trim_end_matches('0');
    let width = usize::from(scale);
    if fraction.len() > width || !whole.ends_with(|last: char| last.is_ascii_digit()) {
        return None;
    }

    let unscaled: i128 = format!("{whole}{fraction:0<width$}").parse().ok()?;
    let is_in_range = unscaled.unsigned_abs() < 10_u128.pow(precision.into());
    is_in_range.then_some(unscaled)
}

/// The beginning of the value's JSON, for a message.
pub(super) fn preview(part: ValueRef<'_>) -> String {
    format!("`{:.60}`", serde_json::to_string(&part).unwrap_or_default())
}
