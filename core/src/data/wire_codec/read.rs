//! Reads the wire format. Damaged input gives an error or a wrong value, and never a panic.

use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeSeed, Error as _, Visitor},
    forward_to_deserialize_any,
};

use super::*;

type Result<T> = std::result::Result<T, CodecError>;

/// Deeper nesting could overflow an actor's stack.
const MAX_DEPTH: u16 = 500;

/// Reads a sequence that takes up all of `bytes`, and must have `count` items.
pub(crate) fn read<'de, T: Deserialize<'de>>(bytes: &'de [u8], count: usize) -> Result<Vec<T>> {
    let mut reader = WireReader {
        rest: bytes,
        names: Vec::new(),
        depth_left: MAX_DEPTH,
    };
    let mut items = Vec::with_capacity(count);
    reader.skip(SEQUENCE);
    for _ in 0..count {
        items.push(T::deserialize(&mut reader)?);
    }
    if reader.rest == [END] {
        Ok(items)
    } else {
        Err(CodecError::custom(
            "the encoded batch does not end after its last record",
        ))
    }
}

struct WireReader<'de> {
    /// The bytes that are not read yet.
    rest: &'de [u8],
    /// The names that the batch has spelt so far, indexed by number.
    names: Vec<&'de str>,
    /// How much deeper values may be nested.
    depth_left: u16,
}

#[cold]
fn truncated() -> CodecError {
    CodecError::custom("the encoded batch is cut short")
}

impl<'de> WireReader<'de> {
    #[inline]
    fn take<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (first, rest) = self.rest.split_first_chunk().ok_or_else(truncated)?;
        self.rest = rest;
        Ok(*first)
    }

    /// Takes the next tag if it is this one. Returns whether it was.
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
        self.rest.split_off(..length).ok_or_else(truncated)
    }

    #[inline]
    fn utf8(&mut self, length: usize) -> Result<&'de str> {
        str::from_utf8(self.bytes(length)?).map_err(CodecError::custom)
    }

    /// A length or a name's number, in four bytes.
    fn length(&mut self) -> Result<usize> {
        self.take().map(|bytes| u32::from_le_bytes(bytes) as usize)
    }

    #[inline]
    fn name(&self, number: usize) -> Result<&'de str> {
        self.names
            .get(number)
            .copied()
            .ok_or_else(|| CodecError::custom("the encoded batch uses a name before spelling it"))
    }

    /// The text or the name that begins with this tag.
    #[inline]
    fn text(&mut self, tag: u8) -> Result<&'de str> {
        match tag {
            SHORT_TEXT..EARLY_NAME => self.utf8(usize::from(tag - SHORT_TEXT)),
            EARLY_NAME..UNIT => self.name(usize::from(tag - EARLY_NAME)),
            _ => self.rare_text(tag),
        }
    }

    #[inline(never)]
    fn rare_text(&mut self, tag: u8) -> Result<&'de str> {
        match tag {
            TEXT => {
                let length = self.length()?;
                self.utf8(length)
            }
            LATE_NAME => {
                let number = self.length()?;
                self.name(number)
            }
            NEW_NAME => match self.take()? {
                [tag @ (SHORT_TEXT..EARLY_NAME | TEXT)] => {
                    let name = self.text(tag)?;
                    self.names.push(name);
                    Ok(name)
                }
                _ => Err(CodecError::custom(
                    "a name in the encoded batch is not text",
                )),
            },
            _ => Err(CodecError::custom(format_args!(
                "the encoded batch has the unexpected tag {tag}"
            ))),
        }
    }

    /// Runs `read` one level deeper, unless that is too deep.
    #[inline]
    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.depth_left = self.depth_left.checked_sub(1).ok_or_else(|| {
            CodecError::custom(format_args!("a record is nested over {MAX_DEPTH} deep"))
        })?;
        let value = read(self);
        self.depth_left += 1;
        value
    }

    /// Reads the items of a sequence or a map, and then its end. A visitor that knows how many
    /// items it wants does not ask for the end itself.
    #[inline]
    fn items<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let value = self.nested(read)?;
        if self.skip(END) {
            Ok(value)
        } else {
            Err(CodecError::custom(
                "an encoded value has more items than its type",
            ))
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

impl<'de> Deserializer<'de> for &mut WireReader<'de> {
    type Error = CodecError;

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let [tag] = self.take()?;
        match tag {
            SMALL..SHORT_TEXT => visitor.visit_u64(tag.into()),
            UNIT => visitor.visit_unit(),
            NONE => visitor.visit_none(),
            SOME => self.nested(|reader| visitor.visit_some(reader)),
            FALSE | TRUE => visitor.visit_bool(tag == TRUE),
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
                let length = self.length()?;
                visitor.visit_borrowed_bytes(self.bytes(length)?)
            }
            SEQUENCE => self.items(|reader| visitor.visit_seq(reader)),
            MAP => self.items(|reader| visitor.visit_map(reader)),
            VARIANT => self.nested(|reader| {
                visitor.visit_map(VariantReader {
                    reader,
                    has_unread_value: true,
                })
            }),
            _ => visitor.visit_borrowed_str(self.text(tag)?),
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
            visitor.visit_enum(VariantReader {
                reader,
                has_unread_value: has_value,
            })
        })
    }

    fn is_human_readable(&self) -> bool {
        false
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf
        unit unit_struct seq tuple tuple_struct map struct ignored_any
    }
}

impl<'de> de::SeqAccess<'de> for WireReader<'de> {
    type Error = CodecError;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.item(seed)
    }
}

impl<'de> de::MapAccess<'de> for WireReader<'de> {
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

/// Reads an enum's variant. To a visitor that expects no enum, a variant is a map of one entry.
struct VariantReader<'a, 'de> {
    reader: &'a mut WireReader<'de>,
    /// Whether the variant has a value that is still to come.
    has_unread_value: bool,
}

impl<'de> de::MapAccess<'de> for VariantReader<'_, 'de> {
    type Error = CodecError;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        if !self.has_unread_value {
            return Ok(None);
        }
        seed.deserialize(&mut *self.reader).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        self.has_unread_value = false;
        seed.deserialize(&mut *self.reader)
    }
}

impl<'de> de::EnumAccess<'de> for VariantReader<'_, 'de> {
    type Error = CodecError;
    type Variant = Self;

    #[inline]
    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self)> {
        Ok((seed.deserialize(&mut *self.reader)?, self))
    }
}

impl<'de> de::VariantAccess<'de> for VariantReader<'_, 'de> {
    type Error = CodecError;

    #[inline]
    fn unit_variant(self) -> Result<()> {
        if self.has_unread_value {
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
