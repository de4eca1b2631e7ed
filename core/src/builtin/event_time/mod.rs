//! How a stream gets its event time.

mod assigner;
mod tolerance;

use std::{sync::Arc, time::Duration};

use assigner::{TimeOf, WatermarkAssigner};

use crate::{
    base::{Timestamp, whole_millis},
    data::Data,
    graph::{Stream, StreamExt},
    plan::{EventTimeSettings, OperatorRole, OperatorSpec},
};

/// How a stream gets its event time, for [`Stream::event_time_with`].
#[must_use]
pub struct EventTime<T> {
    time_of: TimeOf<T>,
    max_delay: Duration,
    max_future: Option<Duration>,
    idle_timeout: Option<Duration>,
    idle_keeps_time: bool,
}

impl<T> EventTime<T> {
    /// Takes each record's time from `time`, and tolerates `max_delay` of disorder in each
    /// partition.
    pub fn new<I: Into<Timestamp>>(
        time: impl Fn(&T) -> I + Send + Sync + 'static,
        max_delay: Duration,
    ) -> Self {
        let time_of: TimeOf<T> = Arc::new(move |records, times| {
            times.extend(records.iter().map(|record| time(record).into().millis()))
        });
        Self {
            time_of,
            max_delay,
            max_future: None,
            idle_timeout: None,
            idle_keeps_time: false,
        }
    }

    /// Overrides [`Pipeline::max_future`](crate::Pipeline::max_future) for this stream.
    pub fn max_future(self, max_future: Duration) -> Self {
        Self {
            max_future: Some(max_future),
            ..self
        }
    }

    /// Overrides [`Pipeline::idle_timeout`](crate::Pipeline::idle_timeout) for this stream.
    pub fn idle_timeout(self, timeout: Duration) -> Self {
        Self {
            idle_timeout: Some(timeout),
            ..self
        }
    }

    /// Sets [`Pipeline::idle_keeps_time`](crate::Pipeline::idle_keeps_time) for this stream alone.
    pub fn idle_keeps_time(self) -> Self {
        Self {
            idle_keeps_time: true,
            ..self
        }
    }
}

impl<T: Data> Stream<T> {
    /// Gives each record an event time: a [`Timestamp`], or epoch milliseconds.
    ///
    /// A record is late when it is more than `max_delay` behind the newest earlier record of its
    /// own partition. Late records become dead letters, unless [`late_records`](Self::late_records)
    /// takes them.
    ///
    /// This must come between a source and the first step that regroups records. Stateless steps
    /// may come before it. So may `dedup`, whose copies are then neither late nor move the
    /// watermark. It keeps the order for that by running as one instance.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// let times = pipeline.source("in", items([5000, 4500, 3000]));
    /// let timed = times.event_time(|millis| *millis, Duration::from_secs(1));
    /// let late = timed.late_records().collect("late");
    /// let on_time = timed.collect("on_time");
    /// pipeline.run()?;
    /// assert_eq!(on_time.take(), [5000, 4500]);
    /// assert_eq!(late.take(), [3000]);
    /// # Ok::<(), tejo::Error>(())
    /// ```
    pub fn event_time<I: Into<Timestamp>>(
        self,
        time: impl Fn(&T) -> I + Send + Sync + 'static,
        max_delay: Duration,
    ) -> Self {
        self.event_time_with(EventTime::new(time, max_delay))
    }

    /// As [`event_time`](Self::event_time), with more settings.
    pub fn event_time_with(self, rule: EventTime<T>) -> Self {
        let delay = whole_millis("the maximum delay", rule.max_delay);
        let delay = self.graph().check(delay).unwrap_or(0);
        let timing = EventTimeSettings {
            delay,
            idle_timeout: rule.idle_timeout,
            idle_keeps_time: rule.idle_keeps_time,
        };
        // Each source of a union gets an assigner of its own.
        self.each_branch(|branch| {
            let time_of = rule.time_of.clone();
            let max_future = rule.max_future;
            let spec = OperatorSpec::new("event_time")
                .role(OperatorRole::EventTime(timing))
                .in_order()
                .discardable_state();
            let operator = branch.then(spec, move |setup| {
                let max_future = max_future.unwrap_or(setup.settings().max_future);
                WatermarkAssigner::new(setup, time_of.clone(), delay, max_future)
            });
            operator.output("out")
        })
    }

    /// The records that [`event_time`](Self::event_time) found late, instead of making them dead
    /// letters.
    ///
    /// A record is among them if any step misses it. So one that a window takes by its allowed
    /// lateness is too, unless the stream leads only to such windows.
    ///
    /// Call it on the stream that `event_time` returns. The late stream has no event time.
    pub fn late_records(&self) -> Self {
        self.side_output(
            "late",
            |role| matches!(role, OperatorRole::EventTime(_)),
            "call `late_records` right after `event_time`",
        )
    }
}
