//! The [`Sink`] trait, and the operator that runs a sink.

mod backlog;
mod operator;
mod stored;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use operator::SinkOperator;

// They are defined under the names that were released first, which signatures show.
pub use self::Destination as IntoSink;
pub use self::Terminal as SinkHandle;
use crate::{
    base::Result,
    channel::Barrier,
    data::Data,
    graph::{OperatorBuilder, Stream, StreamExt},
    plan::{OperatorRole, OperatorSpec, Restarts},
    state::{Fence, FileFingerprint, OutputFingerprint, PreCommitAction},
};

/// Takes records out of a pipeline.
///
/// A sink that only implements [`write`](Self::write) is at-least-once: after a recovery it gets
/// again what it got since the last checkpoint. To be exactly-once, it keeps records from view
/// until [`commit`](Self::commit), and describes what is pending in its [`State`](Self::State).
///
/// A sink has one actor. Blocking calls belong in [`unblock`](crate::unblock). After a
/// [retryable](crate::Error::retryable) error, [`reconnect`](Self::reconnect) is called with
/// backoff, and then the method that failed is called again.
#[allow(async_fn_in_trait, unused_variables)]
pub trait Sink: Send + 'static {
    /// The type of the records that the sink takes.
    type Record: Data;

    /// What a checkpoint holds for the sink. Use `()` if it has no state.
    type State: Data + Default;

    /// Fails if [`open`](Self::open) would refuse `resume`, and changes nothing. All sinks check
    /// before any opens, so that one's refusal leaves the others' output as it was.
    async fn check(&mut self, resume: Option<&Self::State>, cx: &SinkContext) -> Result {
        Ok(())
    }

    /// Connects, and discards whatever was written after `resume` was prepared. `commit` then
    /// follows with `resume`, unless the last run ended in good order and so has committed it.
    ///
    /// This is called again after a rollback.
    async fn open(&mut self, resume: Option<&Self::State>, cx: &SinkContext) -> Result {
        Ok(())
    }

    /// Why the destination would refuse this record, if it would. The record then becomes a dead
    /// letter, and is not written.
    ///
    /// A record that is refused only in `commit` is in a checkpoint by then, and would be refused
    /// again at every start.
    fn refusal(&self, record: &Self::Record) -> Option<String> {
        None
    }

    /// Writes or buffers records. After an error, those left in `records` are given again.
    async fn write(&mut self, records: &mut Vec<Self::Record>) -> Result;

    /// Takes out the records that the destination has refused for good since `write` took them,
    /// each with the reason. They become dead letters. With `wait`, as before each checkpoint, it
    /// first waits until all records have been answered for.
    async fn take_refused(&mut self, wait: bool) -> Result<Vec<(Self::Record, String)>> {
        Ok(Vec::new())
    }

    /// Every source has given records, and not all of them were dead letters. It is called once
    /// after `open`, before a `commit`.
    ///
    /// A sink that replaces earlier output waits for this or for its first record, so that a wrong
    /// input destroys nothing.
    async fn input_proved(&mut self) -> Result {
        Ok(())
    }

    /// No more records are waiting, so buffered ones should be sent.
    async fn flush(&mut self) -> Result {
        Ok(())
    }

    /// The first phase of a commit: makes everything written so far safe, and describes it.
    async fn prepare(&mut self, cx: &mut SinkContext) -> Result<Self::State> {
        self.flush().await?;
        Ok(Self::State::default())
    }

    /// The second phase: the checkpoint that holds `state` is published, so its records may be
    /// seen.
    ///
    /// It can be called again with the same state by another process, and must then do no harm.
    async fn commit(&mut self, state: &Self::State) -> Result {
        Ok(())
    }

    /// Connects anew after a retryable error, keeping what is buffered or pending.
    async fn reconnect(&mut self) -> Result {
        Ok(())
    }

    /// The pipeline has finished or stopped, and everything is committed.
    async fn close(&mut self) -> Result {
        Ok(())
    }

    /// Asked after each `write`: whether it holds so much back that the next checkpoint should not
    /// wait for its time. It then gets only the records that are ahead of that checkpoint's
    /// barrier.
    fn wants_checkpoint(&self) -> bool {
        false
    }

    /// Whether `open` can also resume from a state older than the last one committed, by taking
    /// back what came after or by failing if there is any. A damaged checkpoint is passed over only
    /// if all sinks can.
    fn takes_back(&self) -> bool {
        false
    }

    /// The files and folders that it writes, so that a pipeline which also reads them is refused. A
    /// prefix in an object store is given as its URL, such as `s3://bucket/prefix`.
    fn files(&self) -> Vec<PathBuf> {
        Vec::new()
    }
}

/// What a sink is told when it opens or prepares.
pub struct SinkContext {
    is_durable: bool,
    is_rewound: bool,
    is_committed: bool,
    fence: Fence,
    /// The barrier of the latest checkpoint.
    barrier: Barrier,
    has_ended: bool,
    /// The work that [`before_publish`](Self::before_publish) was given for this checkpoint.
    pre_commit_actions: Vec<PreCommitAction>,
    /// The files that [`relies_on_file`] has named for this checkpoint.
    outputs: Vec<OutputFingerprint>,
}

impl SinkContext {
    /// Whether the pipeline has a state folder. Without one nothing is recovered, so nothing needs
    /// syncing.
    pub fn is_durable(&self) -> bool {
        self.is_durable
    }

    /// In a cluster, what tells this deployment from earlier ones that may still be running.
    pub fn fence(&self) -> &Fence {
        &self.fence
    }

    /// In `open`: whether the user went back to a savepoint, knowing that later output may be there
    /// already.
    pub fn is_rewound(&self) -> bool {
        self.is_rewound
    }

    /// In `check` and `open`: whether `resume` is known to have been committed, so that no `commit`
    /// of it follows.
    pub fn is_committed(&self) -> bool {
        self.is_committed
    }

    /// In `prepare`: the number of the checkpoint. Numbers rise, and one whose checkpoint was not
    /// published may recur.
    pub fn checkpoint(&self) -> u64 {
        self.barrier.id
    }

    /// In `prepare`: whether the pipeline ends with this checkpoint.
    pub fn is_last(&self) -> bool {
        self.barrier.last
    }

    /// In `prepare`: whether all its input has ended, as opposed to the pipeline going on or being
    /// stopped.
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// In `prepare`: has slow work, such as syncing a file, done on another thread while the sink
    /// goes on writing. The checkpoint is published only if it succeeds. Without a state folder it
    /// is not run.
    pub fn before_publish(&mut self, work: impl FnOnce() -> Result + Send + 'static) {
        self.pre_commit_actions.push(Box::new(work));
    }
}

/// In `prepare`: the sink can go on from this checkpoint only while the file begins with the bytes
/// of this fingerprint. A savepoint whose files no longer do is refused before it is restored.
pub fn relies_on_file(cx: &mut SinkContext, path: &Path, fingerprint: FileFingerprint) {
    // A manifest cannot hold a path that is not Unicode. The sink still checks its file when it
    // opens.
    if let Ok(path) = std::path::absolute(path)
        && path.to_str().is_some()
    {
        cx.outputs.push(OutputFingerprint { path, fingerprint });
    }
}

/// Something that [`Stream::sink`] accepts: a [`Sink`], or a sink with the steps that encode for
/// it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a sink of `{T}`",
    note = "use `write(endpoint)?` or the `Sender` of a bounded tokio channel, or implement `Sink` \
         with `type Record = {T}`"
)]
pub trait Destination<T> {
    /// Adds the sink's operators after the stream.
    fn attach(self, stream: Stream<T>, id: &str) -> SinkHandle;
}

impl<S: Sink> IntoSink<S::Record> for S {
    fn attach(self, stream: Stream<S::Record>, id: &str) -> SinkHandle {
        let spec = OperatorSpec::new("sink")
            .id(id)
            .single()
            .role(OperatorRole::Sink {
                can_roll_back: self.takes_back(),
            })
            .state::<S::State>("state")
            .writes(self.files());
        let spec = stored::declare::<S>(spec);
        let sink = Arc::new(tokio::sync::Mutex::new(self));
        SinkHandle(stream.then(spec, move |setup| SinkOperator::new(sink.clone(), setup)))
    }
}

/// A sink in a graph.
pub struct Terminal(OperatorBuilder);

impl SinkHandle {
    /// Overrides [`Pipeline::restarts`](crate::Pipeline::restarts) for this sink.
    pub fn restarts(self, restarts: Restarts) -> Self {
        self.0
            .configure(|operator| operator.restarts = Some(restarts));
        self
    }

    /// As [`Stream::skip_on_panic`].
    pub fn skip_on_panic(self) -> Self {
        self.0.configure(|operator| operator.skip_on_panic = true);
        self
    }
}

impl<T: Data> Stream<T> {
    /// Ends the stream in a sink. What the sink has pending is saved under `id`.
    pub fn sink(self, id: &str, destination: impl IntoSink<T>) -> SinkHandle {
        destination.attach(self, id)
    }
}
