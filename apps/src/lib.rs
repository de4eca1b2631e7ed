//! The pipelines that ship with Tejo. They use only its public API, and so are also its larger examples.

mod bzip2;
mod demo;
mod gira;
mod parity;
mod solar;

pub mod synthetic;

use tejo::cli::Cli;

/// The `tejo` program, to which more apps can be added.
pub fn cli() -> Cli {
    Cli::new("tejo", env!("CARGO_PKG_VERSION"))
        .app::<gira::Gira>()
        .app::<solar::Solar>()
        .app::<parity::Parity>()
        .app::<bzip2::Bzip2>()
        .tool::<demo::Demo>()
}

fn default_max_delay() -> tejo::Span {
    tejo::Span::secs(1)
}
