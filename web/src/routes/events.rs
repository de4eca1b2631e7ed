//! The stream of server-sent events.
//!
//! An event is made when its reader is ready for one, from what is so then. A slow reader gets fewer, and nothing queues.

use std::{convert::Infallible, time::Duration};

use actix_web::{HttpResponse, web::Bytes};
use futures_util::stream::{self, LocalBoxStream, StreamExt};
use schemars::{JsonSchema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::OwnedSemaphorePermit;

use super::{
    call::{Call, Reply},
    pipelines,
};
use crate::{
    PipelineView,
    problem::{Answer, Problem},
    registry::Registry,
    sampler::Sample,
    views::{Graph, Look, Restart},
};

/// Changes that follow each other more closely are told as one.
const GAP: Duration = Duration::from_millis(100);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct EventQuery {
    /// Gives `pipeline` events of this one, and `gone` when it is deleted. Otherwise they are `pipelines` events.
    pipeline: Option<String>,
    /// Whether a graph has its channels.
    #[serde(default)]
    channels: bool,
    /// Ends the stream after so many events.
    count: Option<usize>,
}

#[derive(Serialize)]
struct Update {
    pipeline: PipelineView,
    graph: Graph,
    sample: Option<Sample>,
    restart: Option<Restart>,
}

pub(super) struct Events(LocalBoxStream<'static, Bytes>);

impl Reply for Events {
    fn respond(self) -> HttpResponse {
        // The second header keeps a proxy from holding events back.
        HttpResponse::Ok()
            .content_type("text/event-stream")
            .insert_header(("x-accel-buffering", "no"))
            .streaming(self.0.map(Ok::<_, Infallible>))
    }

    fn describe(_: &mut SchemaGenerator) -> Option<Value> {
        let description = "The data of `pipelines` is a list of Pipeline. That of `pipeline` has `pipeline`, `graph`, and the latest `sample` and `restart`.";
        Some(json!({ "text/event-stream": { "schema": { "description": description } } }))
    }
}

pub(super) fn viewer(registry: &Registry) -> Answer<OwnedSemaphorePermit> {
    registry
        .viewers
        .clone()
        .try_acquire_owned()
        .map_err(|_| Problem::too_many("too many event streams and taps are open; close some"))
}

fn frame(name: &str, data: &impl Serialize) -> Bytes {
    format!("event: {name}\ndata: {}\n\n", serde_json::to_string(data).unwrap_or_default()).into()
}

/// The event for now, and whether more can follow.
fn event(registry: &Registry, query: &EventQuery) -> (Bytes, bool) {
    let Some(name) = &query.pipeline else { return (frame("pipelines", &pipelines::all(registry)), true) };
    let Ok(entry) = registry.get(name) else { return (frame("gone", name), false) };
    let sample = entry.live.lock().history.samples.back().copied();
    let look = Look::at(&entry);
    let update = Update {
        pipeline: look.pipeline(),
        graph: look.graph(query.channels),
        sample,
        restart: look.restarts().into_iter().next(),
    };
    (frame("pipeline", &update), true)
}

pub(super) async fn stream(Call { registry, query, .. }: Call<EventQuery>) -> Answer<Events> {
    query.pipeline.as_ref().map(|name| registry.get(name)).transpose()?;
    let (viewer, mut news, count) = (viewer(&registry)?, registry.news.subscribe(), query.count.unwrap_or(usize::MAX));
    news.mark_changed();
    let events = stream::unfold(Some((registry, query, news, viewer, Duration::ZERO)), async |state| {
        let (registry, query, mut news, viewer, gap) = state?;
        tokio::time::sleep(gap).await;
        news.changed().await.ok().filter(|()| !registry.is_closed())?;
        let (bytes, goes_on) = event(&registry, &query);
        Some((bytes, goes_on.then_some((registry, query, news, viewer, GAP))))
    });
    Ok(Events(events.take(count).boxed_local()))
}
