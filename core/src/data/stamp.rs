//! The times and the origin that travel beside each record.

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
    /// With [`DERIVED`] set, how far its newest input lies before `time`. Otherwise, place and
    /// offset in a source.
    trace: u64,
}

const DERIVED: u64 = 1 << 63;
const OFFSET_BITS: u32 = 43;
const OFFSET_MASK: u64 = (1 << OFFSET_BITS) - 1;

/// How many partitions and files a run can tell apart in dead letters.
pub(crate) const MAX_PARTITION_IDS: u32 = 1 << (63 - OFFSET_BITS);

impl Stamp {
    /// The identity of [`merge`](Self::merge).
    pub const NONE: Self = Self {
        time: i64::MIN,
        ingested: i64::MIN,
        trace: DERIVED,
    };

    pub(crate) fn read_at(ingested: i64, partition_id: u32, offset: u64) -> Self {
        let known = partition_id < MAX_PARTITION_IDS && offset <= OFFSET_MASK;
        Self {
            time: i64::MIN,
            ingested,
            trace: if known {
                u64::from(partition_id) << OFFSET_BITS | offset
            } else {
                DERIVED
            },
        }
    }

    /// The stamp of the record `records` further on in the same partition.
    #[inline]
    #[must_use]
    pub fn advanced(self, records: u64) -> Self {
        if self.trace & DERIVED == 0 {
            Self {
                trace: self.trace + records,
                ..self
            }
        } else {
            self
        }
    }

    /// The place and offset where the record was read, unless it was made from several.
    pub fn origin(self) -> Option<(u32, u64)> {
        (self.trace & DERIVED == 0)
            .then_some(((self.trace >> OFFSET_BITS) as u32, self.trace & OFFSET_MASK))
    }

    /// The same, read at another place.
    pub(crate) fn in_partition(self, partition_id: u32) -> Self {
        Self {
            time: self.time,
            ..Self::read_at(self.ingested, partition_id, self.trace & OFFSET_MASK)
        }
    }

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
        if self.trace & DERIVED == 0 {
            self.time
        } else {
            self.time.saturating_sub((self.trace & !DERIVED) as i64)
        }
    }

    /// The stamp of something made from both records.
    #[inline]
    #[must_use]
    pub fn merge(self, other: Self) -> Self {
        (
            self.time.max(other.time),
            self.newest().max(other.newest()),
            self.ingested.max(other.ingested),
        )
            .into()
    }

    /// The same inputs, standing at `time`, as a window's result stands at the window's last
    /// instant.
    #[inline]
    #[must_use]
    pub fn at(self, time: i64) -> Self {
        (time, self.newest(), self.ingested).into()
    }
}

impl From<(i64, i64, i64)> for Stamp {
    #[inline]
    fn from((time, newest, ingested): (i64, i64, i64)) -> Self {
        Self {
            time,
            ingested,
            trace: DERIVED | time.saturating_sub(newest).max(0) as u64,
        }
    }
}

/// Places are numbered anew in each run, so a stored stamp leaves its origin behind.
impl From<Stamp> for (i64, i64, i64) {
    fn from(stamp: Stamp) -> Self {
        (stamp.time, stamp.newest(), stamp.ingested)
    }
}

/// At most 32 stamps, evenly spread, from which latencies are measured.
pub fn sample(stamps: &[Stamp]) -> Vec<Stamp> {
    stamps
        .iter()
        .copied()
        .step_by(stamps.len().div_ceil(32).max(1))
        .collect()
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
        assert_eq!(
            (
                result.time,
                result.newest(),
                result.ingested,
                result.origin()
            ),
            (59, -2, 9, None)
        );
    }
}
