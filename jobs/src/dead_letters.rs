//! Browses a job's dead letters, and sends one in again at its source.
//!
//! # Invariants
//!
//! - A letter is resent at most once. The checkpoint that covers a resent record lists the letter's
//!   key, and until then the key is claimed in memory.
//! - The list of keys is part of the job's state. Restoring a savepoint takes back the records that
//!   were resent after it, and lets those letters be resent again.

use std::{sync::Arc, time::Duration};

use serde_json::Value;
use tejo_core::{DeadLetter, engine::Resend};

use crate::{
    dead_letter_log::DeadLetterLog,
    error::{JobError, JobResult},
    managed::ManagedJob,
    registry::JobRegistry,
};

/// How often to check whether a run that was started for a letter has completed a checkpoint.
const CHECKPOINT_POLL_INTERVAL: Duration = Duration::from_millis(20);

/// A dead letter with its id.
pub struct StoredLetter {
    /// The letter's place in the job's log. Later letters have higher ids.
    pub id: u64,
    /// The record, and why it was set aside.
    pub letter: DeadLetter,
}

impl StoredLetter {
    /// The key by which checkpoints list this letter once it is resent, so its form cannot change.
    /// The id alone is not enough, because a rollback can put another letter at the same id.
    fn key(&self) -> String {
        serde_json::json!([self.id, self.letter.operator, self.letter.position]).to_string()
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

/// Some of a job's dead letters. One request reads a bounded part of the log, so with a filter a
/// page can be short and yet not the last.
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
    /// The source to send it in at, in place of the one that it came from.
    pub source: Option<String>,
}

/// Reads one page of a job's dead letters.
pub async fn page(job: &ManagedJob, request: PageRequest) -> JobResult<Page> {
    let end = request.before.unwrap_or(u64::MAX);
    let chunk = open_log(job)?.read_before(end).await;
    let chunk = chunk.map_err(JobError::conflict)?;

    let mut resent = job.saved_state().resent_letters().await?;
    resent.extend(job.record().claimed_letters.iter().cloned());

    let mut entries: Vec<PageEntry> = Vec::new();
    let mut next_before = chunk.start;
    for (id, letter) in chunk.letters.into_iter().rev() {
        if let Some(operator) = &request.operator
            && *operator != letter.operator
        {
            continue;
        }
        if entries.len() == request.limit {
            next_before = entries.last().map_or(end, |last| last.stored.id);
            break;
        }
        let stored = StoredLetter { id, letter };
        let is_resent = resent.contains(&stored.key());
        entries.push(PageEntry { stored, is_resent });
    }

    Ok(Page {
        entries,
        next_before: (next_before > 0).then_some(next_before),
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
    let key = stored.key();
    let letter = stored.letter;
    let origin = letter.position.map(|position| position.source);
    let source = correction.source.or(origin);
    let Some(source) = source.filter(|id| is_source(job, id)) else {
        let remedy = "name the source that the letter is to go in at";
        return Err(JobError::invalid("source", remedy));
    };

    let is_newly_claimed = job.record().claimed_letters.insert(key.clone());
    if !is_newly_claimed {
        return Err(already_resent());
    }
    let resend = Resend {
        source,
        record: correction.record.unwrap_or(letter.record),
        letter: key.clone(),
    };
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
