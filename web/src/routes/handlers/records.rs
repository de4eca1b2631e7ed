//! The route that gives records to a source that reads `api://`.
//!
//! It answers with success only once the records are in the source's journal.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;
use tejo_core::ErrorKind;

use super::with_timeout;
use crate::{
    problem::{ApiResult, Problem},
    routes::{
        body::{Json, Records},
        request::{Call, NoQuery},
    },
};

const JOURNAL_TIMEOUT: Duration = Duration::from_secs(20);

/// What a client is told when it is not known whether its records reached the journal.
const OUTCOME_UNKNOWN: &str = "the records may or may not have been taken, so send them again with \
     the same `Idempotency-Key` header";

#[derive(Serialize, JsonSchema)]
pub(crate) struct Journaled {
    /// How many lines or records are safe. Those that cannot be decoded become dead letters.
    records: u64,
}

pub(crate) async fn post(call: Call<NoQuery, Records>) -> ApiResult<Json<Journaled>> {
    let job = call.job()?;
    let Ok(_permit) = tokio::time::timeout(JOURNAL_TIMEOUT, job.intake_permit()).await else {
        return Err(Problem::too_many_requests(
            "the pipeline is being changed, and took none of this; send it again later",
        ));
    };
    let run = job.require_running()?;
    let source = call.path_param("source");
    let operator = job.operator(&source);
    if !operator.is_some_and(|operator| operator.takes_records) {
        return Err(Problem::not_found(format_args!(
            "the pipeline has no source `{source:.100}` that reads `api://`"
        )));
    }

    let Records(bytes) = call.body;
    let idempotency_key = call.request.idempotency_key;
    let posting = run.monitor.ingest(&source, bytes, idempotency_key);
    match with_timeout(JOURNAL_TIMEOUT, OUTCOME_UNKNOWN, posting).await? {
        Ok(records) => Ok(Json(Journaled { records })),
        Err(error) => Err(match error.kind() {
            ErrorKind::Retryable => Problem::too_many_requests(error),
            ErrorKind::Interrupted => Problem::conflict(format_args!(
                "the pipeline ended or restarted; {OUTCOME_UNKNOWN}"
            )),
            _ => Problem::invalid("body", error),
        }),
    }
}
