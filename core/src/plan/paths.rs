//! Checks the files and folders that a plan reads and writes, so that a job cannot overwrite its
//! own input or leave its sandbox.

use std::path::Path;

use super::Plan;
use crate::base::{Error, Result, real_path};

/// A path that an operator reads or writes.
struct PathUse<'a> {
    operator: &'a str,
    /// `reads` or `writes`, for an error's message.
    verb: &'static str,
    path: &'a Path,
}

impl Plan {
    /// Refuses a path outside the sandbox, and an output that is also an input, lies in an input
    /// folder, or is written twice.
    pub(crate) fn check_files(&self) -> Result {
        self.check_sandbox()?;

        let mut uses = Vec::new();
        for operator in &self.operators {
            for path in &operator.def.spec.reads {
                uses.push(PathUse {
                    operator: &operator.id,
                    verb: "reads",
                    path,
                });
            }
        }

        for operator in &self.operators {
            for path in &operator.def.spec.writes {
                let output = PathUse {
                    operator: &operator.id,
                    verb: "writes",
                    path,
                };
                check_output(&output, &uses)?;
                uses.push(output);
            }
        }
        Ok(())
    }

    fn check_sandbox(&self) -> Result {
        let Some(sandbox) = &self.settings.sandbox else {
            return Ok(());
        };

        for operator in &self.operators {
            // A server keeps dead letters in its state folder, which is outside the sandbox.
            if operator.after_dead_letters {
                continue;
            }

            let spec = &operator.def.spec;
            for path in spec.reads.iter().chain(&spec.writes) {
                if !is_url(path) {
                    sandbox.check(path)?;
                }
            }
        }
        Ok(())
    }
}

fn check_output(output: &PathUse<'_>, others: &[PathUse<'_>]) -> Result {
    let Some(other) = others
        .iter()
        .find(|other| paths_overlap(output.path, other.path))
    else {
        return Ok(());
    };
    Err(Error::usage(format!(
        "`{id}` would write to {path}, but `{other_id}` {verb} {other_path}; choose another output",
        id = output.operator,
        path = output.path.display(),
        other_id = other.operator,
        verb = other.verb,
        other_path = other.path.display(),
    )))
}

/// Whether the path is a prefix in an object store. The endpoint that names one checks its bucket
/// against the sandbox.
fn is_url(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().starts_with(b"s3://")
}

/// Whether one path is, or lies inside, the other, through links too. Devices such as `/dev/null`
/// may be shared.
pub(super) fn paths_overlap(a: &Path, b: &Path) -> bool {
    if is_url(a) || is_url(b) {
        return a.starts_with(b) || b.starts_with(a);
    }

    let is_device = a
        .metadata()
        .is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir());
    if is_device {
        return false;
    }

    let real_a = real_path(a).unwrap_or_else(|| a.to_owned());
    let real_b = real_path(b).unwrap_or_else(|| b.to_owned());
    real_a.starts_with(&real_b) || real_b.starts_with(&real_a) || are_hard_linked(a, b)
}

fn are_hard_linked(a: &Path, b: &Path) -> bool {
    // Comparing identities opens both files, which would block on a pipe.
    a.is_file() && b.is_file() && same_file::is_same_file(a, b).unwrap_or(false)
}
