//! The [`Source`] trait, and the operator that runs a source.
//!
//! The operator reads through a [`SourceReader`](reader::SourceReader): the source itself if it can
//! rewind, and otherwise a journal that the source is read into.

mod boxed;
mod commit;
mod emitter;
mod hybrid;
mod journal_writer;
mod journaled;
mod lag;
mod operator;
mod outbox;
mod pace;
mod partitions;
mod rate_limiter;
mod read_loop;
mod reader;
mod replay;
mod reporter;
mod resends;
mod saved;
mod seen_ids;
mod stored;
mod tables;

use std::path::PathBuf;

pub use boxed::BoxedSource;

pub use hybrid::HybridSource;
pub use lag::LagProbe;
pub use outbox::{Outbox, push_packed};

// It is defined under the name that was released first, which signatures show.
pub use self::Input as IntoSource;
use crate::{
    base::Result,
    data::Data,
    graph::{Pipeline, Stream},
    state::Fence,
};

/// Brings records into a pipeline.
///
/// A source has one actor, and the steps after it share its records among all cores. Its methods
/// run on a thread that other actors need too, so blocking calls belong in
/// [`unblock`](crate::unblock). After a [retryable](crate::Error::retryable) error the source is
/// opened again at its position, with backoff.
#[allow(async_fn_in_trait, unused_variables)]
pub trait Source: Send + 'static {
    /// The type of the source's records.
    type Record: Data;

    /// How far the source has read. Use `()` if it has no position.
    type Position: Data;

    /// Called before each `open`. In a cluster, a source that takes records away from others uses
    /// the fence to shut out the sources of earlier deployments.
    fn fence(&mut self, fence: &Fence) {}

    /// Connects, and goes to `resume` if there is one. This is called again after a failure or a
    /// rollback.
    async fn open(&mut self, resume: Option<Self::Position>) -> Result {
        Ok(())
    }

    /// Waits for records, and puts those that are at hand into `out`, until it
    /// [is full](Outbox::is_full).
    ///
    /// The future is dropped when the pipeline stops or rolls back. What is in `out` by then is not
    /// lost.
    async fn read(&mut self, out: &mut Outbox<Self::Record>) -> Result<SourceStatus>;

    /// The position after everything it has put into an outbox.
    fn position(&self) -> Self::Position;

    /// Everything up to `position` is safe, and may be acknowledged.
    ///
    /// It is called between reads: for a source that rewinds, once a checkpoint has covered
    /// `position`, and for one that does not, once the records are in the journal or, without a
    /// state folder, have reached the sinks. A source with something to acknowledge should
    /// therefore return from `read` now and then, even with nothing.
    async fn commit(&mut self, position: Self::Position) -> Result {
        Ok(())
    }

    /// For a journaled source: the pipeline has taken nothing for a second, and may not for long. A
    /// source whose messages time out puts those it holds into `out`, and takes no more until the
    /// next `read`.
    async fn pause(&mut self, out: &mut Outbox<Self::Record>) -> Result {
        Ok(())
    }

    /// The pipeline is stopping. Records that were taken from outside and not yet given go into
    /// `out`.
    async fn stop(&mut self, out: &mut Outbox<Self::Record>) -> Result {
        Ok(())
    }

    /// Whether [`open`](Self::open) can go back to an earlier position. If it cannot, its records
    /// are journaled whenever the pipeline has a state folder.
    fn rewinds(&self) -> bool {
        true
    }

    /// Whether it is opened again, at its position, when its input ended in an earlier run. What it
    /// then gives is processed as new input. By default that is so only for a source that does not
    /// rewind.
    fn reopens(&self) -> bool {
        !self.rewinds()
    }

    /// Whether it waits for others to produce. Only a live source's partitions can be idle.
    fn is_live(&self) -> bool {
        true
    }

    /// Whether it calls [`Outbox::caught_up`]. If a live source does not, a table that is loaded
    /// first from it counts as loaded once it has been silent for a second.
    fn reports_catching_up(&self) -> bool {
        false
    }

    /// The partitions that it will read, asked after each `open`. The watermark waits for them all.
    fn partitions(&self) -> Vec<String> {
        Vec::new()
    }

    /// A way to measure what it has yet to read, asked after each `open`. The probe also runs while
    /// the source is paused or held back, which [`Outbox::lag`] cannot cover.
    fn lag_probe(&self) -> Option<LagProbe> {
        None
    }

    /// The files and folders that it reads, so that a pipeline which would write to them is
    /// refused.
    fn files(&self) -> Vec<PathBuf> {
        Vec::new()
    }
}

/// Whether a source has more records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SourceStatus {
    /// More records may come.
    More,
    /// Its input has ended.
    End,
}

/// Something that [`Pipeline::source`] accepts: a [`Source`], or a source with the steps that
/// decode it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a source of `{T}`",
    note = "use `read(endpoint)?`, `items(collection)` or the `Receiver` of a bounded tokio \
         channel, or implement `Source`"
)]
pub trait Input<T> {
    /// Adds the source's operators to the pipeline.
    fn attach(self, pipeline: &Pipeline, id: &str) -> Stream<T>;
}

impl<S: Source> IntoSource<S::Record> for S {
    fn attach(self, pipeline: &Pipeline, id: &str) -> Stream<S::Record> {
        BoxedSource::new(self).attach(pipeline, id)
    }
}
