//! Builds a document from JSON text, by noting where each value is.

use std::{borrow::Cow, cell::Cell, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor},
};
use serde_json::value::RawValue;

use super::{Document, Element, TextRange, Value};
use crate::{json::read, text::line_length};

/// A float of this size may be an integer that is too long for serde_json, which has rounded it.
const MIN_INEXACT_INTEGER: f64 = 9.2e18;

/// An integer with at most so many characters fits in 64 bits.
const MAX_SAFE_DIGITS: usize = 18;

/// The most elements that room is made for in advance.
const MAX_RESERVED_ELEMENTS: usize = 256;

thread_local! {
    /// The number of elements in the previous document. Most of an input's have the same.
    static ELEMENT_COUNT: Cell<usize> = const { Cell::new(0) };
}

struct DocumentBuilder<'de> {
    json: &'de str,
    document: Document,
    /// The name of the next value.
    name: TextRange,
    /// Whether each value's own text is looked at first, to keep long integers exact. That reads
    /// nested values once for each level.
    keeps_integers_exact: bool,
    /// Whether an integer may have been rounded, so that the text must be read again.
    may_have_rounded: bool,
}

impl Document {
    /// As [`read::line`].
    pub(crate) fn read_line(text: &str, start: usize) -> Option<(Self, usize)> {
        let rest = text.get(start..)?;
        let length = line_length(rest.as_bytes()).unwrap_or(rest.len());
        let mut builder = DocumentBuilder::new(rest[..length].trim_ascii(), false)?;
        builder.document.elements.reserve_exact(ELEMENT_COUNT.get());

        read::line_with(&mut builder, text, start)?;
        if builder.may_have_rounded {
            return None;
        }
        ELEMENT_COUNT.set(builder.document.elements.len().min(MAX_RESERVED_ELEMENTS));
        Some((builder.document, start + length))
    }

    pub(crate) fn parse(json: &str) -> serde_json::Result<Self> {
        let builder = DocumentBuilder::read(json, false)?;
        if builder.may_have_rounded {
            return Ok(DocumentBuilder::read(json, true)?.document);
        }
        Ok(builder.document)
    }
}

impl<'de> DocumentBuilder<'de> {
    fn read(json: &'de str, keeps_integers_exact: bool) -> serde_json::Result<Self> {
        let mut builder = Self::new(json.trim_ascii(), keeps_integers_exact)
            .ok_or_else(|| serde_json::Error::custom("the JSON has over 2 GiB"))?;
        let mut parser = serde_json::Deserializer::from_str(json);
        (&mut builder).deserialize(&mut parser)?;
        parser.end()?;
        Ok(builder)
    }

    /// `None` if the JSON is too long for the offsets of a [`Piece`].
    #[inline]
    fn new(json: &'de str, keeps_integers_exact: bool) -> Option<Self> {
        let length = i32::try_from(json.len()).ok()? as u32;
        // Only between values can JSON have a line break.
        let has_breaks = memchr::memchr2(b'\n', b'\r', json.as_bytes()).is_some();
        let text = if has_breaks {
            json.replace(['\n', '\r'], " ")
        } else {
            json.to_owned()
        };
        let document = Document {
            text,
            length,
            elements: Vec::new(),
            is_cells: false,
        };
        Some(Self {
            json,
            document,
            name: TextRange::default(),
            keeps_integers_exact,
            may_have_rounded: false,
        })
    }

    /// The place of a string in the document. One that had escapes is no slice of the JSON, and is
    /// appended to the document's text.
    #[inline]
    fn piece(&mut self, text: &str) -> TextRange {
        let start = text.as_ptr().addr().wrapping_sub(self.json.as_ptr().addr());
        if start < self.json.len() {
            return TextRange(start as u32, (start + text.len()) as u32);
        }
        let start = self.document.text.len();
        self.document.text.push_str(text);
        TextRange(start as u32, self.document.text.len() as u32)
    }

    #[inline]
    fn push<E>(&mut self, value: Value) -> Result<(), E> {
        self.document
            .elements
            .push(Element(std::mem::take(&mut self.name), value));
        Ok(())
    }

    /// Fills in the list or object at `index`, now that the elements inside it can be counted.
    fn close<E>(&mut self, index: usize, container: fn(u32) -> Value) -> Result<(), E> {
        let inside = self.document.elements.len() - index - 1;
        let Element(_name, value) = &mut self.document.elements[index];
        *value = container(inside as u32);
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for &mut DocumentBuilder<'de> {
    type Value = ();

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        if !self.keeps_integers_exact {
            return deserializer.deserialize_any(self);
        }
        let text = <&RawValue>::deserialize(deserializer)?.get();
        if is_huge_integer(text) {
            let digits = self.piece(text);
            return self.push(Value::Huge(digits));
        }
        serde_json::Deserializer::from_str(text)
            .deserialize_any(self)
            .map_err(D::Error::custom)
    }
}

fn is_huge_integer(json: &str) -> bool {
    json.len() > MAX_SAFE_DIGITS
        && json
            .bytes()
            .all(|byte| byte == b'-' || byte.is_ascii_digit())
        && json.parse::<i64>().is_err()
}

/// The name of a field, which is borrowed unless it has escapes.
#[derive(Deserialize)]
struct FieldName<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Visitor<'de> for &mut DocumentBuilder<'de> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        self.push(Value::Null)
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<(), E> {
        self.push(Value::Bool(value))
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<(), E> {
        self.push(Value::Int(number))
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<(), E> {
        match i64::try_from(number) {
            Ok(number) => self.visit_i64(number),
            Err(_) => self.visit_f64(number as f64),
        }
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<(), E> {
        self.may_have_rounded |= number.abs() >= MIN_INEXACT_INTEGER;
        self.push(Value::Float(number))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        let text = self.piece(text);
        self.push(Value::Text(text))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let index = self.document.elements.len();
        self.push::<A::Error>(Value::Null)?;
        while items.next_element_seed(&mut *self)?.is_some() {}
        self.close(index, Value::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        let index = self.document.elements.len();
        self.push::<A::Error>(Value::Null)?;
        while let Some(FieldName(name)) = fields.next_key()? {
            self.name = self.piece(&name);
            fields.next_value_seed(&mut *self)?;
        }
        self.close(index, Value::Object)
    }
}
