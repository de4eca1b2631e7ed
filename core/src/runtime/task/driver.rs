//! The loop that runs one operator instance: takes what is next, calls the operator, and sends what
//! it made.
//!
//! # New input after an end
//!
//! An operator whose input had ended at the checkpoint is *dormant*: it passes on watermarks and
//! the end, and does nothing of its own, so that a run with no new input repeats nothing. Its first
//! record wakes it. If the end had made it give results, as of a partial window, the record is
//! refused instead, because those would be given twice.

use std::{
    cell::RefCell,
    future::poll_fn,
    pin::Pin,
    rc::Rc,
    sync::{Arc, atomic::Ordering::Relaxed},
    task::{self, Poll},
    time::Duration,
};

use tokio::time::{Instant, Sleep};

use super::{actor::Inbox, isolation::RecordIsolation};
use crate::{
    base::{END_OF_TIME, Error, NO_TIME, Result},
    channel::{Barrier, Credit, InputEvent, Sequence},
    data::AnyBatch,
    job::{Job, PoisonRecord},
    metrics::Activity,
    operator::{Context, Operator, Request},
    plan::OperatorRole,
    runtime::messages::{CheckpointAck, ControlMessage, Reporter, TaskEvent, TaskFailure},
    state::{Restored, Snapshot, StateContent, TaskSnapshot},
};

/// An actor that is never out of input still sends its partial batches and its watermark this
/// often.
const LINGER: Duration = Duration::from_millis(1);

pub(super) struct Driver {
    operator: Box<dyn Operator>,
    cx: Context,
    job: Arc<Job>,
    inbox: Rc<RefCell<Inbox>>,
    reporter: Reporter,
    watermark: i64,
    ended: bool,
    is_dormant: bool,
    gave_final_results: bool,
    alarm: Option<(i64, Pin<Box<Sleep>>)>,
    flushed_at: Instant,
    skipped: Vec<PoisonRecord>,
}

enum NextStep {
    Control(ControlMessage),
    Request(Request),
    Arrival(InputEvent),
    Deadline(i64),
    Wake,
}

impl Driver {
    pub(super) fn new(
        operator: Box<dyn Operator>,
        cx: Context,
        job: Arc<Job>,
        inbox: Rc<RefCell<Inbox>>,
        reporter: Reporter,
    ) -> Self {
        let watermark = NO_TIME;
        let flushed_at = Instant::now();
        Self {
            operator,
            cx,
            job,
            inbox,
            reporter,
            watermark,
            ended: false,
            is_dormant: false,
            gave_final_results: false,
            alarm: None,
            flushed_at,
            skipped: Vec::new(),
        }
    }

    pub(super) async fn run(mut self, restored: Restored) -> Result<(), TaskFailure> {
        self.cx.metrics().begin(Activity::Busy);
        // A source decides itself whether its input goes on.
        self.is_dormant = restored.has_ended() && !self.role().is_source();
        self.gave_final_results = restored.gave_final_results;
        if let Some(time) = restored.closed_until {
            self.cx.close_until(time);
        }
        self.await_control().await;
        if self.role().is_sink() {
            self.operator.check(&restored).await?;
            self.reporter.report(TaskEvent::Opened);
            self.await_control().await;
        }
        self.operator.start(restored, &self.cx).await?;
        self.reporter.report(TaskEvent::Opened);
        self.await_control().await;
        if !self.is_dormant {
            self.operator.on_running(&self.cx).await?;
        }
        loop {
            if self.cx.is_ending() && !self.ended && self.operator.is_drained() {
                self.end().await?;
            }
            self.forward_checkpoint_request();
            if self.flushed_at.elapsed() >= LINGER {
                self.flush();
            }
            self.cx.ready().await;
            match self.next().await? {
                NextStep::Arrival(event) => self.handle_input(event).await?,
                NextStep::Request(request) => self.operator.on_request(request, &self.cx).await?,
                NextStep::Deadline(now) => self.operator.on_deadline(now, &self.cx).await?,
                NextStep::Wake => self.operator.on_wake(&self.cx).await?,
                NextStep::Control(ControlMessage::Checkpoint(barrier)) => {
                    self.checkpoint(barrier).await?
                }
                NextStep::Control(ControlMessage::Announce(checkpoint)) => {
                    self.operator.on_checkpoint_announced(checkpoint)
                }
                NextStep::Control(ControlMessage::Drain) => self.cx.end(),
                NextStep::Control(ControlMessage::Commit) => {
                    self.operator.on_commit(&self.cx).await?;
                    self.reporter.report(TaskEvent::Committed);
                }
                NextStep::Control(ControlMessage::InputValidated) => {
                    self.operator.on_input_validated().await?
                }
                NextStep::Control(ControlMessage::Close) => {
                    return Ok(self.operator.close(&self.cx).await?);
                }
                NextStep::Control(ControlMessage::Open | ControlMessage::Go) => {}
            }
        }
    }

    fn role(&self) -> OperatorRole {
        self.job.plan().operators[self.reporter.operator]
            .def
            .spec
            .role
    }

    fn forward_checkpoint_request(&self) {
        if self.cx.take_checkpoint_request() {
            self.reporter.report(TaskEvent::WantsCheckpoint);
        }
    }

    async fn await_control(&self) {
        let control = poll_fn(|_| {
            self.inbox
                .borrow_mut()
                .control
                .pop_front()
                .map_or(Poll::Pending, Poll::Ready)
        });
        self.cx.as_idle(control).await;
    }

    fn flush(&mut self) {
        self.cx.flush();
        self.cx.set_permit(None);
        self.flushed_at = Instant::now();
    }

    async fn next(&mut self) -> Result<NextStep> {
        if let Poll::Ready(step) = poll_fn(|task| Poll::Ready(self.poll_step(task))).await {
            return Ok(step);
        }
        self.operator.on_idle(&self.cx).await?;
        self.forward_checkpoint_request();
        self.flush();
        let cx = self.cx.clone();
        cx.ready().await;
        let activity = if self.operator.is_held_back() {
            Activity::Blocked
        } else {
            Activity::Idle
        };
        let step = cx
            .wait_as(activity, poll_fn(|task| self.poll_step(task)))
            .await;
        self.flushed_at = Instant::now();
        Ok(step)
    }

    /// Mail needs no waker: actix polls this future after it has handled any.
    fn poll_step(&mut self, task: &mut task::Context<'_>) -> Poll<NextStep> {
        if let Some(control) = self.inbox.borrow_mut().control.pop_front() {
            return Poll::Ready(NextStep::Control(control));
        }
        if let Some(request) = self.inbox.borrow_mut().requests.pop_front() {
            return Poll::Ready(NextStep::Request(request));
        }
        if !self.ended {
            if self.operator.poll_wake(task, &self.cx).is_ready() {
                return Poll::Ready(NextStep::Wake);
            }
            if !self.is_dormant
                && let Poll::Ready(now) = self.poll_deadline(task)
            {
                return Poll::Ready(NextStep::Deadline(now));
            }
        }
        if !self.operator.takes_input() {
            return Poll::Pending;
        }
        self.inbox
            .borrow_mut()
            .gate
            .next()
            .map_or(Poll::Pending, |event| Poll::Ready(NextStep::Arrival(event)))
    }

    fn poll_deadline(&mut self, task: &mut task::Context<'_>) -> Poll<i64> {
        let deadline = self.operator.deadline();
        let clock = self.cx.clock();
        self.alarm.take_if(|(set_for, _)| *set_for != deadline);
        if deadline == END_OF_TIME {
            return Poll::Pending;
        }
        loop {
            let now = clock.millis();
            if now >= deadline {
                return Poll::Ready(now);
            }
            let set = || {
                (
                    deadline,
                    Box::pin(tokio::time::sleep_until(clock.next_check(deadline))),
                )
            };
            task::ready!(self.alarm.get_or_insert_with(set).1.as_mut().poll(task));
            self.alarm = None;
        }
    }

    async fn handle_input(&mut self, event: InputEvent) -> Result<(), TaskFailure> {
        let mut ending_sequence = None;
        match event {
            InputEvent::Records {
                input,
                batch,
                sequence,
                mut credit,
            } => {
                if let Some(permit) = credit.as_mut().and_then(Credit::take_permit) {
                    self.cx.set_permit(Some(permit));
                }
                self.cx.set_sequence(sequence);
                if let Some(batch) = batch {
                    self.process_batch(input, batch).await?;
                }
                drop(credit);
                ending_sequence = sequence.filter(|sequence| sequence.last);
            }
            InputEvent::Progress => {}
            InputEvent::Barrier(barrier) => self.checkpoint(barrier).await?,
            InputEvent::End => {
                self.cx.end();
                return Ok(());
            }
        }
        let watermark = self.inbox.borrow().gate.watermark();
        self.advance(watermark).await?;
        if let Some(Sequence { number, .. }) = ending_sequence {
            self.operator.on_sequence_end(number, &self.cx).await?;
            self.cx.end_sequence();
        }
        Ok(())
    }

    async fn leave_dormancy(&mut self) -> Result {
        if self.gave_final_results {
            return Err(Error::state_mismatch(
                "there is new input, but it gave its last results and let go of its state when \
                 its input ended before; run the pipeline without the new input",
            ));
        }
        self.is_dormant = false;
        self.operator.on_running(&self.cx).await?;
        if self.watermark != NO_TIME {
            self.operator.on_watermark(self.watermark, &self.cx).await?;
        }
        Ok(())
    }

    async fn process_batch(&mut self, input: usize, batch: AnyBatch) -> Result<(), TaskFailure> {
        if self.is_dormant {
            self.leave_dormancy().await?;
        }
        self.cx
            .metrics()
            .records_in
            .fetch_add(batch.count(), Relaxed);
        let operator = self.reporter.operator;
        let tracker = &self.job.poison_trackers[operator];
        let skip = self.job.plan().operators[operator].def.skip_on_panic;
        if (skip || tracker.is_isolating()) && !batch.is_packed() {
            RecordIsolation {
                tracker,
                skip,
                skipped: &mut self.skipped,
            }
            .process_batch(&mut *self.operator, input, batch, &self.cx)
            .await
        } else {
            Ok(self.operator.on_batch(input, batch, &self.cx).await?)
        }
    }

    async fn advance(&mut self, watermark: i64) -> Result {
        if watermark <= self.watermark || self.ended {
            return Ok(());
        }
        self.watermark = watermark;
        // `event_time` makes watermarks of its own.
        if self.is_dormant && !matches!(self.role(), OperatorRole::EventTime(_)) {
            self.cx.advance_watermark(watermark);
            return Ok(());
        }
        self.operator.on_watermark(watermark, &self.cx).await
    }

    async fn end(&mut self) -> Result {
        self.operator.finish_pending(&self.cx).await?;
        self.advance(END_OF_TIME).await?;
        if !self.is_dormant {
            let emitted = self.cx.emitted();
            self.operator.on_end(&self.cx).await?;
            self.gave_final_results = self.cx.emitted() > emitted && !self.role().is_source();
        }
        self.ended = true;
        for port in self.cx.ports().iter() {
            port.send_end();
        }
        if self.role().is_source() || self.role().is_sink() {
            self.reporter.report(TaskEvent::Ended);
        }
        Ok(())
    }

    async fn checkpoint(&mut self, barrier: Barrier) -> Result {
        self.operator.finish_pending(&self.cx).await?;
        for port in self.cx.ports().iter() {
            port.send_barrier(barrier);
        }
        self.cx.ready().await;
        self.operator.on_barrier(barrier, &self.cx).await?;
        let mut snapshot = Snapshot::default();
        if self.cx.is_durable() {
            self.operator.snapshot(&mut snapshot, &self.cx).await?;
            let in_files: u64 = snapshot.files.iter().map(|file| file.bytes).sum();
            self.cx
                .metrics()
                .state_bytes
                .store(snapshot.bytes.len() as u64 + in_files, Relaxed);
        }
        let totals = self
            .job
            .metrics
            .totals_of(self.reporter.operator, self.cx.metrics());
        let skipped = std::mem::take(&mut self.skipped);
        let keeps = self.job.plan().operators[self.reporter.operator].after_dead_letters;
        let kept_dead_letters = if keeps {
            self.job.status.lock().dead_letters.len()
        } else {
            0
        };
        let Snapshot {
            bytes,
            files,
            pre_commit_actions,
            journal,
            resent,
            outputs,
        } = snapshot;
        let state = TaskSnapshot {
            content: StateContent::Inline(bytes.into()),
            files,
            journal,
            ended: self.ended || self.is_dormant,
            closed_until: self.cx.closed_until(),
            gave_final_results: self.gave_final_results,
            outputs,
            resent,
        };
        self.reporter
            .report(TaskEvent::Saved(Box::new(CheckpointAck {
                state,
                pre_commit_actions,
                totals,
                kept_dead_letters,
                skipped,
            })));
        Ok(())
    }
}
