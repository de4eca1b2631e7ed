//! The server, its apps, and the lives of its pipelines.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tejo_core::spread::NodeStatus;

use super::call::{Call, Created, Json, NoQuery, detached, in_time};
use crate::AppSchema;
use crate::Job;
use crate::PipelineView;
use crate::problem::Answer;
use crate::registry::Entry;
use crate::registry::Registry;
use crate::registry::StateChanges;
use crate::views::Look;
use tejo_jobs::MAX_PARALLELISM;

#[derive(Serialize, JsonSchema)]
pub(super) struct Server {
    version: &'static str,
    /// Whether the caller's token allows changes.
    may_change: bool,
    /// Whether it has apps to start. An embedding program's has none.
    has_apps: bool,
    /// Its name in its cluster, if it is in one.
    node: Option<String>,
}

pub(super) async fn server(Call { front, asked, .. }: Call) -> Answer<Json<Server>> {
    let version = env!("CARGO_PKG_VERSION");
    let node = front
        .cluster
        .as_ref()
        .map(|cluster| cluster.name().to_owned());
    Ok(Json(Server {
        version,
        may_change: asked.may_change,
        has_apps: !front.apps().is_empty(),
        node,
    }))
}

pub(super) async fn nodes(call: Call) -> Answer<Json<Vec<NodeStatus>>> {
    Ok(Json(call.front.nodes()))
}

pub(super) async fn apps(call: Call) -> Answer<Json<Vec<AppSchema>>> {
    Ok(Json(call.front.apps().to_vec()))
}

pub(super) fn all(registry: &Registry) -> Vec<PipelineView> {
    registry
        .all()
        .iter()
        .map(|entry| Look::at(entry).pipeline())
        .collect()
}

pub(super) async fn list(call: Call) -> Answer<Json<Vec<PipelineView>>> {
    Ok(Json(all(&call.registry)))
}

pub(super) fn view(entry: &Entry) -> Json<PipelineView> {
    Json(Look::at(entry).pipeline())
}

pub(super) async fn show(call: Call) -> Answer<Json<PipelineView>> {
    Ok(view(&*call.entry()?))
}

pub(super) async fn create(call: Call<NoQuery, Json<Job>>) -> Answer<Created<PipelineView>> {
    Ok(Created(
        view(&*detached(call.registry.create(call.body.0)).await?).0,
    ))
}

pub(super) async fn delete(call: Call) -> Answer<()> {
    detached(call.registry.clone().delete(call.entry()?)).await
}

pub(super) async fn stop(call: Call) -> Answer<Json<PipelineView>> {
    let entry = call.entry()?;
    detached(call.registry.stop(entry.clone()))
        .await
        .map(|()| view(&entry))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Start {
    /// By default, as before.
    #[schemars(range(min = 1, max = MAX_PARALLELISM))]
    parallelism: Option<usize>,
    /// Operators whose saved state is given up if it no longer fits or is damaged. It replaces the job's `drop_state`.
    drop_state: Option<Vec<String>>,
    /// Operators whose saved state is given up at this start, even if it fits.
    #[serde(default)]
    reset_state: Vec<String>,
}

pub(super) async fn start(call: Call<NoQuery, Json<Start>>) -> Answer<Json<PipelineView>> {
    let entry = call.entry()?;
    let Start {
        parallelism,
        drop_state,
        reset_state,
    } = call.body.0;
    let changes = StateChanges {
        drop: drop_state,
        reset: reset_state,
    };
    detached(call.registry.start(entry.clone(), parallelism, changes))
        .await
        .map(|()| view(&entry))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Rescale {
    /// By default, the number of cores that there are now.
    #[schemars(range(min = 1, max = MAX_PARALLELISM))]
    parallelism: Option<usize>,
}

pub(super) async fn rescale(call: Call<NoQuery, Json<Rescale>>) -> Answer<Json<PipelineView>> {
    let entry = call.entry()?;
    let change = detached(
        call.registry
            .rescale(entry.clone(), call.body.0.parallelism),
    );
    in_time(
        60,
        "it is still stopping, and will then start again",
        change,
    )
    .await?
    .map(|()| view(&entry))
}
