//! What a server needs to know of the apps that it can start.

use std::{path::Path, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tejo_core::{Pipeline, engine::Sandbox};

/// Channels grow with the square of this, and each is looked at every second.
pub const MAX_PARALLELISM: usize = 128;

/// What [`tejo_core::engine::check_name`] allows.
pub const NAME_PATTERN: &str = "^[A-Za-z0-9_-][A-Za-z0-9_.-]*$";

/// A pipeline to be started.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Job {
    /// Up to 100 ASCII letters, digits, `-`, `_` and `.`, not beginning with `.`.
    #[schemars(length(min = 1, max = 100), regex(pattern = NAME_PATTERN))]
    pub name: String,
    /// The name of an app.
    pub app: String,
    /// The flags of `run APP`, with `_` for `-`.
    #[serde(default)]
    pub params: Map<String, Value>,
    /// Instances of each operator. By default, the number of cores, of all nodes in a cluster.
    #[schemars(range(min = 1, max = MAX_PARALLELISM))]
    pub parallelism: Option<usize>,
}

/// An app that the server can start.
#[derive(Clone, Serialize, JsonSchema)]
#[schemars(rename = "App")]
pub struct AppSchema {
    /// What a job calls it.
    pub name: String,
    /// What it does.
    pub summary: String,
    /// The JSON Schema of a job's `params`. Those that all apps have are marked with `x-common`.
    pub params: Value,
}

/// Why a job cannot be built.
#[derive(Debug)]
pub struct Refusal {
    /// The parameter at fault, if it is one.
    pub param: Option<String>,
    /// The cause and the remedy.
    pub why: String,
}

/// What the server decides for a pipeline.
pub struct Launch<'a> {
    /// Holds for all that the job names.
    pub confinement: &'a Arc<Sandbox>,
    /// Its state folder, or `None` in a cluster, which keeps state and dead letters in its store.
    pub state_dir: Option<&'a Path>,
    /// The state folder of the pipeline with another name, if there is one.
    pub state_dir_of: &'a dyn Fn(&str) -> Option<std::path::PathBuf>,
}

/// A program's apps.
pub trait Apps: Send + Sync + 'static {
    /// All of them.
    fn schemas(&self) -> Vec<AppSchema>;

    /// Builds a job of one of them, and reads and writes nothing.
    fn build(&self, job: &Job, launch: &Launch<'_>) -> Result<Pipeline, Refusal>;
}

/// The remedy for a name that is none of `known`.
pub fn did_you_mean<'a>(given: &str, known: impl Iterator<Item = &'a str> + Clone) -> String {
    let given: String = given.chars().take(100).collect();
    let likeness = |name: &&str| (strsim::jaro_winkler(name, &given) * 1000.0) as u16;
    match known
        .clone()
        .max_by_key(likeness)
        .filter(|nearest| likeness(nearest) > 800)
    {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None if known.clone().next().is_none() => "there are none".to_owned(),
        None => format!("there are: {}", known.collect::<Vec<_>>().join(", ")),
    }
}
