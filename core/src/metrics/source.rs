//! How far a source is behind its input, and what else it shows of itself.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What a source has yet to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Lag {
    /// How much is left.
    pub amount: u64,
    /// What `amount` counts.
    pub unit: LagUnit,
}

/// What a lag counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum LagUnit {
    /// Bytes of files.
    Bytes,
    /// Messages in a broker.
    Messages,
    /// Records.
    Records,
    /// Batches that are in the source's journal, and that the pipeline has not taken.
    JournalEntries,
}

impl Lag {
    /// So many bytes are left.
    pub const fn bytes(amount: u64) -> Self {
        let unit = LagUnit::Bytes;
        Self { amount, unit }
    }

    /// So many messages are left.
    pub const fn messages(amount: u64) -> Self {
        let unit = LagUnit::Messages;
        Self { amount, unit }
    }

    /// So many records are left.
    pub const fn records(amount: u64) -> Self {
        let unit = LagUnit::Records;
        Self { amount, unit }
    }
}

impl LagUnit {
    /// The unit's name in JSON and in metrics.
    pub fn name(self) -> &'static str {
        match self {
            Self::Bytes => "bytes",
            Self::Messages => "messages",
            Self::Records => "records",
            Self::JournalEntries => "journal_entries",
        }
    }
}

/// One source. The figures are up to about two seconds old.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SourceStats {
    /// The source's id.
    pub id: String,
    /// What it has yet to read, if that is known.
    pub lag: Option<Lag>,
    /// How far its watermark is behind the wall clock, if it has one and has not ended.
    pub event_time_lag: Option<Duration>,
    /// How long its watermark has stood still, if it has event time and has not ended.
    pub watermark_stalled_for: Option<Duration>,
    /// How long it has given no record although the pipeline would have taken one.
    pub silent_for: Duration,
    /// Whether watermark alignment has paused it, because it is ahead of another source.
    pub is_paused: bool,
    /// Whether its input has ended.
    pub has_ended: bool,
}

/// What a source shows of itself at one moment. Workers send it to the leader.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct SourceReading {
    pub(crate) is_paused: bool,
    /// The number of open partitions.
    pub(crate) partitions: usize,
    /// The partition that is furthest behind in event time, among those that are not idle.
    pub(crate) slowest_partition: Option<String>,
    /// Whether the source measures its own lag. If not, its journal stands in.
    pub(crate) measures_lag: bool,
    /// The latest measurement, or `None` if it has failed.
    pub(crate) measured_lag: Option<Lag>,
    /// The first journal entry that the pipeline has not been given.
    pub(crate) journal_next: Option<u64>,
    /// The number after that of the journal's last entry.
    pub(crate) journal_end: u64,
}

impl SourceReading {
    pub(crate) fn lag(&self) -> Option<Lag> {
        if self.measures_lag {
            return self.measured_lag;
        }
        Some(Lag {
            amount: self.journal_end.saturating_sub(self.journal_next?),
            unit: LagUnit::JournalEntries,
        })
    }

    /// Whether all partitions are idle, so that the source holds no watermark back.
    pub(crate) fn is_idle(&self) -> bool {
        self.partitions > 0 && self.slowest_partition.is_none()
    }
}

/// Asks the watermark aligner for a source's slowest partition.
pub(crate) type SlowestPartition = dyn Fn() -> Option<String> + Send + Sync;

/// The lag of one input of a source. A source with a history has two inputs.
#[derive(Default)]
pub(crate) struct LagGauge(Mutex<Measurement>);

#[derive(Clone, Copy, Default)]
struct Measurement {
    /// Whether the input measures its lag at all.
    is_measured: bool,
    lag: Option<Lag>,
    has_ended: bool,
}

impl LagGauge {
    /// Takes a measurement, or `None` if the lag is unknown for now.
    pub(crate) fn set(&self, lag: Option<Lag>) {
        *self.0.lock() = Measurement {
            is_measured: true,
            lag,
            has_ended: false,
        };
    }

    /// Notes that the input has been read to its end.
    pub(crate) fn end(&self) {
        let mut measurement = self.0.lock();
        measurement.has_ended = true;
        if let Some(lag) = &mut measurement.lag {
            lag.amount = 0;
        }
    }
}

/// Where a source keeps its [`SourceReading`].
#[derive(Default)]
pub(crate) struct SourceGauges {
    pub(crate) reading: Mutex<SourceReading>,
    /// The slowest partition changes while the source sleeps, so an observer asks for it. The
    /// reference is weak because the aligner belongs to one deployment.
    pub(crate) slowest_partition: Mutex<Option<Weak<SlowestPartition>>>,
    /// The gauge of the input that is read last comes first.
    lags: Mutex<Vec<Arc<LagGauge>>>,
}

impl SourceGauges {
    /// The source's present state. The leader's copy has only what the worker has sent.
    pub(crate) fn read(&self) -> SourceReading {
        let mut reading = self.reading.lock().clone();
        let ask = self.slowest_partition.lock().clone();
        if let Some(ask) = ask.and_then(|ask| ask.upgrade()) {
            reading.slowest_partition = ask();
        }

        for (index, gauge) in self.lags.lock().iter().enumerate() {
            let measurement = *gauge.0.lock();
            let is_superseded = index > 0 && measurement.has_ended;
            if measurement.is_measured && !is_superseded {
                reading.measures_lag = true;
                reading.measured_lag = measurement.lag;
            }
        }
        reading
    }

    /// Adds the gauge of an input that is read before those added so far. It is the one that shows
    /// until that input has ended.
    pub(crate) fn add_lag_gauge(&self) -> Arc<LagGauge> {
        let gauge = Arc::<LagGauge>::default();
        self.lags.lock().push(gauge.clone());
        gauge
    }

    pub(crate) fn set_journal_end(&self, end: u64) {
        self.reading.lock().journal_end = end;
    }
}
