//! How long each of an operator's counters has stood still.
//!
//! A change is dated by the sample that first shows it. So no age is longer than the truth, and a
//! job is never reported for less time than the rules ask.

use std::time::Duration;

use super::facts::{Counts, Sample};
use crate::metrics::State;

/// An operator's latest sample, and the ages that the samples so far give.
#[derive(Clone, Default)]
pub(super) struct Trend {
    pub(super) latest: Sample,
    /// The time since the operator last received a record.
    pub(super) received_age: Duration,
    /// The time since it last passed a record on.
    pub(super) passed_age: Duration,
    /// The time since its watermark last moved.
    pub(super) watermark_age: Duration,
    /// For a source: the time since its watermark moved, or another partition became the slowest.
    pub(super) slowest_age: Duration,
    /// For a source: how long it has given nothing while it was free to.
    pub(super) silent_for: Duration,
    /// How long it has worked without receiving or passing a record.
    pub(super) busy_for: Duration,
    /// How long it has waited for credit without passing a record.
    pub(super) blocked_for: Duration,
    pub(super) loading_for: Duration,
    /// How long the node of one of its instances has not reported.
    pub(super) unreported_for: Duration,
    /// What has become of its latest records. See [`Trend::count`].
    pub(super) recent: Counts,
    /// The time since the first of those.
    pub(super) recent_age: Duration,
    sampled_at: Option<Duration>,
    was_running: bool,
}

impl Counts {
    /// Whether `set_aside` is at least nine in ten of the records whose fate is known. One record
    /// that is dated far ahead passes, and makes all the others late.
    pub(super) fn is_nearly_all(self, set_aside: u64) -> bool {
        set_aside > 0 && set_aside >= 9 * (self.settled() - set_aside)
    }

    /// The records that have passed or were set aside.
    pub(super) fn settled(self) -> u64 {
        self.passed + self.late + self.dead
    }

    fn combine(self, other: Self, by: fn(u64, u64) -> u64) -> Self {
        Self {
            received: by(self.received, other.received),
            passed: by(self.passed, other.passed),
            late: by(self.late, other.late),
            dead: by(self.dead, other.dead),
        }
    }
}

impl Trend {
    /// Takes the next sample. `now` counts from the job's start.
    pub(super) fn advance(&mut self, sample: Sample, state: State, now: Duration) {
        let is_running = matches!(state, State::Running | State::Stopping);
        // The time in which a job starts or rolls back is nobody's silence.
        if !(is_running && self.was_running) {
            *self = Self {
                latest: std::mem::take(&mut self.latest),
                busy_for: self.busy_for,
                sampled_at: self.sampled_at,
                was_running: self.was_running,
                ..Self::default()
            };
        }
        let elapsed = now.saturating_sub(self.sampled_at.unwrap_or(now));
        let before = &self.latest;
        let change = sample.counts.combine(before.counts, u64::saturating_sub);
        let has_moved = change.received > 0 || change.passed > 0;
        let is_busy = sample.is_busy && before.is_busy && is_running == self.was_running;
        self.busy_for = lengthen(self.busy_for, elapsed, is_busy && !has_moved);

        let elapsed = if is_running && self.was_running {
            elapsed
        } else {
            Duration::ZERO
        };
        let age = |age: &mut Duration, lasts: bool| *age = lengthen(*age, elapsed, lasts);
        let has_passed = change.passed > 0;
        let is_watermark_still = sample.watermark == before.watermark;
        let is_slowest_same = sample.source.slowest_partition == before.source.slowest_partition;
        let is_free = is_free_to_read(&sample) && is_free_to_read(before);
        let is_blocked = sample.is_blocked && before.is_blocked;
        let is_loading = sample.loading.is_some() && sample.loading == before.loading;

        age(&mut self.received_age, change.received == 0);
        age(&mut self.passed_age, !has_passed);
        age(&mut self.watermark_age, is_watermark_still);
        age(&mut self.slowest_age, is_watermark_still && is_slowest_same);
        age(&mut self.silent_for, is_free && !has_passed);
        age(&mut self.blocked_for, is_blocked && !has_passed);
        age(&mut self.loading_for, is_loading);
        age(
            &mut self.unreported_for,
            sample.accounted == before.accounted,
        );
        self.recent_age += elapsed;
        self.count(change);

        self.latest = sample;
        self.sampled_at = Some(now);
        self.was_running = is_running;
    }

    /// Adds the records of one sample to the recent ones, or begins those anew.
    ///
    /// The recent records are those since the operator last passed one. The sample in which it did
    /// stays among them only if nearly all of that was set aside, since a burst can fall within one
    /// sample.
    fn count(&mut self, change: Counts) {
        if change == Counts::default() {
            return;
        }
        let recent = self.recent;
        let was_flowing = recent.passed > 0 && !recent.is_nearly_all(recent.late + recent.dead);
        if change.passed > 0 || was_flowing || recent == Counts::default() {
            self.recent = change;
            self.recent_age = Duration::ZERO;
        } else {
            self.recent = recent.combine(change, u64::saturating_add);
        }
    }
}

/// The age of a condition after `elapsed`, which is zero unless it still lasts.
fn lengthen(age: Duration, elapsed: Duration, lasts: bool) -> Duration {
    if lasts { age + elapsed } else { Duration::ZERO }
}

fn is_free_to_read(sample: &Sample) -> bool {
    !(sample.source.is_paused || sample.is_blocked || sample.is_reconnecting || sample.has_ended)
}
