//! A node's settings, and the helpers that read the options and files which they name.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use tejo_core::{Error, Result, engine::check_name};

/// The settings with which a node joins a cluster.
pub struct Settings {
    /// The URL of etcd: `etcd://HOST:PORT,…/NAME`, or `etcds://…` for TLS.
    pub etcd: String,
    /// The object store: `s3://BUCKET/PREFIX`, or a folder that all nodes share.
    pub store: String,
    /// The node's name, which no other node may have.
    pub name: String,
    /// The labels by which operators can be pinned to this node.
    pub labels: Vec<String>,
    /// The address on which to listen for other nodes.
    pub listen: String,
    /// The address at which other nodes reach this one, if it differs from `listen`.
    pub advertise: Option<String>,
    /// A folder with `ca.pem`, `cert.pem` and `key.pem`, for TLS between nodes.
    pub certificates: Option<PathBuf>,
    /// The time to live of the node's lease. A node that is silent this long is taken for dead.
    pub lease: Duration,
}

impl Settings {
    /// Checks the name, the labels and the lease. The other settings are checked as they are used.
    pub(crate) fn validate(&self) -> Result {
        check_name("a node's name", &self.name)?;
        for label in &self.labels {
            check_name("a label", label)?;
        }

        if !(2..=600).contains(&self.lease.as_secs()) {
            return Err(Error::usage(
                "--lease is out of range; choose from 2s to 10m",
            ));
        }
        Ok(())
    }
}

/// Returns the value of each of the `known` options in the query of the URL given to `flag`.
///
/// An unknown option is an error. The error does not quote it, in case it is a misplaced secret.
pub(crate) fn parse_url_options<const N: usize>(
    flag: &str,
    query: &str,
    known: [&str; N],
) -> Result<[Option<String>; N]> {
    let mut values = [const { None }; N];
    for (name, value) in form_urlencoded::parse(query.as_bytes()) {
        let Some(index) = known.iter().position(|known| *known == name) else {
            return Err(Error::usage(format!(
                "{flag} has an option that is none of: {known}",
                known = known.join(", ")
            )));
        };
        values[index] = Some(value.into_owned());
    }
    Ok(values)
}

/// Reads a file that a setting names. A failure is therefore a usage error.
pub(crate) fn read_file(path: impl AsRef<Path>) -> Result<Vec<u8>> {
    let path = path.as_ref();
    std::fs::read(path)
        .map_err(|cause| Error::usage(Error::file("read", path, &cause)).with_source(cause))
}
