//! Works out why a job produces nothing.
//!
//! Actors do nothing for this beyond counting. The counters are sampled about once a second, and in
//! a cluster those are the leader's copies, so the same code serves every way of running a job.
//!
//! | File | Holds |
//! |---|---|
//! | `facts` | What is known of each operator: its place in the graph, and one sample of its counters |
//! | `trend` | How long each of those counters has stood still |
//! | `rules` | The diagnosis, as a pure function of the two |
//! | `log` | Which waits are logged |

mod facts;
mod log;
mod rules;
#[cfg(test)]
mod tests;
mod trend;

use std::{convert::Infallible, time::Duration};

use facts::OperatorShape;
use log::WaitLog;
use parking_lot::Mutex;
use trend::Trend;

use super::{Job, watchdog::hang_since};
use crate::{
    base::{END_OF_TIME, NO_TIME},
    metrics::{Severity, SourceStats, State, Wait, WaitCause},
    plan::Plan,
};

/// How often the counters are sampled while nobody observes the job.
const TICK: Duration = Duration::from_secs(1);

/// An observer takes a new sample only if the latest is at least this old.
const MIN_SAMPLE_GAP: Duration = Duration::from_millis(500);

/// What a job remembers from one sample to the next. Its lists are in the order of the plan.
pub(super) struct Diagnostics {
    shapes: Vec<OperatorShape>,
    samples: Mutex<Samples>,
}

struct Samples {
    trends: Vec<Trend>,
    /// When the latest sample was taken, counted from the job's start.
    taken_at: Option<Duration>,
}

pub(super) struct Diagnosis {
    /// The one wait that best explains the whole job.
    pub(super) waiting: Option<Wait>,
    /// The wait of each operator that has one.
    pub(super) waits: Vec<Wait>,
    pub(super) sources: Vec<SourceStats>,
}

impl Diagnostics {
    pub(super) fn new(plan: &Plan) -> Self {
        let shapes = OperatorShape::all_of(plan);
        let samples = Samples {
            trends: shapes.iter().map(|_| Trend::default()).collect(),
            taken_at: None,
        };
        Self {
            shapes,
            samples: Mutex::new(samples),
        }
    }
}

impl Job {
    /// Samples the counters if that is due, and diagnoses the job. An outage shows at once.
    pub(super) fn diagnose(&self) -> Diagnosis {
        let state = self.status.lock().state;
        let shapes = &self.diagnostics.shapes;
        let samples = &mut *self.diagnostics.samples.lock();

        let now = self.status.started.elapsed();
        let has_ended = self.status.has_ended();
        if has_ended || samples.taken_at.is_none_or(|at| now >= at + MIN_SAMPLE_GAP) {
            samples.taken_at = Some(now);
            for (trend, sample) in samples.trends.iter_mut().zip(self.sample_operators()) {
                trend.advance(sample, state, now);
            }
        }

        let sources = self.source_stats(&samples.trends);
        if has_ended {
            return Diagnosis {
                waiting: None,
                waits: Vec::new(),
                sources,
            };
        }
        let graph = rules::Graph::new(shapes, &samples.trends, state);
        let waits = graph.operator_waits(self.metrics.outages());
        Diagnosis {
            waiting: self.job_outage().or_else(|| graph.job_wait(&waits)),
            waits,
            sources,
        }
    }

    /// An outage that belongs to no one operator of this job.
    fn job_outage(&self) -> Option<Wait> {
        let deployment = self.status.lock().waiting_for.clone();
        let (cause, message) = match deployment {
            Some(message) => (WaitCause::Deployment, message),
            None => (WaitCause::Hung, hang_since(self.status.started)?),
        };
        Some(Wait {
            message,
            severity: Severity::Outage,
            cause,
            operator: None,
            source: None,
        })
    }

    fn source_stats(&self, trends: &[Trend]) -> Vec<SourceStats> {
        let now = self.now().millis();
        let mut stats = Vec::new();
        for (shape, trend) in self.diagnostics.shapes.iter().zip(trends) {
            if !shape.is_source() {
                continue;
            }
            let sample = &trend.latest;
            let is_timed = shape.is_timed_source && !sample.has_ended;
            let has_watermark = is_timed && !matches!(sample.watermark, NO_TIME | END_OF_TIME);
            let behind = now.saturating_sub(sample.watermark).max(0);
            stats.push(SourceStats {
                id: shape.id.clone(),
                lag: sample.source.lag(),
                event_time_lag: has_watermark.then(|| Duration::from_millis(behind as u64)),
                watermark_stalled_for: is_timed.then_some(trend.watermark_age),
                silent_for: trend.silent_for,
                is_paused: sample.source.is_paused && !sample.has_ended,
                has_ended: sample.has_ended,
            });
        }
        stats
    }

    /// Keeps sampling the counters, and logs when a wait begins and ends.
    pub(crate) async fn watch_waits(&self) -> Infallible {
        // A virtual clock skips to the next timer, so this one would keep it running for ever.
        if self.info.clock.is_virtual() {
            return std::future::pending().await;
        }
        let mut log = WaitLog::default();
        loop {
            tokio::time::sleep(TICK).await;
            let waiting = self.diagnose().waiting;
            // Between two deployments nothing is known, so a wait cannot be said to have ended.
            if waiting.is_some() || self.status.lock().state == State::Running {
                for line in log.note(waiting, self.status.started.elapsed()) {
                    line.write(&self.plan().name);
                }
            }
        }
    }
}
