//! Reads the description of options out of their struct's JSON Schema.

use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::Value;

use super::{OptionKind, OptionSet, OptionSpec};

impl OptionSet {
    /// The options that are the fields of `O`.
    pub(crate) fn of<O: JsonSchema>(title: &str) -> Self {
        let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
        let schema = settings.into_generator().into_root_schema_for::<O>();
        let schema = schema.as_value();

        let mut options = Vec::new();
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            let is_required = items(&schema["required"]).any(|required| required == name);
            options.push(describe(name, field, is_required));
        }
        Self {
            title: title.to_owned(),
            options,
        }
    }
}

fn describe(name: &str, field: &Value, is_required: bool) -> OptionSpec {
    let alternatives = alternatives(field);
    let choices: Vec<String> = alternatives
        .iter()
        .flat_map(|schema| items(&schema["enum"]).chain([&schema["const"]]))
        .filter_map(|choice| choice.as_str().map(String::from))
        .collect();
    let kind = if choices.is_empty() {
        kind_of(&alternatives)
    } else {
        OptionKind::Choice
    };

    let description = field["description"].as_str().unwrap_or_default();
    let description = description.replace('\n', " ");
    let (help, stated_default) = split_default(&description);
    let default = match (stated_default, &field["default"]) {
        (Some(stated), _) => Some(stated.to_owned()),
        (None, Value::String(text)) => Some(text.clone()),
        (None, Value::Number(number)) => Some(number.to_string()),
        (None, Value::Bool(true)) => Some("true".to_owned()),
        (None, _) => None,
    };

    let of_type = TypeBounds::of(field);
    OptionSpec {
        name: name.to_owned(),
        kind,
        choices,
        default,
        is_required,
        help: help.to_owned(),
        may_be_empty: field["minLength"] == 0,
        minimum: field["minimum"].as_i64().or(of_type.minimum),
        maximum: field["maximum"]
            .as_i64()
            .map(i128::from)
            .or(of_type.maximum),
        is_supported: is_supported(name, &alternatives),
    }
}

/// The bounds of an integer type, where its schema does not state them.
#[derive(Default)]
struct TypeBounds {
    minimum: Option<i64>,
    maximum: Option<i128>,
}

impl TypeBounds {
    fn of(field: &Value) -> Self {
        let (minimum, maximum) = match field["format"].as_str() {
            Some("int32") => (Some(i32::MIN.into()), i32::MAX.into()),
            Some("uint32") => (None, u32::MAX.into()),
            Some("int64" | "int") => (None, i64::MAX.into()),
            Some("uint64" | "uint") => (None, u64::MAX.into()),
            _ => return Self::default(),
        };
        Self {
            minimum,
            maximum: Some(maximum),
        }
    }
}

/// A family of options must be a map, and any other option a single value.
fn is_supported(name: &str, alternatives: &[&Value]) -> bool {
    let has_type = |wanted: &str| {
        let mut types = alternatives
            .iter()
            .flat_map(|schema| items(&schema["type"]).chain([&schema["type"]]));
        types.any(|name| name == wanted)
    };
    !has_type("array") && has_type("object") == name.ends_with('*')
}

/// A default that is no fixed value is stated in words at the end of the doc comment, as for an
/// app's parameters: `[default: the system's]`.
fn split_default(description: &str) -> (&str, Option<&str>) {
    let stated = description
        .strip_suffix(']')
        .and_then(|rest| rest.rsplit_once(" [default: "));
    match stated {
        Some((help, default)) => (help, Some(default)),
        None => (description, None),
    }
}

/// A schema and all those that it consists of. An `Option` or an enum has several.
fn alternatives(schema: &Value) -> Vec<&Value> {
    let mut all = vec![schema];
    for part in items(&schema["anyOf"]).chain(items(&schema["oneOf"])) {
        all.extend(alternatives(part));
    }
    all
}

fn kind_of(alternatives: &[&Value]) -> OptionKind {
    for schema in alternatives {
        match schema["format"].as_str() {
            Some("size") => return OptionKind::Size,
            Some("span") => return OptionKind::Span,
            Some("time-zone") => return OptionKind::TimeZone,
            Some("path") => return OptionKind::Path,
            _ => {}
        }
        for name in items(&schema["type"]).chain([&schema["type"]]) {
            match name.as_str() {
                Some("boolean") => return OptionKind::Switch,
                Some("integer") => return OptionKind::Integer,
                Some("number") => return OptionKind::Number,
                _ => {}
            }
        }
    }
    OptionKind::Text
}

/// The items of a JSON array, or none for any other value.
fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
