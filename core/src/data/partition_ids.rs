//! Small numbers for the partitions of sources, so that a stamp can say where a record was read.

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{
    dead_letter::Position,
    stamp::{MAX_PARTITION_IDS, Stamp},
};

/// Numbers the partitions of a job in one process. Another process numbers them differently.
#[derive(Default)]
pub(crate) struct PartitionIds(Mutex<PartitionTable>);

/// Names a partition in the same way in every process.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct PartitionName {
    /// The id of the partition's source.
    pub(crate) source: String,
    /// The file, queue or partition, as the source names it.
    pub(crate) partition: String,
}

#[derive(Default)]
struct PartitionTable {
    /// The partitions, indexed by id.
    names: Vec<PartitionName>,
    ids: foldhash::HashMap<PartitionName, u32>,
}

impl PartitionIds {
    /// The id of a partition, which gets the next one if it is new. Once all ids are used, a new
    /// partition gets [`MAX_PARTITION_IDS`], which names none.
    pub(crate) fn id_of(&self, source: &str, partition: &str) -> u32 {
        let name = PartitionName {
            source: source.to_owned(),
            partition: partition.to_owned(),
        };
        let mut table = self.0.lock();
        if let Some(&id) = table.ids.get(&name) {
            return id;
        }

        let id = table.names.len() as u32;
        if id < MAX_PARTITION_IDS {
            table.names.push(name.clone());
            table.ids.insert(name, id);
        }
        id
    }

    /// Where the record with this stamp was read, unless it was made from several.
    pub(crate) fn position(&self, stamp: Stamp) -> Option<Position> {
        let (id, line) = stamp.origin()?;
        let name = self.name(id)?;
        Some(Position {
            source: name.source,
            file: name.partition,
            line,
        })
    }

    pub(crate) fn name(&self, id: u32) -> Option<PartitionName> {
        self.0.lock().names.get(id as usize).cloned()
    }
}
