//! Reads a record from values that are not typed or named as the record has them: the cells of a
//! table, or JSON with numbers as text and keys in another case.

use std::borrow::Cow;

use serde::de::{
    self, DeserializeOwned, DeserializeSeed, Deserializer, Error as _, IntoDeserializer, MapAccess,
    Visitor, value::SeqDeserializer,
};
use serde_json::{Error, Result, Value};
use tejo_core::engine::TimeParseOptions;

use crate::{
    shape::field_for,
    text::number::{Decimal, plain},
};

/// What databases write for null.
const NULLS: [&str; 4] = ["", "NUL", "NULL", "\\N"];

/// What people write for a missing value. Each could be real text, so they count only if a record
/// is no good otherwise.
const GAPS: [&str; 12] = [
    "", "nul", "null", "none", "nil", "nan", "na", "n/a", "#n/a", "-", "--", "---",
];

/// A column, or the columns `a.b` and `a.c` as one named `a`.
pub(crate) struct Column {
    pub(crate) name: String,
    pub(crate) index: usize,
    pub(crate) parts: Vec<Column>,
}

#[derive(Clone, Copy)]
pub(crate) enum Input<'a> {
    Text(&'a str),
    Json(&'a Value),
    Row(&'a [Column], &'a [Cow<'a, str>]),
}

#[derive(Clone, Copy)]
struct Loose<'a> {
    input: Input<'a>,
    decimal: Decimal,
    /// In a second attempt, [`GAPS`] are null, and text that looks like a number is one where any
    /// type would do.
    second: bool,
}

pub(crate) fn read<T: DeserializeOwned>(
    input: Input<'_>,
    decimal: Decimal,
) -> std::result::Result<T, String> {
    T::deserialize(Loose {
        input,
        decimal,
        second: false,
    })
    .or_else(|_| {
        TimeParseOptions::take_ambiguity();
        // A message may quote a value, which can be as long as the record.
        T::deserialize(Loose {
            input,
            decimal,
            second: true,
        })
        .map_err(|cause| cause.to_string().chars().take(400).collect())
    })
}

impl<'a> Loose<'a> {
    fn of<'b>(self, input: Input<'b>) -> Loose<'b> {
        Loose {
            input,
            decimal: self.decimal,
            second: self.second,
        }
    }

    fn of_column(self, column: &'a Column, cells: &'a [Cow<'a, str>]) -> Self {
        self.of(if column.parts.is_empty() {
            Input::Text(&cells[column.index])
        } else {
            Input::Row(&column.parts, cells)
        })
    }

    fn text(self) -> Option<&'a str> {
        match self.input {
            Input::Text(text) => Some(text),
            Input::Json(value) => value.as_str(),
            Input::Row([only], cells) => self.of_column(only, cells).text(),
            Input::Row(..) => None,
        }
    }

    fn is_null(self) -> bool {
        let is_gap = |text: &str| {
            self.second && GAPS.iter().any(|gap| text.trim().eq_ignore_ascii_case(gap))
        };
        match self.input {
            Input::Text(text) => NULLS.contains(&text) || is_gap(text),
            Input::Json(value) => value.is_null() || value.as_str().is_some_and(is_gap),
            Input::Row(columns, cells) => columns
                .iter()
                .all(|column| self.of_column(column, cells).is_null()),
        }
    }

    /// A list or an object in one cell.
    fn embedded(self) -> Option<Value> {
        serde_json::from_str(self.text().filter(|text| text.starts_with(['[', '{']))?).ok()
    }

    fn number<'de, V: Visitor<'de>>(self, visitor: V, whole: bool) -> Result<V::Value> {
        let number = match (self.text(), self.input) {
            (Some(text), _) => {
                let plain = plain(text, self.decimal).map_err(Error::custom)?;
                match (
                    whole.then(|| plain.parse::<i128>().ok()).flatten(),
                    plain.parse::<f64>(),
                ) {
                    (Some(number), _) => {
                        return match (u64::try_from(number), i64::try_from(number)) {
                            (Ok(number), _) => visitor.visit_u64(number),
                            (_, Ok(number)) => visitor.visit_i64(number),
                            _ => visitor.visit_i128(number),
                        };
                    }
                    (_, Ok(number)) if number.is_finite() => number,
                    _ if text.is_empty() => {
                        return Err(Error::custom("it is empty, and must be a number"));
                    }
                    _ => return Err(Error::custom(format_args!("`{text:.60}` is not a number"))),
                }
            }
            (_, Input::Json(Value::Number(number))) if number.is_f64() => {
                number.as_f64().unwrap_or_default()
            }
            _ => return self.deserialize_any(visitor),
        };
        // Beyond 2⁵³ the digits that were written are no longer all there.
        if whole && number.fract() == 0.0 && number.abs() < 9_007_199_254_740_992.0 {
            return visitor.visit_i64(number as i64);
        }
        visitor.visit_f64(number)
    }

    fn entries<'de, V: Visitor<'de>>(
        self,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        match self.input {
            Input::Row(columns, cells) => {
                let rest = columns
                    .iter()
                    .map(|column| (&*column.name, self.of_column(column, cells)));
                visitor.visit_map(Entries {
                    all: rest.clone(),
                    rest,
                    fields,
                    next: None,
                })
            }
            Input::Json(Value::Object(object)) => {
                let rest = object
                    .iter()
                    .map(|(key, value)| (&**key, self.of(Input::Json(value))));
                visitor.visit_map(Entries {
                    all: rest.clone(),
                    rest,
                    fields,
                    next: None,
                })
            }
            _ => match (self.embedded(), fields) {
                (Some(value), _) => self.of(Input::Json(&value)).entries(fields, visitor),
                (None, [only]) => {
                    let rest = std::iter::once((*only, self));
                    visitor.visit_map(Entries {
                        all: rest.clone(),
                        rest,
                        fields,
                        next: None,
                    })
                }
                _ => self.deserialize_any(visitor),
            },
        }
    }
}

struct Entries<'a, I> {
    all: I,
    rest: I,
    fields: &'static [&'static str],
    next: Option<(&'a str, Loose<'a>)>,
}

impl<'de, 'a, I: Iterator<Item = (&'a str, Loose<'a>)> + Clone> MapAccess<'de> for Entries<'a, I> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>> {
        self.next = self.rest.next();
        let Some((name, value)) = self.next else {
            return Ok(None);
        };
        let is_free =
            |field: &&str| *field == name || self.all.clone().all(|(other, _)| other != *field);
        let key = field_for(name, self.fields).filter(is_free).unwrap_or(name);
        seed.deserialize(Loose {
            second: false,
            ..value.of(Input::Text(key))
        })
        .map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        let (name, value) = self
            .next
            .take()
            .ok_or_else(|| Error::custom("a value was asked for before its key"))?;
        seed.deserialize(value)
            .map_err(|cause| Error::custom(format_args!("field `{name:.100}`: {cause}")))
    }
}

impl<'a> IntoDeserializer<'_, Error> for Loose<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! methods {
    ($($($method:ident)+ => |$this:ident, $visitor:ident| $body:expr;)*) => {$($(
        fn $method<V: Visitor<'de>>($this, $visitor: V) -> Result<V::Value> {
            $body
        }
    )+)*};
}

impl<'de> de::Deserializer<'de> for Loose<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.input {
            Input::Text(text) => match self
                .second
                .then(|| serde_json::from_str::<Value>(text).ok())
                .flatten()
            {
                Some(value) => value.deserialize_any(visitor),
                None => visitor.visit_str(text),
            },
            Input::Row(..) | Input::Json(Value::Object(_)) => self.entries(&[], visitor),
            Input::Json(Value::Array(_)) => self.deserialize_seq(visitor),
            Input::Json(Value::String(text)) => visitor.visit_str(text),
            Input::Json(value) => value.clone().deserialize_any(visitor),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match (self.text(), self.input) {
            (Some(text), _) => visitor.visit_str(text),
            (_, Input::Json(value @ (Value::Number(_) | Value::Bool(_)))) => {
                visitor.visit_string(value.to_string())
            }
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.text().map(str::to_ascii_lowercase).as_deref() {
            Some("true" | "t" | "yes" | "y" | "1") => visitor.visit_bool(true),
            Some("false" | "f" | "no" | "n" | "0") => visitor.visit_bool(false),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match (self.input, self.embedded()) {
            (_, Some(value)) => self.of(Input::Json(&value)).deserialize_seq(visitor),
            (Input::Json(Value::Array(items)), _) => {
                SeqDeserializer::new(items.iter().map(|item| self.of(Input::Json(item))))
                    .deserialize_any(visitor)
            }
            (Input::Row(columns, cells), _) => {
                SeqDeserializer::new(columns.iter().map(|column| self.of_column(column, cells)))
                    .deserialize_any(visitor)
            }
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &str,
        _: usize,
        visitor: V,
    ) -> Result<V::Value> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        self.deserialize_unit(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        self.entries(fields, visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        match (self.embedded(), self.text(), self.input) {
            (Some(value), ..) => value.deserialize_enum(name, variants, visitor),
            (_, Some(text), _) => visitor.visit_enum(
                field_for(text, variants)
                    .unwrap_or(text)
                    .into_deserializer(),
            ),
            (.., Input::Json(value)) => value.clone().deserialize_enum(name, variants, visitor),
            _ => self.deserialize_any(visitor),
        }
    }

    methods! {
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128 deserialize_u8 deserialize_u16
        deserialize_u32 deserialize_u64 deserialize_u128 => |self, visitor| self.number(visitor, true);
        deserialize_f32 deserialize_f64 => |self, visitor| self.number(visitor, false);
        deserialize_char deserialize_string deserialize_identifier => |self, visitor| self.deserialize_str(visitor);
        deserialize_bytes deserialize_byte_buf => |self, visitor| self.deserialize_seq(visitor);
        deserialize_map => |self, visitor| self.entries(&[], visitor);
        deserialize_option => |self, visitor| if self.is_null() { visitor.visit_none() } else { visitor.visit_some(self) };
        deserialize_unit => |self, visitor| if self.is_null() { visitor.visit_unit() } else { self.deserialize_any(visitor) };
        deserialize_ignored_any => |self, visitor| visitor.visit_unit();
    }
}

/// For a [`Format`](crate::Format) of text: reads one value as a cell of CSV is read, with the usual spellings of
/// numbers and of null.
///
/// ```
/// assert_eq!(tejo::io::parse_cell("−1 234,5"), Ok(Some(-1234.5)));
/// assert_eq!(tejo::io::parse_cell("n/a"), Ok(None::<f64>));
/// ```
pub fn parse_cell<T: DeserializeOwned>(text: &str) -> std::result::Result<T, String> {
    read(Input::Text(text.trim()), Decimal::Unknown)
}
