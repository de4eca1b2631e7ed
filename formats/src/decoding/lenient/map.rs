//! Reads a struct or a map from a row or a JSON object, and matches its keys to fields.

use serde::de::{DeserializeSeed, Deserializer, Error as _, MapAccess, Visitor};
use serde_json::{Error, Result, Value};

use super::{LenientDeserializer, UntypedValue};
use crate::shape::field_for;

impl LenientDeserializer<'_> {
    /// `fields` are those of the struct that is being read, and are empty for a map.
    pub(super) fn read_map<'de, V: Visitor<'de>>(
        self,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        match self.value {
            UntypedValue::Row(columns, cells) => {
                let entries = columns.iter().map(|column| MapEntry {
                    key: &column.name,
                    value: self.for_column(column, cells),
                });
                visitor.visit_map(LenientMap::new(entries, fields))
            }
            UntypedValue::Json(Value::Object(object)) => {
                let entries = object.iter().map(|(key, value)| MapEntry {
                    key,
                    value: self.for_json(value),
                });
                visitor.visit_map(LenientMap::new(entries, fields))
            }
            _ => self.read_map_from_one_value(fields, visitor),
        }
    }

    /// The value is an object that is written as text, or the only field of the struct.
    fn read_map_from_one_value<'de, V: Visitor<'de>>(
        self,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        match (self.embedded_json(), fields) {
            (Some(json), _) if self.mode.is_strict => json.deserialize_map(visitor),
            (Some(json), _) => self.for_json(&json).read_map(fields, visitor),
            (None, [key]) => {
                let entries = std::iter::once(MapEntry { key, value: self });
                visitor.visit_map(LenientMap::new(entries, fields))
            }
            (None, _) => self.deserialize_any(visitor),
        }
    }
}

#[derive(Clone, Copy)]
struct MapEntry<'a> {
    key: &'a str,
    value: LenientDeserializer<'a>,
}

struct LenientMap<'a, I> {
    all_entries: I,
    remaining: I,
    fields: &'static [&'static str],
    /// The entry whose key has been read, and whose value has not.
    current: Option<MapEntry<'a>>,
}

impl<'a, I: Iterator<Item = MapEntry<'a>> + Clone> LenientMap<'a, I> {
    fn new(entries: I, fields: &'static [&'static str]) -> Self {
        Self {
            all_entries: entries.clone(),
            remaining: entries,
            fields,
            current: None,
        }
    }

    /// The field that a key resembles, unless another key has that field's very name.
    fn resolve(&self, key: &'a str) -> &'a str {
        let is_taken = |field| self.all_entries.clone().any(|entry| entry.key == field);
        match field_for(key, self.fields) {
            Some(field) if field == key || !is_taken(field) => field,
            _ => key,
        }
    }
}

impl<'de, 'a, I: Iterator<Item = MapEntry<'a>> + Clone> MapAccess<'de> for LenientMap<'a, I> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>> {
        self.current = self.remaining.next();
        let Some(MapEntry { key, value }) = self.current else {
            return Ok(None);
        };

        let mode = value.mode;
        let key = if mode.is_strict {
            key
        } else {
            self.resolve(key)
        };
        let key_deserializer = LenientDeserializer {
            value: UntypedValue::Text(key),
            mode,
            is_retry: false,
        };
        seed.deserialize(key_deserializer).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        let Some(MapEntry { key, value }) = self.current.take() else {
            return Err(Error::custom("a value was asked for before its key"));
        };
        seed.deserialize(value)
            .map_err(|cause| Error::custom(format_args!("field `{key:.100}`: {cause}")))
    }
}
