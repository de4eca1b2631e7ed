//! The loop that runs one operator instance: takes what is next, calls the operator, and sends what
//! it made.
//!
//! # New input after an end
//!
//! An operator whose input had ended at the checkpoint is *dormant*: it passes on watermarks and
//! the end, and does nothing of its own, so that a run with no new input repeats nothing. Its first
//! record ends that. If the end had made it give results, as of a partial window, the record is
//! refused instead, because those would be given twice.

use std::{
    cell::RefCell,
    future::poll_fn,
    rc::Rc,
    sync::{Arc, atomic::Ordering::Relaxed},
    task::{self, Poll},
    time::Duration,
};

use tokio::time::Instant;

use super::{actor::Inbox, alarm::Alarm, isolation::RecordIsolation};
use crate::{
    base::{END_OF_TIME, Error, NO_TIME, Result},
    channel::{Barrier, Credit, InputEvent},
    data::AnyBatch,
    job::{Job, PoisonRecord},
    metrics::Activity,
    operator::{Context, Operator, Request},
    plan::{OperatorRole, PlannedOperator},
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
    /// The latest watermark of the input.
    watermark: i64,
    /// Whether the end of input has been passed on.
    has_ended: bool,
    is_dormant: bool,
    /// Whether the end of input made the operator emit records.
    gave_final_results: bool,
    alarm: Alarm,
    flushed_at: Instant,
    /// The poison records that were made dead letters since the last checkpoint.
    skipped: Vec<PoisonRecord>,
}

/// What the driver handles next. If several are ready, the first in this list is taken.
enum NextStep {
    Control(ControlMessage),
    Request(Request),
    /// The operator's `poll_wake` is ready.
    Wake,
    /// The operator's deadline has come, and this is the time now.
    Deadline(i64),
    Input(InputEvent),
}

impl Driver {
    pub(super) fn new(
        operator: Box<dyn Operator>,
        cx: Context,
        job: Arc<Job>,
        inbox: Rc<RefCell<Inbox>>,
        reporter: Reporter,
    ) -> Self {
        Self {
            operator,
            cx,
            job,
            inbox,
            reporter,
            watermark: NO_TIME,
            has_ended: false,
            is_dormant: false,
            gave_final_results: false,
            alarm: Alarm::default(),
            flushed_at: Instant::now(),
            skipped: Vec::new(),
        }
    }

    /// Opens the operator, and runs it until the coordinator closes it.
    pub(super) async fn run(mut self, restored: Restored) -> Result<(), TaskFailure> {
        self.cx.metrics().begin(Activity::Busy);
        self.open(restored).await?;
        loop {
            if self.cx.is_ending() && !self.has_ended && self.operator.is_drained() {
                self.end().await?;
            }
            self.forward_checkpoint_request();
            if self.flushed_at.elapsed() >= LINGER {
                self.flush();
            }
            self.cx.ready().await;

            match self.next_step().await? {
                NextStep::Input(event) => self.handle_input(event).await?,
                NextStep::Request(request) => self.operator.on_request(request, &self.cx).await?,
                NextStep::Deadline(now) => self.operator.on_deadline(now, &self.cx).await?,
                NextStep::Wake => self.operator.on_wake(&self.cx).await?,
                NextStep::Control(control) => {
                    self.handle_control(control).await?;
                    if matches!(control, ControlMessage::Close) {
                        return Ok(());
                    }
                }
            }
        }
    }

    /// Starts the operator in step with the coordinator, which sends `Open`, for a sink `Open`
    /// again, and then `Go`.
    async fn open(&mut self, restored: Restored) -> Result {
        // A source decides itself whether its input goes on.
        self.is_dormant = restored.has_ended() && !self.role().is_source();
        self.gave_final_results = restored.gave_final_results;
        if let Some(time) = restored.closed_until {
            self.cx.close_until(time);
        }

        self.await_control().await;
        let restored = restored.prepared().await?;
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
        Ok(())
    }

    async fn handle_control(&mut self, control: ControlMessage) -> Result {
        match control {
            ControlMessage::Checkpoint(barrier) => self.checkpoint(barrier).await?,
            ControlMessage::Announce(id) => self.operator.on_checkpoint_announced(id),
            ControlMessage::Drain => self.cx.end(),
            ControlMessage::Commit => {
                self.operator.on_commit(&self.cx).await?;
                self.reporter.report(TaskEvent::Committed);
            }
            ControlMessage::InputValidated => self.operator.on_input_validated().await?,
            ControlMessage::Close => self.operator.close(&self.cx).await?,
            ControlMessage::Open | ControlMessage::Go => {}
        }
        Ok(())
    }

    fn planned(&self) -> &PlannedOperator {
        &self.job.plan().operators[self.reporter.operator]
    }

    fn role(&self) -> OperatorRole {
        self.planned().def.spec.role
    }

    fn forward_checkpoint_request(&self) {
        if self.cx.take_checkpoint_request() {
            self.reporter.report(TaskEvent::WantsCheckpoint);
        }
    }

    /// Waits for the next control message, and discards it.
    async fn await_control(&self) {
        let control = poll_fn(|_| {
            let control = self.inbox.borrow_mut().control.pop_front();
            control.map_or(Poll::Pending, Poll::Ready)
        });
        self.cx.as_idle(control).await;
    }

    fn flush(&mut self) {
        self.cx.flush();
        self.cx.set_permit(None);
        self.flushed_at = Instant::now();
    }

    /// Waits for the next step. Before any wait, the operator is told that it is idle, and its
    /// output is flushed.
    async fn next_step(&mut self) -> Result<NextStep> {
        let first_poll = poll_fn(|task| Poll::Ready(self.poll_step(task))).await;
        if let Poll::Ready(step) = first_poll {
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
        let step = poll_fn(|task| self.poll_step(task));
        let step = cx.wait_as(activity, step).await;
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
        if !self.has_ended {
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
        match self.inbox.borrow_mut().gate.next() {
            Some(event) => Poll::Ready(NextStep::Input(event)),
            None => Poll::Pending,
        }
    }

    fn poll_deadline(&mut self, task: &mut task::Context<'_>) -> Poll<i64> {
        let deadline = self.operator.deadline();
        self.alarm.poll(deadline, self.cx.clock(), task)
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
        self.advance_watermark(watermark).await?;
        if let Some(sequence) = ending_sequence {
            self.operator
                .on_sequence_end(sequence.number, &self.cx)
                .await?;
            self.cx.end_sequence();
        }
        Ok(())
    }

    /// Gives a dormant operator the calls that it has missed, before its first record.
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
        let metrics = self.cx.metrics();
        metrics.records_in.fetch_add(batch.count(), Relaxed);

        let tracker = &self.job.poison_trackers[self.reporter.operator];
        let skip_on_panic = self.planned().def.skip_on_panic;
        if (skip_on_panic || tracker.is_isolating()) && !batch.is_packed() {
            let isolation = RecordIsolation {
                tracker,
                skip_on_panic,
                skipped: &mut self.skipped,
            };
            let operator = &mut *self.operator;
            isolation
                .process_batch(operator, input, batch, &self.cx)
                .await
        } else {
            Ok(self.operator.on_batch(input, batch, &self.cx).await?)
        }
    }

    async fn advance_watermark(&mut self, watermark: i64) -> Result {
        if watermark <= self.watermark || self.has_ended {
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

    /// Lets the operator give its last results, and passes on the end of input.
    async fn end(&mut self) -> Result {
        self.operator.finish_pending(&self.cx).await?;
        self.advance_watermark(END_OF_TIME).await?;
        if !self.is_dormant {
            let emitted_before = self.cx.emitted();
            self.operator.on_end(&self.cx).await?;
            let has_emitted = self.cx.emitted() > emitted_before;
            self.gave_final_results = has_emitted && !self.role().is_source();
        }

        self.has_ended = true;
        for port in self.cx.ports().iter() {
            port.send_end();
        }
        if self.role().is_source() || self.role().is_sink() {
            self.reporter.report(TaskEvent::Ended);
        }
        Ok(())
    }

    /// Forwards an aligned barrier, takes the operator's snapshot, and answers the coordinator.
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
            let in_all = snapshot.bytes.len() as u64 + in_files;
            self.cx.metrics().state_bytes.store(in_all, Relaxed);
        }

        let ack = self.make_ack(snapshot);
        self.reporter.report(TaskEvent::Saved(Box::new(ack)));
        Ok(())
    }

    fn make_ack(&mut self, snapshot: Snapshot) -> CheckpointAck {
        let operator = self.reporter.operator;
        let totals = self.job.metrics.totals_of(operator, self.cx.metrics());
        let kept_dead_letters = if self.planned().after_dead_letters {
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
            ended: self.has_ended || self.is_dormant,
            closed_until: self.cx.closed_until(),
            gave_final_results: self.gave_final_results,
            outputs,
            resent,
        };
        CheckpointAck {
            state,
            pre_commit_actions,
            totals,
            kept_dead_letters,
            skipped: std::mem::take(&mut self.skipped),
        }
    }
}
