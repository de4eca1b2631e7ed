//! Makes flags from a struct's JSON Schema, and the struct from the flags by way of JSON.
//!
//! A job's parameters go the same way, so one struct defines an app's flags, its TOML and its JSON.
//!
//! A value may be a URL with a password, so no error quotes one without removing that.

mod flag;

use clap::{Arg, ArgMatches, Command};
use flag::{Flag, as_help, flag_name};
use schemars::{JsonSchema, generate::SchemaSettings};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use tejo_connectors::without_passwords;
use tejo_core::{Error, Result};
use tejo_jobs::ParamError;

/// The flags for the fields of one struct.
pub(crate) struct Flags {
    flags: Vec<Flag>,
    /// The struct's schema, with no references in it.
    schema: Value,
}

impl Flags {
    pub(crate) fn of<T: JsonSchema>() -> Self {
        let mut settings = SchemaSettings::draft2020_12();
        settings.inline_subschemas = true;
        let generator = settings.into_generator();
        let schema = generator.into_root_schema_for::<T>().to_value();

        let required = schema["required"].as_array();
        let mut flags = Vec::new();
        if let Value::Object(properties) = &schema["properties"] {
            for (field, property) in properties {
                let is_required = required.is_some_and(|all| all.iter().any(|name| name == field));
                flags.push(Flag::new(field, property, is_required));
            }
        }
        Self { flags, schema }
    }

    /// Removes the flags that `other` has too. So an app's own parameter keeps its name, and the
    /// command's option of that name has its default.
    pub(crate) fn without(mut self, other: &Self) -> Self {
        self.flags.retain(|flag| !other.has_field(&flag.field));
        self
    }

    pub(crate) fn schema(&self) -> &Value {
        &self.schema
    }

    /// The first paragraph of the struct's doc comment.
    pub(crate) fn summary(&self) -> String {
        let description = self.schema["description"].as_str().unwrap_or_default();
        as_help(description.split("\n\n").next().unwrap_or_default())
    }

    pub(crate) fn fields(&self) -> impl Iterator<Item = &str> {
        self.flags.iter().map(|flag| &*flag.field)
    }

    pub(crate) fn has_field(&self, name: &str) -> bool {
        self.fields().any(|field| field == name)
    }

    /// The arguments for clap. Those of the fields that have no default are required.
    pub(crate) fn args(&self) -> Vec<Arg> {
        self.flags.iter().map(Flag::arg).collect()
    }

    /// A command that has these flags, and the struct's summary as its help.
    pub(crate) fn command(&self, name: &'static str) -> Command {
        Command::new(name).about(self.summary()).args(self.args())
    }

    /// The flags that were given on the command line, as a JSON object.
    pub(crate) fn values(&self, matches: &ArgMatches) -> Result<Value> {
        let mut object = Map::new();
        for flag in &self.flags {
            if let Some(value) = flag.value_in_matches(matches).map_err(usage_error)? {
                object.insert(flag.field.clone(), value);
            }
        }
        Ok(object.into())
    }

    /// Makes the struct from the flags that were given on the command line.
    pub(crate) fn parse<T: DeserializeOwned>(&self, matches: &ArgMatches) -> Result<T> {
        from_json(self.values(matches)?).map_err(usage_error)
    }

    /// Those of a job's parameters that are these flags, as a JSON object.
    pub(crate) fn values_in_job(&self, params: &Map<String, Value>) -> Result<Value, ParamError> {
        let mut object = Map::new();
        for flag in &self.flags {
            if let Some(value) = flag.value_in_job(params.get(&flag.field))? {
                object.insert(flag.field.clone(), value);
            }
        }
        Ok(object.into())
    }

    /// Makes up the endpoints that were not given, so that a graph can be drawn without them.
    pub(crate) fn fill_in_endpoints(&self, values: &mut Value) {
        for flag in &self.flags {
            if flag.is_required_endpoint() && values[&flag.field].is_null() {
                values[&flag.field] = format!("{}.jsonl", flag.field).into();
            }
        }
    }
}

/// Makes a struct from the values of its flags.
pub(crate) fn from_json<T: DeserializeOwned>(values: Value) -> Result<T, ParamError> {
    serde_path_to_error::deserialize(values).map_err(|cause| ParamError {
        param: cause.path().iter().next().map(ToString::to_string),
        message: without_passwords(&cause.inner().to_string()),
    })
}

/// Makes a struct from its flags on the command line.
pub(crate) fn from_matches<T: DeserializeOwned + JsonSchema>(matches: &ArgMatches) -> Result<T> {
    Flags::of::<T>().parse(matches)
}

/// Words an error in a parameter for the user who typed it as a flag.
pub(crate) fn usage_error(cause: ParamError) -> Error {
    let error = Error::usage(cause.message);
    match cause.param {
        Some(param) => error.at(format_args!("--{}", flag_name(&param))),
        None => error,
    }
}
