//! The routes that list, create, stop, start, rescale and delete pipelines.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use tejo_jobs::{Job, MAX_PARALLELISM, StateChanges};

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

const RESCALE_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) async fn list(call: Call) -> ApiResult<Json<Vec<PipelineView>>> {
    Ok(Json(PipelineView::all(&call.registry)))
}

pub(crate) async fn show(call: Call) -> ApiResult<Json<PipelineView>> {
    let job = call.job()?;
    Ok(Json(PipelineView::of(&job)))
}

pub(crate) async fn create(call: Call<NoQuery, Json<Job>>) -> ApiResult<Created<PipelineView>> {
    let Json(submitted) = call.body;
    let job = run_detached(async move { call.registry.create(submitted).await }).await?;
    Ok(Created(PipelineView::of(&job)))
}

pub(crate) async fn delete(call: Call) -> ApiResult<()> {
    let job = call.job()?;
    run_detached(async move { call.registry.delete(&job).await }).await
}

pub(crate) async fn stop(call: Call) -> ApiResult<Json<PipelineView>> {
    let job = call.job()?;
    let target = job.clone();
    run_detached(async move { call.registry.stop(&target).await }).await?;
    Ok(Json(PipelineView::of(&job)))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Start")]
pub(crate) struct StartBody {
    /// By default, as before.
    #[schemars(range(min = 1, max = MAX_PARALLELISM))]
    parallelism: Option<usize>,
    /// Operators whose saved state is given up if it no longer fits or is damaged. It replaces the
    /// job's `drop_state`.
    drop_state: Option<Vec<String>>,
    /// Operators whose saved state is given up at this start, even if it fits.
    #[serde(default)]
    reset_state: Vec<String>,
}

pub(crate) async fn start(call: Call<NoQuery, Json<StartBody>>) -> ApiResult<Json<PipelineView>> {
    let job = call.job()?;
    let Json(body) = call.body;
    let changes = StateChanges {
        drop: body.drop_state,
        reset: body.reset_state,
    };

    let target = job.clone();
    let registry = call.registry;
    run_detached(async move { registry.start(&target, body.parallelism, changes).await }).await?;
    Ok(Json(PipelineView::of(&job)))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Rescale")]
pub(crate) struct RescaleBody {
    /// By default, the number of cores that there are now.
    #[schemars(range(min = 1, max = MAX_PARALLELISM))]
    parallelism: Option<usize>,
}

pub(crate) async fn rescale(
    call: Call<NoQuery, Json<RescaleBody>>,
) -> ApiResult<Json<PipelineView>> {
    let job = call.job()?;
    let Json(body) = call.body;

    let target = job.clone();
    let registry = call.registry;
    let rescaling = run_detached(async move { registry.rescale(&target, body.parallelism).await });
    let explanation = "the pipeline is still stopping, and will then start again";
    with_timeout(RESCALE_TIMEOUT, explanation, rescaling).await??;
    Ok(Json(PipelineView::of(&job)))
}
