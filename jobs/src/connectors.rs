//! The connectors that a job's endpoints can name, as they are shown to a user.
//!
//! The command line's help, the manual's reference page and the API all show this one description.
//! The doc comments of its types are published in the OpenAPI document.
//!
//! # Invariants
//!
//! - A scheme is listed only under the connector that an endpoint with that scheme would get.
//! - No two groups of a connector's options have the same title.

use schemars::JsonSchema;
use serde::Serialize;
use tejo_connectors::{ConnectorInfo, OptionSet, Scheme};

/// The connectors of a program, and the options that they share.
#[derive(Serialize, JsonSchema)]
pub struct ConnectorCatalogue {
    /// The shipped connectors by name, and then the program's own.
    pub connectors: Vec<ConnectorDescription>,
    /// The options of decoding and encoding, which the endpoints of all connectors take.
    pub format_options: Vec<OptionSet>,
    /// The formats that the option `format` can name, with the program's own last.
    pub formats: Vec<FormatDescription>,
}

/// A format that all endpoints can read.
#[derive(Serialize, JsonSchema)]
pub struct FormatDescription {
    /// The format's name, such as `csv`.
    pub name: String,
    /// Whether sinks can write it too.
    pub is_writable: bool,
}

impl FormatDescription {
    fn all() -> Vec<Self> {
        let writable = tejo_connectors::output_format_names();
        let describe = |name: &str| Self {
            name: name.to_owned(),
            is_writable: writable.contains(&name),
        };
        let names = tejo_connectors::input_format_names();
        names.into_iter().map(describe).collect()
    }
}

/// A connector, with the forms and options of its endpoints.
#[derive(Serialize, JsonSchema)]
pub struct ConnectorDescription {
    /// The connector's name, such as `rabbitmq`.
    pub name: String,
    /// What the connector reads and writes.
    pub summary: String,
    /// Whether an endpoint that is a path, with no scheme, can be one of this connector.
    pub takes_paths: bool,
    /// The schemes of its URLs.
    pub schemes: Vec<Scheme>,
    /// Its options, in groups.
    pub option_sets: Vec<OptionSet>,
}

impl ConnectorCatalogue {
    /// Describes the connectors that are registered now.
    pub fn current() -> Self {
        Self::of(tejo_connectors::connectors())
    }

    fn of(registered: Vec<ConnectorInfo>) -> Self {
        let mut connectors: Vec<ConnectorDescription> = Vec::new();
        for info in registered {
            let new = ConnectorDescription::of(info);
            // A program's own connector takes a scheme from a shipped one, which comes before it.
            for earlier in &mut connectors {
                let schemes = &mut earlier.schemes;
                schemes.retain(|scheme| !new.has_scheme(&scheme.name));
            }
            connectors.push(new);
        }
        connectors.retain(|connector| connector.takes_paths || !connector.schemes.is_empty());

        Self {
            connectors,
            format_options: merge_by_title(tejo_connectors::format_options()),
            formats: FormatDescription::all(),
        }
    }
}

impl ConnectorDescription {
    fn of(info: ConnectorInfo) -> Self {
        Self {
            takes_paths: info.takes_paths,
            option_sets: merge_by_title(&info.option_sets),
            name: info.name,
            summary: info.summary,
            schemes: info.schemes,
        }
    }

    /// Whether one of its schemes has this name. As in a URL, case does not matter.
    pub fn has_scheme(&self, name: &str) -> bool {
        let mut schemes = self.schemes.iter();
        schemes.any(|scheme| scheme.name.eq_ignore_ascii_case(name))
    }
}

/// Joins the sets that have the same title, at the place of the first.
fn merge_by_title(sets: &[OptionSet]) -> Vec<OptionSet> {
    let mut merged: Vec<OptionSet> = Vec::new();
    for set in sets {
        match merged.iter_mut().find(|earlier| earlier.title == set.title) {
            Some(earlier) => earlier.options.extend_from_slice(&set.options),
            None => merged.push(set.clone()),
        }
    }
    merged
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_schemes(name: &str, schemes: &[&str]) -> ConnectorInfo {
        let mut info = ConnectorInfo::new(name, "");
        for scheme in schemes {
            info = info.scheme(Scheme::bare(scheme));
        }
        info
    }

    #[test]
    fn a_scheme_is_listed_under_the_last_connector_that_has_it() {
        let catalogue = ConnectorCatalogue::of(vec![
            with_schemes("redis", &["redis", "rediss"]),
            with_schemes("table", &["s3"]).with_paths(),
            with_schemes("tcp", &["tcp"]),
            with_schemes("own", &["rediss", "s3", "tcp"]),
        ]);

        let mut listed = Vec::new();
        for connector in &catalogue.connectors {
            listed.push((connector.name.as_str(), connector.schemes.len()));
        }
        assert_eq!(listed, [("redis", 1), ("table", 0), ("own", 3)]);
    }
}
