//! Reads the compact form.

use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeSeed, Error, Visitor},
    forward_to_deserialize_any,
};

use super::*;

type Result<T> = std::result::Result<T, CodecError>;

/// Deeper nesting could overflow an actor's stack.
const MAX_DEPTH: u16 = 500;

/// Reads a sequence that is all of `bytes`, and should have so many items.
pub(crate) fn read<'de, T: Deserialize<'de>>(bytes: &'de [u8], count: usize) -> Result<Vec<T>> {
    let mut reader = Reader {
        rest: bytes,
        names: Vec::new(),
        room: MAX_DEPTH,
    };
    let mut items = Vec::with_capacity(count);
    reader.skip(SEQUENCE);
    for _ in 0..count {
        items.push(T::deserialize(&mut reader)?);
    }
    if reader.rest == [END] {
        Ok(items)
    } else {
        Err(CodecError::custom("it does not end after its last item"))
    }
}

struct Reader<'de> {
    rest: &'de [u8],
    names: Vec<&'de str>,
    /// How much deeper values may be nested.
    room: u16,
}

#[cold]
fn cut_short() -> CodecError {
    CodecError::custom("it is cut short")
}

impl<'de> Reader<'de> {
    #[inline]
    fn take<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (first, rest) = self.rest.split_first_chunk().ok_or_else(cut_short)?;
        self.rest = rest;
        Ok(*first)
    }

    /// Takes the next tag if it is this one.
    #[inline]
    fn skip(&mut self, tag: u8) -> bool {
        let is_next = self.rest.first() == Some(&tag);
        if is_next {
            self.rest = &self.rest[1..];
        }
        is_next
    }

    #[inline]
    fn bytes(&mut self, length: usize) -> Result<&'de [u8]> {
        self.rest.split_off(..length).ok_or_else(cut_short)
    }

    fn length(&mut self) -> Result<usize> {
        self.take().map(|bytes| u32::from_le_bytes(bytes) as usize)
    }

    #[inline]
    fn name(&self, number: usize) -> Result<&'de str> {
        self.names
            .get(number)
            .copied()
            .ok_or_else(|| CodecError::custom("it has a name that it has not spelt"))
    }

    /// The text or the name that begins with this tag.
    #[inline]
    fn text(&mut self, tag: u8) -> Result<&'de str> {
        match tag {
            SHORT_TEXT..EARLY_NAME => str::from_utf8(self.bytes(usize::from(tag - SHORT_TEXT))?)
                .map_err(CodecError::custom),
            EARLY_NAME..UNIT => self.name(usize::from(tag - EARLY_NAME)),
            _ => self.rare_text(tag),
        }
    }

    #[inline(never)]
    fn rare_text(&mut self, tag: u8) -> Result<&'de str> {
        match tag {
            TEXT => self
                .length()
                .and_then(|length| str::from_utf8(self.bytes(length)?).map_err(CodecError::custom)),
            LATE_NAME => self.length().and_then(|number| self.name(number)),
            NEW_NAME => match self.take()? {
                [tag @ (SHORT_TEXT..EARLY_NAME | TEXT)] => {
                    self.text(tag).inspect(|name| self.names.push(name))
                }
                _ => Err(CodecError::custom("a name is no text")),
            },
            _ => Err(CodecError::custom(format_args!(
                "it has the tag {tag} where that cannot be"
            ))),
        }
    }

    #[inline]
    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.room = self.room.checked_sub(1).ok_or_else(|| {
            CodecError::custom(format_args!("it is nested over {MAX_DEPTH} deep"))
        })?;
        let value = read(self);
        self.room += 1;
        value
    }

    /// A sequence or a map. A visitor that knows how many items it wants does not ask for the end.
    #[inline]
    fn items<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let value = self.nested(read)?;
        if self.skip(END) {
            Ok(value)
        } else {
            Err(CodecError::custom("it has more items than its type"))
        }
    }

    #[inline]
    fn item<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        if self.rest.first() == Some(&END) {
            Ok(None)
        } else {
            seed.deserialize(self).map(Some)
        }
    }
}

impl<'de> Deserializer<'de> for &mut Reader<'de> {
    type Error = CodecError;

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.take::<1>()?[0] {
            small @ SMALL..SHORT_TEXT => visitor.visit_u64(small.into()),
            UNIT => visitor.visit_unit(),
            NONE => visitor.visit_none(),
            SOME => self.nested(|reader| visitor.visit_some(reader)),
            tag @ (FALSE | TRUE) => visitor.visit_bool(tag == TRUE),
            U16 => visitor.visit_u64(u16::from_le_bytes(self.take()?).into()),
            U32 => visitor.visit_u64(u32::from_le_bytes(self.take()?).into()),
            U64 => visitor.visit_u64(u64::from_le_bytes(self.take()?)),
            U128 => visitor.visit_u128(u128::from_le_bytes(self.take()?)),
            I32 => visitor.visit_i64(i32::from_le_bytes(self.take()?).into()),
            I64 => visitor.visit_i64(i64::from_le_bytes(self.take()?)),
            I128 => visitor.visit_i128(i128::from_le_bytes(self.take()?)),
            F32 => visitor.visit_f32(f32::from_le_bytes(self.take()?)),
            F64 => visitor.visit_f64(f64::from_le_bytes(self.take()?)),
            BYTES => {
                visitor.visit_borrowed_bytes(self.length().and_then(|length| self.bytes(length))?)
            }
            SEQUENCE => self.items(|reader| visitor.visit_seq(reader)),
            MAP => self.items(|reader| visitor.visit_map(reader)),
            VARIANT => self.nested(|reader| {
                visitor.visit_map(Variant {
                    reader,
                    is_unread: true,
                })
            }),
            tag => visitor.visit_borrowed_str(self.text(tag)?),
        }
    }

    #[inline]
    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.rest {
            [tag @ EARLY_NAME..UNIT, rest @ ..] => {
                self.rest = rest;
                visitor.visit_borrowed_str(self.name(usize::from(tag - EARLY_NAME))?)
            }
            _ => self.deserialize_any(visitor),
        }
    }

    /// A type may read as optional what it writes as plain.
    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.skip(NONE) || self.skip(UNIT) {
            return visitor.visit_none();
        }
        self.skip(SOME);
        self.nested(|reader| visitor.visit_some(reader))
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    #[inline]
    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        let has_value = self.skip(VARIANT);
        self.nested(|reader| {
            visitor.visit_enum(Variant {
                reader,
                is_unread: has_value,
            })
        })
    }

    fn is_human_readable(&self) -> bool {
        false
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit unit_struct seq tuple
        tuple_struct map struct ignored_any
    }
}

impl<'de> de::SeqAccess<'de> for Reader<'de> {
    type Error = CodecError;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.item(seed)
    }
}

impl<'de> de::MapAccess<'de> for Reader<'de> {
    type Error = CodecError;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.item(seed)
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        seed.deserialize(self)
    }
}

/// To a visitor that expects no enum, it is a map of one entry.
struct Variant<'a, 'de> {
    reader: &'a mut Reader<'de>,
    /// Whether it has a value that is still to come.
    is_unread: bool,
}

impl<'de> de::MapAccess<'de> for Variant<'_, 'de> {
    type Error = CodecError;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.is_unread
            .then(|| seed.deserialize(&mut *self.reader))
            .transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        self.is_unread = false;
        seed.deserialize(&mut *self.reader)
    }
}

impl<'de> de::EnumAccess<'de> for Variant<'_, 'de> {
    type Error = CodecError;
    type Variant = Self;

    #[inline]
    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self)> {
        Ok((seed.deserialize(&mut *self.reader)?, self))
    }
}

impl<'de> de::VariantAccess<'de> for Variant<'_, 'de> {
    type Error = CodecError;

    #[inline]
    fn unit_variant(self) -> Result<()> {
        if self.is_unread {
            <()>::deserialize(self.reader)
        } else {
            Ok(())
        }
    }

    #[inline]
    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value> {
        seed.deserialize(self.reader)
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value> {
        self.reader.deserialize_any(visitor)
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        self.reader.deserialize_any(visitor)
    }
}
