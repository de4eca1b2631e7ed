//! Measures a pipeline during a trial, and judges whether it keeps up.
//!
//! A rate *holds* if neither the backlog nor the latency rises. The fields of the `Serialize` types
//! are those of the JSON report, and keep their names.

use std::{
    thread,
    time::{Duration, Instant},
};

use serde::Serialize;
use tejo_core::{
    ActorStats, Error, Handle, Observation, Result,
    engine::{Durations, Latencies, Monitor},
};

use super::load::Load;

/// The number of times that the pipeline is observed in a trial.
const TIMELINE_POINTS: u32 = 90;

/// The first points are the warm-up, which is left out of the trial's percentiles.
const WARM_UP_POINTS: u32 = TIMELINE_POINTS / 6;

/// A delay is rising if it grows by more than this share of the time that passes.
const MAX_DELAY_GROWTH: f64 = 0.02;

/// After a burst, a delay may be this much above its usual level and still count as normal.
const RECOVERY_MARGIN_MS: f64 = 10.0;
const RECOVERY_FACTOR: f64 = 1.1;

#[derive(Serialize)]
pub(super) struct TrialResult {
    pub(super) rate: f64,
    /// Whether the pipeline kept up.
    pub(super) holds: bool,
    /// The share of the records that were late or refused.
    pub(super) set_aside: f64,
    /// The latency from event time, after the warm-up.
    pub(super) event_time_ms: Option<LatencyMillis>,
    /// The latency from reading, after the warm-up.
    pub(super) processing_time_ms: Option<LatencyMillis>,
    pub(super) operators: Vec<OperatorCost>,
    pub(super) timeline: Vec<TimelinePoint>,
}

/// Percentiles of a latency, in milliseconds.
#[derive(Clone, Copy, Serialize)]
pub(super) struct LatencyMillis {
    pub(super) p50: f64,
    pub(super) p99: f64,
    pub(super) p999: f64,
}

/// The time that one operator took in a trial.
#[derive(Serialize)]
pub(super) struct OperatorCost {
    pub(super) id: String,
    /// The average number of cores that the operator's instances kept busy.
    pub(super) busy_cores: f64,
    pub(super) nanos_per_record: f64,
    /// The share of the instances' time in which they waited for the next operator.
    pub(super) blocked: f64,
}

/// One observation of the pipeline.
#[derive(Serialize)]
pub(super) struct TimelinePoint {
    /// The time since the trial's start.
    pub(super) at_ms: f64,
    /// How long the oldest record that the pipeline has not read has been due.
    pub(super) backlog_ms: f64,
    /// The median latency of the results since the previous point. It is from event time, or if the
    /// pipeline has none, from reading.
    pub(super) latency_ms: Option<f64>,
}

/// Fails if the pipeline has ended, with its own error if it has one.
pub(super) fn check_running(handle: &Handle) -> Result {
    match handle.outcome() {
        None => Ok(()),
        Some(Ok(_)) => Err(Error::permanent("the pipeline ended before its input did")),
        Some(Err(error)) => Err(error),
    }
}

/// Observes a pipeline that is being fed, until the trial is over or has clearly failed.
pub(super) fn measure(
    handle: &Handle,
    load: &Load,
    started_at: Instant,
    input_count: usize,
) -> Result<TrialResult> {
    let monitor = Monitor::of(handle);
    let mut timeline = Vec::new();
    let mut latest = Latencies::default();
    let mut after_warm_up = Latencies::default();

    for point in 1..=TIMELINE_POINTS {
        let planned_time = load.length * point / (TIMELINE_POINTS + 1);
        thread::sleep(planned_time.saturating_sub(started_at.elapsed()));
        check_running(handle)?;

        let elapsed = started_at.elapsed();
        // The oldest unread record of each input is the one after those that were read.
        let next_unread = handle.observe().totals.records_in + input_count as u64;
        let latencies = monitor.latencies();
        let backlog_ms = millis(elapsed.saturating_sub(load.due_time_of(next_unread as f64)));
        timeline.push(TimelinePoint {
            at_ms: millis(elapsed),
            backlog_ms,
            latency_ms: median_latency_between(&latest, &latencies),
        });

        if point == WARM_UP_POINTS {
            after_warm_up = latencies.clone();
        }
        latest = latencies;
        // With a third of the trial's records unread, the rate does not hold.
        if load.burst.is_none() && backlog_ms > millis(load.length) / 3.0 {
            break;
        }
    }

    let is_complete = timeline.len() == TIMELINE_POINTS as usize;
    let is_backlog_rising = is_rising(&timeline, |point| Some(point.backlog_ms));
    let is_latency_rising = is_rising(&timeline, |point| point.latency_ms);
    let observation = handle.observe();
    let totals = observation.totals;
    Ok(TrialResult {
        rate: load.rate,
        holds: is_complete && !is_backlog_rising && !is_latency_rising,
        set_aside: (totals.late + totals.dead) as f64 / totals.records_in.max(1) as f64,
        event_time_ms: LatencyMillis::between(&after_warm_up.event_time, &latest.event_time),
        processing_time_ms: LatencyMillis::between(
            &after_warm_up.processing_time,
            &latest.processing_time,
        ),
        operators: operator_costs(&observation, started_at.elapsed().as_secs_f64()),
        timeline,
    })
}

impl TrialResult {
    /// The time from the end of the load's burst until the delays were as before it. It is `None`
    /// if they never were.
    pub(super) fn recovery_ms(&self, load: &Load) -> Option<f64> {
        let burst = load.burst.as_ref()?;
        let burst_start = millis(burst.start);
        let burst_end = millis(burst.end);

        let points = &self.timeline;
        let before_burst = points.iter().filter(|point| point.at_ms < burst_start);
        let usual_delay = before_burst
            .filter_map(TimelinePoint::delay_ms)
            .reduce(f64::max);

        let mut after_burst = points.iter().filter(|point| point.at_ms >= burst_end);
        let recovered = after_burst.find(|point| point.is_normal(load.rate, usual_delay))?;
        Some(recovered.at_ms - burst_end)
    }
}

impl TimelinePoint {
    /// The greater of the latency and the backlog, if there were results.
    fn delay_ms(&self) -> Option<f64> {
        Some(self.latency_ms?.max(self.backlog_ms))
    }

    /// Whether there is no backlog to speak of, and the delay is near the usual one.
    fn is_normal(&self, rate: f64, usual_delay_ms: Option<f64>) -> bool {
        let record_interval_ms = 1000.0 / rate;
        if self.backlog_ms >= RECOVERY_MARGIN_MS + record_interval_ms {
            return false;
        }
        let Some(usual) = usual_delay_ms else {
            return true;
        };
        let limit = usual * RECOVERY_FACTOR + RECOVERY_MARGIN_MS;
        self.delay_ms().is_some_and(|delay| delay < limit)
    }
}

impl LatencyMillis {
    /// The percentiles of what was measured between two readings, if anything was.
    fn between(earlier: &Durations, later: &Durations) -> Option<Self> {
        let percentiles = later.since(earlier).percentiles()?;
        Some(Self {
            p50: millis(percentiles.p50),
            p99: millis(percentiles.p99),
            p999: millis(percentiles.p999),
        })
    }
}

impl OperatorCost {
    /// Sums over an operator's actors. It is `None` if they saw no record.
    fn of(actors: &[ActorStats], seconds: f64) -> Option<Self> {
        let sum = |value: fn(&ActorStats) -> f64| actors.iter().map(value).sum::<f64>();
        let busy = sum(|actor| actor.busy.as_secs_f64());
        let blocked = sum(|actor| actor.blocked.as_secs_f64());
        let received = sum(|actor| actor.records_in as f64);
        let sent = sum(|actor| actor.records_out as f64);

        // A source receives nothing, so its cost is for each record that it sends.
        let records = if received > 0.0 { received } else { sent };
        (records > 0.0).then(|| Self {
            id: actors[0].operator.clone(),
            busy_cores: busy / seconds,
            nanos_per_record: busy * 1e9 / records,
            blocked: blocked / seconds / actors.len() as f64,
        })
    }
}

fn operator_costs(observation: &Observation, seconds: f64) -> Vec<OperatorCost> {
    observation
        .actors
        .chunk_by(|first, second| first.operator == second.operator)
        .filter_map(|actors| OperatorCost::of(actors, seconds))
        .collect()
}

fn median_latency_between(earlier: &Latencies, later: &Latencies) -> Option<f64> {
    let latency = LatencyMillis::between(&earlier.event_time, &later.event_time)
        .or_else(|| LatencyMillis::between(&earlier.processing_time, &later.processing_time))?;
    Some(latency.p50)
}

/// Compares the least delay of the last quarter with that of the second, so that neither the start
/// nor a stall counts.
fn is_rising(timeline: &[TimelinePoint], delay: impl Fn(&TimelinePoint) -> Option<f64>) -> bool {
    let least_in_quarter = |quarter: usize| {
        let start = timeline.len() * quarter / 4;
        let end = timeline.len() * (quarter + 1) / 4;
        let delays = timeline[start..end].iter().filter_map(&delay);
        delays.reduce(f64::min)
    };
    let (Some(early), Some(late)) = (least_in_quarter(1), least_in_quarter(3)) else {
        return false;
    };

    let time_between = timeline.last().map_or(0.0, |last| last.at_ms / 2.0);
    late - early > MAX_DELAY_GROWTH * time_between
}

fn millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1000.0
}
