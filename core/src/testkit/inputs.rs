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
    channel::Output,
    data::{AnyBatch, Data, Stamp},
    graph::{OperatorBuilder, Stream},
    operator::{Context, Operator, Setup},
    plan::{OperatorRole, OperatorSpec},
};

/// `None` ends the input.
type Sender<S> = UnboundedSender<Option<S>>;
type Receiver<S> = UnboundedReceiver<Option<S>>;

impl TestKit {
    fn input_sender<S: 'static>(&self) -> (InputSender<S>, Receiver<S>) {
        let (sender, receiver) = unbounded_channel();
        let closer = sender.clone();
        self.test_runtime
            .closers
            .borrow_mut()
            .push(Box::new(move || drop(closer.send(None))));
        (
            InputSender {
                sender,
                test_runtime: self.test_runtime.clone(),
            },
            receiver,
        )
    }

    /// A live source like any other, for a pipeline that needs no event time or calls `event_time`
    /// itself.
    pub fn input<T: Data>(&self, id: &str) -> (TestInput<T>, Stream<T>) {
        let (input_sender, receiver) = self.input_sender();
        (
            TestInput(input_sender),
            self.source(id, ManualSource(receiver)),
        )
    }

    /// A source whose event times and watermarks the test gives.
    pub fn timed_input<T: Data>(&self, id: &str) -> (TimedInput<T>, Stream<T>) {
        let (input_sender, receiver) = self.input_sender();
        let steps = Arc::new(Mutex::new(receiver));
        let spec = OperatorSpec::new("source")
            .id(id)
            .single()
            .role(OperatorRole::TimedSource);
        let make = move |setup: &Setup| {
            Ok(TimedSourceOperator {
                steps: steps.clone(),
                next: None,
                out: setup.output(0),
                grace: setup.grace(),
            })
        };
        (
            TimedInput(input_sender),
            OperatorBuilder::add(self, spec, make).output("out"),
        )
    }
}

struct InputSender<S> {
    sender: Sender<S>,
    test_runtime: Rc<TestRuntime>,
}

impl<S> InputSender<S> {
    #[track_caller]
    fn send(&self, step: Option<S>) {
        self.test_runtime.run_until_idle();
        assert!(self.sender.send(step).is_ok(), "the pipeline has ended");
        self.test_runtime.run_until_idle();
    }
}

/// Feeds [`TestKit::input`].
pub struct TestInput<T>(InputSender<(Option<String>, Vec<T>)>);

impl<T> TestInput<T> {
    /// Sends one record.
    #[track_caller]
    pub fn send(&self, record: T) {
        self.send_all([record]);
    }

    /// Sends records together, as one read.
    #[track_caller]
    pub fn send_all(&self, records: impl IntoIterator<Item = T>) {
        self.0.send(Some((None, records.into_iter().collect())));
    }

    /// Sends records in a partition, which is then the one that later records go to.
    #[track_caller]
    pub fn send_to(&self, partition: &str, records: impl IntoIterator<Item = T>) {
        self.0.send(Some((
            Some(partition.to_owned()),
            records.into_iter().collect(),
        )));
    }

    /// Ends this input.
    #[track_caller]
    pub fn end(self) {
        self.0.send(None);
    }
}

struct ManualSource<T>(Receiver<(Option<String>, Vec<T>)>);

impl<T: Data> Source for ManualSource<T> {
    type Record = T;
    type Position = ();

    async fn read(&mut self, out: &mut Outbox<T>) -> Result<SourceStatus> {
        let Some((partition, records)) = self.0.recv().await.flatten() else {
            return Ok(SourceStatus::End);
        };
        for name in partition.iter() {
            out.partition(name);
        }
        for record in records {
            out.push(record);
        }
        Ok(SourceStatus::More)
    }

    fn position(&self) {}
}

/// Feeds [`TestKit::timed_input`].
pub struct TimedInput<T>(InputSender<TimedStep<T>>);

enum TimedStep<T> {
    Record(i64, T),
    Watermark(i64),
}

impl<T> TimedInput<T> {
    /// Sends a record with this event time. One that is behind the watermark, by more than a window
    /// allows, is late.
    #[track_caller]
    pub fn send(&self, time: impl Into<Timestamp>, record: T) {
        self.0
            .send(Some(TimedStep::Record(time.into().millis(), record)));
    }

    /// Says that no record older than `time` will come on time, which closes the windows that end
    /// by then.
    #[track_caller]
    pub fn watermark(&self, time: impl Into<Timestamp>) {
        self.0
            .send(Some(TimedStep::Watermark(time.into().millis())));
    }

    /// Ends this input.
    #[track_caller]
    pub fn end(self) {
        self.0.send(None);
    }
}

struct TimedSourceOperator<T> {
    steps: Arc<Mutex<Receiver<TimedStep<T>>>>,
    next: Option<TimedStep<T>>,
    out: Output<T>,
    grace: i64,
}

#[async_trait(?Send)]
impl<T: Data> Operator for TimedSourceOperator<T> {
    async fn on_batch(&mut self, _: usize, _: AnyBatch, _: &Context) -> Result {
        Ok(())
    }

    fn poll_wake(&mut self, task: &mut task::Context<'_>, _: &Context) -> Poll<()> {
        self.steps
            .lock()
            .poll_recv(task)
            .map(|step| self.next = step.flatten())
    }

    async fn on_wake(&mut self, cx: &Context) -> Result {
        match self.next.take() {
            Some(TimedStep::Record(time, record)) => {
                let stamp = Stamp::from((time, time, cx.clock().micros()));
                if !(Timestamp::MIN..=Timestamp::MAX).contains(&time.into()) {
                    return cx
                        .dead_letter(&record, stamp, "its time is outside the years 1 to 9998")
                        .await;
                }
                if time < cx.watermark() {
                    return cx
                        .dead_letter_late(&record, stamp, "late: behind the watermark")
                        .await;
                }
                self.out.emit(record, stamp).await;
            }
            Some(TimedStep::Watermark(time)) => {
                cx.advance_watermark(time.min(Timestamp::MAX.millis()).saturating_sub(self.grace))
            }
            None => cx.end(),
        }
        Ok(())
    }
}
