//! The HTTP source.

use schemars::JsonSchema;
use serde::Serialize;
use tejo_core::{ErrorKind, engine::Parcel};

use super::call::{Call, Json, NoQuery, Records, in_time};
use crate::problem::{Answer, Problem};

#[derive(Serialize, JsonSchema)]
pub(super) struct Journaled {
    /// How many lines or records are safe. Those that cannot be decoded become dead letters.
    records: u64,
}

pub(super) async fn post(call: Call<NoQuery, Records>) -> Answer<Json<Journaled>> {
    let (run, source) = (call.entry()?.running()?, call.part("source"));
    let missing = || Problem::not_found(format_args!("it has no source `{source:.100}` that reads `api://`"));
    let id =
        call.request.headers().get("idempotency-key").map(|id| String::from_utf8_lossy(id.as_bytes()).into_owned());
    let (done, answer) = tokio::sync::oneshot::channel();
    run.monitor.inlet(&source).ok_or_else(missing)?.offer(Parcel { bytes: call.body.0, id, done });

    let in_doubt = "they may or may not have been taken, so send them again with the same `Idempotency-Key` header";
    match in_time(20, in_doubt, answer).await? {
        Ok(Ok(records)) => Ok(Json(Journaled { records })),
        Ok(Err(busy)) if busy.kind() == ErrorKind::Retryable => Err(Problem::too_many(busy)),
        Ok(Err(refusal)) => Err(Problem::invalid("body", refusal)),
        Err(_) => Err(Problem::conflict(format_args!("the pipeline ended or restarted; {in_doubt}"))),
    }
}
