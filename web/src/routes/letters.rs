//! Dead letters: browsing them from the end of their file, and sending one in again.

use std::{
    collections::{BTreeSet, HashSet},
    fs::{self, File},
    io::{self, BufRead, BufReader, Seek, SeekFrom},
    os::unix::fs::FileExt,
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tejo_core::{DeadLetter, Error, StateFolder, engine, spread::CheckpointStore, unblock};

use super::call::{Call, Json, NoQuery, detached, in_time};
use crate::{
    problem::{Answer, Problem},
    registry::{Entry, Registry},
    shelf::Home,
};

const MAX_LETTERS: usize = 500;

/// One request reads about this much of the file, so with a filter a page can be short and yet not
/// the last.
const SCAN_BYTES: u64 = 4 << 20;

/// How often to look whether a pipeline that was started for a letter has completed a checkpoint.
const POLL: Duration = Duration::from_millis(20);

/// Where format 1 kept, beside a pipeline's state, a line for each letter that was sent in again.
const RESENT: &str = "resent";

#[derive(Serialize, JsonSchema)]
struct Letter {
    /// Where it begins in its file.
    id: u64,
    operator: String,
    reason: String,
    /// Null for a record that was made from several.
    position: Option<Position>,
    /// Text if it could not be decoded, and otherwise the record as the operator got it.
    record: Value,
    /// Whether it has been sent in again.
    resent: bool,
}

#[derive(Serialize, JsonSchema)]
struct Position {
    source: String,
    file: String,
    line: u64,
}

/// A rollback can put another letter at the same id.
fn mark(id: u64, letter: &DeadLetter) -> String {
    serde_json::json!([id, letter.operator, letter.position]).to_string()
}

enum Letters {
    File(PathBuf),
    Memory(Vec<DeadLetter>),
    Archive(Arc<CheckpointStore>),
}

/// The lines that end in the stretch before `end`, with their offsets, and where the first of them
/// begins.
fn lines_before(file: &File, end: u64) -> io::Result<(Vec<(u64, DeadLetter)>, u64)> {
    let mut stretch = SCAN_BYTES;
    loop {
        let start = end.saturating_sub(stretch);
        let mut bytes = vec![0; (end - start) as usize];
        file.read_exact_at(&mut bytes, start)?;
        let mut ends = (start == 0)
            .then_some(0)
            .into_iter()
            .chain(memchr::memchr_iter(b'\n', &bytes).map(|at| at + 1))
            .collect::<Vec<_>>();
        if ends.len() > 1 || start == 0 {
            let lines = ends.windows(2).filter_map(|line| {
                Some((
                    start + line[0] as u64,
                    serde_json::from_slice(&bytes[line[0]..line[1]]).ok()?,
                ))
            });
            return Ok((lines.collect(), start + ends.swap_remove(0) as u64));
        }
        stretch *= 2;
    }
}

impl Letters {
    fn of(entry: &Entry) -> Answer<Self> {
        let is_elsewhere = entry.live.lock().definition.as_ref().is_some_and(|stored| {
            stored
                .job
                .params
                .get("dead_letters")
                .is_some_and(|to| !to.is_null())
        });
        if let Some(archive) = entry.archive().filter(|_| !is_elsewhere) {
            return Ok(Self::Archive(archive));
        }
        let run = entry.run();
        let own = entry
            .state_dir()
            .filter(|_| entry.is_stored() && !is_elsewhere);
        let file = own
            .map(|folder| folder.join(DeadLetter::FILE))
            .or_else(|| run.as_ref()?.monitor.dead_letter_file());
        match (file, run.and_then(|run| run.monitor.kept_dead_letters())) {
            (Some(file), _)
                if file.extension().is_some_and(|ending| ending == "jsonl")
                    && !file.is_symlink() =>
            {
                Ok(Self::File(file))
            }
            (_, Some(kept)) => Ok(Self::Memory(kept)),
            _ => Err(Problem::conflict(
                "its dead letters go to an endpoint of its own; look for them there",
            )),
        }
    }

    /// Some of those before an id, oldest first, and the id before which there are more.
    async fn before(self, end: u64) -> tejo_core::Result<(Vec<(u64, DeadLetter)>, u64)> {
        match self {
            Self::Memory(kept) => Ok(((0..end).zip(kept).collect(), 0)),
            Self::Archive(archive) => archive.letters_before(end).await,
            Self::File(path) => {
                unblock(move || {
                    match File::open(&path)
                        .and_then(|file| lines_before(&file, end.min(file.metadata()?.len())))
                    {
                        Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                            Ok((Vec::new(), 0))
                        }
                        read => read.map_err(|cause| Error::file("read", &path, &cause)),
                    }
                })
                .await
            }
        }
    }

    async fn at(self, id: u64) -> Answer<Option<DeadLetter>> {
        let Self::File(path) = self else {
            return Ok(self
                .before(id.saturating_add(1))
                .await?
                .0
                .pop()
                .filter(|(at, _)| *at == id)
                .map(|(_, letter)| letter));
        };
        let read = move || {
            let mut file = BufReader::new(File::open(path).ok()?);
            let mut line = Vec::new();
            // An id inside a line must not pass for a letter, even if a record there looks like
            // one.
            let mut before = [b'\n'];
            id.checked_sub(1)
                .map_or(Ok(()), |at| file.get_ref().read_exact_at(&mut before, at))
                .ok()?;
            file.seek(SeekFrom::Start(id))
                .and_then(|_| file.read_until(b'\n', &mut line))
                .ok()?;
            serde_json::from_slice(&line)
                .ok()
                .filter(|_| before == [b'\n'])
        };
        Ok(unblock(read).await)
    }
}

/// The letters that were sent in again, as the pipeline's state has them. So they go back with a
/// savepoint.
async fn resent_in_state(entry: &Entry) -> Answer<BTreeSet<String>> {
    let (mut resent, from_format_1) = match entry.archive() {
        Some(archive) => (archive.resent_letters().await?, archive.note(RESENT).await?),
        None => {
            let folder = entry.state_dir();
            let note = resent_note(entry);
            unblock(move || {
                let folder = folder.and_then(|folder| StateFolder::open(folder).ok());
                let resent = folder.map(|folder| folder.resent_letters()).transpose()?;
                let note = note.and_then(|path| fs::read_to_string(path).ok());
                Ok::<_, Error>((resent.unwrap_or_default(), note.unwrap_or_default()))
            })
            .await?
        }
    };
    resent.extend(from_format_1.lines().map(String::from));
    Ok(resent)
}

fn resent_note(entry: &Entry) -> Option<PathBuf> {
    if let Home::Folder(folder) = &entry.home {
        Some(folder.join(RESENT))
    } else {
        None
    }
}

/// For going back to a savepoint of format 1, which cannot tell which letters were sent in after
/// it.
pub(super) async fn forget_resent_note(entry: &Entry) -> Answer<()> {
    if let Some(archive) = entry.archive() {
        archive.write_note(RESENT, String::new()).await?;
    }
    if let Some(path) = resent_note(entry).filter(|path| path.exists()) {
        unblock(move || {
            fs::remove_file(&path).map_err(|cause| Error::file("remove", &path, &cause))
        })
        .await?;
    }
    Ok(())
}

/// The letters that are on their way in, and all that a pipeline with no state has sent in.
fn with_resending<R>(entry: &Entry, work: impl FnOnce(&mut HashSet<String>) -> R) -> R {
    work(entry.live.lock().resent.get_or_insert_default())
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct LetterQuery {
    /// Only this operator's.
    operator: Option<String>,
    /// The `before` of the previous page.
    before: Option<u64>,
    /// By default 50.
    #[schemars(range(min = 1, max = MAX_LETTERS))]
    count: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Page {
    letters: Vec<Letter>,
    /// For the next page. Null if there are no older ones.
    before: Option<u64>,
}

pub(super) async fn list(call: Call<LetterQuery>) -> Answer<Json<Page>> {
    let entry = call.entry()?;
    let LetterQuery {
        operator,
        before,
        count,
    } = call.query;
    let count = Some(count.unwrap_or(50)).filter(|count| (1..=MAX_LETTERS).contains(count));
    let count = count
        .ok_or_else(|| Problem::invalid("count", format_args!("choose from 1 to {MAX_LETTERS}")))?;
    let (found, start) = Letters::of(&entry)?
        .before(before.unwrap_or(u64::MAX))
        .await
        .map_err(Problem::conflict)?;
    let mut resent = resent_in_state(&entry).await?;
    with_resending(&entry, |resending| resent.extend(resending.iter().cloned()));
    let mut chosen = found.into_iter().rev().filter(|(_, letter)| {
        operator
            .as_ref()
            .is_none_or(|operator| *operator == letter.operator)
    });
    let letters = chosen.by_ref().take(count).map(|(id, letter)| Letter {
        resent: resent.contains(&mark(id, &letter)),
        id,
        operator: letter.operator,
        reason: letter.reason,
        position: letter.position.map(|at| Position {
            source: at.source,
            file: at.file,
            line: at.line,
        }),
        record: letter.record,
    });
    let letters: Vec<_> = letters.collect();
    let before = chosen
        .next()
        .and(letters.last())
        .map_or(start, |last| last.id);
    Ok(Json(Page {
        letters,
        before: Some(before).filter(|before| *before > 0),
    }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Resend {
    /// A corrected record, as the source reads them in JSON. By default the letter's own.
    record: Option<Value>,
    /// By default the one that it came from.
    source: Option<String>,
}

/// Returns once a checkpoint covers the record.
async fn deliver(
    registry: Arc<Registry>,
    entry: &Arc<Entry>,
    resend: engine::Resend,
) -> Answer<()> {
    if !entry.has_source_ended(&resend.source) {
        return entry
            .running()?
            .monitor
            .resend(resend)
            .await
            .map_err(|error| Problem::refused("record", &error));
    }
    let letter = resend.letter.clone();
    let run = registry.resend_after_end(entry, resend).await?;
    while !run.monitor.has_ended() && run.handle.observe().checkpoint_count == 0 {
        tokio::time::sleep(POLL).await;
    }
    if resent_in_state(entry).await?.contains(&letter) {
        return Ok(());
    }
    Err(Problem::conflict(
        "the pipeline was started for the letter, but did not take it; see its status and its \
         newest dead letter",
    ))
}

async fn send(
    registry: Arc<Registry>,
    entry: Arc<Entry>,
    id: u64,
    letter: DeadLetter,
    body: Resend,
) -> Answer<()> {
    let mark = mark(id, &letter);
    let source = body
        .source
        .or(letter.position.map(|position| position.source));
    let blueprint = entry.live.lock().blueprint.clone();
    let operators = blueprint.iter().flat_map(|blueprint| &blueprint.operators);
    let mut sources = operators.filter(|operator| operator.kind == "source");
    let source = source.filter(|id| sources.any(|known| known.id == *id));
    let source = source
        .ok_or_else(|| Problem::invalid("source", "name the source that it is to go in at"))?;
    let again = || Problem::conflict("that letter has been sent in again already");
    if !with_resending(&entry, |resending| resending.insert(mark.clone())) {
        return Err(again());
    }
    let resend = engine::Resend {
        source,
        record: body.record.unwrap_or(letter.record),
        letter: mark.clone(),
    };
    let sent = match resent_in_state(&entry).await {
        Ok(resent) if resent.contains(&mark) => Err(again()),
        Ok(_) => deliver(registry, &entry, resend).await,
        Err(problem) => Err(problem),
    };
    if sent.is_err() || entry.state_dir().is_some() || entry.archive().is_some() {
        with_resending(&entry, |resending| resending.remove(&mark));
    }
    sent
}

pub(super) async fn resend(call: Call<NoQuery, Json<Resend>>) -> Answer<()> {
    let entry = call.entry()?;
    let id = call.part("id").parse::<u64>().ok();
    let letters = Letters::of(&entry)?;
    let missing = || Problem::not_found("there is no dead letter with that id");
    let id = id.ok_or_else(missing)?;
    let letter = letters.at(id).await?.ok_or_else(missing)?;
    let sending = detached(send(call.registry, entry, id, letter, call.body.0));
    in_time(30, "it goes in when the pipeline moves again", sending).await?
}
