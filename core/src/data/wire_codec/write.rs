//! Writes the wire format.
//!
//! The records of a batch mostly have the same fields in the same order. So the writer guesses each
//! name from the one before it, and looks a name up only when the guess is wrong.

use serde::{Serialize, Serializer, ser};

use super::*;

type Result<T = ()> = std::result::Result<T, CodecError>;

/// Appends a value.
pub(crate) fn write(out: &mut Vec<u8>, value: &impl Serialize) -> Result {
    let mut writer = WireWriter {
        out: std::mem::take(out),
        names: Vec::new(),
        numbers: foldhash::HashMap::default(),
        last_name: 0,
    };
    let outcome = value.serialize(&mut writer);
    *out = writer.out;
    outcome
}

struct WireWriter {
    out: Vec<u8>,
    /// The names that have been spelt so far, indexed by number.
    names: Vec<KnownName>,
    numbers: foldhash::HashMap<&'static str, usize>,
    /// The number of the name that was written last.
    last_name: usize,
}

struct KnownName {
    text: &'static str,
    /// The number of the name that last followed this one, or [`NO_NAME`].
    successor: usize,
}

const NO_NAME: usize = usize::MAX;

impl WireWriter {
    #[inline]
    fn tag(&mut self, tag: u8) -> Result<&mut Self> {
        self.out.push(tag);
        Ok(self)
    }

    #[inline]
    fn tagged<const N: usize>(&mut self, tag: u8, bytes: [u8; N]) -> Result {
        // One append is cheaper than two. The buffer has room for a tag and a 128-bit number.
        let mut whole = [tag; 17];
        whole[1..=N].copy_from_slice(&bytes);
        self.out.extend_from_slice(&whole[..=N]);
        Ok(())
    }

    fn with_length(&mut self, tag: u8, bytes: &[u8]) -> Result {
        let length = u32::try_from(bytes.len()).map_err(ser::Error::custom)?;
        self.tagged(tag, length.to_le_bytes())?;
        self.out.extend_from_slice(bytes);
        Ok(())
    }

    #[inline]
    fn name(&mut self, name: &'static str) -> Result<&mut Self> {
        let last = self.names.get(self.last_name);
        let guess = last.map_or(NO_NAME, |last| last.successor);
        if guess < EARLY_NAMES && std::ptr::eq(self.names[guess].text, name) {
            self.last_name = guess;
            return self.tag(EARLY_NAME + guess as u8);
        }

        self.look_up_name(name)?;
        Ok(self)
    }

    /// Writes a name that was not guessed, and notes it as the next guess after the name before it.
    #[inline(never)]
    fn look_up_name(&mut self, name: &'static str) -> Result {
        let number = *self.numbers.entry(name).or_insert(self.names.len());
        let is_new = number == self.names.len();
        if is_new {
            self.names.push(KnownName {
                text: name,
                successor: NO_NAME,
            });
        }
        self.names[self.last_name].successor = number;
        self.last_name = number;

        if is_new {
            self.tag(NEW_NAME)?.serialize_str(name)
        } else if number < EARLY_NAMES {
            self.tag(EARLY_NAME + number as u8).map(drop)
        } else {
            self.tagged(LATE_NAME, (number as u32).to_le_bytes())
        }
    }
}

/// Implements the methods for narrow integers by those for wide ones.
macro_rules! widened {
    ($($method:ident($narrow:ty) => $wide:ident),*) => {$(
        #[inline]
        fn $method(self, value: $narrow) -> Result {
            self.$wide(value.into())
        }
    )*};
}

impl Serializer for &mut WireWriter {
    type Ok = ();
    type Error = CodecError;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    widened! {
        serialize_u8(u8) => serialize_u64,
        serialize_u16(u16) => serialize_u64,
        serialize_u32(u32) => serialize_u64,
        serialize_i8(i8) => serialize_i64,
        serialize_i16(i16) => serialize_i64,
        serialize_i32(i32) => serialize_i64
    }

    #[inline]
    fn serialize_u64(self, value: u64) -> Result {
        match value {
            ..0x40 => self.tag(SMALL + value as u8).map(drop),
            0x40..0x1_0000 => self.tagged(U16, (value as u16).to_le_bytes()),
            0x1_0000..0x1_0000_0000 => self.tagged(U32, (value as u32).to_le_bytes()),
            _ => self.tagged(U64, value.to_le_bytes()),
        }
    }

    #[inline]
    fn serialize_i64(self, value: i64) -> Result {
        if let Ok(unsigned) = u64::try_from(value) {
            self.serialize_u64(unsigned)
        } else if let Ok(narrow) = i32::try_from(value) {
            self.tagged(I32, narrow.to_le_bytes())
        } else {
            self.tagged(I64, value.to_le_bytes())
        }
    }

    fn serialize_u128(self, value: u128) -> Result {
        self.tagged(U128, value.to_le_bytes())
    }

    fn serialize_i128(self, value: i128) -> Result {
        self.tagged(I128, value.to_le_bytes())
    }

    #[inline]
    fn serialize_f32(self, value: f32) -> Result {
        self.tagged(F32, value.to_le_bytes())
    }

    #[inline]
    fn serialize_f64(self, value: f64) -> Result {
        self.tagged(F64, value.to_le_bytes())
    }

    #[inline]
    fn serialize_bool(self, value: bool) -> Result {
        self.tag(if value { TRUE } else { FALSE }).map(drop)
    }

    fn serialize_char(self, value: char) -> Result {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    #[inline]
    fn serialize_str(self, text: &str) -> Result {
        if text.len() >= usize::from(EARLY_NAME - SHORT_TEXT) {
            return self.with_length(TEXT, text.as_bytes());
        }
        self.tag(SHORT_TEXT + text.len() as u8)?;
        self.out.extend_from_slice(text.as_bytes());
        Ok(())
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Result {
        self.with_length(BYTES, bytes)
    }

    #[inline]
    fn serialize_none(self) -> Result {
        self.tag(NONE).map(drop)
    }

    #[inline]
    fn serialize_some<T: ?Sized + Serialize>(self, value: &T) -> Result {
        value.serialize(self.tag(SOME)?)
    }

    #[inline]
    fn serialize_unit(self) -> Result {
        self.tag(UNIT).map(drop)
    }

    fn serialize_unit_struct(self, _: &'static str) -> Result {
        self.serialize_unit()
    }

    #[inline]
    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Result {
        self.name(variant).map(drop)
    }

    #[inline]
    fn serialize_newtype_struct<T: ?Sized + Serialize>(self, _: &'static str, value: &T) -> Result {
        value.serialize(self)
    }

    #[inline]
    fn serialize_newtype_variant<T: ?Sized + Serialize>(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> Result {
        value.serialize(self.tag(VARIANT)?.name(variant)?)
    }

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Result<Self> {
        self.tag(SEQUENCE)
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Result<Self> {
        self.tag(SEQUENCE)
    }

    #[inline]
    fn serialize_tuple_struct(self, _: &'static str, _: usize) -> Result<Self> {
        self.tag(SEQUENCE)
    }

    #[inline]
    fn serialize_tuple_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Self> {
        self.tag(VARIANT)?.name(variant)?.tag(SEQUENCE)
    }

    #[inline]
    fn serialize_map(self, _: Option<usize>) -> Result<Self> {
        self.tag(MAP)
    }

    #[inline]
    fn serialize_struct(self, _: &'static str, _: usize) -> Result<Self> {
        self.tag(MAP)
    }

    #[inline]
    fn serialize_struct_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Self> {
        self.tag(VARIANT)?.name(variant)?.tag(MAP)
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

/// Implements serde's traits for sequences, maps and structs, which differ only in whether an item
/// has a name.
macro_rules! compound {
    ($($kind:ident { $($method:ident($($name:ident)?)),* })*) => {$(
        impl ser::$kind for &mut WireWriter {
            type Ok = ();
            type Error = CodecError;

            $(
                #[inline]
                fn $method<T: ?Sized + Serialize>(
                    &mut self,
                    $($name: &'static str,)?
                    value: &T,
                ) -> Result {
                    $(self.name($name)?;)?
                    value.serialize(&mut **self)
                }
            )*

            #[inline]
            fn end(self) -> Result {
                self.tag(END).map(drop)
            }
        }
    )*};
}

compound! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key(), serialize_value() }
    SerializeStruct { serialize_field(name) }
    SerializeStructVariant { serialize_field(name) }
}
