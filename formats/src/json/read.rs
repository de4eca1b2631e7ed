//! Reads a line of ordinary JSON. At anything else, right or wrong, it gives up with no reason, and
//! `serde_json` is asked.
//!
//! Having no error to build, no line to find first and no position to keep is what makes it twice
//! as fast.

use std::{fmt, marker::PhantomData};

use serde::de::{
    self, DeserializeOwned, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor,
    value::BorrowedStrDeserializer,
};

use super::{ONES, plain_length};

const DEEPEST: u8 = 32;

#[derive(Debug)]
pub(crate) struct GaveUp;

type Result<T> = std::result::Result<T, GaveUp>;

impl fmt::Display for GaveUp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("it is not ordinary JSON of this type")
    }
}

impl std::error::Error for GaveUp {}

impl de::Error for GaveUp {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self
    }
}

/// The value on the line that begins at `start`, and where the next line begins.
#[inline(always)]
pub(crate) fn line<T: DeserializeOwned>(text: &str, start: usize) -> Option<(T, usize)> {
    line_with(PhantomData, text, start)
}

#[inline(always)]
pub(crate) fn line_with<'de, S: DeserializeSeed<'de>>(
    seed: S,
    text: &'de str,
    start: usize,
) -> Option<(S::Value, usize)> {
    let mut reader = Reader {
        text,
        at: start,
        depth: 0,
    };
    let value = seed.deserialize(&mut reader).ok()?;
    match reader.peek() {
        b'\n' => Some((value, reader.at + 1)),
        _ => (reader.at == text.len()).then_some((value, reader.at)),
    }
}

struct Reader<'de> {
    text: &'de str,
    at: usize,
    depth: u8,
}

enum Number {
    Unsigned(u64),
    Signed(i64),
    Float(f64),
}

impl<'de> Reader<'de> {
    /// Zero at the end.
    #[inline(always)]
    fn byte(&self) -> u8 {
        self.text.as_bytes().get(self.at).copied().unwrap_or(0)
    }

    #[inline(always)]
    fn rest(&self) -> &'de [u8] {
        self.text.as_bytes().get(self.at..).unwrap_or_default()
    }

    /// The next byte after any spaces.
    #[inline(always)]
    fn peek(&mut self) -> u8 {
        loop {
            match self.byte() {
                byte @ 0x21.. => return byte,
                b' ' | b'\t' | b'\r' => self.at += 1,
                byte => return byte,
            }
        }
    }

    #[inline(always)]
    fn take(&mut self, wanted: u8) -> Result<()> {
        if self.byte() != wanted && self.peek() != wanted {
            return Err(GaveUp);
        }
        self.at += 1;
        Ok(())
    }

    #[inline(always)]
    fn word(&mut self, word: &[u8]) -> Result<()> {
        self.rest()
            .starts_with(word)
            .then(|| self.at += word.len())
            .ok_or(GaveUp)
    }

    #[inline(always)]
    fn string<V: Visitor<'de>>(&mut self, visitor: V) -> Result<V::Value> {
        self.take(b'"')?;
        let start = self.at;
        self.at += plain_length(self.rest());
        if self.byte() != b'"' {
            return visitor.visit_string(self.escaped(start)?);
        }
        self.at += 1;
        visitor.visit_borrowed_str(self.text.get(start..self.at - 1).ok_or(GaveUp)?)
    }

    #[inline(never)]
    fn escaped(&mut self, start: usize) -> Result<String> {
        while self.byte() == b'\\' {
            self.at += 2;
            self.at += plain_length(self.rest());
        }
        self.at += 1;
        serde_json::from_str(self.text.get(start - 1..self.at).ok_or(GaveUp)?).map_err(|_| GaveUp)
    }

    /// Appends the digits that follow to `value`, which may wrap, and says how many they were.
    #[inline(always)]
    fn digits(&mut self, value: &mut u64) -> usize {
        const POWERS: [u64; 9] = [
            1,
            10,
            100,
            1000,
            10_000,
            100_000,
            1_000_000,
            10_000_000,
            100_000_000,
        ];
        let start = self.at;
        while let Some(word) = self.rest().first_chunk() {
            let word = u64::from_le_bytes(*word) ^ (ONES * 0x30);
            let count =
                ((word.wrapping_add(ONES * 0x76) | word) & (ONES << 7)).trailing_zeros() / 8;
            // The digits go to the top, and are added up in pairs, fours and eights.
            let word = word.checked_shl(64 - 8 * count).unwrap_or(0);
            let word = (word.wrapping_mul(10) + (word >> 8)) & 0x00ff_00ff_00ff_00ff;
            let word = (word.wrapping_mul(100) + (word >> 16)) & 0x0000_ffff_0000_ffff;
            let word = (word.wrapping_mul(10_000) + (word >> 32)) & 0xffff_ffff;
            *value = value
                .wrapping_mul(POWERS[count as usize])
                .wrapping_add(word);
            self.at += count as usize;
            if count < 8 {
                return self.at - start;
            }
        }
        while let digit @ b'0'..=b'9' = self.byte() {
            *value = value.wrapping_mul(10).wrapping_add(u64::from(digit - b'0'));
            self.at += 1;
        }
        self.at - start
    }

    #[inline(always)]
    fn number(&mut self) -> Result<Number> {
        const TENS: [f64; 16] = [
            1.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
        ];
        let is_negative = self.peek() == b'-';
        let start = self.at;
        let mut value = 0;
        self.at += usize::from(is_negative);
        let first = self.byte();
        let whole = self.digits(&mut value);
        if whole == 0 || (first == b'0' && whole > 1) {
            return Err(GaveUp);
        }
        let mut decimals = 0;
        if self.byte() == b'.' {
            self.at += 1;
            decimals = Some(self.digits(&mut value))
                .filter(|count| *count > 0)
                .ok_or(GaveUp)?;
        }
        match decimals {
            _ if self.byte() | 0x20 == b'e' => self.long(start, true),
            0 if whole < 19 && !is_negative => Ok(Number::Unsigned(value)),
            0 if whole < 19 && value > 0 => Ok(Number::Signed(-(value as i64))),
            // Both are exact, so their quotient is rounded correctly.
            1.. if whole + decimals < 16 => {
                let size = value as i64 as f64 / TENS[decimals];
                Ok(Number::Float(if is_negative { -size } else { size }))
            }
            _ => self.long(start, decimals > 0),
        }
    }

    #[inline(never)]
    fn long(&mut self, start: usize, is_float: bool) -> Result<Number> {
        if self.byte() | 0x20 == b'e' {
            self.at += 1;
            self.at += usize::from(matches!(self.byte(), b'+' | b'-'));
            self.digits(&mut 0);
        }
        let text = self.text.get(start..self.at).ok_or(GaveUp)?;
        let whole = || {
            text.parse()
                .map(Number::Unsigned)
                .or_else(|_| text.parse().map(Number::Signed))
                .ok()
        };
        let float = || {
            text.parse()
                .ok()
                .filter(|number: &f64| number.is_finite())
                .map(Number::Float)
        };
        (!is_float && text != "-0")
            .then(whole)
            .flatten()
            .or_else(float)
            .ok_or(GaveUp)
    }

    #[inline(always)]
    fn inside<T>(
        &mut self,
        [open, close]: [u8; 2],
        read: impl FnOnce(Parts<'_, 'de>) -> Result<T>,
    ) -> Result<T> {
        self.take(open)?;
        self.depth = Some(self.depth + 1)
            .filter(|depth| *depth < DEEPEST)
            .ok_or(GaveUp)?;
        let value = read(Parts {
            reader: self,
            is_first: true,
        })?;
        self.depth -= 1;
        self.take(close).map(|()| value)
    }
}

struct Parts<'a, 'de> {
    reader: &'a mut Reader<'de>,
    is_first: bool,
}

impl Parts<'_, '_> {
    #[inline(always)]
    fn has_next(&mut self, close: u8) -> Result<bool> {
        match (self.reader.peek(), std::mem::take(&mut self.is_first)) {
            (b',', false) => self.reader.at += 1,
            (byte, _) if byte == close => return Ok(false),
            (_, is_first) if !is_first => return Err(GaveUp),
            _ => {}
        }
        Ok(true)
    }
}

impl<'de> SeqAccess<'de> for Parts<'_, 'de> {
    type Error = GaveUp;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.has_next(b']')?
            .then(|| seed.deserialize(&mut *self.reader))
            .transpose()
    }
}

impl<'de> MapAccess<'de> for Parts<'_, 'de> {
    type Error = GaveUp;

    #[inline(always)]
    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        if self.has_next(b'}')? {
            seed.deserialize(Name(self.reader)).map(Some)
        } else {
            Ok(None)
        }
    }

    #[inline(always)]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        self.reader.take(b':')?;
        seed.deserialize(&mut *self.reader)
    }
}

/// Methods of a deserializer that all do the same.
macro_rules! all {
    (|$this:ident, $visitor:ident| $body:expr; $($method:ident $(($($extra:ty),*))?)*) => {$(
        #[inline(always)]
        fn $method<V: Visitor<'de>>($this, $($(_: $extra,)*)? $visitor: V) -> Result<V::Value> {
            $body
        }
    )*};
}

struct Name<'a, 'de>(&'a mut Reader<'de>);

impl<'de> Deserializer<'de> for Name<'_, 'de> {
    type Error = GaveUp;

    all!(|self, visitor| self.0.string(visitor); deserialize_any deserialize_str deserialize_string deserialize_identifier deserialize_ignored_any);
    all!(|self, visitor| visitor.visit_newtype_struct(self); deserialize_newtype_struct(&'static str));
    all!(|self, _visitor| Err(GaveUp);
        deserialize_bool deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128 deserialize_u8
        deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128 deserialize_f32 deserialize_f64 deserialize_char
        deserialize_bytes deserialize_byte_buf deserialize_option deserialize_unit deserialize_seq deserialize_map
        deserialize_unit_struct(&'static str) deserialize_tuple(usize) deserialize_tuple_struct(&'static str, usize)
        deserialize_struct(&'static str, &'static [&'static str]) deserialize_enum(&'static str, &'static [&'static str]));
}

impl<'de> Deserializer<'de> for &mut Reader<'de> {
    type Error = GaveUp;

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.peek() {
            b'"' => self.string(visitor),
            b'{' => self.deserialize_map(visitor),
            b'[' => self.deserialize_seq(visitor),
            b'n' => self.deserialize_unit(visitor),
            b't' | b'f' => self.deserialize_bool(visitor),
            _ => self.deserialize_f64(visitor),
        }
    }

    all!(|self, visitor| match self.number()? {
        Number::Unsigned(number) => visitor.visit_u64(number),
        Number::Signed(number) => visitor.visit_i64(number),
        Number::Float(number) => visitor.visit_f64(number),
    }; deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_f64);
    all!(|self, visitor| self.string(visitor); deserialize_str deserialize_string deserialize_char deserialize_identifier);
    all!(|self, visitor| self.inside(*b"{}", |fields| visitor.visit_map(fields)); deserialize_map deserialize_struct(&'static str, &'static [&'static str]));
    all!(|self, visitor| self.inside(*b"[]", |items| visitor.visit_seq(items)); deserialize_seq deserialize_tuple(usize) deserialize_tuple_struct(&'static str, usize));
    all!(|self, visitor| if self.peek() == b'n' { self.word(b"null").and_then(|()| visitor.visit_unit()) } else { Err(GaveUp) }; deserialize_unit deserialize_unit_struct(&'static str));
    all!(|self, _visitor| Err(GaveUp); deserialize_i128 deserialize_u128 deserialize_bytes deserialize_byte_buf);

    /// Going by way of a double could round twice.
    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.peek();
        let start = self.at;
        match self.number()? {
            Number::Unsigned(number) => visitor.visit_u64(number),
            Number::Signed(number) => visitor.visit_i64(number),
            Number::Float(_) => visitor.visit_f32(
                self.text[start..self.at]
                    .parse()
                    .ok()
                    .filter(|number: &f32| number.is_finite())
                    .ok_or(GaveUp)?,
            ),
        }
    }

    #[inline]
    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let value = self.peek() == b't';
        self.word(if value { b"true" } else { b"false" })
            .and_then(|()| visitor.visit_bool(value))
    }

    #[inline(always)]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.peek() == b'n' {
            self.word(b"null").and_then(|()| visitor.visit_none())
        } else {
            visitor.visit_some(self)
        }
    }

    /// serde_json's own types have names that begin with `$`.
    #[inline(always)]
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value> {
        if name.starts_with('$') {
            Err(GaveUp)
        } else {
            visitor.visit_newtype_struct(self)
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        match self.peek() {
            b'{' => self.inside(*b"{}", |parts| {
                visitor.visit_enum(de::value::MapAccessDeserializer::new(parts))
            }),
            _ => visitor.visit_enum(BorrowedStrDeserializer::new(de::Deserialize::deserialize(
                self,
            )?)),
        }
    }

    #[inline]
    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.peek() == b'"' {
            let length = plain_length(&self.rest()[1..]);
            if self.rest().get(length + 1) == Some(&b'"') {
                self.at += length + 2;
                return visitor.visit_unit();
            }
        }
        self.deserialize_any(de::IgnoredAny)
            .and_then(|_| visitor.visit_unit())
    }
}
