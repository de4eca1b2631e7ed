//! Dead letters in an object store: JSON lines, in an object for each checkpoint that had any.
//!
//! The objects are pieces of one long file. Each is named by the offset at which it begins in that
//! file, and a letter's id is the offset of its line.

use std::collections::BTreeSet;

use bytes::Bytes;

use super::CheckpointStore;
use crate::{base::Result, data::DeadLetterEntry};

const FOLDER: &str = "dead-letters/";

/// A page of dead letters takes no further object once it has this many letters, or has read this
/// many objects.
const PAGE_LETTERS: usize = 500;
const PAGE_OBJECTS: usize = 32;

/// The offset at which the object with this name begins.
fn start_of(name: &str) -> Option<u64> {
    name.strip_suffix(".jsonl")?.parse().ok()
}

/// The letters whose ids are below `end`, in the lines of an object that begins at `start`. A line
/// that cannot be parsed is skipped.
fn parse_letters(lines: &[u8], start: u64, end: u64) -> Vec<(u64, DeadLetterEntry)> {
    let mut letters = Vec::new();
    let mut offset = start;
    for line in lines.split_inclusive(|byte| *byte == b'\n') {
        if offset >= end {
            break;
        }
        if let Ok(letter) = serde_json::from_slice(line) {
            letters.push((offset, letter));
        }
        offset += line.len() as u64;
    }
    letters
}

impl CheckpointStore {
    /// Stores dead letters that begin at the byte `start`. Doing so twice does no harm.
    pub(crate) async fn put_dead_letters(&self, start: u64, lines: Bytes) -> Result {
        let name = self.path(format_args!("{FOLDER}{start:020}.jsonl"));
        self.objects().put(&name, vec![lines]).await
    }

    /// Deletes the dead letters that begin at or after the byte `start`.
    ///
    /// The epoch is confirmed after the objects are listed, so none of a later deployment is among
    /// them.
    pub(crate) async fn delete_dead_letters_from(&self, start: u64) -> Result {
        let names = self.list(FOLDER).await?;
        self.confirm_epoch().await?;
        let later = names
            .into_iter()
            .filter(|name| start_of(name) >= Some(start));
        self.delete(FOLDER, later).await
    }

    /// Makes the dead letters below the prefix `to` the same as those below `from`. The prefix of
    /// the pipeline's own dead letters is empty.
    pub(super) async fn copy_letters(&self, from: &str, to: &str) -> Result {
        let from = format!("{from}{FOLDER}");
        let to = format!("{to}{FOLDER}");
        let names = self.list(&from).await?;

        let mut surplus = self.list(&to).await?;
        surplus.retain(|name| names.binary_search(name).is_err());
        self.delete(&to, surplus).await?;

        for name in &names {
            let original = self.path(format_args!("{from}{name}"));
            let copy = self.path(format_args!("{to}{name}"));
            if let Some(lines) = self.objects().get(&original, None).await? {
                self.objects().put(&copy, vec![lines]).await?;
            }
        }
        Ok(())
    }

    /// The dead letters that were sent in again, as of the latest checkpoint.
    pub async fn resent_letters(&self) -> Result<BTreeSet<String>> {
        match self.read_latest_manifest().await? {
            Some(manifest) => Ok(manifest.lineage.resent),
            None => Ok(BTreeSet::new()),
        }
    }

    /// A page of the latest dead letters whose ids are below `end`, oldest first and with their
    /// ids. It also returns the offset at which the page begins, which is the `end` of the page
    /// before.
    pub async fn dead_letters_before(
        &self,
        end: u64,
    ) -> Result<(Vec<(u64, DeadLetterEntry)>, u64)> {
        let names = self.list(FOLDER).await?;
        let mut letters = Vec::new();
        let mut page_start = 0;
        let mut objects_read = 0;
        for name in names.iter().rev() {
            let Some(start) = start_of(name).filter(|start| *start < end) else {
                continue;
            };
            let path = self.path(format_args!("{FOLDER}{name}"));
            let lines = self.objects().get(&path, None).await?.unwrap_or_default();
            letters.splice(..0, parse_letters(&lines, start, end));
            page_start = start;

            objects_read += 1;
            if letters.len() >= PAGE_LETTERS || objects_read == PAGE_OBJECTS {
                break;
            }
        }
        Ok((letters, page_start))
    }

    /// A small text that the pipeline's server keeps beside its state. It is empty until it is
    /// written.
    pub async fn read_note(&self, name: &str) -> Result<String> {
        let bytes = self.objects().get(&self.path(name), None).await?;
        Ok(String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned())
    }

    /// Replaces the text of a [`read_note`](Self::read_note).
    pub async fn write_note(&self, name: &str, text: String) -> Result {
        self.objects()
            .put(&self.path(name), vec![text.into()])
            .await
    }
}
