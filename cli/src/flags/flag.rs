//! One flag: how it is derived from a field's JSON Schema, and how its text becomes a JSON value.

use clap::{Arg, ArgAction, ArgMatches, builder::PossibleValuesParser};
use serde_json::{Number, Value};
use tejo_connectors::without_passwords;
use tejo_jobs::ParamError;

/// The flag for one field of a struct.
pub(super) struct Flag {
    /// The field's name, with `_` where the flag has `-`.
    pub(super) field: String,
    help: String,
    /// The default, as the help shows it.
    default: Option<String>,
    /// Whether the field has no default.
    is_required: bool,
    /// The type of the flag's value, or of each of its values if it is a list.
    value_type: ValueType,
    is_list: bool,
}

enum ValueType {
    Bool,
    Integer,
    Float,
    /// One of these names.
    Choice(Vec<String>),
    Text {
        /// The schema's `format`, such as `endpoint`. It is empty for plain text.
        format: String,
    },
}

/// The name of a field's flag, without the leading `--`.
pub(super) fn flag_name(field: &str) -> String {
    field.replace('_', "-")
}

/// A schema and the alternatives that it consists of, as that of an `Option` or an enum does.
fn alternatives(schema: &Value) -> Vec<&Value> {
    let mut all = vec![schema];
    for keyword in ["anyOf", "oneOf", "allOf"] {
        if let Value::Array(nested) = &schema[keyword] {
            all.extend(nested.iter().flat_map(alternatives));
        }
    }
    all
}

/// The schema of a list's items, or `None` if `schema` is not that of a list.
fn item_schema(schema: &Value) -> Option<&Value> {
    let mut alternatives = alternatives(schema).into_iter();
    alternatives.find_map(|alternative| alternative.get("items"))
}

fn has_type(schema: &Value, name: &str) -> bool {
    match &schema["type"] {
        Value::Array(types) => types.iter().any(|own| own == name),
        single => single == name,
    }
}

impl ValueType {
    fn of(schema: &Value) -> Self {
        if let Some(item) = item_schema(schema) {
            return Self::of(item);
        }
        let alternatives = alternatives(schema);
        let allows = |name| alternatives.iter().any(|schema| has_type(schema, name));

        let mut choices = Vec::new();
        let mut format = String::new();
        for alternative in &alternatives {
            if let Value::Array(values) = &alternative["enum"] {
                choices.extend(values.iter().filter_map(Value::as_str).map(String::from));
            }
            if let Value::String(value) = &alternative["const"] {
                choices.push(value.clone());
            }
            format += alternative["format"].as_str().unwrap_or_default();
        }

        if !choices.is_empty() {
            Self::Choice(choices)
        } else if allows("boolean") {
            Self::Bool
        } else if allows("integer") {
            Self::Integer
        } else if allows("number") {
            Self::Float
        } else {
            Self::Text { format }
        }
    }

    /// Parses one value. The error says what was expected.
    fn parse(&self, text: &str) -> Result<Value, String> {
        match self {
            Self::Bool => {
                let value = text.parse::<bool>().ok();
                value.map(Value::from).ok_or("`true` or `false`".into())
            }
            Self::Integer => {
                let signed = text.parse::<i64>().map(Value::from);
                let value = signed.or_else(|_| text.parse::<u64>().map(Value::from));
                value.map_err(|_| "a whole number".into())
            }
            Self::Float => {
                let value = text.parse().ok().and_then(Number::from_f64);
                value.map(Value::from).ok_or("a number".into())
            }
            Self::Choice(choices) if !choices.iter().any(|choice| choice == text) => {
                Err(format!("one of: {}", choices.join(", ")))
            }
            Self::Choice(_) | Self::Text { .. } => Ok(text.into()),
        }
    }
}

impl Flag {
    pub(super) fn new(field: &str, schema: &Value, is_required: bool) -> Self {
        let default = match &schema["default"] {
            Value::Null | Value::Bool(false) | Value::Array(_) => None,
            Value::String(text) => Some(text.clone()),
            other => Some(other.to_string()),
        };
        Self {
            field: field.to_owned(),
            help: as_help(schema["description"].as_str().unwrap_or_default()),
            default,
            is_required,
            value_type: ValueType::of(schema),
            is_list: item_schema(schema).is_some(),
        }
    }

    /// Whether the flag is an endpoint that has no default.
    pub(super) fn is_required_endpoint(&self) -> bool {
        self.is_required
            && matches!(&self.value_type, ValueType::Text { format } if format == "endpoint")
    }

    /// Whether the field is a `bool` with no default. Its flag may be left out, and is then false.
    fn is_implicitly_false(&self) -> bool {
        self.is_required && matches!(self.value_type, ValueType::Bool)
    }

    pub(super) fn arg(&self) -> Arg {
        let help = match &self.default {
            Some(default) => format!("{help} [default: {default}]", help = self.help),
            None => self.help.clone(),
        };
        let mut arg = Arg::new(&self.field)
            .long(flag_name(&self.field))
            .help(help)
            .required(self.is_required && !self.is_implicitly_false());
        if self.is_list {
            arg = arg.action(ArgAction::Append).value_delimiter(',');
        }

        match &self.value_type {
            ValueType::Bool => arg
                .value_name("BOOL")
                .num_args(0..=1)
                .require_equals(true)
                .default_missing_value("true")
                .hide_possible_values(true)
                .value_parser(["true", "false"]),
            ValueType::Integer | ValueType::Float => {
                arg.value_name("N").allow_negative_numbers(true)
            }
            ValueType::Choice(choices) => arg
                .value_name("NAME")
                .value_parser(PossibleValuesParser::new(choices)),
            ValueType::Text { format } => arg.value_name(match format.as_str() {
                "span" => "DURATION".to_owned(),
                "" => "TEXT".to_owned(),
                format => format.to_uppercase(),
            }),
        }
    }

    /// The field's value from the command line, or `None` if the field is to have its default.
    pub(super) fn value_in_matches(
        &self,
        matches: &ArgMatches,
    ) -> Result<Option<Value>, ParamError> {
        let mut values = Vec::new();
        for text in matches.get_many::<String>(&self.field).unwrap_or_default() {
            values.push(self.parse(text)?);
        }

        if values.is_empty() {
            return Ok(self.is_implicitly_false().then_some(Value::Bool(false)));
        }
        if self.is_list {
            return Ok(Some(Value::Array(values)));
        }
        Ok(values.pop())
    }

    /// The field's value from what a job has for it, or `None` if the field is to have its default.
    /// In a job, text may stand for anything that it would on the command line.
    pub(super) fn value_in_job(&self, given: Option<&Value>) -> Result<Option<Value>, ParamError> {
        let value = match given {
            None | Some(Value::Null) => return self.value_if_missing_in_job(),
            Some(Value::String(text)) if self.is_list => {
                text.split(',').map(|item| self.parse(item)).collect()
            }
            Some(Value::Array(items)) if self.is_list => {
                items.iter().map(|item| self.parse_if_text(item)).collect()
            }
            Some(single) => self.parse_if_text(single),
        };
        value.map(Some)
    }

    fn value_if_missing_in_job(&self) -> Result<Option<Value>, ParamError> {
        if self.is_implicitly_false() {
            return Ok(Some(Value::Bool(false)));
        }
        if self.is_required {
            let message = format!("it is missing. {help}", help = self.help);
            return Err(ParamError::in_param(&self.field, message));
        }
        Ok(None)
    }

    fn parse_if_text(&self, value: &Value) -> Result<Value, ParamError> {
        match value {
            Value::String(text) => self.parse(text),
            other => Ok(other.clone()),
        }
    }

    fn parse(&self, text: &str) -> Result<Value, ParamError> {
        self.value_type.parse(text).map_err(|expected| {
            let shown = without_passwords(text);
            ParamError::in_param(&self.field, format!("`{shown}` is not {expected}"))
        })
    }
}

/// Turns a doc comment into help, which is one line with no full stop.
pub(super) fn as_help(doc_comment: &str) -> String {
    let line = doc_comment.replace('\n', " ");
    line.trim_end_matches('.').to_owned()
}
