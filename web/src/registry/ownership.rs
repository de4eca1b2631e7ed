//! An output belongs to the pipeline that writes it, until that pipeline is deleted.
//!
//! A sink locks its output only while it runs. The server also knows the pipelines that are
//! stopped, finished or failed.

use std::{path::Path, sync::Arc};

use tejo_core::{Blueprint, unblock};

use crate::problem::{Answer, Problem};

/// Which outputs a pipeline may not have in common with another.
#[derive(Clone, Copy)]
pub(super) enum Clash {
    /// For a new pipeline: the same file, folder or table, or one inside the other.
    Any,
    /// For a stored pipeline that is started again: the same file, which it could replace. The
    /// first release stored pipelines whose outputs overlap in other ways, and those go on as they
    /// did.
    SameFile,
}

impl Clash {
    fn includes(self, own: &Path, theirs: &Path) -> bool {
        match self {
            Self::Any => true,
            Self::SameFile => own.is_file() && theirs.is_file(),
        }
    }
}

/// Refuses a pipeline whose output belongs to one of the others. `root` is left out of the paths
/// that the refusal shows.
pub(super) async fn check(
    own: Arc<Blueprint>,
    others: Vec<Arc<Blueprint>>,
    clash: Clash,
    root: &Path,
) -> Answer<()> {
    let root = root.to_owned();
    unblock(move || {
        let shown = |path: &Path| {
            path.strip_prefix(&root)
                .unwrap_or(path)
                .display()
                .to_string()
        };
        for other in others.iter().filter(|other| other.name != own.name) {
            if let Some((path, theirs)) = own
                .shared_outputs(other)
                .find(|(own, theirs)| clash.includes(own, theirs))
            {
                return Err(Problem::conflict(format_args!(
                    "pipeline `{name}` would write to {path}, but {theirs} is the output of \
                     pipeline `{owner}`; delete that pipeline, or choose another output",
                    name = own.name,
                    path = shown(path),
                    theirs = shown(theirs),
                    owner = other.name,
                )));
            }
        }
        Ok(())
    })
    .await
}
