//! Where records come from or go to, as users write it.

mod options;
mod server;

use std::{
    borrow::Cow,
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
};

pub(super) use options::{Delivery, Options};
use serde::{Deserialize, Deserializer};
pub use server::without_passwords;
pub(super) use server::{Protocol, Server};
use tejo_core::{Error, Result};

/// A path, `-` for standard input or output, or a URL such as `amqp://host/vhost?queue=readings`. Options follow a
/// `?`. It is shown without its credentials.
///
/// Use it as the type of an app's parameter, so that a mistake is reported under the parameter's name.
#[derive(Clone)]
pub struct Endpoint {
    pub(super) place: Place,
    pub(super) options: Options,
}

#[derive(Clone)]
pub(super) enum Place {
    Standard,
    Path(PathBuf),
    Server(Server),
}

impl Endpoint {
    /// The path, if it is one.
    pub fn path(&self) -> Option<&Path> {
        match &self.place {
            Place::Path(path) => Some(path),
            _ => None,
        }
    }

    /// Sets an option, unless it has that one already.
    pub fn or_option(mut self, name: &str, value: &str) -> Result<Self> {
        if !self.options.has(name) {
            self.options.set(name, value).map_err(|mistake| mistake.at(format_args!("option `{name}` of {self}")))?;
        }
        Ok(self)
    }

    /// Refuses an option that would have no effect on `what`. Names in `known` have spaces between them.
    pub(super) fn check_options(&self, what: &str, known: &[&str]) -> Result {
        let known: Vec<_> = known.iter().flat_map(|names| names.split_whitespace()).collect();
        let Some(name) = self.options.names().find(|name| !known.contains(name)) else { return Ok(()) };
        let takes = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
        Err(Error::usage(format!("the option `{name}` of {self} does not apply to {what}, which takes: {takes}")))
    }

    /// The value of an option that must be given.
    #[cfg(any(feature = "rabbitmq", feature = "redis"))]
    pub(super) fn required(&self, name: &str) -> Result<&str> {
        self.options.text(name).ok_or_else(|| Error::usage(format!("{self} names no {name}; add `?{name}=NAME`")))
    }
}

impl FromStr for Endpoint {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let is_query = |query: &str| query.contains('=') || query.split('&').all(Options::is_switch);
        let (place, query) = match Server::parse(text)? {
            Some((server, query)) => (Place::Server(server), query),
            None => match text.rsplit_once('?').filter(|(_, query)| is_query(query)).unwrap_or((text, "")) {
                ("", _) => return Err(Error::usage("an endpoint is empty; give a path, a URL or `-`")),
                ("-", query) => (Place::Standard, query),
                (path, query) => (Place::Path(path.into()), query),
            },
        };
        let whole = Self { place, options: Options::default() };
        query.split('&').filter(|pair| !pair.is_empty()).try_fold(whole, |endpoint, pair| {
            let (name, value) = pair.split_once('=').unwrap_or((pair, "true"));
            if endpoint.options.has(name) {
                return Err(Error::usage(format!("{endpoint} has the option `{name}` twice; remove one")));
            }
            endpoint.or_option(name, &server::unescape(value))
        })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Place::Standard => f.write_str("-"),
            Place::Path(path) => path.display().fmt(f),
            Place::Server(server) => {
                server.fmt(f)?;
                let names = ["queue", "exchange", "list", "stream", "prefix"];
                let named = names.iter().find_map(|name| Some((name, self.options.text(name)?)));
                named.map_or(Ok(()), |(name, value)| write!(f, "?{name}={value}"))
            }
        }
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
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
        Ok(Endpoint { place: Place::Path(self), options: Options::default() })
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
