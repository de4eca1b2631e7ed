//! Looks into a pipeline.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tejo_core::{engine::RecordSample, unblock};

use super::{
    call::{Call, Json, in_time},
    events::viewer,
};
use crate::{
    layout::{self, Layout},
    problem::{Answer, Problem},
    sampler::{Pace, Sample},
    views::{Checkpoint, Graph, Look, Restart},
};

pub(super) async fn graph(call: Call) -> Answer<Json<Graph>> {
    Ok(Json(Look::at(&*call.entry()?).graph(true)))
}

pub(super) async fn restarts(call: Call) -> Answer<Json<Vec<Restart>>> {
    Ok(Json(Look::at(&*call.entry()?).restarts()))
}

pub(super) async fn checkpoints(call: Call) -> Answer<Json<Vec<Checkpoint>>> {
    Ok(Json(Look::at(&*call.entry()?).checkpoints()))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct LayoutQuery {
    /// The operators that need room for their actors, with commas between.
    #[serde(default)]
    open: String,
}

pub(super) async fn layout(call: Call<LayoutQuery>) -> Answer<Json<Layout>> {
    let plan = call.entry()?.live.lock().blueprint.clone();
    let plan =
        plan.ok_or_else(|| Problem::conflict("it has no graph, because it cannot be built"))?;
    let open = call.query.open;
    Ok(Json(
        unblock(move || layout::of(&plan, |id| open.split(',').any(|open| open == id))).await,
    ))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct HistoryQuery {
    /// An actor, or an operator for all of its actors.
    of: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct History {
    /// One for each second that it ran, oldest first.
    samples: Vec<Sample>,
    /// Those of the actors that were asked for.
    paces: Vec<Paces>,
}

#[derive(Serialize, JsonSchema)]
struct Paces {
    at: i64,
    actors: Vec<Pace>,
}

pub(super) async fn history(call: Call<HistoryQuery>) -> Answer<Json<History>> {
    let entry = call.entry()?;
    let of = call.query.of.as_ref();
    let live = entry.live.lock();
    let actors = live
        .run
        .iter()
        .filter(|_| of.is_some())
        .flat_map(|run| run.handle.observe().actors)
        .enumerate();
    let chosen: Vec<_> = actors
        .filter(|(_, actor)| [Some(&actor.id), Some(&actor.operator)].contains(&of))
        .map(|(index, _)| index)
        .collect();
    let paces = live.history.paces.iter().filter(|_| !chosen.is_empty());
    let paces = paces.map(|(at, paces)| Paces {
        at: *at,
        actors: chosen
            .iter()
            .filter_map(|index| paces.get(*index).copied())
            .collect(),
    });
    Ok(Json(History {
        samples: live.history.samples.iter().copied().collect(),
        paces: paces.collect(),
    }))
}

const MAX_TAPPED: usize = 100;
const MAX_WAIT_MS: u64 = 30_000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct TapQuery {
    /// The sending actor, or an operator for all of its actors.
    from: String,
    /// The receiving one.
    to: String,
    /// How many records. By default 10.
    #[schemars(range(min = 1, max = MAX_TAPPED))]
    count: Option<usize>,
    /// How long to wait for that many. By default 1,000.
    #[schemars(range(max = MAX_WAIT_MS))]
    wait_ms: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Tapped {
    /// The record. Next to a source or sink it is a piece of the raw text.
    record: Value,
    /// If so, it was too long, and `record` is the beginning of its JSON as text.
    cut: bool,
}

pub(super) async fn tap(call: Call<TapQuery>) -> Answer<Json<Vec<Tapped>>> {
    let TapQuery {
        from,
        to,
        count,
        wait_ms,
    } = &call.query;
    let entry = call.entry()?;
    let count = count.unwrap_or(10);
    let wait = wait_ms.unwrap_or(1000);
    if !(1..=MAX_TAPPED).contains(&count) {
        return Err(Problem::invalid(
            "count",
            format_args!("choose from 1 to {MAX_TAPPED}"),
        ));
    }
    if wait > MAX_WAIT_MS {
        return Err(Problem::invalid(
            "wait_ms",
            format_args!("choose at most {MAX_WAIT_MS}"),
        ));
    }
    let _viewer = viewer(&call.front)?;
    let missing = || {
        Problem::not_found(format_args!(
            "there is no channel from `{from:.100}` to `{to:.100}`; see the graph"
        ))
    };
    let caught = entry
        .running()?
        .monitor
        .tap(from, to, count, Duration::from_millis(wait))
        .await
        .ok_or_else(missing)?;
    let tapped = |RecordSample { json, is_whole }| match serde_json::from_str(&json)
        .ok()
        .filter(|_| is_whole)
    {
        Some(record) => Tapped { record, cut: false },
        None => Tapped {
            record: json.into(),
            cut: true,
        },
    };
    Ok(Json(caught.into_iter().map(tapped).collect()))
}

pub(super) async fn state(call: Call) -> Answer<Json<Value>> {
    let entry = call.entry()?;
    let operator = call.part("operator");
    let key = call.part("key");
    let plan = entry.live.lock().blueprint.clone();
    if !plan
        .iter()
        .flat_map(|plan| &plan.operators)
        .any(|known| known.id == operator && known.exposed)
    {
        return Err(Problem::not_found(format_args!(
            "no operator `{operator:.100}` exposes its state; its app can call `expose_state`"
        )));
    }
    let run = entry.running()?;
    let found = in_time(
        10,
        "the operator is held up",
        run.monitor.state(&operator, &key),
    )
    .await?;
    let missing = || {
        Problem::not_found(format_args!(
            "operator `{operator}` has no state for the key `{key:.100}`"
        ))
    };
    found
        .map_err(|error| Problem::refused("key", &error))?
        .map(Json)
        .ok_or_else(missing)
}
