//! How users add metrics of their own to a pipeline.

use super::pipeline::Pipeline;
use crate::metrics::{Counter, Gauge, Timer};

impl Pipeline {
    /// The counter with this name, made if it is new. Clone it into the closures that count.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// let seen = pipeline.counter("seen");
    /// let latest = pipeline.gauge("latest");
    /// let parsing = pipeline.timer("parsing");
    ///
    /// let counter = seen.clone();
    /// let numbers = pipeline.source("in", items(["1.5".to_owned()])).try_map(move |text| {
    ///     counter.add(1);
    ///     parsing.time(|| text.parse::<f64>()).inspect(|number| latest.set(*number))
    /// });
    /// numbers.discard("out");
    /// let summary = pipeline.run()?;
    /// assert_eq!(seen.get(), 1);
    /// assert_eq!(summary.metrics.len(), 3);
    /// # Ok::<(), tejo::Error>(())
    /// ```
    pub fn counter(&self, name: &str) -> Counter {
        self.with_metrics(|metrics| metrics.counter(name))
    }

    /// The gauge with this name, made if it is new.
    pub fn gauge(&self, name: &str) -> Gauge {
        self.with_metrics(|metrics| metrics.gauge(name))
    }

    /// The timer with this name, made if it is new.
    pub fn timer(&self, name: &str) -> Timer {
        self.with_metrics(|metrics| metrics.timer(name))
    }
}
