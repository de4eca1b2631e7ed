//! The traits by which a program adds its own apps and subcommands to the command line.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use tejo_core::{Pipeline, Result};

/// A pipeline with a name and parameters. The struct's fields are its flags, and their doc comments
/// its help.
pub trait App: DeserializeOwned + JsonSchema + 'static {
    /// The app's name, which follows `run` on the command line.
    const NAME: &str;

    /// Adds the app's operators. It should not read or write anything itself, because `plan` calls
    /// it too.
    fn build(self, pipeline: &Pipeline) -> Result;
}

/// A further subcommand of the program. Its flags come from its fields, as an [`App`]'s do.
pub trait Tool: DeserializeOwned + JsonSchema + 'static {
    /// The subcommand's name.
    const NAME: &str;

    /// Does the subcommand's work.
    fn run(self) -> Result;
}
