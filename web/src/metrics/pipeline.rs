//! The series of one pipeline: of the whole, and of its actors, channels, journals and app.

use std::collections::BTreeMap;

use tejo_core::{
    ActorStats, ChannelStats, JournalStats, Metric, MetricValue, Observation, Severity,
    SourceStats, WaitCause, engine::Latencies,
};
use tejo_jobs::{JobStatus, JobView, ManagedJob};

use super::families::{Labels, MetricFamilies};

/// A counter or gauge that is read from a `T`.
struct Series<T> {
    name: &'static str,
    help: &'static str,
    /// Returns `None` if the series has no value at present, and is to be left out.
    value: fn(&T) -> Option<f64>,
}

const PIPELINE_SERIES: &[Series<Observation>] = &[
    Series {
        name: "tejo_pipeline_records_in_total",
        help: "Records read by sources. After a rollback it stands still until the replay \
               has caught up.",
        value: |run| Some(run.totals.records_in as f64),
    },
    Series {
        name: "tejo_pipeline_records_out_total",
        help: "Records given to sinks.",
        value: |run| Some(run.totals.records_out as f64),
    },
    Series {
        name: "tejo_pipeline_late_records_total",
        help: "Records found late.",
        value: |run| Some(run.totals.late as f64),
    },
    Series {
        name: "tejo_pipeline_dead_letters_total",
        help: "Records set aside for any other reason.",
        value: |run| Some(run.totals.dead as f64),
    },
    Series {
        name: "tejo_pipeline_progress_ratio",
        help: "The share of the input that has been read, if it has an end.",
        value: |run| run.progress,
    },
    Series {
        name: "tejo_pipeline_checkpoints_total",
        help: "Checkpoints written. None is while nothing changes.",
        value: |run| Some(run.checkpoint_count as f64),
    },
    Series {
        name: "tejo_pipeline_checkpoint_duration_seconds",
        help: "How long the latest checkpoint took.",
        value: |run| Some(run.checkpoints.last()?.took.as_secs_f64()),
    },
    Series {
        name: "tejo_pipeline_checkpoint_size_bytes",
        help: "The size of the latest checkpoint.",
        value: |run| Some(run.checkpoints.last()?.bytes as f64),
    },
    Series {
        name: "tejo_pipeline_checkpoint_timestamp_seconds",
        help: "When the latest checkpoint was written.",
        value: |run| Some(run.checkpoints.last()?.at.millis() as f64 / 1e3),
    },
    Series {
        name: "tejo_pipeline_failovers_total",
        help: "Rollbacks because a node, etcd or the store was lost.",
        value: |run| Some(run.failovers as f64),
    },
    Series {
        name: "tejo_pipeline_waiting",
        help: "1 while it waits for nodes, a lost server or a hung actor.",
        value: |run| {
            let severity = run.waiting.as_ref().map(|wait| wait.severity);
            Some((severity == Some(Severity::Outage)).into())
        },
    },
    Series {
        name: "tejo_pipeline_checkpoint_overdue",
        help: "1 while a checkpoint is slow.",
        value: |run| Some(run.checkpoint_held_by.is_some().into()),
    },
];

const ACTOR_SERIES: &[Series<ActorStats>] = &[
    Series {
        name: "tejo_actor_records_in_total",
        help: "Records received, replayed ones too.",
        value: |actor| Some(actor.records_in as f64),
    },
    Series {
        name: "tejo_actor_records_out_total",
        help: "Records sent, replayed ones too.",
        value: |actor| Some(actor.records_out as f64),
    },
    Series {
        name: "tejo_actor_late_records_total",
        help: "Records found late.",
        value: |actor| Some(actor.late as f64),
    },
    Series {
        name: "tejo_actor_dead_letters_total",
        help: "Records set aside for any other reason.",
        value: |actor| Some(actor.dead as f64),
    },
    Series {
        name: "tejo_actor_busy_seconds_total",
        help: "Time spent working.",
        value: |actor| Some(actor.busy.as_secs_f64()),
    },
    Series {
        name: "tejo_actor_blocked_seconds_total",
        help: "Time spent waiting for the actors after it.",
        value: |actor| Some(actor.blocked.as_secs_f64()),
    },
    Series {
        name: "tejo_actor_idle_seconds_total",
        help: "Time spent waiting for input or for its thread.",
        value: |actor| Some(actor.idle.as_secs_f64()),
    },
    Series {
        name: "tejo_actor_queued_batches",
        help: "Batches that wait for it.",
        value: |actor| Some(actor.queue_depth.into()),
    },
    Series {
        name: "tejo_actor_watermark_timestamp_seconds",
        help: "No older record will come.",
        value: |actor| Some(actor.watermark?.millis() as f64 / 1e3),
    },
    Series {
        name: "tejo_actor_state_bytes",
        help: "The size of its state in the latest checkpoint.",
        value: |actor| Some(actor.state_bytes as f64),
    },
    Series {
        name: "tejo_actor_reconnecting",
        help: "1 while a connector has lost its server.",
        value: |actor| Some(actor.reconnecting.into()),
    },
];

const SOURCE_SERIES: &[Series<SourceStats>] = &[
    Series {
        name: "tejo_source_event_time_lag_seconds",
        help: "How far its watermark is behind the wall clock.",
        value: |source| Some(source.event_time_lag?.as_secs_f64()),
    },
    Series {
        name: "tejo_source_watermark_stalled_seconds",
        help: "How long its watermark has stood still.",
        value: |source| Some(source.watermark_stalled_for?.as_secs_f64()),
    },
    Series {
        name: "tejo_source_silent_seconds",
        help: "How long it has given no record, although the pipeline would have taken one.",
        value: |source| Some(source.silent_for.as_secs_f64()),
    },
    Series {
        name: "tejo_source_paused",
        help: "1 while it is paused because it is ahead of another source in event time.",
        value: |source| Some(source.is_paused.into()),
    },
];

const CHANNEL_SERIES: &[Series<ChannelTotals>] = &[
    Series {
        name: "tejo_channel_records_total",
        help: "Records sent from an operator to an actor.",
        value: |totals| Some(totals.records),
    },
    Series {
        name: "tejo_channel_sent_bytes_total",
        help: "Bytes of those that came from another node.",
        value: |totals| totals.is_in_cluster.then_some(totals.bytes),
    },
    Series {
        name: "tejo_channel_batches_total",
        help: "Batches sent from an operator to an actor.",
        value: |totals| Some(totals.batches),
    },
    Series {
        name: "tejo_channel_fill_ratio",
        help: "The share of those channels' credits that is in use.",
        value: |totals| Some(totals.depth / totals.credits),
    },
];

const JOURNAL_SERIES: &[Series<JournalStats>] = &[
    Series {
        name: "tejo_journal_entries_total",
        help: "Batches written to a journal.",
        value: |journal| Some(journal.entries as f64),
    },
    Series {
        name: "tejo_journal_written_bytes_total",
        help: "Their size.",
        value: |journal| Some(journal.bytes as f64),
    },
    Series {
        name: "tejo_journal_write_seconds_total",
        help: "Time spent writing and syncing them.",
        value: |journal| Some(journal.took.as_secs_f64()),
    },
    Series {
        name: "tejo_journal_segments",
        help: "Segments of up to 16 MiB on disk at the last write.",
        value: |journal| Some(journal.segments as f64),
    },
];

/// All channels from one operator into one actor. The number of single channels grows with the
/// square of the parallelism, so only their sums are reported.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ChannelGroup<'a> {
    from_operator: &'a str,
    to_operator: &'a str,
    to_instance: &'a str,
}

impl<'a> ChannelGroup<'a> {
    fn of(channel: &'a ChannelStats) -> Self {
        // An actor's id is `operator/instance`.
        let (from_operator, _) = channel.from.rsplit_once('/').unwrap_or_default();
        let (to_operator, to_instance) = channel.to.rsplit_once('/').unwrap_or_default();
        Self {
            from_operator,
            to_operator,
            to_instance,
        }
    }
}

/// The sums over a [`ChannelGroup`].
#[derive(Default)]
struct ChannelTotals {
    records: f64,
    batches: f64,
    depth: f64,
    credits: f64,
    bytes: f64,
    /// Outside a cluster no bytes cross a network, and their series is left out.
    is_in_cluster: bool,
}

/// Adds all series of one job.
pub(super) fn add_job(families: &mut MetricFamilies, job: &ManagedJob) {
    let view = JobView::of(job);
    let status = view.status();
    let run = view.latest_run().cloned();
    let observation = view.into_monotonic_observation();

    for candidate in JobStatus::ALL {
        families.add_number(
            "tejo_pipeline_state",
            "1 for the state that a pipeline is in.",
            &[("pipeline", job.name()), ("state", candidate.name())],
            (candidate == status).into(),
        );
    }
    if let Some(observation) = observation {
        add_observation(families, &observation);
    }
    if let Some(run) = run {
        add_latencies(families, job.name(), &run.monitor.latencies());
    }
}

fn add_series<T>(families: &mut MetricFamilies, table: &[Series<T>], labels: Labels<'_>, of: &T) {
    for series in table {
        if let Some(value) = (series.value)(of) {
            families.add_number(series.name, series.help, labels, value);
        }
    }
}

fn add_observation(families: &mut MetricFamilies, observation: &Observation) {
    let pipeline = &*observation.name;
    add_series(
        families,
        PIPELINE_SERIES,
        &[("pipeline", pipeline)],
        observation,
    );

    for actor in &observation.actors {
        add_actor(families, pipeline, actor);
    }
    add_channels(families, observation);
    add_wait(families, observation);
    for source in &observation.sources {
        add_source(families, pipeline, source);
    }
    for journal in &observation.journals {
        let labels = [("pipeline", pipeline), ("source", &journal.source)];
        add_series(families, JOURNAL_SERIES, &labels, journal);
    }
    for metric in &observation.metrics {
        add_app_metric(families, pipeline, metric);
    }
}

fn add_wait(families: &mut MetricFamilies, observation: &Observation) {
    let present = observation.waiting.as_ref().map(|wait| wait.cause);
    for &cause in WaitCause::ALL {
        families.add_number(
            "tejo_pipeline_wait_cause",
            "1 for the reason why a pipeline produces nothing.",
            &[("pipeline", &observation.name), ("cause", cause.name())],
            (Some(cause) == present).into(),
        );
    }
}

fn add_source(families: &mut MetricFamilies, pipeline: &str, source: &SourceStats) {
    let labels = [("pipeline", pipeline), ("source", &source.id)];
    add_series(families, SOURCE_SERIES, &labels, source);
    if let Some(lag) = source.lag {
        families.add_number(
            "tejo_source_lag",
            "What it has yet to read, in the unit that the label names.",
            &[labels[0], labels[1], ("unit", lag.unit.name())],
            lag.amount as f64,
        );
    }
}

fn add_actor(families: &mut MetricFamilies, pipeline: &str, actor: &ActorStats) {
    // The instance's label is `actor`, because Prometheus uses the label `instance` itself.
    let labels = [
        ("pipeline", pipeline),
        ("operator", &actor.operator),
        ("actor", &actor.instance.to_string()),
    ];
    add_series(families, ACTOR_SERIES, &labels, actor);

    // Each actor reports the restarts of its whole operator.
    if actor.instance == 0 {
        families.add_number(
            "tejo_operator_restarts_total",
            "Restarts that it caused.",
            &[("pipeline", pipeline), ("operator", &actor.operator)],
            actor.restarts as f64,
        );
    }
}

fn add_channels(families: &mut MetricFamilies, observation: &Observation) {
    let first_actor = observation.actors.first();
    let is_in_cluster = first_actor.is_some_and(|actor| actor.node.is_some());

    let mut groups = BTreeMap::<ChannelGroup<'_>, ChannelTotals>::new();
    for channel in &observation.channels {
        let totals = groups.entry(ChannelGroup::of(channel)).or_default();
        totals.records += channel.records as f64;
        totals.batches += channel.batches as f64;
        totals.depth += f64::from(channel.depth);
        totals.credits += f64::from(channel.credits);
        totals.bytes += channel.bytes as f64;
        totals.is_in_cluster = is_in_cluster;
    }

    for (group, totals) in groups {
        let labels = [
            ("pipeline", &*observation.name),
            ("from", group.from_operator),
            ("to", group.to_operator),
            ("actor", group.to_instance),
        ];
        add_series(families, CHANNEL_SERIES, &labels, &totals);
    }
}

fn add_app_metric(families: &mut MetricFamilies, pipeline: &str, metric: &Metric) {
    let labels = [("pipeline", pipeline)];
    // The app's own name may have the suffix already, and only a counter's may end in `_total`.
    let name_with = |suffix: &str| {
        let stem = metric.name.trim_end_matches("_total");
        format!("tejo_app_{}{suffix}", stem.trim_end_matches(suffix))
    };

    match metric.value {
        MetricValue::Counter(count) => {
            let help = "A counter of the app's own.";
            families.add_number(&name_with("_total"), help, &labels, count as f64);
        }
        MetricValue::Gauge(value) => {
            let help = "A gauge of the app's own.";
            families.add_number(&name_with(""), help, &labels, value);
        }
        MetricValue::Timer(Some(times)) => {
            let help = "A timer of the app's own.";
            families.add_summary(&name_with("_seconds"), help, &labels, times);
        }
        _ => {}
    }
}

fn add_latencies(families: &mut MetricFamilies, pipeline: &str, latencies: &Latencies) {
    let labels = [("pipeline", pipeline)];
    families.add_histogram(
        "tejo_event_time_latency_seconds",
        "From the event time of a result's newest input until it reached a sink.",
        &labels,
        &latencies.event_time,
    );
    families.add_histogram(
        "tejo_processing_time_latency_seconds",
        "From when a result's newest input was read until it reached a sink.",
        &labels,
        &latencies.processing_time,
    );
}
