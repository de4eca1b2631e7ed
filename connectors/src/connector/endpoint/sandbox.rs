//! Keeps the endpoints of a server's pipelines to the folder and the hosts that its operator
//! allows.
//!
//! An endpoint is checked twice. When it is parsed under a sandbox, its paths are resolved from the
//! sandbox's root. When it is attached to a pipeline, [`confine`] catches one that an app has
//! parsed on a thread of its own, where no sandbox was set.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use tejo_core::{Error, Result, engine::Sandbox};

use super::{Address, Endpoint};
use crate::{connector::is_special, options::OptionKind};

/// Holds an endpoint to the sandbox of the pipeline that it is attached to, if that has one.
///
/// A sink has been made from the endpoint by now, so what the sandbox would have changed while it
/// was parsed is refused instead.
pub fn confine(mut endpoint: Endpoint, sandbox: Option<Arc<Sandbox>>) -> Result<Endpoint> {
    let Some(sandbox) = sandbox.filter(|_| endpoint.sandbox.is_none()) else {
        return Ok(endpoint);
    };
    match &endpoint.address {
        // The pipeline checks the files and folders of plain paths itself. Only it knows which one
        // is the server's own, for dead letters.
        Address::Path(path) if endpoint.scheme.is_none() && !is_special(path) => {}
        Address::Path(path) => sandbox.check(&absolute(path)?)?,
        _ => endpoint.confine_address(&sandbox)?,
    }
    if endpoint
        .server()
        .is_ok_and(|server| server.withholds_login())
    {
        return Err(Error::usage(format!(
            "this server does not lend its credentials for {endpoint}; its operator can add \
             `--allow-host`"
        )));
    }
    for (name, value) in &endpoint.options {
        endpoint.connector().allow_on_server(&endpoint, name)?;
        if endpoint.is_path_option(name) {
            sandbox.check(&absolute(value.as_ref())?)?;
        }
    }
    endpoint.sandbox = Some(sandbox);
    Ok(endpoint)
}

fn absolute(path: &Path) -> Result<PathBuf> {
    std::path::absolute(path).map_err(|cause| Error::file("find", path, &cause))
}

impl Endpoint {
    /// Resolves a path from the sandbox's root, and fails if the address is out of bounds.
    pub(super) fn confine_address(&mut self, sandbox: &Sandbox) -> Result {
        match &mut self.address {
            Address::Standard => {
                return Err(Error::usage(
                    "a server has no standard input or output; give a path, a URL or `api://`",
                ));
            }
            Address::Nothing => {}
            Address::Path(path) => *path = sandbox.resolve(path)?,
            Address::Server(server) => server.confine(sandbox)?,
            Address::Bucket(address) => {
                let scheme = self.scheme.as_deref().unwrap_or_default();
                let name = address.split('/').next().unwrap_or_default();
                let bucket = format!("{scheme}://{name}");
                if !sandbox.allows_by_name(&bucket, 0) {
                    return Err(Error::usage(format!(
                        "this server does not lend its credentials for {bucket}; its operator can \
                         add `--allow-host {bucket}`"
                    )));
                }
            }
        }
        Ok(())
    }

    /// The value that an option has in this endpoint's sandbox, if it is allowed there.
    pub(super) fn confined_value(&self, name: &str, value: &str) -> Result<String> {
        let Some(sandbox) = &self.sandbox else {
            return Ok(value.to_owned());
        };
        self.connector().allow_on_server(self, name)?;
        if self.is_path_option(name) {
            return Ok(sandbox.resolve(value.as_ref())?.display().to_string());
        }
        Ok(value.to_owned())
    }

    fn is_path_option(&self, name: &str) -> bool {
        let declarations = self.declarations(name);
        declarations
            .iter()
            .any(|option| option.kind == OptionKind::Path)
    }
}
