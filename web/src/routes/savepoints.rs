//! Savepoints.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tejo_core::{ErrorKind, StateFolder, engine::check_name, unblock};

use super::{
    call::{Call, Created, Json, NoQuery, detached, in_time},
    letters::forget_resent_note,
    pipelines::view,
};
use crate::{
    PipelineView,
    problem::{Answer, Problem},
    registry::Entry,
};

#[derive(Serialize, JsonSchema)]
pub(super) struct Savepoint {
    name: String,
    /// The number of the checkpoint that it is a copy of.
    checkpoint: u64,
    at: i64,
    bytes: u64,
    /// What is wrong with it.
    damage: Option<String>,
    #[serde(skip)]
    format: u32,
}

async fn on_folder<T: Send + 'static>(
    entry: &Entry,
    work: impl FnOnce(StateFolder) -> tejo_core::Result<T> + Send + 'static,
) -> Answer<T> {
    let folder = entry
        .state_dir()
        .ok_or_else(|| Problem::conflict("the pipeline has no state folder"))?;
    unblock(move || work(StateFolder::open(folder)?))
        .await
        .map_err(Problem::conflict)
}

/// What the pipeline's state refuses is a conflict, unless its cluster's store is away.
fn refusal(error: tejo_core::Error) -> Problem {
    if error.kind() == ErrorKind::Interrupted {
        error.into()
    } else {
        Problem::conflict(error)
    }
}

async fn all(entry: &Entry) -> Answer<Vec<Savepoint>> {
    let stored = match entry.archive() {
        Some(archive) => archive.savepoints().await.map_err(refusal)?,
        None => on_folder(entry, |folder| folder.savepoints())
            .await
            .unwrap_or_default(),
    };
    let savepoints = stored.into_iter().filter_map(|info| {
        let bytes = info.operators.values().sum();
        Some(Savepoint {
            name: info.savepoint?,
            checkpoint: info.id,
            at: info.taken.millis(),
            bytes,
            damage: info.damage,
            format: info.format,
        })
    });
    Ok(savepoints.collect())
}

async fn find(entry: &Entry, name: &str) -> Answer<Savepoint> {
    let missing = || {
        Problem::not_found(format_args!(
            "pipeline `{}` has no savepoint `{name:.100}`",
            entry.name
        ))
    };
    all(entry)
        .await?
        .into_iter()
        .find(|savepoint| savepoint.name == name)
        .ok_or_else(missing)
}

pub(super) async fn list(call: Call) -> Answer<Json<Vec<Savepoint>>> {
    Ok(Json(all(&*call.entry()?).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NewSavepoint {
    #[schemars(length(min = 1, max = 100), regex(pattern = tejo_jobs::NAME_PATTERN))]
    name: String,
}

pub(super) async fn create(call: Call<NoQuery, Json<NewSavepoint>>) -> Answer<Created<Savepoint>> {
    let entry = call.entry()?;
    let name = call.body.0.name;
    check_name("a savepoint's name", &name).map_err(|mistake| Problem::invalid("name", mistake))?;
    let saving = detached(async move {
        let turn = entry.turn().await?;
        let copy = name.clone();
        match (entry.running(), entry.archive()) {
            // It may take long, and must not keep the pipeline from being stopped.
            (Ok(run), _) => {
                drop(turn);
                run.handle.savepoint(&name).await.map_err(refusal)?;
            }
            (_, Some(archive)) => archive.save(&name).await.map_err(refusal)?,
            _ => on_folder(&entry, move |folder| folder.save(&copy)).await?,
        }
        find(&entry, &name).await
    });
    in_time(
        60,
        "it is kept when the checkpoint under way completes",
        saving,
    )
    .await?
    .map(Created)
}

pub(super) async fn delete(call: Call) -> Answer<()> {
    let entry = call.entry()?;
    let Savepoint { name, .. } = find(&entry, &call.part("savepoint")).await?;
    match entry.archive() {
        Some(archive) => archive.delete_savepoint(&name).await.map_err(refusal),
        None => on_folder(&entry, move |folder| folder.delete(&name)).await,
    }
}

pub(super) async fn restore(call: Call) -> Answer<Json<PipelineView>> {
    let entry = call.entry()?;
    let Savepoint { name, format, .. } = find(&entry, &call.part("savepoint")).await?;
    detached(async move {
        let _turn = entry.turn().await?;
        entry.at_rest()?;
        match entry.archive() {
            Some(archive) => archive.restore(&name).await.map_err(refusal)?,
            None => on_folder(&entry, move |folder| folder.restore(&name)).await?,
        }
        if format == 1 {
            forget_resent_note(&entry).await?;
        }
        call.registry.rewound(&entry).await.map(|()| view(&entry))
    })
    .await
}
