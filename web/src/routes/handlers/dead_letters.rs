//! The routes that browse a pipeline's dead letters, and send one in again.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tejo_jobs::dead_letters::{self, Correction, PageEntry, PageRequest, StoredLetter};

use super::{check_count, run_detached, with_timeout};
use crate::{
    problem::ApiResult,
    routes::{
        body::Json,
        request::{Call, NoQuery},
    },
};

const DEFAULT_PAGE_SIZE: usize = 50;
const MAX_PAGE_SIZE: usize = 500;
const RESEND_TIMEOUT: Duration = Duration::from_secs(30);

/// What a client is told when a resend has taken too long.
const STILL_TO_BE_SENT: &str = "the letter goes in when the pipeline moves again";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct PageQuery {
    /// Only this operator's.
    operator: Option<String>,
    /// The `before` of the previous page.
    before: Option<u64>,
    /// By default 50.
    #[schemars(range(min = 1, max = MAX_PAGE_SIZE))]
    count: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Page")]
pub(crate) struct PageView {
    letters: Vec<LetterView>,
    /// For the next page. Null if there are no older ones.
    before: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Letter")]
struct LetterView {
    /// Where it begins in its file.
    id: u64,
    operator: String,
    reason: String,
    /// Null for a record that was made from several.
    position: Option<PositionView>,
    /// Text if it could not be decoded, and otherwise the record as the operator got it.
    record: Value,
    /// Whether it has been sent in again.
    resent: bool,
    /// The format of `record`, if that is text which can be corrected as it is written.
    format: Option<FormatView>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "LetterFormat")]
struct FormatView {
    /// `csv` or `text`.
    name: String,
    /// For CSV, the header that the row was read under.
    columns: Vec<String>,
    delimiter: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Position")]
struct PositionView {
    source: String,
    file: String,
    line: u64,
}

impl From<PageEntry> for LetterView {
    fn from(entry: PageEntry) -> Self {
        let letter = entry.stored.letter;
        let position = letter.position.map(|position| PositionView {
            source: position.source,
            file: position.file,
            line: position.line,
        });
        let format = letter.format.map(|format| FormatView {
            name: format.name,
            columns: format.columns,
            delimiter: format.delimiter,
        });
        Self {
            id: entry.stored.id,
            operator: letter.operator,
            reason: letter.reason,
            position,
            record: letter.record,
            resent: entry.is_resent,
            format,
        }
    }
}

pub(crate) async fn list(call: Call<PageQuery>) -> ApiResult<Json<PageView>> {
    let job = call.job()?;
    let query = call.query;
    let request = PageRequest {
        operator: query.operator,
        before: query.before,
        limit: check_count(query.count.unwrap_or(DEFAULT_PAGE_SIZE), MAX_PAGE_SIZE)?,
    };

    let page = dead_letters::page(&job, request).await?;
    Ok(Json(PageView {
        letters: page.entries.into_iter().map(LetterView::from).collect(),
        before: page.next_before,
    }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Resend")]
pub(crate) struct ResendBody {
    /// A corrected record, as the source reads them in JSON. By default the letter's own.
    record: Option<Value>,
    /// In place of `record`, one corrected record in the letter's `format`, without a header.
    text: Option<String>,
    /// By default the one that it came from.
    source: Option<String>,
}

impl From<ResendBody> for Correction {
    fn from(body: ResendBody) -> Self {
        Self {
            record: body.record,
            text: body.text,
            source: body.source,
        }
    }
}

pub(crate) async fn resend(call: Call<NoQuery, Json<ResendBody>>) -> ApiResult<()> {
    let job = call.job()?;
    let letter = dead_letters::find(&job, &call.path_param("id")).await?;
    let Json(body) = call.body;

    let sending = run_detached(async move {
        dead_letters::resend(&call.registry, &job, letter, body.into()).await
    });
    with_timeout(RESEND_TIMEOUT, STILL_TO_BE_SENT, sending).await?
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Retried")]
pub(crate) struct RetriedView {
    /// The new letter that the record has at once become. Null if it has gone in.
    dead_again: Option<LetterView>,
}

pub(crate) async fn retry(call: Call<NoQuery, Json<ResendBody>>) -> ApiResult<Json<RetriedView>> {
    let job = call.job()?;
    let letter = dead_letters::find(&job, &call.path_param("id")).await?;
    let Json(body) = call.body;

    let sending = run_detached(async move {
        dead_letters::retry(&call.registry, &job, letter, body.into()).await
    });
    let new_letter = with_timeout(RESEND_TIMEOUT, STILL_TO_BE_SENT, sending).await??;
    let view = |stored: StoredLetter| {
        LetterView::from(PageEntry {
            stored,
            is_resent: false,
        })
    };
    Ok(Json(RetriedView {
        dead_again: new_letter.map(view),
    }))
}
