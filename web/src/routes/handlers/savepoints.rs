//! The routes of a pipeline's savepoints.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tejo_jobs::{
    NAME_PATTERN,
    savepoints::{self, Savepoint},
};

use super::{run_detached, with_timeout};
use crate::{
    problem::ApiResult,
    routes::{
        body::Json,
        reply::Created,
        request::{Call, NoQuery},
    },
    views::PipelineView,
};

const SAVEPOINT_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Savepoint")]
pub(crate) struct SavepointView {
    name: String,
    /// The number of the checkpoint that it is a copy of.
    checkpoint: u64,
    at: i64,
    bytes: u64,
    /// What is wrong with it.
    damage: Option<String>,
}

impl From<Savepoint> for SavepointView {
    fn from(savepoint: Savepoint) -> Self {
        Self {
            name: savepoint.name,
            checkpoint: savepoint.checkpoint,
            at: savepoint.taken.millis(),
            bytes: savepoint.bytes,
            damage: savepoint.damage,
        }
    }
}

pub(crate) async fn list(call: Call) -> ApiResult<Json<Vec<SavepointView>>> {
    let job = call.job()?;
    let all = savepoints::list(&job).await?;
    Ok(Json(all.into_iter().map(SavepointView::from).collect()))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewSavepoint {
    #[schemars(length(min = 1, max = 100), regex(pattern = NAME_PATTERN))]
    name: String,
}

pub(crate) async fn create(
    call: Call<NoQuery, Json<NewSavepoint>>,
) -> ApiResult<Created<SavepointView>> {
    let job = call.job()?;
    let Json(NewSavepoint { name }) = call.body;

    let saving = run_detached(async move { savepoints::create(&job, &name).await });
    let explanation = "the savepoint is still taken if a checkpoint completes before this run \
                       ends, and the pipeline's log will say whether it was";
    let savepoint = with_timeout(SAVEPOINT_TIMEOUT, explanation, saving).await??;
    Ok(Created(savepoint.into()))
}

pub(crate) async fn delete(call: Call) -> ApiResult<()> {
    let job = call.job()?;
    let savepoint = savepoints::find(&job, &call.path_param("savepoint")).await?;
    run_detached(async move { savepoints::delete(&call.registry, &job, &savepoint).await }).await
}

pub(crate) async fn restore(call: Call) -> ApiResult<Json<PipelineView>> {
    let job = call.job()?;
    let savepoint = savepoints::find(&job, &call.path_param("savepoint")).await?;
    run_detached(async move {
        savepoints::restore(&call.registry, &job, &savepoint).await?;
        Ok(Json(PipelineView::of(&job)))
    })
    .await
}
