//! A source's part in tables that are loaded first: it finds the end of a table's initial contents,
//! or holds back the stream that is joined to one.

use std::time::Duration;

use super::partitions::Partitions;
use crate::{
    channel::TableLoad,
    operator::{Context, Setup, SourceProgress},
};

/// A live input that cannot say when it has caught up is taken to have, after this much silence.
const SILENCE_WHEN_LOADED: Duration = Duration::from_secs(1);

/// Finds the moment at which a source has sent all that its input held at the start.
pub(super) struct TableLoader {
    is_loading: bool,
    /// Whether the input is live and does not call [`Outbox::caught_up`](super::Outbox::caught_up).
    must_guess: bool,
    /// The time that reads had waited when the input last gave records, or had some that were out of reach.
    last_heard: Duration,
    progress: Option<SourceProgress>,
}

impl TableLoader {
    pub(super) fn new(setup: &Setup) -> Self {
        let is_loading = setup.job.plan().feeds_table(setup.operator);
        let progress = setup.source_progress();
        if let Some(progress) = &progress {
            progress.set_loading(is_loading);
        }
        Self {
            is_loading,
            must_guess: !setup.planned().def.spec.shows_when_loaded,
            last_heard: Duration::ZERO,
            progress,
        }
    }

    /// The input is not live, so only its end shows that the table is loaded.
    pub(super) fn await_end(&mut self) {
        self.must_guess = false;
    }

    pub(super) fn is_guessing(&self) -> bool {
        self.is_loading && self.must_guess
    }

    pub(super) fn note_records(&mut self, partitions: &Partitions) {
        self.last_heard = partitions.listened();
    }

    /// Ends the loading of an input that does not report, if it seems to have caught up. If it has
    /// a history, that is its initial contents.
    pub(super) fn guess(&mut self, partitions: &Partitions, has_read_history: bool, cx: &Context) {
        if !self.is_guessing() {
            return;
        }
        let listened = partitions.listened();
        let lag = cx.metrics().source.read().measured_lag;
        let has_more = partitions.is_any_behind() || lag.is_some_and(|lag| lag.amount > 0);
        if has_more || cx.metrics().outage.lock().is_some() {
            self.last_heard = listened;
        }
        if has_read_history || listened >= self.last_heard + SILENCE_WHEN_LOADED {
            self.finish(TableLoad::Complete, cx);
        }
    }

    /// Tells the joins how the loading has ended, unless it has already.
    pub(super) fn finish(&mut self, load: TableLoad, cx: &Context) {
        if !std::mem::take(&mut self.is_loading) {
            return;
        }
        cx.send_table_load(load);
        if let Some(progress) = &self.progress {
            progress.set_loading(false);
        }
    }
}

/// The bytes that a source may send until the joins after it have their tables. It is `None` if no
/// join holds the source back.
pub(super) fn limit_while_loading(setup: &Setup) -> Option<u64> {
    let source = setup.planned();
    if source.awaited_joins.is_empty() {
        None
    } else if source.reads_ahead_of_tables {
        Some(setup.settings().read_ahead.0)
    } else {
        Some(0)
    }
}
