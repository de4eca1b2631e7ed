//! The times and the origin that travel beside each record.
//!
//! A stamp is three words, because every record has one. A record that was read from a source needs
//! its origin, for dead letters. A *derived* record, made from several, needs the event time of its
//! newest input, for latency. No record needs both, so they share the third word:
//!
//! ```text
//!         bit 63 | bits 62 to 43 | bits 42 to 0
//! read         0 | partition id  | offset
//! derived      1 | milliseconds from the newest input to the record's time
//! ```
//!
//! Where a record needs a grade of lateness, that takes the lowest four bits of its read time. The
//! read time only measures latency, which is then off by at most 15 µs.

use serde::{Deserialize, Serialize};

/// What Tejo knows about a record besides its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "(i64, i64, i64)", into = "(i64, i64, i64)")]
pub struct Stamp {
    /// Where the record stands in event time, in epoch milliseconds. `i64::MIN` if it has no event
    /// time.
    pub time: i64,
    /// When the newest of its inputs was read, in epoch microseconds.
    pub ingested: i64,
    /// The record's origin, or with [`DERIVED`] set, how far its newest input lies before `time`.
    trace: u64,
}

/// The bit of `trace` that says that a stamp has no origin.
const DERIVED: u64 = 1 << 63;
const OFFSET_BITS: u32 = 43;
const OFFSET_MASK: u64 = (1 << OFFSET_BITS) - 1;

/// The number of partitions and files that a run can tell apart in dead letters.
pub(crate) const MAX_PARTITION_IDS: u32 = 1 << (63 - OFFSET_BITS);

/// The highest grade of lateness that a stamp can hold, which is also the mask of its bits.
pub(crate) const MAX_LATENESS_GRADE: u8 = 0b1111;

const MAX_SAMPLED_STAMPS: usize = 32;

impl Stamp {
    /// The identity of [`merge`](Self::merge).
    pub const NONE: Self = Self {
        time: i64::MIN,
        ingested: i64::MIN,
        trace: DERIVED,
    };

    /// The stamp of a record that a source has read. It has no origin if the partition id or the
    /// offset is too large for its bits.
    pub(crate) fn read_at(ingested: i64, partition_id: u32, offset: u64) -> Self {
        let origin_fits = partition_id < MAX_PARTITION_IDS && offset <= OFFSET_MASK;
        let trace = if origin_fits {
            u64::from(partition_id) << OFFSET_BITS | offset
        } else {
            DERIVED
        };
        Self {
            time: i64::MIN,
            ingested,
            trace,
        }
    }

    /// The stamp of a record that was made from inputs of which the newest has the event time
    /// `newest`.
    #[inline]
    fn derived(time: i64, newest: i64, ingested: i64) -> Self {
        let distance = time.saturating_sub(newest).max(0) as u64;
        Self {
            time,
            ingested,
            trace: DERIVED | distance,
        }
    }

    #[inline]
    fn has_origin(self) -> bool {
        self.trace & DERIVED == 0
    }

    /// The stamp of the record `records` further on in the same partition.
    #[inline]
    #[must_use]
    pub fn advanced(self, records: u64) -> Self {
        if self.has_origin() {
            Self {
                trace: self.trace + records,
                ..self
            }
        } else {
            self
        }
    }

    /// The partition id and the offset at which the record was read, unless it was made from
    /// several.
    pub fn origin(self) -> Option<(u32, u64)> {
        let partition_id = (self.trace >> OFFSET_BITS) as u32;
        let offset = self.trace & OFFSET_MASK;
        self.has_origin().then_some((partition_id, offset))
    }

    /// The same stamp, with another partition id.
    pub(crate) fn in_partition(self, partition_id: u32) -> Self {
        Self {
            time: self.time,
            ..Self::read_at(self.ingested, partition_id, self.trace & OFFSET_MASK)
        }
    }

    /// Notes how late the record is. Only stateless steps keep that note.
    #[inline]
    pub(crate) fn set_lateness_grade(&mut self, grade: u8) {
        self.ingested = (self.ingested & !i64::from(MAX_LATENESS_GRADE)) | i64::from(grade);
    }

    /// The grade that was [set](Self::set_lateness_grade). It means nothing if none was.
    #[inline]
    pub(crate) fn lateness_grade(self) -> u8 {
        self.ingested as u8 & MAX_LATENESS_GRADE
    }

    /// The stamp's raw form, which keeps the origin, for another node.
    pub(crate) fn to_words(self) -> [i64; 3] {
        [self.time, self.ingested, self.trace as i64]
    }

    pub(crate) fn from_words([time, ingested, trace]: [i64; 3]) -> Self {
        Self {
            time,
            ingested,
            trace: trace as u64,
        }
    }

    /// The event time of the newest record that went into this one.
    #[inline]
    pub fn newest(self) -> i64 {
        if self.has_origin() {
            self.time
        } else {
            self.time.saturating_sub((self.trace & !DERIVED) as i64)
        }
    }

    /// The stamp of something made from both records.
    #[inline]
    #[must_use]
    pub fn merge(self, other: Self) -> Self {
        let time = self.time.max(other.time);
        let newest = self.newest().max(other.newest());
        let ingested = self.ingested.max(other.ingested);
        Self::derived(time, newest, ingested)
    }

    /// The stamp of a record with the same inputs and the event time `time`. A window's result, for
    /// example, has the time of the window's last instant.
    #[inline]
    #[must_use]
    pub fn at(self, time: i64) -> Self {
        Self::derived(time, self.newest(), self.ingested)
    }
}

/// Makes a stamp from its stored form: the event time, that of the newest input, and the ingestion
/// time.
impl From<(i64, i64, i64)> for Stamp {
    #[inline]
    fn from((time, newest, ingested): (i64, i64, i64)) -> Self {
        Self::derived(time, newest, ingested)
    }
}

/// The stored form leaves the origin out, because partitions are numbered anew in each run.
impl From<Stamp> for (i64, i64, i64) {
    fn from(stamp: Stamp) -> Self {
        (stamp.time, stamp.newest(), stamp.ingested)
    }
}

/// At most 32 stamps, evenly spread, from which latencies are measured.
pub fn sample_stamps(stamps: &[Stamp]) -> Vec<Stamp> {
    let step = stamps.len().div_ceil(MAX_SAMPLED_STAMPS).max(1);
    stamps.iter().copied().step_by(step).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_result_remembers_its_newest_input() {
        let read = |time, ingested| Stamp {
            time,
            ..Stamp::read_at(ingested, 3, 41)
        };
        assert_eq!(read(5, 1).advanced(1).origin(), Some((3, 42)));
        let result = Stamp::NONE.merge(read(-5, 9)).merge(read(-2, 7)).at(59);
        assert_eq!(result.time, 59);
        assert_eq!(result.newest(), -2);
        assert_eq!(result.ingested, 9);
        assert_eq!(result.origin(), None);
    }
}
