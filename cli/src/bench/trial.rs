//! One run of an app under a load, and what is seen of it.

use std::{
    net::{TcpListener, TcpStream},
    ops::Range,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use serde::Serialize;
use serde_json::Value;
use tejo_core::{
    Error, Handle, Observation, Result, State, Timestamp,
    engine::{Durations, Latencies, Monitor},
};
use tejo_operators::Collect;

use super::feeder::Sample;
use crate::{catalogue::Entry, flags::of_flag, options::RunOptions};

const LOOKS: u32 = 90;

/// A delay that grows by more than this share of the time that passes is rising.
const RISE: f64 = 0.02;

#[derive(Clone)]
pub(super) struct Load {
    pub(super) rate: f64,
    pub(super) length: Duration,
    /// When the rate is ten times that.
    pub(super) burst: Option<Range<Duration>>,
}

impl Load {
    pub(super) fn steady(rate: f64, length: Duration) -> Self {
        Self {
            rate,
            length,
            burst: None,
        }
    }

    fn burst_seconds(&self) -> (f64, f64) {
        self.burst.as_ref().map_or((0.0, 0.0), |burst| {
            (
                burst.start.as_secs_f64(),
                (burst.end - burst.start).as_secs_f64(),
            )
        })
    }

    pub(super) fn records_by(&self, time: Duration) -> f64 {
        let (start, length) = self.burst_seconds();
        let time = time.as_secs_f64();
        self.rate * (time + 9.0 * (time - start).clamp(0.0, length))
    }

    /// The inverse.
    pub(super) fn moment_of(&self, records: f64) -> Duration {
        let (start, length) = self.burst_seconds();
        let steady = records / self.rate;
        Duration::from_secs_f64(steady - 0.9 * (steady - start).clamp(0.0, 10.0 * length))
    }
}

#[derive(Serialize)]
pub(super) struct Trial {
    pub(super) rate: f64,
    pub(super) holds: bool,
    /// The share of records that were late or refused.
    pub(super) set_aside: f64,
    /// These leave out the first sixth of the time.
    pub(super) event_time_ms: Option<Times>,
    pub(super) processing_time_ms: Option<Times>,
    pub(super) operators: Vec<Operator>,
    pub(super) timeline: Vec<Look>,
}

#[derive(Clone, Copy, Serialize)]
pub(super) struct Times {
    pub(super) p50: f64,
    pub(super) p99: f64,
    pub(super) p999: f64,
}

#[derive(Serialize)]
pub(super) struct Operator {
    pub(super) id: String,
    pub(super) busy_cores: f64,
    pub(super) nanos_per_record: f64,
    /// The share of its instances' time in which they waited for the next operator.
    pub(super) blocked: f64,
}

#[derive(Clone, Copy, Serialize)]
pub(super) struct Look {
    pub(super) at_ms: f64,
    /// How long the oldest record that the pipeline has not read has been due.
    pub(super) backlog_ms: f64,
    /// The median latency of the results since the look before: from event time, or without one,
    /// from reading.
    pub(super) latency_ms: Option<f64>,
}

fn millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1000.0
}

fn times(durations: &Durations) -> Option<Times> {
    durations.percentiles().map(|all| Times {
        p50: millis(all.p50),
        p99: millis(all.p99),
        p999: millis(all.p999),
    })
}

/// Compares the least delay of the last quarter with that of the second, so that neither the start
/// nor a stall counts.
fn is_rising(timeline: &[Look], delay: impl Fn(&Look) -> Option<f64>) -> bool {
    let least = |quarter: usize| {
        let looks = &timeline[timeline.len() * quarter / 4..timeline.len() * (quarter + 1) / 4];
        looks.iter().filter_map(&delay).reduce(f64::min)
    };
    let between = timeline.last().map_or(0.0, |last| last.at_ms / 2.0);
    least(3)
        .zip(least(1))
        .is_some_and(|(late, early)| late - early > RISE * between)
}

impl Trial {
    pub(super) fn recovery(&self, load: &Load) -> Option<f64> {
        let (start, end) = load
            .burst
            .as_ref()
            .map(|burst| (millis(burst.start), millis(burst.end)))?;
        let delay = |look: &Look| look.latency_ms.map(|latency| latency.max(look.backlog_ms));
        let usual = self
            .timeline
            .iter()
            .filter(|look| look.at_ms < start)
            .filter_map(delay)
            .reduce(f64::max);
        let is_calm = |look: &&Look| {
            look.backlog_ms < 10.0 + 1000.0 / load.rate
                && usual.is_none_or(|usual| delay(look).is_some_and(|own| own < usual * 1.1 + 10.0))
        };
        self.timeline
            .iter()
            .filter(|look| look.at_ms >= end)
            .find(is_calm)
            .map(|look| look.at_ms - end)
    }
}

fn operators(seen: &Observation, seconds: f64) -> Vec<Operator> {
    let describe = |actors: &[tejo_core::ActorStats]| {
        let sum = |of: fn(&tejo_core::ActorStats) -> f64| actors.iter().map(of).sum::<f64>();
        let busy = sum(|actor| actor.busy.as_secs_f64());
        let taken = sum(|actor| actor.records_in as f64);
        let records = if taken > 0.0 {
            taken
        } else {
            sum(|actor| actor.records_out as f64)
        };
        let blocked = sum(|actor| actor.blocked.as_secs_f64()) / seconds / actors.len() as f64;
        (records > 0.0).then(|| Operator {
            id: actors[0].operator.clone(),
            busy_cores: busy / seconds,
            nanos_per_record: busy * 1e9 / records,
            blocked,
        })
    };
    seen.actors
        .chunk_by(|one, next| one.operator == next.operator)
        .filter_map(describe)
        .collect()
}

/// An app as the user would run it, but for where its inputs come from.
pub(super) struct Subject<'a> {
    pub(super) app: &'a Entry,
    pub(super) params: Value,
    pub(super) options: RunOptions,
    /// By parameter.
    pub(super) inputs: Vec<(String, Sample)>,
}

impl Subject<'_> {
    pub(super) fn run(&self, load: Load) -> Result<Trial> {
        let outcome = self.start().and_then(|(handle, connections)| {
            let trial = self.load(&handle, &connections, &load);
            drop(connections);
            handle.stop();
            handle.wait().and(trial)
        });
        // It did not exist before, and the next trial must not resume this one.
        self.options
            .state_dir
            .iter()
            .for_each(|folder| _ = std::fs::remove_dir_all(folder));
        outcome
    }

    fn start(&self) -> Result<(Handle, Vec<TcpStream>)> {
        let mut params = self.params.clone();
        let mut listeners = Vec::new();
        for (name, _) in &self.inputs {
            params[name] = format!(
                "tcp://{}?format=jsonl",
                listeners
                    .push_mut(TcpListener::bind("127.0.0.1:0")?)
                    .local_addr()?
            )
            .into();
        }
        let pipeline = self.options.pipeline(self.app.name);
        pipeline.dead_letters().discard("dead_letters");
        (self.app.parse)(params).map_err(of_flag)?(&pipeline)?;
        let handle = pipeline.start()?;
        let mut connections = Vec::new();
        for listener in listeners {
            listener.set_nonblocking(true)?;
            connections.push(loop {
                match (handle.observe().state == State::Running).then(|| listener.accept()) {
                    Some(Ok((connection, _))) => break connection,
                    _ => check(&handle).map(|()| thread::sleep(Duration::from_millis(1)))?,
                }
            });
        }
        Ok((handle, connections))
    }

    fn load(&self, handle: &Handle, connections: &[TcpStream], load: &Load) -> Result<Trial> {
        let start = (Instant::now(), Timestamp::now());
        let share = 1.0 / self.inputs.len() as f64;
        let is_over = AtomicBool::new(false);
        thread::scope(|scope| {
            for ((_, sample), connection) in self.inputs.iter().zip(connections) {
                let is_over = &is_over;
                scope.spawn(move || sample.send(connection, load, share, start, is_over));
            }
            let trial = watch(handle, load, start.0, self.inputs.len());
            is_over.store(true, Relaxed);
            trial
        })
    }
}

fn check(handle: &Handle) -> Result {
    let ended = || Error::permanent("it ended before its input did");
    handle
        .outcome()
        .map_or(Ok(()), |outcome| Err(outcome.err().unwrap_or_else(ended)))
}

fn watch(handle: &Handle, load: &Load, began: Instant, inputs: usize) -> Result<Trial> {
    let monitor = Monitor::of(handle);
    let mut timeline = Vec::new();
    let mut before = Latencies::default();
    let mut warm = Latencies::default();
    for look in 1..=LOOKS {
        thread::sleep((load.length * look / (LOOKS + 1)).saturating_sub(began.elapsed()));
        check(handle)?;
        let at = began.elapsed();
        let read = handle.observe().totals.records_in + inputs as u64;
        let now = monitor.latencies();
        let latency = times(&now.event_time.since(&before.event_time))
            .or_else(|| times(&now.processing_time.since(&before.processing_time)));
        let backlog_ms = millis(at.saturating_sub(load.moment_of(read as f64)));
        timeline.push(Look {
            at_ms: millis(at),
            backlog_ms,
            latency_ms: latency.map(|times| times.p50),
        });
        if look == LOOKS / 6 {
            warm = now.clone();
        }
        before = now;
        // With a third of the trial's records unread, the verdict is in.
        if load.burst.is_none() && backlog_ms > millis(load.length) / 3.0 {
            break;
        }
    }
    let is_whole = timeline.len() == LOOKS as usize;
    let seen = handle.observe();
    Ok(Trial {
        rate: load.rate,
        holds: is_whole
            && !is_rising(&timeline, |look| Some(look.backlog_ms))
            && !is_rising(&timeline, |look| look.latency_ms),
        set_aside: (seen.totals.late + seen.totals.dead) as f64
            / seen.totals.records_in.max(1) as f64,
        event_time_ms: times(&before.event_time.since(&warm.event_time)),
        processing_time_ms: times(&before.processing_time.since(&warm.processing_time)),
        operators: operators(&seen, began.elapsed().as_secs_f64()),
        timeline,
    })
}
