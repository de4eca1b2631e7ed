//! The server, its apps, and the lives of its pipelines.

use actix_web::HttpMessage;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::call::{Call, Created, Json, NoQuery, detached, in_time};
use crate::{
    AppSchema, Job, PipelineView,
    apps::MAX_PARALLELISM,
    guard::Access,
    problem::Answer,
    registry::{Entry, Registry},
    sampler::Usage,
    views::{Look, NODE},
};

#[derive(Serialize, JsonSchema)]
pub(super) struct Server {
    version: &'static str,
    /// Whether the caller's token allows changes.
    may_change: bool,
    /// Whether it has apps to start. An embedding program's has none.
    has_apps: bool,
}

pub(super) async fn server(call: Call) -> Answer<Json<Server>> {
    let may_change = call.request.extensions().get() == Some(&Access::Change);
    Ok(Json(Server { version: env!("CARGO_PKG_VERSION"), may_change, has_apps: !call.registry.apps().is_empty() }))
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Node {
    id: &'static str,
    cores: usize,
    #[serde(flatten)]
    usage: Usage,
}

pub(super) async fn nodes(call: Call) -> Answer<Json<Vec<Node>>> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    Ok(Json(vec![Node { id: NODE, cores, usage: *call.registry.usage.lock() }]))
}

pub(super) async fn apps(call: Call) -> Answer<Json<Vec<AppSchema>>> {
    Ok(Json(call.registry.apps().to_vec()))
}

pub(super) fn all(registry: &Registry) -> Vec<PipelineView> {
    registry.all().iter().map(|entry| Look::at(entry).pipeline()).collect()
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
    Ok(Created(view(&*detached(call.registry.create(call.body.0)).await?).0))
}

pub(super) async fn delete(call: Call) -> Answer<()> {
    detached(call.registry.clone().delete(call.entry()?)).await
}

pub(super) async fn stop(call: Call) -> Answer<Json<PipelineView>> {
    let entry = call.entry()?;
    detached(call.registry.stop(entry.clone())).await.map(|()| view(&entry))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Start {
    /// By default, as before.
    #[schemars(range(min = 1, max = MAX_PARALLELISM))]
    parallelism: Option<usize>,
}

pub(super) async fn start(call: Call<NoQuery, Json<Start>>) -> Answer<Json<PipelineView>> {
    let entry = call.entry()?;
    detached(call.registry.start(entry.clone(), call.body.0.parallelism, false)).await.map(|()| view(&entry))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Rescale {
    #[schemars(range(min = 1, max = MAX_PARALLELISM))]
    parallelism: usize,
}

pub(super) async fn rescale(call: Call<NoQuery, Json<Rescale>>) -> Answer<Json<PipelineView>> {
    let entry = call.entry()?;
    let change = detached(call.registry.start(entry.clone(), Some(call.body.0.parallelism), true));
    in_time(60, "it is still stopping, and will then start again", change).await?.map(|()| view(&entry))
}
