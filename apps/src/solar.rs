//! The quality of each solar sensor's readings, window by window.

use compact_str::CompactString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tejo::{Error, cli::App, prelude::*};

/// Counts each sensor's readings and faults in each window, with the mean and maximum of the good ones.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Solar {
    /// Readings: sensor, time and value.
    r#in: Endpoint,
    /// Where the row of each sensor and window goes.
    out: Endpoint,
    /// The size of the windows.
    #[serde(default = "one_minute")]
    window: Span,
    /// The step from one window to the next [default: their size].
    slide: Option<Span>,
    /// A value below this is a fault.
    #[serde(default)]
    min: f64,
    /// A value above this is a fault.
    #[serde(default = "full_sun")]
    max: f64,
    /// A reading more than this behind an earlier one is late.
    #[serde(default = "crate::default_max_delay")]
    max_delay: Span,
}

fn one_minute() -> Span {
    Span::secs(60)
}

fn full_sun() -> f64 {
    1500.0
}

#[derive(Serialize, Deserialize)]
struct Reading {
    /// Short names need no allocation in this type.
    sensor: CompactString,
    time: Timestamp,
    value: f64,
}

#[derive(Serialize, Deserialize)]
struct Row {
    sensor: CompactString,
    start: i64,
    end: i64,
    count: u64,
    faults: u64,
    mean: Option<f64>,
    max: Option<f64>,
}

struct Quality {
    good: std::ops::RangeInclusive<f64>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Totals {
    good: u64,
    faults: u64,
    sum: f64,
    max: f64,
}

impl Aggregate<Reading> for Quality {
    type State = Totals;
    type Output = Totals;

    fn start(&self) -> Totals {
        Totals {
            good: 0,
            faults: 0,
            sum: 0.0,
            max: f64::MIN,
        }
    }

    fn add(&self, totals: &mut Totals, Reading { value, .. }: Reading) {
        if self.good.contains(&value) {
            self.merge(
                totals,
                &Totals {
                    good: 1,
                    faults: 0,
                    sum: value,
                    max: value,
                },
            );
        } else {
            totals.faults += 1;
        }
    }

    fn merge(&self, totals: &mut Totals, later: &Totals) {
        totals.good += later.good;
        totals.faults += later.faults;
        totals.sum += later.sum;
        totals.max = totals.max.max(later.max);
    }

    fn finish(&self, totals: Totals) -> Totals {
        totals
    }
}

impl App for Solar {
    const NAME: &str = "solar";

    fn build(self, pipeline: &Pipeline) -> tejo::Result {
        let Self { min, max, .. } = self;
        if min > max {
            return Err(Error::usage(format!(
                "--min is {min} and --max is {max}, so every value would be a fault; swap them"
            )));
        }
        pipeline
            .source("readings", read::<Reading>(self.r#in)?)
            .event_time(|reading| reading.time, self.max_delay.into())
            .key_by(|reading| reading.sensor.clone())
            .window(Sliding::of(
                self.window.into(),
                self.slide.unwrap_or(self.window).into(),
            ))
            .aggregate("quality", Quality { good: min..=max })
            .map(
                |Windowed {
                     key: sensor,
                     start,
                     end,
                     value:
                         Totals {
                             good,
                             faults,
                             sum,
                             max,
                         },
                     ..
                 }| {
                    let (mean, max) = (good > 0).then(|| (sum / good as f64, max)).unzip();
                    Row {
                        sensor,
                        start,
                        end,
                        count: good + faults,
                        faults,
                        mean,
                        max,
                    }
                },
            )
            .sink("out", write(self.out)?);
        Ok(())
    }
}
