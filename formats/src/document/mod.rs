//! A record of any shape, kept as the JSON that it came as.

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
    length: u32,
    /// Each value, followed by those inside it.
    nodes: Vec<Node>,
    /// Whether it is a row of CSV, whose cells are text whatever they mean.
    is_cells: bool,
}

/// Where something is in a document's text.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Piece(u32, u32);

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Node(Piece, Value);

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Value {
    Null,
    Bool(bool),
    Int(i64),
    /// The digits of an integer that is beyond 64 bits with a sign.
    Huge(Piece),
    Float(f64),
    Text(Piece),
    /// With the number of nodes inside.
    Object(u32),
    List(u32),
}

/// One value of a document.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub document: &'a Document,
    pub at: usize,
}

/// The value, if it is of the type `T`.
pub fn cast<T: 'static>(value: impl Any) -> Option<T> {
    (&mut Some(value) as &mut dyn Any)
        .downcast_mut::<Option<T>>()?
        .take()
}

/// Tells a record that is a document that it was read from CSV.
pub(crate) fn of_cells<T: Any>(mut record: T) -> T {
    if let Some(document) = (&mut record as &mut dyn Any).downcast_mut::<Document>() {
        document.is_cells = true;
    }
    record
}

impl Document {
    /// Its text, on one line.
    pub fn json(&self) -> &str {
        self.piece(Piece(0, self.length))
    }

    #[inline]
    pub(crate) fn piece(&self, Piece(start, end): Piece) -> &str {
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
    document.text.capacity() + document.nodes.capacity() * size_of::<Node>()
}

impl<'a> Part<'a> {
    /// The outermost value of a document.
    #[inline]
    pub fn root(document: &'a Document) -> Self {
        Self { document, at: 0 }
    }

    /// The text of a string or a huge number in the same document.
    #[inline]
    pub fn text(self, piece: Piece) -> &'a str {
        self.document.piece(piece)
    }

    /// Whether the document is a row of CSV, whose cells are text whatever they mean.
    #[inline]
    pub fn is_cell(self) -> bool {
        self.document.is_cells
    }

    #[inline]
    fn node(self) -> Node {
        self.document
            .nodes
            .get(self.at)
            .copied()
            .unwrap_or(Node(Piece::default(), Value::Null))
    }

    #[inline]
    pub fn value(self) -> Value {
        self.node().1
    }

    #[inline]
    pub fn name(self) -> &'a str {
        self.document.piece(self.node().0)
    }

    #[inline]
    fn end(self) -> usize {
        self.at
            + 1
            + if let Value::Object(inside) | Value::List(inside) = self.value() {
                inside as usize
            } else {
                0
            }
    }

    /// An object's fields, or a list's items.
    #[inline]
    pub fn parts(self) -> impl Iterator<Item = Self> {
        let mut next = self.at + 1;
        let end = self.end().min(self.document.nodes.len());
        std::iter::from_fn(move || {
            let part = Some(Self { at: next, ..self }).filter(|_| next < end)?;
            next = part.end();
            Some(part)
        })
    }
}

impl Serialize for Part<'_> {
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
                serializer.collect_map(self.parts().map(|field| (field.name(), field)))
            }
            Value::List(_) => serializer.collect_seq(self.parts()),
        }
    }
}

impl Serialize for Document {
    fn serialize<S: ser::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match serializer.is_human_readable() {
            true if takes_verbatim::<S>() => {
                write_verbatim(serializer, Verbatim::Json, self.json().as_bytes())
            }
            true => Part::root(self).serialize(serializer),
            false => (&self.text, self.length, &self.nodes, self.is_cells).serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match deserializer.is_human_readable() {
            true => Self::parse(&serde_json::Value::deserialize(deserializer)?.to_string())
                .map_err(de::Error::custom),
            false => {
                Deserialize::deserialize(deserializer).map(|(text, length, nodes, is_cells)| Self {
                    text,
                    length,
                    nodes,
                    is_cells,
                })
            }
        }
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
