//! What the unit tests of this module's parts share. Their records are numbers.

use super::{Barrier, Packet, Sequence};
use crate::{
    base::NO_TIME,
    data::{AnyBatch, Batch, Stamp},
    plan::{PlannedEdge, Route, Sequencing, TableRole},
};

pub(super) const BARRIER: Barrier = Barrier { id: 1, last: false };

/// A forward edge with event time.
pub(super) fn edge(sequencing: Sequencing) -> PlannedEdge {
    PlannedEdge {
        from: 0,
        port: 0,
        to: 1,
        input: 0,
        route: Route::default(),
        sequencing,
        has_event_time: true,
        lateness_filter: None,
        table_role: TableRole::None,
        decoder: AnyBatch::decode::<u32>,
        shape: String::new,
    }
}

/// A packet with these records, or with no batch if there are none.
pub(super) fn packet(records: &[u32]) -> Packet {
    let batch = Batch::new(records.to_vec(), vec![Stamp::NONE; records.len()]);
    Packet {
        batch: (!records.is_empty()).then(|| batch.into()),
        sequence: None,
        watermark: NO_TIME,
    }
}

pub(super) fn records_of(batch: Option<&AnyBatch>) -> Vec<u32> {
    match batch {
        Some(batch) => batch.typed::<u32>().records.clone(),
        None => Vec::new(),
    }
}

impl Packet {
    pub(super) fn in_sequence(mut self, number: u64) -> Self {
        self.sequence = Some(Sequence {
            number,
            last: false,
        });
        self
    }

    pub(super) fn ending_sequence(mut self, number: u64) -> Self {
        self.sequence = Some(Sequence { number, last: true });
        self
    }

    pub(super) fn with_watermark(mut self, watermark: i64) -> Self {
        self.watermark = watermark;
        self
    }
}
