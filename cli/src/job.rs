//! Jobs as TOML files.

use std::{io::Read, path::Path};

use serde::Deserialize;
use serde_json::{Map, Value};
use tejo_connectors::without_passwords;
use tejo_core::{Error, Result};
use tejo_jobs::{Job, ParamError};
use tejo_operators::without_passwords;

const MAX_BYTES: u64 = 1 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    name: Option<String>,
    app: String,
    parallelism: Option<usize>,
    #[serde(default)]
    params: Map<String, Value>,
}

/// Without a name of its own, a job has that of its file.
pub(crate) fn read(path: &Path) -> Result<Job> {
    let mut text = String::new();
    let shown = path.display();
    let read = std::fs::File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_string(&mut text));
    if read.map_err(|cause| Error::usage(Error::file("read the job", path, &cause)))? as u64
        > MAX_BYTES
    {
        return Err(Error::usage(format!(
            "{shown} is over {MAX_BYTES} bytes, and so is no job"
        )));
    }
    let File {
        name,
        app,
        parallelism,
        params,
    } = toml::from_str(&text).map_err(|mistake| {
        // The parser's own text quotes the line, which may hold a password.
        let line = 1 + text[..mistake.span().map_or(0, |span| span.start)]
            .matches('\n')
            .count();
        Error::usage(format!(
            "{shown}:{line}: {}",
            without_passwords(mistake.message().trim())
        ))
    })?;
    let name = name.unwrap_or_else(|| {
        path.file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    });
    Ok(Job {
        name,
        app,
        parallelism,
        params: params
            .into_iter()
            .map(|(name, value)| (name.replace('-', "_"), value))
            .collect(),
    })
}

/// The error for someone who wrote a job.
pub(crate) fn refused(path: &Path, ParamError { param, message }: ParamError) -> Error {
    param
        .into_iter()
        .fold(Error::usage(message), |error, param| {
            error.at(format_args!("params.{param}"))
        })
        .at(path.display())
}
