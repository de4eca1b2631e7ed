//! The routes that read a pipeline's log, and read and set the server's log level.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tejo_core::engine::log::{self, LogLevel, LogPage, LogQuery, MAX_LINES};

use super::check_count;
use crate::{
    problem::{ApiResult, Problem},
    routes::{
        body::Json,
        request::{Call, NoQuery},
    },
};

const DEFAULT_LINE_COUNT: usize = 200;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct LinesQuery {
    /// Only the lines of this level, and graver ones.
    level: Option<LogLevel>,
    /// The `after` of the previous answer. Without it, the answer has the newest lines.
    after: Option<u64>,
    /// By default 200.
    #[schemars(range(min = 1, max = MAX_LINES))]
    count: Option<usize>,
}

pub(crate) async fn lines(call: Call<LinesQuery>) -> ApiResult<Json<LogPage>> {
    let job = call.job()?;
    let query = call.query;
    let query = LogQuery {
        after: query.after,
        level: query.level.unwrap_or(LogLevel::Trace),
        count: check_count(query.count.unwrap_or(DEFAULT_LINE_COUNT), MAX_LINES)?,
    };
    Ok(Json(job.read_log(&query).await))
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "LogSettings")]
pub(crate) struct LevelBody {
    /// What is less grave than this is not logged.
    level: LogLevel,
}

fn current_level() -> ApiResult<Json<LevelBody>> {
    match log::level() {
        Some(level) => Ok(Json(LevelBody { level })),
        None => Err(Problem::conflict(
            "the program that this server is part of sets up its own logging; set the level there",
        )),
    }
}

pub(crate) async fn level(_: Call) -> ApiResult<Json<LevelBody>> {
    current_level()
}

pub(crate) async fn set_level(call: Call<NoQuery, Json<LevelBody>>) -> ApiResult<Json<LevelBody>> {
    let Json(LevelBody { level }) = call.body;
    log::set_level(level);
    tracing::info!("the log level is now {name}", name = level.name());
    current_level()
}
