//! The connectors of this process.
//!
//! The registry is global because endpoints are parsed by `FromStr` and `Deserialize`, which can be
//! given no context.
//!
//! # Invariants
//!
//! - The shipped connectors that are linked into the program are there before the first lookup.
//! - A program's own connector takes a scheme from a shipped one. So a later release can ship a
//!   scheme without breaking a program that already has its own.

use std::{
    panic::AssertUnwindSafe,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use parking_lot::RwLock;
use tejo_core::{Error, Result};
use tejo_formats::{CsvOutputOptions, DecodeOptions, EncodeOptions, TimeOptions};

use super::{Connector, ConnectorInfo, Scheme};
use crate::{
    history::HistoryOptions,
    options::{OptionSet, OptionSpec},
};

/// Schemes whose connector is only linked with a Cargo feature, each with that feature.
const OPTIONAL_SCHEMES: [(&str, &str); 7] = [
    ("amqp", "rabbitmq"),
    ("amqps", "rabbitmq"),
    ("redis", "redis"),
    ("rediss", "redis"),
    ("kafka", "kafka"),
    ("kafkas", "kafka"),
    ("s3", "delta"),
];

/// Makes a connector that comes with Tejo. Its crate gives this to `inventory::submit!`, so that it
/// is registered in every program that links the crate.
pub struct Shipped(pub fn() -> Box<dyn Connector>);

inventory::collect!(Shipped);

/// A connector in the registry.
pub(crate) struct Registered {
    /// The wrapper keeps `Endpoint` unwind-safe. A connector is only ever read.
    connector: AssertUnwindSafe<Box<dyn Connector>>,
    pub(super) info: ConnectorInfo,
    pub(super) is_shipped: bool,
    /// Whether a URL has been given to this connector.
    is_used: AtomicBool,
}

impl Registered {
    fn new(connector: Box<dyn Connector>, is_shipped: bool) -> Arc<Self> {
        Arc::new(Self {
            info: connector.info(),
            connector: AssertUnwindSafe(connector),
            is_shipped,
            is_used: AtomicBool::new(false),
        })
    }

    pub(super) fn connector(&self) -> &dyn Connector {
        self.connector.as_ref()
    }

    fn scheme(&self, name: &str) -> Option<&Scheme> {
        let mut schemes = self.info.schemes.iter();
        schemes.find(|scheme| scheme.name.eq_ignore_ascii_case(name))
    }
}

/// The shipped connectors by name, and then the program's own in the order of their registration.
static REGISTRY: LazyLock<RwLock<Vec<Arc<Registered>>>> = LazyLock::new(|| {
    let mut shipped: Vec<_> = inventory::iter::<Shipped>()
        .map(|Shipped(make)| Registered::new(make(), true))
        .collect();
    shipped.sort_by(|one, other| one.info.name.cmp(&other.info.name));
    RwLock::new(shipped)
});

/// Adds a connector to this process, for all its pipelines. Call it before an endpoint is parsed,
/// which in a program with a command line means first in `main`.
///
/// It fails if the program has already registered a connector with that name or one of its schemes,
/// if a URL with one of them has already gone to a shipped connector, or if an option has an
/// unsupported type or the name of a format's option.
pub fn register(connector: impl Connector) -> Result {
    let new = Registered::new(Box::new(connector), false);
    check_names(&new.info)?;
    check_options(&new.info)?;

    let name = &new.info.name;
    let mut registry = REGISTRY.write();
    for earlier in registry.iter().filter(|earlier| !earlier.is_shipped) {
        if earlier.info.name == *name {
            return Err(Error::usage(format!(
                "the connector `{name}` is registered already; register it once"
            )));
        }
        let mut schemes = new.info.schemes.iter().map(|scheme| &scheme.name);
        if let Some(scheme) = schemes.find(|scheme| earlier.scheme(scheme).is_some()) {
            return Err(Error::usage(format!(
                "the connectors `{other}` and `{name}` both have the scheme `{scheme}://`; give \
                 one of them another",
                other = earlier.info.name
            )));
        }
    }
    for used in registry.iter().filter(|entry| entry.is_used.load(Relaxed)) {
        let mut schemes = new.info.schemes.iter().map(|scheme| &scheme.name);
        if let Some(scheme) = schemes.find(|scheme| used.scheme(scheme).is_some()) {
            return Err(Error::usage(format!(
                "the connector `{name}` comes too late to take `{scheme}://`, because the shipped \
                 connector `{other}` is in use; register it first in `main`",
                other = used.info.name
            )));
        }
    }
    registry.push(new);
    Ok(())
}

fn check_options(info: &ConnectorInfo) -> Result {
    let connector = &info.name;
    for option in info.all_options() {
        let name = &option.name;
        if !option.is_supported {
            return Err(Error::usage(format!(
                "the option `{name}` of the connector `{connector}` has a type that a URL cannot \
                 give; use a `String`, a `bool`, a number or an enum without data. Take a list as \
                 a `String`, and a map under a name that ends in `.*`"
            )));
        }
        if let Some(taken) = options_of_formats().find(|taken| option.matches(&taken.name)) {
            return Err(Error::usage(format!(
                "the connector `{connector}` cannot have the option `{taken}`, which belongs to \
                 the formats of all endpoints; give it another name",
                taken = taken.name
            )));
        }
    }
    Ok(())
}

pub(super) fn options_of_formats() -> impl Iterator<Item = &'static OptionSpec> {
    format_options().iter().flat_map(|set| &set.options)
}

fn check_names(info: &ConnectorInfo) -> Result {
    let name = &info.name;
    let is_allowed = |letter| matches!(letter, 'a'..='z' | '0'..='9' | '_');
    if name.is_empty() || !name.chars().all(is_allowed) {
        return Err(Error::usage(format!(
            "`{name}` cannot be a connector's name; use lowercase letters, digits and `_`"
        )));
    }
    if info.schemes.is_empty() {
        return Err(Error::usage(format!(
            "the connector `{name}` has no URL scheme; add one with `ConnectorInfo::scheme`"
        )));
    }
    let mut schemes = info.schemes.iter().map(|scheme| &scheme.name);
    match schemes.find(|scheme| !is_scheme_name(scheme)) {
        None => Ok(()),
        Some(scheme) => Err(Error::usage(format!(
            "`{scheme}` cannot be a scheme of the connector `{name}`; use letters, digits, `+`, \
             `-` and `_`, and leave out the `://`"
        ))),
    }
}

pub(super) fn is_scheme_name(name: &str) -> bool {
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "+-_".contains(letter);
    !name.is_empty() && name.chars().all(is_allowed)
}

/// The connectors of this program.
pub fn connectors() -> Vec<ConnectorInfo> {
    let registry = REGISTRY.read();
    registry.iter().map(|entry| entry.info.clone()).collect()
}

/// The options of decoding, encoding and history, which the endpoints of all connectors take.
pub fn format_options() -> &'static [OptionSet] {
    static SETS: LazyLock<[OptionSet; 5]> = LazyLock::new(|| {
        [
            OptionSet::of::<DecodeOptions>("Any source"),
            OptionSet::of::<HistoryOptions>("The history of any source"),
            OptionSet::of::<TimeOptions>("The times of any source or table"),
            OptionSet::of::<EncodeOptions>("Any sink"),
            OptionSet::of::<CsvOutputOptions>("Any sink of CSV"),
        ]
    });
    &*SETS
}

/// The connector that has the scheme with this name, and that scheme.
pub(super) fn find_scheme(name: &str) -> Option<(Arc<Registered>, Scheme)> {
    let registry = REGISTRY.read();
    let mut newest_first = registry.iter().rev();
    let (entry, scheme) = newest_first.find_map(|entry| Some((entry, entry.scheme(name)?)))?;
    entry.is_used.store(true, Relaxed);
    Some((entry.clone(), scheme.clone()))
}

/// The connector of paths and of `-`, which is the only one without a scheme.
pub(super) fn file_connector() -> Arc<Registered> {
    let registry = REGISTRY.read();
    let found = registry.iter().find(|entry| entry.info.schemes.is_empty());
    found.expect("this crate ships it").clone()
}

/// The Cargo feature that brings the connector for this scheme, if there is one.
pub(super) fn feature_for(scheme: &str) -> Option<&'static str> {
    let mut optional = OPTIONAL_SCHEMES.into_iter();
    let (_, feature) = optional.find(|(name, _)| name.eq_ignore_ascii_case(scheme))?;
    Some(feature)
}

/// The names of all schemes, for a message.
pub(super) fn scheme_names() -> Vec<String> {
    let schemes = connectors().into_iter().flat_map(|info| info.schemes);
    schemes.map(|scheme| scheme.name).collect()
}

/// The options of the formats and of all connectors.
pub(super) fn all_options() -> Vec<OptionSpec> {
    let registry = REGISTRY.read();
    let of_connectors = registry.iter().flat_map(|entry| entry.info.all_options());
    options_of_formats()
        .cloned()
        .chain(of_connectors.cloned())
        .collect()
}

#[cfg(test)]
mod tests {
    use std::marker::PhantomData;

    use schemars::JsonSchema;
    use serde::Deserialize;

    use super::*;
    use crate::{AnySource, Endpoint, Request, is_about_endpoint, read, write};

    #[derive(Deserialize, JsonSchema)]
    struct Label {
        label: Option<String>,
    }

    /// A connector that declares `O`, and reads [`Label`].
    struct Declaring<O> {
        scheme: &'static str,
        options: PhantomData<fn() -> O>,
    }

    impl<O: JsonSchema + 'static> Connector for Declaring<O> {
        fn info(&self) -> ConnectorInfo {
            let info = ConnectorInfo::new(self.scheme, "").scheme(Scheme::bare(self.scheme));
            info.options::<O>("A source")
        }

        fn source(&self, request: &mut Request) -> Result<AnySource> {
            let Label { label } = request.options()?;
            Err(Error::usage(label.unwrap_or_default()))
        }
    }

    fn declare<O: JsonSchema + 'static>(scheme: &'static str) -> Result {
        let options = PhantomData;
        register(Declaring::<O> { scheme, options })
    }

    #[track_caller]
    fn assert_fails<T>(result: Result<T>, expected: &str) {
        let message = result.err().unwrap().to_string();
        assert!(message.contains(expected), "{message}");
    }

    #[test]
    fn an_option_that_cannot_work_is_refused_at_registration() {
        #[derive(JsonSchema)]
        struct List {
            _hosts: Option<Vec<String>>,
        }
        #[derive(JsonSchema)]
        struct Taken {
            #[schemars(rename = "format")]
            _format: String,
        }
        assert_fails(declare::<List>("list"), "a type that a URL cannot give");
        assert_fails(declare::<Taken>("taken"), "cannot have the option `format`");
    }

    #[test]
    fn all_shipped_options_have_supported_types() {
        assert!(all_options().iter().all(|option| option.is_supported));
    }

    #[test]
    fn an_undeclared_struct_is_named_as_the_cause() {
        declare::<()>("forgetful").unwrap();
        assert_fails(read::<u8>("forgetful://"), "reads the option `label`");
        assert_fails(read::<u8>("forgetful://?zzz=1"), "`ConnectorInfo::options`");
    }

    #[test]
    fn registering_too_late_is_named_as_the_cause() {
        assert_fails("late://".parse::<Endpoint>(), "first in `main`");
        "api://".parse::<Endpoint>().unwrap();
        assert_fails(declare::<Label>("api"), "comes too late");
    }

    #[test]
    fn an_error_tells_which_endpoint_it_is_about() {
        let error = write::<u8>("a.jsonl?follow").err().unwrap();
        assert!(is_about_endpoint(&error, "a.jsonl?follow"));
        assert!(!is_about_endpoint(&error, "a.jsonl"));
    }
}
