//! Reads a job's dead letters from the newest backwards, wherever they are kept.
//!
//! Each letter has an id, and later letters have higher ids. In a file, the id is the offset at
//! which the letter's line begins. In memory, it is the letter's index.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Seek, SeekFrom},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use tejo_core::{
    DeadLetter, Error, Result, cluster::CheckpointStore, engine::DeadLetterEntry, unblock,
};

/// One read takes about this much of a file, so that a request's cost does not grow with the file.
const SCAN_BYTES: u64 = 4 << 20;

/// The place where one job's dead letters are.
pub(crate) enum DeadLetterLog {
    /// A file on this machine, which may not exist yet.
    File(PathBuf),
    /// A copy of the letters that a pipeline with no sink for them keeps itself.
    Memory(Vec<DeadLetter>),
    /// The cluster's store.
    Cluster(Arc<CheckpointStore>),
}

/// Consecutive letters of a log.
#[derive(Default)]
pub(crate) struct LogChunk {
    /// The letters with their ids, oldest first.
    pub(crate) letters: Vec<(u64, DeadLetterEntry)>,
    /// The id at which the chunk begins. If it is above 0, there are older letters.
    pub(crate) start: u64,
}

impl DeadLetterLog {
    /// Whether the log may be read. A file must be JSON Lines, and no symbolic link is followed.
    pub(crate) fn is_readable(&self) -> bool {
        match self {
            Self::File(path) => {
                path.extension().is_some_and(|ending| ending == "jsonl") && !path.is_symlink()
            }
            Self::Memory(_) | Self::Cluster(_) => true,
        }
    }

    /// Reads the last chunk of the letters whose ids are below `end`.
    pub(crate) async fn read_before(&self, end: u64) -> Result<LogChunk> {
        match self {
            Self::File(path) => {
                let path = path.clone();
                unblock(move || read_file_before(&path, end)).await
            }
            Self::Memory(letters) => Ok(LogChunk {
                letters: (0..end)
                    .zip(letters.iter().cloned().map(Into::into))
                    .collect(),
                start: 0,
            }),
            Self::Cluster(checkpoints) => {
                let (letters, start) = checkpoints.dead_letters_before(end).await?;
                Ok(LogChunk { letters, start })
            }
        }
    }

    /// Reads the letter with this id, if there is one.
    pub(crate) async fn read_one(self, id: u64) -> Result<Option<DeadLetterEntry>> {
        if let Self::File(path) = self {
            return Ok(unblock(move || read_line_at(&path, id)).await);
        }

        let mut chunk = self.read_before(id.saturating_add(1)).await?;
        match chunk.letters.pop() {
            Some((last_id, letter)) if last_id == id => Ok(Some(letter)),
            _ => Ok(None),
        }
    }
}

fn read_file_before(path: &Path, end: u64) -> Result<LogChunk> {
    let read = File::open(path).and_then(|file| {
        let length = file.metadata()?.len();
        read_lines_before(&file, end.min(length))
    });
    match read {
        Ok(chunk) => Ok(chunk),
        // The file is created with the first letter.
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(LogChunk::default()),
        Err(cause) => Err(Error::file("read", path, &cause)),
    }
}

/// Reads the whole lines in the [`SCAN_BYTES`] before `end`, or in a longer range if that holds no
/// whole line. Lines that are no dead letters are skipped.
fn read_lines_before(file: &File, end: u64) -> io::Result<LogChunk> {
    let mut scan_bytes = SCAN_BYTES;
    loop {
        let scan_start = end.saturating_sub(scan_bytes);
        let mut bytes = vec![0; (end - scan_start) as usize];
        file.read_exact_at(&mut bytes, scan_start)?;

        let mut line_starts = Vec::new();
        if scan_start == 0 {
            line_starts.push(0);
        }
        line_starts.extend(memchr::memchr_iter(b'\n', &bytes).map(|newline| newline + 1));

        let has_whole_line = line_starts.len() > 1;
        if !has_whole_line && scan_start > 0 {
            scan_bytes *= 2;
            continue;
        }

        let mut letters = Vec::new();
        for &[line_start, line_end] in line_starts.array_windows() {
            if let Ok(letter) = serde_json::from_slice(&bytes[line_start..line_end]) {
                letters.push((scan_start + line_start as u64, letter));
            }
        }
        let start = scan_start + line_starts[0] as u64;
        return Ok(LogChunk { letters, start });
    }
}

fn read_line_at(path: &Path, offset: u64) -> Option<DeadLetterEntry> {
    let mut file = File::open(path).ok()?;

    // An offset inside a line must not pass for a letter, even if a record there looks like one.
    if offset > 0 {
        let mut previous_byte = [0];
        file.read_exact_at(&mut previous_byte, offset - 1).ok()?;
        if previous_byte != [b'\n'] {
            return None;
        }
    }

    file.seek(SeekFrom::Start(offset)).ok()?;
    let mut line = Vec::new();
    BufReader::new(file).read_until(b'\n', &mut line).ok()?;
    serde_json::from_slice(&line).ok()
}
