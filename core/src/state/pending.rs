//! A checkpoint on its way from the actors to a backend.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{
    files::FileMeta,
    fingerprint::OutputFingerprint,
    manifest::{Lineage, MANIFEST_VERSION, Manifest, SavedOperator, StatePart},
    snapshot::PreCommitAction,
};
use crate::{
    base::Timestamp,
    data::KEY_GROUPS,
    plan::{Plan, PlannedOperator},
};

/// What one operator instance gives to a checkpoint.
#[derive(Serialize, Deserialize)]
pub(crate) struct TaskSnapshot {
    pub(crate) content: StateContent,
    /// The instance's files of keyed state.
    pub(crate) files: Vec<FileMeta>,
    /// For a journaled source: the first entry that the checkpoint does not cover.
    pub(crate) journal: Option<u64>,
    /// Whether the instance's input has ended.
    pub(crate) ended: bool,
    /// The instance has given results for the event time before this.
    pub(crate) closed_until: Option<i64>,
    /// Whether the instance gave results because its input had ended.
    pub(crate) gave_final_results: bool,
    /// For a sink: the files that it has written.
    pub(crate) outputs: Vec<OutputFingerprint>,
    /// For a source: the dead letters that it has resent since the checkpoint before.
    pub(crate) resent: Vec<String>,
}

/// The encoded values of a [`TaskSnapshot`], or where they are.
#[derive(Serialize, Deserialize)]
pub(crate) enum StateContent {
    /// The values themselves. Nodes send this variant under its released name.
    #[serde(rename = "Held")]
    Inline(Bytes),
    /// The instance's worker has uploaded the values to the cluster's store.
    Stored(StatePart),
}

/// A checkpoint that is being put together.
pub(crate) struct PendingCheckpoint {
    /// The manifest, whose operators have no parts until [`seal`](Self::seal) adds them.
    manifest: Manifest,
    parts: Vec<PendingPart>,
    pre_commit_actions: Vec<PreCommitAction>,
}

/// The state of one instance, before it has a checksum and a place in the state file.
struct PendingPart {
    operator: String,
    content: StateContent,
    files: Vec<FileMeta>,
}

impl PendingCheckpoint {
    pub(crate) fn new(
        id: u64,
        plan: &Plan,
        taken: Timestamp,
        finished: bool,
        lineage: Lineage,
    ) -> Self {
        let manifest = Manifest {
            id,
            pipeline: plan.name.clone(),
            taken,
            key_groups: KEY_GROUPS,
            finished,
            rewound: false,
            operators: BTreeMap::new(),
            resets: plan.settings.reset_state.iter().cloned().collect(),
            drops: plan.settings.standing_drops(),
            lineage,
            version: MANIFEST_VERSION,
            given_up: BTreeSet::new(),
            renamed: BTreeMap::new(),
        };
        Self {
            manifest,
            parts: Vec::new(),
            pre_commit_actions: Vec::new(),
        }
    }

    pub(crate) fn lineage(&self) -> &Lineage {
        &self.manifest.lineage
    }

    /// Adds the snapshot of an operator's next instance. Instances must be added in order, because
    /// a part's position says which key groups it holds.
    pub(crate) fn add(
        &mut self,
        operator: &PlannedOperator,
        snapshot: TaskSnapshot,
        pre_commit_actions: Vec<PreCommitAction>,
    ) {
        let spec = &operator.def.spec;
        if !spec.stateful {
            return;
        }

        let saved = self
            .manifest
            .operators
            .entry(operator.id.clone())
            .or_insert_with(|| SavedOperator {
                kind: spec.kind.to_owned(),
                fingerprint: spec.fingerprint.clone(),
                types: spec.types.clone(),
                layout: spec.stored.layout_name().map(str::to_owned),
                format: spec.format.clone(),
                discardable: spec.discardable,
                ended: true,
                journal: snapshot.journal,
                parts: Vec::new(),
                closed_until: None,
                gave_final_results: false,
                outputs: snapshot.outputs,
            });
        saved.ended &= snapshot.ended;
        saved.closed_until = saved.closed_until.max(snapshot.closed_until);
        saved.gave_final_results |= snapshot.gave_final_results;

        // A source that has state again keeps its journal position there.
        if snapshot.journal.is_some() {
            self.manifest.lineage.journals.remove(&operator.id);
        }
        self.manifest.lineage.resent.extend(snapshot.resent);

        self.parts.push(PendingPart {
            operator: operator.id.clone(),
            content: snapshot.content,
            files: snapshot.files,
        });
        self.pre_commit_actions.extend(pre_commit_actions);
    }

    /// Lays out the state file and checksums its parts, which is work for a thread that may block.
    pub(super) fn seal(mut self) -> SealedCheckpoint {
        let mut offset = 0;
        let mut state = Vec::new();
        for pending in self.parts {
            let part = match pending.content {
                StateContent::Inline(bytes) => {
                    let part = StatePart::place(&bytes, &mut offset);
                    state.push(bytes);
                    part
                }
                StateContent::Stored(part) => part,
            };
            if let Some(saved) = self.manifest.operators.get_mut(&pending.operator) {
                saved.parts.push(part.with_files(pending.files));
            }
        }
        SealedCheckpoint {
            manifest: self.manifest,
            state,
            pre_commit_actions: self.pre_commit_actions,
        }
    }
}

/// A checkpoint that has all its parts and their checksums, and is ready to be written.
pub(super) struct SealedCheckpoint {
    pub(super) manifest: Manifest,
    /// The pieces of the state file, in order.
    pub(super) state: Vec<Bytes>,
    pub(super) pre_commit_actions: Vec<PreCommitAction>,
}
