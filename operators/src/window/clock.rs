//! The time by which sliding and session windows go: where a record falls, and when a window fires.

use tejo_core::{
    Data, Result, Timestamp,
    engine::{Context, Stamp},
};

use crate::keyed::{Schedule, TimeDomain};

pub(super) struct WindowClock {
    pub(super) domain: TimeDomain,
    /// How long before the watermark reaches its end a window first fires, in milliseconds.
    ///
    /// Allowed lateness holds the watermark back. Firing that much earlier keeps the first result
    /// on time.
    lead: i64,
    /// The wall clock at the start of the batch. It never goes back.
    now: i64,
}

impl WindowClock {
    pub(super) fn new(domain: TimeDomain, lead: i64) -> Self {
        Self {
            domain,
            lead,
            now: 0,
        }
    }

    pub(super) fn begin_batch(&mut self, cx: &Context) {
        if self.domain == TimeDomain::Processing {
            self.now = self.now.max(cx.now());
        }
    }

    /// The time that decides a record's windows, unless the record has no event time.
    #[inline]
    pub(super) fn time_of(&self, stamp: Stamp) -> Option<i64> {
        match self.domain {
            TimeDomain::Event => {
                let real_times = Timestamp::MIN.millis()..i64::MAX / 2;
                real_times.contains(&stamp.time).then_some(stamp.time)
            }
            TimeDomain::Processing => Some(self.now),
        }
    }

    /// As [`time_of`](Self::time_of), but a record with no event time gets a time that is in no
    /// existing window.
    #[inline(always)]
    pub(super) fn unchecked_time_of(&self, stamp: Stamp) -> i64 {
        match self.domain {
            TimeDomain::Event => stamp.time,
            TimeDomain::Processing => self.now,
        }
    }

    /// When a window that ends at `end` first fires.
    #[inline]
    pub(super) fn fire_time(&self, end: i64) -> i64 {
        end - self.lead
    }

    /// The stamp for the result of a window that ends at `end`, from its records' merged stamps.
    pub(super) fn result_stamp(&self, inputs: Stamp, end: i64) -> Stamp {
        match self.domain {
            TimeDomain::Event => inputs.at(end - 1),
            TimeDomain::Processing => inputs,
        }
    }
}

/// Makes a dead letter of a record with no event time. An actor can emit such a record before the
/// first watermark, or after the last.
#[cold]
pub(super) async fn reject_untimed(
    record: &impl Data,
    stamp: Stamp,
    cx: &Context,
) -> Result<Schedule> {
    let reason = "the record has no event time, so it is in no window";
    cx.dead_letter(record, stamp, reason).await?;
    Ok(Schedule::Unchanged)
}
