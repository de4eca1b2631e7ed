//! Writes numbered part files into a folder.
//!
//! # Invariants
//!
//! - The folder is locked from `open` on, so a second pipeline is refused before it touches a part.
//! - A part is written under a hidden name, and gets its visible name only when a published
//!   checkpoint holds it whole.
//! - A visible part never changes.
//! - A checkpoint holds the parts that are about to become visible and the length of the open one.
//!   Any other hidden part is deleted on recovery.
//! - A part that is missing at its commit is an error, unless it is known to have been published.
//!
//! At-least-once, parts are visible from the start, and each run begins a new one.

use std::{
    fs::File,
    path::{Path, PathBuf},
    time::Duration,
};

use tejo_core::{
    Error, Result, Sink, SinkContext, Timestamp,
    engine::{
        FileFingerprint,
        disk::{self, failed},
    },
    unblock,
};
use tejo_formats::{Block, ToleratedMistake};

use super::{
    claim::Claim,
    lock::{Holder, lock, unlock},
    output_file::{Opening, OutputFile},
    parts::{Folder, Parts},
};
use crate::{file::connector::RollOptions, options::Delivery};

/// Whether records written to this path go into part files.
pub fn is_folder(path: &Path) -> bool {
    path.is_dir()
        || path.as_os_str().as_encoded_bytes().ends_with(b"/")
        || (path.extension().is_none() && !path.exists())
}

pub(in crate::file) struct FolderSink {
    folder: Folder,
    delivery: Delivery,
    roll_size: u64,
    roll_age: Duration,
    wrong_ending: Option<ToleratedMistake>,
    durable: bool,
    /// The folder, while it is locked. In a cluster a frozen node may have kept the lock.
    locked: Option<File>,
    /// Whether it has been opened with state. If it is then opened with none, the user has given
    /// that state up.
    had_state: bool,
    parts: Parts,
    /// Closed parts of the state that it resumed from, which an earlier process has published.
    published: Vec<u64>,
    open: Option<OutputFile>,
    syncs: Vec<Box<dyn FnOnce() -> Result + Send>>,
}

impl FolderSink {
    pub(in crate::file) fn new(
        path: PathBuf,
        ending: &'static str,
        delivery: Delivery,
        roll: &RollOptions,
        wrong_ending: Option<ToleratedMistake>,
    ) -> Self {
        Self {
            folder: Folder {
                path,
                ending,
                claim: None,
            },
            delivery,
            roll_size: roll.roll_size.0,
            roll_age: roll.roll_age.into(),
            wrong_ending,
            durable: false,
            locked: None,
            had_state: false,
            parts: Parts::default(),
            published: Vec::new(),
            open: None,
            syncs: Vec::new(),
        }
    }

    /// Fails if the folder has visible parts that the state knows nothing of, unless the user has
    /// asked to go on after them.
    async fn check_visible(&self, resume: Option<&Parts>, cx: &SinkContext) -> Result {
        let is_given_up = self.had_state && resume.is_none();
        if self.delivery == Delivery::AtLeastOnce || cx.is_rewound() || is_given_up {
            return Ok(());
        }
        let folder = self.folder.clone();
        let parts = resume.cloned().unwrap_or_default();
        let Some(last) = unblock(move || folder.later_part(&parts)).await? else {
            return Ok(());
        };
        Err(Error::permanent(format!(
            "{part} is output that this run's state does not account for, and going on would \
             repeat it; move the parts away, or choose another folder",
            part = self.folder.visible(last).display()
        )))
    }

    async fn lock(&mut self, resume: Option<&Parts>) -> Result {
        self.unlock();
        let has_written = resume.is_some_and(|parts| parts.number > 0 || parts.mark.length > 0);
        let holder = Holder::of(has_written, self.folder.claim.as_ref());
        let path = self.folder.path.clone();
        self.locked = unblock(move || {
            disk::create_folder(&path)?;
            let folder = File::open(&path).map_err(failed("open", &path))?;
            Ok::<_, Error>(lock(&folder, &path, holder)?.then_some(folder))
        })
        .await?;
        Ok(())
    }

    fn unlock(&mut self) {
        if let Some(folder) = self.locked.take() {
            unlock(&folder);
        }
    }

    async fn open_part(&mut self) -> Result<&mut OutputFile> {
        let Self {
            folder,
            parts,
            delivery,
            durable,
            ..
        } = self;
        Ok(match &mut self.open {
            Some(part) => part,
            none => {
                if parts.mark.length == 0 {
                    parts.begun = Timestamp::now();
                }
                let is_hidden = *delivery == Delivery::ExactlyOnce;
                let opening = Opening {
                    path: if is_hidden {
                        folder.hidden(parts.number)
                    } else {
                        folder.visible(parts.number)
                    },
                    mark: parts.mark,
                    is_own: true,
                    delivery: *delivery,
                    durable: *durable,
                    claim: folder.claim.clone(),
                };
                none.insert(opening.open().await?)
            }
        })
    }

    /// Notes how far the open part has come, and closes it if asked to.
    async fn mark(&mut self, close: bool) -> Result {
        let Some(part) = &mut self.open else {
            return Ok(());
        };
        let (mark, sync) = part.mark().await?;
        self.syncs.push(Box::new(sync));
        self.parts.mark = mark;
        if close {
            self.parts
                .closed
                .extend((self.delivery == Delivery::ExactlyOnce).then_some(self.parts.number));
            self.open = None;
            self.parts.number += 1;
            self.parts.mark = FileFingerprint::default();
        }
        // Each waiting sync holds a file open.
        if self.syncs.len() > 64 {
            let syncs = std::mem::take(&mut self.syncs);
            if self.durable {
                unblock(move || syncs.into_iter().try_for_each(|sync| sync())).await?;
            }
        }
        Ok(())
    }
}

impl Sink for FolderSink {
    type Record = Block;
    type State = Parts;

    async fn check(&mut self, resume: Option<&Parts>, cx: &SinkContext) -> Result {
        self.had_state |= resume.is_some();
        if let Some(mistake) = &self.wrong_ending {
            mistake.check(self.had_state)?;
        }
        if let Some(parts) = resume.filter(|parts| parts.ending != self.folder.ending) {
            return Err(Error::state_mismatch(format!(
                "{path} was being written as .{before}; keep that format",
                path = self.folder.path.display(),
                before = parts.ending
            )));
        }
        self.check_visible(resume, cx).await
    }

    async fn open(&mut self, resume: Option<&Parts>, cx: &SinkContext) -> Result {
        self.open = None;
        self.syncs.clear();
        self.durable = cx.is_durable();
        self.folder.claim = Claim::take(self.folder.path.join(".pending"), cx.fence()).await?;
        self.lock(resume).await?;
        // Another pipeline may have published a part between the check and the lock.
        self.check_visible(resume, cx).await?;

        let folder = self.folder.clone();
        let resume = resume.cloned();
        // A savepoint is taken only once its checkpoint is committed.
        let is_committed = cx.is_committed() || cx.is_rewound();
        let (published, parts) = unblock(move || {
            let published = resume.as_ref().map_or(Ok(Vec::new()), |parts| {
                folder.published(parts, is_committed)
            })?;
            folder.recover(resume).map(|parts| (published, parts))
        })
        .await?;
        self.published = published;
        self.parts = Parts {
            closed: Vec::new(),
            ending: self.folder.ending.into(),
            keeps_note: true,
            ..parts
        };
        if self.parts.mark.length > 0 {
            self.open_part().await?;
        }
        Ok(())
    }

    async fn write(&mut self, blocks: &mut Vec<Block>) -> Result {
        for block in blocks.drain(..) {
            let part = self.open_part().await?;
            part.write(block, 0).await?;
            if part.length >= self.roll_size {
                self.mark(true).await?;
            }
        }
        Ok(())
    }

    async fn prepare(&mut self, cx: &mut SinkContext) -> Result<Parts> {
        self.mark(cx.is_last() || Timestamp::now() >= self.parts.begun + self.roll_age)
            .await?;
        for sync in self.syncs.drain(..) {
            cx.before_publish(sync);
        }
        Ok(Parts {
            closed: std::mem::take(&mut self.parts.closed),
            ..self.parts.clone()
        })
    }

    async fn commit(&mut self, parts: &Parts) -> Result {
        let numbers: Vec<_> = parts
            .closed
            .iter()
            .copied()
            .filter(|number| !self.published.contains(number))
            .collect();
        if numbers.is_empty() {
            return Ok(());
        }
        let folder = self.folder.clone();
        let durable = self.durable;
        unblock(move || folder.publish(&numbers, durable)).await
    }

    async fn close(&mut self) -> Result {
        let folder = self.folder.clone();
        unblock(move || folder.remove_note()).await;
        // While a frozen node has the lock, the claim is what tells the next deployment that it
        // need not wait for it.
        let claim = self.folder.claim.take().filter(|_| self.locked.is_some());
        self.unlock();
        if let Some(claim) = claim {
            claim.release().await;
        }
        Ok(())
    }

    fn takes_back(&self) -> bool {
        true
    }

    fn files(&self) -> Vec<PathBuf> {
        vec![self.folder.path.clone()]
    }
}
