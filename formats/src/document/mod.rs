//! A record of any shape, kept as the JSON that it came as.
//!
//! A document is its text and a flat list of elements, one for each value, which point into that
//! text. Checkpoints and channels between nodes hold it in this form, so its types are stored under
//! the names that `rename` gives, and those with no field names must stay tuples.

mod parse;

use std::{any::Any, fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use tejo_core::Error;

use crate::json::{Verbatim, takes_verbatim, write_verbatim};

/// A record whose fields are not known beforehand. Unlike `serde_json::Value` it is quick to read,
/// keeps integers of any length exact, and is written as JSON just as it came.
///
/// ```
/// let event: tejo::io::Document = r#"{"id": 12345678901234567890123, "price": 1.50}"#.parse()?;
/// assert_eq!(event.json(), r#"{"id": 12345678901234567890123, "price": 1.50}"#);
/// # Ok::<(), tejo::Error>(())
/// ```
#[derive(Clone)]
pub struct Document {
    /// The JSON, and after it those of its strings that had escapes.
    text: String,
    /// The length of the JSON in `text`.
    length: u32,
    /// Each value, followed by those inside it.
    elements: Vec<Element>,
    /// Whether it is a row of CSV, whose cells are text whatever they mean.
    is_cells: bool,
}

/// The start and the end of something in a document's text.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename = "Piece")]
pub struct TextRange(u32, u32);

/// A value with its name, which is empty unless the value is a field.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename = "Node")]
struct Element(TextRange, Value);

/// What one value of a document is.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename = "Value")]
pub enum Value {
    /// Null.
    Null,
    /// A boolean.
    Bool(bool),
    /// An integer that fits in 64 bits with a sign.
    Int(i64),
    /// The digits of any other integer.
    Huge(TextRange),
    /// A number with a fraction or an exponent.
    Float(f64),
    /// A string, with its escapes undone.
    Text(TextRange),
    /// An object, with the number of elements inside it at any depth.
    Object(u32),
    /// A list, with the number of elements inside it at any depth.
    List(u32),
}

/// A reference to one value of a document.
#[derive(Clone, Copy)]
pub struct ValueRef<'a> {
    /// The document that the value is in.
    pub document: &'a Document,
    /// The value's index among all those of the document.
    pub index: usize,
}

/// The value, if it is of the type `T`.
pub fn cast<T: 'static>(value: impl Any) -> Option<T> {
    (&mut Some(value) as &mut dyn Any)
        .downcast_mut::<Option<T>>()?
        .take()
}

/// Tells a record that is a document that it was read from CSV.
pub(crate) fn mark_as_cells<T: Any>(mut record: T) -> T {
    if let Some(document) = (&mut record as &mut dyn Any).downcast_mut::<Document>() {
        document.is_cells = true;
    }
    record
}

impl Document {
    /// The document's text, on one line.
    pub fn json(&self) -> &str {
        self.piece(TextRange(0, self.length))
    }

    #[inline]
    pub(crate) fn piece(&self, TextRange(start, end): TextRange) -> &str {
        self.text
            .get(start as usize..end as usize)
            .unwrap_or_default()
    }
}

/// Parses a whole JSON text.
pub fn parse_document(json: &str) -> serde_json::Result<Document> {
    Document::parse(json)
}

/// The memory that a document points to, in bytes.
#[inline]
pub fn heap_size(document: &Document) -> usize {
    document.text.capacity() + document.elements.capacity() * size_of::<Element>()
}

impl<'a> ValueRef<'a> {
    /// The outermost value of a document.
    #[inline]
    pub fn root(document: &'a Document) -> Self {
        Self { document, index: 0 }
    }

    /// The text of a string or a huge number in the same document.
    #[inline]
    pub fn text(self, piece: TextRange) -> &'a str {
        self.document.piece(piece)
    }

    /// Whether the document is a row of CSV, whose cells are text whatever they mean.
    #[inline]
    pub fn is_cell(self) -> bool {
        self.document.is_cells
    }

    #[inline]
    fn element(self) -> Element {
        let element = self.document.elements.get(self.index).copied();
        element.unwrap_or(Element(TextRange::default(), Value::Null))
    }

    /// What the value is.
    #[inline]
    pub fn value(self) -> Value {
        let Element(_name, value) = self.element();
        value
    }

    /// The value's name, if it is a field, and otherwise nothing.
    #[inline]
    pub fn name(self) -> &'a str {
        let Element(name, _value) = self.element();
        self.document.piece(name)
    }

    /// The index after that of the last element inside this one.
    #[inline]
    fn end(self) -> usize {
        let inside = match self.value() {
            Value::Object(count) | Value::List(count) => count as usize,
            _ => 0,
        };
        self.index + 1 + inside
    }

    /// An object's fields, or a list's items.
    #[inline]
    pub fn children(self) -> impl Iterator<Item = Self> {
        let mut next = self.index + 1;
        let end = self.end().min(self.document.elements.len());
        std::iter::from_fn(move || {
            if next >= end {
                return None;
            }
            let part = Self {
                index: next,
                ..self
            };
            next = part.end();
            Some(part)
        })
    }
}

impl Serialize for ValueRef<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.value() {
            Value::Null => serializer.serialize_unit(),
            Value::Bool(value) => serializer.serialize_bool(value),
            Value::Int(number) => serializer.serialize_i64(number),
            Value::Float(number) => serializer.serialize_f64(number),
            // Few formats have a longer number, and as text it stays exact.
            Value::Huge(digits) => match self.document.piece(digits).parse() {
                Ok(number) => serializer.serialize_u64(number),
                Err(_) => serializer.serialize_str(self.document.piece(digits)),
            },
            Value::Text(text) => serializer.serialize_str(self.document.piece(text)),
            Value::Object(_) => {
                serializer.collect_map(self.children().map(|field| (field.name(), field)))
            }
            Value::List(_) => serializer.collect_seq(self.children()),
        }
    }
}

impl Serialize for Document {
    fn serialize<S: ser::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !serializer.is_human_readable() {
            (&self.text, self.length, &self.elements, self.is_cells).serialize(serializer)
        } else if takes_verbatim::<S>() {
            write_verbatim(serializer, Verbatim::Json, self.json().as_bytes())
        } else {
            ValueRef::root(self).serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            let json = serde_json::Value::deserialize(deserializer)?.to_string();
            return Self::parse(&json).map_err(de::Error::custom);
        }
        let (text, length, elements, is_cells) = Deserialize::deserialize(deserializer)?;
        Ok(Self {
            text,
            length,
            elements,
            is_cells,
        })
    }
}

impl FromStr for Document {
    type Err = Error;

    fn from_str(json: &str) -> Result<Self, Error> {
        Self::parse(json).map_err(Error::permanent)
    }
}

impl fmt::Debug for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.json())
    }
}
