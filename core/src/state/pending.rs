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

/// What one instance gives to a checkpoint.
#[derive(Serialize, Deserialize)]
pub(crate) struct TaskSnapshot {
    pub(crate) content: StateContent,
    pub(crate) files: Vec<FileMeta>,
    /// For a journaled source: the first entry that the checkpoint does not cover.
    pub(crate) journal: Option<u64>,
    pub(crate) ended: bool,
    pub(crate) closed_until: Option<i64>,
    pub(crate) gave_final_results: bool,
    pub(crate) outputs: Vec<OutputFingerprint>,
    /// For a source: the dead letters that it has given again since the checkpoint before.
    pub(crate) resent: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum StateContent {
    #[serde(rename = "Held")]
    Inline(Bytes),
    /// Its node has put it in the cluster's store.
    Stored(StatePart),
}

/// A checkpoint that is being put together.
pub(crate) struct PendingCheckpoint {
    manifest: Manifest,
    parts: Vec<(String, StateContent, Vec<FileMeta>)>,
    pre_commit_actions: Vec<PreCommitAction>,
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
            drops: plan.settings.drop_state.iter().cloned().collect(),
            lineage,
            version: MANIFEST_VERSION,
            given_up: BTreeSet::new(),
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

    /// Adds the next instance of an operator.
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
        if snapshot.journal.is_some() {
            self.manifest.lineage.journals.remove(&operator.id);
        }
        self.manifest.lineage.resent.extend(snapshot.resent);
        self.parts
            .push((operator.id.clone(), snapshot.content, snapshot.files));
        self.pre_commit_actions.extend(pre_commit_actions);
    }

    /// Lays out the file of state and checksums its parts, which is work for a thread that may
    /// block.
    pub(super) fn seal(mut self) -> SealedCheckpoint {
        let mut offset = 0;
        let mut state = Vec::new();
        for (id, content, files) in self.parts {
            let part = match content {
                StateContent::Inline(bytes) => StatePart::next(state.push_mut(bytes), &mut offset),
                StateContent::Stored(part) => part,
            };
            self.manifest
                .operators
                .entry(id)
                .and_modify(|saved| saved.parts.push(part.with_files(files)));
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
    /// The pieces of its file of state, in order.
    pub(super) state: Vec<Bytes>,
    pub(super) pre_commit_actions: Vec<PreCommitAction>,
}
