//! Where records come from or go to, as users write it.

mod options;
mod server;

use std::{
    borrow::Cow,
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
    sync::Arc,
};

pub(super) use options::{Delivery, Options};
use serde::{Deserialize, Deserializer};
pub use server::without_passwords;
pub(super) use server::{Protocol, Server};
use tejo_core::{Error, Result, engine::Sandbox};

use super::file::is_special;

/// A path, `-` for standard input or output, or a URL such as `amqp://host/vhost?queue=readings`.
/// Options follow a `?`. It is shown without its credentials.
///
/// Use it as the type of an app's parameter, so that a mistake is reported under the parameter's
/// name.
#[derive(Clone)]
pub struct Endpoint {
    pub(super) place: Place,
    pub(super) options: Options,
    /// If it was made for a server's pipeline, or has been attached to one.
    pub(super) confinement: Option<Arc<Sandbox>>,
}

#[derive(Clone)]
pub(super) enum Place {
    Standard,
    /// Requests to the HTTP API.
    Api,
    Path(PathBuf),
    Server(Server),
    /// On S3: a bucket, and maybe a `/` and a prefix.
    Bucket(String),
}

/// The options whose values are paths.
const FILE_OPTIONS: [&str; 3] = ["ca", "cert", "cert_key"];

impl Place {
    fn confine(&mut self, confinement: &Sandbox) -> Result {
        match self {
            Self::Standard => {
                return Err(Error::usage(
                    "a server has no standard input or output; give a path, a URL or `api://`",
                ));
            }
            Self::Api => {}
            Self::Path(path) => *path = confinement.resolve(path)?,
            Self::Server(server) => server.confine(confinement)?,
            Self::Bucket(place) => {
                let bucket = format!("s3://{}", place.split('/').next().unwrap_or_default());
                if !confinement.allows_by_name(&bucket, 0) {
                    return Err(Error::usage(format!(
                        "this server does not lend its credentials for {bucket}; its operator \
                         can add `--allow-host {bucket}`"
                    )));
                }
            }
        }
        Ok(())
    }
}

impl Endpoint {
    fn new(mut place: Place) -> Result<Self> {
        let confinement = Sandbox::current();
        if let Some(confinement) = &confinement {
            place.confine(confinement)?;
        }
        Ok(Self {
            place,
            options: Options::default(),
            confinement,
        })
    }

    /// Holds the endpoint to the confinement of the pipeline that it is attached to, if that has
    /// one.
    ///
    /// An endpoint that was parsed on a thread of the app's own has escaped it so far. A sink has
    /// been made from it by now, so what the confinement would have changed is refused instead.
    pub(super) fn held_to(mut self, confinement: Option<Arc<Sandbox>>) -> Result<Self> {
        let Some(confinement) = confinement.filter(|_| self.confinement.is_none()) else {
            return Ok(self);
        };
        let absolute = |path: &Path| {
            std::path::absolute(path).map_err(|cause| Error::file("find", path, &cause))
        };
        match &mut self.place {
            Place::Path(path) if is_special(path) => confinement.check(&absolute(path)?)?,
            // The pipeline checks all files and folders. It knows which one is the server's own,
            // for dead letters.
            Place::Path(_) => {}
            place => place.confine(&confinement)?,
        }
        if matches!(&self.place, Place::Server(server) if server.withholds_login()) {
            return Err(Error::usage(format!(
                "this server does not lend its credentials for {self}; its operator can add \
                 `--allow-host`"
            )));
        }
        self.confinement = Some(confinement.clone());
        for (name, value) in self.options.pairs() {
            match FILE_OPTIONS.contains(&name) {
                true => confinement.check(&absolute(value.as_ref())?)?,
                false => drop(self.confined(name, value)?),
            }
        }
        Ok(self)
    }

    /// The value that an option may have under this endpoint's confinement.
    fn confined(&self, name: &str, value: &str) -> Result<String> {
        match (&self.confinement, &self.place, name) {
            (Some(confinement), ..) if FILE_OPTIONS.contains(&name) => {
                Ok(confinement.resolve(value.as_ref())?.display().to_string())
            }
            (Some(_), _, "endpoint") => Err(Error::usage(
                "on a server, its operator says where S3 is, in the variable AWS_ENDPOINT_URL",
            )),
            // Among them are files to read and libraries to load.
            (Some(_), ..) if name.starts_with("kafka.") => {
                Err(Error::usage("a server takes no settings for librdkafka"))
            }
            (Some(_), Place::Server(server), "listen") if !server.may_listen() => {
                Err(Error::usage(
                    "a server listens only on 127.0.0.1, or where its operator's `--allow-host` \
                     says",
                ))
            }
            _ => Ok(value.to_owned()),
        }
    }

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
            let set = self
                .confined(name, value)
                .and_then(|value| self.options.set(name, &value));
            set.map_err(|mistake| mistake.at(format_args!("option `{name}` of {self}")))?;
        }
        Ok(self)
    }

    /// Refuses an option that would have no effect on `what`. Names in `known` have spaces between
    /// them.
    pub(super) fn check_options(&self, what: &str, known: &[&str]) -> Result {
        let known: Vec<_> = known
            .iter()
            .flat_map(|names| names.split_whitespace())
            .collect();
        let Some(name) = self.options.names().find(|name| !known.contains(name)) else {
            return Ok(());
        };
        let takes = if known.is_empty() {
            "none".to_owned()
        } else {
            known.join(", ")
        };
        Err(Error::usage(format!(
            "the option `{name}` of {self} does not apply to {what}, which takes: {takes}"
        )))
    }

    pub(super) fn only_a_table(&self) -> Error {
        Error::usage(format!(
            "{self} can only be a table that is written, as by `ingest`; give a path or a \
             broker's URL"
        ))
    }

    /// The value of an option that must be given.
    #[cfg(any(feature = "rabbitmq", feature = "redis"))]
    pub(super) fn required(&self, name: &str) -> Result<&str> {
        self.options
            .text(name)
            .ok_or_else(|| Error::usage(format!("{self} names no {name}; add `?{name}=NAME`")))
    }
}

impl FromStr for Endpoint {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let is_query =
            |query: &str| query.contains('=') || query.split('&').all(Options::is_switch);
        let api = text.strip_prefix("api://").and_then(|rest| {
            if rest.is_empty() {
                Some("")
            } else {
                rest.strip_prefix('?')
            }
        });
        let bucket = text
            .trim()
            .strip_prefix("s3://")
            .map(|rest| rest.split_once('?').unwrap_or((rest, "")));
        let (place, query) = match if api.is_some() || bucket.is_some() {
            None
        } else {
            Server::parse(text)?
        } {
            None if let Some((place, query)) = bucket => {
                if place.is_empty() || place.contains(['@', ':']) {
                    return Err(Error::usage(
                        "the URL is not of the form s3://BUCKET/PREFIX; credentials go in \
                         AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and a host in `?endpoint=`",
                    ));
                }
                (Place::Bucket(place.trim_end_matches('/').to_owned()), query)
            }
            Some((server, query)) => (Place::Server(server), query),
            None if api.is_some() => (Place::Api, api.unwrap_or_default()),
            None => match text
                .rsplit_once('?')
                .filter(|(_, query)| is_query(query))
                .unwrap_or((text, ""))
            {
                ("", _) => {
                    return Err(Error::usage(
                        "an endpoint is empty; give a path, a URL or `-`",
                    ));
                }
                ("-", query) => (Place::Standard, query),
                (path, query) => (Place::Path(path.into()), query),
            },
        };
        let whole = Self::new(place)?;
        query
            .split('&')
            .filter(|pair| !pair.is_empty())
            .try_fold(whole, |endpoint, pair| {
                let (name, value) = pair.split_once('=').unwrap_or((pair, "true"));
                if endpoint.options.has(name) {
                    return Err(Error::usage(format!(
                        "{endpoint} has the option `{name}` twice; remove one"
                    )));
                }
                endpoint.or_option(name, &server::unescape(value))
            })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Place::Standard => f.write_str("-"),
            Place::Api => f.write_str("api://"),
            Place::Path(path) => path.display().fmt(f),
            Place::Bucket(place) => write!(f, "s3://{place}"),
            Place::Server(server) => {
                server.fmt(f)?;
                let names = ["queue", "exchange", "list", "stream", "prefix"];
                let named = names
                    .iter()
                    .find_map(|name| Some((name, self.options.text(name)?)));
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
        String::deserialize(deserializer)?
            .parse()
            .map_err(serde::de::Error::custom)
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
        Endpoint::new(Place::Path(self))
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
