//! Makes flags from a struct's JSON Schema, and the struct from the flags by way of JSON.

use clap::{Arg, ArgAction, ArgMatches, builder::PossibleValuesParser};
use schemars::{JsonSchema, generate::SchemaSettings};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use tejo_connectors::without_passwords;
use tejo_core::{Error, Result};
use tejo_jobs::ParamError;
use tejo_operators::without_passwords;

pub(crate) struct Flags {
    about: String,
    flags: Vec<Flag>,
    pub(crate) schema: Value,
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
    let nested = ["anyOf", "oneOf", "allOf"]
        .iter()
        .filter_map(|key| schema[key].as_array())
        .flatten();
    std::iter::once(schema)
        .chain(nested.flat_map(alternatives))
        .collect()
}

impl Kind {
    /// The kind of a value, and whether the field is a list of them.
    fn of(schema: &Value) -> (Self, bool) {
        let parts = alternatives(schema);
        let is = |name: &str| {
            parts.iter().any(|part| {
                part["type"] == name
                    || part["type"]
                        .as_array()
                        .is_some_and(|types| types.contains(&name.into()))
            })
        };
        let values = parts.iter().flat_map(|part| {
            part["enum"]
                .as_array()
                .into_iter()
                .flatten()
                .chain([&part["const"]])
        });
        let choices: Vec<_> = values.filter_map(Value::as_str).map(String::from).collect();
        let kind = match parts.iter().find_map(|part| part.get("items")) {
            Some(item) => return (Self::of(item).0, true),
            None if !choices.is_empty() => Self::Choice(choices),
            None if is("boolean") => Self::Switch,
            None if is("integer") || is("number") => Self::Number {
                whole: is("integer"),
            },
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
        let default = self
            .default
            .as_ref()
            .map(|default| format!(" [default: {default}]"))
            .unwrap_or_default();
        let arg = Arg::new(&self.field)
            .long(flag_name(&self.field))
            .help(format!("{}{default}", self.help));
        let arg = arg.required(self.required && enforce && !matches!(self.kind, Kind::Switch));
        let arg = if self.many {
            arg.action(ArgAction::Append).value_delimiter(',')
        } else {
            arg
        };
        match &self.kind {
            Kind::Switch => arg
                .value_name("BOOL")
                .num_args(0..=1)
                .require_equals(true)
                .default_missing_value("true")
                .hide_possible_values(true)
                .value_parser(["true", "false"]),
            Kind::Number { .. } => arg.value_name("N").allow_negative_numbers(true),
            Kind::Choice(choices) => arg
                .value_name("NAME")
                .value_parser(PossibleValuesParser::new(choices)),
            Kind::Text(format) => arg.value_name(match format.as_str() {
                "span" => "DURATION".to_owned(),
                "" => "TEXT".to_owned(),
                format => format.to_uppercase(),
            }),
        }
    }

    /// The value of some text, or why it has none.
    fn value(&self, given: &str) -> Result<Value, String> {
        let number =
            |what: &str| format!("`{shown}` is not {what}", shown = without_passwords(given));
        match &self.kind {
            Kind::Switch => given
                .parse::<bool>()
                .map(Value::from)
                .map_err(|_| number("`true` or `false`")),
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
            Kind::Choice(choices) if !choices.iter().any(|choice| choice == given) => {
                Err(number(&format!("one of: {}", choices.join(", "))))
            }
            Kind::Choice(_) | Kind::Text(_) => Ok(given.into()),
        }
    }

    /// A value from a job, where text may stand for anything that it would on the command line.
    fn adapt(&self, given: &Value) -> Result<Value, String> {
        let one = |given: &Value| {
            given
                .as_str()
                .map_or_else(|| Ok(given.clone()), |text| self.value(text))
        };
        match given {
            Value::String(text) if self.many => {
                text.split(',').map(|item| self.value(item)).collect()
            }
            Value::Array(items) if self.many => items.iter().map(one).collect(),
            _ => one(given),
        }
    }
}

impl Flags {
    pub(crate) fn of<T: JsonSchema>() -> Self {
        let generator = SchemaSettings::draft2020_12()
            .with(|settings| settings.inline_subschemas = true)
            .into_generator();
        let schema = generator.into_root_schema_for::<T>().to_value();
        let flag = |(field, property): (&String, &Value)| {
            let (kind, many) = Kind::of(property);
            let default = match &property["default"] {
                Value::Null | Value::Bool(false) | Value::Array(_) => None,
                Value::String(text) => Some(text.clone()),
                other => Some(other.to_string()),
            };
            let required = schema["required"]
                .as_array()
                .is_some_and(|required| required.contains(&field.as_str().into()));
            let help = text(property, "description")
                .replace('\n', " ")
                .trim_end_matches('.')
                .to_owned();
            Flag {
                field: field.clone(),
                help,
                required,
                default,
                kind,
                many,
            }
        };
        Self {
            about: text(&schema, "description"),
            flags: schema["properties"]
                .as_object()
                .into_iter()
                .flatten()
                .map(flag)
                .collect(),
            schema,
        }
    }

    /// The first paragraph of the struct's doc comment.
    pub(crate) fn summary(&self) -> String {
        self.about
            .split("\n\n")
            .next()
            .unwrap_or_default()
            .replace('\n', " ")
            .trim_end_matches('.')
            .to_owned()
    }

    /// An app's own parameter keeps its name, and the flag of the command then has its default.
    pub(crate) fn without(mut self, app: &Self) -> Self {
        self.flags
            .retain(|flag| app.fields().all(|field| field != flag.field));
        self
    }

    /// With `enforce`, the flags of fields that have no default must be given.
    pub(crate) fn args(&self, enforce: bool) -> Vec<Arg> {
        self.flags.iter().map(|flag| flag.arg(enforce)).collect()
    }

    pub(crate) fn command(&self, name: &'static str, enforce: bool) -> clap::Command {
        clap::Command::new(name)
            .about(self.summary())
            .args(self.args(enforce))
    }

    /// The flags that were given, as a JSON object.
    pub(crate) fn values(&self, matches: &ArgMatches) -> Result<Value> {
        let mut object = Map::new();
        for flag in &self.flags {
            let given = matches
                .get_many::<String>(&flag.field)
                .into_iter()
                .flatten();
            let values = given
                .map(|given| flag.value(given))
                .collect::<Result<Vec<_>, _>>();
            let mut values = values.map_err(|message| {
                of_flag(ParamError {
                    param: Some(flag.field.clone()),
                    message,
                })
            })?;
            let absent =
                (flag.required && matches!(flag.kind, Kind::Switch)).then_some(false.into());
            let value = if flag.many && !values.is_empty() {
                Some(values.into())
            } else {
                values.pop().or(absent)
            };
            object.extend(value.map(|value| (flag.field.clone(), value)));
        }
        Ok(object.into())
    }

    pub(crate) fn fields(&self) -> impl Iterator<Item = &str> + Clone {
        self.flags.iter().map(|flag| &*flag.field)
    }

    /// Those of a job's parameters that are these flags, as a JSON object.
    pub(crate) fn pick(&self, params: &Map<String, Value>) -> Result<Value, ParamError> {
        let mut object = Map::new();
        for flag in &self.flags {
            let value = match params.get(&flag.field).filter(|given| !given.is_null()) {
                Some(given) => flag.adapt(given).map(Some),
                None if flag.required && matches!(flag.kind, Kind::Switch) => {
                    Ok(Some(false.into()))
                }
                None if flag.required => Err(format!("it is missing. {}", flag.help)),
                None => Ok(None),
            };
            let value = value.map_err(|message| ParamError {
                param: Some(flag.field.clone()),
                message,
            })?;
            object.extend(value.map(|value| (flag.field.clone(), value)));
        }
        Ok(object.into())
    }

    /// Fills in the endpoints that were not given, so that a graph can be drawn without them.
    pub(crate) fn with_placeholders(&self, mut values: Value) -> Value {
        for flag in self.flags.iter().filter(|flag| {
            flag.required && matches!(&flag.kind, Kind::Text(format) if format == "endpoint")
        }) {
            if values[&flag.field].is_null() {
                values[&flag.field] = format!("{}.jsonl", flag.field).into();
            }
        }
        values
    }
}

pub(crate) fn parse<T: DeserializeOwned>(values: Value) -> Result<T, ParamError> {
    serde_path_to_error::deserialize(values).map_err(|mistake| ParamError {
        param: mistake.path().iter().next().map(ToString::to_string),
        message: without_passwords(&mistake.inner().to_string()),
    })
}

/// The flags of a struct, as they were given.
pub(crate) fn given<T: DeserializeOwned + JsonSchema>(matches: &ArgMatches) -> Result<T> {
    parse(Flags::of::<T>().values(matches)?).map_err(of_flag)
}

/// The error for someone who typed flags.
pub(crate) fn of_flag(ParamError { param, message }: ParamError) -> Error {
    Error::usage(param.map_or(message.clone(), |param| {
        format!("--{flag}: {message}", flag = flag_name(&param))
    }))
}
