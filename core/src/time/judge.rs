//! The operator that gives records their event time and sets the late ones aside.
//!
//! A turn is reported as it comes, and judged when the ledger has ruled on it. In a cluster that
//! takes a round trip, so several turns may wait for theirs at once.

use std::{
    collections::VecDeque,
    ops::RangeInclusive,
    sync::Arc,
    task::{self, Poll},
    time::Duration,
};

use async_trait::async_trait;
use futures_util::{
    FutureExt,
    future::{LocalBoxFuture, MaybeDone, maybe_done},
};

use super::{
    Clerk, NO_TIME, Span, Timestamp,
    timeline::{Before, Ruling},
};
use crate::{
    Data, Error, Result,
    batch::{AnyBatch, Batch},
    channel::{Output, Sequence},
    runtime::{Context, Operator, Setup},
    screening::InputValidator,
    state::{Restored, Snapshot},
};

/// A few milliseconds of work, which is how long a ruling can take between nodes whose cores are
/// all busy.
const CLUSTER_BACKLOG: usize = 12;

pub(super) type TimeOf<T> = Arc<dyn Fn(&[T], &mut Vec<i64>) + Send + Sync>;

pub(super) struct Judge<T> {
    time_of: TimeOf<T>,
    clerk: Clerk,
    tolerance: i64,
    /// A later operator had given results up to this time when the deployment began, and this is
    /// its id.
    closed: (i64, String),
    max_future: Duration,
    screening: InputValidator,
    out: Output<T>,
    late: Option<Output<T>>,
    docket: VecDeque<Case<T>>,
    /// How many cases may stay on the docket while more are taken.
    backlog: usize,
    /// The newest acceptable time in the turn that is coming, once any of that has come.
    coming: Option<i64>,
    is_reported: bool,
    /// For the turn that is being judged, kept up to date while it lasts.
    before: Option<Before>,
}

/// A batch, the end of a turn, or both.
struct Case<T> {
    turn: Sequence,
    records: Option<(Batch<T>, Vec<i64>, RangeInclusive<i64>)>,
    /// A turn's first case has one, and so has its last.
    ruling: MaybeDone<LocalBoxFuture<'static, Result<Ruling>>>,
}

impl<T> Case<T> {
    fn poll_ruled(&mut self, task: &mut task::Context<'_>) -> Poll<()> {
        if matches!(self.ruling, MaybeDone::Gone) {
            Poll::Ready(())
        } else {
            self.ruling.poll_unpin(task)
        }
    }
}

impl<T: Data> Judge<T> {
    pub(super) fn new(
        setup: &Setup,
        time_of: TimeOf<T>,
        tolerance: i64,
        max_future: Duration,
    ) -> Result<Self> {
        Ok(Self {
            time_of,
            clerk: setup
                .clerk()
                .ok_or_else(|| Error::usage("event time has no source"))?,
            tolerance,
            closed: (NO_TIME, String::new()),
            max_future,
            screening: InputValidator::new(setup),
            out: setup.output(0),
            late: setup.is_connected(1).then(|| setup.output(1)),
            docket: VecDeque::new(),
            backlog: if setup.settings().clustered {
                CLUSTER_BACKLOG
            } else {
                0
            },
            coming: None,
            is_reported: false,
            before: None,
        })
    }

    fn why_impossible(&self, time: i64) -> String {
        let shown = Timestamp::from_millis(time);
        if time < Timestamp::MIN.millis() {
            return format!(
                "its time, {shown}, is before the year 1; times are epoch milliseconds"
            );
        }
        let limit = Span(self.max_future);
        format!(
            "its time, {shown}, is more than {limit} in the future; check that times are in \
             milliseconds, or set `--epoch`, and that the producer's clock is right, or raise \
             `max_future`"
        )
    }

    /// `newest` is the newest time before the record in its partition.
    fn why_late(&self, time: i64, newest: i64, watermark: i64, cx: &Context) -> String {
        let behind = |mark: i64| Span::millis(mark.abs_diff(time));
        let misdated = || {
            format!(
                "if a record was dated too far ahead, start with {}",
                cx.plan().how_to_reset(cx.id())
            )
        };
        if time + self.tolerance < newest {
            let allowed = Span::millis(self.tolerance as u64);
            format!(
                "late: {behind} behind an earlier record, and {allowed} is allowed; raise \
                 `max_delay`, or {misdated}",
                behind = behind(newest),
                misdated = misdated()
            )
        } else if time < watermark {
            format!(
                "late: {behind} behind the watermark, which moved on in an earlier run, or \
                 while its partition was idle or unknown; {misdated}",
                behind = behind(watermark),
                misdated = misdated()
            )
        } else {
            let (until, operator) = &self.closed;
            format!(
                "late: operator `{operator}` has given its results up to {until}, as it does \
                 when input ends; to take further records of that time and give such results \
                 again, start with {reset}",
                until = Timestamp::from_millis(*until),
                reset = cx.plan().how_to_reset(operator)
            )
        }
    }

    fn file(
        &mut self,
        turn: Sequence,
        newest: i64,
        records: Option<(Batch<T>, Vec<i64>, RangeInclusive<i64>)>,
    ) {
        let is_first = self.coming.is_none();
        let newest = self.coming.map_or(newest, |earlier| earlier.max(newest));
        self.coming = Some(newest).filter(|_| !turn.last);
        let ruling = match is_first || turn.last {
            true => maybe_done(self.clerk.ask(turn.number, turn.last.then_some(newest))),
            false => MaybeDone::Gone,
        };
        self.docket.push_back(Case {
            turn,
            records,
            ruling,
        });
    }

    /// Judges the oldest cases until so many are left. Each is sent on in its own turn.
    async fn work_down(&mut self, left: usize, cx: &Context) -> Result {
        let current = cx.sequence();
        while self.docket.len() > left
            && let Some(mut case) = self.docket.pop_front()
        {
            cx.idly(std::future::poll_fn(|task| case.poll_ruled(task)))
                .await;
            let (before, after) = std::pin::Pin::new(&mut case.ruling)
                .take_output()
                .transpose()?
                .unzip();
            self.before = self.before.or(before);
            cx.set_sequence(Some(case.turn));
            if let Some(((batch, times, possible), before)) = case.records.zip(self.before) {
                self.judge(batch, &times, possible, before, cx).await?;
            }
            match after.flatten() {
                Some(watermark) => {
                    self.before = None;
                    cx.advance_watermark(watermark);
                    self.screening.end_sequence(case.turn.number).await?;
                    cx.end_sequence();
                }
                None => cx.flush(),
            }
            cx.ready().await;
        }
        cx.set_sequence(current);
        Ok(())
    }

    async fn judge(
        &mut self,
        mut batch: Batch<T>,
        times: &[i64],
        possible: RangeInclusive<i64>,
        Before {
            mut newest,
            watermark,
        }: Before,
        cx: &Context,
    ) -> Result {
        let mut refused = Vec::new();
        let earliest = watermark.max(self.closed.0);
        for (index, (&time, stamp)) in times.iter().zip(&mut batch.stamps).enumerate() {
            if possible.contains(&time) && time + self.tolerance >= newest && time >= earliest {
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
            let time = times[index];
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
                cx.dead_letter_late(&record, stamp, self.why_late(time, newest, watermark, cx))
                    .await?;
            }
        }
        self.out.send(kept);
        Ok(())
    }
}

#[async_trait(?Send)]
impl<T: Data> Operator for Judge<T> {
    async fn start(&mut self, restored: Restored, _: &Context) -> Result {
        if let Some(closed) = &restored.closed_downstream {
            self.closed.clone_from(closed);
        }
        self.screening.restore(&restored)
    }

    async fn on_batch(&mut self, _: usize, batch: AnyBatch, cx: &Context) -> Result {
        let batch = batch.into_typed::<T>();
        let Some(turn) = cx.sequence() else {
            return Err(Error::permanent("records reached event time out of turn"));
        };
        let mut times = Vec::with_capacity(batch.records.len());
        (self.time_of)(&batch.records, &mut times);

        // A virtual clock starts in 1970, and tests should not have to move it to the dates in
        // their records.
        let now = if cx.clock().is_virtual() {
            Timestamp::now()
        } else {
            Timestamp::from_millis(cx.now())
        };
        let possible =
            Timestamp::MIN.millis()..=(now + self.max_future).min(Timestamp::MAX).millis();
        let newest = times
            .iter()
            .copied()
            .filter(|time| possible.contains(time))
            .max()
            .unwrap_or(NO_TIME);
        self.file(turn, newest, Some((batch, times, possible)));
        self.is_reported = turn.last;
        self.work_down(self.backlog, cx).await
    }

    /// Watermarks begin here.
    async fn on_watermark(&mut self, _: i64, _: &Context) -> Result {
        Ok(())
    }

    async fn on_sequence_end(&mut self, number: u64, cx: &Context) -> Result {
        if !std::mem::take(&mut self.is_reported) {
            self.file(Sequence { number, last: true }, NO_TIME, None);
        }
        // The turn ends downstream when its last case is judged, and not now.
        cx.set_sequence(None);
        self.work_down(self.backlog, cx).await
    }

    fn poll_wake(&mut self, task: &mut task::Context<'_>, _: &Context) -> Poll<()> {
        self.docket
            .front_mut()
            .map_or(Poll::Pending, |case| case.poll_ruled(task))
    }

    async fn on_wake(&mut self, cx: &Context) -> Result {
        self.work_down(self.docket.len().saturating_sub(1), cx)
            .await
    }

    async fn finish_pending(&mut self, cx: &Context) -> Result {
        self.work_down(0, cx).await
    }

    async fn on_end(&mut self, _: &Context) -> Result {
        self.screening.end().await
    }

    async fn snapshot(&mut self, snapshot: &mut Snapshot, _: &Context) -> Result {
        self.screening.save(snapshot)
    }
}
