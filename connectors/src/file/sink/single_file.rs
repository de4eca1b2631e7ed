//! Writes one file. A checkpoint holds the file's length and fingerprint, and recovery truncates
//! the file to that length.
//!
//! # Invariants
//!
//! - The file is locked from `open` on, so a second pipeline is refused.
//! - What the file held before this pipeline wrote to it stays until the input has proved readable:
//!   until the first row comes, or the engine says so. If a user swaps input and output, the real
//!   input is therefore whole afterwards.
//! - Nothing is replaced or truncated without a warning, except in a rollback of this sink's own
//!   writes.

use std::path::PathBuf;

use bytes::Bytes;
use tejo_core::{
    Result, Sink, SinkContext,
    engine::{FileFingerprint, relies_on_file},
    unblock,
};
use tejo_formats::{Block, ToleratedMistake};

use super::{
    claim::Claim,
    output_file::{FileSnapshot, OpenRequest, OutputFile, check_committed},
};
use crate::options::Delivery;

pub(in crate::file) struct FileSink {
    path: PathBuf,
    delivery: Delivery,
    /// Whether the file is created only when there is something to write.
    is_lazy: bool,
    /// What the file begins with, so that it is valid even with no records.
    preamble: Bytes,
    /// Set if the path's extension names a format other than the one that is written.
    wrong_extension: Option<ToleratedMistake>,
    /// Whether checkpoints are stored, so that the file must survive a loss of power.
    durable: bool,
    claim: Option<Claim>,
    file: Option<OutputFile>,
    /// Whether all that the file holds was written by this pipeline. A rollback keeps this.
    is_own: bool,
}

impl FileSink {
    pub(in crate::file) fn new(
        path: PathBuf,
        delivery: Delivery,
        is_lazy: bool,
        preamble: Bytes,
        wrong_extension: Option<ToleratedMistake>,
    ) -> Self {
        Self {
            path,
            delivery,
            is_lazy,
            preamble,
            wrong_extension,
            durable: false,
            claim: None,
            file: None,
            is_own: false,
        }
    }

    /// The hidden folder beside the file that holds a cluster's claims to it.
    fn claims_folder(&self) -> PathBuf {
        let name = self.path.file_name().unwrap_or_default().display();
        self.path.with_file_name(format!(".{name}.pending"))
    }

    async fn open_file(&self, committed: FileFingerprint) -> Result<OutputFile> {
        let request = OpenRequest {
            path: self.path.clone(),
            committed,
            is_own: self.is_own,
            delivery: self.delivery,
            durable: self.durable,
            claim: self.claim.clone(),
        };
        request.open().await
    }

    /// Makes the file ready for rows. Whatever someone else has left in it is lost now.
    async fn take_ownership(&mut self) -> Result<&mut OutputFile> {
        let file = match self.file.take() {
            Some(file) => file,
            None => self.open_file(FileFingerprint::default()).await?,
        };
        let file = self.file.insert(file);

        if !self.is_own && file.length > 0 {
            tracing::warn!(
                "replacing {path}, which held {length} bytes",
                path = self.path.display(),
                length = file.length
            );
            file.clear(self.durable).await?;
        }
        self.is_own = true;

        if file.length == 0 && !self.preamble.is_empty() {
            file.append(self.preamble.clone()).await?;
        }
        Ok(file)
    }
}

impl Sink for FileSink {
    type Record = Block;
    type State = FileFingerprint;

    async fn check(&mut self, resume: Option<&FileFingerprint>, _: &SinkContext) -> Result {
        if let Some(mistake) = &self.wrong_extension {
            mistake.check(resume.is_some())?;
        }
        let path = self.path.clone();
        let committed = resume.copied().unwrap_or_default();
        unblock(move || check_committed(&path, committed)).await
    }

    async fn open(&mut self, resume: Option<&FileFingerprint>, cx: &SinkContext) -> Result {
        let is_rollback = self.is_own;
        // In a rollback a write may be under way, and the lock lasts until that is done.
        if let Some(file) = self.file.take()
            && !is_rollback
        {
            file.release();
        }

        let committed = resume.copied().unwrap_or_default();
        self.is_own |= committed.length > 0 || (resume.is_some() && cx.is_rewound());
        self.durable = cx.is_durable();
        self.claim = Claim::take(self.claims_folder(), cx.fence()).await?;
        if self.is_lazy && committed.length == 0 && !self.path.exists() {
            return Ok(());
        }

        let file = self.open_file(committed).await?;
        if file.truncated_bytes > 0 && !is_rollback {
            tracing::warn!(
                "cutting {bytes} bytes off {path}, which came after the checkpoint",
                bytes = file.truncated_bytes,
                path = self.path.display()
            );
        }

        let has_nothing_to_lose = self.is_own || file.length == 0;
        self.file = Some(file);
        if has_nothing_to_lose {
            self.take_ownership().await?;
        }
        Ok(())
    }

    async fn input_proved(&mut self) -> Result {
        if self.file.is_some() {
            self.take_ownership().await?;
        }
        Ok(())
    }

    async fn write(&mut self, blocks: &mut Vec<Block>) -> Result {
        if blocks.is_empty() {
            return Ok(());
        }
        let preamble_length = self.preamble.len();
        let file = self.take_ownership().await?;
        for block in blocks.drain(..) {
            file.write(block, preamble_length).await?;
        }
        Ok(())
    }

    async fn prepare(&mut self, cx: &mut SinkContext) -> Result<FileFingerprint> {
        let file = match &mut self.file {
            Some(file) if self.is_own => file,
            _ => return Ok(FileFingerprint::default()),
        };

        let FileSnapshot { fingerprint, sync } = file.snapshot().await?;
        cx.before_publish(move || sync.run());
        relies_on_file(cx, &self.path, fingerprint);
        Ok(fingerprint)
    }

    async fn close(&mut self) -> Result {
        if let Some(file) = self.file.take() {
            if self.is_own {
                // A preamble may have been written since the last checkpoint.
                file.drain().await?;
            } else {
                tracing::warn!(
                    "{path} is left as it was, and is not this run's result: an input gave no \
                     usable record",
                    path = self.path.display()
                );
            }
            file.release();
        }

        if let Some(claim) = self.claim.take() {
            claim.release().await;
        }
        Ok(())
    }

    /// At-least-once output may repeat, so going back is within its promise too.
    fn takes_back(&self) -> bool {
        true
    }

    fn files(&self) -> Vec<PathBuf> {
        vec![self.path.clone()]
    }
}
