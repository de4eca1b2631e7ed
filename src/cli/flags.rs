//! Makes flags from a struct's JSON Schema, and the struct from the flags by way of JSON.

use clap::{Arg, ArgAction, ArgMatches, builder::PossibleValuesParser};
use schemars::{JsonSchema, generate::SchemaSettings};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::{Error, Result, io::without_passwords};

pub(super) struct Flags {
    about: String,
    flags: Vec<Flag>,
}

struct Flag {
    field: String,
    help: String,
    required: bool,
    default: Option<String>,
    kind: Kind,
    many: bool,
}

enum Kind {
    Switch,
    Number {
        whole: bool,
    },
    Choice(Vec<String>),
    /// With the schema's `format`.
    Text(String),
}

fn text(schema: &Value, key: &str) -> String {
    schema[key].as_str().unwrap_or_default().to_owned()
}

/// A schema and the alternatives that it consists of, as an `Option` or an enum does.
fn alternatives(schema: &Value) -> Vec<&Value> {
    let nested = ["anyOf", "oneOf", "allOf"].iter().filter_map(|key| schema[key].as_array()).flatten();
    std::iter::once(schema).chain(nested.flat_map(alternatives)).collect()
}

impl Kind {
    /// The kind of a value, and whether the field is a list of them.
    fn of(schema: &Value) -> (Self, bool) {
        let parts = alternatives(schema);
        let is = |name: &str| {
            parts.iter().any(|part| {
                part["type"] == name || part["type"].as_array().is_some_and(|types| types.contains(&name.into()))
            })
        };
        let values =
            parts.iter().flat_map(|part| part["enum"].as_array().into_iter().flatten().chain([&part["const"]]));
        let choices: Vec<_> = values.filter_map(Value::as_str).map(String::from).collect();
        let kind = match parts.iter().find_map(|part| part.get("items")) {
            Some(item) => return (Self::of(item).0, true),
            None if !choices.is_empty() => Self::Choice(choices),
            None if is("boolean") => Self::Switch,
            None if is("integer") || is("number") => Self::Number { whole: is("integer") },
            None => Self::Text(parts.iter().map(|part| text(part, "format")).collect()),
        };
        (kind, false)
    }
}

fn flag_name(field: &str) -> String {
    field.replace('_', "-")
}

impl Flag {
    fn arg(&self, enforce: bool) -> Arg {
        let default = self.default.as_ref().map(|default| format!(" [default: {default}]")).unwrap_or_default();
        let arg = Arg::new(&self.field).long(flag_name(&self.field)).help(format!("{}{default}", self.help));
        let arg = arg.required(self.required && enforce && !matches!(self.kind, Kind::Switch));
        let arg = if self.many { arg.action(ArgAction::Append).value_delimiter(',') } else { arg };
        match &self.kind {
            Kind::Switch => arg
                .value_name("BOOL")
                .num_args(0..=1)
                .require_equals(true)
                .default_missing_value("true")
                .hide_possible_values(true)
                .value_parser(["true", "false"]),
            Kind::Number { .. } => arg.value_name("N").allow_negative_numbers(true),
            Kind::Choice(choices) => arg.value_name("NAME").value_parser(PossibleValuesParser::new(choices)),
            Kind::Text(format) => arg.value_name(match format.as_str() {
                "span" => "DURATION".to_owned(),
                "" => "TEXT".to_owned(),
                format => format.to_uppercase(),
            }),
        }
    }

    fn value(&self, given: &str) -> Result<Value> {
        let (flag, shown) = (flag_name(&self.field), without_passwords(given));
        let number = |what| Error::usage(format!("--{flag}: `{shown}` is not {what}"));
        match self.kind {
            Kind::Switch => Ok((given == "true").into()),
            Kind::Number { whole: true } => given
                .parse::<i64>()
                .map(Value::from)
                .or_else(|_| given.parse::<u64>().map(Value::from))
                .map_err(|_| number("a whole number")),
            Kind::Number { whole: false } => given
                .parse()
                .ok()
                .and_then(serde_json::Number::from_f64)
                .map(Value::from)
                .ok_or_else(|| number("a number")),
            Kind::Choice(_) | Kind::Text(_) => Ok(given.into()),
        }
    }
}

impl Flags {
    pub(super) fn of<T: JsonSchema>() -> Self {
        let generator =
            SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true).into_generator();
        let schema = generator.into_root_schema_for::<T>().to_value();
        let flag = |(field, property): (&String, &Value)| {
            let (kind, many) = Kind::of(property);
            let default = match &property["default"] {
                Value::Null | Value::Bool(false) | Value::Array(_) => None,
                Value::String(text) => Some(text.clone()),
                other => Some(other.to_string()),
            };
            let required =
                schema["required"].as_array().is_some_and(|required| required.contains(&field.as_str().into()));
            let help = text(property, "description").replace('\n', " ").trim_end_matches('.').to_owned();
            Flag { field: field.clone(), help, required, default, kind, many }
        };
        Self {
            about: text(&schema, "description"),
            flags: schema["properties"].as_object().into_iter().flatten().map(flag).collect(),
        }
    }

    /// The first paragraph of the struct's doc comment.
    pub(super) fn summary(&self) -> String {
        self.about.split("\n\n").next().unwrap_or_default().replace('\n', " ").trim_end_matches('.').to_owned()
    }

    pub(super) fn shared_with(&self, other: &Self) -> Option<&str> {
        self.flags.iter().map(|flag| &*flag.field).find(|field| other.flags.iter().any(|flag| flag.field == *field))
    }

    /// With `enforce`, the flags of fields that have no default must be given.
    pub(super) fn args(&self, enforce: bool) -> Vec<Arg> {
        self.flags.iter().map(|flag| flag.arg(enforce)).collect()
    }

    pub(super) fn command(&self, name: &'static str, enforce: bool) -> clap::Command {
        clap::Command::new(name).about(self.summary()).args(self.args(enforce))
    }

    /// The flags that were given, as a JSON object.
    pub(super) fn values(&self, matches: &ArgMatches) -> Result<Value> {
        let mut object = Map::new();
        for flag in &self.flags {
            let given = matches.get_many::<String>(&flag.field).into_iter().flatten();
            let mut values: Vec<_> = given.map(|given| flag.value(given)).collect::<Result<_>>()?;
            let absent = (flag.required && matches!(flag.kind, Kind::Switch)).then_some(false.into());
            let value = if flag.many && !values.is_empty() { Some(values.into()) } else { values.pop().or(absent) };
            object.extend(value.map(|value| (flag.field.clone(), value)));
        }
        Ok(object.into())
    }

    /// Fills in the endpoints that were not given, so that a graph can be drawn without them.
    pub(super) fn with_placeholders(&self, mut values: Value) -> Value {
        for flag in self
            .flags
            .iter()
            .filter(|flag| flag.required && matches!(&flag.kind, Kind::Text(format) if format == "endpoint"))
        {
            if values[&flag.field].is_null() {
                values[&flag.field] = format!("{}.jsonl", flag.field).into();
            }
        }
        values
    }
}

pub(super) fn parse<T: DeserializeOwned>(values: Value) -> Result<T> {
    serde_path_to_error::deserialize(values).map_err(|mistake| match mistake.path().iter().next() {
        Some(field) => Error::usage(format!(
            "--{flag}: {cause}",
            flag = flag_name(&field.to_string()),
            cause = without_passwords(&mistake.inner().to_string())
        )),
        None => Error::usage(mistake.inner()),
    })
}
