//! The routes that list, create, stop, start, rescale and delete pipelines.

use std::time::Duration;

use actix_web::{HttpResponse, http::StatusCode};
use schemars::{JsonSchema, SchemaGenerator};
use serde::Deserialize;
use serde_json::Value;
use tejo_jobs::{Job, MAX_PARALLELISM, StateChanges};

use super::{run_detached, with_timeout};
use crate::{
    problem::ApiResult,
    routes::{
        body::Json,
        reply::{Created, Reply},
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

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct DryRun {
    /// Only checks the request, and changes nothing.
    #[serde(default)]
    pub(super) dry_run: bool,
}

/// The pipeline that was created. A dry run creates none, and is answered with 204.
pub(crate) struct NewPipeline(Option<PipelineView>);

impl Reply for NewPipeline {
    const STATUS: StatusCode = StatusCode::CREATED;
    const DRY_RUN_STATUS: Option<StatusCode> = Some(StatusCode::NO_CONTENT);

    fn into_response(self) -> HttpResponse {
        match self.0 {
            Some(pipeline) => Created(pipeline).into_response(),
            None => ().into_response(),
        }
    }

    fn describe(schemas: &mut SchemaGenerator) -> Option<Value> {
        Created::<PipelineView>::describe(schemas)
    }
}

pub(crate) async fn create(call: Call<DryRun, Json<Job>>) -> ApiResult<NewPipeline> {
    let Json(submitted) = call.body;
    if call.query.dry_run {
        call.registry.check_new(submitted).await?;
        return Ok(NewPipeline(None));
    }
    let job = run_detached(async move { call.registry.create(submitted).await }).await?;
    Ok(NewPipeline(Some(PipelineView::of(&job))))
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
