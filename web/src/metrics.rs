//! `/metrics`. Every series is made at the scrape from the pipelines that there are, so none
//! outlives its pipeline.

use std::{collections::BTreeMap, time::Duration};

use prometheus::{
    TextEncoder,
    proto::{
        Bucket, Counter, Gauge, Histogram, LabelPair, Metric, MetricFamily, MetricType, Quantile,
        Summary,
    },
};
use tejo_core::{ActorStats, MetricValue, Observation, Percentiles, engine::Durations};

use crate::{Status, front::Front, sampler::cpu_time, views::Look};

/// The upper bounds of the latency histograms, in seconds.
const BOUNDS: [f64; 18] = [
    0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0,
    60.0, 300.0, 3600.0,
];

const STATES: [Status; 7] = [
    Status::Starting,
    Status::Running,
    Status::Restarting,
    Status::Stopping,
    Status::Stopped,
    Status::Finished,
    Status::Failed,
];

/// A name that ends in `_total` is a counter, and any other a gauge.
type Series<T> = (&'static str, &'static str, fn(&T) -> Option<f64>);

const OF_PIPELINE: [Series<Observation>; 12] = [
    (
        "records_in_total",
        "Records read by sources. After a rollback it stands still until the replay has caught up.",
        |seen| Some(seen.totals.records_in as f64),
    ),
    ("records_out_total", "Records given to sinks.", |seen| {
        Some(seen.totals.records_out as f64)
    }),
    ("late_records_total", "Records found late.", |seen| {
        Some(seen.totals.late as f64)
    }),
    (
        "dead_letters_total",
        "Records set aside for any other reason.",
        |seen| Some(seen.totals.dead as f64),
    ),
    (
        "progress_ratio",
        "The share of the input that has been read, if it has an end.",
        |seen| seen.progress,
    ),
    (
        "checkpoints_total",
        "Checkpoints written. None is while nothing changes.",
        |seen| Some(seen.checkpoint_count as f64),
    ),
    (
        "checkpoint_duration_seconds",
        "How long the latest checkpoint took.",
        |seen| Some(seen.checkpoints.last()?.took.as_secs_f64()),
    ),
    (
        "checkpoint_size_bytes",
        "The size of the latest checkpoint.",
        |seen| Some(seen.checkpoints.last()?.bytes as f64),
    ),
    (
        "checkpoint_timestamp_seconds",
        "When the latest checkpoint was written.",
        |seen| Some(seen.checkpoints.last()?.at.millis() as f64 / 1e3),
    ),
    (
        "failovers_total",
        "Rollbacks because a node, etcd or the store was lost.",
        |seen| Some(seen.failovers as f64),
    ),
    (
        "waiting",
        "1 while it waits for nodes, a lost server or a hung actor.",
        |seen| Some(seen.waiting_for.is_some().into()),
    ),
    (
        "checkpoint_overdue",
        "1 while a checkpoint is slow.",
        |seen| Some(seen.checkpoint_held_by.is_some().into()),
    ),
];

const OF_ACTOR: [Series<ActorStats>; 11] = [
    (
        "records_in_total",
        "Records received, replayed ones too.",
        |actor| Some(actor.records_in as f64),
    ),
    (
        "records_out_total",
        "Records sent, replayed ones too.",
        |actor| Some(actor.records_out as f64),
    ),
    ("late_records_total", "Records found late.", |actor| {
        Some(actor.late as f64)
    }),
    (
        "dead_letters_total",
        "Records set aside for any other reason.",
        |actor| Some(actor.dead as f64),
    ),
    ("busy_seconds_total", "Time spent working.", |actor| {
        Some(actor.busy.as_secs_f64())
    }),
    (
        "blocked_seconds_total",
        "Time spent waiting for the actors after it.",
        |actor| Some(actor.blocked.as_secs_f64()),
    ),
    (
        "idle_seconds_total",
        "Time spent waiting for input or for its thread.",
        |actor| Some(actor.idle.as_secs_f64()),
    ),
    ("queued_batches", "Batches that wait for it.", |actor| {
        Some(actor.queue_depth.into())
    }),
    (
        "watermark_timestamp_seconds",
        "No older record will come.",
        |actor| Some(actor.watermark?.millis() as f64 / 1e3),
    ),
    (
        "state_bytes",
        "The size of its state in the latest checkpoint.",
        |actor| Some(actor.state_bytes as f64),
    ),
    (
        "reconnecting",
        "1 while a connector has lost its server.",
        |actor| Some(actor.reconnecting.into()),
    ),
];

type Labels<'a> = &'a [(&'a str, &'a str)];

#[derive(Default)]
struct Families(BTreeMap<String, MetricFamily>);

impl Families {
    fn add(
        &mut self,
        (name, help, kind): (&str, &str, MetricType),
        labels: Labels<'_>,
        mut metric: Metric,
    ) {
        let family = self.0.entry(name.to_owned()).or_insert_with(|| {
            let mut family = MetricFamily::default();
            family.set_name(name.to_owned());
            family.set_help(help.to_owned());
            family.set_field_type(kind);
            family
        });
        let pair = |(name, value): &(&str, &str)| {
            let mut pair = LabelPair::default();
            pair.set_name((*name).to_owned());
            pair.set_value((*value).to_owned());
            pair
        };
        metric.set_label(labels.iter().map(pair).collect());
        // Two apps may give one name to metrics of different kinds, and one scrape cannot have
        // both.
        if family.get_field_type() == kind {
            family.mut_metric().push(metric);
        }
    }

    fn number(&mut self, name: &str, help: &str, labels: Labels<'_>, value: f64) {
        let mut metric = Metric::default();
        let mut counter = Counter::default();
        let mut gauge = Gauge::default();
        counter.set_value(value);
        gauge.set_value(value);
        metric.set_counter(counter);
        metric.set_gauge(gauge);
        self.add(
            (
                name,
                help,
                if name.ends_with("_total") {
                    MetricType::COUNTER
                } else {
                    MetricType::GAUGE
                },
            ),
            labels,
            metric,
        );
    }

    fn table<T>(&mut self, prefix: &str, table: &[Series<T>], labels: Labels<'_>, of: &T) {
        for (name, help, value) in table
            .iter()
            .filter_map(|(name, help, value)| Some((name, help, value(of)?)))
        {
            self.number(&format!("{prefix}_{name}"), help, labels, value);
        }
    }

    fn histogram(&mut self, name: &str, help: &str, labels: Labels<'_>, durations: &Durations) {
        let mut metric = Metric::default();
        let mut histogram = Histogram::default();
        let Some(Percentiles { count, mean, .. }) = durations.percentiles() else {
            return;
        };
        histogram.set_sample_count(count);
        histogram.set_sample_sum(mean.as_secs_f64() * count as f64);
        let bucket = |bound| {
            let mut bucket = Bucket::default();
            bucket.set_upper_bound(bound);
            bucket.set_cumulative_count(durations.count_within(Duration::from_secs_f64(bound)));
            bucket
        };
        histogram.set_bucket(BOUNDS.map(bucket).into());
        metric.set_histogram(histogram);
        self.add((name, help, MetricType::HISTOGRAM), labels, metric);
    }

    fn summary(&mut self, name: &str, help: &str, labels: Labels<'_>, times: Percentiles) {
        let mut metric = Metric::default();
        let mut summary = Summary::default();
        summary.set_sample_count(times.count);
        summary.set_sample_sum(times.mean.as_secs_f64() * times.count as f64);
        let quantile = |(share, time): (f64, Duration)| {
            let mut quantile = Quantile::default();
            quantile.set_quantile(share);
            quantile.set_value(time.as_secs_f64());
            quantile
        };
        summary.set_quantile(
            [(0.5, times.p50), (0.99, times.p99), (0.999, times.p999)]
                .map(quantile)
                .into(),
        );
        metric.set_summary(summary);
        self.add((name, help, MetricType::SUMMARY), labels, metric);
    }

    fn pipeline(&mut self, seen: &Observation) {
        let pipeline = ("pipeline", &*seen.name);
        self.table("tejo_pipeline", &OF_PIPELINE, &[pipeline], seen);
        for actor in &seen.actors {
            // Prometheus uses the label `instance` itself.
            let labels = [
                pipeline,
                ("operator", &actor.operator),
                ("actor", &actor.instance.to_string()),
            ];
            self.table("tejo_actor", &OF_ACTOR, &labels, actor);
            if actor.instance == 0 {
                self.number(
                    "tejo_operator_restarts_total",
                    "Restarts that it caused.",
                    &labels[..2],
                    actor.restarts as f64,
                );
            }
        }
        // Channels grow with the square of the parallelism, so those into one actor from one
        // operator are summed.
        let mut channels = BTreeMap::<_, [f64; 5]>::new();
        for channel in &seen.channels {
            let from = channel.from.rsplit_once('/').unwrap_or_default();
            let to = channel.to.rsplit_once('/').unwrap_or_default();
            let own = [
                channel.records as f64,
                channel.batches as f64,
                channel.depth.into(),
                channel.credits.into(),
                channel.bytes as f64,
            ];
            for (sum, own) in channels
                .entry((from.0, to))
                .or_default()
                .iter_mut()
                .zip(own)
            {
                *sum += own;
            }
        }
        for ((from, (to, actor)), [records, batches, depth, credits, bytes]) in channels {
            let labels = [pipeline, ("from", from), ("to", to), ("actor", actor)];
            self.number(
                "tejo_channel_records_total",
                "Records sent from an operator to an actor.",
                &labels,
                records,
            );
            if seen.actors.iter().take(1).any(|actor| actor.node.is_some()) {
                self.number(
                    "tejo_channel_sent_bytes_total",
                    "Bytes of those that came from another node.",
                    &labels,
                    bytes,
                );
            }
            self.number(
                "tejo_channel_batches_total",
                "Batches sent from an operator to an actor.",
                &labels,
                batches,
            );
            self.number(
                "tejo_channel_fill_ratio",
                "The share of those channels' credits that is in use.",
                &labels,
                depth / credits,
            );
        }
        for journal in &seen.journals {
            let labels = [pipeline, ("source", &journal.source)];
            self.number(
                "tejo_journal_entries_total",
                "Batches written to a journal.",
                &labels,
                journal.entries as f64,
            );
            self.number(
                "tejo_journal_written_bytes_total",
                "Their size.",
                &labels,
                journal.bytes as f64,
            );
            self.number(
                "tejo_journal_write_seconds_total",
                "Time spent writing and syncing them.",
                &labels,
                journal.took.as_secs_f64(),
            );
            self.number(
                "tejo_journal_segments",
                "Segments of up to 16 MiB on disk at the last write.",
                &labels,
                journal.segments as f64,
            );
        }
        for metric in &seen.metrics {
            let name = |ending| {
                format!(
                    "tejo_app_{}{ending}",
                    metric
                        .name
                        .trim_end_matches("_total")
                        .trim_end_matches(ending)
                )
            };
            match metric.value {
                MetricValue::Counter(count) => self.number(
                    &name("_total"),
                    "A counter of the app's own.",
                    &[pipeline],
                    count as f64,
                ),
                MetricValue::Gauge(value) => {
                    self.number(&name(""), "A gauge of the app's own.", &[pipeline], value)
                }
                MetricValue::Timer(Some(times)) => self.summary(
                    &name("_seconds"),
                    "A timer of the app's own.",
                    &[pipeline],
                    times,
                ),
                _ => {}
            }
        }
    }
}

pub(crate) fn scrape(front: &Front) -> prometheus::Result<String> {
    let mut families = Families::default();
    families.number(
        "tejo_build_info",
        "Always 1, with the version of Tejo.",
        &[("version", env!("CARGO_PKG_VERSION"))],
        1.0,
    );
    // The collector's own counts whole seconds.
    families.number(
        "process_cpu_seconds_total",
        "User and system time spent.",
        &[],
        cpu_time().as_secs_f64(),
    );
    #[cfg(target_os = "linux")]
    for family in prometheus::core::Collector::collect(
        &prometheus::process_collector::ProcessCollector::for_self(),
    ) {
        families.0.entry(family.name().to_owned()).or_insert(family);
    }
    if let Some(cluster) = &front.cluster {
        let own = cluster.own_status();
        let has_leader = cluster.leader().is_some();
        let labels = [("node", &*own.id)];
        families.number(
            "tejo_node_leads",
            "1 on the node that supervises the pipelines, and has their metrics.",
            &labels,
            own.leads.into(),
        );
        families.number(
            "tejo_node_has_leader",
            "1 while it holds its lease and knows of a leader.",
            &labels,
            has_leader.into(),
        );
        families.number(
            "tejo_node_sent_bytes_total",
            "Bytes sent to other nodes.",
            &labels,
            own.bytes_sent as f64,
        );
        for node in front.leading().iter().flat_map(|_| front.nodes()) {
            let labels = [("node", &*node.id)];
            families.number(
                "tejo_cluster_node_usable",
                "1 for a member that can take actors.",
                &labels,
                (node.problem.is_none() && !node.draining).into(),
            );
            families.number(
                "tejo_cluster_node_actors",
                "The actors on a member.",
                &labels,
                node.actors as f64,
            );
        }
    }
    for entry in front.leading().iter().flat_map(|registry| registry.all()) {
        let run = entry.run();
        let look = Look::at(&entry);
        let pipeline = ("pipeline", &*entry.name);
        for state in STATES {
            let labels = [pipeline, ("state", &format!("{state:?}").to_lowercase())];
            families.number(
                "tejo_pipeline_state",
                "1 for the state that a pipeline is in.",
                &labels,
                (look.state() == state).into(),
            );
        }
        if let Some(mut seen) = look.into_observation() {
            let mut live = entry.live.lock();
            // A run that has begun meanwhile must not inherit the totals of the one before.
            if live.run.as_ref().map(|run| &run.monitor) == run.as_ref().map(|run| &run.monitor) {
                seen.totals = live.history.rising_totals(seen.totals);
            }
            drop(live);
            families.pipeline(&seen);
        }
        if let Some(latencies) = run.map(|run| run.monitor.latencies()) {
            let help = "From the event time of a result's newest input until it reached a sink.";
            families.histogram(
                "tejo_event_time_latency_seconds",
                help,
                &[pipeline],
                &latencies.event_time,
            );
            let help = "From when a result's newest input was read until it reached a sink.";
            families.histogram(
                "tejo_processing_time_latency_seconds",
                help,
                &[pipeline],
                &latencies.processing_time,
            );
        }
    }
    TextEncoder::new().encode_to_string(&families.0.into_values().collect::<Vec<_>>())
}
