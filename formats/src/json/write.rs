//! Writes compact JSON. Unlike `serde_json` it escapes a field's name when it is compiled, and can
//! take text as it is.

use serde::{
    Serialize, Serializer,
    ser::{self, Error as _},
};
use serde_json::{Error, Result};

use super::{ONES, is_special, plain_length};

/// What bytes are that go into the output as they are.
#[derive(Clone, Copy)]
pub enum Verbatim {
    Json,
    /// The contents of a string.
    Text,
}

/// The names of the wrappers that say so.
const VERBATIM: [&str; 2] = ["$tejo::Json", "$tejo::Text"];

struct Writer<'a> {
    out: &'a mut Vec<u8>,
    is_verbatim: bool,
}

/// Appends a value.
#[inline]
pub fn write_json(out: &mut Vec<u8>, value: &(impl Serialize + ?Sized)) -> Result<()> {
    value.serialize(Writer {
        out,
        is_verbatim: false,
    })
}

/// Whether `S` is the serializer of [`write_json`] itself, and not another or an adapter such as
/// `flatten`'s.
#[inline]
pub fn takes_verbatim<S: Serializer>() -> bool {
    typeid::of::<S>() == typeid::of::<Writer<'_>>()
}

/// Copies `bytes` into the output of a serializer that [takes them](takes_verbatim).
#[inline]
pub fn write_verbatim<S: Serializer>(
    serializer: S,
    kind: Verbatim,
    bytes: &[u8],
) -> std::result::Result<S::Ok, S::Error> {
    struct Bytes<'a>(&'a [u8]);
    impl Serialize for Bytes<'_> {
        #[inline]
        fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
            serializer.serialize_bytes(self.0)
        }
    }
    serializer.serialize_newtype_struct(VERBATIM[kind as usize], &Bytes(bytes))
}

#[inline(always)]
fn quoted(out: &mut Vec<u8>, text: &str, is_plain: bool) -> Result<()> {
    if !is_plain {
        return escaped(out, text);
    }
    out.reserve(text.len() + 2);
    out.push(b'"');
    out.extend_from_slice(text.as_bytes());
    out.push(b'"');
    Ok(())
}

#[inline(never)]
fn escaped(out: &mut Vec<u8>, text: &str) -> Result<()> {
    serde_json::to_writer(out, text)
}

#[inline(always)]
fn name(out: &mut Vec<u8>, name: &'static str) -> Result<()> {
    quoted(
        out,
        name,
        !name
            .bytes()
            .fold(false, |found, byte| found | is_special(byte)),
    )
    .map(|()| out.push(b':'))
}

/// The eight digits of a number below 10⁸, one in each byte and the first in the lowest. It is
/// halved three times, all parts at once.
#[inline(always)]
fn digits(number: u64) -> u64 {
    let fours = (number / 10_000) | (number % 10_000) << 32;
    let high = (fours * 10_486) >> 20 & 0x7f_0000_007f;
    let pairs = high | (fours - high * 100) << 16;
    let high = (pairs * 103) >> 10 & 0x000f_000f_000f_000f;
    high | (pairs - high * 10) << 8
}

/// A list or an object that is being written.
struct Parts<'a> {
    out: &'a mut Vec<u8>,
    is_first: bool,
    end: &'static [u8],
}

impl<'a> Writer<'a> {
    #[inline(always)]
    fn put(self, bytes: &[u8]) -> Result<()> {
        self.out.extend_from_slice(bytes);
        Ok(())
    }

    #[inline]
    fn whole(self, is_negative: bool, size: impl Into<u64>) -> Result<()> {
        const EIGHT: u64 = 100_000_000;
        let size = size.into();
        self.out.extend(is_negative.then_some(b'-'));
        let (first, further) = match size {
            ..EIGHT => (size, 0),
            _ if size < EIGHT * EIGHT => (size / EIGHT, 1),
            _ => (size / EIGHT / EIGHT, 2),
        };
        // A copy of a fixed length needs no call.
        let first = digits(first);
        let mut put = |digits: u64, unused: usize| {
            self.out
                .extend_from_slice(&(digits | (ONES * 0x30)).to_le_bytes());
            self.out.truncate(self.out.len() - unused);
        };
        let zeros = (first | 1 << 56).trailing_zeros() as usize / 8;
        put(first >> (8 * zeros), zeros);
        if further > 1 {
            put(digits(size / EIGHT % EIGHT), 0);
        }
        if further > 0 {
            put(digits(size % EIGHT), 0);
        }
        Ok(())
    }

    #[inline(always)]
    fn open(
        self,
        variant: Option<&'static str>,
        start: u8,
        end: &'static [u8],
    ) -> Result<Parts<'a>> {
        if let Some(variant) = variant {
            self.out.push(b'{');
            name(self.out, variant)?;
        }
        self.out.push(start);
        Ok(Parts {
            out: self.out,
            is_first: true,
            end,
        })
    }
}

macro_rules! numbers {
    (|$this:ident, $number:ident| $body:expr; $($method:ident $kind:ty),*) => {$(
        #[inline]
        fn $method($this, $number: $kind) -> Result<()> {
            $body
        }
    )*};
}

impl<'a> Serializer for Writer<'a> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Parts<'a>;
    type SerializeTuple = Parts<'a>;
    type SerializeTupleStruct = Parts<'a>;
    type SerializeTupleVariant = Parts<'a>;
    type SerializeMap = Parts<'a>;
    type SerializeStruct = Parts<'a>;
    type SerializeStructVariant = Parts<'a>;

    numbers!(|self, number| self.whole(false, number); serialize_u8 u8, serialize_u16 u16, serialize_u32 u32, serialize_u64 u64);
    numbers!(|self, number| self.whole(number < 0, number.unsigned_abs());
        serialize_i8 i8, serialize_i16 i16, serialize_i32 i32, serialize_i64 i64);
    numbers!(|self, number| serde_json::to_writer(self.out, &number);
        serialize_i128 i128, serialize_u128 u128, serialize_f32 f32, serialize_f64 f64, serialize_char char);

    #[inline]
    fn serialize_bool(self, value: bool) -> Result<()> {
        if value {
            self.put(b"true")
        } else {
            self.put(b"false")
        }
    }

    #[inline]
    fn serialize_str(self, text: &str) -> Result<()> {
        quoted(self.out, text, plain_length(text.as_bytes()) == text.len())
    }

    #[inline]
    fn serialize_bytes(self, bytes: &[u8]) -> Result<()> {
        if self.is_verbatim {
            self.put(bytes)
        } else {
            self.collect_seq(bytes)
        }
    }

    #[inline]
    fn serialize_none(self) -> Result<()> {
        self.serialize_unit()
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<()> {
        value.serialize(self)
    }

    #[inline]
    fn serialize_unit(self) -> Result<()> {
        self.put(b"null")
    }

    fn serialize_unit_struct(self, _: &'static str) -> Result<()> {
        self.serialize_unit()
    }

    #[inline]
    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Result<()> {
        self.serialize_str(variant)
    }

    #[inline(always)]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        name: &'static str,
        value: &T,
    ) -> Result<()> {
        let quote = (name == VERBATIM[Verbatim::Text as usize]).then_some(b'"');
        self.out.extend(quote);
        value
            .serialize(Writer {
                out: self.out,
                is_verbatim: VERBATIM.contains(&name),
            })
            .map(|()| self.out.extend(quote))
    }

    #[inline]
    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> Result<()> {
        let mut object = self.open(None, b'{', b"}")?;
        object.field(variant, value).and_then(|()| object.close())
    }

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Result<Parts<'a>> {
        self.open(None, b'[', b"]")
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Result<Parts<'a>> {
        self.serialize_seq(None)
    }

    #[inline]
    fn serialize_tuple_struct(self, _: &'static str, _: usize) -> Result<Parts<'a>> {
        self.serialize_seq(None)
    }

    #[inline]
    fn serialize_tuple_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Parts<'a>> {
        self.open(Some(variant), b'[', b"]}")
    }

    #[inline]
    fn serialize_map(self, _: Option<usize>) -> Result<Parts<'a>> {
        self.open(None, b'{', b"}")
    }

    /// serde_json's raw values, and its numbers of any precision, are structs whose one field has
    /// their text.
    #[inline(always)]
    fn serialize_struct(self, name: &'static str, _: usize) -> Result<Parts<'a>> {
        if name.starts_with("$serde_json") {
            Ok(Parts {
                out: self.out,
                is_first: true,
                end: b"",
            })
        } else {
            self.serialize_map(None)
        }
    }

    #[inline]
    fn serialize_struct_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Parts<'a>> {
        self.open(Some(variant), b'{', b"}}")
    }
}

impl Parts<'_> {
    #[inline(always)]
    fn next(&mut self) -> &mut Vec<u8> {
        if !std::mem::take(&mut self.is_first) {
            self.out.push(b',');
        }
        self.out
    }

    #[inline(always)]
    fn field(&mut self, field: &'static str, value: &(impl Serialize + ?Sized)) -> Result<()> {
        if field.starts_with("$serde_json") && self.end.is_empty() {
            return serde_json::to_value(value)
                .map(|text| self.out.extend(text.as_str().unwrap_or_default().bytes()));
        }
        name(self.next(), field)?;
        write_json(self.out, value)
    }

    #[inline(always)]
    fn close(self) -> Result<()> {
        self.out.extend_from_slice(self.end);
        Ok(())
    }
}

macro_rules! parts {
    ($($kind:ident $method:ident),*; $($named:ident),*) => {
        $(impl ser::$kind for Parts<'_> {
            type Ok = ();
            type Error = Error;

            #[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
                write_json(self.next(), value)
            }

            #[inline]
            fn end(self) -> Result<()> {
                self.close()
            }
        })*
        $(impl ser::$named for Parts<'_> {
            type Ok = ();
            type Error = Error;

            #[inline(always)]
            fn serialize_field<T: Serialize + ?Sized>(&mut self, field: &'static str, value: &T) -> Result<()> {
                self.field(field, value)
            }

            #[inline(always)]
            fn end(self) -> Result<()> {
                self.close()
            }
        })*
    };
}

parts!(
    SerializeSeq serialize_element, SerializeTuple serialize_element, SerializeTupleStruct serialize_field,
    SerializeTupleVariant serialize_field; SerializeStruct, SerializeStructVariant
);

impl ser::SerializeMap for Parts<'_> {
    type Ok = ();
    type Error = Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<()> {
        let start = self.next().len();
        write_json(self.out, key)?;
        match self.out.get(start) {
            Some(b'"') => {}
            Some(b'-' | b'0'..=b'9' | b't' | b'f') => {
                self.out.insert(start, b'"');
                self.out.push(b'"');
            }
            _ => return Err(Error::custom("key must be a string")),
        }
        self.out.push(b':');
        Ok(())
    }

    #[inline]
    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        write_json(self.out, value)
    }

    #[inline]
    fn end(self) -> Result<()> {
        self.close()
    }
}
