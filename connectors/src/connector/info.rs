//! What a connector says about itself.

use schemars::JsonSchema;
use serde::Serialize;

use crate::options::{OptionSet, OptionSpec};

/// A connector's name, URL schemes and options.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct ConnectorInfo {
    /// The connector's name, such as `rabbitmq`.
    pub name: String,
    /// One sentence on what the connector reads and writes.
    pub summary: String,
    /// The schemes of its URLs.
    pub schemes: Vec<Scheme>,
    /// Its options, in groups.
    pub option_sets: Vec<OptionSet>,
    /// Whether an endpoint that is a path, with no scheme, can be one of this connector.
    #[doc(hidden)]
    #[serde(skip)]
    pub takes_paths: bool,
    #[serde(skip)]
    pub(super) naming_options: Vec<String>,
}

impl ConnectorInfo {
    /// A connector with no scheme or option yet.
    ///
    /// The name is of lowercase letters, digits and `_`. A login that a URL lacks is read from the
    /// variables `TEJO_NAME_USER` and `TEJO_NAME_PASSWORD`, with the name in capitals.
    pub fn new(name: &str, summary: &str) -> Self {
        Self {
            name: name.to_owned(),
            summary: summary.to_owned(),
            schemes: Vec::new(),
            option_sets: Vec::new(),
            takes_paths: false,
            naming_options: Vec::new(),
        }
    }

    /// Has the help say that a path can be an endpoint of this connector. It is for files and
    /// tables, since no path is ever given to a program's own connector.
    #[doc(hidden)]
    #[must_use]
    pub fn with_paths(mut self) -> Self {
        self.takes_paths = true;
        self
    }

    /// Adds a URL scheme.
    #[must_use]
    pub fn scheme(mut self, scheme: Scheme) -> Self {
        self.schemes.push(scheme);
        self
    }

    /// Adds the options that are the fields of `O`, which [`Request::options`] then fills. `title`
    /// says what they apply to, such as "A source".
    ///
    /// A field's doc comment is its help. A field may be a `String`, a `bool`, a number, an enum
    /// without data, a [`Span`](tejo_core::Span), a [`Size`](tejo_core::Size) or a
    /// [`FilePath`](crate::FilePath). It must be given unless it is an `Option` or has a
    /// `#[serde(default)]`. A map of strings that is renamed to `"client.*"` gets all options whose
    /// names begin with `client.`.
    ///
    /// [`Request::options`]: crate::Request::options
    #[must_use]
    pub fn options<O: JsonSchema>(mut self, title: &str) -> Self {
        self.option_sets.push(OptionSet::of::<O>(title));
        self
    }

    /// Has messages show an endpoint with this option, because it says what is read or written, as
    /// a queue's name does. Only the first such option of an endpoint is shown. All others are
    /// hidden, since they may hold secrets.
    #[must_use]
    pub fn named_by(mut self, option: &str) -> Self {
        self.naming_options.push(option.to_owned());
        self
    }

    pub(super) fn all_options(&self) -> impl Iterator<Item = &OptionSpec> {
        self.option_sets.iter().flat_map(|set| &set.options)
    }
}

/// A URL scheme, and the form of what follows its `://`.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Scheme {
    /// The scheme's name, without `://`.
    pub name: String,
    /// The form of a URL, such as `tcp://HOST:PORT`.
    pub syntax: String,
    #[serde(skip)]
    pub(super) form: AddressForm,
    #[serde(skip)]
    pub(super) has_tls: bool,
    #[serde(skip)]
    pub(super) takes_several_hosts: bool,
}

/// What follows a scheme's `://`, up to the options.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum AddressForm {
    Nothing,
    Path,
    Socket,
    Server { default_port: u16 },
    Bucket,
}

impl Scheme {
    fn new(name: &str, form: AddressForm, syntax: &str) -> Self {
        Self {
            name: name.to_owned(),
            syntax: format!("{name}://{syntax}"),
            form,
            has_tls: false,
            takes_several_hosts: false,
        }
    }

    /// `NAME://USER:PASSWORD@HOST:PORT/PATH`, of which only the host must be given. The parts are
    /// in [`Endpoint::server`](crate::Endpoint::server).
    pub fn server(name: &str, default_port: u16) -> Self {
        let syntax = format!("USER:PASSWORD@HOST:{default_port}/PATH");
        Self::new(name, AddressForm::Server { default_port }, &syntax)
    }

    /// `NAME://HOST:PORT`, with no login and no path. The parts are in
    /// [`Endpoint::server`](crate::Endpoint::server).
    pub fn socket(name: &str) -> Self {
        Self::new(name, AddressForm::Socket, "HOST:PORT")
    }

    /// `NAME://PATH`, for a local file or folder, which is in
    /// [`Endpoint::path`](crate::Endpoint::path). An absolute path makes a third slash.
    pub fn path(name: &str) -> Self {
        Self::new(name, AddressForm::Path, "PATH")
    }

    /// `NAME://BUCKET/PREFIX`, for an object store whose credentials are in the environment. Both
    /// parts are in [`Endpoint::bucket`](crate::Endpoint::bucket).
    pub fn bucket(name: &str) -> Self {
        Self::new(name, AddressForm::Bucket, "BUCKET/PREFIX")
    }

    /// `NAME://` with nothing but options after it.
    pub fn bare(name: &str) -> Self {
        Self::new(name, AddressForm::Nothing, "")
    }

    /// Servers of this scheme are reached with TLS.
    #[must_use]
    pub fn with_tls(self) -> Self {
        Self {
            has_tls: true,
            ..self
        }
    }

    /// A URL may have several hosts, with commas between them.
    #[must_use]
    pub fn with_several_hosts(self) -> Self {
        Self {
            takes_several_hosts: true,
            ..self
        }
    }

    /// Has the help call a server's path by what it means, such as `TOPIC`.
    #[must_use]
    pub fn with_path_named(self, meaning: &str) -> Self {
        Self {
            syntax: self.syntax.replace("PATH", meaning),
            ..self
        }
    }
}
