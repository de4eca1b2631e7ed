//! A pipeline while it is being built, and its settings.
//!
//! Later layers add the methods that need them: `builtin` those for sources, actors and planning,
//! and `runtime` those that start it.

use std::{path::PathBuf, sync::Arc, time::Duration};

use parking_lot::Mutex;

use super::{
    Graph, SharedGraph, dead_letters::gather_dead_letters, planner::ExecutablePlan, stream::Stream,
};
use crate::{
    base::{Result, Size},
    data::DeadLetter,
    metrics::UserMetrics,
    plan::{OperatorRole, Restarts, Settings},
};

/// A graph of operators, from sources to sinks.
///
/// Building never fails. A mistake in the graph is reported by [`plan`](Self::plan),
/// [`start`](Self::start) or [`run`](Self::run), before anything is read or written.
#[must_use = "a pipeline does nothing until it is run"]
pub struct Pipeline {
    pub(crate) graph: SharedGraph,
}

impl Pipeline {
    /// An empty pipeline. Its name, like every id, is 1 to 100 letters, digits, `-`, `_` and `.`.
    pub fn new(name: &str) -> Self {
        let graph = Graph {
            name: name.to_owned(),
            ..Graph::default()
        };
        Self {
            graph: Arc::new(Mutex::new(graph)),
        }
    }

    /// Another handle on the same graph.
    #[cfg(feature = "testkit")]
    pub(crate) fn clone_handle(&self) -> Self {
        Self {
            graph: self.graph.clone(),
        }
    }

    fn set(self, change: impl FnOnce(&mut Settings)) -> Self {
        change(&mut self.graph.lock().settings);
        self
    }

    /// The metric that `find` gives. If it fails, the pipeline is refused, and the caller gets a
    /// metric that is never read.
    pub(super) fn with_metrics<M: Default>(
        &self,
        find: impl FnOnce(&mut UserMetrics) -> Result<M>,
    ) -> M {
        let mut graph = self.graph.lock();
        match find(&mut graph.metrics) {
            Ok(metric) => metric,
            Err(build_error) => {
                graph.refuse(build_error);
                M::default()
            }
        }
    }

    /// The number of instances of each operator, from 1 to 1,024. The default is the number of
    /// cores.
    pub fn parallelism(self, instances: usize) -> Self {
        self.set(|settings| settings.parallelism = instances)
    }

    /// The most records that an operator gathers into one batch. The default is 2,048.
    ///
    /// Lowering it does not lower latency: a batch leaves as soon as its sender has nothing more to
    /// do.
    pub fn batch_size(self, records: usize) -> Self {
        self.set(|settings| settings.batch_size = records.max(1))
    }

    /// Reads at most this many records a second from each source.
    pub fn rate(self, records_per_second: f64) -> Self {
        self.set(|settings| settings.rate = Some(records_per_second))
    }

    /// With a [`rate`](Self::rate): reads so many records at once, and then pauses, to the same
    /// average. A source that was held up catches up on at most a second of the delay.
    pub fn burst(self, records: usize) -> Self {
        self.set(|settings| settings.burst = Some(records.max(1)))
    }

    /// Gives an endpoint option, such as `follow` or `dates`, to each input that takes it and does
    /// not set it itself. Call it before adding sources.
    pub fn input_option(self, name: &str, value: &str) -> Self {
        let option = (name.to_owned(), value.to_owned());
        self.set(|settings| settings.input_options.push(option))
    }

    /// A record dated more than this past the wall clock is a dead letter. The default is one day.
    pub fn max_future(self, limit: Duration) -> Self {
        self.set(|settings| settings.max_future = limit)
    }

    /// A live partition that is silent this long stops holding back the watermark. By default it
    /// holds it for ever.
    ///
    /// When all partitions are idle, event time goes on with the wall clock, which closes the last
    /// windows.
    pub fn idle_timeout(self, timeout: Duration) -> Self {
        self.set(|settings| settings.idle_timeout = Some(timeout))
    }

    /// Fails the pipeline at the first record that would be a dead letter.
    pub fn fail_on_dead_letter(self) -> Self {
        self.set(|settings| settings.fail_on_dead_letter = true)
    }

    /// Turns recovery on. Checkpoints and journals are kept in this folder, and a later run resumes
    /// from them.
    pub fn state_dir(self, folder: impl Into<PathBuf>) -> Self {
        self.set(|settings| settings.state_dir = Some(folder.into()))
    }

    /// Keeps the state of all keyed operators on disk, so that it can outgrow memory and
    /// checkpoints write only what changed.
    ///
    /// It is in the state folder, or else in the temporary folder. A later run can change this
    /// setting.
    pub fn state_on_disk(self) -> Self {
        self.set(|settings| settings.state_on_disk = true)
    }

    /// About how much memory all state on disk may use, in each process. The default is 256 MB.
    pub fn state_memory(self, budget: Size) -> Self {
        self.set(|settings| settings.state_memory = budget)
    }

    /// The time from one checkpoint to the next, which is also how often sinks commit. The default
    /// is 1 s, or 10 s with a table among the sinks.
    pub fn checkpoint_interval(self, interval: Duration) -> Self {
        self.set(|settings| settings.checkpoint_interval = Some(interval))
    }

    /// A checkpoint that takes longer is reported, with the operator that holds it up. The default
    /// is 10 s.
    pub fn slow_checkpoint(self, limit: Duration) -> Self {
        self.set(|settings| settings.slow_checkpoint = limit)
    }

    /// Keeps journals this long, for [`replay`](Self::replay). By default they keep only what
    /// recovery needs.
    pub fn journal_retention(self, keep: Duration) -> Self {
        self.set(|settings| settings.journal_retention = keep)
    }

    /// Sources that cannot rewind read the journals of this other state folder instead, and then
    /// end.
    pub fn replay(self, state_dir: impl Into<PathBuf>) -> Self {
        self.set(|settings| settings.replay = Some(state_dir.into()))
    }

    /// Resumes without the saved state of the operator with this id, if that state no longer fits,
    /// is damaged, or has no operator. State that fits is kept.
    pub fn drop_state(self, id: &str) -> Self {
        self.set(|settings| settings.drop_state.push(id.to_owned()))
    }

    /// Resumes without the saved state of the operator with this id, even if that state fits.
    ///
    /// It happens once: checkpoints note it for as long as the setting stands. To reset the same
    /// operator again, run once without the setting, or add a new tag, as in `"totals@2"`. For the
    /// id of an `event_time` step, its source keeps its position and forgets how far event time had
    /// come.
    pub fn reset_state(self, id: &str) -> Self {
        self.set(|settings| settings.reset_state.push(id.to_owned()))
    }

    /// How long a [stop](crate::Handle::stop) may take. After that the pipeline ends where it is.
    /// The default is 30 s.
    pub fn stop_timeout(self, limit: Duration) -> Self {
        self.set(|settings| settings.stop_timeout = limit)
    }

    /// An actor that holds its thread this long without a break is hung. The default is 30 s.
    ///
    /// It is named in the log and the status, and fails the server's health check. The pipeline
    /// fails after 20 times as long, or in a cluster at once.
    pub fn hang_timeout(self, limit: Duration) -> Self {
        self.set(|settings| settings.hang_timeout = limit)
    }

    /// Limits and backoff for restarts after a failure.
    pub fn restarts(self, restarts: Restarts) -> Self {
        self.set(|settings| settings.restarts = restarts)
    }

    /// In a cluster, runs the operator with this id only on the nodes that have this label or name.
    /// Elsewhere it has no effect.
    pub fn pin(self, id: &str, label: &str) -> Self {
        self.set(|settings| {
            settings.pins.insert(id.to_owned(), label.to_owned());
        })
    }

    /// The dead letters of all operators, to be sent to a sink like any other stream. Call it at
    /// most once.
    ///
    /// Otherwise they are counted, and the first 1,000 are kept in the [`Summary`](crate::Summary).
    pub fn dead_letters(&self) -> Stream<DeadLetter> {
        gather_dead_letters(self, DeadLetter::from)
    }

    /// Whether the graph has an operator that collects the pipeline's dead letters.
    pub(crate) fn has_dead_letter_operator(&self) -> bool {
        let graph = self.graph.lock();
        graph
            .operators
            .iter()
            .any(|operator| operator.spec.role == OperatorRole::DeadLetters)
    }

    /// Checks and plans the graph as it is. Streams that still refer to it can add no more.
    pub(crate) fn plan_as_built(self) -> Result<ExecutablePlan> {
        let closed = Graph {
            started: true,
            ..Graph::default()
        };
        let graph = std::mem::replace(&mut *self.graph.lock(), closed);
        ExecutablePlan::of(graph)
    }
}
