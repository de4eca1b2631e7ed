//! The operator that runs a source.
//!
//! It joins four parts: [`ReadLoop`] reads, [`SourceEmitter`] sends the records downstream,
//! [`PendingCommit`] holds the position to commit, and [`ResendTracker`] follows the dead letters
//! that go in again.
//!
//! # Invariants
//!
//! - The saved position is the one after the last read whose records were sent. A read that is
//!   under way when a barrier comes belongs to the next checkpoint.

use std::task::{self, Poll};

use async_trait::async_trait;
use bytes::Bytes;
use serde_json::Value;

use super::{
    SourceStatus,
    commit::PendingCommit,
    emitter::SourceEmitter,
    hybrid::SavedHistory,
    partitions::SavedPartitions,
    read_loop::{ReadLoop, SharedReader, SourcePosition},
    reader::{ReaderPosition, SourceReader},
    reporter::SourceReporter,
    resends::ResendTracker,
    saved::SavedSource,
    tables::{TableLoader, limit_while_loading},
};
use crate::{
    base::{END_OF_TIME, Error, NO_TIME, Result},
    channel::{Barrier, TableLoad},
    data::{AnyBatch, Data},
    operator::{Context, Operator, Request, Setup},
    state::{Restored, Snapshot, SourceStart},
};

/// The milliseconds between two looks at a read that goes on waiting.
const SILENCE_CHECK_INTERVAL: i64 = 50;

pub(super) struct SourceOperator<T> {
    reads: ReadLoop<T>,
    emitter: SourceEmitter<T>,
    commit: PendingCommit,
    resends: ResendTracker,
    loader: TableLoader,
    /// The bytes that the source may send, for as long as joins after it wait for their tables.
    limit_while_loading: Option<u64>,
    next_silence_check: i64,
    reporter: SourceReporter,
    /// The position after the records that have been sent.
    position: SourcePosition,
    /// Whether the reader was opened. It is not if its input ended in an earlier run.
    is_open: bool,
    /// Whether the source will read no more.
    is_halted: bool,
    /// Whether the source has read a history to its end, in this run or an earlier one.
    has_read_history: bool,
    /// The end of the journal when the source was opened.
    replay_until: u64,
}

/// Reads the record of a dead letter as one of the source's own.
fn resent_record<T: Data>(record: &Value, cx: &Context) -> Result<T> {
    T::deserialize(record).map_err(|cause| {
        let message = format!(
            "the dead letter is no record of source `{id}`: {cause}",
            id = cx.id()
        );
        Error::usage(message).with_source(cause)
    })
}

fn warn_of_ended_input(cx: &Context) {
    tracing::warn!(
        pipeline = cx.plan().name,
        "source `{id}` reads nothing, because its input ended in an earlier run; if that input \
         can gain more, have the source return `true` from `reopens`. {reset} has it begin \
         again, which repeats its output",
        id = cx.id(),
        reset = cx.plan().how_to_reset(cx.id())
    );
}

impl<T: Data> SourceOperator<T> {
    pub(super) fn new(reader: SharedReader<T>, setup: &Setup) -> Self {
        Self {
            reads: ReadLoop::new(reader, setup.settings()),
            emitter: SourceEmitter::new(setup),
            commit: PendingCommit::default(),
            resends: ResendTracker::default(),
            loader: TableLoader::new(setup),
            limit_while_loading: limit_while_loading(setup),
            next_silence_check: 0,
            reporter: SourceReporter::new(setup),
            position: SourcePosition {
                reader: ReaderPosition::saved(Bytes::new()),
                journal: None,
                history: None,
            },
            is_open: false,
            is_halted: false,
            has_read_history: false,
            replay_until: 0,
        }
    }

    /// Opens the reader at its saved position, and then its partitions.
    async fn open(
        &mut self,
        reader: &mut dyn SourceReader<T>,
        saved: Option<SavedSource>,
        start: &SourceStart,
        cx: &Context,
    ) -> Result {
        let has_only_journal = saved.is_none() && start.journal.is_some();
        if start.is_given_up || has_only_journal {
            reader.start_over(start.journal);
        }
        let history = saved.as_ref().map(|saved| &saved.history);
        reader.open_history(history).await?;
        let position = saved.as_ref().map(|saved| &saved.position[..]);
        reader.open(position).await?;
        self.position = SourcePosition::of(reader);
        self.replay_until = cx.metrics().source.read().journal_end;

        let partitions = &mut self.emitter.partitions;
        if !reader.is_live() {
            partitions.disable_idleness();
            self.emitter.pace = None;
            self.loader.await_end();
        }
        partitions.is_reading_history = self.position.history.is_some();
        let named = reader.partitions();
        match saved {
            Some(saved) => partitions.restore(saved.partitions, saved.current, &named, cx),
            None => partitions.restore(SavedPartitions::new(), String::new(), &named, cx),
        }
        Ok(())
    }

    /// Sends the records in the outbox, and acts on what else the source has said there.
    async fn empty_outbox(&mut self, cx: &Context) {
        let mut outbox = self.reads.lock_outbox().await;
        let items = std::mem::take(&mut outbox.items);
        let count = std::mem::take(&mut outbox.count);

        cx.set_permit(self.reads.issue_permit(count));
        self.emitter
            .emit_items(items, outbox.limits.batch, cx)
            .await;
        cx.set_permit(None);

        if count > 0 {
            self.loader.note_records(&self.emitter.partitions);
        }
        if std::mem::take(&mut outbox.has_caught_up) {
            self.loader.finish(TableLoad::Complete, cx);
        }
        if let Some(behind) = outbox.behind.take() {
            self.emitter.partitions.set_behind(behind);
        }
        let awaits_commit = std::mem::take(&mut outbox.awaits_commit);
        if awaits_commit && !cx.is_durable() && !self.commit.is_pending() {
            cx.request_checkpoint();
        }
        if let Some(progress) = outbox.progress.take() {
            *cx.metrics().progress.lock() = Some(progress);
        }
        self.reads.charge(count, &mut outbox.limits);
    }

    /// Whether the source must not read now, because joins after it wait for their tables.
    fn awaits_tables(&self) -> bool {
        let limit = self.limit_while_loading;
        limit.is_some_and(|limit| self.emitter.bytes_sent >= limit)
    }

    /// Whether anything would follow from a longer silence of the live input.
    fn watches_silence(&self) -> bool {
        let may_become_slow = self
            .emitter
            .pace
            .as_ref()
            .is_some_and(|pace| !pace.is_slow());
        let is_live = !self.emitter.partitions.is_reading_history;
        is_live && (may_become_slow || self.loader.is_guessing())
    }

    /// Finds out whether the input has become slow, or a table seems to be loaded.
    fn check_silence(&mut self, cx: &Context) {
        if !self.watches_silence() {
            return;
        }
        self.next_silence_check = cx.now() + SILENCE_CHECK_INTERVAL;
        let partitions = &self.emitter.partitions;
        if let Some(pace) = &mut self.emitter.pace {
            pace.check(partitions.listened());
        }
        // After a restart, the changes since the history are in the journal.
        let next_entry = self.position.journal;
        let has_replayed = next_entry.is_none_or(|next| next >= self.replay_until);
        self.loader
            .guess(partitions, self.has_read_history && has_replayed, cx);
    }

    /// Goes on from the end of the history to the live input.
    async fn switch_to_live(&mut self, cx: &Context) {
        tracing::info!(
            pipeline = cx.plan().name,
            "source `{id}` has read its history, and goes on with its live input",
            id = cx.id()
        );
        self.has_read_history = true;
        self.emitter.partitions.is_reading_history = false;
        *cx.metrics().progress.lock() = None;

        let named = self.reads.lock_reader().await.partitions();
        self.emitter.replace_partitions(&named, cx).await;
    }

    fn saved_history(&self) -> Result<SavedHistory> {
        Ok(match &self.position.history {
            Some(position) => SavedHistory::Reading(position.encode()?),
            None if self.has_read_history => SavedHistory::Finished,
            None => SavedHistory::Absent,
        })
    }

    /// Sends a dead letter's record, and asks for the checkpoint that will cover it.
    async fn resend(&mut self, record: T, letter: String, cx: &Context) {
        self.emitter.emit_resent(record, cx).await;
        self.resends.note_sent(letter);
        cx.request_checkpoint();
    }

    /// Commits the published position, if there is one. No read may be under way.
    async fn commit_now(&mut self) -> Result {
        match self.commit.take_published() {
            Some(position) => self.reads.lock_reader().await.commit(&position).await,
            None => Ok(()),
        }
    }
}

#[async_trait(?Send)]
impl<T: Data> Operator for SourceOperator<T> {
    async fn start(&mut self, restored: Restored, cx: &Context) -> Result {
        let start = &restored.source;
        let mut saved = restored.own::<SavedSource>()?;
        let mut reader = self.reads.lock_reader().await;
        if start.forgets_time
            && let Some(saved) = &mut saved
        {
            saved.forget_event_time();
        }
        let watermark = saved.as_ref().map_or(NO_TIME, |saved| saved.watermark);
        *cx.metrics().progress.lock() = saved.as_ref().and_then(|saved| saved.progress);
        self.has_read_history = saved
            .as_ref()
            .is_some_and(|saved| matches!(saved.history, SavedHistory::Finished));

        self.is_open = !restored.has_ended() || (start.may_reopen && reader.reopens());
        self.is_halted = !self.is_open;
        if self.is_open {
            self.open(&mut **reader, saved, start, cx).await?;
        } else {
            let position = saved.map(|saved| saved.position).unwrap_or_default();
            self.position = SourcePosition {
                reader: ReaderPosition::saved(position),
                journal: start.journal,
                history: None,
            };
            if start.may_reopen {
                warn_of_ended_input(cx);
            }
        }

        self.resends.at_start = restored.source.resends;
        self.emitter.open(watermark);
        Ok(())
    }

    async fn on_running(&mut self, cx: &Context) -> Result {
        self.reads.lock_reader().await.on_running().await?;
        self.reads.start();
        // After a recovery, the watermark goes out again before any record has come.
        self.emitter.emit_watermark(cx).await;

        for resend in std::mem::take(&mut self.resends.at_start) {
            match resent_record(&resend.record, cx) {
                Ok(record) => self.resend(record, resend.letter, cx).await,
                Err(refusal) => {
                    cx.dead_letter(&resend.record, cx.fresh_stamp(), refusal)
                        .await?
                }
            }
        }
        if self.is_halted {
            cx.end();
        }
        Ok(())
    }

    fn is_held_back(&self) -> bool {
        self.reads.is_held_back() && !self.is_halted
    }

    async fn on_batch(&mut self, _: usize, _: AnyBatch, _: &Context) -> Result {
        Ok(())
    }

    fn poll_wake(&mut self, task: &mut task::Context<'_>, _: &Context) -> Poll<()> {
        if self.is_halted {
            return Poll::Pending;
        }
        if !self.reads.is_reading() {
            let may_read = if self.awaits_tables() {
                Poll::Pending
            } else {
                self.emitter.poll_may_read(task)
            };
            let partitions = self.emitter.partitions.count();
            self.reporter
                .report(may_read.is_pending(), partitions, self.position.journal);
            task::ready!(may_read);
            let was_held_back = self.reads.is_held_back();
            let room = task::ready!(self.reads.poll_room(task));
            // A wake with nothing read ends the wait that is counted as blocked.
            if was_held_back {
                return Poll::Ready(());
            }
            let commit = self.commit.take_published();
            self.reads.begin(room, commit, &mut self.emitter.partitions);
        }
        task::ready!(self.reads.poll_read(task));
        self.emitter.partitions.stop_listening();
        Poll::Ready(())
    }

    async fn on_wake(&mut self, cx: &Context) -> Result {
        let Some(read) = self.reads.take_completed()? else {
            return Ok(());
        };
        let ends_history = self.position.history.is_some() && read.position.history.is_none();
        self.position = read.position;
        self.empty_outbox(cx).await;
        if ends_history {
            self.switch_to_live(cx).await;
        }

        if read.status == SourceStatus::End {
            self.is_halted = true;
            cx.end();
            return Ok(());
        }
        self.check_silence(cx);
        if self.deadline() != END_OF_TIME && cx.now() >= self.deadline() {
            // A busy partition must not keep a silent one from being noticed.
            self.emitter.emit_idle_partitions(cx.now(), cx).await;
        }
        Ok(())
    }

    fn deadline(&self) -> i64 {
        if self.is_halted {
            END_OF_TIME
        } else if self.reads.is_reading() && self.watches_silence() {
            let next_idle_check = self.emitter.partitions.next_idle_check();
            next_idle_check.min(self.next_silence_check)
        } else {
            self.emitter.partitions.next_idle_check()
        }
    }

    async fn on_deadline(&mut self, now: i64, cx: &Context) -> Result {
        self.check_silence(cx);
        if now >= self.emitter.partitions.next_idle_check() {
            self.emitter.emit_idle_partitions(now, cx).await;
        }
        Ok(())
    }

    async fn on_tables_loaded(&mut self, _: TableLoad, _: &Context) -> Result {
        self.limit_while_loading = None;
        Ok(())
    }

    async fn on_barrier(&mut self, barrier: Barrier, _: &Context) -> Result {
        self.is_halted |= barrier.last;
        self.resends.on_barrier();
        self.commit.prepare(&self.position.reader, barrier)
    }

    async fn snapshot(&mut self, snapshot: &mut Snapshot, cx: &Context) -> Result {
        let event_time = self.emitter.event_time(cx).await;
        snapshot.journal = self.position.journal;
        snapshot.resent = self.resends.take_unsaved_letters();

        let progress = *cx.metrics().progress.lock();
        let partitions = &self.emitter.partitions;
        snapshot.put(&SavedSource {
            position: self.position.reader.encode()?,
            progress,
            current: partitions.current.clone(),
            watermark: event_time.watermark,
            partitions: partitions.save(&event_time.newest),
            history: self.saved_history()?,
        })
    }

    async fn on_request(&mut self, request: Request, cx: &Context) -> Result {
        let Request::Resend(resend, answer) = request else {
            return Ok(());
        };
        let record = if self.is_halted {
            Err(Error::permanent(format!(
                "source `{id}` has just ended or stopped; send it again",
                id = cx.id()
            )))
        } else {
            resent_record(&resend.record, cx)
        };
        match record {
            Ok(record) => {
                self.resend(record, resend.letter, cx).await;
                self.resends.answer_after_checkpoint(answer);
            }
            Err(refusal) => {
                let _ = answer.send(Err(refusal));
            }
        }
        Ok(())
    }

    async fn on_commit(&mut self, _: &Context) -> Result {
        self.resends.on_commit();
        if self.is_open {
            self.commit.publish();
        }
        // Otherwise the next read begins with the commit.
        if !self.reads.is_reading() {
            self.commit_now().await?;
        }
        Ok(())
    }

    async fn on_end(&mut self, cx: &Context) -> Result {
        if !self.is_halted {
            self.is_halted = true;
            self.position = self.reads.stop().await?;
            self.empty_outbox(cx).await;
            self.loader.finish(TableLoad::Abandoned, cx);
        }
        self.emitter.close_all_partitions(cx).await;
        if let Some(progress) = &mut *cx.metrics().progress.lock() {
            progress.total = progress.done;
        }
        Ok(())
    }

    async fn close(&mut self, cx: &Context) -> Result {
        self.reads.cancel();
        self.commit_now().await?;
        if !cx.is_ending() {
            // What the source gives up now is read again, from the checkpoint's position or from
            // the journal.
            self.reads.stop().await?;
        }
        Ok(())
    }
}
