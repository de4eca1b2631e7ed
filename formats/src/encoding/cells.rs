//! Takes a record apart into named cells.
//!
//! A struct inside the record gives a cell for each of its fields, named `outer.inner`. Anything
//! whose parts can vary from record to record, such as a list, a map or an optional struct, is one
//! cell of JSON.

use std::{borrow::Cow, fmt};

use serde::{
    Serialize,
    ser::{self, Impossible, SerializeMap, SerializeStruct, SerializeTuple},
};

use crate::json::write_json;

/// Reused from record to record.
#[derive(Default)]
pub(crate) struct Cells {
    names: String,
    /// The values, as JSON.
    values: Vec<u8>,
    /// Where each cell's name and value end.
    ends: Vec<(usize, usize)>,
    path: String,
    depth: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct Cell<'a> {
    pub(crate) name: &'a str,
    json: &'a [u8],
}

impl<'a> Cell<'a> {
    pub(crate) fn is_text(&self) -> bool {
        self.json.starts_with(b"\"")
    }

    pub(crate) fn is_null(&self) -> bool {
        self.json == b"null"
    }

    /// Null is empty.
    pub(crate) fn bytes(&self) -> Cow<'a, [u8]> {
        match self.json {
            b"null" => Cow::default(),
            [b'"', text @ .., b'"'] if memchr::memchr(b'\\', text).is_none() => text.into(),
            [b'"', ..] => serde_json::from_slice::<String>(self.json)
                .unwrap_or_default()
                .into_bytes()
                .into(),
            json => json.into(),
        }
    }
}

impl Cells {
    pub(crate) fn of(&mut self, record: &impl Serialize) -> Result<&Self, String> {
        self.names.clear();
        self.values.clear();
        self.ends.clear();
        self.path.clear();
        self.depth = 0;
        self.add("", record).map_err(|cause| cause.to_string())?;
        Ok(self)
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = Cell<'_>> + Clone {
        (0..self.ends.len()).map(|index| {
            let start = index
                .checked_sub(1)
                .map_or((0, 0), |before| self.ends[before]);
            let end = self.ends[index];
            Cell {
                name: &self.names[start.0..end.0],
                json: &self.values[start.1..end.1],
            }
        })
    }

    fn add(&mut self, name: &str, value: &(impl Serialize + ?Sized)) -> Result<(), Stop> {
        let before = self.path.len();
        self.path
            .extend([if self.depth > 1 { "." } else { "" }, name]);
        self.depth += 1;
        match value.serialize(&mut *self) {
            Err(Stop::Whole) => {
                write_json(&mut self.values, &value).map_err(ser::Error::custom)?;
                self.names
                    .push_str(if self.depth == 1 { "value" } else { &self.path });
                self.ends.push((self.names.len(), self.values.len()));
            }
            parts => parts?,
        }
        self.path.truncate(before);
        self.depth -= 1;
        Ok(())
    }

    /// A map or a tuple is taken apart only if it is the record itself.
    fn outermost(&mut self) -> Result<Parts<'_>, Stop> {
        if self.depth == 1 {
            Ok(Parts {
                cells: self,
                key: String::new(),
                count: 0,
            })
        } else {
            Err(Stop::Whole)
        }
    }
}

#[derive(Debug)]
pub(crate) enum Stop {
    /// The value is one cell.
    Whole,
    Failed(String),
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Self::Failed(cause) = self {
            f.write_str(cause)
        } else {
            Ok(())
        }
    }
}

impl std::error::Error for Stop {}

impl ser::Error for Stop {
    fn custom<T: fmt::Display>(cause: T) -> Self {
        Self::Failed(cause.to_string())
    }
}

pub(crate) struct Parts<'a> {
    cells: &'a mut Cells,
    key: String,
    count: usize,
}

macro_rules! whole {
    ($($method:ident $(<$generic:ident>)? ($($argument:ty),*) -> $ok:ty;)*) => {$(
        fn $method$(<$generic: Serialize + ?Sized>)?(self, $(_: $argument),*) -> Result<$ok, Stop> {
            Err(Stop::Whole)
        }
    )*};
}

impl<'a> ser::Serializer for &'a mut Cells {
    type Ok = ();
    type Error = Stop;
    type SerializeStruct = Parts<'a>;
    type SerializeMap = Parts<'a>;
    type SerializeTuple = Parts<'a>;
    type SerializeSeq = Impossible<(), Stop>;
    type SerializeTupleStruct = Impossible<(), Stop>;
    type SerializeTupleVariant = Impossible<(), Stop>;
    type SerializeStructVariant = Impossible<(), Stop>;

    fn serialize_struct(self, _: &str, _: usize) -> Result<Parts<'a>, Stop> {
        Ok(Parts {
            cells: self,
            key: String::new(),
            count: 0,
        })
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Parts<'a>, Stop> {
        self.outermost()
    }

    fn serialize_tuple(self, _: usize) -> Result<Parts<'a>, Stop> {
        self.outermost()
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _: &str,
        value: &T,
    ) -> Result<(), Stop> {
        value.serialize(self)
    }

    whole! {
        serialize_bool(bool) -> (); serialize_char(char) -> (); serialize_f32(f32) -> (); serialize_f64(f64) -> ();
        serialize_i8(i8) -> (); serialize_i16(i16) -> (); serialize_i32(i32) -> (); serialize_i64(i64) -> ();
        serialize_u8(u8) -> (); serialize_u16(u16) -> (); serialize_u32(u32) -> (); serialize_u64(u64) -> ();
        serialize_i128(i128) -> (); serialize_u128(u128) -> (); serialize_str(&str) -> (); serialize_bytes(&[u8]) -> ();
        serialize_none() -> (); serialize_some<T>(&T) -> (); serialize_unit() -> (); serialize_unit_struct(&str) -> ();
        serialize_unit_variant(&str, u32, &str) -> ();
        serialize_newtype_variant<T>(&str, u32, &str, &T) -> ();
        serialize_seq(Option<usize>) -> Self::SerializeSeq;
        serialize_tuple_struct(&str, usize) -> Self::SerializeTupleStruct;
        serialize_tuple_variant(&str, u32, &str, usize) -> Self::SerializeTupleVariant;
        serialize_struct_variant(&str, u32, &str, usize) -> Self::SerializeStructVariant;
    }
}

impl SerializeStruct for Parts<'_> {
    type Ok = ();
    type Error = Stop;

    fn serialize_field<T: Serialize + ?Sized>(
        &mut self,
        name: &'static str,
        value: &T,
    ) -> Result<(), Stop> {
        self.cells.add(name, value)
    }

    fn skip_field(&mut self, name: &'static str) -> Result<(), Stop> {
        self.cells.add(name, &())
    }

    fn end(self) -> Result<(), Stop> {
        Ok(())
    }
}

impl SerializeMap for Parts<'_> {
    type Ok = ();
    type Error = Stop;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), Stop> {
        self.key = match serde_json::to_value(key).map_err(ser::Error::custom)? {
            serde_json::Value::String(text) => text,
            other => other.to_string(),
        };
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Stop> {
        self.cells.add(&self.key, value)
    }

    fn end(self) -> Result<(), Stop> {
        Ok(())
    }
}

impl SerializeTuple for Parts<'_> {
    type Ok = ();
    type Error = Stop;

    fn serialize_element<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Stop> {
        self.count += 1;
        self.cells.add(&self.count.to_string(), value)
    }

    fn end(self) -> Result<(), Stop> {
        Ok(())
    }
}
