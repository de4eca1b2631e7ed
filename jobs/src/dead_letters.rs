//! Browses a job's dead letters, and sends one in again at its source.
//!
//! # Invariants
//!
//! - A letter is resent at most once. The checkpoint that covers a resent record lists the letter's
//!   key, and until then the key is claimed in memory.
//! - The list of keys is part of the job's state. Restoring a savepoint takes back the records that
//!   were resent after it, and lets those letters be resent again.

use std::{sync::Arc, time::Duration};

use serde::Deserialize;
use serde_json::{Value, json};
use tejo_connectors::Chunk;
use tejo_core::engine::{DeadLetterEntry, FormattedText, Resend};

use crate::{
    dead_letter_log::DeadLetterLog,
    error::{JobError, JobResult},
    managed::ManagedJob,
    registry::JobRegistry,
};

/// How often to check whether the checkpoint that covers a resent record is complete.
const CHECKPOINT_POLL_INTERVAL: Duration = Duration::from_millis(20);

/// A page that has a letter is given once this many chunks of the log have been read for it.
const MAX_CHUNKS_PER_PAGE: usize = 8;

/// A dead letter with its id.
pub struct StoredLetter {
    /// The letter's place in the job's log. Later letters have higher ids.
    pub id: u64,
    /// The record, and why it was set aside.
    pub letter: DeadLetterEntry,
}

impl StoredLetter {
    /// The key by which checkpoints list this letter once it is resent, so its form cannot change.
    /// The id alone is not enough, because a rollback can put another letter at the same id.
    fn key(&self) -> String {
        json!([self.id, self.letter.operator, self.letter.position]).to_string()
    }
}

/// Which letters a [`Page`] is to have.
pub struct PageRequest {
    /// Only the letters of this operator.
    pub operator: Option<String>,
    /// Only the letters whose ids are below this.
    pub before: Option<u64>,
    /// The greatest number of letters.
    pub limit: usize,
}

/// Some of a job's dead letters. With a filter a page can be short and yet not the last, but it is
/// empty only if no older letter matches.
pub struct Page {
    /// The letters, newest first.
    pub entries: Vec<PageEntry>,
    /// The `before` of the next page, or `None` if there are no older letters.
    pub next_before: Option<u64>,
}

/// A letter on a [`Page`].
pub struct PageEntry {
    /// The letter and its id.
    pub stored: StoredLetter,
    /// Whether the letter has been resent, or is being resent now.
    pub is_resent: bool,
}

/// What to change about a letter that is resent.
pub struct Correction {
    /// The record to send in place of the letter's own.
    pub record: Option<Value>,
    /// The same as text, in the letter's own format.
    pub text: Option<String>,
    /// The source to send it in at, in place of the one that it came from.
    pub source: Option<String>,
}

/// Reads one page of a job's dead letters.
pub async fn page(job: &ManagedJob, request: PageRequest) -> JobResult<Page> {
    let log = open_log(job)?;
    let mut resent = job.saved_state().resent_letters().await?;
    resent.extend(job.record().claimed_letters.iter().cloned());

    let mut entries: Vec<PageEntry> = Vec::new();
    let mut end = request.before.unwrap_or(u64::MAX);
    let mut chunks_read = 0;
    while end > 0 && (entries.is_empty() || chunks_read < MAX_CHUNKS_PER_PAGE) {
        let chunk = log.read_before(end).await.map_err(JobError::conflict)?;
        for (id, letter) in chunk.letters.into_iter().rev() {
            if let Some(operator) = &request.operator
                && *operator != letter.operator
            {
                continue;
            }
            if entries.len() == request.limit {
                let next_before = entries.last().map(|last| last.stored.id);
                return Ok(Page {
                    entries,
                    next_before,
                });
            }
            let stored = StoredLetter { id, letter };
            let is_resent = resent.contains(&stored.key());
            entries.push(PageEntry { stored, is_resent });
        }
        end = chunk.start;
        chunks_read += 1;
    }

    Ok(Page {
        entries,
        next_before: (end > 0).then_some(end),
    })
}

/// Finds a job's dead letter by its id, which is text as a user gave it.
pub async fn find(job: &ManagedJob, id: &str) -> JobResult<StoredLetter> {
    let log = open_log(job)?;
    if let Ok(id) = id.parse()
        && let Some(letter) = log.read_one(id).await?
    {
        return Ok(StoredLetter { id, letter });
    }
    Err(JobError::not_found("there is no dead letter with that id"))
}

/// Sends a dead letter in again, and returns once a checkpoint covers its record. The future must
/// be polled to its end, or the letter stays claimed.
pub async fn resend(
    registry: &Arc<JobRegistry>,
    job: &Arc<ManagedJob>,
    stored: StoredLetter,
    correction: Correction,
) -> JobResult {
    let resend = corrected(job, stored, correction)?;
    let _shared = job.resend_lock.read().await;
    claim_and_deliver(registry, job, resend).await
}

/// As [`resend`], and returns the new dead letter if the record has at once become one again.
pub async fn retry(
    registry: &Arc<JobRegistry>,
    job: &Arc<ManagedJob>,
    stored: StoredLetter,
    correction: Correction,
) -> JobResult<Option<StoredLetter>> {
    let resend = corrected(job, stored, correction)?;
    let source = resend.source.clone();
    let _exclusive = job.resend_lock.write().await;

    let newest = open_log(job)?.read_before(u64::MAX).await?.letters.pop();
    let first_new_id = newest.map_or(0, |(id, _)| id + 1);
    claim_and_deliver(registry, job, resend).await?;
    wait_for_commit(job).await;

    let log = open_log(job)?;
    let mut end = u64::MAX;
    while end > first_new_id {
        let chunk = log.read_before(end).await?;
        for (id, letter) in chunk.letters {
            if id >= first_new_id && letter.was_resent_at(&source) {
                return Ok(Some(StoredLetter { id, letter }));
            }
        }
        end = chunk.start;
    }
    Ok(None)
}

/// Waits until the sinks have committed the latest checkpoint. Only then are its dead letters in a
/// cluster's store.
async fn wait_for_commit(job: &ManagedJob) {
    let Some(run) = job.active_run() else {
        return;
    };
    let latest = run.handle.observe().checkpoints.pop();
    let latest = latest.map_or(0, |checkpoint| checkpoint.id);
    while !run.monitor.has_ended() && run.monitor.committed_checkpoint() < latest {
        tokio::time::sleep(CHECKPOINT_POLL_INTERVAL).await;
    }
}

/// Checks a correction, and works out what is to go in at which source.
fn corrected(job: &ManagedJob, stored: StoredLetter, correction: Correction) -> JobResult<Resend> {
    let key = stored.key();
    let letter = stored.letter;
    let origin = letter.position.map(|position| position.source);
    let source = correction.source.or_else(|| origin.clone());
    let Some(source) = source.filter(|id| is_source(job, id)) else {
        let remedy = "name the source that the letter is to go in at";
        return Err(JobError::invalid("source", remedy));
    };

    // Another source need not be one that decodes text.
    let format = letter.format.filter(|_| origin.as_ref() == Some(&source));
    let record = match (correction.record, correction.text, format) {
        (Some(_), Some(_), _) => {
            return Err(JobError::invalid(
                "text",
                "give it or `record`, and not both",
            ));
        }
        (None, Some(_), None) => {
            let remedy = "the letter is no text of that source's format; give a `record` in JSON";
            return Err(JobError::invalid("text", remedy));
        }
        (Some(record), None, _) => record,
        (None, None, None) => letter.record,
        (None, text, Some(format)) => {
            let own_text = || letter.record.as_str().unwrap_or_default().to_owned();
            let text = text.unwrap_or_else(own_text);
            let record = json!(FormattedText { text, format });
            // A source that is started for the record could only make a dead letter of a refusal.
            Chunk::deserialize(&record).map_err(|cause| JobError::invalid("text", cause))?;
            record
        }
    };
    Ok(Resend {
        source,
        record,
        letter: key,
    })
}

async fn claim_and_deliver(
    registry: &Arc<JobRegistry>,
    job: &Arc<ManagedJob>,
    resend: Resend,
) -> JobResult {
    let key = resend.letter.clone();
    let is_newly_claimed = job.record().claimed_letters.insert(key.clone());
    if !is_newly_claimed {
        return Err(already_resent());
    }
    let outcome = deliver_once(registry, job, resend).await;

    // Without saved state, the claim is the only record that the letter has been resent.
    if outcome.is_err() || job.saved_state().is_durable() {
        job.record().claimed_letters.remove(&key);
    }
    outcome
}

fn is_source(job: &ManagedJob, id: &str) -> bool {
    let operator = job.operator(id);
    operator.is_some_and(|operator| operator.kind == "source")
}

fn already_resent() -> JobError {
    JobError::conflict("that letter has been sent in again already")
}

async fn is_in_checkpoint(job: &ManagedJob, key: &str) -> JobResult<bool> {
    Ok(job.saved_state().resent_letters().await?.contains(key))
}

/// Gives the record to its source unless a checkpoint lists it, and waits until one does.
async fn deliver_once(
    registry: &Arc<JobRegistry>,
    job: &Arc<ManagedJob>,
    resend: Resend,
) -> JobResult {
    if is_in_checkpoint(job, &resend.letter).await? {
        return Err(already_resent());
    }
    job.log.note(format_args!(
        "asked to send a dead letter in again at `{}`",
        resend.source
    ));
    if !job.has_source_ended(&resend.source) {
        let sent = job.require_running()?.monitor.resend(resend).await;
        return sent.map_err(|error| JobError::from_pipeline("record", &error));
    }

    let key = resend.letter.clone();
    let run = registry.restart_with_resend(job, resend).await?;
    while !run.monitor.has_ended() && run.handle.observe().checkpoint_count == 0 {
        tokio::time::sleep(CHECKPOINT_POLL_INTERVAL).await;
    }
    if is_in_checkpoint(job, &key).await? {
        return Ok(());
    }
    Err(JobError::conflict(
        "the pipeline was started for the letter, but did not take it; see its status and its \
         newest dead letter",
    ))
}

/// Finds where a job's dead letters are, if the server can read them there.
fn open_log(job: &ManagedJob) -> JobResult<DeadLetterLog> {
    let default_log = if has_dead_letter_endpoint(job) {
        None
    } else {
        job.saved_state().default_dead_letter_log()
    };
    let run = job.latest_run();
    let log = default_log.or_else(|| {
        let file = run.as_ref()?.monitor.dead_letter_file();
        file.map(DeadLetterLog::File)
    });
    if let Some(log) = log.filter(DeadLetterLog::is_readable) {
        return Ok(log);
    }

    match run.and_then(|run| run.monitor.kept_dead_letters()) {
        Some(letters) => Ok(DeadLetterLog::Memory(letters)),
        None => Err(JobError::conflict(
            "the pipeline's dead letters go to an endpoint of its own; look for them there",
        )),
    }
}

fn has_dead_letter_endpoint(job: &ManagedJob) -> bool {
    let Some(definition) = job.definition() else {
        return false;
    };
    let endpoint = definition.job.params.get("dead_letters");
    endpoint.is_some_and(|endpoint| !endpoint.is_null())
}
