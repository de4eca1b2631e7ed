//! Tells whose work the current thread is doing, so that an event need not name its pipeline.

use std::sync::Arc;

tokio::task_local! {
    static ORIGIN: Option<Arc<LogOrigin>>;
}

/// The pipeline, and the actor in it, that an event comes from.
pub struct LogOrigin {
    /// The pipeline's name.
    pub pipeline: String,
    /// The actor's id, or `None` for the pipeline's supervisor.
    pub actor: Option<String>,
}

impl LogOrigin {
    /// The origin of the code that calls this, if that works for a pipeline.
    pub fn current() -> Option<Arc<Self>> {
        ORIGIN.try_with(Clone::clone).ok().flatten()
    }

    /// Makes this the origin of all that `future` logs.
    pub(crate) fn around<F: Future>(self, future: F) -> impl Future<Output = F::Output> {
        ORIGIN.scope(Some(Arc::new(self)), future)
    }

    /// Has `work` keep the current origin, on whichever thread it runs.
    pub(crate) fn carry_into<R>(work: impl FnOnce() -> R + Send) -> impl FnOnce() -> R + Send {
        let origin = Self::current();
        move || ORIGIN.sync_scope(origin, work)
    }
}
