//! Where records come from or go to, as users write it.

use std::{
    borrow::Cow,
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
    time::Duration,
};

use serde::{Deserialize, Deserializer};
use tejo_core::{Error, Result, Span};

/// A path, or `-` for standard input or output, with options after `?` as in `out/?roll_size=64MiB&roll_age=5m`.
///
/// Use it as the type of an app's parameter, so that a mistake is reported under the parameter's name.
#[derive(Clone, Debug)]
pub struct Endpoint {
    pub(super) place: Place,
    pub(super) options: Options,
    given: Vec<String>,
}

#[derive(Clone, Debug)]
pub(super) enum Place {
    Standard,
    Path(PathBuf),
}

#[derive(Clone, Debug)]
pub(super) struct Options {
    pub(super) max_record_size: usize,
    /// Whether a file is taken as lines, whatever it looks like.
    pub(super) strictly_lines: bool,
    pub(super) delivery: Delivery,
    pub(super) roll_size: u64,
    pub(super) roll_age: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Delivery {
    ExactlyOnce,
    AtLeastOnce,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            max_record_size: 16 << 20,
            strictly_lines: false,
            delivery: Delivery::ExactlyOnce,
            roll_size: 128 << 20,
            roll_age: Duration::from_secs(60),
        }
    }
}

impl Options {
    fn set(&mut self, name: &str, value: &str) -> Result {
        match (name, value) {
            ("format", "jsonl" | "ndjson") => self.strictly_lines = true,
            ("format", "json") => {}
            ("format", _) => return Err(Error::usage(format!("there is no format `{value}`; use `jsonl`"))),
            ("delivery", "exactly-once") => self.delivery = Delivery::ExactlyOnce,
            ("delivery", "at-least-once") => self.delivery = Delivery::AtLeastOnce,
            ("delivery", _) => {
                return Err(Error::usage(format!("`{value}` is neither `exactly-once` nor `at-least-once`")));
            }
            ("max_record_size", _) => self.max_record_size = size(value)?.min(1 << 30) as usize,
            ("roll_size", _) => self.roll_size = size(value)?,
            ("roll_age", _) => self.roll_age = value.parse::<Span>()?.into(),
            _ => {
                return Err(Error::usage(
                    "there is no such option; use `format`, `max_record_size`, `delivery`, `roll_size` or `roll_age`",
                ));
            }
        }
        Ok(())
    }
}

fn size(text: &str) -> Result<u64> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let units = [
        ("", 1),
        ("b", 1),
        ("kb", 1000),
        ("mb", 1_000_000),
        ("gb", 1_000_000_000),
        ("kib", 1 << 10),
        ("mib", 1 << 20),
        ("gib", 1 << 30),
    ];
    let unit = units.into_iter().find(|(name, _)| unit.eq_ignore_ascii_case(name));
    let size = number.parse::<u64>().ok().zip(unit).and_then(|(number, (_, unit))| number.checked_mul(unit));
    size.filter(|&size| size > 0)
        .ok_or_else(|| Error::usage(format!("`{text}` is not a size; write it as 4096, 500kB or 64MiB")))
}

impl Endpoint {
    /// The path, if it is one.
    pub fn path(&self) -> Option<&Path> {
        match &self.place {
            Place::Path(path) => Some(path),
            Place::Standard => None,
        }
    }

    /// Refuses an option that would have no effect on `what`.
    pub(super) fn check_options(&self, what: &str, known: &[&str]) -> Result {
        match self.given.iter().find(|name| !known.contains(&name.as_str())) {
            Some(name) => {
                Err(Error::usage(format!("the option `{name}` of {self} does not apply to {what}; remove it")))
            }
            None => Ok(()),
        }
    }
}

/// Only the scheme is shown, because the rest of a URL may hold a password.
fn unsupported(scheme: &str) -> Error {
    let feature = match scheme.to_ascii_lowercase().as_str() {
        "amqp" | "amqps" => "rabbitmq",
        "redis" | "rediss" => "redis",
        "kafka" => "kafka",
        "tcp" => "tcp",
        _ => {
            return Error::usage(format!(
                "there is no endpoint `{scheme}://`; give a path, or `-` for standard input or output"
            ));
        }
    };
    Error::usage(format!(
        "`{scheme}://` needs the `{feature}` feature, which this build does not have; give a path or `-`"
    ))
}

impl FromStr for Endpoint {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if let Some((scheme, _)) =
            text.split_once("://").filter(|(scheme, _)| scheme.bytes().all(|c| c.is_ascii_alphanumeric()))
        {
            return Err(unsupported(scheme));
        }
        let (place, query) = text.rsplit_once('?').filter(|(_, query)| query.contains('=')).unwrap_or((text, ""));
        let mut endpoint = match place {
            "" => return Err(Error::usage("an endpoint is empty; give a path, or `-` for standard input or output")),
            "-" => Self { place: Place::Standard, options: Options::default(), given: Vec::new() },
            path => Path::new(path).into_endpoint()?,
        };
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            endpoint
                .options
                .set(name, value)
                .map_err(|mistake| mistake.at(format_args!("option `{name}` of {place}")))?;
            endpoint.given.push(name.to_owned());
        }
        Ok(endpoint)
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path().unwrap_or(Path::new("-")).display().fmt(f)
    }
}

impl<'de> Deserialize<'de> for Endpoint {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

impl schemars::JsonSchema for Endpoint {
    fn schema_name() -> Cow<'static, str> {
        "Endpoint".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({ "type": "string", "format": "endpoint" })
    }
}

/// An [`Endpoint`], text that is parsed as one, or a path that is taken as it is.
pub trait IntoEndpoint {
    /// The endpoint.
    fn into_endpoint(self) -> Result<Endpoint>;
}

impl IntoEndpoint for Endpoint {
    fn into_endpoint(self) -> Result<Endpoint> {
        Ok(self)
    }
}

impl IntoEndpoint for PathBuf {
    fn into_endpoint(self) -> Result<Endpoint> {
        Ok(Endpoint { place: Place::Path(self), options: Options::default(), given: Vec::new() })
    }
}

macro_rules! into_endpoint {
    ($($from:ty => |$value:ident| $convert:expr;)*) => {$(
        impl IntoEndpoint for $from {
            fn into_endpoint(self) -> Result<Endpoint> {
                let $value = self;
                $convert
            }
        }
    )*};
}

into_endpoint! {
    &Endpoint => |endpoint| Ok(endpoint.clone());
    &Path => |path| path.to_owned().into_endpoint();
    &PathBuf => |path| path.clone().into_endpoint();
    &str => |text| text.parse();
    &String => |text| text.parse();
    String => |text| text.parse();
}
