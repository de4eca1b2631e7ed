//! Files, folders and pipes.

mod appender;
mod claim;
mod cursor;
mod cursors;
mod fetch;
mod folder_sink;
mod listing;
mod lock;
mod neighbours;
mod output;
mod parts;
mod pipe_sink;
mod pipe_source;
mod place;
mod resume;
mod rotation;
mod sink;
mod source;
mod watch;

use std::path::Path;

pub(super) use folder_sink::{FolderSink, is_folder};
pub(super) use pipe_sink::PipeSink;
pub(super) use pipe_source::PipeSource;
pub(super) use sink::FileSink;
pub(super) use source::FileSource;

/// Whether it is a pipe or a device, which has no length and cannot be rewound.
pub(super) fn is_special(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|found| !found.is_file() && !found.is_dir())
        || path.starts_with("/dev/fd")
        || path == "/dev/stdout"
}
