//! Notes where each value of a JSON text is.

use std::{borrow::Cow, cell::Cell, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor},
};
use serde_json::value::RawValue;

use super::{Document, Node, Piece, Value};
use crate::json::read;

/// From here on, serde_json gives an integer as a float.
const INEXACT: f64 = 9.2e18;

thread_local! {
    /// How many the document before had. Most of an input's have the same.
    static NODES: Cell<usize> = const { Cell::new(0) };
}

struct Builder<'de> {
    json: &'de str,
    document: Document,
    /// The name of the next value.
    name: Piece,
    /// Whether each value's own text is looked at first. That reads nested values once for each
    /// level.
    is_careful: bool,
    needs_care: bool,
}

impl Document {
    /// As [`read::line`].
    pub(crate) fn line(text: &str, start: usize) -> Option<(Self, usize)> {
        let rest = text.get(start..)?;
        let (json, next) = memchr::memchr(b'\n', rest.as_bytes())
            .map_or((rest, rest.len()), |end| (&rest[..end], end + 1));
        let mut builder = Builder::new(json.trim_ascii(), false)?;
        builder.document.nodes.reserve_exact(NODES.get());
        read::line_with(&mut builder, text, start).filter(|_| !builder.needs_care)?;
        NODES.set(builder.document.nodes.len().min(256));
        Some((builder.document, start + next))
    }

    pub(crate) fn parse(json: &str) -> serde_json::Result<Self> {
        let read = |is_careful| {
            let mut builder = Builder::new(json.trim_ascii(), is_careful)
                .ok_or_else(|| serde_json::Error::custom("it has over 2 GiB"))?;
            let mut parser = serde_json::Deserializer::from_str(json);
            (&mut builder)
                .deserialize(&mut parser)
                .and_then(|()| parser.end())
                .map(|()| builder)
        };
        let quick = read(false)?;
        Ok(if quick.needs_care {
            read(true)?.document
        } else {
            quick.document
        })
    }
}

impl<'de> Builder<'de> {
    #[inline]
    fn new(json: &'de str, is_careful: bool) -> Option<Self> {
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
            nodes: Vec::new(),
            is_cells: false,
        };
        Some(Self {
            json,
            document,
            name: Piece::default(),
            is_careful,
            needs_care: false,
        })
    }

    #[inline]
    fn piece(&mut self, text: &str) -> Piece {
        let start = text.as_ptr().addr().wrapping_sub(self.json.as_ptr().addr());
        if start < self.json.len() {
            return Piece(start as u32, (start + text.len()) as u32);
        }
        let start = self.document.text.len();
        self.document.text.push_str(text);
        Piece(start as u32, self.document.text.len() as u32)
    }

    #[inline]
    fn push<E>(&mut self, value: Value) -> Result<(), E> {
        self.document
            .nodes
            .push(Node(std::mem::take(&mut self.name), value));
        Ok(())
    }

    fn close<E>(&mut self, at: usize, value: fn(u32) -> Value) -> Result<(), E> {
        self.document.nodes[at].1 = value((self.document.nodes.len() - at - 1) as u32);
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for &mut Builder<'de> {
    type Value = ();

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        if !self.is_careful {
            return deserializer.deserialize_any(self);
        }
        let text = <&RawValue>::deserialize(deserializer)?.get();
        if text.len() > 18
            && text
                .bytes()
                .all(|byte| byte == b'-' || byte.is_ascii_digit())
            && text.parse::<i64>().is_err()
        {
            let digits = self.piece(text);
            return self.push(Value::Huge(digits));
        }
        serde_json::Deserializer::from_str(text)
            .deserialize_any(self)
            .map_err(D::Error::custom)
    }
}

#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Visitor<'de> for &mut Builder<'de> {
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
        self.needs_care |= number.abs() >= INEXACT;
        self.push(Value::Float(number))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        let text = self.piece(text);
        self.push(Value::Text(text))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let at = self.document.nodes.len();
        self.push::<A::Error>(Value::Null)?;
        while items.next_element_seed(&mut *self)?.is_some() {}
        self.close(at, Value::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        let at = self.document.nodes.len();
        self.push::<A::Error>(Value::Null)?;
        while let Some(Name(name)) = fields.next_key()? {
            self.name = self.piece(&name);
            fields.next_value_seed(&mut *self)?;
        }
        self.close(at, Value::Object)
    }
}
