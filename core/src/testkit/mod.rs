//! Tests pipelines step by step, on the real engine, with a virtual clock and no sleeps.
//!
//! Everything runs on the test's own thread. Each call that feeds something or moves the clock
//! returns when all actors are waiting again, so the output can be checked at once.

mod executor;
mod inputs;

use std::{
    cell::{OnceCell, RefCell},
    ops::Deref,
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use executor::SameThreadExecutor;
pub use executor::simulate;
pub use inputs::{TestInput, TimedInput};
use parking_lot::Mutex;
use tokio::{runtime::Runtime, sync::Notify, task::LocalSet};

use crate::{
    base::{Clock, Result, Timestamp},
    builtin::Sink,
    data::Data,
    graph::{Pipeline, Stream},
    metrics::Observation,
    runtime::{Handle, Summary},
};

/// A pipeline under test. It dereferences to the [`Pipeline`], and starts when it is first fed.
///
/// ```
/// use tejo::{prelude::*, testkit::TestKit};
///
/// let test = TestKit::default();
/// let (input, stream) = test.timed_input::<char>("in");
/// let counts = stream.window(Tumbling::of(Duration::from_secs(1))).count("count");
/// let out = test.output("out", counts.map(|window| window.value));
/// input.send(10, 'a');
/// input.send(999, 'b');
/// assert!(out.take().is_empty());
/// input.watermark(1000);
/// assert_eq!(out.take(), [2]);
/// ```
///
/// # Panics
///
/// Feeding it, or moving its clock, panics with the pipeline's error if that is refused or has
/// failed. Use [`finish`](Self::finish) to look at an error. It cannot be used inside an async
/// test.
pub struct TestKit {
    pipeline: Pipeline,
    test_runtime: Rc<TestRuntime>,
}

/// The runtime and the job that a kit shares with its inputs.
struct TestRuntime {
    pipeline: Pipeline,
    /// The job once it has been started, or the reason why it was refused.
    handle: OnceCell<Result<Handle>>,
    /// For each input, a function that ends it.
    closers: RefCell<Vec<Box<dyn Fn()>>>,
    clock: Clock,
    /// Notified when the runtime has nothing to run, and is about to park its thread.
    parked: Arc<Notify>,
    actors: LocalSet,
    runtime: Runtime,
}

impl TestRuntime {
    /// Runs the actors on this thread until `future` is ready.
    fn drive<R>(&self, future: impl Future<Output = R>) -> R {
        simulate(|| self.actors.block_on(&self.runtime, future))
    }

    /// Starts the job, unless that has been tried already.
    fn start(&self) -> Result<Handle> {
        let start = async {
            let executable = self.pipeline.clone_handle().into_plan()?;
            let executor = SameThreadExecutor {
                clock: Some(self.clock),
            };
            Handle::start_local(executable, Arc::new(executor))
        };
        self.handle.get_or_init(|| self.drive(start)).clone()
    }

    fn run_until_parked(&self) {
        self.drive(async { self.parked.notified().await });
    }

    /// Runs the actors until all are waiting, which is when the runtime would put its thread to
    /// sleep.
    #[track_caller]
    fn run_until_idle(&self) {
        let handle = self
            .start()
            .unwrap_or_else(|refusal| panic!("the pipeline was refused: {refusal}"));
        self.run_until_parked();
        if let Some(Err(failure)) = handle.outcome() {
            panic!("the pipeline failed: {failure}");
        }
    }
}

/// A pipeline with one instance of each operator, and no periodic checkpoints.
impl Default for TestKit {
    fn default() -> Self {
        let pipeline = Pipeline::new("test")
            .parallelism(1)
            .checkpoint_interval(Duration::MAX);
        Self::new(pipeline)
    }
}

impl Deref for TestKit {
    type Target = Pipeline;

    fn deref(&self) -> &Pipeline {
        &self.pipeline
    }
}

impl TestKit {
    /// Tests a pipeline with settings of your own. The clock starts at the epoch.
    pub fn new(pipeline: Pipeline) -> Self {
        let parked = Arc::new(Notify::new());
        let signal = parked.clone();
        let mut builder = tokio::runtime::Builder::new_current_thread();
        builder
            .enable_all()
            .start_paused(true)
            .on_thread_park(move || signal.notify_waiters());
        let runtime = builder.build().expect("a runtime on this thread");
        let clock = runtime.block_on(async { Clock::from_zero() });

        let test_runtime = TestRuntime {
            pipeline: pipeline.clone_handle(),
            handle: OnceCell::new(),
            closers: RefCell::default(),
            clock,
            parked,
            actors: LocalSet::new(),
            runtime,
        };
        Self {
            pipeline,
            test_runtime: Rc::new(test_runtime),
        }
    }

    /// Ends a stream in a sink whose records the test can take.
    pub fn output<T: Data>(&self, id: &str, stream: Stream<T>) -> TestOutput<T> {
        let records = Arc::default();
        stream.sink(id, CollectingSink(Arc::clone(&records)));
        TestOutput(records)
    }

    /// Moves the clock on, through every timer on the way.
    #[track_caller]
    pub fn advance(&self, by: Duration) {
        self.test_runtime.run_until_idle();
        self.test_runtime
            .drive(async { tokio::time::sleep(by).await });
        self.test_runtime.run_until_idle();
    }

    /// The virtual clock.
    pub fn now(&self) -> Timestamp {
        self.test_runtime
            .drive(async { self.test_runtime.clock.millis().into() })
    }

    /// The pipeline's counters as they are now.
    #[track_caller]
    pub fn observe(&self) -> Observation {
        self.test_runtime.run_until_idle();
        self.test_runtime
            .start()
            .expect("the pipeline has started")
            .observe()
    }

    /// Ends all inputs and runs the pipeline to its end, moving the clock as far as that takes.
    pub fn finish(self) -> Result<Summary> {
        for close in self.test_runtime.closers.borrow().iter() {
            close();
        }
        let handle = self.test_runtime.start()?;
        self.test_runtime.drive(handle.into_future())
    }

    /// Stops the pipeline as [`Handle::stop`] does. With a state folder, another kit can go on from
    /// there.
    pub fn stop(self) -> Result<Summary> {
        let handle = self.test_runtime.start()?;
        self.test_runtime.run_until_parked();
        handle.stop();
        self.test_runtime.drive(handle.into_future())
    }
}

/// What has reached a sink of a [`TestKit`].
pub struct TestOutput<T>(Arc<Mutex<Vec<T>>>);

impl<T> TestOutput<T> {
    /// The records that came since the last call.
    pub fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock())
    }
}

struct CollectingSink<T>(Arc<Mutex<Vec<T>>>);

impl<T: Data> Sink for CollectingSink<T> {
    type Record = T;
    type State = ();

    async fn write(&mut self, records: &mut Vec<T>) -> Result {
        self.0.lock().append(records);
        Ok(())
    }
}
