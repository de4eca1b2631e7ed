//! Words the remedy of an error for the place where the user gives settings: Rust code, the command
//! line, or a job on a server.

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
            Frontend::Server if self.settings.pending_trial().is_some() => {
                format!("`--{flag} {id}` added to this command")
            }
            Frontend::Server => format!("`start {name} --{flag} {id}`", name = self.name),
        }
    }

    /// How the user resets the state of this operator. A reset that has happened needs a new tag to
    /// happen again.
    pub(crate) fn how_to_reset(&self, id: &str) -> String {
        let mut tagged_id = id.to_owned();
        let mut tag = 1;
        while self.settings.reset_state.contains(&tagged_id) {
            tag += 1;
            tagged_id = format!("{id}@{tag}");
        }
        self.state_setting("reset_state", &tagged_id)
    }

    /// Adds to a state mismatch the remedy of giving up this operator's state.
    pub(crate) fn with_drop_remedy(&self, mismatch: impl Display, id: &str) -> Error {
        // Calls in Rust add up. A flag takes the place of the one before, so it names all ids.
        let mut ids = Vec::new();
        if self.settings.frontend != Frontend::Library {
            ids.extend(self.settings.drop_state.iter().map(String::as_str));
        }
        ids.push(id);

        let setting = self.state_setting("drop_state", &ids.join(","));
        self.with_remedy(mismatch, id, &setting)
    }

    /// As [`with_drop_remedy`](Self::with_drop_remedy), where `drop_state` would not act.
    pub(crate) fn with_reset_remedy(&self, mismatch: impl Display, id: &str) -> Error {
        self.with_remedy(mismatch, id, &self.how_to_reset(id))
    }

    fn with_remedy(&self, mismatch: impl Display, id: &str, setting: &str) -> Error {
        let spec = self
            .operator_number(id)
            .map(|number| &self.operators[number].def.spec);
        let consequence = match spec {
            Some(spec) if matches!(spec.role, OperatorRole::Source { .. }) => {
                ", after which its input is read from the start"
            }
            Some(spec) if !spec.writes.is_empty() => ", after which its output holds only new rows",
            _ => "",
        };
        Error::permanent(format!(
            "{mismatch}, or give up that state with {setting}{consequence}"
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
