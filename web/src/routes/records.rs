//! The HTTP source.

use schemars::JsonSchema;
use serde::Serialize;
use tejo_core::ErrorKind;

use super::call::{Call, Json, NoQuery, Records, in_time};
use crate::problem::{Answer, Problem};

#[derive(Serialize, JsonSchema)]
pub(super) struct Journaled {
    /// How many lines or records are safe. Those that cannot be decoded become dead letters.
    records: u64,
}

pub(super) async fn post(call: Call<NoQuery, Records>) -> Answer<Json<Journaled>> {
    let entry = call.entry()?;
    let source = call.part("source");
    let run = entry.running()?;
    let plan = entry.live.lock().blueprint.clone();
    if !plan
        .iter()
        .flat_map(|plan| &plan.operators)
        .any(|known| known.id == source && known.takes_records)
    {
        return Err(Problem::not_found(format_args!(
            "it has no source `{source:.100}` that reads `api://`"
        )));
    }
    let answer = run
        .monitor
        .post(&source, call.body.0, call.asked.idempotency_key);

    let in_doubt = "they may or may not have been taken, so send them again with the same \
         `Idempotency-Key` header";
    match in_time(20, in_doubt, answer).await? {
        Ok(records) => Ok(Json(Journaled { records })),
        Err(busy) if busy.kind() == ErrorKind::Retryable => Err(Problem::too_many(busy)),
        Err(lost) if lost.kind() == ErrorKind::Interrupted => Err(Problem::conflict(format_args!(
            "the pipeline ended or restarted; {in_doubt}"
        ))),
        Err(refusal) => Err(Problem::invalid("body", refusal)),
    }
}
