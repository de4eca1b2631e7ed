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

/// The cells of one record. Its buffers are reused from record to record.
#[derive(Default)]
pub(super) struct Cells {
    /// The names of the cells, one after the other.
    names: String,
    /// Their values as JSON, one after the other.
    values: Vec<u8>,
    ends: Vec<CellEnd>,
    /// The dotted name of the value that is being taken apart.
    path: String,
    /// How deep that value is. The record itself is at 1.
    depth: usize,
}

/// The offsets at which a cell's name and value end.
#[derive(Clone, Copy, Default)]
struct CellEnd {
    name: usize,
    value: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Cell<'a> {
    pub(super) name: &'a str,
    json: &'a [u8],
}

impl<'a> Cell<'a> {
    pub(super) fn is_text(&self) -> bool {
        self.json.starts_with(b"\"")
    }

    pub(super) fn is_null(&self) -> bool {
        self.json == b"null"
    }

    /// The value as text: a string without its quotes, nothing for null, and otherwise its JSON.
    pub(super) fn bytes(&self) -> Cow<'a, [u8]> {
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
    /// Replaces the cells with those of `record`.
    pub(super) fn of(&mut self, record: &impl Serialize) -> Result<&Self, String> {
        self.names.clear();
        self.values.clear();
        self.ends.clear();
        self.path.clear();
        self.depth = 0;
        self.add("", record).map_err(|cause| cause.to_string())?;
        Ok(self)
    }

    pub(super) fn iter(&self) -> impl ExactSizeIterator<Item = Cell<'_>> + Clone {
        (0..self.ends.len()).map(|index| {
            let start = match index.checked_sub(1) {
                Some(previous) => self.ends[previous],
                None => CellEnd::default(),
            };
            let end = self.ends[index];
            Cell {
                name: &self.names[start.name..end.name],
                json: &self.values[start.value..end.value],
            }
        })
    }

    fn add(&mut self, name: &str, value: &(impl Serialize + ?Sized)) -> Result<(), NotSplit> {
        let outer_path_length = self.path.len();
        if self.depth > 1 {
            self.path.push('.');
        }
        self.path.push_str(name);
        self.depth += 1;

        match value.serialize(&mut *self) {
            Err(NotSplit::SingleCell) => self.add_single_cell(value)?,
            result => result?,
        }

        self.path.truncate(outer_path_length);
        self.depth -= 1;
        Ok(())
    }

    fn add_single_cell(&mut self, value: &(impl Serialize + ?Sized)) -> Result<(), NotSplit> {
        write_json(&mut self.values, value).map_err(ser::Error::custom)?;
        let is_record = self.depth == 1;
        self.names
            .push_str(if is_record { "value" } else { &self.path });
        self.ends.push(CellEnd {
            name: self.names.len(),
            value: self.values.len(),
        });
        Ok(())
    }

    /// A map or a tuple is taken apart only if it is the record itself.
    fn split_if_record(&mut self) -> Result<PartSplitter<'_>, NotSplit> {
        if self.depth == 1 {
            Ok(PartSplitter::new(self))
        } else {
            Err(NotSplit::SingleCell)
        }
    }
}

/// Why a value was not taken apart. A serializer can only say so with an error.
#[derive(Debug)]
pub(super) enum NotSplit {
    /// The value is one cell.
    SingleCell,
    Failed(String),
}

impl fmt::Display for NotSplit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Self::Failed(cause) = self {
            f.write_str(cause)
        } else {
            Ok(())
        }
    }
}

impl std::error::Error for NotSplit {}

impl ser::Error for NotSplit {
    fn custom<T: fmt::Display>(cause: T) -> Self {
        Self::Failed(cause.to_string())
    }
}

/// Adds the cells of each part of a struct, a map or a tuple.
pub(super) struct PartSplitter<'a> {
    cells: &'a mut Cells,
    /// In a map, the key of the next value.
    key: String,
    /// In a tuple, the number of elements so far. Each is named by its number.
    count: usize,
}

impl<'a> PartSplitter<'a> {
    fn new(cells: &'a mut Cells) -> Self {
        Self {
            cells,
            key: String::new(),
            count: 0,
        }
    }
}

/// Defines the methods of a serializer for the values that are one cell.
macro_rules! single_cells {
    ($($method:ident $(<$generic:ident>)? ($($argument:ty),*) -> $ok:ty;)*) => {$(
        fn $method$(<$generic: Serialize + ?Sized>)?(
            self,
            $(_: $argument),*
        ) -> Result<$ok, NotSplit> {
            Err(NotSplit::SingleCell)
        }
    )*};
}

impl<'a> ser::Serializer for &'a mut Cells {
    type Ok = ();
    type Error = NotSplit;
    type SerializeStruct = PartSplitter<'a>;
    type SerializeMap = PartSplitter<'a>;
    type SerializeTuple = PartSplitter<'a>;
    type SerializeSeq = Impossible<(), NotSplit>;
    type SerializeTupleStruct = Impossible<(), NotSplit>;
    type SerializeTupleVariant = Impossible<(), NotSplit>;
    type SerializeStructVariant = Impossible<(), NotSplit>;

    fn serialize_struct(self, _: &str, _: usize) -> Result<PartSplitter<'a>, NotSplit> {
        Ok(PartSplitter::new(self))
    }

    fn serialize_map(self, _: Option<usize>) -> Result<PartSplitter<'a>, NotSplit> {
        self.split_if_record()
    }

    fn serialize_tuple(self, _: usize) -> Result<PartSplitter<'a>, NotSplit> {
        self.split_if_record()
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _: &str,
        value: &T,
    ) -> Result<(), NotSplit> {
        value.serialize(self)
    }

    single_cells! {
        serialize_bool(bool) -> ();
        serialize_char(char) -> ();
        serialize_f32(f32) -> ();
        serialize_f64(f64) -> ();
        serialize_i8(i8) -> ();
        serialize_i16(i16) -> ();
        serialize_i32(i32) -> ();
        serialize_i64(i64) -> ();
        serialize_u8(u8) -> ();
        serialize_u16(u16) -> ();
        serialize_u32(u32) -> ();
        serialize_u64(u64) -> ();
        serialize_i128(i128) -> ();
        serialize_u128(u128) -> ();
        serialize_str(&str) -> ();
        serialize_bytes(&[u8]) -> ();
        serialize_none() -> ();
        serialize_some<T>(&T) -> ();
        serialize_unit() -> ();
        serialize_unit_struct(&str) -> ();
        serialize_unit_variant(&str, u32, &str) -> ();
        serialize_newtype_variant<T>(&str, u32, &str, &T) -> ();
        serialize_seq(Option<usize>) -> Self::SerializeSeq;
        serialize_tuple_struct(&str, usize) -> Self::SerializeTupleStruct;
        serialize_tuple_variant(&str, u32, &str, usize) -> Self::SerializeTupleVariant;
        serialize_struct_variant(&str, u32, &str, usize) -> Self::SerializeStructVariant;
    }
}

impl SerializeStruct for PartSplitter<'_> {
    type Ok = ();
    type Error = NotSplit;

    fn serialize_field<T: Serialize + ?Sized>(
        &mut self,
        name: &'static str,
        value: &T,
    ) -> Result<(), NotSplit> {
        self.cells.add(name, value)
    }

    fn skip_field(&mut self, name: &'static str) -> Result<(), NotSplit> {
        self.cells.add(name, &())
    }

    fn end(self) -> Result<(), NotSplit> {
        Ok(())
    }
}

impl SerializeMap for PartSplitter<'_> {
    type Ok = ();
    type Error = NotSplit;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), NotSplit> {
        self.key = match serde_json::to_value(key).map_err(ser::Error::custom)? {
            serde_json::Value::String(text) => text,
            other => other.to_string(),
        };
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), NotSplit> {
        self.cells.add(&self.key, value)
    }

    fn end(self) -> Result<(), NotSplit> {
        Ok(())
    }
}

impl SerializeTuple for PartSplitter<'_> {
    type Ok = ();
    type Error = NotSplit;

    fn serialize_element<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), NotSplit> {
        self.count += 1;
        self.cells.add(&self.count.to_string(), value)
    }

    fn end(self) -> Result<(), NotSplit> {
        Ok(())
    }
}
