//! The threads of a node.
//!
//! The *node thread* runs the links, the lease's renewal and the control loops of the workers'
//! deployments. etcd and the object store each have a [`ServiceThread`] besides. Actors run on none
//! of these.

use futures_util::future::BoxFuture;
use tejo_core::{Error, Result};
use tokio::{
    runtime::{Builder, Handle},
    sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel},
    task::LocalSet,
};

/// Starts tasks on the node thread, from any thread.
#[derive(Clone)]
pub(crate) struct Spawner(UnboundedSender<BoxFuture<'static, ()>>);

impl Spawner {
    /// Returns a spawner, and the queue that the node thread must run for its tasks to start.
    pub(crate) fn new() -> (Self, TaskQueue) {
        let (sender, receiver) = unbounded_channel();
        (Self(sender), TaskQueue(receiver))
    }

    /// Queues a task. It never runs inside this call, so the caller may hold locks.
    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let _ = self.0.send(Box::pin(task));
    }
}

/// The tasks that a [`Spawner`] has queued for the node thread.
pub(crate) struct TaskQueue(UnboundedReceiver<BoxFuture<'static, ()>>);

impl TaskQueue {
    /// Starts each task as it arrives. This must run inside a [`LocalSet`].
    pub(crate) async fn run(mut self) {
        while let Some(task) = self.0.recv().await {
            tokio::task::spawn_local(task);
        }
    }

    /// Starts the node thread, which runs this queue.
    pub(crate) fn start_thread(self, name: &str) -> Result {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        std::thread::Builder::new()
            .name(name.into())
            .spawn(move || LocalSet::new().block_on(&runtime, self.run()))?;
        Ok(())
    }
}

/// A thread for the requests to one service, so that neither actors nor links hold up that
/// service's connections.
pub(crate) struct ServiceThread(Handle);

impl ServiceThread {
    pub(crate) fn start(name: &str) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let handle = runtime.handle().clone();
        std::thread::Builder::new()
            .name(name.into())
            .spawn(move || runtime.block_on(std::future::pending::<()>()))?;
        Ok(Self(handle))
    }

    /// Runs a request on the thread. The request goes on even if the caller stops waiting.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        request: impl Future<Output = T> + Send + 'static,
    ) -> Result<T> {
        let outcome = self.0.spawn(request).await;
        outcome.map_err(|cause| Error::permanent(&cause).with_source(cause))
    }
}
