//! One source that reads a history to its end, and then a live input.
//!
//! The end of the history is not an end of input. The watermark stays where the history left it,
//! so a window that spans the switch gets the records of both.
//!
//! # Invariants
//!
//! - The live input is opened at the start, and not at the switch. So a wrong address shows at
//!   once, and an input that begins with its newest message misses nothing while the history is
//!   read.
//! - A read gives records of one of the two, never of both.
//! - Once a checkpoint is past the switch, the history is never opened again.

use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{
    BoxedSource, IntoSource, Source, SourceStatus,
    outbox::Outbox,
    reader::{ReaderPosition, SourceReader},
};
use crate::{
    base::{Error, Result},
    data::Data,
    graph::{Pipeline, Stream},
};

/// A source that reads a history to its end and then goes on with a live input. Windows stay open
/// across the switch.
///
/// An endpoint does the same with its option `history`. This type is for sources of your own.
///
/// ```
/// # use tejo::{HybridSource, prelude::*};
/// # let pipeline = Pipeline::new("example");
/// let history = items([1_000, 61_000]);
/// let live = items([62_000, 121_000]);
/// let counts = pipeline
///     .source("in", HybridSource::new(history, live))
///     .event_time(|millis| *millis, Duration::ZERO)
///     .window(Tumbling::of(Duration::from_secs(60)))
///     .count("count")
///     .map(|window| window.value)
///     .collect("out");
/// pipeline.run()?;
/// assert_eq!(counts.take(), [1, 2, 1]);
/// # Ok::<(), tejo::Error>(())
/// ```
#[must_use]
pub struct HybridSource<T>(BoxedSource<T>);

impl<T: Data> HybridSource<T> {
    /// Reads `history` and then `live`. The history must [rewind](Source::rewinds), and must end.
    pub fn new(history: impl Source<Record = T>, live: impl Source<Record = T>) -> Self {
        Self(BoxedSource::new(live).with_history(BoxedSource::new(history)))
    }
}

impl<T: Data> IntoSource<T> for HybridSource<T> {
    fn attach(self, pipeline: &Pipeline, id: &str) -> Stream<T> {
        self.0.attach(pipeline, id)
    }
}

/// What a checkpoint says of a source's history.
#[derive(Default, Serialize, Deserialize)]
pub(super) enum SavedHistory {
    /// The source has never had one.
    #[default]
    Absent,
    /// The source is at this position in it.
    Reading(Bytes),
    /// The source has read all of it.
    Finished,
}

impl SavedHistory {
    pub(super) fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }

    /// Fails if a source that has no history now would leave a part of one unread.
    pub(super) fn require_not_reading(&self) -> Result {
        match self {
            Self::Reading(_) => Err(Error::state_mismatch(
                "it had not read all of its history, and now has none; give it that history again",
            )),
            Self::Absent | Self::Finished => Ok(()),
        }
    }
}

/// The methods that name neither input, such as `position`, are the live input's.
pub(super) struct HybridReader<T> {
    history: Box<dyn SourceReader<T>>,
    live: Box<dyn SourceReader<T>>,
    has_switched: bool,
}

impl<T> HybridReader<T> {
    pub(super) fn new(history: Box<dyn SourceReader<T>>, live: Box<dyn SourceReader<T>>) -> Self {
        Self {
            history,
            live,
            has_switched: false,
        }
    }
}

#[async_trait(?Send)]
impl<T: Data> SourceReader<T> for HybridReader<T> {
    async fn open_history(&mut self, saved: Option<&SavedHistory>) -> Result {
        self.has_switched = matches!(saved, Some(SavedHistory::Finished));
        match saved {
            None => self.history.open(None).await,
            Some(SavedHistory::Reading(position)) => self.history.open(Some(position)).await,
            Some(SavedHistory::Finished) => Ok(()),
            Some(SavedHistory::Absent) => Err(Error::state_mismatch(
                "it began without a history, whose records would now come after newer ones; take \
                 the history out",
            )),
        }
    }

    fn history_position(&self) -> Option<ReaderPosition> {
        (!self.has_switched).then(|| self.history.position())
    }

    async fn open(&mut self, position: Option<&[u8]>) -> Result {
        self.live.open(position).await
    }

    async fn on_running(&mut self) -> Result {
        self.live.on_running().await
    }

    async fn read(&mut self, out: &mut Outbox<T>) -> Result<SourceStatus> {
        if self.has_switched {
            return self.live.read(out).await;
        }
        self.has_switched = self.history.read(out).await? == SourceStatus::End;
        // Only the live input can tell that.
        out.has_caught_up = false;
        Ok(SourceStatus::More)
    }

    fn position(&self) -> ReaderPosition {
        self.live.position()
    }

    fn is_live(&self) -> bool {
        self.live.is_live()
    }

    fn partitions(&self) -> Vec<String> {
        if self.has_switched {
            self.live.partitions()
        } else {
            self.history.partitions()
        }
    }

    fn reopens(&self) -> bool {
        self.live.reopens()
    }

    fn start_over(&mut self, entry: Option<u64>) {
        self.live.start_over(entry);
    }

    /// Before the switch the live input has given nothing that it could acknowledge.
    async fn commit(&mut self, position: &[u8]) -> Result {
        if self.has_switched {
            self.live.commit(position).await?;
        }
        Ok(())
    }

    async fn stop(&mut self, out: &mut Outbox<T>) -> Result {
        if !self.has_switched {
            self.history.stop(out).await?;
        }
        self.live.stop(out).await
    }

    fn journal_entry(&self) -> Option<u64> {
        self.live.journal_entry()
    }
}
