//! The stored form of a job. It is JSON, in a file or in etcd.

use std::fmt::Display;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tejo_core::{Error, Result, Timestamp};

use crate::{
    job::{Job, JobStatus},
    versions::VersionLog,
};

/// The parameters with which a job gives up state.
pub(crate) const DROP_STATE: &str = "drop_state";
pub(crate) const RESET_STATE: &str = "reset_state";

/// The version of the stored form.
const FORMAT: u32 = 1;

/// A job, and what was last asked of it or became of it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct JobDefinition {
    format: u32,
    pub(crate) job: Job,
    /// `Running` if the job is to run whenever the server does, and otherwise how it ended.
    /// Definitions that are already stored call this field `state`.
    #[serde(rename = "state")]
    pub(crate) status: JobStatus,
    /// Why the job failed, if it did.
    pub(crate) error: Option<String>,
    /// The job's versions. A job of the first release has none stored, and is at version 1.
    #[serde(default, skip_serializing_if = "VersionLog::is_empty")]
    pub(crate) versions: VersionLog,
    /// The state that the latest update gives up. It is kept until a checkpoint lacks that state.
    #[serde(default, skip_serializing_if = "StateToGiveUp::is_empty")]
    pub(crate) giving_up: StateToGiveUp,
    /// A savepoint that must be restored before the job runs. It is set while the state is that of
    /// another version, because an update is going back to an earlier savepoint.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) restore_first: Option<String>,
}

/// State that is given up once, and not for as long as a parameter says so.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct StateToGiveUp {
    /// The operators whose state is given up if it does not fit.
    pub(crate) drop: Vec<String>,
    /// The operators whose state is given up even if it fits, each with a tag.
    pub(crate) reset: Vec<String>,
}

impl StateToGiveUp {
    pub(crate) fn is_empty(&self) -> bool {
        self.drop.is_empty() && self.reset.is_empty()
    }
}

/// Tags the ids for `reset_state`. A checkpoint remembers the resets that have happened, so each
/// request needs a tag of its own.
pub(crate) fn with_fresh_tag(ids: &[String]) -> Vec<String> {
    let tag = Timestamp::now().millis();
    ids.iter().map(|id| format!("{id}@{tag}")).collect()
}

impl JobDefinition {
    /// The definition of a job that is being created.
    pub(crate) fn first(job: Job) -> Self {
        Self {
            format: FORMAT,
            job,
            status: JobStatus::Running,
            error: None,
            versions: VersionLog::first(),
            giving_up: StateToGiveUp::default(),
            restore_first: None,
        }
    }

    pub(crate) fn with_status(self, status: JobStatus, error: Option<String>) -> Self {
        Self {
            status,
            error,
            ..self
        }
    }

    /// The job from which the next run is built: the stored one, with the state that is still to be
    /// given up among its parameters.
    pub(crate) fn job_to_run(&self) -> Job {
        let mut job = self.job.clone();
        let StateToGiveUp { drop, reset } = &self.giving_up;
        for (param, ids) in [(DROP_STATE, drop), (RESET_STATE, reset)] {
            if ids.is_empty() {
                continue;
            }
            let mut values = match job.params.remove(param) {
                Some(Value::Array(values)) => values,
                None | Some(Value::Null) => Vec::new(),
                Some(Value::String(ids)) => ids.split(',').map(Value::from).collect(),
                Some(value) => vec![value],
            };
            values.extend(ids.iter().cloned().map(Value::from));
            job.params.insert(param.to_owned(), values.into());
        }
        job
    }

    /// Reads a stored definition. `place` says in an error where the bytes came from.
    ///
    /// The parser's own error is left out, because it may quote an endpoint with its password.
    pub(crate) fn parse(bytes: &[u8], place: impl Display) -> Result<Self> {
        let json: Value = serde_json::from_slice(bytes).unwrap_or_default();
        if let Some(format) = json["format"].as_u64()
            && format > u64::from(FORMAT)
        {
            return Err(Error::permanent(format!(
                "{place} has the unknown format {format}; use a newer program"
            )));
        }

        match serde_json::from_value::<Self>(json) {
            Ok(definition) if definition.format == FORMAT => Ok(definition),
            _ => Err(Error::permanent(format!(
                "{place} is damaged; restore it from a backup, or delete the pipeline"
            ))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_definition_is_written_back_as_it_was_read() {
        let stored = concat!(
            r#"{"format":1,"job":{"name":"p","app":"copy","params":{},"parallelism":2},"#,
            r#""state":"stopped","error":null}"#
        );
        let definition = JobDefinition::parse(stored.as_bytes(), "the file").unwrap();
        assert_eq!(definition.status, JobStatus::Stopped);
        assert_eq!(serde_json::to_string(&definition).unwrap(), stored);
    }
}
