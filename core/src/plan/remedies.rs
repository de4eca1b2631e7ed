//! Words a remedy for the place where the pipeline's user gives its settings.

use std::fmt::Display;

use super::{Plan, settings::Frontend, spec::OperatorRole};
use crate::base::Error;

impl Plan {
    /// How the user gives `drop_state` or `reset_state` for this id.
    fn state_setting(&self, setting: &str, id: &str) -> String {
        let flag = setting.replace('_', "-");
        match self.settings.frontend {
            Frontend::Library => format!("`Pipeline::{setting}({id:?})`"),
            Frontend::CommandLine => format!("`--{flag} {id}`"),
            Frontend::Server => format!("`start {name} --{flag} {id}`", name = self.name),
        }
    }

    /// How the user resets the state of this operator. A reset that has happened needs a new tag to
    /// happen again.
    pub(crate) fn how_to_reset(&self, id: &str) -> String {
        let mut candidates =
            std::iter::once(id.to_owned()).chain((2..).map(|tag| format!("{id}@{tag}")));
        let unused = candidates.find(|candidate| !self.settings.reset_state.contains(candidate));
        self.state_setting("reset_state", &unused.unwrap_or_default())
    }

    /// Adds to a state mismatch the remedy of giving up this operator's state.
    pub(crate) fn with_drop_remedy(&self, mismatch: impl Display, id: &str) -> Error {
        // Calls in Rust add up. A flag takes the place of the one before, so it names all ids.
        let given = self
            .settings
            .drop_state
            .iter()
            .filter(|_| self.settings.frontend != Frontend::Library);
        let ids: Vec<_> = given.map(String::as_str).chain([id]).collect();
        self.with_remedy(
            mismatch,
            id,
            &self.state_setting("drop_state", &ids.join(",")),
        )
    }

    /// As [`with_drop_remedy`](Self::with_drop_remedy), where `drop_state` would not act.
    pub(crate) fn with_reset_remedy(&self, mismatch: impl Display, id: &str) -> Error {
        self.with_remedy(mismatch, id, &self.how_to_reset(id))
    }

    fn with_remedy(&self, mismatch: impl Display, id: &str, setting: &str) -> Error {
        let spec = self
            .operators
            .iter()
            .find(|operator| operator.id == id)
            .map(|operator| &operator.def.spec);
        let cost = match spec {
            Some(spec) if matches!(spec.role, OperatorRole::Source { .. }) => {
                ", after which its input is read from the start"
            }
            Some(spec) if !spec.writes.is_empty() => ", after which its output holds only new rows",
            _ => "",
        };
        Error::permanent(format!(
            "{mismatch}, or give up that state with {setting}{cost}"
        ))
    }

    /// How the user gives another setting, such as `stop_timeout`.
    pub(crate) fn how_to_set(&self, setting: &str) -> String {
        match self.settings.frontend {
            Frontend::Library => format!("`Pipeline::{setting}`"),
            Frontend::CommandLine => format!("`--{flag}`", flag = setting.replace('_', "-")),
            Frontend::Server => format!("the job's `{setting}`"),
        }
    }
}
