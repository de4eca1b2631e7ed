//! The description of a checkpoint or savepoint that users see.

use std::collections::BTreeMap;

use serde::Serialize;

use super::manifest::{Manifest, StatePart};
use crate::base::Timestamp;

/// A checkpoint or savepoint, read whole and checked against its checksums.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct CheckpointInfo {
    /// The checkpoint's number.
    pub id: u64,
    /// Its name, if it is a savepoint.
    pub savepoint: Option<String>,
    /// The name of its pipeline.
    pub pipeline: String,
    /// When it was taken.
    pub taken: Timestamp,
    /// Whether all input had ended.
    pub finished: bool,
    /// Bytes of state, by operator id.
    pub operators: BTreeMap<String, u64>,
    /// What is wrong with it, if anything.
    pub damage: Option<String>,
    /// The version of its stored format.
    pub format: u32,
}

impl CheckpointInfo {
    pub(super) fn of(manifest: Manifest) -> Self {
        let operators = manifest
            .operators
            .into_iter()
            .filter(|(_, saved)| !saved.discardable)
            .map(|(id, saved)| (id, saved.parts.iter().map(StatePart::size).sum()))
            .collect();
        Self {
            id: manifest.id,
            pipeline: manifest.pipeline,
            taken: manifest.taken,
            finished: manifest.finished,
            operators,
            format: manifest.version,
            ..Self::default()
        }
    }
}
