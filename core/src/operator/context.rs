//! What a running operator can ask of the engine.

use std::{
    cell::Cell,
    fmt::Display,
    future::poll_fn,
    rc::Rc,
    sync::{Arc, atomic::Ordering::Relaxed},
    task::Poll,
};

use serde::Serialize;
use serde_json::Value;

use super::setup::Setup;
use crate::{
    base::{Clock, END_OF_TIME, Error, NO_TIME, Result},
    channel::{InFlightPermit, Output, OutputPort, Sequence, TaskContext},
    data::{DeadLetter, Position, Stamp, to_json},
    job::{Job, Restarter},
    metrics::{Activity, ActorMetrics},
    plan::{DEAD_LETTER_PORT, Plan},
};

/// An operator instance's link to the engine. Clones refer to the same instance.
#[derive(Clone)]
pub struct Context(Rc<ContextState>);

struct ContextState {
    job: Arc<Job>,
    operator: usize,
    task_context: Rc<TaskContext>,
    ports: Vec<Rc<dyn OutputPort>>,
    /// Absent in the operators that handle dead letters.
    dead_letters: Option<Output<DeadLetter>>,
    watermark: Cell<i64>,
    closed_until: Cell<Option<i64>>,
    ending: Cell<bool>,
    wants_checkpoint: Cell<bool>,
}

impl Context {
    pub(crate) fn new(setup: Setup) -> Self {
        let dead_letters = setup
            .is_connected(DEAD_LETTER_PORT)
            .then(|| setup.output(DEAD_LETTER_PORT));
        let Setup {
            job,
            operator,
            task_context,
            ports,
            ..
        } = setup;
        let ports = ports.into_inner();
        let watermark = NO_TIME.into();
        let ending = false.into();
        Self(Rc::new(ContextState {
            job,
            operator,
            task_context,
            ports,
            dead_letters,
            watermark,
            closed_until: None.into(),
            ending,
            wants_checkpoint: false.into(),
        }))
    }

    /// The operator's id.
    pub fn id(&self) -> &str {
        &self.0.job.plan().operators[self.0.operator].id
    }

    /// The wall clock, in epoch milliseconds.
    pub fn now(&self) -> i64 {
        self.clock().millis()
    }

    /// The turn that the current batch belongs to, if the operator takes turns.
    pub fn sequence(&self) -> Option<Sequence> {
        self.0.task_context.sequence.get()
    }

    /// The latest watermark that this operator has passed on.
    pub fn watermark(&self) -> i64 {
        self.0.watermark.get()
    }

    /// Promises that nothing older than `watermark` will be emitted.
    pub fn advance_watermark(&self, watermark: i64) {
        // The end of input stands for the last watermark, and comes after what `on_end` emits.
        if watermark > self.watermark() && !(watermark == END_OF_TIME && self.is_ending()) {
            self.0.watermark.set(watermark);
            self.metrics().watermark.fetch_max(watermark, Relaxed);
            for port in &self.0.ports {
                port.set_watermark(watermark);
            }
        }
    }

    /// Notes that results for the event time before `time` have been given. An earlier record is
    /// late from now on, also in a later run and from a new source, so that no result is given
    /// twice.
    #[inline]
    pub fn close_until(&self, time: i64) {
        self.0.closed_until.set(self.closed_until().max(Some(time)));
    }

    pub(crate) fn closed_until(&self) -> Option<i64> {
        self.0.closed_until.get()
    }

    /// How many results this instance has made, with those that have not left yet.
    pub(crate) fn emitted(&self) -> u64 {
        self.metrics().records_out.load(Relaxed)
            + self
                .0
                .ports
                .iter()
                .map(|port| port.unsent_results())
                .sum::<u64>()
    }

    pub(crate) fn plan(&self) -> &Plan {
        self.0.job.plan()
    }

    /// The stamp for a result that no record caused: made now, and not behind the watermark.
    pub fn fresh_stamp(&self) -> Stamp {
        (self.watermark(), self.watermark(), self.clock().micros()).into()
    }

    /// Sets a record aside. This fails if the pipeline is set to fail on dead letters.
    pub async fn dead_letter(
        &self,
        record: &impl Serialize,
        stamp: Stamp,
        reason: impl Display,
    ) -> Result {
        self.metrics().dead.fetch_add(1, Relaxed);
        self.emit_dead_letter(to_json(record), stamp, reason.to_string())
            .await
    }

    /// Sets a record aside because it is late.
    pub async fn dead_letter_late(
        &self,
        record: &impl Serialize,
        stamp: Stamp,
        reason: impl Display,
    ) -> Result {
        self.count_late();
        self.emit_dead_letter(to_json(record), stamp, reason.to_string())
            .await
    }

    async fn emit_dead_letter(&self, record: Value, stamp: Stamp, reason: String) -> Result {
        match self
            .0
            .dead_letters
            .as_ref()
            .filter(|_| !self.0.job.plan().settings.fail_on_dead_letter)
        {
            Some(out) => {
                let operator = self.id().to_owned();
                let position = self.position(stamp);
                out.emit(
                    DeadLetter {
                        operator,
                        reason,
                        position,
                        record,
                    },
                    stamp,
                )
                .await;
                Ok(())
            }
            None => Err(self.error_at(stamp, reason)),
        }
    }

    /// An error that fails the pipeline, and names where the record with this stamp was read.
    pub fn error_at(&self, stamp: Stamp, reason: impl Display) -> Error {
        self.position(stamp)
            .into_iter()
            .fold(Error::permanent(reason), Error::at)
    }

    /// Waits until a connector may try again after `cause`, or gives the error that ends the
    /// pipeline.
    pub async fn pause_after(&self, cause: Error) -> Result {
        let restarter = Restarter::new(self.0.job.clone(), self.0.operator);
        // The caller does not say when it has succeeded, so its outage shows only while it waits.
        restarter
            .wait_to_retry(cause)
            .await
            .map(|()| restarter.set_outage(None))
    }

    /// A record's stamp, for its results. One with no event time of its own is placed at the
    /// watermark.
    #[inline]
    pub fn stamp_or_watermark(&self, stamp: Stamp) -> Stamp {
        let mut stamp = stamp;
        stamp.time = stamp.time.max(self.watermark());
        stamp
    }

    /// Takes lines that were no records, such as blank ones, out of the count of records read.
    pub fn ignore_lines(&self, lines: u64) {
        self.metrics().ignored.fetch_add(lines, Relaxed);
    }

    /// Waits until all full batches have left, and lets the thread's other actors run.
    pub async fn ready(&self) {
        let ports = &self.0.ports;
        if !ports.iter().all(|port| port.is_clear()) {
            let clear = poll_fn(|cx| {
                match ports
                    .iter()
                    .filter(|port| port.poll_clear(cx).is_pending())
                    .count()
                {
                    0 => Poll::Ready(()),
                    _ => Poll::Pending,
                }
            });
            self.0.task_context.timed_as(Activity::Blocked, clear).await;
        }
        self.0.task_context.yield_if_due().await;
    }

    /// Sends partial batches now, ahead of a long wait.
    pub fn flush(&self) {
        for port in &self.0.ports {
            port.flush();
        }
    }

    /// Whether all input has ended.
    pub fn is_ending(&self) -> bool {
        self.0.ending.get()
    }

    /// For a source: its input has ended.
    pub(crate) fn end(&self) {
        self.0.ending.set(true);
    }

    /// Has the next checkpoint begin without waiting for its time.
    pub(crate) fn request_checkpoint(&self) {
        self.0.wants_checkpoint.set(true);
    }

    pub(crate) fn take_checkpoint_request(&self) -> bool {
        self.0.wants_checkpoint.take()
    }

    pub(crate) fn count_late(&self) {
        self.metrics().late.fetch_add(1, Relaxed);
    }

    /// Whether a record that makes the operator panic is to be set aside: after a rollback for a
    /// panic, or if the user asked for that. An operator that handles records outside `on_batch`
    /// must then catch the panic itself.
    pub fn expects_panic(&self) -> bool {
        self.0.job.poison_trackers[self.0.operator].is_isolating()
            || self.0.job.plan().operators[self.0.operator]
                .def
                .skip_on_panic
    }

    /// Where the record with this stamp was read, unless it was made from several.
    pub fn position(&self, stamp: Stamp) -> Option<Position> {
        self.0.job.info.partition_ids.position(stamp)
    }

    pub(crate) fn partition_id(&self, partition: &str) -> u32 {
        self.0.job.info.partition_ids.id_of(self.id(), partition)
    }

    pub(crate) fn clock(&self) -> Clock {
        self.0.job.info.clock
    }

    pub(crate) fn metrics(&self) -> &ActorMetrics {
        &self.0.task_context.metrics
    }

    pub(crate) fn is_durable(&self) -> bool {
        self.0.job.plan().settings.is_durable()
    }

    pub(crate) async fn as_idle<F: Future>(&self, future: F) -> F::Output {
        self.wait_as(Activity::Idle, future).await
    }

    pub(crate) fn set_sequence(&self, sequence: Option<Sequence>) {
        self.0.task_context.sequence.set(sequence);
    }

    pub(crate) fn set_permit(&self, permit: Option<InFlightPermit>) {
        self.0.task_context.permit.replace(permit);
    }

    pub(crate) async fn wait_as<F: Future>(&self, activity: Activity, future: F) -> F::Output {
        self.0.task_context.timed_as(activity, future).await
    }

    pub(crate) fn end_sequence(&self) {
        if self.sequence().is_some() {
            for port in &self.0.ports {
                port.end_sequence();
            }
            self.set_sequence(None);
        }
    }

    pub(crate) fn ports(&self) -> &[Rc<dyn OutputPort>] {
        &self.0.ports
    }
}
