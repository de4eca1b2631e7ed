//! Writes compact JSON. Unlike `serde_json` it escapes a field's name when it is compiled, and can
//! take text as it is.

use serde::{
    Serialize, Serializer,
    ser::{self, Error as _},
};
use serde_json::{Error, Result};

use super::{ONES, is_special, plain_length};

/// The kind of bytes that go into the output as they are.
#[derive(Clone, Copy)]
pub enum Verbatim {
    /// A whole JSON value.
    Json,
    /// The contents of a string, which need no escaping.
    Text,
}

/// The names of the newtypes that mark each kind of [`Verbatim`] bytes, in the same order.
const VERBATIM_MARKERS: [&str; 2] = ["$tejo::Json", "$tejo::Text"];

struct JsonWriter<'a> {
    out: &'a mut Vec<u8>,
    /// Whether the value is inside a newtype that marks it as verbatim.
    is_verbatim: bool,
}

/// Appends a value as compact JSON.
#[inline]
pub fn write_json(out: &mut Vec<u8>, value: &(impl Serialize + ?Sized)) -> Result<()> {
    value.serialize(JsonWriter {
        out,
        is_verbatim: false,
    })
}

/// Whether `S` is the serializer of [`write_json`] itself, and not another or an adapter such as
/// `flatten`'s.
#[inline]
pub fn takes_verbatim<S: Serializer>() -> bool {
    typeid::of::<S>() == typeid::of::<JsonWriter<'_>>()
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
    serializer.serialize_newtype_struct(VERBATIM_MARKERS[kind as usize], &Bytes(bytes))
}

/// `is_plain` says that the text needs no escaping.
#[inline(always)]
fn write_string(out: &mut Vec<u8>, text: &str, is_plain: bool) -> Result<()> {
    if !is_plain {
        return write_escaped(out, text);
    }
    out.reserve(text.len() + 2);
    out.push(b'"');
    out.extend_from_slice(text.as_bytes());
    out.push(b'"');
    Ok(())
}

#[inline(never)]
fn write_escaped(out: &mut Vec<u8>, text: &str) -> Result<()> {
    serde_json::to_writer(out, text)
}

/// Writes the name of a field and its colon. The check has no early exit, so that the compiler can
/// work it out for a constant name.
#[inline(always)]
fn write_key(out: &mut Vec<u8>, name: &'static str) -> Result<()> {
    let has_special = name
        .bytes()
        .fold(false, |found, byte| found | is_special(byte));
    write_string(out, name, !has_special)?;
    out.push(b':');
    Ok(())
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
struct ElementWriter<'a> {
    out: &'a mut Vec<u8>,
    is_first: bool,
    /// The brackets that close it. It is empty for one of serde_json's raw values.
    end: &'static [u8],
}

impl<'a> JsonWriter<'a> {
    #[inline(always)]
    fn put(self, bytes: &[u8]) -> Result<()> {
        self.out.extend_from_slice(bytes);
        Ok(())
    }

    #[inline]
    fn integer(self, is_negative: bool, magnitude: impl Into<u64>) -> Result<()> {
        // The number is written in groups of eight digits.
        const GROUP: u64 = 100_000_000;
        let magnitude = magnitude.into();
        if is_negative {
            self.out.push(b'-');
        }
        let (first_group, further_groups) = match magnitude {
            ..GROUP => (magnitude, 0),
            _ if magnitude < GROUP * GROUP => (magnitude / GROUP, 1),
            _ => (magnitude / GROUP / GROUP, 2),
        };

        // All eight bytes are copied and then cut back, since a copy of a fixed length needs no
        // call.
        let mut put = |digits: u64, unused: usize| {
            let ascii = digits | (ONES * 0x30);
            self.out.extend_from_slice(&ascii.to_le_bytes());
            self.out.truncate(self.out.len() - unused);
        };
        let first_digits = digits(first_group);
        // The extra bit keeps the last digit, even if it is a zero.
        let leading_zeros = (first_digits | 1 << 56).trailing_zeros() as usize / 8;
        put(first_digits >> (8 * leading_zeros), leading_zeros);
        if further_groups > 1 {
            put(digits(magnitude / GROUP % GROUP), 0);
        }
        if further_groups > 0 {
            put(digits(magnitude % GROUP), 0);
        }
        Ok(())
    }

    /// Opens a list or an object. That of an enum's variant goes inside an object with its name.
    #[inline(always)]
    fn open(
        self,
        variant: Option<&'static str>,
        start: u8,
        end: &'static [u8],
    ) -> Result<ElementWriter<'a>> {
        if let Some(variant) = variant {
            self.out.push(b'{');
            write_key(self.out, variant)?;
        }
        self.out.push(start);
        Ok(ElementWriter {
            out: self.out,
            is_first: true,
            end,
        })
    }
}

/// Defines methods of a serializer that all have the same body.
macro_rules! numbers {
    (|$this:ident, $number:ident| $body:expr; $($method:ident $kind:ty),*) => {$(
        #[inline]
        fn $method($this, $number: $kind) -> Result<()> {
            $body
        }
    )*};
}

impl<'a> Serializer for JsonWriter<'a> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = ElementWriter<'a>;
    type SerializeTuple = ElementWriter<'a>;
    type SerializeTupleStruct = ElementWriter<'a>;
    type SerializeTupleVariant = ElementWriter<'a>;
    type SerializeMap = ElementWriter<'a>;
    type SerializeStruct = ElementWriter<'a>;
    type SerializeStructVariant = ElementWriter<'a>;

    numbers!(|self, number| self.integer(false, number);
        serialize_u8 u8, serialize_u16 u16, serialize_u32 u32, serialize_u64 u64);

    numbers!(|self, number| self.integer(number < 0, number.unsigned_abs());
        serialize_i8 i8, serialize_i16 i16, serialize_i32 i32, serialize_i64 i64);

    numbers!(|self, number| serde_json::to_writer(self.out, &number);
        serialize_i128 i128, serialize_u128 u128, serialize_f32 f32, serialize_f64 f64,
        serialize_char char);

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
        write_string(self.out, text, plain_length(text.as_bytes()) == text.len())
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
        let needs_quotes = name == VERBATIM_MARKERS[Verbatim::Text as usize];
        if needs_quotes {
            self.out.push(b'"');
        }
        value.serialize(JsonWriter {
            out: self.out,
            is_verbatim: VERBATIM_MARKERS.contains(&name),
        })?;
        if needs_quotes {
            self.out.push(b'"');
        }
        Ok(())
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
        object.field(variant, value)?;
        object.close()
    }

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Result<ElementWriter<'a>> {
        self.open(None, b'[', b"]")
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Result<ElementWriter<'a>> {
        self.serialize_seq(None)
    }

    #[inline]
    fn serialize_tuple_struct(self, _: &'static str, _: usize) -> Result<ElementWriter<'a>> {
        self.serialize_seq(None)
    }

    #[inline]
    fn serialize_tuple_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<ElementWriter<'a>> {
        self.open(Some(variant), b'[', b"]}")
    }

    #[inline]
    fn serialize_map(self, _: Option<usize>) -> Result<ElementWriter<'a>> {
        self.open(None, b'{', b"}")
    }

    /// serde_json's raw values, and its numbers of any precision, are structs whose one field has
    /// their text.
    #[inline(always)]
    fn serialize_struct(self, name: &'static str, _: usize) -> Result<ElementWriter<'a>> {
        if name.starts_with("$serde_json") {
            Ok(ElementWriter {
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
    ) -> Result<ElementWriter<'a>> {
        self.open(Some(variant), b'{', b"}}")
    }
}

impl ElementWriter<'_> {
    /// Writes the comma before an element, if it needs one, and gives the output.
    #[inline(always)]
    fn begin_element(&mut self) -> &mut Vec<u8> {
        if !std::mem::take(&mut self.is_first) {
            self.out.push(b',');
        }
        self.out
    }

    #[inline(always)]
    fn field(&mut self, field: &'static str, value: &(impl Serialize + ?Sized)) -> Result<()> {
        if field.starts_with("$serde_json") && self.end.is_empty() {
            let raw = serde_json::to_value(value)?;
            self.out
                .extend_from_slice(raw.as_str().unwrap_or_default().as_bytes());
            return Ok(());
        }
        write_key(self.begin_element(), field)?;
        write_json(self.out, value)
    }

    #[inline(always)]
    fn close(self) -> Result<()> {
        self.out.extend_from_slice(self.end);
        Ok(())
    }
}

/// Implements serde's traits for lists, and after the semicolon, those for structs.
macro_rules! element_traits {
    ($($kind:ident $method:ident),*; $($named:ident),*) => {
        $(impl ser::$kind for ElementWriter<'_> {
            type Ok = ();
            type Error = Error;

            #[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
                write_json(self.begin_element(), value)
            }

            #[inline]
            fn end(self) -> Result<()> {
                self.close()
            }
        })*
        $(impl ser::$named for ElementWriter<'_> {
            type Ok = ();
            type Error = Error;

            #[inline(always)]
            fn serialize_field<T: Serialize + ?Sized>(
                &mut self,
                field: &'static str,
                value: &T,
            ) -> Result<()> {
                self.field(field, value)
            }

            #[inline(always)]
            fn end(self) -> Result<()> {
                self.close()
            }
        })*
    };
}

element_traits!(
    SerializeSeq serialize_element,
    SerializeTuple serialize_element,
    SerializeTupleStruct serialize_field,
    SerializeTupleVariant serialize_field;
    SerializeStruct, SerializeStructVariant
);

impl ser::SerializeMap for ElementWriter<'_> {
    type Ok = ();
    type Error = Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<()> {
        let start = self.begin_element().len();
        write_json(self.out, key)?;
        // As in serde_json, a number or a boolean becomes a key by getting quotes.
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
