//! Stored values as JSON that a person can read and edit, and the way back.
//!
//! # Invariants
//!
//! - A value comes back from its JSON unchanged. What JSON has no form for is an object with one
//!   tag: `{"$map": [[KEY, VALUE], …]}`, `{"$bytes": [BYTE, …]}`, `{"$float": "NaN"}` or
//!   `{"$extension": [TYPE, [BYTE, …]]}`.

use rmpv::Value;
use serde_json::{Map, Number, Value as Json, json};

use super::layout::{Field, Layout};
use crate::base::{Error, Result};

const MAP_TAG: &str = "$map";
const BYTES_TAG: &str = "$bytes";
const FLOAT_TAG: &str = "$float";
const EXTENSION_TAG: &str = "$extension";

/// A stored value as JSON, with the names that its layout gives to Tejo's own fields.
pub(crate) fn to_readable(value: &Value, layout: Layout) -> Json {
    match (value, layout) {
        (Value::Array(items), Layout::Present(inner)) if items.len() == 1 => {
            to_readable(&items[0], *inner)
        }
        (Value::Array(items), Layout::Tuple(fields)) if items.len() == fields.len() => {
            let shown = fields.iter().zip(items).filter_map(show_field);
            Json::Object(shown.collect())
        }
        (Value::Array(items), _) => {
            let item_layout = item_layout(layout);
            let shown = items.iter().map(|item| to_readable(item, item_layout));
            Json::Array(shown.collect())
        }
        (Value::Map(entries), _) => show_map(entries, layout),
        (Value::Nil, _) => Json::Null,
        (Value::Boolean(value), _) => json!(value),
        (Value::Integer(number), _) => match number.as_i64() {
            Some(signed) => json!(signed),
            None => json!(number.as_u64()),
        },
        (Value::F32(number), _) => show_float(f64::from(*number)),
        (Value::F64(number), _) => show_float(*number),
        (Value::String(text), _) => json!(String::from_utf8_lossy(text.as_bytes())),
        (Value::Binary(bytes), _) => json!({ BYTES_TAG: bytes }),
        (Value::Ext(kind, bytes), _) => json!({ EXTENSION_TAG: [kind, bytes] }),
    }
}

/// The layout of each item of a list, or of each value of a map.
fn item_layout(collection: Layout) -> Layout {
    match collection {
        Layout::List(item) | Layout::Map(item) => *item,
        _ => Layout::Own,
    }
}

/// A value that is not present is left out, which tells it from one that is present and null.
fn show_field((field, value): (&Field, &Value)) -> Option<(String, Json)> {
    let is_absent = value.is_nil() && matches!(field.layout, Layout::Present(_));
    (!is_absent).then(|| (field.shown.to_owned(), to_readable(value, field.layout)))
}

fn show_float(number: f64) -> Json {
    match Number::from_f64(number) {
        Some(finite) => Json::Number(finite),
        None => json!({ FLOAT_TAG: number.to_string() }),
    }
}

fn show_map(entries: &[(Value, Value)], layout: Layout) -> Json {
    let value_layout = item_layout(layout);
    let names: Option<Vec<_>> = entries.iter().map(|(key, _)| key.as_str()).collect();
    let looks_tagged = |names: &Vec<&str>| matches!(names[..], [only] if only.starts_with('$'));
    let Some(names) = names.filter(|names| !looks_tagged(names)) else {
        let show_pair = |(key, value): &(Value, Value)| {
            [
                to_readable(key, Layout::Own),
                to_readable(value, value_layout),
            ]
        };
        let pairs: Vec<_> = entries.iter().map(show_pair).collect();
        return json!({ MAP_TAG: pairs });
    };

    let mut object = Map::new();
    for (name, (_, value)) in names.into_iter().zip(entries) {
        object.extend(match find_field(layout, |field| field.stored == name) {
            Some(field) => show_field((field, value)),
            None => Some((name.to_owned(), to_readable(value, value_layout))),
        });
    }
    Json::Object(object)
}

fn find_field(layout: Layout, is_wanted: impl Fn(&Field) -> bool) -> Option<&'static Field> {
    match layout {
        Layout::Struct(fields) => fields.iter().find(|field| is_wanted(field)),
        _ => None,
    }
}

/// The stored value for what [`to_readable`] has made.
pub(crate) fn from_readable(json: Json, layout: Layout) -> Result<Value> {
    if let Layout::Present(inner) = layout {
        return Ok(Value::Array(vec![from_readable(json, *inner)?]));
    }
    Ok(match json {
        Json::Null => Value::Nil,
        Json::Bool(value) => value.into(),
        Json::Number(number) => match (number.as_u64(), number.as_i64()) {
            (Some(unsigned), _) => unsigned.into(),
            (None, Some(signed)) => signed.into(),
            (None, None) => number.as_f64().map_or(Value::Nil, Value::F64),
        },
        Json::String(text) => text.into(),
        Json::Array(items) => {
            let read_item = |item| from_readable(item, item_layout(layout));
            Value::Array(items.into_iter().map(read_item).collect::<Result<_>>()?)
        }
        Json::Object(object) => match layout {
            Layout::Tuple(fields) => read_tuple(object, fields)?,
            _ => read_object(object, layout)?,
        },
    })
}

fn read_tuple(mut object: Map<String, Json>, fields: &[Field]) -> Result<Value> {
    let mut elements = Vec::new();
    for field in fields {
        elements.push(match (object.remove(field.shown), field.layout) {
            (Some(json), layout) => from_readable(json, layout)?,
            (None, Layout::Present(_)) => Value::Nil,
            (None, _) => return Err(Error::permanent(format!("`{}` is missing", field.shown))),
        });
    }
    match object.keys().next() {
        Some(name) => Err(Error::permanent(format!("there is no field `{name}`"))),
        None => Ok(Value::Array(elements)),
    }
}

fn read_object(object: Map<String, Json>, layout: Layout) -> Result<Value> {
    let has_one_member = object.len() == 1;
    let mut entries = Vec::new();
    for (name, json) in object {
        if has_one_member && name.starts_with('$') {
            return read_tagged(&name, json, item_layout(layout));
        }
        entries.push(match find_field(layout, |field| field.shown == name) {
            Some(field) => (field.stored.into(), from_readable(json, field.layout)?),
            None => (name.into(), from_readable(json, item_layout(layout))?),
        });
    }
    Ok(Value::Map(entries))
}

fn read_tagged(tag: &str, content: Json, value_layout: Layout) -> Result<Value> {
    let malformed = |cause: serde_json::Error| Error::permanent(format!("in `{tag}`: {cause}"));
    match tag {
        MAP_TAG => {
            let pairs: Vec<[Json; 2]> = serde_json::from_value(content).map_err(malformed)?;
            let mut entries = Vec::new();
            for [key, value] in pairs {
                let key = from_readable(key, Layout::Own)?;
                entries.push((key, from_readable(value, value_layout)?));
            }
            Ok(Value::Map(entries))
        }
        BYTES_TAG => serde_json::from_value(content)
            .map(Value::Binary)
            .map_err(malformed),
        FLOAT_TAG => match content.as_str().and_then(|text| text.parse().ok()) {
            Some(number) => Ok(Value::F64(number)),
            None => Err(Error::permanent(format!("`{tag}` is not NaN, inf or -inf"))),
        },
        EXTENSION_TAG => {
            let (kind, bytes) = serde_json::from_value(content).map_err(malformed)?;
            Ok(Value::Ext(kind, bytes))
        }
        _ => Ok(Value::Map(vec![(
            tag.into(),
            from_readable(content, value_layout)?,
        )])),
    }
}
