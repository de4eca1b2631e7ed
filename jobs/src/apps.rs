//! The interface through which a program gives its apps to the job manager.
//!
//! An app is a name, a schema of parameters and a function that builds a pipeline.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use tejo_connectors::is_about_endpoint;
use tejo_core::{Error, Pipeline, engine::Sandbox};

use crate::{credentials::shown_param_name, job::Job};

/// The key that is `true` in the schema of a parameter that all apps have.
pub const COMMON_PARAM_MARKER: &str = "x-common";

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

/// Why no pipeline can be built from a set of parameters.
#[derive(Debug)]
pub struct ParamError {
    /// The parameter at fault, if it is a single one.
    pub param: Option<String>,
    /// The cause and the remedy.
    pub message: String,
}

impl ParamError {
    /// An error in one parameter.
    pub fn in_param(param: &str, message: impl ToString) -> Self {
        Self {
            param: Some(shown_param_name(param)),
            message: message.to_string(),
        }
    }

    /// An error in building a job's pipeline. If it is about an endpoint that one parameter alone
    /// has, it is an error in that parameter.
    pub fn of_pipeline(error: &Error, job: &Job) -> Self {
        let mut at_fault = job.params.iter().filter(|(_, value)| {
            let items = value.as_array().into_iter().flatten();
            let mut texts = items.chain([*value]).filter_map(Value::as_str);
            texts.any(|text| is_about_endpoint(error, text))
        });
        match (at_fault.next(), at_fault.next()) {
            (Some((param, _)), None) => Self::in_param(param, error),
            _ => Self::general(error),
        }
    }

    /// An error that cannot be traced to one parameter.
    pub fn general(message: impl ToString) -> Self {
        Self {
            param: None,
            message: message.to_string(),
        }
    }
}

/// The settings of a pipeline that the server decides, and not the job.
pub struct BuildContext<'a> {
    /// The limits on the files and hosts that the job may name.
    pub sandbox: &'a Arc<Sandbox>,
    /// The pipeline's state folder. It is `None` in a cluster, which keeps state and dead letters
    /// in its store.
    pub state_dir: Option<&'a Path>,
    /// Looks up the state folder of another job by the job's name.
    pub state_dir_of: &'a dyn Fn(&str) -> Option<PathBuf>,
}

/// A program's apps.
pub trait Apps: Send + Sync + 'static {
    /// Describes every app.
    fn schemas(&self) -> Vec<AppSchema>;

    /// Builds the pipeline of a job. It must read and write nothing, because pipelines are also
    /// built only to be checked.
    fn build(&self, job: &Job, context: &BuildContext<'_>) -> Result<Pipeline, ParamError>;
}
