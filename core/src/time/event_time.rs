//! The operator that gives records their event time and sets the late ones aside.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;

use super::{Clerk, NO_TIME, Span, Timestamp, timeline::Before, whole_millis};
use crate::{
    Data, Error, Result, Stream,
    batch::{AnyBatch, Batch},
    channel::Output,
    graph::{Role, Spec, Timing, Wiring},
    runtime::{Context, Operator},
    screening::Screening,
    state::{Restored, Snapshot},
};

type TimeOf<T> = Arc<dyn Fn(&[T], &mut Vec<i64>) + Send + Sync>;

/// How a stream gets its event time, for [`Stream::event_time_with`].
#[must_use]
pub struct EventTime<T> {
    time_of: TimeOf<T>,
    max_delay: Duration,
    max_future: Option<Duration>,
    idle_timeout: Option<Duration>,
}

impl<T> EventTime<T> {
    /// Takes each record's time from `time`, and tolerates `max_delay` of disorder in each partition.
    pub fn new<I: Into<Timestamp>>(time: impl Fn(&T) -> I + Send + Sync + 'static, max_delay: Duration) -> Self {
        let time_of: TimeOf<T> =
            Arc::new(move |records, times| times.extend(records.iter().map(|record| time(record).into().millis())));
        Self { time_of, max_delay, max_future: None, idle_timeout: None }
    }

    /// Overrides [`Pipeline::max_future`](crate::Pipeline::max_future) for this stream.
    pub fn max_future(self, max_future: Duration) -> Self {
        Self { max_future: Some(max_future), ..self }
    }

    /// Overrides [`Pipeline::idle_timeout`](crate::Pipeline::idle_timeout) for this stream.
    pub fn idle_timeout(self, timeout: Duration) -> Self {
        Self { idle_timeout: Some(timeout), ..self }
    }
}

impl<T: Data> Stream<T> {
    /// Gives each record an event time: a [`Timestamp`], or epoch milliseconds.
    ///
    /// A record is late when it is more than `max_delay` behind the newest earlier record of its own partition.
    /// Late records become dead letters, unless [`late_records`](Self::late_records) takes them.
    ///
    /// This must come between a source and the first step that regroups records. Stateless steps may come before it.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// let timed = pipeline.source("in", items([5000, 4500, 3000])).event_time(|millis| *millis, Duration::from_secs(1));
    /// let (late, on_time) = (timed.late_records().collect("late"), timed.collect("on_time"));
    /// pipeline.run()?;
    /// assert_eq!((on_time.take(), late.take()), (vec![5000, 4500], vec![3000]));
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
        let delay = self.site().check(whole_millis("the maximum delay", rule.max_delay)).unwrap_or(0);
        let timing = Timing { delay, idle_timeout: rule.idle_timeout };
        // The sources of a union are judged apart.
        self.each_branch(|branch| {
            let (time_of, max_future) = (rule.time_of.clone(), rule.max_future);
            let spec = Spec::new("event_time").role(Role::EventTime(timing)).in_order().incidental_state();
            let node = branch.then(spec, move |setup| {
                let clerk = setup.clerk().ok_or_else(|| Error::usage("event time has no source"))?;
                Ok(Judge {
                    time_of: time_of.clone(),
                    clerk,
                    tolerance: delay + setup.grace(),
                    max_future: max_future.unwrap_or(setup.settings().max_future),
                    screening: Screening::new(setup),
                    out: setup.output(0),
                    late: setup.is_connected(1).then(|| setup.output(1)),
                    times: Vec::new(),
                    turn_newest: NO_TIME,
                    before: None,
                    reported: false,
                })
            });
            node.output("out")
        })
    }

    /// The records that [`event_time`](Self::event_time) found late, instead of making them dead letters.
    ///
    /// Call it on the stream that `event_time` returns. The late stream has no event time.
    pub fn late_records(&self) -> Self {
        self.sibling("late", |role| matches!(role, Role::EventTime(_)), "call `late_records` right after `event_time`")
    }
}

struct Judge<T> {
    time_of: TimeOf<T>,
    clerk: Clerk,
    tolerance: i64,
    max_future: Duration,
    screening: Screening,
    out: Output<T>,
    late: Option<Output<T>>,
    times: Vec<i64>,
    /// The newest acceptable time in this turn so far.
    turn_newest: i64,
    /// Kept up to date while the turn lasts.
    before: Option<Before>,
    reported: bool,
}

impl<T: Data> Judge<T> {
    fn why_impossible(&self, time: i64) -> String {
        let shown = Timestamp::from_millis(time);
        if time < Timestamp::MIN.millis() {
            return format!("its time, {shown}, is before the year 1; times are epoch milliseconds");
        }
        let limit = Span(self.max_future);
        format!(
            "its time, {shown}, is more than {limit} in the future; check that times are in milliseconds, or set \
             `--epoch`, and that the producer's clock is right, or raise `max_future`"
        )
    }
}

#[async_trait(?Send)]
impl<T: Data> Operator for Judge<T> {
    async fn start(&mut self, restored: Restored, _: &Context) -> Result {
        self.screening.restore(&restored)
    }

    async fn on_batch(&mut self, _: usize, batch: AnyBatch, cx: &Context) -> Result {
        let mut batch = batch.into_typed::<T>();
        let Some(turn) = cx.turn() else { return Err(Error::permanent("records reached event time out of turn")) };
        self.times.clear();
        (self.time_of)(&batch.records, &mut self.times);

        // A virtual clock starts in 1970, and tests should not have to move it to the dates in their records.
        let now = if cx.clock().is_virtual() { Timestamp::now() } else { Timestamp::from_millis(cx.now()) };
        let possible = Timestamp::MIN.millis()..=(now + self.max_future).min(Timestamp::MAX).millis();
        let newest = self.times.iter().copied().filter(|time| possible.contains(time)).max();
        self.turn_newest = self.turn_newest.max(newest.unwrap_or(NO_TIME));
        if turn.last {
            // Reporting before waiting lets later turns be judged without waiting for this actor to run again.
            self.clerk.report(turn.number, self.turn_newest);
            self.reported = true;
        }
        let Before { mut newest, watermark } = match self.before {
            Some(before) => before,
            None => cx.idly(self.clerk.before(turn.number)).await?,
        };

        let mut refused = Vec::new();
        for (index, (&time, stamp)) in self.times.iter().zip(&mut batch.stamps).enumerate() {
            if possible.contains(&time) && time + self.tolerance >= newest && time >= watermark {
                newest = newest.max(time);
                stamp.time = time;
            } else {
                refused.push((index, newest));
            }
        }
        self.before = Some(Before { newest, watermark });
        if refused.is_empty() {
            self.screening.passed();
            self.out.send(batch);
            return Ok(());
        }

        let mut kept = Batch::with_capacity(batch.records.len() - refused.len());
        let mut refused = refused.into_iter().peekable();
        for (index, (record, stamp)) in batch.into_iter().enumerate() {
            let time = self.times[index];
            let Some((_, newest)) = refused.next_if(|(refused, _)| *refused == index) else {
                self.screening.passed();
                kept.push(record, stamp);
                continue;
            };
            if !possible.contains(&time) {
                let reason = self.why_impossible(time);
                self.screening.failed(&reason, stamp, cx);
                cx.dead_letter(&record, stamp, reason).await?;
            } else if let Some(late) = &self.late {
                cx.count_late();
                late.emit(record, stamp).await;
            } else {
                let behind = |mark: i64| Span::millis(mark.abs_diff(time));
                let reason = if time + self.tolerance < newest {
                    let (behind, allowed) = (behind(newest), Span::millis(self.tolerance as u64));
                    format!("late: {behind} behind an earlier record, and {allowed} is allowed; raise `max_delay`")
                } else {
                    let behind = behind(watermark);
                    format!(
                        "late: {behind} behind the watermark, which moved on while its partition was idle or unknown"
                    )
                };
                cx.late_letter(&record, stamp, reason).await?;
            }
        }
        self.out.send(kept);
        Ok(())
    }

    /// Watermarks begin here.
    async fn on_watermark(&mut self, _: i64, _: &Context) -> Result {
        Ok(())
    }

    async fn on_turn_end(&mut self, turn: u64, cx: &Context) -> Result {
        if !std::mem::take(&mut self.reported) {
            self.clerk.report(turn, self.turn_newest);
        }
        (self.turn_newest, self.before) = (NO_TIME, None);
        cx.advance_watermark(cx.idly(self.clerk.close(turn)).await?);
        self.screening.end_turn(turn).await
    }

    async fn on_end(&mut self, _: &Context) -> Result {
        self.screening.end().await
    }

    async fn snapshot(&mut self, snapshot: &mut Snapshot, _: &Context) -> Result {
        self.screening.save(snapshot)
    }
}
