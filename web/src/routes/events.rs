//! The stream of server-sent events.
//!
//! An event is made when its reader is ready for one, from what is so then. A slow reader gets
//! fewer, and nothing queues.

use std::{convert::Infallible, time::Duration};

use actix_web::{HttpResponse, web::Bytes};
use futures_util::stream::{self, LocalBoxStream, StreamExt};
use schemars::{JsonSchema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::OwnedSemaphorePermit;

use super::{
    call::{Asked, Call, Reply},
    forward, pipelines,
};
use crate::{
    PipelineView,
    front::Front,
    problem::{Answer, Problem},
    registry::Registry,
    sampler::Sample,
    views::{Graph, Look, Restart},
};

/// Changes that follow each other more closely are told as one.
const GAP: Duration = Duration::from_millis(100);

/// How long a cluster's leader may take over an event.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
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
        let description = "The data of `pipelines` is a list of Pipeline. That of `pipeline` has `pipeline`, \
             `graph`, and the latest `sample` and `restart`. A node of a cluster sends \
             `leaderless` while it cannot reach a leader.";
        Some(json!({ "text/event-stream": { "schema": { "description": description } } }))
    }
}

pub(super) fn viewer(front: &Front) -> Answer<OwnedSemaphorePermit> {
    front
        .viewers
        .clone()
        .try_acquire_owned()
        .map_err(|_| Problem::too_many("too many event streams and taps are open; close some"))
}

fn frame(name: &str, data: &impl Serialize) -> Bytes {
    format!(
        "event: {name}\ndata: {}\n\n",
        serde_json::to_string(data).unwrap_or_default()
    )
    .into()
}

/// The event for now, and whether more can follow.
fn event(registry: &Registry, query: &EventQuery) -> (Bytes, bool) {
    let Some(name) = &query.pipeline else {
        return (frame("pipelines", &pipelines::all(registry)), true);
    };
    let Ok(entry) = registry.get(name) else {
        return (frame("gone", name), false);
    };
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

/// The same from any node, so that a stream lasts through a change of leader.
async fn any_event(front: &Front, query: &EventQuery) -> (Bytes, bool) {
    let (None, Some(cluster)) = (front.leading(), &front.cluster) else {
        return event(&front.registry(), query);
    };
    let one = serde_urlencoded::to_string(EventQuery {
        count: Some(1),
        ..query.clone()
    })
    .unwrap_or_default();
    let asked = Asked {
        route: ("GET".into(), "/events".into()),
        query: one,
        ..Asked::default()
    };
    match tokio::time::timeout(PATIENCE, forward::ask(&**cluster, &asked)).await {
        Ok(Ok(answer)) if answer.status == 200 => (answer.body, true),
        Ok(Ok(answer)) if answer.status == 404 => (frame("gone", &query.pipeline), false),
        _ => (frame("leaderless", &()), true),
    }
}

pub(super) async fn stream(Call { front, query, .. }: Call<EventQuery>) -> Answer<Events> {
    query
        .pipeline
        .as_ref()
        .zip(front.leading())
        .map(|(name, registry)| registry.get(name))
        .transpose()?;
    let viewer = viewer(&front)?;
    let mut news = front.news.subscribe();
    let count = query.count.unwrap_or(usize::MAX);
    news.mark_changed();
    let events = stream::unfold(
        Some((front, query, news, viewer, Duration::ZERO)),
        async |state| {
            let (front, query, mut news, viewer, gap) = state?;
            tokio::time::sleep(gap).await;
            news.changed().await.ok().filter(|()| !front.is_closed())?;
            let (bytes, goes_on) = any_event(&front, &query).await;
            Some((bytes, goes_on.then_some((front, query, news, viewer, GAP))))
        },
    );
    Ok(Events(events.take(count).boxed_local()))
}
