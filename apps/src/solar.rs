//! The quality of each solar sensor's readings, window by window.

use std::ops::RangeInclusive;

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

/// More than the sun gives at the ground, in W/m².
fn full_sun() -> f64 {
    1500.0
}

#[derive(Serialize, Deserialize)]
struct Reading {
    /// A `CompactString` holds a short name without an allocation.
    sensor: CompactString,
    time: Timestamp,
    value: f64,
}

#[derive(Serialize, Deserialize)]
struct QualityRow {
    sensor: CompactString,
    start: i64,
    end: i64,
    count: u64,
    faults: u64,
    /// The mean of the good values, if there are any.
    mean: Option<f64>,
    /// The greatest good value, if there is any.
    max: Option<f64>,
}

impl QualityRow {
    fn of(window: Windowed<CompactString, Totals>) -> Self {
        let totals = window.value;
        let has_good_values = totals.good > 0;
        Self {
            sensor: window.key,
            start: window.start,
            end: window.end,
            count: totals.good + totals.faults,
            faults: totals.faults,
            mean: has_good_values.then(|| totals.sum / totals.good as f64),
            max: has_good_values.then_some(totals.max),
        }
    }
}

/// Counts good values and faults.
struct Quality {
    good_values: RangeInclusive<f64>,
}

/// A window's state. `sum` and `max` cover only the good values.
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
        if self.good_values.contains(&value) {
            totals.good += 1;
            totals.sum += value;
            totals.max = totals.max.max(value);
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

        let slide = self.slide.unwrap_or(self.window);
        let quality = Quality {
            good_values: min..=max,
        };
        pipeline
            .source("readings", read::<Reading>(self.r#in)?)
            .event_time(|reading| reading.time, self.max_delay.into())
            .key_by(|reading| reading.sensor.clone())
            .window(Sliding::of(self.window.into(), slide.into()))
            .aggregate("quality", quality)
            .map(QualityRow::of)
            .sink("out", write(self.out)?);
        Ok(())
    }
}
