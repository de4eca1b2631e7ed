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

use crate::{
    base::{Error, NO_TIME, Result, Span, Timestamp},
    channel::{Output, Sequence},
    data::{AnyBatch, Batch, Data},
    operator::{
        Context, InputValidator, Operator, SequenceStart, SequenceWatermarks, Setup,
        WatermarkClient,
    },
    state::{ClosedDownstream, Restored, Snapshot},
};

/// A few milliseconds of work, which is how long a ruling can take between nodes whose cores are
/// all busy.
const CLUSTER_BACKLOG: usize = 12;

pub(super) type TimeOf<T> = Arc<dyn Fn(&[T], &mut Vec<i64>) + Send + Sync>;

pub(super) struct WatermarkAssigner<T> {
    time_of: TimeOf<T>,
    watermark_client: WatermarkClient,
    tolerance: i64,
    /// How far later operators had given results when the deployment began.
    closed: ClosedDownstream,
    max_future: Duration,
    validator: InputValidator,
    out: Output<T>,
    late: Option<Output<T>>,
    pending: VecDeque<PendingBatch<T>>,
    /// How many cases may stay on the docket while more are taken.
    backlog: usize,
    /// The newest acceptable time in the turn that is coming, once any of that has come.
    sequence_max_time: Option<i64>,
    is_reported: bool,
    /// For the turn that is being judged, kept up to date while it lasts.
    sequence_start: Option<SequenceStart>,
}

/// A batch, the end of a turn, or both.
struct PendingBatch<T> {
    sequence: Sequence,
    records: Option<(Batch<T>, Vec<i64>, RangeInclusive<i64>)>,
    /// A turn's first case has one, and so has its last.
    watermarks: MaybeDone<LocalBoxFuture<'static, Result<SequenceWatermarks>>>,
}

impl<T> PendingBatch<T> {
    fn poll_watermarks(&mut self, task: &mut task::Context<'_>) -> Poll<()> {
        if matches!(self.watermarks, MaybeDone::Gone) {
            Poll::Ready(())
        } else {
            self.watermarks.poll_unpin(task)
        }
    }
}

impl<T: Data> WatermarkAssigner<T> {
    pub(super) fn new(
        setup: &Setup,
        time_of: TimeOf<T>,
        tolerance: i64,
        max_future: Duration,
    ) -> Result<Self> {
        Ok(Self {
            time_of,
            watermark_client: setup
                .watermark_client()
                .ok_or_else(|| Error::usage("event time has no source"))?,
            tolerance,
            closed: ClosedDownstream {
                until: NO_TIME,
                operator: String::new(),
            },
            max_future,
            validator: InputValidator::new(setup),
            out: setup.output(0),
            late: setup.is_connected(1).then(|| setup.output(1)),
            pending: VecDeque::new(),
            backlog: if setup.settings().clustered {
                CLUSTER_BACKLOG
            } else {
                0
            },
            sequence_max_time: None,
            is_reported: false,
            sequence_start: None,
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
        let behind = |fingerprint: i64| Span::millis(fingerprint.abs_diff(time));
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
            let ClosedDownstream { until, operator } = &self.closed;
            format!(
                "late: operator `{operator}` has given its results up to {until}, as it does \
                 when input ends; to take further records of that time and give such results \
                 again, start with {reset}",
                until = Timestamp::from_millis(*until),
                reset = cx.plan().how_to_reset(operator)
            )
        }
    }

    fn enqueue(
        &mut self,
        sequence: Sequence,
        newest: i64,
        records: Option<(Batch<T>, Vec<i64>, RangeInclusive<i64>)>,
    ) {
        let is_first = self.sequence_max_time.is_none();
        let newest = self
            .sequence_max_time
            .map_or(newest, |earlier| earlier.max(newest));
        self.sequence_max_time = Some(newest).filter(|_| !sequence.last);
        let watermarks = match is_first || sequence.last {
            true => maybe_done(
                self.watermark_client
                    .watermarks(sequence.number, sequence.last.then_some(newest)),
            ),
            false => MaybeDone::Gone,
        };
        self.pending.push_back(PendingBatch {
            sequence,
            records,
            watermarks,
        });
    }

    /// Judges the oldest cases until so many are left. Each is sent on in its own turn.
    async fn drain_to(&mut self, left: usize, cx: &Context) -> Result {
        let current = cx.sequence();
        while self.pending.len() > left
            && let Some(mut pending_batch) = self.pending.pop_front()
        {
            cx.as_idle(std::future::poll_fn(|task| {
                pending_batch.poll_watermarks(task)
            }))
            .await;
            let watermarks = std::pin::Pin::new(&mut pending_batch.watermarks)
                .take_output()
                .transpose()?;
            if let Some(watermarks) = &watermarks {
                self.sequence_start.get_or_insert(watermarks.start);
            }
            cx.set_sequence(Some(pending_batch.sequence));
            if let Some(((batch, times, possible), sequence_start)) =
                pending_batch.records.zip(self.sequence_start)
            {
                self.assign(batch, &times, possible, sequence_start, cx)
                    .await?;
            }
            match watermarks.and_then(|watermarks| watermarks.watermark_after) {
                Some(watermark) => {
                    self.sequence_start = None;
                    cx.advance_watermark(watermark);
                    self.validator
                        .end_sequence(pending_batch.sequence.number)
                        .await?;
                    cx.end_sequence();
                }
                None => cx.flush(),
            }
            cx.ready().await;
        }
        cx.set_sequence(current);
        Ok(())
    }

    async fn assign(
        &mut self,
        mut batch: Batch<T>,
        times: &[i64],
        possible: RangeInclusive<i64>,
        SequenceStart {
            mut newest,
            watermark,
        }: SequenceStart,
        cx: &Context,
    ) -> Result {
        let mut refused = Vec::new();
        let earliest = watermark.max(self.closed.until);
        for (index, (&time, stamp)) in times.iter().zip(&mut batch.stamps).enumerate() {
            if possible.contains(&time) && time + self.tolerance >= newest && time >= earliest {
                newest = newest.max(time);
                stamp.time = time;
            } else {
                refused.push((index, newest));
            }
        }
        self.sequence_start = Some(SequenceStart { newest, watermark });
        if refused.is_empty() {
            self.validator.passed();
            self.out.send(batch);
            return Ok(());
        }

        let mut kept = Batch::with_capacity(batch.records.len() - refused.len());
        let mut refused = refused.into_iter().peekable();
        for (index, (record, stamp)) in batch.into_iter().enumerate() {
            let time = times[index];
            let Some((_, newest)) = refused.next_if(|(refused, _)| *refused == index) else {
                self.validator.passed();
                kept.push(record, stamp);
                continue;
            };
            if !possible.contains(&time) {
                let reason = self.why_impossible(time);
                self.validator.failed(&reason, stamp, cx);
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
impl<T: Data> Operator for WatermarkAssigner<T> {
    async fn start(&mut self, restored: Restored, _: &Context) -> Result {
        if let Some(closed) = &restored.closed_downstream {
            self.closed.clone_from(closed);
        }
        self.validator.restore(&restored)
    }

    async fn on_batch(&mut self, _: usize, batch: AnyBatch, cx: &Context) -> Result {
        let batch = batch.into_typed::<T>();
        let Some(sequence) = cx.sequence() else {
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
        self.enqueue(sequence, newest, Some((batch, times, possible)));
        self.is_reported = sequence.last;
        self.drain_to(self.backlog, cx).await
    }

    /// Watermarks begin here.
    async fn on_watermark(&mut self, _: i64, _: &Context) -> Result {
        Ok(())
    }

    async fn on_sequence_end(&mut self, number: u64, cx: &Context) -> Result {
        if !std::mem::take(&mut self.is_reported) {
            self.enqueue(Sequence { number, last: true }, NO_TIME, None);
        }
        // The turn ends downstream when its last case is judged, and not now.
        cx.set_sequence(None);
        self.drain_to(self.backlog, cx).await
    }

    fn poll_wake(&mut self, task: &mut task::Context<'_>, _: &Context) -> Poll<()> {
        self.pending
            .front_mut()
            .map_or(Poll::Pending, |pending_batch| {
                pending_batch.poll_watermarks(task)
            })
    }

    async fn on_wake(&mut self, cx: &Context) -> Result {
        self.drain_to(self.pending.len().saturating_sub(1), cx)
            .await
    }

    async fn finish_pending(&mut self, cx: &Context) -> Result {
        self.drain_to(0, cx).await
    }

    async fn on_end(&mut self, _: &Context) -> Result {
        self.validator.end().await
    }

    async fn snapshot(&mut self, snapshot: &mut Snapshot, _: &Context) -> Result {
        self.validator.save(snapshot)
    }
}
