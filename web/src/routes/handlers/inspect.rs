//! The routes that look into a pipeline: its graph, its history, its channels and its state.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tejo_core::{
    engine::{RecordSample, TapRequest},
    unblock,
};
use tejo_jobs::{ActorRates, JobError, JobView, ManagedJob, Sample};

use super::{check_count, with_timeout};
use crate::{
    layout::Layout,
    problem::{ApiResult, Problem},
    routes::{body::Json, request::Call},
    views::{CheckpointView, GraphView, RestartView},
};

const DEFAULT_TAP_COUNT: usize = 10;
const MAX_TAP_COUNT: usize = 100;
const DEFAULT_TAP_WAIT_MS: u64 = 1000;
const MAX_TAP_WAIT_MS: u64 = 30_000;
const MAX_WATCHER_CHARS: usize = 64;
pub(super) const STATE_LOOKUP_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) async fn graph(call: Call) -> ApiResult<Json<GraphView>> {
    let job = call.job()?;
    Ok(Json(GraphView::new(&JobView::of(&job), true)))
}

pub(crate) async fn restarts(call: Call) -> ApiResult<Json<Vec<RestartView>>> {
    let job = call.job()?;
    Ok(Json(RestartView::newest_first(&JobView::of(&job))))
}

pub(crate) async fn checkpoints(call: Call) -> ApiResult<Json<Vec<CheckpointView>>> {
    let job = call.job()?;
    Ok(Json(CheckpointView::newest_first(&JobView::of(&job))))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct LayoutQuery {
    /// The operators that need room for their actors, with commas between.
    #[serde(default)]
    open: String,
}

pub(crate) async fn layout(call: Call<LayoutQuery>) -> ApiResult<Json<Layout>> {
    let Some(blueprint) = call.job()?.blueprint() else {
        return Err(Problem::conflict(
            "the pipeline has no graph, because it cannot be built",
        ));
    };
    let open_ids = call.query.open;
    let is_open = move |id: &str| open_ids.split(',').any(|open_id| open_id == id);
    Ok(Json(unblock(move || Layout::of(&blueprint, is_open)).await))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct HistoryQuery {
    /// An actor, or an operator for all of its actors.
    of: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "History")]
pub(crate) struct HistoryView {
    /// One for each second that it ran, oldest first.
    samples: Vec<Sample>,
    /// Those of the actors that were asked for.
    #[serde(rename = "paces")] // The name in the released API.
    actor_samples: Vec<ActorSampleView>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Paces")]
struct ActorSampleView {
    at: i64,
    actors: Vec<ActorRates>,
}

pub(crate) async fn history(call: Call<HistoryQuery>) -> ApiResult<Json<HistoryView>> {
    let job = call.job()?;
    let view = JobView::of(&job);
    let actor_samples = match &call.query.of {
        Some(id) => actor_samples_of(&view, id),
        None => Vec::new(),
    };
    Ok(Json(HistoryView {
        samples: view.history().samples.iter().copied().collect(),
        actor_samples,
    }))
}

/// The samples of the actor with this id, or of all actors of the operator with this id.
fn actor_samples_of(job: &JobView<'_>, id: &str) -> Vec<ActorSampleView> {
    let mut indices = Vec::new();
    if let Some(observation) = job.observation() {
        for (index, actor) in observation.actors.iter().enumerate() {
            if actor.id == id || actor.operator == id {
                indices.push(index);
            }
        }
    }
    if indices.is_empty() {
        return Vec::new();
    }

    let mut samples = Vec::new();
    for sample in &job.history().actor_samples {
        let actors = indices.iter().filter_map(|&index| sample.actors.get(index));
        samples.push(ActorSampleView {
            at: sample.at,
            actors: actors.copied().collect(),
        });
    }
    samples
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct TapQuery {
    /// The sending actor, or an operator for all of its actors.
    from: String,
    /// The receiving one.
    to: String,
    /// How many records. By default 10.
    #[schemars(range(min = 1, max = MAX_TAP_COUNT))]
    count: Option<usize>,
    /// How long to wait for that many. By default 1,000.
    #[schemars(range(max = MAX_TAP_WAIT_MS))]
    wait_ms: Option<u64>,
    /// Any name. The tap then stays open for 10 s, and the next request with that name, channel and
    /// count also gets the records that have passed in between.
    #[schemars(length(max = MAX_WATCHER_CHARS))]
    watcher: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Tapped")]
pub(crate) struct TappedRecord {
    /// The record. Next to a source or sink it is a piece of the raw text.
    record: Value,
    /// If so, it was too long, and `record` is the beginning of its JSON as text.
    cut: bool,
}

impl From<RecordSample> for TappedRecord {
    fn from(sample: RecordSample) -> Self {
        if sample.is_whole
            && let Ok(record) = serde_json::from_str(&sample.json)
        {
            return Self { record, cut: false };
        }
        Self {
            record: sample.json.into(),
            cut: true,
        }
    }
}

pub(crate) async fn tap(call: Call<TapQuery>) -> ApiResult<Json<Vec<TappedRecord>>> {
    let job = call.job()?;
    let query = &call.query;
    let count = check_count(query.count.unwrap_or(DEFAULT_TAP_COUNT), MAX_TAP_COUNT)?;
    let wait_ms = query.wait_ms.unwrap_or(DEFAULT_TAP_WAIT_MS);
    if wait_ms > MAX_TAP_WAIT_MS {
        let remedy = format!("choose at most {MAX_TAP_WAIT_MS}");
        return Err(Problem::invalid("wait_ms", remedy));
    }

    if let Some(watcher) = &query.watcher
        && watcher.chars().count() > MAX_WATCHER_CHARS
    {
        let remedy = format!("choose at most {MAX_WATCHER_CHARS} characters");
        return Err(Problem::invalid("watcher", remedy));
    }

    let _permit = call.state.acquire_viewer_permit()?;
    let run = job.require_running()?;
    let TapQuery { from, to, .. } = query;
    let request = TapRequest {
        from: from.clone(),
        to: to.clone(),
        count,
        wait: Duration::from_millis(wait_ms),
        watcher: query.watcher.clone(),
    };
    let Some(samples) = run.monitor.sample_records(request).await else {
        return Err(Problem::not_found(format_args!(
            "there is no channel from `{from:.100}` to `{to:.100}`; see the graph"
        )));
    };
    Ok(Json(samples.into_iter().map(TappedRecord::from).collect()))
}

/// The id of the operator that the path names, which must expose its state.
pub(super) fn exposed_operator<Q>(call: &Call<Q>, job: &ManagedJob) -> ApiResult<String> {
    let operator = call.path_param("operator");
    if !job.operator(&operator).is_some_and(|found| found.exposed) {
        return Err(Problem::not_found(format_args!(
            "no operator `{operator:.100}` exposes its state; its app can call `expose_state`"
        )));
    }
    Ok(operator)
}

pub(crate) async fn state(call: Call) -> ApiResult<Json<Value>> {
    let job = call.job()?;
    let operator = exposed_operator(&call, &job)?;
    let key = call.path_param("key");

    let run = job.require_running()?;
    let lookup = run.monitor.state(&operator, &key);
    match with_timeout(STATE_LOOKUP_TIMEOUT, "the operator is held up", lookup).await? {
        Ok(Some(state)) => Ok(Json(state)),
        Ok(None) => Err(Problem::not_found(format_args!(
            "operator `{operator}` has no state for the key `{key:.100}`"
        ))),
        Err(error) => Err(JobError::from_pipeline("key", &error).into()),
    }
}
