//! Dead letters in an object store: JSON lines, in an object for each checkpoint that had any.
//!
//! An object is named by where it begins among the bytes of all, and a letter is known by where it
//! begins.

use std::collections::BTreeSet;

use bytes::Bytes;

use super::CheckpointStore;
use crate::{base::Result, data::DeadLetter};

const FOLDER: &str = "dead-letters/";

/// One look reads no further object once it has so many letters, or has read so many objects.
const ENOUGH: (usize, usize) = (500, 32);

fn start_of(name: &str) -> Option<u64> {
    name.strip_suffix(".jsonl")?.parse().ok()
}

impl CheckpointStore {
    /// Stores dead letters that begin at the byte `start`. Doing so twice does no harm.
    pub(crate) async fn put_letters(&self, start: u64, lines: Bytes) -> Result {
        let name = self.path(format_args!("{FOLDER}{start:020}.jsonl"));
        self.objects().put(&name, vec![lines]).await
    }

    /// Deletes the dead letters that begin at or after the byte `start`.
    ///
    /// The epoch is confirmed after the objects are listed, so none of a later deployment is among
    /// them.
    pub(crate) async fn delete_letters_from(&self, start: u64) -> Result {
        let names = self.list(FOLDER).await?;
        self.confirm().await?;
        let later = names
            .into_iter()
            .filter(|name| start_of(name) >= Some(start));
        self.delete(FOLDER, later).await
    }

    /// Makes the dead letters below the stem `to` those below `from`. The stem of the pipeline's
    /// own is empty.
    pub(super) async fn copy_letters(&self, from: &str, to: &str) -> Result {
        let [from, to] = [from, to].map(|prefix| format!("{prefix}{FOLDER}"));
        let names = self.list(&from).await?;
        let surplus = self
            .list(&to)
            .await?
            .into_iter()
            .filter(|name| names.binary_search(name).is_err());
        self.delete(&to, surplus).await?;
        for name in &names {
            if let Some(lines) = self
                .objects()
                .get(&self.path(format_args!("{from}{name}")), None)
                .await?
            {
                self.objects()
                    .put(&self.path(format_args!("{to}{name}")), vec![lines])
                    .await?;
            }
        }
        Ok(())
    }

    /// The dead letters that were sent in again, as of the latest checkpoint.
    pub async fn resent_letters(&self) -> Result<BTreeSet<String>> {
        Ok(self
            .latest_manifest()
            .await?
            .map(|manifest| manifest.lineage.resent)
            .unwrap_or_default())
    }

    /// Some of the dead letters that begin before `end`, oldest first and with their ids, and where
    /// the first begins.
    pub async fn letters_before(&self, end: u64) -> Result<(Vec<(u64, DeadLetter)>, u64)> {
        let names = self.list(FOLDER).await?;
        let mut letters = Vec::new();
        let mut first = 0;
        let earlier = names
            .iter()
            .rev()
            .filter_map(|name| Some((start_of(name).filter(|start| *start < end)?, name)));
        for (start, name) in earlier.take(ENOUGH.1) {
            let lines = self
                .objects()
                .get(&self.path(format_args!("{FOLDER}{name}")), None)
                .await?
                .unwrap_or_default();
            let placed = lines
                .split_inclusive(|byte| *byte == b'\n')
                .scan(start, |at, line| {
                    Some((std::mem::replace(at, *at + line.len() as u64), line))
                });
            let read = placed
                .take_while(|(id, _)| *id < end)
                .filter_map(|(id, line)| Some((id, serde_json::from_slice(line).ok()?)));
            first = start;
            _ = letters.splice(..0, read);
            if letters.len() >= ENOUGH.0 {
                break;
            }
        }
        Ok((letters, first))
    }

    /// A small text that the pipeline's server keeps beside its state. It is empty until it is
    /// written.
    pub async fn note(&self, name: &str) -> Result<String> {
        Ok(String::from_utf8_lossy(
            &self
                .objects()
                .get(&self.path(name), None)
                .await?
                .unwrap_or_default(),
        )
        .into_owned())
    }

    /// Replaces such a text.
    pub async fn write_note(&self, name: &str, text: String) -> Result {
        self.objects()
            .put(&self.path(name), vec![text.into()])
            .await
    }
}
