//! Checks the files and folders that a plan reads and writes.

use std::path::{Path, PathBuf};

use super::Plan;
use crate::base::{Error, Result, real_path};

impl Plan {
    /// Refuses an output that is also an input, lies in an input folder, or is written twice.
    pub(crate) fn check_files(&self) -> Result {
        if let Some(sandbox) = &self.settings.sandbox {
            let specs = self
                .operators
                .iter()
                .filter(|operator| !operator.after_dead_letters)
                .map(|operator| &operator.def.spec);
            specs
                .flat_map(|spec| spec.reads.iter().chain(&spec.writes))
                .filter(|path| !is_url(path))
                .try_for_each(|path| sandbox.check(path))?;
        }
        let mut written: Vec<(&str, &PathBuf)> = Vec::new();
        for writer in &self.operators {
            for path in &writer.def.spec.writes {
                let read = self.operators.iter().flat_map(|operator| {
                    operator
                        .def
                        .spec
                        .reads
                        .iter()
                        .map(|path| (&*operator.id, path))
                });
                let others = read
                    .map(|other| ("reads", other))
                    .chain(written.iter().map(|other| ("writes", *other)));
                for (verb, (other, other_path)) in others {
                    if paths_overlap(path, other_path) {
                        return Err(Error::usage(format!(
                            "`{id}` would write to {path}, but `{other}` {verb} {other_path}; \
                             choose another output",
                            id = writer.id,
                            path = path.display(),
                            other_path = other_path.display(),
                        )));
                    }
                }
                written.push((&writer.id, path));
            }
        }
        Ok(())
    }
}

/// Whether it is a prefix in an object store. The endpoint that names one checks its bucket against
/// the confinement.
fn is_url(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().starts_with(b"s3://")
}

/// Whether one path is, or lies inside, the other, through links too. Devices such as `/dev/null`
/// may be shared.
pub(super) fn paths_overlap(a: &Path, b: &Path) -> bool {
    if is_url(a) || is_url(b) {
        return a.starts_with(b) || b.starts_with(a);
    }
    if a.metadata()
        .is_ok_and(|found| !found.is_file() && !found.is_dir())
    {
        return false;
    }
    let [real_a, real_b] = [a, b].map(|path| real_path(path).unwrap_or_else(|| path.to_owned()));
    // Comparing identities opens both files, which would block on a pipe.
    let linked = || a.is_file() && b.is_file() && same_file::is_same_file(a, b).unwrap_or(false);
    real_a.starts_with(&real_b) || real_b.starts_with(&real_a) || linked()
}
