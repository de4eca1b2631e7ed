//! The route that lists the keys of an operator that exposes its state.

use std::fmt::Write;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tejo_core::engine::{KeyQuery, RecordSample};
use tejo_jobs::JobError;

use super::{
    check_count,
    inspect::{STATE_LOOKUP_TIMEOUT, exposed_operator},
    with_timeout,
};
use crate::{
    problem::{ApiResult, Problem},
    routes::{body::Json, request::Call},
};

const DEFAULT_PAGE_SIZE: usize = 50;
const MAX_PAGE_SIZE: usize = 200;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct KeysQuery {
    /// The `after` of the previous page.
    after: Option<String>,
    /// By default 50.
    #[schemars(range(min = 1, max = MAX_PAGE_SIZE))]
    count: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Keys")]
pub(crate) struct KeysView {
    /// In an order that is always the same, and is not that of their values.
    keys: Vec<KeyView>,
    /// For the next page. Null if there are no more.
    after: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Key")]
struct KeyView {
    /// As its state is looked up by: a string as it is, and any other key as JSON.
    key: String,
    /// If so, it was too long, and `key` is the beginning of its JSON.
    cut: bool,
}

impl From<RecordSample> for KeyView {
    fn from(sample: RecordSample) -> Self {
        Self {
            key: serde_json::from_str(&sample.json).unwrap_or(sample.json),
            cut: !sample.is_whole,
        }
    }
}

/// A position as a cursor, which is its bytes in hexadecimal.
fn to_cursor(position: &[u8]) -> String {
    let mut cursor = String::new();
    for byte in position {
        let _ = write!(cursor, "{byte:02x}");
    }
    cursor
}

fn from_cursor(cursor: &str) -> Option<Vec<u8>> {
    let byte_at = |start: usize| u8::from_str_radix(cursor.get(start..start + 2)?, 16).ok();
    (0..cursor.len()).step_by(2).map(byte_at).collect()
}

pub(crate) async fn list(call: Call<KeysQuery>) -> ApiResult<Json<KeysView>> {
    let job = call.job()?;
    let operator = exposed_operator(&call, &job)?;
    let count = check_count(call.query.count.unwrap_or(DEFAULT_PAGE_SIZE), MAX_PAGE_SIZE)?;
    let Some(after) = from_cursor(call.query.after.as_deref().unwrap_or_default()) else {
        let remedy = "give the `after` of the previous page, or leave it out";
        return Err(Problem::invalid("after", remedy));
    };

    // One more key than the page takes tells whether there is a next page.
    let query = KeyQuery {
        after,
        count: count + 1,
    };
    let run = job.require_running()?;
    let listing = run.monitor.keys(&operator, query);
    let listed = with_timeout(STATE_LOOKUP_TIMEOUT, "the operator is held up", listing).await?;
    let mut listed = listed.map_err(|error| JobError::from_pipeline("after", &error))?;

    let has_more = listed.len() > count;
    listed.truncate(count);
    let last = listed.last().filter(|_| has_more);
    Ok(Json(KeysView {
        after: last.map(|last| to_cursor(&last.position)),
        keys: listed.into_iter().map(|own| own.key.into()).collect(),
    }))
}
