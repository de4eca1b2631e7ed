//! Finds the names of a record type's fields without any input, and matches names to them.

use std::fmt;

use serde::de::{self, DeserializeOwned, Visitor};

/// What a type asks a deserializer for.
#[derive(Clone, Copy, Debug)]
pub enum RecordShape {
    /// A struct, with the names of its fields and their aliases.
    Struct(&'static [&'static str]),
    /// A type with no fixed fields.
    Other,
}

impl RecordShape {
    /// The shape of `T`.
    pub fn of<T: DeserializeOwned>() -> Self {
        T::deserialize(ShapeProbe).err().unwrap_or(Self::Other)
    }

    pub(crate) fn fields(self) -> &'static [&'static str] {
        if let Self::Struct(fields) = self {
            fields
        } else {
            &[]
        }
    }
}

/// The field that a column or key stands for. Case, spaces and punctuation do not count.
pub(crate) fn field_for(name: &str, fields: &'static [&'static str]) -> Option<&'static str> {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        name.chars()
            .filter(|letter| letter.is_alphanumeric())
            .flat_map(char::to_lowercase)
    }
    let exact = fields.iter().find(|field| **field == name);
    exact
        .or_else(|| fields.iter().find(|field| letters(field).eq(letters(name))))
        .copied()
}

/// A deserializer that answers the first request with an error that describes it.
struct ShapeProbe;

impl<'de> de::Deserializer<'de> for ShapeProbe {
    type Error = RecordShape;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, RecordShape> {
        Err(RecordShape::Other)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        _: V,
    ) -> Result<V::Value, RecordShape> {
        Err(RecordShape::Struct(fields))
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, RecordShape> {
        visitor.visit_newtype_struct(self)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        unit unit_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

impl de::Error for RecordShape {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self::Other
    }
}

impl std::error::Error for RecordShape {}

impl fmt::Display for RecordShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
