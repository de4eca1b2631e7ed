//! Confines a pipeline that someone else has defined, as on a server, to one folder and to certain
//! hosts.

use std::{
    cell::RefCell,
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use super::error::{Error, Result};

/// The paths and hosts that endpoints may use.
///
/// A pipeline that is made during [`apply`](Self::apply) keeps the sandbox, and checks every
/// endpoint that is attached to it, whichever thread parsed the endpoint. An endpoint that is
/// itself parsed during `apply` is checked at once, so that a mistake is reported under its
/// parameter's name, and its relative paths are taken from the root.
#[derive(Debug)]
pub struct Sandbox {
    root: PathBuf,
    /// The server's own folders, which are out of bounds even if they are below the root.
    private: Vec<PathBuf>,
    /// The hosts that may be reached. An empty list allows all.
    hosts: Vec<String>,
}

thread_local! {
    static CURRENT: RefCell<Option<Arc<Sandbox>>> = const { RefCell::new(None) };
}

/// The real path of something that may not exist yet, unless it is behind a link that leads
/// nowhere.
pub fn real_path(path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    let existing = path
        .ancestors()
        .find(|existing| existing.symlink_metadata().is_ok())?;
    let mut real = existing.canonicalize().ok()?;
    real.extend(path.strip_prefix(existing).ok()?);
    Some(real)
}

impl Sandbox {
    /// All folders must exist. Each of `hosts` is `HOST`, `HOST:PORT` or `*.DOMAIN`; with none, all
    /// may be reached.
    pub fn new(root: &Path, private: &[PathBuf], hosts: Vec<String>) -> Result<Arc<Self>> {
        let real = |path: &Path| {
            path.canonicalize()
                .map_err(|cause| Error::file("open", path, &cause))
        };
        let root = real(root)?;
        let private = private
            .iter()
            .map(|folder| real(folder))
            .collect::<Result<Vec<_>>>()?;

        if private.iter().any(|private| root.starts_with(private)) {
            return Err(Error::usage(
                "the root is or lies in the state folder, the store or the certificates' \
                 folder, where no endpoint may go; keep them apart",
            ));
        }
        Ok(Arc::new(Self {
            root,
            private,
            hosts,
        }))
    }

    /// Runs `work` with this as the [current](Self::current) sandbox. It is set for the thread,
    /// because serde has no way to hand it to an endpoint that is being parsed.
    pub fn apply<R>(self: &Arc<Self>, work: impl FnOnce() -> R) -> R {
        struct RestoreSandbox {
            outer: Option<Arc<Sandbox>>,
        }

        impl Drop for RestoreSandbox {
            fn drop(&mut self) {
                CURRENT.set(self.outer.take());
            }
        }

        let _restore = RestoreSandbox {
            outer: CURRENT.replace(Some(self.clone())),
        };
        work()
    }

    /// The sandbox that applies on this thread.
    pub fn current() -> Option<Arc<Self>> {
        CURRENT.with_borrow(Clone::clone)
    }

    /// The path below the root that `path` means, which is relative to the root unless it is
    /// absolute.
    pub fn resolve(&self, path: &Path) -> Result<PathBuf> {
        let resolved = self.root.join(path);
        self.check(&resolved)?;
        Ok(resolved)
    }

    /// Fails unless the path is below the root, wherever its links lead.
    pub fn check(&self, path: &Path) -> Result {
        let shown = path.strip_prefix(&self.root).unwrap_or(path).display();
        let has_parent_step = path.components().any(|part| part == Component::ParentDir);
        let real = real_path(path).filter(|real| !has_parent_step && real.starts_with(&self.root));
        let Some(real) = real else {
            return Err(Error::usage(format!(
                "`{shown}` leaves the server's root folder; give a path below it, with no `..` \
                 and no link to elsewhere"
            )));
        };

        let overlaps = |private: &PathBuf| real.starts_with(private) || private.starts_with(&real);
        if self.private.iter().any(overlaps) {
            return Err(Error::usage(format!(
                "`{shown}` takes in the server's state folder or another of its own; choose \
                 another path"
            )));
        }
        Ok(())
    }

    /// Whether the host is on the list, as opposed to there being no list.
    pub fn allows_by_name(&self, host: &str, port: u16) -> bool {
        let host = host.to_ascii_lowercase();
        self.hosts
            .iter()
            .any(|pattern| host_matches(&pattern.to_ascii_lowercase(), &host, port))
    }

    /// Fails if there is a list of hosts and this one is not on it.
    pub fn check_host(&self, host: &str, port: u16) -> Result {
        if self.hosts.is_empty() || self.allows_by_name(host, port) {
            return Ok(());
        }
        Err(Error::usage(format!(
            "this server may not reach {host}:{port}; its operator can add `--allow-host`"
        )))
    }
}

/// Whether an entry of the list of hosts allows this host and port. Both texts are in lower case.
fn host_matches(pattern: &str, host: &str, port: u16) -> bool {
    // A pattern with another port keeps its suffix, and so matches no host.
    let pattern = pattern.strip_suffix(&format!(":{port}")).unwrap_or(pattern);
    if pattern == host {
        return true;
    }
    pattern
        .strip_prefix("*.")
        .is_some_and(|domain| host.ends_with(&format!(".{domain}")))
}
