//! The options that follow an endpoint's `?`.
//!
//! A group of options is a struct that derives `Deserialize` and `JsonSchema`. The struct is the
//! only place where they are written down: its schema gives the names, the checks of their values,
//! the help text, the web form and the manual's tables.

mod history;
mod schema;
mod suggestion;
mod values;

use std::{borrow::Cow, collections::BTreeMap, path::PathBuf};

pub(crate) use history::HistoryOptions;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use suggestion::nearest_name;

/// The options of one endpoint by name, as text.
pub(crate) type OptionValues = BTreeMap<String, String>;

/// What a user must write before one more option.
pub(crate) fn next_separator(given: &OptionValues) -> char {
    if given.is_empty() { '?' } else { '&' }
}

/// A group of options, as a struct declares it.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct OptionSet {
    /// What the options apply to, such as "A file that is read".
    pub title: String,
    /// The options, in the order of the struct's fields.
    pub options: Vec<OptionSpec>,
}

/// One option of an endpoint.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct OptionSpec {
    /// The name. One that ends in `.*` stands for all names that begin with what comes before.
    pub name: String,
    /// Which values the option takes.
    pub kind: OptionKind,
    /// The values of a choice.
    pub choices: Vec<String>,
    /// What holds if the option is not given.
    pub default: Option<String>,
    /// Whether the option must be given.
    pub is_required: bool,
    /// What the option does.
    pub help: String,
    #[serde(skip)]
    may_be_empty: bool,
    #[serde(skip)]
    minimum: Option<i64>,
    #[serde(skip)]
    maximum: Option<i128>,
    /// Whether the field has a type that the text of options can fill.
    #[serde(skip)]
    pub(crate) is_supported: bool,
}

/// Which values an option takes. It follows from the type of the option's field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum OptionKind {
    /// Any text that is not empty.
    Text,
    /// `true` or `false`. The name alone means `true`.
    Switch,
    /// A whole number.
    Integer,
    /// A number that may have a fraction.
    Number,
    /// One of a list of words.
    Choice,
    /// A number of bytes, such as `64MiB`.
    Size,
    /// A duration, such as `10s`.
    Span,
    /// The name of a time zone, such as `Europe/Lisbon`.
    TimeZone,
    /// The path of a file or folder.
    Path,
}

/// The type of an option that names a local file or folder.
///
/// On a server the path is taken from the server's root folder, and cannot leave it. An option of
/// the type `String` or `PathBuf` gets no such check.
#[derive(Clone, Debug, Deserialize)]
#[serde(transparent)]
pub struct FilePath(pub PathBuf);

impl JsonSchema for FilePath {
    fn schema_name() -> Cow<'static, str> {
        "FilePath".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({ "type": "string", "format": "path" })
    }
}

/// What a sink guarantees through a crash.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Delivery {
    /// Each record is in the output once.
    #[default]
    ExactlyOnce,
    /// Records are written at once, and those since the last checkpoint come again.
    AtLeastOnce,
}

impl OptionSpec {
    /// Whether an option that a user has written with this name is this one.
    pub(crate) fn matches(&self, name: &str) -> bool {
        match self.prefix() {
            Some(prefix) => name.starts_with(prefix),
            None => self.name == name,
        }
    }

    /// For a family of options such as `kafka.*`, what their names begin with.
    fn prefix(&self) -> Option<&str> {
        self.name.strip_suffix('*')
    }
}
