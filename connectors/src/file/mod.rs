//! Files, folders and pipes.

mod appender;
mod claim;
mod connector;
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

pub(crate) use connector::Files;
pub use folder_sink::is_folder;
