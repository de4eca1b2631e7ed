//! Writes one file. A checkpoint holds its length, and recovery cuts it back to that.
//!
//! # Invariants
//!
//! - The file is locked from `open` on, so a second pipeline is refused.
//! - What it held before this pipeline wrote to it stays until the input has proved readable: until
//!   the first row comes, or the engine says so. With input and output swapped, the real input is
//!   therefore whole afterwards.
//! - Nothing is replaced or cut back without a warning.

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
    output_file::{Opening, OutputFile, check_committed},
};
use crate::options::Delivery;

pub(in crate::file) struct FileSink {
    path: PathBuf,
    delivery: Delivery,
    /// Whether the file is created only when there is something to write.
    pub(in crate::file) lazy: bool,
    /// What the file begins with, so that it is valid even with no records.
    preamble: Bytes,
    wrong_ending: Option<ToleratedMistake>,
    durable: bool,
    claim: Option<Claim>,
    file: Option<OutputFile>,
    /// Whether all that the file holds is this pipeline's. It stays so through a rollback.
    is_own: bool,
}

impl FileSink {
    pub(in crate::file) fn new(
        path: PathBuf,
        delivery: Delivery,
        preamble: Bytes,
        wrong_ending: Option<ToleratedMistake>,
    ) -> Self {
        Self {
            path,
            delivery,
            lazy: false,
            preamble,
            wrong_ending,
            durable: false,
            claim: None,
            file: None,
            is_own: false,
        }
    }

    async fn open_file(&self, mark: FileFingerprint) -> Result<OutputFile> {
        let Self {
            is_own,
            delivery,
            durable,
            ..
        } = *self;
        Opening {
            path: self.path.clone(),
            mark,
            is_own,
            delivery,
            durable,
            claim: self.claim.clone(),
        }
        .open()
        .await
    }

    /// The file, made ready for rows. What another has left in it is replaced now.
    async fn own_file(&mut self) -> Result<&mut OutputFile> {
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
        if let Some(mistake) = &self.wrong_ending {
            mistake.check(resume.is_some())?;
        }
        let path = self.path.clone();
        let mark = resume.copied().unwrap_or_default();
        unblock(move || check_committed(&path, mark)).await
    }

    async fn open(&mut self, resume: Option<&FileFingerprint>, cx: &SinkContext) -> Result {
        let is_rollback = self.is_own;
        if let Some(unwritten) = self.file.take().filter(|_| !self.is_own) {
            unwritten.release();
        }
        let mark = resume.copied().unwrap_or_default();
        self.is_own |= mark.length > 0 || (resume.is_some() && cx.is_rewound());
        self.durable = cx.is_durable();
        let home = self.path.with_file_name(format!(
            ".{}.pending",
            self.path.file_name().unwrap_or_default().display()
        ));
        self.claim = Claim::take(home, cx.fence()).await?;
        if self.lazy && mark.length == 0 && !self.path.exists() {
            return Ok(());
        }
        let file = self.open_file(mark).await?;
        if file.cut_off > 0 && !is_rollback {
            let path = self.path.display();
            tracing::warn!(
                "cutting {bytes} bytes off {path}, which came after the checkpoint",
                bytes = file.cut_off
            );
        }
        let has_nothing_to_lose = self.is_own || file.length == 0;
        self.file = Some(file);
        if has_nothing_to_lose {
            self.own_file().await?;
        }
        Ok(())
    }

    async fn input_proved(&mut self) -> Result {
        if self.file.is_some() {
            self.own_file().await?;
        }
        Ok(())
    }

    async fn write(&mut self, blocks: &mut Vec<Block>) -> Result {
        if blocks.is_empty() {
            return Ok(());
        }
        let empty = self.preamble.len();
        let file = self.own_file().await?;
        for block in blocks.drain(..) {
            file.write(block, empty).await?;
        }
        Ok(())
    }

    async fn prepare(&mut self, cx: &mut SinkContext) -> Result<FileFingerprint> {
        let Some(file) = self.file.as_mut().filter(|_| self.is_own) else {
            return Ok(FileFingerprint::default());
        };
        let (mark, sync) = file.mark().await?;
        cx.before_publish(sync);
        relies_on_file(cx, &self.path, mark);
        Ok(mark)
    }

    async fn close(&mut self) -> Result {
        if let Some(file) = self.file.take() {
            if self.is_own {
                // A preamble may have been written since the last checkpoint.
                file.drain().await?;
            } else {
                let path = self.path.display();
                tracing::warn!(
                    "{path} is left as it was, and is not this run's result: an input gave no \
                     usable record"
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
