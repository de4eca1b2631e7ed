//! The routes that update a pipeline, list its versions, go back to one, and copy it.

use std::time::Duration;

use actix_web::{HttpResponse, http::StatusCode};
use schemars::{JsonSchema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tejo_jobs::{
    CopyRequest, Job, JobResult, JobVersion, MAX_PARALLELISM, NAME_PATTERN, UpdateOptions,
    UpdateReport,
};

use super::{pipelines::DryRun, run_detached, with_timeout};
use crate::{
    problem::{ApiResult, Problem},
    routes::{body::Json, reply::Reply, request::Call},
    views::PipelineView,
};

/// It is shorter than the time for which the command line waits.
const UPDATE_TIMEOUT: Duration = Duration::from_secs(110);

/// What an update, a step back or a copy has done or would do, and the pipeline afterwards.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Updated")]
pub(crate) struct UpdateView {
    #[serde(flatten)]
    report: UpdateReport,
    /// Null in the dry run of a copy.
    pipeline: Option<PipelineView>,
}

/// Runs a change to its end, even if the client leaves or has waited for too long.
async fn run_change(
    change: impl Future<Output = JobResult<UpdateReport>> + 'static,
) -> ApiResult<UpdateReport> {
    let explanation =
        "the change is still under way, and the pipeline's versions will show its end";
    with_timeout(UPDATE_TIMEOUT, explanation, run_detached(change)).await?
}

pub(crate) async fn list(call: Call) -> ApiResult<Json<Vec<JobVersion>>> {
    Ok(Json(call.job()?.versions()))
}

/// The next version of a pipeline.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Update")]
pub(crate) struct UpdateBody {
    /// If it is given, it must be the name in the path.
    name: Option<String>,
    /// The name of an app.
    app: String,
    /// All parameters. A URL with `…` for its login keeps the stored one, if its scheme and hosts
    /// are unchanged.
    #[serde(default)]
    params: Map<String, Value>,
    /// By default, as before.
    #[schemars(range(min = 1, max = MAX_PARALLELISM))]
    parallelism: Option<usize>,
    /// The update is refused unless the pipeline has this version.
    expected_version: Option<u64>,
    /// Operators whose saved state is given up, in this update alone, if it does not fit.
    #[serde(default)]
    drop_state: Vec<String>,
    /// Operators whose saved state is given up, in this update alone, even if it fits.
    #[serde(default)]
    reset_state: Vec<String>,
    /// Whether the pipeline runs afterwards. By default it does, unless it was stopped.
    start: Option<bool>,
}

pub(crate) async fn update(call: Call<DryRun, Json<UpdateBody>>) -> ApiResult<Json<UpdateView>> {
    let job = call.job()?;
    let Json(body) = call.body;
    if body.name.is_some_and(|name| name != job.name()) {
        return Err(Problem::invalid(
            "name",
            "an update cannot rename a pipeline; copy it under the new name",
        ));
    }
    let submitted = Job {
        name: job.name().to_owned(),
        app: body.app,
        params: body.params,
        parallelism: body.parallelism,
    };
    let options = UpdateOptions {
        expected_version: body.expected_version,
        drop_state: body.drop_state,
        reset_state: body.reset_state,
        start: body.start,
        dry_run: call.query.dry_run,
    };

    let target = job.clone();
    let registry = call.registry;
    let updating = async move { registry.update(&target, submitted, options).await };
    Ok(Json(UpdateView {
        report: run_change(updating).await?,
        pipeline: Some(PipelineView::of(&job)),
    }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "RestoreVersion")]
pub(crate) struct RestoreBody {
    /// Whether the state goes back too, to the savepoint that was taken when the version was
    /// replaced. Input since then is processed again.
    #[serde(default)]
    to_savepoint: bool,
    /// The request is refused unless the pipeline has this version.
    expected_version: Option<u64>,
    /// Operators whose saved state is given up, in this update alone, if it does not fit.
    #[serde(default)]
    drop_state: Vec<String>,
    /// Operators whose saved state is given up, in this update alone, even if it fits.
    #[serde(default)]
    reset_state: Vec<String>,
    /// Whether the pipeline runs afterwards. By default it does, unless it was stopped.
    start: Option<bool>,
}

pub(crate) async fn restore(call: Call<DryRun, Json<RestoreBody>>) -> ApiResult<Json<UpdateView>> {
    let job = call.job()?;
    let Ok(version) = call.path_param("version").parse() else {
        return Err(Problem::not_found("a version is a whole number, from 1"));
    };
    let Json(body) = call.body;
    let to_savepoint = body.to_savepoint;
    let options = UpdateOptions {
        expected_version: body.expected_version,
        drop_state: body.drop_state,
        reset_state: body.reset_state,
        start: body.start,
        dry_run: call.query.dry_run,
    };

    let target = job.clone();
    let registry = call.registry;
    let restoring = async move {
        registry
            .restore_version(&target, version, to_savepoint, options)
            .await
    };
    Ok(Json(UpdateView {
        report: run_change(restoring).await?,
        pipeline: Some(PipelineView::of(&job)),
    }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Copy")]
pub(crate) struct CopyBody {
    /// The name of the copy.
    #[schemars(length(min = 1, max = 100), regex(pattern = NAME_PATTERN))]
    name: String,
    /// A savepoint of the original. By default, the copy starts from the state as it is now.
    savepoint: Option<String>,
    /// These replace the original's parameters of the same names. A null removes one.
    #[serde(default)]
    params: Map<String, Value>,
    /// By default, the original's.
    #[schemars(range(min = 1, max = MAX_PARALLELISM))]
    parallelism: Option<usize>,
    /// Operators whose saved state is given up if it does not fit.
    #[serde(default)]
    drop_state: Vec<String>,
    /// Operators whose saved state is given up even if it fits.
    #[serde(default)]
    reset_state: Vec<String>,
}

/// The answer to a copy. Its status is 201, or 200 in a dry run.
pub(crate) struct Copied(UpdateView);

impl Reply for Copied {
    const STATUS: StatusCode = StatusCode::CREATED;
    const DRY_RUN_STATUS: Option<StatusCode> = Some(StatusCode::OK);

    fn into_response(self) -> HttpResponse {
        let status = if self.0.report.dry_run {
            StatusCode::OK
        } else {
            Self::STATUS
        };
        HttpResponse::build(status).json(self.0)
    }

    fn describe(schemas: &mut SchemaGenerator) -> Option<Value> {
        <Json<UpdateView> as Reply>::describe(schemas)
    }
}

pub(crate) async fn copy(call: Call<DryRun, Json<CopyBody>>) -> ApiResult<Copied> {
    let original = call.job()?;
    let Json(body) = call.body;
    let request = CopyRequest {
        name: body.name.clone(),
        savepoint: body.savepoint,
        params: body.params,
        parallelism: body.parallelism,
        drop_state: body.drop_state,
        reset_state: body.reset_state,
        dry_run: call.query.dry_run,
    };

    let registry = call.registry.clone();
    let report = run_change(async move { registry.copy(&original, request).await }).await?;
    let copy = call.registry.get(&body.name).ok();
    let pipeline = copy.map(|copy| PipelineView::of(&copy));
    Ok(Copied(UpdateView { report, pipeline }))
}
