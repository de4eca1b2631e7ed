//! The stored form of a job. It is JSON, in a file or in etcd.

use std::fmt::Display;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tejo_core::{Error, Result};

use crate::job::{Job, JobStatus};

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
}

impl JobDefinition {
    pub(crate) fn new(job: Job, status: JobStatus, error: Option<String>) -> Self {
        Self {
            format: FORMAT,
            job,
            status,
            error,
        }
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
