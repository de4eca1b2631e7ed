//! Sources that a test feeds by hand.

use std::{
    rc::Rc,
    sync::Arc,
    task::{self, Poll},
};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::{TestKit, TestRuntime};
use crate::{
    base::{Result, Timestamp},
    builtin::{Outbox, Source, SourceStatus},
    channel::{Output, TableLoad},
    data::{AnyBatch, Data, Stamp},
    graph::{OperatorBuilder, Stream},
    operator::{Context, Operator, Setup},
    plan::{LatenessGrade, OperatorRole, OperatorSpec},
};

/// Carries what a test feeds to its source. `None` ends the input.
type Sender<S> = UnboundedSender<Option<S>>;
type Receiver<S> = UnboundedReceiver<Option<S>>;

impl TestKit {
    fn input_sender<S: 'static>(&self) -> (InputSender<S>, Receiver<S>) {
        let (sender, receiver) = unbounded_channel();
        let closer = sender.clone();
        // Sending fails only if the source has ended already.
        let close = move || drop(closer.send(None));
        self.test_runtime.closers.borrow_mut().push(Box::new(close));

        let input_sender = InputSender {
            sender,
            test_runtime: self.test_runtime.clone(),
        };
        (input_sender, receiver)
    }

    /// A live source like any other, for a pipeline that needs no event time or calls `event_time`
    /// itself.
    pub fn input<T: Data>(&self, id: &str) -> (TestInput<T>, Stream<T>) {
        let (input_sender, receiver) = self.input_sender();
        let stream = self.source(id, ManualSource(receiver));
        (TestInput(input_sender), stream)
    }

    /// A source whose event times and watermarks the test gives.
    pub fn timed_input<T: Data>(&self, id: &str) -> (TimedInput<T>, Stream<T>) {
        let (input_sender, receiver) = self.input_sender();
        let steps = Arc::new(Mutex::new(receiver));
        let spec = OperatorSpec::new("source")
            .id(id)
            .single()
            .role(OperatorRole::TimedSource);
        let factory = move |setup: &Setup| {
            Ok(TimedSourceOperator {
                steps: steps.clone(),
                next: None,
                out: setup.output(0),
                watermark_lag: setup.watermark_lag(),
                grades: setup.planned().grades.clone(),
            })
        };

        let stream = OperatorBuilder::add(self, spec, factory).output("out");
        (TimedInput(input_sender), stream)
    }
}

struct InputSender<S> {
    sender: Sender<S>,
    test_runtime: Rc<TestRuntime>,
}

impl<S> InputSender<S> {
    /// Sends a step to a pipeline that is at rest, and returns when it is at rest again.
    #[track_caller]
    fn send(&self, step: Option<S>) {
        self.test_runtime.run_until_idle();
        assert!(self.sender.send(step).is_ok(), "the pipeline has ended");
        self.test_runtime.run_until_idle();
    }
}

/// Feeds [`TestKit::input`].
pub struct TestInput<T>(InputSender<ManualRead<T>>);

/// What one read of a [`ManualSource`] gives.
struct ManualRead<T> {
    /// The partition of these records and of later ones, if it changes.
    partition: Option<String>,
    records: Vec<T>,
}

impl<T> TestInput<T> {
    /// Sends one record.
    #[track_caller]
    pub fn send(&self, record: T) {
        self.send_all([record]);
    }

    /// Sends records together, as one read.
    #[track_caller]
    pub fn send_all(&self, records: impl IntoIterator<Item = T>) {
        self.0.send(Some(ManualRead {
            partition: None,
            records: records.into_iter().collect(),
        }));
    }

    /// Sends records in a partition, which is then the one that later records go to.
    #[track_caller]
    pub fn send_to(&self, partition: &str, records: impl IntoIterator<Item = T>) {
        self.0.send(Some(ManualRead {
            partition: Some(partition.to_owned()),
            records: records.into_iter().collect(),
        }));
    }

    /// Ends this input.
    #[track_caller]
    pub fn end(self) {
        self.0.send(None);
    }
}

struct ManualSource<T>(Receiver<ManualRead<T>>);

impl<T: Data> Source for ManualSource<T> {
    type Record = T;
    type Position = ();

    async fn read(&mut self, out: &mut Outbox<T>) -> Result<SourceStatus> {
        let Some(read) = self.0.recv().await.flatten() else {
            return Ok(SourceStatus::End);
        };

        if let Some(partition) = &read.partition {
            out.partition(partition);
        }
        for record in read.records {
            out.push(record);
        }
        Ok(SourceStatus::More)
    }

    fn position(&self) {}
}

/// Feeds [`TestKit::timed_input`].
pub struct TimedInput<T>(InputSender<TimedStep<T>>);

enum TimedStep<T> {
    Record { time: i64, record: T },
    Watermark(i64),
}

impl<T> TimedInput<T> {
    /// Sends a record with this event time. One that is behind the watermark, by more than a window
    /// allows, is late.
    #[track_caller]
    pub fn send(&self, time: impl Into<Timestamp>, record: T) {
        let time = time.into().millis();
        self.0.send(Some(TimedStep::Record { time, record }));
    }

    /// Says that no record older than `time` will come on time, which closes the windows that end
    /// by then.
    #[track_caller]
    pub fn watermark(&self, time: impl Into<Timestamp>) {
        let time = time.into().millis();
        self.0.send(Some(TimedStep::Watermark(time)));
    }

    /// Ends this input.
    #[track_caller]
    pub fn end(self) {
        self.0.send(None);
    }
}

/// The operator of [`TestKit::timed_input`], which is a source and a watermark assigner in one.
struct TimedSourceOperator<T> {
    /// The test's steps. They are shared, because a restart makes a new operator.
    steps: Arc<Mutex<Receiver<TimedStep<T>>>>,
    /// The step that `poll_wake` has received for `on_wake`, or `None` at the end of input.
    next: Option<TimedStep<T>>,
    out: Output<T>,
    /// How far the watermark is held back for windows that allow lateness, in milliseconds.
    watermark_lag: i64,
    grades: Vec<LatenessGrade>,
}

impl<T: Data> TimedSourceOperator<T> {
    /// Emits a record, or makes it a dead letter if its time is out of range or late.
    async fn emit(&self, time: i64, record: T, cx: &Context) -> Result {
        let mut stamp = Stamp::from((time, time, cx.clock().micros()));
        if !(Timestamp::MIN..=Timestamp::MAX).contains(&time.into()) {
            let reason = "its time is outside the years 1 to 9998";
            return cx.dead_letter(&record, stamp, reason).await;
        }
        let is_taken_by =
            |grade: &LatenessGrade| time - (self.watermark_lag - grade.allowed) >= cx.watermark();
        let rank = self.grades.iter().position(is_taken_by);
        if rank != Some(0) {
            let reason = "late: behind the watermark";
            cx.dead_letter_late(&record, stamp, reason).await?;
        }
        let Some(rank) = rank else {
            return Ok(());
        };

        if self.grades.len() > 1 {
            stamp.set_lateness_grade(self.grades[rank].number);
        }
        self.out.emit(record, stamp).await;
        Ok(())
    }
}

#[async_trait(?Send)]
impl<T: Data> Operator for TimedSourceOperator<T> {
    /// The input holds nothing at the start.
    async fn on_running(&mut self, cx: &Context) -> Result {
        cx.send_table_load(TableLoad::Complete);
        Ok(())
    }

    async fn on_batch(&mut self, _: usize, _: AnyBatch, _: &Context) -> Result {
        Ok(())
    }

    fn poll_wake(&mut self, task: &mut task::Context<'_>, _: &Context) -> Poll<()> {
        let received = task::ready!(self.steps.lock().poll_recv(task));
        self.next = received.flatten();
        Poll::Ready(())
    }

    async fn on_wake(&mut self, cx: &Context) -> Result {
        match self.next.take() {
            Some(TimedStep::Record { time, record }) => self.emit(time, record, cx).await?,
            Some(TimedStep::Watermark(time)) => {
                let time = time.min(Timestamp::MAX.millis());
                cx.advance_watermark(time.saturating_sub(self.watermark_lag));
            }
            None => cx.end(),
        }
        Ok(())
    }
}
