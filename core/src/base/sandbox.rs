//! Keeps the pipelines that others define to one folder and to certain hosts.

use std::{
    cell::RefCell,
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use super::error::{Error, Result};

/// Where endpoints may lead.
///
/// A pipeline that is made during [`apply`](Self::apply) carries it, and holds every endpoint that
/// is attached to it, whichever thread parsed that. An endpoint that is itself parsed during
/// `apply` is checked at once, so that a mistake is reported under its parameter's name, and its
/// relative paths are taken from the root.
#[derive(Debug)]
pub struct Sandbox {
    root: PathBuf,
    /// Out of bounds even if they are below the root.
    private: Vec<PathBuf>,
    hosts: Vec<String>,
}

thread_local! {
    static CURRENT: RefCell<Option<Arc<Sandbox>>> = const { RefCell::new(None) };
}

/// The real path of something that may not exist yet, unless it is behind a link that leads
/// nowhere.
pub fn real_path(path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    let known = path
        .ancestors()
        .find(|known| known.symlink_metadata().is_ok())?;
    let mut real = known.canonicalize().ok()?;
    real.extend(path.strip_prefix(known).ok()?);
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

    /// Runs `work` under it. serde has no way to hand it to an endpoint, so it is set for the
    /// thread.
    pub fn apply<R>(self: &Arc<Self>, work: impl FnOnce() -> R) -> R {
        struct Restore {
            outer: Option<Arc<Sandbox>>,
        }
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.outer.take());
            }
        }
        let _restore = Restore {
            outer: CURRENT.replace(Some(self.clone())),
        };
        work()
    }

    /// The one that holds on this thread.
    pub fn current() -> Option<Arc<Self>> {
        CURRENT.with_borrow(Clone::clone)
    }

    /// The path below the root that `path` means, which is relative to the root unless it is
    /// absolute.
    pub fn resolve(&self, path: &Path) -> Result<PathBuf> {
        let whole = self.root.join(path);
        self.check(&whole).map(|()| whole)
    }

    /// Fails unless the path is below the root, wherever its links lead.
    pub fn check(&self, path: &Path) -> Result {
        let shown = path.strip_prefix(&self.root).unwrap_or(path).display();
        let climbs = path.components().any(|part| part == Component::ParentDir);
        match real_path(path).filter(|real| !climbs && real.starts_with(&self.root)) {
            None => Err(Error::usage(format!(
                "`{shown}` leaves the server's root folder; give a path below it, with no `..` \
                 and no link to elsewhere"
            ))),
            Some(real)
                if self
                    .private
                    .iter()
                    .any(|private| real.starts_with(private) || private.starts_with(&real)) =>
            {
                Err(Error::usage(format!(
                    "`{shown}` takes in the server's state folder or another of its own; choose \
                     another path"
                )))
            }
            Some(_) => Ok(()),
        }
    }

    /// Whether the host is on the list, as opposed to there being no list.
    pub fn allows_by_name(&self, host: &str, port: u16) -> bool {
        let host = host.to_ascii_lowercase();
        self.hosts
            .iter()
            .map(|allowed| allowed.to_ascii_lowercase())
            .any(|allowed| {
                let allowed = allowed
                    .strip_suffix(&format!(":{port}"))
                    .unwrap_or(&allowed);
                allowed == host
                    || allowed
                        .strip_prefix("*.")
                        .is_some_and(|domain| host.ends_with(&format!(".{domain}")))
            })
    }

    /// Fails if there is a list of hosts and this one is not on it.
    pub fn check_host(&self, host: &str, port: u16) -> Result {
        match self.hosts.is_empty() || self.allows_by_name(host, port) {
            true => Ok(()),
            false => Err(Error::usage(format!(
                "this server may not reach {host}:{port}; its operator can add `--allow-host`"
            ))),
        }
    }
}
