//! An output belongs to the job that writes it, until that job is deleted.
//!
//! A sink locks its output only while it runs. The server also knows the jobs that are stopped,
//! finished or failed, and so can keep a new job from replacing their results.

use std::{path::Path, sync::Arc};

use tejo_core::Blueprint;

use crate::error::{JobError, JobResult};

/// Which overlaps between the outputs of two jobs are refused.
#[derive(Clone, Copy)]
pub(super) enum OverlapRule {
    /// For a new job: the same file, folder or table, or one inside the other.
    Any,
    /// For a stored job that is started again: the same file, which it could replace. The first
    /// release stored jobs whose outputs overlap in other ways, and those must still start.
    SameFile,
}

impl OverlapRule {
    fn refuses(self, own: &Path, theirs: &Path) -> bool {
        match self {
            Self::Any => true,
            Self::SameFile => own.is_file() && theirs.is_file(),
        }
    }
}

/// Fails if an output of `own` belongs to another of the `known` jobs. The error shows paths
/// relative to `root`. This reads the file system, and so may block.
pub(super) fn check(
    own: &Blueprint,
    known: &[Arc<Blueprint>],
    rule: OverlapRule,
    root: &Path,
) -> JobResult {
    for other in known.iter().filter(|other| other.name != own.name) {
        for (own_path, their_path) in own.shared_outputs(other) {
            if rule.refuses(own_path, their_path) {
                return Err(JobError::conflict(format_args!(
                    "pipeline `{name}` would write to {own_path}, but {their_path} is the output \
                     of pipeline `{owner}`; delete that pipeline, or choose another output",
                    name = own.name,
                    own_path = relative_to(root, own_path).display(),
                    their_path = relative_to(root, their_path).display(),
                    owner = other.name,
                )));
            }
        }
    }
    Ok(())
}

fn relative_to<'a>(root: &Path, path: &'a Path) -> &'a Path {
    path.strip_prefix(root).unwrap_or(path)
}
