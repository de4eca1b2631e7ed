//! Collects the series of one scrape, in the form that the `prometheus` crate encodes.

use std::{collections::BTreeMap, time::Duration};

use prometheus::{
    TextEncoder,
    proto::{
        Bucket, Counter, Gauge, Histogram, LabelPair, Metric, MetricFamily, MetricType, Quantile,
        Summary,
    },
};
use tejo_core::{Percentiles, engine::Durations};

/// The upper bounds of the latency histograms' buckets, in seconds.
const BUCKET_BOUNDS: [f64; 18] = [
    0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0,
    60.0, 300.0, 3600.0,
];

/// The labels of a series, each as a name and a value.
pub(super) type Labels<'a> = &'a [(&'a str, &'a str)];

/// The series of one scrape, grouped by their metric's name.
#[derive(Default)]
pub(super) struct MetricFamilies(BTreeMap<String, MetricFamily>);

impl MetricFamilies {
    /// Adds a counter if the name ends in `_total`, and otherwise a gauge.
    pub(super) fn add_number(&mut self, name: &str, help: &str, labels: Labels<'_>, value: f64) {
        let mut metric = labelled(labels);
        if name.ends_with("_total") {
            let mut counter = Counter::default();
            counter.set_value(value);
            metric.set_counter(counter);
            self.add(name, help, MetricType::COUNTER, metric);
        } else {
            let mut gauge = Gauge::default();
            gauge.set_value(value);
            metric.set_gauge(gauge);
            self.add(name, help, MetricType::GAUGE, metric);
        }
    }

    /// Adds a histogram, unless `durations` is empty.
    pub(super) fn add_histogram(
        &mut self,
        name: &str,
        help: &str,
        labels: Labels<'_>,
        durations: &Durations,
    ) {
        let Some(times) = durations.percentiles() else {
            return;
        };
        let bucket = |bound| {
            let mut bucket = Bucket::default();
            bucket.set_upper_bound(bound);
            bucket.set_cumulative_count(durations.count_within(Duration::from_secs_f64(bound)));
            bucket
        };

        let mut histogram = Histogram::default();
        histogram.set_sample_count(times.count);
        histogram.set_sample_sum(total_seconds(times));
        histogram.set_bucket(BUCKET_BOUNDS.map(bucket).into());

        let mut metric = labelled(labels);
        metric.set_histogram(histogram);
        self.add(name, help, MetricType::HISTOGRAM, metric);
    }

    pub(super) fn add_summary(
        &mut self,
        name: &str,
        help: &str,
        labels: Labels<'_>,
        times: Percentiles,
    ) {
        let mut summary = Summary::default();
        summary.set_sample_count(times.count);
        summary.set_sample_sum(total_seconds(times));
        summary.set_quantile(vec![
            quantile(0.5, times.p50),
            quantile(0.99, times.p99),
            quantile(0.999, times.p999),
        ]);

        let mut metric = labelled(labels);
        metric.set_summary(summary);
        self.add(name, help, MetricType::SUMMARY, metric);
    }

    /// Adds the usual `process_` metrics, apart from those that are there already.
    #[cfg(target_os = "linux")]
    pub(super) fn add_process_metrics(&mut self) {
        use prometheus::{core::Collector, process_collector::ProcessCollector};

        for family in ProcessCollector::for_self().collect() {
            self.0.entry(family.name().to_owned()).or_insert(family);
        }
    }

    /// Writes all series in Prometheus's text format.
    pub(super) fn encode(self) -> prometheus::Result<String> {
        let families: Vec<_> = self.0.into_values().collect();
        TextEncoder::new().encode_to_string(&families)
    }

    fn add(&mut self, name: &str, help: &str, metric_type: MetricType, metric: Metric) {
        let family = self.0.entry(name.to_owned()).or_insert_with(|| {
            let mut family = MetricFamily::default();
            family.set_name(name.to_owned());
            family.set_help(help.to_owned());
            family.set_field_type(metric_type);
            family
        });
        // Two apps may give one name to metrics of different types, and one scrape cannot have
        // both.
        if family.get_field_type() == metric_type {
            family.mut_metric().push(metric);
        }
    }
}

fn labelled(labels: Labels<'_>) -> Metric {
    let mut pairs = Vec::new();
    for &(name, value) in labels {
        let mut pair = LabelPair::default();
        pair.set_name(name.to_owned());
        pair.set_value(value.to_owned());
        pairs.push(pair);
    }

    let mut metric = Metric::default();
    metric.set_label(pairs);
    metric
}

fn quantile(share: f64, time: Duration) -> Quantile {
    let mut quantile = Quantile::default();
    quantile.set_quantile(share);
    quantile.set_value(time.as_secs_f64());
    quantile
}

fn total_seconds(times: Percentiles) -> f64 {
    times.mean.as_secs_f64() * times.count as f64
}
